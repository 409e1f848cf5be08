"""The base settings of the agents. This module does not import JAX, so listing the solvers stays fast."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from slicewave.core.settings import Settings


class PresetSettings(Settings):
    """The settings of an agent from a paper. The defaults improve on it; `paper_preset` reproduces it."""

    paper_preset: ClassVar[Mapping[str, Any]]

    preset: Literal["improved", "paper"] = "improved"
    """With `paper`, the other settings default to the method as it was published."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        is_paper = isinstance(values, Mapping) and values.get("preset") == "paper"
        return {**cls.paper_preset, **values} if is_paper else values


class LearnerSettings(Settings):
    """The hyperparameters of the DQN learner. Each agent's settings extend them, with their own defaults."""

    learning_rate: float = Field(5e-4, gt=0, le=1)
    """Adam's step size."""
    discount: float = Field(0.95, ge=0, le=1)
    """The discount factor per step."""
    return_steps: int = Field(1, ge=0, le=10**6)
    """The rewards in an n-step return, before the target network bootstraps; 0 uses the entire episode."""
    loss: Literal["huber", "squared"] = "huber"
    """The loss on the TD error. The Huber loss is quadratic up to an error of 1, and linear beyond."""
    batch: int = Field(32, ge=1, le=4096)
    """The number of steps sampled for each update."""
    replay: int = Field(20_000, ge=1, le=10**7)
    """The capacity of the replay buffer, in steps."""
    target_period: int = Field(100, ge=1, le=10**9)
    """The number of updates between copies of the weights to the target network."""
