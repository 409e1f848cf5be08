"""The columns of a flow table that state protection and the other service rules, for reading and saving."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from slicewave.core.errors import InputError
from slicewave.core.priorities import validate_priority
from slicewave.formats.parsing.aliases import NULL_VALUES
from slicewave.formats.parsing.flags import FALSE_VALUES, TRUE_VALUES, parse_flag
from slicewave.formats.tables.csv_files import parse_cell_text
from slicewave.formats.tables.table import Table
from slicewave.grooming.service_rules import ServiceRules
from slicewave.network.risk_groups import normalize_srlg_name

_PROTECTION_FIELDS = ("protected", "protection")
_PROTECTION_BY_TEXT = {
    **dict.fromkeys([*FALSE_VALUES, "unprotected", "1+0"], "no"),
    **dict.fromkeys(NULL_VALUES - {"none"}, ""),
    **dict.fromkeys([*TRUE_VALUES, "protected"], "yes"),
    **dict.fromkeys(["shared", "1:1", "1:n"], "shared"),
    **dict.fromkeys(["1+1", "dedicated"], "1+1"),
}
# "NA" and "NO" are left out, because they are also the codes of sites and countries.
_EMPTY_NAMES = NULL_VALUES - {"na"}
_INTEGER = re.compile(r"([-+\N{MINUS SIGN}]?[0-9]{1,18})(?:[.,]0{1,2})?")  # spreadsheets may write "2,0"
_NAME_SEPARATOR = re.compile(r"[;|\n]")


class ServiceColumns(NamedTuple):
    """The values of each row. Each array is None if the table has no column for it."""

    protected: NDArray[np.bool_] | None
    rules: NDArray[np.object_] | None  # of `ServiceRules`
    unstated_rules: frozenset[str]  # the fields of `ServiceRules` that have no column


def parse_service_columns(table: Table, column_by_field: Mapping[str, int]) -> ServiceColumns:
    """Read the columns of `SERVICE_FIELDS` that a flow table has.

    Args:
        table: The table.
        column_by_field: The column index of each field.

    Raises:
        InputError: A cell is invalid, or the cells of one row contradict each other.
    """
    values_by_field = {
        field: table.parse_column(column_by_field[field], parse)
        for field, parse in _RULE_PARSERS.items()
        if field in column_by_field
    }
    if "disjoint_group" in values_by_field:
        values_by_field["disjoint_group"] = _unify_spellings(values_by_field["disjoint_group"])
    kinds = _parse_protection_columns(table, column_by_field)
    protected = None
    if kinds is not None:
        protected = np.array([kind not in ("", "no") for kind in kinds], np.bool_)
        if "protection" in column_by_field or "1+1" in kinds:
            values_by_field["one_plus_one"] = [kind == "1+1" for kind in kinds]
    if not values_by_field:
        return ServiceColumns(protected, None, frozenset())

    rules = np.empty(len(table.rows), object)
    for row, values in enumerate(zip(*values_by_field.values(), strict=True)):
        rules[row] = ServiceRules(**dict(zip(values_by_field, values, strict=True)))
        if kinds and kinds[row] == "no" and rules[row].is_dual_homed:
            raise InputError(
                f"{table.format_location(row)}: the flow is not protected, but has a backup_source or a "
                'backup_target; write "shared" or "1+1" as its protection, or remove the backup\'s node'
            )
    return ServiceColumns(protected, rules, frozenset(ServiceRules._fields).difference(values_by_field))


def format_service_columns(
    protected: NDArray[np.bool_] | None, all_rules: Sequence[ServiceRules] | None, all_fields: bool = False
) -> dict[str, list[Any]]:
    """Return the cells of each column that `parse_service_columns` reads back as these values, by header.

    Args:
        protected: Whether each flow is protected, or None.
        all_rules: The rules of each flow, or None.
        all_fields: Whether to include the rules that no flow has, so that the header is predictable.
    """
    columns: dict[str, list[Any]] = {}
    if protected is not None:
        columns["protected"] = ["yes" if is_protected else "no" for is_protected in protected.tolist()]
    if not all_rules:
        return columns
    rule_columns: dict[str, list[Any]] = {
        "protection": ["1+1" if rules.one_plus_one else None for rules in all_rules],
        "dedicated": ["yes" if rules.dedicated else None for rules in all_rules],
        "avoid": [_format_names(rules.avoid) for rules in all_rules],
    }
    for field in ("disjoint_group", "backup_source", "backup_target", "part_of"):
        rule_columns[field] = [getattr(rules, field) for rules in all_rules]
    rule_columns["priority"] = [rules.priority or None for rules in all_rules]
    rule_columns["preempt"] = ["yes" if rules.preempt else None for rules in all_rules]
    return columns | {header: cells for header, cells in rule_columns.items() if all_fields or any(cells)}


def _parse_protection_columns(table: Table, column_by_field: Mapping[str, int]) -> list[str] | None:
    """Return each row's value of `_PROTECTION_BY_TEXT`. A table may have both a flag and a kind."""
    columns = [column_by_field[field] for field in _PROTECTION_FIELDS if field in column_by_field]
    if not columns:
        return None
    kinds, *other_columns = (table.parse_column(column, _parse_protection) for column in columns)
    for other_kinds in other_columns:
        for row, pair in enumerate(zip(kinds, other_kinds, strict=True)):
            stated_kinds = set(pair) - {""}
            if len(stated_kinds) > 1 and ("no" in stated_kinds or "yes" not in stated_kinds):
                headers = " and ".join(f'"{table.get_original_header(column)}"' for column in columns)
                raise InputError(
                    f"{table.format_location(row)}: the columns {headers} disagree about the flow's "
                    "protection; correct one of them"
                )
            kinds[row] = min(stated_kinds, default="")  # "1+1" and "shared" sort before "yes"
    return kinds


