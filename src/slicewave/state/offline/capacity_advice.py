"""The capacity with which an offline run would accept its rejected slices too.

The rejected slices are placed beside the accepted ones on a network with more of one kind of capacity, or of
all kinds, and the excess of their usage is the advice. That proves that they fit, but not that a new run
finds how. So that run's initial phase is tried on the upgraded network, and the advice grows until it works.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.offline.repacking import Repacker
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import SearchSettings
from slicewave.placement.state.slice_registry import Slice
from slicewave.state.network_state import NetworkState
from slicewave.state.offline.capacities import (
    Capacities,
    CapacityKind,
    Upgrade,
    apply_upgrades,
    compute_increments,
    get_capacities,
    list_upgrades,
    measure_usage,
)
from slicewave.state.slice_blockers import PROBE_EFFORT, ProbeSearch

# The factor on the shortfall of each trial run. The first advice is exact, and later ones converge quickly.
_GROWTH_FACTORS = (1, 1, 2, 3, 5, 8, 16, 32, 64, 128)
_LARGE_SET_GROWTH_FACTORS = (1, 5, 16, 64, 256)  # each trial run of a large set takes many seconds
_LARGE_SET_SLICE_COUNT = 1000
_MAX_DOUBLINGS = 24  # of the capacity that is added to every node or link
_MAX_CONSECUTIVE_FAILURES = 20  # after which the other slices wait for more capacity
_OVERLOAD_STEPS_PER_SLICE = 300_000  # for concentrating and reducing the excess on links
_MAX_OVERLOAD_STEPS = 60_000_000
_MAX_REDUCTION_TRIALS = 12  # the trial runs with less capacity
_REDUCTION_SLICE_BUDGET = 300  # the most slices in all of those together


class CapacityAdvice(NamedTuple):
    """What admits the rejected slices.

    Attributes:
        upgrades: The capacities that bind, with the values that suffice.
        unplaceable_ids: The rejected slices that found no placement with any capacity.
        is_confirmed: Whether a run with `upgrades` and the same seed is known to accept all other slices.
    """

    upgrades: tuple[Upgrade, ...] = ()
    unplaceable_ids: tuple[str | int, ...] = ()
    is_confirmed: bool = True


class CapacityAdvisor:
    """Finds the upgrades for one placed set of slices.

    Args:
        state: The network with the accepted slices, which is left unchanged.
        requests: All slices, accepted or not.
        create_state: Returns the network before any slice, on a topology with other capacities.
        run_initial_phase: Fills a new state as an offline run with `requests` first does.
        seed: Seeds the searches.
    """

    def __init__(
        self,
        state: NetworkState,
        requests: Sequence[Request],
        create_state: Callable[[Topology], NetworkState],
        run_initial_phase: Callable[[NetworkState], None],
        seed: int,
    ) -> None:
        self._state = state
        self._requests = requests
        self._create_state = create_state
        self._run_initial_phase = run_initial_phase
        self._seed = seed
        self._search = ProbeSearch(SearchSettings(effort=PROBE_EFFORT), seed)
        self._capacities = get_capacities(state)
        self._no_extra = {kind: np.zeros_like(values) for kind, values in self._capacities.items()}
        self._increments = compute_increments(state, requests)
        self._placeable = list(requests)

    def compute_advice(self) -> CapacityAdvice:
        """Return upgrades that suffice. Smaller ones may exist."""
        unplaceable_ids = self._remove_unplaceable()
        extra = self._no_extra
        trial = self._state
        is_large = len(self._requests) > _LARGE_SET_SLICE_COUNT
        for factor in _LARGE_SET_GROWTH_FACTORS if is_large else _GROWTH_FACTORS:
            if not self._list_rejected(trial):
                break
            shortfall = self._compute_shortfall(trial, extra)
            candidates = (_add_capacities(extra, shortfall, scale) for scale in (factor, 1))
            results = ((candidate, self._run_trial(candidate)) for candidate in candidates)
            extra, trial = next(((more, state) for more, state in results if state), (extra, trial))
        is_confirmed = not self._list_rejected(trial)
        if is_confirmed:
            extra = self._reduce_extra(extra, trial)
        return CapacityAdvice(
            tuple(list_upgrades(self._state.topology, extra)), unplaceable_ids, is_confirmed
        )

    def _remove_unplaceable(self) -> tuple[str | int, ...]:
        """Drop the rejected slices that do not fit alone, with ample capacity. Return their ids."""
        rejected = self._list_rejected(self._state)
        item_count = max(len(request.functions) + 2 * len(request.links) for request in rejected)
        max_extra = self._no_extra
        for kind in list(self._increments):
            candidate = self._add_everywhere(max_extra, [kind], item_count)
            if self._try_create_state(candidate):
                max_extra = candidate
        overprovisioned_state = self._try_create_state(max_extra)
        assert overprovisioned_state is not None
        search = ProbeSearch(SearchSettings(), self._seed)
        unplaceable_ids = tuple(
            request.id
            for request in rejected
            if not isinstance(invoke_solver(overprovisioned_state.compute, search, request), Placement)
        )
        excluded_ids = set(unplaceable_ids)
        self._placeable = [request for request in self._requests if request.id not in excluded_ids]
        return unplaceable_ids

    def _list_rejected(self, state: NetworkState) -> list[Request]:
        return [request for request in self._placeable if str(request.id) not in state.compute.slices]

    def _try_create_state(self, extra: Capacities, slices: Sequence[Slice] = ()) -> NetworkState | None:
        """Return a state with `extra` capacity and `slices`, or None if the grid or a limit forbids it."""
        topology = self._state.topology
        try:
            state = self._create_state(apply_upgrades(topology, list_upgrades(topology, extra)))
        except InputError:
            return None
        for request, _, placement in slices:
            state.add_slice(request, placement)
        return state

    def _run_trial(self, extra: Capacities) -> NetworkState | None:
        state = self._try_create_state(extra)
        if state is not None:
            self._run_initial_phase(state)
        return state

    def _add_everywhere(self, extra: Capacities, kinds: Sequence[CapacityKind], count: int) -> Capacities:
        """Return `extra` with `count` increments of `kinds` on every node or link."""
        return extra | {kind: extra[kind] + count * self._increments[kind] for kind in kinds}

    def _compute_excess(self, state: NetworkState, extra: Capacities) -> Capacities:
        """Return what `state` uses beyond the original capacities and `extra`."""
        usage = measure_usage(state)
        return {kind: np.maximum(usage[kind] - self._capacities[kind] - extra[kind], 0) for kind in extra}

    def _compute_shortfall(self, base: NetworkState, extra: Capacities) -> Capacities:
        """Return the capacity, beyond `extra`, with which the slices that `base` lacks fit beside its own."""
        slices = list(base.compute.slices.values())
        pending = sorted(self._list_rejected(base), key=compute_revenue, reverse=True)
        shortfall = self._no_extra
        widest_state = base
        for kinds, count in self._iter_relaxations():
            relaxed_extra = self._add_everywhere(_add_capacities(extra, shortfall), kinds, count)
            if state := self._try_create_state(relaxed_extra, slices):
                pending = self._insert_slices(state, pending)
                slices = list(state.compute.slices.values())
                shortfall = self._compute_excess(state, extra)
                widest_state = state
            if not pending:
                break
        if base.transport != "links" or not _has_any(shortfall):
            return shortfall

        repacker = Repacker(base.compute, slices, widest_state.compute.slices, self._seed)
        max_steps = min(_OVERLOAD_STEPS_PER_SLICE * len(slices), _MAX_OVERLOAD_STEPS)
        node_overload, link_overload = repacker.minimise_overload(max_steps)
        overload = dict(zip(shortfall, [*node_overload.T, link_overload], strict=True))
        return (
            overload
            if 0 < self._count_increments(overload) < self._count_increments(shortfall)
            else shortfall
        )

    def _iter_relaxations(self) -> Iterator[tuple[list[CapacityKind], int]]:
        """Yield the kinds to increase everywhere and the number of increments, smallest first."""
        for doubling in range(_MAX_DOUBLINGS):
            for kind in self._increments:
                yield [kind], 2**doubling
            yield list(self._increments), 2**doubling

    def _insert_slices(self, state: NetworkState, requests: Sequence[Request]) -> list[Request]:
        """Add those of `requests` that fit to `state`, and return the others, the untried ones first."""
        failed: list[Request] = []
        failure_count = 0
        for index, request in enumerate(requests):
            if failure_count == _MAX_CONSECUTIVE_FAILURES:
                return [*requests[index:], *failed]
            outcome = invoke_solver(state.compute, self._search, request)
            if isinstance(outcome, Placement):
                state.add_slice(request, outcome)
                failure_count = 0
            else:
                failed.append(request)
                failure_count += 1
        return failed

    def _count_increments(self, extra: Capacities) -> float:
        """Return the size of `extra`, as a number of increments of all kinds together."""
        return sum(
            extra[kind].sum(dtype=np.float64) / increment for kind, increment in self._increments.items()
        )

    def _reduce_extra(self, extra: Capacities, trial: NetworkState) -> Capacities:
        """Return the least of a few reductions of `extra` whose trial run accepts every slice."""
        tried: list[Capacities] = []
        for _ in range(min(_MAX_REDUCTION_TRIALS, _REDUCTION_SLICE_BUDGET // len(self._requests))):
            untried = (
                candidate
                for candidate in self._iter_reductions(extra, trial)
                if _has_any(candidate) and not any(_are_equal(candidate, other) for other in [extra, *tried])
            )
            candidate = next(untried, None)
            if candidate is None:
                break
            tried.append(candidate)
            state = self._run_trial(candidate)
            if state and not self._list_rejected(state):
                extra = candidate
                trial = state
        return extra

    def _iter_reductions(self, extra: Capacities, trial: NetworkState) -> Iterator[Capacities]:
        """Yield what `trial` uses of `extra`; then `extra` without one kind; then without one upgrade."""
        yield self._compute_excess(trial, self._no_extra)
        for kind in extra:
            yield extra | {kind: self._no_extra[kind]}
        for kind, amounts in extra.items():
            for index in np.flatnonzero(amounts):
                yield extra | {kind: np.where(np.arange(len(amounts)) == index, 0, amounts)}


def _add_capacities(first: Capacities, second: Capacities, factor: int = 1) -> Capacities:
    return {kind: first[kind] + factor * second[kind] for kind in first}


def _has_any(extra: Capacities) -> bool:
    return any(amounts.any() for amounts in extra.values())


def _are_equal(first: Capacities, second: Capacities) -> bool:
    return all(np.array_equal(first[kind], second[kind]) for kind in first)
