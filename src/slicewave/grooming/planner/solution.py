"""The planner's working solution, which may overload lightpaths. Only `incremental_updates` modifies it.

Within the planner, a flow is a `Demand`, which may represent a pair of opposite flows (see `pairing`). A
route is a row of `Solution.chains`. Flow f's working route is row f. If any flow is protected, its backup is
row f + the number of flows. An entry is one cell of `chains`, identified by its index in the flattened array.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph.sparse_set import SparseSet, create_sparse_set, get_set_size
from slicewave.grooming.model.cost_coefficients import CostCoefficients, compute_weighted_cost
from slicewave.grooming.model.demands import Demands
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.jit import IntArray, WordArray, inline, view
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.jit.rng import draw_integer
from slicewave.quantities import UNIT

BACKUP_DELAY_WEIGHT = 0.3  # relative to a working route's delay, in the last tie-break between plans


class FlowRow(Record):
    """The parameters of one flow."""

    charged_size: float  # the capacity that it is charged for on each lightpath
    max_distance: int  # the detour limit of its working route
    max_backup_distance: int  # the detour limit of its backup
    shortest_hops: int  # the minimum number of links between its endpoints
    shortest_delay: int  # the minimum delay between its endpoints
    is_protected: bool
    in_service: bool  # the existing plan has a route for it
    had_backup: bool  # the existing plan has a backup for it, and it is still protected
    is_trapped: bool  # its working route has been found to leave no backup path (see `diversity`)
    group: int  # its disjoint group, or NONE
    service: int  # the working routes of one service need not be disjoint from each other
    limited_count: int  # how many reroutes a change of its working route counts as, towards the limit
    ejection_weight: int  # the cost of ejecting it; this grows each time that it ejects others


class RouteRow(Record):
    """The state of one working or backup route."""

    arc_count: int  # 0 while it is unassigned
    delay: int
    is_detour: bool  # it exceeds its detour limit
    is_unchanged: bool  # it equals the route in the existing plan


class LightpathUsage(Record):
    """The routes on one lightpath, as a doubly linked list of their entries."""

    first_entry: int
    excess: int  # the load above its capacity
    ejection_weight: int  # the sum over its flows
    # Caches of `mode_changes`, which are reset when the lightpath is set up.
    upgrade_capacity: int  # the maximum load for which the next two fields are valid
    upgrade_mode: int
    upgrade_cost: float
    downgrade_capacity: int  # no cheaper mode carries a higher load


class EntryLinks(Record):
    """The neighbours of one entry in its lightpath's list, or NONE at either end."""

    next: int
    previous: int


class CostTotals(Record):
    """The running totals from which a solution's cost is computed. A pair of flows counts as two."""

    dropped: int  # blocked flows that are in service
    lost_backups: int  # routed flows that lack the backup that they had in the existing plan
    blocked: int
    unprotected: int  # routed, protected flows without a backup
    detours: int  # working routes beyond the detour limit
    long_backups: int  # backups beyond their detour limit
    rerouted: int  # routes of the existing plan that are changed or unassigned, and weighted mode changes
    chosen_reroutes: int  # the sum of `limited_count` over the changed or unassigned working routes
    channels: int  # occupied slots, summed over fibres
    cost: int  # of the transceivers to buy, in millionths
    delay: float  # of all working routes
    backup_delay: float
    excess: int  # the load above capacity, summed over lightpaths, directions and periods
    capacity_cost: float  # all capacity that is used or reserved, at each lightpath's unit cost
    mode_surcharge: float  # the cost of the new lightpaths, less that of their capacity at their unit cost


class SolutionRank(Record):
    """The lexicographic key by which plans are compared; lower is better. See `CostTotals` for the counts."""

    dropped: int
    lost_backups: int
    blocked: int
    unprotected: int
    detours: int
    long_backups: int
    objective_value: float
    rerouted: int
    channels: int
    lightpaths: int
    delay: float  # including that of the backups, times BACKUP_DELAY_WEIGHT


class SavedLightpath(Record):
    """A lightpath in a snapshot."""

    hops: int  # 0 if its row is not in use
    slot: int
    mode: int


class Snapshot(NamedTuple):
    """A saved copy of a solution's routes and lightpaths."""

    chains: IntArray  # route, position -> arc
    arc_counts: IntArray  # by route
    paths: IntArray  # lightpath, hop -> fibre
    lightpaths: Table[SavedLightpath]
    stale_routes: SparseSet  # the routes that may have changed since they were saved
    stale_lightpaths: SparseSet  # the same for lightpaths


class DisjointGroups(NamedTuple):
    """The flows whose working routes must share no link or SRLG. Without groups, most arrays are empty."""

    first_member: IntArray  # group -> its first index in `members`; one more entry ends the last group
    members: IntArray  # flows
    link_conflicts: WordArray  # link -> the links that are it or share an SRLG with it
    reserved_links: WordArray  # flow -> the links that the others leave free while it is unrouted


