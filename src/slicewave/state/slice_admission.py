"""Admission of one request, which may resize, migrate or pre-empt running slices. Nothing is committed."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

from slicewave.network.events import Record
from slicewave.placement.requests import Request
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.outcomes import Preemption
from slicewave.state.preemption import Victim
from slicewave.state.slice_migration import MigrationPlanner, Proposal
from slicewave.state.slice_routes import describe_carried_flow


class Admission(NamedTuple):
    """The outcome of a request, with the changes to running slices that it requires."""

    request: Request
    replaced: Slice | None  # the running slice that the request resizes
    outcome: Outcome
    details: Record  # the solver's `details` for this outcome
    moves: list[Slice]  # the running slices to migrate, with their new placements
    victims: Sequence[Victim] = ()  # what the request must displace
    preemption: Preemption | None = None  # what became of them, once the admission is committed

    def build_decision(self, state: PlacementState) -> Record:
        """Return this admission as a line of decisions.jsonl."""
        decision = state.build_decision(self.request, self.outcome)
        if self.replaced and decision["accepted"]:
            old_hosts = state.build_decision(self.replaced.request, self.replaced.placement)["hosts"]
            decision["replaces"] = self.replaced.request.id
            decision["moved_functions"] = [
                id for id, host in decision["hosts"].items() if id in old_hosts and old_hosts[id] != host
            ]
        if self.moves:
            decision["moved"] = [state.build_decision(moved.request, moved.placement) for moved in self.moves]
        if self.preemption:
            decision |= _describe_preemption(state, self.preemption)
        for key, value in self.details.items():
            decision.setdefault(key, value)
        return decision


def decide_admission(
    state: PlacementState,
    solver: PlacementSolver,
    request: Request,
    replaces: str | None = None,
    migration_planner: MigrationPlanner | None = None,
    plan_preemption: Callable[[Request], tuple[list[Victim], Proposal] | None] | None = None,
) -> Admission:
    """Ask `solver` to place `request`, and leave `state` unchanged.

    Args:
        state: The compute layer.
        solver: Proposes the placement.
        request: The request.
        replaces: The id of a running slice that `request` resizes. Its resources are available to `request`.
        migration_planner: Migrates running slices if `request` does not fit otherwise. It is not used for a
            request that the solver refuses by choice.
        plan_preemption: Returns what to displace if `request` still does not fit, with its placement then.

    Returns:
        The outcome, for the caller to commit.

    Raises:
        InputError: `request` is invalid on this topology, or has a feature that `solver` does not support.
    """
    replaced = None if replaces is None else state.slices[replaces]
    solver_request = request
    victims: Sequence[Victim] = ()
    if replaced:
        solver_request = copy(request)
        solver_request.replaces = replaces
        solver_request.previous_hosts = _list_previous_hosts(request, replaced)
        state.vacate(replaced)
    try:
        proposal = Proposal.from_solver(solver, invoke_solver(state, solver, solver_request))
        outcome = proposal.outcome
        if migration_planner and isinstance(outcome, Rejection) and outcome.cause != "refused":
            proposal = migration_planner.plan_migration(state, solver, solver_request, replaces) or proposal
        outcome = proposal.outcome
        may_fit = isinstance(outcome, Rejection) and outcome.cause != "refused" and not outcome.impossible
        if plan_preemption and may_fit:
            victims, proposal = plan_preemption(solver_request) or ((), proposal)
    finally:
        if replaced:
            state.occupy(*replaced)
    return Admission(request, replaced, *proposal, victims)


def _describe_preemption(state: PlacementState, preemption: Preemption) -> Record:
    """Return the keys of a decision that list what it displaced, and the new decisions of those restored."""
    slices, flows = preemption
    preempted_ids = [*(decision["id"] for decision in slices.decisions), *slices.dropped]
    record: Record = {"preempted": preempted_ids, "restored": slices.decisions}
    if preemption.flow_ids:
        assert isinstance(state, LightpathPlacementState)
        restored_flows = [state.optical.flows[flow_id] for flow_id in flows.rerouted]
        record["flows"] = {
            "preempted": preemption.flow_ids,
            "restored": [describe_carried_flow(state.topology, carried) for carried in restored_flows],
        }
    return record


def _list_previous_hosts(request: Request, replaced: Slice) -> list[tuple[str, int]]:
    """Return the id and the current host of each function of `replaced` that `request` has too."""
    function_ids = {function.id for function in request.functions}
    assignments = zip(replaced.request.functions, replaced.placement.hosts.tolist(), strict=True)
    return [(function.id, node) for function, node in assignments if function.id in function_ids]
