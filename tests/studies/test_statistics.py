import numpy as np
import pytest
from scipy import stats

from slicewave.report.series import BlockSeries
from slicewave.studies.spec import Claim
from slicewave.studies.statistics import (
    Estimate,
    estimate_difference,
    estimate_mean,
    estimate_saving,
    find_convergence_point,
    judge_claim,
)
from slicewave.studies.tables import format_estimate


def test_interval_matches_a_worked_example():
    # The deviation of 1, 2, 3 is 1, and a table gives 4.303 for t with two degrees of freedom.
    assert estimate_mean([1, 2, 3]) == pytest.approx((2, 4.303 / 3**0.5, 3), abs=1e-3)
    assert estimate_mean([7]) == (7, None, 1)
    assert estimate_mean([]) is None


def test_confidence_interval_has_95_percent_coverage():
    samples = np.random.default_rng(0).normal(10, 3, (2000, 4)).tolist()
    covered = [low <= 10 <= high for low, high in (estimate_mean(sample).interval for sample in samples)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_differences_pair_by_seed_as_a_paired_t_test_does():
    values = {3: 5.0, 0: 11.0, 1: 22.5, 9: 99.0}
    baseline = {0: 10.0, 1: 21.0, 3: 4.5, 4: 0.0}
    expected = stats.ttest_rel([11, 22.5, 5], [10, 21, 4.5]).confidence_interval()
    assert estimate_difference(values, baseline).interval == pytest.approx(tuple(expected))
    assert estimate_saving({0: 45, 1: 80}, {0: 50, 1: 100}).mean == pytest.approx(15)


def test_convergence_requires_both_r2c_and_rollouts():
    ends = np.arange(100, 20_001, 100)
    r2c = np.where(ends <= 3000, 0.2, 0.7)
    rollouts = np.where(ends <= 8000, 50.0, 2.0)
    assert find_convergence_point(BlockSeries(100, 20_000, {"mean_r2c": r2c})) == 4000
    assert (
        find_convergence_point(BlockSeries(100, 20_000, {"mean_r2c": r2c, "mean_rollouts": rollouts})) == 9000
    )


def test_blocks_without_value_do_not_prevent_convergence():
    r2c = np.where(np.arange(100, 20_001, 100) <= 3000, 0.2, 0.7)
    r2c[4::5] = np.nan
    assert find_convergence_point(BlockSeries(100, 20_000, {"mean_r2c": r2c})) == 4000


@pytest.mark.parametrize(
    ("mean", "margin", "expected"),
    [
        (5, 1, "yes"),
        (5, 4, "undecided"),
        (5, None, "undecided"),
        (1, 2, "undecided"),
        (1, 0.5, "no"),
        (9, 0, "no"),
    ],
)
def test_verdict_is_decided_only_if_whole_interval_agrees(mean, margin, expected):
    claim = Claim(claim="", scenario="", solver="", metric="", at_least=2, at_most=8)
    assert judge_claim(claim, Estimate(mean, margin, 3)) == expected


def test_strict_threshold_rejects_tie():
    assert judge_claim(Claim(claim="", scenario="", solver="", metric="", above=0), Estimate(0, 0, 3)) == "no"


@pytest.mark.parametrize(
    ("mean", "margin", "text"),
    [
        (0.69312, 0.0124, "0.693 ± 0.012"),
        (-41.26, 2.51, "−41.3 ± 2.5"),
        (7033.3, 990.1, "7,033 ± 990"),
        (32.0, 0.0, "32"),
        (1.0412, 0.0031, "1.041 ± 0.003"),
        (7033.31, 0.24, "7,033.3 ± 0.2"),
        (0.5, 0.0004, "0.5000 ± 0.0004"),
        (2.1e-6, 1.3e-6, "0.0000021 ± 0.0000013"),
        (0.1 + 0.2 - 0.3, 1e-17, "0"),
        (0.00066, 0.00022, "0.00066 ± 0.00022"),
    ],
)
def test_estimate_is_formatted_with_significant_digits(mean, margin, text):
    assert format_estimate(Estimate(mean, margin, 3)) == text
