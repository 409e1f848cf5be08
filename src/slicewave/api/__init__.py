"""The entry points of the jobs. Each command is a thin layer over one of them.

`jobs.py` describes each job to the layers above, `solvers.py` lists the built-in solvers, and `options.py`
types the keywords that the entry points share.
"""
