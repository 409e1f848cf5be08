"""The output files of each job: a plan with its tables, and the runs of `place` and `route`."""
