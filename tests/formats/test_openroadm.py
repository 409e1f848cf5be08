"""Reading RFC 8345 networks, with and without OpenROADM's extensions."""

import pytest

from slicewave import InputError, read_topology
from tests.formats.sdn_samples import OpenRoadmBuilder, make_span, write_json


@pytest.fixture
def builder():
    """The line a - b - c, with a transponder at a."""
    builder = OpenRoadmBuilder()
    builder.add_link_pair("a-DEG1", "b-DEG1", attributes={"span": make_span(20, (7, 60_000), (8, 30_500))})
    sections = [{"section-element": {"span": make_span(16, (7, 80_000))}}, {"section-element": {"ila": {}}}]
    amplified_link = {"amplified-link": [*sections, sections[0]]}
    builder.add_link_pair("b-DEG2", "c-DEG1", attributes={"amplified-link": amplified_link})
    builder.add_link_pair("b-DEG1", "b-DEG2", "EXPRESS-LINK")
    builder.add_part("a-SRG1", "SRG")
    builder.add_part("x", "XPONDER")
    builder.add_link_pair("a-SRG1", "a-DEG1", "ADD-LINK")
    builder.add_link_pair("x", "a-SRG1", "XPONDER-OUTPUT")
    return builder


def test_parts_of_a_roadm_are_one_node_and_spans_are_added(builder, tmp_path):
    topology = read_topology(builder.write(tmp_path))
    assert [(node.id, node.roadm) for node in topology.nodes] == [("a", True), ("b", True), ("c", True)]
    assert topology.find_node("building-b") == 1
    assert [(link.length_km, link.loss_db, link.srlg, link.fibre_type) for link in topology.links] == [
        (90.5, 20, ("7", "8"), "SSMF"),
        (160, 32, ("7",), "SSMF"),
    ]
    assert all(text in " ".join(topology.notes) for text in ("1 transponder", '"clli-network"'))


def test_order_of_the_report_does_not_matter(builder, tmp_path):
    expected = read_topology(builder.write(tmp_path))
    builder.nodes = dict(reversed(builder.nodes.items()))
    builder.links = dict(reversed(builder.links.items()))
    assert read_topology(builder.write(tmp_path)) == expected


@pytest.mark.parametrize("data", [bytes([0b11111100, 0b01111111]), bytes([0, 0, *[255] * 13, 0])])
def test_cleared_bits_of_a_frequency_map_are_reserved(builder, tmp_path, data):
    builder.set_frequency_map("b-DEG1", data, 16)
    links = read_topology(builder.write(tmp_path)).links
    assert [(link.wavelengths, link.reserved) for link in links] == [(8, (0, 7)), (8, ())]


def test_add_drop_group_limits_the_links_of_its_roadm(builder, tmp_path):
    builder.set_frequency_map("a-SRG1", bytes([0b11110011]), 8, "srg")
    assert [link.reserved for link in read_topology(builder.write(tmp_path)).links] == [(1,), ()]


def test_wavelength_indices_count_down_from_the_top_of_the_band(builder, tmp_path):
    wavelengths = [{"index": index} for index in range(2, 97)]
    builder.nodes["a-DEG1"]["degree-attributes"] = {"available-wavelengths": wavelengths}
    assert read_topology(builder.write(tmp_path)).links[0].reserved == (380, 381, 382, 383)


def test_srlg_zero_on_every_link_is_a_placeholder(tmp_path):
    builder = OpenRoadmBuilder()
    builder.add_link_pair("a-DEG1", "b-DEG1", attributes={"span": make_span(20, (0, 1_000))})
    assert read_topology(builder.write(tmp_path)).links[0].srlg == ()


def test_states_remove_a_link_or_a_bypass(builder, tmp_path):
    builder.links["b-DEG1>b-DEG2"]["operational-state"] = "outOfService"
    assert [node.roadm for node in read_topology(builder.write(tmp_path)).nodes] == [True, False, True]
    builder.nodes["c-DEG1"]["org-openroadm-common-network:administrative-state"] = "maintenance"
    assert [link.target for link in read_topology(builder.write(tmp_path)).links] == ["b"]


def test_invalid_values_are_located(builder, tmp_path):
    builder.set_frequency_map("b-DEG1", b"\xff", 768)
    with pytest.raises(InputError, match=r'node "b-DEG1": "freq-map" has 8 bits'):
        read_topology(builder.write(tmp_path))
    del builder.nodes["a-DEG1"]
    with pytest.raises(InputError, match=r'link "a-DEG1>b-DEG1": source-node "a-DEG1" is not among'):
        read_topology(builder.write(tmp_path))


def test_plain_network_reads_alike_in_xml_and_json(write_file, tmp_path):
    xml_path = write_file(
        "network.xml",
        '<data><networks xmlns="urn:ietf:params:xml:ns:yang:ietf-network"><network><network-id>n</network-id>'
        "<node><node-id>a</node-id></node><node><node-id>b</node-id></node><link><link-id>l</link-id>"
        "<source><source-node>a</source-node></source><destination><dest-node>b</dest-node></destination>"
        "</link></network></networks></data>",
    )
    link = {"link-id": "l", "source": {"source-node": "a"}, "destination": {"dest-node": "b"}}
    network = {"network-id": "n", "node": [{"node-id": "a"}, {"node-id": "b"}], "link": [link]}
    topology = read_topology(write_json(tmp_path / "network.json", {"network": [network]}))
    assert [link[:3] for link in topology.links] == [("l", "a", "b")]
    assert read_topology(xml_path) == topology
