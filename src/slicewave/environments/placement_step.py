"""The compiled step of the placement vector environment.

It calls the kernels of the single environment to observe, to route, to price and to reserve. In place of a
`PlacementState` and an `EventQueue`, each environment has its residual capacities and a heap of departures.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.environments.placement_demands import DemandTable, DrawIndices, get_demand, store_draw
from slicewave.environments.placement_features import (
    ObservationArrays,
    compute_reward,
    observe_episode_end,
    observe_request,
)
from slicewave.graph.heap import heap_pop, heap_push
from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner, monomorphic_kernel, view
from slicewave.jit.mersenne_twister import TwisterState
from slicewave.jit.records import Record, Table
from slicewave.jit.references import by_reference, passed_by_reference
from slicewave.placement.model.arrays import (
    NONE,
    RESERVE,
    UNPLACED,
    Demand,
    Placement,
    Risks,
    Substrate,
    adjust_residuals,
)
from slicewave.placement.model.total_cost import NodePriceArrays
from slicewave.placement.request_draws import RequestDraw, WorkloadArrays, draw_request
from slicewave.placement.routing.links import route_hosts
from slicewave.placement.routing.paths import PathSearchWorkspace

BEFORE_FIRST_REQUEST = -1  # the `request_index` with which an episode starts

# Why `step_envs` has returned.
FINISHED, NEEDS_DEPARTURES, NEEDS_RESERVATIONS, DISCONNECTED_DRAW = range(4)


class Episode(Record):
    """The progress of one environment."""

    request_index: int
    row: int  # of the current request in the `DemandTable`
    function: int  # the next one to place
    slice_count: int  # of the running slices, which is the size of its heap


class Reservation(Record):
    """An amount that a running slice holds. Those of one slice form a linked list, as do the unused ones."""

    element: int  # a link, or a node
    resource: int  # NONE for a link
    amount: int
    next: int


class FreeList(Record):
    """The unused reservations."""

    first: int
    length: int


@passed_by_reference
class RequestSource(NamedTuple):
    """The requests of all environments."""

    request_count: int  # of an episode
    is_generated: bool
    table: DemandTable
    workload: WorkloadArrays
    draw: RequestDraw
    draw_indices: DrawIndices
    rng_states: TwisterState  # environment
    clocks: FloatArray  # environment -> one entry


@passed_by_reference
class NetworkBatch(NamedTuple):
    """The networks of all environments."""

    empty: Substrate
    prices: NodePriceArrays
    path_search: PathSearchWorkspace
    draft: Placement
    episodes: Table[Episode]  # environment
    node_free: IntArray  # environment, node, resource
    link_free: IntArray  # environment, link
    function_counts: IntArray  # environment, node
    hosts: IntArray  # environment, function of its current request
    departures: NDArray[Any]  # environment -> a heap of the end time and first reservation of each slice
    reservations: Table[Reservation]
    free_list: Table[FreeList]  # one row


class StepResults(NamedTuple):
    """The results of a step, by environment. They start as zeros."""

    rewards: FloatArray
    terminations: BoolArray
    is_decided: BoolArray
    is_accepted: BoolArray

    @staticmethod
    def allocate(env_count: int) -> "StepResults":
        """Return the results of a step in which no request ends."""
        return StepResults(np.zeros(env_count), *np.zeros((3, env_count), np.bool_))


@monomorphic_kernel
def step_envs(
    batch: NetworkBatch,
    source: RequestSource,
    observations: ObservationArrays,
    actions: IntArray,
    first_index: int,
    results: StepResults,
) -> tuple[int, int]:
    """Apply `actions` in the environments from `first_index` on. A negative action only observes.

    Returns:
        FINISHED or the reason for stopping early, and the environment at which to continue.
    """
    max_reservation_count = batch.draft.path.size + source.table.resources[0].size
    for index in range(first_index, len(actions)):
        if batch.episodes[index].slice_count == batch.departures.shape[1]:
            return NEEDS_DEPARTURES, index
        if batch.free_list[0].length < max_reservation_count:
            return NEEDS_RESERVATIONS, index
        if not _step_env(batch, source, observations, index, actions[index], results):
            return DISCONNECTED_DRAW, index
    return FINISHED, len(actions)


@inline
def _step_env(
    batch: NetworkBatch,
    source: RequestSource,
    observations: ObservationArrays,
    index: int,
    action: int,
    results: StepResults,
) -> bool:
    """Step the environment `index`. Return False if its next request cannot be drawn."""
    episode = batch.episodes[index]
    hosts = batch.hosts[index]
    substrate = by_reference(_get_substrate(batch, index))
    has_next_request = episode.request_index == BEFORE_FIRST_REQUEST
    if has_next_request:
        _release_until(batch, index, math.inf)
    elif action < 0 or episode.request_index == source.request_count:
        return True
    elif action == len(substrate.node_free) or not observations.masks[index, action]:
        results.is_decided[index] = True
    else:
        hosts[episode.function] = action
        episode.function += 1
        if episode.function == source.table.headers[episode.row].function_count:
            results.is_decided[index] = True
            _admit_request(batch, index, substrate, source.table, results)

    has_next_request |= results.is_decided[index]
    if has_next_request:
        episode.request_index += 1
        if episode.request_index == source.request_count:
            results.terminations[index] = True
            observe_episode_end(observations, index, substrate)
            return True
        if not _load_request(source, index, episode):
            episode.request_index = BEFORE_FIRST_REQUEST  # so that no later step uses the missing request
            return False
        episode.function = 0
        hosts[:] = UNPLACED
        _release_until(batch, index, source.table.headers[episode.row].arrival_time)
    demand = by_reference(get_demand(source.table, episode.row))
    revenue = source.table.headers[episode.row].observed_revenue
    is_incremental = not has_next_request
    observe_request(observations, index, substrate, demand, revenue, hosts, episode.function, is_incremental)
    return True


@view
def _get_substrate(batch: NetworkBatch, index: int) -> Substrate:
    """Return the substrate with the residual capacities of the environment `index`."""
    empty = batch.empty
    risks = empty.risks
    return Substrate(
        empty.first_arc,
        empty.head,
        empty.link,
        empty.latency,
        batch.node_free[index],
        batch.link_free[index],
        empty.link_price,
        empty.is_priced,
        empty.min_link_price,
        empty.median_link_price,
        empty.min_backup_hops,
        Risks(risks.first_risk, risks.risk, risks.first_link, risks.link),
    )


@inner
def _load_request(source: RequestSource, index: int, episode: Episode) -> bool:
    """Point `episode.row` at the request `episode.request_index`. Return False if it cannot be drawn."""
    if not source.is_generated:
        episode.row = episode.request_index
        return True
    draw = source.draw
    if not draw_request(
        source.workload, source.rng_states[index], source.clocks[index], episode.request_index, draw
    ):
        return False
    episode.row = index * len(source.workload.size) + draw.header[0].variant
    store_draw(draw, source.draw_indices, source.table, episode.row)
    return True


@inner
def _admit_request(
    batch: NetworkBatch, index: int, substrate: Substrate, table: DemandTable, results: StepResults
) -> None:
    """Route the links of the current request, whose functions are all placed, and commit it if they fit."""
    episode = batch.episodes[index]
    header = table.headers[episode.row]
    demand = by_reference(get_demand(table, episode.row))
    draft = Placement(batch.draft.hosts, batch.draft.hops, batch.draft.path)  # by value, as solvers pass it
    if route_hosts(substrate, demand, batch.path_search, batch.hosts[index], draft) == math.inf:
        return
    function_counts = batch.function_counts[index]
    results.is_accepted[index] = True
    results.rewards[index] = compute_reward(
        substrate, batch.prices, function_counts, demand, draft, header.revenue
    )
    adjust_residuals(substrate, demand, draft, RESERVE)
    for function in range(len(demand.resources)):
        function_counts[draft.hosts[function]] += 1
    first_reservation = _record_reservations(batch, demand, draft)
    episode.slice_count = heap_push(
        batch.departures[index], episode.slice_count, header.end_time, first_reservation
    )


@inline
def _record_reservations(batch: NetworkBatch, demand: Demand, placement: Placement) -> int:
    """Store what `placement` holds as a linked list, and return its first entry."""
    first = NONE
    for function in range(len(demand.resources)):
        for resource in range(demand.resources.shape[1]):
            amount = demand.resources[function, resource]
            first = _prepend_reservation(batch, placement.hosts[function], resource, amount, first)
    for virtual_link in range(len(demand.bandwidth)):
        for link in placement.path[virtual_link, : placement.hops[virtual_link]]:
            first = _prepend_reservation(batch, link, NONE, demand.bandwidth[virtual_link], first)
    return first


@inline
def _prepend_reservation(batch: NetworkBatch, element: int, resource: int, amount: int, first: int) -> int:
    """Insert a reservation before the entry `first`, and return the new entry."""
    free_list = batch.free_list[0]
    entry = free_list.first
    reservation = batch.reservations[entry]
    free_list.first = reservation.next
    free_list.length -= 1
    reservation.element = element
    reservation.resource = resource
    reservation.amount = amount
    reservation.next = first
    return entry


@inner
def _release_until(batch: NetworkBatch, index: int, time: float) -> None:
    """Release the slices of the environment `index` that end at or before `time`."""
    episode = batch.episodes[index]
    departures = batch.departures[index]
    free_list = batch.free_list[0]
    while episode.slice_count and departures[0].key <= time:
        entry = departures[0].item
        episode.slice_count = heap_pop(departures, episode.slice_count)
        while entry != NONE:
            reservation = batch.reservations[entry]
            if reservation.resource == NONE:
                batch.link_free[index, reservation.element] += reservation.amount
            else:
                batch.node_free[index, reservation.element, reservation.resource] += reservation.amount
                batch.function_counts[index, reservation.element] -= reservation.resource == 0
            next_entry = reservation.next
            reservation.next = free_list.first
            free_list.first = entry
            free_list.length += 1
            entry = next_entry
