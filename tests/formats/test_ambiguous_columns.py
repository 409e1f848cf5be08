"""A column is read only if its header identifies it. One that may affect the result is never skipped."""

import networkx as nx
import openpyxl
import pytest

import slicewave as sw
from slicewave.formats.traffic.writer import read_saved_flows
from tests.formats.samples import save_workbook


def read_flow_columns(write_file, headers, *rows, **options):
    text = "\n".join([f"source,target,{headers}", *(f"A,B,{row}" for row in rows)])
    return sw.read_flows(write_file("f.csv", text), **options)


def build_request(hosts=None, **resources):
    return sw.Request("s", [sw.Function("x", {"cpu": 1, **resources}, hosts)])


@pytest.mark.parametrize(
    "header", ["availability", "arrival_time", "Holding time", "cost_per_gbps", "VLAN 2", "period_length"]
)
def test_descriptive_number_is_not_a_period(write_file, header):
    flows = read_flow_columns(write_file, f"gbps,{header}", "10,99.99")
    assert (flows.periods, flows.gbps.tolist()) == (("gbps",), [[10]])
    assert header in flows.notes[-1]


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("mtu", 9000),
        ("l2", 7),
        ("h00", 7),
        ("peak", 20),
        ("reverse_gbps", 5),
        ("customer bandwidth", "10G"),
        ("number of circuits", 4),
        ("max_hops", 2),
        ("routing: disjoint from", "f2"),
        ("Protection class", "1+1"),
        ("via", "C"),
        ("encrypted", "yes"),
    ],
)
def test_possible_demand_count_or_constraint_is_rejected(write_file, header, value):
    with pytest.raises(sw.InputError, match=f'--ignore-column "{header}"'):
        read_flow_columns(write_file, f"gbps,{header}", f"10,{value}")
    assert read_flow_columns(write_file, f"gbps,{header}", f"10,{value}", ignore=header).gbps.tolist() == [
        [10]
    ]


@pytest.mark.parametrize("headers", ["foo,bar", "availability,mtu", "in1,in2,out1,out2", "cost_1,cost_2"])
def test_numeric_cells_alone_are_not_demands(write_file, headers):
    with pytest.raises(sw.InputError, match="no column holds demands"):
        read_flow_columns(write_file, headers, ",".join("1" for _ in headers.split(",")))


@pytest.mark.parametrize("header", ["date", "year"])
def test_one_date_per_flow_is_rejected(write_file, header):
    with pytest.raises(sw.InputError, match=f'--ignore-column "{header}"'):
        sw.read_flows(write_file("f.csv", f"source,target,gbps,{header}\nA,B,10,2025\nA,C,10,2026\n"))


def test_counts_directions_and_latency_bounds_are_applied(write_file):
    flows = read_flow_columns(
        write_file, "gbps,Qty,bidirectional,latency_budget_ms", "100,2,no,2", "9,0,no,", "5,1,yes,"
    )
    assert list(zip(flows.sources, flows.gbps[:, 0], flows.max_latency_us, strict=True)) == [
        ("A", 100, 2000),
        ("A", 100, 2000),
        ("A", 5, float("inf")),
        ("B", 5, float("inf")),
    ]
    with pytest.raises(sw.InputError, match="more than the limit"):
        read_flow_columns(write_file, "gbps,count", "1,999999999")


def test_flow_table_accepts_unit_columns(write_file):
    flows = read_flow_columns(
        write_file, "bandwidth,bandwidth_unit,latency,latency unit", "500,Mbps,2,ms", "2,Gbps,70,us"
    )
    assert (flows.gbps.tolist(), flows.max_latency_us.tolist()) == ([[0.5], [2]], [2000, 70])


def test_saved_flows_accept_any_period_name(write_file):
    flows = read_saved_flows(
        write_file("f.csv", "id,source,target,traffic_in,x1,max_latency_us\nf,A,B,1.0,2.0,9\n")
    )
    assert (flows.periods, flows.gbps.tolist()) == (("traffic_in", "x1"), [[1, 2]])


def test_link_table_accepts_unit_columns(write_file):
    text = "source,target,length,Length unit,capacity,unit\nA,B,800,m,500,Mbps\nB,C,12,km,10,Gbps\nC,D,,,,\n"
    links = sw.read_topology(write_file("l.csv", text)).links
    assert [link[3:5] for link in links] == [(0.5, 0.8), (10, 12), (None, None)]
    with pytest.raises(sw.InputError, match='row 3: the unit of "length" is empty'):
        sw.read_topology(write_file("l.csv", text.replace(",km,", ",,")))


