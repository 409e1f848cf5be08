"""The static part of the optical network, as flat arrays.

A fibre is one direction of a link, and a channel is one slot of one fibre. A risk is a unit of failure: a
link, a shared risk link group (SRLG) or a node. Capacities, lengths and delays are integers, in millionths of
a Gbps, a km and a µs. `feasibility` explains impairments.
"""

from typing import NamedTuple

import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.graph.bitset import pack_flags
from slicewave.grooming.model.modes import ModeTable, build_mode_table
from slicewave.grooming.model.signal_tables import SignalTables, build_signal_tables
from slicewave.grooming.rules import ALLOWANCE_HOPS, ALLOWANCE_KM, Mode, Rules
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.jit import BoolArray, IntArray, WordArray
from slicewave.jit.references import passed_by_reference
from slicewave.network.adjacency import build_adjacency, compute_link_endpoints
from slicewave.network.topology import Link, Node, Topology
from slicewave.quantities import UNIT, units_down, units_up, validate_quantity

NONE = -1
UNLIMITED = 2**62

MAX_CHANNELS = 4_000_000
MAX_RISKS = 5_000
# These two keep sums of lengths and delays far from overflowing 64 bits.
_MAX_LINK_LENGTH_KM = 10**6
_MAX_LINK_LATENCY_MS = 10**6


@passed_by_reference
class OpticalNetwork(NamedTuple):
    """A topology and its rules. Nothing here changes when flows arrive or depart."""

    first_fibre: IntArray  # node -> its first outgoing fibre; one more entry ends the last node's fibres
    tail: IntArray  # fibre -> the node that it leaves
    head: IntArray  # fibre -> the node that it enters
    link: IntArray  # fibre -> its link
    opposite: IntArray  # fibre -> the other fibre of its link
    length: IntArray  # fibre -> its length; UNIT for every fibre if any link has no length
    delay: IntArray  # fibre -> its delay; 0 if unknown
    impairments: IntArray  # fibre, impairment; column 0 is `length`, and opposite fibres have equal rows
    usable: WordArray  # fibre -> its slots that are not reserved
    risk_mask: WordArray  # fibre -> the risks whose failure cuts it; no words unless flows are protected
    transceivers: IntArray  # node -> the maximum number of outgoing lightpaths, and of incoming ones
    can_bypass: BoolArray  # node -> whether a lightpath may pass through it
    add_drop_banks: IntArray  # node -> the maximum number of lightpaths that end there on one slot
    mode_table: ModeTable
    slot_count: int  # of the fibre with the most slots
    risk_count: int  # 0 unless flows are protected
    first_node_risk: int  # the risks are the links, the SRLGs, and then the nodes if `has_node_risks`
    has_node_risks: bool  # whether any backup covers the failure of a node
    protects_nodes: bool  # whether every backup does; if not, only that of a dual-homed flow's endpoint
    directions: int  # 2 if lightpaths are duplex, or else 1
    dedicated: bool  # whether each flow has its own lightpaths
    has_transceiver_limits: bool  # whether any node has a limit
    has_bypass_limits: bool  # whether any node cannot be bypassed
    has_bank_limits: bool  # whether any node has a limit on add/drop banks
    router_delay: int  # between consecutive lightpaths of a route
    max_chain: int  # the maximum number of lightpaths in a route
    stretch: int  # the factor of the detour limit, in millionths; UNLIMITED if there is no limit
    detour_allowance: int  # the length that the detour limit adds to the stretched length
    stretch_is_hard: bool  # if false, a flow exceeds the detour limit rather than being blocked


