"""The schema of a study file. Its scenarios and solvers are in `spec_entries`."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from slicewave.api.jobs import JobName
from slicewave.core import input_limits
from slicewave.core.settings import Settings
from slicewave.studies.spec_entries import (
    MAX_RUNS,
    DottedTable,
    Entry,
    Names,
    ScenarioEntry,
    SolverEntry,
    StudyTable,
    Variants,
    Window,
)

TIME = "time"


class FigureEntry(StudyTable):
    """An item of a study's `figures`."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,79}$")
    """The base name of its files."""
    title: str = ""
    scenarios: Names = Field(default_factory=list)
    solvers: Names = Field(default_factory=list)
    metrics: Names = Field(default_factory=list)
    over: str | None = None
    """What the horizontal axis shows: "time", or a key that the scenarios sweep."""
    window: Window | None = None
    log: bool = False
    column: str | None = None
    """Of each swept solver, show only the variant in this column of the claims."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What to print in place of a solver, a scenario, a metric or a swept key."""
    width: float | None = Field(None, ge=2, le=30)
    """In inches."""


class Measure(StudyTable):
    """A metric of one solver on one scenario, which has one value per seed."""

    scenario: str | None = None
    solver: str | None = None
    metric: str | None = None
    window: Window | None = None
    """Take the metric's mean over these requests only."""


class Claim(Measure):
    """A statement about a measure, with the thresholds that its confidence interval must satisfy."""

    claim: str
    paper: str = ""
    """The published value."""
    scenario: str
    solver: str
    metric: str
    against: Measure | None = None
    """The measure to subtract, seed by seed. It states only the fields that differ from the claim's."""
    saving: bool = False
    """Give the difference as the percentage of `against` that is saved."""
    at_least: float | None = None
    at_most: float | None = None
    above: float | None = None
    below: float | None = None

    @field_validator("against", mode="before")
    @classmethod
    def _parse_solver_name(cls, value: Any) -> Any:
        return {"solver": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _require_against(self) -> Self:
        if self.saving and not self.against:
            raise ValueError("a saving needs `against`; add it")
        return self

    def list_thresholds(self) -> list[tuple[str, float]]:
        """Return each threshold as a comparison sign and a value."""
        thresholds = {"≥": self.at_least, ">": self.above, "≤": self.at_most, "<": self.below}
        return [(sign, threshold) for sign, threshold in thresholds.items() if threshold is not None]

    def list_measures(self) -> list[Self]:
        """Return the claim's own measure and, if it has `against`, the measure to compare it with."""
        if self.against is None:
            return [self]
        return [self, self.model_copy(update=self.against.model_dump(exclude_none=True))]


class Column(StudyTable):
    """A column of estimates in the table of claims."""

    name: str = Field("Ours", min_length=1)
    where: DottedTable = Field(default_factory=dict)
    """Swept values. In this column, a solver's bare name stands for its variant that has them."""
    seeds: int | None = Field(None, ge=1)
    """The maximum number of the study's seeds to run those variants with."""


class QuickSettings(StudyTable):
    """How `--quick` shortens the study."""

    share: float = Field(0.1, gt=0, le=1)
    """The fraction of the requests and of the training to keep. Event times and windows scale with it."""
    seeds: int = Field(2, ge=1)


class Study(Settings):
    """A study file."""

    job: JobName
    title: str = ""
    description: str = ""
    seeds: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field([0, 1, 2, 3, 4], min_length=1)
    """The seeds, or their number."""
    baseline: str | None = None
    """The solver that the others are compared with. By default it is the first."""
    metrics: Names = Field(default_factory=list)
    """The columns of the tables."""
    bounds: bool | None = None
    """Whether to compute the job's bounds. By default they are computed if a bounded metric is shown."""
    scenarios: list[ScenarioEntry] = Field(min_length=1)
    solvers: list[SolverEntry] = Field(min_length=1)
    figures: list[FigureEntry] = Field(default_factory=list)
    claims: list[Claim] = Field(default_factory=list)
    columns: list[Column] = Field([Column()], min_length=1)
    """Each claim is measured for each of these. The first gives the verdict."""
    quick: QuickSettings = QuickSettings()

    @field_validator("seeds", mode="before")
    @classmethod
    def _parse_seed_count(cls, seeds: Any) -> Any:
        if type(seeds) is int:
            input_limits.require_within_limit(seeds, MAX_RUNS, "seeds", "ask for fewer")
            return list(range(seeds))
        return seeds

    @field_validator("claims", mode="before")
    @classmethod
    def _expand_each(cls, claims: Any) -> Any:
        """Make a claim of each row of `each`: its name is appended to the text, and its keys override."""
        expanded = []
        for claim in claims if isinstance(claims, list) else ():
            if not (isinstance(claim, dict) and "each" in claim):
                expanded.append(claim)
                continue
            rows = claim["each"]
            shared = {key: value for key, value in claim.items() if key != "each"}
            if not (isinstance(rows, dict) and rows and all(isinstance(row, dict) for row in rows.values())):
                raise ValueError('write `each` as in each."on GEANT" = { scenario = "geant" }')
            text = shared.get("claim")
            expanded += [shared | {"claim": text and f"{text} {name}"} | row for name, row in rows.items()]
        return expanded or claims

    @model_validator(mode="after")
    def _require_run_limit(self) -> Self:
        def count_variants(entries: Sequence[Entry]) -> int:
            return sum(math.prod(map(len, entry.sweep.values())) for entry in entries)

        run_count = count_variants(self.scenarios) * count_variants(self.solvers) * len(self.seeds)
        input_limits.require_within_limit(run_count, MAX_RUNS, "runs", "split the study")
        return self

    @cached_property
    def all_scenarios(self) -> Variants[ScenarioEntry]:
        return Variants("scenario", self.scenarios)

    @cached_property
    def all_solvers(self) -> Variants[SolverEntry]:
        return Variants("solver", self.solvers)
