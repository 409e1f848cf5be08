from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

from slicewave import InputError, VerificationError, groom
from slicewave.api.plan_verification import verify_plan
from slicewave.formats.traffic.writer import write_flows
from slicewave.grooming.rules import Objective
from slicewave.network.topology import Node
from tests.grooming.factories import make_flows, make_lightpath, make_network

LINE = make_network("ab bc", wavelengths=3)


def test_groom_accepts_networkx_graph_and_node_labels():
    graph = nx.Graph(wavelengths=2, wavelength_gbps=10)
    graph.add_nodes_from([(1, {"label": "a"}), (2, {"label": "b"})])
    graph.add_edge(1, 2)
    result = groom(graph, make_flows(("ab", 4, 1), ("ab", 6, 2)))
    assert [item.path for item in result.lightpaths] == [("1", "2")]
    assert (result.load_gbps.tolist(), result.mean_latency_us, result.kind) == ([[10, 3]], None, "offline")


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_empty_traffic_and_empty_topology_give_results(solver):
    no_flows = replace(make_flows(("ab", 1)), ids=(), sources=(), targets=(), gbps=np.zeros((0, 1)))
    assert groom(LINE, no_flows, solver).summary()["gap"] == 0
    assert list(groom(replace(LINE, links=()), make_flows(("ab", 1)), solver).blocked) == ["0"]


def test_explicit_weights_override_preset():
    flows = make_flows(("ac", 1))
    assert len(groom(LINE, flows, "short-hops").lightpaths) == 2
    result = groom(LINE, flows, "short-hops", {"bypass": "0", "grooming": "1"})
    assert (len(result.lightpaths), result.kind, result.settings["lightpath"]) == (1, "online", 70)


def test_user_solver_result_is_verified():
    class Online:
        def route(self, state, flow):
            return (make_lightpath(LINE, "abc"),)

    class Offline:
        offline = True

        def route(self, problem):
            return [(make_lightpath(LINE, "abc"),)] * len(problem)

    for solver in (Online, Offline):
        assert groom(LINE, make_flows(("ac", 5), ("ac", 5)), solver).wavelength_links == 4
        with pytest.raises(VerificationError, match="bug in the solver"):
            groom(LINE, make_flows(("ac", 5), ("ac", 6)), solver)


@pytest.mark.parametrize(
    ("topology", "flows", "options", "message"),
    [
        (LINE, None, {}, "no traffic to groom"),
        (LINE, [3], {}, "is not traffic"),
        (replace(LINE, wavelengths=None), make_flows(("ab", 1)), {}, "give --wavelengths"),
        (make_network("ab", km=None), make_flows(("ab", 1)), {"reach_km": 80}, "a reach needs the length"),
        (
            make_network("ab", km=None),
            make_flows(("ab", 1), bounds=[5]),
            {},
            "a latency bound needs the length",
        ),
        (LINE, make_flows(("aa", 1)), {}, "starts and ends"),
        (LINE, make_flows(("ab", 1)), {"headroom": 20}, "headroom = 20"),
        (LINE, make_flows(("ab", 1)), {"objective": "latancy"}, 'did you mean "latency"'),
        (LINE, make_flows(("ab", 1)), {"objective": "latency=0"}, "every weight is 0"),
        (LINE, make_flows(("ab", 1)), {"solver": "min-wl", "time_limit": 1}, "has no time limit"),
        (LINE, make_flows(("ab", 1)), {"effort": 2, "time_limit": 1}, "give only one of them"),
        (LINE, make_flows(("ab", 1)), {"bound": "best"}, "choose from quick, tight, none"),
    ],
)
def test_invalid_input_error_has_remedy(topology, flows, options, message):
    with pytest.raises(InputError, match=message):
        groom(topology, flows, **options)


def test_unknown_node_is_reported_with_its_file_and_row(tmp_path):
    (tmp_path / "day.csv").write_text("id,source,target,gbps\nx,a,b,1\ny,a,Pariss,1\n")
    topology = replace(LINE, nodes=(*LINE.nodes[:2], Node("c", label="Paris")))
    with pytest.raises(InputError, match=r'day.csv, row 3: node "Pariss" .* did you mean "Paris"'):
        groom(topology, tmp_path / "day.csv")


@pytest.mark.parametrize("text", ["latency", "wavelength-links=1,latency=0.25"])
def test_objective_parses_and_formats_losslessly(text):
    assert str(Objective.model_validate(text)) == text


def test_replay_overloads_single_day_plan_but_not_two_day_plan(tmp_path):
    monday = make_flows(("ac", 5, 1), ("ac", 5, 1))
    tuesday = make_flows(("ac", 10, 2), ("ac", 5, 2))
    groom(LINE, monday, out=tmp_path / "one")
    check = verify_plan(tmp_path / "one", [tuesday])
    assert not check.holds
    assert check.replay.overloads == ((0, 15, "period 1", 1),)
    assert (check.replay.offered_gbps, check.replay.lost_gbps) == (9.5, pytest.approx(2.5))
    assert (check.replay.peak_utilisation, check.replay.mean_latency_us) == (1.5, 200)

    write_flows(tuesday, tmp_path / "tuesday.csv")
    groom(LINE, [monday, tmp_path / "tuesday.csv"], out=tmp_path / "both")
    assert all(verify_plan(tmp_path / "both", day).holds for day in (monday, tuesday, [monday, tuesday]))


def test_replay_accepts_growth_within_headroom_but_not_new_or_late_flows(tmp_path):
    groom(LINE, make_flows(("ac", 7), ("cb", 11)), headroom=0.25, split=False, out=tmp_path)
    grown = verify_plan(tmp_path, make_flows(("ac", 9), ("cb", 11)))
    assert (grown.holds, grown.replay.into_headroom, grown.replay.blocked) == (True, 1, ("1",))
    new = verify_plan(tmp_path, make_flows(("ac", 1), ("cb", 0), ("ba", 2), ("ba", 0)))
    assert (new.holds, new.replay.unplanned, new.replay.lost_gbps) == (False, ("2",), 2)
    late = verify_plan(tmp_path, make_flows(("ac", 1), bounds=[199]))
    assert (late.holds, late.replay.late) == (False, ("0",))
    with pytest.raises(InputError, match='goes from "a" to "c"'):
        verify_plan(tmp_path, make_flows(("ab", 1)))


def test_split_flow_is_replayed_with_same_ratios(tmp_path):
    flows = make_flows(("ac", 25, 5))
    assert "split it" in groom(LINE, flows, split=False).blocked["0"]
    result = groom(LINE, flows, out=tmp_path)
    assert (result.blocked, sorted(result.load_gbps.tolist())) == ({}, [[5, 1], [10, 2], [10, 2]])
    assert verify_plan(tmp_path, flows).holds
    grown = verify_plan(tmp_path, make_flows(("ac", 30))).replay
    assert [overload.peak_gbps for overload in grown.overloads] == [12, 12]


def test_sndlib_demands_are_default_traffic(tmp_path):
    (tmp_path / "pair.txt").write_text(
        "?SNDlib native format; type: network; version: 1.0\n"
        "NODES (\n a ( 1 1 )\n b ( 2 2 )\n)\n"
        "LINKS (\n ab ( a b ) 0 0 0 0 ( )\n)\n"
        "DEMANDS (\n d ( a b ) 1 4000 UNLIMITED\n)\n"
    )
    result = groom(tmp_path / "pair.txt", unit="Mbps", wavelengths=1, wavelength_gbps=10)
    assert result.load_gbps.tolist() == [[4]]
