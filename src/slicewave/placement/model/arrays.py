"""The substrate, a request and a placement as arrays, and the kernels that reserve and release resources.

Nodes, links, functions and virtual links are indexed in the order of the topology and the request. A "link"
is a substrate link, and an "arc" is one direction of it. Amounts, prices and latencies are integer units,
which are millionths; a latency is in millionths of a ms. A comment `a, b -> c` gives the indices and the
value of an array.

A "draft" is a `Placement` that a solver uses as a buffer: it may be incomplete, and larger than the request.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.jit import BoolArray, IntArray, inline, inner, kernel, monomorphic_kernel
from slicewave.jit.references import passed_by_reference

FAILED = -1  # the residual capacity of a failed node or link, so that not even a zero demand fits
UNBOUNDED = 2**62  # the latency bound of a virtual link that has none, and an infinite price or latency
NONE = -1  # a missing index
UNPLACED = -1  # the host of a function that has none yet
UNROUTED = -1  # the hop count of a virtual link that has no path yet

# The values of `sign` in the `adjust_*` functions.
RESERVE = -1
RELEASE = 1


class Risks(NamedTuple):
    """Sets of links that fail together: each SRLG of several links, and then each link that is in none.

    Both directions are in compressed sparse row form. All arrays are empty if no two links share an SRLG.
    """

    first_risk: IntArray  # link -> index of its first entry in `risk`
    risk: IntArray
    first_link: IntArray  # risk -> index of its first entry in `link`
    link: IntArray


@passed_by_reference
class Substrate(NamedTuple):
    """The physical network, as an adjacency list in compressed sparse row form, with residual capacities."""

    first_arc: IntArray  # node -> index of its first outgoing arc
    head: IntArray  # arc -> the node at its end
    link: IntArray  # arc -> its link
    latency: IntArray  # link -> latency
    node_free: IntArray  # node, resource -> residual capacity, or FAILED
    link_free: IntArray  # link -> residual bandwidth, or FAILED
    link_price: IntArray  # link -> price per unit of bandwidth
    is_priced: bool  # whether any link's price differs from 1
    min_link_price: int
    median_link_price: int  # of the positive prices
    min_backup_hops: int  # of the second of two disjoint paths: 2, or 1 if there are parallel links
    risks: Risks


class Constraints(NamedTuple):
    """The constraints on several functions or virtual links. The arrays of an unused one are empty."""

    partner: IntArray  # virtual link -> its backup, or for a backup its working link, or NONE
    chain_functions: IntArray  # chain, position -> function, padded with NONE
    chain_links: IntArray  # chain, position -> the virtual link to the next function, padded with NONE
    chain_budget: IntArray  # chain -> the maximum total latency of its virtual links
    apart_members: BoolArray  # anti-affinity rule, function -> whether the rule applies to the function
    apart_zones: IntArray  # anti-affinity rule, node -> zone; the members of a rule need distinct zones


class Demand(NamedTuple):
    """A request as arrays.

    The backup of a protected link is a virtual link too. Backups follow all other virtual links, in order.

    A demand is too short-lived to be `passed_by_reference`, so a kernel that passes it on first calls
    `by_reference`.
    """

    resources: IntArray  # function, resource -> demand
    source: IntArray  # virtual link -> function
    target: IntArray  # virtual link -> function
    bandwidth: IntArray  # virtual link -> demand
    max_latency: IntArray  # virtual link -> latency bound, or UNBOUNDED
    allowed: BoolArray  # function, node -> whether it may host the function; no rows if every node may
    share_nodes: bool
    constraints: Constraints


class Placement(NamedTuple):
    """The host of each function and the path of each virtual link of a request, by index.

    A solver gets one from `PlacementState.route`, or builds one with `Placement.of`.

    Attributes:
        hosts: The node index of each function.
        hops: The number of links on the path of each virtual link.
        path: A row of link indices for each virtual link, from the host of its source. Entries beyond its
            `hops` are undefined.
    """

    hosts: IntArray
    hops: IntArray
    path: IntArray

    @staticmethod
    def of(hosts: Sequence[int], paths: Sequence[Sequence[int]]) -> "Placement":
        """Build a placement from lists. It is validated when it is committed.

        Args:
            hosts: The node index of each function.
            paths: The link indices of each virtual link's path, from the host of its source. The backup
                paths of the protected links follow, in the same order.

        Returns:
            The placement.
        """
        hops = list(map(len, paths))
        padding = [0] * max(hops, default=0)
        entries: list[int] = []
        for links in paths:
            entries.extend(links)
            entries.extend(padding[len(links) :])
        path = np.array(entries, np.int64).reshape(len(hops), len(padding))
        return Placement(np.array(hosts, np.int64), np.array(hops, np.int64), path)

    @staticmethod
    def allocate_draft(function_count: int, virtual_link_count: int, node_count: int) -> "Placement":
        """Return a buffer for any placement of a request up to this size, on `node_count` nodes."""
        return Placement(
            hosts=np.zeros(function_count, np.int64),
            hops=np.zeros(virtual_link_count, np.int64),
            path=np.empty((virtual_link_count, node_count), np.int64),
        )

    def copy_trimmed(self, demand: Demand) -> "Placement":
        """Return a copy of this complete draft, with its arrays trimmed to the size of `demand`."""
        virtual_link_count = len(demand.bandwidth)
        hosts = self.hosts[: len(demand.resources)].copy()
        hops = self.hops[:virtual_link_count].copy()
        max_hops = max(hops.tolist(), default=0)
        return Placement(hosts, hops, self.path[:virtual_link_count, :max_hops].copy())

    def to_kernel_layout(self) -> "Placement | None":
        """Return this placement with contiguous int64 arrays, or None if one has the wrong dimensions."""
        hosts, hops, path = (np.ascontiguousarray(array, np.int64) for array in self)
        return Placement(hosts, hops, path) if (hosts.ndim, hops.ndim, path.ndim) == (1, 1, 2) else None

    def list_paths(self) -> list[list[int]]:
        """Return the link indices of each virtual link's path."""
        return [row[:hops] for row, hops in zip(self.path.tolist(), self.hops.tolist(), strict=True)]


