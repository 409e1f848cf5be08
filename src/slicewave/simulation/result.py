"""The base classes of the results of `place` and `route`. Each job adds its own metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from slicewave.core.errors import InputError, VerificationError
from slicewave.jit import FloatArray
from slicewave.network.events import Record
from slicewave.network.topology import Topology

# The keys of a summary that a replay cannot recompute.
_METADATA_KEYS = ("solver", "settings", "seed", "cpu_seconds", "solver_cpu_seconds")
PREEMPTION_METRICS = ("preempted", "lost_to_preemption")  # in a summary only if an arrival has `preempt`


@dataclass(frozen=True)
class RunMetrics:
    """The metrics that the verifier computes, over the arrivals after the warm-up.

    Attributes:
        preempted: How often a running slice or flow was displaced by a request of higher priority. This
            metric and the next are None if no arrival has `preempt`.
        lost_to_preemption: How many of those could not be placed again.
    """

    preempted: int | None = field(default=None, kw_only=True)
    lost_to_preemption: int | None = field(default=None, kw_only=True)

    holds = True  # a run that fails verification raises an error instead

    @classmethod
    def from_run(cls, run: Self) -> Self:
        """Return only the metrics of `run`, which is an instance of a subclass."""
        return cls(**{metric.name: getattr(run, metric.name) for metric in fields(cls)})

    def summary(self) -> Record:
        """Return the metrics under their keys in summary.json."""
        omitted_names = PREEMPTION_METRICS if self.preempted is None else ()
        return {name: value for name, value in vars(self).items() if name not in omitted_names}

    def list_preemption_rows(self) -> list[tuple[str, str]]:
        """Return a row of a label and a formatted value if anything was pre-empted, or else none."""
        if not self.preempted:
            return []
        return [
            ("pre-empted", f"{self.preempted:,}, of which {self.lost_to_preemption:,} could not be restored")
        ]


@dataclass(frozen=True)
class Run:
    """How a simulation was configured, and what it recorded besides its metrics.

    Attributes:
        solver: The name of the solver.
        settings: All its settings, defaults included.
        seed: The seed of the solver and of generated traffic.
        warmup: The number of initial arrivals that the metrics leave out.
        cpu_seconds: The CPU time of the entire run.
        solver_cpu_seconds: The CPU time of deciding, committing and learning, without compilation.
        topology: The network, with the capacities that were used.
        events: The failures and recoveries with their outcomes, as in events.jsonl.
        event_positions: For each event, the number of arrivals before it.
        link_load: The utilisation of each link, as a mean over time.
    """

    solver: str
    settings: Record
    seed: int
    warmup: int
    cpu_seconds: float
    solver_cpu_seconds: float
    topology: Topology = field(repr=False)
    events: list[Record] = field(repr=False)
    event_positions: list[int] = field(repr=False)
    link_load: FloatArray = field(repr=False)

    def list_late_failure_notes(self, measured_count: int) -> tuple[str, ...]:
        """Return a note if a failure came after the last of the `measured_count` arrivals, or else none."""
        for event, position in zip(self.events, self.event_positions, strict=True):
            if event["action"] == "fail" and position == self.warmup + measured_count:
                time = f"{event['time']:,.10g}"
                return (f"nothing arrives after the failure at {time}, so it turns nothing away",)
        return ()

    def describe_configuration(self) -> Record:
        """Return the keys of summary.json that say how the run was made."""
        configuration = {name: getattr(self, name) for name in (*_METADATA_KEYS, "warmup")}
        return configuration | {"events": len(self.events)}


def read_run_metadata(summary: Mapping[str, Any]) -> Record:
    """Return the fields of a `Run` that a replay cannot recompute, and takes from the saved `summary`."""
    for key in _METADATA_KEYS:
        if key not in summary:
            raise VerificationError(f'summary.json has no key "{key}"; restore the file, or repeat the run')
    return {key: summary[key] for key in _METADATA_KEYS}


def validate_counts(count: int | None, warmup: int | None) -> None:
    """Raise InputError unless `count` is at least 1 and `warmup` at least 0. Either may be None."""
    if count is not None and count < 1:
        raise InputError(f"count must be at least 1, got {count}")
    if warmup is not None and warmup < 0:
        raise InputError(f"warmup must be at least 0, got {warmup}")


def require_arrivals(arrival_count: int, warmup: int, plural_noun: str) -> None:
    """Raise InputError unless something arrived after the warm-up. `plural_noun` is "flows", for example."""
    if not arrival_count:
        raise InputError(f"there are no {plural_noun}; give at least one")
    if arrival_count <= warmup:
        raise InputError(
            f"all {arrival_count:,} {plural_noun} fall in the warm-up of {warmup:,}; "
            "give more, or lower --warmup"
        )
