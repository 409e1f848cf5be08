"""Locating and reading scenario files, and the network tables that the scenarios of all jobs share."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.output_directory import register_input_file
from slicewave.core.settings import Settings
from slicewave.formats.dispatch import read_topology
from slicewave.formats.networks.builder import build_topology
from slicewave.formats.networks.node_link import to_node_link
from slicewave.formats.parsing.documents import ReadOptions, ReverseLinks
from slicewave.network.fibre_lengths import apply_length_factor
from slicewave.network.generators import generate_waxman
from slicewave.network.reported_topology import ReportedTopology, attach_spectrum
from slicewave.network.topology import Topology
from slicewave.ranges import Range

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"

_COMMAND_BY_TABLE = {"requests": "place", "traffic": "groom", "arrivals": "route"}


class WaxmanSpec(Settings):
    """The parameters of a random Waxman graph."""

    nodes: int = Field(ge=2, le=10_000)
    beta: float = Field(gt=0, le=1)
    alpha: float = Field(gt=0)


class TopologySpec(Settings):
    """A scenario's [topology]: a file, a named network or a random one, plus any nodes and links listed."""

    source: str | None = None
    """A file, relative to the scenario's own, or a topohub name."""
    encoding: str | None = None
    """This and the next four say how to read `source`, as the keywords of `read_topology` do."""
    ignore: list[str] = Field(default_factory=list)
    columns: dict[str, str] = Field(default_factory=dict)
    reverse_links: ReverseLinks | None = None
    link_status: list[str] = Field(default_factory=list)
    length_factor: float | None = None
    """Multiplies the lengths that come from coordinates. The default is 1.3 where a reach is checked."""
    waxman: WaxmanSpec | None = None
    nodes: list[dict[str, Any]] = Field(default_factory=list)
    links: list[dict[str, Any]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _require_single_source(self) -> Self:
        if self.source and self.waxman:
            raise ValueError("give a source or a waxman graph, not both")
        return self

    def merge_reader_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords for `read_topology`, with `overrides` taking precedence."""
        options = ReadOptions(**overrides)
        return {
            "unit": options.unit,
            "encoding": options.encoding or self.encoding,
            "ignore": [*self.ignore, *(options.ignore or ())],
            "columns": {**self.columns, **(options.columns or {})},
            "reverse_links": options.reverse_links or self.reverse_links,
            "link_status": options.link_status or self.link_status,
        }


class Capacities(Settings, extra="allow"):
    """A scenario's [capacities]. Any further key is a node resource, such as `cpu`."""

    __pydantic_extra__: dict[str, Range]

    bandwidth: Range | None = None
    length_km: Range | None = None
    wavelengths: int | None = None
    wavelength_gbps: float | None = None
    overwrite: bool = False
    """Also replace the values that the topology has."""


class Scenario(Settings):
    """The base class of every job's scenario: a topology and its capacities."""

    description: str = ""
    topology: TopologySpec
    capacities: Capacities = Capacities()
    _path: Path = PrivateAttr(Path("scenario"))

    @classmethod
    def load(cls, source: str | PathLike[str], changes: Mapping[str, Any] | None = None) -> Self:
        """Read a scenario.

        Args:
            source: A TOML file, or the name of a shipped scenario.
            changes: Values to replace, by dotted key, as in `{"capacities.cpu": 80}`.

        Raises:
            InputError: The scenario does not exist, is invalid, or belongs to another job.
        """
        path = scenario_path(source)
        if path is None:
            shipped_names = ", ".join(list_shipped_scenarios())
            raise InputError(f"{source}: no such scenario; give a .toml file or one of {shipped_names}")
        document = read_toml(path)
        with prefix_errors(source):
            for table, command in _COMMAND_BY_TABLE.items():
                if table in document and table not in cls.model_fields:
                    raise InputError(f"this scenario has [{table}]; run it with `slicewave {command}`")
            scenario = cls.parse_with_changes(document, changes or {}, path.parent)
        scenario._path = path
        return scenario

    @classmethod
    def parse_with_changes(
        cls, document: dict[str, Any], changes: Mapping[str, Any], directory: Path
    ) -> Self:
        """Apply `changes` to `document` in place, and parse it. Its paths are relative to `directory`."""
        for key, value in changes.items():
            _set_dotted_key(document, key.split("."), value)
        cls.resolve_file_references(document, directory)
        return cls.parse(document)

    @classmethod
    def resolve_file_references(cls, document: dict[str, Any], directory: Path) -> None:
        """Resolve the file names in `document` against `directory`, in a subclass that has any."""

    @property
    def name(self) -> str:
        return self._path.stem

    def build_topology(
        self, seed: int = 0, length_factor: float | None = None, **read_options: Any
    ) -> Topology:
        """Return the scenario's network.

        Args:
            seed: Seeds a random topology and capacities that are ranges.
            length_factor: Replaces the scenario's own.
            **read_options: Keywords for `read_topology`.
        """
        spec = self.topology
        read_options = spec.merge_reader_options(read_options)
        base: Topology | None
        with prefix_errors(self._path.name):
            if spec.source:
                local_path = self._path.parent / spec.source
                base = read_topology(local_path if local_path.exists() else spec.source, **read_options)
            else:
                base = generate_waxman(**dict(spec.waxman), seed=seed) if spec.waxman else None
            if base is None or spec.nodes or spec.links:
                base = _extend_topology(base, spec.nodes, spec.links)
            factor = spec.length_factor if length_factor is None else length_factor
            if factor is not None:
                base = apply_length_factor(base, factor)
            return replace(base, name=self.name).with_capacities(**dict(self.capacities), seed=seed)


def list_shipped_scenarios() -> list[str]:
    return sorted(path.stem for path in SHIPPED_DIRECTORY.glob("*.toml"))


def scenario_path(source: object) -> Path | None:
    """Return the scenario file that `source` names, or None if it names a topology or is not a name."""
    if not isinstance(source, str | PathLike):
        return None
    path = Path(source)
    if path.suffix.lower() == ".toml":
        return path
    return (
        SHIPPED_DIRECTORY / f"{source}.toml"
        if str(source) in list_shipped_scenarios() and not path.is_file()
        else None
    )


def select_scenario_class(source: object, *scenario_classes: type[Scenario]) -> Any:
    """Return the class that `source` is an instance of, or else the first that has most of its tables.

    This lets a job that needs only a network and rules accept the scenarios of other jobs.
    """
    path = scenario_path(source)
    keys = set(read_toml(path)) if path else set()

    def score_class(scenario_class: type[Scenario]) -> tuple[bool, int]:
        return isinstance(source, scenario_class), len(keys & scenario_class.model_fields.keys())

    return max(scenario_classes, key=score_class)


def read_toml(path: Path) -> dict[str, Any]:
    """Return the TOML document at `path`, or raise an InputError."""
    register_input_file(path)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}; correct it and save it as UTF-8 TOML") from None


