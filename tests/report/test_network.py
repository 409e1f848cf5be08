from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from slicewave.core.text_format import get_display_width, truncate_names
from slicewave.network.drawing import compute_drawing, sample_curves
from slicewave.report.network import NetworkMap


def test_no_link_hides_another_on_bteurope():
    curves = sample_curves(compute_drawing(sw.read_topology("topozoo/BtEurope")).curves, 60)
    for curve, other_curve in combinations(curves, 2):
        is_near = np.linalg.norm(curve[:, None] - other_curve, axis=2) < 0.006  # about a line's width
        assert max(is_near.any(axis=0).mean(), is_near.any(axis=1).mean()) < 0.5


def test_all_75_sites_are_labelled():
    graph = nx.random_geometric_graph(75, 0.15, seed=0)
    topology = sw.Topology.from_networkx(nx.relabel_nodes(graph, lambda node: f"Springfield {node}"))
    assert len({label.text for label in NetworkMap(topology).labels}) == 75


@pytest.mark.parametrize("name", ["sndlib/brain", "topozoo/TataNld"])
def test_label_on_phone_is_nearest_to_its_own_node(name):
    phone_map = NetworkMap(sw.read_topology(name)).narrow
    assert len(phone_map.labels) >= 40
    for label in phone_map.labels:
        offsets = abs(phone_map.points - (label.x, label.y)) - (label.width / 2, 3.5)
        gaps = np.linalg.norm(np.maximum(offsets, 0), axis=1)
        if label.leader_end:
            assert np.delete(gaps, label.node).min() > 4, label.text
        else:
            assert gaps.argmin() == label.node, label.text


@pytest.mark.parametrize("seed", range(5))
def test_truncated_names_stay_distinct(seed):
    rng = np.random.default_rng(seed)
    names = {"".join(rng.choice(list("a東"), rng.integers(1, 60), p=[0.95, 0.05])) for _ in range(200)}
    short_names = truncate_names(names, 18)
    assert len(set(short_names)) == len(names)
    assert max(map(get_display_width, short_names)) <= 18 + len(" #200")


def test_truncation_keeps_combining_marks_with_their_letters():
    assert truncate_names(["กรุงเทพมหานคร ศูนย์ข้อมูลหลัก"], 18) == ["กรุงเทพมหานค…อมูลหลัก"]
    assert truncate_names(["e\u0301" * 9], 6) == ["e\u0301" * 3 + "…" + "e\u0301" * 2]


def test_duplicate_labels_and_parallel_links_get_distinct_names():
    nodes = sw.Node("1", label="London"), sw.Node("2", label="London"), sw.Node("3", label="Paris")
    topology = sw.Topology(nodes, (sw.Link("a", "1", "3"), sw.Link("b", "3", "1"), sw.Link("c", "2", "3")))
    names = ["London (1) - Paris (a)", "Paris - London (1) (b)", "London (2) - Paris"]
    assert [topology.get_link_name(id) for id in "abc"] == names
