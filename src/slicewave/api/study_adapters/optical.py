"""What the study adapters of planning and dynamic routing share."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from slicewave.api.inputs import adapt_to_rules
from slicewave.api.physical import apply_equipment
from slicewave.api.study_interface import StudyAdapter, TaskContext
from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.grooming.model.network import build_optical_network
from slicewave.grooming.reported_slots import convert_reported_topology
from slicewave.grooming.rules import Rules, Shaping
from slicewave.network.field_usage import FieldUsage
from slicewave.network.reported_topology import ReportedTopology
from slicewave.network.topology import Topology
from slicewave.scenarios.grooming import OpticalScenario


class OpticalAdapter(StudyAdapter):
    """The base class of the adapters whose scenarios have `Rules`."""

    field_usage: FieldUsage
    problem_settings: ClassVar[tuple[type[Settings], ...]] = (Rules, Shaping)

    def select_bound_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return self.select_problem_settings(settings)

    def prepare_topology(
        self, topology: Topology, scenario: OpticalScenario, solver_rules: Sequence[Rules]
    ) -> Topology:
        if isinstance(topology, ReportedTopology):
            if any(rules.grid not in (None, scenario.rules.grid) for rules in solver_rules):
                raise InputError(
                    f"{topology.origin}: its slots depend on the grid, and all solvers share them; give the "
                    "grid in the scenario's rules, and not for a solver"
                )
            topology = convert_reported_topology(topology, scenario.rules)
        # All solvers get the same network, so the default length factor applies if any of them checks reach.
        for rules in (*solver_rules, scenario.rules):
            topology = adapt_to_rules(topology, rules, self.field_usage)
        return topology

    def validate_topology(self, topology: Topology, scenario: OpticalScenario) -> None:
        build_optical_network(*apply_equipment(topology, scenario.rules))


def merge_rules_and_settings(context: TaskContext) -> dict[str, Any]:
    """Return the instance's rules, overridden by the solver's settings.

    The default rules are stated explicitly, since a trained agent would otherwise use its training rules.
    """
    return Rules().get_model_rules() | context.instance.rules | context.settings
