"""Read options, and the loading and parsing of a file's contents within the input limits."""

import codecs
import io
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, Self, get_args
from xml.etree.ElementTree import Element, ParseError

import orjson
from defusedxml import DefusedXmlException, ElementTree

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.output_directory import atomic_file, register_input_file
from slicewave.formats.parsing.aliases import fold_name, get_unit_column_subject, split_unit
from slicewave.formats.parsing.column_options import get_column_usage, keep_header_unit
from slicewave.formats.parsing.units import RATE_UNITS

Names = str | Iterable[str] | None
Columns = Mapping[str, str] | None
ReverseLinks = Literal["merge", "parallel"]
Syntax = Literal["csv", "xlsx", "json", "xml", "gml", "sndlib"]

BOM = "\ufeff"
TRUNCATED_FILE_REMEDY = "check that the file is not truncated, and correct it there"

_SYNTAX_BY_SUFFIX: dict[str, Syntax] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".xlsx": "xlsx",
    ".json": "json",
    ".jsonl": "json",
    ".xml": "xml",
    ".graphml": "xml",
    ".gml": "gml",
}
_SIGNATURE_BYTES = 4096  # the length of the prefix that is searched for a signature
_SIGNATURE_BY_SYNTAX: dict[Syntax, bytes] = {
    "xlsx": rb"\APK\x03\x04",
    "xml": rb"\A\s*<",
    "json": rb"\A\s*[{\[]",
    "sndlib": rb"\A\s*\?SNDlib|^NODES \(",
    "gml": rb"^[ \t]*graph\s*\[",
}
_REMEDY_BY_UNSUPPORTED_SUFFIX = {
    **dict.fromkeys([".gz", ".bz2", ".xz", ".zip", ".tgz", ".tar"], "unpack it first"),
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "save it as .xlsx or .csv"),
    **dict.fromkeys(
        [".n2p", ".gexf", ".dot", ".gv", ".brite", ".kml", ".geojson", ".pkl", ".parquet"],
        "export it as GraphML, GML, node-link JSON or CSV",
    ),
    ".toml": "give a scenario in place of the topology to `slicewave place` or `slicewave groom`",
}
_JSON_STRING_OR_NAN = re.compile(r'"(?:[^"\\]|\\.)*+"?|NaN')


@dataclass(frozen=True)
class ReadOptions:
    """The options that all readers take. They supply what a file does not state itself.

    Attributes:
        unit: The unit of demands for which the file states none.
        encoding: The encoding of text files. None means UTF-8.
        ignore: The columns and attributes to skip. Stored as a tuple.
        columns: The field that each header or attribute name stands for. Stored as a dict.
        reverse_links: Whether A-B and B-A are one link ("merge") or two ("parallel").
        link_status: The values of a link's status that mean "in service". Stored as a tuple.

    Raises:
        InputError: If an option is invalid.
    """

    unit: str | None = None
    encoding: str | None = None
    ignore: Names = ()
    columns: Columns = None
    reverse_links: ReverseLinks | None = None
    link_status: Names = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "ignore", _to_tuple(self.ignore))
        object.__setattr__(self, "link_status", _to_tuple(self.link_status))
        object.__setattr__(self, "columns", _validate_columns(self.columns or {}))
        get_column_usage().columns.update(self.columns or {})
        if self.reverse_links not in (None, *get_args(ReverseLinks)):
            raise InputError(f'--reverse-links must be "merge" or "parallel", got "{self.reverse_links}"')
        if self.unit is not None:
            with prefix_errors("--unit"):
                RATE_UNITS.get_scale(self.unit)
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(
                f'--encoding: "{self.encoding}" is not a text encoding; give one such as cp1252 or utf-16'
            ) from None

    def is_ignored(self, header: object) -> bool:
        """Return whether `ignore` names `header`, with or without its unit, in any letter case."""
        if not self.ignore:
            return False
        if _get_match_key(str(header)) in self._ignored_keys:
            return True
        name, _ = split_unit(str(header))
        return _get_match_key(name) in self._ignored_keys

    @cached_property
    def _ignored_keys(self) -> set[str]:
        return set(map(_get_match_key, self.ignore or ())) - {""}

    def get_field(self, header: object) -> str | None:
        """Return the field that `--column` gives `header`, or None. Headers match as in `is_ignored`."""
        if not self.columns:
            return None
        for name in (str(header), split_unit(str(header))[0]):
            if option := self._option_by_key.get(_get_match_key(name)):
                option_header, field = option
                get_column_usage().matched_headers.add(option_header)
                return field
        return None

    def resolve_header(self, header: str) -> str:
        """Return the name under which to read `header`: its `--column` field, or else `header` itself.

        A unit that the header states is kept: with `span=length_km`, "Span (miles)" resolves to
        "length (miles)", and "span_unit" to "length_unit".
        """
        if not self.columns:
            return header
        if field := self.get_field(header):
            return keep_header_unit(header, field)
        if option := self._option_by_key.get(get_unit_column_subject(header) or ""):
            _, field = option
            field_name, _ = split_unit(field)
            return f"{field_name or 'bandwidth'}_unit"  # a field such as "gbps" is only a unit
        return header

    def restrict_columns(self, is_field: Callable[[str], bool]) -> Self:
        """Return a copy with only those `--column` options whose field satisfies `is_field`."""
        columns = {header: field for header, field in (self.columns or {}).items() if is_field(field)}
        return replace(self, columns=columns)

    @cached_property
    def _option_by_key(self) -> dict[str, tuple[str, str]]:
        """The header and field of each `--column` option, by the header's match key."""
        return {_get_match_key(header): (header, field) for header, field in (self.columns or {}).items()}


