"""Dynamic routing in a study."""

import tempfile
from array import array
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from slicewave.api.blocking_estimate import estimate_blocking
from slicewave.api.routing import RoutingProblem, route, routing_problem
from slicewave.api.study_adapters.optical import OpticalAdapter, merge_rules_and_settings
from slicewave.api.study_interface import BoundKind, Origin, TaskContext, WorkloadSource, scale_count
from slicewave.core.disk_space import explain_full_temporary_disk
from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.formats.results.routing_run import PAIR_COLUMNS, PAIRS_FILE, list_pair_rows
from slicewave.formats.tables.csv_files import write_csv
from slicewave.formats.traces import TraceWriter, read_trace
from slicewave.grooming.dynamic.trace import Poisson
from slicewave.grooming.model.demands import build_demands
from slicewave.grooming.rules import Rules
from slicewave.network.events import Event
from slicewave.network.field_usage import GROOMING_FIELDS, ROUTING_FIELDS
from slicewave.scenarios.routing import RoutingScenario
from slicewave.simulation.result import PREEMPTION_METRICS, require_arrivals

_RUN_METRICS = (
    "flows",
    "blocked",
    "blocking",
    "bandwidth_blocking",
    "dropped",
    "mean_chain",
    "utilisation",
    "fragmentation",
    "max_pair_blocking",
)


class MoveLimit(Settings):
    """The setting of a solver's entry that overrides `max_moves` of the scenario."""

    max_moves: int = Field(0, ge=0)


class RoutingAdapter(OpticalAdapter):
    """Prepares and runs the tasks of a routing study."""

    generator_table = "arrivals"
    generator_key = "erlang"
    entry_keys = ("flows", "unit", "warmup", "erlang")
    field_usage = ROUTING_FIELDS
    problem_settings = (*OpticalAdapter.problem_settings, MoveLimit)
    can_train = False
    bounded_metrics = ("blocking", "bandwidth_blocking", "blocked")
    bound_kind = BoundKind(
        "cut-set estimate",
        "The cut-set estimate is the blocking that the capacity of the network's cuts alone causes. "
        "It is not a proven bound.",
    )

    def select_bound_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        problem_settings = self.select_problem_settings(settings)
        return {name: value for name, value in problem_settings.items() if name not in MoveLimit.model_fields}

    def build_workload(self, scenario: RoutingScenario, source: WorkloadSource) -> dict[str, Any]:
        if len(source.input_names) > 1:
            raise InputError("a routing study takes one trace; give each its own scenario")
        for spec in scenario.events:
            spec.to_event().resolve_ids(source.get_topology())
        fields: dict[str, Any] = {"events": [dict(spec) for spec in scenario.events]}
        if source.input_names:
            copy, count = self._copy_trace(source, scenario.rules)
            warmup = source.warmup or 0
            fields["inputs"] = [copy]
        elif scenario.arrivals:
            count, warmup = scenario.arrivals.resolve_count_and_warmup(source.count, source.warmup)
            fields["generator"] = scenario.arrivals.model_dump(mode="json")
            end_time = count * scenario.arrivals.mean_lifetime / scenario.arrivals.erlang
            source.note_late_events([spec.time for spec in scenario.events], end_time)
        else:
            raise InputError(f'{source.network_name} has no [arrivals]; give "flows" or "erlang"')
        # A quick study keeps the whole warm-up, which the network needs to reach its steady state.
        measured_count = scale_count(max(count - warmup, 0), source.fraction)
        count = min(count, warmup + measured_count)
        require_arrivals(count, warmup, "arrivals")
        rules = scenario.rules.model_dump(mode="json", exclude_unset=True)
        if scenario.max_moves:
            rules["max_moves"] = scenario.max_moves
        return fields | {"rules": rules, "count": count, "warmup": warmup}

    def run_solver(self, context: TaskContext) -> dict[str, Any]:
        instance = context.instance
        options = merge_rules_and_settings(context)
        context.seed_global_generators()
        run = route(
            context.load_topology(),
            _get_traffic(context),
            context.solver,
            options,
            seed=context.seed,
            count=instance.count,
            warmup=instance.warmup,
            events=[Event(**event) for event in instance.events],
        )
        metrics = {name: getattr(run, name) for name in _RUN_METRICS}
        metrics |= {name: getattr(run, name) for name in PREEMPTION_METRICS if run.preempted is not None}
        if "max_moves" in options:
            metrics["moved"] = run.moved or 0
        metrics["cpu_seconds"] = run.solver_cpu_seconds
        metrics["offered_erlang"] = run.offered_erlang
        metrics["cpu_us_per_flow"] = 1e6 * run.solver_cpu_seconds / (run.flows + run.warmup)
        write_csv(context.output_directory / PAIRS_FILE, PAIR_COLUMNS, list_pair_rows(run.pair_blocking))
        return {"kind": "online", "settings": run.settings, "metrics": metrics}

    def compute_bounds(self, context: TaskContext) -> dict[str, float]:
        instance = context.instance
        problem = routing_problem(
            context.load_topology(),
            _get_traffic(context),
            events=[Event(**event) for event in instance.events],
            **merge_rules_and_settings(context),
        )
        estimate = estimate_blocking(problem, seed=context.seed, count=instance.count, warmup=instance.warmup)
        return {name: getattr(estimate, name) for name in self.bounded_metrics}

    def _copy_trace(self, source: WorkloadSource, rules: Rules) -> tuple[str, int]:
        """Add the scenario's trace to the study's files. Return the copy's path, and the number of flows."""
        topology = source.get_topology()
        trace = read_trace(source.directory / source.input_names[0], unit=source.unit, **source.read_options)
        table_name = str(trace.path)
        row_numbers = array("q")
        with explain_full_temporary_disk(), tempfile.TemporaryDirectory() as temporary_directory:
            path = Path(temporary_directory, "flows.csv")
            writer = TraceWriter(path)
            for batch in RoutingProblem(topology, rules, trace).trace(count=source.count):
                build_demands(topology, batch.flows)  # rejects an unknown node before any run starts
                source.notes.update(dict.fromkeys(batch.flows.notes))
                if batch.flows.protected is not None:  # backups avoid SRLGs, as in planning
                    self.field_usage = GROOMING_FIELDS
                table_name = batch.flows.origin
                row_numbers.extend(batch.flows.rows)
                writer.write_arrivals(batch)
            source.require_count(len(row_numbers), "flows")
            origin = Origin(table_name, lambda index: f"{table_name}, row {row_numbers[index]}")
            return source.add_copy(path.read_bytes(), ".csv", origin), len(row_numbers)


def _get_traffic(context: TaskContext) -> Path | Poisson:
    return context.input_paths[0] if context.instance.inputs else Poisson.parse(context.instance.generator)
