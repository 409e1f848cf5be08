"""The least set of running slices and flows whose removal admits a request of higher priority.

Sets are compared by their highest priority, then by size, and then by total value. A trial removes a set,
admits the request, and puts back each member that still fits, so it often ends with a smaller set. The first
success comes from the likely blockers of the request, or else from removing all that are eligible. Lesser
sets are then enumerated within a budget, which covers every subset of up to seven candidates.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, combinations, islice
from typing import Generic, NamedTuple, TypeVar

from slicewave.core.errors import VerificationError
from slicewave.grooming.analysis.route_probes import list_new_fibres, probe_route
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Route
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state.optical_layer import CarriedFlow
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementSolver
from slicewave.state.network_layers import NetworkLayers
from slicewave.state.slice_blockers import PROBE_EFFORT, BlockerSelector, ProbeSearch
from slicewave.state.slice_migration import Proposal
from slicewave.state.slice_routes import parse_link_flow_id

_MAX_SUGGESTED_SETS = 8  # from the blocker selector, for each priority
_MAX_SUGGESTED_SIZE = 3
_MAX_SETS_PER_SIZE = 35  # the most subsets of one size that seven candidates have
_MAX_ENUMERATED_SETS = 127  # all their subsets

Solution = TypeVar("Solution")


class Victim(NamedTuple):
    """A running slice or flow that may be displaced. The most expendable one sorts first."""

    priority: int
    value: float  # the revenue of a slice, or the peak Gbps of a flow
    is_slice: bool
    id: str


class Footprint(NamedTuple):
    """Where a request needs capacity, as indices."""

    nodes: Collection[int]  # its hosts, or its endpoints
    links: Collection[int]


def list_victims(state: NetworkLayers, priority: int, has_slices: bool, has_flows: bool) -> list[Victim]:
    """Return the running slices, if `has_slices`, and the flows, if `has_flows`, below `priority`."""
    victims = []
    for slice_id, (request, _, _) in state.compute.slices.items() if has_slices else ():
        if request.priority < priority:
            victims.append(Victim(request.priority, compute_revenue(request), True, slice_id))
    for flow_id in state.list_flow_ids() if has_flows else ():
        flow = state.optical.flows[flow_id].flow
        if flow.priority < priority:
            victims.append(Victim(flow.priority, max(flow.gbps), False, flow_id))
    return sorted(victims)


def _rank_set(victims: Sequence[Victim]) -> tuple[float, int, float]:
    """Return the key by which the least set sorts first. That may be empty, if a solver had missed a fit."""
    max_priority = max((victim.priority for victim in victims), default=-math.inf)
    return max_priority, len(victims), math.fsum(victim.value for victim in victims)


class PreemptionSearch(ABC, Generic[Solution]):
    """One search for the least pre-emption. It leaves the state unchanged.

    Args:
        state: The network.
        victims: What the request may displace, sorted.
    """

    def __init__(self, state: NetworkLayers, victims: Sequence[Victim]) -> None:
        self._state = state
        self._victims = victims
        self._best: tuple[list[Victim], Solution] | None = None
        self._tried_sets: set[tuple[frozenset[Victim], bool]] = set()

    def find_victims(self) -> tuple[list[Victim], Solution] | None:
        """Return the victims to displace with the request's solution, or None if none admit it."""
        priorities = sorted({victim.priority for victim in self._victims})
        bisect_left(priorities, True, key=self._admit_up_to)
        if self._best is None:
            return None
        for victim in reversed(self._best[0]):
            if victim in self._best[0]:
                self._try_set([other for other in self._best[0] if other != victim])
        self._enumerate_lower_ranked_sets()
        return self._best

    @abstractmethod
    def _occupy_request(self) -> Solution | None:
        """Add the request to the state and return its solution, or return None if it does not fit."""

    @abstractmethod
    def _get_footprint(self, solution: Solution) -> Footprint:
        """Return the nodes and links that `solution` uses."""

    @abstractmethod
    def _suggest_sets(self, eligible: Sequence[Victim]) -> Iterable[Sequence[Victim]]:
        """Yield a few subsets of `eligible` that are likely to admit the request."""

    def _admit_up_to(self, priority: int) -> bool:
        """Return whether the victims of at most `priority` can make room for the request."""
        eligible = [victim for victim in self._victims if victim.priority <= priority]
        if self._best is not None and _rank_set(self._best[0])[0] <= priority:
            return True
        for victims in chain(self._suggest_sets(eligible), [eligible]):
            # While emptied lightpaths stay up, the request shares them instead of taking their slots.
            if self._uses_lightpaths and self._try_set(victims, holds_lightpaths=True):
                return True
            if self._try_set(victims):
                return True
        return False

    @property
    def _uses_lightpaths(self) -> bool:
        return self._state.transport == "lightpaths" or not self._victims[0].is_slice

    def _enumerate_lower_ranked_sets(self) -> None:
        assert self._best is not None
        best_victims, solution = self._best
        eligible = [victim for victim in self._victims if victim.priority <= _rank_set(best_victims)[0]]
        overlaps = self._count_overlaps(self._get_footprint(solution))
        candidates = sorted(eligible, key=lambda victim: -overlaps[victim.is_slice, victim.id])
        budget = _MAX_ENUMERATED_SETS
        for size in range(1, len(best_victims) + 1):
            for victims in islice(_iter_subsets(candidates, size), min(budget, _MAX_SETS_PER_SIZE)):
                budget -= 1
                if _rank_set(victims) < _rank_set(self._best[0]):
                    self._try_set(victims)

    def _count_overlaps(self, footprint: Footprint) -> Counter[tuple[bool, str]]:
        """Return how many elements of `footprint` each running slice or flow uses, by `Victim[2:]`."""
        state = self._state
        overlaps = Counter[tuple[bool, str]]()
        if state.has_compute:
            for element in (*(~node for node in footprint.nodes), *footprint.links):
                overlaps.update((True, slice_id) for slice_id in state.compute.build_user_index()[element])
        if self._uses_lightpaths:
            node_ids = {state.topology.nodes[node].id for node in footprint.nodes}
            link_ids = {state.topology.links[link].id for link in footprint.links}
            for (_, path, links, _), flow_ids in state.optical.flows_by_lightpath.items():
                count = len(link_ids.intersection(links)) + len(node_ids & {path[0], path[-1]})
                for flow_id in flow_ids if count else ():
                    link = parse_link_flow_id(flow_id) if state.is_link_flow(flow_id) else None
                    overlaps[(True, link[0]) if link else (False, flow_id)] += count
        return overlaps

    def _try_set(self, victims: Sequence[Victim], holds_lightpaths: bool = False) -> bool:
        """Return whether removing `victims` admits the request, and record the result if it is the least."""
        key = frozenset(victims), holds_lightpaths
        if not victims or key in self._tried_sets:
            return False
        self._tried_sets.add(key)
        state = self._state
        hold = state.optical.hold_lightpaths(state.optical.flows_by_lightpath) if holds_lightpaths else None
        with state.transaction(dry_run=True), hold or nullcontext():
            removed = [(victim, self._vacate(victim)) for victim in sorted(victims, reverse=True)]
            solution = self._occupy_request()
            if solution is None:
                return False
            displaced = sorted(victim for victim, running in removed if not self._occupy_again(running))
        if self._best is None or _rank_set(displaced) < _rank_set(self._best[0]):
            self._best = displaced, solution
        return True

    def _vacate(self, victim: Victim) -> Slice | CarriedFlow:
        if victim.is_slice:
            running = self._state.compute.slices[victim.id]
            self._state.compute.vacate(running)
            return running
        carried = self._state.optical.flows[victim.id]
        self._state.optical.release(victim.id)
        return carried

    def _occupy_again(self, running: Slice | CarriedFlow) -> bool:
        """Put a vacated slice or flow back exactly as it was, and return whether it fits."""
        state = self._state
        try:
            with state.transaction():
                if isinstance(running, Slice):
                    state.compute.occupy(*running)
                else:
                    state.optical.add(running.flow, running.route, running.switched)
                    if running.backup:
                        state.optical.protect(running.flow.id, running.backup, running.shared_risks)
        except VerificationError:
            return False
        return True


