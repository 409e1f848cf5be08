"""The result of a placement run, and the compact collections that hold its per-request records."""

from array import array
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

import numpy as np

from slicewave.core.text_format import format_count
from slicewave.grooming.problem import Problem
from slicewave.jit import Float32Array, FloatArray
from slicewave.network.events import Record as Record
from slicewave.simulation.optical_snapshot import OpticalSnapshot
from slicewave.simulation.record_log import RecordLog
from slicewave.simulation.result import Run, RunMetrics

OUTCOME_COLUMNS = (
    "id",
    "arrival",
    "lifetime",
    "class",
    "revenue",
    "cost",
    "latency_ms",
    "outcome",
    "cause",
    "replaces",
    "dropped_at",
)
_DECISION_KEYS = frozenset(
    ["id", "accepted", "hosts", "paths", "reason", "cause", "proven", "impossible", "replaces"]
)
_OPTICAL_METRICS = (
    "lightpaths",
    "mean_lightpaths",
    "transceivers",
    "transceiver_cost",
    "wavelength_links",
    "spectrum_utilisation",
    "mean_chain",
    "dropped_flows",
)


class OutcomeTable(RecordLog):
    """The rows of outcomes.csv. A row is appended on arrival, and marked if its slice is lost."""

    def __init__(self) -> None:
        super().__init__()
        self._drops: dict[str, Record] = {}  # request id -> the cells that the drop changes

    def mark_dropped(self, id: str | int, time: float, cause: str | None) -> None:
        """Record that a failure at `time` dropped request `id`, and the `cause` of its failed restoration."""
        self._drops[str(id)] = {"outcome": "dropped", "cause": cause, "dropped_at": time}

    def mark_preempted(self, id: str | int, time: float) -> None:
        """Record that request `id` was pre-empted at `time`, and could not be placed again."""
        self._drops[str(id)] = {"outcome": "preempted", "dropped_at": time}

    def _parse_line(self, line: bytes) -> Record:
        row = super()._parse_line(line)
        return row | self._drops.get(str(row["id"]), {})


class PlacementHistory:
    """A few numbers for each request: whether it was accepted, its R2C, and the solver's numeric details.

    The first two are NaN for a request that the metrics do not count as a slice, such as a resize.
    """

    def __init__(self) -> None:
        self._accepted = array("f")
        self._r2c = array("f")
        self._details: dict[str, array[float]] = {}

    def append(self, decision: Record, r2c: float) -> None:
        """Add a request. The numeric keys of `decision` that are not standard are the solver's details."""
        if not _DECISION_KEYS.issuperset(decision):
            for key, value in decision.items():
                if key not in _DECISION_KEYS and isinstance(value, int | float):
                    self._get_padded_column(key).append(value)
        self._accepted.append(decision["accepted"])
        self._r2c.append(r2c)

    def add_detail(self, name: str, value: float) -> None:
        """Set the series `name` for the request that is appended next."""
        self._get_padded_column(name).append(value)

    def exclude(self, index: int) -> None:
        """Leave the request with this arrival `index` out of the means of acceptance and R2C."""
        self._accepted[index] = np.nan
        self._r2c[index] = np.nan

    def columns(self) -> dict[str, Float32Array]:
        """Return each series by name. A detail is NaN where the solver did not report it."""
        details = {key: self._get_padded_column(key) for key in self._details}
        columns = details | {"accepted": self._accepted, "r2c": self._r2c}
        return {key: np.frombuffer(column, np.float32) for key, column in columns.items()}

    def _get_padded_column(self, key: str) -> "array[float]":
        column = self._details.setdefault(key, array("f"))
        column.extend([np.nan] * (len(self._r2c) - len(column)))
        return column


