"""The offline planner: ruin and recreate (Schrimpf et al., 2000) under simulated annealing.

`solver` converts the problem to a `solution` through `pairing` and `encoding`. A `run` takes its `workers`
through the `stages` within a `budget`, in the kernel of `kernel_dispatch`. A step of `annealing` applies a
move from `ruin`, and `recreate` reinserts the removed flows, mostly by the `candidate_search`, which takes
new lightpaths from the table of `candidates`, as `bypasses` does. Moves make their changes through
`incremental_updates`, and `snapshots` accepts or undoes them. `restrictions` enforces disjoint groups and the
limit on reroutes. `diversity` and `group_paths` find the paths that greedy routing misses. `final_modes` and
`spectrum_compaction` assign modes and slots.
"""
