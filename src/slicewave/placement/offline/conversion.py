"""Conversion between placed slices and a `Packing`."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewave.jit import BoolArray, IntArray
from slicewave.placement.model.arrays import FAILED, NONE, Placement
from slicewave.placement.offline.packing import Packing
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementState

_MIN_HOP_LIMIT = 16  # a new path may be this long, or as long as the longest given one; it bounds the memory
_NODE_PRICE = 0.03  # relative to a link; a node has many functions, so it is easier to fill exactly


def build_packing(state: PlacementState, slices: Sequence[Slice]) -> Packing:
    """Return a packing of `slices` on the capacities of `state`, in which no slice is active yet.

    Args:
        state: The compute layer. Its failures apply, and its running slices do not.
        slices: Each has a placement that meets every constraint, except perhaps the capacities.
    """
    substrate = state.substrate
    node_count, resource_count = state.node_capacity.shape
    demands = [placed.demand for placed in slices]
    first_function = _compute_offsets([len(demand.resources) for demand in demands])
    first_virtual_link = _compute_offsets([len(demand.bandwidth) for demand in demands])
    link_offsets = np.repeat(first_function[:-1], np.diff(first_virtual_link))
    source = np.concatenate([demand.source for demand in demands]) + link_offsets
    target = np.concatenate([demand.target for demand in demands]) + link_offsets
    bandwidth = np.concatenate([demand.bandwidth for demand in demands])
    resources = np.concatenate([demand.resources for demand in demands])
    hops = np.concatenate([placed.placement.hops for placed in slices])
    path = np.zeros((len(hops), max(hops.max(initial=0), _MIN_HOP_LIMIT)), np.int64)
    for placed, first in zip(slices, first_virtual_link, strict=False):
        link_count, width = placed.placement.path.shape
        path[first : first + link_count, :width] = placed.placement.path

    movable_links = np.flatnonzero(~np.concatenate([_mark_protected_links(placed) for placed in slices]))
    incident_link = np.tile(movable_links, 2)
    incident_function = np.append(source[movable_links], target[movable_links])
    incident_order = np.lexsort((-bandwidth[incident_link], incident_function))
    is_node_up = substrate.node_free[:, 0] != FAILED
    allowed, allowed_row = _deduplicate_rows([_compute_allowed(placed, node_count) for placed in slices])
    is_arc_up = substrate.link_free[substrate.link] != FAILED

    link_scale = np.full(len(state.link_capacity), _compute_scale(bandwidth))
    scale = np.append(link_scale, np.tile([_compute_scale(column) for column in resources.T], node_count))
    price = np.append(np.ones(len(link_scale)), np.full(node_count * resource_count, _NODE_PRICE))
    return Packing(
        first_arc=_compute_offsets(is_arc_up)[substrate.first_arc],
        head=substrate.head[is_arc_up],
        link=substrate.link[is_arc_up],
        latency=substrate.latency,
        endpoint_sum=state.link_ends.sum(axis=1),
        residual=np.append(state.link_capacity, state.node_capacity),
        price=price,
        scale=scale,
        weight=np.ones(len(scale)),
        is_active=np.zeros(len(slices), np.bool_),
        share_nodes=np.array([demand.share_nodes for demand in demands], np.bool_),
        first_function=first_function,
        first_virtual_link=first_virtual_link,
        slice_index=np.repeat(np.arange(len(slices)), np.diff(first_function)),
        resources=resources,
        allowed_row=allowed_row,
        allowed=allowed & is_node_up,
        first_incident=_compute_offsets(np.bincount(incident_function, minlength=len(resources))),
        incident_link=incident_link[incident_order],
        host=np.concatenate([placed.placement.hosts for placed in slices]),
        source=source,
        target=target,
        bandwidth=bandwidth,
        max_latency=np.concatenate([demand.max_latency for demand in demands]),
        hops=hops,
        path=path,
        **_convert_apart_rules(slices, first_function, node_count),
        **_convert_chains(slices, first_virtual_link, substrate.latency),
    )


def extract_placement(packing: Packing, slice_index: int) -> Placement:
    """Return a copy of the placement of one slice of `packing`."""
    functions = slice(*packing.first_function[slice_index : slice_index + 2])
    links = slice(*packing.first_virtual_link[slice_index : slice_index + 2])
    hops = packing.hops[links].copy()
    return Placement(packing.host[functions].copy(), hops, packing.path[links, : hops.max(initial=0)].copy())


def _compute_offsets(counts: Sequence[int] | IntArray | BoolArray) -> IntArray:
    return np.append(0, np.cumsum(counts, dtype=np.int64))


def _compute_scale(amounts: IntArray) -> float:
    """Return 1 / the mean of the positive `amounts`, or 1 if there are none."""
    return 1 / amounts[amounts > 0].mean() if amounts.any() else 1.0


def _deduplicate_rows(tables: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], IntArray]:
    """Return the distinct rows of `tables`, and the index among them of each row."""
    index_by_bytes: dict[bytes, int] = {}
    indices = [
        index_by_bytes.setdefault(row.tobytes(), len(index_by_bytes)) for rows in tables for row in rows
    ]
    distinct_rows = np.frombuffer(b"".join(index_by_bytes), tables[0].dtype).reshape(-1, tables[0].shape[1])
    return distinct_rows.copy(), np.array(indices, np.int64)


def _mark_protected_links(placed: Slice) -> BoolArray:
    """Return whether each virtual link is a protected link or a backup."""
    partner = placed.demand.constraints.partner
    return partner != NONE if len(partner) else np.zeros(len(placed.demand.bandwidth), np.bool_)


def _compute_allowed(placed: Slice, node_count: int) -> BoolArray:
    """Return the allowed hosts. A function with a protected link or a `together` group keeps its host."""
    request, demand, placement = placed
    allowed = (
        demand.allowed.copy() if len(demand.allowed) else np.ones((len(placement.hosts), node_count), bool)
    )
    pinned_ids = {function_id for group in request.together for function_id in group}
    pinned_ids.update(function_id for link in request.links if link.protected for function_id in link[:2])
    for index, function in enumerate(request.functions):
        if function.id in pinned_ids:
            allowed[index] = np.arange(node_count) == placement.hosts[index]
    return allowed


def _convert_apart_rules(
    slices: Sequence[Slice], first_function: IntArray, node_count: int
) -> dict[str, Any]:
    """Return the fields of a `Packing` that list the pairs of functions under each anti-affinity rule."""
    pairs = []
    zone_tables = [np.zeros((0, node_count), np.int64)]
    for placed, first in zip(slices, first_function.tolist(), strict=False):
        constraints = placed.demand.constraints
        for is_member, zones in zip(constraints.apart_members, constraints.apart_zones, strict=True):
            members = (first + np.flatnonzero(is_member)).tolist()
            pairs += [(*pair, len(zone_tables) - 1) for pair in permutations(members, 2)]
            zone_tables.append(zones[None])
    functions, others, rules = np.array(sorted(pairs), np.int64).reshape(-1, 3).T.copy()
    zones, zone_rows = _deduplicate_rows(zone_tables)
    return {
        "first_apart": _compute_offsets(np.bincount(functions, minlength=first_function[-1])),
        "apart_function": others,
        "apart_row": zone_rows[rules],
        "zones": zones,
    }


def _convert_chains(
    slices: Sequence[Slice], first_virtual_link: IntArray, latency: IntArray
) -> dict[str, Any]:
    """Return the fields of a `Packing` for the chains. Protected links are deducted from the budgets."""
    links_by_chain = []
    budgets = []
    for placed, first in zip(slices, first_virtual_link.tolist(), strict=False):
        partner = placed.demand.constraints.partner
        for chain in placed.request.budgets:
            protected_links = [link for link in chain.links if placed.request.links[link].protected]
            links_by_chain.append([first + link for link in chain.links if link not in protected_links])
            budgets.append(chain.latency)
            for link in protected_links:
                paths = placed.placement.list_paths()
                budgets[-1] -= max(latency[paths[link]].sum(), latency[paths[partner[link]]].sum())
    return {
        "first_chain": _compute_offsets([len(placed.request.budgets) for placed in slices]),
        "first_chain_link": _compute_offsets([len(links) for links in links_by_chain]),
        "chain_link": np.array([link for links in links_by_chain for link in links], np.int64),
        "chain_budget": np.array(budgets, np.int64),
    }
