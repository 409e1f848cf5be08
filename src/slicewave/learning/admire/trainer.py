"""The trainer of `admire`, `dgat` and `admire-plus`: batches of episodes, updates, and greedy evaluations.

`preset=paper` learns from the unshaped reward. By default, the learner instead gets each action's gain over
the best fixed action, measured by rollouts of that action, since the variance of an episode's return is far
larger than the effect of one action. On a single day, this is the paper's reward with potential-based shaping
(Ng, Harada and Russell, 1999): an episode's gains sum to its unshaped return plus a constant.
"""

import math
from typing import Any

import jax
import numpy as np

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.grooming.episodes import Days, Episodes
from slicewave.grooming.model.cost_coefficients import compute_weighted_cost
from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.learning.admire.features import ModelLayout, Observation, observe_episodes
from slicewave.learning.admire.networks import QNetwork, compute_curiosity_loss, compute_prediction_errors
from slicewave.learning.admire.settings import AgentSettings, CuriositySettings
from slicewave.learning.admire.tuning import build_day_metrics
from slicewave.learning.dqn import Learner, export_network_tensors, replace_network_tensors
from slicewave.learning.episodes import Episode
from slicewave.learning.model_files import ModelFile, read_model
from slicewave.learning.training import Row

LANE_COUNT = 16  # episodes per round; with fewer, the overhead of calling JAX dominates

MAX_NODES = 500
MAX_STORED_FEATURES = 500_000_000  # in the replay buffer and one round together

# The default length of the training, for days of up to _REFERENCE_FLOW_COUNT flows.
_DEFAULT_EPISODE_COUNT = 1_280
_REFERENCE_FLOW_COUNT = 200

_INITIAL_EXPLORATION = {"tuned": 0.5, "random": 1.0}  # by the setting `start`
_RANDOM_OUTPUT_GAIN = 0.1  # with start=random; it keeps the initial Q-values below the rewards
_FINAL_LEARNING_RATE_FRACTION = 0.1
_HOPS_PER_REWARD_UNIT = 4  # the cost of this many hops is scaled to 1, where the Huber loss becomes linear
_EVALUATION_PERIOD = 4 * LANE_COUNT  # in episodes; an evaluation on several days costs as much as a round
_CURIOSITY_CHUNK_SIZE = 128  # all calls have this many transitions, so that JAX compiles once