def build_optical_network(
    topology: Topology, rules: Rules, protection: bool = False, dual_homing: bool = False
) -> OpticalNetwork:
    """Convert a topology and its rules to arrays.

    Args:
        topology: The nodes and links, with their wavelengths.
        rules: The modes and the constraints on routes.
        protection: Whether to include the risks, which only protected flows need.
        dual_homing: Whether some flow is dual-homed, so that nodes are risks under any `rules`.

    Raises:
        InputError: If `topology` lacks a value that `rules` needs, or exceeds a size limit.
    """
    links = topology.links
    nodes = topology.nodes
    protects_nodes = rules.protect_against == "nodes"
    has_node_risks = protects_nodes or dual_homing
    with prefix_errors(topology.origin):
        modes = resolve_modes(topology, rules)
        slot_counts = get_slot_counts(topology)
        slot_count = max([*slot_counts, 1])
        channel_count = 2 * len(links) * slot_count
        input_limits.require_within_limit(channel_count, MAX_CHANNELS, "channels (fibres × wavelengths)")
        if any(slot_counts) and min(mode.slots for mode in modes) > slot_count:
            raise InputError(
                f"a fibre has {slot_count} slots, and every mode is wider; give more --wavelengths"
            )
        has_reach = rules.reach_km is not None or any(mode.reach_km for mode in modes)
        _validate_links(links, has_reach)
        risk_flags = np.zeros((len(links), 0), np.bool_)
        if protection:
            risk_flags = _flag_link_risks(topology, has_node_risks)
        signal_tables = _build_signal_tables(topology, rules)

    is_usable = np.arange(slot_count) < np.array(slot_counts, np.int64)[:, None]
    for link_flags, link in zip(is_usable, links, strict=True):
        link_flags[[slot for slot in link.reserved if slot < slot_count]] = False

    graph = build_adjacency(len(topology.nodes), compute_link_endpoints(topology))
    fibres_by_link = np.argsort(graph.link, kind="stable")
    opposite = np.empty_like(fibres_by_link)
    opposite[fibres_by_link] = fibres_by_link.reshape(-1, 2)[:, ::-1].ravel()

    has_lengths = topology.has_lengths
    link_lengths = [units_up(link.length_km or 0) if has_lengths else UNIT for link in links]
    fibre_lengths = np.array(link_lengths, np.int64)[graph.link]
    impairments = np.column_stack([fibre_lengths])
    if signal_tables is not None:
        impairments = np.column_stack([fibre_lengths, signal_tables.link_values[graph.link]])
    reaches = np.array([_compute_reach(mode, rules) for mode in modes], np.int64)
    transceivers = [_get_transceiver_limit(node) for node in nodes]
    banks = [UNLIMITED if node.add_drop_banks is None else node.add_drop_banks for node in nodes]
    return OpticalNetwork(
        first_fibre=graph.first_arc,
        tail=np.repeat(np.arange(len(topology.nodes)), np.diff(graph.first_arc)),
        head=graph.head,
        link=graph.link,
        opposite=opposite,
        length=fibre_lengths,
        delay=np.array([_compute_link_delay(link, rules) for link in links], np.int64)[graph.link],
        impairments=impairments,
        usable=pack_flags(is_usable)[graph.link],
        risk_mask=pack_flags(risk_flags)[graph.link],
        transceivers=np.array(transceivers, np.int64),
        can_bypass=np.array([node.roadm for node in nodes], np.bool_),
        add_drop_banks=np.array(banks, np.int64),
        mode_table=build_mode_table(modes, rules, reaches, signal_tables),
        slot_count=slot_count,
        risk_count=risk_flags.shape[1],
        first_node_risk=len(links) + len(collect_risk_groups(topology)),
        has_node_risks=has_node_risks,
        protects_nodes=protects_nodes,
        directions=1 if rules.one_way else 2,
        dedicated=rules.dedicated,
        has_transceiver_limits=min(transceivers) < UNLIMITED,
        has_bypass_limits=not all(node.roadm for node in nodes),
        has_bank_limits=min(banks) < UNLIMITED,
        router_delay=units_up(rules.change_us),
        max_chain=rules.max_chain or UNLIMITED,
        stretch=UNLIMITED if rules.stretch is None else units_down(rules.stretch),
        detour_allowance=(ALLOWANCE_KM if has_lengths else ALLOWANCE_HOPS) * UNIT,
        stretch_is_hard=rules.stretch_is_hard,
    )


def resolve_modes(topology: Topology, rules: Rules) -> tuple[Mode, ...]:
    """Return `rules.modes`, or if there are none, a single mode at the topology's line rate.

    Raises:
        InputError: If the number of wavelengths is unknown, or there are neither modes nor a line rate.
    """
    links = topology.links
    all_links_have_wavelengths = bool(links) and all(link.wavelengths is not None for link in links)
    missing_fields = []
    if not (topology.wavelengths or all_links_have_wavelengths):
        missing_fields.append("wavelengths")
    if not (rules.modes or topology.wavelength_gbps):
        missing_fields.append("wavelength_gbps")
    if missing_fields:
        options = " and ".join(f"--{name.replace('_', '-')}" for name in missing_fields)
        if "wavelength_gbps" in missing_fields:
            options += " or --modes"
        raise InputError(f"the topology does not state its {' or '.join(missing_fields)}; give {options}")
    if rules.modes:
        return rules.modes
    gbps = validate_quantity(topology.wavelength_gbps, "wavelength_gbps", input_limits.MAX_LIGHTPATH_GBPS)
    return (Mode(name="line rate", gbps=gbps, cost=1),)


