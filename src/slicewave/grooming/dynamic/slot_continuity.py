"""The slot-continuity capacity loss of a new lightpath, which MSCL minimises (Almeida et al., 2013).

The capacity of a route is the number of ways to allocate 1 to `max_width` contiguous slots that are free on
all its fibres. The loss of a new lightpath is the capacity that it removes from its own route, and from every
route of the route set that shares a fibre with it. The route set has the first candidate path of each node
pair. `max_width` is the width of the widest mode, since a solver does not know the traffic's distribution.

A lightpath on the slots from `start` to `stop` leaves a route the capacity below `start`, and that from
`stop` on. The third differences of these two functions are 0 except near the edges of a free block. So each
block adds a constant number of terms, and one summation gives the loss of every start slot.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.dynamic.capacity_loss import index_paths_by_fibre
from slicewave.grooming.dynamic.path_table import PathTable
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.jit import IntArray, WordArray, inline, inner, trailing_zeros

MAX_ROUTES = 40_000  # a larger network has a sample of its pairs in the route set, to bound the time per flow

_BELOW, _ABOVE = range(2)  # the rows of `RouteSet.capacities`


class RouteSet(NamedTuple):
    """The routes whose capacity counts, and the work arrays of `find_min_loss_slot`."""

    first_fibre_index: IntArray  # route -> its first entry in `fibres`; one more entry ends the last route
    fibres: IntArray
    first_route_index: IntArray  # fibre -> its first entry in `routes_by_fibre`
    routes_by_fibre: IntArray  # the routes over each fibre, or over its opposite if lightpaths are duplex
    max_width: int
    shared_counts: IntArray  # route -> the fibres that it shares with the new lightpath; 0 between calls
    overlapping_routes: IntArray
    free: WordArray  # the slots that are free on one route
    edges: IntArray  # the start and the stop of each free block of one route
    capacities: IntArray  # row, count -> the capacity in that number of the lowest, or highest, slots


def build_route_set(network: OpticalNetwork, table: PathTable, pairs: Iterable[tuple[int, int]]) -> RouteSet:
    """Return the set of the first path in `table` of each of `pairs` that has one."""
    routes = []
    for source, target in pairs:
        table.evict_if_full()
        first_path, stop_path = table.get_span(source, target)
        if first_path < stop_path:
            first = table.paths["first"][first_path]
            last = table.paths["last"][first_path]
            routes.append(table.fibres[first:last].copy())
    first_route_index, routes_by_fibre = index_paths_by_fibre(network, routes)
    modes = network.mode_table.modes
    return RouteSet(
        first_fibre_index=np.cumsum([0, *map(len, routes)]),
        fibres=np.concatenate([np.zeros(0, np.int64), *routes]),
        first_route_index=first_route_index,
        routes_by_fibre=routes_by_fibre,
        max_width=int(modes["width"][modes["is_orderable"]].max(initial=1)),
        shared_counts=np.zeros(len(routes), np.int64),
        overlapping_routes=np.zeros(len(routes), np.int64),
        free=np.zeros(network.usable.shape[1], np.uint64),
        edges=np.zeros(network.slot_count + 1, np.int64),
        capacities=np.zeros((2, network.slot_count + 3), np.int64),
    )


@inner
def find_min_loss_slot(
    network: OpticalNetwork,
    spectrum: Spectrum,
    route_set: RouteSet,
    fibres: IntArray,
    width: int,
    starts: WordArray,
) -> tuple[int, int]:
    """Return the lowest of the slots `starts` with the least loss, and that loss.

    The new lightpath has `width` slots on the path `fibres`.
    """
    slot_count = network.slot_count
    capacities = route_set.capacities
    for row in range(2):
        for count in range(capacities.shape[1]):
            capacities[row, count] = 0
    _add_route(network, spectrum, route_set, fibres)
    for index in range(_collect_overlapping_routes(route_set, fibres)):
        route = route_set.overlapping_routes[index]
        first = route_set.first_fibre_index[route]
        last = route_set.first_fibre_index[route + 1]
        is_same_route = route_set.shared_counts[route] == last - first == len(fibres)
        route_set.shared_counts[route] = 0
        if not is_same_route:
            _add_route(network, spectrum, route_set, route_set.fibres[first:last])
    for row in range(2):
        _sum_third_differences(capacities[row])

    best_slot = NONE
    best_loss = UNLIMITED
    total_capacity = capacities[_BELOW, slot_count]
    for slot in range(slot_count - width + 1):
        if bitset.has_bit(starts, slot):
            loss = total_capacity - capacities[_BELOW, slot] - capacities[_ABOVE, slot_count - slot - width]
            if loss < best_loss:
                best_slot = slot
                best_loss = loss
    return best_slot, best_loss


@inline
def _collect_overlapping_routes(route_set: RouteSet, fibres: IntArray) -> int:
    """Fill `overlapping_routes` and `shared_counts` for the path `fibres`. Return the number of routes."""
    route_count = 0
    for fibre in fibres:
        for index in range(route_set.first_route_index[fibre], route_set.first_route_index[fibre + 1]):
            route = route_set.routes_by_fibre[index]
            if not route_set.shared_counts[route]:
                route_set.overlapping_routes[route_count] = route
                route_count += 1
            route_set.shared_counts[route] += 1
    return route_count


@inner
def _add_route(network: OpticalNetwork, spectrum: Spectrum, route_set: RouteSet, fibres: IntArray) -> None:
    """Add the free blocks of the path `fibres` to the third differences in `route_set.capacities`."""
    free = route_set.free
    edges = route_set.edges
    bitset.set_all(free, True)
    for fibre in fibres:
        bitset.intersection_update(free, spectrum.free[fibre])
    for index in range(_list_block_edges(free, edges) // 2):
        start = edges[2 * index]
        stop = edges[2 * index + 1]
        _add_block(route_set.capacities[_BELOW], start, stop - start, route_set.max_width)
        _add_block(route_set.capacities[_ABOVE], network.slot_count - stop, stop - start, route_set.max_width)


@inline
def _list_block_edges(free: WordArray, out: IntArray) -> int:
    """Write the start and the stop of each run of `free` to `out`, and return the number of entries."""
    count = 0
    carry = np.uint64(0)
    for index in range(len(free) + 1):
        word = free[index] if index < len(free) else np.uint64(0)
        changes = word ^ (word << np.uint64(1) | carry)
        carry = word >> np.uint64(63)
        while changes:
            out[count] = 64 * index + trailing_zeros(changes)
            changes &= changes - np.uint64(1)
            count += 1
    return count


@inline
def _add_block(differences: IntArray, offset: int, length: int, max_width: int) -> None:
    """Add a free block of `length` slots that follows `offset` other slots.

    Its n-th slot adds a capacity of min(n, `max_width`), and the slots after it add none.
    """
    last_increment = min(length, max_width)
    differences[offset + 1] += 1
    differences[offset + 1 + last_increment] -= 1
    differences[offset + 1 + length] -= last_increment
    differences[offset + 2 + length] += last_increment


@inline
def _sum_third_differences(values: IntArray) -> None:
    """Replace the third differences `values` by the sequence that has them."""
    second_difference = 0
    first_difference = 0
    total = 0
    for index in range(len(values)):
        second_difference += values[index]
        first_difference += second_difference
        total += first_difference
        values[index] = total
