"""What the links of a file mean: SRLG names, directions, status, renamed attributes and their number."""

import json
import random

import networkx as nx
import pytest

import slicewave as sw
from slicewave.core import input_limits
from slicewave.formats.networks import gml, graphml, link_tables, node_link, sndlib
from slicewave.scenarios.placement import PlacementScenario
from tests.formats.topology_files import FORMATS, write_topology_file

NODES = [{"id": name} for name in "ABCD"]


def make_link(ends, **attributes):
    return {"source": ends[0], "target": ends[1], **attributes}


def list_endpoints(topology):
    return [link.source + link.target for link in topology.links]


@pytest.fixture
def read_links(tmp_path):
    def read(links, file_format="csv", **options):
        return sw.read_topology(*write_topology_file(tmp_path, file_format, NODES, links), **options)

    return read


@pytest.mark.parametrize("file_format", FORMATS)
def test_srlg_names_that_differ_in_case_or_spacing_are_one_group(read_links, file_format):
    names = ["north duct", "North duct", "northduct", "north\N{NO-BREAK SPACE} Duct"]
    links = [make_link(ends, srlg=name) for ends, name in zip(["AB", "BC", "CD", "DA"], names, strict=True)]
    for ordered in (links, links[::-1]):
        topology = read_links(ordered, file_format)
        assert {link.srlg for link in topology.links} == {("North duct",)}
        assert "differ only in case or spacing" in str(topology.notes)


def test_srlg_names_with_different_numbers_stay_separate(read_links):
    topology = read_links([make_link("AB", srlg="row 1 23"), make_link("BC", srlg="row 12 3")])
    assert [link.srlg for link in topology.links] == [("row 1 23",), ("row 12 3",)]


def test_saved_topology_keeps_srlg_name_variants(tmp_path):
    links = (sw.Link("0", "A", "B", srlg=("Duct",)), sw.Link("1", "B", "A", srlg=("duct",)))
    topology = sw.Topology((sw.Node("A"), sw.Node("B")), links)
    sw.write_topology(topology, tmp_path / "saved.json")
    restored = sw.read_topology(tmp_path / "saved.json")
    assert restored == topology
    assert "saved as separate groups" in restored.notes[0]


@pytest.mark.parametrize("file_format", ["csv", "xlsx", "json"])
def test_reverse_links_with_other_ids_require_a_choice(read_links, file_format):
    links = [make_link(ends, id=ends) for ends in ("AB", "BA", "BC", "CB")]
    with pytest.raises(sw.InputError, match=r"network\..* every link has a reverse under another id"):
        read_links(links, file_format)
    assert list_endpoints(read_links(links, file_format, reverse_links="merge")) == ["AB", "BC"]
    assert list_endpoints(read_links(links, file_format, reverse_links="parallel")) == [
        "AB",
        "BA",
        "BC",
        "CB",
    ]


def test_one_missing_reverse_does_not_make_directions_parallel_links(read_links):
    links = [make_link(ends) for ends in ("AB", "BA", "BC", "CB", "CD")]
    with pytest.raises(sw.InputError, match="2 of 3 node pairs are listed both ways"):
        read_links(links)
    assert list_endpoints(read_links(links, reverse_links="merge")) == ["AB", "BC", "CD"]


def test_directions_of_parallel_cables_pair_by_id(read_links):
    rows = [("AB", "x", 10), ("AB", "y", 90), ("BA", "y", 91), ("BA", "x", 11)]
    topology = read_links([make_link(ends, id=link_id, km=km) for ends, link_id, km in rows])
    assert [(link.id, link.length_km) for link in topology.links] == [("x", 11), ("y", 91)]


@pytest.mark.parametrize("file_format", FORMATS)
def test_link_status_selects_links_and_keeps_their_ids(read_links, file_format):
    links = [make_link("AB", status="planned"), make_link("BC", status="In service"), make_link("CD")]
    with pytest.raises(sw.InputError, match="--link-status 'In service' --link-status ''"):
        read_links(links, file_format)
    topology = read_links(links, file_format, link_status="in-service")
    assert topology.links == (sw.Link("1", "B", "C"),)
    assert 'left out 2 links by status: "planned", ""' in topology.notes
    assert list_endpoints(read_links(links[1:], file_format)) == ["BC", "CD"]


def test_link_is_out_of_service_if_one_direction_is(read_links):
    rows = [("AB", "up"), ("BA", "down"), ("BC", "up"), ("CB", "up")]
    links = [make_link(ends, status=status) for ends, status in rows]
    assert list_endpoints(read_links(links, link_status=["up"])) == ["BC"]


@pytest.mark.parametrize(
    ("attributes", "message"), [({"status": "active"}, "matches no link"), ({}, "no link has a status")]
)
def test_link_status_that_selects_nothing_is_rejected(read_links, attributes, message):
    with pytest.raises(sw.InputError, match=message):
        read_links([make_link("AB", **attributes)], link_status=["activ"])


@pytest.mark.parametrize("file_format", FORMATS)
def test_column_option_names_the_field_of_an_attribute(read_links, file_format):
    links = [make_link("AB", weight=100, weight_unit="miles")]
    topology = read_links(links, file_format, columns={"Weight": "length"})
    assert topology.links[0].length_km == pytest.approx(160.9344)


