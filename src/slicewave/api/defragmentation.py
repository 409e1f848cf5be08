"""Defragmenting a saved plan: the fewest retunes that free a range of slots, as a work order."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from time import process_time

from pydantic import Field

from slicewave.api.grooming import add_work_order, save_plan
from slicewave.api.options import resolve_output_directory
from slicewave.api.physical import check_with_gnpy
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.output_directory import output_scope, reserve_output_directory
from slicewave.core.result_archive import open_result
from slicewave.core.settings import Settings
from slicewave.formats.results.plan import RESULT_FILES, read_grooming
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.retuning.candidate_paths import (
    PATH_COUNT,
    FibrePath,
    can_carry_lightpath,
    list_paths_through,
    list_shortest_paths,
)
from slicewave.grooming.retuning.solver import retune_plan
from slicewave.grooming.verification.verifier import verify_plan_validity

_SOLVER_NAME = "defragment"


class _Request(Settings, coerce_numbers_to_str=True):
    """The arguments of `defragment` that say what to free."""

    slots: int | None = Field(None, ge=1)
    for_mode: str | None = None
    between: tuple[str, str] | None = None
    path: tuple[str, ...] | None = None
    effort: float = Field(1, gt=0, le=1_000)


@output_scope()
def defragment(
    plan: Grooming | str | PathLike[str],
    slots: int | None = None,
    *,
    for_mode: str | None = None,
    between: tuple[str, str] | None = None,
    path: str | Sequence[str] | None = None,
    effort: float = 1,
    out: str | PathLike[str] | None = None,
    force: bool = False,
    report: bool = False,
) -> Grooming:
    """Free adjacent slots by retuning the fewest lightpaths. Each keeps its path, its mode and its flows.

    Without `between` or `path`, the same slots are freed on every link.

    Args:
        plan: The plan in service: a result of `groom`, or its directory or ZIP file.
        slots: The number of slots to free.
        for_mode: Instead of `slots`, the mode of a future lightpath. The path must be feasible for it.
        between: Two sites. The slots are freed on one of the shortest paths between them.
        path: Instead of `between`, all the sites of one path, as a sequence or as "A > B > C".
        effort: Scales the search's budget.
        out: The directory in which to save the new plan, with its work order.
        force: Whether to replace a result that is already in `out`.
        report: Whether to also write report.html and figures/ in `out`.

    Returns:
        The verified plan, with `freed_spectrum`, `retune_bound` and `work_order`.

    Raises:
        InputError: An argument is invalid, or no retunes were found that free the slots.
        VerificationError: The saved plan is invalid.
    """
    output_directory = resolve_output_directory(out, report)
    if isinstance(path, str):
        path = [name.strip() for name in path.split(">")]
    request = _Request(slots=slots, for_mode=for_mode, between=between, path=path, effort=effort)
    if (request.slots is None) == (request.for_mode is None):
        raise InputError("say how much spectrum to free, with either --slots or --for-mode")
    if request.between is not None and request.path is not None:
        raise InputError("--path already has the two ends; leave out --between")
    if isinstance(plan, Grooming):
        earlier = plan
    else:
        with open_result(plan) as directory:
            earlier = read_grooming(directory)
    mode = _find_mode(earlier.problem, request.for_mode)
    paths = _list_candidate_paths(earlier.problem, request, mode)
    if output_directory:
        reserve_output_directory(output_directory, RESULT_FILES, force)

    width = request.slots or earlier.rules.modes[mode or 0].slots
    start_cpu_seconds = process_time()
    retuned = retune_plan(earlier, paths, width, request.effort)
    cpu_seconds = process_time() - start_cpu_seconds

    problem = _build_problem(earlier, retuned.freed_spectrum)
    measures = verify_plan_validity(problem, retuned.plan)
    result = Grooming(
        problem,
        retuned.plan,
        measures,
        solver=_SOLVER_NAME,
        kind="offline",
        settings=request.model_dump(mode="json", exclude_none=True),
        seed=earlier.seed,
        cpu_seconds=cpu_seconds,
        objective=earlier.objective,
        retune_bound=retuned.retune_bound,
    )
    result = add_work_order(check_with_gnpy(result))
    if output_directory:
        save_plan(result, output_directory, force, report)
    return result


def _find_mode(problem: Problem, name: str | None) -> int | None:
    """Return the index of the mode `name`, or None if `name` is None."""
    if name is None:
        return None
    mode_names = [mode.name for mode in problem.rules.modes]
    if name not in mode_names:
        remedy = f"its modes are {', '.join(mode_names)}" if mode_names else "give --slots instead"
        hint = format_suggestion(name, mode_names, remedy)
        raise InputError(f'--for-mode: the plan has no mode "{name}"{hint}')
    return mode_names.index(name)


def _list_candidate_paths(problem: Problem, request: _Request, mode: int | None) -> list[FibrePath] | None:
    """Return the paths that `request` allows, or None for every link."""
    site_names = request.between or request.path
    if site_names is None:
        return None
    with prefix_errors("--between" if request.between else "--path"):
        nodes = [problem.topology.find_node(name) for name in site_names]
        if not 1 < len(nodes) == len(set(nodes)):
            raise InputError('give two or more different sites, as in --between A C or --path "A > B > C"')
        if request.between:
            paths = list_shortest_paths(problem.network, *nodes)
            subject = f"any of the {PATH_COUNT} shortest paths within the detour limit"
        else:
            paths = list_paths_through(problem, nodes)
            subject = "this path"
        if not paths:
            raise InputError("no path joins these sites; choose connected ones")
        paths = [path for path in paths if can_carry_lightpath(problem.network, path, None)]
        if not paths:
            raise InputError(
                f"no lightpath can follow {subject}, because of sites without a ROADM; free each section "
                "between such sites in turn"
            )
        paths = [path for path in paths if can_carry_lightpath(problem.network, path, mode)]
        if not paths:
            raise InputError(
                f'mode "{request.for_mode}" is not feasible on {subject}; choose a mode with a longer reach, '
                "or give --slots"
            )
    return paths


def _build_problem(earlier: Grooming, freed_spectrum: FreedSpectrum) -> Problem:
    """Return the problem of `earlier` with its plan in service. What it retired stays retired."""
    unretired_problem = earlier.problem.restore_retired()
    return replace(
        unretired_problem,
        existing=replace(earlier.plan, blocked={}, unprotected={}, next_id=earlier.problem.existing.next_id),
        spares=earlier.idle_spares,
        transition=earlier.problem.transition.model_copy(update={"max_reroutes": None}),
        previous=earlier.problem,
        freed_spectrum=freed_spectrum,
    )
