"""Passing a NamedTuple to compiled functions by reference.

Numba unpacks each array of a tuple in every call from Python, and copies it in every call between compiled
functions, at seven words per array. The planner's solution holds over sixty arrays, so that would dominate
its run time and compile time. A reference is one word, and has the attributes of the tuple it points to.
"""

import struct
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.types import Array, Type
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Value = TypeVar("Value")


def passed_by_reference(cls: type[Value]) -> type[Value]:
    """Make kernels receive the NamedTuple `cls` by reference. An instance is packed once, on first use."""
    attributes = {name: getattr(cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(cls.__name__, (_Referenced, cls), attributes)


class _Referenced:
    @cached_property
    def _memory(self) -> bytes:
        values: list[Any] = []
        return struct.pack(_build_layout(self, values), *values)

    def __getstate__(self) -> None:
        """Omit `_memory` from copies and pickles, whose arrays have other addresses."""


def _build_layout(value: Any, values: list[Any]) -> str:
    """Return the `struct` format of `value` in Numba's memory layout, and append its fields to `values`."""
    if isinstance(value, tuple):
        return f"0q{''.join([_build_layout(member, values) for member in value])}0q"
    if isinstance(value, np.ndarray):  # the first two words, meminfo and parent, are unused by kernels
        values += 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return f"{5 + 2 * value.ndim}q"
    values.append(value)
    return np.dtype(type(value)).char


class _Reference(Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"Reference{zlib.crc32(self.name.encode())}", ()  # the full name would make symbols very long

    def get_field_type(self, name: str) -> Any:
        """Return the type of the field `name`. A nested tuple of arrays is a reference too."""
        field_type = self.target[self.target.fields.index(name)]
        return _Reference(field_type) if _is_tuple_of_arrays(field_type) else field_type


def _is_tuple_of_arrays(target: Any) -> bool:
    return hasattr(target, "instance_class") and any(isinstance(field, Array) for field in target)


@register_model(_Reference)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _ReferenceAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.get_field_type(name) if name in reference.target.fields else None


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _lower_getattr(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    field_index = reference.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, field_index)
    if _is_tuple_of_arrays(reference.target[field_index]):
        return address
    return impl_ret_borrowed(context, builder, reference.get_field_type(name), builder.load(address))


def _infer_value_type(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types(list(map(_infer_value_type, value)), type(value))
    return numba.typeof(value)


@typeof_impl.register(_Referenced)  # type: ignore[untyped-decorator]
def _infer_reference_type(value: Any, _: Any) -> _Reference:
    return _Reference(_infer_value_type(value))


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _unbox_reference(reference: _Reference, value: Any, c: Any) -> Any:
    memory = c.pyapi.object_getattr_string(value, "_memory")
    address = cgutils.alloca_once(c.builder, cgutils.voidptr_t)
    has_failed = cgutils.is_null(c.builder, memory)
    with c.builder.if_then(c.builder.not_(has_failed)):
        c.builder.store(c.pyapi.bytes_as_string(memory), address)
        c.pyapi.decref(memory)  # the tuple's cached property keeps it alive
    pointer = c.builder.bitcast(c.builder.load(address), c.context.get_value_type(reference))
    return NativeValue(pointer, has_failed)


def _define_stack_reference(_: Any, target: Any) -> Any:
    if isinstance(target, _Reference):
        return target(target), lambda context, builder, signature, arguments: arguments[0]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(target)(target), generate_code


by_reference: Callable[[Value], Value] = intrinsic(_define_stack_reference)
"""Return a reference to a NamedTuple that a kernel has built. It is valid until that kernel returns."""
