"""Measure `search` under scarce capacity: the host guard, migration, small substrates, and `priced-search`.

python benchmarks/placement_scarcity.py [guard] [moves] [crowded] [shipped] [--folder DIRECTORY]

With DIRECTORY, `moves` and `crowded` also run on the instances in it; see docs/benchmarks.md.
"""

import argparse
from pathlib import Path
from statistics import mean

from instances import format_solver_time, generate_instance, generate_small_instance, read_instances
from measurement import print_header, print_row

import slicewave as sw

SEEDS = range(10)
HIGH_LOAD = {"requests.mean_gap": 0.5}
# The long scenarios are shortened, and their disturbances are moved earlier.
CHANGES_BY_SCENARIO = {
    "bteurope": {"requests.count": 500},
    "bteurope-demand": {"requests.count": 500, "requests.changes.start": 100, "requests.changes.end": 400},
    "bteurope-failure": {"requests.count": 500, "events.time": 100},
    "wx100": {"requests.count": 500},
    "5g": {},
    "5g-chains": {},
}


def format_means(runs, *metrics):
    return [f"{mean(getattr(run, metric) for run in runs):.3f}" for metric in metrics]


def print_guard_table(_directory):
    print_header(
        "Scenario", "Solver", "acceptance", "revenue_share", "r2c", "Lowest class acceptance", "Per request"
    )
    for scenario, seeds in (("5g", SEEDS), ("5g-chains", SEEDS[:3])):
        instances = [generate_instance(scenario, seed, None, HIGH_LOAD) for seed in seeds]
        for label, solver, settings in (
            ("search", "search", {}),
            ("search guard=0", "search", {"guard": 0}),
            ("grc", "grc", {}),
        ):
            runs = [sw.place(*instance, solver=solver, settings=settings) for instance in instances]
            acceptance_by_class = {
                name: mean(run.classes[name]["acceptance"] for run in runs) for name in runs[0].classes
            }
            worst_class = min(acceptance_by_class, key=acceptance_by_class.get)
            print_row(
                scenario,
                label,
                *format_means(runs, "acceptance", "revenue_share", "r2c"),
                f"{worst_class} {acceptance_by_class[worst_class]:.3f}",
                format_solver_time(runs),
            )


def print_migration_table(directory):
    print_header("Trace", "`--max-moves`", "acceptance", "revenue_share", "Slices moved", "Per request")
    instances_by_name = {"Geant2012, generated": [generate_instance("geant", seed) for seed in SEEDS[:3]]}
    if directory:
        for name, topology, requests in read_instances(directory):
            if "geant" in name:
                instances_by_name[name] = [(topology, requests)]
    for name, instances in instances_by_name.items():
        for max_moves in (0, 2):
            runs = [sw.place(*instance, max_moves=max_moves, keep_decisions=False) for instance in instances]
            print_row(
                name,
                max_moves,
                *format_means(runs, "acceptance", "revenue_share"),
                f"{mean(run.moved for run in runs):.0f}",
                format_solver_time(runs),
            )


def print_small_substrate_table(directory):
    """Compare the default effort with the best of three efforts, on instances of one large request."""
    print_header("Instances", "Link cost above the best of any effort", "Placed, of those", "Per request")
    instances_by_name = {
        f"20 nodes, {link_count} links": [generate_small_instance(seed, link_count) for seed in range(30)]
        for link_count in (26, 40, 60, 95)
    }
    if directory:
        for name, topology, requests in read_instances(directory):
            if len(requests) == 1:
                instances_by_name[name] = [(topology, requests)]
    for name, instances in instances_by_name.items():
        default_runs = []
        gaps = []
        feasible_count = 0
        for topology, (request,) in instances:
            runs = [sw.place(topology, [request], settings={"effort": effort}) for effort in (1, 10, 1000)]
            default_runs.append(runs[0])
            node_cost = sum(function.resources["cpu"] for function in request.functions)
            link_costs = [run.cost - node_cost for run in runs if run.accepted]
            if link_costs:
                feasible_count += 1
            if runs[0].accepted:
                gaps.append(link_costs[0] / min(link_costs) - 1)
        print_row(
            name, f"{mean(gaps):.2%}", f"{len(gaps)} of {feasible_count}", format_solver_time(default_runs)
        )


def print_scenario_table(_directory):
    print_header("Scenario", "`search`: acceptance, revenue_share, mean_r2c", "`priced-search`")
    for scenario, changes in CHANGES_BY_SCENARIO.items():
        problems = [sw.placement_problem(scenario, seed=seed, changes=changes) for seed in SEEDS[:3]]
        cells = []
        for solver in ("search", "priced-search"):
            runs = [
                sw.place(problem, solver=solver, seed=seed, keep_decisions=False)
                for seed, problem in enumerate(problems)
            ]
            cells.append(", ".join(format_means(runs, "acceptance", "revenue_share", "mean_r2c")))
        print_row(scenario, *cells)


TABLES = {
    "guard": print_guard_table,
    "moves": print_migration_table,
    "crowded": print_small_substrate_table,
    "shipped": print_scenario_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", choices=[*TABLES, []], metavar="TABLE")
    parser.add_argument("--folder", dest="directory", type=Path)
    args = parser.parse_args()
    for table in args.tables or TABLES:
        TABLES[table](args.directory)


if __name__ == "__main__":
    main()
