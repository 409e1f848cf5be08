"""A quantity that is either constant or drawn uniformly, as in `cpu = [50, 100]` or `--cpu 50:100`."""

import re
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from slicewave.core.settings import Settings
from slicewave.quantities import MAX_QUANTITY, UNIT

Amount = Annotated[float, Field(ge=0, le=MAX_QUANTITY)]


class Range(Settings):
    """A uniform distribution over the closed interval from `low` to `high`.

    Wherever a range is expected, it can also be written as one number, a pair, or the string "low:high".
    """

    low: Amount
    """The lower bound."""
    high: Amount
    """The upper bound."""
    integer: bool = False
    """Draw integers only."""

    @model_validator(mode="before")
    @classmethod
    def _parse_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict | Range):
            return value
        bounds = re.split(r":|\.\.", value) if isinstance(value, str) else value
        if not isinstance(bounds, list | tuple):
            bounds = [bounds]
        if len(bounds) not in (1, 2):
            raise ValueError("give one number, or a range as low:high")
        return {"low": bounds[0], "high": bounds[-1]}

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"the lower bound {self.low:g} exceeds the upper bound {self.high:g}; swap them")
        if self.integer and not (self.low.is_integer() and self.high.is_integer()):
            raise ValueError(f"a range of integers needs integer bounds, got {self.low:g}:{self.high:g}")
        return self

    def get_quantile(self, fraction: float) -> float:
        """Evaluate the inverse distribution function.

        Args:
            fraction: A number in [0, 1).

        Returns:
            The quantile: an integer if `integer` is set, and otherwise rounded to six decimal places.
        """
        low = self.low
        high = self.high
        if self.integer:
            return int(low + fraction * (high + 1 - low))
        if low == high:
            return low
        return round((low + fraction * (high - low)) * UNIT) / UNIT

    def draw_samples(self, rng: np.random.Generator, count: int) -> NDArray[Any]:
        """Draw independent samples.

        Args:
            rng: The generator. One uniform number is drawn per sample, even if the range is a constant.
            count: The number of samples.

        Returns:
            An array of `count` values.
        """
        return np.array([self.get_quantile(fraction) for fraction in rng.random(count).tolist()])


RangeLike = Range | float | tuple[float, float] | str
