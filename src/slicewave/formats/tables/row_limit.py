"""An early check of a table's row count, so that an oversized table is rejected before it is loaded."""

import io
from collections.abc import Callable

from slicewave.core import input_limits
from slicewave.core.errors import prefix_errors
from slicewave.formats.parsing.documents import Document
from slicewave.formats.tables.chunks import split_into_chunks
from slicewave.formats.tables.detection import HeaderPredicate, find_long_sheets, read_table_chunks
from slicewave.formats.tables.table import Table


def require_row_limit(
    document: Document,
    is_header: HeaderPredicate,
    row_limit: int,
    get_row_noun: Callable[[Table], str | None],
) -> None:
    """Check that no table in a file has more than `row_limit` data rows.

    Args:
        document: A CSV file or a workbook.
        is_header: Recognises the header of the tables to check.
        row_limit: The maximum number of data rows.
        get_row_noun: Given the first rows of a table, returns what they are, such as "links". It returns
            None if the limit does not apply.

    Raises:
        InputError: If a table exceeds the limit.
    """
    if document.syntax == "xlsx":
        for sample, row_count in find_long_sheets(document, is_header, row_limit):
            if plural_noun := get_row_noun(sample):
                with prefix_errors(sample.origin):
                    input_limits.require_within_limit(row_count, row_limit, plural_noun)
        return
    line_count = document.data.count(b"\n")
    if line_count <= row_limit:
        return
    if line_count > input_limits.MAX_TABLE_ROWS:  # `find_tables` rejects it before parsing the rows
        return
    _ = document.text  # raises a decoding error that has the line number
    file = io.TextIOWrapper(io.BytesIO(document.data), document.options.encoding or "utf-8")
    chunks = read_table_chunks(split_into_chunks(file, document.path, document.options), is_header)
    first_chunk = next(chunks, None)
    if first_chunk is None:
        return
    if plural_noun := get_row_noun(first_chunk):
        row_count = len(first_chunk.rows) + sum(len(chunk.rows) for chunk in chunks)
        with prefix_errors(first_chunk.origin):
            input_limits.require_within_limit(row_count, row_limit, plural_noun)
