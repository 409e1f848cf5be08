"""Discrete-event simulation of slices and flows: the event queue, the simulators, the run loop, results."""
