"""Measure the blocking probability and the speed of `route`.

python benchmarks/routing.py blocking|load|groomed|speed|scale [TOPOLOGY=ERLANG ...] [--flows N]

`blocking` and `load` run on NSFNET and on each given topology, with the rules of the `nsfnet` scenario.
`blocking` adds networks that `lookahead` was not trained on, each at the load where `ksp-ff` blocks 2%, with
a quarter of the flows.
"""

import argparse
from itertools import islice
from time import process_time

import gymnasium
from measurement import get_peak_megabytes, print_row
from routing_cases import (
    RoutingCase,
    build_dedicated_case,
    build_groomed_case,
    equip_topology,
    generate_backbone,
)

import slicewave as sw
import slicewave.environments
from slicewave.grooming.dynamic.solvers import KspFf, Lookahead, LookaheadSettings, MsclKsp
from slicewave.grooming.online import ShortHops
from slicewave.simulation.flow_decisions import list_flow_arrivals

HELD_OUT_NETWORKS = (
    "sndlib/janos-us",
    "sndlib/nobel-eu",
    "sndlib/germany50",
    "topozoo/Uunet",
    "gabriel/25/0",
)
# `ksp-lf` is left out: it is the mirror image of `ksp-ff`, and blocks the same flows on these networks.
BASELINES = (
    ("ksp-ff", {}),
    ("ff-ksp", {}),
    ("ksp-ef", {}),
    ("mscl-ksp", {}),
    ("mscl-ksp", {"k": 50, "order": "spectrum"}),
)
FLOWS_PER_BATCH = 8_192  # in a generated trace


def load_nsfnet_case():
    problem = sw.routing_problem("nsfnet")
    return RoutingCase(problem.topology, problem.rules, problem.traffic)


def load_published_cases(args):
    """Yield NSFNET, and then each TOPOLOGY=ERLANG argument under the same rules and traffic."""
    nsfnet = load_nsfnet_case()
    yield nsfnet
    for argument in args.topologies:
        path, erlang = argument.rsplit("=", 1)
        yield nsfnet._replace(topology=sw.read_topology(path)).with_erlang(float(erlang))


def select_flows(case, flow_count):
    """Return the keywords for `flow_count` flows after a warm-up of five mean holding times."""
    warmup = int(5 * case.traffic.erlang)
    return {"network": sw.RoutingProblem(*case), "count": warmup + flow_count, "warmup": warmup, "seed": 1}


def run_case(case, solver, flow_count, **settings):
    return sw.route(solver=solver, settings=settings, **select_flows(case, flow_count))


def format_blocking(result):
    return f"{result.blocking:.2%} ± {(result.blocking_interval[1] - result.blocking) * 100:.2f}"


def compare_with_lookahead(name, case, baselines, flow_count):
    """Print the load, each solver's blocking, the ratio of `lookahead` to the best, and the cut-set estimate.

    Each of `baselines` is a solver's name and its settings.
    """
    runs = [run_case(case, solver, flow_count, **settings) for solver, settings in baselines]
    lookahead_run = run_case(case, "lookahead", flow_count)
    ratio = lookahead_run.blocking / min(run.blocking for run in runs)
    estimate = sw.estimate_blocking(**select_flows(case, flow_count))
    cells = [*map(format_blocking, [*runs, lookahead_run]), f"{ratio:.2f}", f"{estimate.blocking:.2%}"]
    print_row(name, f"{case.traffic.erlang:g}", *cells)


