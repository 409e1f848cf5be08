"""A mapping that saves memory by evicting its values and rebuilding them on demand.

A slice of six functions takes 10 kB as objects in the state and the verifier, and 1.5 kB as JSON. So the
objects are built from the JSON when an operation needs them, and older JSON is read from the state file.
"""

from collections.abc import Callable, Iterator, MutableMapping
from typing import TypeVar

Value = TypeVar("Value")


class LazyMapping(MutableMapping[str, Value]):
    """An ordered mapping that always keeps its keys, and calls `build_value(key)` for an evicted value."""

    def __init__(self, build_value: Callable[[str], Value]) -> None:
        self._build_value = build_value
        self._keys: dict[str, None] = {}  # an ordered set
        self._cache: dict[str, Value] = {}

    def evict_values(self, max_cached: int = 0) -> None:
        """Evict all values if more than `max_cached` are in memory."""
        if len(self._cache) > max_cached:
            self._cache.clear()

    def copy(self) -> "LazyMapping[Value]":
        """Return an independent mapping with the same keys and values."""
        duplicate = LazyMapping(self._build_value)
        duplicate._keys = self._keys.copy()
        duplicate._cache = self._cache.copy()
        return duplicate

    def clear(self) -> None:
        self._keys = {}
        self._cache = {}

    def __getitem__(self, key: str) -> Value:
        if key not in self._keys:
            raise KeyError(key)
        if key not in self._cache:
            self._cache[key] = self._build_value(key)
        return self._cache[key]

    def __setitem__(self, key: str, value: Value) -> None:
        self._keys[key] = None
        self._cache[key] = value

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        self._cache.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
