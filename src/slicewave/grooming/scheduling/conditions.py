"""The demands and rules that hold during a work order: those that both the old and the new plan satisfy."""

from typing import Any

import numpy as np

from slicewave.grooming.flow_ids import list_parent_ids
from slicewave.grooming.flows import Flow
from slicewave.grooming.problem import Problem
from slicewave.grooming.service_rules import ServiceRules
from slicewave.quantities import UNIT


def relax_rules(problem: Problem) -> dict[str, Any]:
    """Return the rules of `problem` that its existing plan may violate, with values that both plans meet."""
    rules = problem.rules
    relaxed: dict[str, Any] = {"max_stretch": "none"}  # a temporary route may be a detour
    if problem.previous is None:
        return relaxed
    previous = problem.previous.rules
    relaxed["headroom"] = min(rules.headroom, previous.headroom)
    relaxed["dedicated"] = rules.dedicated and previous.dedicated
    relaxed["max_chain"] = rules.max_chain and previous.max_chain and max(rules.max_chain, previous.max_chain)
    if rules.protect_against != previous.protect_against:
        relaxed["protect_against"] = "links"
    return {name: value for name, value in relaxed.items() if value != getattr(rules, name)}


def list_flows_in_service(problem: Problem) -> list[Flow]:
    """Return the flows that the existing plan of `problem` routes, with the demands and rules of both plans.

    If the existing plan's own traffic is unknown, they are the flows of `problem` that it routes.
    """
    chains = problem.existing.chains
    planned_flows = {flow.id: flow for flow in problem}
    if problem.previous is None:
        return [planned_flows[flow_id] for flow_id in chains if flow_id in planned_flows]
    previous_flows = {flow.id: flow for flow in problem.previous}
    flows = []
    for flow_id in chains:
        # An unsplit flow and its first part inherit each other's routes.
        aliases = (flow_id, *list_parent_ids(flow_id), *problem.previous.splits.get(flow_id, ()))
        previous_flow = next((previous_flows[alias] for alias in aliases if alias in previous_flows), None)
        if previous_flow is None:
            continue
        previous_topology = problem.previous.topology
        source, target = (
            previous_topology.nodes[previous_topology.find_node(name)].id
            for name in (previous_flow.source, previous_flow.target)
        )
        previous_flow = previous_flow._replace(id=flow_id, source=source, target=target)
        flows.append(_merge_flows(previous_flow, planned_flows.get(flow_id), problem.periods))
    return flows


def _merge_flows(previous: Flow, planned: Flow | None, period_count: int) -> Flow:
    gbps = np.array(previous.gbps)
    if len(gbps) != period_count:  # the periods cannot be matched; the old routes carry the mean at any time
        gbps = np.full(period_count, np.floor(gbps.mean() * UNIT) / UNIT)
    if planned is None:
        planned = Flow(previous.id, previous.source, previous.target, gbps.tolist())
    max_latency_us = None
    if previous.max_latency_us is not None and planned.max_latency_us is not None:
        max_latency_us = max(previous.max_latency_us, planned.max_latency_us)
    service_rules = ServiceRules(
        one_plus_one=previous.service_rules.one_plus_one and planned.service_rules.one_plus_one,
        dedicated=previous.dedicated and planned.dedicated,
        disjoint_group=planned.disjoint_group if planned.disjoint_group == previous.disjoint_group else None,
        avoid=tuple(name for name in planned.avoid if name in previous.avoid),
        backup_source=previous.backup_source,
        backup_target=previous.backup_target,
        part_of=planned.part_of,
    )
    gbps = np.minimum(gbps, planned.gbps).tolist()
    return Flow(
        previous.id, previous.source, previous.target, gbps, max_latency_us, previous.protected, service_rules
    )
