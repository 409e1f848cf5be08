"""Slices on lightpaths share one capacity with flows, and commit, roll back and fail as a whole."""

from dataclasses import replace

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.grooming.online.solvers import MinLp
from slicewave.state.slice_routes import LinkRoute
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology

SEARCH = SOLVERS.build_solver("search")

for_each_stage_count = pytest.mark.parametrize("flow_solver", [None, "min-lp"])


def create_state(topology, **options):
    return sw.placement_problem(topology, [], **options).create_state()


def admit_request(state, request, replaces=None):
    return state.admit_slice(request, SEARCH, replaces).build_decision(state.compute)


def list_paths(record, key="lightpaths"):
    return ["".join(lightpath["path"]) for lightpath in record[key]]


def get_free_cpu(state):
    return (state.compute.substrate.node_free[:, 0] / 10**6).tolist()


@for_each_stage_count
def test_slice_and_flow_share_one_wavelength(flow_solver):
    state = create_state(make_optical_topology("abc"), flow_solver=flow_solver)
    flow = sw.Flow("flow", "c", "a", [50])
    assert admit_request(state, make_chain_slice("s", "ac", 60))["accepted"]
    assert MinLp().route(state.optical, flow) is None

    assert state.release_slice("s")
    state.add_flow(flow, MinLp().route(state.optical, flow))
    assert not admit_request(state, make_chain_slice("s", "ac", 60))["accepted"]
    assert admit_request(state, make_chain_slice("s", "ac", 50))["accepted"]


@for_each_stage_count
def test_slice_whose_second_link_does_not_fit_changes_nothing(flow_solver):
    # The first link takes the only transceiver of b, and cannot carry the second link too.
    state = create_state(make_optical_topology("abc", wavelengths=4, transceivers=1), flow_solver=flow_solver)
    decision = admit_request(state, make_chain_slice("s", "abc", 60, 60))
    assert decision["cause"] == "transceivers"
    assert get_free_cpu(state) == [10, 10, 10]
    assert state.optical.wavelength_links == 0
    assert not state.optical.flows


def test_commit_of_a_clashing_route_changes_nothing():
    state = create_state(make_optical_topology("abc"))
    request = make_chain_slice("s", "abc", 60, 60)
    first = sw.Lightpath(0, ("a", "b"), ("ab",))
    clashing = sw.Lightpath(0, ("a", "b", "c"), ("ab", "bc"))
    placement = state.compute.build_placement(
        request, [0, 1, 2], [LinkRoute((first,)), LinkRoute((first, clashing))]
    )
    with pytest.raises(sw.VerificationError, match="clashes"):
        state.add_slice(request, placement)
    assert state.compute.is_empty()
    assert state.optical.wavelength_links == 0


@for_each_stage_count
def test_cut_reports_a_lost_slice_once_and_frees_its_cpu(flow_solver):
    state = create_state(make_optical_topology("abc", wavelengths=4), flow_solver=flow_solver)
    assert admit_request(state, make_chain_slice("s", "bac", 10, 10))["accepted"]  # both links cross ab
    restoration = state.apply_event(sw.Event(1, "fail", link="ab"), SEARCH)
    assert list(restoration.slices.dropped) == ["s"]
    assert restoration.flows.dropped == []
    assert get_free_cpu(state) == [10, 10, 10]
    assert state.optical.wavelength_links == 0


def test_cut_reroutes_only_the_interrupted_link_and_moves_no_function():
    state = create_state(make_optical_topology("abcda", wavelengths=4))
    before = admit_request(state, make_chain_slice("s", ["a", "bd", "c"], 10, 10))
    (after,) = state.apply_event(
        sw.Event(1, "fail", link=before["paths"][0]["links"][0]), SEARCH
    ).slices.decisions
    assert after["hosts"] == before["hosts"]
    assert len(after["paths"][0]["links"]) == 3
    assert after["paths"][1] == before["paths"][1]


def test_function_moves_if_no_route_keeps_the_latency_bound():
    state = create_state(make_optical_topology("abcda", wavelengths=4))
    before = admit_request(state, make_chain_slice("s", ["a", "bd"], 10, link_fields={"max_latency_ms": 0.5}))
    (after,) = state.apply_event(
        sw.Event(1, "fail", link=before["paths"][0]["links"][0]), SEARCH
    ).slices.decisions
    assert {before["hosts"]["f1"], after["hosts"]["f1"]} == {"b", "d"}


def test_backups_share_capacity_and_take_over_after_a_cut():
    # Two 60 Gbps backups fit the one wavelength of e - f, since no cut interrupts both working routes.
    topology = make_optical_topology("ab", "cd", "aefb", "ce", "fd")
    state = create_state(topology, reach_km=100)
    for id in ("ab", "cd"):
        (record,) = admit_request(state, make_chain_slice(id, id, 60, link_fields={"protected": True}))[
            "paths"
        ]
        assert list_paths(record) == [id]
        assert "ef" in list_paths(record, "backup_lightpaths")

    restoration = state.apply_event(sw.Event(1, "fail", link="ab"), SEARCH)
    records = {decision["id"]: decision["paths"][0] for decision in restoration.slices.decisions}
    assert list_paths(records["ab"]) == ["ae", "ef", "fb"]
    assert records["ab"]["switched"]
    assert list_paths(records["cd"]) == ["cd"]
    assert records["cd"]["backup_lightpaths"] is None
    assert state.compute.unprotected_slice_ids == {"ab", "cd"}