class AgentTrainer:
    """A `Trainer` whose progress is counted in episodes. Its model is the network with the best evaluation.

    Args:
        agent: "admire", "dgat" or "admire-plus".
        days: The training traffic and the objective.
        settings: The hyperparameters.
        seed: Seeds the weights, the exploration and the sampling of batches.
        episode_count: The length of the training, rounded up to a multiple of LANE_COUNT. By default,
            it depends on the number of flows per day.

    Raises:
        InputError: The problem exceeds a size limit, or `settings.model` does not match it.
    """

    def __init__(
        self, agent: str, days: Days, settings: AgentSettings, seed: int, episode_count: int | None
    ) -> None:
        episode_count = episode_count or _compute_default_episode_count(days)
        self.total = LANE_COUNT * math.ceil(episode_count / LANE_COUNT)
        self.done = 0
        self._days = days
        self._settings = settings
        self._seed = seed
        self._decay_length = self.total  # ε and the learning rate decay over this many episodes
        self._curiosity_weight = settings.curiosity if isinstance(settings, CuriositySettings) else None
        self._actions = settings.build_actions()
        self._layout = ModelLayout.from_topology(days.topology, days.periods, len(self._actions))
        _check_size_limits(self._layout, days, settings)
        if settings.model is None:
            network = self._create_network(agent)
        else:
            network = self._load_network(agent, read_model(settings.model, agent))
        self._node_rows = self._layout.map_node_rows(days.topology, days.periods)
        self._learner = Learner(
            network, settings, seed, compute_curiosity_loss if network.curiosity else None
        )
        every_flow = settings.steps == "flows"
        self._training_episodes = Episodes(days, self._actions, LANE_COUNT, every_flow)
        self._evaluation_episodes = Episodes(days, self._actions, min(len(days), LANE_COUNT), every_flow)
        self._best_score = self._evaluate_policy()
        self._best_episode = 0
        self._best_tensors = export_network_tensors(network.without_curiosity())

    def train_round(self) -> Row | None:
        settings = self._settings
        remaining_fraction = max(1 - self.done / self._decay_length, 0)
        extra_exploration = max(_INITIAL_EXPLORATION[settings.start] - settings.exploration, 0)
        exploration = settings.exploration + extra_exploration * remaining_fraction**4
        episodes = self._collect_episodes(np.random.default_rng([self._seed, self.done]), exploration)
        mean_cost = float(self._training_episodes.lanes.cost.mean())
        row: Row = {"exploring_value": self._days.to_objective_value(mean_cost)}
        if episodes:
            if self._curiosity_weight is not None:
                row["curiosity"] = self._add_intrinsic_rewards(episodes, self._curiosity_weight)
            for episode in episodes:
                self._learner.add_episode(episode)
            decay = _FINAL_LEARNING_RATE_FRACTION + (1 - _FINAL_LEARNING_RATE_FRACTION) * remaining_fraction
            row["loss"] = self._learner.update(LANE_COUNT * settings.updates, settings.learning_rate * decay)
        self.done += LANE_COUNT

        is_evaluation_due = (
            len(self._days) == 1 or self.done % _EVALUATION_PERIOD == 0 or self.done >= self.total
        )
        if not is_evaluation_due:
            return None
        score = self._evaluate_policy()
        if score <= self._best_score:
            self._best_score = score
            self._best_episode = self.done
            self._best_tensors = export_network_tensors(self._learner.network.without_curiosity())
        return {"episodes": self.done} | build_day_metrics(self._days, *score) | row

    def export_model(self) -> ModelFile:
        description = {
            "objective": str(self._days.objective),
            "layout": self._layout._asdict(),
            "steps": self._settings.steps,
        }
        return ModelFile(self._best_tensors | {"actions": self._actions}, description)

    def export_checkpoint(self) -> ModelFile:
        best_tensors = {f"best.{name}": tensor for name, tensor in self._best_tensors.items()}
        description = {
            "done": self.done,
            "schedule": self._decay_length,
            "best": self._best_score,
            "best_at": self._best_episode,
        }
        return ModelFile(self._learner.export_tensors() | best_tensors, description)

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        tensors, description = checkpoint
        self._learner.restore_tensors(tensors)
        self.done = description["done"]
        self._decay_length = description["schedule"]
        self._best_score = tuple(description["best"])
        self._best_episode = description["best_at"]
        self._best_tensors = {name: tensors[f"best.{name}"] for name in self._best_tensors}

    def get_metrics(self) -> Row:
        day_count = len(self._days)
        return {
            "objective": str(self._days.objective),
            "days": day_count,
            "days_tried": min(day_count, LANE_COUNT),
            **build_day_metrics(self._days, *self._best_score),
            "best_episode": self._best_episode,
        }

    def _create_network(self, agent: str) -> QNetwork:
        """Return a new network, and rotate the best fixed action to index 0 if training depends on that."""
        settings = self._settings
        if settings.start == "tuned" or settings.lookahead:  # gains are measured against action 0
            scores = [self._days.evaluate_weights(weights) for weights in self._actions]
            self._actions = np.roll(self._actions, -scores.index(min(scores)), axis=0)
        output_gain = _RANDOM_OUTPUT_GAIN if settings.start == "random" else 0
        has_curiosity = self._curiosity_weight is not None
        return QNetwork.create_random(agent, self._layout, self._seed, has_curiosity, output_gain)

    def _load_network(self, agent: str, model: ModelFile) -> QNetwork:
        """Return the network of `model`, and adopt its layout and actions. Curiosity is reinitialised."""
        self._layout = ModelLayout.from_model(model)
        with prefix_errors(self._settings.model):
            self._layout.map_node_rows(self._days.topology, self._days.periods)  # validates the topology
            if sorted(model.tensors["actions"].tolist()) != sorted(self._actions.tolist()):
                raise InputError(
                    "it has other actions; give the objective and weights that it was trained with"
                )
        self._actions = model.tensors["actions"]
        has_curiosity = self._curiosity_weight is not None
        network = QNetwork.create_random(agent, self._layout, self._seed, has_curiosity)
        return replace_network_tensors(network, export_network_tensors(network) | dict(model.tensors))

    def _choose_greedy_actions(self, episodes: Episodes) -> tuple[Observation, BoolArray, IntArray]:
        """Return the observation, the action mask and the greedy action of each lane."""
        observations = self._layout.allocate_observation(len(episodes.running))
        mask = episodes.mask
        observe_episodes(
            self._days.network, self._days.demands, episodes.lanes, self._node_rows, observations
        )
        q_values = np.where(mask, self._learner.compute_q_values(observations), -np.inf)
        return observations, mask, q_values.argmax(axis=1)

    def _evaluate_policy(self) -> tuple[float, float]:
        """Return the greedy policy's mean blocked flows and cost per day, on the first LANE_COUNT days."""
        episodes = self._evaluation_episodes
        episodes.reset(np.arange(len(episodes.running)))
        while episodes.running.any():
            _, _, actions = self._choose_greedy_actions(episodes)
            episodes.step(actions)
        return float(episodes.lanes.blocked.mean()), float(episodes.lanes.cost.mean())

    def _collect_episodes(self, rng: np.random.Generator, exploration: float) -> list[Episode]:
        """Run one ε-greedy episode in each lane, and return those that had at least one step."""
        episodes = self._training_episodes
        reward_unit = _compute_reward_unit(self._days)
        episodes.reset((self.done + np.arange(LANE_COUNT)) % len(self._days))
        steps = []  # each has one row per lane
        step_counts = np.zeros(LANE_COUNT, np.int64)
        while (running := episodes.running).any():
            observations, mask, greedy_actions = self._choose_greedy_actions(episodes)
            random_actions = (rng.random(mask.shape) * mask).argmax(axis=1)
            actions = np.where(rng.random(LANE_COUNT) < exploration, random_actions, greedy_actions)
            steps.append(Episode(observations, mask, actions, self._apply_actions(actions) / reward_unit))
            step_counts += running
        if not steps:
            return []
        steps_by_lane = jax.tree.map(lambda *rows: np.stack(rows, axis=1), *steps)
        return [
            _index_episode(steps_by_lane, (lane, slice(step_count)))
            for lane, step_count in enumerate(step_counts)
            if step_count
        ]

    def _apply_actions(self, actions: IntArray) -> FloatArray:
        """Step the training episodes, and return the rewards to learn from: gains, if `lookahead` is set."""
        episodes = self._training_episodes
        if not self._settings.lookahead:
            return episodes.step(actions)
        gains = episodes.estimate_gains(actions, self._settings.lookahead, self._settings.futures)
        episodes.step(actions)
        return gains

    def _add_intrinsic_rewards(self, episodes: list[Episode], weight: float) -> float:
        """Add the intrinsic reward to each step but the last of each episode, and return its mean."""
        curiosity = self._learner.network.curiosity
        all_steps = jax.tree.map(lambda *columns: np.concatenate(columns), *episodes)
        step_count = len(all_steps.action)
        errors = []
        for start in range(0, step_count, _CURIOSITY_CHUNK_SIZE):
            # The last chunk wraps around to keep its size; the surplus is discarded below.
            chunk = _index_episode(
                all_steps, np.arange(start, start + _CURIOSITY_CHUNK_SIZE + 1) % step_count
            )
            errors.append(np.asarray(compute_prediction_errors(curiosity, chunk.observation, chunk.action)))
        rewards = weight * np.concatenate(errors)[:step_count]
        episode_ends = np.cumsum([len(episode.action) for episode in episodes])
        rewards[episode_ends - 1] = 0
        for episode, intrinsic_rewards in zip(episodes, np.split(rewards, episode_ends[:-1]), strict=True):
            episode.reward[:] += intrinsic_rewards
        return float(rewards.mean())


