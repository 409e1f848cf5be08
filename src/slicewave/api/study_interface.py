"""The interface between a study and a job.

In the study's process, an adapter turns a scenario into an `Instance`, which names its inputs by content so
that any machine can run it. In a worker's process, the adapter runs a solver on that instance.
"""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from slicewave.api.solver_registry import SolverRegistry
from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.core.text_format import format_count
from slicewave.formats.dispatch import read_topology
from slicewave.grooming.rules import Rules
from slicewave.network.topology import Topology
from slicewave.report.series import EventMark


class Instance(Settings):
    """The problem of one task. Paths are relative to the task's directory."""

    topology: str
    inputs: list[str] = Field(default_factory=list)
    """Traces or flow files."""
    generator: dict[str, Any] = Field(default_factory=dict)
    """The parameters of generated requests or traffic, if there are no `inputs`."""
    events: list[dict[str, Any]] = Field(default_factory=list)
    rules: dict[str, Any] = Field(default_factory=dict)
    count: int | None = None
    warmup: int = 0


class Origin(NamedTuple):
    """The user's file from which a copy was made."""

    path: str
    # Returns the file and the row or line of the record with this index. A copy is numbered differently,
    # since it has no title rows or blank lines, and one row of the original can give several records.
    locate_record: Callable[[int], str] | None = None


@dataclass(frozen=True)
class WorkloadSource:
    """What a study file says about the workload of one scenario, and the means to copy its files.

    Attributes:
        network_name: The scenario or topology, as the study file names it.
        directory: The directory to which the study's paths are relative.
        input_names: The traces or flow files. If there are none, the workload is generated.
        read_options: Keywords for the readers of those files.
        unit: The unit of demands in flow files that do not state one.
        count: The maximum number of requests or flows.
        warmup: The number of initial arrivals to exclude from the metrics.
        fraction: The fraction of each run to keep, which is below 1 in a quick study.
        get_topology: Returns the topology of seed 0, against which node and link names are resolved.
        add_copy: Adds content with a file extension and an origin to the study's files. Returns its path.
        notes: An ordered set of what was dropped or assumed, to which the adapter adds.
    """

    network_name: str
    directory: Path
    input_names: Sequence[str]
    read_options: Mapping[str, Any]
    unit: str | None
    count: int | None
    warmup: int | None
    fraction: float
    get_topology: Callable[[], Topology]
    add_copy: Callable[[bytes, str, Origin], str]
    notes: dict[str, None]

    def require_count(self, available_count: int, noun: str) -> None:
        """Raise an InputError if `available_count` is 0, or less than the scenario's `count`."""
        if available_count < (self.count or 1):
            source = ", ".join(self.input_names) or "the traffic"
            raise InputError(f"{source} has only {available_count:,} {noun}; lower the count, or add some")

    def note_late_events(self, event_times: list[float], end_time: float) -> None:
        """Add a note if any of `event_times` is after `end_time`, the expected time of the last arrival."""
        late_count = sum(time > end_time for time in event_times)
        if late_count:
            events = f"{late_count:,} of {format_count(len(event_times), 'event')}"
            note = f"the arrivals end at about time {end_time:,.0f}, before {events}; raise the count"
            self.notes[note] = None


class TaskContext(NamedTuple):
    """The input of one run or training, in a worker's process."""

    instance: Instance
    solver: str
    settings: dict[str, Any]  # with absolute paths, and any inherited model and matched settings
    stated_settings: Mapping[str, Any]  # without those, so they are equal for all seeds
    seed: int
    input_directory: Path
    output_directory: Path

    @property
    def input_paths(self) -> list[Path]:
        return [self.input_directory / name for name in self.instance.inputs]

    def load_topology(self) -> Topology:
        return read_topology(self.input_directory / self.instance.topology)

    def seed_global_generators(self) -> None:
        """Seed `random` and `np.random`, so that a solver that uses them is independent of earlier tasks."""
        random.seed(self.seed)
        np.random.seed(self.seed % 2**32)  # noqa: NPY002


class TrainingInputs(NamedTuple):
    """Arguments for `train`."""

    network: Any
    inputs: Any
    settings: dict[str, Any]


class BoundKind(NamedTuple):
    """How a study presents the bounds of a job. A metric that is better when higher has an upper bound."""

    label: str  # in a legend and as a row of a table, such as "upper bound"
    meaning: str  # a sentence for the caption: what the bound proves, or that it is only an estimate


