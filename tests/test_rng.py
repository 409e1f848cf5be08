"""The random numbers of kernels."""

import numpy as np
import pytest

from slicewave.jit.rng import create_rng_state, derive_rng_state, draw_uniform


def draw_sequence(state, count):
    rng_state = create_rng_state(state)
    with np.errstate(over="ignore"):  # uncompiled, NumPy warns of the intended wraparound
        return [draw_uniform(rng_state) for _ in range(count)]


def test_first_draw_matches_published_splitmix64_output():
    assert draw_sequence(0, 1) == [pytest.approx(0xE220A8397B1DCDAF / 2**64, abs=2**-53)]


def test_sequences_of_consecutive_seeds_do_not_overlap():
    draws = [draw for seed in range(20) for draw in draw_sequence(derive_rng_state(seed, "planner"), 50)]
    assert len(set(draws)) == 20 * 50