def _iter_subsets(candidates: Sequence[Victim], size: int) -> Iterator[tuple[Victim, ...]]:
    """Yield the subsets of `size`, in ascending order of the index of their last candidate."""
    for last in range(size - 1, len(candidates)):
        for others in combinations(candidates[:last], size - 1):
            yield *others, candidates[last]


class SlicePreemptionSearch(PreemptionSearch[Proposal]):
    """The search for a slice. The further arguments are its request and the solver that rejected it."""

    def __init__(
        self, state: NetworkLayers, victims: Sequence[Victim], request: Request, solver: PlacementSolver
    ) -> None:
        super().__init__(state, victims)
        self._request = request
        # The probe is the same algorithm, and spends no time on the reasons of rejections.
        self._solver = (
            ProbeSearch(SearchSettings(effort=PROBE_EFFORT)) if isinstance(solver, Search) else solver
        )

    def _occupy_request(self) -> Proposal | None:
        compute = self._state.compute
        outcome = invoke_solver(compute, self._solver, self._request)
        if not isinstance(outcome, Placement):
            return None
        compute.occupy(self._request, compute.get_demand(self._request), outcome)
        return Proposal.from_solver(self._solver, outcome)

    def _get_footprint(self, solution: Proposal) -> Footprint:
        assert isinstance(solution.outcome, Placement)
        return Footprint(set(solution.outcome.hosts.tolist()), set().union(*solution.outcome.list_paths()))

    def _suggest_sets(self, eligible: Sequence[Victim]) -> Iterator[list[Victim]]:
        victims_by_id = {victim.id: victim for victim in eligible if victim.is_slice}
        sets = BlockerSelector().iter_sets(
            self._state.compute, self._request, _MAX_SUGGESTED_SIZE, victims_by_id.__contains__
        )
        for slices in islice(sets, _MAX_SUGGESTED_SETS):
            yield [victims_by_id[str(running.request.id)] for running in slices]


