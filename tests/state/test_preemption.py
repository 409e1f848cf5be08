"""Priorities in restoration, and the least pre-emption, compared with brute force."""

from dataclasses import replace
from itertools import combinations
from random import Random

import pytest

import slicewave as sw
from slicewave.placement.requests import compute_revenue
from slicewave.state.network_state import NetworkState
from slicewave.state.slice_migration import MigrationPlanner
from tests.placement.factories import make_request, make_topology
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology
from tests.state.operation_factories import (
    admit_request,
    build_solvers,
    create_optical_state,
    set_priority,
    take_state_snapshot,
    verify_state,
)


def make_traffic(kind, id, endpoints, gbps, **fields):
    if kind == "slice":
        return make_chain_slice(id, endpoints, gbps, **fields)
    return sw.Flow(id, *endpoints, [gbps], **fields)


def create_single_node_state(cpu, *slices):
    """Return a state with one node, and a slice for each tuple of an id, a CPU demand and a priority."""
    state = NetworkState(make_topology({"a": cpu}, []))
    for id, demand, priority in slices:
        admit_request(state, make_request(id, {"f": demand}, priority=priority))
    return state


@pytest.mark.parametrize(
    ("cpu", "priority", "expected_ids"),
    [
        (2, 1, ["small"]),  # the least valuable one that suffices
        (3, 1, ["large"]),  # one rather than two
        (5, 9, ["large", "small"]),  # two of a low priority rather than one of a higher one
        (6, 9, ["important", "small"]),
        (6, 5, None),  # an equal priority is not displaced
    ],
)
def test_least_set_is_displaced(cpu, priority, expected_ids):
    state = create_single_node_state(10, ("small", 2, 0), ("large", 3, 0), ("important", 5, 5))
    snapshot = take_state_snapshot(state)
    is_accepted, preemption = admit_request(
        state, make_request("new", {"f": cpu}, priority=priority, preempt=True)
    )
    if expected_ids is None:
        assert not is_accepted
        assert take_state_snapshot(state) == snapshot
    else:
        assert sorted(preemption.slices.dropped) == expected_ids


def test_priority_alone_displaces_nothing():
    state = create_single_node_state(1, ("old", 1, 0))
    assert admit_request(state, make_request("new", {"f": 1}, priority=1)) == (False, None)


def test_resize_displaces_others_and_not_itself():
    state = create_single_node_state(4, ("own", 1, 0), ("other", 2, 0))
    request = make_request("own", {"f": 3}, priority=1, preempt=True)
    admission = state.admit_slice(request, build_solvers()[0], replaces="own")
    assert admission.build_decision(state.compute)["preempted"] == ["other"]
    assert list(state.compute.slices) == ["own"]


def test_migration_precedes_preemption():
    state = NetworkState(make_topology({"a": 1, "b": 1}, [("a", "b", 1)]))
    old = make_request("old", {"f": 1})
    state.add_slice(old, state.compute.route(old, [0]))
    request = make_request("new", {"f": 1}, hosts={"f": ("a",)}, priority=1, preempt=True)
    admission = state.admit_slice(request, build_solvers()[0], mover=MigrationPlanner(1))
    assert (len(admission.moves), admission.preemption) == (1, None)


@pytest.mark.parametrize("new_kind", ["slice", "flow"])
@pytest.mark.parametrize("old_kind", ["slice", "flow"])
def test_displaced_traffic_is_placed_again_on_lightpaths(old_kind, new_kind):
    state = create_optical_state(make_optical_topology("abca"))
    admit_request(state, make_traffic(old_kind, "old", "ab", 100))
    new = make_traffic(new_kind, "new", "ab", 100, priority=1, preempt=True)
    if new_kind == "flow":
        new = new._replace(max_latency_us=500)
    else:
        new = replace(new, links=[new.links[0]._replace(max_latency_ms=0.5)])
    _, preemption = admit_request(state, new)
    assert preemption.slice_ids + preemption.flow_ids == ["old"]
    assert not preemption.slices.dropped
    assert not preemption.flows.dropped
    verify_state(state)


