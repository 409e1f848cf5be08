"""The additive figures of each link and mode, from propagating a full band over each link in GNPy.

No noise is modelled here. GNPy's receiver keeps the line's noise apart from that of the transmitter and the
ROADMs, and its ROADMs state their own impairments, so the figures only regroup what GNPy reports.
"""

import copy
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from gnpy.core import elements as gnpy_elements
from gnpy.core.utils import db2lin

from slicewave.grooming.rules import Mode
from slicewave.jit import FloatArray
from slicewave.network.physical_layer import (
    REFERENCE_BANDWIDTH_GHZ,
    Amplifier,
    Distortion,
    LinkFigures,
    ModeFigures,
    PenaltyCurve,
    PhysicalLayer,
)
from slicewave.network.topology import Link
from slicewave.physical.designed_network import (
    AMPLIFIER_CLASSES,
    Arc,
    DesignedNetwork,
    GnpyElement,
    GnpyRequest,
    Propagation,
    list_arcs,
)

# The fields of a request that determine what the line does to the signal. The others concern the two ends.
_SIGNAL_FIELDS = ("baud_rate", "spacing", "roll_off", "f_min", "f_max", "offset_db", "tx_power")
_POWER_TOLERANCE_DB = 1e-6
# A vector of impairments has these entries. The noise is a noise-to-signal ratio in 0.1 nm.
_NOISE, _CD, _PMD_SQUARED, _PDL_SQUARED = range(4)


class _SignalFigures(NamedTuple):
    """What all modes with the same signal share. Vectors are those of the worst channel."""

    noise: dict[str, float]  # by link id, as in `LinkFigures`
    vectors: dict[str, FloatArray]  # by link id; their noise is included in `noise`
    received_dbm: dict[str, tuple[float, float]]  # by link id: the lowest and highest power at a receiver
    terminal: FloatArray
    add_excess: float  # the most that a weak transmitter adds to the `noise` of the first link
    has_negative_cd: bool


def compute_figures(network: DesignedNetwork, modes: Sequence[Mode], slot_ghz: float) -> PhysicalLayer:
    """Return the figures of all links of `network` in all `modes`, on slots of `slot_ghz`."""
    requests = {mode.name: network.create_request(mode, slot_ghz) for mode in modes}
    figures_by_signal: dict[tuple[float, ...], _SignalFigures] = {}
    signals = {}
    for name, request in requests.items():
        key = tuple(getattr(request, field) for field in _SIGNAL_FIELDS)
        if key not in figures_by_signal:
            figures_by_signal[key] = _SignalMeasurer(network, request).measure()
        signals[name] = figures_by_signal[key]

    links = {}
    for link in network.topology.links:
        links[link.id] = LinkFigures(
            source=link.source,
            target=link.target,
            length_km=link.length_km,
            noise={
                name: signal.noise[link.id]
                if _accepts_power(requests[name], *signal.received_dbm[link.id])
                else None
                for name, signal in signals.items()
            },
            distortion=_to_distortion(
                np.max([signal.vectors[link.id] for signal in signals.values()], axis=0)
            ),
            amplifiers=_list_amplifiers(network, link),
            bands_thz=network.find_bands(link),
        )
    margins_db = [path[-1].params.system_margin for path in network.drop_paths.values()]
    library_margin_db = network.equipment["SI"]["default"].sys_margins
    return PhysicalLayer(
        margin_db=max(library_margin_db if margin is None else margin for margin in margins_db),
        links=links,
        modes={name: _build_mode_figures(requests[name], signal) for name, signal in signals.items()},
    )


