"""Loading a job's network from a scenario, a file, a name or a graph, and its rules."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias, TypeVar, Unpack

from slicewave.api.options import NetworkOptions, require_known_options
from slicewave.core.errors import InputError
from slicewave.formats.dispatch import read_topology
from slicewave.formats.modes import read_modes, report_unused_mode_fields
from slicewave.grooming.reported_slots import apply_default_grid, convert_reported_topology
from slicewave.grooming.rules import Rules
from slicewave.network.fibre_lengths import apply_default_length_factor, apply_length_factor
from slicewave.network.field_usage import FieldUsage, report_unused_fields
from slicewave.network.topology import Link, Topology
from slicewave.scenarios.loader import Capacities, Scenario, scenario_path

if TYPE_CHECKING:
    import networkx as nx

TopologyLike: TypeAlias = "Topology | nx.Graph[Any] | str | PathLike[str]"

JobScenario = TypeVar("JobScenario", bound=Scenario)

_FILE_OPTIONS = ("encoding", "ignore", "columns")
_TOPOLOGY_OPTIONS = (*_FILE_OPTIONS, "reverse_links", "link_status")
_EQUIPMENT_FIELDS = FieldUsage(link_fields=frozenset({"loss_db", "loss_db_per_km", "fibre_type"}))


class LoadedNetwork(NamedTuple, Generic[JobScenario]):
    """A topology with its capacities, and the scenario that it came from, if any."""

    topology: Topology
    scenario: JobScenario | None


def load_network(
    source: "TopologyLike | JobScenario",
    scenario_class: type[JobScenario],
    seed: int = 0,
    **options: Unpack[NetworkOptions],
) -> LoadedNetwork[JobScenario]:
    """Load a topology, and apply the capacity options to it.

    Args:
        source: A topology in any form, or a scenario: an object, a .toml file or a shipped name.
        scenario_class: The model of the job's scenario files.
        seed: Seeds a random topology and capacities that are ranges.
        **options: The `NetworkOptions`.

    Raises:
        InputError: `source` cannot be read, or an option is unknown or does not apply to it.
    """
    require_known_options(options, NetworkOptions.__annotations__)
    changes = options.get("changes")
    node_table = options.get("nodes")
    if scenario_path(source):
        source = scenario_class.load(str(source), changes)
    elif changes:
        raise InputError(f'"{next(iter(changes))}" is a scenario\'s value, but no scenario file was given')
    scenario = source if isinstance(source, scenario_class) else None
    read_options = _select_options(options, _TOPOLOGY_OPTIONS)
    if isinstance(source, str | PathLike):
        topology = read_topology(source, node_table, **read_options)
        if not topology.name:
            topology = replace(topology, name=Path(source).stem)
    elif node_table is not None:
        raise InputError('"nodes" goes with a table of links, not with a scenario or a graph; leave it out')
    elif scenario:
        topology = scenario.build_topology(seed, options.get("length_factor"), **read_options)
        options["length_factor"] = None  # the scenario has applied it
    else:
        topology = _convert_to_topology(source, read_options)
    return LoadedNetwork(_apply_capacities(topology, seed, options), scenario)


def get_read_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `options` that the readers of all file types take."""
    return _select_options(options, _FILE_OPTIONS)


def resolve_rules(
    defaults: Mapping[str, Any], scenario: object, overrides: Mapping[str, Any], **read_options: Any
) -> Rules:
    """Return `defaults`, overridden by the rules of `scenario` and then by `overrides`.

    Args:
        defaults: Values of `Rules` fields.
        scenario: A scenario of any job, or None.
        overrides: Values of `Rules` fields. `modes` may name a file or a shipped catalogue.
        **read_options: Keywords for `read_modes`.
    """
    scenario_rules = getattr(scenario, "rules", Rules())
    scenario_values = scenario_rules.get_explicit_fields()
    has_gnpy_modes = any(mode.gnpy_type or mode.gnpy_mode for mode in scenario_rules.modes)
    if overrides.get("equipment") and not (scenario_rules.equipment or has_gnpy_modes):
        scenario_values.pop("modes", None)  # GNPy cannot judge them, so the library's modes replace them
    values = {**defaults, **scenario_values, **overrides}
    if isinstance(values.get("modes"), str | PathLike):
        values["modes"] = read_modes(values["modes"], **read_options)
    return Rules.parse(values)


