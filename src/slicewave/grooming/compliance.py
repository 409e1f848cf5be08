"""The compliance table: what was ordered for each service, and whether a verified plan meets it.

A service is a flow with its split parts and its mirror. The verifier rejects a route that violates a latency
bound, `dedicated`, `disjoint_group` or `avoid`, so those are unmet only if a flow is blocked. Protection and
dual homing are also unmet if a backup is missing or partial.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.flow_ids import MIRROR_SUFFIX
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Plan, Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.route_names import describe_risk, get_route_source, list_site_names
from slicewave.grooming.service_rules import NO_SERVICE_RULES
from slicewave.grooming.verification.metrics import Measures


class ComplianceRow(NamedTuple):
    """One rule of one service.

    Attributes:
        service: The id of its flow, before splitting and mirroring.
        source: The name of its source.
        target: The name of its target.
        rule: The flow column that states the rule.
        requested: The value of that column.
        met: Whether the plan meets the rule for every part and direction of the service.
        detail: How the rule is met, or what prevents it.
    """

    service: str
    source: str
    target: str
    rule: str
    requested: str
    met: Literal["yes", "no"]
    detail: str


class _Request(NamedTuple):
    """One rule of a service, with the indices of its flows that have the rule."""

    rule: str
    values: list[str]
    flows: list[int]


def check_compliance(problem: Problem, plan: Plan, measures: Measures) -> list[ComplianceRow]:
    """Return a row for each rule of each service. The services with an unmet rule come first.

    Args:
        problem: The plan's problem.
        plan: A valid plan.
        measures: The verifier's metrics for it.
    """
    checker = _ComplianceChecker(problem, plan, measures)
    rows = [row for service_id in checker.flows_by_service for row in checker.check_service(service_id)]
    unmet_ids = {row.service for row in rows if row.met == "no"}
    return sorted(rows, key=lambda row: row.service not in unmet_ids)


class _ComplianceChecker:
    def __init__(self, problem: Problem, plan: Plan, measures: Measures) -> None:
        self._problem = problem
        self._topology = problem.topology
        self._plan = plan
        self._measures = measures
        self._flows: dict[int, Flow] = {}  # those with a rule, by index
        self.flows_by_service: dict[str, list[int]] = defaultdict(list)
        self._services_by_group: dict[str | None, dict[str, None]] = defaultdict(dict)  # only carried ones
        parent_ids = {part_id: flow_id for flow_id, parts in problem.splits.items() for part_id in parts}
        for index, flow in enumerate(problem):
            if (
                flow.protected
                or flow.max_latency_us is not None
                or flow.service_rules is not NO_SERVICE_RULES
            ):
                service_id = flow.part_of or parent_ids.get(flow.id, flow.id).removesuffix(MIRROR_SUFFIX)
                self._flows[index] = flow
                self.flows_by_service[service_id].append(index)
                if flow.id in plan.chains:
                    self._services_by_group[flow.disjoint_group][service_id] = None

    def check_service(self, service_id: str) -> Iterator[ComplianceRow]:
        """Yield a row for each rule that any flow of the service has."""
        indices = self.flows_by_service[service_id]
        demands = self._problem.demands
        source = self._topology.node_names[demands.source[indices[0]]]
        target = self._topology.node_names[demands.target[indices[0]]]
        for rule, values, flows in self._collect_requests(indices):
            obstacles = self._describe_obstacles(rule, flows)
            detail = obstacles or self._describe_evidence(service_id, rule, flows)
            requested = "; ".join(dict.fromkeys(values))
            yield ComplianceRow(
                service_id, source, target, rule, requested, "no" if obstacles else "yes", detail
            )

    def _collect_requests(self, indices: Sequence[int]) -> Iterable[_Request]:
        requests: dict[str, _Request] = {}
        sources = self._problem.demands.source
        for index in indices:
            for rule, value in self._list_rules(self._flows[index], sources[index] != sources[indices[0]]):
                request = requests.setdefault(rule, _Request(rule, [], []))
                request.values.append(value)
                request.flows.append(index)
        return requests.values()

    def _list_rules(self, flow: Flow, is_reverse: bool) -> Iterator[tuple[str, str]]:
        """Yield the column and the value of each rule of `flow`, as the service's forward flow states it."""
        if flow.protected:
            risks = "link, SRLG or site" if self._problem.rules.protect_against == "nodes" else "link or SRLG"
            yield "protection", f"{flow.protection}, against any one {risks}"
        rules = flow.service_rules.reverse_direction() if is_reverse else flow.service_rules
        for rule in ("backup_source", "backup_target"):
            if name := getattr(rules, rule):
                yield rule, self._topology.node_names[self._topology.find_node(name)]
        if flow.dedicated:
            yield "dedicated", "yes"
        if flow.disjoint_group is not None:
            yield "disjoint_group", flow.disjoint_group
        if flow.avoid:
            yield "avoid", " | ".join(flow.avoid)
        if flow.max_latency_us is not None:
            yield "max_latency_us", f"{flow.max_latency_us:.10g}"

    def _describe_obstacles(self, rule: str, indices: Sequence[int]) -> str:
        """Return why the flows at `indices` do not meet `rule`, or "" if all do."""
        ids_by_obstacle: dict[str, list[str]] = defaultdict(list)
        for index in indices:
            if obstacle := self._find_obstacle(rule, index, indices[0]):
                ids_by_obstacle[obstacle].append(self._flows[index].id)
        if all(self._flows[index].id in self._plan.blocked for index in indices):
            return next(iter(ids_by_obstacle))  # the reverse flow's reason would repeat it
        return "; ".join(
            obstacle if len(ids) == len(indices) else f"{format_names(ids)}: {obstacle}"
            for obstacle, ids in ids_by_obstacle.items()
        )

    def _find_obstacle(self, rule: str, index: int, forward_index: int) -> str | None:
        plan = self._plan
        flow_id = self._flows[index].id
        if flow_id in plan.blocked:
            return f"blocked: {plan.blocked[flow_id]}"
        if flow_id not in plan.unprotected or rule not in ("protection", "backup_source", "backup_target"):
            return None
        if flow_id not in plan.partial_backups:
            return f"no backup: {plan.unprotected[flow_id]}"
        risks = plan.partial_backups[flow_id].shared_risks
        if rule != "protection":
            demands = self._problem.demands
            primary = (demands.source if rule == "backup_source" else demands.target)[forward_index]
            risks = tuple({Risk("node", self._topology.nodes[primary].id)}.intersection(risks))
        names = [describe_risk(self._topology, risk) for risk in risks]
        return f"both routes cross {', '.join(names)}" if names else None

    def _describe_evidence(self, service_id: str, rule: str, indices: Sequence[int]) -> str:
        """Return what shows that the flows at `indices`, which are all carried, meet `rule`."""
        plan = self._plan
        flows = [self._flows[index] for index in indices]
        if rule == "dedicated":
            chains = [(*plan.chains[flow.id], *plan.backup_chains.get(flow.id, ())) for flow in flows]
            lightpath_ids = plan.get_ids(sorted({index for chain in chains for index in chain}))
            return f"lightpath{'s' if len(lightpath_ids) > 1 else ''} {', '.join(map(str, lightpath_ids))}"
        if rule == "disjoint_group":
            others = [
                other for other in self._services_by_group[flows[0].disjoint_group] if other != service_id
            ]
            return (
                f"disjoint from {format_names(others)}"
                if others
                else "no other service of the group is carried"
            )
        if rule == "max_latency_us":
            text = f"{max(self._measures.latency_us[flow.id] for flow in flows):,.1f} µs"
            backups = filter(None, (self._measures.backups.get(flow.id) for flow in flows))
            backup_latency_us = max((backup.latency_us or 0 for backup in backups), default=None)
            return (
                text
                if backup_latency_us is None
                else f"{text}, and {backup_latency_us:,.1f} µs on the backup"
            )
        return self._describe_routes(indices, is_backup=rule != "avoid")

    def _describe_routes(self, indices: Sequence[int], is_backup: bool) -> str:
        """Return the sites of the first flow's route, and the number of other routes among the flows."""
        plan = self._plan
        chains = plan.backup_chains if is_backup else plan.chains
        flow_chains = [chains[self._flows[index].id] for index in indices]
        route = tuple(plan.lightpaths[index] for index in flow_chains[0])
        sites = list_site_names(self._topology, route, get_route_source(self._problem, indices[0], is_backup))
        text = f"{'backup' if is_backup else 'route'} {' > '.join(sites)}"
        other_count = len(set(map(frozenset, flow_chains))) - 1
        return f"{text}, and {format_count(other_count, 'other')} in routes.csv" if other_count else text
