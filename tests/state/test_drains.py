"""Drains of nodes and links: small cases with known answers, and random ones with failures and restarts."""

from random import Random

import pytest

import slicewave as sw
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.dynamic.solvers import KspFf
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.placement.model.arrays import Placement
from slicewave.state.network_state import NetworkState
from tests.placement.factories import make_request, make_topology
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology
from tests.state.operation_factories import (
    CASE_KINDS,
    admit_request,
    build_solvers,
    create_optical_state,
    describe_contents,
    find_users,
    list_elements,
    make_operation_case,
    reload_state,
    set_priority,
    take_state_snapshot,
    verify_state,
)


def start_drain(state, kind, element_id):
    drain = state.start_drain(kind, element_id, *build_solvers())
    verify_state(state)
    return drain


def get_paths(state, slice_id):
    return ["".join(path["path"]) for path in describe_contents(state)[0][slice_id]["paths"]]


def list_link_ids(route):
    return sorted(link_id for lightpath in route for link_id in lightpath.links)


def test_only_the_function_on_the_drained_node_moves():
    links = [(*pair, 10) for pair in ("ab", "bc", "bd", "cd")]
    state = NetworkState(make_topology(dict.fromkeys("abcd", 4), links))
    request = make_request("s", {"x": 4, "y": 4, "z": 4}, [("x", "y", 10), ("y", "z", 10)])
    state.add_slice(request, state.compute.route(request, [0, 1, 2]))
    drain = start_drain(state, "node", "c")
    assert [decision["hosts"] for decision in drain.slices.decisions] == [{"x": "a", "y": "b", "z": "d"}]
    assert get_paths(state, "s") == ["ab", "bd"]
    assert drain.remaining == ({}, {})


def test_new_path_shares_a_full_link_with_its_old_path():
    links = [(*pair, 10) for pair in ("ab", "bc", "bd", "cd")]
    state = NetworkState(make_topology(dict.fromkeys("abcd", 4), links))
    admit_request(state, make_chain_slice("s", "ac", 10))
    start_drain(state, "link", "l1")
    assert get_paths(state, "s") == ["abdc"]


def test_entire_slice_moves_over_the_full_link_that_it_uses():
    # Without node c, y can reach no host for z, so y has to move too. Link a - p is the only way out of a.
    links = [(*pair, 10) for pair in ("ap", "pb", "bc", "pd", "de")]
    state = NetworkState(make_topology({"a": 4, "p": 0, **dict.fromkeys("bcde", 4)}, links))
    request = make_request("s", dict.fromkeys("xyz", 4), [("x", "y", 10), ("y", "z", 10)], {"x": ("a",)})
    state.add_slice(request, state.compute.route(request, [0, 2, 3]))
    assert start_drain(state, "node", "c").remaining == ({}, {})
    assert get_paths(state, "s") == ["apd", "de"]


def test_reason_names_the_full_links_and_only_the_real_pins():
    links = [(*pair, 10) for pair in ("ab", "bc", "cd", "de", "ef", "af")]
    state = NetworkState(make_topology(dict.fromkeys("abcdef", 4), links))
    admit_request(state, make_chain_slice("filler", "af", 10))
    request = make_request("s", dict.fromkeys("xyz", 1), [("x", "y", 5), ("y", "z", 5)], {"x": ("a",)})
    state.add_slice(request, state.compute.route(request, [0, 1, 2]))
    reason = start_drain(state, "node", "b").remaining.slices["s"]
    assert 'less than 5 free: "a - f"' in reason
    assert "z is pinned" not in reason


