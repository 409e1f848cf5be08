"""Resource limits on a route, and label dominance under those limits."""

from typing import NamedTuple

from slicewave.graph import bitset
from slicewave.grooming.model.feasibility import can_regenerate, has_lower_impairment
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.search.labels import CROSS, RECEIVE, START, Label, SearchWorkspace
from slicewave.jit import inline, inner

# Flags of the limits that a search relaxes until a route violates them.
LATENCY = 1
DETOUR = 2
IMPAIRMENTS = 4
SLOTS = 8
# No two new lightpaths of the route may use the same link. This is not a rule of the model: it is the
# fallback when two of them need the same slots.
RETRACING = 16


class ResourceLimits(NamedTuple):
    """The limits that one search enforces."""

    chain: int  # the maximum number of lightpaths
    delay: int  # UNLIMITED while it is relaxed
    distance: int  # UNLIMITED while it is relaxed
    impairments: bool
    slots: bool
    retracing: bool
    is_exact: bool  # whether a more expensive label is kept for having less delay or distance


@inline
def build_resource_limits(
    network: OpticalNetwork, max_delay: int, max_distance: int, enforced: int, is_exact: bool
) -> ResourceLimits:
    """Return the limits of a search that relaxes every limit whose flag is not in `enforced`."""
    return ResourceLimits(
        network.max_chain,
        max_delay if enforced & LATENCY else UNLIMITED,
        max_distance if enforced & DETOUR else UNLIMITED,
        enforced & IMPAIRMENTS != 0,
        enforced & SLOTS != 0,
        enforced & RETRACING != 0,
        is_exact,
    )


@inline
def uses_fewer_resources(limits: ResourceLimits, chain: int, delay: int, distance: int, other: Label) -> bool:
    """Return whether `chain`, `delay` or `distance` is limited and is less than that of `other`."""
    return (
        (chain < other.chain and limits.chain != UNLIMITED)
        or (delay < other.delay and limits.delay != UNLIMITED and limits.is_exact)
        or (distance < other.distance and limits.distance != UNLIMITED and limits.is_exact)
    )


@inline
def can_transmit(network: OpticalNetwork, spectrum: Spectrum, label: Label) -> bool:
    """Return False if the router `label` terminates a new lightpath on its node's last free transceiver."""
    return label.kind != RECEIVE or can_regenerate(network, spectrum, label.node)


@inline
def is_router_label_nondominated(
    network: OpticalNetwork, spectrum: Spectrum, search: SearchWorkspace, label: Label, limits: ResourceLimits
) -> bool:
    """Return whether no settled router label at the node of `label` dominates it."""
    other_index = search.last_router_label[label.node]
    while other_index != NONE:
        other = search.labels[other_index]
        search.status[0].work += 3
        if not uses_fewer_resources(limits, label.chain, label.delay, label.distance, other):
            if can_transmit(network, spectrum, other) or not can_transmit(network, spectrum, label):
                return False
            if _revisits_router(search, label):
                return False
        other_index = other.previous
    return True


@inline
def is_optical_label_nondominated(
    network: OpticalNetwork, search: SearchWorkspace, index: int, limits: ResourceLimits
) -> bool:
    """Remove from label `index` the slots on which a settled label dominates it; return whether any remain.

    This also keeps lightpaths loop-free: at a node that a lightpath has passed, its own ancestor dominates.
    """
    label = search.labels[index]
    has_resource_limit = (
        limits.impairments or 1 < limits.chain < UNLIMITED or min(limits.delay, limits.distance) < UNLIMITED
    )
    if limits.slots and not has_resource_limit:
        return bitset.difference_update(search.slots[index], search.settled_slots[label.node, label.mode])
    other_index = search.last_optical_label[label.node, label.mode]
    while other_index != NONE:
        other = search.labels[other_index]
        search.status[0].work += 3
        is_less_impaired = limits.impairments and has_lower_impairment(
            network, label.mode, search.impairments[index], search.impairments[other_index]
        )
        has_advantage = is_less_impaired or uses_fewer_resources(
            limits, label.chain, label.delay, label.distance, other
        )
        if not has_advantage:
            if not limits.slots:
                return False
            if not bitset.difference_update(search.slots[index], search.slots[other_index]):
                return False
        other_index = other.previous
    return True


@inline
def settle_optical_label(search: SearchWorkspace, index: int, limits: ResourceLimits) -> None:
    """Add label `index` to the linked list of settled optical labels at its node and in its mode."""
    label = search.labels[index]
    label.previous = search.last_optical_label[label.node, label.mode]
    search.last_optical_label[label.node, label.mode] = index
    if limits.slots:
        bitset.union_update(search.settled_slots[label.node, label.mode], search.slots[index])


@inner
def has_crossed(network: OpticalNetwork, search: SearchWorkspace, label: Label, fibre: int) -> bool:
    """Return whether a new lightpath of the partial route `label` occupies slots on `fibre`."""
    while label.kind != START:
        if label.kind == CROSS and (
            label.via == fibre or (network.directions == 2 and label.via == network.opposite[fibre])
        ):
            return True
        label = search.labels[label.parent]
    return False


@inner
def _revisits_router(search: SearchWorkspace, label: Label) -> bool:
    """Return whether an ancestor of the router `label` is a router label at the same node."""
    ancestor = label
    while ancestor.kind != START:
        ancestor = search.labels[ancestor.parent]
        if ancestor.kind <= RECEIVE and ancestor.node == label.node:
            return True
    return False
