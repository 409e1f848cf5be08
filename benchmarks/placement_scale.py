"""Measure how `search` scales with the substrate, the request and the trace. Each case has its own process.

python benchmarks/placement_scale.py [--million]
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import plain
from instances import format_solver_time, generate_instance
from measurement import get_peak_megabytes, print_header, print_row

import slicewave as sw

MAX_PLAIN_NODES = 1000  # beyond this, the plain solver's dense matrix takes gigabytes


def format_peak_memory():
    return f"{get_peak_megabytes()} MB"


def generate_waxman_instance(node_count, function_count, request_count):
    """Return the wx100 scenario on a graph of another size with the same mean degree, about 10."""
    changes = {
        "topology.waxman": {"nodes": node_count, "alpha": 0.2, "beta": min(70 / node_count, 1)},
        "requests.mean_gap": 2500 / node_count,
    }
    if function_count:
        changes |= {
            "requests.size": function_count,
            "requests.link_probability": 0.08,
            "requests.bandwidth": [1, 10],
        }
    return generate_instance("wx100", 0, request_count, changes)


def format_metrics(run):
    return f"{run.acceptance:.3f}", f"{run.r2c:.3f}", format_solver_time([run]), format_peak_memory()


def measure_large_substrate(node_count, function_count):
    topology, trace = generate_waxman_instance(node_count, function_count, 40 if function_count else 300)
    sw.place(topology, trace[:3])  # loads the kernels
    cells = format_metrics(sw.place(topology, trace))
    plain_time = ""
    if node_count <= MAX_PLAIN_NODES:
        plain_time = f"{plain.measure_seconds_per_request(topology, trace[:10]) * 1e3:.1f} ms"
    return f"{node_count:,} nodes, {function_count or '2 to 10'} functions", *cells, plain_time


def measure_long_trace(request_count):
    run = sw.place("bteurope", count=request_count, solver="monte-carlo")
    return f"{request_count:,} requests, monte-carlo", *format_metrics(run), ""


def measure_time_limit(node_count, time_limit_seconds=0.5):
    """Time the slowest of ten requests with so many links that they cannot all be embedded on one hop."""
    topology, trace = generate_waxman_instance(node_count, None, 30)
    requests = sorted(trace, key=lambda request: len(request.links))[-20::2]
    settings = {"time_limit": time_limit_seconds}
    runs = [sw.place(topology, [request], solver="exact", settings=settings) for request in requests]
    max_time = f"at most {max(run.solver_cpu_seconds for run in runs):.2f} s"
    name = f"{node_count:,} nodes, `exact --time-limit {time_limit_seconds}`"
    return name, "", "", max_time, format_peak_memory(), ""


def measure_failures(slice_count=4000, event_count=800):
    """Time a run in which links fail and recover under many running slices, and one without events."""
    topology, trace = generate_waxman_instance(1000, None, slice_count)
    topology = topology.with_capacities(cpu=10**6, bandwidth=10**6, overwrite=True)
    trace = [replace(request, lifetime=None) for request in trace]
    first_event_time = trace[-1].arrival + 1
    events = [
        sw.Event(first_event_time + index, action, link=link.id)
        for index, link in enumerate(topology.links[: event_count // 2])
        for action in ("fail", "recover")
    ]
    sw.place(topology, trace, solver="monte-carlo", events=events)  # loads the kernels
    baseline = sw.place(topology, trace, solver="monte-carlo")
    run = sw.place(topology, trace, solver="monte-carlo", events=events)
    moved_count = sum(len(event["moved"]) for event in run.events)
    name = f"{event_count} events on {slice_count:,} slices, {moved_count:,} affected"
    times = f"{run.cpu_seconds:.1f} s in total; {baseline.cpu_seconds:.1f} s without events"
    return name, "", "", times, format_peak_memory(), ""


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # otherwise idle threads add to the plain solver's CPU time
    cases = [
        (measure_large_substrate, node_count, function_count)
        for function_count in (None, 50)
        for node_count in (1000, 10_000)
    ]
    cases += [(measure_long_trace, 10**4), (measure_long_trace, 10**6 if "--million" in sys.argv else 10**5)]
    cases += [(measure_time_limit, node_count) for node_count in (24, 100, 500, 5000)]
    cases += [(measure_failures,)]
    print_header("Case", "acceptance", "r2c", "Per request", "Peak memory", "Plain solver")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for function, *arguments in cases:
            print_row(*pool.submit(function, *arguments).result())


if __name__ == "__main__":
    main()
