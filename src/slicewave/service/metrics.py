"""Prometheus metrics. Label values come from fixed sets, so the number of series is bounded."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from slicewave.service.controller import Controller
from slicewave.service.responses import OperationResult
from slicewave.service.write_queue import GroupCommitExecutor

_DURATION_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)


class Metrics(Collector):
    """The metrics of one controller, in a registry of their own."""

    def __init__(self, controller: Controller, executor: GroupCommitExecutor) -> None:
        self._controller = controller
        self._executor = executor
        self._registry = CollectorRegistry()
        durations = Histogram(
            "slicewave_request_seconds",
            "The time from each request to its response.",
            ["method", "route", "status"],
            buckets=_DURATION_BUCKETS_SECONDS,
            registry=self._registry,
        )
        changes = Counter(
            "slicewave_changes",
            "Committed changes and rejections.",
            ["kind", "action"],
            registry=self._registry,
        )
        self._get_duration_histogram = cache(durations.labels)
        self._get_change_counter = cache(changes.labels)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record_request(self, method: str, route: str, status: int, duration_seconds: float) -> None:
        """Record one HTTP request. `route` is the path template, without ids."""
        self._get_duration_histogram(method, route, status).observe(duration_seconds)

    def record_changes(self, result: OperationResult) -> None:
        """Count the committed changes of `result`."""
        for change in result.changes:
            self._get_change_counter(change.kind, change.action).inc()

    def render_text(self) -> bytes:
        """Return all metrics in the Prometheus text format."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics that are read from the controller at each scrape."""
        entries = GaugeMetricFamily("slicewave_entries", "Slices and flows.", labels=["kind", "status"])
        for kind, manager in self._controller.managers.items():
            for status, count in manager.count_by_status().items():
                entries.add_metric([kind, status], count)
        yield entries
        failures = self._controller.state.failures
        failure_count = len(failures.nodes) + len(failures.links)
        yield GaugeMetricFamily("slicewave_failures", "Failed nodes and links.", failure_count)
        yield GaugeMetricFamily("slicewave_drains", "Drained nodes and links.", len(failures.drains))
        executor = self._executor
        yield GaugeMetricFamily("slicewave_waiting", "Requests queued for a decision.", executor.queue_length)
        is_storage_ok = not executor.commit_error
        yield GaugeMetricFamily("slicewave_storage_ok", "0 if the latest commit failed.", is_storage_ok)
        yield CounterMetricFamily("slicewave_commits", "Group commits.", executor.commit_count)
