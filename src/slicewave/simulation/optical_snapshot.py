"""The optical layer of a placement run at one instant, as a plan."""

from dataclasses import replace
from typing import NamedTuple, Self

from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.service_rules import NO_SERVICE_RULES
from slicewave.simulation.lightpath_verifier import LightpathVerifier, RoutedFlow


class OpticalSnapshot(NamedTuple):
    """The lightpaths that are set up, and the flows and both directions of the virtual links on them."""

    lightpaths: list[Lightpath]  # the existing ones first
    flows: list[RoutedFlow]

    @classmethod
    def from_verifier(cls, verifier: LightpathVerifier) -> Self:
        """Return the current state of `verifier`."""
        slice_flows = [routed for flows in verifier.slice_flows.values() for routed in flows]
        return cls(list(verifier.usage.route_counts), [*verifier.flows.values(), *slice_flows])

    def build_plan(self, run_problem: Problem) -> tuple[Problem, Plan]:
        """Return a plan with these lightpaths and flows, and the problem for which it is valid.

        A plan cannot state that a flow has switched to its backup. Such a flow therefore loses its service
        rules, and lifts the detour limit. If it is dual-homed, it is omitted.

        Args:
            run_problem: The optical problem of the run.
        """
        flows = [
            routed._replace(flow=routed.flow._replace(service_rules=NO_SERVICE_RULES))
            if routed.switched
            else routed
            for routed in self.flows
            if not (routed.switched and routed.flow.service_rules.is_dual_homed)
        ]
        plan = Plan.from_routes(
            routes=[(routed.flow.id, routed.route) for routed in flows],
            backups=[(routed.flow.id, routed.backup) for routed in flows],
            existing=self.lightpaths,
            one_way=False,
            shared_risks={routed.flow.id: routed.shared_risks for routed in flows},
        )
        unprotected = {
            routed.flow.id: "it has no disjoint backup"
            for routed in flows
            if routed.flow.protected and routed.flow.id not in plan.backups
        }
        plan = replace(plan, unprotected=unprotected).inherit_ids(run_problem.existing)

        problem = run_problem
        if flows:
            table = Flows.from_flows([routed.flow for routed in flows], run_problem.flows.periods)
            problem = replace(problem, flows=table)
        else:
            empty_problem = Problem.without_flows(problem.topology, problem.periods, problem.rules)
            problem = replace(empty_problem, existing=problem.existing)
        if problem.rules.stretch_is_hard and any(routed.switched for routed in flows):
            problem = replace(problem, rules=problem.rules.model_copy(update={"max_stretch": "none"}))
        return problem, plan
