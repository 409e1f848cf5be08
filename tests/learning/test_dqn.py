import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest

from slicewave.learning.dqn import Learner, export_network_tensors, replace_network_tensors
from slicewave.learning.episodes import Episode
from slicewave.learning.replay import ReplayBuffer
from slicewave.learning.settings import LearnerSettings

SETTINGS = LearnerSettings(learning_rate=0.01, discount=0.9, target_period=10, replay=50)


class QTable(eqx.Module):
    """A Q-value for each of three states and two actions, and a parameter that the Q-values do not use."""

    values: np.ndarray
    auxiliary_parameter: np.ndarray

    def __call__(self, observation):
        return observation["state"] @ self.values


def make_q_table(values=((0, 0), (0, 0), (0, 0)), auxiliary_parameter=0):
    return QTable(np.array(values, np.float32), np.array(auxiliary_parameter, np.float32))


def draw_chain_episode(rng):
    """Return a random episode of a three-state chain.

    Action 0 ends it with a reward of 0.5. Action 1 advances, and has a reward of 1 in the last state, where
    action 0 is masked.
    """
    actions = []
    while len(actions) < 3 and 0 not in actions:
        actions.append(1 if len(actions) == 2 else int(rng.integers(2)))
    step_count = len(actions)
    mask = np.array([[True, True], [True, True], [False, True]])[:step_count]
    rewards = np.append(np.zeros(step_count - 1), 1 if actions[-1] else 0.5)
    return Episode({"state": np.eye(3, dtype=np.float32)[:step_count]}, mask, np.array(actions), rewards)


def train_learner(learner, episode_count, seed=0):
    """Return the Q-values of all states after training."""
    rng = np.random.default_rng(seed)
    for _ in range(episode_count):
        learner.add_episode(draw_chain_episode(rng))
        learner.update(10)
    return learner.compute_q_values({"state": np.eye(3, dtype=np.float32)})


def test_learner_converges_to_bellman_values_and_ignores_masked_actions():
    table = make_q_table([[0, 0], [0, 0], [9, 0]])  # the masked action has the highest value
    q_values = train_learner(Learner(table, SETTINGS), 150)
    assert q_values == pytest.approx(np.array([[0.5, 0.81], [0.5, 0.9], [9, 1]]), abs=0.01)


def test_monte_carlo_returns_estimate_behaviour_policy():
    settings = SETTINGS.model_copy(update={"return_steps": 0, "replay": 2000, "learning_rate": 0.003})
    q_values = train_learner(Learner(make_q_table(), settings), 400)
    assert q_values[0, 1] == pytest.approx((0.9 * 0.5 + 0.81) / 2, abs=0.04)


def test_auxiliary_loss_receives_next_observation():
    def compute_transition_loss(network, batch):
        """The minimum is at the probability of a transition from state 1 to state 2."""
        reaches_last_state = batch.next_observation["state"][:, 2]
        squared_errors = (network.auxiliary_parameter - reaches_last_state) ** 2
        return jnp.mean(batch.observation["state"][:, 1] * squared_errors)

    settings = SETTINGS.model_copy(update={"replay": 2000})
    learner = Learner(make_q_table(), settings, auxiliary_loss=compute_transition_loss)
    train_learner(learner, 300)
    assert learner.network.auxiliary_parameter == pytest.approx(0.5, abs=0.12)


def test_restored_learner_continues_identically():
    original = Learner(make_q_table(), SETTINGS, 3)
    restored = Learner(make_q_table(), SETTINGS, 3)
    train_learner(original, 40)
    restored.restore_tensors(original.export_tensors())
    assert (train_learner(restored, 20, seed=1) == train_learner(original, 20, seed=1)).all()


def test_network_round_trips_through_named_tensors():
    tensors = export_network_tensors(make_q_table([[0, 1], [2, 3], [4, 5]], auxiliary_parameter=7))
    restored = replace_network_tensors(make_q_table(), tensors)
    assert (restored.values[2, 1], restored.auxiliary_parameter) == (5, 7)


@pytest.mark.parametrize("capacity", [3, 7, 100])
@pytest.mark.parametrize("return_steps", [0, 1, 2, 9])
def test_replay_returns_match_formula_across_wraparound(capacity, return_steps):
    replay = ReplayBuffer(capacity, 0.5, return_steps)
    rng = np.random.default_rng(0)
    rewards = []
    episode_ends = []  # step -> the index after the last step of its episode
    for length in (4, 1, 5, 3):
        indices = np.arange(len(rewards), len(rewards) + length)
        rewards += rng.random(length).tolist()
        episode_ends += [len(rewards)] * length
        replay.add_episode(Episode(indices, np.ones((length, 1), bool), indices, np.array(rewards[-length:])))
    batch = replay.sample_batch(rng, (200,))
    assert set(batch.observation) == set(range(13)[-capacity:])
    for row, step in enumerate(batch.observation):
        episode_end = episode_ends[step]
        stop = min(step + return_steps, episode_end) if return_steps else episode_end
        expected_return = sum(reward / 2**offset for offset, reward in enumerate(rewards[step:stop]))
        assert batch.returns[row] == pytest.approx(expected_return)
        assert batch.discount[row] == (0.5**return_steps if stop < episode_end else 0)
        assert stop == episode_end or batch.bootstrap_observation[row] == stop
