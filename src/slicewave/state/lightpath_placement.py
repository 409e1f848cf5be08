"""The compute layer of a network whose virtual links are carried on lightpaths."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Route
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import GroomingState, Outage
from slicewave.jit import BoolArray, IntArray
from slicewave.network.latency import PICOSECONDS_PER_NANOSECOND, compute_link_latency_ps
from slicewave.placement.model.arrays import UNPLACED, Demand, Placement
from slicewave.placement.requests import Request
from slicewave.placement.routing.links import route_hosts
from slicewave.placement.state.rejections import Probe, Rejection
from slicewave.placement.state.relaxations import RejectionContext
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementState
from slicewave.state.fibre_graph import FibreGraph, compute_planning_bandwidth
from slicewave.state.lightpath_pricing import LightpathPricing
from slicewave.state.link_rejections import find_oversized_link
from slicewave.state.slice_routes import (
    NO_ROUTE,
    LinkRoute,
    RoutedPlacement,
    describe_route,
    format_link_flow_id,
    parse_link_flow_id,
    parse_route,
)
from slicewave.state.slice_routing import SliceRouter, UnroutedLink, list_link_hosts

_PICOSECONDS_PER_MILLISECOND = 10**9


class LightpathPlacementState(PlacementState):
    """The slices of a network, with each virtual link as a duplex flow of its optical layer.

    Every method of `PlacementState` acts on both layers. `substrate` is the graph of the fibre links, which
    is a relaxation: solvers may choose hosts on it, and the state then routes the links on lightpaths.

    Args:
        optical: The optical layer, whose failures this layer shares.
        undo_log: The log of the transactions of both layers.
        flow_solver: Routes the virtual links between the hosts that any placement solver chose. With
            one, each link of `substrate` is also limited to a planning bandwidth.

    Attributes:
        optical: The optical layer, which a solver must not change.
        flow_solver: The argument. If it is None, a solver may choose the routes too.
        default_flow_solver: Routes the virtual links that neither of those solvers does.

    Raises:
        InputError: A node has no "cpu", or the lightpaths are one-way.
    """

    transport = "lightpaths"

    def __init__(self, optical: GroomingState, undo_log: UndoLog, flow_solver: OnlineSolver | None) -> None:
        if optical.rules.one_way:
            raise InputError(
                "both directions of a virtual link use the same lightpaths, so they cannot be one-way; give "
                "--duplex, or --transport links"
            )
        self.optical = optical
        self.flow_solver = flow_solver
        self._periods = optical.periods
        planning_bandwidth = None
        if flow_solver is not None:
            planning_bandwidth = compute_planning_bandwidth(optical.topology, optical.network)
        self._fibre_graph = FibreGraph(optical.network, planning_bandwidth)
        self._router = SliceRouter(optical, self._fibre_graph)
        pricing = LightpathPricing(self._router, self.build_placement)
        self.pricing = None if flow_solver else pricing
        self.default_flow_solver: OnlineSolver = pricing.flow_solver
        self._node_ids = list(optical.topology.node_index)
        self._links_without_latency = frozenset(
            link.id for link in optical.topology.links if link.length_km is None and link.latency_ms is None
        )
        super().__init__(optical.topology, optical.failures, undo_log)
        self._can_end_lightpaths = optical.network.transceivers > 0
        if not self._can_end_lightpaths.all():
            self.build_demand = partial(self._build_routable_demand, self.build_demand)
        self.refresh()

    def refresh(self) -> None:
        """Derive the residual bandwidths of `substrate` from the lightpaths, which flows change too."""
        self._fibre_graph.write_residuals(
            self.optical.network, self.optical.spectrum, self.substrate.link_free
        )

    def route(self, request: Request, hosts: Sequence[int]) -> Outcome:
        """Complete a node mapping by routing each virtual link, in order, on lightpaths.

        The arguments, the constraints and the result are those of `PlacementState.route`.
        """
        if len(hosts) != len(request.functions):
            raise ValueError(f"{len(hosts)} hosts were given for {len(request.functions)} functions")
        self.refresh()
        demand = self.get_demand(request)
        path_search, draft, _, _ = self._ensure_workspace(demand)
        cost = route_hosts(self.substrate, demand, path_search, np.array(hosts, np.int64), draft)
        if cost == math.inf and UNPLACED in draft.hosts[: len(hosts)]:
            return self.reject(request, draft)
        return self._route_or_reject(request, hosts)

    def route_links(
        self,
        request: Request,
        hosts: Sequence[int],
        flow_solver: OnlineSolver | None = None,
        order: Sequence[int] | None = None,
    ) -> RoutedPlacement | UnroutedLink:
        """Route the virtual links as `route` does, but neither check `hosts` nor explain a failure.

        Args:
            request: The request.
            hosts: A node index for each function of `request`.
            flow_solver: Routes each link. By default, the state's own does.
            order: The indices of the links in the order in which to route them.

        Returns:
            The placement, which is not committed, or the first link that has no route or no backup.
        """
        routes = self._router.route_links(request, hosts, flow_solver or self._get_flow_solver(), order)
        return routes if isinstance(routes, UnroutedLink) else self.build_placement(request, hosts, routes)

    def reroute(self, request: Request, interrupted: Placement) -> Outcome:
        """Route `request` on the hosts of `interrupted`, and keep the routes that survived if that works."""
        assert isinstance(interrupted, RoutedPlacement)
        hosts = interrupted.hosts.tolist()
        demand = self.get_demand(request)
        required = np.zeros_like(self.node_capacity)
        np.add.at(required, hosts, demand.resources)
        if (required[hosts] <= self.substrate.node_free[hosts]).all():
            solver = self._get_flow_solver()
            routes = self._router.route_links(request, hosts, solver, previous_routes=interrupted.routes)
            if not isinstance(routes, UnroutedLink):
                return self.build_placement(request, hosts, routes)
        return self.route(request, hosts)

    def reserve_missing_backups(self, running: Slice) -> Slice:
        """Reserve the missing backups that fit for `running`, which is occupied, and return it with them."""
        hosts = running.placement.hosts.tolist()
        routes = self._router.reserve_backups(running.request, hosts, _get_routes(running))
        if tuple(routes) == _get_routes(running):
            return running
        return running._replace(placement=self.build_placement(running.request, hosts, routes))

    def exchange_routes(self, old: Slice, new: Slice) -> None:
        """Give the links of an occupied slice the routes of `new` instead of `old`, where those differ.

        Raises:
            VerificationError: A route does not fit. The caller provides the transaction.
        """
        optical = self.optical
        request = old.request
        old_hosts = list_link_hosts(request, old.placement.hosts.tolist())
        new_hosts = list_link_hosts(request, new.placement.hosts.tolist())
        changed_links = []
        for index, (previous, current) in enumerate(zip(_get_routes(old), _get_routes(new), strict=True)):
            flow_id = format_link_flow_id(request.id, index)
            if old_hosts[index] != new_hosts[index] or previous._replace(backup=current.backup) != current:
                if previous.route:
                    optical.release(flow_id)
            elif previous.backup == current.backup:
                continue
            elif previous.backup:
                optical.release_backup(flow_id)
            changed_links.append((index, flow_id, current))
        for index, flow_id, (route, backup, switched) in changed_links:
            source, target = new_hosts[index]
            if flow_id not in optical.flows and (route or source != target):
                optical.add(self._router.build_link_flow(request, index, source, target), route, switched)
            if backup:
                optical.protect(flow_id, backup)

    def move(self, running: Slice, placement: Placement) -> None:
        """Release `running` and commit it with `placement`. The caller provides the transaction."""
        moved = running._replace(placement=placement)
        if not np.array_equal(running.placement.hosts, placement.hosts):
            super().vacate(running._replace(placement=_remove_paths(running.placement)))
            super().occupy(running.request, running.demand, _remove_paths(placement))
        self.exchange_routes(running, moved)
        self.commit_occupied(moved)

    def commit_occupied(self, running: Slice) -> None:
        """Make a slice whose resources are reserved the newest of `slices`, in place of any with its id."""
        slice_id = str(running.request.id)
        if slice_id in self.slices:
            self._unregister(slice_id)
        self._register(slice_id, running, next(self._commit_counter))

    def has_survived(self, running: Slice) -> bool:
        """Return whether a slice from `apply_outage` has all its hosts, and a working route for each link."""
        hosts = running.placement.hosts.tolist()
        if not self.failures.nodes.isdisjoint(self._node_ids[host] for host in hosts):
            return False
        link_hosts = list_link_hosts(running.request, hosts)
        return all(
            source == target or link_route.route
            for (source, target), link_route in zip(link_hosts, _get_routes(running), strict=True)
        )

    def reject(
        self, request: Request, attempt: Placement | None = None, probe: Probe | None = None
    ) -> Rejection:
        """Diagnose a request for which the solver found no hosts, as `PlacementState.reject` does."""
        self.get_demand(request)
        if rejection := find_oversized_link(self.optical, request):
            return rejection
        self.refresh()
        rejection = super().reject(request, attempt, probe)
        if self._fibre_graph.is_relaxation:
            return _attribute_to_spectrum(rejection, request)
        if rejection.proven and (proof := self._prove_without_planning_bandwidth(request)):
            return proof
        if "bandwidth" in rejection.cause:
            reason = (
                f"{rejection.reason}; in two stages, each link has a planning bandwidth (see --bandwidth)"
            )
            rejection = rejection._replace(reason=reason)
        return rejection._replace(proven=False, impossible=False)

    def complete_placement(self, request: Request, placement: Placement) -> Outcome:
        """Route the virtual links between the hosts of `placement`, unless it has routes."""
        if isinstance(placement, RoutedPlacement):
            return placement
        hosts = np.asarray(placement.hosts).tolist()
        if len(hosts) != len(request.functions) or not 0 <= min(hosts) <= max(hosts) < len(self._node_ids):
            raise VerificationError(f"request {request.id}: the placement needs one node for each function")
        return self._route_or_reject(request, hosts)

    def expand_placement(
        self, request: Request, part: Placement, hosts: Sequence[int], links: Sequence[int]
    ) -> RoutedPlacement:
        assert isinstance(part, RoutedPlacement)
        routes = dict(zip(links, part.routes, strict=True))
        return self.build_placement(
            request, hosts, [routes.get(index, NO_ROUTE) for index in range(len(request.links))]
        )

    def build_flow(self, request: Request, link_index: int, hosts: Sequence[int]) -> Flow:
        """Return the duplex flow of one virtual link, with the link's own latency bound.

        Args:
            request: The request.
            link_index: An index into `request.links`.
            hosts: A node index for each function of `request`.
        """
        return self._router.build_link_flow(request, link_index, *list_link_hosts(request, hosts)[link_index])

    def build_placement(
        self, request: Request, hosts: Sequence[int], routes: Sequence[LinkRoute]
    ) -> RoutedPlacement:
        """Build a placement on lightpaths. It is validated when it is committed.

        Args:
            request: The request.
            hosts: A node index for each function of `request`.
            routes: The lightpaths of each of its virtual links, in canonical form.
        """
        paths = []
        backup_paths = []
        link_hosts = list_link_hosts(request, hosts)
        for link, (source, _), (route, backup, _) in zip(request.links, link_hosts, routes, strict=True):
            paths.append(self._list_fibre_links(route, source))
            if link.protected:
                backup_paths.append(self._list_fibre_links(backup, source))
        placement = RoutedPlacement(*Placement.of(hosts, paths + backup_paths))
        placement.routes = tuple(routes)
        return placement

    def compute_utilisation(self) -> tuple[float, float]:
        self.refresh()
        return super().compute_utilisation()

    def is_empty(self) -> bool:
        self.refresh()
        return super().is_empty() and not self.optical.flows

    def occupy(self, request: Request, demand: Demand, placement: Placement) -> Slice:
        """Reserve the node resources and the routes of `placement`, or else nothing.

        Raises:
            VerificationError: `placement` has no routes, is malformed, or does not fit.
        """
        if not isinstance(placement, RoutedPlacement):
            raise VerificationError(f"request {request.id}: the placement has no routes; use state.route")
        on_nodes = super().occupy(request, demand, _remove_paths(placement))
        added_ids = []
        try:
            link_hosts = list_link_hosts(request, placement.hosts.tolist())
            for index, (route, backup, switched) in enumerate(placement.routes):
                source, target = link_hosts[index]
                if source == target and not (route or backup):
                    continue
                flow = self._router.build_link_flow(request, index, source, target)
                self.optical.add(flow, route, switched)
                added_ids.append(flow.id)
                if backup:
                    self.optical.protect(flow.id, backup)
        except BaseException:
            for flow_id in added_ids:
                self.optical.release(flow_id)
            super().vacate(on_nodes)
            raise
        return Slice(request, demand, placement)

    def vacate(self, running: Slice) -> None:
        optical = self.optical
        for index in range(len(running.request.links)):
            flow_id = format_link_flow_id(running.request.id, index)
            if flow_id in optical.flows:
                optical.release(flow_id)
        super().vacate(Slice(running.request, running.demand, _remove_paths(running.placement)))

    def apply_outage(self, outage: Outage) -> tuple[list[Slice], Outage]:
        """Remove the slices that a failure affects from `slices`, once the optical layer has applied it.

        Each is released, unless it `has_survived` on its backups. Then its resources stay occupied.

        Args:
            outage: The result of `optical.apply_failures`.

        Returns:
            Those slices, the oldest first, with the routes that survived or were switched to; and `outage`
            without the links of slices.
        """
        link_flow_ids = [*(carried.flow.id for carried in outage.flows), *outage.switched, *outage.exposed]
        slice_ids = {link[0] for link in map(parse_link_flow_id, link_flow_ids) if link}
        failed_nodes = np.flatnonzero(self.failures.compute_node_mask()).tolist()
        slice_ids.update(self.list_slices_using(failed_nodes, ()))
        affected = []
        for slice_id in sorted(slice_ids, key=self._sequence_numbers.__getitem__):
            running = self._read_current_routes(self._unregister(slice_id))
            affected.append(running)
            if not self.has_survived(running):
                self.vacate(running)
        self._mark_failed(self.failures.compute_node_mask(), self.failures.compute_link_mask())
        return affected, outage._replace(
            flows=tuple(carried for carried in outage.flows if not parse_link_flow_id(carried.flow.id)),
            switched=tuple(flow_id for flow_id in outage.switched if not parse_link_flow_id(flow_id)),
            exposed=tuple(flow_id for flow_id in outage.exposed if not parse_link_flow_id(flow_id)),
        )

    def apply_drains(self, node_is_drained: BoolArray, link_is_drained: BoolArray) -> None:
        """Hide these nodes from solvers. `refresh` takes the drained links from the optical layer."""
        super().apply_drains(node_is_drained, np.zeros_like(link_is_drained))

    def build_decision(self, request: Request, outcome: Outcome) -> dict[str, Any]:
        decision = super().build_decision(request, outcome)
        if not isinstance(outcome, RoutedPlacement):
            return decision
        for record, (route, backup, switched) in zip(decision["paths"], outcome.routes, strict=True):
            source = record["path"][0]
            latency_ms = self._router.compute_delay(route) / _PICOSECONDS_PER_MILLISECOND
            has_latency = self._links_without_latency.isdisjoint(record["links"])
            record["latency_ms"] = latency_ms if has_latency else None
            record["lightpaths"] = describe_route(route, source)
            if "backup" in record:
                record["backup_lightpaths"] = (
                    None if record["backup"] is None else describe_route(backup, source)
                )
            if switched:
                record["switched"] = True
        return decision

    def parse_placement(self, request: Request, decision: Mapping[str, Any]) -> RoutedPlacement:
        node_index = self.topology.node_index
        hosts = [node_index[decision["hosts"][function.id]] for function in request.functions]
        routes = [
            LinkRoute(
                parse_route(record["lightpaths"]),
                parse_route(record.get("backup_lightpaths")),
                record.get("switched", False),
            )
            for record in decision["paths"]
        ]
        return self.build_placement(request, hosts, routes)

    def _measure_links(self) -> tuple[IntArray, list[int | None]]:
        """Return the capacities of the fibre graph, and its latencies rounded down to remain lower bounds."""
        fibre_us_per_km = self.optical.rules.fibre_us_per_km
        delays = (compute_link_latency_ps(link, fibre_us_per_km) for link in self.topology.links)
        latencies = [None if delay is None else delay // PICOSECONDS_PER_NANOSECOND for delay in delays]
        return self._fibre_graph.capacity, latencies

    def _prove_without_planning_bandwidth(self, request: Request) -> Rejection | None:
        """Return a proof that `request` does not fit even the residual spectrum, if there is a fast one."""
        optical = self.optical
        self._fibre_graph.write_residuals(
            optical.network, optical.spectrum, self.substrate.link_free, is_planned=False
        )
        demand = self.get_demand(request)
        path_search, _, _, candidates = self._ensure_workspace(demand)
        context = RejectionContext(request, demand, self._relaxed, path_search, candidates)
        proof = None if context.may_be_feasible(self.substrate) else super().reject(request)
        self.refresh()
        if proof is None or "bandwidth" in proof.cause:
            return None
        return proof

    def _build_routable_demand(self, build_demand: Callable[[Request], Demand], request: Request) -> Demand:
        """Return the demand of `request`, in which a linked function avoids nodes where no lightpath can end.

        A function that has only such hosts keeps them, so that its rejection names the node.
        """
        demand = build_demand(request)
        if request.share_nodes:
            return demand
        allowed = np.ones((len(request.functions), len(self._node_ids)), np.bool_)
        if len(demand.allowed):
            allowed &= demand.allowed
        for function in {*demand.source.tolist(), *demand.target.tolist()}:
            routable = allowed[function] & self._can_end_lightpaths
            if routable.any():
                allowed[function] = routable
        return demand._replace(allowed=allowed)

    def _get_flow_solver(self) -> OnlineSolver:
        return self.flow_solver or self.default_flow_solver

    def _route_or_reject(self, request: Request, hosts: Sequence[int]) -> Outcome:
        routes = self._router.route_links(request, hosts, self._get_flow_solver(), explain=True)
        if not isinstance(routes, UnroutedLink):
            return self.build_placement(request, hosts, routes)
        assert routes.rejection is not None
        return find_oversized_link(self.optical, request) or routes.rejection

    def _list_fibre_links(self, route: Route, source: int) -> list[int]:
        """Return the indices of the links that `route` crosses, in order from the node index `source`."""
        link_index = self.topology.link_index
        node = self._node_ids[source]
        link_ids: list[str] = []
        for _, path, links, _ in route:
            is_forward = path[0] == node
            link_ids += links if is_forward else links[::-1]
            node = path[-1] if is_forward else path[0]
        return [link_index[link_id] for link_id in link_ids]

    def _read_current_routes(self, running: Slice) -> Slice:
        """Return `running` with the routes that its links have in the optical layer, which may be none."""
        request = running.request
        routes = []
        for index in range(len(request.links)):
            carried = self.optical.flows.get(format_link_flow_id(request.id, index))
            routes.append(LinkRoute(carried.route, carried.backup, carried.switched) if carried else NO_ROUTE)
        return running._replace(
            placement=self.build_placement(request, running.placement.hosts.tolist(), routes)
        )


def _attribute_to_spectrum(rejection: Rejection, request: Request) -> Rejection:
    """Return a `rejection` on the fibre graph with the cause "spectrum" in place of "bandwidth"."""
    if "bandwidth" not in rejection.cause:
        return rejection
    rejection = rejection._replace(cause=rejection.cause.replace("bandwidth", "spectrum"))
    if "protected" in request.list_features():  # the fibre graph does not let its backups share capacity
        return rejection._replace(proven=False, impossible=False)
    return rejection


def _get_routes(running: Slice) -> tuple[LinkRoute, ...]:
    assert isinstance(running.placement, RoutedPlacement)
    return running.placement.routes


def _remove_paths(placement: Placement) -> Placement:
    """Return `placement` with empty paths, which reserves node resources only."""
    return Placement(placement.hosts, np.zeros(len(placement.hops), np.int64), placement.path)