def test_node_number_is_a_resource_only_by_name_or_request(write_file, tmp_path):
    links = write_file("l.csv", "source,target,bandwidth\nA,B,1\n")
    nodes = write_file("n.csv", "id,cpu,ram_gb,idle_watts,Smart NICs\nA,8,64,200,0\nB,4,64,200,2\n")
    topology = sw.read_topology(links, nodes)
    assert topology.nodes[1].resources == {"cpu": 4, "ram_gb": 64}
    assert topology.with_capacities(smart_nics=0).nodes[1].resources["smart_nics"] == 2
    sw.place(topology, [build_request(smart_nics=2)], out=tmp_path / "run")
    saved_node = sw.read_topology(tmp_path / "run" / "substrate.json").nodes[1]
    assert (saved_node.resources["smart_nics"], saved_node.attributes) == (2, {"idle_watts": 200})
    assert sw.place(topology, [build_request(smart_nics=3)]).acceptance == 0


@pytest.mark.parametrize("table", ["id,ram,ram_unit\nA,512,GB\nB,1,TB\n", "id,free transceivers\nA,2\nB,2\n"])
def test_ambiguous_node_column_is_rejected(write_file, table):
    with pytest.raises(sw.InputError, match="--ignore-column"):
        sw.read_topology(write_file("l.csv", "source,target\nA,B\n"), write_file("n.csv", table))


def test_gml_keeps_node_numbers_from_one(tmp_path):
    nx.write_gml(nx.Graph([(1, 2, {"length_km": 10}), (2, 3, {"length_km": 900})]), tmp_path / "t.gml")
    links = sw.read_topology(tmp_path / "t.gml").links
    assert [(link.source, link.target, link.length_km) for link in links] == [("1", "2", 10), ("2", "3", 900)]


def test_name_matching_an_id_and_another_label_is_ambiguous(write_file, tmp_path):
    graph = nx.path_graph(3)
    nx.set_node_attributes(graph, {0: "1", 1: "Rome", 2: "2"}, "label")
    sw.write_topology(sw.read_topology(graph), tmp_path / "t.json")
    topology = sw.read_topology(tmp_path / "t.json")
    assert [topology.find_node(name) for name in ("0", "label:1", "id:1", "Rome", "2")] == [0, 0, 1, 1, 2]
    with pytest.raises(sw.InputError, match='write "id:1" or "label:1"'):
        topology.find_node("1")
    assert sw.read_topology(graph, ignore="label").find_node("1") == 1
    with pytest.raises(sw.InputError, match="row 2: \"1\" is one node's id and another's label"):
        sw.read_topology(
            write_file("l.csv", "source,target\n1,2\n"), write_file("n.csv", "id,name\n0,1\n1,2\n")
        )


def save_merged_workbook(path, rows, *cell_ranges):
    workbook = openpyxl.load_workbook(save_workbook(path, Sheet=rows))
    for cell_range in cell_ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save(path)
    return path


def test_merged_cells_fill_every_row_and_period(tmp_path):
    rows = [
        ["Traffic in Mbps"],
        ["source", "target", "Demand", None, "max_latency_ms"],
        [None, None, "h0", "h1"],
        ["A", "B", 500, None, 1],
        [None, "C", 100, 200],
    ]
    cell_ranges = "A1:E1", "A2:A3", "B2:B3", "C2:D2", "E2:E3", "A4:A5", "C4:D4", "E4:E5"
    flows = sw.read_flows(save_merged_workbook(tmp_path / "f.xlsx", rows, *cell_ranges))
    assert (flows.sources, flows.gbps.tolist()) == (("A", "A"), [[0.5, 0.5], [0.1, 0.2]])
    assert flows.max_latency_us.tolist() == [1000, 1000]


@pytest.mark.parametrize(
    ("rows", "cell_ranges"),
    [
        ([["source", "target", "length"], [None, None, "m"], ["A", "B", 800]], ["A1:A2", "B1:B2"]),
        ([["source", "target", "length"], ["A", "B", 800, "m"]], ["C1:D1"]),
    ],
)
def test_unit_under_merged_header_is_applied(tmp_path, rows, cell_ranges):
    assert (
        sw.read_topology(save_merged_workbook(tmp_path / "l.xlsx", rows, *cell_ranges)).links[0].length_km
        == 0.8
    )


@pytest.mark.parametrize(("header", "ids", "link_count"), [("Cable id", "ns", 2), ("id", "nn", 1)])
def test_opposite_rows_with_different_cable_ids_are_two_links(write_file, header, ids, link_count):
    text = f"source,target,{header}\nA,B,{ids[0]}\nB,A,{ids[1]}\n"
    assert len(sw.read_topology(write_file("l.csv", text)).links) == link_count
