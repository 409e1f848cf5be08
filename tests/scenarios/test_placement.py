import networkx as nx
import pytest

import slicewave as sw
from slicewave.api.placement import placement_problem


def test_bteurope_matches_paper_topology():
    graph = placement_problem("bteurope").topology.to_networkx()
    assert (len(graph), len(graph.edges)) == (24, 37)
    assert (list(graph["11"]), list(graph["12"])) == (["17"], ["16"])
    assert all(50 <= cpu <= 100 for _, cpu in graph.nodes(data="cpu"))


def test_wx100_has_as_many_links_as_networkx_waxman_graphs():
    link_count = sum(len(placement_problem("wx100", seed=seed).topology.links) for seed in range(8))
    expected_count = sum(len(nx.waxman_graph(100, 0.5, 0.2, seed=seed).edges) for seed in range(8))
    assert link_count == pytest.approx(expected_count, rel=0.08)


def test_5g_keeps_urllc_at_the_edge_and_reports_each_class():
    run = sw.place("5g", count=300)
    assert list(run.classes) == ["eMBB", "mMTC", "uRLLC"]
    apps = [decision["hosts"]["app"] for decision in run.decisions if "app" in decision.get("hosts", ())]
    assert len(apps) == run.classes["uRLLC"]["accepted"] > 20
    assert set(apps) == {"edge2", "edge5", "edge8", "edge11"}


def test_scenario_resolves_relative_topology_and_applies_changes(tmp_path):
    sw.write_topology(sw.Topology.from_networkx(nx.path_graph(3)), tmp_path / "line.json")
    (tmp_path / "mine.toml").write_text("""
        topology.source = "line.json"
        capacities = { cpu = 10, bandwidth = 10 }
        requests = { count = 4, size = 3, shape = "chain", cpu = 1, bandwidth = 1, lifetime = 1 }
        events = [{ time = 2, action = "fail", node = 1 }]
    """)
    assert sw.place(tmp_path / "mine.toml").acceptance == 0.5
    assert sw.place(tmp_path / "mine.toml", changes={"events.0.time": 3}).acceptance == 0.75
    with pytest.raises(sw.InputError, match=r'mine\.toml: unknown setting "requests\.cont"'):
        sw.place(tmp_path / "mine.toml", changes={"requests.cont": 3})
