"""Building the controller's solvers, whose decisions depend only on the state, the request and the seed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from slicewave.api.jobs import Job, get_job
from slicewave.api.solver_registry import get_solver_settings
from slicewave.api.solvers import require_online_solver
from slicewave.core.errors import InputError, format_suggestion
from slicewave.service.responses import Kind

# The job whose solvers decide each kind of resource.
JOB_BY_KIND: dict[Kind, Job] = {"slice": get_job("placement"), "flow": get_job("routing")}


class SolverChoice(NamedTuple):
    """A solver and settings that the user gave."""

    solver: Any  # a name, a class or an instance; None for the job's default
    settings: Mapping[str, Any]

    @property
    def is_default(self) -> bool:
        return self.solver is None and not self.settings


def build_solvers(
    general_choice: SolverChoice, flow_choice: SolverChoice, unserved_reasons: Mapping[Kind, str], seed: int
) -> dict[Kind, Any]:
    """Return a solver instance for each kind of resource that is served.

    Args:
        general_choice: From --solver and --set. It applies to the kind that its solver decides or, without
            a solver, to the first kind that is served.
        flow_choice: From --flow-solver and --flow-set.
        unserved_reasons: The kinds that are not served, and why.
        seed: The solvers' random seed.

    Raises:
        InputError: A solver or setting is invalid, is for an unserved kind, or is unfit for a controller.
    """
    served_kinds = [kind for kind in JOB_BY_KIND if kind not in unserved_reasons]
    choices: dict[Kind, SolverChoice] = {}
    if not flow_choice.is_default:
        choices["flow"] = flow_choice
    if not general_choice.is_default:
        kind = served_kinds[0] if general_choice.solver is None else _detect_kind(general_choice.solver)
        if kind in choices:
            raise InputError("flows were given a solver or settings twice; use only the --flow-… options")
        choices[kind] = general_choice
    for kind in choices:
        if kind in unserved_reasons:
            raise InputError(f"a solver for {kind}s was chosen, but {unserved_reasons[kind]}")
    return {
        kind: _build_frozen_solver(JOB_BY_KIND[kind], choices.get(kind, SolverChoice(None, {})), seed)
        for kind in served_kinds
    }


def _detect_kind(solver: Any) -> Kind:
    """Return the kind of resource that `solver`, a name, a class or an instance, decides."""
    if not isinstance(solver, str):
        return "slice" if hasattr(solver, JOB_BY_KIND["slice"].solvers.method) else "flow"
    if ":" in solver:
        try:
            return _detect_kind(JOB_BY_KIND["flow"].solvers.get_solver_class(solver))
        except InputError:  # if it is no slice solver either, that registry will report why
            return "slice"
    kind_by_name = {name: kind for kind, job in JOB_BY_KIND.items() for name in job.solvers.entries}
    if solver not in kind_by_name:
        hint = format_suggestion(solver, kind_by_name, "see `slicewave solvers`")
        raise InputError(f'there is no solver "{solver}"{hint}')
    return kind_by_name[solver]


def _build_frozen_solver(job: Job, choice: SolverChoice, seed: int) -> Any:
    """Return an online solver of `job` that does not learn, since a restart would discard what it learnt."""
    registry = job.solvers
    solver = job.default_solver if choice.solver is None else choice.solver
    name = registry.get_solver_name(solver)
    require_online_solver(registry.get_solver_class(solver) if isinstance(solver, str) else solver, name)
    defaults = dict(registry.get_spec(name).live_settings) if isinstance(solver, str | type) else {}
    if "frozen" in registry.list_setting_names(solver):
        defaults["frozen"] = True
    instance = registry.build_solver(solver, {**defaults, **choice.settings}, seed)
    if get_solver_settings(instance).get("frozen") is False:
        raise InputError(
            f"solver {name} has frozen=false, so a restart would change its decisions; set frozen=true"
        )
    return instance
