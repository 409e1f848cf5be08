"""The verifier's checks of `avoid`, `dedicated` and `disjoint_group`, and the endpoints of dual homing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial

from slicewave.core.errors import VerificationError, prefix_errors
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Risk, Route
from slicewave.grooming.service_rules import ResolvedRules, resolve_service_rules
from slicewave.grooming.verification.lightpath_ledger import ActiveLightpath, Arc, FlowAllocation
from slicewave.grooming.verification.topology_index import TopologyIndex

Endpoints = tuple[str, str]  # the ids of a route's source and target

_MAX_CACHED_RULES = 100_000


class ServiceChecker:
    """Checks the service rules of each flow that is added, against the flows that are recorded."""

    def __init__(self, topology_index: TopologyIndex) -> None:
        self._topology_index = topology_index
        self._topology = topology_index.topology
        self._resolve_rules = lru_cache(_MAX_CACHED_RULES)(partial(resolve_service_rules, self._topology))
        # By group and then by flow id: the flow's service, and the links and SRLGs of its working route.
        self._group_members: dict[str, dict[str, tuple[str, set[Risk]]]] = defaultdict(dict)

    def choose_endpoints(self, flow: Flow, route: Route, switched: bool) -> tuple[Endpoints, Endpoints]:
        """Return the endpoints of a flow's working route, and those of its backup.

        Args:
            flow: The flow.
            route: Its working route.
            switched: Whether `route` is a former backup. If it joins the backup's endpoints, the flow's next
                backup joins the primary ones.
        """
        nodes = self._topology.nodes
        resolved = self._resolve_flow(flow)
        primary = self._get_endpoints(flow)
        secondary = nodes[resolved.backup_source].id, nodes[resolved.backup_target].id
        if switched and _follow_route(route, secondary[0]) == secondary[1]:
            return secondary, primary
        return primary, secondary

    def check_avoid(self, allocation: FlowAllocation) -> None:
        """Check that neither route of a flow crosses a node or a link that it avoids."""
        flow, _, (working_arcs, _, _), (backup_arcs, _, _) = allocation
        topology = self._topology
        resolved = self._resolve_flow(flow)
        for name, arcs in (("route", working_arcs), ("backup", backup_arcs)):
            for active, _ in arcs:
                _, path, link_ids, _ = active.lightpath
                crossed = [
                    Risk("node", id) for id in path if topology.node_index[id] in resolved.avoided_nodes
                ]
                crossed += [
                    Risk("link", id) for id in link_ids if topology.link_index[id] in resolved.avoided_links
                ]
                if crossed:
                    raise VerificationError(
                        f'flow "{flow.id}": its {name} crosses the {crossed[0]}, which it must avoid'
                    )

    def add_to_group(self, flow: Flow, group: str, working_arcs: Sequence[Arc]) -> None:
        """Record a flow's working route, which must be disjoint from those of the group's other services."""
        risks = {risk for active, _ in working_arcs for risk in active.path_info.link_risks}
        members = self._group_members[group]
        for other_id, (other_service_id, other_risks) in members.items():
            if other_service_id != flow.service_id and not risks.isdisjoint(other_risks):
                raise VerificationError(
                    f'the flows "{other_id}" and "{flow.id}" of disjoint_group "{group}" share the '
                    f"{min(risks & other_risks)}"
                )
        members[flow.id] = flow.service_id, risks

    def remove_from_group(self, flow: Flow, group: str) -> None:
        """Delete the record of a flow's working route, if there is one."""
        members = self._group_members[group]
        members.pop(flow.id, None)
        if not members:
            del self._group_members[group]

    def add_user(self, flow: Flow, arc: Arc, allocations: Iterable[FlowAllocation]) -> None:
        """Record a flow on a lightpath that it or an earlier flow needs for itself.

        The flows in one direction must be one service. Those in the other must be its reverse.

        Args:
            flow: The flow.
            arc: The lightpath, and the direction in which the flow uses it.
            allocations: The flows that are recorded.
        """
        active, is_reversed = arc
        users = active.users
        if users is None:
            users = _list_users(active, allocations) if active.flow_count else []
        source, target = self._get_endpoints(flow)
        for other, is_other_reversed in users:
            is_reverse_flow = is_other_reversed != is_reversed and self._get_endpoints(other) == (
                target,
                source,
            )
            if other.service_id != flow.service_id and not is_reverse_flow:
                owner = flow if flow.dedicated else next(user for user, _ in users if user.dedicated)
                sharing_flow = other if flow.dedicated else flow
                raise VerificationError(
                    f'flow "{sharing_flow.id}" shares {active} with flow "{owner.id}", which is dedicated'
                )
        active.users = [*users, (flow, is_reversed)]

    @staticmethod
    def remove_user(flow: Flow, active: ActiveLightpath) -> None:
        """Delete the record of a flow on a lightpath that has `users`."""
        users = [user for user in active.users or () if user[0].id != flow.id]
        active.users = users if any(user.dedicated for user, _ in users) else None

    def _get_endpoints(self, flow: Flow) -> Endpoints:
        return self._topology_index.resolve_node(flow.source), self._topology_index.resolve_node(flow.target)

    def _resolve_flow(self, flow: Flow) -> ResolvedRules:
        source, target = map(self._topology.find_node, (flow.source, flow.target))
        with prefix_errors(f'flow "{flow.id}"'):
            return self._resolve_rules(flow.service_rules, source, target)


def _follow_route(route: Route, source: str) -> str | None:
    """Return the node at which `route` ends if it starts at `source`, or None if it has a gap."""
    node = source
    for lightpath in route:
        endpoints = (*lightpath.path[:1], *lightpath.path[-1:])
        if node not in endpoints:
            return None
        node = endpoints[node == endpoints[0]]
    return node


def _list_users(active: ActiveLightpath, allocations: Iterable[FlowAllocation]) -> list[tuple[Flow, bool]]:
    return [
        (flow, is_reversed)
        for flow, _, (working_arcs, _, _), (backup_arcs, _, _) in allocations
        for other, is_reversed in (*working_arcs, *backup_arcs)
        if other is active
    ]
