"""Transactions, the shared failure set and lightpath ids of `NetworkState`."""

import random
from contextlib import suppress
from dataclasses import replace

import networkx as nx
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.grooming.online import MinWl
from slicewave.network.topology_changes import change_topology
from slicewave.state.network_changes import NetworkChangeError, rebuild_state
from slicewave.state.network_state import NetworkState
from slicewave.state.slice_migration import MigrationPlanner


def create_state(graph=None, wavelengths=3, **rules):
    topology = sw.Topology.from_networkx(graph or nx.wheel_graph("abcdef")).with_capacities(
        cpu=12, bandwidth=12, length_km=100, wavelengths=wavelengths, wavelength_gbps=100
    )
    return NetworkState(topology, optical_problem=sw.Problem.without_flows(topology, 1, sw.Rules(**rules)))


def create_request(id, host, cpu=3, bandwidth=4, protected=False):
    functions = [sw.Function("ru", {"cpu": 1}, hosts=(host,)), sw.Function("upf", {"cpu": cpu})]
    return sw.Request(id, functions, [sw.VirtualLink("ru", "upf", bandwidth, protected=protected)])


def add_flow(state, flow):
    if route := MinWl().route(state.optical, flow):
        state.add_flow(flow, route)


def take_snapshot(state):
    """Return all that a solver, a client or a later restoration can observe."""
    compute = state.compute
    optical = state.optical
    return {
        "failures": (state.failures.nodes, state.failures.links, state.drains),
        "node_residuals": compute.substrate.node_free.tolist(),
        "link_residuals": compute.substrate.link_free.tolist(),
        "slices": {
            id: compute.build_decision(request, placed) for id, (request, _, placed) in compute.slices.items()
        },
        "restoration_order": compute.list_slices_using(range(len(state.topology.nodes)), []),
        "slices_without_backup": set(compute.unprotected_slice_ids),
        "flows": {id: (carried, state.get_protection(id)) for id, carried in optical.flows.items()},
        "lightpath_ids": {lightpath: state.get_lightpath_id(lightpath) for lightpath in optical.lightpaths},
        "residual_gbps": optical.spare_gbps().tolist(),
        "failed_fibres": optical.spectrum.down.tolist(),
    }


def apply_random_operation(state, rng, name):
    nodes = list(state.topology.node_index)
    source, target = rng.sample(nodes, 2)
    solver = SOLVERS.build_solver("search")
    is_protected = rng.random() < 0.5
    priority_fields = {"priority": rng.randint(0, 2), "preempt": rng.random() < 0.5}
    kinds = [
        "slice",
        "slice",
        "resize",
        "flow",
        "flow",
        "flow",
        "release",
        "event",
        "event",
        "drain",
        "change",
    ]
    match rng.choice(kinds):
        case "slice":
            request = create_request(name, source, rng.randint(1, 7), rng.randint(1, 6), is_protected)
            state.admit_slice(replace(request, **priority_fields), solver, mover=MigrationPlanner(2))
        case "resize" if state.compute.slices:
            replaced_id = rng.choice(sorted(state.compute.slices))
            state.admit_slice(create_request(name, source, rng.randint(1, 7)), solver, replaced_id)
        case "flow":
            flow = sw.Flow(name, source, target, [rng.randint(10, 70)], None, is_protected, **priority_fields)
            state.admit_flow(flow, MinWl(), solver)
        case "drain":
            change_drain = rng.choice([state.start_drain, state.end_drain])
            change_drain(*rng.choice([("node", nodes[2]), ("link", "0"), ("link", "5")]), solver, MinWl())
        case "change":  # which returns a new state, and must leave this one as it is
            with suppress(NetworkChangeError):
                rebuild_state(state, change_topology(state.topology, {"remove_nodes": [source]}))
        case "release":
            state.release_slice(rng.choice(["absent", *sorted(state.compute.slices)]))
            state.release_flow(rng.choice(["absent", *sorted(state.optical.flows)]))
        case "event":
            element = (
                {"node": rng.choice(nodes[:2])} if rng.random() < 0.3 else {"link": str(rng.randrange(4))}
            )
            state.apply_event(sw.Event(0, rng.choice(["fail", "recover"]), **element), solver, MinWl())


@pytest.mark.parametrize("seed", range(6))
def test_rolled_back_transactions_leave_no_trace(seed):
    rules = [{}, {"dedicated": True}, {"one_way": True}][seed % 3]
    state = create_state(**rules)
    reference = create_state(**rules)
    rng = random.Random(seed)
    for step in range(40):
        with state.transaction(dry_run=True):
            for index in range(rng.randint(1, 6)):
                apply_random_operation(state, rng, f"discarded {index}")
        assert take_snapshot(state) == take_snapshot(reference)
        for target_state in (state, reference):
            apply_random_operation(target_state, random.Random(f"{seed} {step}"), f"kept {step}")
        assert take_snapshot(state) == take_snapshot(reference)


def test_inner_transaction_rolls_back_alone():
    state = create_state()
    with state.transaction():
        add_flow(state, sw.Flow("outer", "a", "b", [10]))
        with state.transaction(dry_run=True):
            state.release_flow("outer")
            add_flow(state, sw.Flow("inner", "c", "d", [10]))
    assert list(state.optical.flows) == ["outer"]


def test_solver_error_during_restoration_rolls_back_both_layers():
    class BrokenSolver:
        def route(self, state, flow):
            raise RuntimeError("no route")

    state = create_state()
    state.admit_slice(create_request("slice", "a"), SOLVERS.build_solver("search"))
    add_flow(state, sw.Flow("flow", "a", "b", [10]))
    expected = take_snapshot(state)
    with pytest.raises(RuntimeError):
        state.apply_event(sw.Event(0, "fail", node="a"), SOLVERS.build_solver("search"), BrokenSolver())
    assert take_snapshot(state) == expected


def test_one_failure_reaches_both_layers():
    state = create_state(nx.path_graph("ab"))
    solver = SOLVERS.build_solver("search")
    state.admit_slice(create_request("slice", "a"), solver)
    add_flow(state, sw.Flow("flow", "a", "b", [10]))
    restoration = state.apply_event(sw.Event(0, "fail", link="0"), solver, MinWl())
    assert (list(restoration.slices.dropped), restoration.flows.dropped) == (["slice"], ["flow"])
    assert state.compute.failures is state.optical.failures is state.failures
    assert state.compute.substrate.node_free.tolist() == state.compute.node_capacity.tolist()


def test_lightpath_id_does_not_depend_on_slot():
    ids = set()
    for slot in range(3):
        state = create_state(nx.path_graph("ab"))
        lightpath = sw.Lightpath(slot, ("a", "b"), ("0",))
        state.add_flow(sw.Flow("flow", "a", "b", [10]), (lightpath,))
        ids.add(state.get_lightpath_id(lightpath))
    assert len(ids) == 1


def test_lightpath_id_outlives_its_first_flow_and_stays_unique():
    state = create_state(nx.path_graph("ab"))
    first, second = (sw.Lightpath(slot, ("a", "b"), ("0",)) for slot in range(2))
    state.add_flow(sw.Flow("video", "a", "b", [10]), (first,))
    first_id = state.get_lightpath_id(first)
    state.add_flow(sw.Flow("voice", "a", "b", [10]), (first,))
    state.release_flow("video")
    state.add_flow(sw.Flow("video", "a", "b", [10]), (second,))
    assert state.get_lightpath_id(first) == first_id != state.get_lightpath_id(second)
