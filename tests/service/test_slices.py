"""Constraints, resizing and migration in the controller."""

from tests.service.factories import make_slice, make_topology, open_client, take_snapshot


def make_single_function_slice(cpu, hosts=None):
    function = {"id": "f", "cpu": cpu}
    if hosts:
        function["hosts"] = list(hosts)
    return {"nodes": [function]}


def list_feed_actions(client):
    return [(change["id"], change["action"]) for change in client.get("/v1/changes").json()["items"]]


def test_patch_resizes_slice_or_leaves_it_unchanged(state_path):
    with open_client(state_path) as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ac"))
        resized = client.patch("/v1/slices/s", json={"nodes": make_slice(cpu=8)["nodes"]})
        assert (resized.status_code, resized.json()["hosts"]) == (200, {"x": "a", "y": "c"})
        before = take_snapshot(client)
        assert before[0]["slices"]["nodes"]["cpu"] == [0.8, 0, 0.8, 0]
        assert client.patch("/v1/slices/s", json=make_slice(cpu=8)).json() == resized.json()
        assert client.patch("/v1/slices/s", json=make_slice(cpu=11)).json()["code"] == "no_room"
        assert client.patch("/v1/slices/s?dry_run=true", json=make_slice(cpu=9)).status_code == 200
        assert client.patch("/v1/slices/s", json={"nodes": []}).status_code == 422
        assert client.patch("/v1/slices/other", json=make_slice()).status_code == 404
        assert (take_snapshot(client), list_feed_actions(client)) == (
            before,
            [("s", "accepted"), ("s", "resized")],
        )
    with open_client(state_path) as client:
        assert take_snapshot(client) == before
        assert client.put("/v1/slices/s", json=make_slice(cpu=8)).status_code == 200
        colocated = client.patch("/v1/slices/s", json=make_slice(cpu=4) | {"together": [["x", "y"]]}).json()
        assert len(colocated["moved_functions"]) == 1
        assert client.patch("/v1/slices/s", json={"links": None}).json()["paths"] == []


def test_migrations_commit_atomically_with_their_slice(state_path):
    with open_client(state_path, max_moves=1) as client:
        host = client.put("/v1/slices/free", json=make_single_function_slice(6)).json()["hosts"]["f"]
        before = take_snapshot(client)
        database = client.controller.store._database
        assert (
            len(
                client.put("/v1/slices/pinned?dry_run=true", json=make_single_function_slice(6, host)).json()[
                    "moved"
                ]
            )
            == 1
        )
        database.execute(
            "CREATE TEMP TRIGGER fail_commit AFTER INSERT ON changes WHEN new.action = 'moved' "
            "BEGIN SELECT raise(ABORT, 'no'); END"
        )
        assert client.put("/v1/slices/pinned", json=make_single_function_slice(6, host)).status_code == 503
        assert take_snapshot(client) == before
        database.execute("DROP TRIGGER fail_commit")
        (moved,) = client.put("/v1/slices/pinned", json=make_single_function_slice(6, host)).json()["moved"]
        assert client.get("/v1/slices/free").json() == moved | {"change": "migrated"}
        assert list_feed_actions(client) == [("free", "accepted"), ("pinned", "accepted"), ("free", "moved")]
        after = take_snapshot(client)
    with open_client(state_path) as client:
        assert take_snapshot(client) == after


def test_slice_on_backup_path_survives_restart(state_path):
    body = make_slice(hosts="ab") | {
        "chains": [{"through": ["x", "y"], "max_latency_ms": 0.3}],
        "apart": [["x", "y"]],
    }
    body["links"][0]["protected"] = True
    with open_client(state_path, make_topology(wavelengths=None)) as client:
        assert client.put("/v1/slices/s", json=body).json()["paths"][0]["backup"] == list("adcb")
        (path,) = client.put("/v1/failures/links/ab").json()["slices"]["moved"][0]["paths"]
        assert (path["path"], path["backup"]) == (list("adcb"), None)
    with open_client(state_path, make_topology(wavelengths=None), solver="dqmc-graph") as client:
        assert client.get("/v1/load").json()["slices"]["links"] == [0, 0.1, 0.1, 0.1]
        assert '"protected"' in client.put("/v1/slices/t", json=body).json()["reason"]
        assert "honours" in client.put("/v1/failures/links/bc").json()["slices"]["lost"][0]["reason"]


def test_failure_parses_only_affected_slices(state_path, monkeypatch):
    with open_client(state_path) as client:
        for id, hosts in enumerate(["ab", "cd", "cd", "ab"]):
            client.put(f"/v1/slices/{id}", json=make_slice(hosts=hosts))
    with open_client(state_path) as client:
        manager = client.controller.managers["slice"]
        parsed_ids = set()
        parse_request = manager.parse_request
        monkeypatch.setattr(
            manager, "parse_request", lambda id, body: parsed_ids.add(id) or parse_request(id, body)
        )
        assert len(client.put("/v1/failures/links/ab").json()["slices"]["moved"]) == 2
        assert parsed_ids == {"0", "3"}
