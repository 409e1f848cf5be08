"""The topology in compressed sparse row form, for kernels. Each link is two arcs, one in each direction."""

from typing import NamedTuple

import numpy as np

from slicewave.jit import IntArray
from slicewave.network.topology import Topology


class Adjacency(NamedTuple):
    """The outgoing arcs of node `n` are those in `range(first_arc[n], first_arc[n + 1])`."""

    first_arc: IntArray  # node -> index of its first arc; the last entry is the arc count
    head: IntArray  # arc -> the node that it enters
    link: IntArray  # arc -> its link


def compute_link_endpoints(topology: Topology) -> IntArray:
    """Return an array of shape (link count, 2) with the node indices of each link's source and target."""
    node_index = topology.node_index
    endpoints = [(node_index[link.source], node_index[link.target]) for link in topology.links]
    return np.array(endpoints, np.int64).reshape(-1, 2)


def build_adjacency(node_count: int, endpoints: IntArray) -> Adjacency:
    """Return the arcs of a graph, sorted by tail node, then by head node, then by link.

    Args:
        node_count: The number of nodes.
        endpoints: The two node indices of each link, as `compute_link_endpoints` returns them.
    """
    tails = endpoints.ravel()
    heads = endpoints[:, ::-1].ravel()
    order = np.lexsort((heads, tails))
    first_arc = np.searchsorted(tails[order], np.arange(node_count + 1))
    return Adjacency(first_arc, heads[order], order // 2)
