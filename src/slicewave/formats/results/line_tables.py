"""The part of a plan's bill that is not router transceivers: amplifiers, ROADM degrees and regenerators.

The field names of each row class are the headers of its CSV file.
"""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

from slicewave.grooming.plan import Plan
from slicewave.grooming.result import Grooming
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.network.topology import Topology

# The values of `LineEquipmentRow.item`.
ROADM_DEGREE = "ROADM degree"
AMPLIFIER = "amplifier"

_DEFAULT_ROADM_TYPE = "default"  # GNPy's name for the library's ROADM without a type_variety


class LineEquipmentRow(NamedTuple):
    """The amplifiers or ROADM degrees of one type at one site. An amplifier serves one direction."""

    site: str  # a node id, or a line site such as "A - B, km 84"
    label: str | None
    item: str
    part: str
    designed: int  # on all links
    in_use: int  # those of `designed` on links that carry a lightpath
    newly_used: int  # those of `in_use` on links that carried none in the existing plan


class RegeneratorRow(NamedTuple):
    """Two lightpaths that carry the same flows through a site, so their transceivers need no router."""

    site: str
    label: str | None
    lightpath: int
    other_lightpath: int
    part: str | None  # None without a mode catalogue
    other_part: str | None
    flows: int  # the number of working routes and backups on them


def build_line_equipment(result: Grooming) -> list[LineEquipmentRow]:
    """Return the rows of the nodes in the topology's order, then of line sites; none without equipment."""
    topology = result.topology
    layer = get_physical_layer(topology, result.rules)
    if layer is None:
        return []
    links_by_item: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for link in topology.links:
        for node_id in (link.source, link.target):
            if topology.nodes[topology.node_index[node_id]].roadm:
                links_by_item[node_id, ROADM_DEGREE, _get_roadm_type(topology, node_id)].append(link.id)
        for amplifier in layer.links[link.id].amplifiers:
            links_by_item[amplifier.site, AMPLIFIER, amplifier.part].append(link.id)

    used_links = _collect_links(result.plan)
    newly_used_links = used_links - _collect_links(result.problem.existing)
    sites = dict.fromkeys([*topology.node_index, *(site for site, _, _ in links_by_item)])
    site_ranks = {site: rank for rank, site in enumerate(sites)}
    labels = {node.id: node.label for node in topology.nodes}
    return [
        LineEquipmentRow(
            site,
            labels.get(site),
            item,
            part,
            designed=len(link_ids),
            in_use=sum(link_id in used_links for link_id in link_ids),
            newly_used=sum(link_id in newly_used_links for link_id in link_ids),
        )
        for (site, item, part), link_ids in sorted(
            links_by_item.items(), key=lambda entry: (site_ranks[entry[0][0]], entry[0])
        )
    ]


def build_regenerators(result: Grooming) -> list[RegeneratorRow]:
    """Return the regenerators, in the order of the topology's nodes and then of the lightpaths."""
    plan = result.plan
    topology = result.topology
    route_counts: Counter[int] = Counter()  # by lightpath
    junction_counts: Counter[tuple[int, int, int]] = Counter()  # by node and the two lightpaths
    for chain in (*plan.chains.values(), *plan.backup_chains.values()):
        route_counts.update(chain)
        for first, second in pairwise(chain):
            # A route visits no router twice, so consecutive lightpaths share exactly one end.
            node_id = min(_get_ends(plan, first) & _get_ends(plan, second))
            junction_counts[topology.node_index[node_id], min(first, second), max(first, second)] += 1

    part_names: dict[str | None, str] = {mode.name: mode.part_name for mode in result.rules.modes}
    return [
        RegeneratorRow(
            site=topology.nodes[node_index].id,
            label=topology.nodes[node_index].label,
            lightpath=plan.lightpath_ids[first],
            other_lightpath=plan.lightpath_ids[second],
            part=part_names.get(plan.lightpaths[first].mode),
            other_part=part_names.get(plan.lightpaths[second].mode),
            flows=count,
        )
        for (node_index, first, second), count in sorted(junction_counts.items())
        if count == route_counts[first] == route_counts[second]
    ]


def _get_ends(plan: Plan, index: int) -> set[str]:
    path = plan.lightpaths[index].path
    return {path[0], path[-1]}


def _collect_links(plan: Plan) -> set[str]:
    return {link_id for lightpath in plan.lightpaths for link_id in lightpath.links}


def _get_roadm_type(topology: Topology, node_id: str) -> str:
    site = topology.line_system.sites.get(node_id) if topology.line_system else None
    roadm = site.roadm if site else None
    return (roadm or {}).get("type_variety", _DEFAULT_ROADM_TYPE)
