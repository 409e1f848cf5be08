"""Reading of a table in which every column must be known, because an unknown one may be a constraint."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.parsing.aliases import LABEL_WORDS, AliasTable, FieldMatch, split_words
from slicewave.formats.parsing.documents import Document, explain_ambiguous_column
from slicewave.formats.parsing.units import UNITS_BY_FIELD, parse_number
from slicewave.formats.tables.csv_files import parse_cell_text
from slicewave.formats.tables.detection import (
    build_header_predicate,
    explain_missing_header,
    find_tables,
    select_table,
)
from slicewave.formats.tables.numbers import NumberParser
from slicewave.formats.tables.table import Table, is_total


class ParsedRows(NamedTuple):
    """The result of `read_rows`."""

    row_by_location: dict[str, dict[str, Any]]  # each row maps a field to its value
    unused_headers: list[str]  # of the named, non-empty columns that were skipped


def read_rows(
    document: Document,
    sheet_names: Sequence[str],
    aliases: AliasTable,
    required: Sequence[str],
    numeric: Collection[str],
) -> ParsedRows:
    """Read the table of a file as rows of field values.

    Args:
        document: A CSV file or a workbook.
        sheet_names: The preferred worksheet names. Messages use the first for the table's contents.
        aliases: The known headers.
        required: The fields that identify the header. A row whose first such field is "Total" is skipped.
        numeric: The fields to parse as numbers. Other text in them is returned for the caller to reject.

    Raises:
        InputError: If there is no such table, or if it has an unknown, duplicate or ambiguous column.
    """
    document = document.restrict_columns(aliases.has_field)
    [tables] = find_tables(document, build_header_predicate(aliases, *required))
    if not tables:
        raise explain_missing_header(document, aliases, required, numeric)
    table = select_table(tables, sheet_names)
    matches = table.match_headers(aliases)
    fields = [field for field in aliases.aliases_by_field if field != "unread"]
    column_by_field = table.find_columns(aliases, fields, required)
    row_names = map(parse_cell_text, table.columns[column_by_field[required[0]]])
    table = table.select_rows([row for row, name in enumerate(row_names) if not is_total(name)])

    unused_headers = []
    for column, (field, _) in enumerate(matches):
        if column in column_by_field.values():
            continue
        if field and field in numeric:  # a second column for the field, harmless if it repeats the first
            if table.columns[column] != table.columns[column_by_field[field]]:
                raise table.explain_duplicates([column_by_field[field], column], field)
        elif table.header[column] and any(map(str.strip, table.columns[column])):
            if field is None:
                absent_fields = [name for name in fields if name not in column_by_field]
                _require_descriptive(table, column, aliases, absent_fields, sheet_names[0])
            unused_headers.append(table.get_original_header(column))
    with prefix_errors(table.origin):
        _require_unambiguous_width(table, column_by_field, matches)
    parser = NumberParser(table, [column for field, column in column_by_field.items() if field in numeric])

    def parse_value(field: str, cell: str) -> Any:
        text = parse_cell_text(cell)
        if field not in numeric:
            return text
        header_unit = matches[column_by_field[field]].unit
        return parse_number(parser.normalise_cell(text), UNITS_BY_FIELD.get(field), header_unit)

    columns = [
        table.parse_column(column, partial(parse_value, field)) for field, column in column_by_field.items()
    ]
    row_by_location = {
        table.format_location(row): dict(zip(column_by_field, values, strict=True))
        for row, values in enumerate(zip(*columns, strict=True))
    }
    return ParsedRows(row_by_location, unused_headers)


def _require_descriptive(
    table: Table, column: int, aliases: AliasTable, absent_fields: Sequence[str], plural_noun: str
) -> None:
    """Reject the unknown `column` of a table of `plural_noun`, unless its header marks it as descriptive."""
    header = table.header[column]
    if LABEL_WORDS.intersection(split_words(header)[-1:]):
        return
    remedy = "remove it"
    if absent_fields:
        closest_field = max(absent_fields, key=partial(aliases.compute_similarity, header))
        guess = table.format_conditional_remedy({closest_field: column})
        remedy = f"the fields without a column are {format_names(absent_fields)}; {guess}"
    with prefix_errors(table.origin):
        raise explain_ambiguous_column(header, f"is not a known column of a table of {plural_noun}", remedy)


def _require_unambiguous_width(
    table: Table, column_by_field: Mapping[str, int], matches: Sequence[FieldMatch]
) -> None:
    """Reject a header that does not determine whether a width is a slot count or a frequency."""
    for field in ("slots", "width_ghz"):
        column = column_by_field.get(field)
        if column is None:
            continue
        header = table.get_original_header(column)
        width_option = table.format_column_option(column, "width_ghz")
        if field == "slots" and matches[column].unit:
            raise InputError(
                f'"{header}" has a unit, but slots are a count; give a count under "slots", or for the '
                f"width of a mode give {width_option}"
            )
        if table.header[column].lower() == "width":
            slots_option = table.format_column_option(column, "slots")
            raise InputError(f'"{header}" states no unit; give {width_option} or {slots_option}')
