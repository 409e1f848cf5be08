"""The `Topology` value: lookups, capacities, validation and conversion to NetworkX."""

import networkx as nx
import pytest

import slicewave as sw

NODES = (
    sw.Node("0", {"cpu": 4}, "London", ("edge",), (-0.1, 51.5), 2),
    sw.Node("1", {}, "London"),
    sw.Node("2", {"cpu": 0.5, "ram": 8}, "Paris"),
)
LINKS = (sw.Link("x", "0", "1", 10, 5), sw.Link("y", "0", "1", None, 6, 0.5), sw.Link("z", "1", "2", 1, 340))
TOPOLOGY = sw.Topology(NODES, LINKS, "small", 40, 100)


def test_topology_with_parallel_links_round_trips_through_networkx():
    graph = TOPOLOGY.to_networkx()
    assert isinstance(graph, nx.MultiGraph)
    assert sw.Topology.from_networkx(graph) == TOPOLOGY


def test_find_node_accepts_id_or_unique_label():
    assert (TOPOLOGY.find_node("1"), TOPOLOGY.find_node("Paris")) == (1, 2)
    with pytest.raises(sw.InputError, match="use one of their ids: 0, 1"):
        TOPOLOGY.find_node("London")
    with pytest.raises(sw.InputError, match='did you mean "Paris"'):
        TOPOLOGY.find_node("Pariss")


def test_with_capacities_fills_only_missing_values_unless_overwrite():
    filled = TOPOLOGY.with_capacities(cpu=7, bandwidth="20:30", seed=1)
    assert [node.resources["cpu"] for node in filled.nodes] == [4, 7, 0.5]
    assert [20 <= link.bandwidth <= 30 for link in filled.links] == [False, True, False]
    assert "cpu: 2 of 3 kept" in filled.notes[0]
    assert filled.links == TOPOLOGY.with_capacities(bandwidth=(20, 30), seed=1).links
    assert filled.links != TOPOLOGY.with_capacities(bandwidth=(20, 30), seed=2).links
    assert {node.resources["cpu"] for node in TOPOLOGY.with_capacities(cpu=7, overwrite=True).nodes} == {7}


@pytest.mark.parametrize(
    ("nodes", "links", "message"),
    [
        ((), (), "no nodes"),
        (NODES + NODES[:1], (), '2 nodes have the id "0"'),
        (NODES, LINKS + LINKS[:1], '2 links have the id "x"'),
        (NODES[:2], LINKS, 'link z: node "2" is not in'),
        (NODES, (sw.Link("x", "0", "0"),), "to itself"),
        (NODES, (sw.Link("x", "0", "1", -1),), "bandwidth of link 0 - 1 is negative"),
        ((sw.Node(0),), (), "not text"),
    ],
)
def test_inconsistent_topology_is_rejected(nodes, links, message):
    with pytest.raises(sw.InputError, match=message):
        sw.Topology(nodes, links)
