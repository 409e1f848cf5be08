"""Studies: scenarios × solvers × settings × seeds, with their statistics, and the two papers' experiments.

`runner.py` is the entry point. It parses the study file (`spec.py`), expands it into tasks (`matrix.py`),
runs them in worker processes (`workers.py`), stores their results (`store.py`), and writes the tables and
the report (`output.py`). All that differs by job comes from its `Job` descriptor in `api`.
"""