@inline
def is_allowed(demand: Demand, function: int, node: int) -> bool:
    """Return whether `node` is among the allowed hosts of `function`."""
    return len(demand.allowed) == 0 or demand.allowed[function, node]


@inline
def has_residual_resources(substrate: Substrate, demand: Demand, function: int, node: int) -> bool:
    """Return whether `node` has enough residual capacity of every resource for `function`."""
    fits = True
    for resource in range(demand.resources.shape[1]):
        fits &= substrate.node_free[node, resource] >= demand.resources[function, resource]
    return fits


@inline
def can_host(substrate: Substrate, demand: Demand, hosts: IntArray, function: int, node: int) -> bool:
    """Return whether `function` may be placed on `node`, next to the functions already placed on `hosts`.

    The resources of those functions must be reserved in `substrate`.
    """
    function_count = len(demand.resources)
    fits = is_allowed(demand, function, node) and has_residual_resources(substrate, demand, function, node)
    if fits and not demand.share_nodes:
        for other in range(function_count):
            fits &= hosts[other] != node
    members = demand.constraints.apart_members
    zones = demand.constraints.apart_zones
    for rule in range(len(members)):
        if members[rule, function]:
            for other in range(function_count):
                if members[rule, other] and hosts[other] != UNPLACED:
                    fits &= zones[rule, hosts[other]] != zones[rule, node]
    return fits


@inline
def sum_incident_demand(demand: Demand, function: int) -> float:
    """Return the total bandwidth of the virtual links incident to `function`."""
    total = 0.0
    for virtual_link in range(len(demand.bandwidth)):
        if demand.source[virtual_link] == function or demand.target[virtual_link] == function:
            total += demand.bandwidth[virtual_link]
    return total


