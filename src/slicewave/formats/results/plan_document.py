"""plan.json: a plan's lightpaths and routes, and those of the existing plan that it extends.

The file refers to lightpaths by their stable ids, whereas a `Plan` refers to them by index.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt, StrictInt

from slicewave.core.errors import VerificationError
from slicewave.core.output_directory import build_format_header, read_saved_document, register_input_file
from slicewave.formats.migrations.plans import migrate_plan_document
from slicewave.formats.results.schema import RESTORE_REMEDY, SavedRisk, SavedSchema
from slicewave.formats.results.work_order import SavedWorkOrder, build_work_order_record
from slicewave.grooming.plan import Lightpath, PartialBackup, Plan, Risk
from slicewave.grooming.result import Grooming
from slicewave.grooming.retirement import Spares
from slicewave.grooming.work_order import WorkOrder
from slicewave.network.physical_layer import SignalQuality


class PlanContent(NamedTuple):
    """The content of plan.json."""

    plan: Plan
    existing: Plan  # what was in service before any retirement; empty for a greenfield plan
    spares: Spares  # the idle transceivers of that plan
    splits: dict[str, dict[str, int]]  # the id of a split flow -> the id of each part -> its weight
    work_order: WorkOrder | None
    qualities: tuple[SignalQuality, ...]  # of each lightpath of `plan`; empty unless all of them have one


class _SavedLightpath(SavedSchema):
    id: StrictInt
    wavelength: StrictInt
    path: tuple[str, ...]
    links: tuple[str, ...]
    mode: str | None
    gsnr_db: FiniteFloat | None = None
    margin_db: FiniteFloat | None = None


class _SavedFlow(SavedSchema):
    id: str
    lightpaths: tuple[StrictInt, ...]
    backup: tuple[StrictInt, ...] | None = None
    partial_backup: tuple[StrictInt, ...] | None = None
    shared_risks: tuple[SavedRisk, ...] = ()


class _SavedReason(SavedSchema):
    id: str  # of a flow
    reason: str


class _SavedSpares(SavedSchema):
    node: str
    part: str
    count: PositiveInt


class _SavedExistingPlan(SavedSchema):
    lightpaths: NonNegativeInt  # a count: the existing lightpaths are those with the lowest ids
    flows: list[_SavedFlow]
    changed: tuple[_SavedLightpath, ...] = ()  # the retired and the retuned lightpaths, as they were
    spares: tuple[_SavedSpares, ...] = ()


class _SavedPlan(SavedSchema):
    lightpaths: list[_SavedLightpath]
    flows: list[_SavedFlow]
    blocked: list[_SavedReason]
    unprotected: list[_SavedReason]
    splits: dict[str, dict[str, PositiveInt]]
    earlier: _SavedExistingPlan
    work_order: SavedWorkOrder | None = None


def build_plan_document(result: Grooming) -> dict[str, Any]:
    """Return the content of plan.json for `result`. Its lightpaths are in ascending order of id."""
    plan = result.plan
    peaks_gbps = result.load_gbps.max(axis=1).tolist()
    document = build_format_header("grooming") | {
        "lightpaths": [
            {"id": plan.lightpath_ids[index], **lightpath._asdict(), "peak_gbps": peaks_gbps[index]}
            | (result.signal_quality[index]._asdict() if result.signal_quality else {})
            for index, lightpath in enumerate(plan.lightpaths)
        ],
        "flows": _build_flow_records(plan),
        "blocked": [{"id": flow_id, "reason": reason} for flow_id, reason in plan.blocked.items()],
        "unprotected": [{"id": flow_id, "reason": reason} for flow_id, reason in plan.unprotected.items()],
        "splits": result.splits,
        "earlier": _build_earlier_record(result),
    }
    if result.work_order is not None:
        document["work_order"] = build_work_order_record(result.work_order)
    return document


def _build_earlier_record(result: Grooming) -> dict[str, Any]:
    earlier = result.problem.restore_retired()
    existing = earlier.existing
    current = dict(zip(result.plan.lightpath_ids, result.lightpaths, strict=True))
    record = {"lightpaths": len(existing.lightpaths), "flows": _build_flow_records(existing)}
    changed = [
        {"id": lightpath_id, **lightpath._asdict()}
        for lightpath_id, lightpath in zip(existing.lightpath_ids, existing.lightpaths, strict=True)
        if current.get(lightpath_id) != lightpath.canonicalise(earlier.rules.one_way)
    ]
    spares = [{"node": node, "part": part, "count": count} for (node, part), count in earlier.spares.items()]
    return record | {key: items for key, items in (("changed", changed), ("spares", spares)) if items}


def _build_flow_records(plan: Plan) -> list[dict[str, Any]]:
    records = []
    for flow_id, chain in plan.chains.items():
        record: dict[str, Any] = {"id": flow_id, "lightpaths": plan.get_ids(chain)}
        if flow_id in plan.backups:
            record["backup"] = plan.get_ids(plan.backups[flow_id])
        if flow_id in plan.partial_backups:
            partial_backup = plan.partial_backups[flow_id]
            record["partial_backup"] = plan.get_ids(partial_backup.chain)
            record["shared_risks"] = [risk._asdict() for risk in partial_backup.shared_risks]
        records.append(record)
    return records


def read_plan_document(path: Path) -> PlanContent:
    """Read the plan.json at `path`. The plan's feasibility is not checked.

    Raises:
        InputError: The file is missing or malformed.
        VerificationError: An id is duplicated, or a route refers to an unknown lightpath.
    """
    register_input_file(path)
    saved = _SavedPlan.parse_document(migrate_plan_document(read_saved_document(path)), path)
    flow_ids = [flow.id for flow in saved.flows] + [flow.id for flow in saved.blocked]
    for flow_id, count in Counter(flow_ids).items():
        if count > 1:
            raise VerificationError(f'{path}: flow "{flow_id}" is listed {count} times; {RESTORE_REMEDY}')

    lightpaths = _parse_lightpaths(saved.lightpaths, path, "lightpaths")
    plan = replace(
        _add_flows(Plan.from_lightpaths_by_id(lightpaths), saved.flows, path, "flows", "plan"),
        blocked={flow.id: flow.reason for flow in saved.blocked},
        unprotected={flow.id: flow.reason for flow in saved.unprotected},
    )
    lightpaths |= _parse_lightpaths(saved.earlier.changed, path, "earlier.changed")
    empty_existing_plan = Plan.from_lightpaths_by_id(
        dict(sorted(lightpaths.items())[: saved.earlier.lightpaths])
    )
    existing = _add_flows(empty_existing_plan, saved.earlier.flows, path, "earlier.flows", "earlier plan")
    spares = {(record.node, record.part): record.count for record in saved.earlier.spares}
    qualities = tuple(
        SignalQuality(record.gsnr_db, record.margin_db)
        for record in sorted(saved.lightpaths, key=lambda record: record.id)
        if record.gsnr_db is not None and record.margin_db is not None
    )
    is_complete = len(qualities) == len(plan.lightpaths)
    work_order = saved.work_order.to_work_order() if saved.work_order else None
    return PlanContent(plan, existing, spares, saved.splits, work_order, qualities if is_complete else ())


def _parse_lightpaths(records: Sequence[_SavedLightpath], path: Path, key: str) -> dict[int, Lightpath]:
    """Return the lightpaths by id. `path` and `key` are for error messages."""
    lightpaths = {}
    for index, record in enumerate(records):
        if record.id < 0 or record.id in lightpaths:
            defect = "negative" if record.id < 0 else "used twice"
            raise VerificationError(
                f'{path}, key "{key}.{index}.id": the id {record.id} is {defect}; {RESTORE_REMEDY}'
            )
        lightpaths[record.id] = Lightpath(record.wavelength, record.path, record.links, record.mode)
    return lightpaths


def _add_flows(plan: Plan, flows: Sequence[_SavedFlow], path: Path, key: str, plan_name: str) -> Plan:
    """Return `plan` with the routes and backups of `flows`. The other arguments are for error messages."""

    def resolve_chain(lightpath_ids: Sequence[int], flow_index: int) -> tuple[int, ...]:
        try:
            return tuple([plan.index_by_id[lightpath_id] for lightpath_id in lightpath_ids])
        except KeyError as error:
            raise VerificationError(
                f'{path}, key "{key}.{flow_index}": lightpath {error.args[0]} is not in the {plan_name}, '
                f'but flow "{flows[flow_index].id}" uses it; {RESTORE_REMEDY}'
            ) from None

    chains = {}
    backups = {}
    partial_backups = {}
    for index, flow in enumerate(flows):
        chains[flow.id] = resolve_chain(flow.lightpaths, index)
        if flow.backup:
            backups[flow.id] = resolve_chain(flow.backup, index)
        if flow.partial_backup:
            shared_risks = tuple(Risk(risk.kind, risk.name) for risk in flow.shared_risks)
            partial_backups[flow.id] = PartialBackup(resolve_chain(flow.partial_backup, index), shared_risks)
    return replace(plan, chains=chains, backups=backups, partial_backups=partial_backups)
