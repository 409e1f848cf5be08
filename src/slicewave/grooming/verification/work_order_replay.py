"""The replay of a work order, which checks the network after every step. It shares no logic with scheduling.

A work order is valid if all of the following hold.

1. The verifier accepts every state, with the work order's demands and rules. A flow that moves counts once on
   a lightpath that both of its routes use, as with shared-explicit reservations in RSVP-TE.
2. A lightpath is empty when it is retuned or torn down, and is set up only with idle transceivers.
3. A flow loses its traffic or its backup only in a step that says so.
4. The steps install exactly the transceivers that the plan buys, and end in the plan.
"""

from collections import Counter
from typing import NamedTuple

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Lightpath, Plan, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.metrics import Measures
from slicewave.grooming.work_order import Step, WorkOrder, adopt_backup_endpoints, build_initial_problem


class _Chains(NamedTuple):
    """The routes of a flow, as lightpath ids."""

    route: tuple[int, ...]
    backup: tuple[int, ...] = ()
    shared_risks: tuple[Risk, ...] = ()


def replay_work_order(problem: Problem, plan: Plan, measures: Measures, work_order: WorkOrder) -> None:
    """Check that a work order leads from the existing plan to `plan` through valid states.

    Args:
        problem: The problem, with its existing plan.
        plan: A valid plan for it.
        measures: The metrics of `plan`.
        work_order: The work order to check.

    Raises:
        VerificationError: The work order is invalid. The message names the step.
    """
    location = "before its first step"
    try:
        replay = _Replay(problem, plan, work_order)
        for number, step in enumerate(work_order.steps, 1):
            location = f"step {number} ({step.action})"
            replay.apply_step(step)
        location = "after its last step"
        replay.check_final_state(measures)
    except VerificationError as error:
        raise VerificationError(f"the work order, {location}: {error}") from None


def _get_chains(plan: Plan, flow_id: str) -> _Chains:
    if flow_id not in plan.chains:
        raise VerificationError(f'the plan has no route for flow "{flow_id}"')
    partial_backup = plan.partial_backups.get(flow_id)
    return _Chains(
        plan.get_ids(plan.chains[flow_id]),
        plan.get_ids(plan.backup_chains.get(flow_id, ())),
        partial_backup.shared_risks if partial_backup else (),
    )


