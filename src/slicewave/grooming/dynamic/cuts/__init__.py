"""The cut-set relaxation of dynamic routing, after Cruzado et al. as used by Doherty et al. (2025).

A cut splits the nodes in two. A flow between the two sides needs capacity on the links between them, whatever
its route. The relaxation keeps only these constraints, and pools the capacity of each cut's links. The
published method also allocates contiguous slots on the cut's links. It is left out here, because a solver
that defragments the spectrum does not have that loss.

`capacities` measures flows and cuts, `selection` finds the congested cuts, and `loss_system` simulates them.
"""
