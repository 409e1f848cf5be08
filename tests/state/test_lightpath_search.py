"""`search` on lightpaths: agreement with brute force, the choices that its prices make, and determinism."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise, permutations
from random import Random

import networkx as nx
import pytest

import slicewave as sw
from slicewave.api.placement_problem import placement_problem
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology

LINE_RATE_GBPS = 100
FIBRE_US_PER_KM = 5
ROUTER_US = 50


def run_search(topology, requests, **options):
    """Return the decisions of the default solver, which the run has verified."""
    return list(sw.place(topology, requests, transport="lightpaths", **options).decisions)


def list_lightpaths(decision):
    """Return the node path of each lightpath of each link of `decision`, as in [["ab", "bc"]]."""
    return [["".join(entry["path"]) for entry in path["lightpaths"]] for path in decision["paths"]]


def set_node_fields(topology, **fields_by_node):
    nodes = tuple(node._replace(**fields_by_node.get(node.id, {})) for node in topology.nodes)
    return replace(topology, nodes=nodes)


class BruteForce:
    """Enumerates every host, route, lightpath and wavelength. It uses none of the solver's code."""

    def __init__(self, topology, reach_km):
        self.free_cpu = {node.id: node.resources["cpu"] for node in topology.nodes}
        self.loads = Counter()  # (node path, wavelength) -> Gbps
        self._transceivers = {node.id: node.transceivers for node in topology.nodes}
        self._graph = nx.Graph()
        self._graph.add_weighted_edges_from(
            (link.source, link.target, link.length_km) for link in topology.links
        )
        self._lightpaths = {
            ends: [
                (min(tuple(path), tuple(path[::-1])), wavelength)
                for path in nx.all_simple_paths(self._graph, *ends)
                for wavelength in range(topology.wavelengths)
                if self._get_length_km(path) <= reach_km
            ]
            for ends in permutations(self._graph, 2)
        }

    def commit_decision(self, request, decision):
        for function in request.functions:
            self.free_cpu[decision["hosts"][function.id]] -= function.resources["cpu"]
        for link, record in zip(request.links, decision["paths"], strict=True):
            for entry in record["lightpaths"]:
                path = tuple(entry["path"])
                self.loads[min(path, path[::-1]), entry["wavelength"]] += link.bandwidth

    def is_feasible(self, request):
        for hosts in permutations(self.free_cpu, len(request.functions)):
            assignment = list(zip(request.functions, hosts, strict=True))
            if all(self._can_host(function, host) for function, host in assignment):
                host_by_id = {function.id: host for function, host in assignment}
                if self._can_route(request.links, host_by_id, self.loads):
                    return True
        return False

    def _can_host(self, function, host):
        return host in (function.hosts or host) and function.resources["cpu"] <= self.free_cpu[host]

    def _can_route(self, links, hosts, loads):
        if not links:
            return True
        link = links[0]
        max_latency_us = 1000 * (link.max_latency_ms or 1000) + ROUTER_US
        outcomes = self._iter_loads(
            [hosts[link.source]], hosts[link.target], link.bandwidth, max_latency_us, loads
        )
        return any(self._can_route(links[1:], hosts, new_loads) for new_loads in outcomes)

    def _iter_loads(self, routers, target, gbps, max_latency_us, loads):
        """Yield the loads after each route that continues from the last of `routers` to `target`."""
        if routers[-1] == target:
            yield loads
            return
        for router in sorted(set(self._graph) - set(routers)):
            for lightpath in self._lightpaths[routers[-1], router]:
                latency_us = ROUTER_US + FIBRE_US_PER_KM * self._get_length_km(lightpath[0])
                new_loads = loads + Counter({lightpath: gbps})
                if latency_us <= max_latency_us and self._is_valid(new_loads):
                    remaining_us = max_latency_us - latency_us
                    yield from self._iter_loads([*routers, router], target, gbps, remaining_us, new_loads)

    def _is_valid(self, loads):
        channels = [(frozenset(link), wavelength) for path, wavelength in loads for link in pairwise(path)]
        end_counts = Counter(node for path, _ in loads for node in (path[0], path[-1]))
        return (
            max(loads.values()) <= LINE_RATE_GBPS
            and len(set(channels)) == len(channels)
            and all(count <= self._transceivers[node] for node, count in end_counts.items())
        )

    def _get_length_km(self, path):
        return nx.path_weight(self._graph, list(path), "weight")


