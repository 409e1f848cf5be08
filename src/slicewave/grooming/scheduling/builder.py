"""Building the work order that leads from a problem's existing plan to its solution."""

from collections import Counter
from contextlib import suppress

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.scheduling.conditions import list_flows_in_service, relax_rules
from slicewave.grooming.scheduling.scheduler import schedule_steps
from slicewave.grooming.scheduling.transition_state import TransitionState, get_routing
from slicewave.grooming.verification.metrics import Measures
from slicewave.grooming.work_order import WorkOrder, build_initial_problem


def build_work_order(problem: Problem, plan: Plan, measures: Measures) -> WorkOrder:
    """Return the steps from the existing plan of `problem` to `plan`.

    Transceivers are installed first, and new flows are connected last. The groups of interrupted flows are
    suspended if that avoids interruptions, as when two services of a `disjoint_group` exchange their paths.

    Args:
        problem: The problem, with an existing plan.
        plan: A valid plan for it.
        measures: The metrics of `plan`.
    """
    work_order = _build_steps(problem, plan, measures, frozenset())
    interrupted_ids = frozenset(work_order.interrupted_flows)
    groups = {flow.disjoint_group for flow in work_order.flows if flow.id in interrupted_ids}
    if suspended_groups := frozenset(filter(None, groups)):
        alternative = _build_steps(problem, plan, measures, suspended_groups)
        if len(alternative.interrupted_flows) < len(interrupted_ids):
            return alternative
    return work_order


def _build_steps(
    problem: Problem, plan: Plan, measures: Measures, suspended_groups: frozenset[str]
) -> WorkOrder:
    """Return a work order during which the services of `suspended_groups` need not be disjoint."""
    relaxed_rules = relax_rules(problem)
    initial_problem = build_initial_problem(problem, relaxed_rules)
    state = TransitionState(initial_problem, plan)
    flows = _load_flows(state, initial_problem, suspended_groups)
    state.install(_count_purchases(problem, plan, measures))
    topology = problem.topology
    planned_flows = {flow.id: flow for flow in problem}
    for flow in flows:
        planned_flow = planned_flows.get(flow.id)
        is_same_flow = planned_flow is not None and all(
            topology.find_node(old_name) == topology.find_node(new_name)
            for old_name, new_name in ((flow.source, planned_flow.source), (flow.target, planned_flow.target))
        )
        if is_same_flow and flow.id in plan.chains:
            routing = get_routing(plan, flow.id, problem.rules.one_way)
            state.set_final_routing(flow, planned_flows[flow.id], routing)
        else:
            state.disconnect(flow.id, is_interruption=is_same_flow)
    schedule_steps(state)
    for flow_id in plan.chains:
        if flow_id not in state.final_routings:
            state.record_routing("connect", flow_id, get_routing(plan, flow_id, problem.rules.one_way))
    return WorkOrder(tuple(state.steps), tuple(flows), relaxed_rules, tuple(sorted(suspended_groups)))


def _load_flows(state: TransitionState, problem: Problem, suspended_groups: frozenset[str]) -> list[Flow]:
    """Put the flows in service on their existing routes and backups, and return them as they were loaded.

    The topology may have changed since, and a `Plan` alone states no demands. So a flow that does not fit
    is loaded without its rules, or else without its demand, and a backup that does not fit is left out.
    """
    existing = problem.existing
    flows = []
    for flow in list_flows_in_service(problem):
        if flow.disjoint_group in suspended_groups:
            flow = flow._replace(service_rules=flow.service_rules._replace(disjoint_group=None))
        plain_flow = Flow(flow.id, flow.source, flow.target, flow.gbps)
        for candidate in (flow, plain_flow, plain_flow._replace(gbps=[0.0] * problem.periods)):
            try:
                state.load_flow(candidate, existing.route(flow.id))
            except VerificationError:
                continue
            flows.append(candidate)
            break
    for index, flow in enumerate(flows):
        if flow.id in existing.backup_chains:
            with suppress(VerificationError):
                state.load_backup(flow.id, get_routing(existing, flow.id, problem.rules.one_way))
        if state.get_routing(flow.id).backup:
            flows[index] = flow._replace(protected=True)
        else:
            flows[index] = flow._replace(
                protected=False, service_rules=flow.service_rules.remove_protection()
            )
    return flows


def _count_purchases(problem: Problem, plan: Plan, measures: Measures) -> dict[tuple[str, str | None], int]:
    """Return the number of transceivers to buy by node id and part name, in the order of the nodes."""
    part_names = {mode.name: mode.part_name for mode in problem.rules.modes}
    counts = Counter(
        (node_id, part_names.get(lightpath.mode or ""))
        for lightpath, lightpath_measures in zip(plan.lightpaths, measures.lightpaths, strict=True)
        for node_id in lightpath_measures.bought_at
    )
    node_index = problem.topology.node_index
    return dict(sorted(counts.items(), key=lambda item: (node_index[item[0][0]], item[0][1] or "")))
