"""The `Job` descriptor: all that studies, commands and the controller need to know about a job.

Each job defines its descriptor as `JOB`, next to its entry point. That module is imported on first use, so
this one loads neither NumPy nor any kernel.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from slicewave.api.solver_registry import SolverRegistry
    from slicewave.api.study_interface import StudyAdapter
    from slicewave.network.field_usage import FieldUsage
    from slicewave.scenarios.loader import Scenario

JobName = Literal["placement", "grooming", "routing"]

_IMPORT_PATHS: dict[JobName, str] = {
    "placement": "slicewave.api.placement:JOB",
    "grooming": "slicewave.api.grooming:JOB",
    "routing": "slicewave.api.routing:JOB",
}
JOB_NAMES = tuple(_IMPORT_PATHS)


class Verdict(Protocol):
    """The recomputed metrics of a result that passed verification."""

    @property
    def holds(self) -> bool:
        """False if replayed traffic does not fit the plan, or overloads it under an analysed failure."""

    def summary(self) -> dict[str, Any]:
        """Return the metrics as a JSON document."""

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics as (label, value) rows for the terminal."""


class JobMetrics(NamedTuple):
    """How a study presents and ranks the metrics of a job's runs."""

    table_defaults: tuple[str, ...]  # the columns of a table, unless the study lists its own
    figure_defaults: tuple[str, ...]  # the panels of a figure, unless the study lists its own
    count_label: str  # the axis label of a swept `count`
    admission_metric: str  # measures how much of the demand a solver served
    improves_with_blocking: Callable[[str], bool]  # whether serving less demand can improve a metric
    protection_metric: str | None = None  # measures how much of the served demand lacks its backup
    has_history: bool = False  # whether a run records its metrics over time
    has_default_warmup: bool = False  # whether generated traffic has a warm-up even if none is stated


@dataclass(frozen=True)
class Job:
    """One kind of problem that Slicewave solves.

    Attributes:
        name: The value of "job" in saved results and study files.
        command: The name of its command, and of its function in `slicewave`.
        scenario_class: The model of its scenario files.
        solvers: Its solver registry.
        default_solver: The name of the solver that it uses if none is given.
        field_usage: The node and link fields that it uses.
        run: Its entry point.
        result_class: The class of the result that `run` and `read` return.
        read: Reads a saved result from its directory, and verifies it.
        verify: Verifies all files of a saved result, and returns the recomputed metrics.
        metrics: How a study presents its metrics.
        page_builder_path: The "module:function" that builds the report page of a result. It is imported on
            first use, since it loads Matplotlib.
        study_adapter_path: The "module:class" of its `StudyAdapter`, also imported on first use.
        supports_replay: Whether `verify` also takes other traffic to replay.
        supports_cuts: Whether `verify` also takes `cuts` and `sites`, the failures to analyse.
    """

    name: JobName
    command: str
    scenario_class: "type[Scenario]"
    solvers: "SolverRegistry"
    default_solver: str
    field_usage: "FieldUsage"
    run: Callable[..., Any]
    result_class: type
    read: Callable[[Path], Any]
    verify: Callable[..., Verdict]
    metrics: JobMetrics
    page_builder_path: str
    study_adapter_path: str
    supports_replay: bool = False
    supports_cuts: bool = False

    def write_report(self, result: Any, output_directory: Path) -> Path:
        """Write report.html and figures/ for `result` into `output_directory`, and return the page's path."""
        from slicewave.report.page import write_page  # loads Matplotlib

        build_page = resolve_name(self.page_builder_path)
        return write_page(build_page(result), output_directory)

    def create_study_adapter(self) -> "StudyAdapter":
        """Return a new adapter, which prepares and runs this job's tasks in a study."""
        adapter_class = resolve_name(self.study_adapter_path)
        return adapter_class()


def get_job(name: JobName) -> Job:
    """Return the descriptor of the job `name`, importing only that job's modules."""
    return resolve_name(_IMPORT_PATHS[name])


def find_job(name: object) -> Job | None:
    """Return the descriptor for the "job" value of a saved document, or None if it names no job."""
    for job_name in JOB_NAMES:
        if name == job_name:
            return get_job(job_name)
    return None


def list_jobs() -> Iterator[Job]:
    """Yield the descriptor of every job, importing each as it is reached."""
    for name in JOB_NAMES:
        yield get_job(name)
