"""A list of JSON records that moves to a temporary file when it grows."""

import tempfile
import weakref
from array import array
from collections.abc import Sequence
from typing import overload

import numpy as np
import orjson

from slicewave.core.disk_space import explain_full_temporary_disk
from slicewave.core.output_directory import to_json_line
from slicewave.jit import IntArray
from slicewave.network.events import Record

_MAX_BYTES_IN_MEMORY = 16 * 2**20


class RecordLog(Sequence[Record]):
    """A sequence of records, of which memory holds only the offsets once they exceed 16 MiB."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._line_offsets = array("q")
        self._size = 0  # of the file, in bytes
        self._is_at_end = True  # whether the file's position is `_size`
        weakref.finalize(self, self._file.close)

    def append(self, record: Record) -> None:
        """Add `record` at the end."""
        try:
            if not self._is_at_end:
                self._file.seek(self._size)
                self._is_at_end = True
            line_size = self._file.write(to_json_line(record))
        except OSError:
            with explain_full_temporary_disk():
                raise
        self._line_offsets.append(self._size)
        self._size += line_size

    def __len__(self) -> int:
        return len(self._line_offsets)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        selection = range(len(self))[index]
        if isinstance(selection, range):
            return [self[position] for position in selection]
        self._is_at_end = False
        self._file.seek(self._line_offsets[selection])
        return self._parse_line(self._file.readline())

    def _reorder(self, indices: IntArray) -> None:
        """Give the records the order of `indices`."""
        self._line_offsets = array("q", np.array(self._line_offsets, np.int64)[indices].tobytes())

    def _parse_line(self, line: bytes) -> Record:
        return orjson.loads(line)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} records>"
