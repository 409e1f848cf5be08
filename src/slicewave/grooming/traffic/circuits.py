"""Recognising the circuits of a `disjoint_group` that a table lists as one row for each direction."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from slicewave.core.text_format import format_count
from slicewave.grooming.flows import Flows
from slicewave.grooming.model.demands import resolve_endpoints
from slicewave.network.topology import Topology

_Endpoints = tuple[int, int]


def join_circuit_directions(topology: Topology, flows: Flows) -> Flows:
    """Return `flows` with one `part_of` for the two rows of each circuit in a `disjoint_group`.

    Opposite rows are paired in table order, and only in a group that then consists of two or more
    bidirectional services. In any other group, opposite rows may well be meant to be disjoint.

    Args:
        topology: The network whose nodes the flows name.
        flows: The flows, after mirroring and before splitting.
    """
    rows_by_group: defaultdict[str, list[int]] = defaultdict(list)
    for row, rules in enumerate(flows.service_rules or ()):
        if rules.disjoint_group is not None:
            rows_by_group[rules.disjoint_group].append(row)
    if not rows_by_group:
        return flows
    sources, targets = resolve_endpoints(topology, flows)
    endpoints = list(zip(sources.tolist(), targets.tolist(), strict=True))
    pairs = [pair for rows in rows_by_group.values() for pair in _pair_rows(flows, rows, endpoints)]
    if not pairs:
        return flows
    all_rules = list(flows.service_rules or ())
    for pair in pairs:
        for row in pair:
            all_rules[row] = all_rules[row]._replace(part_of=flows.get_service_id(pair[0]))
    forward_id, reverse_id = (flows.ids[row] for row in pairs[0])
    note = (
        f"read {format_count(len(pairs), 'pair')} of opposite flows in a disjoint_group as one circuit each, "
        f'such as "{forward_id}" and "{reverse_id}"; give a part_of column to group the rows differently'
    )
    return replace(flows, service_rules=tuple(all_rules), notes=(*flows.notes, note))


def _pair_rows(flows: Flows, rows: Sequence[int], endpoints: Sequence[_Endpoints]) -> list[tuple[int, int]]:
    """Return the forward and reverse row of each two-row circuit among `rows`, which are one group."""
    rows_by_service: defaultdict[str, list[int]] = defaultdict(list)
    for row in rows:
        rows_by_service[flows.get_service_id(row)].append(row)
    unpaired_rows: defaultdict[_Endpoints, deque[int]] = defaultdict(deque)
    pairs = []
    for row, *other_rows in rows_by_service.values():
        source, target = endpoints[row]
        if any(endpoints[other_row] == (target, source) for other_row in other_rows):
            continue
        if other_rows or flows.get_service_rules(row).part_of is not None:
            return []  # a service that is stated to be unidirectional
        if opposite_rows := unpaired_rows[target, source]:
            pairs.append((opposite_rows.popleft(), row))
        else:
            unpaired_rows[source, target].append(row)
    service_count = len(rows_by_service) - len(pairs)
    return pairs if service_count > 1 and not any(unpaired_rows.values()) else []
