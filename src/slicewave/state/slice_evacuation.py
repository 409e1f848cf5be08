"""A new placement for a running slice, away from the drained elements and make-before-break.

Only the functions on drained nodes and the virtual links that need a new route are placed again, as a request
of their own. It is first placed while the whole slice still runs. If that fails, each new route may share
capacity with the old route of the same virtual link, as in RSVP's shared explicit style. The last resort is
to place the whole slice again, in the same two ways.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Function, Request
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.quantities import units_up
from slicewave.state.drain_set import DrainSet
from slicewave.state.full_links import name_full_links
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.slice_backups import preview_backups
from slicewave.state.slice_restoration import remove_protection
from slicewave.state.slice_routes import NO_ROUTE, LinkRoute, RoutedPlacement
from slicewave.state.slice_routing import list_link_hosts

_TRIAL_ID_SUFFIX = "\0"  # keeps the flows of a trial request apart from those of the running slice
_ROUTES_CONFLICT = Rejection("its new routes fit only if its old ones are torn down first", "bandwidth")
_FUNCTIONS_CONFLICT = Rejection("its new hosts fit only if its old functions are stopped first", "cpu")


class SliceEvacuation:
    """Searches for the least disruptive placement of one slice that uses no drained element.

    Args:
        state: The compute layer, which is left unchanged. The caller holds its lightpaths, if it has any.
        solver: Places the functions that have to move.
        drains: The drained elements.
        running: The slice.
    """

    def __init__(
        self, state: PlacementState, solver: PlacementSolver, drains: DrainSet, running: Slice
    ) -> None:
        self._state = state
        self._solver = solver
        self._drains = drains
        self._running = running
        self._request = running.request
        self._hosts: list[int] = running.placement.hosts.tolist()
        self._moving_functions = {
            index for index, host in enumerate(self._hosts) if host in drains.node_indices
        }
        self._routes = _split_routes(self._request, running.placement)
        self._rejection = Rejection("")

    def find_placement(self) -> Outcome:
        """Return the first candidate that loses no backup, or else the first one, or else the obstacle."""
        if rejection := self._find_confined_function():
            return rejection
        missing_count = _count_missing_backups(self._request, self._routes)
        fallback = None
        for candidate in self._iter_candidates(keep_backups=True):
            placement = self._add_backups(candidate)
            routes = _split_routes(self._request, placement)
            if _count_missing_backups(self._request, routes) <= missing_count:
                return placement
            fallback = fallback or placement
        if fallback is None and "protected" in self._request.list_features():
            fallback = next(map(self._add_backups, self._iter_candidates(keep_backups=False)), None)
        return fallback or self._rejection

    def _find_confined_function(self) -> Rejection | None:
        """Return the rejection for a function that only drained nodes may host, if there is one."""
        allowed = self._running.demand.allowed
        for index in sorted(self._moving_functions) if len(allowed) else ():
            if self._drains.node_indices.issuperset(np.flatnonzero(allowed[index]).tolist()):
                function_id = self._request.functions[index].id
                return Rejection(f"every allowed host of {function_id} is drained", "hosts", proven=True)
        return None

    def _iter_candidates(self, keep_backups: bool) -> Iterator[Placement]:
        """Yield placements in ascending order of disruption. With `keep_backups`, new routes have backups."""
        request = self._request
        drained_links = self._drains.link_indices
        paths = _split_routes(request, Placement(*self._running.placement))
        cut_links = {
            index
            for index, link_hosts in enumerate(list_link_hosts(request, self._hosts))
            if not (
                drained_links.isdisjoint(paths[index].route)
                and self._drains.node_indices.isdisjoint(link_hosts)
            )
        }
        exposed_links = {index for index, path in enumerate(paths) if drained_links.intersection(path.backup)}
        kept_routes = [
            route._replace(backup=()) if index in exposed_links else route
            for index, route in enumerate(self._routes)
        ]
        link_sets = [cut_links]
        if keep_backups and not exposed_links.issubset(cut_links):
            link_sets.append(cut_links | exposed_links)
        for link_set in link_sets:
            links = _add_chained_links(request, link_set)
            if not (links or self._moving_functions):
                yield _join_routes(self._state, request, self._hosts, kept_routes)
            elif placement := self._place_part(links, kept_routes, keep_backups):
                yield placement
        if len(self._moving_functions) < len(request.functions):
            placement = self._place_all_functions(keep_backups)
            if placement:
                yield placement

    def _place_all_functions(self, keep_backups: bool) -> Placement | None:
        """Place the slice again. Its rejection is the one to report, since it has only the real pins."""
        state = self._state
        request = self._request
        links = list(range(len(request.links)))
        trial = self._build_trial(links, request.functions, keep_backups)
        outcome = invoke_solver(state, self._solver, trial)
        if isinstance(outcome, Rejection):
            state.vacate(self._running)
            try:
                outcome = invoke_solver(state, self._solver, trial)
                if isinstance(outcome, Rejection):
                    outcome = name_full_links(state, self._running, outcome)
                elif not self._fits_beside_old_functions(outcome):
                    outcome = _FUNCTIONS_CONFLICT
                elif not self._fits_beside_old_routes(links, trial, outcome):
                    outcome = _ROUTES_CONFLICT
            finally:
                state.occupy(*self._running)
        if isinstance(outcome, Rejection):
            self._rejection = outcome
            return None
        return _join_routes(state, request, outcome.hosts.tolist(), _split_routes(trial, outcome))

    def _place_part(
        self, links: list[int], kept_routes: list[LinkRoute], keep_backups: bool
    ) -> Placement | None:
        """Place `links` and the functions on drained nodes again. The other links get `kept_routes`."""
        request = self._request
        nodes = self._state.topology.nodes
        functions = [  # a function that stays has its resources already
            function
            if index in self._moving_functions
            else function._replace(resources={"cpu": 0}, hosts=(nodes[self._hosts[index]].id,))
            for index, function in enumerate(request.functions)
        ]
        trial = self._build_trial(links, functions, keep_backups)

        def merge_routes(part: Placement) -> Placement:
            new_routes = dict(zip(links, _split_routes(trial, part), strict=True))
            routes = [new_routes.get(index, route) for index, route in enumerate(kept_routes)]
            return _join_routes(self._state, request, part.hosts.tolist(), routes)

        outcome = self._place_trial(trial)
        if isinstance(outcome, Placement):
            return merge_routes(outcome)
        with self._vacate_links(links, kept_routes):
            outcome = self._place_trial(trial)
            if isinstance(outcome, Rejection):
                self._rejection = outcome
                return None
            if self._fits_beside_old_routes(links, trial, outcome):
                return merge_routes(outcome)
        self._rejection = _ROUTES_CONFLICT
        return None

    def _place_trial(self, trial: Request) -> Outcome:
        if self._moving_functions:
            return invoke_solver(self._state, self._solver, trial)
        if trial.together:  # its hosts have passed every check on sharing
            trial = replace(trial, share_nodes=True)
        return self._state.route(trial, self._hosts)

    def _build_trial(
        self, links: Sequence[int], functions: Sequence[Function], keep_backups: bool
    ) -> Request:
        """Return a request that has `functions`, and only the virtual links `links` with their chains."""
        request = self._request
        trial = replace(
            request,
            id=f"{request.id}{_TRIAL_ID_SUFFIX}",
            functions=functions,
            links=[request.links[index] for index in links],
            chains=[
                chain
                for chain, budget in zip(request.chains, request.budgets, strict=True)
                if set(budget.links).issubset(links)
            ],
            replaces=None,
        )
        return trial if keep_backups else remove_protection(trial)

    @contextmanager
    def _vacate_links(self, links: list[int], kept_routes: list[LinkRoute]) -> Iterator[None]:
        """Free the routes of `links` during a `with` block. The slice keeps all its other resources."""
        state = self._state
        kept_links = [index for index in range(len(kept_routes)) if index not in links]
        remainder = replace(
            self._request, links=[self._request.links[index] for index in kept_links], chains=()
        )
        placement = _join_routes(state, remainder, self._hosts, [kept_routes[index] for index in kept_links])
        state.vacate(self._running)
        occupied = state.occupy(remainder, state.build_demand(remainder), placement)
        try:
            yield
        finally:
            state.vacate(occupied)
            state.occupy(*self._running)

    def _fits_beside_old_functions(self, placement: Placement) -> bool:
        """Return whether the vacated slice's functions that move can run on both hosts at once."""
        resources = self._running.demand.resources
        old_hosts = self._running.placement.hosts
        is_moved = placement.hosts != old_hosts
        residuals = self._state.substrate.node_free.copy()
        np.subtract.at(residuals, placement.hosts, resources)
        np.subtract.at(residuals, old_hosts[is_moved], resources[is_moved])
        return bool((residuals[placement.hosts] >= 0).all())

    def _fits_beside_old_routes(self, links: list[int], trial: Request, part: Placement) -> bool:
        """Return whether `part` leaves the old working routes of the vacated `links` their capacity."""
        state = self._state
        old_loads = Counter[Any]()  # by link index or by lightpath
        for index, new in zip(links, _split_routes(trial, part), strict=True):
            for resource in set(self._routes[index].route).difference(new.route, new.backup):
                old_loads[resource] += units_up(self._request.links[index].peak_bandwidth)
        residuals: dict[Any, int]
        occupied = state.occupy(trial, state.get_demand(trial), part)
        try:
            if isinstance(state, LightpathPlacementState):
                assert isinstance(part, RoutedPlacement)
                active = state.optical.lightpath_table.by_lightpath
                rows = state.optical.spectrum.lightpaths
                residuals = {
                    lightpath: rows["capacity"][active[lightpath].row] - rows["peak"][active[lightpath].row]
                    for lightpath in part.list_lightpaths()
                }
            else:
                residuals = {
                    link: state.substrate.link_free[link] for path in part.list_paths() for link in path
                }
        finally:
            state.vacate(occupied)
        return all(old_loads[resource] <= residual for resource, residual in residuals.items())

    def _add_backups(self, placement: Placement) -> Placement:
        if not _count_missing_backups(self._request, _split_routes(self._request, placement)):
            return placement
        return preview_backups(self._state, self._running, placement)


