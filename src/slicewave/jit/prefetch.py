"""The prefetch instruction, which Numba does not expose."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_READ = 0
_MAX_LOCALITY = 3
_DATA_CACHE = 1


def _define_prefetch(_typing_context: Any, array_type: Any, index_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(array_type)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        address = cgutils.pointer_add(builder, array.data, offset, cgutils.voidptr_t)
        hints = [cgutils.int32_t(hint) for hint in (_READ, _MAX_LOCALITY, _DATA_CACHE)]
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * len(hints)])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *hints])
        return context.get_dummy_value()

    return types.none(array_type, types.int64), generate_code


prefetch: Callable[[Any, int], None] = intrinsic(_define_prefetch)
"""Start to load `array[index]` into the cache. Any index is safe. Only compiled code can call it."""
