"""`GroomingState`: the optical layer as online solvers see it, with its route searches and its views."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Self

import numpy as np

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, create_spectrum, write_residual_capacity
from slicewave.grooming.plan import Lightpath, Plan, Risk, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.backups import find_backup_route
from slicewave.grooming.search.disjoint import DisjointPaths
from slicewave.grooming.search.weights import Weights
from slicewave.grooming.state.lightpath_table import NO_ARCS, ActiveLightpath
from slicewave.grooming.state.optical_layer import CarriedFlow, OpticalLayer
from slicewave.grooming.state.protection_switching import Outage, ProtectionSwitchingLayer
from slicewave.jit import BoolArray, FloatArray
from slicewave.network.events import Event
from slicewave.network.failures import FailureSet
from slicewave.network.topology import Topology
from slicewave.quantities import UNIT

_WEIGHT_COUNT = 8  # the length of `Weights.array()`


class GroomingState(ProtectionSwitchingLayer):
    """The lightpaths and flows of an optical network. A solver proposes a route, and the state commits it.

    Args:
        topology: The network, with its wavelengths.
        periods: The number of demand values that each flow has.
        rules: The constraints on lightpaths and routes. By default, `Rules()`.

    Raises:
        InputError: `topology` lacks a value that `rules` need, or `periods` is less than 1.
    """

    # These are built on first use.
    _idle_spectrum: Spectrum | None
    _disjoint_paths: DisjointPaths | None

    def __init__(self, topology: Topology, periods: int, rules: Rules | None = None) -> None:
        super().__init__(Problem.without_flows(topology, periods, rules), None, None)

    @classmethod
    def from_problem(
        cls, problem: Problem, failures: FailureSet | None = None, undo_log: UndoLog | None = None
    ) -> Self:
        """Return a state with the existing lightpaths and failures of `problem`, and none of its flows.

        A `NetworkState` passes the `failures` and the `undo_log` that its layers share.
        """
        state = cls.__new__(cls)
        OpticalLayer.__init__(state, problem, failures, undo_log)
        return state

    @property
    def lightpaths(self) -> list[Lightpath]:
        """The active lightpaths, ordered by their first fibre and then by wavelength."""
        first_fibres = self.spectrum.lightpaths["first_fibre"]
        active = self.lightpath_table.by_lightpath
        return sorted(
            active, key=lambda lightpath: (first_fibres[active[lightpath].row], lightpath.wavelength)
        )

    @property
    def wavelength_links(self) -> int:
        """The number of occupied slots, summed over all fibres."""
        return int(np.count_nonzero(self.spectrum.owner != NONE))

    def load_gbps(self, lightpath: Lightpath) -> FloatArray:
        """Return an active lightpath's load by period, in its busier direction and including backups."""
        row = self.lightpath_table.by_lightpath[lightpath.canonicalise(self.rules.one_way)].row
        return self.spectrum.load[row].max(axis=0) / UNIT

    def spare_gbps(self) -> FloatArray:
        """Return the residual capacity by fibre (numbered as in `network`), wavelength and period."""
        units = np.empty((len(self.network.head), self.network.slot_count, self.periods), np.int64)
        write_residual_capacity(self.network, self.spectrum, units)
        return units / UNIT

    def to_plan(self) -> Plan:
        """Return the current lightpaths, routes and backups as a plan that the verifier can check."""
        routes = ((flow_id, carried.route) for flow_id, carried in self.flows.items())
        backups = ((flow_id, carried.backup) for flow_id, carried in self.flows.items())
        shared_risks = {flow_id: carried.shared_risks for flow_id, carried in self.flows.items()}
        return Plan.from_routes(routes, backups, self.lightpath_table.existing, shared_risks=shared_risks)

    def cheapest_route(
        self,
        flow: Flow,
        weights: FloatArray,
        avoid: Collection[str] = (),
        shared_risks: Collection[Risk] = (),
    ) -> Route | None:
        """Find the lowest-cost route in the auxiliary graph, without committing it.

        Args:
            flow: The flow to route.
            weights: The edge weights, from `Weights(...).array()`.
            avoid: Link ids. The route shares no risk with them that the flow's backup has to cover.
            shared_risks: Exceptions to `avoid`.

        Returns:
            Active or new lightpaths from the flow's source to its target, or None if none are feasible.

        Raises:
            InputError: A weight is negative or not finite, or `avoid` names an unknown link.
        """
        values = weights.tolist()
        if weights.shape != (_WEIGHT_COUNT,) or not 0 <= min(values) <= sum(values) < math.inf:
            raise InputError(f"weights must be {_WEIGHT_COUNT} finite numbers of at least 0, got {weights}")
        demand = self.get_demand(flow)
        if avoid:
            self._enable_protection(flow)
            self._select_risks_to_avoid(demand, avoid, shared_risks)
        segment_count = find_auxiliary_route(
            self.network,
            self.spectrum,
            self.search,
            demand,
            np.ascontiguousarray(weights, np.float64),
            bool(avoid),
        )
        return self.read_search_result(segment_count)

    def cheapest_backup(
        self, flow_id: str, in_time: bool = True, shared_risks: Collection[Risk] = ()
    ) -> Route | None:
        """Find the backup that needs the fewest new lightpaths and the least spare capacity.

        Args:
            flow_id: The id of a carried flow.
            in_time: Whether the backup must meet the flow's latency bound.
            shared_risks: The only risks that the backup may share with the working route.

        Returns:
            The backup, which is not reserved yet, or None if none is feasible.

        Raises:
            InputError: The flow is not carried.
        """
        if flow_id not in self.flows:
            raise InputError(f'flow "{flow_id}" is not carried; add it first')
        self._enable_protection(self.flows[flow_id].flow)
        demand, (_, working_arcs), _ = self._allocations[flow_id]
        if not in_time:
            demand = demand._replace(max_delay=UNLIMITED)
        if shared_risks:
            shared_mask = self.risk_index.to_bitset(shared_risks)
        else:
            shared_mask = np.zeros_like(self._risk_set.mask)
        segment_count = find_backup_route(
            self.network, self.spectrum, self.search, demand, working_arcs, shared_mask
        )
        return self.read_search_result(segment_count)

    def find_circuit_route(self, flow: Flow) -> Route | None:
        """Return a route for `flow` in the idle direction of an opposite flow's dedicated lightpaths.

        The opposite flow that is nearest in rate comes first. Returns None if there is no such route, as is
        always the case unless lightpaths are dedicated and duplex.
        """
        if not self._can_form_circuit(flow):
            return None
        demand = self.get_demand(flow)

        def rank_by_rate(flow_id: str) -> tuple[int, str]:
            opposite_demand, _, _ = self._allocations[flow_id]
            return abs(opposite_demand.peak - demand.peak), flow_id

        stated_demand = self.get_stated_demand(flow)
        reverse_endpoints = stated_demand.target, stated_demand.source
        opposite_ids = self._dedicated_ids[demand.target, demand.source]
        unpaired_ids = [flow_id for flow_id in opposite_ids if self.get_reverse_flow(flow_id) is None]
        for flow_id in sorted(unpaired_ids, key=rank_by_rate):
            opposite = self.flows[flow_id]
            # A dual-homed flow may be running between other nodes than those that it states.
            is_reverse = self.get_stated_demand(opposite.flow)[:2] == reverse_endpoints
            if not is_reverse or self.crosses_drain(opposite.route):
                continue
            with suppress(VerificationError):
                carried, _ = self.preview(flow, opposite.route[::-1])
                return carried.route
        return None

    def get_reverse_flow(self, flow_id: str) -> CarriedFlow | None:
        """Return the flow that forms a dedicated bidirectional circuit with the carried flow `flow_id`."""
        if not self._can_form_circuit(self.flows[flow_id].flow):
            return None
        first_lightpath = self.flows[flow_id].route[0]
        other_ids = self.lightpath_table.by_lightpath[first_lightpath] - {flow_id}
        return self.flows[other_ids.pop()] if other_ids else None

    def preview(self, flow: Flow, route: Route) -> tuple[CarriedFlow, tuple[Lightpath, ...]]:
        """Make a dry run of `add`. Return the flow as it would be carried, and the lightpaths to set up."""
        set_up = self.add(flow, route)
        carried = self.flows[flow.id]
        self.release(flow.id)
        return carried, set_up

    def fail_link(self, link_id: str) -> Outage:
        """Cut both fibres of a link. Each flow that crosses it switches to its backup, or is released.

        This and the next three methods are for a state that is used alone. The layer of a `NetworkState`
        fails and recovers through `NetworkState.apply_event`, which also reroutes.
        """
        return self._apply_event(Event(0, "fail", link=link_id))

    def fail_node(self, name: str) -> Outage:
        """Fail a node, given by id or label, and with it each flow that starts, ends or passes there."""
        return self._apply_event(Event(0, "fail", node=name))

    def restore_link(self, link_id: str) -> None:
        """Make a failed link usable again. No flow moves."""
        self._apply_event(Event(0, "recover", link=link_id))

    def restore_node(self, name: str) -> None:
        """Make a failed node usable again. No flow moves."""
        self._apply_event(Event(0, "recover", node=name))

    def get_idle_spectrum(self) -> Spectrum:
        """Return a spectrum with the current failures and no lightpaths, for read-only searches."""
        if self._idle_spectrum is None:
            empty_spectrum = create_spectrum(self.network, self.periods)
            self._idle_spectrum = empty_spectrum._replace(down=self.spectrum.down)
        return self._idle_spectrum

    def get_disjoint_paths(self) -> DisjointPaths:
        """Return the disjoint-path analysis for the current failures. It caches until those change."""
        if self._disjoint_paths is None:
            self._disjoint_paths = DisjointPaths(self.risk_index, self.network, self.spectrum.down)
        return self._disjoint_paths

    def warm_up(self, flow: Flow) -> None:
        """Compile the searches, so that the first blocked or protected flow is not delayed."""
        arguments = self.network, self.get_idle_spectrum(), self.search, self.get_demand(flow)
        find_auxiliary_route(*arguments, Weights().array(), False)
        find_backup_route(*arguments, NO_ARCS, np.zeros_like(self._risk_set.mask))

    def _apply_event(self, event: Event) -> Outage:
        self.failures.apply_event(event.resolve_ids(self.topology))
        return self.apply_failures()

    def _allocate_arrays(self, network: OpticalNetwork) -> None:
        super()._allocate_arrays(network)
        self._idle_spectrum = None
        self._disjoint_paths = None

    def _mark_failed(self, fibre_is_down: BoolArray) -> list[ActiveLightpath]:
        self._disjoint_paths = None
        return super()._mark_failed(fibre_is_down)

    def _can_form_circuit(self, flow: Flow) -> bool:
        """Return whether `flow` has duplex lightpaths of its own, and leaves one direction of them idle."""
        is_dedicated = self._is_dedicated or flow.service_rules.dedicated
        return is_dedicated and not self._is_one_way and flow.reverse_gbps is None

    def _select_risks_to_avoid(
        self, demand: Demand, link_ids: Collection[str], exceptions: Collection[Risk]
    ) -> None:
        """Put the covered risks of `link_ids`, except for `exceptions`, into the search's workspace."""
        if unknown_ids := set(link_ids).difference(self.topology.link_index):
            raise InputError(f'there is no link "{min(unknown_ids)}" to avoid; give its id')
        risk_index = self.risk_index
        endpoints = [Risk("node", self._node_ids[node]) for node in (demand.source, demand.target)]
        self._risk_set.mask[:] = risk_index.to_bitset(
            risk
            for link_id in link_ids
            for risk in risk_index.risks_by_link[self.topology.link_index[link_id]]
            if risk_index.is_covered(demand, risk) and risk not in endpoints and risk not in exceptions
        )

    def read_search_result(self, segment_count: int) -> Route | None:
        """Return the route that the last search left in its workspace, or None if it found none."""
        table = self.lightpath_table
        route = []
        for arc, mode, slot, start, stop in map(self.search.segments.item, range(segment_count)):
            if arc == NONE:
                fibres = self.search.fibres[start:stop].tolist()
                route.append(table.index_map.build_lightpath(fibres, slot, mode))
            else:
                route.append(table.get_lightpath(arc))
        return tuple(route) or None