def test_slice_remains_if_its_links_would_have_to_exchange_capacity():
    # The only other routes of the links a - c and b - d each need a full link that the other one uses.
    paths = {"ap": 10, "px": 10, "xc": 10, "bq": 10, "qx": 10, "xd": 10, "ab": 10, "qc": 10, "pd": 10}
    paths["ab"] = 20
    topology = make_topology(dict.fromkeys("abcdpqx", 4), [(*pair, rate) for pair, rate in paths.items()])
    request = make_request(
        "s", dict.fromkeys("abcd", 1), [("a", "c", 10), ("b", "d", 10)], {name: (name,) for name in "abcd"}
    )
    state = NetworkState(topology)
    state.add_slice(request, Placement.of([0, 1, 2, 3], [[0, 1, 2], [3, 4, 5]]))
    drain = start_drain(state, "node", "x")
    assert "torn down first" in drain.remaining.slices["s"]
    assert get_paths(state, "s") == ["apxc", "bqxd"]


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_pinned_slice_remains_and_nothing_new_is_admitted(transport):
    topology = make_optical_topology("abca", wavelengths=4).with_capacities(bandwidth=100)
    state = create_optical_state(topology, transport)
    admit_request(state, make_chain_slice("old", "ab", 10))
    admit_request(state, sw.Flow("old", "a", "b", [10]))
    drain = start_drain(state, "node", "a")
    assert drain.remaining == (
        {"old": "every allowed host of f0 is drained"},
        {"old": 'its endpoint "a" is drained'},
    )
    rejection = state.admit_slice(make_chain_slice("new", "ab", 0), build_solvers()[0]).outcome
    assert '"node a"' in rejection.reason
    assert not rejection.impossible
    assert admit_request(state, sw.Flow("new", "a", "b", [1])) == (False, None)
    with pytest.raises(sw.VerificationError, match="drained"):
        state.add_flow(sw.Flow("new", "a", "b", [1]), state.optical.flows["old"].route)

    state.release_slice("old")
    state.release_flow("old")
    state.end_drain("node", "a", *build_solvers())
    assert take_state_snapshot(state) == take_state_snapshot(create_optical_state(topology, transport))


def test_flow_remains_without_a_transceiver_for_its_new_lightpath():
    state = create_optical_state(make_optical_topology("abca", transceivers=1))
    admit_request(state, sw.Flow("flow", "a", "b", [10]))
    drain = start_drain(state, "link", "ab")
    assert "no transceiver is free" in drain.remaining.flows["flow"]
    assert drain.flows.changed == []


def test_second_round_uses_the_transceiver_that_the_first_freed():
    topology = make_optical_topology("axb", "acb", "xd", "cd", wavelengths=4)
    nodes = tuple(node._replace(transceivers=3) if node.id == "a" else node for node in topology.nodes)
    state = create_optical_state(sw.Topology(nodes, topology.links, wavelengths=4, wavelength_gbps=100))
    for slot, target in enumerate("bd"):
        lightpath = sw.Lightpath(slot, ("a", "x", target), ("ax", f"x{target}"))
        state.add_flow(sw.Flow(target, "a", target, [100]), (lightpath,))
    drain = start_drain(state, "node", "x")
    assert (drain.flows.rerouted, drain.remaining.flows) == (["b", "d"], {})
    assert len(drain.flows.set_up) == len(drain.flows.torn_down) == 2
    assert [step.moves for step in drain.rounds] == [[("flow", "b")], [("flow", "d")]]


def test_higher_priority_migrates_first():
    state = create_optical_state(make_optical_topology("abca", wavelengths=2))
    for flow_id, source, target, priority in (("a", "a", "b", 0), ("b", "a", "b", 1), ("c", "a", "c", 0)):
        admit_request(state, sw.Flow(flow_id, source, target, [100], priority=priority))
    drain = start_drain(state, "link", "ab")
    assert (drain.flows.rerouted, list(drain.remaining.flows)) == (["b"], ["a"])


@pytest.mark.parametrize("drained_role", ["route", "backup"])
def test_protected_flow_and_slice_stay_protected(drained_role):
    state = create_optical_state(make_optical_topology("ab", "acb", "adb", wavelengths=4))
    admit_request(state, sw.Flow("flow", "a", "b", [10], protected=True))
    admit_request(state, make_chain_slice("s", "ab", 10, link_fields={"protected": True}))
    link_id = list_link_ids(getattr(state.optical.flows["flow"], drained_role))[0]
    start_drain(state, "link", link_id)
    assert find_users(state, ("link", link_id)) == (set(), set())
    assert not state.unprotected_flow_ids
    assert not state.compute.unprotected_slice_ids


