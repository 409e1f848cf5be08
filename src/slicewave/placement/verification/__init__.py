"""The independent verifier of placement decisions. It works on ids, and uses none of the solvers' arrays."""
