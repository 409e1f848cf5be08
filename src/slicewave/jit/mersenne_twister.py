"""The sequence of Python's `Random.random` for kernels: MT19937 (Matsumoto and Nishimura, 1998).

Generated placement traces are defined by that sequence. Other kernels use the smaller generator in `rng`.
"""

from random import Random

import numpy as np
from numpy.typing import NDArray

from slicewave.jit import inline, inner

TwisterState = NDArray[np.uint32]  # the words of the generator, and then the index of the next one

_WORD_COUNT = 624
_MIDDLE_OFFSET = 397
_TWIST_MATRIX = 0x9908B0DF


def create_twister_state(seed: str) -> TwisterState:
    """Return the state of `Random(seed)`."""
    _, words, _ = Random(seed).getstate()
    return np.fromiter(words, np.uint32, _WORD_COUNT + 1)


@inner
def draw_twister_uniform(state: TwisterState) -> float:
    """Return a uniform random number in [0, 1), with 53 random bits."""
    high_bits = _draw_word(state) >> 5
    low_bits = _draw_word(state) >> 6
    return ((high_bits << 26) + low_bits) * 2.0**-53


@inline
def _draw_word(state: TwisterState) -> int:
    if state[_WORD_COUNT] == _WORD_COUNT:
        _regenerate_words(state)
    index = np.int64(state[_WORD_COUNT])
    state[_WORD_COUNT] = index + 1
    word = np.int64(state[index])
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(word ^ (word >> 18))


@inner
def _regenerate_words(state: TwisterState) -> None:
    for index in range(_WORD_COUNT):
        next_word = np.int64(state[index + 1 if index + 1 < _WORD_COUNT else 0])
        middle = index + _MIDDLE_OFFSET
        middle_word = np.int64(state[middle if middle < _WORD_COUNT else middle - _WORD_COUNT])
        bits = (np.int64(state[index]) & 0x80000000) | (next_word & 0x7FFFFFFF)
        state[index] = middle_word ^ (bits >> 1) ^ ((bits & 1) * _TWIST_MATRIX)
    state[_WORD_COUNT] = 0
