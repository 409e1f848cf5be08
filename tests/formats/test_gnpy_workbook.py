"""GNPy's workbook, compared with GNPy's own converter where that accepts the file."""

import json
import random
from itertools import combinations, pairwise

import pytest

import slicewave as sw
from tests.formats.samples import save_workbook

CABLE_HEADER = ["Distance (km)", "Fiber type", "lineic att", "Con_in", "Con_out", "PMD", "Cable id"]


def write_workbook(path, site_types, spans):
    """Write GNPy's layout. A span is (node A, node Z, east km, west km, cable id)."""
    nodes = [[], [], [], [], ["City", "State", "Country", "Region", "Latitude", "Longitude", "Type"]]
    nodes += [[site, *[None] * 5, site_type] for site, site_type in site_types.items()]
    links = [[], [], [], [None, None, "east", *[None] * 6, "west"], ["Node A", "Node Z", *CABLE_HEADER * 2]]
    for node_a, node_z, east_km, west_km, cable_id in spans:
        links.append([node_a, node_z, east_km, *[None] * 5, cable_id, west_km])
    return save_workbook(path, Nodes=nodes, Links=links)


def draw_network(rng):
    """Return the sites and spans of random lines between a few sites, with blank and misspelled cells."""
    site_types = {name: rng.choice(["ROADM", "ROADM", "Roadm", "ILA", None]) for name in "CDE"}
    site_types |= {"A": "ROADM", "B": "ROADM"}
    spans = []
    for start, end in combinations("ABCDE", 2):
        if start not in "AB" and rng.random() < 0.7:
            continue
        line_sites = [f"{start}{end}{index}" for index in range(rng.randint(0, 3))]
        site_types |= {site: rng.choice(["ILA", "FUSED", "fused", "Roadm", None]) for site in line_sites}
        for ends in pairwise([start, *line_sites, end]):
            east_km, west_km = (rng.choice([None, rng.randint(100, 1200) / 10]) for _ in range(2))
            spans.append((*rng.sample(ends, 2), east_km, west_km, None))
    rng.shuffle(spans)
    return site_types, spans


def measure_lines(gnpy_json):
    """Return the ROADM sites, and the (site, site, km) of each line in its longer direction."""
    elements = {element["uid"]: element for element in gnpy_json["elements"]}
    connections = [(item["from_node"], item["to_node"]) for item in gnpy_json["connections"]]
    successors = dict(connections)
    sites = {uid: uid.removeprefix("roadm ") for uid in elements if elements[uid]["type"] == "Roadm"}
    lines = {}
    for start, uid in connections:
        if start not in sites or elements[uid]["type"] == "Transceiver":
            continue
        length_km = 0
        cities = set()
        while uid not in sites:
            if elements[uid]["type"] == "Fiber":
                length_km += elements[uid]["params"]["length"]
            else:
                cities.add(elements[uid]["metadata"]["location"]["city"])
            uid = successors[uid]
        lines.setdefault((frozenset((sites[start], sites[uid])), frozenset(cities)), []).append(length_km)
    return set(sites.values()), [(*sorted(ends), round(max(km), 6)) for (ends, _), km in lines.items()]


def list_links(topology):
    return sorted((*sorted((link.source, link.target)), round(link.length_km, 6)) for link in topology.links)


@pytest.mark.parametrize("seed", range(12))
def test_workbook_matches_gnpy_converter(tmp_path, seed):
    converter = pytest.importorskip("gnpy.tools.convert")
    path = write_workbook(tmp_path / "network.xlsx", *draw_network(random.Random(seed)))
    gnpy_json = converter.xls_to_json_data(path)
    expected_sites, expected_links = measure_lines(gnpy_json)
    topology = sw.read_topology(path)
    assert {node.id for node in topology.nodes} == expected_sites
    assert list_links(topology) == sorted(expected_links)
    (tmp_path / "network.json").write_text(json.dumps(gnpy_json))
    assert len(sw.read_topology(tmp_path / "network.json").links) == len(expected_links)


def test_blank_distance_is_80_km_and_noted(tmp_path):
    spans = [("A", "hut", 120, None, None), ("hut", "B", None, 20, None)]
    topology = sw.read_topology(
        write_workbook(tmp_path / "n.xlsx", {"A": "ROADM", "hut": "ILA", "B": "ROADM"}, spans)
    )
    assert list_links(topology) == [("A", "B", 200)]
    assert "took 80 km for 1 span with no distance, as GNPy does" in topology.notes


@pytest.mark.parametrize("site_type", ["FUSED", "ILA"])
def test_parallel_spans_pass_through_a_line_site(tmp_path, site_type):
    def read(*spans):
        sites = {"A": "ROADM", "J": site_type, "B": "ROADM"}
        rows = [(*ends, km, None, cable) for ends, km, cable in spans]
        return list_links(sw.read_topology(write_workbook(tmp_path / "n.xlsx", sites, rows)))

    assert read(*[("AJ", 60, None), ("JB", 60, None)] * 2) == [("A", "B", 120)] * 2
    with pytest.raises(sw.InputError, match='the same "Cable id"'):
        read(("AJ", 10, None), ("AJ", 20, None), ("JB", 50, None), ("JB", 30, None))
    links = read(("AJ", 10, "x"), ("AJ", 20, "y"), ("JB", 50, "y"), ("JB", 30, "x"))
    assert links == [("A", "B", 40), ("A", "B", 70)]


def test_branching_splice_is_rejected_until_it_is_a_roadm(tmp_path):
    spans = [("J", site, 10, None, None) for site in "ABC"]
    sites = dict.fromkeys("ABC", "ROADM")
    with pytest.raises(sw.InputError, match=r'the splice "J" has 3 spans.*change its type to ROADM'):
        sw.read_topology(write_workbook(tmp_path / "n.xlsx", sites | {"J": "FUSED"}, spans))
    assert (
        len(sw.read_topology(write_workbook(tmp_path / "n.xlsx", sites | {"J": "ROADM"}, spans)).links) == 3
    )


def test_line_with_some_lengths_missing_is_rejected_in_other_tables(write_file):
    nodes = write_file("nodes.csv", "id,type\nA,\nhut,ILA\nB,\n")
    with pytest.raises(sw.InputError, match="link A - B: 1 of its 2 spans lack a length"):
        sw.read_topology(write_file("links.csv", "source,target,km\nA,hut,250\nhut,B,\n"), nodes)