@passed_by_reference
class Solution(NamedTuple):
    """All state of the search."""

    network: OpticalNetwork
    spectrum: Spectrum
    search: SearchWorkspace
    demands: Demands
    flows: Table[FlowRow]
    reserved_risks: WordArray  # trapped flow -> the risks that its working route leaves to its backup
    shared_risks: WordArray  # flow -> the risks that its backup may share with its working route
    groups: DisjointGroups
    constrained_flows: IntArray  # those whose cheapest working route may be a poor choice; see `divert_flow`
    routes: Table[RouteRow]
    chains: IntArray  # route, position -> arc
    existing_chains: IntArray  # the same for the existing plan, padded with NONE; no columns without one
    existing_lightpaths: Table[SavedLightpath]  # as they are installed; they have the first rows
    max_reroutes: int  # the limit on `CostTotals.chosen_reroutes`, or NONE
    entry_links: Table[EntryLinks]  # by entry
    usage: Table[LightpathUsage]  # by lightpath
    incomplete_flows: SparseSet  # the flows that lack a working route or a backup
    overloaded_lightpaths: SparseSet
    totals: Table[CostTotals]  # one record
    accepted: Snapshot  # the solution after the last accepted step
    best: Snapshot  # the best solution without overloads
    best_rank: Table[SolutionRank]  # one record
    objective: CostCoefficients  # its delay coefficient applies to the mean delay
    search_coefficients: CostCoefficients  # for choosing modes and for the unit cost of capacity
    offered_flow_count: int  # a pair of flows counts as two


def create_snapshot(route_count: int, max_arcs: int, lightpath_count: int, max_hops: int) -> Snapshot:
    """Return an empty snapshot for routes of up to `max_arcs` and lightpaths of up to `max_hops` links."""
    return Snapshot(
        chains=np.zeros((route_count, max_arcs), np.int64),
        arc_counts=np.zeros(route_count, np.int64),
        paths=np.zeros((lightpath_count, max_hops), np.int64),
        lightpaths=SavedLightpath.create_table(lightpath_count),
        stale_routes=create_sparse_set(route_count),
        stale_lightpaths=create_sparse_set(lightpath_count),
    )


@inline
def add_work_units(solution: Solution, work_units: int) -> None:
    """Charge `work_units` to the budget. A unit is about a nanosecond, but is counted deterministically."""
    solution.search.status[0].work += work_units


@inline
def is_backup_route(solution: Solution, route: int) -> bool:
    """Return whether `route` is a backup rather than a working route."""
    return route >= len(solution.flows)


@inline
def get_route_flow(solution: Solution, route: int) -> int:
    """Return the flow that `route` belongs to, which is also the index of its working route."""
    return route - len(solution.flows) if is_backup_route(solution, route) else route


@inline
def get_backup_route(solution: Solution, flow: int) -> int:
    """Return the index of the backup route of `flow`."""
    return flow + len(solution.flows)


@view
def get_route_arcs(solution: Solution, route: int) -> IntArray:
    """Return a view of the arcs of `route`; empty while it is unassigned."""
    return solution.chains[route, : solution.routes[route].arc_count]


@view
def get_group_members(solution: Solution, flow: int) -> IntArray:
    """Return a view of the flows in the disjoint group of `flow`; empty if it is in none."""
    groups = solution.groups
    group = solution.flows[flow].group
    if group == NONE:
        return groups.members[:0]
    return groups.members[groups.first_member[group] : groups.first_member[group + 1]]


@inline
def compute_solution_cost(solution: Solution, coefficients: CostCoefficients, delay_scale: float) -> float:
    """Return the solution's cost under `coefficients`, with its total delay multiplied by `delay_scale`."""
    totals = solution.totals[0]
    lightpath_count = get_set_size(solution.spectrum.active)
    return compute_weighted_cost(
        coefficients, totals.channels, lightpath_count, totals.cost / UNIT, totals.delay * delay_scale
    )


@inline
def compute_objective_value(solution: Solution) -> float:
    """Return the value of the user's objective, in which the delay is the mean over the routed flows."""
    routed_count = solution.offered_flow_count - solution.totals[0].blocked
    return compute_solution_cost(solution, solution.objective, 1 / max(routed_count, 1))


@inline
def get_first_route(solution: Solution, lightpath: int) -> int:
    """Return the first of the routes on `lightpath`, which must not be empty."""
    return solution.usage[lightpath].first_entry // solution.chains.shape[1]


@inline
def draw_route(solution: Solution, lightpath: int) -> int:
    """Return a random one of the routes on `lightpath`, which must not be empty."""
    entry = solution.usage[lightpath].first_entry
    skip_count = draw_integer(solution.search.rng_state, solution.spectrum.lightpaths[lightpath].route_count)
    for _ in range(skip_count):
        entry = solution.entry_links[entry].next
    add_work_units(solution, 10 + 3 * skip_count)
    return entry // solution.chains.shape[1]
