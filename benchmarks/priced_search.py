"""Compare the `revenue_share` of `priced-search` and `search`, paired by seed, on held-out networks.

python benchmarks/priced_search.py [--seeds N] [--substrates DIRECTORY] [--model PATH]

With DIRECTORY, the Virne workload also runs on its geant40/substrate.json.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev

from instances import generate_instance
from measurement import print_header, print_row
from scipy import stats

import slicewave as sw
from slicewave.learning.priced.solver import PricedSettings

CASES = {
    "Geant2012, a request every 31": ("geant", {"requests.mean_gap": 31.25}),
    "wx100, every 3.1": ("wx100", {"requests.mean_gap": 3.125}),
    "bteurope, every 0.125": ("bteurope", {"requests.mean_gap": 0.125, "requests.count": 600}),
    "wx100, every 25 (light)": ("wx100", {"requests.count": 300}),
    "bteurope, every 1 (light)": ("bteurope", {"requests.count": 300}),
}


def format_gain(runs, baseline_runs):
    """Return the mean relative gain with its 95% confidence interval, and the ratio of CPU times."""
    gains = [
        run.revenue_share / baseline.revenue_share - 1
        for run, baseline in zip(runs, baseline_runs, strict=True)
    ]
    margin = stats.t.ppf(0.975, len(gains) - 1) * stdev(gains) / len(gains) ** 0.5
    seconds = sum(run.solver_cpu_seconds for run in runs)
    baseline_seconds = sum(run.solver_cpu_seconds for run in baseline_runs)
    return f"{mean(gains):+.1%} ± {margin:.1%} ({seconds / baseline_seconds:.1f}×)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--substrates", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    cases = CASES
    if args.substrates:
        source = str(args.substrates.resolve() / "geant40" / "substrate.json")
        cases = {"geant40, every 62.5": ("geant", {"topology": {"source": source}})} | CASES
    solvers = [
        ("search", {}),
        ("priced-search", {"model": args.model}),
        ("priced-search", {"prices": "convex"}),
        ("search", {"effort": PricedSettings().effort}),
    ]
    print_header(
        "Network and load", "`search`", "Learned prices", "Convex prices", "`search` at their effort"
    )
    for name, (scenario, changes) in cases.items():
        runs_by_solver = [[] for _ in solvers]
        for seed in range(args.seeds):
            topology, trace = generate_instance(scenario, seed, None, changes)
            for runs, (solver, settings) in zip(runs_by_solver, solvers, strict=True):
                runs.append(sw.place(topology, trace, solver=solver, settings=settings, keep_decisions=False))
        baseline_runs, *other_runs = runs_by_solver
        baseline_share = f"{mean(run.revenue_share for run in baseline_runs):.3f}"
        print_row(name, baseline_share, *(format_gain(runs, baseline_runs) for runs in other_runs))


if __name__ == "__main__":
    main()
