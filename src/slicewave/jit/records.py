"""Typed NumPy record arrays, whose rows kernels access by field name. A row is contiguous in memory."""

from typing import Any, Protocol, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

Row = TypeVar("Row", covariant=True)


class Table(Protocol[Row]):
    """A NumPy record array. An integer index returns a view of a row, and a field name returns a column."""

    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: str | slice | list[int] | NDArray[Any]) -> NDArray[Any]: ...
    def __setitem__(self, key: int | str | slice, value: Any) -> None: ...
    def item(self, row: int) -> tuple[Any, ...]: ...
    def copy(self) -> Self: ...


class Record:
    """Base class of row types. A subclass annotates its fields as int, float or bool; it has no instances."""

    @classmethod
    def create_table(cls, row_count: int) -> Table[Self]:
        """Return a zero-filled table of `row_count` rows. Only the rows that are written occupy memory."""
        fields = np.dtype(list(cls.__annotations__.items()), align=True)
        return cast("Table[Self]", np.zeros(row_count, np.dtype((np.record, fields))))
