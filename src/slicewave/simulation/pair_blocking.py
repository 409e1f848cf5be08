"""Blocking by node pair."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

NodePair = tuple[str, str]  # the ids of a source and a target


class PairBlocking(NamedTuple):
    """The flows from one node to another.

    Attributes:
        flows: Their number.
        blocked: The number of those that were blocked.
        blocking: Their blocking probability.
    """

    flows: int
    blocked: int
    blocking: float


def count_flows_by_node_ids(
    counts_by_names: Mapping[NodePair, int], resolve_node: Callable[[str], str]
) -> Counter[NodePair]:
    """Merge the counts of pairs that a trace names differently, as by id and by display name."""
    counts = Counter[NodePair]()
    for (source, target), count in counts_by_names.items():
        counts[resolve_node(source), resolve_node(target)] += count
    return counts


def compute_pair_blocking(
    flow_counts: Mapping[NodePair, int], blocked_counts: Mapping[NodePair, int]
) -> dict[NodePair, PairBlocking]:
    """Return the blocking of each pair in `flow_counts`, the highest probability first.

    Ties go to the pair with more flows, and then to the lower ids.
    """
    by_pair = {}
    for pair, flow_count in sorted(flow_counts.items()):
        blocked_count = blocked_counts.get(pair, 0)
        by_pair[pair] = PairBlocking(flow_count, blocked_count, blocked_count / flow_count)
    return dict(sorted(by_pair.items(), key=lambda item: (-item[1].blocking, -item[1].flows)))