def make_tiny_case(seed):
    """Return four nodes, a reach in km, and slices that never leave and are too many to fit."""
    random = Random(seed)
    paths = random.choice([["abcd"], ["abcda"], ["abcd", "bd"], ["abcda", "ac"]])
    topology = make_optical_topology(*paths, wavelengths=random.randint(1, 2))
    topology = replace(
        topology,
        nodes=tuple(
            node._replace(resources={"cpu": random.randint(4, 9)}, transceivers=random.randint(1, 3))
            for node in topology.nodes
        ),
        links=tuple(link._replace(length_km=random.randint(50, 150)) for link in topology.links),
    )
    requests = []
    for index in range(8):
        function_count = random.randint(2, 3)
        hosts = [random.choice(["abcd", random.choice("abcd")]) for _ in range(function_count)]
        bandwidths = [random.randint(10, 60) for _ in range(function_count - 1)]
        link_fields = {"max_latency_ms": random.choice([None, None, 0.7, 1.2])}
        requests.append(make_chain_slice(index, hosts, *bandwidths, link_fields=link_fields, arrival=index))
    return topology, random.choice([200, 1000]), requests


def test_tiny_cases_accept_exactly_the_requests_that_brute_force_can_place():
    outcome_counts = Counter()
    for seed in range(40):
        topology, reach_km, requests = make_tiny_case(seed)
        brute_force = BruteForce(topology, reach_km)
        decisions = run_search(topology, requests, reach_km=reach_km)
        for request, decision in zip(requests, decisions, strict=True):
            assert decision["accepted"] == brute_force.is_feasible(request), (seed, request.id)
            outcome_counts[decision["accepted"]] += 1
            if decision["accepted"]:
                brute_force.commit_decision(request, decision)
    assert min(outcome_counts[True], outcome_counts[False]) > 80


def test_function_follows_the_lightpath_past_the_fibre_neighbours():
    topology = make_optical_topology("abcd", wavelengths=2, transceivers=1)
    requests = [make_chain_slice(0, ["a", "d"], 10), make_chain_slice(1, ["a", "bcd"], 10)]
    assert run_search(topology, requests)[1]["hosts"]["f1"] == "d"
    assert not run_search(topology, requests, flow_solver="min-lp")[1]["accepted"]


def test_new_lightpath_joins_a_new_pair_of_routers():
    topology = make_optical_topology("abc", wavelengths=8, transceivers=2)
    requests = [make_chain_slice(0, ["a", "b"], 80), make_chain_slice(1, ["a", "bc"], 30)]
    assert list_lightpaths(run_search(topology, requests)[1]) == [["abc"]]


@pytest.mark.parametrize(("transceivers", "expected"), [(2, ["abc"]), (None, ["ab", "bc"])])
def test_lightpath_bypasses_a_router_only_if_transceivers_are_scarcer_than_spectrum(transceivers, expected):
    topology = make_optical_topology("abc", wavelengths=8, transceivers=transceivers)
    assert list_lightpaths(run_search(topology, [make_chain_slice(0, "ac", 10)])[0]) == [expected]


@pytest.mark.parametrize("is_pinned_at_source", [True, False])
@pytest.mark.parametrize(("first_host", "second_host"), ["ac", "ca"])
def test_host_is_chosen_for_the_direction_that_has_capacity(is_pinned_at_source, first_host, second_host):
    """The lightpaths to and from "b" are each full in one direction. The beam is too narrow to retry."""
    topology = make_optical_topology("abc")
    one_way = {"reverse_bandwidth": 1}
    hosts = ["b", "ac"] if is_pinned_at_source else ["ac", "b"]
    requests = [
        make_chain_slice(0, ["b", first_host], 90, link_fields=one_way),
        make_chain_slice(1, [second_host, "b"], 90, link_fields=one_way),
        make_chain_slice(2, hosts, 50, link_fields=one_way),
    ]
    decision = run_search(topology, requests, settings={"effort": 0.01})[2]
    assert set(decision["hosts"].values()) == {"b", second_host if is_pinned_at_source else first_host}


@pytest.mark.parametrize(("rates", "expected_host"), [([10, 1], "c"), ([1, 10], "a")])
def test_host_is_chosen_for_the_lightpath_with_the_opposite_peak(rates, expected_host):
    topology = make_optical_topology("abc")
    requests = [
        make_chain_slice(0, "ba", [40, 1]),
        make_chain_slice(1, "bc", [1, 40]),
        make_chain_slice(2, ["b", "ac"], rates),
    ]
    assert run_search(topology, requests, periods=2)[2]["hosts"]["f1"] == expected_host


@pytest.mark.parametrize(("expensive_link", "expected"), [("ab", "adc"), ("cd", "abc")])
def test_route_avoids_an_expensive_link(expensive_link, expected):
    topology = make_optical_topology("abcda", wavelengths=8, transceivers=2)
    links = tuple(link._replace(price=5 if link.id == expensive_link else 1) for link in topology.links)
    decision = run_search(replace(topology, links=links), [make_chain_slice(0, "ac", 10)])[0]
    assert "".join(decision["paths"][0]["path"]) == expected


