"""The interfaces of grooming solvers, and the functions that run a solver and complete its plan."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, Protocol

from slicewave.core.errors import VerificationError
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.flows import Flow
from slicewave.grooming.online.protection import protect_flow
from slicewave.grooming.plan import Lightpath, Plan, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import find_forced_reroutes
from slicewave.grooming.state import GroomingState

SolverKind = Literal["online", "offline"]


class OnlineSolver(Protocol):
    """A solver that routes one flow at a time, and never moves an earlier flow.

    The caller finds the backups of protected flows. It does not call `route` for a flow that still fits its
    route in the existing plan, or that fits the idle direction of an opposite flow's dedicated lightpaths.

    Two more methods are optional. `observe(state, flow, route)` is called after each outcome is committed.
    `route_all(problem)` is a faster way to the same routes that `route` would return in order.
    """

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        """Choose a route for one flow.

        Args:
            state: The network with the flows that it carries. The solver must leave it unchanged.
            flow: The flow to route.

        Returns:
            The active or new lightpaths from the flow's source to its target, or None to block the flow.
        """


class OfflineSolver(Protocol):
    """A solver that receives the entire problem at once."""

    offline: Literal[True]

    def route(self, problem: Problem) -> Sequence[Route | None] | Plan:
        """Choose routes for all flows.

        Args:
            problem: The network, the traffic and the rules.

        Returns:
            A route for each flow in order, with None for a blocked flow; or a plan, which can have backups.
        """


def get_solver_kind(solver: Any) -> SolverKind:
    """Return whether `solver`, an instance or a class, is "online" or "offline"."""
    return "offline" if getattr(solver, "offline", False) else "online"


def run_solver(solver: Any, problem: Problem, **hints: Any) -> Plan:
    """Run an online or offline solver on a problem.

    Args:
        solver: An `OnlineSolver` or an `OfflineSolver`.
        problem: The network, the traffic and the rules.
        **hints: Keyword arguments for an offline solver's `route`.

    Returns:
        The plan, not yet verified. The existing lightpaths come first and retain their ids. `complete_plan`
        adds the reasons for blocked and unprotected flows.

    Raises:
        VerificationError: An online solver's route is invalid, or the number of routes is wrong.
    """
    if get_solver_kind(solver) == "offline":
        plan = _normalise_answer(problem, solver.route(problem, **hints))
    elif _can_use_route_all(solver, problem):
        plan = _normalise_answer(problem, solver.route_all(problem))
    else:
        plan = _route_flows_in_order(solver, problem)
    return plan.inherit_ids(problem.existing)


def complete_plan(problem: Problem, plan: Plan) -> Plan:
    """Add the backups that a plan lacks where possible, and the reasons for what it still fails to serve.

    Args:
        problem: The problem that was solved.
        plan: The result of `run_solver`.

    Returns:
        A plan with a reason for each blocked flow, and a backup or a reason for each routed, protected flow.

    Raises:
        VerificationError: A route or a backup of `plan` is invalid.
    """
    flows = problem.flows
    blocked_indices = [index for index, flow_id in enumerate(flows.ids) if flow_id not in plan.chains]
    ids_without_backup = [
        flow_id
        for index, flow_id in enumerate(flows.ids)
        if flows.is_protected(index) and flow_id in plan.chains and flow_id not in plan.backups
    ]
    if not (blocked_indices or ids_without_backup):
        return plan

    state = _load_plan(problem, plan)
    _restore_existing_backups(state, replace(problem.existing, lightpaths=plan.lightpaths))
    unprotected = {}
    for flow_id in ids_without_backup:
        if failure_reason := protect_flow(state, flow_id):
            unprotected[flow_id] = failure_reason
    blocked = {flows.ids[index]: explain_blocking(state, problem[index]) for index in blocked_indices}
    return replace(state.to_plan(), blocked=blocked, unprotected=unprotected).inherit_ids(problem.existing)


def _load_plan(problem: Problem, plan: Plan) -> GroomingState:
    """Return a state that carries the routes and backups of `plan`."""
    # The state neither changes modes nor uses spare transceivers, so it takes the lightpaths as given.
    state = GroomingState.from_problem(replace(problem, existing=Plan(plan.lightpaths)))
    for flow in problem:
        if flow.id in plan.chains:
            state.add(flow, plan.route(flow.id))
    for flow_id in plan.backups:
        state.protect(flow_id, plan.backup(flow_id))
    for flow_id, partial_backup in plan.partial_backups.items():
        state.protect(flow_id, plan.get_backup_route(flow_id), partial_backup.shared_risks)
    return state


def _route_flows_in_order(solver: Any, problem: Problem) -> Plan:
    """Restore the existing routes that still fit, and offer each other flow to an online solver."""
    state = GroomingState.from_problem(problem)
    _restore_existing_routes(state, problem)
    _restore_existing_backups(state, problem.existing)
    for flow in sorted(problem, key=lambda flow: _rank_by_service(problem, flow.id)):
        if flow.id not in state.flows and (circuit_route := state.find_circuit_route(flow)):
            state.add(flow, circuit_route)
        needs_solver = flow.id not in state.flows
        route = solver.route(state, flow) if needs_solver else None
        if route:
            state.add(flow, route)
        if flow.protected and flow.id in state.flows and not state.flows[flow.id].backup:
            may_move = needs_solver or problem.transition.max_reroutes is None
            protect_flow(state, flow.id, may_move=may_move)
        if needs_solver and hasattr(solver, "observe"):
            solver.observe(state, flow, route)
    return state.to_plan()


def _rank_by_service(problem: Problem, flow_id: str) -> tuple[bool, bool]:
    """Return a sort key that puts flows in service first, and among them those that have backups."""
    return flow_id not in problem.existing.chains, flow_id not in problem.existing.backup_chains


def _restore_existing_routes(state: GroomingState, problem: Problem) -> None:
    """Add each flow to `state` on its route in the existing plan, if that route still fits."""
    forced_reroutes = {} if problem.transition.max_reroutes is None else find_forced_reroutes(problem)
    for flow in problem:
        if flow.id in problem.existing.chains and flow.id not in forced_reroutes:
            with suppress(VerificationError):
                state.add(flow, problem.existing.route(flow.id))


def _restore_existing_backups(state: GroomingState, existing: Plan) -> None:
    """Give each protected flow that lacks a backup in `state` the one from `existing`, if that still fits."""
    for flow_id, carried in list(state.flows.items()):
        if carried.flow.protected and not carried.backup and flow_id in existing.backup_chains:
            backup = existing.get_backup_route(flow_id)
            shared_risks: tuple[Risk, ...] = ()
            if flow_id in existing.partial_backups and existing.route(flow_id) == carried.route:
                demand = state.get_carried_demand(flow_id)
                shared_risks = state.risk_index.find_shared_risks(demand, carried.route, backup)
            with suppress(VerificationError):
                state.protect(flow_id, backup, shared_risks)


def _normalise_answer(problem: Problem, answer: Sequence[Route | None] | Plan) -> Plan:
    """Convert a solver's answer to a plan that lists each lightpath once, with the existing ones first."""
    existing = problem.existing.lightpaths
    if isinstance(answer, Plan):
        existing = _apply_mode_changes(existing, answer)
        routes = [(flow_id, answer.route(flow_id)) for flow_id in answer.chains]
        backups = [(flow_id, answer.get_backup_route(flow_id)) for flow_id in answer.backup_chains]
        shared_risks = {flow_id: backup.shared_risks for flow_id, backup in answer.partial_backups.items()}
    elif len(answer) == len(problem):
        routes = [(flow_id, route) for flow_id, route in zip(problem.flows.ids, answer, strict=True) if route]
        backups = []
        shared_risks = {}
    else:
        raise VerificationError(f"there are {len(answer)} routes for {len(problem)} flows")
    return Plan.from_routes(routes, backups, existing, problem.rules.one_way, shared_risks)


def _apply_mode_changes(existing: tuple[Lightpath, ...], plan: Plan) -> tuple[Lightpath, ...]:
    """Return `existing`, with each lightpath that `plan` lists at the same index only in another mode."""
    listed = {*plan.lightpaths, *(lightpath.reversed() for lightpath in plan.lightpaths)}
    lightpaths = list(existing)
    for index, (old, new) in enumerate(zip(existing, plan.lightpaths, strict=False)):
        if new.links == old.links and new.mode != old.mode and old not in listed:
            lightpaths[index] = new
    return tuple(lightpaths)


def _can_use_route_all(solver: Any, problem: Problem) -> bool:
    """Return whether an online solver's `route_all` is equivalent to `_route_flows_in_order`.

    It handles no backups, existing routes, service rules or duplex circuits. An inherited `route_all` is also
    ruled out if a subclass overrides `route` or `observe`.
    """
    has_circuits = problem.rules.dedicated and not problem.rules.one_way
    if problem.network.risk_count or problem.existing.chains or problem.flows.service_rules or has_circuits:
        return False
    for cls in type(solver).__mro__:
        if {"route", "route_all", "observe"} & vars(cls).keys():
            return "route_all" in vars(cls)
    return False
