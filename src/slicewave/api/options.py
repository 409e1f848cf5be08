"""The keyword options that the entry points share, named as on the command line.

An option whose value is None counts as not given, except that `max_stretch=None` removes the detour limit.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

from slicewave.core.errors import InputError, format_suggestion
from slicewave.formats.parsing.documents import ReverseLinks
from slicewave.grooming.grid import Grid
from slicewave.grooming.rules import Mode, Objective, Rules
from slicewave.ranges import RangeLike


class NetworkOptions(TypedDict, total=False):
    """The options that read a network and give it capacities.

    Attributes:
        changes: Replaces values of a scenario file, as in `{"capacities.cpu": 80}`.
        nodes: A table of nodes, to go with a table of links.
        encoding: The encoding of every text file that is read.
        ignore: The names of columns to leave unread.
        columns: The field that each column holds, by header, as in `{"weight": "length_km"}`.
        reverse_links: Whether A-B and B-A are one link ("merge") or two ("parallel").
        link_status: The values of the links' status column that mean in service.
        cpu: The CPU capacity of nodes that have none.
        resources: Other capacities of nodes that lack them, by resource name.
        bandwidth: The bandwidth of links that have none.
        length_km: The length of links that have none.
        overwrite: Whether those four options also replace the topology's own values.
        length_factor: Fibre km per km of great-circle distance. The default is 1.3 where reach is checked.
        wavelengths: The number of wavelengths on each fibre, or of slots if there are modes.
        wavelength_gbps: The line rate of one wavelength.
    """

    changes: Mapping[str, Any] | None
    nodes: str | PathLike[str] | None
    encoding: str | None
    ignore: Iterable[str] | None
    columns: Mapping[str, str] | None
    reverse_links: ReverseLinks | None
    link_status: Iterable[str] | None
    cpu: RangeLike | None
    resources: Mapping[str, RangeLike] | None
    bandwidth: RangeLike | None
    length_km: RangeLike | None
    overwrite: bool
    length_factor: float | None
    wavelengths: int | None
    wavelength_gbps: float | None


class RuleOptions(TypedDict, total=False):
    """The fields of `Rules`, singly or together as `rules`. `modes` may also name a file or a catalogue."""

    rules: Rules | Mapping[str, Any] | None
    max_chain: int | None
    reach_km: float | None
    headroom: float | None
    fibre_us_per_km: float | None
    change_us: float | None
    one_way: bool | None
    max_stretch: float | Literal["default", "none"] | None
    modes: Sequence[Mode] | str | PathLike[str] | None
    dedicated: bool | None
    grid: Grid | str | None
    protect_against: Literal["links", "nodes"] | None
    equipment: str | PathLike[str] | None
    margin_db: float | None


class OpticalOptions(NetworkOptions, RuleOptions, total=False):
    """The options that describe an optical network and its rules."""


class PlanningOptions(OpticalOptions, total=False):
    """The `OpticalOptions`, and the fields of `Shaping` and of `Transition`."""

    scale: float | None
    both_ways: bool | None
    protect: bool | None
    split: bool | None
    retire_link: str | Sequence[str] | None
    retire_mode: str | Sequence[str] | None
    max_reroutes: int | None


class SolverOptions(TypedDict, total=False):
    """The most common solver settings.

    Every other setting of the chosen solver is also accepted as a keyword. A type checker knows only these,
    so typed code passes the others in `settings`.

    Attributes:
        model: A model saved by `train`.
        objective: What the planner minimises.
        time_limit: The CPU seconds for the planner, or for each request of `exact`.
        effort: Multiplies the planner's work budget.
        threads: The maximum number of threads of the planner.
        k: The number of candidate paths for each node pair.
    """

    model: str | PathLike[str] | None
    objective: Objective | str | None
    time_limit: float | None
    effort: float | None
    threads: int | None
    k: int | None


class SplitOptions(NamedTuple):
    """The options of an entry point, divided between loading the problem and building the solver."""

    problem: dict[str, Any]
    solver: dict[str, Any]


def merge_options(options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return `defaults`, overridden by the fields of the option `rules`, and then by the other `options`."""
    explicit = {name: value for name, value in options.items() if value is not None or name == "max_stretch"}
    rules = explicit.pop("rules", {})
    rule_values = rules.get_explicit_fields() if isinstance(rules, Rules) else rules
    return {**(defaults or {}), **rule_values, **explicit}


def split_options(
    options: Mapping[str, Any], problem_names: Collection[str], setting_names: Collection[str]
) -> SplitOptions:
    """Divide `options` into those in `problem_names`, and the solver's settings.

    Args:
        options: The result of `merge_options`.
        problem_names: The options of the function that loads the problem.
        setting_names: The settings of the chosen solver.

    Raises:
        InputError: An unknown name is closest to one of `problem_names`. Any other unknown name is left
            for the solver to reject, since its error lists its settings.
    """
    split = SplitOptions({}, {})
    for name, value in options.items():
        if name in problem_names:
            split.problem[name] = value
            continue
        if name not in setting_names and name not in SolverOptions.__annotations__:
            hint = format_suggestion(name, [*problem_names, *setting_names])
            if hint != format_suggestion(name, setting_names):
                raise InputError(f'unknown option "{name}"{hint}')
        is_model_path = name == "model" and isinstance(value, PathLike)
        split.solver[name] = fspath(value) if is_model_path else value
    return split


def pop_options(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Remove `names` from `options`, and return those that it had."""
    return {name: options.pop(name) for name in names if name in options}


def require_known_options(options: Iterable[str], known_names: Collection[str]) -> None:
    """Raise an InputError, which suggests the closest known name, if one of `options` is unknown."""
    for name in options:
        if name not in known_names:
            hint = format_suggestion(name, known_names, "check its spelling")
            raise InputError(f'unknown option "{name}"{hint}')


def resolve_output_directory(out: str | PathLike[str] | None, report: bool) -> Path | None:
    """Return `out` as a path. Raise an InputError if `report` is set and there is nowhere to write it."""
    if report and out is None:
        raise InputError("a report needs an output directory; add --out DIR")
    return None if out is None else Path(out)
