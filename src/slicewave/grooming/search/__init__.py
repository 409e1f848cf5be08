"""Searches for the lowest-cost route of one flow, shared by the online solvers, the planner and analyses."""
