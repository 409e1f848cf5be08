"""The live state's optical layer as a plan, which `groom --from`, `verify` and `report` accept."""

import io
import tempfile
import zipfile
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.results.plan import write_grooming
from slicewave.grooming.flow_ids import MIRROR_SUFFIX
from slicewave.grooming.flows import Flow, Flows
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.state.optical_layer import CarriedFlow
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.service.config import ControllerConfig
from slicewave.service.controller import Controller
from slicewave.service.responses import ApiError
from slicewave.state.network_state import NetworkState

_SLICE_LINK_REASON = "its slice has lost the backup of this link"


@dataclass(frozen=True)
class OpticalSnapshot:
    """The lightpaths and flows of a controller at one moment. Any thread may use it.

    Attributes:
        problem: The network, the rules and the installed lightpaths, without flows.
        flows: The carried flows in order of id. The link of a slice is one flow in each direction.
        unprotected_reasons: By flow id, why a protected flow has no fully disjoint backup.
        solver: The name of the solver of flows.
        notes: What a plan cannot express.
    """

    problem: Problem
    flows: list[CarriedFlow]
    unprotected_reasons: dict[str, str]
    solver: str
    notes: list[str]

    @classmethod
    def from_controller(cls, controller: Controller) -> Self:
        """Read the state of `controller`, between two operations. Raise an ApiError if it has no flows."""
        lost_count = controller.get_manager("flow").count_by_status()["lost"]
        state = controller.state
        flows = []
        reasons: dict[str, str] = {}
        rehomed_ids = []
        for id, carried in sorted(state.optical.flows.items()):
            flow = _orient_to_working_route(state, carried.flow)
            if flow is not carried.flow:
                rehomed_ids.append(id)
            directions = _split_directions(carried._replace(flow=flow))
            flows += directions
            if flow.protected and (carried.shared_risks or not carried.backup):
                reason = state.get_protection(id).unprotected_reason or _SLICE_LINK_REASON
                reasons |= {direction.flow.id: reason for direction in directions}
        notes = _describe_unavailable_elements(state)
        if lost_count:
            notes.append(f"the controller has {format_count(lost_count, 'lost flow')}, which the plan omits")
        if rehomed_ids:
            notes.append(f"dual-homed flows that run between their backup sites: {format_names(rehomed_ids)}")
        config = controller.setup
        return cls(config.build_optical_problem(), flows, reasons, config.get_solver_name("flow"), notes)

    def build_plan(self) -> Grooming:
        """Return the verified plan. Its existing lightpaths are those that the controller started with."""
        try:
            return self._verify_plan()
        except VerificationError:
            return self._exempt_switched_flows()._verify_plan()

    def build_archive(self) -> bytes:
        """Return the plan's output directory as a ZIP file."""
        result = self.build_plan()
        buffer = io.BytesIO()
        with (
            tempfile.TemporaryDirectory() as parent,
            zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            output_directory = Path(parent, "plan")
            write_grooming(result, output_directory)
            for path in sorted(output_directory.iterdir()):
                archive.write(path, path.name)
        return buffer.getvalue()

    def _verify_plan(self) -> Grooming:
        problem = replace(self.problem, topology=replace(self.problem.topology, notes=tuple(self.notes)))
        if self.flows:
            problem = replace(problem, flows=Flows.from_flows(carried.flow for carried in self.flows))
        plan = Plan.from_routes(
            [(carried.flow.id, carried.route) for carried in self.flows],
            [(carried.flow.id, carried.backup) for carried in self.flows],
            problem.existing.lightpaths,
            problem.rules.one_way,
            {carried.flow.id: carried.shared_risks for carried in self.flows},
        )
        plan = replace(plan.inherit_ids(problem.existing), unprotected=self.unprotected_reasons)
        return Grooming(
            problem,
            plan,
            verify_plan_validity(problem, plan),
            solver=self.solver,
            kind="online",
            settings={},
            seed=0,
            cpu_seconds=0.0,
            objective=problem.rules.default_objective,
        )

    def _exempt_switched_flows(self) -> Self:
        """Return a copy without the rules that a flow on its former backup may violate, unlike in a plan."""
        flows = []
        notes = list(self.notes)
        ungrouped_ids = []
        for carried in self.flows:
            flow = carried.flow
            if carried.switched and flow.disjoint_group is not None:
                flow = flow._replace(service_rules=flow.service_rules._replace(disjoint_group=None))
                ungrouped_ids.append(flow.id)
            flows.append(carried._replace(flow=flow))
        if ungrouped_ids:
            names = format_names(ungrouped_ids)
            notes.append(f"flows that switched to their backups, and are in no disjoint_group here: {names}")
        rules = self.problem.rules
        if rules.stretch_is_hard:
            notes.append(
                f"flows have switched to their backups, so max_stretch={rules.max_stretch:g} is omitted"
            )
            rules = rules.model_copy(update={"max_stretch": "default"})
        return replace(self, problem=replace(self.problem, rules=rules), flows=flows, notes=notes)


def save_state_as_plan(config: ControllerConfig, state_path: Path, output_directory: Path) -> None:
    """Save the lightpaths and flows in the state file of a stopped controller as a plan.

    Args:
        config: The result of `configure`, as for serving the state.
        state_path: The state file.
        output_directory: Where to save the plan. It must not hold a result.

    Raises:
        InputError: The state is missing, in use or serves no flows, or the directory cannot be used.
    """
    if not state_path.is_file():
        raise InputError(f"{state_path}: there is no such state file; give the --state of a controller")
    controller = Controller(config, state_path)
    with closing(controller.store):
        try:
            snapshot = OpticalSnapshot.from_controller(controller)
        except ApiError as error:
            raise InputError(f"{state_path}: a plan needs lightpaths, but {error}") from None
    write_grooming(snapshot.build_plan(), output_directory)


def _orient_to_working_route(state: NetworkState, flow: Flow) -> Flow:
    """Return a dual-homed `flow` that runs between its backup sites with those as its primary ones."""
    if not flow.service_rules.is_dual_homed:
        return flow
    demand = state.optical.get_carried_demand(flow.id)
    source = state.topology.nodes[demand.source].id
    target = state.topology.nodes[demand.target].id
    if (source, target) == (flow.source, flow.target):
        return flow
    rules = flow.service_rules._replace(
        backup_source=None if source == flow.source else flow.source,
        backup_target=None if target == flow.target else flow.target,
    )
    return flow._replace(source=source, target=target, service_rules=rules)


def _split_directions(carried: CarriedFlow) -> list[CarriedFlow]:
    """Return the duplex flow of a slice's link as two one-way flows, and any other flow as it is."""
    flow = carried.flow
    if flow.reverse_gbps is None:
        return [carried]
    forward = flow._replace(reverse_gbps=None)
    reverse = forward._replace(
        id=flow.id + MIRROR_SUFFIX, source=flow.target, target=flow.source, gbps=flow.reverse_gbps
    )
    return [
        carried._replace(flow=forward),
        carried._replace(flow=reverse, route=carried.route[::-1], backup=carried.backup[::-1]),
    ]


def _describe_unavailable_elements(state: NetworkState) -> list[str]:
    elements = {("node", id) for id in state.failures.nodes} | {("link", id) for id in state.failures.links}
    names = [state.topology.get_element_name(*element) for element in sorted(elements | state.drains)]
    return (
        [f"failed or drained in the controller, but in service here: {format_names(names)}"] if names else []
    )
