"""The default length factor: where it applies, and that saved lengths stay as they are."""

import math

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.routing import routing_problem
from tests.service.factories import open_client

DEGREE_KM = 2 * math.pi * 6371.0088 / 360  # along the equator
OPTICAL = {"wavelengths": 4, "wavelength_gbps": 100}
FLOWS = sw.Flows(("f",), ("A",), ("B",), np.array([[50.0]]))


@pytest.fixture
def read_network(tmp_path):
    """Read A - B and B - C, each one degree long, and A - C, which states 300 km."""

    def read(extra_links="", b_longitude=1):
        nodes = f"id,longitude,latitude\nA,0,0\nB,{b_longitude},0\nC,2,0\nD,3,0\n"
        (tmp_path / "nodes.csv").write_text(nodes)
        links = "source,target,length_km,srlg\nA,B,,\nB,C,,\nA,C,300,\n"
        (tmp_path / "links.csv").write_text(links + extra_links)
        return sw.read_topology(tmp_path / "links.csv", tmp_path / "nodes.csv")

    return read


def assert_factor(topology, factor):
    expected = [factor * DEGREE_KM, factor * DEGREE_KM, 300]
    assert [link.length_km for link in topology.links[:3]] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        (OPTICAL, 1),
        (OPTICAL | {"reach_km": 500}, 1.3),
        (OPTICAL | {"reach_km": 500, "length_factor": 1}, 1),
        (OPTICAL | {"reach_km": 500, "length_factor": 2}, 2),
        ({"wavelengths": 4, "modes": [{"name": "m", "gbps": 100, "cost": 1}]}, 1),
        ({"wavelengths": 4, "modes": [{"name": "m", "gbps": 100, "cost": 1, "reach_km": 500}]}, 1.3),
    ],
)
def test_default_factor_applies_where_a_reach_is_checked(read_network, options, factor):
    topology = sw.grooming_problem(read_network(), FLOWS, **options).topology
    assert_factor(topology, factor)
    assert any("--length-factor 1 keeps" in note for note in topology.notes) == (factor == 1.3)
    assert_factor(routing_problem(read_network(), erlang=1, **options).topology, factor)
    rules = {name: value for name, value in options.items() if name != "length_factor"}
    assert_factor(sw.grooming_problem(topology, FLOWS, **rules).topology, factor)


def test_named_network_gets_the_default_factor():
    distances = [link.length_km for link in sw.read_topology("sndlib/polska").links]
    topology = sw.grooming_problem("sndlib/polska", reach_km=900, **OPTICAL).topology
    assert [link.length_km for link in topology.links] == pytest.approx(
        [1.3 * km for km in distances], abs=1e-3
    )


def test_factor_1_is_accepted_without_coordinates():
    topology = sw.Topology((sw.Node("A"), sw.Node("B")), (sw.Link("0", "A", "B", length_km=9),))
    assert sw.grooming_problem(topology, FLOWS, length_factor=1, **OPTICAL).topology.links == topology.links


def test_scenario_sets_length_factor(read_network, tmp_path):
    sw.write_topology(read_network(), tmp_path / "network.json")
    path = tmp_path / "scenario.toml"
    path.write_text('[topology]\nsource = "network.json"\nlength_factor = 2\n[rules]\nreach_km = 500')
    assert_factor(sw.grooming_problem(path, FLOWS, **OPTICAL).topology, 2)
    assert_factor(sw.grooming_problem(path, FLOWS, length_factor=1.5, **OPTICAL).topology, 1.5)


@pytest.mark.parametrize("factor", [1, 1.3, 1.4567])
def test_saved_plan_keeps_its_lengths(read_network, tmp_path, factor):
    plan = tmp_path / "plan"
    sw.groom(read_network(), FLOWS, reach_km=500, length_factor=factor, out=plan, **OPTICAL)
    assert_factor(sw.grooming_problem(plan / "topology.json", FLOWS, reach_km=500).topology, factor)
    grown = sw.grooming_problem(read_network("C,D,,\n"), FLOWS, existing=plan).topology
    assert_factor(grown, factor)
    assert grown.links[3].length_km == pytest.approx(max(factor, 1.3) * DEGREE_KM, rel=1e-3)


def test_corrected_coordinates_replace_saved_lengths(read_network, tmp_path):
    sw.groom(read_network(), FLOWS, reach_km=500, out=tmp_path / "plan", **OPTICAL)
    topology = sw.grooming_problem(read_network(b_longitude=1.1), FLOWS, existing=tmp_path / "plan").topology
    assert topology.links[0].length_km == pytest.approx(1.1 * 1.3 * DEGREE_KM, abs=0.01)


@pytest.mark.parametrize(("option", "factor"), [(None, 1.3), (1, 1), (2, 2)])
def test_controller_restarts_with_its_stored_lengths(read_network, tmp_path, option, factor):
    options = OPTICAL | {"rules": {"reach_km": 500}, "periods": 1}
    for length_factor in (option, None):
        with open_client(
            tmp_path / "state.db", read_network(), length_factor=length_factor, **options
        ) as client:
            topology = client.controller.setup.topology
        assert_factor(topology, factor)
        assert any("by 1.3" in note for note in topology.notes) == (factor == 1.3)


def test_controller_restarts_with_its_stored_srlg_name_variants(read_network, tmp_path):
    merged = read_network("C,D,9,Duct\nA,D,9,duct\n")
    stored_links = (*merged.links[:-1], merged.links[-1]._replace(srlg=("duct",)))
    for topology in (sw.Topology(merged.nodes, stored_links), merged):
        with open_client(tmp_path / "state.db", topology, periods=1, **OPTICAL) as client:
            served = client.controller.setup.topology
        assert served.links == stored_links
        assert any("saved as separate groups" in note for note in served.notes)
