"""A Virne data set: a directory with the substrate in p_net.gml, and one GML file per request in v_nets/."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.networks.fields import parse_quantity
from slicewave.formats.networks.gml import parse_gml, read_gml
from slicewave.formats.parsing.aliases import get_natural_sort_key
from slicewave.formats.parsing.documents import Document, ReadOptions
from slicewave.network.topology import Topology

_SUBSTRATE_FILE = "p_net.gml"
# The graph attributes that describe a request. The others describe the generator.
_REQUEST_ATTRIBUTE = re.compile("id|arrival_time|lifetime|.*latency.*")
_LATENCY_BOUND_KEYS = ("ltc", "latency", "max_latency")  # in ms
_ARRIVAL_EVENT = re.compile(r"\btype: 1\b")  # in events.yaml


def is_data_set(directory: Path) -> bool:
    """Return whether `directory` has the substrate or the requests of a Virne data set."""
    return has_substrate(directory) or bool(find_request_files(directory))


def has_substrate(directory: Path) -> bool:
    """Return whether `directory` has the substrate of a Virne data set."""
    return (directory / _SUBSTRATE_FILE).is_file()


def read_substrate(directory: Path, options: ReadOptions) -> Topology:
    """Return the substrate of the data set in `directory`. Raises InputError if it is missing or invalid."""
    if not has_substrate(directory):
        raise InputError(
            f"{directory}: this directory has no {_SUBSTRATE_FILE} of a Virne data set; name a topology file"
        )
    return read_gml(Document.read(directory / _SUBSTRATE_FILE, options))


def find_request_files(directory: Path) -> list[Path]:
    """Return the request files in `directory` or in its v_nets/, in natural order. There may be none."""
    paths = list(directory.glob("v_nets/[!.]*.gml")) or list(directory.glob("v_net*.gml"))
    return sorted(paths, key=lambda path: get_natural_sort_key(path.name))


def require_request_files(directory: Path) -> list[Path]:
    """Return the request files of the data set in `directory`, in natural order.

    Raises:
        InputError: There are none, or their count differs from that of the arrivals in events.yaml.
    """
    paths = find_request_files(directory)
    if not paths:
        raise InputError(
            f"{directory}: this directory has no v_nets of a Virne data set; name a file of requests"
        )
    events_path = directory / "events.yaml"
    if events_path.is_file():
        arrival_count = len(_ARRIVAL_EVENT.findall(Document.read(events_path).text))
        if arrival_count != len(paths):
            raise InputError(
                f"{events_path}: it has {arrival_count} arrivals, but there are {len(paths)} requests in "
                "v_nets; copy the complete data set"
            )
    return paths


def read_request_records(paths: list[Path], options: ReadOptions) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield the request in each of the files at `paths`, in node-link form, with the file's path.

    Raises:
        InputError: A file is not valid GML, or a latency bound is invalid.
    """
    for path in paths:
        nodes, links, graph = parse_gml(Document.read(path, options))
        record = {
            key: value
            for key, value in graph.items()
            if _REQUEST_ATTRIBUTE.fullmatch(key) and key not in _LATENCY_BOUND_KEYS
        }
        with prefix_errors(path):
            links = [_apply_latency_bound(link, graph, options) for link in links]
        yield record | {"nodes": list(map(dict, nodes)), "links": links}, str(path)


def _apply_latency_bound(
    link: dict[str, Any], request: dict[str, Any], options: ReadOptions
) -> dict[str, Any]:
    """Return `link` with the tightest latency bound among its own and its request's as `max_latency_ms`."""
    bounds_ms = [
        parse_quantity(value, key)
        for key, value in (*link.items(), *request.items())
        if key in _LATENCY_BOUND_KEYS and not options.is_ignored(key)
    ]
    record = {key: value for key, value in link.items() if key not in _LATENCY_BOUND_KEYS}
    if bounds_ms:
        record["max_latency_ms"] = min(bounds_ms)
    return record
