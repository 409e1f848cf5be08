"""The scheduling of a work order: the steps from an existing plan to a new one."""
