"""Measure the optimality gap of `search` against `exact` on the same states, and the time for constraints.

python benchmarks/placement_optimum.py [REQUESTS] [--prices]

The gap is measured with `guard=0`, since the guard deliberately accepts costlier placements. Times are those
of `search` with its default settings. `--prices` compares networks and distributions of prices instead of
constraints.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from random import Random
from statistics import mean, median

import networkx as nx
from instances import generate_instance
from measurement import print_header, print_row

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.verification.verifier import Verifier
from slicewave.simulation.slice_simulator import SliceSimulator
from slicewave.state.network_state import NetworkState

SEEDS = (0, 1)
DEFAULT_REQUEST_COUNT = 150
FEATURES_5G = ("chains", "apart", "together", "protected", "prices")

# name -> a function that draws the fields of a node, and one that draws the price of a link
PRICE_DISTRIBUTIONS = {
    "three tiers": (
        lambda rng: {"price": rng.choice([1, 1.5, 3]), "active_cost": 10},
        lambda rng: rng.choice([0.5, 1, 2]),
    ),
    "uniform": (
        lambda rng: {"price": round(rng.uniform(0.5, 4), 2)},
        lambda rng: round(rng.uniform(0.2, 3), 2),
    ),
    "heavy-tailed": (
        lambda rng: {"price": round(rng.paretovariate(1.5), 1), "active_cost": rng.randint(0, 40)},
        lambda rng: round(rng.paretovariate(1.5), 1),
    ),
}
# network, functions per request, distribution of prices
PRICED_CASES = (
    ("topozoo/Abilene", 4, "uniform"),
    ("sndlib/nobel-eu", 6, "heavy-tailed"),
    ("sndlib/cost266", 7, "uniform"),
    ("sndlib/ta2", 6, "three tiers"),
    ("sndlib/zib54", 8, "heavy-tailed"),
)


def add_basic_constraints(topology, trace, share_nodes):
    """Return the instance with RAM, allowed hosts for a third of the functions, and link latency bounds."""
    rng = Random(0)
    node_ids = list(topology.node_index)

    def constrain_function(function):
        hosts = tuple(rng.sample(node_ids, rng.choice([1, 4, 12]))) if rng.random() < 1 / 3 else None
        return function._replace(resources={**function.resources, "ram": rng.randint(4, 16)}, hosts=hosts)

    requests = [
        replace(
            request,
            functions=[constrain_function(function) for function in request.functions],
            links=[link._replace(max_latency_ms=rng.randint(4, 15)) for link in request.links],
            share_nodes=share_nodes,
        )
        for request in trace
    ]
    return topology.with_capacities(ram=(40, 100)), requests


def add_prices(topology, distribution, rng):
    """Return `topology` with prices from a key of PRICE_DISTRIBUTIONS."""
    draw_node_fields, draw_link_price = PRICE_DISTRIBUTIONS[distribution]
    nodes = tuple(node._replace(**draw_node_fields(rng)) for node in topology.nodes)
    links = tuple(link._replace(price=draw_link_price(rng)) for link in topology.links)
    return replace(topology, nodes=nodes, links=links)


def add_5g_features(topology, trace, features):
    """Return the instance with zones, and with each of `features` on every request."""
    rng = Random(0)
    nodes = [node._replace(attributes={"zone": rng.randrange(4)}) for node in topology.nodes]
    topology = replace(topology, nodes=tuple(nodes))
    if "prices" in features:
        topology = add_prices(topology, "three tiers", rng)

    def constrain_request(request):
        graph = nx.Graph(link[:2] for link in request.links)
        chain_functions = max(nx.all_simple_paths(graph, "0", list(graph)[1:], 3), key=len)
        sampled_functions = rng.sample(list(graph), 4)
        protected_link = rng.choice(request.links) if "protected" in features else None
        chain = sw.Chain(chain_functions, rng.uniform(4, 12))
        return replace(
            request,
            links=[link._replace(protected=link is protected_link) for link in request.links],
            chains=[chain] if "chains" in features else [],
            apart=[sw.Apart(sampled_functions[:3], "zone")] if "apart" in features else [],
            together=[sampled_functions[2:]] if "together" in features else [],
        )

    return topology, list(map(constrain_request, trace))


def compare_costs(topology, trace):
    """For each request, yield the cost of `search`, and the cost, status and CPU seconds of `exact`.

    The cost of a rejection is None. The placements of `search` are the ones that are committed.
    """
    search = SOLVERS.build_solver("search", {"guard": 0})
    exact = SOLVERS.build_solver("exact", {"time_limit": 2})
    simulator = SliceSimulator(NetworkState(topology), search)
    state = simulator.state.compute
    verifier = Verifier(topology)
    for request in trace:
        simulator.advance_to(request)
        verifier.advance_to(request.arrival)
        outcomes = [invoke_solver(state, search, request)]
        start_seconds = time.process_time()
        outcomes.append(invoke_solver(state, exact, request))
        exact_seconds = time.process_time() - start_seconds
        decisions = [state.build_decision(request, outcome) for outcome in outcomes]
        costs = [verifier.check_decision(request, decision, keep=False) for decision in decisions]
        verifier.check_arrival(request, decisions[0])
        yield *costs, exact.details["status"], exact_seconds
        simulator.commit_decision(request, outcomes[0])


def print_comparison(name, instances):
    rows = [row for instance in instances for row in compare_costs(*instance)]
    feasible_rows = [(cost, exact_cost) for cost, exact_cost, _, _ in rows if exact_cost is not None]
    gaps = [cost / exact_cost - 1 for cost, exact_cost in feasible_rows if cost is not None]
    runs = [sw.place(*instance) for instance in instances * 3]
    seconds = median(run.solver_cpu_seconds / run.requests for run in runs)
    status_counts = Counter(status for _, _, status, _ in rows).most_common()
    print_row(
        name,
        f"{mean(gaps):.2%}",
        f"{len(gaps)} of {len(feasible_rows)}",
        f"{seconds * 1e3:.2f} ms",
        f"{mean(exact_seconds for *_, exact_seconds in rows) * 1e3:,.0f} ms",
        ", ".join(f"{count} {status}" for status, count in status_counts),
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("request_count", type=int, nargs="?", default=DEFAULT_REQUEST_COUNT)
    parser.add_argument("--prices", action="store_true")
    arguments = parser.parse_args()

    def generate_instances(scenario, changes=None):
        return [generate_instance(scenario, seed, arguments.request_count, changes) for seed in SEEDS]

    print_header(
        "State",
        "Cost above the optimum",
        "Placed, of the feasible",
        "`search` per request",
        "`exact` per request",
        "Status of `exact`",
    )
    if arguments.prices:
        for network, function_count, distribution in PRICED_CASES:
            changes = {"topology": {"source": network}, "requests.size": function_count}
            instances = [
                (add_prices(topology, distribution, Random(seed)), trace)
                for seed, (topology, trace) in zip(
                    SEEDS, generate_instances("bteurope", changes), strict=True
                )
            ]
            print_comparison(f"{network}, {function_count} functions, {distribution}", instances)
        return
    print_comparison("bteurope, empty", generate_instances("bteurope", {"requests.mean_gap": 10}))
    instances = generate_instances("bteurope")
    print_comparison("bteurope, loaded", instances)
    for name, share_nodes in (("with RAM, hosts and latency", False), ("with shared nodes too", True)):
        print_comparison(name, [add_basic_constraints(*instance, share_nodes) for instance in instances])
    for feature in FEATURES_5G:
        print_comparison(f"with {feature}", [add_5g_features(*instance, [feature]) for instance in instances])
    print_comparison("with all five", [add_5g_features(*instance, FEATURES_5G) for instance in instances])
    for scenario in ("5g", "5g-chains"):
        print_comparison(scenario, generate_instances(scenario))


if __name__ == "__main__":
    main()