def benchmark_blocking(args):
    for case in load_published_cases(args):
        compare_with_lookahead(case.topology.name, case, BASELINES, args.flows)
    for name in HELD_OUT_NETWORKS:
        topology = sw.read_topology(name)
        case = build_dedicated_case(equip_topology(topology, 100)).with_target_blocking(0.02, steps=8)
        compare_with_lookahead(f"{name}, {len(topology.nodes)} nodes", case, BASELINES, args.flows // 4)


def benchmark_load(args):
    """Find each solver's load at a blocking probability of 0.1%, by bisection on one unverified trace."""
    options = {"parts": args.flows // FLOWS_PER_BATCH, "steps": 6, "max_factor": 1.5}
    for case in load_published_cases(args):
        solvers = KspFf(), MsclKsp(), Lookahead()
        loads = [case.with_target_blocking(0.001, solver, **options).traffic.erlang for solver in solvers]
        print_row(case.topology.name, *loads, f"{loads[-1] / max(loads[:-1]) - 1:.0%}")


def benchmark_grooming(args):
    """Compare on tidal flows, at the load where `lookahead` blocks about 1% of another, shorter trace."""
    admire9 = sw.grooming_problem("admire9").topology
    nsfnet = load_nsfnet_case().topology
    cases = {
        "admire9, 3 wavelengths, one-way": build_groomed_case(equip_topology(admire9, 3), one_way=True),
        "NSFNET, 8 wavelengths": build_groomed_case(equip_topology(nsfnet, 8)),
        "NSFNET, 8 wavelengths, 5 transceivers per link": build_groomed_case(
            equip_topology(nsfnet, 8, transceivers=5)
        ),
    }
    for name, case in cases.items():
        solver = Lookahead(LookaheadSettings(exhaustive=False))
        calibrated_case = case.with_target_blocking(0.01, solver, steps=6, max_factor=3)
        compare_with_lookahead(name, calibrated_case, [("short-hops", {})], args.flows)


def measure_python_loop(case, solver, flow_count=16_000, warmup=2_000):
    """Return the CPU microseconds to route, add and release a flow, with a fixed number of active flows."""
    batches = islice(case.traffic.generate_trace(case.topology), 3)
    flows = [arrival.flow for batch in batches for arrival in list_flow_arrivals(batch)][
        : warmup + flow_count
    ]
    state = sw.GroomingState(case.topology, case.traffic.periods, case.rules)
    active_count = int(0.7 * case.traffic.erlang)
    for index, flow in enumerate(flows):
        if index == warmup:
            start = process_time()
        if route := solver.route(state, flow):
            state.add(flow, route)
        if index >= active_count and flows[index - active_count].id in state.flows:
            state.release(flows[index - active_count].id)
    return (process_time() - start) / flow_count * 1e6


def measure_environment_step(step_count=18_000, warmup=1_000):
    """Return the CPU microseconds of a step with the first allowed action."""
    env = gymnasium.make("slicewave/Routing-v0", count=20_000)
    _, info = env.reset(seed=0)
    for step in range(warmup + step_count):
        if step == warmup:
            start = process_time()
        *_, info = env.step(info["action_mask"].argmax())
    return (process_time() - start) / step_count * 1e6


def benchmark_speed(args):
    nsfnet = load_nsfnet_case()
    for solver in ("ksp-ff", "ff-ksp", "mscl-ksp", "lookahead"):
        run_case(nsfnet, solver, 10_000)  # loads the kernels
        run = run_case(nsfnet, solver, args.flows)
        flow_count = run.flows + run.warmup
        print(
            f"{solver}: {flow_count / run.solver_cpu_seconds:,.0f} flows per second in the solver, "
            f"and {flow_count / run.cpu_seconds:,.0f} in the entire run",
            flush=True,
        )
    problem = sw.grooming_problem("admire9")
    admire9 = RoutingCase(
        problem.topology, problem.rules, sw.Poisson(erlang=250, gbps=(0.6, 1.2), periods=24)
    )
    for name, case, solver in (
        ("NSFNET, ksp-ff", nsfnet, KspFf()),
        ("NSFNET, lookahead", nsfnet, Lookahead()),
        ("admire9, short-hops", admire9, ShortHops()),
        ("admire9, lookahead", admire9, Lookahead()),
    ):
        print(f"{name}: {measure_python_loop(case, solver):.1f} µs per flow from Python", flush=True)
    print(f"an environment step: {measure_environment_step():.1f} µs")


def benchmark_scale(args):
    case = build_dedicated_case(equip_topology(generate_backbone(100, 4, 301), 384, 400)).with_erlang(700)
    for solver in ("ksp-ff", "lookahead"):
        run = run_case(case, solver, args.flows)
        print(
            f"{solver}: {run.blocking:.2%} blocked, {run.cpu_seconds:.1f} s, {get_peak_megabytes()} MB",
            flush=True,
        )
    start = process_time()
    estimate = sw.estimate_blocking(**select_flows(case, args.flows))
    print(f"cut-set estimate: {estimate.blocking:.2%} blocked, {process_time() - start:.1f} s")


BENCHMARKS = {
    "blocking": benchmark_blocking,
    "load": benchmark_load,
    "groomed": benchmark_grooming,
    "speed": benchmark_speed,
    "scale": benchmark_scale,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=BENCHMARKS)
    parser.add_argument("topologies", nargs="*")
    parser.add_argument("--flows", type=int, default=200_000)
    args = parser.parse_args()
    BENCHMARKS[args.benchmark](args)


if __name__ == "__main__":
    main()
