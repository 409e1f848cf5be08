"""Train a routing policy by PPO on a vector environment, and compare it with first fit.

As in DeepRMSA, the policy chooses one of the candidate paths, and takes that path's lowest allowed slot.
"""

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import optax

import slicewave as sw

PATH_COUNT = 5
PATH_FEATURE_COUNT = 5
FLOW_FEATURE_COUNT = 2 * 14 + 1  # NSFNET's one-hot source and target, and the flow's rate
FEATURE_SCALES = np.array([5, 15, 3, 3, 2], np.float32)  # bring a path's features to about 1
ROLLOUT_STEPS = 100  # it divides the episode length, so an episode ends only at the end of a rollout
MINIBATCH_COUNT = 10
DISCOUNT = 0.99
GAE_LAMBDA = 0.9
CLIP_RANGE = 0.2
ENTROPY_WEIGHT = 0.003


class Agent(eqx.Module):
    """The actor scores each path by that path's features. The critic sees the whole observation."""

    actor: eqx.nn.MLP
    critic: eqx.nn.MLP

    def __init__(self, observation_size, key):
        actor_key, critic_key = jax.random.split(key)
        self.actor = eqx.nn.MLP(PATH_FEATURE_COUNT, "scalar", 32, 2, key=actor_key)
        self.critic = eqx.nn.MLP(observation_size, "scalar", 64, 1, key=critic_key)

    def __call__(self, observation, path_mask):
        """Return the log probability of each path, and the value of the state."""
        path_features = observation[FLOW_FEATURE_COUNT:][: PATH_COUNT * PATH_FEATURE_COUNT]
        scores = 5 * jax.vmap(self.actor)(path_features.reshape(PATH_COUNT, -1) * FEATURE_SCALES - 1)
        return jax.nn.log_softmax(jnp.where(path_mask, scores, -1e9)), self.critic(observation - 0.5)


def find_first_fit_actions(masks):
    """Return each path's first allowed action and whether it has one. A masked action blocks the flow."""
    slot_masks = masks[..., :-1].reshape(*masks.shape[:-1], PATH_COUNT, -1)
    actions = slot_masks.argmax(axis=-1) + slot_masks.shape[-1] * np.arange(PATH_COUNT)
    return actions, np.take_along_axis(masks, actions, axis=-1).astype(bool)


@eqx.filter_jit
def evaluate_batch(agent, observations, path_masks):
    return jax.vmap(agent)(observations, path_masks)


def collect_rollout(agent, envs, observations, info, rng):
    """Return a batch of samples with their advantages, and the observations and `info` to continue from."""
    samples = []
    for step in range(ROLLOUT_STEPS + 1):
        actions, path_masks = find_first_fit_actions(info["action_mask"])
        log_probabilities, values = map(np.asarray, evaluate_batch(agent, observations, path_masks))
        if step == ROLLOUT_STEPS:  # the last values only bootstrap the returns
            break
        paths = (log_probabilities + rng.gumbel(size=path_masks.shape)).argmax(axis=1)
        chosen = np.arange(envs.num_envs), paths
        next_observations, rewards, _, truncations, info = envs.step(actions[chosen])
        blocking_rewards = rewards.clip(max=0)  # the same optimum, with values near 0
        samples.append((observations, path_masks, paths, log_probabilities[chosen], values, blocking_rewards))
        observations = next_observations
    if truncations.all():
        observations, info = envs.reset()

    *batch, old_values, rewards = map(np.stack, zip(*samples, strict=True))
    advantages = rewards + DISCOUNT * np.vstack([old_values[1:], values]) - old_values
    for step in reversed(range(ROLLOUT_STEPS - 1)):
        advantages[step] += DISCOUNT * GAE_LAMBDA * advantages[step + 1]
    batch = [np.concatenate(column) for column in (*batch, advantages, advantages + old_values)]
    return batch, observations, info


def compute_loss(agent, observations, path_masks, paths, old_log_probabilities, advantages, returns):
    log_probabilities, values = jax.vmap(agent)(observations, path_masks)
    ratios = jnp.exp(log_probabilities[jnp.arange(len(paths)), paths] - old_log_probabilities)
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    objective = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP_RANGE, 1 + CLIP_RANGE) * advantages)
    entropy = -(jnp.exp(log_probabilities) * log_probabilities).sum(axis=1)
    return ((values - returns) ** 2 - objective - ENTROPY_WEIGHT * entropy).mean()


def train_agent(envs, rollout_count, seed=0):
    """Return an agent that has made one pass over each of `rollout_count` rollouts."""
    rng = np.random.default_rng(seed)
    agent = Agent(envs.single_observation_space.shape[0], jax.random.key(seed))
    optimiser = optax.adam(optax.linear_schedule(2e-3, 0, rollout_count * MINIBATCH_COUNT))
    optimiser_state = optimiser.init(eqx.filter(agent, eqx.is_array))

    @eqx.filter_jit
    def update_agent(agent, optimiser_state, minibatch):
        gradients = eqx.filter_grad(compute_loss)(agent, *minibatch)
        updates, optimiser_state = optimiser.update(gradients, optimiser_state)
        return eqx.apply_updates(agent, updates), optimiser_state

    observations, info = envs.reset(seed=seed)
    for _ in range(rollout_count):
        batch, observations, info = collect_rollout(agent, envs, observations, info, rng)
        for rows in rng.permutation(len(batch[0])).reshape(MINIBATCH_COUNT, -1):
            minibatch = [column[rows] for column in batch]
            agent, optimiser_state = update_agent(agent, optimiser_state, minibatch)
    return agent


def main(env_count=256, rollout_count=100, flow_count=30_000, seed=0):
    env_id = "slicewave.environments:slicewave/Routing-v0"
    envs = gymnasium.make_vec(env_id, env_count, scenario="nsfnet", k=PATH_COUNT, observation="compact")
    agent = train_agent(envs, rollout_count, seed)
    choose_path = jax.jit(lambda observation, path_mask: agent(observation, path_mask)[0].argmax())

    def choose_action(observation, mask):
        actions, path_mask = find_first_fit_actions(mask)
        return actions[int(choose_path(observation, path_mask))]

    for name, options in {
        "ppo": {"solver": sw.as_solver(envs, choose_action)},
        "ksp-ff, 5 paths": {"solver": "ksp-ff", "k": PATH_COUNT},
        "ksp-ff, 50 paths": {"solver": "ksp-ff"},
    }.items():
        runs = [
            sw.route("nsfnet", seed=seed, count=flow_count, warmup=flow_count // 10, **options)
            for seed in range(3)
        ]
        print(f"{name:17} blocks", *(f"{run.blocking:.2%}" for run in runs))


if __name__ == "__main__":
    main()
