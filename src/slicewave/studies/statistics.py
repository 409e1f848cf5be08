"""Means with confidence intervals, paired differences, and the convergence of a learning agent."""

import math
import operator
from collections.abc import Iterable, Mapping
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from slicewave.report.series import BlockSeries
from slicewave.studies.spec import Claim

CONFIDENCE = 0.95
CONVERGENCE_WINDOW = 1_000  # requests
_FINAL_FRACTION = 0.2  # of a run, whose mean is the level that the agent converges to
_R2C_TOLERANCE = 0.02  # as a fraction of the final level
_ROLLOUT_TOLERANCE = 0.2  # likewise, and at least one rollout
_COMPARISONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}

BySeed = Mapping[int, float]


class Estimate(NamedTuple):
    """A mean over seeds.

    Attributes:
        mean: The sample mean.
        margin: Half the width of its 95% confidence interval by Student's t, or None for a single seed.
        seeds: The sample size.
    """

    mean: float
    margin: float | None
    seeds: int

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval, or None for a single seed."""
        return None if self.margin is None else (self.mean - self.margin, self.mean + self.margin)


def estimate_mean(values: Iterable[float]) -> Estimate | None:
    """Return the mean of `values` with its confidence interval, or None if there are no values."""
    sample = list(values)
    if len(sample) < 2:
        return Estimate(float(sample[0]), None, 1) if sample else None
    quantile = float(stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2))
    return Estimate(fmean(sample), quantile * stdev(sample) / math.sqrt(len(sample)), len(sample))


def estimate_difference(values: BySeed, baseline: BySeed) -> Estimate | None:
    """Return the mean of `values` − `baseline` over shared seeds. Pairing removes variance between traces."""
    return estimate_mean(values[seed] - baseline[seed] for seed in values if seed in baseline)


def estimate_saving(values: BySeed, baseline: BySeed) -> Estimate | None:
    """Return the mean percentage by which `values` is below `baseline`, over seeds where that is not 0."""
    return estimate_mean(100 * (1 - values[seed] / baseline[seed]) for seed in values if baseline.get(seed))


def judge_claim(claim: Claim, estimate: Estimate | None) -> str:
    """Return the verdict on `claim`. It is "yes" or "no" only if the whole confidence interval agrees."""
    if estimate is None:
        return "not measured"
    interval = estimate.interval or (-math.inf, math.inf)
    # For each threshold, whether each endpoint of the interval satisfies it.
    outcomes = [
        [_COMPARISONS[sign](endpoint, threshold) for endpoint in interval]
        for sign, threshold in claim.list_thresholds()
    ]
    if not outcomes:
        return ""
    if all(map(all, outcomes)):
        return "yes"
    return "undecided" if all(map(any, outcomes)) else "no"


def find_convergence_point(history: BlockSeries) -> int:
    """Return the first request count at which the latest 1,000 requests match the last fifth of the run.

    They match if their mean R2C is at most 2% lower, and their mean rollout count is at most 20% or one
    rollout higher. A run that never converges gives its total request count.
    """
    final_block_count = max(round(_FINAL_FRACTION * len(history.ends)), 1)
    window = min(max(CONVERGENCE_WINDOW // history.size, 1), final_block_count)  # in blocks
    is_converged = np.ones(len(history.ends) - window + 1, np.bool_)
    for metric in history.means.keys() & {"mean_r2c", "mean_rollouts"}:
        values = history.means[metric]
        is_known = np.isfinite(values)  # a block that contains only resizes has no R2C
        if not is_known.any():
            continue
        values = np.interp(history.ends, history.ends[is_known], values[is_known])
        moving_means = np.convolve(values, np.ones(window) / window, "valid")
        final_mean = values[-final_block_count:].mean()
        if metric == "mean_r2c":
            is_converged &= moving_means >= (1 - _R2C_TOLERANCE) * final_mean
        else:
            is_converged &= moving_means <= final_mean + max(_ROLLOUT_TOLERANCE * final_mean, 1)
    if not is_converged.any():
        return history.requests
    return int(history.ends[window - 1 + is_converged.argmax()])
