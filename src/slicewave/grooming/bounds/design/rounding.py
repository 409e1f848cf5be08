"""Mixed-integer rounding (MIR; Nemhauser and Wolsey, 1990) of inequalities Σ a[j] n[j] >= b over integers.

For a divisor c and a remainder 0 < r <= c, let φ(a) = r ⌊a / c⌋ + min(a mod c, r). On non-negative numbers, φ
is non-decreasing and subadditive, and φ(0) = 0. So Σ φ(a[j]) n[j] >= φ(Σ a[j] n[j]) >= φ(b) for all
non-negative integers n. That holds for any r. It is strongest for r = b mod c, where φ(b) = r ⌈b / c⌉.
"""

from typing import Any

import numpy as np

from slicewave.jit import inline


@inline
def compute_remainder(rhs: Any, divisor: Any) -> Any:
    """Return the r in (0, `divisor`] for which `rhs` - r is a multiple of `divisor`."""
    return divisor - (-rhs) % divisor


@inline
def apply_mir(value: Any, divisor: Any, remainder: Any) -> Any:
    """Return φ(`value`), for scalars or arrays."""
    return remainder * (value // divisor) + np.minimum(value % divisor, remainder)
