"""Column and cut generation on the design problem of `model`, within a budget of counted work.

Each round proves a bound from the current dual values (`certificate`), adds the shortest paths that this
finds, adds violated inequalities (`set_search`), and continues the first-order method on the enlarged LP
(`master`). The LP is never solved exactly, and every round's bound is valid.
"""

import math
import time
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np

from slicewave.grooming.bounds.cost_steps import compute_cost_step, flag_step_multiples, round_up_to_step
from slicewave.grooming.bounds.design.certificate import Certificate
from slicewave.grooming.bounds.design.cut_sets import CutModel, build_cut_model
from slicewave.grooming.bounds.design.cuts import MIN_VIOLATION, Cuts
from slicewave.grooming.bounds.design.fibre_paths import FibrePathPricer
from slicewave.grooming.bounds.design.master import MasterProblem
from slicewave.grooming.bounds.design.model import DesignProblem, build_design_problem
from slicewave.grooming.bounds.design.node_hulls import NodeHulls
from slicewave.grooming.bounds.design.set_search import CutSetSearch
from slicewave.grooming.bounds.design.sparse import build_matrix
from slicewave.grooming.bounds.installed import ExistingLightpaths
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.jit import FloatArray, IntArray

# The work of each step, in approximate nanoseconds.
_ROUND_WORK = 4_000_000
_PAIR_WORK = 25
_CONFIGURATION_WORK = 10
_LABEL_WORK = 90
_SET_WORK = 5  # for each group of routes and each bundle in use
_BUILD_WORK = 110  # for each entry of the LP
_ITERATION_WORK = 5  # likewise

# The iterations of a round are limited, and the limit grows with each round. While the LP lacks most of its
# paths, its optimal dual values are far from the final ones, and approaching them delays convergence.
_INITIAL_ITERATIONS = 10
_SMALL_SIZE = 1_000  # commodities × nodes; below it, the limit grows faster in proportion
_MIN_ITERATIONS = 20
_MAX_ITERATIONS = 160

_FIRST_CUT_ROUND = 2
_CUT_FRACTION = 0.6  # of the budget; the rest lets the dual values converge
_TOLERANCE = 5e-4  # relative to the LP's objective
_OPTIMALITY_TOLERANCE = 1e-4  # likewise
_MAX_STALLED_ROUNDS = 8  # cuts stop when that objective has stayed within the tolerance for so long
_MAX_IDLE_ROUNDS = 20  # the window of `_is_idle`

# A problem is small if it has few nodes, or a budget of this many seconds per cubed node. It then has a hull
# for every node, and fibre paths from the start. A larger one would lose more by converging later.
_SMALL_NODE_COUNT = 16
_SMALL_PROBLEM_SECONDS = 1e-4
# A larger problem gets fibre paths once its objective is within the gap of its bound, unless that takes more
# than the fraction of the budget.
_FIBRE_PATH_GAP = 0.15
_FIBRE_PATH_FRACTION = 0.4


class Budget(NamedTuple):
    """The limits on one computation."""

    seconds: float  # converted to counted work, so that the result does not depend on the clock
    deadline: float  # the value of `time.monotonic` after which no round starts


def bound_design_cost(
    problem: Problem,
    routes: RequiredRoutes,
    existing: ExistingLightpaths,
    objective: Objective,
    round_bound: Callable[[float], float],
    budget: Budget,
) -> float:
    """Return a lower bound on the value of the new lightpaths that `routes` need, or 0 if none is found.

    Args:
        problem: The network and the rules.
        routes: The routes to provide. Their endpoints must be connected.
        existing: The lightpaths that cost nothing.
        objective: The weights that give the value of a new lightpath. Latency is ignored.
        round_bound: Is applied to the bound. The computation ends early once it cannot change the result.
        budget: The limits on the computation.
    """
    design = build_design_problem(problem, routes, existing, objective)
    bundles = design.bundles
    capacities = np.unique(bundles.units[~bundles.is_existing & (bundles.units > 0)])
    if not (len(capacities) and bundles.cost.any()):
        return 0.0
    cut_model = build_cut_model(problem.network, routes, existing, capacities)
    pricer = FibrePathPricer(problem.network, routes, design) if routes.has_backup.any() else None
    node_count = len(design.lengths)
    is_small = node_count <= _SMALL_NODE_COUNT or budget.seconds >= _SMALL_PROBLEM_SECONDS * node_count**3
    hulls = NodeHulls(
        design, cut_model, problem.network.mode_table.max_capacity, includes_unprotected=is_small
    )
    generation = _Generation(design, cut_model, hulls, pricer, budget)
    if is_small:
        generation.enable_fibre_paths()
    bound = generation.run_rounds(round_bound)

    # The modes that the LP uses may have a larger cost step than all modes. A plan either has only costs that
    # are multiples of that step, so that its own cost is one too, or has at least one other lightpath.
    step = compute_cost_step(bundles.cost[generation.counts > MIN_VIOLATION])
    if not step or bundles.hop_cost.any():
        return round_bound(bound)
    multiple_bound = round_bound(round_up_to_step(bound, step))
    other_bundles = np.flatnonzero(~flag_step_multiples(bundles.cost, step))
    if multiple_bound == round_bound(bound) or not len(other_bundles):
        return multiple_bound
    generation.require_lightpath(other_bundles)

    def round_other_bound(other_bound: float) -> float:
        return min(round_bound(max(bound, other_bound)), multiple_bound)

    return round_other_bound(generation.run_rounds(round_other_bound))


