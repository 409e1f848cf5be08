"""Offline placement: the choice and the placement of a known set of slices that run at the same time."""
