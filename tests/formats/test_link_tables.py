"""Topologies as tables of links and nodes, in CSV files and workbooks."""

import pytest

from slicewave import InputError, Link, Node, read_flows, read_topology
from tests.formats.samples import save_workbook

CLEAN = "source,target,bandwidth,length_km\nZürich,Bern,400,1250.5\nBern,Basel,2.5,97\n"
LINKS = (Link("0", "Zürich", "Bern", 400, 1250.5), Link("1", "Bern", "Basel", 2.5, 97))

LAYOUTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other headers": CLEAN.replace("source,target,bandwidth,length_km", " A End,Z END , Capacity (Gbps),km"),
    "other order": "dist,to,bw,from\n1250.5,Bern,400,Zürich\n97,Basel,2.5,Bern\n",
    "title and empty rows": "Backbone, 2026\n\n" + CLEAN.replace("\n", "\n,,,\n"),
    "index and notes": ',source,target,bw,km,notes\n0,Zürich,Bern,400,"1,250.5",new\n1,Bern,Basel,2.5,97\n',
    "units in cells": "source,target,bw,length\nZürich,Bern,400 Gbps,1250.5km\nBern,Basel,2500Mbps,97e3 m\n",
    "row of units": "source,target,bw,length\n,,Mbps,m\nZürich,Bern,400000,1250500\nBern,Basel,2500,97000\n",
    "row of totals": CLEAN + "Total,,402.5,1347.5\n",
    "both directions": CLEAN + "Bern,Zürich,400,1250.5\nBasel,Bern,2.5,97\n",
    "combining accent": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_table_layout_gives_same_links(write_file, layout):
    topology = read_topology(write_file("links.csv", LAYOUTS[layout]))
    assert topology.links == LINKS
    assert [node.id for node in topology.nodes] == ["Zürich", "Bern", "Basel"]


def test_node_table_adds_resources_labels_and_isolated_nodes(write_file):
    nodes = "Sites\nID;Name;CPU;Smart NICs;Tier\n1;Zürich;2,5;1;core\n2;Bern;4;;\n"
    nodes += "3;Basel;0;2;\n4;Chur;1;0;\nTotal;;7,5;3;\n"
    topology = read_topology(write_file("links.csv", CLEAN), write_file("nodes.csv", nodes))
    assert topology.nodes[0] == Node(
        "1", {"cpu": 2.5}, "Zürich", ("core",), attributes={"smart_nics": 1, "Tier": "core"}
    )
    assert [node.id for node in topology.nodes] == ["1", "2", "3", "4"]
    assert [link[1:3] for link in topology.links] == [("1", "2"), ("2", "3")]


def test_prices_accept_decimal_commas(write_file):
    topology = read_topology(
        write_file("links.csv", "source;target;price\na;b;1,5\n"),
        write_file("nodes.csv", "id;price;active_cost\na;0,5;2,25\nb;;\n"),
    )
    assert (topology.links[0].price, topology.nodes[0].price, topology.nodes[0].active_cost) == (
        1.5,
        0.5,
        2.25,
    )


def test_workbook_may_hold_nodes_links_and_flows(tmp_path):
    path = save_workbook(
        tmp_path / "plan.xlsx",
        About=[["Ask the planning team"]],
        Sheet1=[["site", "cpu"], [1, 8], [2.0, 1.234]],
        Sheet2=[[], [None, "From", "To", "Length (km)"], [None, 1, 2, "12,5"]],
        Sheet3=[["source", "target", "h0", "h1", "Total"], [1, 2, 0.5, 1.234, "=C2+D2"]],
    )
    topology = read_topology(path)
    assert topology.nodes == (Node("1", {"cpu": 8}), Node("2", {"cpu": 1.234}))
    assert topology.links == (Link("0", "1", "2", None, 12.5),)
    assert read_flows(path).gbps.tolist() == [[0.5, 1.234]]


def test_several_link_sheets_require_a_standard_sheet_name(tmp_path):
    old = [["source", "target"], ["a", "b"]]
    new = [["source", "target"], ["c", "d"]]
    with pytest.raises(InputError, match='the sheets "Old", "New" could each hold the links'):
        read_topology(save_workbook(tmp_path / "t.xlsx", Old=old, New=new))
    assert read_topology(save_workbook(tmp_path / "t.xlsx", Old=old, Links=new)).links[0].source == "c"


@pytest.mark.parametrize(
    ("links", "nodes", "message"),
    [
        (CLEAN, "name\nZürich\nBern\nBasle\n", 'links.csv, row 3: node "Basel" .* did you mean "Basle"'),
        (CLEAN, "id\nZürich\nBern\nBern\n", 'nodes.csv, row 4: the id "Bern" is used twice'),
        (CLEAN, "id,cpu\nZürich,lots\n", "nodes.csv, row 2: cpu is 'lots'"),
        (CLEAN, "id,lat,lon\nZürich,147,8\n", "row 2: latitude is 147"),
        (CLEAN, "cpu\n4\n", 'nodes.csv: no header names an "id"'),
        (CLEAN.replace("97", "-97"), None, "row 3: length_km is negative"),
        (CLEAN.replace("Bern,Basel", "bern,Basel"), None, '"Bern" and "bern" look like one node'),
        (CLEAN.replace("2.5", "2,5"), None, "row 3: it has 5 cells, but the header has 4"),
        (CLEAN[:-5], None, "row 3: the file ends after 3 of 4 cells"),
        ("id,source,target\nx,a,b\nx,b,c\n", None, 'row 3: the id "x" is used twice'),
        ("a,b,10\nb,c,20\n", None, 'no header names a "source"'),
        ("source,target,h0,h1\na,b,1,2\n", None, "its columns are periods of traffic"),
    ],
)
def test_invalid_table_is_rejected_with_row(write_file, links, nodes, message):
    with pytest.raises(InputError, match=message):
        read_topology(write_file("links.csv", links), nodes and write_file("nodes.csv", nodes))
