"""Flows in the form that kernels take: nodes as indices, and traffic in integer units."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.graph import bitset
from slicewave.grooming.flows import Flow, Flows
from slicewave.grooming.model.network import NONE, UNLIMITED, require_delays
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ServiceRules, resolve_service_rules
from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray, inline, monomorphic_kernel
from slicewave.network.topology import Topology
from slicewave.quantities import (
    EXACT_PRODUCT_LIMIT,
    array_units_up,
    small_units_up,
    units_down,
    units_up,
    validate_quantity,
)

_NUMBER_TYPES = frozenset({float, int, np.float64})
_NO_LINKS = np.zeros(0, np.uint64)

inline(small_units_up)  # lets `_convert_to_units` call it


class Demand(NamedTuple):
    """One flow."""

    source: int
    target: int
    units: IntArray  # period -> traffic; then the same for the reverse flow, if its traffic differs
    peak: int  # the maximum of `units`
    max_delay: int  # UNLIMITED if the flow has no latency bound
    flow_count: int  # 1, or 2 for a flow and its reverse flow, which use the same duplex lightpaths
    backup_source: int = NONE  # the node at which its backup starts; NONE if that is `source`
    backup_target: int = NONE  # the same for its end
    is_dedicated: bool = False  # whether its own rule gives it lightpaths of its own
    is_one_plus_one: bool = False  # whether both of its routes carry its traffic at all times
    avoided_links: WordArray = _NO_LINKS  # the bitset of the links that it must not use; no words if none


class Demands(NamedTuple):
    """The fields of `Demand`, each indexed by flow."""

    source: IntArray
    target: IntArray
    units: IntArray
    peak: IntArray
    max_delay: IntArray
    flow_count: IntArray
    backup_source: IntArray
    backup_target: IntArray
    is_dedicated: BoolArray
    is_one_plus_one: BoolArray
    avoided_links: WordArray  # it has no columns unless some flow avoids a link


@inline
def get_demand(demands: Demands, flow: int) -> Demand:
    """Return the demand at index `flow`."""
    avoided_links = demands.avoided_links[flow]
    word_count = len(avoided_links) if bitset.has_overlap(avoided_links, avoided_links) else 0
    return Demand(
        demands.source[flow],
        demands.target[flow],
        demands.units[flow],
        demands.peak[flow],
        demands.max_delay[flow],
        demands.flow_count[flow],
        demands.backup_source[flow],
        demands.backup_target[flow],
        demands.is_dedicated[flow],
        demands.is_one_plus_one[flow],
        avoided_links[:word_count],
    )


def get_single_demand(demands: Demands, flow: int) -> Demand:
    """Return the demand at index `flow` with Python scalars, for a call from Python."""
    demand = Demand._make([column.item(flow) if column.ndim == 1 else column[flow] for column in demands])
    if len(demand.avoided_links) and not demand.avoided_links.any():
        return demand._replace(avoided_links=_NO_LINKS)
    return demand


@inline
def is_dual_homed(demand: Demand) -> bool:
    """Return whether the backup of `demand` has another source or another target."""
    return demand.backup_source != NONE or demand.backup_target != NONE


@inline
def get_backup_demand(demand: Demand) -> Demand:
    """Return `demand` with the endpoints of its working route and of its backup exchanged."""
    keeps_source = demand.backup_source == NONE
    keeps_target = demand.backup_target == NONE
    return Demand(
        demand.source if keeps_source else demand.backup_source,
        demand.target if keeps_target else demand.backup_target,
        demand.units,
        demand.peak,
        demand.max_delay,
        demand.flow_count,
        NONE if keeps_source else demand.source,
        NONE if keeps_target else demand.target,
        demand.is_dedicated,
        demand.is_one_plus_one,
        demand.avoided_links,
    )


@inline
def replace_avoided_links(demand: Demand, links: WordArray) -> Demand:
    """Return `demand` with the bitset `links` as its avoided links. Kernels have no `_replace`."""
    return Demand(
        demand.source,
        demand.target,
        demand.units,
        demand.peak,
        demand.max_delay,
        demand.flow_count,
        demand.backup_source,
        demand.backup_target,
        demand.is_dedicated,
        demand.is_one_plus_one,
        links,
    )


def add_avoided_links(demand: Demand, links: WordArray) -> Demand:
    """Return `demand` with the bitset `links` added to its avoided links."""
    return replace_avoided_links(demand, demand.avoided_links | links if len(demand.avoided_links) else links)


@inline
def is_link_avoided(demand: Demand, link: int) -> bool:
    """Return whether `demand` must not use the link at index `link`."""
    return len(demand.avoided_links) > 0 and bitset.has_bit(demand.avoided_links, link)


def flag_avoided_links(avoided_links: WordArray, link_count: int) -> BoolArray:
    """Return, by link index, whether the link is in `Demand.avoided_links`."""
    if not len(avoided_links):
        return np.zeros(link_count, np.bool_)
    as_bytes = avoided_links.astype("<u8").view(np.uint8)
    return np.unpackbits(as_bytes, count=link_count, bitorder="little").astype(np.bool_)


def select_demands(demands: Demands, flows: IntArray | slice) -> Demands:
    """Return the demands at the indices `flows`."""
    return Demands._make(column[flows] for column in demands)


def concatenate_demands(parts: Sequence[Demands]) -> Demands:
    """Return the demands of all `parts` in order."""
    word_count = max(part.avoided_links.shape[1] for part in parts)
    padded_parts = [
        part
        if part.avoided_links.shape[1] == word_count
        else part._replace(avoided_links=np.zeros((len(part.source), word_count), np.uint64))
        for part in parts
    ]
    return Demands(*map(np.concatenate, zip(*padded_parts, strict=True)))


def build_demands(topology: Topology, flows: Flows) -> Demands:
    """Convert `flows` to demands on `topology`.

    Raises:
        InputError: If a flow's end nodes, latency bound or rules are invalid on `topology`. It names the
            flow's row.
    """
    sources, targets = resolve_endpoints(topology, flows)
    max_delays = np.full(len(flows), UNLIMITED)
    if flows.max_latency_us is not None:
        bounds_us, first_flows, bound_indices = np.unique(
            flows.max_latency_us, return_index=True, return_inverse=True
        )
        delay_by_bound = np.empty(len(bounds_us), np.int64)
        for index, bound_us in enumerate(bounds_us.tolist()):
            max_latency_us = None if bound_us == math.inf else bound_us
            with prefix_errors(flows.get_location(first_flows[index])):
                delay_by_bound[index] = compute_max_delay(topology, max_latency_us, has_delays=index > 0)
        max_delays = delay_by_bound[bound_indices]
    units = np.ascontiguousarray(array_units_up(flows.gbps))
    avoids_links = any(rules.avoid for rules in flows.service_rules or ())
    word_count = bitset.get_word_index(len(topology.links) - 1) + 1 if avoids_links else 0
    demands = Demands(
        source=sources,
        target=targets,
        units=units,
        peak=units.max(axis=1),
        max_delay=max_delays,
        flow_count=np.ones_like(sources),
        backup_source=np.full_like(sources, NONE),
        backup_target=np.full_like(sources, NONE),
        is_dedicated=np.zeros(len(flows), np.bool_),
        is_one_plus_one=np.zeros(len(flows), np.bool_),
        avoided_links=np.zeros((len(flows), word_count), np.uint64),
    )
    _write_service_rules(topology, flows, demands)
    return demands


def _write_service_rules(topology: Topology, flows: Flows, demands: Demands) -> None:
    """Fill the columns of `demands` that depend on the service rules of `flows`."""
    flows_by_key: dict[tuple[ServiceRules, int, int], list[int]] = {}
    for flow, rules in enumerate(flows.service_rules or ()):
        if rules is not NO_SERVICE_RULES:
            key = rules, demands.source.item(flow), demands.target.item(flow)
            flows_by_key.setdefault(key, []).append(flow)
    for (rules, _, _), indices in flows_by_key.items():
        with prefix_errors(flows.get_location(indices[0])):
            demand = _apply_service_rules(topology, get_single_demand(demands, indices[0]), rules)
        demands.backup_source[indices] = demand.backup_source
        demands.backup_target[indices] = demand.backup_target
        demands.is_dedicated[indices] = demand.is_dedicated
        demands.is_one_plus_one[indices] = demand.is_one_plus_one
        demands.avoided_links[indices, : len(demand.avoided_links)] = demand.avoided_links


def _apply_service_rules(topology: Topology, demand: Demand, rules: ServiceRules) -> Demand:
    """Return `demand` with the fields that `rules` determine. To avoid a node is to avoid all its links."""
    resolved = resolve_service_rules(topology, rules, demand.source, demand.target)
    avoided_links = _NO_LINKS
    if rules.avoid:
        node_ids = {topology.nodes[node].id for node in resolved.avoided_nodes}
        is_avoided = [
            index in resolved.avoided_links or link.source in node_ids or link.target in node_ids
            for index, link in enumerate(topology.links)
        ]
        avoided_links = bitset.pack_flags(np.array([is_avoided], np.bool_))[0]
    return demand._replace(
        backup_source=NONE if rules.backup_source is None else resolved.backup_source,
        backup_target=NONE if rules.backup_target is None else resolved.backup_target,
        is_dedicated=bool(rules.dedicated),
        is_one_plus_one=bool(rules.one_plus_one),
        avoided_links=avoided_links,
    )


def build_demand(topology: Topology, flow: Flow, periods: int) -> Demand:
    """Convert one `flow` to a demand on `topology`. Online solvers call this for every arrival.

    Raises:
        InputError: If the flow is invalid on `topology`, or its `gbps` does not have `periods` values.
    """
    flow_id, source_name, target_name, gbps, max_latency_us, _, _, reverse_gbps = flow
    try:
        if len(gbps) != periods or (reverse_gbps is not None and len(reverse_gbps) != periods):
            raise InputError(f"it has {len(gbps)} demands; give one for each of the {periods} periods")
        if reverse_gbps is not None and list(reverse_gbps) != list(gbps):
            gbps = [*gbps, *reverse_gbps]
        units = np.empty(len(gbps), np.int64)
        peak = NONE
        if len(gbps) == 1:
            peak = units_up(validate_quantity(gbps[0], "a demand"))
            units[0] = peak
        elif _NUMBER_TYPES.issuperset(map(type, gbps)):
            peak = _convert_to_units(np.array(gbps, float), units)
        if peak == NONE:
            units = array_units_up([validate_quantity(amount, "a demand") for amount in gbps])
            peak = int(units.max())
        source = topology.node_index.get(source_name)
        target = topology.node_index.get(target_name)
        if source is None or target is None or source == target:
            source, target = resolve_node_pair(topology, source_name, target_name)
        max_delay = compute_max_delay(topology, max_latency_us)
        flow_count = 1 if reverse_gbps is None else 2
        fields = source, target, units, peak, max_delay, flow_count, NONE, NONE, False, False, _NO_LINKS
        demand = tuple.__new__(Demand, fields)  # faster than Demand(...)
        if flow.service_rules is NO_SERVICE_RULES or not flow.service_rules.constrains_routes:
            return demand
        return _apply_service_rules(topology, demand, flow.service_rules)
    except InputError:  # entering the context manager for every flow would double the time of this function
        with prefix_errors(f'flow "{flow_id}"'):
            raise


@monomorphic_kernel
def _convert_to_units(gbps: FloatArray, units: IntArray) -> int:
    """Write `gbps` to `units` and return their peak, or NONE if a value is invalid or too large for this."""
    peak = 0
    for period in range(len(gbps)):
        if not 0 <= gbps[period] < EXACT_PRODUCT_LIMIT:
            return NONE
        units[period] = small_units_up(gbps[period])
        peak = max(peak, units[period])
    return peak


def resolve_endpoints(topology: Topology, flows: Flows) -> tuple[IntArray, IntArray]:
    """Return the node indices of the sources of `flows`, and those of their targets.

    Raises:
        InputError: As `resolve_node_pair` does. It names the flow's row.
    """
    indices_by_pair: dict[tuple[str, str], tuple[int, int]] = {}
    pairs = list(zip(flows.sources, flows.targets, strict=True))
    for flow, pair in enumerate(pairs):
        if pair not in indices_by_pair:
            with prefix_errors(flows.get_location(flow)):
                indices_by_pair[pair] = resolve_node_pair(topology, *pair)
    endpoints = np.array([indices_by_pair[pair] for pair in pairs], np.int64).reshape(-1, 2)
    return endpoints[:, 0].copy(), endpoints[:, 1].copy()


def resolve_node_pair(topology: Topology, source: str, target: str) -> tuple[int, int]:
    """Return the indices of the nodes named `source` and `target`.

    Raises:
        InputError: If a node is not in `topology`, or both names refer to the same node.
    """
    source_index = topology.find_node(source)
    target_index = topology.find_node(target)
    if source_index == target_index:
        raise InputError(f'the flow starts and ends at "{source}", so it needs no lightpath; remove it')
    return source_index, target_index


def compute_max_delay(topology: Topology, max_latency_us: float | None, has_delays: bool = False) -> int:
    """Return the latency bound `max_latency_us` in integer units, or UNLIMITED if it is None.

    Pass `has_delays=True` to skip the check that every link of `topology` has a delay.

    Raises:
        InputError: If the bound is invalid, or a link has neither a length nor a latency.
    """
    if max_latency_us is None:
        return UNLIMITED
    if not has_delays:
        require_delays(topology, "a latency bound")
    return units_down(validate_quantity(max_latency_us, "max_latency_us"))