def _parse_protection(cell: str) -> str:
    text = parse_cell_text(cell)
    kind = _PROTECTION_BY_TEXT.get("".join(text.lower().split()))
    if kind is None:
        raise InputError(f'"{text:.60}" is not a valid protection; write no, yes, shared or 1+1')
    return kind


def _parse_priority(cell: str) -> int:
    text = parse_cell_text(cell)
    if text.lower() in NULL_VALUES:
        return 0
    match = _INTEGER.fullmatch(text)
    if match is None:
        raise InputError(
            f'"{text:.60}" is not a valid priority; write an integer, where higher is more important, or '
            "leave the column out with --ignore-column"
        )
    priority = int(match[1].replace("\N{MINUS SIGN}", "-"))
    validate_priority(priority)
    return priority


def _parse_name(cell: str) -> str | None:
    text = parse_cell_text(cell)
    return None if text.lower() in _EMPTY_NAMES and text == cell.strip() else text or None


def _parse_group(cell: str) -> str | None:
    return None if cell.strip().lower() in ("na", "no", "false") else _parse_name(cell)


def _parse_names(cell: str) -> tuple[str, ...]:
    """Return the names in a cell such as "A; B", or in a list such as ["A", "B"]."""
    text = _parse_name(cell) or ""
    if text.startswith("[") and text.endswith("]"):
        try:
            return tuple(map(str, orjson.loads(text)))
        except orjson.JSONDecodeError:  # Python's form of a list, as pandas writes it
            text = re.sub(r"^\[\s*'?|'?\s*,\s*'?|'?\s*\]$", "|", text)
    names = (name.strip() for name in _NAME_SEPARATOR.split(text))
    return tuple(dict.fromkeys(filter(None, names)))


def _format_names(names: tuple[str, ...]) -> str:
    text = " | ".join(names)
    return text if _parse_names(text) == names else orjson.dumps(names).decode()


def _unify_spellings(groups: Sequence[str | None]) -> list[str | None]:
    """Give names that differ only in case or spacing their first spelling, so that they are one group."""
    spellings: dict[str, str] = {}
    return [group and spellings.setdefault(normalize_srlg_name(group), group) for group in groups]


_RULE_PARSERS: dict[str, Callable[[str], Any]] = {
    "dedicated": lambda cell: parse_flag(parse_cell_text(cell)),
    "disjoint_group": _parse_group,
    "avoid": _parse_names,
    "backup_source": _parse_name,
    "backup_target": _parse_name,
    "part_of": _parse_name,
    "priority": _parse_priority,
    "preempt": lambda cell: parse_flag(parse_cell_text(cell)),
}
PRIORITY_FIELDS = ("priority", "preempt")  # only a running network uses these
SERVICE_FIELDS = (*_PROTECTION_FIELDS, *_RULE_PARSERS)