def test_backup_is_given_up_on_a_ring_and_returns_after_the_drain():
    state = create_optical_state(make_optical_topology("abca"))
    admit_request(state, sw.Flow("flow", "a", "b", [10], protected=True))
    assert start_drain(state, "node", "c").flows.backup_changed == ["flow"]
    assert list(state.unprotected_flow_ids) == ["flow"]
    assert state.end_drain("node", "c", *build_solvers()).flows.backup_changed == ["flow"]
    assert list_link_ids(state.optical.flows["flow"].backup) == ["bc", "ca"]


def test_dual_homed_flow_moves_to_its_other_endpoint():
    state = create_optical_state(make_optical_topology("ab", "ac", "bc", wavelengths=2))
    admit_request(state, sw.Flow("flow", "a", "b", [10], backup_target="c"))
    assert start_drain(state, "node", "b").flows.switched == ["flow"]
    assert list_link_ids(state.optical.flows["flow"].route) == ["ac"]


def test_dedicated_flow_forms_no_circuit_with_one_that_moved_to_its_other_endpoint():
    state = create_optical_state(make_optical_topology("ab", "ac", "bc", wavelengths=2))
    admit_request(state, sw.Flow("moved", "a", "b", [10], backup_target="c", dedicated=True))
    start_drain(state, "node", "b")
    assert state.optical.find_circuit_route(sw.Flow("other", "c", "a", [10], dedicated=True)) is None


def test_only_what_remains_on_a_drain_is_restored_on_it():
    state = create_optical_state(make_optical_topology("abca", wavelengths=4))
    admit_request(state, sw.Flow("local", "a", "b", [10]))
    admit_request(state, make_chain_slice("local", "ab", 10))
    admit_request(state, sw.Flow("other", "b", "c", [10]))
    start_drain(state, "node", "a")
    restoration = state.apply_event(sw.Event(0, "fail", link="ab"), *build_solvers())
    assert (restoration.flows.rerouted, get_paths(state, "local")) == (["local"], ["acb"])
    state.apply_event(sw.Event(0, "recover", link="ab"), *build_solvers())
    restoration = state.apply_event(sw.Event(0, "fail", link="bc"), *build_solvers())
    assert (restoration.flows.rerouted, restoration.flows.dropped) == (["local"], ["other"])
    assert "not drained" in explain_blocking(state.optical, sw.Flow("other", "b", "c", [10]))


def test_path_table_follows_drains():
    state = create_optical_state(make_optical_topology("abca"))
    solver = KspFf(KspFf.Settings(k=1))
    state.admit_flow(sw.Flow("flow", "a", "b", [10]), solver)
    assert state.start_drain("link", "ab", build_solvers()[0], solver).flows.rerouted == ["flow"]


@pytest.mark.parametrize(("element", "message"), [(("site", "a"), "kind must be"), (("link", "x"), '"x"')])
def test_unknown_element_is_an_input_error(element, message):
    with pytest.raises(sw.InputError, match=message):
        start_drain(create_optical_state(make_optical_topology("ab")), *element)


def get_working_routes(state):
    return {id: carried.route for id, carried in state.optical.flows.items()} if state.has_optical else {}


def replay_rounds(state, rounds, lightpaths, routes):
    """Carry out `rounds` on a verifier, and check that every working route is up at every step."""
    verifier = Verifier(sw.Problem.without_flows(state.topology, 1, state.optical.rules))
    final_routes = get_working_routes(state)
    for lightpath in lightpaths:
        verifier.set_up_lightpath(lightpath)
    for set_up, moves, torn_down in rounds:
        for lightpath in set_up:
            verifier.set_up_lightpath(lightpath)
        for kind, id in moves:
            for flow_id in routes.keys() | final_routes.keys():
                if flow_id == id if kind == "flow" else flow_id.startswith(f"slice:{id}:"):
                    routes[flow_id] = final_routes.get(flow_id, ())
        for lightpath in torn_down:
            verifier.tear_down_lightpath(lightpath)
        assert set().union(*routes.values()).issubset(verifier.active_lightpaths)
    assert set(verifier.active_lightpaths) == set(state.optical.lightpaths)
    assert {id: route for id, route in routes.items() if route} == final_routes


