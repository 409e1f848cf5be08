"""Reading each graph file format, and saving a topology as node-link JSON."""

import json
import math

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slicewave import InputError, Link, Node, Topology, read_topology, write_topology
from tests.formats import samples

DEGREE_KM = round(6371.0088 * math.pi / 180, 3)


@pytest.mark.parametrize(("name", "text"), [("t.gml", samples.GML), ("t.graphml", samples.GRAPHML)])
def test_zoo_file_keeps_duplicate_labels_and_parallel_links_and_drops_self_loop(write_file, name, text):
    topology = read_topology(write_file(name, text))
    assert topology.name == "three"
    assert topology.nodes == (
        Node("0", {"cpu": 8}, "Zürich", ("CH",), (0.5, 0.0), attributes={"Country": "CH"}),
        Node("1", {}, "Twin", (), (1.5, 0.0)),
        Node("2", {}, "Twin"),
    )
    assert topology.links == (
        Link("e1", "1", "2", 2.5),
        Link("1", "0", "1", 10, DEGREE_KM),
        Link("2", "0", "1", 0.155, DEGREE_KM),
    )
    assert 'dropped 1 self-loop, at "2"' in topology.notes


@pytest.mark.parametrize("text", [samples.GML, samples.GRAPHML, samples.GNPY, samples.SNDLIB_NATIVE])
def test_format_is_detected_from_content(write_file, text):
    assert len(read_topology(write_file("network.dat", "\ufeff" + text.replace("\n", "\r\n"))).nodes) == 3


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml])
def test_networkx_multigraph_with_repeated_keys_is_read(tmp_path, write):
    graph = nx.MultiGraph([("a", "b"), ("a", "b"), ("b", "Genève & co")])
    write(graph, tmp_path / "graph")
    topology = read_topology(tmp_path / "graph")
    assert [node.label or node.id for node in topology.nodes] == ["a", "b", "Genève & co"]
    assert [link.id for link in topology.links] == ["0", "1", "2"]


def test_directed_gml_merges_opposite_arcs(write_file):
    arcs = "".join(f"edge [ source {source} target {target} ]" for source, target in ["01", "10", "12"])
    nodes = "".join(f"node [ id {index} ]" for index in range(3))
    assert len(read_topology(write_file("t.gml", f"graph [ directed 1 {nodes} {arcs} ]")).links) == 2
    assert len(read_topology(write_file("t.gml", f"graph [ directed 0 {nodes} {arcs} ]")).links) == 3


def test_yed_graphml_gives_labels_and_omits_groups(write_file):
    text = """<graphml xmlns:y="urn:y"><graph><node id="box"><graph><node id="n"><data key="d">
        <y:ShapeNode><y:Geometry x="1" y="2"/><y:NodeLabel>Rome</y:NodeLabel></y:ShapeNode>
        </data></node></graph></node></graph></graphml>"""
    assert read_topology(write_file("t.graphml", text)).nodes == (Node("n", {}, "Rome", (), (1, 2)),)


@pytest.mark.parametrize(("name", "text"), [("t.xml", samples.SNDLIB_XML), ("t.txt", samples.SNDLIB_NATIVE)])
def test_sndlib_bandwidth_is_preinstalled_capacity(write_file, name, text):
    assert read_topology(write_file(name, text)).links == (
        Link("ab", "a", "b", 2.5, DEGREE_KM),
        Link("bc", "b", "c", None, pytest.approx(2 * DEGREE_KM, abs=0.002)),
    )


@pytest.mark.parametrize(
    "text",
    [
        samples.SNDLIB_XML.replace("geographical", "pixel"),
        samples.SNDLIB_NATIVE.replace(".5 ", "0 "),
        samples.SNDLIB_NATIVE.replace("2.0)", "420.5)"),
    ],
)
def test_sndlib_pixel_coordinates_give_no_lengths(write_file, text):
    assert [link.length_km for link in read_topology(write_file("t.txt", text)).links] == [None, None]


