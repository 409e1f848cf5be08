"""The `grc` solver: global resource capacity ranking (Gong, Wen, Zhu and Lee, INFOCOM 2014).

In descending order of rank, each function takes the highest-ranked node that can host it. The virtual links
then take their shortest feasible paths. One addition to the paper: functions with a list of allowed hosts are
placed first.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import Field

from slicewave.core import input_limits
from slicewave.core.settings import Settings
from slicewave.jit import FloatArray, IntArray, inner, monomorphic_kernel
from slicewave.jit.references import by_reference, passed_by_reference
from slicewave.placement.model.arrays import (
    RESERVE,
    UNPLACED,
    Demand,
    Substrate,
    adjust_node_residuals,
    can_host,
    clear_draft,
)
from slicewave.placement.requests import CONSTRAINTS, Request
from slicewave.placement.routing.links import route_and_release
from slicewave.placement.solvers.k_paths import KPathRouter
from slicewave.placement.state.candidates import count_hosts
from slicewave.placement.state.solver_workspace import SolverWorkspace
from slicewave.placement.state.substrate_state import Outcome, PlacementState

_RANK_TOLERANCE = 1e-5  # the iteration ends when the ranks, which add up to 1, change by less than this


class GrcSettings(Settings):
    damping: float = Field(0.85, ge=0, le=0.99)
    """The fraction of a node's rank that comes from its neighbours."""
    k_paths: int | None = Field(None, ge=1, le=1000)
    """Route only on this many shortest paths of the empty network. By default any path may be used."""


class RankArrays(NamedTuple):
    """The result and the work arrays of `compute_ranks`, for the nodes of a substrate or of a request."""

    rank: FloatArray
    resource_term: FloatArray  # (1 - damping) × the node's fraction of all resources
    incident_bandwidth: FloatArray
    rank_per_bandwidth: FloatArray  # the rank that the node passes to a neighbour, per unit of bandwidth

    @staticmethod
    def allocate(node_count: int) -> "RankArrays":
        return RankArrays(*np.zeros((len(RankArrays._fields), node_count)))


@passed_by_reference
class GrcWorkspace(NamedTuple):
    link_source: IntArray  # substrate link -> one of its nodes
    link_target: IntArray  # substrate link -> the other
    nodes: RankArrays
    functions: RankArrays

    @staticmethod
    def allocate(state: PlacementState) -> "GrcWorkspace":
        link_source, link_target = state.link_ends.T.copy()
        nodes = RankArrays.allocate(len(state.node_capacity))
        return GrcWorkspace(link_source, link_target, nodes, RankArrays.allocate(input_limits.MAX_FUNCTIONS))


