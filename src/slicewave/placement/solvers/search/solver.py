"""The `search` solver: the region, the host penalties and the work budget of the beam search."""

import math
from functools import lru_cache

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import IntArray
from slicewave.placement.model.arrays import Placement, Substrate
from slicewave.placement.requests import ALL_FEATURES, Request
from slicewave.placement.solvers.path_cost_cache import COST_SCALE, INFINITE_COST
from slicewave.placement.solvers.search.beam import Assignment, Beam, list_cheapest_hosts, run_beam_search
from slicewave.placement.solvers.search.local_search import Population, improve_placement
from slicewave.placement.solvers.search.penalties import PenaltyInputs, PenaltyWeights, compute_host_penalties
from slicewave.placement.solvers.search.price_matrix import can_cache_all_rows
from slicewave.placement.solvers.search.regions import REGION_NODE_COUNT, Region
from slicewave.placement.solvers.search_space import SearchSpace, SearchSpaceFactory
from slicewave.placement.solvers.transport_graph import TransportGraph, TransportPricing, has_vertices
from slicewave.placement.state.substrate_state import Outcome, PlacementState

# The work budget.
_BASE_STEPS = 16_000  # at effort 1; a step takes about 40 ns
_BASE_FUNCTION_COUNT = 10  # above this, the budget grows in proportion to the number of functions
_CONTENTION_THRESHOLD = 0.25  # a request with more functions than this fraction of the nodes gets more work
_MAX_CONTENTION_FACTOR = 16
_MIN_STEPS_PER_MEMBER = 16  # of the beam, over one pass; this bounds the width that the budget can afford
_MAX_BEAM_WIDTH = 2**15  # bounds the memory
_MAX_REGIONS = 3  # searched on a large substrate, before all of it is
_PROBE_EFFORT = 0.02  # for each relaxed request that is tried to explain a rejection

# With prices, the budgets of the beam and of the local search, relative to the above. The second applies to a
# request of `_BASE_FUNCTION_COUNT` functions, and falls with the square of their number.
_PRICED_BEAM_FACTOR = 2
_LOCAL_SEARCH_FACTOR = 4

# The beam widths of the passes on lightpaths, at effort 1. A pass runs only if the one before found nothing.
_TRANSPORT_WIDTHS = (12, 32)
_MAX_ROUTED = 4  # assignments whose true prices are compared, at effort 1; 1 rejects up to a tenth more
_COST_TOLERANCE = COST_SCALE // 100  # a smaller saving is not worth routing another assignment

# The weights of the host penalties.
_STRANDING_WEIGHT = 0.15  # at full load; higher accepts more under load, and lowers each request's R2C
_INCIDENT_BANDWIDTH_WEIGHT = (
    0.01  # just enough to start the beam from nodes whose links can carry the request
)
_HUB_WEIGHT = 0.05  # for a sparse request; higher fills a tight network better, and costs hops
_CONTENDED_HUB_WEIGHT = 0.1  # for every request, while any running slice needs a hub
_SPARSE_DEGREE_RATIO = 0.25  # a request is sparse up to this fraction of the substrate's mean degree
_SCARCITY_WEIGHT = 10  # anything from a third of this to three times it accepts about as many requests
_EXHAUSTION_WEIGHT = 3.5  # 0 can double the rejections where CPU binds; higher costs hops
_CLAIMED_TRANSPORT_WEIGHT = 1  # 0 rejects half as many again if functions are pinned to half of the nodes


class SearchSettings(Settings):
    effort: float = Field(1, gt=0, le=10_000)
    """The work budget per request, relative to the default. Time grows about in proportion to it."""
    guard: float = Field(1, ge=0, le=1000)
    """How strongly to avoid the nodes that confined functions will need. 0 takes the cheapest hosts."""