@inline
def sum_residual_bandwidth(substrate: Substrate, node: int) -> float:
    """Return the total residual bandwidth of the links incident to `node`."""
    total = 0.0
    for arc in range(substrate.first_arc[node], substrate.first_arc[node + 1]):
        total += max(substrate.link_free[substrate.link[arc]], 0)
    return total


@inline
def get_partner(demand: Demand, virtual_link: int) -> int:
    """Return the backup of a protected link, the working link of a backup, or NONE."""
    return demand.constraints.partner[virtual_link] if len(demand.constraints.partner) else NONE


@inline
def is_backup(demand: Demand, virtual_link: int) -> bool:
    """Return whether `virtual_link` is the backup of a protected link."""
    return 0 <= get_partner(demand, virtual_link) < virtual_link


@inline
def compute_path_price(substrate: Substrate, placement: Placement, virtual_link: int) -> int:
    """Return the total price of the links on the path of `virtual_link`; 0 if it is unrouted."""
    if not substrate.is_priced:
        return max(placement.hops[virtual_link], 0) * substrate.min_link_price
    price = 0
    for hop in range(placement.hops[virtual_link]):
        price += substrate.link_price[placement.path[virtual_link, hop]]
    return price


@inline
def compute_path_latency(substrate: Substrate, placement: Placement, virtual_link: int) -> int:
    """Return the latency of the path of `virtual_link`. It saturates, so that sums cannot overflow."""
    latency = 0
    for hop in range(placement.hops[virtual_link]):
        latency = min(latency + substrate.latency[placement.path[virtual_link, hop]], UNBOUNDED // 2)
    return latency


@inline
def adjust_node_residuals(substrate: Substrate, demand: Demand, function: int, node: int, sign: int) -> None:
    """Reserve or release the resources of `function` on `node`. `sign` is RESERVE or RELEASE."""
    for resource in range(demand.resources.shape[1]):
        substrate.node_free[node, resource] += sign * demand.resources[function, resource]


@inline
def adjust_path_residuals(
    substrate: Substrate, demand: Demand, placement: Placement, virtual_link: int, sign: int
) -> None:
    """Reserve or release the bandwidth of `virtual_link` on its path. `sign` is RESERVE or RELEASE."""
    for hop in range(placement.hops[virtual_link]):
        substrate.link_free[placement.path[virtual_link, hop]] += sign * demand.bandwidth[virtual_link]


@inner
def adjust_residuals(substrate: Substrate, demand: Demand, placement: Placement, sign: int) -> None:
    """Reserve or release all resources of a complete or partial placement. `sign` is RESERVE or RELEASE."""
    for function in range(len(demand.resources)):
        if placement.hosts[function] != UNPLACED:
            adjust_node_residuals(substrate, demand, function, placement.hosts[function], sign)
    for virtual_link in range(len(demand.bandwidth)):
        adjust_path_residuals(substrate, demand, placement, virtual_link, sign)


@inline
def clear_draft(demand: Demand, draft: Placement) -> None:
    """Mark every function as unplaced and every virtual link as unrouted. No resources are released."""
    draft.hosts[: len(demand.resources)] = UNPLACED
    draft.hops[: len(demand.bandwidth)] = UNROUTED


@inline
def copy_array(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy `len(target)` entries. Numba's `target[:] = source` may allocate, which kernels cannot do."""
    for index in range(len(target)):
        target[index] = source[index]


@inline
def set_path(draft: Placement, virtual_link: int, links: IntArray) -> None:
    """Make `links` the path of `virtual_link`. No bandwidth is reserved."""
    draft.hops[virtual_link] = len(links)
    copy_array(links, draft.path[virtual_link, : len(links)])


@inner
def copy_placement(demand: Demand, source: Placement, target: Placement) -> None:
    """Copy the hosts and paths of `demand` from `source` into the buffer `target`."""
    copy_array(source.hosts, target.hosts[: len(demand.resources)])
    for virtual_link in range(len(demand.bandwidth)):
        target.hops[virtual_link] = source.hops[virtual_link]
        for hop in range(source.hops[virtual_link]):
            target.path[virtual_link, hop] = source.path[virtual_link, hop]


@inline
def compute_link_cost(demand: Demand, placement: Placement) -> float:
    """Return the sum of bandwidth × hops. Without prices, a solver can change no other part of the cost."""
    total = 0.0
    for virtual_link in range(len(demand.bandwidth)):
        total += float(demand.bandwidth[virtual_link]) * placement.hops[virtual_link]
    return total


@kernel
def compute_r2c(demand: Demand, link_cost: float) -> float:
    """Return the revenue-to-cost ratio, ignoring prices, for a `link_cost` from `compute_link_cost`.

    It is 0 if `link_cost` is infinite, and 1 if the total cost is 0.
    """
    total_resources = 0.0
    for amount in demand.resources.flat:
        total_resources += amount
    total_bandwidth = 0.0
    for amount in demand.bandwidth:
        total_bandwidth += amount
    cost = total_resources + link_cost
    return (total_resources + total_bandwidth) / cost if cost else 1.0


@monomorphic_kernel
def reserve_resources(substrate: Substrate, demand: Demand, placement: Placement) -> bool:
    """Reserve `placement`. Return False, and change nothing, if it is malformed or does not fit."""
    if not _has_valid_indices(substrate, demand, placement):
        return False
    fits = True
    for function in range(len(demand.resources)):
        fits &= has_residual_resources(substrate, demand, function, placement.hosts[function])
        adjust_node_residuals(substrate, demand, function, placement.hosts[function], RESERVE)
    for virtual_link in range(len(demand.bandwidth)):
        adjust_path_residuals(substrate, demand, placement, virtual_link, RESERVE)
        for hop in range(placement.hops[virtual_link]):
            fits &= substrate.link_free[placement.path[virtual_link, hop]] >= 0
    if not fits:
        adjust_residuals(substrate, demand, placement, RELEASE)
    return fits


@inline
def _has_valid_indices(substrate: Substrate, demand: Demand, placement: Placement) -> bool:
    """Return whether `placement` has the size of `demand`, and all of its indices are in range."""
    if len(placement.hosts) != len(demand.resources):
        return False
    if not len(placement.hops) == len(placement.path) == len(demand.bandwidth):
        return False
    for node in placement.hosts:
        if not 0 <= node < len(substrate.node_free):
            return False
    for virtual_link in range(len(demand.bandwidth)):
        if not 0 <= placement.hops[virtual_link] <= placement.path.shape[1]:
            return False
        for hop in range(placement.hops[virtual_link]):
            if not 0 <= placement.path[virtual_link, hop] < len(substrate.link_free):
                return False
    return True


@monomorphic_kernel
def release_resources(substrate: Substrate, demand: Demand, placement: Placement) -> None:
    """Release the resources of `placement`."""
    adjust_residuals(substrate, demand, placement, RELEASE)


@monomorphic_kernel
def compute_utilisation(substrate: Substrate, empty: Substrate) -> tuple[float, float]:
    """Return the fractions of the CPU and of the bandwidth of `empty` that are reserved or failed."""
    cpu_utilisation = _compute_used_fraction(substrate.node_free[:, 0], empty.node_free[:, 0])
    return cpu_utilisation, _compute_used_fraction(substrate.link_free, empty.link_free)


@inline
def _compute_used_fraction(residual: IntArray, capacity: IntArray) -> float:
    used = 0.0
    total = 0.0
    for index in range(len(residual)):
        total += capacity[index]
        used += capacity[index] - max(residual[index], 0)
    return used / max(total, 1)
