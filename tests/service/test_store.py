"""Restarts, invalid state files, and failed writes."""

import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from slicewave import InputError, VerificationError
from tests.service.factories import (
    draw_request,
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)

MESH = make_topology("ab bc cd de ea ac bd")


def execute_sql(state_path, script):
    with closing(sqlite3.connect(state_path)) as database:
        database.executescript(script)


def mark_as_format_1(state_path):
    execute_sql(
        state_path, "UPDATE setup SET document = json_set(CAST(document AS TEXT), '$.format_version', 1)"
    )


def start_and_snapshot(state_path, *arguments, **options):
    with open_client(state_path, *arguments, **options) as client:
        return take_snapshot(client)


def test_format_1_state_keeps_node_fields_as_its_release_read_them(tmp_path):
    def with_nodes(**fields):
        return replace(MESH, nodes=tuple(node._replace(**fields) for node in MESH.nodes))

    with open_client(tmp_path / "state.db", with_nodes(resources={"nics": 2, "cpu": 10})) as client:
        assert client.put("/v1/slices/s", json={"nodes": [{"id": "x", "cpu": 1, "nics": 1}]}).is_success
        before = take_snapshot(client)
    mark_as_format_1(tmp_path / "state.db")
    assert (
        start_and_snapshot(tmp_path / "state.db", with_nodes(attributes={"nics": 2}, tags=("external",)))
        == before
    )


@pytest.mark.parametrize("solver", ["search", "dqmc-graph"])
def test_restarts_and_failed_writes_change_no_decision(tmp_path, solver):
    rng = random.Random(solver)
    statuses = set()
    with open_client(tmp_path / "reference.db", MESH, solver=solver) as reference:
        for _ in range(3):
            with open_client(tmp_path / "interrupted.db", MESH, solver=solver) as interrupted:
                database = interrupted.controller.store._database
                for _ in range(25):
                    database.execute("PRAGMA query_only = ON")
                    method, url, body = draw_request(rng, MESH)
                    statuses.add(interrupted.request(method, url, json=body).status_code)
                    interrupted.get("/v1/load")  # waits for the rollback
                    database.execute("PRAGMA query_only = OFF")
                    method, url, body = draw_request(rng, MESH)
                    expected = reference.request(method, url, json=body)
                    actual = interrupted.request(method, url, json=body)
                    assert (actual.status_code, actual.json()) == (expected.status_code, expected.json())
                assert take_snapshot(interrupted) == take_snapshot(reference)
    assert 503 in statuses
    assert 201 not in statuses


@pytest.mark.parametrize("interruption", ["restart", "dry-run release"])
def test_oldest_slice_is_restored_first(state_path, interruption):
    ring = make_topology("ab bc ca")
    ring = replace(ring, links=(ring.links[0], *(link._replace(bandwidth=4) for link in ring.links[1:])))
    with open_client(state_path, ring) as client:
        for id in ("z", "a"):
            client.put(f"/v1/slices/{id}", json=make_slice(bandwidth=4, hosts="ab"))
        client.delete("/v1/slices/z", params={"dry_run": True})
        report = client.put("/v1/failures/links/ab", params={"dry_run": True}).json()
    if interruption == "restart":
        with open_client(state_path, ring) as client:
            report = client.put("/v1/failures/links/ab").json()
    assert [[entry["id"] for entry in report["slices"][outcome]] for outcome in ("moved", "lost")] == [
        ["z"],
        ["a"],
    ]


def test_full_disk_gives_507_and_loses_nothing(state_path):
    large_topology = make_topology(cpu=10**6, bandwidth=10**6)
    with open_client(state_path, large_topology) as client:
        database = client.controller.store._database
        database.execute("PRAGMA max_page_count = 20")
        with ThreadPoolExecutor(8) as pool:
            responses = list(
                pool.map(lambda id: client.put(f"/v1/slices/{id}", json=make_slice()), range(200))
            )
        assert {response.status_code for response in responses} == {201, 507}
        assert {response.json()["code"] for response in responses if response.status_code == 507} == {
            "storage_full"
        }
        assert client.get("/health").json()["status"] == "degraded"
        accepted = sorted(
            (response.json() for response in responses if response.status_code == 201),
            key=lambda entry: entry["id"],
        )
        assert fetch_all(client, "/v1/slices") == accepted
        assert client.get("/v1/load").json()["slices"]["running"] == len(accepted)
        database.execute("PRAGMA max_page_count = 100000")
        assert client.put("/v1/slices/later", json=make_slice()).status_code == 201
        assert client.get("/health").json()["status"] == "ok"
        before = take_snapshot(client)
    assert start_and_snapshot(state_path, large_topology) == before


def test_uncommitted_changes_are_invisible_and_fail_together(client, monkeypatch):
    store = client.controller.store
    resume = threading.Event()

    def stall_then_fail(_):
        resume.wait(30)
        raise sqlite3.OperationalError("disk I/O error")

    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(store, "write", stall_then_fail)
        futures = [pool.submit(client.put, f"/v1/slices/{id}", json=make_slice()) for id in (1, 1, 2)]
        while len(client.controller.managers["slice"].entries) < 2:
            time.sleep(0.005)
        assert client.get("/v1/slices/1").status_code == 404
        assert not any(future.done() for future in futures)
        resume.set()
        assert [future.result().status_code for future in futures] == [503] * 3
    assert client.get("/v1/load").json()["slices"]["links"] == [0] * 4


