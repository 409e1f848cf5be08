"""Parsing the attributes that a file gives a node, a link or a graph into typed fields."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.core.text_format import format_names
from slicewave.formats.networks.attribute_aliases import LINK_ALIASES, NODE_ALIASES, is_capacity_name
from slicewave.formats.parsing.aliases import NULL_VALUES, AliasTable, fold_name, get_unit_column_subject
from slicewave.formats.parsing.documents import ReadOptions
from slicewave.formats.parsing.units import RATE_UNITS, UNITS_BY_FIELD, is_number, parse_number
from slicewave.quantities import validate_quantity

Record = Mapping[str, Any]  # the attributes of a node, a link or a graph, by name

ENDPOINT_KEYS = ("source", "target")

# If two attributes give the same field, the one with the higher precedence is used.
_ALIAS_PRECEDENCE = 0
_FIELD_NAME_PRECEDENCE = 1
_COLUMN_OPTION_PRECEDENCE = 2

_LOSS_FIELDS = ("loss_db", "loss_db_per_km")
_LOSS_UNIT = re.compile(r"(?i)\s*dB(\s*/\s*km)?$")
_RANGE_SEPARATOR = re.compile(r" ?(-|–|\.\.) ?")
_SLOT_RANGE = re.compile(r"(?P<first>[0-9]{1,4})(?:-(?P<last>[0-9]{1,4})|\.0)?")


class Notes:
    """Messages about what a reader dropped or assumed, without duplicates.

    Args:
        notes: The initial messages.
    """

    def __init__(self, notes: Iterable[str] = ()) -> None:
        self._names_by_note: dict[str, dict[str, None]] = {note: {} for note in notes}

    def add(self, note: str, *names: str) -> None:
        """Add `note` if it is new, and add `names` to the list that follows it."""
        self._names_by_note.setdefault(note, {}).update(dict.fromkeys(names))

    def to_tuple(self) -> tuple[str, ...]:
        """Return the messages: first those without a list of names, then the others."""
        items = self._names_by_note.items()
        without_names = [note for note, names in items if not names]
        with_names = [f"{note}: {format_names(names)}" for note, names in items if names]
        return (*without_names, *with_names)


class ParsedRecord(NamedTuple):
    """A record's attributes, split into known fields and other attributes."""

    fields: dict[str, Any]  # parsed, and converted to the internal units
    other_attributes: dict[str, Any]  # under their names in the file
    keys: dict[str, str]  # the name in the file of each of `fields`
    units: dict[str, str]  # the unit in the file of each of `fields`; "" for a unitless number


class _Attribute(NamedTuple):
    """An attribute that gives a known field."""

    key: str
    value: Any
    field: str
    unit: str  # the unit in its name, or ""
    precedence: int


def parse_record(record: Record, aliases: AliasTable, options: ReadOptions, notes: Notes) -> ParsedRecord:
    """Parse the attributes of a node, a link or a graph.

    Args:
        record: The attributes, as the file gives them.
        aliases: The accepted names of each field.
        options: The attributes to ignore and the `--column` mappings; see `restrict_read_options`.
        notes: Receives the unit conversions, and the attributes that another one overrides.

    Raises:
        InputError: A value is invalid, or two attributes of equal precedence disagree about a field.
    """
    attributes, other_attributes = _identify_attributes(record, aliases, options)
    has_unit_attributes = other_attributes and aliases is LINK_ALIASES
    separate_units = _pop_unit_attributes(other_attributes) if has_unit_attributes else {}
    result = ParsedRecord({}, other_attributes, {}, {})
    used_attributes: dict[str, _Attribute] = {}
    for attribute in sorted(attributes, key=attrgetter("precedence"), reverse=True):
        key, value, field, unit, _ = attribute
        if field in UNITS_BY_FIELD:
            separate_unit = separate_units.get(field)
            unit = _resolve_unit(attribute, separate_unit)
            value = _convert_value(attribute, unit, separate_unit, notes)
        elif field in _PARSERS:
            value = _PARSERS[field](value, field)
        used_attribute = used_attributes.setdefault(field, attribute)
        if used_attribute is attribute:
            result.fields[field] = value
            result.keys[field] = key
            result.units[field] = unit
        elif field != "label" and str(value) != str(result.fields[field]):
            _report_conflict(used_attribute, attribute, notes)
    return result


