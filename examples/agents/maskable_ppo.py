"""Train MaskablePPO to place slices, and use it as a solver. It needs `pip install sb3-contrib`."""

from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env

import slicewave as sw

STEP_COUNT = 40_000

envs = make_vec_env("slicewave.environments:slicewave/Placement-v0", 4, seed=100, env_kwargs={"count": 300})
model = MaskablePPO("MlpPolicy", envs, n_steps=512, gamma=0.9, learning_rate=1e-3, batch_size=256, seed=100)


def choose_action(observation, mask):
    action, _ = model.predict(observation, action_masks=mask, deterministic=True)
    return action


solver = sw.as_solver(envs.envs[0], choose_action)
print(f"untrained: {sw.place('bteurope', solver=solver, count=300).mean_r2c:.3f}")
model.learn(STEP_COUNT)
print(f"after {STEP_COUNT:,} steps: {sw.place('bteurope', solver=solver, count=300).mean_r2c:.3f}")
