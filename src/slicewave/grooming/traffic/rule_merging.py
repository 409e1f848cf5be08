"""Combining the service rules that an existing plan and several days of traffic give one flow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.grooming.flows import Flows
from slicewave.grooming.problem import Splits
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ServiceRules


def collect_service_rules(flows: Flows, splits: Splits) -> dict[str, ServiceRules]:
    """Return the rules of a plan's flows that have any, by id. A split flow has those of its parts.

    Args:
        flows: The plan's flows, after splitting.
        splits: The parts of each split flow.
    """
    rules_by_id = {
        flow_id: rules
        for flow_id, rules in zip(flows.ids, flows.service_rules or (), strict=False)
        if rules is not NO_SERVICE_RULES
    }
    for flow_id, parts in splits.items():
        if part_rules := rules_by_id.get(next(iter(parts), "")):
            rules_by_id[flow_id] = part_rules
    return rules_by_id


def inherit_service_rules(flows: Flows, existing_rules: Mapping[str, ServiceRules]) -> Flows:
    """Return `flows` with the existing plan's value of each rule for which the table has no column.

    Args:
        flows: A table whose `protected` is final. An unprotected flow inherits no rule for a backup.
        existing_rules: The result of `collect_service_rules` for the existing plan.
    """
    if not existing_rules:
        return flows
    unstated_fields = flows.unstated_rules if flows.service_rules else ServiceRules._fields
    all_rules = []
    changed_count = 0
    for row, flow_id in enumerate(flows.ids):
        existing = existing_rules.get(flow_id, NO_SERVICE_RULES)
        if not flows.is_protected(row):
            existing = existing.remove_protection()
        stated = flows.get_service_rules(row)
        rules = stated._replace(**{field: getattr(existing, field) for field in unstated_fields})
        changed_count += rules._replace(part_of=stated.part_of) != stated
        all_rules.append(rules)
    notes = flows.notes
    if changed_count:
        notes += (
            f"the service rules of {format_count(changed_count, 'flow')} are those of the earlier plan; to "
            "remove a rule, give its column with an empty cell",
        )
    return replace(flows, service_rules=tuple(all_rules), notes=notes)


def merge_service_rules(first: ServiceRules, second: ServiceRules) -> ServiceRules:
    """Return the rules that satisfy both `first` and `second`, which two days give one flow.

    Raises:
        InputError: They name different groups, services or backup endpoints.
    """
    values: dict[str, Any] = {"avoid": tuple(dict.fromkeys(first.avoid + second.avoid))}
    for field, first_value, second_value in zip(ServiceRules._fields, first, second, strict=True):
        if field in values:
            continue
        if first_value and second_value and first_value != second_value:
            raise InputError(
                f'{field} is "{second_value}", but an earlier file gives the flow "{first_value}"; make the '
                "two agree"
            )
        values[field] = first_value or second_value
    return ServiceRules(**values)
