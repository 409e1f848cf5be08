"""A topology after GNPy's auto-design, and the propagation of a full band along its paths."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from gnpy.core import elements as gnpy_elements
from gnpy.tools import json_io
from gnpy.tools.convert import xls_to_json_data
from gnpy.tools.convert_legacy_yang import yang_to_legacy
from gnpy.tools.worker_utils import designed_network
from gnpy.topology import request as gnpy_request

from slicewave.core.errors import InputError
from slicewave.formats.networks.gnpy import YANG_WRAPPER, extract_line_system
from slicewave.grooming.rules import Mode
from slicewave.network.physical_layer import Element, LineSystem, SignalQuality, Site
from slicewave.network.topology import Link, Topology
from slicewave.physical.equipment import Equipment, find_type, translate_gnpy_errors
from slicewave.physical.line_system import build_network_document, complete_line_system, get_line_terminal

# GNPy has no type annotations.
GnpyElement: TypeAlias = Any
GnpyRequest: TypeAlias = Any

AMPLIFIER_CLASSES = (gnpy_elements.Edfa, gnpy_elements.Multiband_amplifier)

_SPAN_SUFFIX = re.compile(r"_\(\d+/\d+\)$")  # as in "fibre_(2/3)"
_NOUN_BY_TYPE = {"Fiber": "fibre", "RamanFiber": "Raman fibre", "Edfa": "amplifier", "Roadm": "ROADM"}


class Arc(NamedTuple):
    """One direction of a link."""

    link: str
    tail: str
    head: str


class Propagation(NamedTuple):
    """The outcome of sending a full band along a path."""

    elements: list[GnpyElement]  # copies, which hold their own results; the last is the receiver
    spectrum: Any  # GNPy's SpectralInformation at the receiver


def list_arcs(link: Link) -> tuple[Arc, Arc]:
    """Return the two directions of `link`."""
    return Arc(link.id, link.source, link.target), Arc(link.id, link.target, link.source)


def convert_workbook(path: str, topology: Topology) -> LineSystem:
    """Return the elements that GNPy's converter makes of the workbook that `topology` was read from."""
    with translate_gnpy_errors(f"the workbook {path}"):
        return extract_line_system(xls_to_json_data(Path(path)), topology)


