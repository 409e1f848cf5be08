"""The transport of slices: the choice between links and lightpaths, and the optical layer's inputs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, get_args

import numpy as np

from slicewave.api.grooming_problem import load_inputs
from slicewave.api.inputs import get_read_options, report_unused_optical_fields
from slicewave.api.saved_plan import read_if_saved_plan
from slicewave.api.solvers import GROOMING_SOLVERS, build_grooming_solver, require_online_solver
from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.text_format import format_count
from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.result import Grooming
from slicewave.grooming.rules import Rules
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.network.field_usage import MULTILAYER_FIELDS, TWO_STAGE_FIELDS
from slicewave.network.topology import Topology
from slicewave.placement.state.substrate_state import Transport
from slicewave.state.slice_routes import LINK_FLOW_PREFIX

# The options of `placement_problem` that mean nothing on links.
LIGHTPATH_OPTIONS = (*Rules.model_fields, "periods", "existing", "flow_solver", "flow_settings", "flow_model")

_FLAG_BY_OPTION = {"existing": "--from", "flow_settings": "--flow-set"}


def resolve_transport(
    topology: Topology, transport: str | None = None, lightpath_options: Collection[str] = ()
) -> Transport:
    """Return `transport`, or by default "lightpaths" if `topology` has wavelengths and no link bandwidth.

    Args:
        topology: The network, with the capacities that options gave it.
        transport: The user's choice, if any.
        lightpath_options: The names of those of the `LIGHTPATH_OPTIONS` that were given. They stand in for
            the wavelengths, which an existing plan supplies, or else the optical layer asks for.

    Raises:
        InputError: `transport` is unknown, or it is "links" and there are `lightpath_options`.
    """
    choices = get_args(Transport)
    if transport is None:
        has_wavelengths = bool(topology.wavelengths) or any(link.wavelengths for link in topology.links)
        has_bandwidth = any(link.bandwidth is not None for link in topology.links)
        transport = "lightpaths" if (has_wavelengths or lightpath_options) and not has_bandwidth else "links"
    if transport not in choices:
        hint = format_suggestion(str(transport), choices, f"choose from {', '.join(choices)}")
        raise InputError(f'there is no transport "{transport}"{hint}')
    if transport == "lightpaths":
        return "lightpaths"
    for name in lightpath_options:
        flag = _FLAG_BY_OPTION.get(name, f"--{name.replace('_', '-')}")
        raise InputError(
            f"{flag} applies to lightpaths, but the transport is links; give --transport lightpaths, or "
            "leave it out"
        )
    return "links"


def build_flow_solver(solver: Any, settings: Mapping[str, Any], seed: int) -> OnlineSolver | None:
    """Return an instance of the online flow solver `solver`, or None if there is none.

    Raises:
        InputError: The solver or one of its `settings` is unknown, or it needs all flows at once.
    """
    if solver is None:
        if settings:
            raise InputError(
                f'"{next(iter(settings))}" is a setting of a flow solver; give --flow-solver too'
            )
        return None
    values = {
        name: fspath(value) if isinstance(value, PathLike) else value for name, value in settings.items()
    }
    instance: OnlineSolver = build_grooming_solver(solver, values, seed)
    require_online_solver(instance, GROOMING_SOLVERS.get_solver_name(solver))
    return instance


def load_optical_problem(
    topology: Topology,
    lightpath_options: Mapping[str, Any],
    network_options: Mapping[str, Any],
    request_periods: int | None,
    is_two_stage: bool,
    base: Problem | None = None,
) -> Problem:
    """Load the optical layer under the slices, as `groom` loads its problem.

    Args:
        topology: The network, with the capacities that options gave it.
        lightpath_options: Any fields of `Rules`, "periods" and "existing".
        network_options: The `NetworkOptions` that `topology` was loaded with.
        request_periods: The number of periods that the requests have, if any has a list of bandwidths.
        is_two_stage: Whether there is a flow solver, with which the bandwidths of the links count.
        base: An earlier result, whose values are the defaults.

    Returns:
        A problem whose flows are those that the existing plan carries.

    Raises:
        InputError: An input cannot be read, or the inputs contradict each other.
    """
    options = dict(lightpath_options)
    periods = options.pop("periods", None)
    existing = options.pop("existing", None)
    flows = Flows((), (), (), np.zeros((0, 1)))
    existing = read_if_saved_plan(existing)
    if isinstance(existing, Grooming):
        flows = existing.flows
    elif base is not None and existing is None:
        existing = base.existing
        flows = base.flows
    if base is not None:
        options = base.rules.get_explicit_fields() | options
    if "wavelength_gbps" in network_options:  # so that it is reported if it contradicts the modes
        options["wavelength_gbps"] = network_options["wavelength_gbps"]
    inputs = load_inputs(topology, flows, options | get_read_options(network_options), existing=existing)
    field_usage = TWO_STAGE_FIELDS if is_two_stage else MULTILAYER_FIELDS
    topology = report_unused_optical_fields(inputs.topology, inputs.rules, field_usage)
    flows, plan = _select_carried_flows(flows, inputs.existing)
    flows = _match_periods(flows, periods, request_periods)
    return Problem(topology, flows, inputs.rules, plan, transition=inputs.transition)


def _select_carried_flows(flows: Flows, plan: Plan) -> tuple[Flows, Plan]:
    """Return the flows that `plan` routes, and `plan` with only their routes.

    A plan of earlier slices has the ids that the links of new slices get, so those flows are renamed.
    """
    indices = [index for index, flow_id in enumerate(flows.ids) if flow_id in plan.chains]
    old_ids = [flows.ids[index] for index in indices]
    prefix = "existing "
    while any(flow_id.startswith(prefix + LINK_FLOW_PREFIX) for flow_id in old_ids):
        prefix += "existing "
    new_ids = {
        flow_id: prefix + flow_id if flow_id.startswith(LINK_FLOW_PREFIX) else flow_id for flow_id in old_ids
    }

    def rename_keys(values: Mapping[str, Any]) -> dict[str, Any]:
        return {new_ids[flow_id]: value for flow_id, value in values.items() if flow_id in new_ids}

    carried_plan = replace(
        plan,
        chains=rename_keys(plan.chains),
        backups=rename_keys(plan.backups),
        partial_backups=rename_keys(plan.partial_backups),
    )
    return flows.copy_rows(indices, list(new_ids.values())), carried_plan


def _match_periods(flows: Flows, periods: int | None, request_periods: int | None) -> Flows:
    """Return `flows` with the network's number of periods. A single demand holds in every period."""
    flow_periods = flows.gbps.shape[1]
    if periods is None:
        periods = flow_periods if flow_periods > 1 else request_periods or 1
    if type(periods) is not int or not 1 <= periods <= input_limits.MAX_PERIODS:
        raise InputError(
            f"periods must be an integer from 1 to {input_limits.MAX_PERIODS}, got {periods!r:.60}"
        )
    if periods == flow_periods:
        return flows
    if flow_periods > 1 and len(flows):
        raise InputError(
            f"the existing plan has {format_count(flow_periods, 'period')}, but periods is {periods}; leave "
            "out --periods"
        )
    return replace(flows, gbps=np.repeat(flows.gbps[:, :1], periods, axis=1), periods=())
