"""Online defragmentation: make-before-break moves of running flows that admit a blocked one.

`planner` is the entry point, and `search` describes the algorithm.
"""
