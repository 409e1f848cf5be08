"""The checks that a plan accounts for each flow exactly once, and refers only to its own lightpaths."""

from collections import Counter

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Plan


def check_completeness(flows: Flows, plan: Plan) -> None:
    """Check the structure of a plan, without regard to the network.

    Args:
        flows: The traffic that the plan is for.
        plan: The plan to check.

    Raises:
        VerificationError: A flow, backup or lightpath is missing, surplus or listed inconsistently.
    """
    _check_flow_outcomes(flows, plan)
    _check_backup_entries(plan)
    _check_chain_indices(plan)


def _check_flow_outcomes(flows: Flows, plan: Plan) -> None:
    """Check that each flow is either routed or blocked, and that a protected one has a backup or a reason."""
    unmatched_entries = Counter([*plan.chains, *plan.blocked])
    for index, flow_id in enumerate(flows.ids):
        if unmatched_entries.pop(flow_id, 0) != 1:
            raise VerificationError(f'flow "{flow_id}" must be either carried or blocked')
        if flows.is_protected(index) and flow_id in plan.chains:
            has_backup = bool(plan.backups.get(flow_id))
            has_reason = flow_id in plan.unprotected
            if has_backup == has_reason:
                raise VerificationError(
                    f'flow "{flow_id}" is protected, so it must have a backup or a reason in unprotected, '
                    "but not both"
                )
    if unmatched_entries:
        flow_id = next(iter(unmatched_entries))
        raise VerificationError(f'flow "{flow_id}" is in the plan but not in the traffic')


def _check_backup_entries(plan: Plan) -> None:
    """Check that only routed flows have backups, and that each partial backup is declared as such."""
    unrouted_ids = (plan.backup_chains.keys() | plan.unprotected.keys()) - plan.chains.keys()
    if unrouted_ids:
        raise VerificationError(f'flow "{min(unrouted_ids)}" is not carried, so it cannot have a backup')
    for flow_id, partial_backup in plan.partial_backups.items():
        if flow_id in plan.backups or flow_id not in plan.unprotected:
            raise VerificationError(
                f'flow "{flow_id}" has a partial backup, so it must be listed as unprotected, with no other '
                "backup"
            )
        if not (partial_backup.chain and partial_backup.shared_risks):
            raise VerificationError(
                f'flow "{flow_id}": a partial backup needs both lightpaths and shared_risks'
            )


def _check_chain_indices(plan: Plan) -> None:
    """Check that every index in a working or backup chain is that of a lightpath."""
    lightpath_count = len(plan.lightpaths)
    for flow_id, chain in (*plan.chains.items(), *plan.backup_chains.items()):
        for index in chain:
            if not 0 <= index < lightpath_count:
                raise VerificationError(
                    f'flow "{flow_id}": route has a gap at index {index}, where a lightpath does not exist'
                )
