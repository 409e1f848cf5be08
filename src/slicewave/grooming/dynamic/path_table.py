"""The candidate paths of each node pair: its k shortest paths, computed on first use and then cached."""

import math
from typing import Any, Literal

import numpy as np

from slicewave.graph.k_shortest_paths import YenWorkspace, create_yen_workspace, find_k_shortest_paths
from slicewave.grooming.model.cost_coefficients import select_narrowest_mode
from slicewave.grooming.model.feasibility import can_bypass_path, compute_detour_limit, is_mode_feasible
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import sum_path_impairments
from slicewave.grooming.search.distances import LENGTH, DistanceCache, create_distance_cache, get_distances_to
from slicewave.jit import BoolArray, IntArray, inline, monomorphic_kernel
from slicewave.jit.records import Record, Table

PathOrder = Literal["spectrum", "hops", "km"]

_MAX_CACHED_FIBRES = 30_000_000  # summed over all paths; beyond it, `evict_if_full` empties the table


class CandidatePath(Record):
    first: int  # its fibres are `fibres[first:last]`
    last: int
    impairment_row: int  # its row of `impairments`
    delay: int
    is_detour: bool  # it exceeds the soft detour limit, so it is used only if no other path fits
    # Bit i is set if one lightpath over it works in `modes_by_width[i]`. This needs MAX_MODES <= 64.
    feasible_modes: int
    slots_per_unit: float  # slots × hops per unit of capacity in its narrowest mode; infinite if it has none


class PathTable:
    """The candidate paths over the working fibres. A pair's paths are a span of `paths`, in trial order.

    Attributes:
        paths: The paths of all pairs that have been requested. Adding a pair may reallocate this array and
            the next two.
        fibres: Their fibres.
        impairments: Their impairments, by `CandidatePath.impairment_row`.
        span_by_pair: The start and stop index in `paths` for each (source, target).
    """

    def __init__(self, network: OpticalNetwork, down: BoolArray, k: int, order: PathOrder) -> None:
        """Create an empty table.

        Args:
            network: The static arrays.
            down: For each fibre, whether it has failed.
            k: The maximum number of paths per pair.
            order: "km" selects the shortest paths. "hops" selects those with the fewest hops, and "spectrum"
                sorts those by `slots_per_unit`.
        """
        lengths = network.length.astype(float)
        hop_weight = 1.0 if order == "km" else lengths.sum() + 1  # the other criterion breaks ties
        weights = np.where(down, math.inf, lengths + hop_weight)
        self._network = network
        self._k = k
        self._sorts_by_spectrum = order == "spectrum"
        self._yen = create_yen_workspace(network.first_fibre, network.head, weights, k)
        self._distances = create_distance_cache(network)
        self._path_count = 0
        self._fibre_count = 0
        self.paths = CandidatePath.create_table(0)
        self.fibres = np.zeros(0, np.int64)
        self.impairments = np.zeros((0, network.impairments.shape[1]), np.int64)
        self.span_by_pair: dict[tuple[int, int], tuple[int, int]] = {}

    def get_span(self, source: int, target: int) -> tuple[int, int]:
        """Return the start and stop index in `paths` of the paths from `source` to `target`."""
        span = self.span_by_pair.get((source, target))
        if span is None:
            first_path = self._path_count
            self._reserve_space()
            self._path_count, self._fibre_count = _append_paths(
                self._network,
                self._yen,
                self._distances,
                self.paths,
                self.fibres,
                self.impairments,
                first_path,
                self._fibre_count,
                source,
                target,
                self._sorts_by_spectrum,
            )
            span = (first_path, self._path_count)
            self.span_by_pair[source, target] = span
        return span

    def get_spans(self, sources: IntArray, targets: IntArray) -> IntArray:
        """Return the result of `get_span` for each pair of `sources` and `targets`, as one row each."""
        node_count = len(self._network.transceivers)
        pair_keys, pair_indices = np.unique(sources * node_count + targets, return_inverse=True)
        spans = [self.get_span(*divmod(key, node_count)) for key in pair_keys.tolist()]
        return np.array(spans, np.int64)[pair_indices]

    def evict_if_full(self) -> bool:
        """Empty the table if it exceeds its memory bound, and return whether that invalidated all spans."""
        if self._fibre_count <= _MAX_CACHED_FIBRES:
            return False
        self.span_by_pair = {}
        self._path_count = 0
        self._fibre_count = 0
        return True

    def _reserve_space(self) -> None:
        """Make the arrays large enough for the paths of one more pair."""
        self.paths = _grow_array(self.paths, self._path_count, self._k)
        self.impairments = _grow_array(self.impairments, self._path_count, self._k)
        self.fibres = _grow_array(self.fibres, self._fibre_count, self._yen.path_arcs.size)


def _grow_array(array: Any, used_count: int, extra_count: int) -> Any:
    """Return `array`, or a larger copy of its first `used_count` rows if `extra_count` more do not fit."""
    required_count = used_count + extra_count
    if required_count <= len(array):
        return array
    larger = np.zeros((2 * required_count, *array.shape[1:]), array.dtype)
    larger[:used_count] = array[:used_count]
    return larger


@monomorphic_kernel
def _append_paths(
    network: OpticalNetwork,
    yen: YenWorkspace,
    distance_cache: DistanceCache,
    paths: Table[CandidatePath],
    fibres: IntArray,
    impairments: IntArray,
    first_path: int,
    fibre_count: int,
    source: int,
    target: int,
    sorts_by_spectrum: bool,
) -> tuple[int, int]:
    """Write one pair's paths from the index `first_path`. Return the new numbers of paths and of fibres."""
    distances = get_distances_to(network, distance_cache, target)
    max_length = compute_detour_limit(network, distances[source, LENGTH])
    path_count = first_path
    for rank in range(find_k_shortest_paths(yen, source, target)):
        hops = yen.paths[rank].hops
        length = 0
        delay = 0
        for hop in range(hops):
            fibre = yen.path_arcs[yen.paths[rank].row, hop]
            fibres[fibre_count + hop] = fibre
            length += network.length[fibre]
            delay += network.delay[fibre]
        is_detour = length > max_length
        if is_detour and network.stretch_is_hard:
            continue
        sum_path_impairments(network, fibres[fibre_count : fibre_count + hops], impairments[path_count])
        slots_per_unit = _compute_slots_per_unit(network, hops, impairments[path_count])

        index = path_count  # a stable insertion sort, with detours last
        while index > first_path:
            previous = paths[index - 1]
            if previous.is_detour == is_detour:
                if not (sorts_by_spectrum and previous.slots_per_unit > slots_per_unit):
                    break
            elif is_detour:
                break
            paths[index] = previous
            index -= 1
        path = paths[index]
        path.first = fibre_count
        path.last = fibre_count + hops
        path.impairment_row = path_count
        path.delay = delay
        path.is_detour = is_detour
        is_transparent = can_bypass_path(network, fibres[fibre_count : fibre_count + hops])
        path.feasible_modes = 0
        for mode_rank, mode in enumerate(network.mode_table.modes_by_width):
            if is_transparent and is_mode_feasible(network, mode, impairments[path_count]):
                path.feasible_modes |= 1 << mode_rank
        path.slots_per_unit = slots_per_unit
        path_count += 1
        fibre_count += hops
    return path_count, fibre_count


@inline
def _compute_slots_per_unit(network: OpticalNetwork, hops: int, impairments: IntArray) -> float:
    mode = select_narrowest_mode(network, impairments, 0)
    if mode == NONE:
        return math.inf
    mode_row = network.mode_table.modes[mode]
    return hops * mode_row.width / mode_row.capacity
