"""Plot quality against CPU time for every placement solver.

python benchmarks/placement_frontier.py docs/figures/placement-frontier.svg

The measurements are cached as JSON next to the figure, so that an interrupted run resumes.
"""

import json
import sys
from pathlib import Path
from statistics import mean

import plain
from instances import generate_instance

import slicewave as sw
from slicewave.report.chart import Chart, render_chart

SCENARIOS = ("bteurope", "wx100-busy")
REQUEST_COUNT = 500
SEEDS = (0, 1)
SETTINGS_BY_SOLVER = {
    "search": [{"effort": effort} for effort in (0.03, 0.1, 0.3, 1, 4)],
    "priced-search": [{}],
    "nrpa": [{"rollouts": rollouts} for rollouts in (9, 49, 400)],
    "mcts": [{"rollouts": rollouts} for rollouts in (10, 60, 400)],
    "monte-carlo": [{"rollouts": rollouts} for rollouts in (8, 100, 1000)],
    "grc": [{}],
    "dqmc-graph": [{"frozen": True}],
    "dqmc": [{}],
    "exact": [{"nodes": 0, "branches": 50_000}],
}
MARKERS = "oPs^vDXp*"
COLOURS = ["#0072B2", "#56B4E9", "#D55E00", "#009E73", "#777777", "#E69F00", "#CC79A7", "#882255", "#000000"]
DQMC_WARMUP_REQUESTS = 5000  # `dqmc` starts untrained, and learns from these before it is measured


def measure_solver(scenario, solver, settings):
    """Return the mean R2C, counting rejections as 0, and the CPU milliseconds per request."""
    warmup = DQMC_WARMUP_REQUESTS if solver == "dqmc" else 0
    r2c_values = []
    timings = []
    for seed in SEEDS:
        topology, trace = generate_instance(scenario, seed, warmup + REQUEST_COUNT)
        if solver == "plain":
            r2c_values.append(0)
            timings.append(plain.measure_seconds_per_request(topology, trace[:200]))
            continue
        sw.place(topology, trace[:200], solver=solver, settings=settings)  # lets JAX compile
        run = sw.place(topology, trace, solver=solver, settings=settings, warmup=warmup, keep_decisions=False)
        r2c_values.append(run.mean_r2c)
        timings.append(run.solver_cpu_seconds / len(trace))
    return mean(r2c_values), 1000 * mean(timings)


def draw_frontier(figure, results):
    for axes, scenario in zip(figure.subplots(1, 2, sharex=True), SCENARIOS, strict=True):
        for solver, marker, colour in zip(SETTINGS_BY_SOLVER, MARKERS, COLOURS, strict=True):
            r2c, milliseconds = zip(*results[f"{scenario} {solver}"], strict=True)
            axes.plot(milliseconds, r2c, marker=marker, color=colour, linewidth=1, markersize=5, label=solver)
        _, plain_milliseconds = results[f"{scenario} plain"][0]
        axes.axvline(plain_milliseconds, color="#999999", linestyle=":", label="plain solver's time")
        axes.set(xscale="log", title=scenario, xlabel="CPU time per request (ms)", ylabel="mean R2C")
        axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)


def main():
    figure_path = Path(sys.argv[1])
    cache_path = figure_path.with_suffix(".json")
    results = json.loads(cache_path.read_text()) if cache_path.exists() else {}
    for scenario in SCENARIOS:
        for solver, variants in (SETTINGS_BY_SOLVER | {"plain": [{}]}).items():
            key = f"{scenario} {solver}"
            if key not in results:
                results[key] = [measure_solver(scenario, solver, settings) for settings in variants]
                cache_path.write_text(json.dumps(results))
    file_format = figure_path.suffix.removeprefix(".")
    chart = Chart(figure_path.stem, "", lambda figure: draw_frontier(figure, results), 3.8)
    figure_path.write_bytes(render_chart(chart, [file_format])[file_format])


if __name__ == "__main__":
    main()
