"""Starting a state from a plan (`serve --from`): its rules, lightpaths, flows and backups."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from slicewave.api.existing_plan import PlanLike
from slicewave.api.placement_transport import load_optical_problem
from slicewave.api.saved_plan import read_if_saved_plan
from slicewave.core.errors import InputError, VerificationError
from slicewave.core.text_format import format_names
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.rules import Rules
from slicewave.network.topology import Topology
from slicewave.service.config import ControllerConfig, InitialPlan
from slicewave.service.flow_records import describe_flow, describe_flow_request, parse_flow
from slicewave.service.lightpath_records import describe_lightpaths
from slicewave.service.responses import Change, encode_json
from slicewave.state.flow_protection import Protection

_UNPROTECTED_REASON = "the plan has no disjoint backup for it"


class LoadedPlan(NamedTuple):
    """A plan on the controller's topology.

    Attributes:
        problem: Its flows are those that the plan routes, and its `existing` is the plan.
        topology: The controller's topology with the plan's capacities. It includes any retired links.
        rules: The plan's rules, overridden by the options. A retired mode is listed, but is not orderable.
        unprotected_reasons: By flow id, why the plan has no disjoint backup for a protected flow.
    """

    problem: Problem
    topology: Topology
    rules: Rules
    unprotected_reasons: Mapping[str, str]

    @property
    def periods(self) -> int | None:
        """The number of periods of its flows, or None if it has no flows."""
        return self.problem.periods if len(self.problem) else None

    def add_to_config(self, config: ControllerConfig) -> ControllerConfig:
        """Return `config` with the changes that add this plan to a new state.

        Raises:
            InputError: A route of the plan violates the rules of `config`.
        """
        plan = self.problem.existing
        links = [link for link in config.topology.links if link.id in self.problem.topology.link_index]
        installed = Plan(plan.lightpaths, lightpath_ids=plan.lightpath_ids)
        network = config.network.replace_topology(replace(config.topology, links=tuple(links)), installed)
        state = replace(config, network=network).create_state()
        detail = {"set_up": describe_lightpaths(state, plan.lightpaths), "followed_by": len(self.problem)}
        changes = [Change("network", "", "imported", encode_json(detail), encode_json(network.to_stored()))]
        for planned_flow in self.problem:
            body = describe_flow_request(planned_flow)
            flow = parse_flow(network.topology, config.period_count, body | {"id": planned_flow.id})
            try:
                state.add_stored_flow(
                    flow, plan.route(flow.id), self._get_protection(flow.id, flow.protected)
                )
            except VerificationError as error:
                raise InputError(
                    f"--from: {error}; leave out the options that change the plan's rules"
                ) from None
            decision = describe_flow(state, flow.id, is_new=lambda _: False)
            changes.append(Change("flow", flow.id, "accepted", encode_json(decision), encode_json(body)))
        return replace(config, initial_plan=InitialPlan(self._compute_digest(), changes))

    def _compute_digest(self) -> str:
        """Return a hash of the lightpaths, the routes and the demands."""
        plan = self.problem.existing
        lightpaths = [tuple(lightpath) for lightpath in plan.lightpaths]
        routes = [
            (flow.id, flow.gbps, plan.chains[flow.id], plan.backup_chains.get(flow.id))
            for flow in self.problem
        ]
        return hashlib.blake2b(encode_json([lightpaths, routes]), digest_size=16).hexdigest()

    def _get_protection(self, flow_id: str, is_protected: bool) -> Protection:
        plan = self.problem.existing
        reason = None
        if is_protected and flow_id not in plan.backups:
            reason = self.unprotected_reasons.get(flow_id, _UNPROTECTED_REASON)
        partial_backup = plan.partial_backups.get(flow_id)
        shared_risks = partial_backup.shared_risks if partial_backup else ()
        return Protection(plan.get_backup_route(flow_id), shared_risks, reason)


def load_plan(
    source: PlanLike,
    topology: Topology,
    rules: Rules,
    periods: int | None,
    network_options: Mapping[str, Any],
) -> LoadedPlan:
    """Read a plan, and match it to the controller's topology.

    Args:
        source: A result of `groom`, its directory or ZIP file, or a table of lightpaths.
        topology: The controller's topology, with the capacities that options gave it.
        rules: Its explicit fields override the plan's rules.
        periods: The option `periods`, if it was given.
        network_options: The `NetworkOptions` that `topology` was loaded with.

    Raises:
        InputError: The plan cannot be read, or does not fit `topology`, `rules` or `periods`.
    """
    source = read_if_saved_plan(source)
    options = rules.get_explicit_fields() | {"existing": source, "periods": periods}
    given_options = {name: value for name, value in network_options.items() if value is not None}
    problem = load_optical_problem(topology, options, given_options, None, is_two_stage=False)
    complete = problem.restore_retired()
    modes = [
        mode.model_copy(update={"orderable": False}) if mode.name in problem.transition.retire_mode else mode
        for mode in complete.rules.modes
    ]
    rules = Rules.parse(dict(complete.rules) | {"modes": modes})
    if not isinstance(source, Grooming):
        return LoadedPlan(problem, complete.topology, rules, {})
    notes = [note for note in complete.topology.notes if "give --retire-" not in note]
    if source.blocked:
        notes.append(
            f"flows that the plan blocks, and that are left out: {format_names(list(source.blocked))}"
        )
    return LoadedPlan(problem, replace(complete.topology, notes=tuple(notes)), rules, source.plan.unprotected)
