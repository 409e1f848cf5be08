"""The optical layer of a placement run as a result of `groom`."""

from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.simulation.optical_snapshot import OpticalSnapshot
from slicewave.simulation.placement_result import PlacementRun


def evaluate_snapshot(run: PlacementRun, snapshot: OpticalSnapshot, run_problem: Problem) -> Grooming:
    """Verify and measure the `snapshot` of `run` as a plan. `run_problem` is the run's optical problem."""
    problem, plan = snapshot.build_plan(run_problem)
    return Grooming(
        problem,
        plan,
        verify_plan_validity(problem, plan),
        solver=run.solver,
        kind="online",
        settings=run.settings,
        seed=run.seed,
        cpu_seconds=run.solver_cpu_seconds,
        objective=problem.rules.default_objective,
    )
