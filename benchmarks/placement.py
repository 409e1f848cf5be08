"""Measure the quality and CPU time of placement solvers, side by side with the plain NetworkX solver.

python benchmarks/placement.py [DIRECTORY] [--solvers NAME...]

DIRECTORY holds Virne data sets, instances of Elkael et al., or saved runs. Without it, they are generated.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import plain
from instances import GENERATED_INSTANCES, generate_instance, read_instances
from measurement import print_header, print_row

import slicewave as sw

ROUND_COUNT = 5
PLAIN_REQUEST_COUNT = 300


def measure_instance(name, topology, trace, solvers, work_directory):
    """In each round, run the plain solver and each of `solvers`, from a file to a saved, verified result."""
    trace_path = work_directory / "trace.jsonl"
    sw.write_requests(trace, trace_path)
    options = {"out": work_directory / "run", "force": True, "keep_decisions": False}
    plain_timings = []
    runs_by_solver = {solver: [] for solver in solvers}
    for _ in range(ROUND_COUNT):
        plain_timings.append(plain.measure_seconds_per_request(topology, trace[:PLAIN_REQUEST_COUNT]))
        for solver, runs in runs_by_solver.items():
            runs.append(sw.place(topology, trace_path, solver=solver, **options))
    plain_seconds = median(plain_timings)
    for solver, runs in runs_by_solver.items():
        request_count = runs[0].requests
        solver_seconds = median(run.solver_cpu_seconds for run in runs) / request_count
        overhead_seconds = median(run.cpu_seconds - run.solver_cpu_seconds for run in runs) / request_count
        metrics = (runs[0].acceptance, runs[0].mean_r2c, runs[0].lifetime_r2c)
        timings = (solver_seconds, overhead_seconds)
        print_row(
            name,
            solver,
            *(f"{value:.3f}" if value else "" for value in metrics),
            *(f"{seconds * 1e6:.0f} µs ({seconds / plain_seconds:.3f})" for seconds in timings),
            f"{plain_seconds * 1e6:.0f} µs",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--solvers", nargs="+", default=["search", "grc", "monte-carlo"])
    args = parser.parse_args()
    if args.directory:
        instances = read_instances(args.directory)
    else:
        instances = ((name, *generate_instance(name, seed=0)) for name in GENERATED_INSTANCES)
    print_header(
        "Trace", "Solver", "acceptance", "mean_r2c", "lifetime_r2c", "Solver time", "Overhead", "Plain solver"
    )
    with tempfile.TemporaryDirectory() as work_directory:
        for name, topology, trace in instances:
            measure_instance(name, topology, trace, args.solvers, Path(work_directory))


if __name__ == "__main__":
    main()
