"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood, 2014), with its state in a one-word array.

Passing a NumPy Generator to compiled code costs 10 µs per call, which is more than many decisions take.
"""

import math
import zlib

import numpy as np

from slicewave.jit import WordArray, inline

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15  # SplitMix64's increment: 2 ** 64 divided by the golden ratio
_DRAWS_BETWEEN_SEEDS = 0xD1342543DE82EF95  # any large odd number


def derive_seed(seed: int, purpose: object) -> int:
    """Return a separate seed for `purpose`, such as a label or a request id, the same in every process."""
    return (seed * _GOLDEN_GAMMA + zlib.crc32(str(purpose).encode())) % 2**63


def derive_rng_state(seed: int, purpose: object) -> int:
    """Return the initial state of a kernel's generator for `seed` and `purpose`.

    The results of `derive_seed` for consecutive seeds differ by SplitMix64's increment. As states, they would
    give the same sequence, shifted by one draw.
    """
    return derive_seed(seed * _DRAWS_BETWEEN_SEEDS, purpose)


def create_rng_state(seed: int = 0) -> WordArray:
    """Return the state of a generator. A kernel reseeds it with `rng_state[0] = seed`."""
    return np.array([seed], np.uint64)


@inline
def draw_uniform(rng_state: WordArray) -> float:
    """Return a uniform random number in [0, 1)."""
    rng_state[0] += np.uint64(_GOLDEN_GAMMA)
    bits = rng_state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inline
def draw_integer(rng_state: WordArray, bound: int) -> int:
    """Return a uniform random integer from 0 to `bound` - 1."""
    return int(draw_uniform(rng_state) * bound)


@inline
def draw_normal(rng_state: WordArray) -> float:
    """Return a standard normal random number, by the Box-Muller transform."""
    radius = math.sqrt(-2.0 * math.log(1.0 - draw_uniform(rng_state)))
    return radius * math.cos(2.0 * math.pi * draw_uniform(rng_state))
