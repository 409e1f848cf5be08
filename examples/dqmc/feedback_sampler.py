"""An integral controller sets the budget of a sampler that is unrelated to networks.

The sampler returns the best of N random guesses at a point. The controller converges to the smallest N that
reaches a target score on average, and converges again when the task gets harder and then easier.
"""

import math
from random import Random
from statistics import mean

from slicewave.control.laws import I

TARGET_SCORE = 0.8
WARMUP_STEPS = 200

rng = Random(0)
controller = I(gain_i=10)


def sample_best_score(dimensions: int, guess_count: int) -> float:
    """Return 1 minus the distance from the centre of the unit cube to the nearest random point."""
    points = ([rng.random() for _ in range(dimensions)] for _ in range(guess_count))
    return max(1 - math.dist(point, [0.5] * dimensions) for point in points)


for dimensions in (2, 3, 2):
    budgets = []
    scores = []
    for _ in range(1000):
        budgets.append(controller.budget)
        scores.append(sample_best_score(dimensions, controller.budget))
        controller.update(scores[-1], reference=TARGET_SCORE)
    mean_score = mean(scores[WARMUP_STEPS:])
    mean_budget = mean(budgets[WARMUP_STEPS:])
    print(f"{dimensions} dimensions: score {mean_score:.3f} with {mean_budget:.1f} guesses")
