"""The choice of running slices to remove, so that a request that does not fit has room.

The request is first placed on a substrate with slightly increased residual capacities. The resources that
this placement overloads identify the slices that block it. Sets of those slices are ranked by a fitted score.
Migration, pre-emption and offline placement all try the best sets.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.placement.model.arrays import FAILED, Placement, release_resources
from slicewave.placement.requests import Request
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.solvers.search_space import SearchSpace
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementState
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.slice_routes import RoutedPlacement
from slicewave.state.slice_routing import UnroutedLink, list_link_hosts

PROBE_EFFORT = 0.25  # of a fast search, relative to the default `search`
_MAX_CANDIDATES = 10  # the slices from which sets are formed, and so the largest size of a set
_MAX_BLOCKING_SLICES = 64  # the most recent ones that are scored as candidates
# The capacity added to each node and link, as multiples of the request's largest demand for that resource.
# The smallest that admits the request is used.
_RELAXATION_FACTORS = (0.25, 1, 1e9)

# The coefficients of the log-odds that migrating a set admits the request, fitted on generated requests on
# GEANT. Bandwidths are relative to that of the request.
_COVERAGE_WEIGHT = 1.0  # for the mean fraction of each overload that the set releases
_FULL_COVERAGE_WEIGHT = 1.0  # for releasing all of it, which is decisive where a node resource is short
_RELEASED_BANDWIDTH_WEIGHT = 0.55  # for the logarithm of the link bandwidth that the set releases
_LARGEST_SLICE_WEIGHT = -0.8  # for the bandwidth of its largest slice, which must be placed elsewhere


class ProbeSearch(Search):
    """A `search` that gives no rejection reasons, and uses a different random stream for each attempt."""

    _attempt_count = 0

    def place(self, state: PlacementState, request: Request) -> Outcome:
        self._attempt_count += 1
        return self.find_placement(state, request, f"{request.id} {self._attempt_count}") or Rejection("")

    def reset_attempts(self) -> None:
        """Restart the count of attempts, so that the streams do not depend on earlier requests."""
        self._attempt_count = 0


class _RelaxedSearch(ProbeSearch):
    """Places a request with the least added capacity, and always rejects it, since it would not fit.

    Attributes:
        relaxed: The latest request as the solver received it, with that placement. None if it fits not even
            an empty network. On lightpaths, it has paths on the fibre graph and no routes.
    """

    relaxed: Slice | None = None

    def place(self, state: PlacementState, request: Request) -> Outcome:
        demand = state.get_demand(request)
        substrate = state.substrate
        node_residual = substrate.node_free.copy()
        link_residual = substrate.link_free.copy()
        self.relaxed = None
        try:
            for factor in _RELAXATION_FACTORS:
                node_increase = factor * demand.resources.max(axis=0)
                link_increase = factor * demand.bandwidth.max(initial=0)
                substrate.node_free[:] = _increase_residual(node_residual, node_increase, state.node_capacity)
                substrate.link_free[:] = _increase_residual(link_residual, link_increase, state.link_capacity)
                self._attempt_count += 1
                stream_key = f"{request.id} {self._attempt_count}"
                if placement := self.find_placement(state, request, stream_key, is_joint=False):
                    self.relaxed = Slice(request, demand, placement)
                    break
        finally:
            substrate.node_free[:] = node_residual
            substrate.link_free[:] = link_residual
        return Rejection("")

    def penalise_hosts(self, state: PlacementState, space: SearchSpace, nodes: IntArray) -> None:
        # On lightpaths, the penalties derive the residual bandwidths again, which undoes their increase.
        link_residual = state.substrate.link_free.copy()
        super().penalise_hosts(state, space, nodes)
        state.substrate.link_free[:] = link_residual


class BlockerSelector:
    """Ranks the sets of running slices whose removal is likely to let a request fit.

    Args:
        seed: Seeds the search for the relaxed placement.
    """

    def __init__(self, seed: int = 0) -> None:
        self._search = _RelaxedSearch(SearchSettings(effort=PROBE_EFFORT), seed)

    def reset_attempts(self) -> None:
        """Make the next result independent of earlier ones."""
        self._search.reset_attempts()

    def iter_sets(
        self,
        state: PlacementState,
        request: Request,
        max_size: int,
        is_eligible: Callable[[str], bool] | None = None,
    ) -> Iterator[list[Slice]]:
        """Yield sets of slices, best first, each in descending order of bandwidth.

        Args:
            state: The compute layer, which is left unchanged.
            request: The request that does not fit.
            max_size: The most slices in a set.
            is_eligible: Whether a set may have the slice with a given id. By default, it may have any.
        """
        invoke_solver(state, self._search, request)
        relaxed = self._search.relaxed
        if relaxed is None:
            return
        required = _compute_usage(state, [relaxed])[0]
        overload = _compute_overload(state, relaxed, required)
        overloaded = np.flatnonzero(overload)
        blocking_ids = _list_users(state, overloaded) + _list_users(state, np.flatnonzero(required))
        unique_ids = [id for id in dict.fromkeys(blocking_ids) if is_eligible is None or is_eligible(id)]
        blocking_slices = [state.slices[id] for id in unique_ids[:_MAX_BLOCKING_SLICES]]
        if not blocking_slices:
            return

        # The features of each slice.
        usage = _compute_usage(state, blocking_slices)
        relief = usage[:, overloaded] / overload[overloaded]  # as a fraction of each overload
        request_bandwidth = 1 + relaxed.demand.bandwidth.sum(dtype=np.float64)
        link_usage = usage[:, state.node_capacity.size : -len(state.node_capacity)]
        released_bandwidth = link_usage.sum(axis=1) / request_bandwidth
        demands = [running.demand.bandwidth.sum(dtype=np.float64) for running in blocking_slices]
        slice_bandwidth = np.array(demands) / request_bandwidth
        candidates = np.argsort(-np.minimum(relief, 1).sum(axis=1), kind="stable")[:_MAX_CANDIDATES]

        # The score of each set of candidates.
        sets = _enumerate_subsets(len(candidates), max_size)
        coverage = np.minimum(sets @ relief[candidates], 1).sum(axis=1) / max(len(overloaded), 1)
        log_released = np.log(0.1 + sets @ released_bandwidth[candidates])
        largest_bandwidth = (sets * slice_bandwidth[candidates]).max(axis=1)
        log_odds = _COVERAGE_WEIGHT * coverage + _RELEASED_BANDWIDTH_WEIGHT * log_released
        log_odds += _LARGEST_SLICE_WEIGHT * largest_bandwidth + _FULL_COVERAGE_WEIGHT * (coverage == 1)
        for set_index in np.argsort(-log_odds, kind="stable"):
            members = candidates[sets[set_index]]
            largest_first = members[np.argsort(-slice_bandwidth[members], kind="stable")]
            yield [blocking_slices[member] for member in largest_first]


def _increase_residual(residual: IntArray, increase: FloatArray, capacity: IntArray) -> IntArray:
    """Return `residual + increase`, at most `capacity`. Failed entries stay failed."""
    capped_increase = np.minimum(increase, capacity - residual).astype(np.int64)
    return np.where(residual == FAILED, FAILED, np.minimum(residual + capped_increase, capacity))


def _compute_usage(state: PlacementState, slices: Sequence[Slice]) -> FloatArray:
    """Return a usage vector for each of `slices`.

    It has an entry for each resource of each node, then one for each link, and then one for the transceivers
    of each node: the bandwidth on the lightpaths that end there.
    """
    node_usage = np.zeros_like(state.node_capacity)
    link_usage = np.zeros_like(state.link_capacity)
    transceiver_start = node_usage.size + link_usage.size
    node_index = state.topology.node_index
    # Releasing a placement onto zero residual capacities leaves exactly its usage.
    accumulator = state.substrate._replace(node_free=node_usage, link_free=link_usage)
    usage = np.zeros((len(slices), transceiver_start + len(node_usage)))
    for row, (_, demand, placement) in zip(usage, slices, strict=True):
        if isinstance(placement, RoutedPlacement):
            for (route, backup, _), bandwidth in zip(
                placement.routes, demand.bandwidth.tolist(), strict=False
            ):
                for lightpath in (*route, *backup):
                    row[transceiver_start + node_index[lightpath.path[0]]] += bandwidth
                    row[transceiver_start + node_index[lightpath.path[-1]]] += bandwidth
        release_resources(accumulator, demand, Placement(*placement))
        row[: node_usage.size] = node_usage.ravel()
        row[node_usage.size : transceiver_start] = link_usage
        node_usage[:] = 0
        link_usage[:] = 0
    return usage


def _compute_overload(state: PlacementState, relaxed: Slice, required: FloatArray) -> FloatArray:
    """Return by how much each entry of the usage vector `required`, that of `relaxed`, does not fit."""
    substrate = state.substrate
    residual = np.concatenate(
        [substrate.node_free.ravel(), substrate.link_free, np.zeros(len(substrate.node_free))]
    )
    overload: FloatArray = np.maximum(required - np.maximum(residual, 0), 0)
    if not isinstance(state, LightpathPlacementState):
        return overload

    # The fibre graph omits transceivers and spectrum continuity, so only routing shows such a shortage.
    request, demand, placement = relaxed
    hosts = placement.hosts.tolist()
    unrouted = state.route_links(request, hosts)
    if isinstance(unrouted, UnroutedLink):
        has_no_transceiver = state.optical.spectrum.out_degree >= state.optical.network.transceivers
        link_hosts = list_link_hosts(request, hosts)[unrouted.link]
        entries = [
            len(overload) - len(has_no_transceiver) + node for node in link_hosts if has_no_transceiver[node]
        ]
        entries = entries or [
            state.node_capacity.size + link for link in placement.list_paths()[unrouted.link]
        ]
        overload[entries] = np.maximum(overload[entries], max(demand.bandwidth[unrouted.link], 1))
    return overload


def _list_users(state: PlacementState, entries: IntArray) -> list[str]:
    """Return the ids of the slices that may use any of these entries of a usage vector, newest first."""
    link_start = state.node_capacity.size
    transceiver_start = link_start + len(state.link_capacity)
    nodes = entries[entries < link_start] // len(state.resources)
    links = (entries[(link_start <= entries) & (entries < transceiver_start)] - link_start).tolist()
    substrate = state.substrate
    for node in entries[entries >= transceiver_start] - transceiver_start:
        links += substrate.link[substrate.first_arc[node] : substrate.first_arc[node + 1]].tolist()
    return state.list_slices_using(nodes.tolist(), links)[::-1]


@lru_cache
def _enumerate_subsets(item_count: int, max_size: int) -> BoolArray:
    """Return a membership row for each subset of 1 to `max_size` of `item_count` items."""
    bit_masks = np.arange(1, 2**item_count)
    subsets = ((bit_masks[:, None] >> np.arange(item_count)) & 1) > 0
    return subsets[subsets.sum(axis=1) <= max_size]