class StudyAdapter(ABC):
    """Prepares and runs one job's tasks in a study. `scenario` is always of the job's scenario class.

    Attributes:
        generator_table: The table of a scenario file that generates the workload.
        generator_key: The key of a study's scenario that an error suggests for generating a workload.
        entry_keys: The job-specific keys of a study's scenario that it accepts. The first names input files.
        problem_settings: The models whose fields a solver's entry may set, besides the solver's settings.
        problem_paths: Those of their fields that name a file, which is sent with the task.
        can_train: Whether a study of this job can train agents.
        trains_on_prefix: Whether `train.seen` uses only the first `count` arrivals, and not all of them.
        bound_kind: How its bounds are presented.
        bounded_metrics: The metrics for which `compute_bounds` can give a bound.
    """

    generator_table: ClassVar[str]
    generator_key: ClassVar[str]
    entry_keys: ClassVar[tuple[str, ...]]
    problem_settings: ClassVar[tuple[type[Settings], ...]] = ()
    problem_paths: ClassVar[tuple[str, ...]] = ()
    can_train: ClassVar[bool] = True
    trains_on_prefix: ClassVar[bool] = False
    bound_kind: ClassVar[BoundKind] = BoundKind("bound", "No solver can do better than the bound.")
    bounded_metrics: ClassVar[tuple[str, ...]] = ()

    def select_problem_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a solver entry's `settings` that configure the problem, and not the solver."""
        names = {name for model in self.problem_settings for name in model.model_fields}
        return {name: value for name, value in settings.items() if name in names}

    def select_bound_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a solver entry's `settings` on which a bound depends.

        Solvers for which they are equal share their bounds.
        """
        return {}

    def list_problem_solvers(self, settings: Mapping[str, Any]) -> list[tuple[SolverRegistry, str]]:
        """Return the registry and the name of each further solver that the problem's `settings` name."""
        return []

    def contains_workload(self, network_path: Path) -> bool:
        """Return whether the topology at `network_path` is a data set that also contains a trace."""
        return False

    @abstractmethod
    def prepare_topology(self, topology: Topology, scenario: Any, solver_rules: Sequence[Rules]) -> Topology:
        """Return `topology` with the job's defaults, and notes on the fields that the job ignores.

        `solver_rules` are the rules that each of the scenario's solvers overrides.
        """

    @abstractmethod
    def validate_topology(self, topology: Topology, scenario: Any) -> None:
        """Raise an InputError if every run on `topology` would fail, as for a missing capacity."""

    @abstractmethod
    def build_workload(self, scenario: Any, source: WorkloadSource) -> dict[str, Any]:
        """Return the fields of an `Instance` that are the same for every seed: all but `topology`."""

    def list_marks(self, scenario: Any, source: WorkloadSource) -> list[EventMark]:
        """Return the disturbances to mark in a figure of a run's history."""
        return []

    @abstractmethod
    def run_solver(self, context: TaskContext) -> dict[str, Any]:
        """Run the solver, and return the task's result, with at least "kind", "settings" and "metrics"."""

    def compute_bounds(self, context: TaskContext) -> dict[str, float]:
        """Return a bound that applies to every solver, for any of the `bounded_metrics`, by metric.

        It is a task of its own for each instance and seed. `context.solver` is empty, and `context.settings`
        are those of `select_bound_settings`. Only an adapter that has `bounded_metrics` implements this.

        Raises:
            InputError: The instance has no bound. The study goes on, and gives the message as a note.
        """
        raise NotImplementedError

    def get_run_bounds(self, metrics: Mapping[str, float | None], objective: str | None) -> dict[str, float]:
        """Return the bounds that a run with these `metrics` and this `objective` has proved, by metric."""
        return {}

    def copy_training_files(self, names: Sequence[str], source: WorkloadSource) -> list[str]:
        """Add the traces or flow files `names` to the study's files, and return the paths of the copies.

        Only an adapter that `can_train` implements this.
        """
        raise NotImplementedError

    def load_training_inputs(self, context: TaskContext, is_seen: bool) -> TrainingInputs:
        """Return what to train on: the evaluated workload itself if `is_seen`, and otherwise another.

        Only an adapter that `can_train` implements this.
        """
        raise NotImplementedError


def scale_count(count: int, fraction: float) -> int:
    """Return `fraction` of `count`, rounded, and at least 1 unless `count` is 0."""
    return max(round(count * fraction), min(count, 1))