class DesignedNetwork:
    """GNPy's network for a topology.

    Args:
        topology: The network. Its `line_system`, if any, states elements.
        equipment: The library.

    Attributes:
        sections: The elements between the two sites of each arc.
        terminals: By node id, the ROADM, or else the transceiver, at which its links end.
        add_paths: By node id, the elements from the transmitter up to and including the terminal.
        drop_paths: By node id, the elements from the terminal up to and including the receiver.

    Raises:
        InputError: An element's type is not in the library, or GNPy cannot design the network.
    """

    def __init__(self, topology: Topology, equipment: Equipment) -> None:
        self.topology = topology
        self.equipment = equipment
        self._system = system = complete_line_system(topology)
        document = copy.deepcopy(build_network_document(topology, system))
        with translate_gnpy_errors(f"the network {topology.origin or topology.name}".strip()):
            self._document = yang_to_legacy({YANG_WRAPPER: document} if system.is_yang else document)
            self._resolve_types(system)
            self._graph = json_io.network_from_json(copy.deepcopy(self._document), equipment)
            by_uid = {element.uid: element for element in self._graph}
            self.terminals = {
                node: by_uid[get_line_terminal(site)["uid"]] for node, site in system.sites.items()
            }
            designed_network(equipment, self._graph)

        self.sections: dict[Arc, list[GnpyElement]] = {}
        self.add_paths: dict[str, list[GnpyElement]] = {}
        self.drop_paths: dict[str, list[GnpyElement]] = {}
        chains_by_node = {node: self._list_chains(terminal) for node, terminal in self.terminals.items()}
        for link in topology.links:
            for arc in list_arcs(link):
                uids = [element["uid"] for element in system.sections[link.id][arc.tail]]
                chains = [
                    chain[:-1] for chain in chains_by_node[arc.tail] if chain[-1] is self.terminals[arc.head]
                ]
                self.sections[arc] = next(chain for chain in chains if _descends_from(chain, uids))
        for node, site in system.sites.items():
            terminal = self.terminals[node]
            self.add_paths[node] = self.drop_paths[node] = [terminal]
            if site.roadm and site.transceiver:
                transceiver = by_uid[site.transceiver["uid"]]
                self.add_paths[node] = [transceiver, *self._list_chains(transceiver)[0]]
                drop_chain = next(chain for chain in chains_by_node[node] if chain[-1] is transceiver)
                self.drop_paths[node] = [terminal, *drop_chain]

    def create_request(self, mode: Mode, slot_ghz: float) -> GnpyRequest:
        """Return GNPy's description of a full band of channels in `mode`, on slots of `slot_ghz`."""
        constraints = {
            "trx_type": mode.gnpy_type,
            "trx_mode": mode.gnpy_mode,
            "spacing": mode.slots * slot_ghz * 1e9,
            "path_bandwidth": 1,
        }
        request = {
            "request-id": mode.name,
            "source": None,
            "destination": None,
            "bidirectional": False,
            "path-constraints": {"te-bandwidth": constraints},
        }
        with translate_gnpy_errors(f'mode "{mode.name}"'):
            return json_io.requests_from_json({"path-request": [request]}, self.equipment)[0]

    def list_elements(self, arcs: Sequence[Arc]) -> list[GnpyElement]:
        """Return the elements of the lightpath over `arcs`, from its transmitter to its receiver."""
        elements = self.add_paths[arcs[0].tail][:-1]
        for arc in arcs:
            elements += [self.terminals[arc.tail], *self.sections[arc]]
        return elements + self.drop_paths[arcs[-1].head]

    def propagate(self, arcs: Sequence[Arc], request: GnpyRequest) -> Propagation:
        """Send the channels of `request` over `arcs`."""
        # Elements keep state, such as a gain that saturation has reduced. Only multiband amplifiers nest it.
        elements = [
            copy.deepcopy(element)
            if isinstance(element, gnpy_elements.Multiband_amplifier)
            else copy.copy(element)
            for element in self.list_elements(arcs)
        ]
        link_name = self.topology.get_link_name(arcs[0].link)
        with translate_gnpy_errors(f'mode "{request.request_id}" on link {link_name}'):
            return Propagation(elements, gnpy_request.propagate(elements, request, self.equipment))

    def measure_quality(self, arcs: Sequence[Arc], request: GnpyRequest, margin_db: float) -> SignalQuality:
        """Return the quality of the whole lightpath over `arcs`, with the system margin `margin_db`."""
        reverse_arcs = [Arc(arc.link, arc.head, arc.tail) for arc in reversed(arcs)]
        receivers = [self.propagate(path, request).elements[-1] for path in (arcs, reverse_arcs)]
        gsnr_db = min(receiver.snr_01nm.min() for receiver in receivers)
        effective_db = min((receiver.snr_01nm - receiver.total_penalty).min() for receiver in receivers)
        return SignalQuality(float(gsnr_db), float(effective_db - margin_db - request.required_osnr_db_01nm))

    def find_bands(self, link: Link) -> tuple[tuple[float, float], ...]:
        """Return the edges in THz of each band that all amplifiers of `link` pass; without any, no band."""
        elements = [element for arc in list_arcs(link) for element in self.sections[arc]]
        if not any(isinstance(element, AMPLIFIER_CLASSES) for element in elements):
            return ()
        bands = gnpy_request.find_elements_common_range(elements, self.equipment)
        return tuple((band["f_min"] / 1e12, band["f_max"] / 1e12) for band in bands)

    def export_line_system(self) -> LineSystem:
        """Return the design in GNPy's legacy form: every span, and every amplifier with its settings.

        Other values stay as stated, since GNPy would add the ageing margin to a designed fibre a second time.
        """
        stated = {element["uid"]: element for element in self._document["elements"]}

        def export_element(element: GnpyElement) -> Element:
            if isinstance(element, AMPLIFIER_CLASSES):
                return stated.get(element.uid, {}) | element.to_json
            if element.uid in stated:
                return stated[element.uid]
            fibre = stated[_get_original_uid(element)]
            length = {"length": element.to_json["params"]["length"], "length_units": "km"}
            return fibre | {"uid": element.uid, "params": fibre["params"] | length}

        sections: dict[str, dict[str, tuple[Element, ...]]] = {link.id: {} for link in self.topology.links}
        for arc, section in self.sections.items():
            sections[arc.link][arc.tail] = tuple(map(export_element, section))
        sites = {
            node: Site(
                roadm=export_element(self.terminals[node]) if site.roadm else None,
                transceiver=export_element(self.add_paths[node][0]),
                add_path=tuple(map(export_element, self.add_paths[node][1:-1])),
                drop_path=tuple(map(export_element, self.drop_paths[node][1:-1])),
            )
            for node, site in self._system.sites.items()
        }
        return LineSystem(sites=sites, sections=sections)

    def _resolve_types(self, system: LineSystem) -> None:
        """Give each element the library's spelling of its type, or raise an InputError that names it."""
        subject_by_uid = {
            element["uid"]: f"link {self.topology.get_link_name(link_id)}"
            for link_id, by_tail in system.sections.items()
            for section in by_tail.values()
            for element in section
        }
        for element in self._document["elements"]:
            kind = element["type"]
            subject = subject_by_uid.get(element["uid"], f'element "{element["uid"]}"')
            if kind in _NOUN_BY_TYPE and element.get("type_variety", "default") not in ("", "default"):
                type_subject = f"{subject}: the {_NOUN_BY_TYPE[kind]} type"
                element["type_variety"] = find_type(
                    self.equipment, kind, element["type_variety"], type_subject
                )
            if kind == "RamanFiber":
                raise InputError(
                    f'{subject}: "{element["uid"]}" is a RamanFiber, which needs GNPy\'s simulation '
                    "parameters; model it as a Fiber and a hybrid amplifier"
                )

    def _list_chains(self, start: GnpyElement) -> list[list[GnpyElement]]:
        """Return each series of elements after `start`, up to and including a ROADM or a transceiver."""
        chains = [[element] for element in self._graph.successors(start)]
        for chain in chains:
            while not isinstance(chain[-1], gnpy_elements.Roadm | gnpy_elements.Transceiver):
                chain.append(next(self._graph.successors(chain[-1])))
        return chains


def _get_original_uid(element: GnpyElement) -> str:
    """Return the uid of the fibre that auto-design split into `element` and others, or else its own uid."""
    return _SPAN_SUFFIX.sub("", element.uid)


def _descends_from(chain: Sequence[GnpyElement], uids: Sequence[str]) -> bool:
    """Return whether auto-design made `chain` of the elements `uids`."""
    return not uids or any(uids[0] in (element.uid, _get_original_uid(element)) for element in chain)
