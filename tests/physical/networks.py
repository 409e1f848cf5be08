"""Small GNPy networks and libraries, and GNPy's own verdict on their lightpaths as the expected values."""

import copy
import json
import logging
from itertools import pairwise
from pathlib import Path

import pytest

from slicewave import Mode

gnpy = pytest.importorskip("gnpy", reason="GNPy installs only on Python 3.11 and 3.12")

GRID = "flex:12.5:191.325"
# The band is narrow, because the time of a propagation grows with the square of the channel count.
BAND_HZ = {"min": 193.1e12, "max": 193.5e12}
PENALTIES = [
    {"chromatic_dispersion": 4_000, "penalty_value": 0},
    {"chromatic_dispersion": 16_000, "penalty_value": 1},
    {"pmd": 5, "penalty_value": 0},
    {"pmd": 20, "penalty_value": 0.5},
    {"pdl": 1, "penalty_value": 0.5},
    {"pdl": 3.2, "penalty_value": 2},
]
MODES = (
    Mode(name="100G", gbps=100, slots=4, cost=1, gnpy_type="Pluggable", gnpy_mode="QPSK"),
    Mode(name="400G", gbps=400, slots=6, cost=1, gnpy_type="Pluggable", gnpy_mode="16QAM"),
)


def write_library(directory, roadm=(), span=(), signal=(), modes=()):
    """Write GNPy's example library with one transceiver type of two modes, and with these changes."""
    example = Path(gnpy.__file__).parent / "example-data" / "eqpt_config.json"
    library = json.loads(example.read_text(encoding="utf-8"))
    common = {"roll_off": 0.15, "tx_osnr": 37, "cost": 1, "penalties": PENALTIES, **dict(modes)}
    qpsk = {"format": "QPSK", "baud_rate": 32e9, "OSNR": 13, "bit_rate": 100e9, "min_spacing": 50e9}
    qam = {"format": "16QAM", "baud_rate": 64e9, "OSNR": 21, "bit_rate": 400e9, "min_spacing": 75e9}
    library["Transceiver"] = [
        {"type_variety": "Pluggable", "frequency": BAND_HZ, "mode": [qpsk | common, qam | common]}
    ]
    library["Roadm"][0] |= {"pmd": 3e-12, "pdl": 1.2, **dict(roadm)}
    library["Span"][0] |= dict(span)
    library["SI"][0] |= dict(signal)
    path = directory / "library.json"
    path.write_text(json.dumps(library))
    return path


def write_network(path, sections, roadms=None):
    """Write a GNPy topology.

    Args:
        path: The file.
        sections: By its two nodes, each element of a direction: a length in km, or an element without a uid.
            The reverse direction is the same unless it is given too.
        roadms: Further keys of each node's ROADM.
    """
    elements = []
    chains = []
    for node in sorted(set("".join(sections))):
        elements.append({"uid": node, "type": "Roadm", **(roadms or {}).get(node, {})})
        elements.append({"uid": f"trx {node}", "type": "Transceiver"})
        chains.append([f"trx {node}", node, f"trx {node}"])
    for ends, section in ({ends[::-1]: section for ends, section in sections.items()} | sections).items():
        uids = [f"{ends}{index}" for index in range(len(section))]
        chains.append([ends[0], *uids, ends[1]])
        for uid, element in zip(uids, section, strict=True):
            elements.append({"uid": uid, **(element if isinstance(element, dict) else make_fibre(element))})
    connections = [{"from_node": tail, "to_node": head} for chain in chains for tail, head in pairwise(chain)]
    path.write_text(json.dumps({"elements": elements, "connections": connections}))
    return path


def make_fibre(length_km, loss_db_per_km=0.2, fibre_type="SSMF"):
    params = {"length": length_km, "length_units": "km", "loss_coef": loss_db_per_km}
    return {"type": "Fiber", "type_variety": fibre_type, "params": params}


class GnpyOracle:
    """Loads the files with GNPy's own readers, and propagates whole lightpaths."""

    def __init__(self, network_path, library_path):
        from gnpy.tools.json_io import load_equipments_and_configs, load_network
        from gnpy.tools.worker_utils import designed_network

        logging.disable(logging.WARNING)
        try:
            self.equipment = load_equipments_and_configs(library_path, [], [])
            self.graph, _, _ = designed_network(self.equipment, load_network(network_path, self.equipment))
        finally:
            logging.disable(logging.NOTSET)

    def measure(self, roadm_uids, mode):
        """Return the GSNR and the margin of the worst channel in the worse direction."""
        receivers = [self._propagate(uids, mode) for uids in (roadm_uids, roadm_uids[::-1])]
        return (
            min(receiver.snr_01nm.min() for receiver in receivers),
            min(receiver.remaining_margin.min() for receiver in receivers),
        )

    def _propagate(self, roadm_uids, mode):
        import networkx as nx
        from gnpy.core.elements import Roadm, Transceiver
        from gnpy.tools.json_io import requests_from_json
        from gnpy.topology.request import propagate

        by_uid = {element.uid: element for element in self.graph}
        roadms = [by_uid[uid] for uid in roadm_uids]
        elements = [roadms[0]]
        for ends in pairwise(roadms):
            others = [element for element in self.graph if isinstance(element, Roadm) and element not in ends]
            elements += nx.shortest_path(nx.restricted_view(self.graph, others, []), *ends)[1:]
        source, target = (
            next(element for element in self.graph[roadm] if isinstance(element, Transceiver))
            for roadm in (roadms[0], roadms[-1])
        )
        elements = copy.deepcopy([source, *elements, target])
        constraints = {"trx_type": mode.gnpy_type, "trx_mode": mode.gnpy_mode, "spacing": mode.slots * 12.5e9}
        request = {"request-id": "0", "source": source.uid, "destination": target.uid, "bidirectional": False}
        request["path-constraints"] = {"te-bandwidth": constraints | {"path_bandwidth": 1e11}}
        propagate(
            elements, requests_from_json({"path-request": [request]}, self.equipment)[0], self.equipment
        )
        return elements[-1]
