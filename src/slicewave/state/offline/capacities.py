"""The capacities that can be upgraded, as arrays: what a network has, what its slices use, and more of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from slicewave.grooming.model.network import NONE, get_slot_counts
from slicewave.jit import IntArray
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import FAILED
from slicewave.placement.requests import Request
from slicewave.quantities import UNIT, units_down
from slicewave.state.network_state import NetworkState


class CapacityKind(NamedTuple):
    """One capacity of every node, or of every link."""

    element: Literal["node", "link"]
    resource: str
    is_count: bool = False  # whether it is a number of items, and not an amount in units


BANDWIDTH = CapacityKind("link", "bandwidth")
TRANSCEIVERS = CapacityKind("node", "transceivers", is_count=True)
WAVELENGTHS = CapacityKind("link", "wavelengths", is_count=True)

Capacities = dict[CapacityKind, IntArray]
"""By kind, a value for each node or link."""


class Upgrade(NamedTuple):
    """More of one capacity of one node or link.

    Attributes:
        element: "node" or "link".
        id: Its id.
        resource: A node resource such as "cpu", or "bandwidth", "transceivers" or "wavelengths".
        capacity: What it has.
        required: What it needs.
    """

    element: Literal["node", "link"]
    id: str
    resource: str
    capacity: float
    required: float

    @property
    def increase(self) -> float:
        """How much more it needs."""
        return round(self.required - self.capacity, 6)


def get_capacities(state: NetworkState) -> Capacities:
    """Return the capacities of the transport of `state`. A node without a transceiver limit has very many."""
    compute = state.compute
    capacities = _split_by_resource(compute.resources, compute.node_capacity)
    if state.transport == "links":
        return capacities | {BANDWIDTH: compute.link_capacity}
    slot_counts = np.array(get_slot_counts(state.topology), np.int64)
    return capacities | {TRANSCEIVERS: state.optical.network.transceivers, WAVELENGTHS: slot_counts}


def measure_usage(state: NetworkState) -> Capacities:
    """Return the least capacities on which the slices and flows of `state` could stay as they are."""
    compute = state.compute
    substrate = compute.substrate
    node_usage = np.where(substrate.node_free == FAILED, 0, compute.node_capacity - substrate.node_free)
    usage = _split_by_resource(compute.resources, node_usage)
    if state.transport == "links":
        link_usage = np.where(substrate.link_free == FAILED, 0, compute.link_capacity - substrate.link_free)
        return usage | {BANDWIDTH: link_usage}
    network = state.optical.network
    spectrum = state.optical.spectrum
    fibres, slots = np.nonzero(spectrum.owner != NONE)
    slot_counts = np.zeros(len(state.topology.links), np.int64)
    np.maximum.at(slot_counts, network.link[fibres], slots + 1)
    return usage | {TRANSCEIVERS: spectrum.out_degree.astype(np.int64), WAVELENGTHS: slot_counts}


def compute_increments(state: NetworkState, requests: Sequence[Request]) -> dict[CapacityKind, int]:
    """Return, for each kind that `requests` need, enough for any one of their functions or virtual links."""
    compute = state.compute
    demands = [compute.get_demand(request) for request in requests]
    max_resources = np.concatenate([demand.resources for demand in demands]).max(axis=0).tolist()
    increments = {
        CapacityKind("node", name): amount
        for name, amount in zip(compute.resources, max_resources, strict=True)
    }
    if state.transport == "links":
        increments[BANDWIDTH] = max(int(demand.bandwidth.max(initial=0)) for demand in demands)
    else:
        increments[TRANSCEIVERS] = int(state.optical.network.has_transceiver_limits)
        increments[WAVELENGTHS] = int(state.optical.network.mode_table.modes["width"].max())
    return {kind: amount for kind, amount in increments.items() if amount}


def list_upgrades(topology: Topology, extra: Mapping[CapacityKind, IntArray]) -> list[Upgrade]:
    """Return the upgrades that add `extra` to `topology`. Each kind's are in descending order of size."""
    upgrades = []
    for kind, amounts in extra.items():
        elements = topology.nodes if kind.element == "node" else topology.links
        capacities = _list_stated_capacities(topology, kind)
        for index in np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts)].tolist():
            capacity = capacities[index]
            if capacity is None:
                continue
            amount = int(amounts[index])
            required = capacity + amount if kind.is_count else (units_down(capacity) + amount) / UNIT
            upgrades.append(Upgrade(kind.element, elements[index].id, kind.resource, capacity, required))
    return upgrades


def apply_upgrades(topology: Topology, upgrades: Iterable[Upgrade]) -> Topology:
    """Return `topology` with the `required` capacity of each of `upgrades`."""
    nodes = list(topology.nodes)
    links = list(topology.links)
    for element, element_id, resource, _, required in upgrades:
        if element == "link":
            index = topology.link_index[element_id]
            if resource == WAVELENGTHS.resource:
                links[index] = links[index]._replace(wavelengths=int(required))
            else:
                links[index] = links[index]._replace(bandwidth=required)
        else:
            index = topology.node_index[element_id]
            if resource == TRANSCEIVERS.resource:
                nodes[index] = nodes[index]._replace(transceivers=int(required))
            else:
                nodes[index] = nodes[index]._replace(resources={**nodes[index].resources, resource: required})
    return replace(topology, nodes=tuple(nodes), links=tuple(links))


def _split_by_resource(resources: Sequence[str], amounts: IntArray) -> Capacities:
    return {CapacityKind("node", name): amounts[:, column] for column, name in enumerate(resources)}


def _list_stated_capacities(topology: Topology, kind: CapacityKind) -> Sequence[float | None]:
    """Return the value of `kind` for each node or link, or None where it is unlimited."""
    if kind == BANDWIDTH:
        return [link.bandwidth for link in topology.links]
    if kind == WAVELENGTHS:
        return get_slot_counts(topology)
    if kind == TRANSCEIVERS:
        return [node.transceivers for node in topology.nodes]
    return [node.resources.get(kind.resource, 0) for node in topology.nodes]
