"""Random topologies."""

import numpy as np

from slicewave.core.errors import InputError
from slicewave.network.topology import Link, Node, Topology

_MAX_ATTEMPTS = 100  # to draw a connected graph, before the parameters count as too sparse


def generate_waxman(nodes: int, beta: float, alpha: float, seed: int = 0) -> Topology:
    """Return a connected Waxman (1988) graph in the unit square, with NetworkX's parameter names.

    Two nodes at distance d are linked with probability beta × exp(-d / (alpha × the largest distance)).

    Args:
        nodes: The number of nodes.
        beta: The link probability at distance 0.
        alpha: The distance over which the probability decays, as a fraction of the largest distance.
        seed: Seeds the positions and the links.

    Raises:
        InputError: No attempt gave a connected graph.
    """
    rng = np.random.default_rng(seed)
    for _ in range(_MAX_ATTEMPTS):
        points = rng.random(nodes) + 1j * rng.random(nodes)  # complex, so that `abs` gives a distance
        decay_distance = alpha * max(np.abs(points - point).max() for point in points)
        node_pairs = []
        for target, point in enumerate(points):
            probabilities = beta * np.exp(-np.abs(points[:target] - point) / decay_distance)
            sources = np.flatnonzero(rng.random(target) < probabilities).tolist()
            node_pairs += [(source, target) for source in sources]
        if _is_connected(nodes, node_pairs):
            return _build_topology(points.round(4).tolist(), node_pairs)
    raise InputError(
        f"none of {_MAX_ATTEMPTS} Waxman graphs was connected with alpha={alpha:g} and beta={beta:g}; "
        "raise alpha or beta"
    )


def _is_connected(node_count: int, node_pairs: list[tuple[int, int]]) -> bool:
    from scipy.sparse import coo_array  # SciPy is slow to import
    from scipy.sparse.csgraph import connected_components

    endpoints = np.array(node_pairs, np.int64).reshape(-1, 2)
    graph = coo_array((np.ones(len(endpoints)), endpoints.T), (node_count, node_count))
    component_count, _ = connected_components(graph, directed=False)
    return bool(component_count == 1)


def _build_topology(points: list[complex], node_pairs: list[tuple[int, int]]) -> Topology:
    nodes = [Node(str(index), position=(point.real, point.imag)) for index, point in enumerate(points)]
    links = [Link(str(index), str(source), str(target)) for index, (source, target) in enumerate(node_pairs)]
    return Topology(tuple(nodes), tuple(links), name=f"waxman{len(nodes)}")
