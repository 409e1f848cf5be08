"""A work order: the steps that lead from an existing plan to a new one. Lightpaths are given by id."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules

Action = Literal[
    "install", "set up", "retune", "tear down", "disconnect", "reroute", "restore", "change backup", "connect"
]


class Step(NamedTuple):
    """One step of a work order. The fields that its action does not use have their defaults.

    Attributes:
        action: "install" adds transceivers to a site. "set up", "retune" and "tear down" change one
            lightpath, which is empty at that moment. "reroute" moves a flow, make-before-break, and "change
            backup" replaces only its backup. "restore" gives an interrupted flow a route again. "connect"
            adds a new flow, and "disconnect" removes one that the new plan does not carry.
        node: The id of the site at which transceivers are installed.
        part: The name of their part; None without a catalogue of modes.
        quantity: Their number.
        lightpath: The lightpath that is changed.
        flow: The id of the flow that is changed.
        route: Its working route after the step.
        backup: Its backup after the step.
        shared_risks: The risks that cut both of those.
        interrupts: The flows that lose their traffic at the start of the step.
        unprotects: The flows that lose only their backup at the start of the step.
    """

    action: Action
    node: str | None = None
    part: str | None = None
    quantity: int = 0
    lightpath: int | None = None
    flow: str | None = None
    route: tuple[int, ...] = ()
    backup: tuple[int, ...] = ()
    shared_risks: tuple[Risk, ...] = ()
    interrupts: tuple[str, ...] = ()
    unprotects: tuple[str, ...] = ()


@dataclass(frozen=True)
class WorkOrder:
    """The steps from an existing plan to a new one, and the conditions under which they are valid.

    The steps are taken before the new forecast applies. So each flow has the lower of its old and its new
    demand, and only the rules that both plans have.

    Attributes:
        steps: The steps, in order.
        flows: The flows in service before the first step, with those demands and rules. Each starts on its
            route in the existing plan, and on its backup there if it is `protected`.
        relaxed_rules: The values of the fields of `Rules` that differ from the new plan's during the steps.
        suspended_groups: The disjoint groups whose services may share links during the steps, because
            traffic would otherwise be interrupted.
    """

    steps: tuple[Step, ...]
    flows: tuple[Flow, ...]
    relaxed_rules: Mapping[str, Any]
    suspended_groups: tuple[str, ...] = ()

    @cached_property
    def interrupted_flows(self) -> tuple[str, ...]:
        """The ids of the flows whose traffic some step interrupts."""
        return tuple(dict.fromkeys(flow_id for step in self.steps for flow_id in step.interrupts))

    @cached_property
    def unprotected_flows(self) -> tuple[str, ...]:
        """The ids of the flows that some step leaves without their backup."""
        return tuple(dict.fromkeys(flow_id for step in self.steps for flow_id in step.unprotects))

    def describe_impact(self) -> str:
        """Return the number of steps, and what they do to the flows in service, for display."""
        steps_text = format_count(len(self.steps), "step")
        interruption_count = sum(bool(step.interrupts) for step in self.steps)
        if interruption_count:
            flows_text = format_count(len(self.interrupted_flows), "flow")
            text = f"{steps_text}, of which {interruption_count:,} must interrupt traffic ({flows_text})"
        else:
            text = f"{steps_text}, without any interruption"
        if self.unprotected_flows:
            text += f"; {format_count(len(self.unprotected_flows), 'flow')} without a backup for some steps"
        if self.suspended_groups:
            text += f"; disjoint_group {format_names(self.suspended_groups)} suspended until the last move"
        return text


def build_initial_problem(problem: Problem, relaxed_rules: Mapping[str, Any]) -> Problem:
    """Return the network on which the steps are taken: `problem` before its retirements, with relaxed rules.

    Args:
        problem: The new plan's problem.
        relaxed_rules: See `WorkOrder`.
    """
    unretired_problem = problem.restore_retired()
    return replace(unretired_problem, rules=Rules.parse(dict(unretired_problem.rules) | dict(relaxed_rules)))


def adopt_backup_endpoints(flow: Flow, planned_flow: Flow) -> Flow:
    """Return a flow in service with the backup endpoints that it has in the new plan.

    Args:
        flow: The flow as a work order starts with it.
        planned_flow: The same flow in the new plan's problem.
    """
    service_rules = flow.service_rules._replace(
        backup_source=planned_flow.backup_source, backup_target=planned_flow.backup_target
    )
    return Flow(*flow._replace(service_rules=service_rules))
