"""The rules by which attributes become fields, which all topology formats share."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from slicewave import InputError, Link, Topology
from slicewave.formats.networks.attribute_aliases import LINK_ALIASES, NODE_ALIASES
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.traffic.flow_table import FLOW_ALIASES


def build_link(**attributes):
    [link] = build_topology(
        [{"id": "a"}, {"id": "b"}], [{"source": "a", "target": "b", **attributes}], {}
    ).links
    return link


def build_from_nodes(*records):
    return build_topology([{"id": index, **record} for index, record in enumerate(records)], [], {})


def merge_arcs(*arcs, **graph):
    links = [
        {"source": source, "target": target, "bandwidth": bandwidth} for source, target, bandwidth in arcs
    ]
    topology = build_topology([{"id": node_id} for node_id in "abc"], links, graph)
    return [link[1:4] for link in topology.links]


@pytest.mark.parametrize(
    ("key", "value", "field", "expected"),
    [
        ("bw", 40, "bandwidth", 40),
        (" Capacity ", "40", "bandwidth", 40),
        ("LinkSpeedRaw", 622e6, "bandwidth", 0.622),
        ("Bandwidth (Mbit/s)", 33.3, "bandwidth", 0.0333),
        ("capacity_tbps", 1.6, "bandwidth", 1600),
        ("speed", "100 Mbps", "bandwidth", 0.1),
        ("bw", np.float32(0.5), "bandwidth", 0.5),
        ("dist", 12, "length_km", 12),
        ("lengthKm", 12, "length_km", 12),
        ("Length [m]", 1500, "length_km", 1.5),
        ("distance in miles", 10, "length_km", 16.09344),
        ("latency_ms", 2, "latency_ms", 2),
        ("Delay (µs)", 250, "latency_ms", 0.25),
        ("delay", "5ms", "latency_ms", 5),
        ("LinkDelay", 20, "latency_ms", 20),
        ("propagation_delay_usec", 300, "latency_ms", 0.3),
        ("Length", "800 Meters", "length_km", 0.8),
        ("Length", "1000 feet", "length_km", 0.3048),
        ("length_ft", 1000, "length_km", 0.3048),
        ("speed", "100G", "bandwidth", 100),
    ],
)
def test_link_attribute_aliases_and_units_are_recognised(key, value, field, expected):
    assert build_link(**{key: value}) == Link("0", "a", "b")._replace(**{field: expected})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"bw": 1, "capacity": 2}, '"bw" and "capacity" both give the bandwidth'),
        ({"length (furlongs)": 1}, 'the unit "furlongs" is not known'),
        ({"bandwidth (MB/s)": 1}, "counts bytes"),
        ({"bandwidth": "10 km"}, 'the unit "km" is not known here'),
        ({"length": "3 furlongs"}, 'the unit "furlongs" is not known'),
        ({"RTT (ms)": 4}, r'may give the latency_ms.*--ignore-column "RTT \(ms\)"'),
        ({"span_km": "80"}, "may give the length_km"),
        ({"fibre_pairs": 4}, "may count parallel links"),
        ({"length_km": 4, "length_unit": "m"}, "make the two agree"),
        ({"length": 4, "unit": "parsec"}, "is not a unit of rate, length or time"),
        ({"bandwidth": True}, "give a number"),
        ({"bandwidth": 10**400}, "above the limit"),
    ],
)
def test_ambiguous_link_attribute_is_rejected(attributes, message):
    with pytest.raises(InputError, match=message):
        build_link(**attributes)


def test_weight_is_reported_as_unused():
    topology = Topology.from_networkx(nx.Graph([("a", "b", {"weight": 3})]))
    assert topology.links == (Link("0", "a", "b"),)
    assert topology.notes == ('link attributes that are not used: "weight"',)


def test_capacities_become_resources_and_text_becomes_tags():
    record = {"CPU": 4, "RAM (GB)": "16", "licences": 2, "max_cpu": 4, "Internal": 1, "active": True}
    record |= {"tier": 1, "role": "edge", "vendor": "Acme", "labels": "gold; eu", "notes": "moved in May"}
    (node,) = build_from_nodes(record).nodes
    assert node.resources == {"cpu": 4, "ram": 16}
    assert node.attributes == {"licences": 2, "role": "edge", "vendor": "Acme"}
    assert set(node.tags) == {"tier=1", "edge", "Acme", "gold", "eu"}


def test_negative_value_is_rejected_only_for_known_resource():
    topology = build_from_nodes({"offset": 2}, {"offset": -1})
    assert [node.resources for node in topology.nodes] == [{}, {}]
    with pytest.raises(InputError, match='node "1": gpu is negative'):
        build_from_nodes({"gpu": 2}, {"gpu": -1})


def test_length_is_derived_only_from_geographic_coordinates():
    nodes = [
        {"id": "pole", "lat": 90, "lon": 0},
        {"id": "equator", "lat": 0, "lon": 77},
        {"id": "drawn", "pos": [1, 2]},
    ]
    links = [
        {"source": "pole", "target": "equator"},
        {"source": "pole", "target": "equator", "length_km": 5},
        {"source": "pole", "target": "drawn"},
    ]
    lengths = [link.length_km for link in build_topology(nodes, links, {}).links]
    assert lengths == [pytest.approx(10_007.5, abs=0.1), 5, None]  # a quarter of the mean circumference


def test_endpoint_may_be_unique_label_in_any_unicode_form():
    nodes = [{"id": 1, "name": "Genève"}, {"id": 2, "name": "Twin"}, {"id": 3, "name": "Twin"}]
    assert build_topology(nodes, [{"source": "Gene\u0300ve", "target": 2}], {}).links == (
        Link("0", "1", "2"),
    )
    with pytest.raises(InputError, match='several nodes are labelled "Twin"'):
        build_topology(nodes, [{"source": 1, "target": "Twin"}], {})


def test_opposite_arcs_are_merged_only_if_complete_or_directed():
    both_ways = [("a", "b", 1), ("b", "c", 2), ("b", "a", 1), ("c", "b", 2)]
    assert merge_arcs(*both_ways) == both_ways[:2]
    assert merge_arcs(*both_ways, multigraph=True) == both_ways
    assert merge_arcs(*both_ways[:3]) == both_ways[:3]
    assert merge_arcs(*both_ways[:3], directed=True) == both_ways[:2]


def test_parallel_arcs_pair_by_value_and_keep_smaller_bandwidth():
    assert merge_arcs(("a", "b", 1), ("a", "b", 9), ("b", "a", 9), ("b", "a", 1)) == [
        ("a", "b", 1),
        ("a", "b", 9),
    ]
    assert merge_arcs(("a", "b", 9), ("b", "a", 4)) == [("a", "b", 4)]


def test_generated_link_id_avoids_explicit_ids():
    links = [{"source": 0, "target": 1}, {"source": 0, "target": 1, "id": 0}]
    assert [link.id for link in build_topology([{"id": 0}, {"id": 1}], links, {}).links] == ["2", "0"]


def test_common_slot_count_moves_to_topology():
    graph = nx.path_graph(3)
    nx.set_edge_attributes(graph, 40, "wavelengths")
    assert Topology.from_networkx(graph).wavelengths == 40
    graph.edges[0, 1]["wavelengths"] = 80
    assert [link.wavelengths for link in Topology.from_networkx(graph).links] == [80, 40]


def test_every_networkx_graph_class_is_read():
    grid = nx.grid_2d_graph(2, 3)
    nx.set_node_attributes(grid, np.int64(5), "cpu")
    nx.set_node_attributes(grid, {node: np.array(node, float) for node in grid}, "pos")
    for graph in (grid, grid.to_directed(), nx.MultiGraph(grid), nx.MultiDiGraph(grid)):
        topology = Topology.from_networkx(graph)
        assert (len(topology.nodes), len(topology.links)) == (6, 7)
        assert topology.nodes[1][:2] == ("(0, 1)", {"cpu": 5})
        assert topology.nodes[1].position == (0, 1)


def test_manual_lists_every_alias():
    page = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(\w+)`", page))
    accepted = (
        aliases.aliases_by_field[field]
        for aliases in (LINK_ALIASES, NODE_ALIASES, FLOW_ALIASES)
        for field in aliases.aliases_by_field
        if field != "unread"
    )
    assert set().union(*accepted) - documented == set()
