"""The sums of link figures, against GNPy's propagation of whole lightpaths."""

import json
import math
from itertools import combinations
from pathlib import Path

import networkx as nx
import openpyxl
import pytest

from slicewave import Rules, read_topology
from slicewave.api.physical import apply_equipment
from tests.physical.networks import GRID, MODES, GnpyOracle, gnpy, make_fibre, write_library, write_network

FUSED = {"type": "Fused", "params": {"loss": 0.5}}
BOOSTER = {"type": "Edfa", "type_variety": "std_fixed_gain"}
MESH = {
    "ab": [60, 70],
    "bc": [BOOSTER, make_fibre(90, 0.26, "NZDF")],
    "cd": [420],
    "de": [30, FUSED, 40],
    "ef": [80],
    "be": [100] * 6,
}


def load_figures(network, library, modes=MODES):
    topology, _ = apply_equipment(read_topology(network), Rules(equipment=library, modes=modes, grid=GRID))
    return topology


def compare_with_gnpy(network, library, topology=None):
    """Return by how much GNPy's margin exceeds the estimate, for each path and mode within GNPy's limits."""
    topology = topology or load_figures(network, library)
    oracle = GnpyOracle(network, library)
    uids = {node.id: node.attributes["gnpy_roadm"] for node in topology.nodes}
    graph = nx.MultiGraph([(link.source, link.target, link.id, {}) for link in topology.links])
    differences_db = []
    for source, target in combinations(graph, 2):
        for hops in nx.all_simple_edge_paths(graph, source, target):
            for mode in MODES:
                _, margin_db = oracle.measure([uids[source], *(uids[head] for _, head, _ in hops)], mode)
                estimate = topology.physical_layer.estimate_quality([link for *_, link in hops], mode.name)
                if margin_db == -math.inf:
                    assert estimate.margin_db == -math.inf
                else:
                    differences_db.append(margin_db - estimate.margin_db)
    assert min(differences_db) > -0.001
    return differences_db


def test_sums_match_gnpy_on_every_path_with_penalties(tmp_path):
    network = write_network(tmp_path / "net.json", MESH)
    differences_db = compare_with_gnpy(network, write_library(tmp_path, span={"EOL": 1, "con_in": 0.5}))
    assert max(differences_db) < 0.01


def test_worse_direction_counts(tmp_path):
    network = write_network(tmp_path / "net.json", {"ab": [80], "ba": [make_fibre(80, 0.33)]})
    assert max(compare_with_gnpy(network, write_library(tmp_path))) < 0.01


def test_different_roadms_are_never_optimistic(tmp_path):
    roadms = {"a": {"type_variety": "roadm_type_1"}, "c": {"type_variety": "detailed_impairments"}}
    network = write_network(tmp_path / "net.json", {"ab": [80], "bc": [70], "cd": [90]}, roadms)
    compare_with_gnpy(network, write_library(tmp_path))


def test_transmitter_below_the_roadm_target_is_charged_once(tmp_path):
    network = write_network(tmp_path / "net.json", {"ab": [80], "bc": [80], "cd": [80]})
    differences_db = compare_with_gnpy(network, write_library(tmp_path, signal={"tx_power_dbm": -23}))
    assert max(differences_db) < 0.25  # charging every link for the missing 3 dB would cost more than 1 dB


def test_link_without_amplifiers_degrades_the_next_link(tmp_path):
    passive = [FUSED, 20, FUSED]
    network = write_network(tmp_path / "net.json", {"ab": passive, "bc": passive, "cd": [80]})
    compare_with_gnpy(network, write_library(tmp_path))


def test_mode_cannot_use_a_link_outside_its_receiver_power_range(tmp_path):
    network = write_network(tmp_path / "net.json", {"ab": [FUSED, 40, FUSED], "bc": [80]})
    library = write_library(tmp_path, modes={"rx-channel-power-min-dbm": -24})
    topology = load_figures(network, library)
    is_usable = {
        link.length_km: link.noise["100G"] is not None for link in topology.physical_layer.links.values()
    }
    assert is_usable == {40: False, 80: True}
    assert GnpyOracle(network, library).measure("ab", MODES[0])[1] == -math.inf


def test_yang_form_and_metadata_key_give_the_same_figures(tmp_path):
    from gnpy.tools.convert_legacy_yang import legacy_to_yang

    network = write_network(tmp_path / "net.json", {"ab": [BOOSTER, 200.5]})
    library = write_library(tmp_path)
    expected = load_figures(network, library).physical_layer
    legacy_network = json.loads(network.read_text())
    network.write_text(json.dumps(legacy_network | {"metadata": {"source": "a survey"}}))
    assert load_figures(network, library).physical_layer.links == expected.links
    network.write_text(json.dumps(legacy_to_yang(legacy_network)))
    library.write_text(json.dumps(legacy_to_yang(json.loads(library.read_text()))))
    layer = load_figures(network, library).physical_layer
    assert (layer.links, layer.modes) == (expected.links, expected.modes)


def test_workbook_keeps_its_spans_and_amplifier_sites(tmp_path):
    workbook = openpyxl.Workbook()
    nodes = workbook.active
    nodes.title = "Nodes"
    for row in [["-"]] * 4 + [["City", "State", "Country", "Region", "Latitude", "Longitude", "Type"]]:
        nodes.append(row if len(row) > 1 else [])
    for city, site_type in (("a", "ROADM"), ("hut", "ILA"), ("b", "ROADM")):
        nodes.append([city, None, None, None, 0, 0, site_type])
    links = workbook.create_sheet("Links")
    for row in [[]] * 3 + [[None, None, "east"], ["Node A", "Node Z", "Distance (km)", "Fiber type"]]:
        links.append(row)
    links.append(["a", "hut", 30, "SSMF"])
    links.append(["hut", "b", 110, "NZDF"])
    workbook.save(tmp_path / "net.xlsx")
    library = write_library(tmp_path)
    topology = load_figures(tmp_path / "net.xlsx", library)
    assert max(compare_with_gnpy(tmp_path / "net.xlsx", library, topology)) < 0.01
    assert {amplifier.site for amplifier in topology.physical_layer.links["0"].amplifiers} == {
        "a",
        "a - b, km 30",
        "b",
    }


def test_table_of_links_gets_auto_design_with_its_losses_and_fibre_types(tmp_path):
    (tmp_path / "links.csv").write_text("source,target,km,loss_db,fibre_type\na,b,300,75,\nb,c,80,,NZDF\n")
    library = write_library(tmp_path)
    layer = load_figures(tmp_path / "links.csv", library).physical_layer
    network = write_network(
        tmp_path / "net.json", {"ab": [make_fibre(300, 0.25)], "bc": [make_fibre(80, 0.2, "NZDF")]}
    )
    expected = GnpyOracle(network, library).measure("abc", MODES[1])
    assert layer.estimate_quality(["0", "1"], "400G") == pytest.approx(expected, abs=0.01)


def test_line_between_two_transceivers_has_no_roadm(tmp_path):
    topology = load_figures(
        Path(gnpy.__file__).parent / "example-data" / "edfa_example_network.json", write_library(tmp_path)
    )
    assert [node.roadm for node in topology.nodes] == [False, False]
    assert topology.physical_layer.modes["100G"].terminal_noise == pytest.approx(10**-3.7)  # tx_osnr alone
