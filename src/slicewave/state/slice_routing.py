"""Routing the virtual links of a slice on lightpaths, between hosts that have been chosen.

Each link is one duplex flow. The links are added to the optical layer one by one, so that each can use the
lightpaths of the others, and are all released again before the routes are returned.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.plan import Route
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ServiceRules
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import GroomingState
from slicewave.network.latency import PICOSECONDS_PER_NANOSECOND
from slicewave.placement.constraints import ChainBudget
from slicewave.placement.requests import Request
from slicewave.placement.state.rejections import Rejection
from slicewave.quantities import UNIT, units_down
from slicewave.state.fibre_graph import FibreGraph
from slicewave.state.link_rejections import (
    explain_blocked_link,
    explain_exceeded_budget,
    explain_missing_backup,
)
from slicewave.state.slice_routes import NO_ROUTE, LinkRoute, format_link_flow_id

# The fractions of a service chain's slack that a link may use, of which it gets the first that has a route.
# The first attempt allows the cheapest route. If a later link then fails, each takes as little as it can.
_FULL_SLACK = (1.0,)
_GRADED_SLACK = (0.0, 0.125, 0.25, 0.5, 1.0)


class UnroutedLink(NamedTuple):
    """The virtual link for which no route, or no backup, was found."""

    link: int  # an index into `Request.links`
    rejection: Rejection | None = None  # if an explanation was asked for


class SliceRouter:
    """Finds routes for the virtual links of slices. Only `reserve_backups` changes the optical layer.

    Args:
        optical: The optical layer.
        fibre_graph: Its fibre links.
    """

    def __init__(self, optical: GroomingState, fibre_graph: FibreGraph) -> None:
        self.optical = optical
        self.fibre_graph = fibre_graph
        self._node_ids = list(optical.topology.node_index)
        self._delay_by_link_id = dict(
            zip(optical.topology.link_index, fibre_graph.delay.tolist(), strict=True)
        )

    def build_link_flow(self, request: Request, link_index: int, source: int, target: int) -> Flow:
        """Return the duplex flow of one virtual link, between the node indices `source` and `target`."""
        link = request.links[link_index]
        gbps, reverse_gbps = link.list_rates(self.optical.periods)
        max_latency_us = None if link.max_latency_ms is None else units_down(link.max_latency_ms) / 1000
        fields = (
            format_link_flow_id(request.id, link_index),
            self._node_ids[source],
            self._node_ids[target],
            gbps,
            max_latency_us,
            link.protected,
            ServiceRules(priority=request.priority) if request.priority else NO_SERVICE_RULES,
            reverse_gbps,
        )
        return tuple.__new__(Flow, fields)  # skips the constructor, which is slow for a hot path

    def compute_delay(self, route: Route) -> int:
        """Return the latency of `route` in picoseconds: that of its fibres and intermediate routers."""
        delays = self._delay_by_link_id
        fibre_delay = sum([delays[link_id] for lightpath in route for link_id in lightpath.links])
        return fibre_delay + self.optical.network.router_delay * max(len(route) - 1, 0)

    def route_links(
        self,
        request: Request,
        hosts: Sequence[int],
        solver: OnlineSolver,
        order: Sequence[int] | None = None,
        previous_routes: Sequence[LinkRoute] = (),
        explain: bool = False,
    ) -> list[LinkRoute] | UnroutedLink:
        """Route every virtual link within its latency bounds, with a disjoint backup if it is protected.

        Args:
            request: The slice, which must not occupy the optical layer.
            hosts: The node index of each function.
            solver: Routes one flow.
            order: The link indices in the order in which to route them. By default, that of the request.
            previous_routes: For each link, a working route to keep if it still fits.
            explain: Whether a failure includes its rejection, which takes several more searches.

        Returns:
            The route of each link, or the first link that has none.
        """
        attempts: list[Sequence[float]] = [_FULL_SLACK]
        if any(len(budget.links) > 1 for budget in request.budgets):
            attempts.append(_GRADED_SLACK)
        for slack_fractions in attempts:
            trial = _Trial(self, request, hosts, explain and slack_fractions is attempts[-1])
            try:
                trial.keep_routes(previous_routes)
                failure = trial.route_remaining_links(solver, order, slack_fractions)
                if failure is None:
                    return trial.routes
            finally:
                trial.release_flows()
        assert failure is not None
        return failure

    def reserve_backups(
        self, request: Request, hosts: Sequence[int], routes: Sequence[LinkRoute]
    ) -> list[LinkRoute]:
        """Reserve each missing backup that fits beside the carried `routes`, and return all the routes."""
        trial = _Trial(self, request, hosts, explain=False)
        trial.routes = list(routes)
        for index, link in enumerate(request.links):
            if link.protected and routes[index].route and not routes[index].backup:
                trial.seek_backup(index)
        return trial.routes


def list_link_hosts(request: Request, hosts: Sequence[int]) -> list[tuple[int, int]]:
    """Return the hosts of the source and of the target of each virtual link of `request`."""
    host_by_id = {function.id: host for function, host in zip(request.functions, hosts, strict=True)}
    return [(host_by_id[link.source], host_by_id[link.target]) for link in request.links]


class _Trial:
    """The links of one slice that have been added to the optical layer tentatively."""

    def __init__(self, router: SliceRouter, request: Request, hosts: Sequence[int], explain: bool) -> None:
        self.routes = [NO_ROUTE] * len(request.links)
        self._router = router
        self._optical = router.optical
        self._request = request
        self._link_hosts = list_link_hosts(request, hosts)
        self._explain = explain

    def release_flows(self) -> None:
        for index, link_route in enumerate(self.routes):
            if link_route.route:
                self._optical.release(format_link_flow_id(self._request.id, index))

    def add_route(self, index: int, link_route: LinkRoute, flow: Flow | None = None) -> None:
        """Add the link `index` on `link_route`. `flow` may replace its own with a tighter latency bound."""
        if not link_route.route:
            return
        flow = flow or self._build_flow(index)
        self._optical.add(flow, link_route.route, link_route.switched)
        self.routes[index] = link_route
        if link_route.backup:
            self._optical.protect(flow.id, link_route.backup)

    def keep_routes(self, previous_routes: Sequence[LinkRoute]) -> None:
        """Add each of the working routes `previous_routes` that fits."""
        for index, link_route in enumerate(previous_routes):
            with suppress(VerificationError):
                self.add_route(index, link_route._replace(backup=()))

    def route_remaining_links(
        self, solver: OnlineSolver, order: Sequence[int] | None, slack_fractions: Sequence[float]
    ) -> UnroutedLink | None:
        """Route each link that has no route yet, and return the first for which that fails."""
        for index in range(len(self.routes)) if order is None else order:
            source, target = self._link_hosts[index]
            if source == target or self.routes[index].route:
                continue
            flow = self._build_flow(index)
            budget, slack = self._find_tightest_budget(index)
            if budget is None:
                failure = self._route_flow(solver, index, flow, self._explain)
            elif slack < 0:
                rejection = explain_exceeded_budget(budget) if self._explain else None
                failure = UnroutedLink(index, rejection)
            else:
                for fraction in slack_fractions:
                    bounded_flow = self._bound_latency(index, flow, int(slack * fraction))
                    explain = self._explain and fraction == 1
                    binding_budget = None if bounded_flow is flow else budget
                    failure = self._route_flow(solver, index, bounded_flow, explain, binding_budget)
                    if failure is None:
                        break
            if failure is not None:
                return failure
        return None

    def seek_backup(self, index: int) -> None:
        """Give the routed link `index` a fully disjoint backup within its latency bounds, if there is one."""
        optical = self._optical
        link_route = self.routes[index]
        flow_id = format_link_flow_id(self._request.id, index)
        self.routes[index] = NO_ROUTE
        budget, slack = self._find_tightest_budget(index)
        if budget is not None:
            optical.release(flow_id)
            self.add_route(index, link_route, self._bound_latency(index, self._build_flow(index), slack))
        if protect_flow(optical, flow_id) is None:
            link_route = link_route._replace(backup=optical.flows[flow_id].backup)
        elif optical.flows[flow_id].backup:
            optical.release_backup(flow_id)
        self.routes[index] = link_route
        if budget is not None:  # the tighter bound holds only for this search
            optical.release(flow_id)
            self.add_route(index, link_route)

    def _route_flow(
        self, solver: OnlineSolver, index: int, flow: Flow, explain: bool, budget: ChainBudget | None = None
    ) -> UnroutedLink | None:
        """Add `flow` as the link `index`, or return the failure. `budget` has set the bound of `flow`."""
        optical = self._optical
        route = solver.route(optical, flow)
        if not route:
            rejection = explain_blocked_link(optical, self._request, index, flow, budget) if explain else None
            return UnroutedLink(index, rejection)
        optical.add(flow, route)
        self.routes[index] = LinkRoute(optical.flows[flow.id].route)
        if not flow.protected:
            return None
        unprotected_reason = protect_flow(optical, flow.id, may_move=True)
        if unprotected_reason is None:
            carried = optical.flows[flow.id]
            self.routes[index] = LinkRoute(carried.route, carried.backup)
            return None
        optical.release(flow.id)
        self.routes[index] = NO_ROUTE
        rejection = explain_missing_backup(optical, self._request, index, flow, unprotected_reason)
        return UnroutedLink(index, rejection)

    def _build_flow(self, index: int) -> Flow:
        return self._router.build_link_flow(self._request, index, *self._link_hosts[index])

    def _find_tightest_budget(self, index: int) -> tuple[ChainBudget | None, int]:
        """Return the service chain that allows the unrouted link `index` the least latency, and that slack.

        The slack is in picoseconds, beyond the least propagation delay of each link that has no route.
        """
        tightest = None
        min_slack = 0
        for budget in self._request.budgets:
            if index in budget.links:
                total_delay = sum(map(self._compute_delay, budget.links))
                slack = (budget.latency * PICOSECONDS_PER_NANOSECOND - total_delay) // budget.links.count(
                    index
                )
                if tightest is None or slack < min_slack:
                    tightest = budget
                    min_slack = slack
        return tightest, min_slack

    def _compute_delay(self, index: int) -> int:
        """Return the latency of the slower route of the link `index`, or a lower bound if it has none."""
        route, backup, _ = self.routes[index]
        if not route:
            return self._router.fibre_graph.get_min_delay(*self._link_hosts[index])
        return max(self._router.compute_delay(route), self._router.compute_delay(backup))

    def _bound_latency(self, index: int, flow: Flow, slack: int) -> Flow:
        """Return `flow`, limited to `slack` beyond the least delay of the unrouted link `index`."""
        max_latency_us = (self._compute_delay(index) + slack) / UNIT
        if flow.max_latency_us is not None and flow.max_latency_us <= max_latency_us:
            return flow
        return flow._replace(max_latency_us=max_latency_us)
