import pytest

from slicewave import groom
from slicewave.scenarios.grooming import GroomingScenario


@pytest.mark.parametrize(("name", "nodes", "links"), [("admire9", 9, 12), ("geant", 22, 36)])
def test_shipped_scenarios_match_paper_parameters(name, nodes, links):
    scenario = GroomingScenario.load(name)
    topology = scenario.build_topology()
    assert (len(topology.nodes), len(topology.links)) == (nodes, links)
    assert (topology.wavelengths, topology.wavelength_gbps) == (3, 10)
    assert {link.length_km for link in topology.links} == {20}
    assert scenario.build_flows(topology).gbps.shape == (200, 24)


def test_keyword_overrides_scenario_rule():
    scenario = GroomingScenario.load("admire9", {"rules.max_chain": 1, "traffic.flows": 60})
    assert groom(scenario, solver="min-wl").summary()["longest_chain"] == 1
    assert groom(scenario, solver="min-wl", max_chain=2).summary()["longest_chain"] == 2
