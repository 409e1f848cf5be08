"""The trainer of the DQMC agents. The agent places the requests of each episode, and learns online."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.learning.dqmc.solvers import Agent
from slicewave.learning.model_files import ModelFile
from slicewave.learning.training import Row
from slicewave.network.events import Event
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.simulation.slice_simulator import SliceSimulator
from slicewave.state.network_state import NetworkState

REQUESTS_PER_ROUND = 100  # each round gives one row of the learning curve
_SUMMARY_WINDOW = 1000  # the number of latest requests that the summary's metrics average
_METRIC_NAMES = ("mean_r2c", "acceptance", "mean_rollouts", "reference_r2c")


class TrainingEpisode(NamedTuple):
    """A trace that starts on an empty network."""

    topology: Topology
    requests: Iterable[Request]
    events: tuple[Event, ...] = ()
    create_state: Callable[[], NetworkState] | None = None  # the default is `topology`, on links


class PlacementTrainer:
    """A `Trainer` whose progress is counted in requests.

    Args:
        agent: The agent to train.
        episodes: The training data. It must be deterministic, so that training can resume.
        total: The number of requests to train on.
    """

    def __init__(self, agent: Agent, episodes: Iterable[TrainingEpisode], total: int) -> None:
        self.total = total
        self.done = 0
        self._agent = agent
        self._arrivals = self._iter_arrivals(episodes)
        self._recent_metrics: list[list[float]] = []  # request -> a value for each of _METRIC_NAMES

    def train_round(self) -> Row | None:
        agent = self._agent
        request_count = min(REQUESTS_PER_ROUND - self.done % REQUESTS_PER_ROUND, self.total - self.done)
        for request in islice(self._arrivals, request_count):
            state = self._simulator.state.compute
            outcome = invoke_solver(state, agent, request)
            self._simulator.commit_decision(request, outcome)
            agent.learn(state, request, outcome)
            is_accepted = isinstance(outcome, Placement)
            self._recent_metrics.append(
                [agent.r2c, is_accepted, agent.details["rollouts"], agent.details["reference_r2c"]]
            )
            self.done += 1
        del self._recent_metrics[:-_SUMMARY_WINDOW]
        return None if self.done % REQUESTS_PER_ROUND else self._average_metrics(REQUESTS_PER_ROUND)

    def get_metrics(self) -> Row:
        return self._average_metrics(_SUMMARY_WINDOW)

    def export_model(self) -> ModelFile:
        return self._agent.export_model()

    def export_checkpoint(self) -> ModelFile:
        tensors, description = self._agent.export_checkpoint()
        state = self._simulator.state.compute
        running = [
            state.build_decision(request, placement) for request, _, placement in state.slices.values()
        ]
        progress = {"done": self.done, "running": running}
        return ModelFile({**tensors, "recent": np.array(self._recent_metrics)}, description | progress)

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        """Advance the simulation past the completed requests, and commit the slices that were running."""
        self._agent.restore_checkpoint(checkpoint)
        self.done = checkpoint.description["done"]
        self._recent_metrics = checkpoint.tensors["recent"].tolist()
        decisions = {decision["id"]: decision for decision in checkpoint.description["running"]}
        completed_requests = islice(self._arrivals, self.done)
        requests = {request.id: request for request in completed_requests if request.id in decisions}
        for slice_id, decision in decisions.items():
            placement = self._simulator.state.compute.parse_placement(requests[slice_id], decision)
            self._simulator.commit_decision(requests[slice_id], placement)

    def _iter_arrivals(self, episodes: Iterable[TrainingEpisode]) -> Iterator[Request]:
        """Yield each request, after advancing `_simulator`, which is new for each episode, to its arrival."""
        for topology, requests, events, create_state in episodes:
            state = create_state() if create_state else NetworkState(topology)
            self._simulator = SliceSimulator(state, self._agent, events)
            is_empty = True
            for request in requests:
                is_empty = False
                self._simulator.advance_to(request)
                yield request
            if is_empty:
                raise InputError("a trace has no requests; give at least one")

    def _average_metrics(self, request_count: int) -> Row:
        means = np.mean(self._recent_metrics[-request_count:], axis=0).round(6).tolist()
        return {"requests": self.done} | dict(zip(_METRIC_NAMES, means, strict=True))
