"""The trainer of `tuned-weights`: a grid search for the best fixed edge weights on the training days."""

from itertools import product

import numpy as np

from slicewave.grooming.episodes import Days
from slicewave.grooming.online import MinLp, MinTh, MinWl, ShortHops, Weights
from slicewave.jit import FloatArray
from slicewave.learning.model_files import ModelFile
from slicewave.learning.training import Row

# A route depends on only two costs, relative to that of starting a new lightpath, which is fixed at 100 here:
# the cost of using an existing lightpath, and that of extending a new lightpath by one fibre.
_REUSE_COSTS = (0.1, 1, *range(5, 41, 5), 50, 60, 70, 85, 100, 120, 150, 175, 200, 250, 300, 400, 1000)
_EXTENSION_COSTS = (1, 10, 25, 40, 50, 60, 70, 85, 95, 100, 105, 120, 150, 200, 300, 1100)

_WEIGHT_SETS_PER_ROUND = 16


def build_weight_grid(actions: FloatArray) -> FloatArray:
    """Return the candidate weight sets: `actions`, those of the built-in online solvers, and a grid."""
    built_in = [solver.Settings().array() for solver in (MinWl, MinLp, MinTh, ShortHops)]
    grid = [
        Weights(wavelength_link=1, transmitter=99, receiver=0, lightpath=reuse, bypass=extension - 1).array()
        for reuse, extension in product(_REUSE_COSTS, _EXTENSION_COSTS)
    ]
    return np.array([*actions, *built_in, *grid])


def build_day_metrics(days: Days, blocked_count: float, cost: float) -> Row:
    """Return the mean blocked flows and cost per day as entries of a learning curve or a summary."""
    return {"blocked": blocked_count, "value": days.to_objective_value(cost)}


class WeightTuner:
    """A `Trainer` whose progress is counted in weight sets.

    The best set has the fewest blocked flows, then the lowest cost, and then the lowest index.

    Args:
        days: The training traffic and the objective.
        actions: Weight sets to evaluate before the others.
    """

    def __init__(self, days: Days, actions: FloatArray) -> None:
        self._days = days
        self._grid = build_weight_grid(actions)
        self._scores: list[tuple[float, float]] = []  # weight set -> its mean blocked flows and cost
        self.total = len(self._grid)
        self.done = 0

    def train_round(self) -> Row:
        for weights in self._grid[self.done : self.done + _WEIGHT_SETS_PER_ROUND]:
            self._scores.append(self._days.evaluate_weights(weights))
        self.done = len(self._scores)
        return {"weight_sets": self.done} | build_day_metrics(self._days, *min(self._scores))

    def export_model(self) -> ModelFile:
        actions = self._get_best_weights()[np.newaxis]
        return ModelFile({"actions": actions}, {"objective": str(self._days.objective)})

    def export_checkpoint(self) -> ModelFile:
        return ModelFile({"scores": np.array(self._scores)}, {})

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        self._scores = [
            (blocked_count, cost) for blocked_count, cost in checkpoint.tensors["scores"].tolist()
        ]
        self.done = len(self._scores)

    def get_metrics(self) -> Row:
        named_weights = zip(Weights.model_fields, self._get_best_weights(), strict=True)
        return {
            "objective": str(self._days.objective),
            "days": len(self._days),
            **build_day_metrics(self._days, *min(self._scores)),
            "weights": ", ".join(f"{name}={weight:g}" for name, weight in named_weights),
        }

    def _get_best_weights(self) -> FloatArray:
        return self._grid[self._scores.index(min(self._scores))]
