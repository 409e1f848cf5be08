"""Measure the quality and speed of the grooming solvers, and print Markdown tables.

python benchmarks/grooming.py online|planner|rwa [DIRECTORY] [--only TEXT] [--effort X] [--seeds N]
python benchmarks/grooming.py large|days|limits

DIRECTORY holds instances in any of these forms; without it, the shipped scenarios are used:
- a day of the ADMIRE+ authors' traffic as a .csv file, for the network of `admire9`;
- an instance of Min-RWA set W as a .json file, such as NSF.1.json;
- a subdirectory with topology.json and flows.csv, as `slicewave groom --out` saves it.
`rwa` uses the instances whose flows each fill a wavelength, and `online` and `planner` use the others.
Times are CPU seconds, excluding compilation.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import networkx as nx
import numpy as np
from grooming_plain import run_min_wl
from measurement import get_peak_megabytes, measure_cpu_seconds, print_header, print_row

import slicewave as sw
from slicewave.grooming.analysis.replay import replay_traffic
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.spectrum import clear_spectrum
from slicewave.grooming.online import MinWl, Weights
from slicewave.grooming.online.batches import groom_flows

PAPER_RULES = {"one_way": True, "max_stretch": "none", "split": False}
SET_W_WAVELENGTHS = {"brasil": 48, "eon": 22, "finland": 46, "nsf.1": 22}  # the best known
OBJECTIVES = ("wavelength-links", "lightpaths", "latency")
ONLINE_SOLVERS = ("min-wl", "min-lp", "min-th", "short-hops")

groom_with_paper_rules = partial(sw.groom, **PAPER_RULES)


def read_set_w_instance(path):
    """Return the topology and flows of a file from the authors' repository, in which a missing key is 0."""
    data = json.loads(path.read_text())
    nodes = tuple(sw.Node(str(index)) for index in range(data["graph"]["nodeNum"]))
    links = tuple(
        sw.Link(str(index), str(edge.get("source", 0)), str(edge.get("target", 0)))
        for index, edge in enumerate(data["graph"]["edges"])
    )
    ids, sources, targets = (
        tuple(str(demand.get(key, 0)) for demand in data["traffics"]) for key in ("ID", "src", "dst")
    )
    topology = sw.Topology(nodes, links, path.stem, SET_W_WAVELENGTHS[path.stem.lower()], 10)
    return topology, sw.Flows(ids, sources, targets, np.full((len(ids), 1), 10.0))


def find_instances(directory):
    """Return the arguments of `grooming_problem` for each instance in `directory`, by name."""
    inputs_by_name = {}
    for path in sorted(directory.iterdir()):
        if (path / "flows.csv").is_file():
            inputs_by_name[path.name] = (path / "topology.json", path / "flows.csv")
        elif path.stem.lower() in SET_W_WAVELENGTHS:
            inputs_by_name[path.stem] = read_set_w_instance(path)
        elif path.suffix == ".csv" and "band0" in path.read_text()[:100]:
            inputs_by_name[path.stem] = ("admire9", path)
    return inputs_by_name


def load_instances(args, is_rwa=False):
    """Yield the name, the topology and the flows of each selected instance."""
    inputs_by_name = find_instances(args.directory) if args.directory else {}
    for name, inputs in (inputs_by_name or {"admire9": ["admire9"], "geant": ["geant"]}).items():
        problem = sw.grooming_problem(*inputs, **PAPER_RULES)
        has_full_wavelength_flows = (problem.flows.gbps == problem.topology.wavelength_gbps).all()
        if args.only in name and has_full_wavelength_flows == is_rwa:
            yield name, problem.topology, problem.flows


def measure_median_seconds(function, *arguments):
    return median(measure_cpu_seconds(partial(function, *arguments), 5))


def run_compiled_loop(problem, state, weights, arcs):
    clear_spectrum(state.network, state.spectrum)
    flow_range = (0, len(problem))
    groom_flows(
        state.network,
        state.spectrum,
        state.search,
        problem.demands,
        flow_range,
        weights,
        ZERO_COEFFICIENTS,
        arcs,
    )


def route_flows_individually(problem):
    state = sw.GroomingState.from_problem(problem)
    solver = MinWl()
    for flow in problem:
        if route := solver.route(state, flow):
            state.add(flow, route)


def format_wavelength_links(result):
    if result.blocked:
        return f"{result.wavelength_links} ({len(result.blocked)} blocked)"
    return str(result.wavelength_links)


def format_speedup(seconds, plain_seconds, flow_count):
    """Return the microseconds per flow to two significant digits, with the speedup over the plain solver."""
    microseconds = float(f"{seconds / flow_count * 1e6:.2g}")
    return f"{microseconds:g} ({plain_seconds / seconds:.0f}×)"


def format_range(values):
    return f"{min(values):g}" if min(values) == max(values) else f"{min(values):g} to {max(values):g}"


def print_online_table(args):
    print_header(
        "instance",
        *ONLINE_SOLVERS,
        "NetworkX, µs per flow",
        "compiled loop",
        "`route_all`",
        "`route` and `add`",
    )
    for name, topology, flows in load_instances(args):
        results = [groom_with_paper_rules(topology, flows, solver, bound="none") for solver in ONLINE_SOLVERS]
        problem = sw.grooming_problem(topology, flows, **PAPER_RULES)
        state = sw.GroomingState.from_problem(problem)
        arcs = np.empty(len(flows) * len(topology.nodes), np.int64)
        plain_seconds = measure_median_seconds(run_min_wl, topology.to_networkx(), flows)
        timings = (
            measure_median_seconds(run_compiled_loop, problem, state, Weights().array(), arcs),
            measure_median_seconds(MinWl().route_all, problem),
            measure_median_seconds(route_flows_individually, problem),
        )
        print_row(
            name,
            *map(format_wavelength_links, results),
            f"{plain_seconds / len(flows) * 1e6:.0f}",
            *(format_speedup(seconds, plain_seconds, len(flows)) for seconds in timings),
        )


