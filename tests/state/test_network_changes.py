"""Changes to the topology of a running network."""

import re
from random import Random

import pytest

import slicewave as sw
from slicewave.grooming.plan import Plan
from slicewave.network.topology_changes import change_topology
from slicewave.placement.model.arrays import Placement
from slicewave.state.network_changes import NetworkChangeError, rebuild_state
from slicewave.state.network_state import NetworkState
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology
from tests.state.operation_factories import (
    CASE_KINDS,
    admit_request,
    build_solvers,
    create_optical_state,
    describe_contents,
    list_elements,
    make_operation_case,
    take_state_snapshot,
    verify_state,
)

TRIANGLE = make_optical_topology("abca", wavelengths=4).with_capacities(bandwidth=100)
NEW_LINK = {"id": "new", "source": "a", "target": "b", "length_km": 10, "bandwidth": 100}


def apply_change(state, **change):
    rebuilt = rebuild_state(state, change_topology(state.topology, change))
    verify_state(rebuilt.state)
    return rebuilt


def test_fields_are_added_updated_cleared_and_removed():
    topology = change_topology(
        TRIANGLE,
        {
            "nodes": [
                {"id": "a", "resources": {"gpu": 2}, "roadm": False},
                {"id": 7, "cpu": 0, "label": "Ulm"},
            ],
            "links": [
                {"id": "ab", "srlg": "North duct"},
                NEW_LINK | {"target": "Ulm", "srlg": ["north  DUCT"]},
            ],
            "remove_nodes": ["c"],
        },
    )
    assert topology.nodes == (
        sw.Node("a", {"cpu": 10, "gpu": 2}, roadm=False),
        sw.Node("b", {"cpu": 10}),
        sw.Node("7", {"cpu": 0}, "Ulm"),
    )
    assert topology.links == (
        sw.Link("ab", "a", "b", 100, 100, srlg=("North duct",)),
        sw.Link("new", "a", "7", 100, 10, srlg=("North duct",)),
    )
    cleared = {"nodes": [{"id": "a", "gpu": None, "roadm": None}], "links": [{"id": "ab", "srlg": None}]}
    topology = change_topology(topology, cleared)
    assert (topology.nodes[0], topology.links[0]) == (TRIANGLE.nodes[0], TRIANGLE.links[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ([], "the change: input should be an object"),
        ({"link": []}, 'link: the key is unknown; did you mean "links"'),
        ({"nodes": [{"cpu": 1}]}, "nodes[0].id: the key is missing"),
        ({"nodes": [{"id": "a", "transcievers": 1}]}, "nodes[0].transcievers: the key is unknown; did you"),
        ({"nodes": [{"id": "a", "cpu": -1}]}, "nodes[0].cpu: give a number"),
        ({"nodes": [{"id": "a", "router": "no"}]}, "nodes[0].router: input should be a valid boolean"),
        ({"nodes": [{"id": "a", "attributes": {"zone": []}}]}, "nodes[0].attributes.zone: give text"),
        ({"nodes": [{"id": "d"}]}, "nodes[0].cpu: every other node has it"),
        ({"nodes": [{"id": "a"}, {"id": "a"}]}, 'nodes[1].id: "a" is also in nodes'),
        ({"links": [{"id": "ab"}], "remove_links": ["ab"]}, 'links[0].id: "ab" is also in remove_links'),
        ({"links": [{"id": "ab", "length_km": -1}]}, "links[0].length_km: input should be greater"),
        (
            {"links": [{"id": "ab", "reserved": [1.5]}]},
            "links[0].reserved[0]: input should be a valid integer",
        ),
        ({"links": [{"id": "typo", "bandwidth": 1}]}, 'links[0].source: link "typo" needs it'),
        ({"links": [NEW_LINK | {"target": "a"}]}, "links[0].target: the link would join"),
        ({"links": [NEW_LINK], "remove_nodes": ["b"]}, 'links[0].target: node "b" is not in the topology'),
        ({"links": [NEW_LINK | {"length_km": None}]}, "links[0].length_km: every other link has it"),
        ({"remove_links": ["x"]}, 'remove_links[0]: "x" is not in the topology'),
        ({"remove_nodes": list("abc")}, "remove_nodes: no node would be left"),
    ],
)
def test_invalid_change_names_its_field(change, message):
    with pytest.raises(sw.InputError, match=f"^{re.escape(message)}"):
        change_topology(TRIANGLE, change)


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
@pytest.mark.parametrize(
    ("change", "element", "broken_flow_ids"),
    [
        ({"remove_links": ["ab"]}, ("link", "ab"), ["flow"]),
        ({"remove_nodes": ["c"]}, ("node", "c"), ["flow"]),
        ({"links": [{"id": "ab", "length_km": 900}]}, ("link", "ab"), []),
        ({"links": [{"id": "ab", "target": "c"}]}, ("link", "ab"), ["flow"]),
        ({"links": [{"id": "ab", "bandwidth": 5, "wavelengths": 0}]}, ("link", "ab"), ["flow"]),
        ({"links": [{"id": id, "srlg": ["duct"]} for id in ("ab", "bc")]}, ("link", "ab"), ["flow"]),
    ],
)
def test_refused_change_succeeds_after_the_drain_that_it_names(transport, change, element, broken_flow_ids):
    state = create_optical_state(TRIANGLE, transport)
    admit_request(
        state, make_chain_slice("s", "ab", 10, link_fields={"protected": True, "max_latency_ms": 2})
    )
    admit_request(state, sw.Flow("flow", "a", "b", [10], protected=True))
    snapshot = take_state_snapshot(state)
    with pytest.raises(NetworkChangeError, match="first drain") as raised:
        apply_change(state, **change)
    assert (list(raised.value.slices), list(raised.value.flows)) == (["s"], broken_flow_ids)
    assert raised.value.drain_first[0] == element
    assert take_state_snapshot(state) == snapshot
    state.start_drain(*element, *build_solvers())
    decisions, flows = describe_contents(apply_change(state, **change).state)
    assert (list(decisions), list(flows)) == (["s"], ["flow"])


