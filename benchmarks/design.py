"""Measure minimum-cost planning on national backbones, and print Markdown tables.

python benchmarks/design.py cost|seeds|protected|sites|growth|reroutes [DIRECTORY]
                            [--only TEXT] [--time-limit SECONDS] [--threads N]
python benchmarks/design.py large|large-protected|large-sites

Without DIRECTORY, the instances are built from topohub's SNDlib networks, with the illustrative modes.
DIRECTORY holds modes.csv, and a subdirectory per instance with topology.json, flows.csv and
flows-next-year.csv. Total times are wall seconds, and others are CPU seconds. Both exclude compilation.
"""

import argparse
import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from measurement import get_peak_megabytes, measure_cpu_seconds, print_header, print_row

import slicewave as sw
from slicewave.grooming.analysis.single_failures import analyse_cuts

GBPS_PER_SNDLIB_UNIT = {"polska": 0.5, "nobel-germany": 10, "nobel-eu": 10, "germany50": 10}
MAX_FLOW_GBPS = 100
ANNUAL_GROWTH = 1.3
SEED_COUNT = 5


def build_sndlib_problems(name):
    """Return this year's and next year's problem.

    Each demand becomes equal flows of up to MAX_FLOW_GBPS in both directions. Fibres are 1.3 times as long as
    the distance.
    """
    unsplit_problem = sw.grooming_problem(
        f"sndlib/{name}",
        modes="illustrative",
        wavelengths=384,
        length_factor=1.3,
        scale=GBPS_PER_SNDLIB_UNIT[name],
        split=False,
    )
    rows = []
    for flow in unsplit_problem:
        part_count = math.ceil(flow.gbps[0] / MAX_FLOW_GBPS)
        rows += [(flow.source, flow.target, flow.gbps[0] / part_count) for _ in range(part_count)]
    sources, targets, gbps = zip(*rows, strict=True)
    flows = sw.Flows(tuple(map(str, range(len(rows)))), sources, targets, np.round(gbps)[:, None])
    return [
        sw.grooming_problem(
            unsplit_problem.topology, flows, modes="illustrative", both_ways=True, scale=scale
        )
        for scale in (1, ANNUAL_GROWTH)
    ]


def read_problems(directory, name):
    """Return this year's and next year's problem."""
    return [
        sw.grooming_problem(directory / name / "topology.json", flows, modes=directory / "modes.csv")
        for flows in (directory / name / "flows.csv", directory / name / "flows-next-year.csv")
    ]


def load_instances(args):
    """Yield each instance's name, this year's problem and next year's."""
    if args.directory:
        names = sorted(path.parent.name for path in args.directory.glob("*/flows.csv"))
        load_problems = partial(read_problems, args.directory)
    else:
        names = list(GBPS_PER_SNDLIB_UNIT)
        load_problems = build_sndlib_problems
    for name in names:
        if args.only in name:
            yield name, *load_problems(name)


def run_planner(problem, args, **settings):
    """Return the result, and the formatted wall seconds of the entire call."""
    start = time.perf_counter()
    result = sw.groom(problem, time_limit=args.time_limit, threads=args.threads, **settings)
    assert not result.blocked
    return result, f"{time.perf_counter() - start:.1f}"


def protect_flows(problem, failure_kind):
    flows = replace(problem.flows, protected=np.ones(len(problem), np.bool_))
    return replace(
        problem, flows=flows, rules=problem.rules.model_copy(update={"protect_against": failure_kind})
    )


def print_values(*values):
    print_row(*(f"{value:,.10g}" if isinstance(value, float) else value for value in values))


def print_cost_table(args):
    print_header(
        "instance", "flows", "`min-lp`", "`planner`", "quick bound", "over the detour limit", "total seconds"
    )
    for name, problem, _ in load_instances(args):
        result, seconds = run_planner(problem, args)
        baseline = sw.groom(problem, solver="min-lp", bound="none")
        print_values(
            name, len(problem), baseline.cost, result.cost, result.bound, len(result.detours), seconds
        )


