"""A run's metrics over time, averaged over blocks of requests so that a run of any length fits a chart."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slicewave.jit import Float32Array, FloatArray, IntArray
from slicewave.network.topology import Topology

_DEFAULT_BLOCK_SIZE = 100  # requests, as in the figures of the DQMC paper
_MIN_BLOCK_COUNT = 10
_MAX_BLOCK_COUNT = 10_000


class BlockSeries(NamedTuple):
    """Means over consecutive blocks of requests.

    Attributes:
        size: The number of requests per block. The last block may be shorter.
        requests: The total number of requests.
        means: The mean of each block, by the name of the metric that is the same mean over the entire run.
            It is NaN for a block without values.
    """

    size: int
    requests: int
    means: Mapping[str, FloatArray]

    @property
    def ends(self) -> FloatArray:
        """The number of requests that have arrived at the end of each block."""
        ends = np.arange(self.size, self.requests + self.size, self.size)
        return np.minimum(ends, self.requests).astype(np.float64)

    def compute_mean(self, metric: str, start: int, end: int) -> float | None:
        """Return the mean of `metric` over the requests from `start` until `end`, or None without values.

        Each request counts with the mean of its block.
        """
        if metric not in self.means:
            return None
        block_means = self.means[metric]
        weights = np.diff(np.clip(self.ends, start, end), prepend=start)
        is_included = (weights > 0) & np.isfinite(block_means)
        if not is_included.any():
            return None
        return float(np.average(block_means[is_included], weights=weights[is_included]))


class EventMark(NamedTuple):
    """An event on a chart's axis of requests."""

    request: int  # the number of requests that had arrived before it
    label: str


def format_event_label(event: Mapping[str, Any], topology: Topology) -> str:
    """Return a label such as "Paris fails" for an event record, which names its node or link by id."""
    if event.get("node") is None:
        return f"link {topology.get_link_name(event['link'])} {event['action']}s"
    name = topology.get_node_name(event["node"])
    subject = f"node {name}" if name.isdigit() else name
    return f"{subject} {event['action']}s"


def get_metric_name(column: str) -> str:
    """Return the name of the metric that is the mean of `column` in a run's history."""
    return "acceptance" if column == "accepted" else f"mean_{column}"


def average_in_blocks(history: Mapping[str, Float32Array]) -> BlockSeries:
    """Return the block means of each column of a placement run's `history`, ignoring NaN values."""
    request_count = len(history["accepted"])
    block_size = _DEFAULT_BLOCK_SIZE
    while block_size > 1 and request_count < _MIN_BLOCK_COUNT * block_size:
        block_size //= 10
    while request_count > _MAX_BLOCK_COUNT * block_size:
        block_size *= 10
    block_starts = np.arange(0, request_count, block_size)
    means = {}
    for column, values in history.items():
        is_finite = np.isfinite(values)
        sums = np.add.reduceat(np.where(is_finite, values, 0), block_starts, dtype=np.float64)
        counts = np.add.reduceat(is_finite, block_starts, dtype=np.float64)
        means[get_metric_name(column)] = sums / np.where(counts, counts, np.nan)
    return BlockSeries(block_size, request_count, means)


def compute_moving_mean(values: FloatArray, radii: IntArray) -> FloatArray:
    """Return the mean of each `values[i]` and up to `radii[i]` values on each side, ignoring NaN values."""
    is_finite = np.isfinite(values)
    indices = np.arange(len(values))
    starts = np.maximum(indices - radii, 0)
    ends = np.minimum(indices + radii + 1, len(values))
    prefix_sums = np.concatenate([[0], np.cumsum(np.where(is_finite, values, 0))])
    prefix_counts = np.concatenate([[0], np.cumsum(is_finite)])
    counts = prefix_counts[ends] - prefix_counts[starts]
    return (prefix_sums[ends] - prefix_sums[starts]) / np.where(counts, counts, np.nan)