def _is_idle(bounds: list[float], round_bound: Callable[[float], float]) -> bool:
    """Return whether the latest rounds gained little, and as much again would not change the result."""
    if len(bounds) <= _MAX_IDLE_ROUNDS:
        return False
    gain = bounds[-1] - bounds[-_MAX_IDLE_ROUNDS]
    return gain <= _TOLERANCE * bounds[-1] and round_bound(bounds[-1] + gain) == round_bound(bounds[-1])


class _Generation:
    """The state of column and cut generation."""

    def __init__(
        self,
        design: DesignProblem,
        cut_model: CutModel,
        hulls: NodeHulls,
        pricer: FibrePathPricer | None,
        budget: Budget,
    ) -> None:
        self._design = design
        self._budget = budget
        self._group_count = len(cut_model.units)
        self._pricer = pricer
        self._search = CutSetSearch(design, cut_model)
        self._master = MasterProblem(design, hulls)
        self._configuration_count = hulls.configuration_count
        self._work = 0

    @property
    def counts(self) -> FloatArray:
        """The y of each bundle in the current solution."""
        return self._master.counts

    def enable_fibre_paths(self) -> None:
        """Add the fibre paths and the inequalities for single failures, if there are backups."""
        if self._pricer is not None:
            self._master.enable_fibre_paths(self._pricer)

    def require_lightpath(self, bundles: IntArray) -> None:
        """Restrict the problem to solutions with at least one lightpath in `bundles`."""
        self._master.update_cuts(Cuts.create_cover(self._design, bundles))

    def run_rounds(self, round_bound: Callable[[float], float]) -> float:
        """Return the best bound, unrounded. Stop early when `round_bound` shows no further gain."""
        budget = self._budget
        max_work = budget.seconds * 1e9
        bound = 0.0
        bounds = []
        costs = []
        is_separating = True
        for round_index in count():
            initial_work = self._work
            certificate = self._certify_bound()
            if certificate.bound == math.inf:  # some route is impossible, so there is no plan to bound
                return 0.0
            bound = max(bound, certificate.bound)
            bounds.append(bound)
            is_idle = _is_idle(bounds, round_bound)
            if is_idle or self._work >= max_work or time.monotonic() > budget.deadline:
                break
            cost = self._master.compute_cost()
            costs.append(cost)
            if round_index >= _FIRST_CUT_ROUND and self._needs_fibre_paths(cost, bound):
                self.enable_fibre_paths()
                certificate = self._certify_bound()
                costs.clear()
                is_separating = True
            elif round_index >= _FIRST_CUT_ROUND:
                has_new_cuts = is_separating and self._add_cuts()
                if not has_new_cuts and round_bound(bound) >= round_bound(cost * (1 - _OPTIMALITY_TOLERANCE)):
                    break
                if len(costs) > _MAX_STALLED_ROUNDS:
                    is_separating &= bool(np.ptp(costs[-_MAX_STALLED_ROUNDS:]) > _TOLERANCE * cost)
                is_separating &= self._work < _CUT_FRACTION * max_work
            self._master.update_columns(certificate)
            self._improve_solution(round_index, self._work - initial_work)
        return bound

    def _needs_fibre_paths(self, cost: float, bound: float) -> bool:
        if self._pricer is None or self._master.pricer is not None:
            return False
        is_early = self._work < _FIBRE_PATH_FRACTION * self._budget.seconds * 1e9
        return is_early and cost <= bound * (1 + _FIBRE_PATH_GAP)

    def _certify_bound(self) -> Certificate:
        certificate = self._master.certify_bound()
        self._work += _ROUND_WORK + _PAIR_WORK * certificate.paths.pair_count
        self._work += _CONFIGURATION_WORK * self._configuration_count
        self._work += _BUILD_WORK * self._master.entry_count
        if certificate.fibre_paths is not None:
            self._work += _LABEL_WORK * certificate.fibre_paths.label_count
        return certificate

    def _add_cuts(self) -> bool:
        """Add violated inequalities to the LP, and return whether any was found."""
        master = self._master
        if master.pricer is None:
            bundles = np.arange(len(master.counts))
            counts = master.counts
            exposures = build_matrix((len(bundles), 0))
        else:
            paths = master.fibre_paths
            bundles = paths.owners
            totals = np.bincount(bundles, paths.values, len(master.counts))
            counts = paths.values * (master.counts / np.maximum(totals, 1e-9))[bundles]
            exposures = master.pricer.compute_exposures(bundles, paths.matrix)
        binding_sets = master.cuts.nodes[master.duals.cuts > 0]
        new_cuts = self._search.find_cuts(bundles, counts, exposures, binding_sets)
        master.update_cuts(new_cuts)
        terms_per_set = self._group_count + int(np.count_nonzero(counts))
        self._work += _SET_WORK * self._search.set_count * terms_per_set
        return len(new_cuts.rhs) > 0

    def _improve_solution(self, round_index: int, round_work: int) -> None:
        """Iterate for about half as long as the other steps of the round, which did `round_work`."""
        size = len(self._design.commodities.source) * len(self._design.lengths)
        max_count = min((_INITIAL_ITERATIONS + round_index) * max(_SMALL_SIZE // size, 1), _MAX_ITERATIONS)
        balanced_count = round_work // (2 * _ITERATION_WORK * max(self._master.entry_count, 1))
        iteration_count = min(max(balanced_count, _MIN_ITERATIONS), max_count)
        self._master.improve_solution(iteration_count)
        self._work += _ITERATION_WORK * self._master.entry_count * iteration_count
