"""A policy without a neural network: one set of edge weights for each tenth of a day's flows.

It is tuned by coordinate descent: each action is evaluated in each stage, on a batch of episodes.
"""

import gymnasium
import numpy as np

from slicewave.grooming.episodes import Days, Episodes
from slicewave.grooming.rules import Objective

STAGE_COUNT = 10
DAY_COUNT = 32  # for training; as many again are for testing

env = gymnasium.make(
    "slicewave.environments:slicewave/Grooming-v0", scenario="geant", days=2 * DAY_COUNT
).unwrapped
days = Days(env.days, Objective(wavelength_links=1))
episodes = Episodes(days, env.actions, lanes=DAY_COUNT)
training_days = np.arange(DAY_COUNT)
test_days = np.arange(DAY_COUNT, 2 * DAY_COUNT)


def evaluate_schedule(schedule: np.ndarray, day_indices: np.ndarray = training_days) -> tuple[float, float]:
    """Return the mean blocked flows and wavelength-links per day, with one action per stage."""
    episodes.reset(day_indices)
    lanes = episodes.lanes
    first_flow = days.first[lanes.day]
    while episodes.running.any():
        fraction_done = (lanes.flow - first_flow) / (lanes.stop - first_flow)
        stages = np.minimum(fraction_done * STAGE_COUNT, STAGE_COUNT - 1).astype(int)
        episodes.step(schedule[stages])
    return float(lanes.blocked.mean()), float(lanes.cost.mean())


actions = range(len(env.actions))
fixed_schedule = min((np.full(STAGE_COUNT, action) for action in actions), key=evaluate_schedule)
schedule = fixed_schedule
for stage in reversed(range(STAGE_COUNT)):
    candidates = [np.where(np.arange(STAGE_COUNT) == stage, action, schedule) for action in actions]
    schedule = min(candidates, key=evaluate_schedule)

print("lightpath weight by stage:", env.actions[schedule, -1])
for name, policy in (("fixed", fixed_schedule), ("staged", schedule)):
    _, wavelength_links = evaluate_schedule(policy, test_days)
    print(f"{name}: {wavelength_links:.1f} wavelength-links on unseen days")
