"""The simulator of slice placement."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from slicewave.core.errors import InputError
from slicewave.jit.cpu_timer import cpu_timer
from slicewave.network.events import Event, Record
from slicewave.network.topology import drop_empty_fields
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver
from slicewave.simulation.simulator import Simulator
from slicewave.state.network_state import NetworkState, Restoration
from slicewave.state.slice_migration import MigrationPlanner
from slicewave.state.slice_routes import describe_carried_flow

# Each stage of a run finds its code in the CPU's caches for this many requests. The objects of many more
# would keep triggering garbage collection.
_REQUESTS_PER_BATCH = 6

# In order of time: a request with its line of decisions.jsonl, or None with a line of events.jsonl.
SliceDecisions = list[tuple[Request | None, Record]]


class SliceSimulator(Simulator[Sequence[Request], SliceDecisions, Record]):
    """Drives the compute layer of a state through a trace of slice requests.

    Args:
        state: The network, which is changed.
        solver: Decides the requests in `simulate_batch`, and places again the slices that failures affect.
        events: The failures and recoveries.
        max_moves: How many running slices may be migrated to admit one request.
    """

    def __init__(
        self, state: NetworkState, solver: PlacementSolver, events: Iterable[Event] = (), max_moves: int = 0
    ) -> None:
        super().__init__(state, events)
        self._solver = solver
        self._mover = MigrationPlanner(max_moves) if max_moves else None
        self._original_ids: dict[str, str] = {}  # the id of a resize request -> the first id of its slice
        self._current_ids: dict[str, str] = {}  # the first id of a slice -> the id under which it runs

    def simulate_batch(self, batch: Sequence[Request]) -> SliceDecisions:
        compute = self.state.compute
        learn = getattr(self._solver, "learn", None)
        decisions: SliceDecisions = []
        with cpu_timer() as read_cpu_seconds:
            for request in batch:
                for event_record in self.advance_to(request):
                    decisions.append((None, event_record))
                compute.get_demand(
                    request
                )  # the conversion to arrays is cached, and is not the solver's time
                start_seconds = read_cpu_seconds()
                replaced_id = self._find_replaced_id(request)
                admission = self.state.admit_slice(request, self._solver, replaced_id, self._mover)
                if isinstance(admission.outcome, Placement):
                    self._queue.schedule_departure(request)
                    if request.replaces is not None:
                        self._current_ids[self._original_ids[str(request.id)]] = str(request.id)
                if learn:
                    learn(compute, request, admission.outcome)
                self.solver_cpu_seconds += read_cpu_seconds() - start_seconds
                decisions.append((request, admission.build_decision(compute)))
        return decisions

    def commit_decision(self, request: Request, outcome: Outcome) -> None:
        """Commit the `outcome` of the request that has just arrived, and schedule its departure."""
        if isinstance(outcome, Placement):
            self.state.add_slice(request, outcome)
            self._queue.schedule_departure(request)

    def _find_replaced_id(self, request: Request) -> str | None:
        """Return the id of the running slice that `request` resizes, if there is one.

        A trace cannot know which resizes were accepted, so any earlier id of a slice refers to it.
        """
        if request.replaces is None:
            return None
        if not self._queue.has_arrived(request.replaces):
            raise InputError(
                f'{request.location}: it replaces "{request.replaces}", but no earlier request has that id'
            )
        original_id = self._original_ids.get(str(request.replaces), str(request.replaces))
        self._original_ids[str(request.id)] = original_id
        current_id = self._current_ids.get(original_id, original_id)
        return current_id if current_id in self.state.compute.slices else None

    def _release(self, arrival_id: str) -> None:
        self.state.release_slice(arrival_id)

    def _apply_event(self, event: Event) -> Record:
        restoration = self.state.apply_event(event, slice_solver=self._solver)
        record = describe_slice_event(restoration)
        flows = restoration.flows
        if flows.changed or flows.dropped:
            carried_flows = self.state.optical.flows
            changed = [
                describe_carried_flow(self.state.topology, carried_flows[flow_id])
                for flow_id in sorted(flows.changed)
            ]
            record["flows"] = {"changed": changed, "dropped": flows.dropped}
        return record


def describe_slice_event(restoration: Restoration) -> Record:
    """Return the line of a placement run's events.jsonl for `restoration`."""
    decisions, dropped = restoration.slices
    record = drop_empty_fields(**restoration.event._asdict()) | {"moved": decisions, "dropped": list(dropped)}
    if dropped:
        record["drop_reasons"] = [
            {"id": slice_id, "reason": rejection.reason, "cause": rejection.cause}
            for slice_id, rejection in dropped.items()
        ]
    return record


def split_into_batches(requests: Iterable[Request]) -> Iterator[list[Request]]:
    """Yield `requests` in batches of the size that `SliceSimulator` is fastest with."""
    remaining = iter(requests)
    while batch := list(islice(remaining, _REQUESTS_PER_BATCH)):
        yield batch
