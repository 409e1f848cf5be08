"""`configure`: loading the controller's network, rules and solvers from its options."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Unpack

from slicewave.api.existing_plan import PlanLike
from slicewave.api.inputs import TopologyLike, get_read_options, load_network, resolve_rules
from slicewave.api.jobs import JobName, get_job
from slicewave.api.options import (
    NetworkOptions,
    OpticalOptions,
    RuleOptions,
    merge_options,
    require_known_options,
)
from slicewave.api.placement_transport import resolve_transport
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.input_limits import MAX_PERIODS
from slicewave.formats.dispatch import find_tapi_context, read_tapi_context
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.networks.sdn.tapi import TapiContext
from slicewave.formats.parsing.documents import ReadOptions
from slicewave.grooming.rules import Rules
from slicewave.network.topology import Topology
from slicewave.placement.state.substrate_state import Transport
from slicewave.scenarios.loader import Scenario, select_scenario_class
from slicewave.scenarios.placement import PlacementScenario
from slicewave.service.config import (
    ControllerConfig,
    Limits,
    find_unserved_reasons,
    prepare_topology,
    select_field_usage,
)
from slicewave.service.plan_import import load_plan
from slicewave.service.responses import Kind
from slicewave.service.solvers import JOB_BY_KIND, SolverChoice, build_solvers
from slicewave.service.store import read_setup
from slicewave.service.stored_network import ServedNetwork
from slicewave.service.stored_setup import inherit_topology, list_stored_links
from slicewave.state.slice_migration import validate_max_moves

__all__ = ["Limits", "ServeOptions", "configure"]

DEFAULT_PERIODS = 24
# A scenario file that is valid for several jobs is read as the first of them.
_SCENARIO_JOB_ORDER: tuple[JobName, ...] = ("grooming", "placement", "routing")


class ServeOptions(OpticalOptions, total=False):
    """The options of `serve` and `configure`, besides those of the network and its rules.

    The transport, the periods and the rules are fixed when a state file is created.

    Attributes:
        solver: A solver of slices or of flows, as `place` and `route` take it. The other keeps its default.
        settings: The settings of `solver`. Without `solver`, they are for the default solver of slices or,
            if slices are not served, of flows.
        model: A model saved by `train`, for `solver`.
        flow_solver: The solver of flows. On lightpaths, it also routes the links of slices, as in `place`.
        flow_settings: The settings of `flow_solver`.
        flow_model: A model saved by `train`, for `flow_solver`.
        transport: What carries the virtual links of slices: "links" or "lightpaths". The default for a new
            state is "lightpaths" if it serves flows too, on duplex lightpaths.
        existing: The plan that a new state starts with (`--from`): a result, its directory, or a table of
            lightpaths.
        context: The T-API context for /v1/tapi-services. The default is the topology file, if it is one.
        seed: Seeds the solvers, and capacities that are ranges. The default is 0.
        periods: The number of demand values that each flow has. The default is that of `existing` or of
            the scenario, or else 24.
        max_moves: How many running slices may be migrated to admit one. The default is the scenario's, or 0.
        max_flow_moves: How many running flows may be moved to admit one. The default is the `max_moves` of a
            routing scenario, or 0.
        limits: The fields of `Limits`, together. The four options below override it.
        max_body_bytes: The maximum size of a request body.
        max_functions: The maximum number of functions in a slice.
        max_links: The maximum number of virtual links in a slice.
        keep_changes: The number of changes that the feed retains.
    """

    solver: Any
    settings: Mapping[str, Any] | None
    model: str | PathLike[str] | None
    flow_solver: Any
    flow_settings: Mapping[str, Any] | None
    flow_model: str | PathLike[str] | None
    transport: Transport | None
    existing: "PlanLike | None"
    context: str | PathLike[str] | None
    seed: int | None
    periods: int | None
    max_moves: int | None
    max_flow_moves: int | None
    limits: Limits | Mapping[str, Any] | None
    max_body_bytes: int | None
    max_functions: int | None
    max_links: int | None
    keep_changes: int | None


@check_columns()
def configure(
    network: "TopologyLike | Scenario",
    state: str | PathLike[str] | None = None,
    **options: Unpack[ServeOptions],
) -> ControllerConfig:
    """Return the configuration of a controller for slices, flows or both, as the topology allows.

    Args:
        network: A topology in any form, or a scenario of any job, whose workload is not used.
        state: The state file that will be served. If it exists, it supplies the wavelengths, the modes and
            the signal quality figures that `network` and `options` omit.
        **options: The `ServeOptions`, which are named as on the command line, such as `cpu=(50, 100)`.

    Raises:
        InputError: An option is unknown or invalid, or the topology supports neither slices nor flows.
    """
    require_known_options(options, ServeOptions.__annotations__)
    seed = options.get("seed") or 0
    network_options = _select_options(options, NetworkOptions.__annotations__)
    rule_values = merge_options(_select_options(options, RuleOptions.__annotations__))

    scenario_classes = [get_job(name).scenario_class for name in _SCENARIO_JOB_ORDER]
    scenario_class = select_scenario_class(network, *scenario_classes)
    topology, scenario = load_network(network, scenario_class, seed, **network_options)
    values = _merge_scenario_options(scenario, options)
    rules = resolve_rules({}, scenario, rule_values, **get_read_options(network_options))
    periods = values.get("periods")
    if periods is not None and not 1 <= periods <= MAX_PERIODS:
        raise InputError(f"periods must be from 1 to {MAX_PERIODS:,}, got {periods}")

    if "context" in values:
        tapi_context: TapiContext | None = read_tapi_context(values["context"])
    else:
        tapi_context = find_tapi_context(topology, ReadOptions(encoding=options.get("encoding")))

    plan = None
    if "existing" in values:
        plan = load_plan(values["existing"], topology, rules, periods, network_options)
        topology = plan.topology
        rules = plan.rules
        periods = plan.periods or periods
    stored: dict[str, Any] = {}
    if state is not None and (setup_document := read_setup(Path(state))):
        with prefix_errors(Path(state)):
            stored, topology = inherit_topology(setup_document, topology)
    stored_rules = dict(Rules.from_stored(stored)) if stored else {}
    explicit_rules = rules.get_explicit_fields()

    flow_choice = _build_choice(values, "flow_")
    requested_transport = values.get("transport") or stored.get("transport")
    rules = Rules.parse(stored_rules | explicit_rules)
    _, unserved_reasons = _select_transport(topology, rules, requested_transport)
    if "flow" in unserved_reasons and (rule_values or periods is not None):
        option_name = next(iter(rule_values), "periods")
        raise InputError(f"{option_name} is for flows, but {unserved_reasons['flow']}")
    if "flow" in unserved_reasons and values.get("max_flow_moves"):
        raise InputError(f"max_flow_moves is for flows, but {unserved_reasons['flow']}")
    solvers = build_solvers(_build_choice(values, ""), flow_choice, unserved_reasons, seed)
    training_rules = getattr(solvers.get("flow"), "default_rules", {})
    rules = Rules.parse(stored_rules | training_rules | explicit_rules)
    transport, unserved_reasons = _select_transport(topology, rules, requested_transport)
    is_two_stage = transport == "lightpaths" and flow_choice.solver is not None
    usage = select_field_usage(unserved_reasons, transport, is_two_stage)
    topology, rules = prepare_topology(topology, rules, usage, list_stored_links(stored) if stored else ())
    if "context" in values and rules.grid is None:
        raise InputError("--context needs frequencies; give a new state a grid, as in --grid fixed:50:191.35")

    traffic = getattr(scenario, "traffic", None) or getattr(scenario, "arrivals", None)
    limit_values = merge_options(
        _select_options(options, Limits.model_fields), defaults=dict(options.get("limits") or {})
    )
    scenario_max_moves = getattr(scenario, "max_moves", 0)
    is_routing = isinstance(scenario, get_job("routing").scenario_class)
    config = ControllerConfig(
        network=ServedNetwork(topology),
        solvers={kind: solver for kind, solver in solvers.items() if kind not in unserved_reasons},
        unserved_reasons=unserved_reasons,
        periods=periods,
        default_periods=traffic.periods if traffic else DEFAULT_PERIODS,
        rules=rules,
        transport=transport,
        limits=Limits.parse(limit_values),
        max_moves=validate_max_moves(values.get("max_moves", 0 if is_routing else scenario_max_moves)),
        max_flow_moves=validate_max_moves(
            values.get("max_flow_moves", scenario_max_moves if is_routing else 0), "max_flow_moves"
        ),
        is_two_stage=is_two_stage,
        has_transport_option="transport" in values,
        has_line_rate_option="wavelength_gbps" in values,
        initial_plan=None,
        tapi_context=tapi_context,
    )
    config.create_state()  # rejects unusable rules before a new file stores them
    return config if plan is None else plan.add_to_config(config)


def _merge_scenario_options(scenario: Scenario | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `options` that were given, and the values for lightpaths of a placement `scenario`."""
    values = {name: value for name, value in options.items() if value is not None}
    if not isinstance(scenario, PlacementScenario):
        return values
    if scenario.transport:
        values.setdefault("transport", scenario.transport)
    return scenario.merge_lightpath_options(values)


