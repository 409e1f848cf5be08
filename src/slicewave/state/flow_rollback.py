"""The rollback of an operation that moves many flows, by its net change instead of step by step."""

from collections.abc import Mapping

from slicewave.grooming.state import GroomingState
from slicewave.grooming.state.optical_layer import CarriedFlow
from slicewave.state.drain_set import DrainSet


def revert_flows(optical: GroomingState, drains: DrainSet, previous: Mapping[str, CarriedFlow]) -> None:
    """Make the optical layer carry exactly the flows `previous`, on their routes and backups.

    Args:
        optical: The optical layer. Its failure set must be the one that `previous` were valid under.
        drains: Its drained elements.
        previous: A copy of `optical.flows` from before the operation.
    """
    flows = optical.flows
    with drains.suspend(optical.failures.drains):
        for flow_id, carried in list(flows.items()):
            original = previous.get(flow_id)
            if original is carried:
                continue
            if original is None or not _has_same_working_route(original, carried):
                optical.release(flow_id)
            elif carried.backup and carried.backup != original.backup:
                optical.release_backup(flow_id)
        optical.apply_failures()  # it interrupts no flow, and only marks the fibres
        for flow_id, original in previous.items():
            if flow_id not in flows:
                optical.add(original.flow, original.route, original.switched)
            if original.backup and not flows[flow_id].backup:
                optical.protect(flow_id, original.backup, original.shared_risks)


def _has_same_working_route(first: CarriedFlow, second: CarriedFlow) -> bool:
    """Return whether both have one route in one direction. A resize gives a slice's link other rates."""
    return first.route == second.route and first.switched == second.switched and first.flow == second.flow