def test_recovery_restores_a_lost_backup():
    state = create_state(make_optical_topology("abca"))
    admit_request(state, make_chain_slice("s", "ab", 10, link_fields={"protected": True}))
    state.apply_event(sw.Event(1, "fail", link="bc"), SEARCH)
    assert state.compute.unprotected_slice_ids == {"s"}
    (decision,) = state.apply_event(sw.Event(2, "recover", link="bc"), SEARCH).slices.decisions
    assert decision["paths"][0]["backup"] == ["a", "c", "b"]


def test_protected_link_without_a_disjoint_backup_is_rejected():
    state = create_state(make_optical_topology("abc", wavelengths=4))
    decision = admit_request(state, make_chain_slice("s", "ac", 10, link_fields={"protected": True}))
    assert not decision["accepted"]
    assert state.optical.wavelength_links == 0


@for_each_stage_count
def test_resize_reuses_its_capacity_and_a_rejected_one_keeps_the_slice(flow_solver):
    state = create_state(make_optical_topology("ab"), flow_solver=flow_solver)
    admit_request(state, make_chain_slice("other", "ab", 10))
    admit_request(state, make_chain_slice("s", "ab", 60))
    assert admit_request(state, make_chain_slice("s", "ab", 90), replaces="s")["accepted"]
    assert not admit_request(state, make_chain_slice("s", "ab", 91), replaces="s")["accepted"]
    (lightpath,) = state.optical.lightpaths
    assert state.optical.load_gbps(lightpath).tolist() == [100]


@for_each_stage_count
def test_capacity_is_exact_in_each_direction_and_period(flow_solver):
    state = create_state(make_optical_topology("ab"), periods=2, flow_solver=flow_solver)
    assert admit_request(
        state, make_chain_slice(0, "ab", [90, 10], link_fields={"reverse_bandwidth": [20, 70]})
    )["accepted"]
    # From b to a there are 80 and 30 Gbps left, and from a to b 10 and 90.
    for rates, reverse_rates in (([81, 30], [10, 90]), ([80, 30], [10, 91])):
        request = make_chain_slice(1, "ba", rates, link_fields={"reverse_bandwidth": reverse_rates})
        assert not admit_request(state, request)["accepted"]
    assert admit_request(
        state, make_chain_slice(1, "ba", [80, 30], link_fields={"reverse_bandwidth": [10, 90]})
    )["accepted"]


@pytest.mark.parametrize(("budget_ms", "is_accepted"), [(2.05, True), (2.049, False)])
def test_service_chain_leaves_its_slack_to_the_link_that_needs_it(budget_ms, is_accepted):
    # f0 - f1 would rather reuse two lightpaths, but f1 - f2 needs the one router hop to regenerate.
    topology = make_optical_topology("abc", "cde", wavelengths=4)
    links = tuple(link._replace(length_km={"ab": 50, "bc": 50}.get(link.id, 150)) for link in topology.links)
    state = create_state(replace(topology, links=links), reach_km=150, flow_solver="min-lp")
    admit_request(state, make_chain_slice("existing", "abc", 1, 1))
    decision = admit_request(
        state, make_chain_slice("s", "ace", 1, 1, chains=[sw.Chain(["f0", "f1", "f2"], budget_ms)])
    )
    assert decision["accepted"] == is_accepted
    if is_accepted:
        assert [list_paths(record) for record in decision["paths"]] == [["abc"], ["cd", "de"]]
    else:
        assert decision["cause"] == "latency"
        assert "the chain f0 > f1 > f2" in decision["reason"]


def test_first_stage_is_limited_to_the_planning_bandwidth_without_claiming_a_proof():
    topology = make_optical_topology("ab", wavelengths=4)
    state = create_state(topology, transport="lightpaths", bandwidth=100, flow_solver="min-lp")
    assert admit_request(state, make_chain_slice(0, "ab", 60))["accepted"]
    decision = admit_request(state, make_chain_slice(1, "ab", 60))
    assert (decision["cause"], decision["proven"]) == ("bandwidth", False)
    assert "--bandwidth" in decision["reason"]

    too_large = sw.Request(2, [sw.Function("f", {"cpu": 11})])
    assert admit_request(state, too_large)["impossible"]


def test_flow_cannot_take_or_release_the_link_of_a_slice():
    state = create_state(make_optical_topology("ab"))
    admit_request(state, make_chain_slice("s", "ab", 10))
    (flow_id,) = state.optical.flows
    assert state.release_flow(flow_id) == ()
    with pytest.raises(sw.InputError, match="reserved for the links of slices"):
        state.add_flow(sw.Flow("slice:t:0", "a", "b", [1]), state.optical.flows[flow_id].route)
    assert list(state.optical.flows) == [flow_id]


def test_lightpath_keeps_its_id_through_a_resize():
    state = create_state(make_optical_topology("ab"))
    admit_request(state, make_chain_slice("s", "ab", 10))
    (lightpath,) = state.optical.lightpaths
    lightpath_id = state.get_lightpath_id(lightpath)
    admit_request(state, make_chain_slice("t", "ab", 20), replaces="s")
    assert state.get_lightpath_id(lightpath) == lightpath_id
    state.release_slice("t")
    admit_request(state, make_chain_slice("u", "ab", 20))
    assert state.get_lightpath_id(lightpath) != lightpath_id


@for_each_stage_count
def test_linked_function_avoids_a_site_without_a_router(flow_solver):
    topology = make_optical_topology("abc")
    nodes = tuple(node._replace(router=node.id != "b") for node in topology.nodes)
    state = create_state(replace(topology, nodes=nodes), flow_solver=flow_solver)
    assert "has no router" in admit_request(state, make_chain_slice("pinned", "ab", 10))["reason"]
    assert admit_request(state, make_chain_slice("free", ["a", "bc"], 10))["hosts"]["f1"] == "c"
