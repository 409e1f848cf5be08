import pytest

import slicewave as sw
from slicewave.api.inputs import load_network
from slicewave.scenarios.placement import PlacementScenario


def load_placement_network(source, **options):
    return load_network(source, PlacementScenario, **options)


@pytest.fixture
def table_paths(tmp_path):
    (tmp_path / "links.csv").write_text("source,target,length_km\na,b,\nb,c,500\n")
    (tmp_path / "nodes.csv").write_text("id,longitude,latitude,cpu\na,0,0,4\nb,1,0,\nc,2,0,\n")
    return tmp_path / "links.csv", tmp_path / "nodes.csv"


def test_capacity_options_fill_missing_values(table_paths):
    links, nodes = table_paths
    topology, scenario = load_placement_network(links, nodes=nodes, cpu=9, resources={"gpu": 1}, bandwidth=7)
    assert scenario is None
    assert [node.resources["cpu"] for node in topology.nodes] == [4, 9, 9]
    assert {node.resources["gpu"] for node in topology.nodes} == {1}
    assert {link.bandwidth for link in topology.links} == {7}


def test_length_factor_preserves_explicit_lengths(table_paths):
    links, nodes = table_paths
    topology, _ = load_placement_network(links, nodes=nodes, length_factor=1.5)
    degree_km = 40_030 / 360
    assert [link.length_km for link in topology.links] == pytest.approx([1.5 * degree_km, 500], rel=2e-3)


@pytest.mark.parametrize("name", ["sndlib/germany50", "topozoo/Abilene"])
def test_length_factor_applies_to_named_networks(name):
    unscaled, scaled = (
        load_placement_network(name, length_factor=factor).topology.links for factor in (None, 2)
    )
    assert [link.length_km for link in scaled] == pytest.approx([2 * link.length_km for link in unscaled])


def test_place_takes_the_options_of_the_command_as_keywords():
    run = sw.place("bteurope", count=3, cpu=1_000, overwrite=True)
    assert {node.resources["cpu"] for node in run.topology.nodes} == {1_000}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("bteurope", {"nodes": "nodes.csv"}, "table of links"),
        ("bteurope", {"bandwith": 5}, 'did you mean "bandwidth"'),
        ("wx100", {"length_factor": 1.3}, "leave out --length-factor"),
        ("sndlib/polska", {"length_factor": 0.5}, "1 to 10"),
        ("sndlib/polska", {"changes": {"requests.count": 5}}, "no scenario file"),
        ("sndlib/polska", {"resources": {"bandwidth": 5}}, "use --bandwidth"),
    ],
)
def test_inapplicable_option_is_rejected(source, options, message):
    with pytest.raises(sw.InputError, match=message):
        load_placement_network(source, **options)