class FlowPreemptionSearch(PreemptionSearch[Route]):
    """The search for a flow. The further arguments are the flow and the solver that blocked it."""

    def __init__(
        self, state: NetworkLayers, victims: Sequence[Victim], flow: Flow, solver: OnlineSolver
    ) -> None:
        super().__init__(state, victims)
        self._flow = flow
        self._solver = solver
        demand = state.optical.get_demand(flow)
        self._endpoints = demand.source, demand.target

    def _occupy_request(self) -> Route | None:
        route = self._solver.route(self._state.optical, self._flow)
        if route:
            self._state.optical.add(self._flow, route)
        return route or None

    def _get_footprint(self, solution: Route) -> Footprint:
        link_index = self._state.topology.link_index
        links = {link_index[link_id] for lightpath in solution for link_id in lightpath.links}
        return Footprint(self._endpoints, links)

    def _suggest_sets(self, eligible: Sequence[Victim]) -> Iterator[list[Victim]]:
        """Yield the victims at the flow's endpoints, and on its route in an idle network."""
        optical = self._state.optical
        demand = optical.get_demand(self._flow)
        idle_route = probe_route(optical, optical.network, optical.get_idle_spectrum(), demand)
        links = optical.network.link[list_new_fibres(idle_route)].tolist()
        overlaps = self._count_overlaps(Footprint(self._endpoints, links))
        yield [victim for victim in eligible if overlaps[victim.is_slice, victim.id]]
