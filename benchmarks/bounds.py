"""Measure the lower bounds against the planner's plans, and print Markdown tables.

python benchmarks/bounds.py backbones|exact [DIRECTORY] [--only TEXT] [--protect links|nodes] [--tight]
python benchmarks/bounds.py generated|large [--protect links|nodes] [--tight]

`backbones` takes the instances of design.py. `generated` takes tidal traffic on other networks. `exact`
keeps the traffic of a few routers, so that a MILP can tell how much of the gap is due to the bound.
Times are CPU seconds, excluding compilation.
"""

import argparse
import time
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
from design import build_sndlib_problems, load_instances, protect_flows
from measurement import print_header, print_row

import slicewave as sw
from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.bounds.routes import list_unprotected_flows
from slicewave.milp import Program

GENERATED_FLOW_COUNTS = {"sndlib/janos-us": 600, "sndlib/cost266": 1_000, "gabriel/25/0": 400}
EXACT_ROUTER_COUNT = 6
EXACT_SECONDS = 60


def generate_problem(source, flow_count, peak_gbps):
    """Return tidal traffic with 24 periods on the topology `source`."""
    topology = sw.read_topology(source).with_capacities(wavelengths=384)
    flows = sw.Tidal(flows=flow_count, peak_gbps=peak_gbps).generate(topology)
    return sw.grooming_problem(topology, flows, modes="illustrative")


def measure_gap(problem, args):
    """Return the planner's cost, the bound, the gap, and the seconds of each of the two."""
    if args.protect:
        problem = protect_flows(problem, args.protect)
    result = sw.groom(problem, bound="none")
    start = time.process_time()
    bound = compute_lower_bound(
        problem,
        result.objective,
        result.blocked,
        direct=not result.detours,
        tight=args.tight,
        unprotected=list_unprotected_flows(result.plan),
    )
    seconds = time.process_time() - start
    gap = result.compute_gap(bound)
    return f"{result.cost:,g}", f"{bound:,g}", f"{gap:.1%}", f"{result.cpu_seconds:.1f}", f"{seconds:.1f}"


def print_gap_table(problems, args):
    print_header("instance", "cost", "bound", "gap", "search seconds", "bound seconds")
    for name, problem in problems:
        print_row(name, *measure_gap(problem, args))


def print_backbone_table(args):
    print_gap_table(((name, problem) for name, problem, _ in load_instances(args)), args)


def print_generated_table(args):
    problems = [
        (source, generate_problem(source, flow_count, (10, 100)))
        for source, flow_count in GENERATED_FLOW_COUNTS.items()
        if args.only in source
    ]
    print_gap_table(problems, args)


def print_large_table(args):
    flow_count = 5_000 if args.protect else 10_000
    print_gap_table([("gabriel/100/1", generate_problem("gabriel/100/1", flow_count, (2, 30)))], args)


def keep_busiest_routers(problem):
    """Return `problem` with only the routers that have the most traffic, and without a detour limit."""
    demands = problem.demands
    routers = np.argsort(-np.bincount(demands.source, demands.peak), kind="stable")[:EXACT_ROUTER_COUNT]
    nodes = [node._replace(router=index in routers) for index, node in enumerate(problem.topology.nodes)]
    flows = np.flatnonzero(np.isin(demands.source, routers) & np.isin(demands.target, routers))
    return sw.Problem(
        replace(problem.topology, nodes=tuple(nodes)),
        sw.Flows.from_flows(problem[flow] for flow in flows.tolist()),
        problem.rules.model_copy(update={"max_stretch": "none"}),
    )


def solve_splittable_design(problem):
    """Return HiGHS's bound and status for whole lightpaths, and symmetric traffic that may split."""
    graph = nx.Graph([(link.source, link.target, {"km": link.length_km}) for link in problem.topology.links])
    lengths_km = dict(nx.all_pairs_dijkstra_path_length(graph, weight="km"))
    routers = [node.id for node in problem.topology.nodes if node.router]
    traffic = np.zeros((len(routers), len(routers)))
    for flow in problem:
        traffic[routers.index(flow.source), routers.index(flow.target)] += flow.gbps[0] / 2
    pairs = list(combinations(range(len(routers)), 2))
    bundles = [
        (index, mode.gbps, 2 * mode.cost)
        for (index, (tail, head)), mode in product(enumerate(pairs), problem.rules.modes)
        if lengths_km[routers[tail]][routers[head]] <= mode.reach_km
    ]
    bundle_pairs, capacities, costs = zip(*bundles, strict=True)
    program = Program()
    counts = program.add_variables(costs)
    program.require_integer(counts)
    ends = np.array(pairs).T  # direction, pair
    flows = program.add_variables(np.zeros((len(routers), *ends.shape)))  # source, direction, pair
    for source, source_flows in enumerate(flows):
        balances = traffic[source] - traffic[source].sum() * np.eye(len(routers))[source]
        program.add_rows(balances, (ends[::-1], source_flows, 1), (ends, source_flows, -1))
    program.add_rows(np.zeros(len(pairs)), (bundle_pairs, counts, capacities), (range(len(pairs)), flows, -1))
    solution = program.solve(EXACT_SECONDS)
    return solution.bound, solution.status


def print_exact_table(args):
    print_header("instance", "cost", "bound", "MILP", "status")
    for name, problem, _ in load_instances(args):
        small_problem = keep_busiest_routers(problem)
        result = sw.groom(small_problem)
        optimum, status = solve_splittable_design(small_problem)
        print_row(name, f"{result.cost:g}", f"{result.bound:g}", f"{optimum:.4g}", status)


TABLES = {
    "backbones": print_backbone_table,
    "generated": print_generated_table,
    "large": print_large_table,
    "exact": print_exact_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="only instances whose name contains this")
    parser.add_argument("--protect", choices=("links", "nodes"), help="protect every flow against these")
    parser.add_argument("--tight", action="store_true")
    args = parser.parse_args()
    sw.groom(protect_flows(build_sndlib_problems("polska")[0], "links"), effort=0)  # compiles the kernels
    TABLES[args.table](args)


if __name__ == "__main__":
    main()
