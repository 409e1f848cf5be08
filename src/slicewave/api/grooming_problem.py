"""Loading a planning problem from a scenario, a file, a name or a graph, and options."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import Any, NamedTuple, TypeAlias, Unpack

from slicewave.api.existing_plan import ExistingPlanSource, PlanLike
from slicewave.api.inputs import (
    TopologyLike,
    adapt_to_rules,
    apply_training_rules,
    get_read_options,
    load_network,
    resolve_rules,
)
from slicewave.api.options import (
    NetworkOptions,
    PlanningOptions,
    merge_options,
    pop_options,
    require_known_options,
)
from slicewave.api.physical import apply_equipment
from slicewave.core.errors import InputError
from slicewave.formats.dispatch import read_bundled_flows, read_flows
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.parsing.documents import ReadOptions
from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.retirement import Spares
from slicewave.grooming.rules import Objective, Rules, Shaping
from slicewave.grooming.traffic.preprocessing import ExistingTraffic, preprocess_flows
from slicewave.grooming.traffic.splitting import FlowSplitter
from slicewave.grooming.transition import Transition
from slicewave.network.field_usage import AVOID_FIELDS, GROOMING_FIELDS
from slicewave.network.topology import Topology
from slicewave.scenarios.grooming import GroomingScenario

FlowsLike: TypeAlias = "Flows | str | PathLike[str]"
DaysLike: TypeAlias = "FlowsLike | Iterable[FlowsLike] | None"
GroomableLike: TypeAlias = "TopologyLike | GroomingScenario"

PROBLEM_OPTIONS = (
    *NetworkOptions.__annotations__,
    *Rules.model_fields,
    *Shaping.model_fields,
    *Transition.model_fields,
)


class GroomingInputs(NamedTuple):
    """The parts of a planning problem, before its days of traffic are joined and preprocessed."""

    topology: Topology
    scenario: GroomingScenario | None  # None unless it generated the traffic
    days: list[Flows]
    rules: Rules
    shaping: Shaping
    existing: Plan
    existing_traffic: ExistingTraffic
    transition: Transition
    spares: Spares
    previous: Problem | None

    def create_splitter(self, days: Sequence[Flows], objective: Objective | None = None) -> FlowSplitter:
        """Preprocess `days`, and return the splitter that builds their problem. `objective` prices parts."""
        flows = preprocess_flows(self.topology, days, self.shaping, self.existing_traffic)
        problem = Problem(
            self.topology,
            flows,
            self.rules,
            self.existing,
            shaping=self.shaping,
            transition=self.transition,
            spares=self.spares,
            previous=self.previous,
        )
        return FlowSplitter(problem, self.existing_traffic.splits, objective, self.existing_traffic.peaks)

    def build_problem(self, *days: Flows) -> Problem:
        """Return the problem of carrying `days`, with the default split of large flows."""
        return self.create_splitter(days).build_problem()


def grooming_problem(
    network: GroomableLike,
    flows: DaysLike = None,
    *,
    seed: int = 0,
    unit: str | None = None,
    existing: "PlanLike | None" = None,
    **options: Unpack[PlanningOptions],
) -> Problem:
    """Load a problem for `groom`.

    Args:
        network: A topology in any form, or a scenario: an object, a .toml file or a shipped name.
        flows: Traffic, or its file or directory. Several are further periods of the same flows. The default
            is what a scenario generates, or the demands that come with the topology.
        seed: Seeds generated traffic and a random network.
        unit: The unit of demands in files that do not state one.
        existing: The deployed network to build on (`--from`): a result, its directory, or a lightpath table.
        **options: Any field of `Rules`, such as `modes="modes.csv"`; any field of `Shaping`, such as
            `scale=1.3`; any field of `Transition`, such as `max_reroutes=0`; and the
            `NetworkOptions`, such as `wavelengths=80`.

    Returns:
        The problem.

    Raises:
        InputError: An input cannot be read, or an option is unknown or invalid.
    """
    inputs = load_inputs(network, flows, options, seed, unit, existing)
    return inputs.build_problem(*inputs.days)


@check_columns()
def load_inputs(
    network: GroomableLike,
    flows: DaysLike,
    options: Mapping[str, Any],
    seed: int = 0,
    unit: str | None = None,
    existing: "PlanLike | None" = None,
    default_rules: Mapping[str, Any] | None = None,
) -> GroomingInputs:
    """Load the parts of a problem. The arguments are those of `grooming_problem`.

    Each rule comes from the first of these that states it: `options`, the scenario, the existing plan, and
    `default_rules`, which are the rules that the solver was trained under.
    """
    network_options = merge_options(options)
    require_known_options(network_options, PROBLEM_OPTIONS)
    rule_options = pop_options(network_options, Rules.model_fields)
    shaping_options = pop_options(network_options, Shaping.model_fields)
    transition_options = pop_options(network_options, Transition.model_fields)
    topology, scenario = load_network(network, GroomingScenario, seed, **network_options)
    read_options = get_read_options(network_options)

    if flows is not None or scenario:
        days = read_days(flows, unit, **read_options)
    else:
        embedded_flows = read_bundled_flows(topology, ReadOptions(unit, **read_options))
        days = [embedded_flows] if embedded_flows else []
    if not (days or scenario):
        raise InputError("there is no traffic to groom; give a flow file after the topology, or a scenario")

    if scenario and existing is None:
        existing = scenario.existing
    plan_source = ExistingPlanSource(existing)
    rules = resolve_rules(plan_source.rules, scenario, rule_options, **read_options)
    transition = Transition.parse(dict(getattr(scenario, "transition", {})) | transition_options)
    rules = plan_source.restore_retiring_modes(rules, transition)
    topology, rules = apply_training_rules(topology, rules, default_rules or {}, network_options)
    existing_traffic = plan_source.traffic
    all_service_rules = chain(
        existing_traffic.service_rules.values(), *(day.service_rules or () for day in days)
    )
    has_avoid = any(service_rules.avoid for service_rules in all_service_rules)
    field_usage = GROOMING_FIELDS.union(AVOID_FIELDS) if has_avoid else GROOMING_FIELDS
    topology = adapt_to_rules(topology, rules, field_usage, plan_source.links)
    topology = plan_source.apply_capacities(topology)
    topology, rules = apply_equipment(topology, rules, plan_source.topology)

    scenario_shaping = scenario.shaping.model_dump(exclude_unset=True) if scenario else {}
    explicit_shaping = scenario_shaping | shaping_options
    has_protection_column = any(day.protected is not None for day in days)
    scenario_rules = scenario.rules.get_explicit_fields() if scenario else {}
    if "protect_against" in scenario_rules | rule_options and not has_protection_column:
        explicit_shaping.setdefault("protect", True)
    shaping = Shaping.parse(plan_source.shaping | explicit_shaping)
    installed_base = plan_source.load_installed_base(topology, rules, read_options)
    is_protect_explicit = "protect" in explicit_shaping
    if installed_base.has_unknown_backups and not (is_protect_explicit or has_protection_column):
        raise InputError(
            "the table's lightpaths carry backups, but it does not say which flows are protected; give "
            "--from the plan's directory, which keeps its routes, backups and rules, or else --protect"
        )
    existing_plan = installed_base.plan
    if is_protect_explicit and not shaping.protect:
        existing_traffic = existing_traffic._replace(protected_ids=frozenset())
        if not has_protection_column:  # the flows that a column protects keep their backups
            existing_plan = replace(existing_plan, backups={}, partial_backups={})

    transition, transition_notes = plan_source.complete_transition(transition, topology, rules)

    generating_scenario = None if days else scenario
    if generating_scenario:
        days = [generating_scenario.build_flows(topology, seed)]
    if notes := (*installed_base.notes, *transition_notes):
        topology = replace(topology, notes=(*topology.notes, *notes))
    return GroomingInputs(
        topology,
        generating_scenario,
        days,
        rules,
        shaping,
        existing_plan,
        existing_traffic,
        transition,
        installed_base.spares,
        plan_source.problem,
    )


def read_days(flows: DaysLike, unit: str | None, **read_options: Any) -> list[Flows]:
    """Return each item of `flows` as a `Flows`, reading those that are paths with `read_flows`."""
    if flows is None:
        sources = []
    elif isinstance(flows, Flows | str | PathLike):
        sources = [flows]
    else:
        sources = list(flows)
    for source in sources:
        if not isinstance(source, Flows | str | PathLike):
            raise InputError(
                f"a {type(source).__name__} is not traffic; give Flows, or the path of a flow file"
            )
    if unit is not None and all(isinstance(source, Flows) for source in sources):
        raise InputError("a unit applies to flow files, and none is given; leave it out")
    return [
        source if isinstance(source, Flows) else read_flows(source, unit=unit, **read_options)
        for source in sources
    ]
