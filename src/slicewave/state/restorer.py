"""Restoration across both layers, in descending order of priority."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from slicewave.grooming.flows import Flow
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import Outage
from slicewave.placement.state.slice_registry import Slice
from slicewave.placement.state.substrate_state import PlacementSolver
from slicewave.state.drain_set import DrainsById, DrainSet
from slicewave.state.network_layers import NetworkLayers
from slicewave.state.outcomes import FlowRestoration, SliceRestoration
from slicewave.state.slice_restoration import restore_slices


class Restorer:
    """Places again the slices and flows that one operation has released. The caller provides the transaction.

    Args:
        state: The network, which is changed.
        drains: Its drained elements. A slice or a flow that is on one now may use it again, so the restorer
            must be created before the operation releases anything.
        slice_solver: Places the slices that cannot keep their hosts. Without it, no slice is changed.
        flow_solver: Routes the flows. Without it, no flow is changed.
        flows: Receives the ids of the flows that are changed or dropped.
    """

    def __init__(
        self,
        state: NetworkLayers,
        drains: DrainSet,
        slice_solver: PlacementSolver | None,
        flow_solver: OnlineSolver | None,
        flows: FlowRestoration,
    ) -> None:
        self._state = state
        self._drains = drains
        drains_by_slice, drains_by_flow = drains.index_users(state.drains)
        self._exempt_slice = partial(self._exempt, drains_by_slice)
        self._exempt_flow = partial(self._exempt, drains_by_flow)
        self._slice_solver = slice_solver
        self._flow_solver = flow_solver
        self.flows = flows
        self._pending_flows: list[Flow] = []  # the next one is last

    def restore(self, affected: Sequence[Slice], outage: Outage, is_recovery: bool) -> SliceRestoration:
        """Restore the slices and flows of a failure, and then seek missing backups.

        Args:
            affected: The slices that were released, the oldest first.
            outage: What happened to the flows.
            is_recovery: Whether to seek the missing backups of all slices. Those of all flows always are.
        """
        self.flows.switched.extend(outage.switched)
        self.flows.backup_changed.extend(outage.exposed)
        slices = self.place_again(
            affected, [carried.flow for carried in outage.flows], is_recovery, may_switch=True
        )
        if self._state.has_optical and self._flow_solver is not None:
            flow_ids = {*outage.switched, *outage.exposed, *self._state.unprotected_flow_ids}
            self.seek_backups(flow_ids.difference(self.flows.rerouted))
        return slices

    def place_again(
        self,
        slices: Sequence[Slice],
        flows: Sequence[Flow],
        is_recovery: bool = False,
        may_switch: bool = False,
    ) -> SliceRestoration:
        """Place the released `slices` and `flows`. At equal priority, slices go first, and flows in order.

        `is_recovery` and `may_switch` are as for `restore_slices`.
        """
        self._pending_flows = sorted(flows, key=lambda flow: -flow.priority)[::-1]
        restoration = SliceRestoration([], {})
        if self._state.has_compute and self._slice_solver is not None:
            restoration = restore_slices(
                self._state.compute,
                self._slice_solver,
                slices,
                is_recovery,
                self._exempt_slice,
                self._reroute_flows_above,
                may_switch,
            )
        self._reroute_flows_above(-math.inf)
        for slice_id, rejection in restoration.dropped.items():
            restoration.dropped[slice_id] = self._drains.describe_rejection(rejection)
        return restoration

    def seek_backups(self, flow_ids: Iterable[str]) -> None:
        """Seek a better backup for each of these flows, which have no fully disjoint one."""
        carried = self._state.optical.flows
        listed_ids = set(self.flows.changed)
        for flow_id in sorted(flow_ids, key=lambda id: (-carried[id].flow.priority, id)):
            previous_backup = self._state.optical.flows[flow_id].backup
            with self._exempt_flow(flow_id):
                self._state.seek_backup(flow_id)
            if flow_id not in listed_ids and self._state.optical.flows[flow_id].backup != previous_backup:
                self.flows.backup_changed.append(flow_id)

    def _reroute_flows_above(self, priority: float) -> None:
        state = self._state
        while self._pending_flows and self._pending_flows[-1].priority > priority:
            flow = self._pending_flows.pop()
            assert self._flow_solver is not None
            with self._exempt_flow(flow.id):
                if route := self._flow_solver.route(state.optical, flow):
                    state.add_flow(flow, route)
                    self.flows.rerouted.append(flow.id)
                else:
                    self.flows.dropped.append(flow.id)

    def _exempt(self, drains_by_user: DrainsById, user_id: str) -> AbstractContextManager[None]:
        """Return the context of one search for a slice or flow, which may use the drains that it is on."""
        self._state.check_interrupt()
        elements = drains_by_user.get(user_id)
        return self._drains.suspend(elements) if elements else nullcontext()
