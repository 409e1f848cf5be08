"""Conversion of a topology to the arrays of a `Substrate`."""

from collections.abc import Sequence

import numpy as np

from slicewave.core.errors import InputError
from slicewave.jit import IntArray
from slicewave.network.adjacency import build_adjacency
from slicewave.network.latency import PICOSECONDS_PER_NANOSECOND, compute_link_latency_ps
from slicewave.network.topology import Link, Topology
from slicewave.placement.model.arrays import Substrate
from slicewave.placement.model.risks import build_risks, group_links_by_srlg
from slicewave.quantities import UNIT, units_down, units_up


def require_cpu(topology: Topology) -> None:
    """Raise InputError unless every node of `topology` has the resource "cpu"."""
    for node in topology.nodes:
        if "cpu" not in node.resources:
            raise InputError(f'node "{node.id}" has no cpu; add it, or supply it as with --cpu 50:100')


def measure_links(links: Sequence[Link]) -> tuple[IntArray, list[int | None]]:
    """Return the bandwidth of each link in units, and its latency in nanoseconds or None.

    Raises:
        InputError: A link has no bandwidth.
    """
    for link in links:
        if link.bandwidth is None:
            raise InputError(
                f"link {link.source} - {link.target} has no bandwidth; add it, or supply it as with "
                "--bandwidth 50:100"
            )
    capacities = np.array([units_down(link.bandwidth or 0) for link in links], np.int64)
    return capacities, [_compute_latency_ns(link) for link in links]


def build_substrate(
    topology: Topology,
    link_ends: IntArray,
    node_capacity: IntArray,
    link_capacity: IntArray,
    latencies: list[int | None],
) -> Substrate:
    """Return the substrate of `topology` with all its capacity free.

    Args:
        topology: The network.
        link_ends: The two node indices of each link.
        node_capacity: The capacity of each node and resource, in units.
        link_capacity: The bandwidth of each link, in units.
        latencies: The latency of each link in nanoseconds, or None if it is unknown.
    """
    prices = np.array([_get_link_price(link) for link in topology.links], np.int64)
    return Substrate(
        *build_adjacency(len(topology.nodes), link_ends),
        latency=np.array([latency or 0 for latency in latencies], np.int64),
        node_free=node_capacity.copy(),
        link_free=link_capacity.copy(),
        link_price=prices,
        is_priced=bool((prices != UNIT).any()),
        min_link_price=int(prices.min()) if len(prices) else UNIT,
        median_link_price=int(np.median(prices[prices > 0])) if prices.any() else UNIT,
        min_backup_hops=1 if topology.has_parallel_links else 2,
        risks=build_risks(group_links_by_srlg(topology).values(), len(topology.links)),
    )


def _get_link_price(link: Link) -> int:
    return UNIT if link.price is None else units_up(link.price)


def _compute_latency_ns(link: Link) -> int | None:
    """Return the latency of `link` in nanoseconds (millionths of a ms), rounded up, or None if unknown."""
    latency_ps = compute_link_latency_ps(link)
    return None if latency_ps is None else -(-latency_ps // PICOSECONDS_PER_NANOSECOND)
