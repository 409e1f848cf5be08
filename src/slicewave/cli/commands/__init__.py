"""One module for each command, which defines a function of the same name.

A command imports the API inside its function, so that `--help` loads no NumPy.
"""
