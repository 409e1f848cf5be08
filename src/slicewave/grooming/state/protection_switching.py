"""The effect of a failure on the optical layer: interrupted flows switch to backups, or are released."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from slicewave.core.errors import VerificationError
from slicewave.grooming.model.demands import is_dual_homed
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.state.lightpath_table import ActiveLightpath
from slicewave.grooming.state.optical_layer import CarriedFlow, OpticalLayer


class Outage(NamedTuple):
    """The immediate effect of a failure, before any rerouting. Flows are in order of id."""

    flows: tuple[CarriedFlow, ...]  # interrupted and released; the caller may route them again
    torn_down: tuple[Lightpath, ...]
    switched: tuple[str, ...] = ()  # the ids of the flows that switched to their backups
    exposed: tuple[str, ...] = ()  # the ids of the other flows that lost their backups


class ProtectionSwitchingLayer(OpticalLayer):
    """An optical layer whose flows react to failures. It does not search for new routes."""

    def apply_failures(self) -> Outage:
        """Make the spectrum agree with `failures`. Interrupted flows switch to backups, or are released.

        No drain may be applied meanwhile.
        """
        fibre_was_down = self.spectrum.down.copy()
        failed = self._mark_failed(self.failures.compute_link_mask()[self.network.link])
        failed_lightpaths = {active.lightpath for active in failed}
        interrupted = [
            carried
            for carried in self._list_flows_on(failed)
            if failed_lightpaths.intersection(carried.route)
        ]
        switch_order = sorted(interrupted, key=self._rank_for_switching)
        vacated: list[ActiveLightpath] = []
        for carried in interrupted:
            vacated += self._unload_flow(carried.flow.id)

        # The interrupted flows take the spare capacity that their backups shared. So the other backups on
        # those lightpaths are removed, and reserved again afterwards if they still fit. A 1+1 backup shares
        # nothing, so it stays unless it has failed.
        by_lightpath = self.lightpath_table.by_lightpath
        contested = [by_lightpath[lightpath] for carried in interrupted for lightpath in carried.backup]
        displaced = [
            carried
            for carried in self._list_flows_on([*failed, *contested])
            if carried.backup
            and (
                not carried.flow.service_rules.one_plus_one or failed_lightpaths.intersection(carried.backup)
            )
        ]
        for carried in displaced:
            vacated += self._unload_backup(carried.flow.id)
        # Recorded only here, so that a rollback repairs the fibres before it puts those flows back on them.
        self._undo_log.record(self._mark_failed, fibre_was_down)

        for carried in switch_order:
            with suppress(VerificationError):
                self.add(carried.flow, carried.backup, switched=True)
        released = [carried for carried in interrupted if carried.flow.id not in self._carried]
        switched_ids = [carried.flow.id for carried in interrupted if carried.flow.id in self._carried]
        for carried in displaced:
            with suppress(VerificationError):
                self.protect(carried.flow.id, carried.backup, carried.shared_risks)
        exposed_ids = [carried.flow.id for carried in displaced if not self._carried[carried.flow.id].backup]
        torn_down = self.lightpath_table.tear_down_empty(vacated)
        return Outage(tuple(released), torn_down, tuple(switched_ids), tuple(exposed_ids))

    def _rank_for_switching(self, carried: CarriedFlow) -> tuple[bool, bool, int]:
        """Return a sort key: first the flows with capacity reserved for a site failure, then by priority."""
        demand = self.get_carried_demand(carried.flow.id)
        has_lost_endpoint = is_dual_homed(demand) and self._has_failed_endpoint(demand)
        return not demand.is_one_plus_one, not has_lost_endpoint, -carried.flow.priority

    def _list_flows_on(self, lightpaths: Iterable[ActiveLightpath]) -> list[CarriedFlow]:
        """Return the flows whose working route or backup uses any of `lightpaths`, in order of id."""
        flow_ids = {flow_id for active in lightpaths for flow_id in active}
        return [self._carried[flow_id] for flow_id in sorted(flow_ids)]
