"""The Monte Carlo baseline of the DQMC paper (Dandachi et al., 2022): the best of N random placements."""

import math

from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import IntArray, WordArray, inline, monomorphic_kernel
from slicewave.jit.references import by_reference
from slicewave.jit.rng import create_rng_state, derive_rng_state, draw_integer
from slicewave.placement.model.arrays import (
    RESERVE,
    UNPLACED,
    Demand,
    Substrate,
    adjust_node_residuals,
    can_host,
    clear_draft,
    copy_placement,
)
from slicewave.placement.requests import CONSTRAINTS, Request
from slicewave.placement.routing.links import route_and_release
from slicewave.placement.state.solver_workspace import SolverWorkspace
from slicewave.placement.state.substrate_state import Outcome, PlacementState

# Draws by rejection sampling, before a scan of all nodes. Most nodes are feasible most of the time.
_MAX_REJECTION_DRAWS = 4


class MonteCarloSettings(Settings):
    rollouts: int = Field(8, ge=1, le=10**7)
    """Random placements tried per request."""


class MonteCarlo:
    """The best of several uniformly random choices of hosts, with links on shortest feasible paths."""

    Settings = MonteCarloSettings
    honours = CONSTRAINTS

    def __init__(self, settings: MonteCarloSettings, seed: int = 0) -> None:
        self.settings = settings
        self._seed = seed
        self._rng_state = create_rng_state()

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the sampled placement with the lowest link cost, or a rejection if none fits."""
        demand = state.get_demand(request)
        workspace = state.get_workspace(request)
        self._rng_state[0] = derive_rng_state(self._seed, request.id)
        if _sample_placements(state.substrate, demand, workspace, self.settings.rollouts, self._rng_state):
            return workspace.best.copy_trimmed(demand)
        return state.reject(request, workspace.draft)


@monomorphic_kernel
def _sample_placements(
    substrate: Substrate, demand: Demand, workspace: SolverWorkspace, rollout_count: int, rng_state: WordArray
) -> bool:
    """Leave the best placement in `workspace.best`, and return whether any was feasible."""
    demand = by_reference(demand)
    draft = workspace.draft
    best_cost = math.inf
    for _ in range(rollout_count):
        clear_draft(demand, draft)
        for function in range(len(demand.resources)):
            node = draw_uniform_host(substrate, demand, draft.hosts, function, rng_state)
            if node == UNPLACED:
                break
            draft.hosts[function] = node
            adjust_node_residuals(substrate, demand, function, node, RESERVE)
        cost = route_and_release(substrate, demand, workspace.path_search, draft, best_cost)
        if cost < best_cost:
            best_cost = cost
            copy_placement(demand, draft, workspace.best)
    return best_cost < math.inf


@inline
def draw_uniform_host(
    substrate: Substrate, demand: Demand, hosts: IntArray, function: int, rng_state: WordArray
) -> int:
    """Return a node drawn uniformly from those that can host `function` next to `hosts`, or UNPLACED."""
    node_count = len(substrate.node_free)
    for _ in range(_MAX_REJECTION_DRAWS):
        node = draw_integer(rng_state, node_count)
        if can_host(substrate, demand, hosts, function, node):
            return node
    # Reservoir sampling.
    chosen_node = UNPLACED
    feasible_count = 0
    for node in range(node_count):
        if can_host(substrate, demand, hosts, function, node):
            feasible_count += 1
            if draw_integer(rng_state, feasible_count) == 0:
                chosen_node = node
    return chosen_node