class _Replay:
    """The network during a work order. It starts in the state before the first step."""

    def __init__(self, problem: Problem, plan: Plan, work_order: WorkOrder) -> None:
        initial_problem = build_initial_problem(problem, work_order.relaxed_rules)
        existing = initial_problem.existing
        self._plan = plan
        self._verifier = Verifier(initial_problem)
        self._planned_flows = {flow.id: flow for flow in problem}
        self._part_names = {mode.name: mode.part_name for mode in initial_problem.rules.modes}
        self._spares = initial_problem.spares
        self._installed: Counter[tuple[str, str]] = Counter()  # by node id and part name, or "" for none
        self._freed: Counter[tuple[str, str]] = Counter()  # by tear-downs, less those that set-ups have used
        self._active = dict(zip(existing.lightpath_ids, existing.lightpaths, strict=True))
        self._flows = {flow.id: flow for flow in work_order.flows}  # in service, even if interrupted
        self._chains: dict[str, _Chains] = {}  # of the flows that are carried
        self._has_connected = False
        for flow in work_order.flows:
            chains = _get_chains(existing, flow.id)
            self._add_flow(flow, chains if flow.protected else _Chains(chains.route), is_exact=False)

    def apply_step(self, step: Step) -> None:
        """Check one step, and apply it."""
        if self._has_connected and step.action != "connect":
            raise VerificationError("new flows must be connected last")
        for flow_id in step.interrupts:
            self._release_flow(flow_id)
        for flow_id in step.unprotects:
            route = self._release_flow(flow_id).route
            self._add_flow(self._flows[flow_id], _Chains(route))
        if step.action == "install":
            self._installed[step.node or "", step.part or ""] += step.quantity
        elif step.action in ("set up", "retune", "tear down"):
            if step.action != "set up":
                self._tear_down(step.lightpath)
            if step.action != "tear down":
                self._set_up(step.lightpath)
        elif step.action == "disconnect":
            self._disconnect(step)
        elif step.action == "connect":
            self._connect(step)
        else:
            self._move_flow(step)

    def check_final_state(self, measures: Measures) -> None:
        """Check that the network equals the plan, whose metrics are `measures`."""
        plan = self._plan
        planned_lightpaths = dict(zip(plan.lightpath_ids, plan.lightpaths, strict=True))
        for lightpath_id in sorted(self._active.keys() | planned_lightpaths.keys()):
            active = self._active.get(lightpath_id)
            if active is None or planned_lightpaths.get(lightpath_id) not in (active, active.reversed()):
                raise VerificationError(f"lightpath {lightpath_id} differs from the plan")
        for flow_id in sorted(self._flows.keys() | plan.chains.keys()):
            planned = _get_chains(plan, flow_id)
            final = self._chains.get(flow_id, _Chains(()))
            if (final.route, final.backup) != (planned.route, planned.backup):
                raise VerificationError(f'flow "{flow_id}" is not on the routes of the plan')
        bought = Counter(
            (node_id, self._get_part_name(lightpath))
            for lightpath, lightpath_measures in zip(plan.lightpaths, measures.lightpaths, strict=True)
            for node_id in lightpath_measures.bought_at
        )
        if bought != self._installed:
            raise VerificationError("the transceivers that it installs are not those that the plan buys")

    def _tear_down(self, lightpath_id: int | None) -> None:
        lightpath = self._get_active_lightpath(lightpath_id)
        self._verifier.tear_down_lightpath(lightpath)
        assert lightpath_id is not None
        del self._active[lightpath_id]
        for node_id in (lightpath.path[0], lightpath.path[-1]):
            self._freed[node_id, self._get_part_name(lightpath)] += 1

    def _set_up(self, lightpath_id: int | None) -> None:
        if lightpath_id is None or lightpath_id in self._active or lightpath_id not in self._plan.index_by_id:
            raise VerificationError(f"lightpath {lightpath_id} is already set up, or is not in the plan")
        lightpath = self._plan.lightpaths[self._plan.index_by_id[lightpath_id]]
        for node_id in (lightpath.path[0], lightpath.path[-1]):
            key = (node_id, self._get_part_name(lightpath))
            self._freed[key] -= 1
            if self._spares.get(key, 0) + self._installed[key] + self._freed[key] < 0:
                raise VerificationError(f'lightpath {lightpath_id} has no idle transceiver at "{node_id}"')
        self._verifier.set_up_lightpath(lightpath)
        self._active[lightpath_id] = lightpath

    def _disconnect(self, step: Step) -> None:
        flow_id = step.flow or ""
        if flow_id not in step.interrupts:
            self._release_flow(flow_id)
            planned_flow = self._planned_flows.get(flow_id)
            if planned_flow and self._get_endpoints(planned_flow) == self._get_endpoints(
                self._flows[flow_id]
            ):
                raise VerificationError(f'it interrupts flow "{flow_id}", but is not marked')
        del self._flows[flow_id]

    def _connect(self, step: Step) -> None:
        """Record a new flow. Only such steps follow, so the plan's own validity covers the capacity."""
        flow_id = step.flow or ""
        chains = _Chains(step.route, step.backup, step.shared_risks)
        if flow_id in self._flows or flow_id in self._chains or chains != _get_chains(self._plan, flow_id):
            raise VerificationError(f'flow "{flow_id}" is in service already, or not on its planned routes')
        self._chains[flow_id] = chains
        self._has_connected = True

    def _move_flow(self, step: Step) -> None:
        flow_id = step.flow or ""
        if flow_id not in self._flows or flow_id not in self._planned_flows:
            raise VerificationError(f'flow "{flow_id}" is not in service')
        if step.action != "restore":
            previous = self._release_flow(flow_id)
            if step.action == "change backup" and step.route != previous.route:
                raise VerificationError(f'it changes the working route of flow "{flow_id}"')
            if previous.backup and not step.backup and flow_id in self._plan.backup_chains:
                raise VerificationError(f'it leaves flow "{flow_id}" without a backup, but is not marked')
        flow = adopt_backup_endpoints(self._flows[flow_id], self._planned_flows[flow_id])
        self._add_flow(flow, _Chains(step.route, step.backup, step.shared_risks))

    def _add_flow(self, flow: Flow, chains: _Chains, is_exact: bool = True) -> None:
        """Carry a flow. Unless `is_exact`, its routes may share fewer risks than `chains` lists."""
        route = tuple(map(self._get_active_lightpath, chains.route))
        backup = tuple(map(self._get_active_lightpath, chains.backup))
        shared_risks = chains.shared_risks
        if not is_exact:  # the existing plan may have had other SRLGs, or have protected against sites
            common_risks = self._collect_risks(flow, route) & self._collect_risks(flow, backup)
            shared_risks = tuple(risk for risk in shared_risks if risk in common_risks)
        self._verifier.add(flow, route, backup, shared_risks=shared_risks)
        self._chains[flow.id] = chains

    def _collect_risks(self, flow: Flow, route: Route) -> set[Risk]:
        """Return the risks of `route` against which the backup of `flow` is to protect during the steps."""
        index = self._verifier.topology_index
        risks = {risk for lightpath in route for id in lightpath.links for risk in index.links[id].risks}
        site_ids = {node_id for lightpath in route for node_id in lightpath.path}
        if self._verifier.rules.protect_against != "nodes":
            site_ids &= {index.resolve_node(flow.source), index.resolve_node(flow.target)}
        return risks | {Risk("node", node_id) for node_id in site_ids}

    def _release_flow(self, flow_id: str) -> _Chains:
        if flow_id not in self._chains:
            raise VerificationError(f'flow "{flow_id}" is not carried')
        self._verifier.release(flow_id)
        return self._chains.pop(flow_id)

    def _get_active_lightpath(self, lightpath_id: int | None) -> Lightpath:
        if lightpath_id is None or lightpath_id not in self._active:
            raise VerificationError(f"lightpath {lightpath_id} is not set up")
        return self._active[lightpath_id]

    def _get_part_name(self, lightpath: Lightpath) -> str:
        return self._part_names.get(lightpath.mode or "", "")

    def _get_endpoints(self, flow: Flow) -> list[int]:
        return [self._verifier.topology.find_node(name) for name in (flow.source, flow.target)]
