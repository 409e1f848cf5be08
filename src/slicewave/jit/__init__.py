"""Just-in-time compilation: decorators over Numba, and the array types that kernels take.

Compiled code runs without Numba's reference counting, which would otherwise cost two atomic operations
for each array of each NamedTuple at each call. It therefore cannot allocate: callers pass work arrays in.

Only this package imports Numba. It depends on Numba internals, each of which tests/test_jit.py checks.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from slicewave.jit.cache import SourceKeyedCache
from slicewave.jit.linking import register_for_linking

IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
BoolArray = NDArray[np.bool_]
ByteArray = NDArray[np.uint8]
WordArray = NDArray[np.uint64]

Function = TypeVar("Function", bound=Callable[..., Any])

trailing_zeros: Callable[[Any], Any] = numbers.trailing_zeros
"""Return the number of trailing zero bits of a word. Only compiled code can call it."""

to_int64: Any = np.int64
"""Convert a narrower integer before a call, since a callee is compiled again for each type of argument."""

to_uint64: Any = np.uint64
"""Convert an index that is not negative, so that Numba omits its wraparound code."""

_NUMBA_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile `function` for calls from Python, and cache its machine code on disk."""
    dispatcher = numba.njit(nogil=True, **_NUMBA_OPTIONS)(function)
    dispatcher._cache = SourceKeyedCache(function)
    dispatcher.compile = dispatcher._cache.lock_scope()(dispatcher.compile)
    return cast(Function, dispatcher)


def monomorphic_kernel(function: Function) -> Function:
    """Compile `function` as a `kernel` with a single signature. Compiled code can call it too.

    Numba takes 4 to 6 µs per call to infer the types of a few NamedTuples of arrays. This decorator infers
    them on the first call only, so the argument types must never vary, and must not depend on user input.
    """
    dispatcher: Any = kernel(function)
    machine_code: Any = None

    @wraps(function)
    def call_machine_code(*arguments: Any) -> Any:
        nonlocal machine_code
        if machine_code is None:
            machine_code = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return machine_code(*arguments)

    return cast(Function, register_for_linking(function, call_machine_code, **_NUMBA_OPTIONS))


def inner(function: Function) -> Function:
    """Compile `function` for calls from compiled code. Called from Python, it runs uncompiled."""
    return cast(Function, register_for_linking(function, function, forceinline=False, **_NUMBA_OPTIONS))


def inline(function: Function) -> Function:
    """Compile `function` like `inner`, and inline it into its callers.

    Use it for a small function in a hot loop, where passing the arrays would cost more than the body.
    """
    return cast(Function, register_for_linking(function, function, forceinline=True, **_NUMBA_OPTIONS))


def view(function: Function) -> Function:
    """Inline `function`, which returns an array view. Numba allows such a view only in the caller's body."""
    return cast(Function, numba.njit(inline="always")(function))