class _SignalMeasurer:
    """Propagates the channels of one request over each arc."""

    def __init__(self, network: DesignedNetwork, request: GnpyRequest) -> None:
        self._network = network
        self._request = request
        self._arcs_by_tail: dict[str, list[Arc]] = {node: [] for node in network.terminals}
        self._arcs_by_head: dict[str, list[Arc]] = {node: [] for node in network.terminals}
        for arc in network.sections:
            self._arcs_by_tail[arc.tail].append(arc)
            self._arcs_by_head[arc.head].append(arc)
        self._frequencies = np.arange(request.f_min, request.f_max + 1, request.spacing)
        self._noise: dict[str, float] = {}
        self._get_express_vector = cache(self._compute_express_vector)

    def measure(self) -> _SignalFigures:
        vectors: dict[str, FloatArray] = {}
        received_dbm: dict[str, list[float]] = {}
        add_excesses = [0.0]
        add_remainders = [np.zeros(4)]
        drop_remainders = [np.zeros(4)]
        has_negative_cd = False
        for arc in self._network.sections:
            propagation = self._network.propagate([arc], self._request)
            receiver = propagation.elements[-1]
            received_dbm.setdefault(arc.link, []).extend(receiver.rx_power_dbm)
            has_negative_cd |= bool(receiver.chromatic_dispersion.min() < 0)

            add_index = len(self._network.add_paths[arc.tail]) - 1
            drop_index = len(propagation.elements) - len(self._network.drop_paths[arc.head])
            add, drop = (
                self._get_crossing_vector(propagation.elements, index) for index in (add_index, drop_index)
            )
            tail_half, head_half = (self._get_express_vector(node) / 2 for node in (arc.tail, arc.head))
            add_remainders.append(add - tail_half)
            drop_remainders.append(drop - head_half)
            total = [
                0,
                abs(receiver.chromatic_dispersion).max(),
                receiver.pmd.max() ** 2,
                receiver.pdl.max() ** 2,
            ]
            line = np.maximum(total - add - drop, 0)
            vectors[arc.link] = np.maximum(vectors.get(arc.link, 0), line + tail_half + head_half)

            # A ROADM only attenuates. A transmitter below its target power affects only the first link.
            request = self._request
            launch_deficit_db = _get_power_deficit(
                propagation, add_index, propagation.elements[add_index + 1]
            )
            if launch_deficit_db:
                request = copy.copy(request)
                request.tx_power *= db2lin(launch_deficit_db)
                weak_noise = _get_line_noise(propagation).max()
                propagation = self._network.propagate([arc], request)
                add_excesses.append(weak_noise - _get_line_noise(propagation).max())
            self._record_noise([arc], request, propagation, _get_line_noise(propagation).max())

        signal_to_reference = self._request.baud_rate / 1e9 / REFERENCE_BANDWIDTH_GHZ
        return _SignalFigures(
            noise={
                link: noise + vectors[link][_NOISE] * signal_to_reference
                for link, noise in self._noise.items()
            },
            vectors=vectors,
            received_dbm={link: (min(powers), max(powers)) for link, powers in received_dbm.items()},
            terminal=np.max(add_remainders, axis=0) + np.max(drop_remainders, axis=0),
            add_excess=max(add_excesses),
            has_negative_cd=has_negative_cd,
        )

    def _record_noise(
        self, arcs: list[Arc], request: GnpyRequest, propagation: Propagation, noise: float
    ) -> None:
        """Record the `noise` that the last of `arcs` adds, and that of links that it leaves underpowered.

        A ROADM normally restores each channel's power, so a link's noise does not depend on the path before
        it. After a link without enough gain it does, and a link's figure is the worst over such paths.
        """
        last = arcs[-1]
        self._noise[last.link] = max(self._noise.get(last.link, 0), float(noise))
        roadm_index = len(propagation.elements) - len(self._network.drop_paths[last.head])
        for arc in self._arcs_by_tail[last.head]:
            is_simple = all(arc.head != earlier.tail for earlier in arcs)
            if is_simple and _get_power_deficit(propagation, roadm_index, self._get_first_element(arc)):
                extended = self._network.propagate([*arcs, arc], request)
                added_noise = _get_line_noise(extended).max() - _get_line_noise(propagation).max()
                self._record_noise([*arcs, arc], request, extended, added_noise)

    def _get_first_element(self, arc: Arc) -> GnpyElement:
        return next(iter(self._network.sections[arc]), self._network.terminals[arc.head])

    def _compute_express_vector(self, node: str) -> FloatArray:
        """Return the worst impairments of crossing the ROADM of `node` from one link to another."""
        terminal = self._network.terminals[node]
        vector = np.zeros(4)
        for incoming in self._arcs_by_head[node]:
            before = [self._network.terminals[incoming.tail], *self._network.sections[incoming]][-1]
            for outgoing in self._arcs_by_tail[node]:
                crossing = [before, terminal, self._get_first_element(outgoing)]
                vector = np.maximum(vector, self._get_crossing_vector(crossing, 1))
        return vector

    def _get_crossing_vector(self, elements: Sequence[GnpyElement], index: int) -> FloatArray:
        """Return the impairments that `elements[index]` adds between its two neighbours, if it is a ROADM."""
        vector = np.zeros(4)
        if not isinstance(elements[index], gnpy_elements.Roadm):
            return vector
        degrees = (elements[index - 1].uid, elements[index + 1].uid)
        osnr_db, pmd_seconds, pdl_db = (
            elements[index].get_impairment(f"roadm-{name}", self._frequencies, *degrees)
            for name in ("osnr", "pmd", "pdl")
        )
        vector[_NOISE] = 0 if osnr_db is None else db2lin(-osnr_db.min())
        vector[_PMD_SQUARED] = (pmd_seconds.max() * 1e12) ** 2
        vector[_PDL_SQUARED] = pdl_db.max() ** 2
        return vector