def print_seed_table(args):
    print_header("instance", *(f"seed {seed}" for seed in range(SEED_COUNT)), "spread")
    for name, problem, _ in load_instances(args):
        costs = [run_planner(problem, args, seed=seed, bound="none")[0].cost for seed in range(SEED_COUNT)]
        print_values(name, *costs, f"{max(costs) / min(costs) - 1:.1%}")


def print_protection_table(args):
    print_header(
        "instance",
        "`planner`",
        "without protection",
        "unprotected flows",
        "over the detour limit",
        "total seconds",
    )
    for name, problem, _ in load_instances(args):
        result, seconds = run_planner(protect_flows(problem, "links"), args)
        unprotected_count = len(result.plan.unprotected)
        print_values(
            name, result.cost, result.unprotected_cost, unprotected_count, len(result.detours), seconds
        )


def print_site_protection_table(args):
    print_header(
        "instance",
        "against links",
        "total seconds",
        "against sites",
        "total seconds",
        "increase",
        "unprotected flows",
    )
    for name, problem, _ in load_instances(args):
        (links, link_seconds), (sites, site_seconds) = (
            run_planner(protect_flows(problem, failure_kind), args) for failure_kind in ("links", "nodes")
        )
        increase = f"{sites.cost / links.cost - 1:.1%}"
        print_values(
            name, links.cost, link_seconds, sites.cost, site_seconds, increase, len(sites.plan.unprotected)
        )


def print_growth_table(args):
    print_header("instance", "this year", "added for 30% more", "total", "flows rerouted")
    for name, problem, next_problem in load_instances(args):
        initial, _ = run_planner(problem, args, bound="none")
        expansion, _ = run_planner(replace(next_problem, existing=initial.plan), args, bound="none")
        rerouted_fraction = expansion.summary()["rerouted"] / len(next_problem)
        print_values(
            name, initial.cost, expansion.cost, initial.cost + expansion.cost, f"{rerouted_fraction:.0%}"
        )


def print_reroute_table(args):
    print_header(
        "instance", "`--max-reroutes`", "flows rerouted", "flows after splitting", "added for 30% more"
    )
    for name, problem, next_problem in load_instances(args):
        initial, _ = run_planner(problem, args, bound="none")
        options = {
            "existing": initial,
            "compare_reroutes": True,
            "bound": "none",
            "time_limit": args.time_limit,
            "threads": args.threads,
        }
        for outcome in sw.groom(next_problem.topology, next_problem.flows, **options).reroute_costs:
            assert not outcome.blocked_gbps
            limit = "none" if outcome.max_reroutes is None else outcome.max_reroutes
            print_values(name, limit, outcome.rerouted, outcome.flows, outcome.value)


def print_scale_table(args, flow_count=10_000, **protection):
    """Plan for 100 nodes, 384 slots and 24 periods."""
    print_header(
        "flows", "cost", "quick bound", "unprotected", "total seconds", "seconds for the cuts", "peak MB"
    )
    topology = sw.read_topology("gabriel/100/1").with_capacities(wavelengths=384)
    flows = sw.Tidal(flows=flow_count, peak_gbps=(2, 30)).generate(topology)
    problem = sw.grooming_problem(topology, flows, modes="illustrative", **protection)
    result, seconds = run_planner(problem, args)
    (cut_seconds,) = measure_cpu_seconds(lambda: analyse_cuts(problem, result.plan))
    print_values(
        flow_count,
        result.cost,
        result.bound,
        len(result.plan.unprotected),
        seconds,
        f"{cut_seconds:.1f}",
        get_peak_megabytes(),
    )


TABLES = {
    "cost": print_cost_table,
    "seeds": print_seed_table,
    "protected": print_protection_table,
    "sites": print_site_protection_table,
    "growth": print_growth_table,
    "reroutes": print_reroute_table,
    "large": print_scale_table,
    "large-protected": partial(print_scale_table, flow_count=5_000, protect=True),
    "large-sites": partial(print_scale_table, flow_count=5_000, protect_against="nodes"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="only instances whose name contains this")
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--threads", type=int, help="by default, one per core")
    args = parser.parse_args()
    warmup = sw.groom(build_sndlib_problems("polska")[0], effort=0.4)  # compiles the kernels
    analyse_cuts(warmup.problem, warmup.plan)
    TABLES[args.table](args)


if __name__ == "__main__":
    main()
