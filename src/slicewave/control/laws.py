"""The feedback laws of Dandachi et al. (2022), which set a sampling budget from the reward.

The budget rises while the reward is below a reference, and falls otherwise. Draw `budget` samples, then pass
the reward and its reference to `update`. From the error e(k) = reference - reward, each law computes the next
level N. The level is a float, because rounding would discard steps smaller than 0.5. Clamping it to its
limits also prevents integral windup.

The fields of these classes are keys in training checkpoints.
"""

import math
from dataclasses import dataclass, field
from numbers import Real

from slicewave.core.errors import InputError


@dataclass(kw_only=True)
class Controller:
    """The base class of the laws. It keeps its level constant; subclasses override `next_level`.

    Attributes:
        level: The current level N, initially the first budget.
        low: The minimum level.
        high: The maximum level.

    Raises:
        InputError: `level` is not between `low` and `high`.
    """

    level: float = 4
    low: int = 1
    high: int = 100

    def __post_init__(self) -> None:
        if not self.low <= self.level <= self.high:
            raise InputError(f"level must be between low={self.low} and high={self.high}, got {self.level}")

    @property
    def budget(self) -> int:
        """The number of samples to draw: `level`, rounded half up."""
        return math.floor(self.level + 0.5)

    def update(self, reward: float, reference: float) -> int:
        """Update the level from the outcome of one step.

        Args:
            reward: The reward obtained with the current budget.
            reference: The target reward for the same step.

        Returns:
            The budget for the next step.

        Raises:
            InputError: `reward` or `reference` is infinite or NaN, or `next_level` returns no number.
        """
        error = reference - reward
        if not math.isfinite(error):
            raise InputError(f"reward and reference must be finite, got {reward} and {reference}")
        level: object = self.next_level(error)
        if not isinstance(level, Real) or math.isnan(level):
            raise InputError(f"{type(self).__name__}.next_level must return a number, got {level!r:.60}")
        self.level = min(max(float(level), self.low), self.high)
        return self.budget

    def next_level(self, error: float) -> float:
        """Advance the law's internal state by one step, and return the next level before clamping.

        Args:
            error: The reference minus the reward.
        """
        return self.level


@dataclass(kw_only=True)
class Fixed(Controller):
    """A constant N. If it is not an integer, the budget alternates between its neighbours, with mean N.

    Attributes:
        owed: The accumulated rounding error, which is carried into the next budget.
    """

    owed: float = 0

    @property
    def budget(self) -> int:
        return math.floor(self.level + self.owed + 0.5)

    def next_level(self, error: float) -> float:
        self.owed += self.level - self.budget
        return self.level


@dataclass(kw_only=True)
class Threshold(Controller):
    """N += 1 if e(k) >= 0. Otherwise, N -= 1 if the sum of e over steps k - horizon to k is negative.

    Attributes:
        horizon: The number of earlier steps in the sum.
        errors: The errors of the latest `horizon` + 1 steps.
    """

    horizon: int = 10
    errors: list[float] = field(default_factory=list)

    def next_level(self, error: float) -> float:
        self.errors = [*self.errors, error][-self.horizon - 1 :]
        if error >= 0:
            return self.level + 1
        return self.level - 1 if sum(self.errors) < 0 else self.level


@dataclass(kw_only=True)
class P(Controller):
    """Proportional control: N = gP e(k).

    Attributes:
        gain_p: The proportional gain gP.
    """

    gain_p: float = 500

    def next_level(self, error: float) -> float:
        return self.gain_p * error


@dataclass(kw_only=True)
class I(Controller):  # noqa: E742
    """Integral control: N += gI e(k).

    Attributes:
        gain_i: The integral gain gI.
    """

    gain_i: float = 10

    def next_level(self, error: float) -> float:
        return self.level + self.gain_i * error


@dataclass(kw_only=True)
class PI(I):
    """Proportional-integral control in velocity form: N += (gP + gI) e(k) - gP e(k-1).

    Attributes:
        gain_p: The proportional gain gP.
        last_error: e(k-1).
    """

    gain_p: float = 200
    last_error: float = 0

    def next_level(self, error: float) -> float:
        error_delta = error - self.last_error
        self.last_error = error
        return super().next_level(error) + self.gain_p * error_delta


@dataclass(kw_only=True)
class PID(PI):
    """PI control plus a filtered derivative term: N += gD (d(k) - d(k-1)).

    The filtered derivative is d(k) = s d(k-1) + (1 - s) (e(k) - e(k-1)).

    Attributes:
        gain_d: The derivative gain gD.
        smoothing: The filter coefficient s.
        derivative: d(k-1).
    """

    gain_d: float = 50
    smoothing: float = 0.9
    derivative: float = 0

    def next_level(self, error: float) -> float:
        derivative_delta = (1 - self.smoothing) * (error - self.last_error - self.derivative)
        self.derivative += derivative_delta
        return super().next_level(error) + self.gain_d * derivative_delta


LAWS: dict[str, type[Controller]] = {
    "fixed": Fixed,
    "threshold": Threshold,
    "p": P,
    "i": I,
    "pi": PI,
    "pid": PID,
}
