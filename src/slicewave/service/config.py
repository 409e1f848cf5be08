"""The controller's validated configuration, and its comparison with a state file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pydantic import Field

from slicewave.api.inputs import adapt_to_rules
from slicewave.api.jobs import get_job
from slicewave.api.physical import apply_equipment
from slicewave.core.errors import InputError
from slicewave.core.input_limits import MAX_FUNCTIONS, MAX_LINE_BYTES, MAX_VIRTUAL_LINKS
from slicewave.core.settings import Settings
from slicewave.formats.networks.sdn.tapi import TapiContext
from slicewave.grooming.model.network import resolve_modes
from slicewave.grooming.problem import Problem
from slicewave.grooming.reported_slots import apply_default_grid
from slicewave.grooming.rules import Rules
from slicewave.network.field_usage import MULTILAYER_FIELDS, TWO_STAGE_FIELDS, FieldUsage
from slicewave.network.topology import Link, Topology
from slicewave.placement.state.substrate_state import PlacementState, Transport
from slicewave.service.responses import Change, Document, Kind
from slicewave.service.solvers import JOB_BY_KIND
from slicewave.service.stored_network import ServedNetwork, apply_to_setup
from slicewave.service.stored_setup import (
    NEW_STATE_REMEDY,
    describe_topology,
    inherit_topology,
    list_stored_links,
    require_matching_elements,
    require_matching_values,
)
from slicewave.state.network_state import NetworkState


class Limits(Settings):
    """Bounds on the time that one request can take, and on the size of the state file."""

    max_body_bytes: int = Field(256 * 1024, ge=256, le=MAX_LINE_BYTES)
    """The maximum size of a request body."""
    max_functions: int = Field(50, ge=2, le=MAX_FUNCTIONS)
    """The maximum number of functions in a slice."""
    max_links: int = Field(250, ge=1, le=MAX_VIRTUAL_LINKS)
    """The maximum number of virtual links in a slice."""
    max_waiting: int = Field(1_000, ge=1)
    """The maximum number of requests queued for a decision. Further requests get status 503."""
    keep_changes: int = Field(100_000, ge=1, le=10**12)
    """The number of changes that the feed retains."""


class InitialPlan(NamedTuple):
    """The plan that a new state starts with."""

    digest: str  # tells a restart with the same plan from one with another
    changes: Sequence[Change]  # the first items of the change feed, which add its lightpaths and flows


@dataclass(frozen=True)
class ControllerConfig:
    """A validated configuration, as `configure` returns it."""

    network: ServedNetwork
    solvers: Mapping[Kind, Any]  # an instance for each kind of resource that is served
    unserved_reasons: Mapping[Kind, str]  # why the topology does not support each other kind
    periods: int | None  # None means those of the state file, or `default_periods` for a new file
    default_periods: int
    rules: Rules  # an existing state file supplies the fields that are not explicit here
    transport: Transport
    limits: Limits
    max_moves: int
    max_flow_moves: int
    is_two_stage: bool  # whether the solver of flows also routes the links of slices on lightpaths
    has_transport_option: bool
    has_line_rate_option: bool  # whether `wavelength_gbps` was given as an option
    initial_plan: InitialPlan | None
    tapi_context: TapiContext | None  # what /v1/tapi-services refers to

    @property
    def topology(self) -> Topology:
        """The topology that is served."""
        return self.network.topology

    @property
    def period_count(self) -> int:
        """The number of demand values that each flow has."""
        return self.periods or self.default_periods

    def get_solver_name(self, kind: Kind) -> str:
        """Return the name of the solver of slices or of flows."""
        return JOB_BY_KIND[kind].solvers.get_solver_name(self.solvers[kind])

    def build_optical_problem(self) -> Problem:
        """Return the rules, periods and installed lightpaths of the optical layer, without flows."""
        problem = Problem.without_flows(self.topology, self.period_count, self.rules)
        return (
            replace(problem, existing=self.network.installed)
            if self.network.installed.lightpaths
            else problem
        )

    def create_state(self) -> NetworkState:
        """Return a state without slices and flows, with a layer for each kind of resource that is served."""
        state = NetworkState(
            self.topology,
            has_compute="slice" in self.solvers,
            optical_problem=self.build_optical_problem() if "flow" in self.solvers else None,
            transport=self.transport,
            flow_solver=self.solvers["flow"] if self.is_two_stage else None,
        )
        installed = self.network.installed
        state.restore_lightpath_ids(zip(installed.lightpaths, map(str, installed.lightpath_ids), strict=True))
        return state

    def build_stored_setup(self) -> Document:
        """Return the setup document of a new state file."""
        return {
            **describe_topology(self.topology),
            "periods": self.period_count,
            "transport": self.transport,
            "plan": self.initial_plan and self.initial_plan.digest,
            **self.rules.to_stored(),
        }

    def require_no_unused_options(self) -> None:
        """Raise an InputError for an option that a new state would store and never use."""
        if self.has_line_rate_option and self.rules.modes:
            raise InputError("the modes give each lightpath its rate; leave out --wavelength-gbps")

    def adapt_to_state(self, stored: Document, stored_network: Document | None) -> "ControllerConfig":
        """Return a copy that has the network, periods, rules and transport of a state file.

        Args:
            stored: The file's setup document.
            stored_network: Its network document, if it has one.

        Raises:
            InputError: The state was created with another topology, plan, transport, periods or rules.
        """
        stored, topology = inherit_topology(stored, self.topology)
        rules = Rules.parse(dict(Rules.from_stored(stored)) | self.rules.get_explicit_fields())
        transport = self.transport if self.has_transport_option else stored["transport"]
        values = {"wavelengths": topology.wavelengths, "periods": self.periods or stored["periods"]}
        if not rules.modes:  # they give each lightpath its rate
            values["wavelength_gbps"] = topology.wavelength_gbps
        if self.initial_plan and self.initial_plan.digest != stored.get("plan"):
            raise InputError(
                f"the state was not created from this plan; leave out --from, {NEW_STATE_REMEDY}"
            )
        require_matching_values(stored, rules, **values, transport=transport)

        reasons = find_unserved_reasons(topology, rules, transport)
        unconfigured_kinds = JOB_BY_KIND.keys() - reasons.keys() - self.solvers.keys()
        if unconfigured_kinds:
            raise InputError(
                f"the state serves {unconfigured_kinds.pop()}s; give the same --modes, --wavelengths and "
                "--wavelength-gbps as when it was created"
            )
        is_two_stage = self.is_two_stage and transport == "lightpaths"
        usage = select_field_usage(reasons, transport, is_two_stage)
        topology, rules = prepare_topology(topology, rules, usage, list_stored_links(stored))
        _require_known_topology(stored, stored_network, topology)
        return replace(
            self,
            network=ServedNetwork.from_stored(stored_network, topology),
            solvers={kind: solver for kind, solver in self.solvers.items() if kind not in reasons},
            unserved_reasons=reasons,
            periods=stored["periods"],
            rules=rules,
            transport=transport,
            is_two_stage=is_two_stage,
            initial_plan=None,
        )


def find_unserved_reasons(topology: Topology, rules: Rules, transport: Transport) -> dict[Kind, str]:
    """Return why `topology` cannot carry slices on `transport`, or flows."""
    reasons: dict[Kind, str] = {}
    try:
        PlacementState(topology.with_capacities(bandwidth=0) if transport == "lightpaths" else topology)
    except InputError as error:
        reasons["slice"] = str(error).removeprefix(f"{topology.origin}: ")
    try:
        if rules.equipment is None:  # a library supplies the modes and the wavelengths
            resolve_modes(topology, rules)
    except InputError as error:
        reasons["flow"] = str(error)
    if not topology.links:
        reasons["flow"] = "the topology has no links"
    return reasons


def select_field_usage(
    unserved_reasons: Mapping[Kind, str], transport: Transport, is_two_stage: bool
) -> FieldUsage:
    """Return the node and link fields that the served kinds of resource use."""
    if transport == "lightpaths":
        return TWO_STAGE_FIELDS if is_two_stage else MULTILAYER_FIELDS
    usage = FieldUsage() if "slice" in unserved_reasons else get_job("placement").field_usage
    return usage if "flow" in unserved_reasons else usage.union(get_job("grooming").field_usage)


def prepare_topology(
    topology: Topology, rules: Rules, usage: FieldUsage, saved_links: Sequence[Link]
) -> tuple[Topology, Rules]:
    """Return `topology` with its final lengths and signal quality figures, and `rules` with their modes."""
    topology, rules = apply_default_grid(topology, rules)
    return apply_equipment(adapt_to_rules(topology, rules, usage, saved_links), rules)


def _require_known_topology(stored: Document, stored_network: Document | None, topology: Topology) -> None:
    """Raise an InputError unless `topology` is the state's original topology, or its current one."""
    try:
        require_matching_elements(stored, topology)
    except InputError as error:
        if stored_network is None:
            raise
        try:
            require_matching_elements(apply_to_setup(stored_network, stored), topology)
        except InputError:
            raise error from None
    documents = [stored, stored_network or stored]
    layer = topology.physical_layer
    if layer and all(layer.digest != document["physical_layer"]["digest"] for document in documents):
        raise InputError(
            "the state was created with another equipment library or other fibres and amplifiers; start it "
            f"with the original files, {NEW_STATE_REMEDY}"
        )