def test_failure_with_hundreds_of_changes_commits_atomically(state_path):
    with open_client(state_path, make_topology(cpu=10**6, bandwidth=10**6)) as client:
        client.post("/v1/slices", json=[make_slice(hosts="ab") | {"id": id} for id in range(300)])
        before = take_snapshot(client)
        database = client.controller.store._database
        database.execute(
            "CREATE TEMP TRIGGER fail_commit AFTER INSERT ON changes WHEN new.id = '299' "
            "BEGIN SELECT raise(ABORT, 'no'); END"
        )
        assert client.put("/v1/failures/links/ab").status_code == 503
        assert take_snapshot(client) == before
        database.execute("DROP TRIGGER fail_commit")
        assert len(client.put("/v1/failures/links/ab").json()["slices"]["moved"]) == 300


@pytest.mark.parametrize(
    ("topology", "options", "expected_text"),
    [
        (make_topology(cpu=11), {}, 'another topology: node "a" differs'),
        (make_topology("ab bc cd"), {}, 'another topology: link "da" is missing'),
        (make_topology(wavelengths=3), {}, "wavelengths = 2, not 3"),
        (make_topology(), {"periods": 24}, "periods = 3, not 24"),
        (make_topology(), {"rules": {"headroom": 0.1}}, "headroom = 0.0, not 0.1"),
    ],
)
def test_different_setup_is_rejected(state_path, topology, options, expected_text):
    start_and_snapshot(state_path, periods=3)
    with pytest.raises(InputError, match=expected_text):
        start_and_snapshot(state_path, topology, **options)
    with open_client(state_path, replace(make_topology(), name="renamed"), solver="grc", seed=5) as client:
        assert client.get("/v1/network").json()["periods"] == 3


def test_format_1_state_without_newer_rule_and_link_field_opens(state_path):
    start_and_snapshot(state_path)
    mark_as_format_1(state_path)
    old_document = "json_remove(CAST(document AS TEXT), '$.headroom', '$.links[0][#-1]')"
    execute_sql(state_path, f"UPDATE setup SET document = {old_document}")
    with open_client(state_path) as client:
        assert client.put("/v1/slices/new", json=make_slice()).status_code == 201


def test_line_rate_with_modes_is_rejected_for_new_state_and_noted_for_existing_state(state_path):
    topology = replace(make_topology(), wavelength_gbps=None)
    rules = {"modes": [{"name": "100G", "gbps": 100, "cost": 1}]}
    with pytest.raises(InputError, match="leave out --wavelength-gbps"):
        start_and_snapshot(state_path, topology, rules=rules, wavelength_gbps=40)
    assert not state_path.exists()
    expected = start_and_snapshot(state_path, topology, rules=rules)
    execute_sql(
        state_path, "UPDATE setup SET document = json_set(CAST(document AS TEXT), '$.wavelength_gbps', 40.0)"
    )
    mark_as_format_1(state_path)
    assert start_and_snapshot(state_path, topology, rules=rules) == expected
    with open_client(state_path, topology, rules=rules, wavelength_gbps=40) as client:
        assert 'does not use: "wavelength_gbps"' in " ".join(client.controller.setup.topology.notes)


def test_newer_format_is_rejected(state_path):
    start_and_snapshot(state_path)
    execute_sql(
        state_path, "UPDATE setup SET document = json_set(CAST(document AS TEXT), '$.format_version', 999)"
    )
    with pytest.raises(InputError, match="format 999 is newer"):
        start_and_snapshot(state_path)


def test_second_server_is_rejected_even_through_symlink(state_path, client, tmp_path):
    (tmp_path / "alias.db").symlink_to(state_path)
    for path in (state_path, tmp_path / "alias.db"):
        with pytest.raises(InputError, match="another server is using it"):
            start_and_snapshot(path)
    assert client.put("/v1/slices/1", json=make_slice()).status_code == 201


@pytest.mark.parametrize("is_database", [False, True])
def test_foreign_file_is_left_unchanged(state_path, is_database):
    if is_database:
        execute_sql(state_path, "CREATE TABLE notes (text)")
    else:
        state_path.write_text("my notes\n")
    content = state_path.read_bytes()
    with pytest.raises(InputError, match="controller's state"):
        start_and_snapshot(state_path)
    assert (list(state_path.parent.iterdir()), state_path.read_bytes()) == ([state_path], content)


def build_replace_sql(column, old, new):
    return f"UPDATE entries SET {column} = CAST(replace({column}, '{old}', '{new}') AS BLOB)"


@pytest.mark.parametrize(
    ("corruption_sql", "expected_text"),
    [
        (build_replace_sql("body", '"cpu":6', '"cpu":60'), "over capacity"),
        (build_replace_sql("decision", '"ab"', '"bc"') + " WHERE kind = 'slice'", "gap or a loop at link bc"),
        (build_replace_sql("decision", '"wavelength":0', '"wavelength":7'), "wavelength that does not exist"),
        (build_replace_sql("body", '"gbps":6', '"gbps":16'), "lacks capacity"),
        ("INSERT INTO failures VALUES ('link', 'ab')", "has failed"),
        ("UPDATE entries SET decision = '{'", "corrupt"),
        (build_replace_sql("decision", '"hosts"', '"posts"'), "malformed"),
    ],
    ids=range(7),
)
def test_corrupt_state_is_rejected(state_path, corruption_sql, expected_text):
    with open_client(state_path, periods=2) as client:
        client.put("/v1/slices/1", json=make_slice(6) | {"nodes": [{"id": id, "cpu": 6} for id in "xy"]})
        client.put("/v1/flows/1", json=make_flow(gbps=6))
        assert client.get("/v1/slices/1").json()["paths"][0]["links"] == ["ab"]
    execute_sql(state_path, corruption_sql)
    with pytest.raises(VerificationError, match=expected_text):
        start_and_snapshot(state_path)