def apply_training_rules(
    topology: Topology,
    explicit_rules: Rules,
    training_rules: Mapping[str, Any],
    network_options: Mapping[str, Any],
) -> tuple[Topology, Rules]:
    """Use a trained solver's `training_rules` for each rule that `explicit_rules` does not state.

    Returns:
        `topology` with a note of the rules that this changed, and the final rules. These have a grid if the
        topology states frequencies.

    Raises:
        InputError: The final rules have modes, and `network_options` has a line rate.
    """
    rules = Rules.parse({**training_rules, **explicit_rules.get_explicit_fields()})
    if rules.modes and "wavelength_gbps" in network_options:
        raise InputError("the modes give each lightpath its rate; leave out --wavelength-gbps")
    inherited = [
        name if name == "modes" else f"{name} = {value}"
        for name, value in rules
        if value != getattr(explicit_rules, name)
    ]
    if inherited:
        note = f"rules that were not given are as in the solver's training: {', '.join(inherited)}"
        topology = replace(topology, notes=(*topology.notes, note))
    return apply_default_grid(topology, rules)


def adapt_to_rules(
    topology: Topology, rules: Rules, usage: FieldUsage, saved_links: Iterable[Link] = ()
) -> Topology:
    """Return the topology for an optical job: with its final slots and lengths, and notes on unused fields.

    Args:
        topology: The result of `load_network`.
        rules: The job's final rules, which say whether reach is checked.
        usage: The fields that the job uses.
        saved_links: The links of an existing plan or a controller state, whose lengths are kept.
    """
    checks_reach = rules.reach_km is not None or any(mode.reach_km is not None for mode in rules.modes)
    checks_reach |= rules.equipment is not None
    topology = convert_reported_topology(topology, rules)
    topology = apply_default_length_factor(topology, checks_reach, saved_links)
    return report_unused_mode_fields(report_unused_optical_fields(topology, rules, usage), rules)


def report_unused_optical_fields(topology: Topology, rules: Rules, usage: FieldUsage) -> Topology:
    """Return `topology` with notes on the fields that a job with `usage` does not use under `rules`."""
    if rules.equipment is None:
        return report_unused_fields(topology, usage, has_modes=bool(rules.modes))
    # `wavelength_gbps` may have selected the library's modes.
    return report_unused_fields(topology, usage.union(_EQUIPMENT_FIELDS))


def _select_options(options: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if options.get(name)}


def _convert_to_topology(network: Any, read_options: Mapping[str, Any]) -> Topology:
    if isinstance(network, Topology):
        return network
    if not hasattr(network, "is_multigraph"):
        raise InputError(
            f"a {type(network).__name__} is not a network; give a Topology, a NetworkX graph or a path"
        )
    return read_topology(network, **read_options)


def _apply_capacities(topology: Topology, seed: int, options: Mapping[str, Any]) -> Topology:
    resources = dict(options.get("resources") or {})
    for name in resources:
        if name in Capacities.model_fields or name == "seed":
            raise InputError(f'"{name}" is not a node resource; use --{name.replace("_", "-")}')
    length_factor = options.get("length_factor")
    if length_factor is not None:
        topology = apply_length_factor(topology, length_factor)
    capacity_names = ("cpu", *Capacities.model_fields)
    capacities = {name: options[name] for name in capacity_names if options.get(name) is not None}
    return topology.with_capacities(**(resources | capacities), seed=seed)
