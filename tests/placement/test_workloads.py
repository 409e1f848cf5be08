"""Generated traces follow the distributions that their workload states."""

import math
from itertools import pairwise
from random import Random

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import placement_problem
from slicewave.placement.request_draws import round_to_units
from slicewave.ranges import Range
from tests.placement.factories import make_topology

ONE_NODE = make_topology({"a": 1}, [])


def generate_trace(seed=0, **settings):
    return list(sw.Workload.parse(settings).generate(ONE_NODE, seed))


def build_request_graph(request):
    graph = nx.Graph([link[:2] for link in request.links])
    graph.add_nodes_from(function.id for function in request.functions)
    return graph


def test_random_requests_are_connected_and_match_networkx_link_count():
    trace = generate_trace(count=1500)
    assert all(nx.is_connected(build_request_graph(request)) for request in trace)
    reference_graphs = [nx.gnp_random_graph(6, 2 * math.log(6) / 6, seed) for seed in range(1500)]
    expected = np.mean([len(graph.edges) for graph in reference_graphs if nx.is_connected(graph)])
    assert np.mean([len(request.links) for request in trace]) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(
    ("shape", "build_expected_graph"),
    [("chain", nx.path_graph), ("star", lambda size: nx.star_graph(size - 1))],
)
def test_chains_and_stars_cover_size_range(shape, build_expected_graph):
    trace = generate_trace(count=60, shape=shape, size="1:5")
    assert {len(request.functions) for request in trace} == {1, 2, 3, 4, 5}
    assert all(
        nx.is_isomorphic(build_request_graph(request), build_expected_graph(len(request.functions)))
        for request in trace
    )


def test_steps_are_evenly_spaced_with_uniform_integer_lifetimes():
    trace = generate_trace(count=200, mean_gap=5)
    assert [request.arrival for request in trace] == list(range(0, 1000, 5))
    assert {request.lifetime for request in trace} == {5, 6, 7, 8, 9, 10}


def test_poisson_gaps_and_lifetimes_are_exponential():
    trace = generate_trace(count=5000, size=1, arrivals="poisson", mean_gap=25, mean_lifetime=500)
    gaps = [later.arrival - earlier.arrival for earlier, later in pairwise(trace)]
    lifetimes = [request.lifetime for request in trace]
    assert [np.mean(gaps), np.std(gaps)] == pytest.approx([25, 25], rel=0.06)
    assert [np.mean(lifetimes), np.median(lifetimes)] == pytest.approx([500, 500 * math.log(2)], rel=0.06)


def test_demand_change_applies_only_to_its_interval_and_fields():
    unchanged = generate_trace(count=30)
    changed = generate_trace(count=30, changes=[{"start": 10, "end": 20, "cpu": [15, 20]}])
    assert changed[:10] + changed[20:] == unchanged[:10] + unchanged[20:]
    assert all(
        15 <= function.resources["cpu"] <= 20 for request in changed[10:20] for function in request.functions
    )
    assert [request.links for request in changed] == [request.links for request in unchanged]


def test_classes_arrive_by_weight_and_inherit_workload_settings():
    classes = [{"name": "x", "weight": 3}, {"name": "y", "cpu": 2}]
    trace = generate_trace(count=2000, size=1, cpu=1, classes=classes)
    assert {(request.service_class, request.functions[0].resources["cpu"]) for request in trace} == {
        ("x", 1),
        ("y", 2),
    }
    assert sum(request.service_class == "x" for request in trace) == pytest.approx(1500, abs=70)


def test_draws_follow_pythons_generator_in_fixed_order():
    cpu = Range(low=0.5, high=7)
    bandwidth = Range(low=1, high=9, integer=True)
    distributions = {"size": 2, "shape": "chain", "cpu": cpu, "bandwidth": bandwidth, "mean_lifetime": 3}
    uniform = Random("trace 4").random
    time = 0.0
    for request in generate_trace(4, count=200, arrivals="poisson", mean_gap=2, **distributions):
        time -= 2 * math.log(1 - uniform())
        assert request.arrival == round(time, 6)
        uniform()  # the class
        uniform()  # the size
        for function in request.functions:
            assert function.resources == {"cpu": cpu.get_quantile(uniform())}
        assert repr(request.links[0].bandwidth) == repr(bandwidth.get_quantile(uniform()))
        assert request.lifetime == round(-3 * math.log(1 - uniform()), 6)


def test_times_are_rounded_as_by_python_near_ties():
    ties = [(offset + index + 0.5) / 1e6 for offset in (0, 10**9, 4 * 10**15, 10**17) for index in range(300)]
    assert list(map(round_to_units, ties)) == [round(value, 6) for value in ties]
    assert any(round(value, 6) != round(value * 1e6) / 1e6 for value in ties)


def test_trace_is_deterministic_and_replays_from_file(tmp_path):
    assert generate_trace(1, count=5) == generate_trace(1, count=5) != generate_trace(2, count=5)
    trace = list(placement_problem("5g").trace(0, 50))
    sw.write_requests(trace, tmp_path / "trace.jsonl")
    assert list(sw.read_requests(tmp_path / "trace.jsonl")) == trace


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 2.5}, "size must be integers"),
        ({"cpu": [10, 5]}, "swap them"),
        ({"lifetime": 3, "mean_lifetime": 3}, "not both"),
        ({"shape": "chain", "link_probability": 0.5}, "only to the random shape"),
        ({"size": 30, "link_probability": 1e-4}, "raise link_probability"),
        ({"bandwith": 1}, 'did you mean "bandwidth"'),
    ],
)
def test_invalid_workload_raises_error(settings, message):
    with pytest.raises(sw.InputError, match=message):
        generate_trace(**settings)
