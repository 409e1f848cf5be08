"""GML, as the Internet Topology Zoo, NetworkX, igraph, yEd and Virne write it.

NetworkX's parser is not used: it rejects undeclared parallel links and numbers such as 1e9, and it does not
preserve the order and direction of links.
"""

import html
import re
from typing import Any

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.formats.networks.builder import build_topology, drop_repeated_ids, use_labels_as_ids
from slicewave.formats.networks.fields import ENDPOINT_KEYS
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.parsing.documents import TRUNCATED_FILE_REMEDY, Document, require_depth_limit
from slicewave.network.topology import Topology

# A key with its value or opening bracket, a closing bracket, a comment, or an invalid word.
_TOKEN = re.compile(
    r"""(?: (?P<key>[A-Za-z_]\w*+) \s*+ (?:\#.*\s*+)*+
            (?: (?P<open>\[) | "(?P<quoted>[^"]*+)" | (?P<unquoted>[-+.\w]++) )
          | (?P<close>\]) | \#.* | \S++ )? \s*+""",
    re.VERBOSE,
)
_HTML_ENTITY = re.compile(r"&#?\w+;")
_LIST_START_MARKER = "_networkx_list_start"  # NetworkX writes it before the item of a single-item list
_EMPTY_LIST_MARKERS = ("()", "[]")


def read_gml(document: Document) -> Topology:
    """Return the topology in a GML `document`. Raises InputError if it is invalid."""
    nodes, links, graph = parse_gml(document)
    # yEd also lists the group boxes that it draws around nodes as nodes.
    endpoints = {link[key] for link in links for key in ENDPOINT_KEYS}
    nodes = [node for node in nodes if not node.pop("isGroup", 0) or node["id"] in endpoints]
    resource_names = _list_virne_resources(graph)
    for node in nodes:
        node.pop("gid", None)  # the id of its yEd group
        graphics = node.get("graphics")
        if isinstance(graphics, dict) and "x" not in node and "y" not in node:
            node.update(x=graphics.get("x"), y=graphics.get("y"))
        if resource_names:
            node["resources"] = {name: node[name] for name in resource_names if name in node}
    notes = [] if document.options.is_ignored("label") else use_labels_as_ids(nodes, links, "label")
    links = drop_repeated_ids(links)
    return build_topology(nodes, links, graph, str(document.path), document.options, notes=notes)


def parse_gml(document: Document) -> tuple[list[Any], list[Any], dict[str, Any]]:
    """Return the node records and the link records of `document` in file order, and the graph's attributes.

    Raises:
        InputError: The syntax is invalid, or a node or an edge lacks its id or an endpoint.
    """
    text = document.text.replace("\r\n", "\n").replace("\r", "\n")
    graph = _parse_blocks(text, str(document.path)).get("graph")
    if not isinstance(graph, dict):
        raise InputError(f"{document.path}: not valid GML; it needs exactly one graph [ ... ]")
    nodes = _to_list(graph.pop("node", []))
    links = _to_list(graph.pop("edge", []))
    for records, key in ((nodes, "id"), (links, "source"), (links, "target")):
        if not all(_has_scalar(record, key) for record in records):
            remedy = "give each node one id, and each edge one source and one target"
            raise InputError(f"{document.path}: not valid GML; {remedy}")
    return nodes, links, graph


def _has_scalar(record: Any, key: str) -> bool:
    return isinstance(record, dict) and isinstance(record.get(key), str | int | float)


def _list_virne_resources(graph: dict[str, Any]) -> list[str]:
    """Return the names of the node attributes that a Virne file declares to be resources."""
    return [
        str(setting.get("name"))
        for setting in _to_list(graph.get("node_attrs_setting"))
        if isinstance(setting, dict) and setting.get("type") == "resource"
    ]


def _parse_blocks(text: str, path: str) -> dict[str, Any]:
    """Return the top-level entries of `text`. Each bracketed block is a record with its line number."""
    open_blocks = [LocatedRecord(path)]
    line_number = 1
    try:
        for token in _TOKEN.finditer(text):
            key, quoted, unquoted, opening_bracket = token.group("key", "quoted", "unquoted", "open")
            if opening_bracket:
                block = LocatedRecord(f"{path}, line {line_number}")
                _add_entry(open_blocks[-1], key, block)
                open_blocks.append(block)
                require_depth_limit(len(open_blocks))
            elif key:
                value = _parse_unquoted(unquoted) if quoted is None else _parse_quoted(quoted)
                _add_entry(open_blocks[-1], key, value)
            elif token["close"] and len(open_blocks) > 1:
                open_blocks.pop()
            elif token[0].strip()[:1] not in ("", "#"):
                raise InputError(f'not valid GML ("{token[0].strip():.40}"); {TRUNCATED_FILE_REMEDY}')
            line_number += token[0].count("\n")
    except InputError as error:
        raise InputError(f"{path}, line {line_number}: {error}") from None
    if len(open_blocks) > 1:
        location = open_blocks[-1].location
        raise InputError(f"{location}: not valid GML (the bracket is never closed); {TRUNCATED_FILE_REMEDY}")
    return open_blocks[0]


def _add_entry(block: LocatedRecord, key: str, value: Any) -> None:
    """Set `key` in `block`. The values of a repeated key form a list."""
    if key not in block:
        block[key] = [] if value == _LIST_START_MARKER else value
    elif isinstance(block[key], list):
        block[key].append(value)
        max_count = input_limits.MAX_NODES if key == "node" else input_limits.MAX_LINKS
        input_limits.require_within_limit(len(block[key]), max_count, f"{key}s")
    else:
        block[key] = [block[key], value]


def _parse_quoted(text: str) -> Any:
    if text in _EMPTY_LIST_MARKERS:
        return ()
    return _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace("\n", " ")


def _parse_unquoted(word: str) -> Any:
    try:
        return int(word) if word.lstrip("+-").isdecimal() else float(word)
    except ValueError:
        return word


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