@dataclass(frozen=True)
class PlacementMetrics(RunMetrics):
    """The metrics of a verified placement run, over the requests after the warm-up.

    Resize requests count only in the three resize metrics, and in the metrics that are weighted by time.

    Attributes:
        requests: The number of slices that were requested.
        accepted: The number of those that were accepted.
        dropped: The number of accepted slices that were lost to a failure.
        resize_requests: The number of requests to resize a running slice.
        resized: The number of those that were accepted.
        resize_revenue: Their net change of revenue.
        moved: How often a running slice was migrated to admit another.
        revenue: The total revenue of the accepted slices.
        cost: Their total cost.
        acceptance: The acceptance ratio.
        mean_r2c: The mean of each request's revenue-to-cost ratio, which is 0 if it is rejected.
        r2c: `revenue` divided by `cost`.
        lifetime_r2c: `r2c` with each slice weighted by the time that it ran. None if one has no lifetime.
        revenue_share: The earned fraction of the offered revenue × lifetime. None in the same case.
        rejections: The number of rejections by cause, and by what is proven about them.
        classes: The same metrics for each class of request.
        lightpaths: The highest number of lightpaths at one time, existing ones included. This metric and the
            following ones are None on links.
        mean_lightpaths: Their number, as a mean over time.
        transceivers: The transceivers to install: the sum over nodes of the most that each used at one time.
        transceiver_cost: The highest cost of the new lightpaths at one time. None if modes have no costs.
        wavelength_links: The highest number of occupied slots at one time, summed over all fibres.
        spectrum_utilisation: The fraction of all slots that are occupied, as a mean over time.
        mean_chain: The mean number of lightpaths of an accepted virtual link between two nodes.
        dropped_flows: The number of the existing plan's flows that were lost to failures or pre-emption.
    """

    requests: int
    accepted: int
    dropped: int
    resize_requests: int
    resized: int
    resize_revenue: float
    moved: int
    revenue: float
    cost: float
    acceptance: float
    mean_r2c: float
    r2c: float
    lifetime_r2c: float | None
    revenue_share: float | None
    rejections: dict[str, int]
    classes: dict[str, Record]
    _: KW_ONLY
    lightpaths: int | None = None
    mean_lightpaths: float | None = None
    transceivers: int | None = None
    transceiver_cost: float | None = None
    wavelength_links: int | None = None
    spectrum_utilisation: float | None = None
    mean_chain: float | None = None
    dropped_flows: int | None = None

    @property
    def transport(self) -> Literal["links", "lightpaths"]:
        """What carries the virtual links."""
        return "links" if self.lightpaths is None else "lightpaths"

    def summary(self) -> Record:
        """Return the metrics under their keys in summary.json. On links, the optical ones are omitted."""
        omitted_names = _OPTICAL_METRICS if self.transport == "links" else ()
        return {name: value for name, value in super().summary().items() if name not in omitted_names}

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics as rows of a label and a formatted value."""
        rows = [("requests", f"{self.requests:,}")]
        for name in ("acceptance", "mean_r2c", "r2c", "lifetime_r2c", "revenue_share"):
            if (value := getattr(self, name)) is not None:
                rows.append((name, f"{value:.4f}"))
        rows += [("revenue", f"{self.revenue:,.2f}"), ("cost", f"{self.cost:,.2f}")]
        counts = {"dropped by failures": self.dropped, "migrated to admit others": self.moved}
        rows += [(name, f"{count:,}") for name, count in counts.items() if count]
        rows += self.list_preemption_rows()
        if self.resize_requests:
            rows.append(("resized", f"{self.resized:,} of {self.resize_requests:,} resize requests"))
            rows.append(("resize_revenue", f"{self.resize_revenue:+,.2f}"))
        if self.transport == "lightpaths":
            rows += self._list_optical_rows()
        rows += self._list_rejection_rows()
        for name, metrics in self.classes.items():
            accepted = f"{metrics['acceptance']:.4f} of {metrics['requests']:,} accepted"
            rows.append((f"class {name}", f"{accepted}, r2c {metrics['r2c']:.4f}"))
        return rows

    def _list_optical_rows(self) -> list[tuple[str, str]]:
        rows = [
            ("lightpaths", f"{self.lightpaths:,} at most, {self.mean_lightpaths:,.1f} on average"),
            ("transceivers", f"{self.transceivers:,}, for the peak of each node"),
        ]
        if self.transceiver_cost is not None:
            rows.append(("transceiver cost", f"{self.transceiver_cost:,.2f} at most, for new lightpaths"))
        wavelength_links = format_count(self.wavelength_links or 0, "wavelength-link")
        rows.append(("spectrum", f"{self.spectrum_utilisation:.1%} on average, {wavelength_links} at most"))
        if self.mean_chain is not None:
            rows.append(("lightpaths per virtual link", f"{self.mean_chain:.2f}"))
        if self.dropped_flows:
            rows.append(("existing flows dropped", f"{self.dropped_flows:,}"))
        return rows

    def _list_rejection_rows(self) -> list[tuple[str, str]]:
        return [(f"rejected: {cause}", f"{count:,}") for cause, count in self.rejections.items()]


@dataclass(frozen=True)
class PlacementRun(Run, PlacementMetrics):
    """The result of `place`.

    Attributes:
        max_moves: How many running slices could be migrated to admit one request.
        decisions: One record per request, as in decisions.jsonl.
        table: One flat row per request, as in outcomes.csv.
        signoff: The latency, margin and shared risks of each placement, as in signoff.csv.
        history: Per request, warm-up included: "accepted", "r2c", each number that the solver reports, and
            on lightpaths the number of "lightpaths" after its decision.
        node_load: The CPU utilisation of each node, as a mean over time.
        resource_load: The same for each node resource, by name.
        cpu_utilisation: The utilisation of all CPU together, as a mean over time.
        bandwidth_utilisation: The same for all link bandwidth. On lightpaths, this and `link_load` are the
            utilisation of the spectrum.
        notes: Remarks on the input, such as the request fields that were not used.
        flow_solver: The name of the solver that routed the virtual links on lightpaths, if one was given.
        optical_problem: On lightpaths: the rules, the periods, and the existing plan with its flows.
        optical_snapshot: On lightpaths: the optical layer after the last arrival.
        node_transceivers: On lightpaths: the most transceivers that each node id used at one time.
        bound: An upper bound on the `revenue` of any solver on the same requests, if it was requested.
        revenue_share_bound: The same for `revenue_share`. It is None for an offline run, and for a trace with
            resizes or with a request that has no lifetime.
    """

    max_moves: int
    decisions: Sequence[Record] = field(repr=False)
    table: Sequence[Record] = field(repr=False)
    signoff: Sequence[Record] = field(repr=False)
    history: dict[str, Float32Array] = field(repr=False)
    node_load: FloatArray = field(repr=False)
    resource_load: dict[str, FloatArray] = field(repr=False)
    cpu_utilisation: float
    bandwidth_utilisation: float
    notes: tuple[str, ...] = ()
    flow_solver: str | None = None
    optical_problem: Problem | None = field(default=None, repr=False)
    optical_snapshot: OpticalSnapshot | None = field(default=None, repr=False)
    node_transceivers: dict[str, int] = field(default_factory=dict, repr=False)
    bound: float | None = None
    revenue_share_bound: float | None = None

    @property
    def gap(self) -> float | None:
        """The fraction of `bound` by which the revenue may fall short of the optimum."""
        return None if self.bound is None else _compute_gap(self.revenue, self.bound)

    def list_bound_rows(self) -> list[tuple[str, str]]:
        """Return a row of a label and a formatted value for each upper bound, with its gap."""
        rows = []
        bounds = [("revenue", self.bound, ",.2f"), ("revenue_share", self.revenue_share_bound, ".4f")]
        for metric, bound, number_format in bounds:
            if bound is not None:
                gap = _compute_gap(getattr(self, metric), bound)
                verdict = f"gap {gap:.2%}" if gap else f"the {metric} is optimal"
                rows.append((f"bound on {metric}", f"{bound:{number_format}} ({verdict})"))
        return rows

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics as rows, with any bounds, and the progress of an agent that learned."""
        rows = [*super().rows(), *self.list_bound_rows()]
        r2c = self.history["r2c"][np.isfinite(self.history["r2c"])]
        tenth = len(r2c) // 10
        if self.settings.get("frozen", True) or not tenth:
            return rows
        progress = f"{r2c[:tenth].mean():.4f} in the first tenth, {r2c[-tenth:].mean():.4f} in the last"
        return [*rows, ("learning: mean_r2c", progress)]

    def summary(self) -> Record:
        """Return the metrics and the configuration, as in summary.json."""
        metrics = PlacementMetrics.from_run(self).summary()
        summary = metrics | self.describe_configuration()
        summary |= {"max_moves": self.max_moves, "transport": self.transport}
        if self.bound is not None:
            summary |= {"bound": self.bound, "gap": self.gap}
        if self.revenue_share_bound is not None:
            summary["revenue_share_bound"] = self.revenue_share_bound
        if self.optical_problem is not None:
            summary["flow_solver"] = self.flow_solver
            summary["rules"] = self.optical_problem.rules.to_stored()
            summary["periods"] = self.optical_problem.periods
        return summary


def _compute_gap(value: float, bound: float) -> float:
    return max(1 - value / bound, 0.0) if bound else 0.0
