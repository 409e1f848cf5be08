"""A snapshot of mutable objects, which restores them in place.

It costs time in proportion to their size and not to their changes, so it suits a dry run of a large change.
"""

from collections.abc import Iterable
from typing import Any

_CONTAINER_TYPES = (dict, set, list)


class ObjectSnapshot:
    """Saves the dictionaries, sets, lists and Slicewave objects that are reachable from `roots`.

    Tuples, sets' members and dictionaries' keys count as immutable, and are not followed.

    Args:
        roots: The objects to save.
        constant_types: The classes whose instances never change, and are not followed either.
    """

    def __init__(self, roots: Iterable[object], constant_types: tuple[type, ...] = ()) -> None:
        self._constant_types = (tuple, *constant_types)
        self._containers: list[tuple[Any, Any]] = []  # each with its copy
        self._slot_values: list[tuple[object, list[Any]]] = []
        self._is_mutable_by_type: dict[type, bool] = {}
        visited_ids = set()
        pending = list(roots)
        while pending:
            value = pending.pop()
            if id(value) not in visited_ids:
                visited_ids.add(id(value))
                pending += self._select_mutable(self._save_object(value))

    def restore(self) -> None:
        """Give every saved object the contents that it had."""
        for container, contents in self._containers:
            container.clear()
            if isinstance(container, list):
                container += contents
            elif isinstance(container, dict):
                dict.update(container, contents)  # the `update` of a Counter would add
            else:
                container |= contents
        for instance, values in self._slot_values:
            for name, value in zip(instance.__slots__, values, strict=True):  # type: ignore[attr-defined]
                setattr(instance, name, value)

    def _save_object(self, value: Any) -> Iterable[object]:
        """Save the contents of `value` alone, and return the objects that it refers to."""
        if isinstance(value, dict):
            self._containers.append((value, dict(value)))
            return value.values()
        if isinstance(value, set | list):
            self._containers.append((value, value.copy()))
            return value if isinstance(value, list) else ()
        if hasattr(value, "__dict__"):
            return [vars(value)]
        slot_values = [getattr(value, name) for name in value.__slots__]
        self._slot_values.append((value, slot_values))
        return slot_values

    def _select_mutable(self, values: Iterable[object]) -> list[object]:
        is_mutable = self._is_mutable_by_type
        types = set(map(type, values))
        for value_type in types.difference(is_mutable):
            is_own_class = value_type.__module__.startswith("slicewave.")
            is_mutable[value_type] = issubclass(value_type, _CONTAINER_TYPES) or (
                is_own_class and not issubclass(value_type, self._constant_types)
            )
        if not any(map(is_mutable.__getitem__, types)):
            return []
        return [value for value in values if is_mutable[type(value)]]
