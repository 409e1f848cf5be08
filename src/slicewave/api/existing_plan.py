"""Brownfield planning (`--from`): what an existing plan carries over, and whether it is still feasible."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from slicewave.api.saved_plan import read_if_saved_plan
from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.existing_lightpaths import read_lightpaths
from slicewave.grooming.flow_ids import list_parent_ids
from slicewave.grooming.model.network import resolve_modes
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.retirement import Spares
from slicewave.grooming.rules import Rules
from slicewave.grooming.traffic.preprocessing import ExistingTraffic
from slicewave.grooming.traffic.rule_merging import collect_service_rules
from slicewave.grooming.transition import Transition
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.network.link_matching import match_links
from slicewave.network.topology import Link, Topology

PlanLike: TypeAlias = "Grooming | Plan | str | PathLike[str]"

_NO_INHERITED_RETIREMENTS = "none"  # as a link or a mode to retire


class InstalledBase(NamedTuple):
    """The deployed lightpaths, and the routes of the flows in service."""

    plan: Plan
    has_unknown_backups: bool = False  # a table says that lightpaths carry backups, but not for which flows
    notes: tuple[str, ...] = ()
    # The idle transceivers that earlier retirements freed. A read-only default could not be pickled.
    spares: Spares = {}  # noqa: RUF012


class ExistingPlanSource:
    """The value of the option `existing`.

    Args:
        source: A result or its directory, whose rules, preprocessing and capacities also carry over; a `Plan`
            or a table of lightpaths, which has none of those; or None for an empty network.
    """

    def __init__(self, source: "PlanLike | None") -> None:
        self._origin = str(source) if isinstance(source, str | PathLike) else "the earlier plan"
        source = read_if_saved_plan(source)
        self._source = source
        self._result = source if isinstance(source, Grooming) else None

    @property
    def rules(self) -> dict[str, Any]:
        """The rules that it was planned under."""
        return dict(self._result.rules) if self._result else {}

    @property
    def shaping(self) -> dict[str, Any]:
        """Its traffic preprocessing, except `scale`, which applies to a single forecast."""
        return self._result.problem.shaping.model_dump(exclude={"scale"}) if self._result else {}

    @property
    def topology(self) -> Topology | None:
        """The network that it was planned on, if it is a result."""
        return self._result.topology if self._result else None

    @property
    def problem(self) -> Problem | None:
        """The problem that it solved, if it is a result."""
        return self._result.problem if self._result else None

    @property
    def links(self) -> tuple[Link, ...]:
        """The links that it was planned on, if it is a result."""
        return self._result.problem.restore_retired().topology.links if self._result else ()

    @property
    def traffic(self) -> ExistingTraffic:
        """How its flows were split, and which of them were protected, with or without a backup."""
        plan = self._result.plan if self._result else self._source
        if not isinstance(plan, Plan):
            return ExistingTraffic({}, frozenset())
        protected_ids = {*plan.backup_chains, *plan.unprotected}
        if self._result:
            protected_ids.update(flow.id for flow in self._result.flows if flow.protected)
        parent_ids = {parent_id for flow_id in protected_ids for parent_id in list_parent_ids(flow_id)}
        protected_ids |= parent_ids.difference(plan.chains, plan.blocked)
        if self._result is None:
            return ExistingTraffic({}, protected_ids)
        splits = self._result.splits
        flows = self._result.flows
        peaks = dict(zip(flows.ids, self._result.problem.demands.peak.tolist(), strict=True))
        return ExistingTraffic(splits, protected_ids, collect_service_rules(flows, splits), peaks)

    def restore_retiring_modes(self, rules: Rules, transition: Transition) -> Rules:
        """Return `rules` with each earlier mode that `transition` retires and a new catalogue omits."""
        omitted_names = set(transition.retire_mode).difference(mode.name for mode in rules.modes)
        if self._result is None or not omitted_names:
            return rules
        earlier_modes = self._result.problem.restore_retired().rules.modes
        omitted_modes = [mode for mode in earlier_modes if mode.name in omitted_names]
        return Rules.parse(rules.get_explicit_fields() | {"modes": (*rules.modes, *omitted_modes)})

    def complete_transition(
        self, transition: Transition, topology: Topology, rules: Rules
    ) -> tuple[Transition, list[str]]:
        """Return `transition` with the earlier retirements that the inputs still list, and notes on those.

        Args:
            transition: The options. To retire "none" is to inherit no retired link, or no retired mode.
            topology: The network to plan on.
            rules: The rules to plan under.

        Raises:
            InputError: There is a limit on reroutes, but no flow in service.
        """
        plan = self._result.plan if self._result else self._source
        if transition.max_reroutes is not None and not isinstance(plan, Plan):
            raise InputError(
                "--max-reroutes limits changes to the routes in service; give --from the directory of a plan"
            )
        earlier = self._result.problem.transition if self._result else Transition()
        link_ids = self._match_links(self._result, topology) if self._result and earlier.retire_link else {}
        mode_names = [mode.name for mode in rules.modes]
        inherited = {
            "link": [link_ids[link_id] for link_id in earlier.retire_link if link_id in link_ids],
            "mode": [name for name in earlier.retire_mode if name in mode_names],
        }
        options = dict(transition)
        notes = []
        for noun, inherited_names in inherited.items():
            key = f"retire_{noun}"
            if _NO_INHERITED_RETIREMENTS in options[key]:
                options[key] = [name for name in options[key] if name != _NO_INHERITED_RETIREMENTS]
            elif inherited_names:
                options[key] = [*inherited_names, *options[key]]
                names = (
                    list(map(topology.get_link_name, inherited_names)) if noun == "link" else inherited_names
                )
                notes.append(
                    f"{noun}s that stay retired, as in the earlier plan: {format_names(names)}; give "
                    f"--retire-{noun} {_NO_INHERITED_RETIREMENTS} to use them again"
                )
        return Transition.parse(options), notes

    def apply_capacities(self, topology: Topology) -> Topology:
        """Return `topology` with the earlier wavelengths, line rate and link lengths, where it has none."""
        if self._result is None:
            return topology
        earlier = self._result.problem.restore_retired().topology
        missing_names = (
            name for name in ("wavelengths", "wavelength_gbps") if getattr(topology, name) is None
        )
        topology = replace(topology, **{name: getattr(earlier, name) for name in missing_names})
        topology = _note_lifted_site_limits(earlier, topology)
        return _merge_lengths(earlier, topology, self._match_links(self._result, topology))

    def load_installed_base(
        self, topology: Topology, rules: Rules, read_options: Mapping[str, Any]
    ) -> InstalledBase:
        """Return its lightpaths and routes on the links of `topology`.

        Args:
            topology: The network to plan on.
            rules: The rules to plan under.
            read_options: The options for reading a table of lightpaths.

        Raises:
            InputError: A lightpath is infeasible on `topology` or under `rules`.
        """
        if self._source is None:
            return InstalledBase(Plan())
        if isinstance(self._source, str | PathLike):
            table = read_lightpaths(Path(self._source), topology, rules, **read_options)
            plan = Plan.from_lightpaths_by_id(dict(zip(table.ids, table.lightpaths.values(), strict=True)))
            base = InstalledBase(plan, table.has_backups, table.notes)
            location_by_id = dict(zip(table.ids, table.lightpaths, strict=True))
            locations = [location_by_id[lightpath_id] for lightpath_id in plan.lightpath_ids]
        else:
            plan = self._source if isinstance(self._source, Plan) else self._source.plan
            if self._result:
                lightpaths = self._convert_lightpaths(self._result, topology, rules)
                plan = replace(plan, lightpaths=lightpaths, next_id=self._result.problem.existing.next_id)
            spares = self._result.idle_spares if self._result else {}
            base = InstalledBase(replace(plan, blocked={}, unprotected={}), spares=spares)
            locations = [f"{self._origin}, lightpath {lightpath_id}" for lightpath_id in plan.lightpath_ids]
        lightpaths = tuple(lightpath.canonicalise(rules.one_way) for lightpath in base.plan.lightpaths)
        plan = replace(base.plan, lightpaths=lightpaths)
        try:
            Verifier(replace(Problem.without_flows(topology, 1, rules), existing=plan), locations)
        except VerificationError as error:
            remedy = (
                "all existing lightpaths are kept, so give the topology, modes and rules that it was lit with"
            )
            if isinstance(self._source, str | PathLike):
                remedy = "correct the row, or give the topology, modes and rules that it was lit with"
            raise InputError(f"{error}; {remedy}") from None
        return base._replace(plan=plan)

    def _match_links(self, result: Grooming, topology: Topology) -> dict[str, str]:
        used_ids = {link_id for lightpath in result.lightpaths for link_id in lightpath.links}
        with prefix_errors(self._origin):
            return match_links(result.problem.restore_retired().topology, topology, used_ids)

    def _convert_lightpaths(
        self, result: Grooming, topology: Topology, rules: Rules
    ) -> tuple[Lightpath, ...]:
        """Return the lightpaths of `result` with the link ids of `topology` and the modes of `rules`."""
        link_ids = self._match_links(result, topology)
        with prefix_errors(self._origin):
            _require_compatible_rules(result, rules)
            lightpaths = _map_to_current_modes(result, topology, rules)
        return tuple(
            lightpath._replace(links=tuple(link_ids[link_id] for link_id in lightpath.links))
            for lightpath in lightpaths
        )


def _note_lifted_site_limits(earlier: Topology, topology: Topology) -> Topology:
    """Return `topology` with a note of the sites that have lost all their roles and transceiver limits."""
    earlier_ids, current_ids = (
        {node.id for node in nodes if node.get_site_roles() or node.transceivers is not None}
        for nodes in (earlier.nodes, topology.nodes)
    )
    names = [
        topology.get_node_name(node.id) for node in topology.nodes if node.id in earlier_ids - current_ids
    ]
    if not names:
        return topology
    note = (
        "sites that had a role or a transceiver limit in the earlier plan, and have none: "
        f"{format_names(names)}; give the node table with --nodes to keep them"
    )
    return replace(topology, notes=(*topology.notes, note))


def _merge_lengths(earlier: Topology, topology: Topology, link_ids: Mapping[str, str]) -> Topology:
    """Return `topology` with the earlier length of each link that has none, and a note of changed lengths."""
    links = list(topology.links)
    changes = []
    for earlier_link in earlier.links:
        if earlier_link.length_km is None or earlier_link.id not in link_ids:
            continue
        index = topology.link_index[link_ids[earlier_link.id]]
        link = links[index]
        if link.length_km is None:
            links[index] = link._replace(length_km=earlier_link.length_km)
        elif link.length_km != earlier_link.length_km:
            changes.append(
                f"{topology.get_link_name(link.id)}: {earlier_link.length_km:g} to {link.length_km:g} km"
            )
    notes = topology.notes
    if changes:
        notes += (f"link lengths that differ from the earlier plan: {format_names(changes)}",)
    return replace(topology, links=tuple(links), notes=notes)


def _require_compatible_rules(earlier: Grooming, rules: Rules) -> None:
    if earlier.rules.one_way and not rules.one_way:
        raise InputError("its lightpaths are one-way; leave out --duplex, or give --one-way")
    if rules.one_way and not earlier.rules.one_way:
        raise InputError("its lightpaths are duplex; leave out --one-way, or give --duplex")
    if earlier.rules.grid not in (None, rules.grid):
        grid = earlier.rules.grid
        raise InputError(
            f"its lightpaths are lit on the grid {grid}; leave out --grid, or give --grid {grid}"
        )


def _map_to_current_modes(earlier: Grooming, topology: Topology, rules: Rules) -> tuple[Lightpath, ...]:
    """Return the lightpaths of `earlier` with modes of `rules` that have the same rate and width.

    A lightpath that has no mode takes the first such mode.
    """
    current_modes = resolve_modes(topology, rules)
    lightpaths = []
    for index, lightpath in enumerate(earlier.lightpaths):
        row = earlier.measures.lightpaths[index]
        matching_names = [
            mode.name for mode in current_modes if (mode.gbps, mode.slots) == (row.gbps, row.slots)
        ]
        if not matching_names or lightpath.mode not in (None, *matching_names):
            if rules.modes:
                name = f' "{lightpath.mode}"' if lightpath.mode else ""
                remedy = f"add a mode{name} of that rate and width to --modes"
                if lightpath.mode and all(mode.name != lightpath.mode for mode in rules.modes):
                    remedy += f", or give --retire-mode{name}"
            else:
                remedy = f"give --wavelength-gbps {row.gbps:g}, or --modes with a mode of that rate and width"
            lightpath_id = earlier.plan.lightpath_ids[index]
            raise InputError(
                f"lightpath {lightpath_id} is lit at {row.gbps:g} Gbps on {row.slots} slots; {remedy}"
            )
        default_mode = matching_names[0] if rules.modes else None
        lightpaths.append(lightpath._replace(mode=lightpath.mode or default_mode))
    return tuple(lightpaths)