def plan_each_seed(args, topology, flows, **settings):
    return [
        groom_with_paper_rules(topology, flows, seed=seed, effort=args.effort, **settings)
        for seed in range(args.seeds)
    ]


def print_planner_table(args):
    objective_titles = [title for objective in OBJECTIVES for title in (objective, "bound")]
    print_header("instance", *objective_titles, "blocked", "seconds")
    for name, topology, flows in load_instances(args):
        cells = []
        all_results = []
        for objective in OBJECTIVES:
            results = plan_each_seed(args, topology, flows, objective=objective)
            cells += [format_range([result.value for result in results]), f"{results[0].bound:g}"]
            all_results += results
        print_row(
            name,
            *cells,
            format_range([len(result.blocked) for result in all_results]),
            f"{median(result.cpu_seconds for result in all_results):.1f}",
        )


def print_rwa_table(args):
    print_header(
        "instance",
        "flows",
        "wavelengths",
        "`min-wl` blocks",
        "`planner` blocks",
        "wavelength-links",
        "bound",
        "seconds",
    )
    for name, topology, flows in load_instances(args, is_rwa=True):
        results = plan_each_seed(args, topology, flows, max_chain=1)
        baseline = groom_with_paper_rules(topology, flows, "min-wl", max_chain=1, bound="none")
        print_row(
            name,
            len(flows),
            topology.wavelengths,
            len(baseline.blocked),
            format_range([len(result.blocked) for result in results]),
            format_range([result.wavelength_links for result in results]),
            f"{results[0].bound:g}",
            f"{median(result.cpu_seconds for result in results):.1f}",
        )


def print_scale_table(args):
    """Plan for 100 nodes, 80 wavelengths, 10,000 flows and 24 periods."""
    print_header(
        "Gbps", "`min-wl`", "`short-hops`", "`planner`", "bound", "blocked", "total seconds", "peak MB"
    )
    for gbps in (10, 100):
        topology = sw.read_topology("gabriel/100/1").with_capacities(wavelengths=80, wavelength_gbps=gbps)
        flows = sw.Tidal(flows=10_000).generate(topology)
        baselines = [
            groom_with_paper_rules(topology, flows, solver, bound="none")
            for solver in ("min-wl", "short-hops")
        ]
        start = time.process_time()
        planner_result = groom_with_paper_rules(topology, flows, effort=args.effort)
        results = [*baselines, planner_result]
        print_row(
            gbps,
            *(result.wavelength_links for result in results),
            f"{planner_result.bound:g}",
            " / ".join(str(len(result.blocked)) for result in results),
            f"{time.process_time() - start:.1f}",
            get_peak_megabytes(),
        )


def print_robustness_table(args):
    """Plan for a few days, and replay twenty others. Each demand varies by 20% around the scenario's."""
    problem = sw.grooming_problem("admire9")
    base_flows = problem.flows
    rng = np.random.default_rng(0)
    days = [
        replace(base_flows, gbps=base_flows.gbps * rng.lognormal(0, 0.2, (len(base_flows), 1)))
        for _ in range(27)
    ]
    print_header("days planned", "headroom", "wavelength-links", "lightpaths overloaded", "traffic lost")
    for day_count, headroom in ((1, 0), (1, 0.1), (7, 0), (7, 0.1)):
        result = groom_with_paper_rules(
            problem.topology, days[:day_count], headroom=headroom, effort=args.effort
        )
        replays = [replay_traffic(result.problem, result.plan, result.measures, day) for day in days[7:]]
        overloaded_fraction = np.mean([len(replay.overloads) for replay in replays]) / len(result.lightpaths)
        lost_fraction = np.mean([replay.lost_gbps / replay.offered_gbps for replay in replays])
        print_row(
            day_count, headroom, result.wavelength_links, f"{overloaded_fraction:.1%}", f"{lost_fraction:.3%}"
        )


def print_limits_table(args):
    """Measure a time limit and a reach limit on the topologies that are their worst cases."""
    print_header("job", "total seconds", "peak MB")
    complete = sw.read_topology(nx.complete_graph(300)).with_capacities(wavelengths=8, wavelength_gbps=10)
    line = sw.read_topology(nx.path_graph(1_000)).with_capacities(
        wavelengths=96, wavelength_gbps=100, length_km=10
    )
    for name, topology, settings in (
        ("a complete graph of 300 nodes, `--time-limit 0.5 --bound none`", complete, {"time_limit": 0.5}),
        ("1,000 nodes in a line, `min-wl`", line, {"solver": "min-wl"}),
        ("the same with `--reach-km 2000`", line, {"solver": "min-wl", "reach_km": 2_000}),
    ):
        flows = sw.Tidal(flows=200, periods=4).generate(topology)
        seconds = measure_median_seconds(
            partial(groom_with_paper_rules, topology, flows, bound="none", **settings)
        )
        print_row(name, f"{seconds:.2f}", get_peak_megabytes())


TABLES = {
    "online": print_online_table,
    "planner": print_planner_table,
    "rwa": print_rwa_table,
    "large": print_scale_table,
    "days": print_robustness_table,
    "limits": print_limits_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--only", default="", help="only instances whose name contains this")
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    groom_with_paper_rules("admire9", effort=0)  # compiles the kernels
    TABLES[args.table](args)


if __name__ == "__main__":
    main()
