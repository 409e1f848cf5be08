"""Splitting of CSV text at row boundaries, so that a long file is read in bounded memory."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from slicewave.core import input_limits
from slicewave.core.errors import prefix_errors
from slicewave.formats.parsing.documents import Document, ReadOptions

_CHUNK_CHARACTERS = 2**21  # trades memory against the overhead per chunk
_MAX_LINES_PER_CELL = 1_000  # stops an unclosed quote from loading the rest of the file


def split_into_chunks(file: io.TextIOWrapper, path: Path, options: ReadOptions) -> Iterator[Document]:
    """Yield the text of `file`, which was opened from `path`, as UTF-8 documents of complete rows."""
    utf8_options = replace(options, encoding=None)
    while text := _read_chunk(file, path):
        yield Document(path, text.encode(), utf8_options)


def _read_chunk(file: io.TextIOWrapper, path: Path) -> str:
    """Read about _CHUNK_CHARACTERS characters, up to a line break that is not inside quotes."""
    max_line_length = input_limits.MAX_LINE_BYTES
    text = file.read(_CHUNK_CHARACTERS)
    rest_of_line = file.readline(max_line_length + 1)
    with prefix_errors(path):
        input_limits.require_within_limit(
            len(rest_of_line), max_line_length, "characters in a row", "check the line endings"
        )
    parts = [text, rest_of_line]
    quote_count = text.count('"') + rest_of_line.count('"')
    while quote_count % 2 and len(parts) < _MAX_LINES_PER_CELL:
        line = file.readline(max_line_length)
        parts.append(line)
        quote_count += line.count('"')
    return "".join(parts)
