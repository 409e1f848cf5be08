"""The learning agents for placement and grooming, with their shared DQN learner and training loop.

| Module | Contents |
|---|---|
| `training`, `model_files` | The training loop of every agent; model and checkpoint files |
| `dqn`, `replay`, `episodes`, `settings` | The DQN learner, its replay buffer, its input and its settings |
| `mlp`, `curiosity` | Fully connected layers; the intrinsic curiosity module |
| `dqmc`, `priced` | The placement agents |
| `admire` | The grooming agents |
"""