class Grc:
    """Ranks nodes and functions by the resources at and around them, and matches the two rankings."""

    Settings = GrcSettings

    def __init__(self, settings: GrcSettings, seed: int = 0) -> None:
        self.settings = settings
        self.honours = {"apart"} if settings.k_paths else CONSTRAINTS
        self._get_ranks = lru_cache(1)(GrcWorkspace.allocate)
        self._get_k_path_router = lru_cache(1)(KPathRouter)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the placement that matches the rankings, or a rejection if it does not fit."""
        demand = state.get_demand(request)
        workspace = state.get_workspace(request)
        cost = _place_by_rank(
            state.substrate, demand, workspace, self._get_ranks(state), self.settings.damping
        )
        draft = workspace.draft
        if self.settings.k_paths:
            hosts = draft.hosts[: len(demand.resources)].tolist()
            if UNPLACED not in hosts:
                return self._get_k_path_router(state, self.settings.k_paths).route(request, hosts)
        return draft.copy_trimmed(demand) if cost < math.inf else state.reject(request, draft)


@monomorphic_kernel
def _place_by_rank(
    substrate: Substrate, demand: Demand, workspace: SolverWorkspace, ranks: GrcWorkspace, damping: float
) -> float:
    """Fill `workspace.draft`. Return its link cost, or infinity if it is incomplete."""
    demand = by_reference(demand)
    draft = workspace.draft
    function_count = len(demand.resources)
    node_count = len(substrate.node_free)
    compute_ranks(
        substrate.node_free, ranks.link_source, ranks.link_target, substrate.link_free, damping, ranks.nodes
    )
    compute_ranks(demand.resources, demand.source, demand.target, demand.bandwidth, damping, ranks.functions)
    node_rank = ranks.nodes.rank
    function_rank = ranks.functions.rank
    for function in range(len(demand.allowed)):  # ranks are below 1, so the fewest allowed hosts come first
        function_rank[function] += node_count - count_hosts(demand.allowed, function, node_count)
    clear_draft(demand, draft)
    for _ in range(function_count):
        function = 0
        max_rank = -1.0
        for other in range(function_count):
            if draft.hosts[other] == UNPLACED and function_rank[other] > max_rank:
                function = other
                max_rank = function_rank[other]
        host = UNPLACED
        max_rank = -1.0
        for node in range(node_count):
            if node_rank[node] > max_rank and can_host(substrate, demand, draft.hosts, function, node):
                host = node
                max_rank = node_rank[node]
        if host == UNPLACED:
            break
        draft.hosts[function] = host
        adjust_node_residuals(substrate, demand, function, host, RESERVE)
    return route_and_release(substrate, demand, workspace.path_search, draft, math.inf)


@inner
def compute_ranks(
    resources: IntArray,
    source: IntArray,
    target: IntArray,
    bandwidth: IntArray,
    damping: float,
    arrays: RankArrays,
) -> None:
    """Fill `arrays.rank` with the solution of r = (1 - d) c + d M r, by fixed-point iteration.

    Here d is `damping`, c has each node's fraction of `resources`, and M has each link's fraction of the
    `bandwidth` at its endpoint. `source` and `target` are the endpoints of the links.
    """
    node_count = len(resources)
    rank = arrays.rank
    resource_term = arrays.resource_term
    incident_bandwidth = arrays.incident_bandwidth
    rank_per_bandwidth = arrays.rank_per_bandwidth
    total_resources = 1e-9  # not 0, since both are divisors
    total_bandwidth = 1e-9
    for node in range(node_count):
        resource_term[node] = 0
        incident_bandwidth[node] = 0
        for resource in range(resources.shape[1]):
            resource_term[node] += max(resources[node, resource], 0)
        total_resources += resource_term[node]
    for link in range(len(bandwidth)):
        incident_bandwidth[source[link]] += max(bandwidth[link], 0)
        incident_bandwidth[target[link]] += max(bandwidth[link], 0)
        total_bandwidth += 2.0 * max(bandwidth[link], 0)
    for node in range(node_count):
        resource_term[node] *= (1 - damping) / total_resources
        # The first estimate replaces M r by the stationary distribution of M.
        rank[node] = resource_term[node] + damping * incident_bandwidth[node] / total_bandwidth
        rank_per_bandwidth[node] = damping * rank[node] / max(incident_bandwidth[node], 1)
    squared_change = 1.0
    while squared_change > _RANK_TOLERANCE**2:
        for node in range(node_count):
            rank[node] = resource_term[node]
        for link in range(len(bandwidth)):
            source_node = np.uint64(source[link])  # unsigned, which spares the test for a negative index
            target_node = np.uint64(target[link])
            link_bandwidth = float(max(bandwidth[link], 0))
            rank[source_node] += link_bandwidth * rank_per_bandwidth[target_node]
            rank[target_node] += link_bandwidth * rank_per_bandwidth[source_node]
        squared_change = 0.0
        for node in range(node_count):
            previous = rank_per_bandwidth[node]
            rank_per_bandwidth[node] = damping * rank[node] / max(incident_bandwidth[node], 1)
            squared_change += ((rank_per_bandwidth[node] - previous) * incident_bandwidth[node]) ** 2
