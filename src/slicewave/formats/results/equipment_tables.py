"""A plan's bill of materials, spectrum use per link and router adjacencies, as table rows.

The field names of each row class are the headers of its CSV file.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.network import get_slot_counts
from slicewave.grooming.plan import list_directions
from slicewave.grooming.result import Grooming
from slicewave.jit import FloatArray

# The values of `TotalRow.item` other than part names.
ALL_MODES = "all modes"
UNPROTECTED = "the same traffic unprotected"
PROTECTION = "what protection adds"
BACKUP_CAPACITY = "of which backup capacity"


class MaterialRow(NamedTuple):
    """The transceivers of one part at one site. Each end of a lightpath needs one."""

    site: str
    label: str | None
    mode: str | None  # the modes that they run, as in "200G | 400G"; None without a catalogue, like the costs
    gbps: float  # of the fastest of those modes
    kept: int  # existing transceivers, including spares that are reused
    to_buy: int
    unit_cost: float | None
    cost: float | None  # of those to buy
    with_backups: int  # existing or new transceivers that some backup route uses
    only_backups: int  # those of `with_backups` that no working route uses
    part: str | None


class TotalRow(NamedTuple):
    """A total over rows of the bill of materials, with the fields of `MaterialRow`, or a cost alone."""

    item: str
    kept: int | None = None
    to_buy: int | None = None
    cost: float | None = None
    with_backups: int | None = None
    only_backups: int | None = None


class LinkSpectrumRow(NamedTuple):
    """The slots of a link or, with one-way lightpaths, of its fibre from `source` to `target`."""

    link: str
    source: str
    target: str
    name: str
    length_km: float | None
    lightpaths: int
    slots: int  # the sum of the next three fields
    reserved: int
    used: int
    free: int
    widest_free: int  # the size of the largest block of contiguous free slots
    used_slots: str  # as in "0..5 12", since a spreadsheet would read "1-5" as a date
    free_slots: str


class RouterAdjacencyRow(NamedTuple):
    """The lightpaths on which a router transmits to one neighbour."""

    router: str
    router_label: str | None
    neighbour: str
    neighbour_label: str | None
    lightpaths: int
    added: int  # how many of them are new
    lightpath_ids: str  # as in "3 | 7"
    gbps: float  # their total capacity
    peak_gbps: float  # the working traffic in this direction, in the busiest period
    utilisation: float
    longest_km: float | None


def build_bill_of_materials(result: Grooming) -> list[MaterialRow]:
    """Return a row for each site and part in use, in the order of the topology and then of the catalogue."""
    plan = result.plan
    topology = result.topology
    modes = result.rules.modes
    all_metrics = result.measures.lightpaths
    working_indices = set[int]().union(*plan.chains.values())
    backup_indices = set[int]().union(*plan.backup_chains.values())
    backup_only_indices = backup_indices - working_indices

    part_names = list(dict.fromkeys(mode.part_name for mode in modes))
    part_indices: dict[str | None, int] = {mode.name: part_names.index(mode.part_name) for mode in modes}
    indices_by_site_and_part: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
    for index, lightpath in enumerate(plan.lightpaths):
        part_index = part_indices.get(lightpath.mode, 0)
        for endpoint in (lightpath.path[0], lightpath.path[-1]):
            indices_by_site_and_part[topology.node_index[endpoint], part_index].add(index)

    rows = []
    for (node_index, _), indices in sorted(indices_by_site_and_part.items()):
        node = topology.nodes[node_index]
        mode_names = {plan.lightpaths[index].mode for index in indices}
        used_modes = [mode for mode in modes if mode.name in mode_names]
        unit_cost = used_modes[0].cost if used_modes else None
        new_count = sum(node.id in all_metrics[index].bought_at for index in indices)
        rows.append(
            MaterialRow(
                site=node.id,
                label=node.label,
                mode=" | ".join(mode.name for mode in used_modes) or None,
                gbps=max(all_metrics[index].gbps for index in indices),
                kept=len(indices) - new_count,
                to_buy=new_count,
                unit_cost=unit_cost,
                cost=None if unit_cost is None else round(new_count * unit_cost, 6),
                with_backups=len(indices & backup_indices),
                only_backups=len(indices & backup_only_indices),
                part=used_modes[0].part_name if used_modes else None,
            )
        )
    return rows


def build_bill_totals(result: Grooming) -> list[TotalRow]:
    """Return the total for each part in use, then for ALL_MODES, then the cost of protection if it is known.

    That cost is the rows UNPROTECTED and PROTECTION if the traffic was also planned without protection, and
    otherwise the row BACKUP_CAPACITY.
    """

    def sum_rows(item: str, rows: Sequence[MaterialRow]) -> TotalRow:
        return TotalRow(
            item,
            kept=sum(row.kept for row in rows),
            to_buy=sum(row.to_buy for row in rows),
            cost=round(math.fsum(row.cost or 0 for row in rows), 6) if result.rules.has_costs else None,
            with_backups=sum(row.with_backups for row in rows),
            only_backups=sum(row.only_backups for row in rows),
        )

    bill = build_bill_of_materials(result)
    totals = []
    for part_name in dict.fromkeys(mode.part_name for mode in result.rules.modes):
        part_rows = [row for row in bill if row.part == part_name]
        if part_rows:
            totals.append(sum_rows(part_name, part_rows))
    totals.append(sum_rows(ALL_MODES, bill))
    if result.unprotected_cost is not None:
        totals.append(TotalRow(UNPROTECTED, cost=result.unprotected_cost))
        totals.append(TotalRow(PROTECTION, cost=result.protection_cost))
    elif result.protection_cost is not None:
        totals.append(TotalRow(BACKUP_CAPACITY, cost=result.protection_cost))
    return totals


def build_link_spectrum(result: Grooming) -> list[LinkSpectrumRow]:
    """Return a row for each link or, with one-way lightpaths, for each of its two fibres."""
    topology = result.topology
    one_way = result.rules.one_way
    # The key is a link id and, with one-way lightpaths, the node that the fibre leaves.
    slot_ranges_by_fibre: defaultdict[tuple[str, str | None], list[range]] = defaultdict(list)
    for lightpath, metrics in zip(result.lightpaths, result.measures.lightpaths, strict=True):
        slot_range = range(lightpath.wavelength, lightpath.wavelength + metrics.slots)
        for link_id, tail in zip(lightpath.links, lightpath.path, strict=False):
            slot_ranges_by_fibre[link_id, tail if one_way else None].append(slot_range)

    rows = []
    for link, slot_count in zip(topology.links, get_slot_counts(topology), strict=True):
        usable_slots = set(range(slot_count)).difference(link.reserved)
        directions = [(link.source, link.target)]
        if one_way:
            directions.append((link.target, link.source))
        for source, target in directions:
            slot_ranges = slot_ranges_by_fibre[link.id, source if one_way else None]
            used_slots = set[int]().union(*slot_ranges)
            free_slots = usable_slots - used_slots
            free_blocks = _find_contiguous_blocks(free_slots)
            rows.append(
                LinkSpectrumRow(
                    link=link.id,
                    source=source,
                    target=target,
                    name=f"{topology.get_node_name(source)} - {topology.get_node_name(target)}",
                    length_km=link.length_km,
                    lightpaths=len(slot_ranges),
                    slots=slot_count,
                    reserved=slot_count - len(usable_slots),
                    used=len(used_slots),
                    free=len(free_slots),
                    widest_free=max(map(len, free_blocks), default=0),
                    used_slots=_format_blocks(_find_contiguous_blocks(used_slots)),
                    free_slots=_format_blocks(free_blocks),
                )
            )
    return rows


def build_router_adjacencies(result: Grooming) -> list[RouterAdjacencyRow]:
    """Return the adjacencies, sorted by router and then by neighbour. A duplex lightpath is in two rows."""
    topology = result.topology
    indices_by_endpoints: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, lightpath in enumerate(result.lightpaths):
        indices_by_endpoints[lightpath.path[0], lightpath.path[-1]].append(index)
        if not result.rules.one_way:
            indices_by_endpoints[lightpath.path[-1], lightpath.path[0]].append(index)

    def get_node_indices(endpoints: tuple[str, str]) -> list[int]:
        return [topology.node_index[node_id] for node_id in endpoints]

    traffic_gbps = _sum_adjacency_traffic(result)
    rows = []
    for endpoints in sorted(indices_by_endpoints, key=get_node_indices):
        router, neighbour = (topology.nodes[index] for index in get_node_indices(endpoints))
        indices = indices_by_endpoints[endpoints]
        all_metrics = [result.measures.lightpaths[index] for index in indices]
        capacity_gbps = round(math.fsum(metrics.gbps for metrics in all_metrics), 6)
        peak_gbps = round(float(traffic_gbps[endpoints].max()), 6)
        lengths_km = [metrics.length_km for metrics in all_metrics if metrics.length_km is not None]
        rows.append(
            RouterAdjacencyRow(
                router=router.id,
                router_label=router.label,
                neighbour=neighbour.id,
                neighbour_label=neighbour.label,
                lightpaths=len(indices),
                added=sum(metrics.is_new for metrics in all_metrics),
                lightpath_ids=" | ".join(map(str, result.plan.get_ids(indices))),
                gbps=capacity_gbps,
                peak_gbps=peak_gbps,
                utilisation=round(peak_gbps / capacity_gbps, 4),
                longest_km=max(lengths_km, default=None),
            )
        )
    return rows


def _sum_adjacency_traffic(result: Grooming) -> defaultdict[tuple[str, str], FloatArray]:
    """Return the working traffic from each router to each neighbour, in Gbps by period."""
    flows = result.flows
    period_count = flows.gbps.shape[1]
    traffic_gbps: defaultdict[tuple[str, str], FloatArray] = defaultdict(lambda: np.zeros(period_count))
    source_indices = result.problem.demands.source.tolist()
    for flow_id, source_index, gbps in zip(flows.ids, source_indices, flows.gbps, strict=True):
        if flow_id not in result.plan.chains:
            continue
        route = result.plan.route(flow_id)
        source = result.topology.nodes[source_index].id
        routers = [source]
        for lightpath, is_reversed in zip(route, list_directions(route, source), strict=True):
            routers.append(lightpath.path[0] if is_reversed else lightpath.path[-1])
        for endpoints in pairwise(routers):
            traffic_gbps[endpoints] += gbps
    return traffic_gbps


def _find_contiguous_blocks(slots: Iterable[int]) -> list[list[int]]:
    """Return `slots` in ascending order, grouped into blocks of consecutive slots."""
    blocks: list[list[int]] = []
    for slot in sorted(slots):
        if blocks and blocks[-1][-1] == slot - 1:
            blocks[-1].append(slot)
        else:
            blocks.append([slot])
    return blocks


def _format_blocks(blocks: Iterable[Sequence[int]]) -> str:
    return " ".join(f"{block[0]}..{block[-1]}" if len(block) > 1 else str(block[0]) for block in blocks)
