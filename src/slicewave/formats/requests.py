"""Reading and writing of slice requests: JSON Lines, a JSON list or a Virne data set."""

import re
import shlex
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import orjson

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.output_directory import atomic_file
from slicewave.core.text_format import format_names
from slicewave.formats.fields.alias_tables import (
    FUNCTION_ALIASES,
    REQUEST_ALIASES,
    VIRTUAL_LINK_ALIASES,
    is_function_field,
    is_request_field,
)
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.networks import virne
from slicewave.formats.networks.attribute_aliases import RESOURCE_ALIASES
from slicewave.formats.parsing.aliases import AliasTable
from slicewave.formats.parsing.bandwidth_units import BandwidthUnitChecker
from slicewave.formats.parsing.column_options import format_column_option, match_headers_early
from slicewave.formats.parsing.documents import (
    BOM,
    Columns,
    Names,
    ReadOptions,
    open_binary,
    require_nesting_limit,
)
from slicewave.formats.parsing.json_records import read_json_records
from slicewave.formats.parsing.units import RATE_UNITS, UNITS_BY_FIELD, get_value_unit, parse_number
from slicewave.network.topology import Topology
from slicewave.placement.requests import Request

# A list of requests, a key that only requests have, or two JSON objects on consecutive lines.
_REQUEST_FILE_SIGNATURE = re.compile(
    r'(?i)"(requests"\s*:\s*\[|(arrival|arrival_time|lifetime)"\s*:)|}[ \t\r]*\n\s*{'
)
_SIGNATURE_BYTES = 2**16  # the length of the prefix that is searched for the signature
_NON_NUMERIC_FIELDS = {
    "id",
    "name",
    "source",
    "target",
    "hosts",
    "class",
    "replaces",
    "protected",
    "priority",
    "preempt",
}
_RATE_FIELDS = ("bandwidth", "reverse_bandwidth")


class RequestFile:
    """An iterable of requests that reads its file again, one request at a time, on each iteration.

    Attributes:
        path: The file or directory.
        skipped_keys: The descriptive keys that iteration has skipped so far.
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.skipped_keys: set[str] = set()
        self._options = options
        self._topology: Topology | None = None
        self._virne_files = virne.require_request_files(path) if path.is_dir() else []
        self._is_consumed_pipe = False
        if not (self._virne_files or path.is_fifo()):
            open_binary(path).close()  # so that an unreadable file fails here, and not on iteration
        match_headers_early(path, options.restrict_columns(is_request_field).columns or (), self)

    def __repr__(self) -> str:
        return f"<RequestFile {str(self.path)!r}>"

    def match_units(self, topology: Topology, transport: str = "links") -> Self:
        """Return a copy that rejects a bandwidth whose unit is not comparable with those of `topology`.

        The bandwidths of the links do not count if the `transport` is lightpaths, whose rates are in Gbps.
        """
        request_file = copy(self)
        request_file._topology = topology if transport == "links" else replace(topology, bandwidth_units={})
        return request_file

    def __iter__(self) -> Iterator[Request]:
        # Normalisation takes most of the time, so it is skipped while the records are in the canonical form
        # that `write_requests` produces.
        is_file_canonical = not (self._options.ignore or self._options.columns)
        canonical_function_keys = {"id", "hosts", "processing_ms", *RESOURCE_ALIASES}
        normaliser = _RecordNormaliser(self._options, self.skipped_keys)
        unit_checker = None if self._topology is None else BandwidthUnitChecker(self._topology)
        for index, (record, location) in enumerate(self._read_records()):
            if is_file_canonical:
                try:
                    request = Request.from_dict(record, location)
                except InputError:
                    is_file_canonical = False
            # `Request.from_dict` takes any unknown key of a function for a resource, even an alias.
            if is_file_canonical and all(map(canonical_function_keys.issuperset, record["nodes"])):
                if (
                    unit_checker
                    and not unit_checker.has_unitless_bandwidth
                    and any(link.peak_bandwidth for link in request.links)
                ):
                    with prefix_errors(location):
                        unit_checker.check_request({"": "bandwidth"})
            else:
                with prefix_errors(location):
                    normalised_record, key_by_unit = normaliser.normalise_request(record, index)
                    request = Request.from_dict(normalised_record, location)
                    if unit_checker:
                        unit_checker.check_request(key_by_unit)
                for function in request.functions:
                    canonical_function_keys.update(function.resources)
            yield request

    def _read_records(self) -> Iterator[tuple[Any, str]]:
        """Return an iterator over the raw records and their locations."""
        if self._virne_files:
            return virne.read_request_records(self._virne_files, self._options)
        if self._is_consumed_pipe:
            raise InputError(f"{self.path}: a pipe can be read only once; save the requests to a file")
        self._is_consumed_pipe = self.path.is_fifo()
        return read_json_records(self.path, "request", self._options)


@check_columns()
def read_requests(
    path: str | PathLike[str], *, encoding: str | None = None, ignore: Names = (), columns: Columns = None
) -> RequestFile:
    """Open a file of slice requests for lazy reading.

    Args:
        path: A JSON Lines file, a JSON list, or the directory of a Virne data set.
        encoding: The encoding of the text. The default is UTF-8.
        ignore: The keys to skip.
        columns: The field that each key stands for, as in `{"ttl": "lifetime"}`.

    Returns:
        An iterable of `Request`. Each iteration reads the file again, in constant memory for JSON Lines.

    Raises:
        InputError: If the file cannot be opened or an option is invalid. An invalid request raises it during
            iteration.
    """
    return RequestFile(Path(path), ReadOptions(encoding=encoding, ignore=ignore, columns=columns))


def is_request_file(path: Path, options: ReadOptions) -> bool:
    """Return whether a file contains requests and not a topology, judging by its extension and its start."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return True
    if not path.is_file():
        return False
    with open_binary(path) as file:
        prefix = file.read(_SIGNATURE_BYTES).decode(options.encoding or "utf-8", "ignore")
    prefix = prefix.removeprefix(BOM).lstrip()
    return prefix.startswith("[") or (prefix.startswith("{") and bool(_REQUEST_FILE_SIGNATURE.search(prefix)))


