"""Files as other tools write them: GNPy, SNDlib, topohub, the Topology Zoo, yEd, Virne and NetworkX."""

import json
from itertools import pairwise

import networkx as nx
import pytest

import slicewave as sw
from slicewave.formats.dispatch import read_bundled_flows
from slicewave.formats.parsing.documents import ReadOptions
from tests.formats import samples

NATIVE = """?SNDlib native format; type: network; version: 1.0
NODES (
 P ( 2.35 48.85 ) () ()
 Q ( 4.83 45.76 )
)
LINKS (
 L ( P Q ) 9953.00 0 0 0 ( )
)
DEMANDS (
 D ( P Q ) 622 3.00 UNLIMITED
)
"""


def test_gnpy_workbook_gives_roadms_as_nodes_and_services_as_flows(tmp_path):
    cable = ["Distance (km)", "Fiber type", "Cable id"]
    sites = [("P", "ROADM"), ("hut", "ILA"), ("splice", "FUSED"), ("shed", None), ("Q", "ROADM"), ("R", None)]
    path = samples.save_workbook(
        tmp_path / "net.xlsx",
        Nodes=[
            [],
            ["City", "Latitude", "Longitude", "Type"],
            *([city, 0, index, site_type] for index, (city, site_type) in enumerate(sites)),
        ],
        Links=[
            [None, None, "east", None, None, "west"],
            ["Node A", "Node Z", *cable, *cable],
            ["hut", "splice", 20, "SSMF", "c"],
            ["P", "hut", 70.1, "SSMF", "c", 75.2],
            ["shed", "splice", 5, "SSMF", "c"],
            ["shed", "Q", 40, "SSMF", "c"],
            ["Q", "P", 90, "SSMF", "d"],
            ["Q", "R", None, "SSMF", "e"],
        ],
        Eqpt=[["Node A", "Node Z", "amp gain"], ["P", "hut", 17]],
        Service=[
            ["route id", "Source", "Destination", "System: spacing", "routing: path", "path bandwidth"],
            [7, "P", "R", 50, None, 300],
        ],
    )
    topology = sw.read_topology(path)
    assert [(link.source, link.target, link.length_km) for link in topology.links] == [
        ("P", "Q", 140.2),
        ("Q", "P", 90),
        ("Q", "R", 80),
    ]
    assert [node.id for node in topology.nodes] == ["P", "Q", "R"]
    assert topology.nodes[0].attributes == {
        "gnpy_roadm": "roadm P",
        "gnpy_transceiver": "trx P",
        "Type": "ROADM",
    }
    flows = read_bundled_flows(topology)
    assert (flows.ids, flows.gbps.tolist()) == (("7",), [[300]])


def test_gnpy_transceiver_behind_amplifiers_belongs_to_its_roadm(write_file):
    types = {"t": "Transceiver", "add": "Edfa", "drop": "Edfa", "p": "Roadm", "q": "Roadm", "f": "Fiber"}
    elements = [{"uid": uid, "type": kind, "params": {"length": 50}} for uid, kind in types.items()]
    pairs = [*pairwise(["t", "add", "p", "drop", "t"]), *pairwise("pfq")]
    connections = [{"from_node": tail, "to_node": head} for tail, head in pairs]
    data = {"elements": elements, "connections": connections}
    topology = sw.read_topology(write_file("t.json", json.dumps(data)))
    assert [node.attributes for node in topology.nodes] == [
        {"gnpy_roadm": "p", "gnpy_transceiver": "t"},
        {"gnpy_roadm": "q"},
    ]
    assert topology.links == (sw.Link("0", "p", "q", None, 50),)


def test_sndlib_demand_is_multiplied_by_routing_unit(write_file):
    inspection = sw.inspect(write_file("t.txt", NATIVE), unit="Mbps")
    assert (inspection.flows.gbps.tolist(), inspection.topology.links[0].bandwidth) == ([[1.866]], 9.953)
    xml = samples.SNDLIB_XML.replace("MBITPERSEC", "BITSPERSEC")
    xml = xml.replace("<demandValue>", "<routingUnit>1e6</routingUnit><demandValue>")
    assert sw.read_flows(write_file("t.xml", xml)).gbps.tolist() == [[0.0333], [1.2]]