def _compute_default_episode_count(days: Days) -> int:
    """Return the default length of the training, which is lower for days with many flows."""
    flows_per_day = max(int(days.first[-1]) // len(days), _REFERENCE_FLOW_COUNT)
    return max(_DEFAULT_EPISODE_COUNT * _REFERENCE_FLOW_COUNT // flows_per_day, _EVALUATION_PERIOD)


def _check_size_limits(layout: ModelLayout, days: Days, settings: AgentSettings) -> None:
    input_limits.require_within_limit(
        len(layout.nodes), MAX_NODES, "nodes for an agent", "train tuned-weights instead"
    )
    max_flows_per_day = int(np.diff(days.first).max())
    step_count = settings.replay + LANE_COUNT * (max_flows_per_day + settings.updates * settings.batch)
    features_per_step = sum(array.size for array in layout.allocate_observation())
    input_limits.require_within_limit(
        step_count * features_per_step,
        MAX_STORED_FEATURES,
        "features to store",
        "lower the setting replay, or give fewer flows or periods",
    )


def _index_episode(episode: Any, index: Any) -> Episode:
    """Apply `index` to every array of `episode`."""
    return jax.tree.map(lambda column: column[index], episode)


def _compute_reward_unit(days: Days) -> float:
    """Return the divisor of the rewards: the cost of a few single-hop lightpaths, or 1 if that is 0."""
    network = days.network
    mean_delay = network.delay.sum() / max(len(network.delay), 1) + network.router_delay
    channel_count = network.directions * network.mode_table.min_width
    hop_cost = compute_weighted_cost(
        days.costs.coefficients, channel_count, 1, network.mode_table.min_cost, 2 * float(mean_delay)
    )
    return _HOPS_PER_REWARD_UNIT * hop_cost or 1
