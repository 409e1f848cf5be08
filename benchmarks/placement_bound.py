"""Compare `search` with the upper bounds on revenue, and measure the CPU time of the bounds.

python benchmarks/placement_bound.py [DIRECTORY] [--long REQUESTS]

Without a directory of instances, it generates traces at several loads. `--long` adds the bounds alone for
one long trace.
"""

import argparse
import time
from pathlib import Path

from instances import generate_instance, read_instances
from measurement import print_header, print_row

import slicewave as sw
from slicewave.api.placement import placement_problem
from slicewave.placement.requests import compute_revenue

REQUEST_COUNT = 1000
OVERLOADED_GEANT = {"requests.mean_gap": 15}
# name -> an argument of `generate_instance`, and the changes to it
GENERATED_TRACES = {
    "geant, 4 times the load": ("geant", OVERLOADED_GEANT),
    "wx100-busy, 4 times the load": ("wx100", {"requests.mean_gap": 1.5}),
    "bteurope, 5 times the load": ("bteurope", {"requests.mean_gap": 0.2, "requests.arrivals": "poisson"}),
    "5g": ("5g", {}),
}


def measure_bounds(topology, trace):
    """Return the bounds of `trace`, and their CPU seconds."""
    trace_bound = placement_problem(topology, trace).create_trace_bound()
    start_seconds = time.process_time()
    for request in trace:
        trace_bound.add_request(request)
    return trace_bound.compute_bounds(), time.process_time() - start_seconds


def print_comparison(name, topology, trace):
    run = sw.place(topology, trace, keep_decisions=False)
    bounds, seconds = measure_bounds(topology, trace)
    offered_revenue = sum(map(compute_revenue, trace))
    has_share = bounds.revenue_share is not None
    print_row(
        name,
        f"{len(trace):,}",
        f"{run.revenue / offered_revenue:.3f} / {bounds.revenue / offered_revenue:.3f}",
        f"{1 - run.revenue / bounds.revenue:.1%}",
        f"{run.revenue_share:.3f} / {bounds.revenue_share:.3f}" if has_share else "",
        f"{1 - run.revenue_share / bounds.revenue_share:z.1%}" if has_share else "",
        f"{seconds:.1f} s",
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--long", type=int, metavar="REQUESTS")
    arguments = parser.parse_args()
    measure_bounds(*generate_instance("geant", 0, 100, OVERLOADED_GEANT))  # loads the compiled code
    print_header(
        "Trace",
        "Requests",
        "Revenue / bound, as fractions of the offered",
        "Gap",
        "`revenue_share` / bound",
        "Gap",
        "Time of the bounds",
    )
    if arguments.directory:
        for instance in read_instances(arguments.directory):
            print_comparison(*instance)
    else:
        for name, (scenario, changes) in GENERATED_TRACES.items():
            print_comparison(name, *generate_instance(scenario, 0, REQUEST_COUNT, changes))
    if arguments.long:
        topology, trace = generate_instance("geant", 0, arguments.long, OVERLOADED_GEANT)
        bounds, seconds = measure_bounds(topology, trace)
        fraction = bounds.revenue / sum(map(compute_revenue, trace))
        print(f"\n{len(trace):,} requests: {fraction:.3f} and {bounds.revenue_share:.3f} in {seconds:.1f} s")


if __name__ == "__main__":
    main()
