"""Protected flows in `route`, which shares its restoration with the controller."""

import json
import random

import networkx as nx
import pytest
from fastapi.testclient import TestClient

import slicewave as sw
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure

HEADER = "id,source,target,arrival,lifetime,gbps,protected\n"


def create_topology(graph, wavelengths):
    topology = sw.Topology.from_networkx(graph)
    return topology.with_capacities(length_km=100, wavelengths=wavelengths, wavelength_gbps=100)


def read_json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def list_hops(lightpaths):
    return sorted(link for lightpath in lightpaths for link in lightpath["links"])


@pytest.fixture
def ring_run(tmp_path):
    """On a ring with one wavelength, a backup a-d-c-b holds the capacity that `late` would need."""
    trace = tmp_path / "trace.csv"
    trace.write_text(f"{HEADER}gold,a,b,0,,100,yes\nlate,d,c,1,,100,no\nlast,d,c,9,,100,no\n")
    ring = create_topology(nx.cycle_graph("abcd"), wavelengths=1)
    events = [sw.Event(5, "fail", link="0")]
    return sw.route(
        ring, trace, "min-wl", events=events, one_way=True, out=tmp_path / "run"
    ), tmp_path / "run"


def test_backup_reserves_capacity_and_takes_over_after_cut(ring_run):
    run, directory = ring_run
    gold = read_json_lines(directory / "decisions.jsonl")[0]
    assert (list_hops(gold["lightpaths"]), list_hops(gold["backup"])) == (["0"], ["1", "2", "3"])
    assert (run.blocked, run.switched, run.dropped, run.unprotected) == (2, 1, 0, 0)
    assert run.rerouted_counts == [1]
    (moved,) = read_json_lines(directory / "events.jsonl")[0]["moved"]
    assert (moved["lightpaths"], moved["switched"], moved["backup"]) == (gold["backup"], True, [])
    assert sw.verify(directory).switched == 1


@pytest.mark.parametrize("change", ["remove", "copy working route"])
def test_verify_rejects_false_backup(ring_run, change):
    _, directory = ring_run
    decisions = read_json_lines(directory / "decisions.jsonl")
    decisions[0]["backup"] = [] if change == "remove" else decisions[0]["lightpaths"]
    (directory / "decisions.jsonl").write_text("".join(json.dumps(line) + "\n" for line in decisions))
    with pytest.raises(sw.VerificationError, match="gold"):
        sw.verify(directory)


@pytest.mark.parametrize("seed", range(3))
def test_simulator_and_controller_make_the_same_decisions(tmp_path, seed):
    rng = random.Random(seed)
    graph = nx.wheel_graph("abcdef")
    graph.add_edge("f", "g")  # a spur, whose flows get partial backups
    topology = create_topology(graph, wavelengths=2)
    flows = [
        (f"f{time:02}", *rng.sample("abcdefg", 2), rng.randint(20, 80), time % 3 > 0) for time in range(30)
    ]
    rows = [
        f"{id},{a},{b},{time},,{gbps},{is_protected}\n"
        for time, (id, a, b, gbps, is_protected) in enumerate(flows)
    ]
    (tmp_path / "trace.csv").write_text(HEADER + "".join(rows))
    first, second = map(str, rng.sample(range(10), 2))
    events = [
        sw.Event(10, "fail", link=first),
        sw.Event(15, "fail", link=second),
        sw.Event(22, "recover", link=first),
    ]
    sw.route(topology, tmp_path / "trace.csv", events=events, out=tmp_path / "run")
    assert sw.verify(tmp_path / "run").flows == len(flows)
    simulated_events = {record["time"]: record for record in read_json_lines(tmp_path / "run/events.jsonl")}

    def list_routes(decision):
        routes = (decision.get(key, []) for key in ("lightpaths", "backup", "partial_backup"))
        return decision["id"], [
            [(lightpath["links"], lightpath["wavelength"]) for lightpath in route] for route in routes
        ]

    app = create_app(Controller(configure(topology, periods=1), tmp_path / "state.db"), token="t")
    with TestClient(app, headers={"Authorization": "Bearer t"}) as client:
        for time, simulated in enumerate(read_json_lines(tmp_path / "run/decisions.jsonl")):
            if event := simulated_events.get(time):
                method = "PUT" if event["action"] == "fail" else "DELETE"
                report = client.request(method, f"/v1/failures/links/{event['link']}").json()["flows"]
                assert list(map(list_routes, report["moved"])) == list(map(list_routes, event["moved"]))
                assert [lost["id"] for lost in report["lost"]] == event["dropped"]
            id, source, target, gbps, is_protected = flows[time]
            body = {"source": source, "target": target, "gbps": gbps, "protected": is_protected}
            assert list_routes(client.put(f"/v1/flows/{id}", json=body).json()) == list_routes(simulated)
