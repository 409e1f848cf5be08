"""Compare `admire-plus` with `tuned-weights`, `min-wl` and a plain NetworkX minWL, on seen and unseen days.

python benchmarks/admire.py DIRECTORY --models DIR [--seeds N]

DIRECTORY has admire9/ and admire9-days-*/, each with topology.json and flows.csv, and geant23/topology.json.
Models are saved in DIR, so that an interrupted run resumes. Values in brackets are blocked flows.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from grooming_plain import run_min_wl
from measurement import measure_cpu_seconds, print_header, print_row

import slicewave as sw
from slicewave.api.grooming import SOLVERS

PAPER_RULES = {"one_way": True, "max_stretch": "none", "split": False}
METRIC_BY_OBJECTIVE = {"wavelength-links": "wavelength_links", "latency": "mean_latency_us"}
TRAINING_DAY_COUNT = 64
FIRST_UNSEEN_DAY = 1_000  # the index of a generated day
EVALUATED_TRAINING_DAYS = 4


class TrainingCase(NamedTuple):
    name: str
    topology: sw.Topology
    training_days: list[sw.Flows]
    unseen_days: list[sw.Flows]
    episode_count: int


def load_cases(directory, seed):
    admire9 = sw.read_topology(directory / "admire9" / "topology.json")
    geant = sw.read_topology(directory / "geant23" / "topology.json")
    measured_days = [sw.read_flows(day / "flows.csv") for day in sorted(directory.glob("admire9*"))]
    yield TrainingCase("9 nodes, a measured day", admire9, measured_days[:1], measured_days[1:], 640)
    for name, topology, unseen_count, episode_count in (
        ("9 nodes", admire9, 32, 1280),
        ("GEANT", geant, 12, 256),
    ):
        training_days = [sw.Tidal().generate(topology, seed, day) for day in range(TRAINING_DAY_COUNT)]
        unseen_days = [
            sw.Tidal().generate(topology, seed, FIRST_UNSEEN_DAY + day) for day in range(unseen_count)
        ]
        label = f"{name}, {TRAINING_DAY_COUNT} generated days"
        yield TrainingCase(label, topology, training_days, unseen_days, episode_count)


def measure_microseconds_per_flow(function, flows):
    """Return the minimum of five runs."""
    return 1e6 * min(measure_cpu_seconds(function, 5)) / len(flows)


def evaluate_case(case, objective, seed, model_directory):
    """Return each solver's value and blocked flows on seen and unseen days, and the three timings."""
    solvers = {}
    training_seconds = {}
    for agent, episode_count in (("admire-plus", case.episode_count), ("tuned-weights", None)):
        out = model_directory / f"{case.name}, {objective}, {agent}, {seed}"
        options = {"objective": objective, "seed": seed, "count": episode_count, "settings": PAPER_RULES}
        training = sw.train(agent, case.topology, case.training_days, out=out, resume=True, **options)
        training_seconds[agent] = training.cpu_seconds
        solvers[agent] = SOLVERS.build_solver(agent, {"model": out})

    results = []
    day_sets = (case.training_days[:EVALUATED_TRAINING_DAYS], case.unseen_days)
    for solver, days in product([*solvers.values(), "min-wl"], day_sets):
        plans = [sw.groom(case.topology, day, solver, **PAPER_RULES) for day in days]
        scores = [(getattr(plan, METRIC_BY_OBJECTIVE[objective]), len(plan.blocked)) for plan in plans]
        results.append(np.mean(scores, axis=0))

    flows = case.training_days[0]
    problem = sw.grooming_problem(case.topology, flows, **PAPER_RULES)
    graph = case.topology.to_networkx()
    agent_microseconds = measure_microseconds_per_flow(
        lambda: solvers["admire-plus"].route_all(problem), flows
    )
    plain_microseconds = measure_microseconds_per_flow(lambda: run_min_wl(graph, flows), flows)
    return results, (training_seconds["admire-plus"], agent_microseconds, plain_microseconds)


def format_result(value, blocked_count):
    return f"{value:.1f} ({blocked_count:.2f})" if blocked_count else f"{value:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    solver_titles = [
        title
        for name in ("admire-plus", "tuned-weights", "min-wl")
        for title in (f"`{name}`, seen", "unseen")
    ]
    print_header("Traffic", "Objective", *solver_titles, "Training, s", "Per flow, µs", "Plain, µs")
    case_groups = zip(*(load_cases(args.directory, seed) for seed in range(args.seeds)), strict=True)
    for case_by_seed, objective in product(case_groups, METRIC_BY_OBJECTIVE):
        runs = [evaluate_case(case, objective, seed, args.models) for seed, case in enumerate(case_by_seed)]
        results, timings = zip(*runs, strict=True)
        print_row(
            case_by_seed[0].name,
            objective,
            *(format_result(value, blocked_count) for value, blocked_count in np.mean(results, axis=0)),
            *(f"{timing:.0f}" for timing in np.mean(timings, axis=0)),
        )


if __name__ == "__main__":
    main()
