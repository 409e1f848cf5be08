"""The work arrays that a state lends to placement solvers."""

from typing import NamedTuple

from slicewave.jit.references import passed_by_reference
from slicewave.placement.model.arrays import Placement, Substrate
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.candidates import Candidates


@passed_by_reference
class SolverWorkspace(NamedTuple):
    """Work arrays that any solver may overwrite."""

    path_search: PathSearchWorkspace
    draft: Placement  # the placement under construction
    best: Placement  # the best complete placement so far
    candidates: Candidates

    @staticmethod
    def allocate(substrate: Substrate, function_count: int, virtual_link_count: int) -> "SolverWorkspace":
        """Return work arrays for requests of up to this size on `substrate`."""
        node_count = len(substrate.node_free)
        return SolverWorkspace(
            path_search=PathSearchWorkspace.allocate(
                node_count, len(substrate.link_free), substrate.is_priced
            ),
            draft=Placement.allocate_draft(function_count, virtual_link_count, node_count),
            best=Placement.allocate_draft(function_count, virtual_link_count, node_count),
            candidates=Candidates.allocate(function_count, node_count),
        )