def _identify_attributes(
    record: Record, aliases: AliasTable, options: ReadOptions
) -> tuple[list[_Attribute], dict[str, Any]]:
    """Return the attributes that give a field, and the other attributes that are not ignored."""
    attributes = []
    other_attributes = {}
    for key, value in record.items():
        if value is None or options.is_ignored(key):
            continue
        name = options.resolve_header(str(key)) if options.columns else key
        field, unit = aliases.match_header(name)
        if field in _LOSS_FIELDS:
            field = _identify_loss_field(field, f"{unit} {value}" if unit or _has_unit_suffix(value) else "")
        if field is None or field == "group":
            other_attributes[str(name)] = value
        elif field != "unread":
            if name != key:
                precedence = _COLUMN_OPTION_PRECEDENCE
            elif key == field:
                precedence = _FIELD_NAME_PRECEDENCE
            else:
                precedence = _ALIAS_PRECEDENCE
            attributes.append(_Attribute(key, value, field, unit, precedence))
    return attributes, other_attributes


def _identify_loss_field(field: str, unit_text: str) -> str | None:
    """Return the field that the unit in a loss's name or value implies; None for a packet loss."""
    if "km" in unit_text.lower():
        return "loss_db_per_km"
    if "db" in unit_text.lower():
        return "loss_db"
    return None if "%" in unit_text else field


def restrict_read_options(options: ReadOptions, aliases: AliasTable) -> ReadOptions:
    """Return `options` with only those `--column` mappings whose field is one of `aliases`."""
    return options.restrict_columns(
        lambda name: aliases.has_field(name) or (aliases is NODE_ALIASES and is_capacity_name(name))
    )


def _report_conflict(first: _Attribute, second: _Attribute, notes: Notes) -> None:
    """Note that `first` overrides `second`, or raise an InputError if they have equal precedence."""
    if first.precedence > second.precedence:
        notes.add(f'attributes that are not used, since "{first.key}" gives the {first.field}', second.key)
        return
    # Suggest a key that ignores only one of the two: ignoring "length" would also ignore "length (m)".
    key = first.key if ReadOptions(ignore=second.key).is_ignored(first.key) else second.key
    raise InputError(
        f'"{first.key}" and "{second.key}" both give the {first.field}; leave one out, as in '
        f"--ignore-column {shlex.quote(key)}"
    )


def _pop_unit_attributes(attributes: dict[str, Any]) -> dict[str, str]:
    """Remove the `attributes` that hold a unit, and return the units by field.

    An attribute such as "length_unit" names its field. A plain "unit" applies to the fields of its dimension.
    """
    units: dict[str, str] = {}
    for key in list(attributes):
        subject = get_unit_column_subject(key)
        if subject == "":
            unit = str(attributes.pop(key))
            fields = [
                field
                for field, unit_table in UNITS_BY_FIELD.items()
                if not unit or fold_name(unit) in unit_table.scales
            ]
            if not fields:
                raise InputError(f'the {key} "{unit:.60}" is not a unit of rate, length or time; correct it')
            units = dict.fromkeys(fields, unit) | units
        elif subject is not None:
            field = LINK_ALIASES.match_header(subject).field
            if field in UNITS_BY_FIELD:
                units[field] = str(attributes.pop(key))
    return units


def _has_unit_suffix(value: Any) -> bool:
    """Return whether `value` is text other than a plain number, such as "10 Gbps"."""
    return isinstance(value, str) and not is_number(parse_number(value))


def _resolve_unit(attribute: _Attribute, separate_unit: str | None) -> str:
    """Return the unit after the value, or else that of a unit attribute, or else the one in the name."""
    units = UNITS_BY_FIELD[attribute.field]
    if separate_unit and attribute.unit and units.get_scale(separate_unit) != units.get_scale(attribute.unit):
        raise InputError(
            f'"{attribute.key}" names the unit {attribute.unit}, but its unit attribute is {separate_unit}; '
            "make the two agree"
        )
    if _has_unit_suffix(attribute.value):
        return re.sub(r"^.*[\d.]", "", attribute.value, flags=re.DOTALL).strip()
    if separate_unit or attribute.unit:
        return separate_unit or attribute.unit
    return "bps" if attribute.precedence == _ALIAS_PRECEDENCE and is_zoo_speed(attribute.key) else ""


@lru_cache(2**10)
def is_zoo_speed(key: str) -> bool:
    """Return whether `key` is the Topology Zoo's name for a bandwidth in bit/s."""
    return fold_name(key) == "linkspeedraw"


def _convert_value(attribute: _Attribute, unit: str, separate_unit: str | None, notes: Notes) -> float:
    """Return the value of `attribute`, which is in `unit`, in its field's base unit. Note the conversion."""
    key = attribute.key
    units = UNITS_BY_FIELD[attribute.field]
    if _has_unit_suffix(attribute.value):
        notes.add(f'"{key}" is converted to {units.base_unit}')
    elif unit and units.get_scale(unit) != 1:
        notes.add(f'"{key}" is converted from {unit} to {units.base_unit}')
    elif not unit and separate_unit == "":
        raise InputError(f'the unit of "{key}" is empty; fill it in')
    elif not unit and units is not RATE_UNITS:
        notes.add(f'"{key}" states no unit and is read in {units.base_unit}')
    return validate_quantity(parse_number(attribute.value, units, unit), key)


