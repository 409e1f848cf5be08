"""Virtual network embedding: each function is mapped to a node, and each virtual link to a path.

The top-level modules hold the input types. `model` converts them to arrays, `routing` finds paths, `state`
tracks the running slices, `solvers` propose placements, and `verification` checks them independently.
"""
