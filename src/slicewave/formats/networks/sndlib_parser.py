"""The syntax of SNDlib's XML and native formats (Orlowski et al., 2010), parsed into the same records."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from slicewave.core.errors import InputError
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.parsing.documents import TRUNCATED_FILE_REMEDY, Document
from slicewave.formats.parsing.units import is_number, parse_number

# For each kind of entry: the XML path of its section, and the XML path of each field within an entry.
_XML_ENDPOINTS = {"source": "source", "target": "target"}
_XML_SECTIONS = {
    "node": ("networkStructure/nodes", {"x": "coordinates/x", "y": "coordinates/y"}),
    "link": ("networkStructure/links", _XML_ENDPOINTS | {"capacity": "preInstalledModule/capacity"}),
    "demand": ("demands", _XML_ENDPOINTS | {"routing_unit": "routingUnit", "value": "demandValue"}),
}

# For each kind of entry: the pattern of its line in the native format, and an example for error messages.
_ID_AND_ENDPOINTS = r"(?P<id>\S+) \( (?P<source>\S+) (?P<target>\S+) \) "
_NODE_EQUIPMENT = r"(?: \( (?:[^()]+ )?\)){0,3}"
_NATIVE_ENTRIES = {
    "node": (r"(?P<id>\S+)(?: \( (?P<x>\S+) (?P<y>\S+) \))?" + _NODE_EQUIPMENT, "name ( 6.04 50.76 )"),
    "link": (_ID_AND_ENDPOINTS + r"(?P<capacity>\S+) .*", "id ( a b ) 40 0 0 0 ( )"),
    "demand": (
        _ID_AND_ENDPOINTS + r"(?P<routing_unit>\S+) (?P<value>\S+) (?P<hops>\S+)",
        "id ( a b ) 1 34.0 UNLIMITED",
    ),
}
_NATIVE_TOKEN = re.compile(r"[()]|[^\s()]+")
_SECTION_HEADER = re.compile(r"(?P<name>[A-Z_]+)\s*\(\s*(?P<close>\))?")


class Instance(NamedTuple):
    """The content of an SNDlib file."""

    path: Path
    meta: dict[str, str]  # the META section
    entries: dict[str, list[LocatedRecord]]  # by "node", "link" or "demand", if the file has that section
    is_geographic: bool = False  # whether x and y are a longitude and a latitude
    has_path_limits: bool = False  # whether it has admissible paths or hop limits

    def get_section(self, kind: str) -> list[LocatedRecord]:
        """Return the entries of this `kind`. Raises InputError if the file has no such section."""
        if kind not in self.entries:
            raise InputError(f"{self.path}: it has no section of {kind}s; check that the file is complete")
        return self.entries[kind]


def parse_xml(document: Document) -> Instance:
    """Return the content of an SNDlib XML `document`."""
    root = document.xml
    path = str(document.path)
    entries: dict[str, list[LocatedRecord]] = {}
    for kind, (section_path, field_paths) in _XML_SECTIONS.items():
        if root.find(section_path) is not None:
            entries[kind] = []
        for entry_number, element in enumerate(root.iterfind(f"{section_path}/{kind}"), 1):
            location = f'{path}, {kind} "{element.get("id", entry_number)}"'
            entry = LocatedRecord(location, {"id": element.get("id")})
            for field, field_path in field_paths.items():
                entry[field] = element.findtext(field_path, "").strip() or None
            entries[kind].append(entry)
    meta = {element.tag: (element.text or "").strip() for element in root.iterfind("meta/*")}
    is_geographic = root.find("networkStructure/nodes[@coordinatesType='geographical']") is not None
    has_path_limits = any(root.find(f".//{tag}") is not None for tag in ("admissiblePath", "maxPathLength"))
    return Instance(document.path, meta, entries, is_geographic, has_path_limits)


def parse_native(document: Document) -> Instance:
    """Return the content of a `document` in SNDlib's native format. Raises InputError if it is malformed."""
    sections = _split_sections(document)
    entries: dict[str, list[LocatedRecord]] = {}
    for kind, (pattern, example) in _NATIVE_ENTRIES.items():
        section_name = f"{kind.upper()}S"
        if section_name not in sections:
            continue
        entries[kind] = []
        for line_number, text in sections[section_name]:
            location = f"{document.path}, line {line_number}"
            match = re.fullmatch(pattern, " ".join(_NATIVE_TOKEN.findall(text)))
            if not match:
                raise InputError(f'{location}: the entry is malformed; write it as "{example}"')
            entries[kind].append(LocatedRecord(location, match.groupdict()))

    meta = {}
    for _, text in sections.get("META", ()):
        key, _, value = text.partition("=")
        meta[key.strip()] = value.strip()
    points = [
        (parse_number(node["x"]), parse_number(node["y"])) for node in entries.get("node", ()) if node["x"]
    ]
    has_hop_limits = any(demand["hops"] != "UNLIMITED" for demand in entries.get("demand", ()))
    has_path_limits = has_hop_limits or bool(sections.get("ADMISSIBLE_PATHS"))
    return Instance(document.path, meta, entries, are_geographic(points), has_path_limits)


def _split_sections(document: Document) -> dict[str, list[tuple[int, str]]]:
    """Return the line number and the text of each line, by section name and without comments."""
    sections: dict[str, list[tuple[int, str]]] = {}
    section_name = ""
    depth = 0  # the number of open parentheses
    for line_number, line in enumerate(document.text.splitlines(), 1):
        text = line.partition("#")[0].strip()
        if not text or text.startswith("?SNDlib"):
            continue
        if depth:
            if section_name == "ADMISSIBLE_PATHS" or text == ")":  # only that section nests across lines
                depth += text.count("(") - text.count(")")
            if depth:
                sections[section_name].append((line_number, text))
            continue
        header = _SECTION_HEADER.fullmatch(text)
        if not header:
            location = f"{document.path}, line {line_number}"
            raise InputError(f'{location}: expected a section such as "NODES ("; {TRUNCATED_FILE_REMEDY}')
        section_name = header["name"]
        depth = 0 if header["close"] else 1
        sections.setdefault(section_name, [])
    if depth:
        raise InputError(
            f"{document.path}: the section {section_name} is never closed; check that the file is complete"
        )
    return sections


def are_geographic(points: list[tuple[Any, Any]]) -> bool:
    """Return whether the `points` are longitudes and latitudes, which the native format does not declare.

    They are taken to be pixel coordinates if all are integers, or if any is out of range.
    """
    if not all(is_number(x) and is_number(y) for x, y in points):
        return True  # geographic coordinates are validated, so the invalid one is reported
    are_in_range = all(abs(x) <= 180 and abs(y) <= 90 for x, y in points)
    return are_in_range and any(x % 1 or y % 1 for x, y in points)
