"""The reader of transceiver catalogues: tables with a column for each field of `Mode`."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.fields.alias_tables import MODE_ALIASES
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.parsing.aliases import NULL_VALUES, fold_name
from slicewave.formats.parsing.column_options import get_column_usage
from slicewave.formats.parsing.documents import Columns, Document, Names, ReadOptions
from slicewave.formats.parsing.flags import parse_flag, require_explicit_flags
from slicewave.formats.tables.strict_rows import read_rows
from slicewave.grooming.rules import Mode, Rules, check_part_costs
from slicewave.network.topology import Topology

BUNDLED_CATALOGUE_DIRECTORY = Path(__file__).parent / "catalogues"

_REQUIRED_FIELDS = ("name", "gbps")
_NUMERIC_FIELDS = ("gbps", "reach_km", "slots", "width_ghz", "cost")
_OPTIONAL_FIELDS = ("part", "orderable")  # an empty cell means the default
_SHEET_NAMES = ("modes", "transceivers", "catalogue")


@check_columns()
def read_modes(
    source: str | PathLike[str], *, encoding: str | None = None, ignore: Names = (), columns: Columns = None
) -> tuple[Mode, ...]:
    """Read a catalogue of transceiver modes.

    Descriptive columns, such as `vendor`, are skipped. A job that is given the file lists them in its notes.

    Args:
        source: A CSV or xlsx file, or the name of a bundled catalogue.
        encoding: The encoding of a text file. The default is UTF-8.
        ignore: The columns to skip.
        columns: The field that each header stands for, as in `{"maximum_length": "reach_km"}`.

    Returns:
        The modes, in the order of their rows.

    Raises:
        InputError: If the file is unreadable, or has an unknown column, an invalid value or a duplicate name.
    """
    path = Path(source)
    if not path.exists():
        bundled_names = sorted(file.stem for file in BUNDLED_CATALOGUE_DIRECTORY.glob("*.csv"))
        if str(source) in bundled_names:
            path = BUNDLED_CATALOGUE_DIRECTORY / f"{source}.csv"
            encoding = None
        elif not path.suffix:
            raise InputError(f"{source}: no such catalogue; give a file, or {' or '.join(bundled_names)}")
    document = Document.read(path, ReadOptions(encoding=encoding, ignore=ignore, columns=columns))
    rows, unused_headers = read_rows(document, _SHEET_NAMES, MODE_ALIASES, _REQUIRED_FIELDS, _NUMERIC_FIELDS)
    get_column_usage().unused_mode_headers = unused_headers
    with prefix_errors(path):
        if not rows:
            raise InputError("the table lists no modes; add one")
        input_limits.require_within_limit(
            len(rows), input_limits.MAX_MODES, "modes", "keep only those that can be ordered"
        )
        require_explicit_flags("orderable", (row.get("orderable", "") for row in rows.values()))
    # Any other field that one mode has is required for all: an empty cell may be an oversight, and a mode
    # without a reach would be chosen for every long route.
    nonempty_fields = {field for row in rows.values() for field, value in row.items() if value != ""}
    fields = [
        field
        for field in MODE_ALIASES.aliases_by_field
        if field in nonempty_fields or field in _REQUIRED_FIELDS
    ]
    mode_by_name: dict[str, Mode] = {}
    for location, row in rows.items():
        with prefix_errors(location):
            values = _select_values(row, fields)
            if row["name"] in mode_by_name:
                raise InputError(f'an earlier mode is called "{row["name"]}" too; give each its own name')
            mode_by_name[row["name"]] = Mode.parse(values)
    with prefix_errors(path):
        check_part_costs(mode_by_name.values())
    return tuple(mode_by_name.values())


def _select_values(row: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    """Return the `Mode` settings for `fields` in `row`, or raise InputError if one of the cells is empty."""
    values = {field: row[field] for field in fields if row[field] != "" or field not in _OPTIONAL_FIELDS}
    for field, value in values.items():
        if value == "":
            alternative = ', or write "unlimited"' if field == "reach_km" else ""
            raise InputError(f"the cell for its {field} is empty; fill it in{alternative}")
    if fold_name(str(values.get("reach_km"))) == "unlimited":
        values["reach_km"] = None
    if "orderable" in values:
        with prefix_errors("orderable"):
            values["orderable"] = parse_flag(values["orderable"])
    if str(values.get("part")).lower() in NULL_VALUES:
        values["part"] = None
    return values


def report_unused_mode_fields(topology: Topology, rules: Rules) -> Topology:
    """Return `topology` with a note that names the fields of the job's modes that have no effect, if any.

    These are the descriptive columns that `read_modes` skipped in the enclosing `check_columns` block,
    `width_ghz` if `rules` has no grid to convert it to slots, and the GNPy names if it has no `equipment`.
    """
    names = list(get_column_usage().unused_mode_headers)
    if rules.grid is None and any(mode.width_ghz is not None for mode in rules.modes):
        names.append("width_ghz")
    if rules.equipment is None:
        names += [
            field for field in ("gnpy_type", "gnpy_mode") if any(getattr(mode, field) for mode in rules.modes)
        ]
    if not names:
        return topology
    note = f"mode fields that this job does not use: {format_names(names, len(names))}"
    return replace(topology, notes=(*topology.notes, note))
