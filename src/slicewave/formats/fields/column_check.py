"""Validation of `--column` options: each field must exist, and each header must occur in an input."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from slicewave.core.errors import InputError, format_suggestion
from slicewave.formats.fields.alias_tables import is_known_field, list_field_names
from slicewave.formats.parsing.column_options import format_column_option, track_columns


@contextmanager
def check_columns() -> Iterator[None]:
    """Validate the `--column` options of a block, or of a decorated function, that reads a job's inputs.

    An option applies to every input, so only the outermost block checks that its header occurs in one.

    Raises:
        InputError: If a field is unknown, or if no input that accepts the field has the header.
    """
    with track_columns() as (usage, is_outermost):
        try:
            yield
        except InputError:
            _require_known_fields(usage.columns)  # a misspelled field is the more likely cause
            raise
    _require_known_fields(usage.columns)
    for header, field in usage.columns.items():
        if is_outermost and header not in usage.matched_headers:
            raise InputError(
                f'{format_column_option(header, field)}: no input that takes the field "{field}" has the '
                f'header "{header}"; spell the header as the file does, or remove the option'
            )


def _require_known_fields(columns: Mapping[str, str]) -> None:
    for header, field in columns.items():
        if not is_known_field(field):
            examples = "give one such as source, target, length_km, bandwidth, demand, count or period:NAME"
            hint = format_suggestion(field, list_field_names(), examples)
            raise InputError(f'{format_column_option(header, field)}: there is no field "{field}"{hint}')