def _get_line_noise(propagation: Propagation) -> FloatArray:
    """Return ln(1 + noise-to-signal ratio) of each channel, without the transmitter's and ROADMs' noise."""
    return np.log1p(db2lin(-propagation.elements[-1].raw_snr))


def _get_power_deficit(propagation: Propagation, index: int, successor: GnpyElement) -> float:
    """Return by how many dB the ROADM at `index`, if it is one, misses its target towards `successor`."""
    roadm = propagation.elements[index]
    if not isinstance(roadm, gnpy_elements.Roadm):
        return 0
    spectrum = propagation.spectrum
    from_uid = propagation.elements[index - 1].uid
    max_loss_db = roadm.get_impairment("roadm-maxloss", spectrum.frequency, from_uid, successor.uid)
    available_dbm = roadm.pch_out_dbm + roadm.loss_pch_db - max_loss_db
    target_dbm = roadm.get_per_degree_power(successor.uid, spectrum) + spectrum.delta_pdb_per_channel
    deficit_db = float((target_dbm - available_dbm).max())
    return deficit_db if deficit_db > _POWER_TOLERANCE_DB else 0


def _accepts_power(request: GnpyRequest, lowest_dbm: float, highest_dbm: float) -> bool:
    min_dbm = request.rx_channel_power_min_dbm
    max_dbm = request.rx_channel_power_max_dbm
    return (min_dbm is None or lowest_dbm >= min_dbm) and (max_dbm is None or highest_dbm <= max_dbm)


def _build_mode_figures(request: GnpyRequest, signal: _SignalFigures) -> ModeFigures:
    baud_gbd = request.baud_rate / 1e9
    # The excess multiplies 1 + the line's noise-to-signal ratio, which the required OSNR bounds.
    max_noise = REFERENCE_BANDWIDTH_GHZ / baud_gbd + db2lin(-request.required_osnr_db_01nm)
    add_noise = np.expm1(signal.add_excess) * max_noise
    return ModeFigures(
        required_osnr_db=request.required_osnr_db_01nm,
        baud_gbd=baud_gbd,
        terminal_noise=db2lin(-request.tx_osnr) + signal.terminal[_NOISE] + add_noise,
        terminal_distortion=_to_distortion(signal.terminal),
        cd_penalty=_build_penalty_curve(
            request.penalties.get("chromatic_dispersion"), signal.has_negative_cd
        ),
        pmd_penalty=_build_penalty_curve(request.penalties.get("pmd"), is_signed=False),
        pdl_penalty=_build_penalty_curve(request.penalties.get("pdl"), is_signed=False),
    )


def _build_penalty_curve(table: dict[str, Any] | None, is_signed: bool) -> PenaltyCurve:
    """Return a non-decreasing upper bound on GNPy's penalty `table`, by the magnitude of the impairment.

    If `is_signed`, the bound holds for negative impairments too.
    """
    if not table:
        return ()
    boundaries = np.array(table["up_to_boundary"], float)
    limit = max(min(boundaries[-1], -boundaries[0]) if is_signed else boundaries[-1], 0)
    magnitudes = np.unique(np.clip([0, *(abs(boundaries) if is_signed else boundaries)], 0, limit))
    signs = (1, -1) if is_signed else (1,)
    penalties_db = np.max(
        [np.interp(sign * magnitudes, boundaries, table["penalty_value"]) for sign in signs], axis=0
    )
    return tuple(zip(magnitudes.tolist(), np.maximum.accumulate(penalties_db).tolist(), strict=True))


def _to_distortion(vector: FloatArray) -> Distortion:
    return Distortion(
        cd_ps_nm=vector[_CD], pmd_ps_squared=vector[_PMD_SQUARED], pdl_db_squared=vector[_PDL_SQUARED]
    )


def _list_amplifiers(network: DesignedNetwork, link: Link) -> list[Amplifier]:
    """Return the amplifiers of both directions of `link`. A line site is named by its distance."""
    topology = network.topology
    amplifiers = []
    for arc in list_arcs(link):
        section = network.sections[arc]
        lengths_km = [
            element.params.length / 1_000 if isinstance(element, gnpy_elements.Fiber) else 0
            for element in section
        ]
        for index, element in enumerate(section):
            if not isinstance(element, AMPLIFIER_CLASSES):
                continue
            before_km = sum(lengths_km[:index])
            after_km = sum(lengths_km[index:])
            if before_km and after_km:
                distance_km = before_km if arc.tail == link.source else after_km
                site = f"{topology.get_link_name(link.id)}, km {round(distance_km, 3):.0f}"
            else:
                site = arc.head if before_km else arc.tail
            amplifiers.append(Amplifier(site=site, part=element.params.type_variety))
    return amplifiers
