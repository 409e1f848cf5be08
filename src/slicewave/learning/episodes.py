"""The experience that an agent passes to the learner. This module does not import JAX."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PyTree = Any  # arrays in any nesting of tuples, lists and dictionaries


class Episode(NamedTuple):
    """A finished episode. Every array has one row per step."""

    observation: PyTree
    mask: NDArray[np.bool_]  # step, action -> whether the action was allowed
    action: NDArray[np.integer]
    reward: NDArray[np.floating]
