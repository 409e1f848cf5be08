"""The planning job: grooming a known set of flows onto lightpaths."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from slicewave.api.existing_plan import PlanLike
from slicewave.api.grooming_problem import (
    PROBLEM_OPTIONS,
    DaysLike,
    GroomableLike,
    GroomingInputs,
    load_inputs,
)
from slicewave.api.jobs import Job, JobMetrics
from slicewave.api.options import (
    PlanningOptions,
    SolverOptions,
    merge_options,
    resolve_output_directory,
    split_options,
)
from slicewave.api.physical import check_with_gnpy
from slicewave.api.plan_verification import verify_plan
from slicewave.api.reroute_comparison import compare_reroute_limits
from slicewave.api.solver_registry import get_solver_settings
from slicewave.api.solvers import GROOMING_SOLVERS, build_grooming_solver
from slicewave.core.errors import InputError, VerificationError, attribute_errors_to_solver
from slicewave.core.output_directory import output_scope, reserve_output_directory
from slicewave.formats.results.plan import RESULT_FILES, read_grooming, write_grooming
from slicewave.grooming.bounds.lower import compute_lower_bound, require_tight_size
from slicewave.grooming.bounds.routes import Unprotected, list_unprotected_flows
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import BOUND_TOLERANCE, Grooming
from slicewave.grooming.rules import Objective, Rules
from slicewave.grooming.scheduling.builder import build_work_order
from slicewave.grooming.solver_protocol import (
    OfflineSolver,
    OnlineSolver,
    complete_plan,
    get_solver_kind,
    run_solver,
)
from slicewave.grooming.traffic.splitting import FlowSplitter
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.grooming.verification.work_order_replay import replay_work_order
from slicewave.jit.cpu_timer import cpu_timer
from slicewave.network.field_usage import GROOMING_FIELDS
from slicewave.network.link_matching import sort_parallel_links
from slicewave.scenarios.grooming import GroomingScenario

SOLVERS = GROOMING_SOLVERS
DEFAULT_SOLVER = "planner"
BOUNDS = ("quick", "tight", "none")

_MAX_FLOWS_FOR_EARLY_BOUND = 2_000  # a larger plan never meets its bound, so the solver is not given it
_MAX_PROTECTED_FLOWS_FOR_EARLY_BOUND = 40
_MAX_FLOWS_FOR_OTHER_SPLITS = 40  # all other splits together cost at most as much work as one such problem
# Fractions of the solver's time limit that are spent in addition to it.
_BOUND_TIME_FRACTION = 0.08
_UNPROTECTED_TIME_FRACTION = 0.04
_OTHER_SPLITS_TIME_FRACTION = 0.08
# Every other metric of a plan can be improved by blocking flows.
_METRICS_UNBIASED_BY_BLOCKING = ("blocked", "blocked_gbps", "cpu_seconds", "training_cpu_seconds")


class GroomOptions(PlanningOptions, SolverOptions, total=False):
    """The keywords of `groom`."""


@output_scope()
def groom(
    network: "GroomableLike | Problem",
    flows: DaysLike = None,
    solver: str | OnlineSolver | OfflineSolver | type = DEFAULT_SOLVER,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    unit: str | None = None,
    existing: "PlanLike | None" = None,
    compare_reroutes: bool = False,
    bound: str = "quick",
    out: str | PathLike[str] | None = None,
    force: bool = False,
    report: bool = False,
    progress: Callable[[float], None] | None = None,
    **options: Unpack[GroomOptions],
) -> Grooming:
    """Choose lightpaths and a route for each flow, and verify the plan.

    Args:
        network: A topology in any form, a scenario, or a `Problem`.
        flows: Traffic, or its file or directory. Several are further periods of the same flows. The default
            is what a scenario generates, or the demands that come with the topology.
        solver: The name of a built-in solver, "module:name", a class or an instance.
        settings: The same as `options`, as a mapping. `options` take precedence.
        seed: Seeds the solver, generated traffic and a random network.
        unit: The unit of demands in files that do not state one.
        existing: The deployed network to build on (`--from`): a result, its directory, or a lightpath table.
        compare_reroutes: Whether to plan again under other values of `max_reroutes`, for `reroute_costs`.
        bound: The lower bound to prove: "quick", "tight" (up to a few minutes) or "none".
        out: The directory in which to save the plan.
        force: Whether to replace a result that is already in `out`.
        report: Whether to also write report.html and figures/ in `out`.
        progress: Called by the planner with the fraction of its budget that it has spent.
        **options: The solver's settings, such as `objective="latency"`, and the options of
            `grooming_problem`, such as `max_chain=1`.

    Returns:
        The verified plan, with its metrics and lower bound.

    Raises:
        InputError: An input cannot be read, or an option is unknown or invalid.
        VerificationError: The solver returned an invalid plan.
    """
    output_directory = resolve_output_directory(out, report)
    if bound not in BOUNDS:
        raise InputError(f'there is no bound "{bound}"; choose from {", ".join(BOUNDS)}')
    problem_options, solver_options = split_options(
        merge_options(options, settings), PROBLEM_OPTIONS, SOLVERS.list_setting_names(solver)
    )
    solver_instance = build_grooming_solver(solver, solver_options, seed)
    inputs = None
    splitter = None
    if isinstance(network, Problem):
        if problem_options or (flows, unit, existing) != (None, None, None):
            raise InputError("a Problem is complete; give its flows and options to `grooming_problem`")
        problem = network
    else:
        training_rules = getattr(solver_instance, "default_rules", None)
        inputs = load_inputs(network, flows, problem_options, seed, unit, existing, training_rules)
        splitter = inputs.create_splitter(inputs.days, _get_objective(solver_instance, inputs.rules))
        problem = splitter.build_problem()
    if compare_reroutes and not problem.existing.chains:
        raise InputError("--compare-reroutes needs routes in service; give --from the directory of a plan")
    if output_directory:
        reserve_output_directory(output_directory, RESULT_FILES, force)
    solver_name = SOLVERS.get_solver_name(solver)
    result = _solve_and_bound(problem, solver_instance, solver_name, seed, bound, progress, splitter)
    plan_under_limit = partial(
        _plan_under_limit, result, inputs, partial(build_grooming_solver, solver, solver_options, seed)
    )
    if result.dropped and splitter and result.kind == "offline" and problem.transition.max_reroutes is None:
        # Without reroutes, each flow in service keeps its earlier demand, and only growth can be blocked.
        fallback = plan_under_limit(0, bound)
        fallback = replace(fallback, problem=replace(fallback.problem, transition=problem.transition))
        cpu_seconds = result.cpu_seconds + fallback.cpu_seconds
        result = replace(min(result, fallback, key=_rank_split), cpu_seconds=cpu_seconds)
    result = check_with_gnpy(result)
    if compare_reroutes:
        result = replace(result, reroute_costs=compare_reroute_limits(result, plan_under_limit))
    if (problem.before_retirement or problem).existing.lightpaths:
        result = add_work_order(result)
    if output_directory:
        save_plan(result, output_directory, force, report)
    return result


def add_work_order(result: Grooming) -> Grooming:
    """Return `result` with the steps from its existing plan, after the verifier has replayed them."""
    work_order = build_work_order(result.problem, result.plan, result.measures)
    replay_work_order(result.problem, result.plan, result.measures, work_order)
    return replace(result, work_order=work_order)


def save_plan(result: Grooming, output_directory: Path, force: bool, report: bool) -> None:
    """Save `result`, and with `report` also write the report of what was saved."""
    write_grooming(result, output_directory, force)
    if report:
        JOB.write_report(JOB.read(output_directory), output_directory)


def _solve_and_bound(
    problem: Problem,
    solver: Any,
    solver_name: str,
    seed: int,
    bound_method: str,
    progress: Callable[[float], None] | None,
    splitter: FlowSplitter | None,
) -> Grooming:
    """Return the best verified result of `solver`, with a lower bound unless `bound_method` is "none"."""
    spec = SOLVERS.get_spec(solver_name)
    objective = _get_objective(solver, problem.rules)
    if bound_method == "tight":
        require_tight_size(problem.network, objective)
    bound_seconds = _BOUND_TIME_FRACTION * (get_solver_settings(solver).get("time_limit") or math.inf)

    @cache
    def compute_quick_bound(
        problem: Problem, blocked_ids: frozenset[str], is_direct: bool, unprotected: Unprotected
    ) -> float | None:
        return compute_lower_bound(
            problem, objective, blocked_ids, is_direct, seconds=bound_seconds, unprotected=unprotected
        )

    hints: dict[str, Any] = {}
    if spec.accepts_hints:
        hints["progress"] = progress
        has_protection = problem.flows.protected is not None and problem.flows.protected.any()
        max_flows = _MAX_PROTECTED_FLOWS_FOR_EARLY_BOUND if has_protection else _MAX_FLOWS_FOR_EARLY_BOUND
        if bound_method != "none" and len(problem) <= max_flows:
            hints["bound"] = compute_quick_bound(problem, frozenset(), True, frozenset())
    result = _run_solver(problem, solver, solver_name, seed, **hints)
    if spec.has_work_budget:
        if splitter:
            result = _try_other_splits(result, splitter)
            problem = result.problem
        adds_protection = result.plan.backup_chains and not problem.existing.backup_chains
        if adds_protection and problem.rules.has_costs:
            result = replace(result, unprotected_cost=_compute_unprotected_cost(result))
    if bound_method == "none":
        return result
    blocked_ids = frozenset(result.plan.blocked)
    is_direct = not result.detours
    unprotected = list_unprotected_flows(result.plan)
    if bound_method == "tight":
        bound_value = compute_lower_bound(
            problem, objective, blocked_ids, is_direct, tight=True, unprotected=unprotected
        )
    else:
        bound_value = compute_quick_bound(problem, blocked_ids, is_direct, unprotected)
    if bound_value is None:
        return result
    if bound_value > result.value * (1 + BOUND_TOLERANCE) + BOUND_TOLERANCE:
        raise VerificationError(
            f"the lower bound {bound_value} exceeds the plan's value {result.value}. This is a bug"
        )
    return replace(result, bound=min(bound_value, result.value), bound_method=bound_method)


def _plan_under_limit(
    result: Grooming,
    inputs: GroomingInputs | None,
    build_solver: Callable[[], Any],
    max_reroutes: int | None,
    bound_method: str = "none",
) -> Grooming:
    """Return the plan that the call behind `result` gives with another `max_reroutes`."""
    update = {"max_reroutes": max_reroutes}
    problem = replace(result.problem, transition=result.problem.transition.model_copy(update=update))
    splitter = None
    if inputs is not None:
        inputs = inputs._replace(transition=inputs.transition.model_copy(update=update))
        splitter = inputs.create_splitter(inputs.days, result.objective)
        problem = splitter.build_problem()
    return _solve_and_bound(problem, build_solver(), result.solver, result.seed, bound_method, None, splitter)


def _run_solver(problem: Problem, solver: Any, solver_name: str, seed: int, **hints: Any) -> Grooming:
    """Return the verified result of `solver`, without a bound. `hints` are keywords for its `route`."""
    settings = get_solver_settings(solver)
    objective = _get_objective(solver, problem.rules)
    solved_problem = problem
    if SOLVERS.get_spec(solver_name).needs_sorted_parallel_links and problem.topology.has_parallel_links:
        solved_problem = replace(problem, topology=sort_parallel_links(problem.topology))
    with attribute_errors_to_solver(solver_name):
        with cpu_timer() as get_cpu_seconds:
            start_cpu_seconds = get_cpu_seconds()
            plan = run_solver(solver, solved_problem, **hints)
            cpu_seconds = get_cpu_seconds() - start_cpu_seconds
        plan = complete_plan(solved_problem, plan)
        metrics = verify_plan_validity(problem, plan)
    if "objective" in settings:
        settings["objective"] = settings["objective"] or str(objective)
    solver_kind = get_solver_kind(solver)
    return Grooming(problem, plan, metrics, solver_name, solver_kind, settings, seed, cpu_seconds, objective)


def _try_other_splits(result: Grooming, splitter: FlowSplitter) -> Grooming:
    """Return the best of `result` and the same solver's results for other splits of the same traffic.

    The default parts are optimal for a flow alone on an empty network. Others can be better where flows share
    lightpaths, or where spectrum or transceivers are scarce. A large problem is solved again only if flows
    are blocked, and only with the largest parts.
    """
    problems = []
    remaining_work = _MAX_FLOWS_FOR_OTHER_SPLITS**2  # on small problems, work is quadratic in the flow count
    for problem in sorted(splitter.generate_alternatives(_MAX_FLOWS_FOR_OTHER_SPLITS), key=len):
        remaining_work -= len(problem) ** 2
        if remaining_work >= 0:
            problems.append(problem)
    if result.blocked and not problems:
        problems = list(islice(splitter.generate_alternatives(len(result.problem) - 1), 1))
    if not problems:
        return result
    settings = dict(result.settings)
    if settings["time_limit"]:
        settings["time_limit"] *= _OTHER_SPLITS_TIME_FRACTION / len(problems)
    solver = SOLVERS.build_solver(result.solver, settings, result.seed)
    results = [result, *(_run_solver(problem, solver, result.solver, result.seed) for problem in problems)]
    cpu_seconds = sum(candidate.cpu_seconds for candidate in results)
    return replace(min(results, key=_rank_split), settings=result.settings, cpu_seconds=cpu_seconds)


def _rank_split(result: Grooming) -> tuple[float, ...]:
    """Return a sort key that compares plans by Gbps, since their flow counts depend on the split."""
    peak_by_flow = dict(zip(result.flows.ids, result.problem.demands.peak.tolist(), strict=True))
    lost_backups = [flow_id for flow_id, change in result.changes.items() if change == "lost backup"]
    defects = (result.dropped, lost_backups, result.blocked, result.plan.unprotected, result.detours)
    affected_demands = [sum(peak_by_flow[flow_id] for flow_id in flow_ids) for flow_ids in defects]
    value = 0 if result.objective.latency else round(result.value, 6)  # a mean over flows is not comparable
    return (*affected_demands, value)


def _compute_unprotected_cost(result: Grooming) -> float | None:
    """Return the cost of a plan for the same traffic without protection, found with a reduced budget."""
    problem = replace(result.problem, flows=result.flows.remove_protection())
    settings = dict(result.settings)
    if settings["time_limit"]:
        settings["time_limit"] *= _UNPROTECTED_TIME_FRACTION
    else:
        settings["effort"] = min(settings["effort"], 1) / 2
    solver = SOLVERS.build_solver(result.solver, settings, result.seed)
    return _run_solver(problem, solver, result.solver, result.seed).cost


def _get_objective(solver: Any, rules: Rules) -> Objective:
    """Return the objective that `solver` declares in an attribute or a setting, or else the default one."""
    try:
        declared = getattr(solver, "objective", None) or get_solver_settings(solver)["objective"]
        return Objective.model_validate(declared)
    except (KeyError, ValueError):
        return rules.default_objective


JOB: Job = Job(
    name="grooming",
    command="groom",
    scenario_class=GroomingScenario,
    solvers=SOLVERS,
    default_solver=DEFAULT_SOLVER,
    field_usage=GROOMING_FIELDS,
    run=groom,
    result_class=Grooming,
    read=read_grooming,
    verify=verify_plan,
    supports_replay=True,
    metrics=JobMetrics(
        table_defaults=("blocked", "wavelength_links", "lightpaths", "mean_latency_us", "gap", "cpu_seconds"),
        figure_defaults=("wavelength_links", "mean_latency_us"),
        count_label="Flows",
        admission_metric="blocked",
        protection_metric="unprotected",
        improves_with_blocking=lambda metric: metric not in _METRICS_UNBIASED_BY_BLOCKING,
    ),
    page_builder_path="slicewave.report.plan.page:build_plan_page",
    study_adapter_path="slicewave.api.study_adapters.grooming:GroomingAdapter",
)