def test_shortage_breaks_the_lowest_priority_and_blames_only_its_cause():
    state = create_optical_state(TRIANGLE, "links")
    admit_request(state, make_chain_slice("low", "ab", 10))
    admit_request(state, make_chain_slice("high", "ab", 10, priority=1))
    with pytest.raises(NetworkChangeError) as raised:
        apply_change(state, nodes=[{"id": "a", "cpu": 1}, {"id": "b", "cpu": 99}, {"id": "c", "cpu": 0}])
    assert raised.value.slices == {"low": "the cpu of node a would be over capacity"}
    assert raised.value.drain_first == [("node", "a")]


def test_new_length_changes_the_reported_latencies():
    state = create_optical_state(TRIANGLE)
    admit_request(state, make_chain_slice("s", "ab", 10))
    admit_request(state, sw.Flow("flow", "a", "b", [10]))
    admit_request(state, sw.Flow("other", "b", "c", [10]))
    rebuilt = apply_change(state, links=[{"id": "ab", "length_km": 120}])
    assert [decision["paths"][0]["latency_ms"] for decision in rebuilt.decisions] == [0.6]
    assert rebuilt.flow_ids == ["flow"]


def test_new_link_lets_a_flow_be_protected():
    state = create_optical_state(make_optical_topology("ab"))
    admit_request(state, sw.Flow("flow", "a", "b", [10], protected=True))
    rebuilt = apply_change(state, links=[NEW_LINK]).state
    assert rebuilt.seek_missing_backups(*build_solvers()).flows.backup_changed == ["flow"]


def test_backup_that_already_shares_an_srlg_is_kept():
    topology = change_topology(TRIANGLE, {"links": [{"id": id, "srlg": "duct"} for id in ("ab", "bc")]})
    state = NetworkState(topology)
    request = make_chain_slice("s", "ab", 10, link_fields={"protected": True})
    state.add_slice(request, Placement.of([0, 1], [[0], [2, 1]]))
    rebuilt = rebuild_state(state, change_topology(topology, {"links": [NEW_LINK]}))
    assert (list(rebuilt.state.compute.slices), rebuilt.decisions) == (["s"], [])


def test_idle_existing_lightpaths_give_way():
    lightpaths = [sw.Lightpath(0, tuple(id), (id,)) for id in ("ab", "bc")]
    empty_problem = sw.Problem.without_flows(TRIANGLE, 1)
    problem = sw.Problem(
        TRIANGLE, empty_problem.flows, existing=Plan(tuple(lightpaths), lightpath_ids=(4, 9))
    )
    state = NetworkState.from_optical_problem(problem)
    admit_request(state, sw.Flow("flow", "b", "c", [10]))
    for change in (
        {"remove_links": ["ab"]},
        {"remove_nodes": ["a"]},
        {"nodes": [{"id": "b", "transceivers": 1}]},
    ):
        rebuilt = apply_change(state, **change)
        assert rebuilt.torn_down == lightpaths[:1]
        assert rebuilt.state.optical_problem.existing.lightpath_ids == (9,)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", CASE_KINDS)
def test_random_changes_keep_everything_or_are_refused(kind, seed):
    random = Random(seed)
    state, requests = make_operation_case(kind, seed)
    for request in requests[:12]:
        admit_request(state, request)
    state.start_drain(*random.choice(list_elements(state.topology)), *build_solvers())
    state.apply_event(sw.Event(0, "fail", link=random.choice(state.topology.links).id), *build_solvers())
    assert take_state_snapshot(apply_change(state).state) == take_state_snapshot(state)
    for _ in range(6):
        node = random.choice(state.topology.nodes)
        link = random.choice(state.topology.links)
        change = random.choice(
            [
                {"remove_links": [link.id]},
                {"links": [{"id": link.id, "srlg": ["duct 0"], "bandwidth": random.randint(1, 20)}]},
                {
                    "nodes": [
                        {"id": node.id, "cpu": random.randint(0, 20), "transceivers": random.randint(1, 6)}
                    ]
                },
            ]
        )
        try:
            rebuilt = apply_change(state, **change).state
        except NetworkChangeError as error:
            for slice_id in error.slices:
                state.release_slice(slice_id)
            for flow_id in error.flows:
                state.release_flow(flow_id)
            rebuilt = apply_change(state, **change).state
        assert list(map(sorted, describe_contents(rebuilt))) == list(map(sorted, describe_contents(state)))
        for lightpath in state.optical.lightpaths if state.has_optical else ():
            assert rebuilt.get_lightpath_id(lightpath) == state.get_lightpath_id(lightpath)
        state = rebuilt