def encode_request_line(request: Request) -> bytes:
    """Return `request` as one line of JSON, including the line break."""
    return orjson.dumps(request.to_dict(), default=float, option=orjson.OPT_APPEND_NEWLINE)


def write_requests(requests: Iterable[Request], path: str | PathLike[str]) -> None:
    """Save requests as JSON Lines, which `read_requests` reads back unchanged.

    Args:
        requests: The requests. They are consumed one at a time.
        path: The output file, which is replaced atomically.
    """
    with atomic_file(Path(path)) as staged_path, staged_path.open("wb") as file:
        file.writelines(map(encode_request_line, requests))


class _RecordNormaliser:
    """Converts the records of one file to the keys and units that `Request.from_dict` takes.

    Args:
        options: The read options.
        skipped_keys: A set to which the skipped descriptive keys are added.
    """

    def __init__(self, options: ReadOptions, skipped_keys: set[str]) -> None:
        self._skipped_keys = skipped_keys
        self._options_by_aliases = {
            REQUEST_ALIASES: options.restrict_columns(REQUEST_ALIASES.has_field),
            FUNCTION_ALIASES: options.restrict_columns(is_function_field),
            VIRTUAL_LINK_ALIASES: options.restrict_columns(VIRTUAL_LINK_ALIASES.has_field),
        }
        self._bandwidth_key_by_unit: dict[str, str] = {}  # of the current request

    def normalise_request(self, record: Any, index: int) -> tuple[Any, dict[str, str]]:
        """Normalise one record. A malformed structure is left for `Request.from_dict` to reject.

        Args:
            record: The parsed JSON of the request.
            index: Its position in the file, which is its default id.

        Returns:
            The normalised record, and for each bandwidth unit that it uses, a key that has that unit.
        """
        require_nesting_limit(record)
        self._bandwidth_key_by_unit = {}
        request = self._normalise_object(record, REQUEST_ALIASES)
        if not isinstance(request, dict):
            return request, {}
        if isinstance(request.get("graph"), dict):  # NetworkX stores the request's own fields there
            request = self._normalise_object(request.pop("graph"), REQUEST_ALIASES) | request
        request.setdefault("id", index)
        for key, aliases in (("nodes", FUNCTION_ALIASES), ("links", VIRTUAL_LINK_ALIASES)):
            if isinstance(request.get(key), list):
                request[key] = [self._normalise_object(item, aliases) for item in request[key]]
        return request, self._bandwidth_key_by_unit

    def _normalise_object(self, record: Any, aliases: AliasTable) -> Any:
        """Return a request, function or link with canonical keys and converted values."""
        if not isinstance(record, dict):
            return record
        options = self._options_by_aliases[aliases]
        normalised: dict[str, Any] = {}
        for key, value in record.items():
            resolved_key = options.resolve_header(key)
            field, unit = aliases.match_header(resolved_key)
            if options.is_ignored(key):
                continue
            if field == "unread":
                if value is not False:  # NetworkX always writes "directed": false
                    self._skipped_keys.add(key)
                continue
            if field is None and aliases is not FUNCTION_ALIASES:  # a function's unknown key is a resource
                raise _explain_unknown_key(key, aliases)
            name = field or resolved_key.strip()
            if name in normalised:
                raise InputError(f'"{key}" gives the {name} a second time; remove one')
            if field in _RATE_FIELDS:
                normalised[name] = self._convert_rate(value, key, unit)
            else:
                normalised[name] = _convert_value(value, key, field, unit)
        if "name" in normalised:  # a name serves as the id, unless there is one
            if "id" in normalised:
                self._skipped_keys.add("name")
            normalised.setdefault("id", normalised.pop("name"))
        return normalised

    def _convert_rate(self, value: Any, key: str, unit: str) -> Any:
        """Convert a bandwidth, or a list with one for each period, to Gbps, and record its units."""
        if isinstance(value, list):
            return [self._convert_rate(item, key, unit) for item in value]
        if parse_number(value, RATE_UNITS):  # 0 needs no unit
            self._bandwidth_key_by_unit[get_value_unit(value) or unit] = key
        return parse_number(value, RATE_UNITS, unit)