@pytest.mark.parametrize("high_kind", ["slice", "flow"])
@pytest.mark.parametrize("low_kind", ["slice", "flow"])
def test_higher_priority_is_restored_first(low_kind, high_kind):
    state = create_optical_state(make_optical_topology("abca", wavelengths=2))
    admit_request(state, make_traffic(low_kind, "a low", "ab", 100))
    admit_request(state, make_traffic(high_kind, "b high", "ab", 60, priority=1))
    admit_request(state, sw.Flow("other", "a", "c", [100]))
    restoration = state.apply_event(sw.Event(0, "fail", link="ab"), *build_solvers())
    assert [*restoration.slices.dropped, *restoration.flows.dropped] == ["a low"]


@pytest.mark.parametrize(
    "fields", [{"priority": 1.5}, {"priority": True}, {"priority": 2**31}, {"preempt": 1}]
)
@pytest.mark.parametrize("kind", ["slice", "flow"])
def test_invalid_field_is_named(kind, fields):
    with pytest.raises(sw.InputError, match=f"{next(iter(fields))} must be"):
        make_traffic(kind, "new", "ab", 1, **fields)


def make_tiny_case(kind, seed):
    """Return a full network with up to seven slices and flows, those, and a request of priority 2."""
    random = Random(seed)
    topology = make_optical_topology("abcd", *random.choice([(), ("ac",)]), cpu=6).with_capacities(
        bandwidth=100
    )
    state = create_optical_state(topology, "lightpaths" if kind == "lightpaths" else "links")

    def make_request_of_kind(id, max_gbps):
        is_slice = kind == "links" or (kind == "lightpaths" and random.random() < 0.5)
        gbps = random.randint(max_gbps // 4, max_gbps)
        return make_traffic("slice" if is_slice else "flow", id, random.sample("abcd", 2), gbps)

    running = []
    for index in range(30):
        request = set_priority(make_request_of_kind(str(index), 60), random.choice([0, 0, 0, 1, 1, 2]))
        if len(running) < 7 and admit_request(state, request)[0]:
            running.append(request)
    return state, running, set_priority(make_request_of_kind("new", 100), 2)


def rank_victims(victims):
    values = [
        compute_revenue(victim) if isinstance(victim, sw.Request) else victim.gbps[0] for victim in victims
    ]
    return max((victim.priority for victim in victims), default=-1), len(victims), sum(values)


def find_min_rank(state, running, request):
    """Return the least rank of any set of lower priority whose release admits `request`, or None."""
    eligible = [victim for victim in running if victim.priority < request.priority]
    subsets = [subset for size in range(len(eligible) + 1) for subset in combinations(eligible, size)]
    for subset in sorted(subsets, key=rank_victims):
        with state.transaction(dry_run=True):
            for victim in subset:
                state.release_slice(victim.id)
                state.release_flow(victim.id)
            if admit_request(state, request)[0]:
                return rank_victims(subset)
    return None


@pytest.mark.parametrize("kind", ["links", "lightpaths", "flows"])
def test_preemption_is_the_least_by_brute_force(kind):
    set_sizes = set()
    for seed in range(25):
        state, running, request = make_tiny_case(kind, seed)
        snapshot = take_state_snapshot(state)
        expected_rank = find_min_rank(state, running, request)
        is_accepted, preemption = admit_request(state, set_priority(request, 2, preempt=True))
        if expected_rank is None:
            assert not is_accepted
            assert take_state_snapshot(state) == snapshot
            continue
        displaced_ids = preemption.slice_ids + preemption.flow_ids if preemption else []
        assert is_accepted
        assert rank_victims([victim for victim in running if victim.id in displaced_ids]) == expected_rank
        verify_state(state)
        set_sizes.add(len(displaced_ids))
    assert set_sizes >= {1, 2}