def _to_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _validate_columns(columns: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(columns, Mapping):
        raise InputError(f'columns must be a mapping such as {{"weight": "length_km"}}, got {columns!r:.60}')
    for header, field in columns.items():
        if not all(isinstance(name, str) and name.strip() for name in (header, field)):
            raise InputError(f'--column "{header}={field}" must be HEADER=FIELD, such as weight=length_km')
    return dict(columns)


def _get_match_key(name: str) -> str:
    """Return the key under which an option matches a header. A name such as "#" has only punctuation."""
    return fold_name(name) or name.strip()


DEFAULT_READ_OPTIONS = ReadOptions()


def explain_ambiguous_column(header: str, problem: str, remedy: str) -> InputError:
    """Return the error for a column or attribute that may affect the result but cannot be interpreted.

    Args:
        header: The name of the column or attribute.
        problem: The predicate that follows the name, such as "may be a constraint".
        remedy: How to make it usable. The message offers `--ignore-column` as the alternative.
    """
    # The shell expands some characters between double quotes.
    quoted = shlex.quote(header) if re.search(r'["$`\\!]', header) else f'"{header}"'
    return InputError(f'"{header:.60}" {problem}; {remedy}, or leave it out with --ignore-column {quoted}')


def open_binary(path: Path) -> IO[bytes]:
    """Open an input file, and register it so that the job's output cannot overwrite it.

    Raises:
        InputError: If the file cannot be opened.
    """
    register_input_file(path)
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None


@contextmanager
def open_text(path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[io.TextIOWrapper]:
    """Open an input file as a text stream in the encoding of `options`.

    Raises:
        InputError: If the file cannot be opened, or if the block reads bytes that cannot be decoded.
    """
    try:
        with io.TextIOWrapper(open_binary(path), options.encoding or "utf-8") as file:
            yield file
    except UnicodeError:
        raise _explain_decoding_error(str(path), options) from None


def stage_output_file(syntax: Syntax, path: str | PathLike[str]) -> AbstractContextManager[Path]:
    """Return an `atomic_file` for writing `path` in the format `syntax`.

    Raises:
        InputError: If the file extension belongs to another format, so that the file could not be read back.
    """
    if _SYNTAX_BY_SUFFIX.get(Path(path).suffix.lower(), syntax) != syntax:
        raise InputError(f"{path}: the output format is {syntax.upper()}; end the name in .{syntax}")
    return atomic_file(Path(path))


def _explain_decoding_error(location: str, options: ReadOptions) -> InputError:
    return InputError(
        f"{location}: the text is not {options.encoding or 'UTF-8'}; save the file as UTF-8, or name its "
        "encoding, as in --encoding cp1252 or --encoding utf-16"
    )


@dataclass(frozen=True)
class Document:
    """A file that is loaded into memory. It is decoded and parsed on first use.

    The properties `text`, `json` and `xml` raise InputError if the contents are malformed.
    """

    path: Path
    data: bytes
    options: ReadOptions = DEFAULT_READ_OPTIONS

    @classmethod
    def read(cls, path: Path, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Self:
        """Load the file `path`.

        Raises:
            InputError: If it is unreadable, empty, too large, or has the extension of an unsupported format.
        """
        max_bytes = input_limits.MAX_FILE_BYTES
        with open_binary(path) as file, prefix_errors(path):
            if remedy := _REMEDY_BY_UNSUPPORTED_SUFFIX.get(path.suffix.lower()):
                raise InputError(f"{path.suffix} is not a supported format for this input; {remedy}")
            input_limits.require_within_limit(path.stat().st_size, max_bytes, "bytes")
            data = file.read(max_bytes + 1)  # a pipe reports a size of 0
            input_limits.require_within_limit(len(data), max_bytes, "bytes")
            if not data.strip():
                raise InputError("the file is empty; check that it was saved")
        return cls(path, data, options)

    def restrict_columns(self, is_field: Callable[[str], bool]) -> Self:
        """Return this document with only those `--column` options whose field satisfies `is_field`."""
        options = self.options.restrict_columns(is_field)
        return self if options == self.options else replace(self, options=options)

    @cached_property
    def syntax(self) -> Syntax:
        """The format that the file extension implies, or else that the contents show. The default is CSV."""
        if syntax := _SYNTAX_BY_SUFFIX.get(self.path.suffix.lower()):
            return syntax
        prefix = self.data[:_SIGNATURE_BYTES]
        if self.options.encoding and not prefix.startswith(b"PK"):  # a workbook is a binary ZIP archive
            prefix = self.text[:_SIGNATURE_BYTES].encode()
        prefix = prefix.removeprefix(codecs.BOM_UTF8)
        for syntax, signature in _SIGNATURE_BY_SYNTAX.items():
            if re.search(signature, prefix, re.MULTILINE):
                return syntax
        return "csv"

    @cached_property
    def text(self) -> str:
        """The decoded contents, without a byte order mark."""
        try:
            return self.data.decode(self.options.encoding or "utf-8").removeprefix(BOM)
        except UnicodeError as error:
            line_number = self.data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise _explain_decoding_error(f"{self.path}, line {line_number}", self.options) from None

    @cached_property
    def json(self) -> Any:
        """The contents parsed as JSON."""
        try:
            value = orjson.loads(_quote_nan(self.text))
        except orjson.JSONDecodeError as error:
            location = f"{self.path}, line {error.lineno}, column {error.colno}"
            raise InputError(f"{location}: not valid JSON ({error.msg}); {TRUNCATED_FILE_REMEDY}") from None
        with prefix_errors(self.path):
            require_nesting_limit(value)
        return value

    @cached_property
    def xml(self) -> Element:
        """The root element, with namespaces removed from all tags. Entity declarations are rejected."""
        source = io.StringIO(self.text) if self.options.encoding else io.BytesIO(self.data)
        depth = 0
        try:
            for event, element in ElementTree.iterparse(source, ("start", "end")):
                depth += 1 if event == "start" else -1
                if event == "end":
                    element.tag = element.tag.rpartition("}")[2]
                elif depth > input_limits.MAX_NESTING_DEPTH:
                    break
        except DefusedXmlException:
            raise InputError(f"{self.path}: XML entities are not expanded; write their text out") from None
        except (ParseError, LookupError, ValueError) as error:  # the last two mean an unusable encoding
            declares_other_encoding = re.search(rb"(?i)encoding=.(?!utf-8)", self.data[:100])
            if not declares_other_encoding:
                _ = self.text  # raises a more specific error if the cause is the encoding
            raise InputError(f"{self.path}: not valid XML ({error}); {TRUNCATED_FILE_REMEDY}") from None
        with prefix_errors(self.path):
            require_depth_limit(depth)
        return element


def _quote_nan(text: str) -> str:
    """Turn each bare NaN, which Python writes but JSON forbids, into a string, as it is in GraphML."""
    if "NaN" not in text:
        return text
    return _JSON_STRING_OR_NAN.sub(lambda match: '"NaN"' if match[0] == "NaN" else match[0], text)


def require_depth_limit(depth: int) -> None:
    """Raise InputError if the nesting depth `depth` exceeds the limit."""
    max_depth = input_limits.MAX_NESTING_DEPTH
    input_limits.require_within_limit(depth, max_depth, "levels of nesting", "flatten the file")


def require_nesting_limit(value: Any) -> None:
    """Raise InputError if the parsed JSON `value` is nested deeper than the limit."""
    level = [value]
    depth = 0
    while containers := [item for item in level if type(item) is dict or type(item) is list]:
        depth += 1
        require_depth_limit(depth)
        level = [child for item in containers for child in (item.values() if type(item) is dict else item)]
