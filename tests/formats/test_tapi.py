"""Reading T-API contexts as topologies, and converting their frequencies to a job's slots."""

import copy
import random

import pytest

from slicewave import InputError, Mode, grooming_problem, read_topology, write_topology
from slicewave.network.frequency_bands import intersect_bands, subtract_bands, unite_bands
from tests.formats.sdn_samples import (
    ContextBuilder,
    make_band,
    make_line_context,
    make_port_reference,
    write_json,
)

FIXED_GRID = {"grid-type": "GRID_TYPE_DWDM", "adjustment-granularity": "ADJUSTMENT_GRANULARITY_G_100GHZ"}


def load_problem(directory, source, **options):
    flows_path = directory / "flows.csv"
    flows_path.write_text("source,target,gbps\nroadm a,uuid-c,10\n", encoding="utf-8")
    if "modes" not in options:
        options["wavelength_gbps"] = 100
    return grooming_problem(source, flows_path, **options)


def list_endpoints(topology):
    return sorted("".join(sorted(link.source[-1] + link.target[-1])) for link in topology.links)


def has_note(topology, text):
    return any(text in note for note in topology.notes)


def test_band_arithmetic_matches_sets():
    rng = random.Random(1)

    def to_set(bands):
        return {value for lower, upper in bands for value in range(lower, upper)}

    for _ in range(200):
        first, second = ([tuple(sorted(rng.sample(range(20), 2))) for _ in range(3)] for _ in range(2))
        assert to_set(unite_bands(first)) == to_set(first)
        assert to_set(subtract_bands(unite_bands(first), second)) == to_set(first) - to_set(second)
        assert to_set(intersect_bands(unite_bands(first), unite_bands(second))) == to_set(first) & to_set(
            second
        )


def test_transponders_join_their_roadms_and_directions_are_merged(tmp_path):
    topology = read_topology(make_line_context().write(tmp_path))
    assert [node.id for node in topology.nodes] == ["roadm a", "roadm b", "roadm c"]
    assert list_endpoints(topology) == ["ab", "bc"]
    assert [link.length_km for link in topology.links] == [80, 80]
    assert has_note(topology, "joined 3 transponders")


def test_unnamed_transponders_are_recognised_by_their_service_points(tmp_path):
    builder = ContextBuilder("ab", has_transponders=False)
    builder.add_link("ab", "a", "b")
    for site in "ab":
        builder.add_transponder(site, f"leaf-{site}", capacity=2)
    topology = read_topology(builder.write(tmp_path))
    assert [(node.id, node.transceivers) for node in topology.nodes] == [("roadm a", 2), ("roadm b", 2)]


def test_transponder_at_the_end_of_a_span_is_a_node_without_bypass(tmp_path):
    builder = make_line_context()
    builder.set_spans("patch-trx-a@a", {"length": "30"})
    assert {node.id: node.roadm for node in read_topology(builder.write(tmp_path)).nodes}["trx-a"] is False


def test_nodes_with_one_name_are_identified_by_uuid(tmp_path):
    builder = make_line_context()
    builder.nodes["b"]["name"] = builder.nodes["a"]["name"]
    assert [node.id for node in read_topology(builder.write(tmp_path)).nodes] == [
        "roadm c",
        "uuid-a",
        "uuid-b",
    ]


def test_spans_risks_and_capacity_are_read(tmp_path):
    builder = ContextBuilder("ab")
    capacity = {"total-size": {"value": "0.4", "unit": "tapi-common:CAPACITY_UNIT_TBPS"}}
    risks = [{"risk-identifier-list": ["duct-1", "bridge"]}]
    builder.add_link("ab", "a", "b", available_capacity=capacity, risk_characteristic=risks, cost_name="x")
    second_span = {"length": "50", "loss-coef": "0.2", "connector-in": "0.5", "fiber-type-variety": "SSMF"}
    for port_uuid in ("ab@a", "ab@b"):
        builder.set_spans(port_uuid, {"length": "70", "total-loss": "15"}, second_span)
    topology = read_topology(builder.write(tmp_path))
    (link,) = topology.links
    assert (link.length_km, link.loss_db, link.fibre_type) == (120, 25.5, "SSMF")
    assert (link.bandwidth, link.srlg, link.wavelengths) == (400, ("duct-1", "bridge"), None)
    assert has_note(topology, '"cost-name"')


