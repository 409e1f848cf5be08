"""Building the problem instance that each seed makes of a study's scenario."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from slicewave.api.inputs import load_network, resolve_rules
from slicewave.api.jobs import Job, list_jobs
from slicewave.api.physical import apply_equipment
from slicewave.api.study_interface import Instance, Origin, StudyAdapter, WorkloadSource
from slicewave.core.errors import InputError
from slicewave.core.output_directory import to_json
from slicewave.formats.networks.node_link import build_topology_document, to_node_link
from slicewave.grooming.rules import Objective, Rules
from slicewave.network.topology import Topology
from slicewave.report.series import EventMark
from slicewave.scenarios.loader import Scenario, scenario_path
from slicewave.studies.spec_entries import ScenarioEntry
from slicewave.studies.tasks import Files, add_input_file


class InstanceBuilder:
    """Reads a scenario's files, copies them to `files` in Slicewave's own formats, and builds its instances.

    Args:
        job: The study's job.
        entry: One variant of a scenario.
        directory: The directory to which the entry's paths are relative.
        files: The study's files, to which the copies are added.
        fraction: The fraction of each run to keep.
        solver_rules: The rules that each of the scenario's solvers overrides.

    Attributes:
        origins: The original of each copy that it has added to `files`, by the copy's path.
        notes: An ordered set of what reading dropped or assumed.
    """

    def __init__(
        self,
        job: Job,
        entry: ScenarioEntry,
        directory: Path,
        files: Files,
        fraction: float = 1,
        solver_rules: Sequence[Rules] = (),
    ) -> None:
        self.entry = entry
        self.origins: dict[str, Origin] = {}
        self.notes: dict[str, None] = {}
        self._adapter = job.create_study_adapter()
        self._files = files
        self._solver_rules = solver_rules
        self._instances: dict[int, Instance] = {}  # by seed

        _reject_other_jobs_keys(entry, self._adapter)
        if entry.objective:
            Objective.parse(entry.objective)  # type: ignore[arg-type]
        changes = _collect_changes(entry, self._adapter.generator_table)
        read_options = {"encoding": entry.encoding, "ignore": entry.ignore, "columns": entry.columns}
        self._topology_options: dict[str, Any] = read_options | {
            "reverse_links": entry.reverse_links,
            "link_status": entry.link_status,
            "length_factor": entry.length_factor,
        }
        # A shipped scenario's name takes precedence over a directory of that name, but not over a file.
        local_path = directory / entry.network
        network = local_path if local_path.is_file() or local_path.suffix else entry.network
        is_scenario = scenario_path(network) is not None
        topology, scenario = load_network(
            local_path if local_path.exists() and not is_scenario else network,
            job.scenario_class,
            nodes=directory / entry.nodes if entry.nodes else None,
            changes=changes if is_scenario else None,
            **self._topology_options,
        )
        self._network_name = str(network)
        self._bare_topology = None if scenario else topology

        input_names = entry.flows or ([entry.requests] if entry.requests else [])
        if not (input_names or scenario) and self._adapter.contains_workload(local_path):
            input_names = [entry.network]
        generator_keys = [key for key in changes if key.startswith(self._adapter.generator_table)]
        if input_names and generator_keys:
            raise InputError(
                f'"{generator_keys[0]}" changes what is generated, but a file is given; remove one'
            )
        if scenario is None:
            self._validate_bare_topology(has_workload=bool(input_names or generator_keys))
            scenario = job.scenario_class.parse_with_changes({"topology": {}}, changes, directory)
        self._scenario: Scenario = scenario
        if entry.unit and not entry.flows:
            raise InputError('"unit" applies to flow files, and none is given; remove it')
        self._source = WorkloadSource(
            network_name=entry.network,
            directory=directory,
            input_names=input_names,
            read_options=read_options,
            unit=entry.unit,
            count=entry.count,
            warmup=entry.warmup,
            fraction=fraction,
            get_topology=cache(lambda: self._build_topology(seed=0)),
            add_copy=self._add_copy,
            notes=self.notes,
        )

    def build_instance(self, seed: int) -> Instance:
        """Return the scenario's instance for `seed`. Each is built once."""
        if seed not in self._instances:
            workload_fields = self._workload_fields  # first, since it can affect the topology's notes
            topology = self._build_topology(seed)
            self.notes.update(dict.fromkeys(topology.notes))
            # Only `equipment` uses a GNPy file's elements, so no other study depends on them.
            serialise = build_topology_document if topology.physical_layer else to_node_link
            document = to_json(serialise(replace(topology, name="")))
            copy = self._add_copy(document, ".json", Origin(topology.origin or self._network_name))
            self._instances[seed] = Instance(topology=copy, **workload_fields)
        return self._instances[seed]

    def copy_training_files(self, names: list[str]) -> list[str]:
        """Add the traces or flow files `names` to the study's files, and return the paths of the copies."""
        return self._adapter.copy_training_files(names, self._source)

    def list_marks(self) -> list[EventMark]:
        """Return the disturbances to mark in a figure of the scenario's history."""
        return self._adapter.list_marks(self._scenario, self._source)

    @cached_property
    def _workload_fields(self) -> dict[str, Any]:
        return self._adapter.build_workload(self._scenario, self._source)

    def _validate_bare_topology(self, has_workload: bool) -> None:
        if not has_workload:
            input_key = self._adapter.entry_keys[0]
            remedy = f'give "{input_key}", or generate them with "{self._adapter.generator_key}"'
            raise InputError(f"{self.entry.network} is a bare topology; {remedy}")
        for key in self.entry.changes:
            if key.startswith("topology"):
                raise InputError(f'"{key}" cannot be set for a bare topology; use a scenario file')

    def _build_topology(self, seed: int) -> Topology:
        if self._bare_topology is None:
            topology = self._scenario.build_topology(seed, **self._topology_options)
        else:
            topology = self._bare_topology.with_capacities(**dict(self._scenario.capacities), seed=seed)
        topology = self._adapter.prepare_topology(topology, self._scenario, self._solver_rules)
        topology = self._attach_physical_layer(topology)
        if not self._instances:  # a missing capacity then stops the study at once, and not each run in turn
            self._adapter.validate_topology(topology, self._scenario)
        return topology

    def _attach_physical_layer(self, topology: Topology) -> Topology:
        """Return `topology` with the figures and the library of the first rules that have `equipment`.

        The instance then changes with the library, and a worker without the library's file uses this copy.
        """
        for solver_rules in (Rules(), *self._solver_rules):
            rules = resolve_rules({}, self._scenario, solver_rules.get_explicit_fields())
            if rules.equipment is not None:
                equipped, _ = apply_equipment(topology, rules)
                return replace(
                    topology, physical_layer=equipped.physical_layer, line_system=equipped.line_system
                )
        return replace(topology, physical_layer=None)

    def _add_copy(self, content: bytes, extension: str, origin: Origin) -> str:
        """Add `content` to the study's files as a copy of `origin`, and return the copy's path."""
        copy = add_input_file(self._files, content, extension)
        self.origins.setdefault(copy, origin)
        return copy


def _reject_other_jobs_keys(entry: ScenarioEntry, adapter: StudyAdapter) -> None:
    for key in entry.job_specific_keys:
        if getattr(entry, key) and key not in adapter.entry_keys:
            other_job = next(job for job in list_jobs() if key in job.create_study_adapter().entry_keys)
            raise InputError(f'"{key}" is for {other_job.name} studies; remove it, or change the job')


def _collect_changes(entry: ScenarioEntry, generator_table: str) -> dict[str, Any]:
    """Return the `with` table of `entry`, plus its `erlang` or `arrival_rate` as a key of the generator."""
    if entry.erlang is not None:
        return entry.changes | {f"{generator_table}.erlang": entry.erlang}
    if entry.arrival_rate is None:
        return entry.changes
    gap_key = f"{generator_table}.mean_gap"
    if gap_key in entry.changes or entry.requests or entry.flows:
        raise InputError(
            f'"arrival_rate" is for generated arrivals, in place of "{gap_key}"; remove one of them'
        )
    return entry.changes | {gap_key: 1 / entry.arrival_rate}
