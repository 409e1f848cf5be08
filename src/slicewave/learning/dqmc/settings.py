"""The settings of `dqmc`, `dqn` and `dqmc-graph`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from operator import not_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from slicewave.control.law_loading import LawLike, create_law, get_law_name, validate_law
from slicewave.control.laws import LAWS, Controller
from slicewave.core import input_limits
from slicewave.learning.settings import LearnerSettings, PresetSettings

_LAW_PARAMETERS = ("gain_p", "gain_i", "gain_d", "smoothing", "horizon")
_LAW_SETTING_PREFIX = "controller_settings."
_MAX_ROLLOUTS = 10_000


class AgentSettings(LearnerSettings):
    """The settings that all DQMC agents share. N is the number of rollouts per request."""

    model: Path | None = None
    """Start from a model saved by `slicewave train`."""
    frozen: bool = False
    """Disable learning and fix N, so that a decision depends only on the state, the request and the seed."""
    controller: LawLike = "i"
    """The feedback law that sets N: fixed, threshold, p, i, pi, pid, or your own as module:Class."""
    controller_settings: dict[str, Any] = Field(default_factory=dict, exclude_if=not_)
    """The parameters of your own law, such as {"decrease": 0.5}."""
    reference: float | str = Field("monte-carlo", union_mode="left_to_right")
    """The controller's target R2C: that of a named solver on the same state, or a constant."""
    rollouts: float | None = Field(None, ge=1, le=_MAX_ROLLOUTS)
    """The initial N, or its mean if it is fixed or frozen. By default the model's recent mean, or 4."""
    min_rollouts: int = Field(1, ge=1, le=_MAX_ROLLOUTS)
    """The minimum N that the controller may set."""
    max_rollouts: int = Field(100, ge=1, le=_MAX_ROLLOUTS)
    """The maximum N that the controller may set."""
    gain_p: float | None = Field(None, ge=0, le=1e9)
    """The proportional gain: by default 500 for `p`, and 200 for `pi` and `pid`."""
    gain_i: float | None = Field(None, ge=0, le=1e9)
    """The integral gain of `i`, `pi` and `pid`: by default 10."""
    gain_d: float | None = Field(None, ge=0, le=1e9)
    """The derivative gain of `pid`: by default 50."""
    smoothing: float | None = Field(None, ge=0, lt=1)
    """The coefficient of the low-pass filter on the derivative of `pid`: by default 0.9."""
    horizon: int | None = Field(None, ge=0, le=10_000)
    """The number of earlier steps that `threshold` sums over: by default 10."""
    noise: float = Field(0.01, ge=0, le=1e6)
    """The standard deviation of the exploration noise in each rollout."""
    retries: int = Field(0, ge=0, le=_MAX_ROLLOUTS)
    """The number of further rollouts, with more noise, before a request is rejected."""
    store_rejected: bool = True
    """Also learn from rejected requests, with reward 0. The paper stores only placements."""
    update_period: int = Field(16, ge=1, le=10**6)
    """The number of requests between batches of updates. A batch is faster than separate updates."""
    updates: int = Field(8, ge=1, le=256)
    """The number of gradient steps in each batch of updates."""
    anneal: int | None = Field(None, ge=1)
    """Divide the learning rate by 1 + requests / anneal. By default it is constant."""
    width: int = Field(64, ge=1, le=1024)
    """The number of units in each hidden layer of a new network."""

    @model_validator(mode="before")
    @classmethod
    def _collect_law_settings(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Merge each key `controller_settings.NAME` into `controller_settings`."""
        merged = {key: value for key, value in values.items() if not str(key).startswith(_LAW_SETTING_PREFIX)}
        law_settings = merged.get("controller_settings", {})
        if len(merged) == len(values) or not isinstance(law_settings, Mapping):
            return merged
        entries = {
            key.removeprefix(_LAW_SETTING_PREFIX): value for key, value in values.items() if key not in merged
        }
        return merged | {"controller_settings": {**law_settings, **entries}}

    @field_validator("controller", mode="before")
    @classmethod
    def _validate_controller(cls, controller: object) -> LawLike:
        return validate_law(controller)

    @field_serializer("controller", when_used="json")
    def _serialise_controller(self, controller: LawLike) -> str:
        return get_law_name(controller)

    @field_validator("reference")
    @classmethod
    def _validate_reference(cls, reference: float | str) -> float | str:
        if not isinstance(reference, str) and reference < 0:
            raise ValueError("an R2C is never negative; give 0 or more, or a solver's name")
        return reference

    @model_validator(mode="after")
    def _validate_law_parameters(self) -> Self:
        law_class = LAWS.get(get_law_name(self.controller))  # a user's law is checked when it is imported
        if law_class and self.controller_settings:
            raise ValueError(
                f"controller_settings is for your own law, but controller is {self.controller}; remove it"
            )
        for name in self._get_law_parameters():
            if name in self.controller_settings:
                raise ValueError(f"{name} is both a setting and in controller_settings; remove one")
            if law_class and name not in {field.name for field in fields(law_class)}:
                raise ValueError(
                    f"controller {self.controller} has no {name}; remove it, or choose another controller"
                )
        if self.min_rollouts > self.max_rollouts:
            raise ValueError(
                f"min_rollouts is {self.min_rollouts}, above max_rollouts={self.max_rollouts}; lower it"
            )
        return self

    def get_user_imports(self) -> dict[str, Callable[[], object]]:
        """Return each "module:attribute" that these settings name, with a call that imports and checks it."""
        name = get_law_name(self.controller)
        return {} if name in LAWS else {name: lambda: self.create_controller(self.min_rollouts)}

    def create_controller(self, default_rollouts: float) -> Controller:
        """Return the controller of N. Unless `rollouts` is set, it starts at `default_rollouts`, clamped."""
        low = self.min_rollouts
        high = self.max_rollouts
        if self.rollouts and (self.frozen or self.controller == "fixed"):
            low = math.floor(self.rollouts)
            high = math.ceil(self.rollouts)
        level = self.rollouts or min(max(default_rollouts, low), high)
        parameters = self._get_law_parameters() | self.controller_settings
        return create_law(self.controller, parameters, level, low, high)

    def _get_law_parameters(self) -> dict[str, Any]:
        """Return the parameters of the built-in laws that are set."""
        return {name: getattr(self, name) for name in _LAW_PARAMETERS if getattr(self, name) is not None}


class DqmcSettings(AgentSettings, PresetSettings):
    """The settings of `dqmc`."""

    paper_preset: ClassVar[Mapping[str, Any]] = {
        "return_steps": 1,  # Eq. 8
        "loss": "squared",  # Eq. 8
        "store_rejected": False,  # Section 2.4
        "bandwidth_of": "links",  # Section 2.3
        "noise_on": "probabilities",  # Section 2.3
        # The paper does not state the rest. These were tuned on seeds that the reproduction does not use.
        "noise": 0.0004,
        "width": 32,
        "replay": 100_000,
        "batch": 64,
        "updates": 16,
        "target_period": 20,
    }

    bandwidth_of: Literal["nodes", "links"] = "nodes"
    """Whether a new network's input has the residual bandwidth summed at each node, or that of each link."""
    noise_on: Literal["values", "probabilities"] = "values"
    """Whether the noise is added to the Q-values or to their softmax."""
    taken_cpu: Literal["rest", "none"] = "rest"
    """The CPU that is observed at a node that hosts one of the request's functions: its residual, or 0."""
    max_functions: int = Field(16, ge=1, le=input_limits.MAX_FUNCTIONS)
    """The number of functions in the largest request that a new network accepts."""
    initial_q: float = Field(0.6, ge=0, le=100)
    """A new network's Q-values. If they are far below the R2C, it keeps choosing the nodes it tried first."""
    return_steps: int = Field(0, ge=0, le=10**6)
    """The rewards in an n-step return, before the target network bootstraps; 0 uses the entire rollout."""


class DqnSettings(DqmcSettings):
    """The settings of `dqn`."""

    controller: Literal["fixed"] = "fixed"
    """Plain DQN has no feedback law."""
    rollouts: Annotated[int, Field(ge=1, le=1)] = 1
    """Plain DQN has one rollout. For more, use dqmc with controller=fixed."""


class GraphSettings(AgentSettings):
    """The settings of `dqmc-graph`."""

    pretrained: bool = True
    """Without a model, start from the weights that ship with Slicewave instead of random ones."""
    min_rollouts: int = Field(2, ge=1, le=_MAX_ROLLOUTS)
    """The minimum N that the controller may set. With N above 1, the first rollout has no noise."""
    retries: int = Field(24, ge=0, le=_MAX_ROLLOUTS)
    """The number of further rollouts, with more noise, before a request is rejected."""
    update_period: int = Field(8, ge=1, le=10**6)
    """The number of requests between batches of updates. A batch is faster than separate updates."""
    updates: int = Field(4, ge=1, le=256)
    """The number of gradient steps in each batch of updates."""
    discount: float = Field(1, ge=0, le=1)
    """The discount factor per step."""
    width: int = Field(32, ge=1, le=1024)
    """The number of units in each hidden layer of a new network."""