@pytest.mark.parametrize(
    ("name", "text", "expected_ms", "expected_km"),
    [
        ("propagation-delay", "489.672", 0.489672, 100),
        ("total", "2 ms", 2, 408.437),
        ("total", "7", None, None),
    ],
)
def test_latency_gives_a_job_the_length(tmp_path, name, text, expected_ms, expected_km):
    builder = make_line_context()
    latency = {"traffic-property-name": name, "fixed-latency-characteristic": text}
    builder.add_link("ac", "a", "c", latency_characteristic=[latency])
    path = builder.write(tmp_path)
    link = read_topology(path).links[1]
    assert (link.id, link.latency_ms, link.length_km) == ("ac", expected_ms, None)
    assert load_problem(tmp_path, path).topology.links[1].length_km == expected_km


def test_parallel_fibres_are_paired_by_their_ports(tmp_path):
    builder = ContextBuilder("ab")
    for uuid, source, target, cable in (
        ("1", *"ab", "x"),
        ("2", *"ab", "y"),
        ("3", *"ba", "y"),
        ("4", *"ba", "x"),
    ):
        builder.add_link(uuid, source, target, cable, direction="UNIDIRECTIONAL")
    builder.links["3"]["risk-characteristic"] = [{"risk-identifier-list": ["duct"]}]
    topology = read_topology(builder.write(tmp_path))
    assert [(link.id, link.srlg) for link in topology.links] == [("1", ()), ("2", ("duct",))]


def test_merged_bidirectional_links_keep_the_occupied_spectrum_of_both(tmp_path):
    builder = ContextBuilder("ab")
    builder.add_link("ab", "a", "b")
    builder.add_link("ba", "b", "a")
    builder.set_spectrum("ba@a", occupied=[(191_325, 191_350)])
    path = builder.write(tmp_path)
    assert [link.reserved for link in read_topology(path).links] == [(), (0, 1)]
    assert [link.reserved for link in read_topology(path, reverse_links="merge").links] == [(0, 1)]


def test_multiplex_section_is_no_parallel_link_and_gives_its_spectrum(tmp_path):
    builder = ContextBuilder("ab")
    builder.add_link("ots", "a", "b")
    builder.add_link("oms", "a", "b")
    for site in "ab":
        end_point = {
            "layer-protocol-qualifier": "tapi-photonic-media:PHOTONIC_LAYER_QUALIFIER_OTS",
            "client-node-edge-point": [make_port_reference(f"uuid-{site}", f"oms@{site}")],
        }
        builder.add_end_point(f"ots@{site}", end_point)
    builder.set_spectrum("oms@b", supported=(191_325, 191_425), occupied=[(191_350, 191_375)])
    (link,) = read_topology(builder.write(tmp_path)).links
    assert (link.id, link.wavelengths, link.reserved) == ("ots", 8, (2, 3))


def test_other_layers_and_views_are_left_out_with_a_note(tmp_path):
    builder = make_line_context()
    builder.add_link("odu", "trx-a", "trx-c", layer_protocol_name=["ODU"])
    builder.add_node("router", "router", layers=["DSR"])
    builder.topologies.append({"uuid": "abstract", "node": [builder.nodes["trx-a"], {"uuid": "cloud"}]})
    topology = read_topology(builder.write(tmp_path))
    assert (len(topology.nodes), list_endpoints(topology)) == (3, ["ab", "bc"])
    assert all(has_note(topology, text) for text in ("1 link above", '"router"', '"abstract"'))


def test_links_of_an_abstract_node_end_at_the_nodes_in_it(tmp_path):
    builder = make_line_context()
    outer_port = {"uuid": "edge", "aggregated-node-edge-point": [builder.add_port("c", "east")]}
    nodes = [
        {
            "uuid": "domain",
            "encap-topology": {"topology-uuid": "topology-1"},
            "owned-node-edge-point": [outer_port],
        },
        {"uuid": "d", "owned-node-edge-point": [{"uuid": "west"}]},
    ]
    ends = [make_port_reference("domain", "edge"), make_port_reference("d", "west")]
    builder.topologies.append(
        {"uuid": "outer", "node": nodes, "link": [{"uuid": "cd", "node-edge-point": ends}]}
    )
    assert list_endpoints(read_topology(builder.write(tmp_path))) == ["ab", "bc", "cd"]


