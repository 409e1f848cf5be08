"""The settings for training and for running the grooming agents. This module does not import JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.grooming.online.actions import ActionSpaceSettings
from slicewave.grooming.rules import Objective
from slicewave.learning.settings import LearnerSettings, PresetSettings


class TrainedSettings(Settings):
    """The settings of a solver that runs a trained model."""

    model: Path | None = None
    """The --out of `slicewave train`. It is required."""
    objective: Objective | None = None
    """What the model was trained to minimise. Any other objective is an error."""


class TuningSettings(ActionSpaceSettings):
    """The settings for training `tuned-weights`, and those of the grooming environment."""

    days: int | None = Field(None, ge=1, le=10_000)
    """The number of training days that a scenario generates, starting with that of `groom`; 64 by default."""


class AgentSettings(LearnerSettings, TuningSettings, PresetSettings):
    """The settings for training `admire` and `dgat`."""

    paper_preset: ClassVar[Mapping[str, Any]] = {
        "lookahead": 0,
        "return_steps": 1,
        "loss": "squared",
        "start": "random",
        "steps": "flows",
        # The paper does not state the rest. These were tuned on seeds that the reproduction does not use.
        "discount": 0.99,
        "updates": 4,
        "batch": 32,
        "target_period": 4,
    }

    start: Literal["tuned", "random"] = "tuned"
    """The initial policy: the best fixed action on the training days, or random Q-values."""
    steps: Literal["choices", "flows"] = "choices"
    """The steps of an episode: the flows for which the actions give different routes, or all flows."""
    model: Path | None = None
    """Start from this model's weights."""
    lookahead: int = Field(200, ge=0, le=10**6)
    """The flows in a rollout that compares an action with the best fixed one; 0 uses the unshaped reward."""
    futures: int = Field(8, ge=1, le=1_000)
    """The number of training days over which those rollouts are averaged."""
    exploration: float = Field(0.05, ge=0, le=1)
    """The final ε, the probability of a random route. It decays to this from a higher value."""
    updates: int = Field(2, ge=1, le=64)
    """The number of gradient steps per episode."""
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """Adam's step size."""
    discount: float = Field(0.8, ge=0, le=1)
    """The discount factor per step."""
    return_steps: int = Field(0, ge=0, le=10**6)
    """The rewards in an n-step return, before the target network bootstraps; 0 uses the entire episode."""
    batch: int = Field(64, ge=1, le=4096)
    """The number of steps sampled for each update."""
    replay: int = Field(10_000, ge=1, le=10**7)
    """The capacity of the replay buffer, in steps."""


class CuriositySettings(AgentSettings):
    """The settings for training `admire-plus`."""

    paper_preset: ClassVar[Mapping[str, Any]] = {**AgentSettings.paper_preset, "curiosity": 0.01}

    curiosity: float = Field(0.002, ge=0, le=10**6)
    """η, the weight of the intrinsic reward."""
