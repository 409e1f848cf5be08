"""The output directory of `groom`: the summary, plan.json, copies of the inputs, and the tables."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.core.output_directory import SUMMARY_FILE, read_summary, stage_result, to_json
from slicewave.formats.dispatch import read_topology
from slicewave.formats.migrations.plans import migrate_summary
from slicewave.formats.networks.node_link import write_topology
from slicewave.formats.results.comparison import compare_document
from slicewave.formats.results.plan_document import build_plan_document, read_plan_document
from slicewave.formats.results.plan_tables import TABLE_FILES, write_tables
from slicewave.formats.results.schema import RESTORE_REMEDY, SavedSchema
from slicewave.formats.traffic.writer import read_saved_flows, write_flows
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.problem import Problem
from slicewave.grooming.reroutes import RerouteCost
from slicewave.grooming.result import BOUND_TOLERANCE, Grooming
from slicewave.grooming.rules import Objective, Rules, Shaping
from slicewave.grooming.transition import Transition
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.grooming.verification.work_order_replay import replay_work_order
from slicewave.network.physical_layer import SignalQuality

PLAN_FILE = "plan.json"
TOPOLOGY_FILE = "topology.json"
FLOWS_FILE = "flows.csv"
RESULT_FILES = (PLAN_FILE, TOPOLOGY_FILE, FLOWS_FILE, *TABLE_FILES)

# The keys of a saved document that describe the files and not the plan, and so cannot be recomputed.
HEADER_KEYS = ("format_version", "version", "files")

_QUALITY_TOLERANCE_DB = 0.05  # by which GNPy's value for a whole lightpath may fall below the links' estimate


class _RunMetadata(SavedSchema):
    """The keys of summary.json that say how the plan was computed."""

    solver: str
    kind: str
    settings: dict[str, Any]
    rules: dict[str, Any]
    shaping: Shaping
    seed: int
    cpu_seconds: float
    objective: Objective
    bound: float | None
    bound_method: Literal["quick", "tight"] | None
    unprotected_cost: float | None
    notes: tuple[str, ...]
    transition: Transition = Transition()
    reroute_costs: tuple[RerouteCost, ...] = ()
    freed_spectrum: FreedSpectrum | None = None
    retune_bound: int | None = None


def write_grooming(result: Grooming, output_directory: Path, force: bool = False) -> None:
    """Save a plan with its summary, its inputs and its tables.

    Args:
        result: The verified plan.
        output_directory: Where to save it.
        force: Whether to replace a result that the directory holds.

    Raises:
        InputError: The directory cannot be used; see `reserve_output_directory`.
    """
    with stage_result(output_directory, RESULT_FILES, force) as staging_directory:
        (staging_directory / SUMMARY_FILE).write_bytes(to_json(result.summary()))
        (staging_directory / PLAN_FILE).write_bytes(to_json(build_plan_document(result)))
        write_topology(result.problem.restore_retired().topology, staging_directory / TOPOLOGY_FILE)
        write_flows(result.flows, staging_directory / FLOWS_FILE)
        write_tables(result, staging_directory)


def read_grooming(source: str | PathLike[str]) -> Grooming:
    """Read a saved plan, check that it is valid, and recompute the metrics of its summary.

    The tables are not read; `verify` compares those.

    Args:
        source: The output directory of `groom`.

    Returns:
        The result, as `groom` returned it.

    Raises:
        InputError: A file that defines the plan or its inputs is missing or malformed.
        VerificationError: The plan is invalid, or a value of its summary is missing or wrong.
    """
    directory = Path(source)
    summary_path = directory / SUMMARY_FILE
    summary, unrecorded_keys = migrate_summary(read_summary(directory), summary_path)
    for name in (PLAN_FILE, TOPOLOGY_FILE, FLOWS_FILE):
        if not (directory / name).is_file():
            raise InputError(f"{directory}: there is no {name}; give the complete --out directory of `groom`")

    metadata = dict(_RunMetadata.parse_document(summary, summary_path, VerificationError))
    with prefix_errors(summary_path):
        rules = Rules.parse(metadata.pop("rules"))
    # The notes are those of the original inputs, and not of the saved copies.
    topology = replace(read_topology(directory / TOPOLOGY_FILE), notes=metadata.pop("notes"))
    flows = replace(read_saved_flows(directory / FLOWS_FILE), notes=())
    plan, existing, spares, splits, work_order, qualities = read_plan_document(directory / PLAN_FILE)
    options = {name: metadata.pop(name) for name in ("shaping", "transition", "freed_spectrum")}
    problem = Problem(topology, flows, rules, existing, splits=splits, spares=spares, **options)
    measures = verify_plan_validity(problem, plan)
    if work_order is not None:
        replay_work_order(problem, plan, measures, work_order)
    result = Grooming(problem, plan, measures, **metadata, work_order=work_order, is_loaded=True)
    if result.signal_quality and qualities:
        _check_saved_qualities(result, qualities, directory / PLAN_FILE)
        result = replace(result, measured_quality=qualities)

    recomputed = result.summary()
    saved = {key: value for key, value in summary.items() if key in recomputed}
    compare_document(summary_path, saved, recomputed, (*HEADER_KEYS, *unrecorded_keys))
    if result.bound is not None and result.bound > result.value * (1 + BOUND_TOLERANCE) + BOUND_TOLERANCE:
        raise VerificationError(
            f'{summary_path}, key "bound": {result.bound} exceeds the plan\'s value of {result.value}'
        )
    return result


def _check_saved_qualities(result: Grooming, qualities: tuple[SignalQuality, ...], path: Path) -> None:
    """Check GNPy's saved `qualities` against the lower bounds that `result` has from the links' figures."""
    for lightpath_id, saved, estimate in zip(
        result.plan.lightpath_ids, qualities, result.signal_quality, strict=True
    ):
        minima = (
            estimate.gsnr_db - _QUALITY_TOLERANCE_DB,
            max(estimate.margin_db - _QUALITY_TOLERANCE_DB, 0),
        )
        for key, value, minimum in zip(SignalQuality._fields, saved, minima, strict=True):
            if value < minimum:
                raise VerificationError(
                    f"{path}, lightpath {lightpath_id}: {key} is {value:g}, but the figures of its links "
                    f"give at least {minimum:.3f}; {RESTORE_REMEDY}"
                )
