"""Train a placement policy of five weights by the cross-entropy method, and compare it in a study."""

import gymnasium
import numpy as np

import slicewave as sw

env = gymnasium.make("slicewave.environments:slicewave/Placement-v0", observation="graph", count=30)


class LinearPolicy:
    """Scores each node by its residual CPU and bandwidth, its degree, and its and its neighbours' affinity.

    A node's affinity is the fraction of the next function's bandwidth that goes to functions on that node.
    """

    class Settings(sw.Settings):
        weights: tuple[float, ...]

    def __init__(self, settings, seed=0):
        self.weights = np.array(settings.weights)

    def __call__(self, observation, mask):
        affinity = observation["nodes"][:, 3]
        residual_bandwidth = observation["links"][:, 0]
        sources, targets = observation["link_ends"].T
        neighbour_affinity = np.zeros(len(affinity))
        np.add.at(neighbour_affinity, sources, affinity[targets] * residual_bandwidth)
        np.add.at(neighbour_affinity, targets, affinity[sources] * residual_bandwidth)
        scores = np.column_stack([observation["nodes"], neighbour_affinity]) @ self.weights
        return np.where(mask, np.append(scores, -1e9), -np.inf).argmax()  # the last action rejects


LinearSolver = sw.as_solver(env, LinearPolicy)


def run_episode(weights, seed):
    """Return the total reward of the policy with these weights."""
    policy = LinearPolicy(LinearPolicy.Settings(weights=weights))
    observation, info = env.reset(seed=seed)
    total_reward = 0
    terminated = False
    while not terminated:
        observation, reward, terminated, _, info = env.step(policy(observation, info["action_mask"]))
        total_reward += reward
    return total_reward


def train_weights(iteration_count=5, population_size=20):
    """Fit a normal distribution to the best quarter of each population, and return its final mean."""
    rng = np.random.default_rng(0)
    mean = np.zeros(5)
    deviation = np.ones(5)
    for seed in range(100, 100 + iteration_count):  # the study uses other seeds
        population = rng.normal(mean, deviation, (population_size, len(mean))).tolist()
        population.sort(key=lambda weights: run_episode(weights, seed))
        elite = np.array(population[-population_size // 4 :])
        mean = elite.mean(axis=0)
        deviation = elite.std(axis=0) + 0.1
    return mean.round(3).tolist()


if __name__ == "__main__":
    tiny = {"name": "tiny", "solver": "tiny_policy:LinearSolver", "settings": {"weights": train_weights()}}
    study = {
        "job": "placement",
        "seeds": 3,
        "scenarios": [{"network": "bteurope", "count": 300}],
        "solvers": ["monte-carlo", "grc", tiny, "search"],
    }
    result = sw.study(study, "tiny-study", workers=1)
    for solver in result.entrants("bteurope"):
        print(f"{solver:12} mean R2C {result.mean('bteurope', solver, 'mean_r2c').mean:.3f}")
