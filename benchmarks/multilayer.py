"""Compare the default solver of slices on lightpaths with the two-stage solvers, side by side.

A two-stage solver is `search` on the fibre graph, followed by a flow solver for each virtual link. The table
has the one that rejects the fewest requests. Times are CPU times of a whole run, verification included.

python benchmarks/multilayer.py [DIRECTORY] [--requests 5000] [--seed 0] [--flow-solvers NAME ...]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from measurement import get_peak_megabytes, print_header, print_row
from multilayer_instances import MIXES, Mix, generate_instance, read_instances

import slicewave as sw

FLOW_SOLVERS = ("short-hops", "min-lp", "min-wl", "min-th")
LARGE_MIX = Mix(200, load=0.7, wavelength_count=40)
KERNEL_LOADING_REQUESTS = 1000  # enough for a rejection, whose explanation has kernels of its own


def run_solver(topology, requests, flow_solver):
    """Return the number of rejected requests, and the CPU milliseconds per request."""
    options = {"transport": "lightpaths", "flow_solver": flow_solver, "keep_decisions": False}
    sw.place(topology, requests[:KERNEL_LOADING_REQUESTS], **options)
    run = sw.place(topology, requests, **options)
    return run.requests - run.accepted, 1e3 * run.cpu_seconds / run.requests


def compare_solvers(name, topology, requests, flow_solvers):
    """Return the cells of one row."""
    rejected_count, milliseconds = run_solver(topology, requests, None)
    peak_megabytes = get_peak_megabytes()
    baselines = {flow_solver: run_solver(topology, requests, flow_solver) for flow_solver in flow_solvers}
    best_name = min(baselines, key=baselines.get)
    baseline_count, baseline_milliseconds = baselines[best_name]
    return (
        name,
        len(topology.nodes),
        f"{len(requests):,}",
        f"{baseline_count:,} (`{best_name}`)",
        f"{rejected_count:,}",
        f"{rejected_count / baseline_count:.2f}" if baseline_count else "",
        f"{baseline_milliseconds:.2f} ms",
        f"{milliseconds:.2f} ms",
        f"{peak_megabytes} MB",
    )


def generate_instances(seed, request_count):
    """Yield the name, topology and requests of each generated instance."""
    for name, mix in MIXES.items():
        yield name, *generate_instance(mix, seed, request_count)
    # A large network takes longer to fill.
    yield "random", *generate_instance(LARGE_MIX, seed, 2 * request_count)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path, nargs="?", help="has topology.json and requests.jsonl files")
    parser.add_argument("--requests", type=int, default=5000, help="of each generated instance")
    parser.add_argument("--seed", type=int, default=0, help="of the generated instances")
    parser.add_argument("--flow-solvers", nargs="+", default=FLOW_SOLVERS, help="of the two-stage solvers")
    arguments = parser.parse_args()
    if arguments.directory:
        instances = read_instances(arguments.directory)
    else:
        instances = generate_instances(arguments.seed, arguments.requests)
    print_header(
        "Instance",
        "Nodes",
        "Requests",
        "Rejected: best two-stage",
        "Default",
        "Ratio",
        "Per request: two-stage",
        "Default",
        "Peak memory",
    )
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:  # for the peak memory
        for instance in instances:
            print_row(*pool.submit(compare_solvers, *instance, arguments.flow_solvers).result())


if __name__ == "__main__":
    main()
