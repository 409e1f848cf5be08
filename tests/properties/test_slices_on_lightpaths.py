"""Random slices on lightpaths, under every mix of slice constraints, optical rules, resizes and failures."""

from dataclasses import replace
from random import Random

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.simulation.slice_simulator import SliceSimulator
from tests.state.lightpath_factories import make_multilayer_case, plan_background_flows

for_each_seed = pytest.mark.parametrize("seed", range(10))


def describe_state(state):
    """Return everything that a state holds, independent of the order in which it was added."""
    compute = state.compute
    optical = state.optical
    return {
        "slices": {
            id: compute.build_decision(running.request, running.placement)
            for id, running in compute.slices.items()
        },
        "unprotected": set(compute.unprotected_slice_ids),
        "node_free": compute.substrate.node_free.tolist(),
        "routes": {id: (carried.route, carried.backup) for id, carried in optical.flows.items()},
        "loads": {lightpath: optical.load_gbps(lightpath).tolist() for lightpath in optical.lightpaths},
        "failures": (state.failures.nodes, state.failures.links),
    }


@for_each_seed
def test_runs_pass_the_verifier_and_end_in_the_initial_state(seed, tmp_path):
    topology, trace, events, options = make_multilayer_case(seed)
    if seed % 3 == 0:
        options["existing"] = plan_background_flows(seed, topology, options)
    problem = sw.placement_problem(topology, trace, events=events, max_moves=seed % 4 // 3, **options)
    run = sw.place(problem, out=tmp_path / "run")
    assert run.accepted > 0
    assert sw.verify(tmp_path / "run").acceptance == run.acceptance

    state = problem.create_state()
    simulator = SliceSimulator(state, SOLVERS.build_solver("search"), events, problem.max_moves)
    decisions = [record for request, record in simulator.simulate_batch(trace) if request]
    simulator.finish()
    assert decisions == list(run.decisions)
    assert (state.compute.substrate.node_free == state.compute.node_capacity).all()
    if "existing" not in options:
        assert state.compute.is_empty()
        assert state.optical.wavelength_links == 0


@for_each_seed
def test_rollback_restores_both_layers(seed):
    topology, trace, events, options = make_multilayer_case(seed, request_count=16)
    solver = SOLVERS.build_solver("search")
    state = sw.placement_problem(topology, trace, **options).create_state()
    for request in trace[:10]:
        state.admit_slice(request, solver)
    before = describe_state(state)
    with state.transaction(dry_run=True):
        for request, event in zip(trace[10:], events[::2], strict=False):
            state.admit_slice(request, solver, replaces=next(iter(state.compute.slices), None))
            state.apply_event(event, solver)
        for event in events[1::4]:
            state.apply_event(event, solver)
        assert describe_state(state) != before
    assert describe_state(state) == before


@for_each_seed
def test_state_rebuilt_from_decisions_makes_the_same_decisions(seed):
    topology, trace, events, options = make_multilayer_case(seed, request_count=24)
    trace = [replace(request, replaces=None) for request in trace]
    problem = sw.placement_problem(topology, trace, **options)
    solver = SOLVERS.build_solver("search")
    original = problem.create_state()
    for request in trace[:12]:
        original.admit_slice(request, solver)
    original.release_slice("3")
    original.apply_event(events[2], solver)

    rebuilt = problem.create_state()
    rebuilt.load_failures([events[2]])
    slice_ids = list(original.compute.slices)
    for id in Random(seed).sample(slice_ids, len(slice_ids)):
        request, _, placement = original.compute.slices[id]
        decision = original.compute.build_decision(request, placement)
        rebuilt.add_slice(request, rebuilt.compute.parse_placement(request, decision))
    rebuilt.compute.set_restoration_order(slice_ids)

    for state in (original, rebuilt):
        for request, event in zip(trace[12:], [*events[3:], events[0]], strict=True):
            state.admit_slice(request, solver)
            state.apply_event(event, solver)
    assert describe_state(rebuilt) == describe_state(original)
