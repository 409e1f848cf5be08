"""The built-in placement solvers.

`grc` and `monte_carlo` map all functions first, and then route. `search`, `mcts`, `nrpa` and `exact` place
one function at a time, with the steps in `search_space`. Every solver is called through `invocation`.
"""
