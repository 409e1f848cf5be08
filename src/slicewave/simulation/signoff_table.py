"""The sign-off table: each placement's latencies against their budgets, its shared risks, and its end."""

import math
from array import array
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.placement.verification.decision_checker import (
    DecisionChecker,
    compute_processing_time,
    list_chain_paths,
)
from slicewave.quantities import UNIT, units_down
from slicewave.simulation.record_log import RecordLog
from slicewave.simulation.slice_risks import RiskFinder
from slicewave.simulation.slice_timeline import PlacementInterval

SIGNOFF_COLUMNS = (
    "id",
    "class",
    "kind",
    "functions",
    "hosts",
    "latency_ms",
    "working_latency_ms",
    "budget_ms",
    "margin_ms",
    "protected",
    "shared_risk_count",
    "shared_risks",
    "start",
    "end",
    "end_reason",
    "end_trigger",
)
_MAX_RISKS_IN_CELL = 100  # keeps a cell within the 32,767 characters that a spreadsheet allows


class _Subject(NamedTuple):
    """What one row describes."""

    kind: str  # "chain", "link", or "unbounded" for the virtual links and functions that no bound covers
    function_ids: Sequence[str]
    paths: list[Record]
    budget_ms: float | None = None
    processing_time: int = 0  # in units


class SignoffTable(RecordLog):
    """The rows of signoff.csv, by order of arrival and then of time. It is complete after `sort_rows`.

    It stores what each row describes, and computes the row when it is read, since many callers read none.

    Args:
        topology: The network.
        checker: The verifier's checker, which computes latencies.
        has_site_risks: Whether the failure of a site counts as a risk.
    """

    def __init__(self, topology: Topology, checker: DecisionChecker, has_site_risks: bool) -> None:
        super().__init__()
        self._checker = checker
        self._risk_finder = RiskFinder(topology, has_site_risks)
        self._get_risk_name = cache(self._risk_finder.get_name)
        self._get_node_name = cache(topology.get_node_name)
        self._has_site_risks = has_site_risks
        self._arrival_numbers = array("q")  # of each row, in the order of `append`

    def add_intervals(self, intervals: Sequence[PlacementInterval]) -> None:
        """Append the rows of all the placements of one request."""
        for interval in intervals:
            for subject in _list_subjects(interval):
                self.append(_build_stored_record(interval, subject))
                self._arrival_numbers.append(interval.number)

    def sort_rows(self) -> None:
        """Sort the rows, which were appended as their requests ended."""
        self._reorder(np.argsort(self._arrival_numbers, kind="stable"))
        self._arrival_numbers = array("q")

    def _parse_line(self, line: bytes) -> Record:
        record = super()._parse_line(line)
        subject = _Subject(*record["subject"])
        checker = self._checker
        paths = subject.paths
        # The links of a chain are in series. Unbounded links are unrelated, so the slowest one counts.
        combine = max if subject.kind == "unbounded" and paths else sum
        working_latency = combine(map(checker.compute_latency, paths)) + subject.processing_time
        latency = working_latency
        protected_paths = [path for path in paths if path.get("backup_links") is not None]
        protected = "no"
        if protected_paths:
            latency = combine(map(checker.compute_worst_latency, paths)) + subject.processing_time
            protected = "yes" if len(protected_paths) == len(paths) else "partly"
        budget_ms = subject.budget_ms
        hosts = [record["hosts"][id] for id in subject.function_ids]
        separator = ", " if subject.kind == "unbounded" else " > "
        risk_names = self._list_risk_names(paths, hosts)
        return {
            "id": record["id"],
            "class": record["class"],
            "kind": subject.kind,
            "functions": separator.join(subject.function_ids),
            "hosts": separator.join(map(self._get_node_name, hosts)),
            "latency_ms": _convert_to_ms(latency),
            "working_latency_ms": _convert_to_ms(working_latency),
            "budget_ms": budget_ms,
            "margin_ms": None
            if budget_ms is None
            else _convert_to_ms(max(units_down(budget_ms) - latency, 0)),
            "protected": protected,
            "shared_risk_count": len(risk_names),
            "shared_risks": _join_risk_names(risk_names),
            **record["interval"],
        }

    def _list_risk_names(self, paths: list[Record], hosts: list[str]) -> list[str]:
        """Return the risks that no backup of `paths` covers, SRLGs first. The `hosts` are not listed."""
        risks = self._risk_finder.collect_shared_risks(paths)
        if self._has_site_risks:
            risks -= {("site", host) for host in hosts}
        return list(map(self._get_risk_name, sorted(risks)))


def _build_stored_record(interval: PlacementInterval, subject: _Subject) -> Record:
    """Return the JSON record from which `SignoffTable` computes the row of `subject`."""
    return {
        "id": interval.request.id,
        "class": interval.service_class,
        "subject": tuple(subject),
        "hosts": interval.decision["hosts"],
        "interval": {
            "start": interval.start,
            "end": interval.end,
            "end_reason": interval.end_reason,
            "end_trigger": interval.end_trigger,
        },
    }


def _list_subjects(interval: PlacementInterval) -> list[_Subject]:
    """Return each chain and each bounded link of a placement, and then whatever else it has."""
    request = interval.request
    paths = interval.decision["paths"]
    subjects = []
    for chain in request.chains:
        chain_paths = list_chain_paths(chain, paths)
        processing_time = compute_processing_time(chain, request)
        subjects.append(_Subject("chain", chain.through, chain_paths, chain.max_latency_ms, processing_time))
    for link, path in zip(request.links, paths, strict=True):
        if link.max_latency_ms is not None:
            subjects.append(_Subject("link", (link.source, link.target), [path], link.max_latency_ms))

    function_ids = [function.id for function in request.functions]
    if subjects:
        # Paths are compared by identity, since parallel virtual links can have equal entries.
        bounded_paths = {id(path) for subject in subjects for path in subject.paths}
        paths = [path for path in paths if id(path) not in bounded_paths]
        bounded_functions = {function_id for subject in subjects for function_id in subject.function_ids}
        bounded_functions -= {path[end] for path in paths for end in ("source", "target")}
        function_ids = [function_id for function_id in function_ids if function_id not in bounded_functions]
    if function_ids:
        subjects.append(_Subject("unbounded", function_ids, paths))
    return subjects


def _convert_to_ms(latency: float) -> float | None:
    return round(latency / UNIT, 6) if latency < math.inf else None


def _join_risk_names(names: list[str]) -> str:
    text = "; ".join(names[:_MAX_RISKS_IN_CELL])
    if len(names) <= _MAX_RISKS_IN_CELL:
        return text
    return f"{text}; and {len(names) - _MAX_RISKS_IN_CELL:,} more"