def test_column_option_applies_to_a_networkx_graph():
    graph = nx.Graph([("A", "B", {"weight": 7, "length": 9})])
    graph.nodes["A"]["size"] = 4
    topology = sw.read_topology(graph, columns={"weight": "length_km", "size": "cpu"})
    assert (topology.links[0].length_km, topology.nodes[0].resources) == (7, {"cpu": 4})
    assert 'attributes that are not used, since "weight" gives the length_km: "length"' in topology.notes


def test_scenario_sets_read_options(write_file):
    write_file(
        "links.csv", "id,source,target,weight,status\n1,A,B,7,lit\n2,B,A,7,lit\n3,A,C,1,dark\n4,C,A,1,dark\n"
    )
    options = 'columns = { weight = "length_km" }\nreverse_links = "merge"\nlink_status = ["lit"]'
    path = write_file("scenario.toml", f'[topology]\nsource = "links.csv"\n{options}')
    scenario = PlacementScenario.load(path)
    assert scenario.build_topology().links == (sw.Link("1", "A", "B", length_km=7),)
    assert list_endpoints(scenario.build_topology(link_status=["dark"])) == ["AC"]


@pytest.mark.parametrize(
    ("default", "flags", "expected"),
    [
        ("undirected", ["true", "true", None], ["AB", "BC"]),
        ("directed", ["false", "false", None], ["AB", "BA", "BC"]),
        ("directed", [None, None, "false"], ["AB", "BC"]),
    ],
)
def test_graphml_edge_overrides_edgedefault(write_file, default, flags, expected):
    body = "".join(f'<node id="{name}"/>' for name in "ABC")
    for (source, target), flag in zip(["AB", "BA", "BC"], flags, strict=True):
        attribute = f'directed="{flag}"' if flag else ""
        body += f'<edge source="{source}" target="{target}" {attribute}/>'
    path = write_file("mixed.graphml", f'<graphml><graph edgedefault="{default}">{body}</graph></graphml>')
    assert list_endpoints(sw.read_topology(path)) == expected


@pytest.mark.parametrize(
    ("ids", "expected"), [([2, 0, 1], ["20", "01"]), ([1, 2, 3], ["12", "23"]), ("xyz", ["xy", "yz"])]
)
def test_networkx_1_links_refer_to_nodes_by_index(write_file, ids, expected):
    data = {"directed": False, "multigraph": False, "graph": {}, "nodes": [{"id": name} for name in ids]}
    links = [make_link((0, 1)), make_link((1, 2))]
    assert (
        list_endpoints(sw.read_topology(write_file("old.json", json.dumps(data | {"links": links}))))
        == expected
    )


def test_networkx_2_links_refer_to_nodes_by_id(write_file):
    for seed in range(50):
        graph = nx.gnm_random_graph(5, 4, seed=seed, directed=seed % 2 == 1)
        graph = nx.relabel_nodes(graph, dict(enumerate(random.Random(seed).sample(range(5), 5))))
        topology = sw.read_topology(
            write_file("new.json", json.dumps(nx.node_link_data(graph, edges="links")))
        )
        expected = {frozenset(map(str, edge)) for edge in graph.edges}
        assert set(map(frozenset, list_endpoints(topology))) == expected


def test_gnpy_yang_length_unit_has_a_module_prefix(write_file):
    params = {"length": "80500.0", "length_units": "gnpy-network-topology:m"}
    types = {"A": "Roadm", "B": "Roadm", "f": "Fiber"}
    elements = [
        {"uid": uid, "type": f"gnpy-network-topology:{kind}", "params": params} for uid, kind in types.items()
    ]
    connections = [{"from_node": "A", "to_node": "f"}, {"from_node": "f", "to_node": "B"}]
    data = {"gnpy-network-topology:topology": {"elements": elements, "connections": connections}}
    assert sw.read_topology(write_file("yang.json", json.dumps(data))).links[0].length_km == 80.5


@pytest.mark.parametrize(("name", "total_gbps"), [("abilene", 3_000), ("geant", 3_000), ("brain", 12.3)])
def test_named_sndlib_demands_have_the_unit_that_sndlib_states(name, total_gbps):
    assert sw.read_flows(f"sndlib/{name}").gbps.sum() == pytest.approx(total_gbps, rel=0.005)


@pytest.mark.parametrize("file_format", [*FORMATS, "sndlib"])
def test_too_many_links_are_rejected_before_they_are_parsed(tmp_path, monkeypatch, file_format):
    def read(link_count):
        if file_format != "sndlib":
            links = [make_link("AB", id=f"link{index}") for index in range(link_count)]
            return sw.read_topology(*write_topology_file(tmp_path, file_format, NODES, links))
        lines = "".join(f" link{index} ( A B ) 0 0 0 0 ( )\n" for index in range(link_count))
        (tmp_path / "network.txt").write_text(f"NODES (\n A\n B\n)\nLINKS (\n # comment\n{lines})\n")
        return sw.read_topology(tmp_path / "network.txt")

    monkeypatch.setattr(input_limits, "MAX_LINKS", 3)
    assert len(read(3).links) == 3
    parsers = [
        (gml, "parse_gml"),
        (graphml, "_AttributeSchema"),
        (node_link, "build_topology"),
        (sndlib, "_parse_instance"),
        (link_tables, "_read_records"),
    ]
    for module, name in parsers:
        monkeypatch.delattr(module, name)
    with pytest.raises(sw.InputError, match="4 links are more than the limit of 3"):
        read(4)