@pytest.mark.parametrize(("cheap_host", "expensive_host"), ["ac", "ca"])
def test_host_is_chosen_by_node_price(cheap_host, expensive_host):
    topology = set_node_fields(make_optical_topology("abc", cpu=100), **{expensive_host: {"price": 20}})
    assert run_search(topology, [make_chain_slice(0, ["b", "ac"], 10)])[0]["hosts"]["f1"] == cheap_host


def test_function_leaves_the_last_cpu_of_a_node():
    topology = make_optical_topology("abc", wavelengths=8, cpu=100, transceivers=4)
    topology = set_node_fields(topology, b={"resources": {"cpu": 1}})
    requests = [make_chain_slice(0, ["a", "bc"], 10), make_chain_slice(1, "bc", 10)]
    assert [decision["accepted"] for decision in run_search(topology, requests)] == [True, True]


@pytest.mark.parametrize(("pinned_host", "expected_host"), ["ac", "ca"])
def test_function_leaves_the_lightpaths_of_a_node_with_pinned_functions(pinned_host, expected_host):
    """The lightpaths "ab" and "bc" have the same load, but only one carries a slice that is confined."""
    topology = make_optical_topology("abc", cpu=1000)
    requests = [
        make_chain_slice(0, [pinned_host, "abc"], 80),
        make_chain_slice(1, ["abc", "abc"], 80),
        make_chain_slice(2, ["b", "ac"], 10),
    ]
    decisions = run_search(topology, requests)
    assert [set(decision["hosts"].values()) for decision in decisions] == [
        {pinned_host, "b"},
        {expected_host, "b"},
        {expected_host, "b"},
    ]


def test_new_lightpath_has_the_highest_rate_that_reaches():
    modes = [
        sw.Mode(name="100G", gbps=100, reach_km=500, cost=1),
        sw.Mode(name="400G", gbps=400, reach_km=150, slots=2, cost=3),
    ]
    topology = make_optical_topology("ab", "cde", wavelengths=8, transceivers=1)
    decisions = run_search(
        topology, [make_chain_slice(0, "ab", 10), make_chain_slice(1, "ce", 10)], modes=modes
    )
    assert [decision["paths"][0]["lightpaths"][0]["mode"] for decision in decisions] == ["400G", "100G"]


@pytest.mark.parametrize("bandwidth", [0, 0.001, 30])
def test_resize_keeps_its_hosts_although_others_have_a_lightpath(bandwidth):
    topology = make_optical_topology("abcd", wavelengths=2, cpu=100)
    requests = [
        make_chain_slice(0, "ab", 10),
        make_chain_slice(1, "ad", 10),
        make_chain_slice(2, ["a", "bd"], bandwidth, replaces=1),
    ]
    assert run_search(topology, requests)[2]["hosts"]["f1"] == "d"


def test_rejection_names_the_optical_cause():
    topology = make_optical_topology("abc", wavelengths=4, transceivers=1)
    requests = [make_chain_slice(0, "ab", 80), make_chain_slice(1, ["a", "bc"], 30)]
    assert run_search(topology, requests)[1]["cause"] == "transceivers"


def make_loaded_case(request_count):
    """Return a grid whose transceivers bind, and a trace of slices with one pinned function."""
    random = Random(0)
    node_ids = "abcdefghi"
    topology = make_optical_topology(
        "abc", "def", "ghi", "adg", "beh", "cfi", wavelengths=8, cpu=100, transceivers=4
    )
    requests = [
        make_chain_slice(
            index,
            [random.choice(node_ids), node_ids, node_ids],
            random.randint(2, 30),
            random.randint(2, 30),
            arrival=index,
            lifetime=random.randint(1, 80),
        )
        for index in range(request_count)
    ]
    return topology, requests


def test_default_rejects_less_than_half_as_many_as_two_stages():
    topology, requests = make_loaded_case(300)
    rejected_counts = [
        sum(not decision["accepted"] for decision in run_search(topology, requests, flow_solver=flow_solver))
        for flow_solver in (None, "short-hops", "min-lp")
    ]
    assert 2 * rejected_counts[0] < min(rejected_counts[1:])


def test_decision_depends_only_on_the_running_slices():
    topology, requests = make_loaded_case(150)
    problem = placement_problem(topology, requests, transport="lightpaths")
    state = problem.create_state(0)
    solver = Search(SearchSettings())
    random = Random(0)
    for request in requests:
        if len(state.compute.slices) > 45:
            state.release_slice(random.choice(sorted(state.compute.slices)))
        running = list(state.compute.slices.values())
        decision = state.admit_slice(request, solver).build_decision(state.compute)
        if request.id % 10 == 9:
            restarted = problem.create_state(0)
            for stored in random.sample(running, len(running)):
                restarted.add_slice(stored.request, stored.placement)
            admission = restarted.admit_slice(request, Search(SearchSettings()))
            assert admission.build_decision(restarted.compute) == decision