def test_link_out_of_service_is_left_out_unless_its_status_is_selected(tmp_path):
    builder = make_line_context()
    builder.links["bc<"]["operational-state"] = "DISABLED"
    path = builder.write(tmp_path)
    assert list_endpoints(read_topology(path)) == ["ab"]
    assert has_note(read_topology(path), "DISABLED")
    assert list_endpoints(read_topology(path, link_status=["ENABLED", "DISABLED"])) == ["ab", "bc"]


def test_forwarding_rule_prevents_bypass(tmp_path):
    builder = make_line_context()
    builder.forbid_forwarding("b", "ab@b", "bc@b")
    assert [node.roadm for node in read_topology(builder.write(tmp_path)).nodes] == [True, False, True]


@pytest.mark.parametrize(
    ("options", "expected_grid", "expected_count", "expected_reserved"),
    [
        ({}, "fixed:50:191.35", 96, (1, 2)),
        ({"wavelengths": 2}, "fixed:50:191.35", 2, (1,)),
        ({"wavelengths": 100}, "fixed:50:191.35", 96, (1, 2)),
        ({"grid": "fixed:100:191.3"}, "fixed:100:191.3", 48, (0, 1)),
        ({"modes": [Mode(name="m", gbps=100, width_ghz=50)]}, "flex:12.5:191.325", 384, (6, 7, 8, 9)),
        ({"ignore": "reserved"}, "fixed:50:191.35", 96, ()),
    ],
)
def test_occupied_frequencies_become_slots_of_the_job(
    tmp_path, options, expected_grid, expected_count, expected_reserved
):
    builder = make_line_context()
    builder.set_spectrum("ab@b", occupied=[(191_400, 191_450)])
    problem = load_problem(tmp_path, builder.write(tmp_path), **options)
    assert (str(problem.rules.grid), problem.topology.wavelengths) == (expected_grid, expected_count)
    assert problem.topology.links[0].reserved == expected_reserved


def test_saved_topology_and_scenario_keep_the_frequencies(tmp_path):
    builder = make_line_context()
    builder.set_spectrum("ab@b", occupied=[(191_400, 191_450)])
    topology = read_topology(builder.write(tmp_path))
    write_topology(topology, tmp_path / "saved.json")
    assert read_topology(tmp_path / "saved.json") == topology
    scenario_path = tmp_path / "scenario.toml"
    scenario_path.write_text(
        '[topology]\nsource = "saved.json"\n'
        'links = [{source = "roadm a", target = "roadm c", length_km = 9}]\n',
        encoding="utf-8",
    )
    links = load_problem(tmp_path, scenario_path).topology.links
    assert [link.reserved for link in links] == [(1, 2), (), ()]


def test_version_2_1_pool_in_mhz_and_channel_of_an_end_point(tmp_path):
    builder = ContextBuilder("ab")
    builder.add_link("ab", "a", "b")
    pool = {"available-spectrum": [{"lower-frequency": 191_325_000, "upper-frequency": 191_425_000}]}
    builder.ports["ab@a"]["tapi-photonic-media:media-channel-node-edge-point-spec"] = {"mc-pool": pool}
    spec = {"spectrum-pac": {"occupied-spectrum": make_band(191_400, 191_425)}}
    builder.add_end_point("ab@b", {"tapi-photonic-media:mc-connection-end-point-spec": spec})
    (link,) = read_topology(builder.write(tmp_path)).links
    assert (link.wavelengths, link.reserved) == (8, (6, 7))


def test_fixed_grid_of_a_port_is_enforced(tmp_path):
    builder = make_line_context()
    builder.set_spectrum("ab@b", constraint=FIXED_GRID)
    path = builder.write(tmp_path)
    assert str(load_problem(tmp_path, path).rules.grid) == "fixed:100:191.4"
    with pytest.raises(InputError, match=r"only a fixed grid of 100 GHz.*fixed:100:191\.4"):
        load_problem(tmp_path, path, grid="fixed:50:191.35")


def iter_locations(value):
    """Yield each container of a JSON value with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from iter_locations(value[key])


def test_corrupt_context_is_read_or_rejected_with_its_path(tmp_path):
    rng = random.Random(1)
    original = make_line_context().build_document()
    messages = []
    for _ in range(200):
        document = copy.deepcopy(original)
        container, key = rng.choice(list(iter_locations(document)))
        container[key] = rng.choice([None, "", "text", -1, 1e30, [], {}, [[]], True])
        try:
            read_topology(write_json(tmp_path / "corrupt.json", document))
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 50
    assert all("corrupt.json" in message for message in messages)
