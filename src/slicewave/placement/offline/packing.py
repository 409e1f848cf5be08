"""A set of slices as flat arrays, on a substrate whose capacities may be exceeded at a penalty.

An "element" is a link or one resource of one node. Links come first, in the order of the topology. Functions,
virtual links and chains are numbered across all slices. A comment `a, b -> c` gives the indices and the value
of an array, and `first_*` arrays are the offsets of compressed sparse rows.
"""

from typing import NamedTuple

from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import passed_by_reference

# Costs are in units of the mean demand for a resource. Halving or doubling one changes little.
_FRAGMENT_SIZE = 0.4  # a residual capacity of this size counts as half usable
_INEXACT_FIT_COST = 0.05  # for leaving any residual capacity at all
_FIRST_OVERLOAD_PENALTY = 0.5  # for each overloaded element, besides the amount; it favours few overloads
_FURTHER_OVERLOAD_PENALTY = 0.3  # for adding to an overload, which would otherwise attract more


@passed_by_reference
class Packing(NamedTuple):
    """The placement of every slice. Only the active slices load the elements."""

    # The substrate, without its failed links.
    first_arc: IntArray  # node -> its first outgoing arc
    head: IntArray  # arc -> the node at its end
    link: IntArray  # arc -> its link
    latency: IntArray  # link -> latency
    endpoint_sum: IntArray  # link -> the sum of its two node indices, which gives one from the other
    residual: IntArray  # element -> residual capacity; negative if it is overloaded
    price: FloatArray  # element -> the cost of using the mean demand for its resource
    scale: FloatArray  # element -> 1 / the mean demand for its resource
    weight: FloatArray  # element -> the factor on the penalty for overloading it

    # The slices.
    is_active: BoolArray
    share_nodes: BoolArray
    first_function: IntArray
    first_virtual_link: IntArray
    first_chain: IntArray

    # The functions.
    slice_index: IntArray
    resources: IntArray  # function, resource -> demand
    allowed_row: IntArray  # function -> its row of `allowed`
    allowed: BoolArray  # row, node -> whether the node may be the host
    first_incident: IntArray
    incident_link: IntArray  # the virtual links of each function, except protected ones, which never move
    first_apart: IntArray
    apart_function: IntArray  # the functions whose zones must differ from that of each function
    apart_row: IntArray  # for each of those, its row of `zones`
    zones: IntArray  # row, node -> zone
    host: IntArray

    # The virtual links, backups included.
    source: IntArray
    target: IntArray
    bandwidth: IntArray
    max_latency: IntArray
    hops: IntArray
    path: IntArray  # virtual link, hop -> link, from the host of its source

    # The chains.
    first_chain_link: IntArray
    chain_link: IntArray  # the unprotected virtual links of each chain
    chain_budget: IntArray  # chain -> the maximum total latency of those links


@inline
def compute_element_cost(packing: Packing, element: int, amount: int) -> float:
    """Return the cost of `amount` more on `element`: the usable capacity that it takes, and any penalty.

    A residual capacity r counts as r² / (r + _FRAGMENT_SIZE) of usable capacity. That is convex, so an amount
    costs least where it fits best, and free capacity collects in pieces that another slice can use.
    """
    residual = packing.residual[element]
    scale = packing.scale[element]
    price = packing.price[element]
    before = max(residual, 0) * scale
    after = max(residual - amount, 0) * scale
    usable_fraction = 1 - _FRAGMENT_SIZE**2 / ((before + _FRAGMENT_SIZE) * (after + _FRAGMENT_SIZE))
    cost = price * (before - after) * usable_fraction
    if amount != residual and amount:
        cost += price * _INEXACT_FIT_COST
    if amount > max(residual, 0):
        excess = amount * scale - before
        fixed_penalty = _FIRST_OVERLOAD_PENALTY if residual >= 0 else _FURTHER_OVERLOAD_PENALTY
        cost += price * excess + packing.weight[element] * (excess + fixed_penalty)
    return cost


@inline
def compute_min_link_cost(packing: Packing, bandwidth: int) -> float:
    """Return the least that `bandwidth` can cost on any link, which is for an exact fit."""
    size = bandwidth * packing.scale[0]
    return packing.price[0] * size * size / (size + _FRAGMENT_SIZE)


@inline
def get_node_element(packing: Packing, node: int, resource: int) -> int:
    """Return the element for one resource of `node`."""
    return len(packing.latency) + node * packing.resources.shape[1] + resource


@inline
def adjust_element(packing: Packing, element: int, amount: int, reserves: bool) -> float:
    """Reserve or release `amount` on `element`. Return what it costs, or what it did cost."""
    if not reserves:
        packing.residual[element] += amount
    cost = compute_element_cost(packing, element, amount)
    if reserves:
        packing.residual[element] -= amount
    return cost


@inner
def adjust_function(packing: Packing, function: int, reserves: bool) -> float:
    """Reserve or release the resources of `function` on its host, and return their cost."""
    cost = 0.0
    for resource in range(packing.resources.shape[1]):
        element = get_node_element(packing, packing.host[function], resource)
        cost += adjust_element(packing, element, packing.resources[function, resource], reserves)
    return cost


@inner
def adjust_virtual_link(packing: Packing, virtual_link: int, reserves: bool) -> float:
    """Reserve or release the bandwidth of `virtual_link` on its path, and return its cost."""
    cost = 0.0
    for hop in range(packing.hops[virtual_link]):
        link = packing.path[virtual_link, hop]
        cost += adjust_element(packing, link, packing.bandwidth[virtual_link], reserves)
    return cost


@monomorphic_kernel
def set_active(packing: Packing, slice_index: int, is_active: bool) -> float:
    """Activate an inactive slice on its last placement, or deactivate an active one. Return its cost."""
    packing.is_active[slice_index] = is_active
    cost = 0.0
    for function in range(packing.first_function[slice_index], packing.first_function[slice_index + 1]):
        cost += adjust_function(packing, function, is_active)
    first_link = packing.first_virtual_link[slice_index]
    for virtual_link in range(first_link, packing.first_virtual_link[slice_index + 1]):
        cost += adjust_virtual_link(packing, virtual_link, is_active)
    return cost


@inline
def compute_virtual_link_latency(packing: Packing, virtual_link: int) -> float:
    """Return the latency of the path of `virtual_link`, as a float so that sums cannot overflow."""
    latency = 0.0
    for hop in range(packing.hops[virtual_link]):
        latency += packing.latency[packing.path[virtual_link, hop]]
    return latency


@inner
def meets_chain_budgets(packing: Packing, slice_index: int) -> bool:
    """Return whether every chain of a routed slice is within its latency budget."""
    for chain in range(packing.first_chain[slice_index], packing.first_chain[slice_index + 1]):
        latency = 0.0
        for index in range(packing.first_chain_link[chain], packing.first_chain_link[chain + 1]):
            latency += compute_virtual_link_latency(packing, packing.chain_link[index])
        if latency > packing.chain_budget[chain]:
            return False
    return True
