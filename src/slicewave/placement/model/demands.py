"""Conversion of a `Request`, which uses names, to a `Demand`, which uses indices."""

import numpy as np

from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.text_format import format_count
from slicewave.jit import BoolArray, IntArray
from slicewave.network.topology import Link, Topology
from slicewave.placement.constraints import join_with_and
from slicewave.placement.model.arrays import NONE, UNBOUNDED, Constraints, Demand
from slicewave.placement.requests import Request, VirtualLink
from slicewave.quantities import units_down, units_up

_NUMBER_TYPES = (int, float)


class DemandBuilder:
    """Converts requests to arrays for one topology.

    Args:
        topology: The network.
        resources: The names of the node resources, in the order of their columns.
        link_without_latency: A link whose latency is unknown, if there is one. It makes any latency bound
            an error.
        periods: The number of periods of the lightpaths that carry the virtual links, or None on links.
    """

    def __init__(
        self,
        topology: Topology,
        resources: tuple[str, ...],
        link_without_latency: Link | None,
        periods: int | None,
    ) -> None:
        self._periods = periods
        self._topology = topology
        self._resources = resources
        self._resource_names = frozenset(resources)
        self._link_without_latency = link_without_latency
        self._all_hosts_allowed = np.zeros((0, len(topology.nodes)), np.bool_)
        self._zones_by_attribute: dict[str | None, IntArray] = {}
        empty_vector = np.zeros(0, np.int64)
        empty_matrix = np.zeros((0, 0), np.int64)
        self._no_constraints = Constraints(
            partner=empty_vector,
            chain_functions=empty_matrix,
            chain_links=empty_matrix,
            chain_budget=empty_vector,
            apart_members=np.zeros((0, 0), np.bool_),
            apart_zones=empty_matrix,
        )

    def __call__(self, request: Request) -> Demand:
        """Return `request` as arrays.

        Raises:
            InputError: `request` needs a resource, a host, an attribute or a latency that the topology lacks.
        """
        function_index, resources, allowed = self._convert_functions(request)
        sources: list[int] = []
        targets = []
        bandwidths = []
        max_latencies = []
        protected_links = []
        for link in request.links:
            source, target, bandwidth, max_latency_ms, is_protected, reverse_bandwidth = link
            if is_protected:
                protected_links.append(len(sources))
            sources.append(function_index[source])
            targets.append(function_index[target])
            if reverse_bandwidth is None and isinstance(bandwidth, _NUMBER_TYPES):
                bandwidths.append(units_up(bandwidth))
            else:
                self._check_rates(link)
                # No fibre's mean load exceeds its capacity, so the mean never excludes a feasible route.
                bandwidths.append(units_down(link.mean_bandwidth))
            if max_latency_ms is None:
                max_latencies.append(UNBOUNDED)
            else:
                self._require_link_latencies()
                max_latencies.append(units_down(max_latency_ms))
        constraints = self._no_constraints
        if request.budgets:
            constraints = self._add_chains(constraints, request, function_index, max_latencies)
        if request.apart:
            allowed = _expand_allowed(allowed, request)
            constraints = self._add_apart_rules(constraints, request, function_index, allowed)
        columns = (sources, targets, bandwidths, max_latencies)
        if protected_links:
            partner = [NONE] * len(sources) + protected_links
            for backup, working in enumerate(protected_links, len(sources)):
                partner[working] = backup
            for column in columns:
                column.extend([column[working] for working in protected_links])
            constraints = constraints._replace(partner=np.array(partner, np.int64))
        table = np.array(columns, np.int64)  # one allocation for all four columns
        return Demand(
            resources, table[0], table[1], table[2], table[3], allowed, request.share_nodes, constraints
        )

    def _check_rates(self, link: VirtualLink) -> None:
        """Raise InputError unless the transport can enforce the bandwidths by direction and period."""
        name = f"link {link.source} - {link.target}"
        if self._periods is None:
            feature = "a bandwidth by period" if link.reverse_bandwidth is None else "a reverse_bandwidth"
            raise InputError(
                f"{name} has {feature}, but the transport is links, which have one bandwidth for all periods "
                "and both directions; give --transport lightpaths, or one number as its bandwidth"
            )
        for key, rates in zip(
            ("bandwidth", "reverse_bandwidth"), link.list_rates(self._periods), strict=True
        ):
            if len(rates) != self._periods:
                raise InputError(
                    f"{key} of {name} has {format_count(len(rates), 'period')}, but the network has "
                    f"{self._periods}; give one number, or one for each period (see --periods)"
                )

    def _convert_functions(self, request: Request) -> tuple[dict[str, int], IntArray, BoolArray]:
        """Return the index of each function id, `Demand.resources` and `Demand.allowed`."""
        function_index = {}
        amounts = []
        allowed = self._all_hosts_allowed
        for index, (id, resources, hosts, _) in enumerate(request.functions):
            function_index[id] = index
            if not self._resource_names.issuperset(resources):
                name = next(name for name in resources if name not in self._resources)
                hint = format_suggestion(name, self._resources, f"add it, as with --resource {name}=VALUE")
                raise InputError(f'function "{id}" needs "{name}", which no node has{hint}')
            for name in self._resources:
                amounts.append(units_up(resources.get(name, 0)))
            if hosts is not None:
                allowed = _expand_allowed(allowed, request)
                allowed[index] = False
                for host in hosts:
                    allowed[index, self._topology.find_nodes(host)] = True
        return function_index, np.array(amounts, np.int64).reshape(len(function_index), -1), allowed

    def _add_chains(
        self,
        constraints: Constraints,
        request: Request,
        function_index: dict[str, int],
        max_latencies: list[int],
    ) -> Constraints:
        """Return `constraints` with the chains, and cap `max_latencies` at the budgets of their chains."""
        width = 1 + max(len(budget.links) for budget in request.budgets)
        chain_functions = []
        chain_links = []
        for budget in request.budgets:
            current_id = budget.first_function
            functions = [function_index[current_id]]
            for virtual_link in budget.links:
                self._require_link_latencies()
                source, target = request.links[virtual_link][:2]
                current_id = target if current_id == source else source
                functions.append(function_index[current_id])
                max_latencies[virtual_link] = min(max_latencies[virtual_link], budget.latency)
            chain_functions.append(functions + [NONE] * (width - len(functions)))
            chain_links.append(budget.links + [NONE] * (width - len(budget.links)))
        return constraints._replace(
            chain_functions=np.array(chain_functions),
            chain_links=np.array(chain_links),
            chain_budget=np.array([budget.latency for budget in request.budgets]),
        )

    def _add_apart_rules(
        self, constraints: Constraints, request: Request, function_index: dict[str, int], allowed: BoolArray
    ) -> Constraints:
        """Return `constraints` with the anti-affinity rules.

        Nodes that lack a rule's attribute are removed from `allowed`, since they cannot be shown to differ.
        """
        is_member = np.zeros((len(request.apart), len(function_index)), np.bool_)
        for attribute in {rule.by for rule in request.apart} - self._zones_by_attribute.keys():
            self._zones_by_attribute[attribute] = self._compute_zones(attribute)
        zones = np.array([self._zones_by_attribute[rule.by] for rule in request.apart])
        for rule_index, rule in enumerate(request.apart):
            members = [function_index[id] for id in rule.functions]
            is_member[rule_index, members] = True
            if rule.by is not None:
                allowed[members] &= zones[rule_index] != NONE
            if all(request.functions[member].hosts for member in members):
                allowed_zones = set(zones[rule_index][allowed[members].any(axis=0)].tolist())
                if len(allowed_zones) < len(members):
                    raise InputError(
                        f'"apart" needs {len(members)} {rule.by or "node"}s for '
                        f'{join_with_and(rule.functions)}, but their "hosts" allow only '
                        f"{len(allowed_zones)}; change one of the two constraints"
                    )
        return constraints._replace(apart_members=is_member, apart_zones=zones)

    def _compute_zones(self, attribute: str | None) -> IntArray:
        """Return each node's zone: the first node with its value of `attribute`, or NONE without a value."""
        nodes = self._topology.nodes
        if attribute is None:
            return np.arange(len(nodes))
        values = [node.get_attribute(attribute) for node in nodes]
        if values.count(None) == len(nodes):
            known_attributes = {name for node in nodes for name in node.attributes}
            hint = format_suggestion(attribute, known_attributes, "add it to the nodes")
            raise InputError(f'"apart" uses the attribute "{attribute}", which no node has{hint}')
        first_node_by_value: dict[str, int] = {}
        zones = [
            NONE if value is None else first_node_by_value.setdefault(value, node)
            for node, value in enumerate(values)
        ]
        return np.array(zones)

    def _require_link_latencies(self) -> None:
        if link := self._link_without_latency:
            raise InputError(
                f"the request has a latency bound, but link {link.source} - {link.target} has no latency_ms "
                "or length_km; add one to the topology, or use --length-km"
            )


def _expand_allowed(allowed: BoolArray, request: Request) -> BoolArray:
    """Return `allowed` with a row for each function, so that hosts can be removed from it."""
    return allowed if len(allowed) else np.ones((len(request.functions), allowed.shape[1]), np.bool_)