def test_xml_is_decoded_with_declared_encoding(write_file):
    path = write_file(
        "t.xml", samples.SNDLIB_XML.replace('"c"', '"ç"').replace(">c<", ">ç<").encode("latin-1")
    )
    assert read_topology(path).nodes[2].id == "ç"


def test_gnpy_spans_are_summed_between_roadms(write_file):
    topology = read_topology(write_file("t.json", samples.GNPY))
    assert [(node.id, node.label) for node in topology.nodes] == [
        ("roadm A", "A"),
        ("roadm B", None),
        ("trx C", None),
    ]
    assert topology.links == (
        Link("0", "roadm A", "roadm B", None, 100.3),
        Link("1", "roadm B", "trx C", None, 7),
    )


@pytest.mark.parametrize("key", ["links", "edges"])
def test_node_link_json_accepts_links_or_edges_key(write_file, key):
    assert read_topology(write_file("t.json", samples.NODE_LINK.replace("links", key))) == Topology(
        (Node("0", {"cpu": 4}, None, ("edge",), (1, 2)), Node("b", {"ram": 2.5}, "B")),
        (Link("0", "0", "b", 10, 3.5),),
        wavelengths=4,
        wavelength_gbps=10,
    )


def test_d3_links_refer_to_nodes_by_index(write_file):
    data = {"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0}]}
    topology = read_topology(write_file("t.json", json.dumps(data)))
    assert topology.nodes[topology.node_index[topology.links[0].source]].label == "b"


def test_virne_substrate_omits_max_attributes(tmp_path):
    topology = read_topology(samples.save_virne(tmp_path))
    assert [node.resources for node in topology.nodes] == [{"cpu": 94}, {"cpu": 50}]
    assert topology.links == (Link("0", "0", "1", 77),)
    assert topology.notes == ()


def test_named_network_is_read_despite_directory_of_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "germany50").mkdir()  # like an output directory
    topology = read_topology("germany50")
    assert (len(topology.nodes), len(topology.links)) == (50, 88)
    assert not any(node.resources for node in topology.nodes)
    assert topology.nodes[topology.find_node("Aachen")].position == (6.04, 50.76)


def test_gabriel_lengths_are_euclidean():
    topology = read_topology("gabriel/10/0")
    for link in topology.links:
        source = topology.nodes[topology.node_index[link.source]]
        target = topology.nodes[topology.node_index[link.target]]
        assert link.length_km == pytest.approx(math.dist(source.position, target.position), abs=0.02)


