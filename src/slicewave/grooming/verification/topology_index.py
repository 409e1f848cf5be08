"""The verifier's own view of a network: its links, modes, lightpath paths and shortest path lengths.

It is derived from the topology and the rules alone, not from the solvers' arrays. Lengths, delays and
capacities are integers, in millionths of a km, a microsecond and a Gbps. A set of slots is a bit mask.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Lightpath, Risk
from slicewave.grooming.rules import ALLOWANCE_HOPS, ALLOWANCE_KM, Mode, Rules
from slicewave.grooming.signal_quality import describe_shortfall, get_physical_layer
from slicewave.jit import FloatArray
from slicewave.network.topology import Link, Topology
from slicewave.quantities import UNIT, format_units, units_down, units_up

# These two trade memory against recomputation on large networks.
_MAX_CACHED_DISTANCES = 10_000_000
_MAX_CACHED_PATHS = 100_000


class LinkInfo(NamedTuple):
    """What the verifier needs to know about one link."""

    endpoints: set[str]
    usable_slot_mask: int  # the slots that exist and are not reserved
    length: int  # UNIT, so that lengths count hops, if any link has no length
    delay: int
    risks: tuple[Risk, ...]  # the link itself and its SRLGs


class ModeInfo(NamedTuple):
    """What the verifier needs to know about one transceiver mode."""

    gbps: float
    capacity: int  # the line rate minus the headroom
    reach: int | None  # the lower of the mode's reach and that of the rules
    slot_count: int
    cost: float  # of one transceiver
    is_orderable: bool


class TransceiverLimit(NamedTuple):
    """The limit on the lightpaths that terminate at one node."""

    node: str
    role: str  # "start" for the transmitters of one-way lightpaths; otherwise "end"
    max_count: int


@dataclass(slots=True)
class LightpathPathInfo:
    """The properties of a lightpath that follow from its path and mode, whichever slots it occupies."""

    source: str
    target: str
    fibres: list[int]  # link i has the fibres 2 * i and 2 * i + 1, one for each direction
    usable_slot_mask: int  # the slots that are usable on all of its links
    width_mask: int  # the slots that it would occupy at wavelength 0
    capacity: int
    length: int
    delay: int
    transceiver_limits: list[TransceiverLimit]  # of those endpoints that have one
    bank_limits: list[tuple[str, int]]  # each endpoint that has `add_drop_banks`, with that number
    link_risks: tuple[Risk, ...]  # its links and their SRLGs
    site_risks: tuple[Risk, ...]  # the nodes at which it ends or that it bypasses
    is_orderable: bool


class TopologyIndex:
    """The links and modes of a network by name, with the checks that need no state.

    Attributes:
        topology: The network.
        rules: Its rules.
        has_lengths: Whether every link has a length. Otherwise lengths count hops.
        has_delays: Whether every link has a length or a latency.
        router_delay: The delay between two consecutive lightpaths of a route.
        links: The links, by id.
        modes: The modes, by name. Without a catalogue there is one, under the key None.
        wavelengths: The slot indices that are usable on some link, or lie below one that is.
        path_cache: The recent results of `build_path_info`, by a lightpath's path, links and mode.
    """

    def __init__(self, topology: Topology, rules: Rules) -> None:
        self.topology = topology
        self.rules = rules
        self._physical_layer = get_physical_layer(topology, rules)
        self.has_lengths = all(link.length_km is not None for link in topology.links)
        self.has_delays = all(
            link.length_km is not None or link.latency_ms is not None for link in topology.links
        )
        self.router_delay = units_up(rules.change_us)
        self.links = {link.id: self._build_link_info(link) for link in topology.links}
        self.modes: dict[str | None, ModeInfo] = {
            mode.name: self._build_mode_info(mode) for mode in rules.modes
        }
        if not self.modes:
            line_rate = Mode.model_construct(name="line rate", gbps=topology.wavelength_gbps or 0)
            self.modes[None] = self._build_mode_info(line_rate)
        slot_counts = (link.usable_slot_mask.bit_length() for link in self.links.values())
        self.wavelengths = range(max(slot_counts, default=0))
        self._site_risks = {node.id: Risk("node", node.id) for node in topology.nodes}
        self.path_cache: dict[tuple[object, ...], LightpathPathInfo] = {}
        max_cached_sources = _MAX_CACHED_DISTANCES // len(topology.nodes)
        self._get_distances_from = lru_cache(max_cached_sources)(self._compute_distances_from)

    def resolve_node(self, name: str) -> str:
        """Return the id of the node whose id or unique label is `name`."""
        return self.topology.nodes[self.topology.find_node(name)].id

    def build_path_info(self, lightpath: Lightpath, name: object) -> LightpathPathInfo:
        """Check a lightpath's path, mode, reach and signal quality, and add its properties to `path_cache`.

        Args:
            lightpath: The lightpath. Its wavelength is not checked.
            name: What error messages call it.

        Raises:
            VerificationError: The path is not a simple path in the topology, the mode is unknown or
                infeasible on it, or a node lacks the router or the ROADM that it needs.
        """
        _, path, link_ids, mode_name = lightpath
        if len(path) < 2 or len(set(path)) < len(path):
            raise VerificationError(f"{name} is empty or has a loop")
        if len(link_ids) != len(path) - 1:
            raise VerificationError(
                f"{name} has {len(link_ids)} links for {len(path) - 1} hops; it needs one link for each hop"
            )
        if mode_name not in self.modes:
            raise VerificationError(f'{name}: the catalogue has no mode "{mode_name or ""}"')
        mode = self.modes[mode_name]

        fibres = []
        usable_slot_mask = -1  # all bits set
        length = 0
        delay = 0
        for link_id, (tail, head) in zip(link_ids, pairwise(path), strict=True):
            link = self.links.get(link_id)
            if link is None or link.endpoints != {tail, head}:
                raise VerificationError(f'{name}: no link "{link_id}" joins "{tail}" to "{head}"')
            ascending_fibre = 2 * self.topology.link_index[link_id]  # from the lower node id to the higher
            descending_fibre = ascending_fibre + 1
            if self.rules.one_way:
                fibres.append(descending_fibre if tail > head else ascending_fibre)
            else:
                fibres += [ascending_fibre, descending_fibre]
            usable_slot_mask &= link.usable_slot_mask
            length += link.length
            delay += link.delay
        if mode.reach is not None and not (self.has_lengths and length <= mode.reach):
            raise VerificationError(
                f"{name} is {format_units(length)} km, beyond the reach of {format_units(mode.reach)} km"
            )
        layer = self._physical_layer
        if layer and mode_name and layer.estimate_quality(link_ids, mode_name).margin_db < 0:
            raise VerificationError(
                f"{name}: {describe_shortfall(self.topology, layer, link_ids, [mode_name])}"
            )
        nodes = [self.topology.nodes[self.topology.node_index[node_id]] for node_id in path]
        endpoints = nodes[0], nodes[-1]
        for node in endpoints:
            if not node.router:
                raise VerificationError(f'{name} ends at "{node.id}", which has no router')
        for node in nodes[1:-1]:
            if not node.roadm:
                raise VerificationError(f'{name} bypasses "{node.id}", which has no ROADM')

        path_info = LightpathPathInfo(
            source=path[0],
            target=path[-1],
            fibres=fibres,
            usable_slot_mask=usable_slot_mask,
            width_mask=2**mode.slot_count - 1,
            capacity=mode.capacity,
            length=length,
            delay=delay,
            transceiver_limits=self._list_transceiver_limits(path[0], path[-1]),
            bank_limits=[
                (node.id, node.add_drop_banks) for node in endpoints if node.add_drop_banks is not None
            ],
            link_risks=tuple(risk for link_id in link_ids for risk in self.links[link_id].risks),
            site_risks=tuple(map(self._site_risks.__getitem__, path)),
            is_orderable=mode.is_orderable,
        )
        if len(self.path_cache) > _MAX_CACHED_PATHS:
            self.path_cache.clear()
        self.path_cache[path, link_ids, mode_name] = path_info
        return path_info

    def get_shortest_length(self, source: str, target: str) -> int:
        """Return the length of the shortest path between two connected nodes, by id, ignoring failures."""
        return int(self._get_distances_from(source)[self.topology.node_index[target]])

    def is_within_detour_limit(self, source: str, target: str, length: int) -> bool:
        """Return whether `length` <= stretch × the shortest length from `source` to `target` + allowance."""
        stretch = self.rules.stretch
        if stretch is None:
            return True
        allowance = (ALLOWANCE_KM if self.has_lengths else ALLOWANCE_HOPS) * UNIT
        shortest_length = self.get_shortest_length(source, target)
        return (length - allowance) * UNIT <= units_down(stretch) * shortest_length

    def _list_transceiver_limits(self, source: str, target: str) -> list[TransceiverLimit]:
        """Return the limits that apply to a lightpath from `source` to `target`."""
        source_role = "start" if self.rules.one_way else "end"
        limits = []
        for node, role in ((source, source_role), (target, "end")):
            max_count = self.topology.nodes[self.topology.node_index[node]].transceivers
            if max_count is not None:
                limits.append(TransceiverLimit(node, role, max_count))
        return limits

    def _build_link_info(self, link: Link) -> LinkInfo:
        slot_count = link.wavelengths
        if slot_count is None:
            slot_count = self.topology.wavelengths or 0
        usable_slot_mask = 2**slot_count - 1
        for slot in link.reserved:
            usable_slot_mask &= ~(1 << slot)
        length = units_up(link.length_km or 0)
        if link.latency_ms is None:
            delay = (length * units_up(self.rules.fibre_us_per_km) + UNIT - 1) // UNIT  # rounded up
        else:
            delay = 1_000 * units_up(link.latency_ms)
        return LinkInfo(
            endpoints={link.source, link.target},
            usable_slot_mask=usable_slot_mask,
            length=length if self.has_lengths else UNIT,
            delay=delay,
            risks=(Risk("link", link.id), *(Risk("group", group) for group in link.srlg)),
        )

    def _build_mode_info(self, mode: Mode) -> ModeInfo:
        capacity = units_down(mode.gbps) * (UNIT - units_up(self.rules.headroom)) // UNIT
        reaches = [units_down(km) for km in (mode.reach_km, self.rules.reach_km) if km is not None]
        return ModeInfo(
            mode.gbps, capacity, min(reaches, default=None), mode.slots, mode.cost or 0, mode.orderable
        )

    @cached_property
    def _length_matrix(self) -> Any:
        """The sparse matrix of the length of the shortest link between each pair of nodes."""
        from scipy.sparse import csr_array  # slow to import

        node_index = self.topology.node_index
        lengths: dict[tuple[int, int], int] = {}
        # In descending order of length, so that the shortest of parallel links overwrites the others.
        for link in sorted(self.topology.links, key=lambda link: -self.links[link.id].length):
            source = node_index[link.source]
            target = node_index[link.target]
            lengths[source, target] = lengths[target, source] = self.links[link.id].length
        rows, columns = np.array(list(lengths), np.int32).T.copy()
        values = np.array(list(lengths.values()), float)
        return csr_array((values, (rows, columns)), shape=(len(node_index), len(node_index)))

    def _compute_distances_from(self, source: str) -> FloatArray:
        from scipy.sparse.csgraph import dijkstra

        return dijkstra(self._length_matrix, indices=self.topology.node_index[source])
