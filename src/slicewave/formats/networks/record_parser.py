"""The parsing state that the node, link and graph records of one topology share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from slicewave.core.errors import InputError
from slicewave.formats.networks.attribute_aliases import (
    GRAPH_ALIASES,
    LINK_ALIASES,
    NODE_ALIASES,
    find_similar_field,
)
from slicewave.formats.networks.fields import Notes, ParsedRecord, Record, parse_record, restrict_read_options
from slicewave.formats.parsing.aliases import AliasTable, normalise_unicode
from slicewave.formats.parsing.column_options import format_column_option
from slicewave.formats.parsing.documents import ReadOptions, explain_ambiguous_column
from slicewave.formats.parsing.units import parse_number, starts_with_number

Element = TypeVar("Element")


class LocatedRecord(dict[str, Any]):
    """A record with its `location`, such as a file and a row, for error messages."""

    __slots__ = ("location",)

    def __init__(self, location: str, values: Record | Iterable[tuple[str, Any]] = ()) -> None:
        super().__init__(values)
        self.location = location


class RecordParser:
    """Parses the records of one topology, and adds the location to each error.

    Attributes:
        origin: The file, for error messages.
        options: The user's read options.
        notes: What has been dropped or assumed so far.
        is_saved: Whether Slicewave saved the topology. If so, no heuristic applies to it.
        line_rates_gbps: Every value of `wavelength_gbps` that the records have given so far.
    """

    def __init__(
        self, origin: str, options: ReadOptions, notes: Notes, is_saved: bool, has_exact_names: bool
    ) -> None:
        self.origin = origin
        self.options = options
        self.notes = notes
        self.is_saved = is_saved
        self.line_rates_gbps: set[float] = set()
        self._has_exact_names = has_exact_names or is_saved
        self._options_by_aliases = {
            aliases: restrict_read_options(options, aliases)
            for aliases in (GRAPH_ALIASES, NODE_ALIASES, LINK_ALIASES)
        }

    def normalise_name(self, name: str) -> str:
        """Return `name` in composed Unicode form and without outer whitespace, unless names are exact."""
        return str(name) if self._has_exact_names else normalise_unicode(name).strip()

    def parse_fields(self, record: Record, aliases: AliasTable) -> ParsedRecord:
        """Return the fields of `record` that `aliases` knows, and its other attributes.

        Raises:
            InputError: A value is invalid, or an unknown numeric attribute resembles a missing field.
        """
        parsed = parse_record(record, aliases, self._options_by_aliases[aliases], self.notes)
        if not self.is_saved:
            _reject_ambiguous_attributes(parsed, aliases)
        if "wavelength_gbps" in parsed.fields:
            self.line_rates_gbps.add(parsed.fields.pop("wavelength_gbps"))
        return parsed

    def map_records(
        self, records: Sequence[Record], kind: str, parse: Callable[[Record], Element]
    ) -> list[Element]:
        """Return `parse(record)` for each of `records`, whose `kind` is "node" or "link"."""
        elements = []
        for index, record in enumerate(records):
            try:
                if not isinstance(record, Mapping):
                    raise InputError(f"{record!r:.60} is not a {kind}; give an object with its attributes")
                elements.append(parse(record))
            except InputError as error:
                raise InputError(f"{self.format_location(record, kind, index)}: {error}") from None
        return elements

    def format_location(self, record: Any, kind: str, index: int) -> str:
        """Return the location of `record`, which is at `index` among the records of its `kind`."""
        if isinstance(record, LocatedRecord):
            return record.location
        location = f"{kind} number {index + 1}"
        if isinstance(record, Mapping) and kind == "node" and "id" in record:
            location = f'node "{record["id"]!s:.60}"'
        elif isinstance(record, Mapping) and "source" in record and "target" in record:
            location += f" ({record['source']!s:.60} - {record['target']!s:.60})"
        return f"{self.origin}, {location}" if self.origin else location


def _reject_ambiguous_attributes(parsed: ParsedRecord, aliases: AliasTable) -> None:
    """Raise an InputError for an unknown numeric attribute whose name resembles a field that is missing."""
    for key, value in parsed.other_attributes.items():
        field = find_similar_field(key, aliases)
        if field is None or field in parsed.fields or not starts_with_number(str(value)):
            continue
        if field != "fibres":
            remedy = f"if so, give {format_column_option(key, field)}"
            raise explain_ambiguous_column(key, f"may give the {field}", remedy)
        if parse_number(value) != 1:
            raise explain_ambiguous_column(key, "may count parallel links", "list each link separately")