ENTITIES = (
    '<!DOCTYPE g [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><graphml><graph><node id="&b;"/></graph></graphml>'
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.gml", samples.GML.replace("cpu 8", "cpu -8"), "t.gml, line 4: cpu is negative"),
        ("t.gml", samples.GML.replace("2.5e9", "NAN"), "line 7: LinkSpeedRaw is nan"),
        ("t.gml", samples.GML.replace("id 2", "id 1"), 'line 6: the id "1" is used twice'),
        ("t.gml", samples.GML.replace("source 2", "source 9"), 'node "9" is not among the nodes'),
        ("t.gml", samples.GML[:-40], "check that the file is"),
        ("t.gml", samples.GML.encode("latin-1"), "line 4: the text is not UTF-8"),
        ("t.graphml", samples.GRAPHML.replace('id="2"', 'id="1"'), 'the id "1" is used twice'),
        ("t.graphml", samples.GRAPHML.replace('target="2">', 'target="7">'), r'\(1 - 7\): node "7" is not'),
        ("t.graphml", samples.GRAPHML[:-40], "not valid XML.*line 18"),
        ("t.graphml", ENTITIES, "entities are not expanded"),
        ("t.xml", "<svg/>", "<svg> is not"),
        ("t.txt", samples.SNDLIB_NATIVE.partition("  bc")[0], "LINKS is never closed"),
        ("t.txt", samples.SNDLIB_NATIVE.partition("LINKS")[0], "no section of links"),
        ("t.txt", samples.SNDLIB_NATIVE.replace("( b c )", "( b )"), "line 15: the entry is malformed"),
        ("t.json", samples.NODE_LINK[:-9], "line 1, column .*not valid JSON"),
        ("t.json", samples.NODE_LINK.replace('"bw": 10', '"bw": 1e300'), "bw is above the limit"),
        ("t.json", samples.NODE_LINK.replace('"cpu": 4', '"cpu": ""'), 'node "0": cpu is missing'),
        ("t.json", '{"format_version": 99, "nodes": [], "edges": []}', "upgrade Slicewave"),
        ("t.json", "[1]", "this is not a topology"),
        ("t.json", " \n", "the file is empty"),
        (
            "t.json",
            samples.GNPY.replace('"to_node": "roadm B"', '"to_node": "span 1"', 1),
            "one connection in",
        ),
        ("t.json", samples.GNPY.replace('"to_node": "back"', '"to_node": "bakc"'), 'did you mean "back"'),
        ("t.json", samples.GNPY.replace("60.1", "-60.1"), 'element "span 1": length is negative'),
        ("t.gml.gz", "x", "unpack it first"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_file_is_rejected_with_path_and_location(write_file, name, text, message):
    path = write_file(name, text)
    with pytest.raises(InputError, match=message) as error:
        read_topology(path)
    assert str(error.value).rindex(str(path)) == 0


def test_missing_file_and_unknown_name_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"metro\.gml: No such file"):
        read_topology(tmp_path / "metro.gml")
    with pytest.raises(InputError, match='did you mean "germany50"'):
        read_topology("germany5")


def test_node_table_is_rejected_with_graph_file(write_file):
    with pytest.raises(InputError, match="has its own nodes"):
        read_topology(write_file("t.gml", samples.GML), write_file("nodes.csv", "id\n0\n"))


NAMES = st.text(max_size=5) | st.sampled_from(["id", "x", "CPU", "max_cpu", "tier", "resources", "e\u0301"])
AMOUNTS = st.floats(0, 1e12) | st.integers(0, 10**12)


@st.composite
def draw_topology(draw):
    node_strategy = st.builds(
        Node,
        NAMES,
        st.dictionaries(NAMES | st.just("cpu"), AMOUNTS, max_size=3),
        st.none() | NAMES,
        st.lists(NAMES, max_size=2).map(tuple),
        st.none() | st.tuples(st.floats(-500, 500), st.floats(-500, 500)),
        st.none() | st.integers(0, 9),
        st.dictionaries(NAMES, NAMES | AMOUNTS, max_size=2),
        price=st.none() | st.floats(0, 1e6),
        active_cost=st.none() | AMOUNTS,
        router=st.booleans(),
        roadm=st.booleans(),
        add_drop_banks=st.none() | st.integers(0, 9),
    )
    nodes = draw(st.lists(node_strategy, min_size=2, max_size=4, unique_by=lambda node: node.id))
    links = [
        Link(
            link_id,
            *draw(st.permutations([node.id for node in nodes]))[:2],
            *(draw(st.none() | AMOUNTS) for _ in range(3)),
        )
        for link_id in draw(st.lists(NAMES, max_size=4, unique=True))
    ]
    return Topology(tuple(nodes), tuple(links), draw(NAMES), draw(st.none() | st.integers(1, 96)))


@given(draw_topology())
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
def test_saved_topology_round_trips(tmp_path_factory, topology):
    path = tmp_path_factory.getbasetemp() / "written.json"
    write_topology(topology, path)
    assert read_topology(path) == topology


def test_write_topology_rejects_extension_of_another_format(write_file):
    path = write_file("t.gml", samples.GML)
    with pytest.raises(InputError, match=r"end the name in \.json"):
        write_topology(read_topology(path), path)
    assert path.read_text(encoding="utf-8") == samples.GML
