"""Reproducing the experiments of the DQMC and ADMIRE+ papers. Each is an ordinary study file."""

import math
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from slicewave.core.errors import InputError, format_suggestion
from slicewave.formats.dispatch import read_flows
from slicewave.scenarios.loader import read_toml
from slicewave.studies.result import StudyResult
from slicewave.studies.runner import study
from slicewave.studies.scheduler import Progress

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"
PAPERS = ("dqmc", "admire")


class StudyOptions(TypedDict, total=False):
    """The keywords of `study`."""

    workers: int | None
    scheduler: str | None
    quick: bool
    force: bool
    report: bool
    progress: Progress | None
    note: Callable[[str], None]


def get_study_file(paper: str) -> Path:
    """Return the path of the shipped study of `paper`, or raise an InputError if there is none."""
    if paper not in PAPERS:
        raise InputError(
            f'there is no paper "{paper}"{format_suggestion(paper, PAPERS, "choose dqmc or admire")}'
        )
    return SHIPPED_DIRECTORY / f"{paper}.toml"


def reproduce(
    paper: str,
    out: str | PathLike[str],
    *,
    flows: str | PathLike[str] | None = None,
    geant_flows: str | PathLike[str] | None = None,
    unit: str | None = None,
    seeds: int | None = None,
    **options: Unpack[StudyOptions],
) -> StudyResult:
    """Run a paper's experiments, and test its claims.

    Args:
        paper: "dqmc" or "admire".
        out: The study's directory.
        flows: For "admire", a flow file to use on the nine-node network instead of generated traffic.
        geant_flows: The same for GEANT.
        unit: The unit of demands in those files, if they state none.
        seeds: The number of seeds for every experiment, instead of the study file's.
        **options: The keywords of `study`, such as `quick=True`.

    Returns:
        The runs, their statistics and the verdict on each claim.

    Raises:
        InputError: The paper is unknown, a flow file cannot be read, or an option does not apply.
    """
    document = read_toml(get_study_file(paper))
    if seeds is not None:
        document["seeds"] = seeds
        for table in (*document["scenarios"], *document["columns"]):
            table.pop("seeds", None)
    flow_files = {network: path for network, path in (("admire9", flows), ("geant", geant_flows)) if path}
    if (flow_files and paper != "admire") or (unit and not flow_files):
        raise InputError(
            "flow files are for admire, and a unit is for flow files; leave out what does not apply"
        )
    for network, path in flow_files.items():
        document["description"] += f" The traffic on {network} is that of {Path(path).name}."
        document["scenarios"] = [
            _apply_flow_file(scenario, path, unit) if scenario["network"] == network else scenario
            for scenario in document["scenarios"]
        ]
    return study(document, out, **options)


def _apply_flow_file(
    scenario: Mapping[str, Any], path: str | PathLike[str], unit: str | None
) -> dict[str, Any]:
    """Return `scenario` with the flows of `path`. A sweep of `count` keeps its number of equal steps."""
    changed_scenario = {**scenario, "flows": [str(path)], "unit": unit}
    step_count = len(scenario.get("sweep", {}).get("count", ()))
    if step_count:
        flow_count = len(read_flows(path, unit=unit))
        counts = {math.ceil(flow_count * step / step_count) for step in range(1, step_count + 1)}
        changed_scenario["sweep"] = {"count": sorted(counts)}
    return changed_scenario
