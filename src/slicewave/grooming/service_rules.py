"""The rules that a customer orders for one service, and the nodes and links that their names refer to."""

from typing import Literal, NamedTuple

from slicewave.core.errors import InputError, prefix_errors
from slicewave.network.element_names import find_listed_elements
from slicewave.network.topology import Topology

ProtectionKind = Literal["shared", "1+1"]


class ServiceRules(NamedTuple):
    """The rules of one flow, besides its latency bound and whether it is protected.

    Attributes:
        one_plus_one: Whether its backup capacity is shared with nothing. It implies protection.
        dedicated: Whether it has lightpaths of its own, which only its reverse flow may share.
        disjoint_group: The working routes of different services in one group share no link or SRLG.
        avoid: The nodes, links, SRLGs and node tags that neither of its routes may cross.
        backup_source: The node at which its backup starts, if not its source. It implies protection.
        backup_target: The node at which its backup ends, if not its target. It implies protection.
        part_of: The id of the service that the flow is a part or a direction of; by default, its own id.
        priority: In a running network, a flow with a higher one is restored first. Planning does not use it.
        preempt: Whether it may displace running flows and slices of lower `priority`, if it does not fit.
    """

    one_plus_one: bool = False
    dedicated: bool = False
    disjoint_group: str | None = None
    avoid: tuple[str, ...] = ()
    backup_source: str | None = None
    backup_target: str | None = None
    part_of: str | None = None
    priority: int = 0
    preempt: bool = False

    @property
    def constrains_routes(self) -> bool:
        """Whether any rule limits its routes or their lightpaths."""
        is_separated = self.dedicated or self.disjoint_group is not None or bool(self.avoid)
        return is_separated or self.implies_protection

    @property
    def is_dual_homed(self) -> bool:
        """Whether the backup has another source or another target."""
        return self.backup_source is not None or self.backup_target is not None

    @property
    def implies_protection(self) -> bool:
        """Whether a rule concerns the backup, so that the flow needs one."""
        return self.one_plus_one or self.is_dual_homed

    def remove_protection(self) -> "ServiceRules":
        """Return the rules without those that concern the backup."""
        return self._replace(one_plus_one=False, backup_source=None, backup_target=None)

    def reverse_direction(self) -> "ServiceRules":
        """Return the rules of the reverse flow."""
        if not self.is_dual_homed:
            return self
        return self._replace(backup_source=self.backup_target, backup_target=self.backup_source)


NO_SERVICE_RULES = ServiceRules()


class ResolvedRules(NamedTuple):
    """The indices in a topology of the elements that a flow's rules name.

    Attributes:
        avoided_nodes: The nodes that no lightpath of either route may end at or bypass.
        avoided_links: The links that neither route may use, including those of avoided SRLGs.
        backup_source: The node at which the backup starts. It is the flow's source unless that is dual-homed.
        backup_target: The same for the node at which it ends.
    """

    avoided_nodes: frozenset[int]
    avoided_links: frozenset[int]
    backup_source: int
    backup_target: int


def resolve_service_rules(topology: Topology, rules: ServiceRules, source: int, target: int) -> ResolvedRules:
    """Find the elements that a flow's rules name, and check that the rules do not contradict each other.

    A tag in `avoid` does not cover the flow's own endpoints, so that a flow between two access sites can
    avoid all other access sites.

    Args:
        topology: The network.
        rules: The flow's rules.
        source: The index of the flow's source node.
        target: The index of its target node.

    Raises:
        InputError: A name is unknown or ambiguous, a backup endpoint coincides with another endpoint, or
            `avoid` names an endpoint.
    """
    endpoints = {source: "source", target: "target"}
    backup_endpoints = [source, target]
    for position, field in enumerate(("backup_source", "backup_target")):
        name = getattr(rules, field)
        if name is None:
            continue
        with prefix_errors(field):
            node = topology.find_node(name)
        if node in endpoints:
            raise InputError(
                f'{field} is "{name}", which is also the flow\'s {endpoints[node]}; name another node, or '
                "leave it empty"
            )
        endpoints[node] = field
        backup_endpoints[position] = node

    avoided_nodes: set[int] = set()
    avoided_links: set[int] = set()
    with prefix_errors("avoid"):
        named_elements = [
            item for text in rules.avoid for item in find_listed_elements(topology, text).items()
        ]
    for name, elements in named_elements:
        if elements.kind == "node" and elements.indices[0] in endpoints:
            role = endpoints[elements.indices[0]]
            raise InputError(f'avoid names "{name}", which is the flow\'s {role}; remove it from avoid')
        is_node_set = elements.kind in ("node", "tag")
        (avoided_nodes if is_node_set else avoided_links).update(elements.indices)
    return ResolvedRules(
        frozenset(avoided_nodes.difference(endpoints)), frozenset(avoided_links), *backup_endpoints
    )
