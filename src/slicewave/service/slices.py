"""The controller's manager of slices: the simulator's solvers propose, and the verifier checks each step."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from slicewave.core.errors import InputError
from slicewave.core.input_limits import require_within_limit
from slicewave.grooming.plan import Lightpath
from slicewave.network.events import Event
from slicewave.network.topology import drop_empty_fields
from slicewave.placement.model.arrays import FAILED
from slicewave.placement.requests import ALL_FEATURES, Function, Request, VirtualLink
from slicewave.placement.solvers.invocation import invoke_solver, list_unsupported_features
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import Outcome as PlacementOutcome
from slicewave.placement.state.substrate_state import PlacementSolver, PlacementState
from slicewave.placement.verification.verifier import Verifier
from slicewave.quantities import MAX_QUANTITY
from slicewave.service.config import ControllerConfig
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.lightpath_records import (
    describe_lightpath_changes,
    describe_lightpaths,
    parse_lightpath,
)
from slicewave.service.resource_manager import (
    Impact,
    Outcome,
    ResourceManager,
    RestorationSolvers,
    validate_body,
)
from slicewave.service.responses import Document, Entry
from slicewave.simulation.slice_simulator import describe_slice_event
from slicewave.state.network_changes import RebuiltState
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import Preemption, Restoration
from slicewave.state.slice_backups import restore_backups
from slicewave.state.slice_migration import MigrationPlanner
from slicewave.state.slice_routes import RoutedPlacement

_WARM_UP_ID = "warm-up"
_MAX_CACHED_SLICES = 4_000  # at about 10 kB each; they save a failure or a drain a tenth of its time


class SliceManager(ResourceManager):
    """Admits, resizes, releases and restores slices on the compute layer."""

    kind = "slice"

    def __init__(
        self, config: ControllerConfig, state: NetworkState, entries: LazyMapping[Entry], verifier: Verifier
    ) -> None:
        super().__init__(config, state, entries)
        self._compute = state.compute
        self._verifier = verifier
        self._has_lightpaths = state.transport == "lightpaths"
        self._migration_planner = MigrationPlanner(config.max_moves) if config.max_moves else None
        # The state and the verifier rebuild their objects from `entries` on demand, to save memory.
        self._slices = LazyMapping(self._build_slice)
        self._slices.update(self._compute.slices)
        self._allocations = LazyMapping(lambda id: self._verifier.build_allocation(*self.parse_entry(id)))
        self._compute.slices = self._slices
        self._verifier.running = self._allocations
        self._compute.build_user_index()  # otherwise the first failure would rebuild every slice

    def count_running(self) -> int:
        return len(self._compute.slices)

    def parse_request(self, id: str, body: Any) -> Request:
        body = validate_body(body, id)
        for key in ("arrival", "lifetime"):
            if key in body:
                raise InputError(f'a slice runs from its PUT until its DELETE; leave "{key}" out')
        if "replaces" in body:
            raise InputError('to resize a slice, send a PATCH to its URL; leave "replaces" out')
        return Request.from_dict(body)

    def decide(self, request: Request, solvers: RestorationSolvers) -> tuple[Document, Preemption | None]:
        """If a slice is running under the request's id, it is resized."""
        limits = self._config.limits
        _require_slice_size(len(request.functions), limits.max_functions, "functions")
        _require_slice_size(len(request.links), limits.max_links, "links")
        self._evict_cached_objects()
        replaced_id = str(request.id) if str(request.id) in self._compute.slices else None
        previous_lightpaths = self._list_active_lightpaths()
        admission = self.state.admit_slice(
            request, self._solver, replaced_id, self._migration_planner, solvers.flows
        )
        decision = admission._replace(preemption=None).build_decision(self._compute)
        if unused_fields := request.list_unused_fields():
            decision["unused_fields"] = unused_fields
        if self._has_lightpaths and decision["accepted"]:
            lightpaths = self._list_active_lightpaths()
            decision = self._add_lightpaths(decision) | describe_lightpath_changes(
                self.state, lightpaths - previous_lightpaths, previous_lightpaths - lightpaths
            )
        return decision, admission.preemption

    def verify_decision(self, request: Request, decision: Document) -> None:
        replaced_id = str(request.id) if str(request.id) in self._allocations else None
        self._verifier.check_decision(request, decision, replaced_id)

    def list_migrated_decisions(self, decision: Document) -> list[Document]:
        return [self._add_lightpaths(deepcopy(migrated)) for migrated in decision.get("moved", ())]

    def release(self, id: str) -> Document:
        torn_down = self.state.release_slice(id)
        return describe_lightpath_changes(self.state, (), torn_down) if self._has_lightpaths else {}

    def prepare_restoration(self) -> PlacementSolver:
        self._evict_cached_objects()
        return _RestorationSolver(self._solver)

    def remove_affected_from_verifier(self, outcome: Outcome) -> None:
        moved, dropped = outcome.slices
        if not isinstance(outcome, Preemption):  # its request is verified in between
            self._verifier.announce_moves(moved)
        if isinstance(outcome, Restoration):  # the verifier checks which slices an event affects
            return
        for id in (*(decision["id"] for decision in moved), *dropped):
            self.remove_from_verifier(str(id))

    def verify_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, Restoration):
            self._verifier.check_event(describe_slice_event(outcome))
            return
        for decision in outcome.slices.decisions:
            self._verifier.add_running_slice(self._slices[decision["id"]].request, decision)

    def describe_outcome(self, outcome: Outcome) -> Impact:
        moved, dropped = outcome.slices
        decisions = [self._add_lightpaths(decision, outcome.flows.set_up) for decision in moved]
        lost = {str(id): rejection.reason for id, rejection in dropped.items()}
        return Impact(decisions, lost, extra_fields={})

    def list_updated_decisions(self, rebuilt: RebuiltState) -> list[Document]:
        return [self._add_lightpaths(decision) for decision in rebuilt.decisions]

    def load_entry(self, id: str) -> None:
        self._evict_cached_objects()
        request, decision = self.parse_entry(id)
        self._verifier.add_running_slice(request, decision)
        lightpath_ids = [(parse_lightpath(record), record["id"]) for record in decision.get("lightpaths", ())]
        self.state.add_slice(request, self._compute.parse_placement(request, decision), lightpath_ids)

    def add_to_verifier(self, id: str) -> None:
        self._verifier.add_running_slice(self._slices[id].request, self.read_decision(id))

    def remove_from_verifier(self, id: str) -> None:
        if id in self._verifier.running:
            self._verifier.release(id)

    def list_verifier_objects(self) -> list[object]:
        return [self._verifier]

    def set_verifier_failure(self, event: Event) -> None:
        self._verifier.check_event(drop_empty_fields(**event._asdict()) | {"moved": [], "dropped": []})

    def set_restoration_order(self, ids: Iterable[str]) -> None:
        self._compute.set_restoration_order(ids)

    def warm_up(self) -> None:
        """Compile the kernels for a rejection, for a slice with allowed hosts, and for backup paths."""
        all_hosts = tuple(self._compute.topology.node_index)
        has_links = len(self._compute.substrate.risks.link) > 0
        for cpu in (MAX_QUANTITY, 0):  # a request that is too large, and then a feasible one
            functions = [Function(id, {"cpu": cpu}, all_hosts) for id in "ab"]
            request = Request(_WARM_UP_ID, functions, [VirtualLink("a", "b", 0)], origin="a warm-up request")
            decision, _ = self.decide(request, RestorationSolvers())
            if decision["accepted"]:
                restore_backups(self._compute, self._compute.slices[_WARM_UP_ID])
            if has_links:  # the explanation of a rejection routes single virtual links
                self._compute.route(request, [0, 0])
            self.state.release_slice(_WARM_UP_ID)

    def compute_utilisation(self) -> Document:
        compute = self._compute
        node_free, link_free = compute.compute_residuals()
        node_utilisation = _compute_used_fraction(node_free, compute.node_capacity)
        load: Document = {"nodes": dict(zip(compute.resources, node_utilisation.T.tolist(), strict=True))}
        if not self._has_lightpaths:
            load["links"] = _compute_used_fraction(link_free, compute.link_capacity).tolist()
        return load

    def _list_active_lightpaths(self) -> set[Lightpath]:
        return set(self.state.optical.flows_by_lightpath if self._has_lightpaths else ())

    def _add_lightpaths(self, decision: Document, set_up: Collection[Lightpath] = ()) -> Document:
        """Return the `decision` of a running slice with its lightpaths, and those of them in `set_up`."""
        placement = self._slices[decision["id"]].placement
        if not isinstance(placement, RoutedPlacement):
            return decision
        lightpaths = placement.list_lightpaths()
        new_lightpaths = [lightpath for lightpath in lightpaths if lightpath in set_up]
        changes = describe_lightpath_changes(self.state, new_lightpaths, ())
        return decision | {"lightpaths": describe_lightpaths(self.state, lightpaths), **changes}

    def _build_slice(self, id: str) -> Slice:
        request, decision = self.parse_entry(id)
        demand = self._compute.build_demand(request)
        return Slice(request, demand, self._compute.parse_placement(request, decision))

    def _evict_cached_objects(self) -> None:
        self._slices.evict_values(_MAX_CACHED_SLICES)
        self._allocations.evict_values(_MAX_CACHED_SLICES)


class _RestorationSolver:
    """Wraps the controller's solver during restoration, and rejects the slices that it does not support."""

    honours = ALL_FEATURES

    def __init__(self, solver: PlacementSolver) -> None:
        self._solver = solver

    def place(self, state: PlacementState, request: Request) -> PlacementOutcome:
        try:
            if list_unsupported_features(self._solver, request):
                return invoke_solver(state, self._solver, request)  # raises the error that names them
            return self._solver.place(state, request)
        except InputError as error:  # an earlier solver accepted a slice that this one does not support
            return Rejection(str(error))


def _require_slice_size(count: int, limit: int, noun: str) -> None:
    require_within_limit(count, limit, noun, f"split the slice, or serve with a higher --max-{noun}")


def _compute_used_fraction(residual: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Return the fraction of `capacity` that is in use, which is 0 for a failed node or link."""
    return np.where(residual == FAILED, 0, (capacity - residual) / np.maximum(capacity, 1))