def _add_chained_links(request: Request, links: set[int]) -> list[int]:
    """Return `links` in order, with every link that shares the latency budget of a chain with one of them."""
    while True:
        chained = links.union(
            *(budget.links for budget in request.budgets if links.intersection(budget.links))
        )
        if chained == links:
            return sorted(links)
        links = chained


def _count_missing_backups(request: Request, routes: Sequence[LinkRoute]) -> int:
    return sum(
        link.protected and bool(route) and not backup
        for link, (route, backup, _) in zip(request.links, routes, strict=True)
    )


def _split_routes(request: Request, placement: Placement) -> list[Any]:
    """Return the `LinkRoute` of each virtual link. On links, its routes are lists of link indices."""
    if isinstance(placement, RoutedPlacement):
        return list(placement.routes)
    paths: list[Any] = placement.list_paths()
    backups = iter(paths[len(request.links) :])
    return [
        LinkRoute(path, next(backups) if link.protected else NO_ROUTE.backup)
        for link, path in zip(request.links, paths, strict=False)
    ]


def _join_routes(state: PlacementState, request: Request, hosts: list[int], routes: list[Any]) -> Placement:
    """Return the placement that has `hosts` and `routes`. This is the inverse of `_split_routes`."""
    if isinstance(state, LightpathPlacementState):
        return state.build_placement(request, hosts, routes)
    backups = [route.backup for link, route in zip(request.links, routes, strict=True) if link.protected]
    return Placement.of(hosts, [route.route for route in routes] + backups)
