"""Measure planning and routing with signal quality, and print Markdown tables.

python benchmarks/physical.py cost|route [DIRECTORY] [--only TEXT]

`cost` plans each network with each library, and again with a typical reach in km for comparison. `route`
times the dynamic solvers on NSFNET. Without DIRECTORY, the networks are topohub's and the library is GNPy's
default. DIRECTORY holds the files of LIBRARIES, and a subdirectory per network with network.json and
flows.csv. Times are CPU seconds, excluding compilation.
"""

import argparse
import os
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

from design import build_sndlib_problems
from measurement import measure_cpu_seconds, print_header, print_row
from routing_cases import RoutingCase

import slicewave as sw
from slicewave.api.physical import apply_equipment, check_with_gnpy
from slicewave.grooming.dynamic.solvers import KspFf, Lookahead
from slicewave.physical.cache import CACHE_VARIABLE

LIBRARIES = {
    "Voyager": ("equipment/eqpt_config.json", "modes-voyager.csv"),
    "OpenROADM": ("equipment/eqpt_config_openroadm_ver5.json", "modes-openroadm.csv"),
}
SNDLIB_NETWORKS = ("nobel-germany", "nobel-eu", "germany50")
GRID = "flex:12.5:191.325"
SPAN_KM = 80
SPANS_PER_LINK = 3
TRACE_BATCHES = 5


def list_libraries(directory):
    """Return the options that give the equipment and the modes, by the name of the library."""
    if directory is None:
        return {"default": {"equipment": "default"}}
    return {
        name: {"equipment": directory / equipment, "modes": sw.read_modes(directory / modes)}
        for name, (equipment, modes) in LIBRARIES.items()
    }


def list_networks(directory):
    """Return the topology and the flows, by the name of the network."""
    if directory is None:
        problems = {name: build_sndlib_problems(name)[0] for name in SNDLIB_NETWORKS}
        return {name: (problem.topology, problem.flows) for name, problem in problems.items()}
    return {
        path.parent.name: (path, path.with_name("flows.csv"))
        for path in sorted(directory.glob("*/network.json"))
    }


def replace_equipment_by_reach(rules):
    """Return `rules` with a reach for each mode: what passes on 80 km spans with a ROADM every 240 km."""
    span_counts = range(1, SPANS_PER_LINK + 1)
    links = tuple(sw.Link(str(count), "a", "b", length_km=count * SPAN_KM) for count in span_counts)
    layer = apply_equipment(sw.Topology((sw.Node("a"), sw.Node("b")), links), rules)[0].physical_layer

    def is_feasible(mode, span_count):
        full_count, remainder = divmod(span_count, SPANS_PER_LINK)
        link_ids = [str(SPANS_PER_LINK)] * full_count + [str(remainder)] * bool(remainder)
        return layer.estimate_quality(link_ids, mode.name).margin_db >= 0

    modes = []
    for mode in rules.modes:
        span_count = 1
        while is_feasible(mode, span_count + 1):
            span_count += 1
        modes.append(mode.model_copy(update={"reach_km": span_count * SPAN_KM}))
    return rules.model_copy(update={"modes": tuple(modes), "equipment": None})


def time_call(function):
    """Return the result of `function` and its CPU seconds."""
    start = process_time()
    return function(), process_time() - start


def benchmark_cost(args):
    print_header(
        "Network, library",
        "Cost",
        "Bound",
        "Blocked",
        "Lowest margin (dB)",
        "Figures (s)",
        "Cached (s)",
        "Check (s)",
        "Search (s)",
        "Search by reach (s)",
        "Cost by reach",
        "Failing by reach",
    )
    for network_name, inputs in list_networks(args.directory).items():
        for library_name, options in list_libraries(args.directory).items():
            name = f"{network_name}, {library_name}"
            if args.only not in name:
                continue
            load_problem = partial(
                sw.grooming_problem, *inputs, wavelengths=380, grid=GRID, max_stretch="none"
            )
            _, figures_seconds = time_call(partial(load_problem, **options))
            problem, cached_seconds = time_call(partial(load_problem, **options))
            result = sw.groom(problem)
            _, check_seconds = time_call(partial(check_with_gnpy, result))
            by_reach = sw.groom(load_problem(rules=replace_equipment_by_reach(problem.rules)), bound="none")
            layer = problem.topology.physical_layer
            failing_count = sum(
                layer.estimate_quality(lightpath.links, lightpath.mode).margin_db < 0
                for lightpath in by_reach.lightpaths
            )
            seconds = (
                figures_seconds,
                cached_seconds,
                check_seconds,
                result.cpu_seconds,
                by_reach.cpu_seconds,
            )
            print_row(
                name,
                f"{result.cost:g}",
                f"{result.bound or 0:.0f}",
                len(result.blocked),
                f"{min(quality.margin_db for quality in result.signal_quality):.3f}",
                *(f"{value:.1f}" for value in seconds),
                f"{by_reach.cost:g}",
                f"{failing_count} of {len(by_reach.lightpaths)}",
            )


def benchmark_route(args):
    """Time the `nsfnet` scenario with each library's modes, with and without regeneration."""
    print_header("Library, solver, route", "Blocking", "Decided a second", "By reach", "Whole run")
    for library_name, options in list_libraries(args.directory).items():
        for max_chain, solver in product((1, 4), (KspFf(), Lookahead())):
            name = f"{library_name}, {type(solver).__name__}, max_chain={max_chain}"
            if args.only not in name:
                continue
            problem = sw.routing_problem("nsfnet", grid=GRID, max_chain=max_chain, **options)
            case = RoutingCase(problem.topology, problem.rules, problem.traffic)
            reach_case = case._replace(rules=replace_equipment_by_reach(problem.rules))
            trace = case.generate_trace(0, TRACE_BATCHES)
            flow_count = sum(len(demands.source) for demands, *_ in trace)
            blocking = case.measure_blocking(solver, trace[:1])  # also compiles
            runs = [partial(variant.measure_blocking, solver, trace) for variant in (case, reach_case)]
            runs.append(partial(sw.route, problem, solver=solver, count=flow_count))
            rates = [flow_count / min(measure_cpu_seconds(run, 2)) for run in runs]
            print_row(name, f"{blocking:.2%}", *(f"{rate:,.0f}" for rate in rates))


BENCHMARKS = {"cost": benchmark_cost, "route": benchmark_route}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--only", default="", help="only the rows whose name contains this text")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ[CACHE_VARIABLE] = cache_directory
        BENCHMARKS[arguments.benchmark](arguments)
