"""Matching of headers and attribute names, such as "Length (km)", `bw_mbps` or "Node A", to fields."""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

RATE_PATTERN = r"[kmgt]?(?:bps|b/s|bits?/s(?:ec)?|bits?persec)|[kmgt]bit"
NULL_VALUES = {"", "-", "–", "—", "none", "n/a", "na", "nan", "null"}  # cells that mean "no value"
# A header that ends in one of these words is descriptive: it states no constraint.
LABEL_WORDS = frozenset({"id", "index", "name", "label", "description"})
LABEL_WORDS |= {"note", "notes", "comment", "comments", "remark", "remarks"}
# The endpoints of links, flows and virtual links all have these aliases.
SOURCE_ALIASES = (
    "source src from origin source_node from_node src_node source_id node_a node1 site_a side_a a_end"
)
TARGET_ALIASES = (
    "target dst dest destination to target_node to_node dst_node destination_node target_id "
    "node_b node_z node2 site_b site_z side_b side_z b_end z_end"
)

_HEADER_CACHE_SIZE = 2**15  # above the maximum number of columns in a table
_MAX_UNIT_SUFFIX_LENGTH = 40  # bounds the time to search a long cell for a unit
_TRAILING_UNIT = re.compile(
    rf"[(\[]\s*(?:in\s+)?([^()\[\]]{{1,20}})[)\]]$|({RATE_PATTERN}|km|miles|[muµμn]s)$"
    r"|[\s_](m|mi|ft|feet|(?:kilo)?met(?:er|re)s|s|[mu]?sec|(?:milli|micro)?seconds)$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*")


class FieldMatch(NamedTuple):
    """The field that a header names, and the unit that it states."""

    field: str | None  # None if the header is not an alias of any field
    unit: str = ""


class AliasTable:
    """The names under which files may give each field. Letter case, spaces and punctuation are ignored.

    Args:
        aliases: The space-separated aliases of each field. The pseudo-field `unread` lists descriptive
            names, which are accepted but not used.

    Attributes:
        aliases_by_field: The list of aliases of each field.
        match_header: Returns the `FieldMatch` of a header or key. Its results are cached.
    """

    def __init__(self, **aliases: str) -> None:
        self.aliases_by_field = {field: text.split() for field, text in aliases.items()}
        self._field_by_alias = {
            fold_name(alias): field for field, names in self.aliases_by_field.items() for alias in names
        }
        self.match_header = lru_cache(_HEADER_CACHE_SIZE)(self._match_header)

    def has_field(self, name: str) -> bool:
        """Return whether `name`, with or without a unit, is an alias of a field."""
        return self.match_header(name).field is not None

    def compute_similarity(self, name: str, field: str) -> float:
        """Return the similarity, from 0 to 1, of `name` to the closest alias of `field`."""
        aliases = self.aliases_by_field[field]
        return max(SequenceMatcher(None, fold_name(name), fold_name(alias)).ratio() for alias in aliases)

    def _match_header(self, header: object) -> FieldMatch:
        name, unit = split_unit(str(header))
        if unit and (field := self._field_by_alias.get(fold_name(name or unit))):
            return FieldMatch(field, unit)
        return FieldMatch(self._field_by_alias.get(fold_name(str(header))))


def fold_name(name: str) -> str:
    """Return `name` case-folded and without spaces or punctuation, for comparison."""
    return re.sub(r"[\W_]+", "", name.casefold())


def normalise_unicode(name: str) -> str:
    """Return `name` in Unicode NFC, so that composed and decomposed accents compare equal."""
    return unicodedata.normalize("NFC", name)


def split_unit(header: str) -> tuple[str, str]:
    """Split a header into its name and its candidate unit, which is "" if there is none.

    The candidate is a trailing unit symbol or any trailing text in brackets, so it may not be a valid unit.
    """
    header = header.strip()
    match = _TRAILING_UNIT.search(header, max(0, len(header) - _MAX_UNIT_SUFFIX_LENGTH))
    if not match:
        return header, ""
    name = header[: match.start()].rstrip(" _-,/")
    name = re.sub(r"(?i)[\s_]in$", "", name)  # as in "length in km"
    return name, match[match.lastindex or 0].strip()


def split_words(header: str) -> list[str]:
    """Return the lower-case words of a header such as "maxDelay (ms)" or "max_delay_ms", without digits."""
    return [word.lower() for word in _WORD.findall(header)]


@lru_cache(_HEADER_CACHE_SIZE)
def get_unit_column_subject(header: str) -> str | None:
    """Return the folded name of the column whose unit the column `header` contains.

    The result is "length" for "Length unit", "" for "Unit", and None if `header` is not a unit column.
    """
    match = re.fullmatch(r"(.*?)(?:units?|uom)(?:of(?:measure)?(.*))?", fold_name(header))
    return (match[1] or match[2] or "") if match else None


def get_natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a sort key that compares runs of digits as numbers, so that "h2" precedes "h10"."""
    key = []
    for index, part in enumerate(re.split(r"([0-9]+)", name)):  # text and digits alternate
        if index % 2:
            digits = part.lstrip("0")
            key.append((len(digits), digits))
        else:
            key.append((0, part))
    return key
