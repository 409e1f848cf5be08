"""The settings that give an offline search its budget."""

from typing import Self

from pydantic import Field, model_validator

from slicewave.core.settings import Settings


class BudgetSettings(Settings):
    """A budget of counted work, which gives repeatable results, or else a time limit."""

    effort: float = Field(1, gt=0, le=10_000)
    """The work budget of the whole search, relative to the default."""
    time_limit: float | None = Field(None, gt=0, le=10**7)
    """Search for this many CPU seconds on each thread instead of a fixed effort. The result then varies from
    run to run."""

    @model_validator(mode="after")
    def _require_single_budget(self) -> Self:
        if self.time_limit is not None and self.effort != 1:
            raise ValueError(
                f"time_limit={self.time_limit:g} and effort={self.effort:g} both set the budget; give only "
                "one of them"
            )
        return self
