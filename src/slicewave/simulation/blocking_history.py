"""Blocking over the course of a routing run, in constant memory, with batch-means confidence intervals."""

import math

import numpy as np

from slicewave.jit import BoolArray, FloatArray

_MAX_WINDOWS = 512
_BATCH_COUNT = 20  # more batches narrow the t-quantile, but shorter ones are more correlated
_COLUMNS = ("flows", "blocked", "gbps", "blocked_gbps", "time")


class BlockingHistory:
    """Sums over consecutive windows of arrivals. The windows double in size whenever there are too many."""

    def __init__(self) -> None:
        self._sums = np.zeros((len(_COLUMNS), _MAX_WINDOWS))
        self._window_size = 1
        self._flow_count = 0

    def add_flows(self, arrival_times: FloatArray, peak_gbps: FloatArray, is_blocked: BoolArray) -> None:
        """Append flows, in order of arrival."""
        new_flow_count = self._flow_count + len(arrival_times)
        while new_flow_count > _MAX_WINDOWS * self._window_size:
            merged = self._sums[:, ::2] + self._sums[:, 1::2]
            self._sums = np.hstack([merged, np.zeros_like(merged)])
            self._window_size *= 2
        windows = np.arange(self._flow_count, new_flow_count) // self._window_size
        weights_by_column = (None, is_blocked, peak_gbps, peak_gbps * is_blocked, arrival_times)
        for sums, weights in zip(self._sums, weights_by_column, strict=True):
            sums += np.bincount(windows, weights, _MAX_WINDOWS)
        self._flow_count = new_flow_count

    def get_columns(self) -> dict[str, FloatArray]:
        """Return the sums of each window, and under "time" its mean time of arrival."""
        window_count = math.ceil(self._flow_count / self._window_size)
        columns = dict(zip(_COLUMNS, self._sums[:, :window_count].copy(), strict=True))
        return columns | {"time": columns["time"] / columns["flows"]}

    def get_totals(self) -> tuple[int, int]:
        """Return the number of flows, and the number of those that were blocked."""
        return self._flow_count, int(self._sums[_COLUMNS.index("blocked")].sum())

    def compute_ratio_with_interval(
        self, numerator_column: str, denominator_column: str
    ) -> tuple[float, tuple[float, float]]:
        """Return the ratio of two columns' totals, and its 95% confidence interval.

        Blocking comes in bursts, so the flows are not independent samples. The variance between batches gives
        an effective sample size, and the interval is Wilson's for that size, which is valid at zero blocking.
        """
        from scipy.special import stdtrit  # slow to import

        columns = self.get_columns()
        batch_count = min(_BATCH_COUNT, len(columns[denominator_column]))
        numerators = _sum_batches(columns[numerator_column], batch_count)
        denominators = _sum_batches(columns[denominator_column], batch_count)
        ratio = float(numerators.sum() / denominators.sum()) if denominators.any() else 0.0
        sample_size = float(self._flow_count)
        squared_residuals = ((numerators - ratio * denominators) ** 2).sum()
        if batch_count > 1 and squared_residuals:
            effective_size = float(ratio * (1 - ratio) * denominators.sum() ** 2 / squared_residuals)
            sample_size = min(sample_size, effective_size * (1 - 1 / batch_count))
        t_quantile = float(stdtrit(max(batch_count - 1, 1), 0.975))
        return ratio, _compute_wilson_interval(ratio, sample_size, t_quantile)


def format_ratio_with_interval(ratio: float, interval: tuple[float, float]) -> str:
    """Return a result of `BlockingHistory.compute_ratio_with_interval` as percentages."""
    low, high = interval
    return f"{ratio:.3%} (95%: {low:.3%} to {high:.3%})"


def _sum_batches(window_sums: FloatArray, batch_count: int) -> FloatArray:
    return np.array([sum(batch) for batch in np.array_split(window_sums, batch_count)])


def _compute_wilson_interval(ratio: float, sample_size: float, quantile: float) -> tuple[float, float]:
    shrinkage = quantile**2 / max(sample_size, 1e-9)
    centre = ratio + shrinkage / 2
    half_width = math.sqrt(max(shrinkage * ratio * (1 - ratio), 0) + shrinkage**2 / 4)
    return max((centre - half_width) / (1 + shrinkage), 0.0), min(
        (centre + half_width) / (1 + shrinkage), 1.0
    )
