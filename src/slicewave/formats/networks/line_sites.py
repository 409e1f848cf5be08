"""Line sites: in-line amplifiers (ILA) and splices (FUSED), at which no lightpath can end.

They are not nodes. The spans that pass through them are joined into one link between two nodes.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.networks.opposite_arcs import merge_links
from slicewave.formats.parsing.aliases import fold_name
from slicewave.network.topology import Link, Topology

LINE_SITE_TYPES = ("ila", "fused")


class SpanDetails(NamedTuple):
    """What a row of a link table says beyond its `Link`."""

    cable_id: str | None = None
    lengths_km: tuple[float, float] | None = None  # from source to target, and back


def find_line_sites(topology: Topology) -> dict[str, str]:
    """Return the type of each node that is tagged with one of `LINE_SITE_TYPES`."""
    tags = {tag for node in topology.nodes for tag in node.tags if fold_name(tag) in LINE_SITE_TYPES}
    return {node.id: fold_name(tag) for node in topology.nodes for tag in node.tags if tag in tags}


def join_spans(topology: Topology, details: Mapping[str, SpanDetails]) -> Topology:
    """Return `topology` with each line through ILA or FUSED sites as one link.

    As in GNPy, an ILA at which lines branch or end is a node.

    Args:
        topology: Has a link for each span.
        details: For each span, by its link id.

    Raises:
        InputError: The spans at a splice do not form lines, or only some spans of a line have a value.
    """
    spans_by_site: defaultdict[str, list[Link]] = defaultdict(list)
    for span in topology.links:
        spans_by_site[span.source].append(span)
        spans_by_site[span.target].append(span)
    next_spans: dict[str, dict[str, Link]] = {}  # site -> a span's id -> the span that continues it
    notes = list(topology.notes)
    site_types = find_line_sites(topology)
    with prefix_errors(topology.origin):
        for site, site_type in site_types.items():
            pairs = _pair_spans(site, spans_by_site[site], details)
            if pairs is not None:
                next_spans[site] = {}
                for first, second in pairs:
                    next_spans[site][first.id] = second
                    next_spans[site][second.id] = first
            elif site_type == "fused" and len(spans_by_site[site]) > 1:
                span_count = format_count(len(spans_by_site[site]), "span")
                raise InputError(
                    f'the splice "{site}" has {span_count}, which do not pair '
                    "up between two neighbours; list a splice for each line, or change its type to ROADM"
                )
            elif site_type == "fused":
                next_spans[site] = {}  # a dead end
        lines = _trace_lines(topology.links, next_spans)
        links = tuple(_merge_line(start, end, spans, details) for start, end, spans in lines)
    if next_spans:
        notes.append(f"amplifier and splice sites, which are not nodes: {format_names(next_spans)}")
    node_sites = [site for site in site_types if site not in next_spans]
    if node_sites:
        notes.append(
            f"amplifier sites that are nodes, since lines branch or end there: {format_names(node_sites)}"
        )
    unused_count = len(topology.links) - sum(len(spans) for _, _, spans in lines)
    if unused_count:
        notes.append(f"dropped {format_count(unused_count, 'span')} of lines that do not join two nodes")
    derived_lengths_km = {
        link.id: link.length_km
        for link, (_, _, spans) in zip(links, lines, strict=True)
        if link.length_km is not None and all(span.id in topology.derived_lengths_km for span in spans)
    }
    nodes = tuple(node for node in topology.nodes if node.id not in next_spans)
    return replace(
        topology, nodes=nodes, links=links, notes=tuple(notes), derived_lengths_km=derived_lengths_km
    )


def _get_far_end(span: Link, site: str) -> str:
    return span.target if span.source == site else span.source


def _pair_spans(
    site: str, spans: Sequence[Link], details: Mapping[str, SpanDetails]
) -> list[tuple[Link, Link]] | None:
    """Return the pairs of spans that continue each other at `site`, or None if lines branch or end there."""
    if len(spans) == 2:
        return [(spans[0], spans[1])]
    spans_by_neighbour: defaultdict[str, list[Link]] = defaultdict(list)
    for span in spans:
        spans_by_neighbour[_get_far_end(span, site)].append(span)
    sides = list(spans_by_neighbour.values())
    if len(sides) != 2 or len(sides[0]) != len(sides[1]):
        return None
    left, right = ({details[span.id].cable_id: span for span in side} for side in sides)
    if left.keys() == right.keys() and len(left) == len(sides[0]):
        return [(span, right[cable_id]) for cable_id, span in left.items()]
    # If the spans on one side are interchangeable, every pairing gives the same links.
    if not any(len({span._replace(id="", source="", target="") for span in side}) == 1 for side in sides):
        raise InputError(
            f'parallel spans pass through "{site}", and it is not stated which continues which; give the '
            'spans of each line the same "Cable id"'
        )
    return list(zip(*sides, strict=True))


def _trace_lines(
    spans: Iterable[Link], next_spans: Mapping[str, Mapping[str, Link]]
) -> list[tuple[str, str, list[Link]]]:
    """Return the two end nodes and the spans of each line that joins two different nodes."""
    lines = []
    traced_ids = set()
    for first in spans:
        start = first.target if first.source in next_spans else first.source
        if first.id in traced_ids or start in next_spans:
            continue
        line = [first]
        end = _get_far_end(first, start)
        while line[-1].id in next_spans.get(end, ()):
            line.append(next_spans[end][line[-1].id])
            end = _get_far_end(line[-1], end)
        traced_ids.add(line[-1].id)
        if end != start and end not in next_spans:
            lines.append((start, end, line))
    return lines


def _merge_line(start: str, end: str, spans: Sequence[Link], details: Mapping[str, SpanDetails]) -> Link:
    """Return one link for the spans from `start` to `end`, with the length of its longer direction."""
    forward_km: list[float | None] = []
    backward_km: list[float | None] = []
    site = start
    for span in spans:
        lengths_km = details[span.id].lengths_km or (span.length_km, span.length_km)
        forward_km.append(lengths_km[0] if span.source == site else lengths_km[1])
        backward_km.append(lengths_km[1] if span.source == site else lengths_km[0])
        site = _get_far_end(span, site)
    with prefix_errors(f"link {start} - {end}"):
        totals_km = [_sum_spans(values, "length") for values in (forward_km, backward_km)]
        latency_ms = _sum_spans([span.latency_ms for span in spans], "latency")
        loss_db = _sum_spans([span.loss_db for span in spans], "loss")
    length_km = max((total for total in totals_km if total is not None), default=None)
    return merge_links(spans)._replace(
        source=start, target=end, length_km=length_km, latency_ms=latency_ms, loss_db=loss_db
    )


def _sum_spans(values: Sequence[float | None], name: str) -> float | None:
    """Return the sum of `values`, or None if no span has one."""
    known_values = [value for value in values if value is not None]
    missing_count = len(values) - len(known_values)
    if known_values and missing_count:
        raise InputError(f"{missing_count} of its {len(values)} spans lack a {name}; add it")
    return round(sum(known_values), 9) if known_values else None