def _set_dotted_key(table: Any, keys: list[str], value: Any) -> None:
    """Set a dotted key. On a list of tables, an index selects one of them, and a name applies to all."""
    key, *remaining_keys = keys
    if isinstance(table, list) and remaining_keys and key.isdecimal() and int(key) < len(table):
        _set_dotted_key(table[int(key)], remaining_keys, value)
    elif isinstance(table, list):
        for item in table:
            _set_dotted_key(item, keys, value)
    elif not isinstance(table, dict):
        raise InputError(f'"{key}" cannot be set inside the single value {table!r}; replace that value whole')
    elif remaining_keys:
        _set_dotted_key(table.setdefault(key, {}), remaining_keys, value)
    else:
        table[key] = value


def _extend_topology(
    base: Topology | None, nodes: Iterable[dict[str, Any]], links: Iterable[dict[str, Any]]
) -> Topology:
    """Return `base`, or an empty topology, with the records `nodes` and `links` added."""
    data = to_node_link(base) if base else {"nodes": [], "edges": [], "graph": {}}
    for record, node in zip(data["nodes"], base.nodes if base else (), strict=True):
        record["resources"] = node.resources  # whatever their names, they stay resources
    extended = build_topology([*data["nodes"], *nodes], [*data["edges"], *links], data["graph"])
    if base is None:
        return extended
    if isinstance(base, ReportedTopology):
        extended = attach_spectrum(extended, base.spectrum)
    return replace(
        extended,
        notes=tuple(dict.fromkeys((*base.notes, *extended.notes))),
        numbered_link_ids=base.numbered_link_ids | extended.numbered_link_ids,
        derived_lengths_km={**base.derived_lengths_km, **extended.derived_lengths_km},
        bandwidth_units=base.bandwidth_units,
        line_system=base.line_system,
    )
