"""Planning in a study."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slicewave.api.grooming import groom
from slicewave.api.study_adapters.optical import OpticalAdapter, merge_rules_and_settings
from slicewave.api.study_interface import BoundKind, Origin, TaskContext, TrainingInputs, WorkloadSource
from slicewave.core.disk_space import explain_full_temporary_disk
from slicewave.core.errors import InputError
from slicewave.formats.dispatch import read_flows
from slicewave.formats.traffic.writer import read_saved_flows, write_flows
from slicewave.grooming.flows import Flows
from slicewave.grooming.model.demands import build_demands
from slicewave.grooming.objective_metrics import get_objective_metric
from slicewave.grooming.traffic.preprocessing import join_days
from slicewave.grooming.traffic.tidal import Tidal
from slicewave.network.field_usage import GROOMING_FIELDS
from slicewave.network.topology import Topology
from slicewave.scenarios.grooming import GroomingScenario

_EVALUATED_DAYS = range(1)  # runs are evaluated on day 0 of generated traffic, and agents train on later days
_NON_METRIC_KEYS = ("format_version", "seed", "periods")  # numbers in a plan's summary


class GroomingAdapter(OpticalAdapter):
    """Prepares and runs the tasks of a grooming study."""

    generator_table = "traffic"
    generator_key = "traffic.flows"
    entry_keys = ("flows", "unit", "objective")
    field_usage = GROOMING_FIELDS
    bound_kind = BoundKind(
        "lower bound", "No plan that carries and protects the same flows is below the lower bound."
    )

    def build_workload(self, scenario: GroomingScenario, source: WorkloadSource) -> dict[str, Any]:
        if scenario.existing:
            raise InputError("a study plans from an empty network; remove `existing` from the scenario")
        if scenario.transition.model_dump(exclude_defaults=True):
            raise InputError("a study plans from an empty network; remove `transition` from the scenario")
        rules = scenario.rules.model_dump(mode="json", exclude_unset=True) | dict(scenario.shaping)
        if "protect_against" in rules and "protect" not in scenario.shaping.model_fields_set:
            del rules["protect"]  # so that `protect_against` implies it, as outside a study
        fields: dict[str, Any] = {"rules": rules, "count": source.count}
        if source.input_names:
            fields["inputs"], flow_count = _copy_flow_files(source.input_names, source)
        else:
            fields["generator"] = scenario.traffic.model_dump(mode="json")
            flow_count = scenario.traffic.flows
        source.require_count(flow_count, "flows")
        return fields

    def run_solver(self, context: TaskContext) -> dict[str, Any]:
        topology = context.load_topology()
        flows = join_days(topology, _load_days(context, topology, _EVALUATED_DAYS))
        if context.instance.count is not None:
            flow_ids = flows.ids[: context.instance.count]
            flows = flows.copy_rows(list(range(len(flow_ids))), flow_ids)
        context.seed_global_generators()
        result = groom(topology, flows, context.solver, merge_rules_and_settings(context), seed=context.seed)
        metrics = {
            name: value
            for name, value in result.summary().items()
            if name not in _NON_METRIC_KEYS and isinstance(value, int | float | None)
        }
        return {
            "kind": result.kind,
            "objective": str(result.objective),
            "settings": result.settings,
            "metrics": metrics,
        }

    def get_run_bounds(self, metrics: Mapping[str, float | None], objective: str | None) -> dict[str, float]:
        bound = metrics.get("bound")
        if bound is None or metrics["blocked"]:  # the bound of a plan that blocks leaves those flows out
            return {}
        return {get_objective_metric(objective or ""): bound}

    def copy_training_files(self, names: Sequence[str], source: WorkloadSource) -> list[str]:
        copies, _ = _copy_flow_files(names, source)
        return copies

    def load_training_inputs(self, context: TaskContext, is_seen: bool) -> TrainingInputs:
        from slicewave.api.grooming_training import DEFAULT_DAY_COUNT  # loads the trainers' kernels

        topology = context.load_topology()
        settings = context.instance.rules | context.settings
        inputs: Sequence[Flows | Path]
        if is_seen:
            inputs = [join_days(topology, _load_days(context, topology, _EVALUATED_DAYS))]
        elif context.instance.inputs:
            inputs = context.input_paths
        else:
            day_count = int(settings.pop("days", DEFAULT_DAY_COUNT))
            first_day = _EVALUATED_DAYS.stop
            inputs = _load_days(context, topology, range(first_day, first_day + day_count))
        return TrainingInputs(topology, inputs, settings)


def _copy_flow_files(names: Sequence[str], source: WorkloadSource) -> tuple[list[str], int]:
    """Add the flow files `names` to the study's files. Return the copies' paths, and the number of flows."""
    days = [read_flows(source.directory / name, unit=source.unit, **source.read_options) for name in names]
    # Resolving the nodes here reports an unknown one in the user's own file, before any run starts.
    topology = source.get_topology()
    flow_count = len(build_demands(topology, join_days(topology, days)).source)
    copies = []
    with explain_full_temporary_disk(), tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, "flows.csv")
        for day in days:
            source.notes.update(dict.fromkeys(day.notes))
            write_flows(day, path)
            copies.append(source.add_copy(path.read_bytes(), ".csv", Origin(day.origin, day.get_location)))
    return copies, flow_count


def _load_days(context: TaskContext, topology: Topology, generated_days: range) -> list[Flows]:
    """Return the task's flow files or, if it has none, the `generated_days` of its traffic model."""
    if context.instance.inputs:
        return [read_saved_flows(path) for path in context.input_paths]
    traffic = Tidal.parse(context.instance.generator)
    return [traffic.generate(topology, context.seed, day) for day in generated_days]
