"""GNPy's workbook, as GNPy's converter reads it: sites with a type, and a row for each span."""

from collections import Counter
from dataclasses import replace

from slicewave.core.errors import prefix_errors
from slicewave.core.text_format import format_count
from slicewave.formats.networks.attribute_aliases import LINK_ALIASES
from slicewave.formats.networks.fields import ENDPOINT_KEYS, Notes, parse_quantity
from slicewave.formats.networks.line_sites import LINE_SITE_TYPES
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.parsing.aliases import fold_name
from slicewave.formats.parsing.units import LENGTH_UNITS, parse_number
from slicewave.formats.tables.table import Table

DEFAULT_SPAN_KM = 80  # GNPy's length for a span whose east distance is blank

_SITE_TYPES = ("ROADM", "ILA", "FUSED")  # GNPy reads any other text as ILA, even these in another case


def is_gnpy_workbook(links: Table, nodes: Table) -> bool:
    """Return whether the tables `links` and `nodes` are the sheets of a GNPy workbook."""
    link_headers = list(map(fold_name, links.header))
    node_headers = list(map(fold_name, nodes.header))
    if not ({"nodea", "nodez"} <= set(link_headers) and "city" in node_headers):
        return False
    if link_headers.count("fibertype") == 2:  # east and west
        return True
    if "type" not in node_headers:
        return False
    site_types = set(map(fold_name, nodes.columns[node_headers.index("type")]))
    if site_types & {"roadm", *LINE_SITE_TYPES}:
        return True
    return "fibertype" in link_headers and site_types == {""}


def prefix_west_columns(links: Table) -> Table:
    """Return `links` with "west " before each repeated header. GNPy lists the east columns first."""
    headers = []
    for column, header in enumerate(links.header):
        is_repeated = header != "" and header in links.header[:column]
        headers.append(f"west {header}" if is_repeated else header)
    return replace(links, header=headers)


def adapt_spans(spans: list[LocatedRecord], notes: Notes) -> list[tuple[float, float]]:
    """Give each span one length, that of its longer direction, and return its east and west lengths in km.

    A blank east distance is `DEFAULT_SPAN_KM`, and a blank west distance is the east one.
    """
    lengths_km = []
    default_count = 0
    for span in spans:
        west = {key.removeprefix("west_"): span.pop(key) for key in list(span) if key.startswith("west_")}
        with prefix_errors(span.location):
            east_km = _pop_length(span)
            west_km = _pop_length(west)
        if east_km is None:
            east_km = DEFAULT_SPAN_KM
            default_count += 1
        lengths_km.append((east_km, east_km if west_km is None else west_km))
        span["length_km"] = max(lengths_km[-1])
    if default_count:
        span_count = format_count(default_count, "span")
        notes.add(f"took {DEFAULT_SPAN_KM} km for {span_count} with no distance, as GNPy does")
    return lengths_km


def _pop_length(record: dict[str, str]) -> float | None:
    """Remove the length from `record`, and return it in km."""
    for key in record:
        field, unit = LINK_ALIASES.match_header(key)
        if field == "length_km":
            return parse_quantity(parse_number(record.pop(key), LENGTH_UNITS, unit), key)
    return None


def adapt_sites(sites: list[LocatedRecord], spans: list[LocatedRecord], notes: Notes) -> None:
    """Give each site the type that GNPy gives it, and the names of its elements in GNPy's JSON."""
    degree = Counter(span[key] for span in spans for key in ENDPOINT_KEYS)
    for site in sites:
        keys = {fold_name(key): key for key in site}
        type_key = keys.get("type", "type")
        site_type = site.get(type_key, "")
        if site_type not in _SITE_TYPES and degree[site["id"]] == 2:
            site[type_key] = "ILA"
            if fold_name(site_type) == "roadm":
                notes.add(
                    'sites that GNPy reads as amplifiers, since their type is not "ROADM" in capitals',
                    site["id"],
                )
        # The coordinates are often schematic, so they are used only for drawing.
        site["pos"] = [site.pop(keys.get(name, ""), None) for name in ("longitude", "latitude")]
        site["attributes"] = {"gnpy_roadm": f"roadm {site['id']}", "gnpy_transceiver": f"trx {site['id']}"}