def check_drain(state, element):
    """Drain `element`, and check the result against the contents before and after."""
    old_decisions, old_flows = describe_contents(state)
    old_users = find_users(state, element)
    old_routes = get_working_routes(state)
    old_lightpaths = state.optical.lightpaths if state.has_optical else []
    drain = state.start_drain(*element, *build_solvers())
    if state.has_optical:
        replay_rounds(state, drain.rounds, old_lightpaths, old_routes)
    decisions, flows = describe_contents(state)
    assert (decisions.keys(), flows.keys()) == (old_decisions.keys(), old_flows.keys())
    assert tuple(map(set, drain.remaining)) == find_users(state, element)
    assert tuple(map(set, state.list_users(*element))) == find_users(state, element)
    assert all(drain.remaining.slices.values())
    assert all(drain.remaining.flows.values())
    moved_decisions = [decision for id, decision in decisions.items() if decision != old_decisions[id]]
    assert drain.slices.decisions == moved_decisions
    moved_flow_ids = {flow_id for flow_id in flows if flows[flow_id][0] != old_flows[flow_id][0]}
    assert sorted(drain.flows.changed) == sorted(moved_flow_ids)
    for flow_id in moved_flow_ids.symmetric_difference(old_users[1].difference(drain.remaining.flows)):
        assert old_flows[flow_id][1].unprotected_reason  # it only got a backup
        assert flows[flow_id][0].route == old_flows[flow_id][0].route
    assert len(moved_decisions) + len(drain.remaining.slices) == len(old_users[0])


def apply_random_operation(state, requests, seed):
    random = Random(seed)
    elements = list_elements(state.topology)
    action = random.choice(["admit", "admit", "drain", "drain", "end", "fail", "recover"])
    if action == "admit":
        for request in requests:
            admit_request(state, set_priority(request, random.randint(0, 2), random.random() < 0.3))
    elif action == "drain":
        check_drain(state, random.choice(elements))
    elif action == "end":
        state.end_drain(*random.choice(sorted(state.drains) or elements), *build_solvers())
    elif action == "fail":
        kind, element_id = random.choice(elements)
        state.apply_event(sw.Event(0, "fail", **{kind: element_id}), *build_solvers())
    else:
        for kind, element_ids in (("node", state.failures.nodes), ("link", state.failures.links)):
            for element_id in sorted(element_ids):
                state.apply_event(sw.Event(0, "recover", **{kind: element_id}), *build_solvers())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", CASE_KINDS)
def test_random_drains_verify_roll_back_and_survive_a_restart(kind, seed):
    state, requests = make_operation_case(kind, seed)
    for request in requests[:16]:
        admit_request(state, request)
    for step in range(12):
        arrivals = requests[16 + 2 * step :][:2]
        operation_seed = f"{kind} {seed} {step}"
        users_by_drain = {element: find_users(state, element) for element in state.drains}
        snapshot = take_state_snapshot(state)
        with state.transaction(dry_run=True):
            apply_random_operation(state, arrivals, operation_seed)
        assert take_state_snapshot(state) == snapshot

        restarted = reload_state(state)
        for target_state in (state, restarted):
            apply_random_operation(target_state, arrivals, operation_seed)
        assert take_state_snapshot(restarted) == take_state_snapshot(state)
        verify_state(state)
        for element in state.drains.intersection(users_by_drain):
            for users, old_users in zip(find_users(state, element), users_by_drain[element], strict=True):
                assert users <= old_users
