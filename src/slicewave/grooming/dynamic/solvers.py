"""Online solvers that choose among the k shortest paths of each node pair."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.grooming.dynamic.capacity_loss import (
    CapacityLossCache,
    CapacityLossParameters,
    create_capacity_loss_cache,
)
from slicewave.grooming.dynamic.event_loop import choose_route
from slicewave.grooming.dynamic.path_table import PathOrder, PathTable
from slicewave.grooming.dynamic.workspace import (
    FF_KSP,
    KSP_EF,
    KSP_FF,
    KSP_LF,
    LOOKAHEAD,
    MSCL_KSP,
    Policy,
    create_ksp_workspace,
)
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.search.weights import Weight, Weights
from slicewave.grooming.state import GroomingState
from slicewave.jit import IntArray

# The edge weights of the exhaustive search, for a flow that fits on none of the k paths.
FALLBACK_WEIGHTS = Weights(wavelength_link=100, lightpath=100).array()

_MAX_CACHED_LIGHTPATHS = 200_000  # bounds the memory that speeds up `KspContext.build_route`


class PathSettings(Settings):
    """The settings of the baseline solvers."""

    k: int = Field(50, ge=1, le=1_000)
    """The number of candidate paths per node pair."""
    order: PathOrder = "spectrum"
    """Take the k paths with the fewest `hops` or `km`. `spectrum` sorts the former by the slots they need."""


class MsclSettings(PathSettings):
    """The settings of `MsclKsp`."""

    k: int = Field(10, ge=1, le=1_000)
    """The number of candidate paths per node pair."""
    order: PathOrder = "hops"
    """As for first fit. It also selects the route of each node pair whose capacity counts."""


class LookaheadSettings(PathSettings):
    """The settings of `Lookahead`. Costs are in slots of an empty link."""

    k: int = Field(24, ge=1, le=1_000)
    """The number of candidate paths per node pair."""
    exhaustive: bool = True
    """Search all routes before blocking a flow that fits on none of the k paths."""
    breadth: int = Field(12, ge=1, le=1_000)
    """The maximum number of feasible paths to compare."""
    slack: float = Field(3, ge=1, le=10**6)
    """Skip paths that need more than this multiple of the slots of a feasible path."""
    watched: int = Field(3, ge=0, le=16)
    """The maximum number of paths per node pair whose free start slots are monitored."""
    crowding: Weight = 61
    """The extra cost of a slot on a full link, for a flow with a single dedicated lightpath."""
    steepness: Weight = 1
    """The exponential decay rate of `crowding` in the link's free fraction."""
    neighbour: Weight = 7.7
    """The cost per free slot that is adjacent to a new lightpath."""
    sliver: Weight = 19
    """The extra cost if that slot is in a free block of fewer than three slots."""
    height: Weight = 0.82
    """The cost of starting at the highest slot rather than the lowest."""
    room: float = Field(26, ge=0, le=10**3)
    """The cost per start slot that is lost by a node pair that has ten left."""
    room_floor: float = Field(4.7, ge=0.1, le=10**3)
    """An offset that is added to each node pair's number of start slots."""
    room_power: float = Field(0.59, ge=0, le=10)
    """The exponent by which the cost of a start slot falls as a node pair has more."""
    room_bend: float = Field(0.71, ge=0, le=100)
    """The weight of the quadratic cost of losing several start slots on one path."""
    room_size: float = Field(0.6, ge=0, le=1)
    """Start slots are counted for a flow of this fraction of the largest feasible mode."""
    shared_crowding: Weight = 7.1
    """`crowding`, for flows that may share lightpaths or traverse several."""
    shared_steepness: Weight = 12
    """`steepness`, for flows that may share lightpaths or traverse several."""
    lightpath: Weight = 0.077
    """The cost of setting up a lightpath."""
    transceiver: Weight = 32
    """The cost of a node's last free transceiver."""
    transceiver_steepness: Weight = 3.2
    """The exponential decay rate of `transceiver` in the node's fraction of free transceivers."""
    unused: Weight = 0.046
    """The fraction of a new lightpath's unused capacity that is charged to its first flow."""
    unused_bypass: Weight = 0.27
    """The additional fraction if the lightpath bypasses a node."""
    ridden_bypass: Weight = 0.46
    """Multiplies the cost of traversing an existing lightpath that bypasses a node."""
    rise: Weight = 3.6
    """The weight of the increase in a lightpath's peak load, where the flow's own peak has weight 1."""
    gap: Weight = 0.11
    """The relative extra cost of using an empty lightpath rather than filling one."""


