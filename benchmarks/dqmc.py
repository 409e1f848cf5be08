"""Compare the DQMC agents with `search` and the plain solver, on networks outside the training curriculum.

python benchmarks/dqmc.py [DIRECTORY] [--seeds N]

Each subdirectory of DIRECTORY with a substrate.json and a requests.jsonl is measured too. Times are CPU
times, excluding loading and compilation.
"""

import argparse
from pathlib import Path
from statistics import median

import numpy as np
from measurement import print_header, print_row
from plain import measure_seconds_per_request

import slicewave as sw

SOLVERS = {
    "`dqmc-graph`, frozen": ("dqmc-graph", {"frozen": True}),
    "`dqmc-graph`, learning": ("dqmc-graph", {}),
    "beam of width 1": ("search", {"effort": 1e-6}),
    "`search`": ("search", {}),
}


def generate_problems(seed):
    """Return the problems for one seed, by name."""
    busy_wx100 = sw.placement_problem("wx100", seed=seed, changes={"requests.mean_gap": 6.25})
    brain = sw.read_topology("sndlib/brain").with_capacities(cpu=(50, 100), bandwidth=(50, 100), seed=seed)
    return {
        "bteurope": sw.placement_problem("bteurope", seed=seed),
        "wx100, four times the arrival rate": busy_wx100,
        "brain": sw.placement_problem(brain, busy_wx100.requests.model_copy(update={"mean_gap": 62.5})),
    }


def compare_solvers(name, problem_by_seed, solvers=SOLVERS):
    first_problem = problem_by_seed[0]
    trace = list(first_problem.trace(0, 300))
    plain_seconds = median(measure_seconds_per_request(first_problem.topology, trace) for _ in range(3))
    print(f"\n{name}, where the plain solver takes {1000 * plain_seconds:.2f} ms\n")
    print_header("Solver", "Acceptance", "`mean_r2c`", "`lifetime_r2c`", "N", "ms per request")
    for label, (solver, settings) in solvers.items():
        options = {"solver": solver, "settings": settings, "keep_decisions": False}
        sw.place(first_problem, count=50, **options)  # loads and compiles
        rows = []
        for seed, problem in enumerate(problem_by_seed):
            run = sw.place(problem, seed=seed, **options)
            mean_rollouts = np.mean(run.history.get("rollouts", np.nan))
            milliseconds = 1000 * run.solver_cpu_seconds / run.requests
            rows.append([run.acceptance, run.mean_r2c, run.lifetime_r2c, mean_rollouts, milliseconds])
        print_row(label, *(f"{mean:.3f}" for mean in np.mean(rows, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    seeds = range(args.seeds)

    changes = {"requests.count": 10_000}  # `dqmc` starts untrained, and needs many rollouts at first
    long_problems = [sw.placement_problem("bteurope", seed=seed, changes=changes) for seed in seeds]
    compare_solvers("bteurope, 10,000 requests", long_problems, {"`dqmc`": ("dqmc", {})})

    problems_by_seed = [generate_problems(seed) for seed in seeds]
    for name in problems_by_seed[0]:
        compare_solvers(name, [problems[name] for problems in problems_by_seed])

    if args.directory:
        for path in sorted(args.directory.glob("*/substrate.json")):
            requests = list(sw.read_requests(path.with_name("requests.jsonl")))
            compare_solvers(path.parent.name, [sw.placement_problem(path, requests)] * args.seeds)


if __name__ == "__main__":
    main()
