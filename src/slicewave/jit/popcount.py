"""The population count instruction, which Numba does not expose."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.extending import intrinsic


def _define_popcount(_typing_context: Any, word: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate_code


count_ones: Callable[[Any], int] = intrinsic(_define_popcount)
"""Return the number of set bits of a word. Only compiled code can call it."""
