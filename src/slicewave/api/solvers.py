"""The built-in solvers and their capabilities. A new solver is one entry here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slicewave.api.solver_registry import SolverRegistry, SolverSpec, TrainingSpec
from slicewave.core.errors import InputError

_DQMC_TRAINING = TrainingSpec("slicewave.api.placement_training:train_placement_agent")
_SINGLE_NETWORK_TRAINING = replace(_DQMC_TRAINING, model_stores_settings=False)
_PRICE_TRAINING = TrainingSpec("slicewave.api.placement_training:train_prices", supports_curriculum=True)
_GROOMING_TRAINING = TrainingSpec("slicewave.api.grooming_training:train_grooming_agent", requires_model=True)

PLACEMENT_SOLVERS = SolverRegistry(
    job="placement",
    method="place",
    entries={
        "search": SolverSpec("slicewave.placement.solvers.search.solver:Search"),
        "grc": SolverSpec("slicewave.placement.solvers.grc:Grc"),
        "monte-carlo": SolverSpec("slicewave.placement.solvers.monte_carlo:MonteCarlo"),
        "priced-search": SolverSpec("slicewave.learning.priced.solver:PricedSearch", _PRICE_TRAINING),
        # HiGHS can spend minutes on one request before its first node, while other requests would wait.
        "exact": SolverSpec("slicewave.placement.solvers.exact.solver:Exact", live_settings={"nodes": 0}),
        "mcts": SolverSpec("slicewave.placement.solvers.mcts:Mcts"),
        "nrpa": SolverSpec("slicewave.placement.solvers.nrpa:Nrpa"),
        "dqmc": SolverSpec("slicewave.learning.dqmc.solvers:Dqmc", _SINGLE_NETWORK_TRAINING),
        "dqn": SolverSpec("slicewave.learning.dqmc.solvers:Dqn", _SINGLE_NETWORK_TRAINING),
        "dqmc-graph": SolverSpec(
            "slicewave.learning.dqmc.solvers:DqmcGraph", replace(_DQMC_TRAINING, supports_curriculum=True)
        ),
    },
)

# Planning uses all of these, and dynamic routing uses the online ones.
GROOMING_SOLVERS = SolverRegistry(
    job="grooming",
    method="route",
    entries={
        "planner": SolverSpec(
            "slicewave.grooming.planner.solver:Planner",
            accepts_hints=True,
            has_work_budget=True,
            needs_sorted_parallel_links=True,
        ),
        "min-wl": SolverSpec("slicewave.grooming.online.solvers:MinWl"),
        "min-lp": SolverSpec("slicewave.grooming.online.solvers:MinLp"),
        "min-th": SolverSpec("slicewave.grooming.online.solvers:MinTh"),
        "short-hops": SolverSpec("slicewave.grooming.online.solvers:ShortHops"),
        "lookahead": SolverSpec("slicewave.grooming.dynamic.solvers:Lookahead"),
        "ksp-ff": SolverSpec("slicewave.grooming.dynamic.solvers:KspFf"),
        "ff-ksp": SolverSpec("slicewave.grooming.dynamic.solvers:FfKsp"),
        "ksp-lf": SolverSpec("slicewave.grooming.dynamic.solvers:KspLf"),
        "ksp-ef": SolverSpec("slicewave.grooming.dynamic.solvers:KspEf"),
        "mscl-ksp": SolverSpec("slicewave.grooming.dynamic.solvers:MsclKsp"),
        "tuned-weights": SolverSpec("slicewave.learning.admire.solvers:TunedWeights", _GROOMING_TRAINING),
        "admire": SolverSpec("slicewave.learning.admire.solvers:Admire", _GROOMING_TRAINING),
        "dgat": SolverSpec("slicewave.learning.admire.solvers:Dgat", _GROOMING_TRAINING),
        "admire-plus": SolverSpec("slicewave.learning.admire.solvers:AdmirePlus", _GROOMING_TRAINING),
    },
)

REGISTRIES = (PLACEMENT_SOLVERS, GROOMING_SOLVERS)

_OFFLINE_SETTINGS = ("objective", "time_limit", "effort")


def build_grooming_solver(solver: Any, values: Mapping[str, Any], seed: int) -> Any:
    """Call `GROOMING_SOLVERS.build_solver`, with a specific error if an online solver gets a budget."""
    if isinstance(solver, str) and solver in GROOMING_SOLVERS.entries:
        setting_names = GROOMING_SOLVERS.list_setting_names(solver)
        for name in _OFFLINE_SETTINGS:
            if name in values and name not in setting_names:
                raise InputError(
                    f"solver {solver} routes one flow at a time, so it has no {name.replace('_', ' ')}; "
                    "leave that out, or groom with the planner"
                )
    return GROOMING_SOLVERS.build_solver(solver, values, seed)


def require_online_solver(solver: Any, name: str) -> None:
    """Raise an InputError if `solver`, an instance or a class, cannot decide one flow at a time."""
    if getattr(solver, "offline", False):
        raise InputError(f"solver {name} needs all flows at once; choose an online one, such as lookahead")