def _convert_value(value: Any, key: str, field: str | None, unit: str) -> Any:
    """Convert a value to the type and unit of its field.

    Args:
        value: The value in the file.
        key: Its key in the file.
        field: The field that the key matches, or None for a user-defined resource.
        unit: The unit that the key states, or "".
    """
    if (field or key.strip()) in _NON_NUMERIC_FIELDS:
        return int(value) if type(value) is float and value.is_integer() else value
    if field in ("max_latency_ms", "processing_ms") and not (unit or get_value_unit(value)):
        # The suggested field keeps the key's name if it can, since the links may have a column of that name.
        stem = key if VIRTUAL_LINK_ALIASES.has_field(key) else field.removesuffix("_ms")
        options = (format_column_option(key, f"{stem}_{suffix}") for suffix in ("ms", "us"))
        raise InputError(f'"{key}" states no unit; rename it to "{field}", or give {" or ".join(options)}')
    if unit and field in ("arrival", "lifetime"):
        raise InputError(
            f'"{key}" has a unit; give "arrival" and "lifetime" in the same unit, without naming it'
        )
    return parse_number(value, UNITS_BY_FIELD.get(field) if field else None, unit)


def _explain_unknown_key(key: str, aliases: AliasTable) -> InputError:
    """Return the error for a key of a request or a link that matches none of `aliases`."""
    fields = [field for field in aliases.aliases_by_field if field not in ("unread", "graph", "name")]
    closest_field = max(fields, key=partial(aliases.compute_similarity, key))
    subject = "a request" if aliases is REQUEST_ALIASES else "a link"
    hint = format_suggestion(key, fields) or f"; the keys are {format_names(fields, len(fields))}."
    return InputError(
        f'{subject} has the unknown key "{key}"{hint} If it holds the {closest_field}, give '
        f"{format_column_option(key, closest_field)}, or leave it out with --ignore-column {shlex.quote(key)}"
    )
