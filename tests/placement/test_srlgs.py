"""A protected link's working and backup paths share no SRLG."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest
from fastapi.testclient import TestClient

import slicewave as sw
from slicewave.api.placement_environment import make_placement_env
from slicewave.placement.solvers.exact.solver import Exact, ExactSettings
from slicewave.placement.verification.verifier import Verifier
from slicewave.service.app import create_app
from slicewave.service.controller import Controller
from slicewave.service.setup import configure
from tests.placement.factories import brute_force_min_cost, make_request, make_srlg_case, place_one_request

SOLVERS = ["search", "exact", "grc", "monte-carlo", "mcts", "nrpa"]
PROTECTED = make_request("u", {"f": 1, "g": 1}, [("f", "g", 1, None, True)], {"f": ("a",), "g": ("b",)})


def build_topology(*links):
    """Return a topology. Each of `links` is its two one-letter node ids, and then its SRLGs after spaces."""
    fields = [link.split() for link in links]
    node_ids = sorted({id for endpoints, *_ in fields for id in endpoints})
    return sw.Topology(
        tuple(sw.Node(id, {"cpu": 4}) for id in node_ids),
        tuple(
            sw.Link(endpoints, *endpoints, bandwidth=10, srlg=tuple(srlgs)) for endpoints, *srlgs in fields
        ),
    )


def remove_srlgs(topology):
    return replace(topology, links=tuple(link._replace(srlg=()) for link in topology.links))


TRIANGLE = build_topology("ab duct", "ac duct", "cb")
DETOUR = build_topology("ab duct", "ac duct", "cb", "ad", "de", "eb")


@cache
def list_solved_cases():
    return [(*case, brute_force_min_cost(*case)) for case in map(make_srlg_case, range(120))]


@pytest.mark.parametrize("solver", SOLVERS)
def test_backup_avoids_srlg_of_working_path(solver):
    (path,) = place_one_request(DETOUR, PROTECTED, solver)[0]["paths"]
    assert (path["links"], path["backup_links"]) == (["ab"], ["ad", "de", "eb"])


@pytest.mark.parametrize("solver", ["search", "exact", "grc"])
def test_cost_equals_brute_force(solver):
    for topology, protected, expected_cost in list_solved_cases():
        decision, cost = place_one_request(topology, protected, solver)
        assert cost == pytest.approx(expected_cost)
        if solver == "exact":
            assert decision["status"] == ("infeasible" if expected_cost is None else "optimal")


def test_rejection_names_srlg_if_link_disjoint_paths_exist():
    costlier_count = 0
    proofs = []
    for topology, protected, expected_cost in list_solved_cases():
        relaxed_cost = brute_force_min_cost(remove_srlgs(topology), protected)
        costlier_count += expected_cost is not None and expected_cost > relaxed_cost
        if expected_cost is None and relaxed_cost is not None:
            decision, _ = place_one_request(topology, protected)
            assert decision["cause"] == "protection"
            assert 'SRLG "duct' in decision["reason"]
            proofs.append(decision["proven"])
    assert costlier_count > 10
    assert set(proofs) == {False, True}


def test_milp_alone_equals_brute_force():
    class RejectingSolver:
        def place(self, state, arrival):
            return sw.Rejection("no start")

    for topology, protected, expected_cost in list_solved_cases()[:40]:
        solver = Exact(ExactSettings(branches=0), 0, RejectingSolver())
        assert place_one_request(topology, protected, solver)[1] == pytest.approx(expected_cost)


@pytest.mark.parametrize("solver", SOLVERS)
def test_unavoidable_srlg_is_proven_and_named(solver):
    decision, _ = place_one_request(TRIANGLE, PROTECTED, solver)
    assert (decision["cause"], decision["proven"], decision["impossible"]) == ("protection", True, True)
    assert 'every feasible path is in SRLG "duct"' in decision["reason"]


def test_only_exhaustive_search_proves_that_all_pairs_conflict():
    topology = build_topology("ab x y", "ac y z", "cb", "ad x z", "db")
    for solver, settings, is_proven in [
        ("search", {}, False),
        ("exact", {"nodes": 0}, False),
        ("exact", {}, True),
    ]:
        decision, _ = place_one_request(topology, PROTECTED, solver, settings)
        assert (decision["proven"], decision.get("impossible", False)) == (is_proven, is_proven)
        assert "SRLG" in decision["reason"]


def test_saturated_detour_is_a_bandwidth_shortage():
    filler = make_request("filler", {"f": 0, "g": 0}, [("f", "g", 10)], {"f": ("d",), "g": ("e",)})
    run = sw.place(DETOUR, [filler, PROTECTED])
    assert run.rejections == {"bandwidth (infeasible at that time)": 1}
    assert '"duct"' in run.decisions[1]["reason"]


def test_restoration_gives_no_backup_in_the_same_srlg():
    events = [sw.Event(1, "fail", link="de"), sw.Event(2, "recover", link="de")]
    run = sw.place(DETOUR, [PROTECTED], events=events)
    assert [event["moved"][0]["paths"][0]["backup"] for event in run.events] == [None, list("adeb")]


def test_environment_enforces_srlgs():
    for topology, expected_reward in ((DETOUR, 3 / 6), (TRIANGLE, 0)):
        environment = make_placement_env(topology, [PROTECTED])
        environment.reset()
        environment.step(0)
        assert environment.step(1)[1] == expected_reward


@pytest.mark.parametrize("declared", [{}, {"shared_srlgs": ["duct"]}])
def test_verifier_rejects_shared_srlg_in_decision_and_restoration(declared):
    valid_decision, _ = place_one_request(DETOUR, PROTECTED)
    invalid_decision = valid_decision | {
        "paths": [
            valid_decision["paths"][0] | {"backup": list("acb"), "backup_links": ["ac", "cb"]} | declared
        ]
    }
    verifier = Verifier(DETOUR)
    with pytest.raises(sw.VerificationError, match=r"share the SRLGs \['duct'\]"):
        verifier.check_arrival(PROTECTED, invalid_decision)
    verifier.check_arrival(PROTECTED, valid_decision)
    with pytest.raises(sw.VerificationError, match=r"share the SRLGs \['duct'\]"):
        verifier.check_event(
            {"time": 1, "action": "fail", "link": "de", "moved": [invalid_decision], "dropped": []}
        )


def test_format_1_run_opens_and_reports_shared_srlg(tmp_path):
    sw.place(remove_srlgs(DETOUR), [PROTECTED], out=tmp_path)
    sw.write_topology(DETOUR, tmp_path / "substrate.json")
    with pytest.raises(sw.VerificationError, match="duct"):
        sw.verify(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    (tmp_path / "summary.json").write_text(json.dumps(summary | {"format_version": 1}))
    (tmp_path / "outcomes.csv").write_text(
        "id,arrival,lifetime,class,revenue,cost,latency_ms,outcome,cause\nu,0,,,3,5,,accepted,\n"
    )
    verdict = sw.verify(tmp_path)
    assert verdict.cost == 5
    assert dict(verdict.rows())["note"].startswith('Not protected against SRLG "duct": 1 slice ("u")')
    assert "Not protected against SRLG" in sw.write_report(tmp_path).read_text(encoding="utf-8")


def test_format_1_controller_state_opens_and_reports_shared_srlg(tmp_path):
    def open_client(topology, name):
        app = create_app(Controller(configure(topology), tmp_path / name), token="t")
        return TestClient(app, headers={"Authorization": "Bearer t"})

    body = {key: PROTECTED.to_dict()[key] for key in ("nodes", "links")}
    with open_client(remove_srlgs(DETOUR), "state.db") as client:
        client.put("/v1/slices/u", json=body)
    with closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        setup = json.loads(database.execute("SELECT document FROM setup").fetchone()[0])
        setup |= json.loads(json.dumps(configure(DETOUR).build_stored_setup())) | {"format_version": 1}
        database.execute("UPDATE setup SET document = ?", [json.dumps(setup).encode()])
    for _ in range(2):
        with open_client(DETOUR, "state.db") as client:
            (path,) = client.get("/v1/slices/u").json()["paths"]
            assert (path["backup"], path["shared_srlgs"]) == (list("acb"), ["duct"])
            assert len(client.get("/v1/changes").json()["items"]) == 1
    with open_client(DETOUR, "state.db") as client:
        assert client.put("/v1/slices/v", json=body).json()["paths"][0]["backup"] == list("adeb")
        client.put("/v1/failures/links/cb")
        (path,) = client.get("/v1/slices/u").json()["paths"]
        assert (path["backup"], "shared_srlgs" in path) == (list("adeb"), False)
