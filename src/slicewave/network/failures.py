"""The sets of failed and of drained nodes and links, which the compute and optical layers share."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from slicewave.jit import BoolArray, IntArray
from slicewave.network.adjacency import compute_link_endpoints
from slicewave.network.events import Event
from slicewave.network.topology import Topology

Element = tuple[str, str]  # "node" or "link", and its id


class FailureSet:
    """The ids of the nodes and links that have failed, and of those that are drained.

    Args:
        topology: The network that the ids refer to.
        nodes: The nodes that have failed at the start.
        links: The links that have failed at the start. A failed node's links are down, but are not listed.

    Attributes:
        drains: The drained elements. They still carry what is on them, and take nothing new. A drained node's
            links are drained too, but are not listed.
    """

    def __init__(self, topology: Topology, nodes: Iterable[str] = (), links: Iterable[str] = ()) -> None:
        self.nodes = frozenset(nodes)
        self.links = frozenset(links)
        self.drains: frozenset[Element] = frozenset()
        self._topology = topology

    def apply_event(self, event: Event) -> None:
        """Add the node or link of a resolved `event` if it fails, or remove it if it recovers."""
        update = frozenset.union if event.action == "fail" else frozenset.difference
        if event.node is not None:
            self.nodes = update(self.nodes, [event.node])
        if event.link is not None:
            self.links = update(self.links, [event.link])

    def is_changed_by(self, event: Event) -> bool:
        """Return False if the resolved `event` fails what has failed, or recovers what has not."""
        has_failed = event.node in self.nodes or event.link in self.links
        return has_failed != (event.action == "fail")

    def compute_node_mask(self) -> BoolArray:
        """Return, by node index, whether the node has failed."""
        return self._flag_nodes(self.nodes)

    def compute_link_mask(self) -> BoolArray:
        """Return, by link index, whether the link or one of its end nodes has failed."""
        return self._flag_links(self.nodes, self.links)

    def compute_drain_masks(self) -> tuple[BoolArray, BoolArray]:
        """Return whether each node is drained, and whether each link or one of its end nodes is."""
        node_ids = [element_id for kind, element_id in self.drains if kind == "node"]
        link_ids = [element_id for kind, element_id in self.drains if kind == "link"]
        return self._flag_nodes(node_ids), self._flag_links(node_ids, link_ids)

    @cached_property
    def _link_endpoints(self) -> IntArray:
        return compute_link_endpoints(self._topology)

    def _flag_nodes(self, node_ids: Collection[str]) -> BoolArray:
        flags = np.zeros(len(self._topology.nodes), np.bool_)
        flags[[self._topology.node_index[node] for node in node_ids]] = True
        return flags

    def _flag_links(self, node_ids: Collection[str], link_ids: Collection[str]) -> BoolArray:
        flags = np.zeros(len(self._topology.links), np.bool_)
        flags[[self._topology.link_index[link] for link in link_ids]] = True
        if node_ids:
            flags |= self._flag_nodes(node_ids)[self._link_endpoints].any(axis=1)
        return flags
