"""Offline placement from start to end: the bound, the search, the reasons for rejections, and the advice."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.state.substrate_state import Outcome
from slicewave.state.network_state import NetworkState
from slicewave.state.offline.capacity_advice import CapacityAdvice, CapacityAdvisor
from slicewave.state.offline.set_search import OfflineSettings, SetSearch
from slicewave.state.revenue_bound import TraceBound


class OfflineSolution(NamedTuple):
    """The result of `place_set`."""

    outcomes: list[Outcome]  # in the order of the requests
    bound: float  # on the revenue of any subset of them that fits
    advice: CapacityAdvice


def place_set(
    state: NetworkState,
    requests: Sequence[Request],
    settings: OfflineSettings,
    seed: int,
    create_state: Callable[[Topology], NetworkState],
    read_seconds: Callable[[], float],
) -> OfflineSolution:
    """Commit the subset of `requests` with the most revenue that is found, at the least cost.

    Args:
        state: A network without slices.
        requests: The slices, with unique ids.
        settings: The budget.
        seed: Seeds all random choices.
        create_state: Returns a state like `state`, on a topology with other capacities.
        read_seconds: Returns the CPU time so far.

    Raises:
        InputError: A request is invalid on this network.
    """
    compute = state.compute
    search = SetSearch(compute, requests, settings, seed, read_seconds)
    bound = _compute_bound(state, requests)
    search.run_initial_phase()
    search.run_main_phases(bound)

    # Each rejection is explained, and tried once more, beside the accepted slices.
    explainer = Search(SearchSettings(guard=settings.guard), seed)
    outcomes: dict[str, Outcome] = {slice_id: placed.placement for slice_id, placed in compute.slices.items()}
    for request in sorted(requests, key=compute_revenue, reverse=True):
        if str(request.id) not in outcomes:
            outcome = outcomes[str(request.id)] = invoke_solver(compute, explainer, request)
            if isinstance(outcome, Placement):
                state.add_slice(request, outcome)

    def run_initial_phase(trial: NetworkState) -> None:
        trial_settings = OfflineSettings(guard=settings.guard)
        SetSearch(trial.compute, requests, trial_settings, seed, read_seconds).run_initial_phase()

    advice = CapacityAdvice()
    if len(compute.slices) < len(requests):
        advice = CapacityAdvisor(state, requests, create_state, run_initial_phase, seed).compute_advice()
    return OfflineSolution([outcomes[str(request.id)] for request in requests], bound, advice)


def _compute_bound(state: NetworkState, requests: Sequence[Request]) -> float:
    trace_bound = TraceBound(state)
    for request in requests:
        trace_bound.add_request(replace(request, lifetime=None))  # so that all run at the same time
    return trace_bound.compute_bounds().revenue
