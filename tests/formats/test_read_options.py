"""The options that all readers take, and the optical attributes in every format."""

import json

import numpy as np
import pytest

import slicewave as sw
from slicewave.formats.dispatch import read_bundled_flows

GML = 'graph [\n node [ id 0 label "Zürich" ]\n node [ id 1 label "Bern" ]\n edge [ source 0 target 1 ]\n]\n'
GRAPHML = '<graphml><graph><node id="Zürich"/></graph></graphml>'
REQUEST = '{"id": "Zürich", "nodes": [{"id": "a", "cpu": 1}]}'
TEXT_AND_READER_BY_FILE = {
    "links.csv": (
        "source,target\nZürich,Bern\n",
        lambda *args, **options: sw.read_topology(*args, **options).nodes[0].id,
    ),
    "net.txt": (GML, lambda *args, **options: sw.read_topology(*args, **options).nodes[0].label),
    "net.graphml": (GRAPHML, lambda *args, **options: sw.read_topology(*args, **options).nodes[0].id),
    "flows.csv": (
        "source,target,gbps\nZürich,Bern,1\n",
        lambda *args, **options: sw.read_flows(*args, **options).sources[0],
    ),
    "r.jsonl": (REQUEST, lambda *args, **options: next(iter(sw.read_requests(*args, **options))).id),
    "r.json": (f"[\n{REQUEST}]", lambda *args, **options: next(iter(sw.read_requests(*args, **options))).id),
}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", TEXT_AND_READER_BY_FILE)
def test_other_encoding_requires_the_option(tmp_path, name, encoding):
    text, read = TEXT_AND_READER_BY_FILE[name]
    path = tmp_path / name
    path.write_text(text, encoding)
    assert read(path, encoding=encoding) == "Zürich"
    assert sw.inspect(path, encoding=encoding).format
    if (name, encoding) == ("net.graphml", "utf-16"):
        return  # the XML parser detects it from the byte order mark
    with pytest.raises(sw.InputError, match="--encoding"):
        read(path)


def test_an_unknown_encoding_is_rejected():
    with pytest.raises(sw.InputError, match='"rot13" is not a text encoding'):
        sw.read_topology("abilene", encoding="rot13")


def test_column_or_key_is_ignored_by_name(tmp_path):
    (tmp_path / "l.csv").write_text("source,target,Length (km),delay_ms\nA,B,far,2\n")
    assert sw.read_topology(tmp_path / "l.csv", ignore="length").links[0][3:6] == (None, None, 2)
    (tmp_path / "f.csv").write_text("source,target,h1,h2\nA,B,1,2\n")
    assert sw.read_flows(tmp_path / "f.csv", ignore=["H2"]).gbps.tolist() == [[1]]
    (tmp_path / "r.jsonl").write_text('{"id": 1, "owner": "x", "nodes": [{"id": "a", "cpu": 1, "ram": 2}]}')
    [request] = sw.read_requests(tmp_path / "r.jsonl", ignore=["owner", "ram"])
    assert request.functions[0].resources == {"cpu": 1}


@pytest.mark.parametrize(
    ("text", "read", "column"),
    [
        ("id,source,target,gbps\nf,A,B,1\n", sw.read_flows, "source"),
        ("source,target\nA,B\n", sw.read_topology, "target"),
        ("gbps,name,cost\n100,x,1\n", sw.read_modes, "name"),
    ],
)
def test_required_column_cannot_be_ignored(write_file, text, read, column):
    with pytest.raises(sw.InputError, match=f"no {column} column to read"):
        read(write_file("t.csv", text), ignore=column)


def test_node_id_column_cannot_be_ignored(write_file):
    with pytest.raises(sw.InputError, match="names the nodes is ignored"):
        sw.read_topology(
            write_file("l.csv", "source,target\nA,B\n"), write_file("n.csv", "id,cpu\nA,1\n"), ignore="id"
        )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "source,target,wavelengths,reserved,SRLG\nA,B,40,0-3 17,north duct; 7\nB,C,,,\n"),
        (
            "l.gml",
            'graph [ node [ id "A" ] node [ id "B" ] node [ id "C" ] edge [ source "A" target "B" '
            'wavelengths 40 reserved "0 - 3" reserved 17 srlg "north duct" srlg 7 ] '
            'edge [ source "B" target "C" ] ]',
        ),
        (
            "l.json",
            '{"nodes": ["A", "B", "C"], "links": [{"source": "A", "target": "B", "wavelengths": 40, '
            '"reserved": [17, "0-3"], "srlg": ["north duct", 7]}, {"source": "B", "target": "C"}]}',
        ),
    ],
)
def test_link_slots_and_srlgs_read_back(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    topology = sw.read_topology(tmp_path / name)
    assert [link[6:9] for link in topology.links] == [
        (40, (0, 1, 2, 3, 17), ("north duct", "7")),
        (None, (), ()),
    ]
    assert topology.wavelengths is None
    sw.write_topology(topology, tmp_path / "saved.json")
    assert sw.read_topology(tmp_path / "saved.json") == topology == sw.read_topology(topology.to_networkx())
    assert json.loads((tmp_path / "saved.json").read_text())["edges"][1].keys() == {"id", "source", "target"}


@pytest.mark.parametrize("slots", ["3-1", "1.5", "-2", "0-5000", "all"])
def test_invalid_reserved_slots_are_rejected(tmp_path, slots):
    (tmp_path / "l.csv").write_text(f"source,target,reserved\nA,B,{slots}\n")
    with pytest.raises(sw.InputError, match=r'row 2: reserved is .* "0-3 17"'):
        sw.read_topology(tmp_path / "l.csv")


def test_protection_flags_read_back(tmp_path):
    flags = ["yes", "No", "TRUE", "false", "1", "0", "", "1+1"]
    (tmp_path / "f.csv").write_text(
        "source,target,gbps,Protected\n" + "".join(f"A,B,1,{flag}\n" for flag in flags)
    )
    flows = sw.read_flows(tmp_path / "f.csv")
    assert flows.protected.tolist() == [True, False, True, False, True, False, False, True]
    sw.write_flows(flows, tmp_path / "saved.csv")
    assert np.array_equal(sw.read_flows(tmp_path / "saved.csv").protected, flows.protected)
    (tmp_path / "f.csv").write_text("source,target,gbps,protected\nA,B,1,perhaps\n")
    with pytest.raises(sw.InputError, match=r"row 2.*write no, yes, shared or 1\+1"):
        sw.read_flows(tmp_path / "f.csv")


def test_link_table_has_no_bundled_flows(tmp_path):
    (tmp_path / "l.csv").write_text("source,target,gbps\nA,B,1\n")
    assert read_bundled_flows(sw.read_topology(tmp_path / "l.csv")) is None
