"""Relaxed versions of the substrate, on which a rejected request is tested to find what it is short of."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import FAILED, Demand, Substrate
from slicewave.placement.requests import Request
from slicewave.placement.routing.paths import PathSearchWorkspace
from slicewave.placement.state.candidates import Candidates, Infeasibility, filter_candidates


class RelaxedSubstrates(NamedTuple):
    """A substrate, and views of it with some limits removed. They share its arrays, and so stay current."""

    topology: Topology
    resources: Sequence[str]  # the names of the node resources
    current: Substrate
    empty: Substrate  # without slices and failures
    zero_latency: Substrate
    empty_links: Substrate  # with the nodes of `current` and the links of `empty`
    trial: Substrate  # its residual capacities are work arrays for `find_shortage`

    @staticmethod
    def build(
        topology: Topology, resources: Sequence[str], current: Substrate, empty: Substrate
    ) -> "RelaxedSubstrates":
        return RelaxedSubstrates(
            topology,
            resources,
            current,
            empty,
            zero_latency=current._replace(latency=np.zeros_like(current.latency)),
            empty_links=current._replace(link_free=empty.link_free),
            trial=current._replace(node_free=current.node_free.copy(), link_free=current.link_free.copy()),
        )


class RejectionContext(NamedTuple):
    """A rejected request, with the substrates and the work arrays that diagnose it."""

    request: Request
    demand: Demand
    substrates: RelaxedSubstrates
    path_search: PathSearchWorkspace
    candidates: Candidates

    def find_infeasibility(self, substrate: Substrate) -> tuple[int, int]:
        """Return the result of `filter_candidates` on `substrate`, which overwrites `candidates`."""
        return filter_candidates(substrate, self.demand, self.path_search, self.candidates)

    def may_be_feasible(self, substrate: Substrate) -> bool:
        """Return whether `filter_candidates` finds no proof of infeasibility on `substrate`."""
        return self.find_infeasibility(substrate)[0] == Infeasibility.NONE

    def is_subject_to_srlgs(self) -> bool:
        """Return whether the request has a protected link, and any two links share an SRLG."""
        return len(self.demand.constraints.partner) > 0 and len(self.substrates.current.risks.link) > 0


def find_shortage(context: RejectionContext, fits: Callable[[Substrate], bool]) -> str | None:
    """Return a minimal set of resources whose release by the running slices would let the request fit.

    Args:
        context: The rejected request.
        fits: Tests the request on a substrate.

    Returns:
        Their names, as in "cpu+gpu", or None if it would not fit even with all resources released.
    """
    current = context.substrates.current
    empty = context.substrates.empty
    trial = context.substrates.trial
    trial.node_free[:] = np.where(current.node_free == FAILED, FAILED, empty.node_free)
    trial.link_free[:] = np.where(current.link_free == FAILED, FAILED, empty.link_free)
    if not fits(trial):
        return None
    bandwidth_column = ("bandwidth", trial.link_free, current.link_free, context.demand.bandwidth)
    node_columns = zip(
        context.substrates.resources,
        trial.node_free.T,
        current.node_free.T,
        context.demand.resources.T,
        strict=True,
    )
    # Return each resource to its current level in turn, and release it again if the request needs that.
    scarce_names = []
    for name, trial_residual, current_residual, amounts in (bandwidth_column, *node_columns):
        capacity = trial_residual.copy()
        trial_residual[:] = current_residual
        if amounts.any() and not fits(trial):
            trial_residual[:] = capacity
            scarce_names.append(name)
    return "+".join(scarce_names)
