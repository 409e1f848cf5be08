"""Measure the blocking probability and the speed of `route` with moves of running flows.

python benchmarks/defragmentation.py published|held-out|groomed [TOPOLOGY=ERLANG ...] [--flows N] [--seeds N]

`published` runs on NSFNET and on each given topology, with the rules of the `nsfnet` scenario. `held-out`
runs on other networks, each at the load where `ksp-ff` blocks 2%. `groomed` has flows that share lightpaths.
Every run is verified, and all solvers of a row get the same flows. So does the cut-set estimate.
"""

import argparse

from measurement import print_header, print_row
from routing import HELD_OUT_NETWORKS, load_nsfnet_case, load_published_cases
from routing_cases import RoutingCase, build_dedicated_case, build_groomed_case, equip_topology

import slicewave as sw
from slicewave.studies.statistics import estimate_mean

FIRST_SEED = 100  # the limits of the search were chosen on lower seeds
DEDICATED_SOLVERS = (("ksp-ff", 0), ("ksp-ff", 2), ("lookahead", 0), ("lookahead", 1), ("lookahead", 2))
GROOMED_SOLVERS = (("short-hops", 0), ("lookahead", 0), ("lookahead", 2))


def run_case(case, solver, max_moves, flow_count, seed):
    """Route `flow_count` flows after a warm-up of five mean holding times."""
    warmup = int(5 * case.traffic.erlang)
    problem = sw.RoutingProblem(*case, max_moves=max_moves)
    return sw.route(problem, solver=solver, count=warmup + flow_count, warmup=warmup, seed=seed)


def compare_solvers(name, case, solvers, args):
    """Print a row for each solver and move limit. Ratios are to the first of `solvers`."""
    baseline_blocking = None
    for solver, max_moves in solvers:
        seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
        runs = [run_case(case, solver, max_moves, args.flows, seed) for seed in seeds]
        blocking, margin, _ = estimate_mean(run.blocking for run in runs)
        if margin is None:
            margin = runs[0].blocking_interval[1] - blocking
        baseline_blocking = baseline_blocking or blocking
        move_count = sum(run.moved or 0 for run in runs)
        flow_count = sum(run.flows + run.warmup for run in runs)
        print_row(
            f"{name}, {case.traffic.erlang:g} Erlang",
            f"`{solver}`",
            max_moves,
            f"{blocking:.3%} ± {100 * margin:.3f}",
            f"{baseline_blocking / blocking:.1f}" if blocking else "",
            f"{100 * move_count / (args.flows * args.seeds):.1f}",
            f"{flow_count / sum(run.solver_cpu_seconds for run in runs):,.0f}",
        )


def print_estimate(name, case, args):
    """Print a row with the cut-set estimate of the least blocking, for the flows of `compare_solvers`."""
    warmup = int(5 * case.traffic.erlang)
    estimates = [
        sw.estimate_blocking(sw.RoutingProblem(*case), count=warmup + args.flows, warmup=warmup, seed=seed)
        for seed in range(FIRST_SEED, FIRST_SEED + args.seeds)
    ]
    blocking = estimate_mean(estimate.blocking for estimate in estimates)[0]
    print_row(
        f"{name}, {case.traffic.erlang:g} Erlang", "Cut-set estimate", "", f"{blocking:.3%}", "", "", ""
    )


def benchmark_published(args):
    for case in load_published_cases(args):
        compare_solvers(case.topology.name, case, DEDICATED_SOLVERS, args)
        print_estimate(case.topology.name, case, args)


def benchmark_held_out(args):
    solvers = [("ksp-ff", 0), ("lookahead", 0), ("lookahead", 2)]
    for name in HELD_OUT_NETWORKS:
        case = build_dedicated_case(equip_topology(sw.read_topology(name), 100))
        case = case.with_target_blocking(0.02, steps=8)
        compare_solvers(name, case, solvers, args)
        print_estimate(name, case, args)


def benchmark_groomed(args):
    """Compare on duplex lightpaths of 100 Gbps, at loads where `lookahead` blocks 1 to 7%."""
    nsfnet = load_nsfnet_case().topology
    topology = equip_topology(nsfnet, 8)
    limited_topology = equip_topology(nsfnet, 8, transceivers=5)
    cases = {
        "10 to 60 Gbps": RoutingCase(topology, sw.Rules(), sw.Poisson(erlang=250, gbps=(10, 60))),
        "tidal flows": build_groomed_case(topology).with_erlang(1_633),
        "tidal flows, 5 transceivers per link": build_groomed_case(limited_topology).with_erlang(1_240),
    }
    for name, case in cases.items():
        compare_solvers(name, case, GROOMED_SOLVERS, args)


BENCHMARKS = {"published": benchmark_published, "held-out": benchmark_held_out, "groomed": benchmark_groomed}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("topologies", nargs="*")
    parser.add_argument("--flows", type=int, default=100_000, help="per seed, after the warm-up")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    run_case(load_nsfnet_case(), "lookahead", 2, 10_000, seed=0)  # loads the kernels
    print_header(
        "Network", "Solver", "Moves", "Blocking", "Times lower", "Moves per 100 flows", "Flows per second"
    )
    BENCHMARKS[args.benchmark](args)


if __name__ == "__main__":
    main()
