"""The stored forms of a work order: its section of plan.json, and the table that operators follow."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import NonNegativeFloat, NonNegativeInt, StrictInt

from slicewave.formats.results.schema import SavedRisk, SavedSchema
from slicewave.grooming.evaluated_plan import EvaluatedPlan
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Lightpath, Risk
from slicewave.grooming.route_names import list_router_names
from slicewave.grooming.service_rules import ServiceRules
from slicewave.grooming.work_order import Action, Step, WorkOrder

WORK_ORDER_FILE = "work-order.csv"

_LIGHTPATH_ACTIONS = ("set up", "retune", "tear down")
_MOVE_ACTIONS = ("reroute", "restore", "change backup")


class _SavedStep(SavedSchema):
    action: Action
    node: str | None = None
    part: str | None = None
    quantity: NonNegativeInt = 0
    lightpath: StrictInt | None = None
    flow: str | None = None
    route: tuple[StrictInt, ...] = ()
    backup: tuple[StrictInt, ...] = ()
    shared_risks: tuple[SavedRisk, ...] = ()
    interrupts: tuple[str, ...] = ()
    unprotects: tuple[str, ...] = ()


class _SavedFlow(SavedSchema):
    id: str
    source: str
    target: str
    gbps: tuple[NonNegativeFloat, ...]
    max_latency_us: NonNegativeFloat | None
    protected: bool
    service_rules: ServiceRules


class SavedWorkOrder(SavedSchema):
    """The key "work_order" of plan.json."""

    relaxed_rules: dict[str, Any]
    flows: list[_SavedFlow]
    steps: list[_SavedStep]
    suspended_groups: tuple[str, ...] = ()

    def to_work_order(self) -> WorkOrder:
        """Return the work order that this record holds. Its validity is not checked."""
        steps = []
        for step in self.steps:
            shared_risks = tuple(Risk(risk.kind, risk.name) for risk in step.shared_risks)
            steps.append(Step(**dict(step))._replace(shared_risks=shared_risks))
        flows = tuple(Flow(**dict(flow)) for flow in self.flows)
        return WorkOrder(tuple(steps), flows, self.relaxed_rules, self.suspended_groups)


def build_work_order_record(work_order: WorkOrder) -> dict[str, Any]:
    """Return the JSON form of `work_order`, which `SavedWorkOrder` reads."""
    flows = [
        {name: getattr(flow, name) for name in _SavedFlow.model_fields}
        | {"service_rules": _omit_defaults(flow.service_rules)}
        for flow in work_order.flows
    ]
    steps = []
    for step in work_order.steps:
        record = _omit_defaults(step)
        if step.shared_risks:
            record["shared_risks"] = [risk._asdict() for risk in step.shared_risks]
        steps.append(record)
    document = {"relaxed_rules": dict(work_order.relaxed_rules), "flows": flows, "steps": steps}
    if work_order.suspended_groups:
        document["suspended_groups"] = list(work_order.suspended_groups)
    return document


def _omit_defaults(record: Step | ServiceRules) -> dict[str, Any]:
    defaults = record._field_defaults
    return {name: value for name, value in record._asdict().items() if value != defaults.get(name)}


class WorkOrderRow(NamedTuple):
    """One row of work-order.csv. Sites are given by name."""

    step: int
    action: str
    site: str | None = None
    part: str | None = None
    quantity: int | None = None
    lightpath: int | None = None
    flow: str | None = None
    path: str | None = None  # the sites of the lightpath, or the routers of the flow
    mode: str | None = None
    wavelength: int | None = None
    centre_thz: float | None = None
    lightpaths: str | None = None
    backup_path: str | None = None
    backup: str | None = None
    interrupts: str | None = None
    restored_by_step: int | None = None  # empty if an interrupted flow is never restored
    unprotects: str | None = None
    note: str | None = None


def build_work_order_rows(result: EvaluatedPlan) -> list[WorkOrderRow]:
    """Return a row for each step of the work order of `result`, if it has one."""
    if result.work_order is None:
        return []
    return list(_RowBuilder(result, result.work_order).iter_rows())


class _RowBuilder:
    def __init__(self, result: EvaluatedPlan, work_order: WorkOrder) -> None:
        unretired_problem = result.problem.restore_retired()
        existing = unretired_problem.existing
        self._steps = work_order.steps
        self._suspended_groups = work_order.suspended_groups
        self._topology = unretired_problem.topology
        self._grid = result.rules.grid
        self._slot_counts = {mode.name: mode.slots for mode in unretired_problem.rules.modes}
        self._old_lightpaths = dict(zip(existing.lightpath_ids, existing.lightpaths, strict=True))
        self._new_lightpaths = dict(zip(result.plan.lightpath_ids, result.lightpaths, strict=True))
        self._flows = {flow.id: flow for flow in (*work_order.flows, *result.flows)}

    def iter_rows(self) -> Iterator[WorkOrderRow]:
        last_move_numbers = {step.flow: number for number, step in enumerate(self._steps, 1)}
        restoration_numbers = self._find_restoration_numbers()
        for number, step in enumerate(self._steps, 1):
            row = WorkOrderRow(
                number,
                step.action,
                flow=step.flow,
                interrupts=" | ".join(step.interrupts),
                restored_by_step=restoration_numbers.get(number),
                unprotects=" | ".join(step.unprotects),
            )
            if step.node is not None:
                site = self._topology.get_node_name(step.node)
                row = row._replace(site=site, part=step.part or "transceiver", quantity=step.quantity)
            elif step.action in _LIGHTPATH_ACTIONS:
                row = self._add_lightpath(row, step)
            elif step.route:
                row = self._add_routes(row, step)
            if step.action in _MOVE_ACTIONS:
                row = row._replace(note=self._describe_move(step, number, last_move_numbers[step.flow]))
            yield row

    def _describe_move(self, step: Step, number: int, final_number: int) -> str | None:
        notes = [f"temporary; final in step {final_number}"] if final_number != number else []
        group = self._flows[step.flow or ""].disjoint_group
        if group in self._suspended_groups:
            notes.append(f'disjoint_group "{group}" is suspended until all its flows have moved')
        return "; ".join(notes) or None

    def _find_restoration_numbers(self) -> dict[int, int]:
        """Map the number of each step that interrupts flows to that of the step that restores the last."""
        interruption_numbers: dict[str | None, int] = {}
        restoration_numbers = {}
        for number, step in enumerate(self._steps, 1):
            interruption_numbers.update(dict.fromkeys(step.interrupts, number))
            if step.action == "restore":
                restoration_numbers[interruption_numbers[step.flow]] = number
        return restoration_numbers

    def _add_lightpath(self, row: WorkOrderRow, step: Step) -> WorkOrderRow:
        assert step.lightpath is not None
        lightpaths = self._old_lightpaths if step.action == "tear down" else self._new_lightpaths
        lightpath = lightpaths[step.lightpath]
        centre_thz = None
        if self._grid is not None:
            slot_count = self._slot_counts.get(lightpath.mode or "", 1)
            centre_thz = self._grid.get_channel(lightpath.wavelength, slot_count).centre_thz
        note = None
        if step.action == "retune":
            old = self._old_lightpaths[step.lightpath]
            note = f"from wavelength {old.wavelength}" + (f" in mode {old.mode}" if old.mode else "")
        return row._replace(
            lightpath=step.lightpath,
            path=" > ".join(map(self._topology.get_node_name, lightpath.path)),
            mode=lightpath.mode,
            wavelength=lightpath.wavelength,
            centre_thz=centre_thz,
            note=note,
        )

    def _add_routes(self, row: WorkOrderRow, step: Step) -> WorkOrderRow:
        flow = self._flows[step.flow or ""]
        return row._replace(
            path=self._format_routers(step.route, flow.source),
            lightpaths=" | ".join(map(str, step.route)),
            backup_path=self._format_routers(step.backup, flow.backup_source or flow.source),
            backup=" | ".join(map(str, step.backup)),
        )

    def _format_routers(self, lightpath_ids: Sequence[int], source: str) -> str:
        if not lightpath_ids:
            return ""
        route = tuple(map(self._get_lightpath, lightpath_ids))
        source_id = self._topology.nodes[self._topology.find_node(source)].id
        return " > ".join(list_router_names(self._topology, route, source_id))

    def _get_lightpath(self, lightpath_id: int) -> Lightpath:
        return self._new_lightpaths.get(lightpath_id) or self._old_lightpaths[lightpath_id]