def get_slot_counts(topology: Topology) -> list[int]:
    """Return the number of slots per fibre of each link, including reserved slots."""
    default_count = topology.wavelengths or 0
    return [default_count if link.wavelengths is None else link.wavelengths for link in topology.links]


def collect_risk_groups(topology: Topology) -> dict[str, list[int]]:
    """Return the link indices of each SRLG. The risk indices of the groups follow those of the links."""
    groups: dict[str, list[int]] = {}
    for index, link in enumerate(topology.links):
        for group in link.srlg:
            groups.setdefault(group, []).append(index)
    return groups


def has_delays(topology: Topology) -> bool:
    """Return whether every link has a length or a latency."""
    return all(link.length_km is not None or link.latency_ms is not None for link in topology.links)


def require_delays(topology: Topology, purpose: str) -> None:
    """Check that every link has a length or a latency.

    Raises:
        InputError: If a link has neither. The message starts with `purpose`, such as "a latency bound".
    """
    for link in topology.links:
        if link.length_km is None and link.latency_ms is None:
            raise InputError(
                f"{purpose} needs the length of link {link.source} - {link.target}; "
                "add length_km, or give --length-km"
            )


def _validate_links(links: tuple[Link, ...], has_reach: bool) -> None:
    for link in links:
        link_name = f"link {link.source} - {link.target}"
        validate_quantity(link.length_km or 0, f"length_km of {link_name}", _MAX_LINK_LENGTH_KM)
        validate_quantity(link.latency_ms or 0, f"latency_ms of {link_name}", _MAX_LINK_LATENCY_MS)
        if has_reach and link.length_km is None:
            raise InputError(f"a reach needs the length of {link_name}; add length_km, or give --length-km")


def _flag_link_risks(topology: Topology, has_node_risks: bool) -> BoolArray:
    """Return, by link and risk, whether the failure of the risk cuts the link."""
    link_count = len(topology.links)
    groups = collect_risk_groups(topology)
    first_node_risk = link_count + len(groups)
    risk_count = first_node_risk + (len(topology.nodes) if has_node_risks else 0)
    risk_kinds = "links, risk groups and sites" if has_node_risks else "links and risk groups"
    input_limits.require_within_limit(risk_count, MAX_RISKS, f"{risk_kinds} to protect against")
    flags = np.eye(link_count, risk_count, dtype=np.bool_)
    for risk, group_links in enumerate(groups.values(), link_count):
        flags[group_links, risk] = True
    if has_node_risks:
        flags[np.arange(link_count)[:, None], first_node_risk + compute_link_endpoints(topology)] = True
    return flags


def _build_signal_tables(topology: Topology, rules: Rules) -> SignalTables | None:
    layer = get_physical_layer(topology, rules)
    if layer is None:
        return None
    link_ids = [link.id for link in topology.links]
    return build_signal_tables(layer, link_ids, [mode.name for mode in rules.modes], UNLIMITED)


def _get_transceiver_limit(node: Node) -> int:
    if not node.router:
        return 0
    return UNLIMITED if node.transceivers is None else node.transceivers


def _compute_reach(mode: Mode, rules: Rules) -> int:
    """Return the lesser of the reach of `mode` and that of `rules`, or UNLIMITED if neither has one."""
    reaches = [units_down(reach_km) for reach_km in (mode.reach_km, rules.reach_km) if reach_km]
    return min(reaches, default=UNLIMITED)


def _compute_link_delay(link: Link, rules: Rules) -> int:
    """Return the latency of `link` if it has one, or else its propagation delay, rounded up."""
    if link.latency_ms is not None:
        return units_up(link.latency_ms) * 1_000
    scaled_delay = units_up(link.length_km or 0) * units_up(rules.fibre_us_per_km)
    return (scaled_delay + UNIT - 1) // UNIT
