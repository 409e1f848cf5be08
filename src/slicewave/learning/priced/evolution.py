"""The trainer of `priced-search`: evolution strategies (Salimans et al., 2017) on the simulator.

It uses antithetic sampling with common random numbers: both weight vectors of a pair are evaluated on the
same episode, so the episode's own variance cancels in their difference.
"""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import FloatArray
from slicewave.learning.model_files import ModelFile
from slicewave.learning.priced.prices import WEIGHT_COUNT
from slicewave.learning.priced.solver import PricedSearch, PricedSettings
from slicewave.learning.training import Row
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request, compute_revenue
from slicewave.simulation.slice_simulator import SliceSimulator
from slicewave.state.network_state import NetworkState

PlacementEpisode = tuple[Topology, Sequence[Request]]

# These approximate the host penalties of `search`. Prices are close to revenues, so that the admission
# weights have a gradient.
INITIAL_WEIGHTS = np.array(
    [-3.3, 0.5, 0.5, 1, -0.5, 1, -3, 0, 0.5, 0, 0.3, 0.7, -0.3, 1, 0, -0.5, 0, 0, -0.9, 0, 0.3]
)
_AVERAGING_RATE = (
    0.1  # the model is a moving average of the weights, which smooths the noise of the last steps
)
_EPSILON = 1e-9  # prevents division by zero


class EvolutionSettings(Settings):
    """The settings for training `priced-search`."""

    pairs: int = Field(16, ge=1)
    """The number of episodes per step. Each is simulated with two opposite perturbations of the weights."""
    spread: float = Field(0.25, gt=0)
    """The standard deviation of the perturbations."""
    learning_rate: float = Field(0.06, gt=0)
    """The approximate change in each weight per step."""
    effort: float = Field(0.25, gt=0, le=10_000)
    """The effort of the search during training."""


class EvolutionTrainer:
    """A `Trainer` whose progress is counted in requests.

    Args:
        settings: The hyperparameters.
        generate_episode: Returns the episode with a given index.
        total: The number of requests to train on.
        seed: Seeds the perturbations and the search.
    """

    def __init__(
        self,
        settings: EvolutionSettings,
        generate_episode: Callable[[int], PlacementEpisode],
        total: int,
        seed: int,
    ) -> None:
        self.total = total
        self.done = 0
        self._settings = settings
        self._generate_episode = generate_episode
        self._seed = seed
        self._weights = INITIAL_WEIGHTS.copy()
        self._averaged_weights = INITIAL_WEIGHTS.copy()
        self._step_count = 0

    def train_round(self) -> Row:
        settings = self._settings
        rng = np.random.default_rng([self._seed, self._step_count])
        directions = rng.standard_normal((settings.pairs, WEIGHT_COUNT))
        fitness = np.zeros((settings.pairs, 2))
        for pair, perturbation in enumerate(directions * settings.spread):
            topology, requests = self._generate_episode(self._step_count * settings.pairs + pair)
            fitness[pair, 0] = self._evaluate_weights(self._weights + perturbation, topology, requests)
            fitness[pair, 1] = self._evaluate_weights(self._weights - perturbation, topology, requests)
            self.done += 2 * len(requests)
        gains = (fitness[:, 0] - fitness[:, 1]) / (fitness.mean(axis=1) + _EPSILON)
        self._weights += settings.learning_rate * (gains @ directions) / (np.linalg.norm(gains) + _EPSILON)
        self._averaged_weights += _AVERAGING_RATE * (self._weights - self._averaged_weights)
        self._step_count += 1
        return {"requests": self.done, "revenue_share": float(fitness.mean())}

    def export_model(self) -> ModelFile:
        return ModelFile({"weights": self._averaged_weights}, {})

    def export_checkpoint(self) -> ModelFile:
        tensors = {"weights": self._weights, "averaged": self._averaged_weights}
        return ModelFile(tensors, {"steps": self._step_count, "done": self.done})

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        self._weights = checkpoint.tensors["weights"].copy()
        self._averaged_weights = checkpoint.tensors["averaged"].copy()
        self._step_count = checkpoint.description["steps"]
        self.done = checkpoint.description["done"]

    def get_metrics(self) -> Row:
        return {"steps": self._step_count}

    def _evaluate_weights(
        self, weights: FloatArray, topology: Topology, requests: Sequence[Request]
    ) -> float:
        """Return the fraction of the offered revenue that is accepted.

        Revenue is not weighted by lifetime: the solver does not observe it, so that would only add variance.
        """
        solver = PricedSearch(PricedSettings(effort=self._settings.effort), self._seed, weights)
        simulator = SliceSimulator(NetworkState(topology), solver)
        accepted_revenue = 0.0
        for request in requests:
            simulator.advance_to(request)
            outcome = solver.place(simulator.state.compute, request)
            simulator.commit_decision(request, outcome)
            if isinstance(outcome, Placement):
                accepted_revenue += compute_revenue(request)
        return accepted_revenue / (sum(map(compute_revenue, requests)) or 1)