def parse_name(value: Any, field: str) -> str:
    """Return an id or an endpoint as text, or raise an InputError that names its `field`."""
    if isinstance(value, str):
        return value
    if value is None:
        raise InputError(f"the {field} is missing; add it, or name its attribute with --column NAME={field}")
    if isinstance(value, Sequence) and all(isinstance(part, str | int) for part in value):
        return str(tuple(value))  # a tuple node of a NetworkX grid or tree, which JSON turned into a list
    number = parse_number(value)
    if not is_number(number):
        raise InputError(f"the {field} is {value!r:.60}; give text or an integer")
    return str(int(number) if number == int(number) else number)


def is_true(flag: Any) -> bool:
    """Return whether `flag` is true or 1, as a value or as text in any letter case."""
    return str(flag).lower() in ("true", "1")


def parse_quantity(value: Any, field: str) -> float:
    """Return `value` as a non-negative number, or raise an InputError that names its `field`."""
    return validate_quantity(parse_number(value), field)


def parse_names(value: Any) -> list[str]:
    """Return the items of a collection, or of text that is separated by commas, semicolons or bars."""
    if isinstance(value, str):
        names = (part.strip() for part in re.split("[,;|]", value))
        return [name for name in names if name]
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return list(map(str, value)) if isinstance(value, Iterable) else [str(value)]


def _parse_srlgs(value: Any, _field: str) -> list[str]:
    """Return the SRLG names. Spaces separate numbered ones, as in "12 40" or "d1 d2", not "north duct"."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return parse_names(value)
    srlgs = []
    for name in parse_names(str(value).strip("[]")):
        parts = [part.strip("'\"").removesuffix(".0") for part in name.split()]
        if all(part[-1:].isdigit() for part in parts):
            srlgs += parts
        else:
            srlgs.append(" ".join(parts))
    return [srlg for srlg in srlgs if srlg.lower() not in NULL_VALUES]


def parse_slots(value: Any, field: str = "reserved") -> tuple[int, ...]:
    """Return the sorted slot indices that `value` lists.

    Args:
        value: A number, a list, or text with inclusive ranges such as "0-3 17".
        field: Its name, for the error message.

    Raises:
        InputError: A range is malformed or out of bounds.
    """
    text = _RANGE_SEPARATOR.sub("-", " ".join(parse_names(value)).strip("[]"))
    if text.lower() in NULL_VALUES:
        return ()
    max_slot = input_limits.MAX_WAVELENGTHS - 1
    slots: set[int] = set()
    for part in text.split():
        match = _SLOT_RANGE.fullmatch(part)
        slot_range = range(int(match["first"]), int(match["last"] or match["first"]) + 1) if match else ()
        if not slot_range or slot_range[-1] > max_slot:
            raise InputError(f'{field} is {value!r:.60}; list slots from 0 to {max_slot}, as in "0-3 17"')
        slots.update(slot_range)
    return tuple(sorted(slots))


def _parse_count(value: Any, field: str) -> int:
    count = parse_quantity(value, field)
    if count != int(count):
        raise InputError(f"{field} is {count}; give an integer")
    return int(count)


def _parse_optional(parse: Callable[[Any, str], Any], value: Any, field: str) -> Any:
    return None if str(value).strip().lower() in NULL_VALUES else parse(value, field)


def _parse_loss(value: Any, field: str) -> float:
    if _has_unit_suffix(value):
        value = _LOSS_UNIT.sub("", value).replace(",", ".")  # no loss has a thousands separator
    return parse_quantity(value, field)


def _parse_degrees(max_degrees: int, value: Any, field: str) -> float | None:
    angle = parse_number(value)
    if str(angle).lower() in NULL_VALUES:
        return None
    if not is_number(angle) or abs(angle) > max_degrees:
        raise InputError(
            f"{field} is {angle!r:.60}; give decimal degrees from -{max_degrees} to {max_degrees}"
        )
    return angle


# The parser of each field without a unit. It takes the value and the field's name.
_PARSERS: dict[str, Callable[[Any, str], Any]] = {
    "price": parse_quantity,
    "active_cost": parse_quantity,
    "wavelength_gbps": parse_quantity,
    "wavelengths": _parse_count,
    "transceivers": _parse_count,
    "add_drop_banks": partial(_parse_optional, _parse_count),
    "loss_db": partial(_parse_optional, _parse_loss),
    "loss_db_per_km": partial(_parse_optional, _parse_loss),
    "fibre_type": partial(_parse_optional, parse_name),
    "reserved": parse_slots,
    "srlg": _parse_srlgs,
    "longitude": partial(_parse_degrees, 360),
    "latitude": partial(_parse_degrees, 90),
}
