"""The scenarios and solvers of a study file, with their sweeps."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Self, TypeVar

import orjson
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.settings import Settings
from slicewave.formats.parsing.documents import ReverseLinks

MAX_RUNS = 100_000

EntryT = TypeVar("EntryT", bound="Entry")


def flatten_keys(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested tables to dotted keys, since TOML parses `a.b = 1` as nested. A range is one value."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and value and not value.keys() >= {"low", "high"}:
            flat |= flatten_keys(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def _validate_window(window: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= window[0] < window[1]:
        raise ValueError("give [first, end] with 0 <= first < end")
    return window


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | PurePath) else value


PathText = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, PurePath) else value)]
Names = Annotated[list[PathText], BeforeValidator(_wrap_in_list)]
DottedTable = Annotated[dict[str, Any], AfterValidator(flatten_keys)]
Window = Annotated[tuple[int, int], AfterValidator(_validate_window)]


class StudyTable(Settings):
    """A table of a study file. Unlike a plain nested model, it suggests a fix for a misspelt key."""

    @model_validator(mode="before")
    @classmethod
    def _require_known_keys(cls, table: Any) -> Any:
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in table if isinstance(table, dict) else ():
            if key not in known_keys:
                hint = format_suggestion(str(key), known_keys, f"the keys are {', '.join(known_keys)}")
                raise ValueError(f'unknown key "{key}"{hint}')
        return table


class Entry(StudyTable):
    """A scenario or a solver. With a sweep, it stands for one variant for each combination of values."""

    main_key: ClassVar[str]  # the field that is set by an entry that is only a string

    name: str = Field(min_length=1)
    sweep: DottedTable = Field(default_factory=dict)
    _point: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _add_default_name(cls, value: Any) -> Any:
        value = {cls.main_key: value} if isinstance(value, str | PurePath) else value
        if not isinstance(value, dict):
            return value
        main_value = str(value.get(cls.main_key))
        return {"name": main_value if cls.main_key == "solver" else PurePath(main_value).stem} | value

    @field_validator("sweep")
    @classmethod
    def _validate_sweep(cls, sweep: dict[str, Any]) -> dict[str, Any]:
        for key, values in sweep.items():
            if not (isinstance(values, list) and values):
                raise ValueError(f'give "{key}" a list of the values to try')
        input_limits.require_within_limit(
            math.prod(map(len, sweep.values())), MAX_RUNS, "variants", "sweep fewer"
        )
        return sweep

    @property
    def point(self) -> dict[str, Any]:
        """The swept values of this variant."""
        return self._point

    @property
    def label(self) -> str:
        return ", ".join([self.name, *(f"{key}={format_value(value)}" for key, value in self._point.items())])

    def matches_point(self, point: Mapping[str, Any]) -> bool:
        """Return whether this variant has the value of `point` for each of its keys that it sweeps."""
        return all(self._point.get(key, value) == value for key, value in point.items())

    def expand_sweep(self) -> Iterator[Self]:
        """Yield one variant for each combination of swept values."""
        for values in product(*self.sweep.values()):
            point = dict(zip(self.sweep, values, strict=True))
            document = self.model_dump(by_alias=True, exclude={"sweep"})
            for key, value in point.items():
                table, name = self._locate_swept_key(document, key)
                table[name] = value
            with prefix_errors(f'"{self.name}"'):
                variant = self.parse(document)
            variant._point = point
            yield variant

    @staticmethod
    def _locate_swept_key(document: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
        """Return the table of `document` in which the swept `key` is set, and its name in that table."""
        raise NotImplementedError


class ScenarioEntry(Entry):
    """An item of a study's `scenarios`."""

    main_key = "network"
    # Each job accepts only some of these.
    job_specific_keys: ClassVar = (
        "requests",
        "warmup",
        "arrival_rate",
        "flows",
        "unit",
        "objective",
        "erlang",
    )

    network: PathText
    """A scenario, a topology file or a network's name."""
    nodes: PathText | None = None
    """The nodes for a table of links."""
    requests: PathText | None = None
    flows: Names = Field(default_factory=list)
    unit: str | None = None
    encoding: str | None = None
    ignore: Names = Field(default_factory=list)
    columns: dict[str, str] = Field(default_factory=dict)
    """The field that a column holds, by its header, as in { weight = "length_km" }."""
    reverse_links: ReverseLinks | None = None
    link_status: Names = Field(default_factory=list)
    length_factor: float | None = None
    changes: DottedTable = Field(default_factory=dict, alias="with")
    """Values of a scenario file, which override the scenario's or complete a bare topology."""
    count: int | None = Field(None, ge=1)
    """The maximum number of requests or flows."""
    warmup: int | None = Field(None, ge=0)
    arrival_rate: float | None = Field(None, gt=0)
    """The number of generated arrivals per unit of time."""
    erlang: float | None = Field(None, gt=0)
    """The offered load of generated dynamic traffic."""
    objective: str | None = None
    seeds: int | None = Field(None, ge=1)
    """The maximum number of the study's seeds to run."""
    solvers: Names = Field(default_factory=list)
    """The solvers to run. The default is all."""
    metrics: Names = Field(default_factory=list)

    @staticmethod
    def _locate_swept_key(document: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
        if key.startswith("columns."):
            return document["columns"], key.removeprefix("columns.")
        return (document["with"] if "." in key else document), key.removeprefix("with.")


class TrainingEntry(StudyTable):
    """The `train` table of a solver."""

    count: int | None = Field(None, ge=1)
    """The length of the training, in requests or episodes."""
    settings: dict[str, Any] = Field(default_factory=dict)
    inputs: Names = Field(default_factory=list)
    """Traces or flow files. By default the scenario generates ones that no run is evaluated on."""
    scenario: str | None = None
    """Train in this scenario, and not in the one being run."""
    seen: bool = False
    """Train on the same requests or flows that the agent is evaluated on."""

    @model_validator(mode="after")
    def _require_single_source(self) -> Self:
        if self.seen and self.inputs:
            raise ValueError("give seen or inputs, not both")
        return self


class SolverEntry(Entry):
    """An item of a study's `solvers`."""

    main_key = "solver"

    solver: str
    settings: dict[str, Any] = Field(default_factory=dict)
    train: TrainingEntry | None = None
    start_from: str | None = None
    """In other scenarios, begin with the model that this solver had at the end of this one."""
    match: dict[str, str] = Field(default_factory=dict, max_length=1)
    """For a setting, the solver whose mean of the same name, on that scenario and seed, becomes its value."""
    files: Names = Field(default_factory=list)
    """Data files that a user-defined solver reads from beside its module."""

    @field_validator("train", mode="before")
    @classmethod
    def _parse_boolean(cls, train: Any) -> Any:
        if isinstance(train, bool):
            return {} if train else None
        return train

    @model_validator(mode="after")
    def _require_single_model(self) -> Self:
        if sum([self.train is not None, self.start_from is not None, "model" in self.settings]) > 1:
            raise ValueError("give one of train, start_from and the setting model")
        return self

    @staticmethod
    def _locate_swept_key(document: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
        if not key.startswith("train."):
            return _locate_setting(document["settings"], key)
        train = document["train"] or {"settings": {}}
        document["train"] = train
        name = key.removeprefix("train.").removeprefix("settings.")
        return (
            (train, name) if name in TrainingEntry.model_fields else _locate_setting(train["settings"], name)
        )


def _locate_setting(settings: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """Return the table that holds the setting `key`, and its name there. `key` may be "table.name"."""
    table_name, _, name = key.partition(".")
    table = settings.setdefault(table_name, {}) if name else None
    return (table, name) if isinstance(table, dict) else (settings, key)


class Variants(list[EntryT]):
    """The variants of a study's scenarios, or of its solvers. A label names one; a name, a whole sweep."""

    def __init__(self, noun: str, entries: list[EntryT]) -> None:
        require_distinct(noun, [entry.name for entry in entries])
        self._noun = noun
        self._by_name = {entry.name: list(entry.expand_sweep()) for entry in entries}
        super().__init__(variant for variants in self._by_name.values() for variant in variants)
        require_distinct(noun, [variant.label for variant in self])
        self._by_name |= {variant.label: [variant] for variant in self}

    def select_variants(self, names: list[str]) -> list[EntryT]:
        """Return the variants with these labels or names, in that order, or all if `names` is empty."""
        for name in names:
            if name not in self._by_name:
                hint = format_suggestion(name, self._by_name, "use a name from this study")
                raise InputError(f'there is no {self._noun} "{name}"{hint}')
        return (
            list({variant.label: variant for name in names for variant in self._by_name[name]}.values())
            or self
        )

    def get_variant(self, name: str) -> EntryT:
        """Return the variant with the label `name`, or the last variant of the sweep `name`."""
        return self.select_variants([name])[-1]

    def find_variant_at(self, name: str, point: Mapping[str, Any]) -> EntryT | None:
        """Return the variant with the label `name`, or the last of the sweep `name` that matches `point`."""
        for variant in reversed(self.select_variants([name])):
            if name == variant.label or variant.matches_point(point):
                return variant
        return None


def require_distinct(noun: str, names: Iterable[object]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f'the {noun} "{name}" is there {count} times; give each its own name')


def format_value(value: Any) -> str:
    """Return a swept value as it appears in a label: text unchanged, and anything else as JSON."""
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()
