"""The simulator of an offline run: all slices are placed together at time 0, and then time passes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.jit.cpu_timer import cpu_timer
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.solvers.search.solver import Search, SearchSettings
from slicewave.placement.state.substrate_state import Outcome
from slicewave.quantities import units_down
from slicewave.simulation.slice_simulator import SliceDecisions, SliceSimulator, split_into_batches
from slicewave.state.network_state import NetworkState
from slicewave.state.offline.set_search import OfflineSettings
from slicewave.state.offline.solver import OfflineSolution, place_set


class OfflineSimulator(SliceSimulator):
    """Places a whole trace as one set. Lifetimes then end, and events occur, as in any run.

    Args:
        topology: The network.
        create_state: Returns the network before the first request, on `topology` or an upgraded one.
        settings: The budget of the search.
        seed: Seeds the search.
        events: The failures and recoveries. Those at time 0 precede the placement.

    Attributes:
        settings: The argument.
        solution: The result of the search, once `iter_batches` has yielded.
        notes: How the trace was changed, by then.
    """

    solution: OfflineSolution

    def __init__(
        self,
        topology: Topology,
        create_state: Callable[[Topology], NetworkState],
        settings: OfflineSettings,
        seed: int,
        events: Sequence[Event],
    ) -> None:
        self.settings = settings
        self._seed = seed
        self._events = events
        self._create_empty_state = create_state
        super().__init__(create_state(topology), self._create_search(), events)
        self.notes: list[str] = []
        self._outcomes: dict[str, Outcome] = {}
        self._initial_events: SliceDecisions = []

    def iter_batches(self, trace: Iterable[Request]) -> Iterator[list[Request]]:
        """Place all of `trace`, and then yield its slices in batches for `simulate_batch`.

        Raises:
            InputError: A request is invalid, repeats an id, resizes an unknown slice, or has `preempt`.
        """
        requests = self._merge_trace(list(trace))
        if not requests:
            return
        for request in requests:
            self._initial_events += [(None, record) for record in self.advance_to(request)]

        def create_state(topology: Topology) -> NetworkState:
            simulator = SliceSimulator(
                self._create_empty_state(topology), self._create_search(), self._events
            )
            simulator.advance_to(requests[0])
            return simulator.state

        with cpu_timer() as read_seconds:
            start_seconds = read_seconds()
            self.solution = place_set(
                self.state, requests, self.settings, self._seed, create_state, read_seconds
            )
            self.solver_cpu_seconds = read_seconds() - start_seconds
        ids = [str(request.id) for request in requests]
        self._outcomes = dict(zip(ids, self.solution.outcomes, strict=True))
        self.state.compute.set_restoration_order(ids)
        yield from split_into_batches(requests)

    def simulate_batch(self, batch: Sequence[Request]) -> SliceDecisions:
        decisions = self._initial_events
        self._initial_events = []
        for request in batch:
            outcome = self._outcomes[str(request.id)]
            if isinstance(outcome, Placement):
                self._queue.schedule_departure(request)
            decisions.append((request, self.state.compute.build_decision(request, outcome)))
        return decisions

    def _create_search(self) -> Search:
        """Return the solver that restores slices after a failure."""
        return Search(SearchSettings(guard=self.settings.guard), self._seed)

    def _merge_trace(self, trace: Sequence[Request]) -> list[Request]:
        """Return each slice of `trace` at its last size, with an arrival at time 0, and note the changes."""
        first_ids: dict[str, str] = {}  # the id of each request -> the first id of its slice
        slices: dict[str, Request] = {}  # by first id
        for request in trace:
            if str(request.id) in first_ids:
                raise InputError(
                    f'{request.location}: the id "{request.id}" is used twice; give each request its own'
                )
            if request.preempt:
                raise InputError(
                    f'{request.location}: it has "preempt", but --offline places all slices at once and '
                    'maximises revenue; give important slices a higher "value", and give --ignore-column '
                    "preempt"
                )
            first_id = str(request.id)
            service_class = request.service_class
            if request.replaces is not None:
                if str(request.replaces) not in first_ids:
                    raise InputError(
                        f'{request.location}: it replaces "{request.replaces}", but no earlier request has '
                        "that id"
                    )
                first_id = first_ids[str(request.replaces)]
                service_class = service_class or slices[first_id].service_class
            first_ids[str(request.id)] = first_id
            slices[first_id] = replace(request, arrival=0, replaces=None, service_class=service_class)
        if any(request.arrival for request in trace):
            self.notes.append("offline, arrival times are not used: every slice starts at time 0")
        if resize_count := len(trace) - len(slices):
            self.notes.append(
                "offline, each slice is placed only at its last size, which leaves out "
                f"{format_count(resize_count, 'earlier size')}"
            )
        if any(units_down(event.time) > 0 for event in self._events):
            self.notes.append(
                "offline, events after time 0 do not affect the placement; the slices that are still "
                "running are then restored as in any run"
            )
        return list(slices.values())
