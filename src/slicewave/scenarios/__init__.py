"""Scenario files: a topology, its capacities and a workload."""
