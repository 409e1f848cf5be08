from random import Random

import pytest

from slicewave.control.laws import LAWS, PI, PID, Controller, I, P, Threshold
from slicewave.core.errors import InputError


def collect_levels(law, errors):
    """Return the level after each step, for rewards that are below a reference of 1 by `errors`."""
    levels = []
    for error in errors:
        law.update(1 - error, 1)
        levels.append(law.level)
    return levels


def test_base_controller_ignores_error():
    assert collect_levels(Controller(), [0.5, -0.5]) == [4, 4]


def test_threshold_rises_on_zero_error_and_falls_only_on_negative_window_sum():
    # The sums over three steps: 0, 0.5, 0.25, 0.125, -0.625, -0.25.
    errors = [0, 0.5, -0.25, -0.125, -0.25, 0.125]
    assert collect_levels(Threshold(horizon=2), errors) == [5, 6, 6, 6, 5, 6]


def test_p_follows_latest_error_within_limits():
    assert collect_levels(P(), [0.01, 0.1, -0.2, 0.66]) == pytest.approx([5, 50, 1, 100])


def test_i_integrates_errors_without_windup():
    assert collect_levels(I(), [0.1, -0.05, -0.9, -0.9, 0.2]) == pytest.approx([5, 4.5, 1, 1, 3])


def test_i_accumulates_steps_below_rounding_threshold():
    law = I()
    assert [law.update(0.64, 0.66) for _ in range(4)] == [4, 4, 5, 5]


def test_pi_matches_paper_equation():
    # 4 + 210 × 0.1; + 210 × 0.05 - 200 × 0.1; + 210 × 0 - 200 × 0.05
    assert collect_levels(PI(), [0.1, 0.05, 0]) == pytest.approx([25, 15.5, 5.5])


def test_pid_derivative_term_decays_after_step():
    # After a step of 0.1, the filtered derivative is 0.05, 0.025 and 0.0125; PI alone gives 25, 26 and 27.
    assert collect_levels(PID(gain_d=40, smoothing=0.5), [0.1] * 3) == pytest.approx([27, 27, 27.5])


def test_i_converges_to_budget_that_meets_reference():
    rng = Random(0)
    law = I(gain_i=1)
    rewards = []
    for _ in range(5000):
        rewards.append(max(rng.random() for _ in range(law.budget)))
        law.update(rewards[-1], 0.9)
    assert sum(rewards[1000:]) / 4000 == pytest.approx(0.9, abs=0.002)
    assert law.level == pytest.approx(9, abs=2)  # the best of N uniform draws has the mean N / (N + 1)


@pytest.mark.parametrize("name", LAWS)
def test_law_respects_limits_and_rejects_nan(name):
    rng = Random(1)
    law = LAWS[name](low=2, high=7)
    assert all(2 <= law.update(rng.uniform(-9, 9), 0) <= 7 for _ in range(200))
    with pytest.raises(InputError, match="finite"):
        law.update(float("nan"), 1)


@pytest.mark.parametrize("level", [1, 2.86, 17.5])
def test_fixed_level_equals_mean_budget(level):
    law = LAWS["fixed"](level=level)
    budgets = [law.update(0, 1) for _ in range(100)]
    assert sum(budgets) == pytest.approx(100 * level, abs=1)
    assert max(budgets) - min(budgets) <= 1