def test_sndlib_demands_without_reverses_are_noted(write_file):
    assert "--both-ways" in sw.read_flows(write_file("t.txt", NATIVE)).notes[-1]
    both = NATIVE.replace("UNLIMITED", "UNLIMITED\n E ( Q P ) 1 1 UNLIMITED")
    assert "--both-ways" not in str(sw.read_flows(write_file("t.txt", both)).notes)


def test_named_network_omits_pixel_lengths_and_notes_missing_nodes():
    assert {link.length_km for link in sw.read_topology("sndlib/atlanta").links} == {None}
    assert None not in {link.length_km for link in sw.read_topology("sndlib/polska").links}
    assert sw.read_topology("sndlib/di-yuan").find_node("1") == 0
    assert "lacks 26 or more of the original's 30 nodes" in sw.read_topology("topozoo/Cynet").notes[0]


def test_named_network_includes_demands():
    flows = sw.read_flows("sndlib/polska")
    assert (len(flows), flows.sources[0], flows.gbps[0, 0]) == (12 * 11 // 2, "Gdansk", 195)
    assert read_bundled_flows(sw.read_topology("polska"), ReadOptions(unit="Mbps")).gbps[0, 0] == 0.195
    assert read_bundled_flows(sw.read_topology("topozoo/Abilene")) is None
    with pytest.raises(sw.InputError, match=r"demands; (name|give) a"):
        sw.read_flows("topozoo/Abilene")


def test_zoo_junctions_and_external_nodes_are_tagged_and_noted(write_file):
    text = "graph [ node [ id 0 Internal 1 ] node [ id 1 hyperedge 1 Internal 1 ] node [ id 2 Internal 0 ] ]"
    topology = sw.read_topology(write_file("t.gml", text))
    assert [node.tags for node in topology.nodes] == [(), ("junction",), ("external",)]
    assert len(topology.notes) == 2


def test_yed_gml_groups_are_not_nodes(write_file):
    text = "graph [ node [ id 0 gid 1 ] node [ id 1 isGroup 1 ] ]"
    assert sw.read_topology(write_file("t.gml", text)).nodes == (sw.Node("0"),)


@pytest.mark.parametrize(
    ("request_attribute", "link_attribute", "expected_bound_ms"),
    [("", "ltc 30", 30), ("max_latency 9", "ltc 30", 9)],
)
def test_virne_latencies_and_declared_resources_are_read(
    write_file, request_attribute, link_attribute, expected_bound_ms
):
    nodes = "node [ id 0 cpu 5 flops 2 ] node [ id 1 cpu 5 flops 2 ]"
    setting = 'node_attrs_setting [ name "flops" type "resource" ]'
    directory = write_file(
        "v/p_net.gml", f"graph [ {setting} {nodes} edge [ source 0 target 1 bw 9 ltc 20 ] ]"
    ).parent
    write_file(
        "v/v_nets/v_net-0.gml",
        f"graph [ {request_attribute} {nodes} edge [ source 0 target 1 bw 5 {link_attribute} ] ]",
    )
    topology = sw.read_topology(directory)
    [request] = sw.read_requests(directory)
    assert (topology.links[0].latency_ms, request.links[0].max_latency_ms) == (20, expected_bound_ms)
    assert topology.nodes[0].resources == {"cpu": 5, "flops": 2}


@pytest.mark.parametrize(
    "write",
    [
        nx.write_gml,
        nx.write_graphml,
        lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="edges"))),
    ],
)
def test_nan_coordinate_gives_no_position(tmp_path, write):
    graph = nx.path_graph(["NaN", "b"])
    graph.nodes["b"].update(latitude=float("nan"), longitude=2.0, owner=float("nan"))
    write(graph, tmp_path / "graph")
    nodes = sw.read_topology(tmp_path / "graph").nodes
    assert [(node.label or node.id, node.position, node.tags) for node in nodes] == [
        ("NaN", None, ()),
        ("b", None, ()),
    ]


@pytest.mark.parametrize(("name", "message"), [("t.n2p", "is not a .*format"), ("t.xml", "Net2Plan")])
def test_unsupported_format_is_reported_as_such(write_file, name, message):
    with pytest.raises(sw.InputError, match=message):
        sw.read_topology(write_file(name, '<network version="5"><node id="1"/><layer id="2"/></network>'))