def _select_transport(
    topology: Topology, rules: Rules, transport: str | None
) -> tuple[Transport, dict[Kind, str]]:
    """Return `transport` or its default, and why slices or flows are not served with it.

    Raises:
        InputError: `transport` is unknown or unusable, or neither slices nor flows can be served.
    """
    if transport is None:
        is_multilayer = not rules.one_way and not find_unserved_reasons(topology, rules, "lightpaths")
        transport = "lightpaths" if is_multilayer else "links"
    selected = resolve_transport(topology, transport)
    reasons = find_unserved_reasons(topology, rules, selected)
    if reasons.keys() == JOB_BY_KIND.keys():
        raise InputError(
            f"there is nothing to serve. For slices, {reasons['slice']}. For flows, {reasons['flow']}"
        )
    if selected == "lightpaths" and reasons:
        raise InputError(f"the transport is lightpaths, but {next(iter(reasons.values()))}")
    return selected, reasons


def _select_options(options: Mapping[str, Any], names: Mapping[str, object]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in names}


def _build_choice(options: Mapping[str, Any], prefix: str) -> SolverChoice:
    """Return the options `solver`, `settings` and `model`, whose names start with `prefix`."""
    settings = dict(options.get(f"{prefix}settings") or {})
    if f"{prefix}model" in options:
        settings["model"] = fspath(options[f"{prefix}model"])
    return SolverChoice(options.get(f"{prefix}solver"), settings)
