"""Training a grooming agent: loading its days of traffic, and building its trainer."""

from collections.abc import Mapping
from typing import Any, TypeVar

from slicewave.api.grooming_problem import PROBLEM_OPTIONS, load_inputs
from slicewave.api.options import pop_options
from slicewave.api.placement_problem import placement_problem
from slicewave.api.slice_traffic import sample_slice_traffic
from slicewave.api.training import TrainingRequest
from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.grooming.episodes import Days
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.learning.admire.settings import AgentSettings, CuriositySettings, TuningSettings
from slicewave.learning.admire.tuning import WeightTuner
from slicewave.learning.model_files import CHECKPOINT_FILE, read_model_file
from slicewave.learning.training import Trainer, Training
from slicewave.scenarios.grooming import GroomingScenario
from slicewave.scenarios.loader import select_scenario_class
from slicewave.scenarios.placement import PlacementScenario

SETTINGS_BY_AGENT: dict[str, type[TuningSettings]] = {
    "tuned-weights": TuningSettings,
    "admire": AgentSettings,
    "dgat": AgentSettings,
    "admire-plus": CuriositySettings,
}

DEFAULT_DAY_COUNT = 64  # generated days of training traffic; trades memory against overfitting

SettingsT = TypeVar("SettingsT", bound=TuningSettings)


def train_grooming_agent(request: TrainingRequest) -> Training:
    """Train and save the ADMIRE+ agent, one of its ablations, or `tuned-weights`."""
    checkpoint_rules = None
    checkpoint_path = request.output_directory / CHECKPOINT_FILE
    if request.resume and checkpoint_path.is_file():
        description = read_model_file(checkpoint_path).description
        if description.get("agent") == request.agent:  # `run_trainer` rejects any other checkpoint
            checkpoint_rules = Rules.from_stored(description["recipe"]["settings"]).get_model_rules()
    problems, settings = load_training_days(
        request.network,
        request.inputs or None,
        SETTINGS_BY_AGENT[request.agent],
        {**request.settings, **request.network_options},
        request.seed,
        request.unit,
        checkpoint_rules,
    )
    days = Days(problems, settings.objective)
    trainer: Trainer
    if isinstance(settings, AgentSettings):
        from slicewave.learning.admire.trainer import AgentTrainer  # loads JAX

        trainer = AgentTrainer(request.agent, days, settings, request.seed, request.count)
    elif request.count is None:
        trainer = WeightTuner(days, settings.build_actions())
    else:
        raise InputError("tuned-weights evaluates its whole grid on every day; leave out --episodes")
    stored_settings = settings.model_dump(mode="json") | problems[0].rules.to_stored()
    source, target, units, peak, max_delay = days.demands[:5]
    inputs = [days.topology, days.first, source, target, units, peak, max_delay]
    return request.run_trainer(trainer, stored_settings, inputs)


def load_training_days(
    network: Any,
    flows: Any,
    settings_class: type[SettingsT],
    values: Mapping[str, Any],
    seed: int,
    unit: str | None,
    default_rules: Mapping[str, Any] | None = None,
    first_day: int = 0,
) -> tuple[list[Problem], SettingsT]:
    """Return a problem for each day of training traffic, and the agent's settings.

    Args:
        network: A scenario or a topology. A placement scenario gives the traffic of its slices' links.
        flows: The days of traffic. If None, the scenario generates them.
        settings_class: The model of the agent's settings.
        values: The agent's settings, together with the options of `grooming_problem`.
        seed: Seeds generated traffic and a random network.
        unit: The unit of demands in files that do not state one.
        default_rules: Values for the rules that neither `values` nor the scenario state.
        first_day: The number of the first generated day. Day 0 is the one that `groom` uses.

    Raises:
        InputError: The network has existing lightpaths, or the setting `days` is given with `flows`.
    """
    agent_values = dict(values)
    problem_options = pop_options(agent_values, PROBLEM_OPTIONS)
    if (
        flows is None
        and select_scenario_class(network, GroomingScenario, PlacementScenario) is PlacementScenario
    ):
        day_count = settings_class.parse({"days": agent_values.pop("days", None)}).days or DEFAULT_DAY_COUNT
        problem = placement_problem(network, seed=seed, transport="lightpaths", **problem_options)
        assert problem.optical is not None
        network = problem.topology
        flows = sample_slice_traffic(problem, day_count, seed)
        problem_options = problem.optical.rules.get_explicit_fields()
    inputs = load_inputs(network, flows, problem_options, seed, unit, default_rules=default_rules)
    if inputs.existing.lightpaths:
        raise InputError("agents train on an empty network; leave the existing lightpaths out")
    settings = settings_class.parse({"objective": inputs.rules.default_objective} | agent_values)
    days = inputs.days
    if inputs.scenario:
        day_count = settings.days or DEFAULT_DAY_COUNT
        demand_count = day_count * days[0].gbps.size
        input_limits.require_within_limit(
            demand_count, input_limits.MAX_FLOW_PERIODS, "demands", "set fewer days"
        )
        day_numbers = range(first_day, first_day + day_count)
        days = [inputs.scenario.build_flows(inputs.topology, seed, day) for day in day_numbers]
    elif settings.days is not None:
        raise InputError("the setting days is for generated traffic, and flows are given; leave it out")
    return [inputs.build_problem(day) for day in days], settings