class Search:
    """Beam search with a look-ahead bound. It widens until it has an optimum or its budget is spent."""

    Settings = SearchSettings
    honours = ALL_FEATURES

    def __init__(self, settings: SearchSettings, seed: int = 0) -> None:
        self.settings = settings
        self._factory = SearchSpaceFactory(seed)
        self._get_beam = lru_cache(2)(Beam.allocate)  # for the full substrate, and for a region
        self._get_population = lru_cache(1)(Population.allocate)
        self._get_region = lru_cache(1)(Region)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the best placement found, or a rejection that names the binding constraint."""

        def probe(substrate: Substrate, relaxed_request: Request) -> Placement | None:
            costs = state.compute_host_costs(request)
            workspace = state.get_workspace(request)
            space = self._factory.create(substrate, state.get_demand(relaxed_request), costs, workspace)
            return self._search(state, space, _PROBE_EFFORT)

        placement = self.find_placement(state, request, request.id)
        if placement is None and state.pricing is not None:
            # The state routes these hosts from the fibre graph, and names the optical cause if that fails.
            placement = probe(state.substrate, request)
        return placement or state.reject(request, probe=probe)

    def find_placement(
        self, state: PlacementState, request: Request, stream_key: object, is_joint: bool = True
    ) -> Placement | None:
        """Search at the optical layer's prices if it has any, or else by regions and then the full substrate.

        Args:
            state: The compute layer.
            request: The request.
            stream_key: Selects the stream of random numbers, together with the solver's seed.
            is_joint: If false, a state on lightpaths is searched as its fibre graph, which gives no routes.

        Returns:
            The best placement of the first search that finds one, or None.
        """
        demand = state.get_demand(request)
        costs = state.compute_host_costs(request)
        workspace = state.get_workspace(request)
        effort = self.get_effort(state)
        factory = self._factory
        factory.reseed(stream_key)
        if is_joint and state.pricing is not None:
            space = factory.create(state.substrate, demand, costs, workspace)
            return space and self._search_transport(state, state.pricing, request, space, effort)
        if len(state.node_capacity) > REGION_NODE_COUNT:
            region = self._get_region(state)
            region_count = 1 if request.previous_hosts else _MAX_REGIONS  # a resize has a fixed centre
            for _ in range(region_count):
                local_demand = region.recentre(demand, request.previous_hosts, workspace, factory.rng_state)
                space = factory.create(
                    region.substrate, local_demand, costs.select_nodes(region.nodes), workspace
                )
                placement = self._search(state, space, effort, region.nodes)
                if placement and all(node in region.nodes for _, node in request.previous_hosts):
                    return placement._replace(hosts=region.nodes[placement.hosts])
        return self._search(state, factory.create(state.substrate, demand, costs, workspace), effort)

    def get_effort(self, state: PlacementState) -> float:
        """Return the effort for the next request. A subclass may vary it with `state`."""
        return self.settings.effort

    def penalise_hosts(self, state: PlacementState, space: SearchSpace, nodes: IntArray) -> None:
        """Fill `space.host_cost`. `nodes` has the index in `state` of each node of `space`."""
        scarcity = state.scarcity
        mean_link_capacity = scarcity.mean_link_capacity
        if has_vertices(space.transport):
            mean_link_capacity = state.pricing.mean_link_capacity
            weights = PenaltyWeights(
                stranding=0.0,
                incident_bandwidth=0.0,
                hub=0.0,
                scarcity=self._get_scarcity_weight(state),
                exhaustion=_EXHAUSTION_WEIGHT * self.settings.guard,
                claimed_transport=_CLAIMED_TRANSPORT_WEIGHT * self.settings.guard,
            )
        elif _has_prices(state) and not self.settings.guard:
            weights = PenaltyWeights(stranding=0.0, incident_bandwidth=0.0, hub=0.0, scarcity=0.0)
        else:
            weights = PenaltyWeights(
                stranding=_STRANDING_WEIGHT * sum(state.compute_utilisation()) / 2,
                incident_bandwidth=_INCIDENT_BANDWIDTH_WEIGHT,
                hub=_CONTENDED_HUB_WEIGHT if scarcity.hub_slice_count else _get_hub_weight(space),
                scarcity=self._get_scarcity_weight(state),
            )
        capacity = state.node_capacity
        claims = scarcity.claims
        if weights.scarcity and len(nodes) < len(capacity):
            capacity = capacity[nodes]
            claims = claims[nodes]
        inputs = PenaltyInputs(
            capacity,
            claims,
            scarcity.bandwidth_claims,
            mean_link_capacity,
            np.empty(len(nodes)),
            np.empty(len(nodes)),
        )
        compute_host_penalties(space, weights, inputs)

    def _get_scarcity_weight(self, state: PlacementState) -> float:
        return _SCARCITY_WEIGHT * self.settings.guard if state.scarcity.confined_slice_count else 0.0

    def _search_transport(
        self,
        state: PlacementState,
        pricing: TransportPricing,
        request: Request,
        space: SearchSpace,
        effort: float,
    ) -> Placement | None:
        """Return the cheapest hosts at the prices of `pricing` whose links it can route, with the routes."""
        graph = pricing.price_links(request)
        space = space._replace(transport=graph)
        nodes = np.arange(len(state.node_capacity))
        widths = [min(math.ceil(width * effort), _MAX_BEAM_WIDTH) for width in _TRANSPORT_WIDTHS]
        beam = self._get_beam(len(space.order), len(nodes), max(widths))
        failed_hosts: set[tuple[int, ...]] = set()
        for pass_index, width in enumerate(widths):
            self.penalise_hosts(state, space, nodes)
            assignments, is_exhaustive = list_cheapest_hosts(space, beam, width, 1.0 if pass_index else 0.0)
            untried = [assignment for assignment in assignments if assignment.hosts not in failed_hosts]
            placement = _route_cheapest(pricing, graph, request, untried, math.ceil(_MAX_ROUTED * effort))
            if placement or is_exhaustive:
                return placement
            failed_hosts.update(assignment.hosts for assignment in untried)
        return None

    def _search(
        self,
        state: PlacementState,
        space: SearchSpace | None,
        effort: float,
        region_nodes: IntArray | None = None,
    ) -> Placement | None:
        """Search `space`, which covers `region_nodes` or else the full substrate."""
        if space is None:
            return None
        nodes = np.arange(len(state.node_capacity)) if region_nodes is None else region_nodes
        max_steps = _BASE_STEPS * self.settings.effort * _MAX_CONTENTION_FACTOR
        max_width = min(1 + int(max_steps / _MIN_STEPS_PER_MEMBER), _MAX_BEAM_WIDTH)
        uses_matrix = _has_prices(state) and can_cache_all_rows(space)
        matrix_link_count = len(space.draft.hops) if uses_matrix else 0
        beam = self._get_beam(len(space.order), len(nodes), max_width, matrix_link_count)
        self.penalise_hosts(state, space, nodes)
        function_count = len(space.demand.resources)
        size_factor = max(1, function_count / _BASE_FUNCTION_COUNT)
        budget_steps = float(
            _BASE_STEPS * effort * size_factor * _compute_contention_factor(function_count, len(nodes))
        )
        beam_steps = budget_steps * (_PRICED_BEAM_FACTOR if uses_matrix else 1)
        cost, is_final = run_beam_search(space, beam, beam_steps, self._get_scarcity_weight(state) > 0)
        if cost == INFINITE_COST:
            return None
        if uses_matrix:
            steps = budget_steps * _LOCAL_SEARCH_FACTOR * min(function_count / _BASE_FUNCTION_COUNT, 1) ** 2
            population = self._get_population(len(space.order))
            improve_placement(space, population, beam.matrix.link_order, cost, is_final, steps)
        return space.best.copy_trimmed(space.demand)


def _route_cheapest(
    pricing: TransportPricing,
    graph: TransportGraph,
    request: Request,
    assignments: list[Assignment],
    max_routed_count: int,
) -> Placement | None:
    """Route `assignments` in order, and return the cheapest at the true prices of its routes.

    A true price is seldom below its estimate. The loop therefore ends at the first estimate that is no better
    than the best result, or after `max_routed_count` results.
    """
    cost_per_price, max_link_cost = graph.scale.item(0)
    best_placement = None
    best_cost = math.inf
    routed_count = 0
    for assignment in assignments:
        if assignment.cost >= best_cost - _COST_TOLERANCE or routed_count == max_routed_count:
            break
        if result := pricing.route_hosts(request, assignment.hosts):
            placement, price = result
            link_cost = min(price * cost_per_price, max_link_cost * len(request.links))
            cost = assignment.cost - assignment.link_cost + link_cost
            routed_count += 1
            if cost < best_cost:
                best_placement = placement
                best_cost = cost
    return best_placement


def _has_prices(state: PlacementState) -> bool:
    return state.prices.is_priced or state.substrate.is_priced


def _get_hub_weight(space: SearchSpace) -> float:
    """Return the hub weight for a sparse request, which can do without hubs, and 0 for any other."""
    mean_degree = 2 * len(space.demand.bandwidth) / len(space.demand.resources)
    arc_count = space.substrate.first_arc.item(-1)
    is_sparse = mean_degree * len(space.substrate.node_free) <= _SPARSE_DEGREE_RATIO * arc_count
    return _HUB_WEIGHT if is_sparse else 0.0


def _compute_contention_factor(function_count: int, node_count: int) -> float:
    """Return the factor on the budget of a request whose functions compete for nodes.

    The look-ahead bound gives every function its cheapest host, so it is weakest for such a request.
    """
    return min(max(function_count / node_count / _CONTENTION_THRESHOLD, 1) ** 3, _MAX_CONTENTION_FACTOR)
