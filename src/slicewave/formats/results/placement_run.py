"""The output directory of `place`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from pydantic import TypeAdapter, ValidationError

from slicewave.core.errors import VerificationError, prefix_errors
from slicewave.core.output_directory import (
    SUMMARY_FILE,
    add_to_result,
    build_format_header,
    read_saved_document,
    to_json,
    to_json_line,
)
from slicewave.formats.requests import encode_request_line
from slicewave.formats.results.runs import RunWriter
from slicewave.formats.results.schema import RESTORE_REMEDY
from slicewave.formats.tables.csv_files import write_csv
from slicewave.formats.traffic.writer import read_saved_flows, write_flows
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request
from slicewave.simulation.placement_result import OUTCOME_COLUMNS, PlacementRun
from slicewave.simulation.signoff_table import SIGNOFF_COLUMNS
from slicewave.simulation.slice_cuts import CUT_COLUMNS, CutAnalysis

SUBSTRATE_FILE = "substrate.json"
REQUESTS_FILE = "requests.jsonl"
OUTCOMES_FILE = "outcomes.csv"
SIGNOFF_FILE = "signoff.csv"
CUTS_FILE = "cuts.csv"
EXISTING_PLAN_FILE = "existing-plan.json"
EXISTING_FLOWS_FILE = "existing-flows.csv"


class PlacementWriter(RunWriter):
    """Saves a placement run. Create one with `PlacementWriter.open`."""

    job = "placement"
    files: ClassVar[tuple[str, ...]] = (SUBSTRATE_FILE, REQUESTS_FILE, OUTCOMES_FILE, SIGNOFF_FILE)

    def __init__(self, staging_directory: Path, exit_stack: ExitStack) -> None:
        super().__init__(staging_directory, exit_stack)
        self._request_file = self._open_file(REQUESTS_FILE)

    def write_decision(self, request: Request, decision: Record) -> None:
        """Append `request` to requests.jsonl, and its `decision` to decisions.jsonl."""
        self._request_file.write(encode_request_line(request))
        self._decision_file.write(to_json_line(decision))

    def write_run(self, run: PlacementRun) -> None:
        """Write all the other files of `run`, whose decisions have been written."""
        write_csv(self._directory / OUTCOMES_FILE, OUTCOME_COLUMNS, (row.values() for row in run.table))
        write_csv(self._directory / SIGNOFF_FILE, SIGNOFF_COLUMNS, (row.values() for row in run.signoff))
        problem = run.optical_problem
        if problem is not None and problem.existing.lightpaths:
            plan = TypeAdapter(Plan).dump_python(problem.existing, mode="json")
            document = build_format_header(self.job) | {"plan": plan}
            (self._directory / EXISTING_PLAN_FILE).write_bytes(to_json(document))
        if problem is not None and len(problem.flows):
            write_flows(problem.flows, self._directory / EXISTING_FLOWS_FILE)
        self.finish(run.topology, run.events, run.summary())


def write_slice_cuts(analysis: CutAnalysis, directory: Path) -> None:
    """Add cuts.csv, with the rows of `analysis`, to the run that is saved in `directory`."""
    with add_to_result(directory, CUTS_FILE) as path:
        write_csv(path, CUT_COLUMNS, analysis.iterate_rows())


def read_optical_problem(directory: Path, summary: Record, topology: Topology) -> Problem | None:
    """Return the optical layer with which a saved run started, or None if the run is on links.

    Args:
        directory: The output directory of `place`.
        summary: The content of its summary.json.
        topology: Its network.

    Raises:
        InputError: A rule is invalid, or a file cannot be read.
        VerificationError: A key of `summary` or of the existing plan is missing or has the wrong type.
    """
    if summary.get("transport") != "lightpaths":
        return None
    summary_path = directory / SUMMARY_FILE
    periods = summary.get("periods")
    if not isinstance(summary.get("rules"), dict) or type(periods) is not int:
        raise VerificationError(
            f'{summary_path}: "rules" must be an object and "periods" an integer; {RESTORE_REMEDY}'
        )
    with prefix_errors(summary_path):
        problem = Problem.without_flows(topology, periods, Rules.from_stored(summary["rules"]))
    file_names = summary.get("files", ())
    if EXISTING_FLOWS_FILE in file_names:
        problem = replace(problem, flows=read_saved_flows(directory / EXISTING_FLOWS_FILE))
    if EXISTING_PLAN_FILE in file_names:
        problem = replace(problem, existing=_read_existing_plan(directory / EXISTING_PLAN_FILE))
        unknown_ids = problem.existing.chains.keys() - problem.flows.ids
        if unknown_ids:
            raise VerificationError(
                f'{directory / EXISTING_FLOWS_FILE}: flow "{min(unknown_ids)}" is missing; {RESTORE_REMEDY}'
            )
    return problem


def _read_existing_plan(path: Path) -> Plan:
    try:
        plan = TypeAdapter(Plan).validate_python(read_saved_document(path).get("plan"))
    except ValidationError as error:
        key = ".".join(map(str, ("plan", *error.errors()[0]["loc"])))
        raise VerificationError(f'{path}, key "{key}": the value is malformed; {RESTORE_REMEDY}') from None
    for flow_id, chain in (*plan.chains.items(), *plan.backup_chains.items()):
        if not all(0 <= index < len(plan.lightpaths) for index in chain):
            raise VerificationError(f'{path}: flow "{flow_id}" uses an unknown lightpath; {RESTORE_REMEDY}')
    return plan
