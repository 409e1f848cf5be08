"""Node positions for drawing."""

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from slicewave import Link, Node, Topology
from slicewave.network.layout import compute_positions


def build_topology(positions, pairs):
    nodes = tuple(Node(str(index), position=position) for index, position in enumerate(positions))
    links = tuple(Link(f"{source}-{target}", str(source), str(target)) for source, target in pairs)
    return Topology(nodes, links)


def test_coordinates_are_preserved():
    positions = [(2.35, 48.85), (-0.12, 51.5), (13.4, 52.5)]
    assert compute_positions(build_topology(positions, [(0, 1)])).tolist() == [
        list(position) for position in positions
    ]


def test_node_without_coordinates_is_between_its_neighbours():
    points = compute_positions(build_topology([(0, 0), None, (100, 40)], [(0, 1), (1, 2)]))
    assert points[1] == pytest.approx([50, 20], abs=4)


def test_ring_layout_is_circular():
    points = compute_positions(Topology.from_networkx(nx.cycle_graph(12)))
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    assert radii.max() / radii.min() < 1.02


def test_large_grid_layout_preserves_distances():
    grid = nx.grid_2d_graph(30, 30)
    points = compute_positions(Topology.from_networkx(nx.convert_node_labels_to_integers(grid)))
    assert np.corrcoef(pdist(points), pdist(np.array(grid.nodes)))[0, 1] > 0.95


@pytest.mark.parametrize("seed", range(40))
def test_positions_are_distinct_finite_and_deterministic(seed):
    rng = np.random.default_rng(seed)
    node_count = int(rng.choice([1, 2, 3, 9, 30, 300]))
    positioned_fraction = rng.choice([0, 0.1, 0.6, 1])
    positions = [
        tuple(rng.integers(3, size=2)) if rng.random() < positioned_fraction else None
        for _ in range(node_count)
    ]
    topology = build_topology(
        positions, nx.gnm_random_graph(node_count, int(rng.integers(2 * node_count)), seed).edges
    )
    points = compute_positions(topology)
    assert np.isfinite(points).all()
    assert len(np.unique(points, axis=0)) == node_count
    assert np.array_equal(points, compute_positions(topology))
