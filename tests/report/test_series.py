import numpy as np
import pytest

from slicewave.report.series import average_in_blocks, compute_moving_mean


@pytest.mark.parametrize(("requests", "size"), [(7, 1), (250, 10), (1_050, 100), (1_000_001, 1_000)])
def test_block_means_preserve_mean_of_run(requests, size):
    r2c = np.random.default_rng(requests).random(requests, np.float32)
    blocks = average_in_blocks({"accepted": r2c > 0.5, "r2c": r2c})
    assert (blocks.size, blocks.ends[-1]) == (size, requests)
    assert blocks.compute_mean("mean_r2c", 0, requests) == pytest.approx(r2c.mean(dtype=float))
    assert blocks.compute_mean("acceptance", 2 * size, 5 * size) == pytest.approx(
        (r2c[2 * size : 5 * size] > 0.5).mean()
    )


def test_nan_values_are_ignored():
    rollouts = np.array([2, 4, *[np.nan] * 198], np.float32)
    blocks = average_in_blocks({"accepted": np.ones(200, np.float32), "rollouts": rollouts})
    assert (blocks.compute_mean("mean_rollouts", 0, 200), blocks.compute_mean("mean_rollouts", 10, 200)) == (
        3,
        None,
    )
    assert compute_moving_mean(np.array([1, np.nan, 3, 8]), np.ones(4, int)).tolist() == [1, 2, 5.5, 5.5]
