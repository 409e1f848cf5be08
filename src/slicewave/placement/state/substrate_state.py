"""The compute layer: the substrate and its running slices. Solvers propose; only this state commits."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, Protocol

import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.core.undo_log import UndoLog
from slicewave.jit import BoolArray, IntArray
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.failures import FailureSet
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import (
    FAILED,
    Demand,
    Placement,
    compute_utilisation,
    release_resources,
    reserve_resources,
)
from slicewave.placement.model.costs import HostCosts, NodePrices
from slicewave.placement.model.demands import DemandBuilder
from slicewave.placement.model.index_map import IndexMap
from slicewave.placement.model.substrates import build_substrate, measure_links, require_cpu
from slicewave.placement.requests import Request
from slicewave.placement.routing.links import route_hosts
from slicewave.placement.state.drain_mask import DrainMask
from slicewave.placement.state.host_scarcity import HostScarcity
from slicewave.placement.state.rejections import Probe, Rejection, explain_rejection
from slicewave.placement.state.relaxations import RejectionContext, RelaxedSubstrates
from slicewave.placement.state.slice_registry import Slice, SliceRegistry
from slicewave.placement.state.solver_workspace import SolverWorkspace
from slicewave.quantities import units_down

Outcome = Placement | Rejection
"""What a solver returns for a request."""

Transport = Literal["links", "lightpaths"]

# The initial size of the solvers' work arrays, which grow when a larger request arrives.
_INITIAL_FUNCTION_COUNT = 16
_INITIAL_VIRTUAL_LINK_COUNT = 64


class PlacementSolver(Protocol):
    """An online placement algorithm, which decides one request at a time.

    Only `place` is required. A solver may also have:

    - `honours`: which of "chains", "apart", "protected" and "replaces" it supports. A request with any other
      of these features is an error.
    - `learn(state, request, outcome)`: called after the outcome of each arrival is committed.
    - `details`: a dictionary whose entries are added to the decision that it just made.
    - `Settings`: a subclass of `sw.Settings`. The solver is then built as `cls(settings, seed)`.
    """

    def place(self, state: "PlacementState", request: Request) -> Outcome:
        """Propose a placement for one request.

        Args:
            state: The current state, which the solver must leave unchanged.
            request: The request. Each of its `together` groups is already merged into one function.

        Returns:
            A placement, usually from `state.route`, or a rejection, usually from `state.reject`.
        """
        ...


class PlacementState(SliceRegistry):
    """The residual node resources and link bandwidth of a network, and the slices that run on it.

    A solver reads it, and calls `hosts_for`, `route` and `reject`, none of which changes it. Nodes and links
    are indexed in the order of the topology, and amounts are integer millionths.

    Args:
        topology: The network. Every node needs a "cpu", and every link a bandwidth.
        failures: The failure set of the `NetworkState` that owns this layer, if there is one.
        undo_log: The log of that owner's transactions.

    Attributes:
        transport: What carries the virtual links: "links", or in a subclass "lightpaths".
        pricing: Prices node pairs by their optical cost for `search`. None on links.
        topology: The network.
        resources: The names of the node resources, in the order of their columns. The first is "cpu".
        substrate: The network as arrays, which a solver must not change. Its `node_free[node, resource]`
            and `link_free[link]` are the residual capacities, or -1 after a failure and during a drain.
        node_capacity: The capacity of each node and resource.
        link_capacity: The bandwidth of each link.
        link_ends: The two node indices of each link.
        slices: The running slices, by request id as a string.
        unprotected_slice_ids: The ids of the running slices that lack a backup for a protected link.

    Raises:
        InputError: A node has no "cpu", a link has no bandwidth, or there are too many node resources.
    """

    transport: Transport = "links"
    pricing: Any = None
    _periods: int | None = None  # of the lightpaths

    def __init__(
        self, topology: Topology, failures: FailureSet | None = None, undo_log: UndoLog | None = None
    ) -> None:
        super().__init__(undo_log or UndoLog())
        self.topology = topology
        self.failures = failures or FailureSet(topology)
        with prefix_errors(topology.origin):
            require_cpu(topology)
            self.link_capacity, latencies = self._measure_links()
        resource_names = (name for node in topology.nodes for name in node.resources)
        self.resources = tuple(dict.fromkeys(["cpu", *resource_names]))
        input_limits.require_within_limit(
            len(self.resources), input_limits.MAX_NODE_RESOURCES, "node resources", "remove some"
        )
        self.node_capacity = np.array(
            [[units_down(node.resources.get(name, 0)) for name in self.resources] for node in topology.nodes]
        )
        self.link_ends = compute_link_endpoints(topology)
        self.substrate = build_substrate(
            topology, self.link_ends, self.node_capacity, self.link_capacity, latencies
        )
        empty = self.substrate._replace(node_free=self.node_capacity, link_free=self.link_capacity)
        self._relaxed = RelaxedSubstrates.build(topology, self.resources, self.substrate, empty)
        self._relaxed_empty = RelaxedSubstrates.build(topology, self.resources, empty, empty)
        self.scarcity = HostScarcity(empty)
        self.prices = NodePrices(topology)
        link_without_latency = topology.links[latencies.index(None)] if None in latencies else None
        self.build_demand: Callable[[Request], Demand] = DemandBuilder(
            topology, self.resources, link_without_latency, self._periods
        )
        self._index_map = IndexMap(topology)
        self._drain_mask: DrainMask | None = None
        self._cached_demand: tuple[Request, Demand] | None = None
        self._workspace = SolverWorkspace.allocate(
            self.substrate, _INITIAL_FUNCTION_COUNT, _INITIAL_VIRTUAL_LINK_COUNT
        )

    def hosts_for(self, request: Request, function: int) -> list[int]:
        """List the nodes that could host one function, ignoring the other functions of its request.

        Args:
            request: The request.
            function: An index into `request.functions`.

        Returns:
            The indices of the allowed nodes that have enough residual resources, in ascending order.

        Raises:
            InputError: `request` names a resource or a host that the topology lacks.
        """
        demand = self.get_demand(request)
        fits = (self.substrate.node_free >= demand.resources[function]).all(axis=1)
        if len(demand.allowed):
            fits &= demand.allowed[function]
        return np.flatnonzero(fits).tolist()

    def route(self, request: Request, hosts: Sequence[int]) -> Outcome:
        """Complete a node mapping by routing each virtual link, in order, on its cheapest feasible path.

        It enforces allowed hosts, capacities, latency bounds, `chains`, `apart` and `protected`.

        Args:
            request: The request.
            hosts: A node index for each function of `request`.

        Returns:
            The placement, which is not committed, or a rejection if a function or a link does not fit.

        Raises:
            ValueError: `hosts` does not have one entry per function.
            InputError: `request` names a resource or a host that the topology lacks.
        """
        if len(hosts) != len(request.functions):
            raise ValueError(f"{len(hosts)} hosts were given for {len(request.functions)} functions")
        demand = self.get_demand(request)
        workspace = self._ensure_workspace(demand)
        draft = workspace.draft
        cost = route_hosts(self.substrate, demand, workspace.path_search, np.array(hosts, np.int64), draft)
        return draft.copy_trimmed(demand) if cost < math.inf else self.reject(request, draft)

    def reject(
        self, request: Request, attempt: Placement | None = None, probe: Probe | None = None
    ) -> Rejection:
        """Diagnose a request for which the solver found no placement.

        Args:
            request: The request.
            attempt: A draft that the solver could not complete.
            probe: A fast search, which is run on relaxed requests to find the binding constraint.

        Returns:
            A rejection with the most specific reason that was found.

        Raises:
            InputError: `request` names a resource or a host that the topology lacks.
        """
        demand = self.get_demand(request)
        workspace = self._ensure_workspace(demand)
        context = RejectionContext(
            request, demand, self._relaxed, workspace.path_search, workspace.candidates
        )
        return explain_rejection(context, self._relaxed_empty, attempt, probe)

    def refresh(self) -> None:
        """Bring `substrate` up to date before a solver reads it. On links it always is."""

    def complete_placement(self, request: Request, placement: Placement) -> Outcome:
        """Return a solver's `placement` of `request` in the form that `commit` takes."""
        return placement

    def expand_placement(
        self, request: Request, part: Placement, hosts: Sequence[int], links: Sequence[int]
    ) -> Placement:
        """Return the placement of `request` that has the paths of `part`, and no others.

        Args:
            request: The request.
            part: The placement of a request that has only some of its virtual links.
            hosts: A node index for each function of `request`.
            links: For each virtual link of `part`, its index in `request.links`. `part` has the backups of
                either all or none of the protected ones.
        """
        link_count = len(request.links)
        protected_links = [index for index, link in enumerate(request.links) if link.protected]
        backups = [backup for backup, working in enumerate(protected_links, link_count) if working in links]
        paths = dict(zip([*links, *backups], part.list_paths(), strict=False))
        return Placement.of(
            hosts, [paths.get(index, []) for index in range(link_count + len(protected_links))]
        )

    def get_demand(self, request: Request) -> Demand:
        """Return `request` as arrays, which are cached for the running slices and the latest request.

        Raises:
            InputError: `request` names a resource or a host that the topology lacks.
        """
        running = self.slices.get(str(request.id))
        if running is not None and running.request is request:
            return running.demand
        if self._cached_demand is None or self._cached_demand[0] is not request:
            try:
                self._cached_demand = (request, self.build_demand(request))
            except InputError as error:
                raise InputError(f"{request.location}: {error}") from None
        return self._cached_demand[1]

    def get_workspace(self, request: Request) -> SolverWorkspace:
        """Return work arrays that are large enough for `request`."""
        return self._ensure_workspace(self.get_demand(request))

    def compute_host_costs(self, request: Request) -> HostCosts:
        """Return the cost of each function of `request` on each node."""
        return self.prices.compute_host_costs(self.substrate, request, self.get_demand(request))

    def compute_utilisation(self) -> tuple[float, float]:
        """Return the fractions of all CPU and of all bandwidth that are reserved or have failed."""
        return compute_utilisation(self.substrate, self._relaxed.empty)

    def compute_residuals(self) -> tuple[IntArray, IntArray]:
        """Return copies of `node_free` and `link_free` that have the residuals of drained elements too."""
        self.refresh()
        with self._drain_mask or nullcontext():
            return self.substrate.node_free.copy(), self.substrate.link_free.copy()

    def is_empty(self) -> bool:
        """Return whether all capacity is free: nothing is reserved, and nothing has failed."""
        has_free_nodes = np.array_equal(self.substrate.node_free, self.node_capacity)
        return has_free_nodes and np.array_equal(self.substrate.link_free, self.link_capacity)

    def commit(self, request: Request, placement: Placement) -> None:
        """Reserve the resources of `placement`, and add `request` to the running slices.

        Raises:
            InputError: A slice with the id of `request` is running.
            VerificationError: `placement` is malformed or exceeds a residual capacity.
        """
        id = str(request.id)
        if id in self.slices:
            raise InputError(f'{request.location}: a slice with the id "{id}" is running; use a unique id')
        running = self.occupy(request, self.get_demand(request), placement)
        self._register(id, running, next(self._commit_counter))

    def release(self, id: str | int) -> Slice:
        """Remove the running slice `id`, free its resources, and return it."""
        running = self._unregister(str(id))
        self.vacate(running)
        return running

    def occupy(self, request: Request, demand: Demand, placement: Placement) -> Slice:
        """Reserve the resources of `placement` without adding it to `slices`, as in a tentative change.

        Drained elements are not refused, since a slice that remains on one must be able to return to it.

        Returns:
            The slice, which `vacate` accepts.

        Raises:
            VerificationError: `placement` is malformed or exceeds a residual capacity.
        """
        converted = placement.to_kernel_layout()
        if converted is None or not self._adjust_residuals(reserve_resources, demand, converted):
            raise VerificationError(f"request {request.id}: the placement is malformed or does not fit")
        running = Slice(request, demand, converted)
        self._update_host_statistics(running, 1)
        if self._undo_log.is_recording:
            self._undo_log.record(PlacementState.vacate, self, running)  # a subclass records its own changes
        return running

    def vacate(self, running: Slice) -> None:
        """Free the resources of `running` without removing it from `slices`. This undoes `occupy`."""
        self._adjust_residuals(release_resources, running.demand, running.placement)
        self._update_host_statistics(running, -1)
        if self._undo_log.is_recording:
            self._undo_log.record(PlacementState.occupy, self, *running)

    def apply_failures(self) -> list[Slice]:
        """Make the capacities agree with `failures`. Release and return the slices that they interrupt.

        No drain may be applied meanwhile.
        """
        node_is_down = self.failures.compute_node_mask()
        link_is_down = self.failures.compute_link_mask()
        failed_nodes = np.flatnonzero(node_is_down).tolist()
        failed_links = np.flatnonzero(link_is_down).tolist()
        affected = [self.release(id) for id in self.list_slices_using(failed_nodes, failed_links)]
        self._mark_failed(node_is_down, link_is_down)
        return affected

    def apply_drains(self, node_is_drained: BoolArray, link_is_drained: BoolArray) -> None:
        """Hide exactly these nodes and links from solvers. The slices on them keep their resources."""
        if self._drain_mask is not None:
            self._drain_mask.reveal_residuals()
            self._drain_mask = None
        if node_is_drained.any() or link_is_drained.any():
            self._drain_mask = DrainMask(self.substrate, node_is_drained, link_is_drained)

    def build_decision(self, request: Request, outcome: Outcome) -> dict[str, Any]:
        """Return `outcome` with ids instead of indices, as on a line of decisions.jsonl."""
        if isinstance(outcome, Rejection):
            decision = {"id": request.id, "accepted": False, **outcome._asdict()}
            if not outcome.impossible:
                del decision["impossible"]
            return decision
        return self._index_map.build_decision(request, outcome)

    def parse_placement(self, request: Request, decision: Mapping[str, Any]) -> Placement:
        """Return the placement of an accepted `decision`. This is the inverse of `build_decision`."""
        return self._index_map.parse_placement(request, decision)

    def _measure_links(self) -> tuple[IntArray, list[int | None]]:
        """Return the bandwidth of each link, and its latency in nanoseconds or None."""
        return measure_links(self.topology.links)

    def _adjust_residuals(self, kernel: Callable[..., Any], demand: Demand, placement: Placement) -> Any:
        """Call `reserve_resources` or `release_resources` on the true residuals, and return its result."""
        if self._drain_mask is None:
            return kernel(self.substrate, demand, placement)
        with self._drain_mask:
            return kernel(self.substrate, demand, placement)

    def _update_host_statistics(self, running: Slice, sign: int) -> None:
        """Add (`sign` 1) or remove (`sign` -1) a slice in the function counts and the scarcity estimate."""
        if len(self.prices.function_counts):
            np.add.at(self.prices.function_counts, running.placement.hosts, sign)
        workspace = self._ensure_workspace(running.demand)
        self.scarcity.update_claims(running.demand, workspace.path_search, workspace.candidates, sign)

    def _mark_failed(self, node_is_down: BoolArray, link_is_down: BoolArray) -> None:
        """Mark exactly these nodes and links as failed. No slice may use one whose status changes."""
        substrate = self.substrate
        node_was_down = substrate.node_free[:, 0] == FAILED
        link_was_down = substrate.link_free == FAILED
        self._undo_log.record(self._mark_failed, node_was_down, link_was_down)
        substrate.node_free[node_was_down] = self.node_capacity[node_was_down]
        substrate.node_free[node_is_down] = FAILED
        substrate.link_free[link_was_down] = self.link_capacity[link_was_down]
        substrate.link_free[link_is_down] = FAILED

    def _ensure_workspace(self, demand: Demand) -> SolverWorkspace:
        """Return the work arrays, reallocated if `demand` is larger than every earlier request."""
        draft = self._workspace.draft
        if len(demand.resources) > len(draft.hosts) or len(demand.bandwidth) > len(draft.hops):
            function_count = max(len(draft.hosts), len(demand.resources))
            virtual_link_count = max(len(draft.hops), len(demand.bandwidth))
            self._workspace = SolverWorkspace.allocate(self.substrate, function_count, virtual_link_count)
        return self._workspace
