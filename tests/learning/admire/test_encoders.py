from math import exp

import jax
import numpy as np
import pytest

from slicewave.learning.admire.encoders import Attention, Convolution

PATH_GRAPH = ((1,), (0, 2), (1,))


def apply_layer(layer, nodes):
    return np.asarray(jax.jit(type(layer).__call__)(layer, np.array(nodes, np.float32)))


def make_attention(receiver_weights, sender_weights, attention, neighbours=PATH_GRAPH):
    arrays = [np.array(array, np.float32) for array in (receiver_weights, sender_weights, attention)]
    return Attention(*arrays, np.zeros(len(attention), np.float32), neighbours)


def test_attention_matches_worked_example():
    """A path of nodes with features 1, 2 and 3, and two heads of one unit.

    Head 1 has W_own = 1, W_other = -1 and a = 1, so it scores LeakyReLU(h_i - h_j) and sends -h_j.
    Head 2 has W_own = 0, W_other = 3 and a = 0, so it takes the unweighted mean of 3 h_j.
    """
    first_head = [
        -(1 + 2 * exp(-0.2)) / (1 + exp(-0.2)),
        -(1 * exp(1) + 2 + 3 * exp(-0.2)) / (exp(1) + 1 + exp(-0.2)),
        -(2 * exp(1) + 3) / (exp(1) + 1),
    ]
    second_head = [4.5, 6, 7.5]
    output = apply_layer(make_attention([[1, 0]], [[-1, 3]], [[1, 0]]), [[1], [2], [3]])
    assert output[:, 0] == pytest.approx((np.array(first_head) + second_head) / 2, rel=1e-5)


def test_attention_ranking_depends_on_receiving_node():
    """The score is -40 |h_i - h_j|, beyond the range of exp. A GATv1 layer has one ranking for all nodes."""
    layer = make_attention([[1, -1]], [[-1, 1]], [[-50], [-50]], ((1, 2), (0, 2), (0, 1)))
    assert apply_layer(layer, [[1], [5], [9]])[:, 1] == pytest.approx([1, 5, 9])


def test_attention_matches_loop_implementation_of_paper():
    rng = np.random.default_rng(0)
    neighbours = ((1, 2, 3), (0,), (0, 3), (0, 2), ())
    layer = Attention.create_random(rng, neighbours, 5, 4, 3)
    nodes = rng.normal(size=(5, 5))
    expected = np.zeros((5, 4))
    for head in range(3):
        columns = slice(4 * head, 4 * head + 4)
        for node, adjacent_nodes in enumerate(neighbours):
            messages = nodes[[node, *adjacent_nodes]] @ layer.other[:, columns]
            edge_features = nodes[node] @ layer.own[:, columns] + messages
            weights = np.exp(np.maximum(edge_features, 0.2 * edge_features) @ layer.attention[:, head])
            expected[node] += weights @ messages / weights.sum() / 3
    assert apply_layer(layer, nodes) == pytest.approx(np.maximum(expected, 0), abs=1e-4)


def test_convolution_slides_over_node_list():
    layer = Convolution((np.array([[1], [10], [100], [0.5]], np.float32),))
    assert apply_layer(layer, [[1], [2], [3], [4]])[:, 0].tolist() == [210.5, 321.5, 432.5, 43.5]