class KspContext:
    """A solver's candidate paths and work arrays, for one network and one set of failures."""

    def __init__(self, state: GroomingState, solver: "KspFf", capacity_loss: CapacityLossCache) -> None:
        settings = solver.settings
        policy = Policy.create_table(1)
        policy["rule"] = solver.rule
        for name, value in settings:
            if name in Policy.__annotations__:
                policy[name] = value
        self.network = state.network
        self.failures = (state.failed_links, state.failed_nodes, state.failures.drains)
        self.table = PathTable(state.network, state.spectrum.down, settings.k, settings.order)
        self.workspace = create_ksp_workspace(state.network, self.table, policy, capacity_loss)
        self._index_map = state.lightpath_table.index_map
        # (first, last, mode) of a segment -> the fields of its `Lightpath`, except the slot
        self._lightpath_fields: dict[tuple[int, int, int], tuple[object, ...]] = {}

    def get_span(self, demand: Demand) -> tuple[int, int]:
        """Return the start and stop index of the paths of `demand`. This may invalidate earlier spans."""
        pair = demand[:2]
        span = self.table.span_by_pair.get(pair)
        if span is None:
            self.get_spans(np.array([demand.source]), np.array([demand.target]))
            span = self.table.span_by_pair[pair]
        return span

    def get_spans(self, sources: IntArray, targets: IntArray) -> IntArray:
        """Return one span per pair of `sources` and `targets`.

        This may invalidate earlier spans, and replace `workspace`.
        """
        table = self.table
        if table.evict_if_full():
            self._lightpath_fields.clear()
        spans = table.get_spans(sources, targets)
        if self.workspace.fibres is not table.fibres or self.workspace.paths is not table.paths:
            self.workspace = self.workspace._replace(paths=table.paths, fibres=table.fibres)
        return spans

    def build_route(self, segments: Iterable[Sequence[int]]) -> Route:
        """Return the route of `segments`, each of which is the fields of a `RouteSegment`."""
        route = []
        for _, mode, slot, first, last in segments:
            fields = self._lightpath_fields.get((first, last, mode)) or self._cache_fields(first, last, mode)
            # The constructor of `Lightpath` would take longer than the search.
            route.append(tuple.__new__(Lightpath, (slot,) + fields))  # noqa: RUF005
        return tuple(route)

    def _cache_fields(self, first: int, last: int, mode: int) -> tuple[object, ...]:
        if len(self._lightpath_fields) > _MAX_CACHED_LIGHTPATHS:
            self._lightpath_fields.clear()
        lightpath = self._index_map.build_lightpath(self.table.fibres[first:last].tolist(), 0, mode)
        return self._lightpath_fields.setdefault((first, last, mode), lightpath[1:])


class KspFf:
    """Online: the first feasible one of k shortest paths, on its lowest free slots (KSP-FF).

    Args:
        settings: An instance of `Settings`. The default has the default values.
        seed: Unused, because the solver is deterministic.
    """

    Settings: ClassVar[type[PathSettings]] = PathSettings
    rule: ClassVar[int] = KSP_FF

    def __init__(self, settings: Any = None, seed: int = 0) -> None:
        self.settings: Any = settings or self.Settings()
        self.exhaustive: bool = getattr(self.settings, "exhaustive", False)
        self._context: KspContext | None = None

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        """Return a route for `flow` in `state`, or None to block it. `state` is not changed."""
        context = self.get_context(state)
        demand = state.get_demand(flow)
        first_path, stop_path = context.get_span(demand)
        workspace = context.workspace
        segment_count = choose_route(state.network, state.spectrum, workspace, demand, first_path, stop_path)
        if segment_count:
            return context.build_route(map(workspace.segments.item, range(segment_count)))
        return state.cheapest_route(flow, FALLBACK_WEIGHTS) if self.exhaustive else None

    def get_context(self, state: GroomingState) -> KspContext:
        """Return the context for `state`, which is rebuilt when its network or its failures change."""
        context = self._context
        if context is None or context.network is not state.network:
            context = KspContext(state, self, self.create_capacity_loss(state.network))
        elif context.failures != (state.failed_links, state.failed_nodes, state.failures.drains):
            context = KspContext(state, self, context.workspace.capacity_loss)
        self._context = context
        return context

    def create_capacity_loss(self, network: OpticalNetwork) -> CapacityLossCache:
        """Return the capacity-loss cache for `network`. A baseline monitors no paths."""
        parameters = CapacityLossParameters(weight=0, floor=1, power=0, curvature=0, size=0)
        return create_capacity_loss_cache(network, 0, parameters)


class FfKsp(KspFf):
    """Online: the lowest free slots of any of k shortest paths, on the first such path (FF-KSP)."""

    rule = FF_KSP


class KspLf(KspFf):
    """Online: the first feasible one of k shortest paths, on its highest free slots (last fit, KSP-LF)."""

    rule = KSP_LF


class KspEf(KspFf):
    """Online: the first feasible path, in a free block of exactly its width if it has one (KSP-EF)."""

    rule = KSP_EF


class MsclKsp(KspFf):
    """Online: the path and slots with the minimum slot-continuity capacity loss (MSCL-KSP)."""

    Settings = MsclSettings
    rule = MSCL_KSP


class Lookahead(KspFf):
    """Online: the route and slots that leave the most capacity for later flows, under tuned costs."""

    Settings = LookaheadSettings
    rule = LOOKAHEAD

    def create_capacity_loss(self, network: OpticalNetwork) -> CapacityLossCache:
        """Return a cache that monitors up to `settings.watched` paths per node pair of `network`."""
        settings = self.settings
        parameters = CapacityLossParameters(
            weight=settings.room,
            floor=settings.room_floor,
            power=settings.room_power,
            curvature=settings.room_bend,
            size=settings.room_size,
        )
        return create_capacity_loss_cache(network, settings.watched, parameters)
