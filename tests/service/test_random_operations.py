"""Random requests, batches, failures, drains and network changes, with dry runs, failed writes and SIGKILL.

The reference is a controller that is never interrupted. SLICEWAVE_EXAMPLES multiplies the number of restarts.
"""

import os
import random
import threading
from contextlib import suppress

import httpx
import pytest

import slicewave as sw
from benchmarks.service import Server
from tests.service.factories import draw_request, fetch_all, make_topology, open_client, take_snapshot
from tests.service.test_server import create_client

MESH = make_topology("ab bc cd de ea ac bd")
ROUND_COUNT = int(os.environ.get("SLICEWAVE_EXAMPLES", "2"))


def draw_entry_request(rng):
    method, url, body = draw_request(rng, MESH)
    if body:
        body |= {"priority": rng.randrange(3), "preempt": rng.random() < 0.5}
    if body and "gbps" in body and rng.random() < 0.3:
        rule = rng.choice(
            [{"dedicated": True}, {"disjoint_group": "g"}, {"avoid": "ac"}, {"backup_target": "e"}]
        )
        body |= rule | {"protected": True}
    return method, url, body


def draw_network_change(rng):
    node = rng.choice("abcde")
    link = rng.choice(MESH.links).id
    new_link = {"id": "xa", "source": "x", "target": "a", "bandwidth": 10, "length_km": 30}
    return rng.choice(
        [
            {"nodes": [{"id": node, "cpu": rng.randint(4, 14), "transceivers": rng.choice([None, 4])}]},
            {"links": [{"id": link, "bandwidth": rng.randint(4, 14), "wavelengths": rng.randint(1, 3)}]},
            {"links": [{"id": link, "length_km": rng.randint(10, 40), "srlg": rng.choice([[], ["duct"]])}]},
            {"nodes": [{"id": "x", "cpu": 10}], "links": [new_link, new_link | {"id": "xc", "target": "c"}]},
            {"remove_nodes": ["x"]},
            {"remove_links": ["bd"]},
            {"links": [new_link | {"id": "bd", "source": "b", "target": "d"}]},
        ]
    )


def draw_operation(rng):
    """Return the method, URL and body of a request. A batch is atomic, so that a crash cannot split it."""
    draw = rng.random()
    if draw < 0.1:
        return "PATCH", "/v1/network", draw_network_change(rng)
    if draw < 0.22:
        element = rng.choice(["nodes/b", "nodes/x", "links/ac", "links/bd"])
        return rng.choice(["PUT", "DELETE", "DELETE"]), f"/v1/drains/{element}", None
    if draw < 0.32:
        collection_url = rng.choice(["/v1/slices", "/v1/flows"])
        items = []
        while len(items) < 3:
            _, url, body = draw_entry_request(rng)
            parent_url, _, id = url.rpartition("/")
            if parent_url == collection_url:
                items.append(body | {"id": f"batch-{id}"} if body else {"release": f"batch-{id}"})
        return "POST", f"{collection_url}?atomic=true", items[: rng.randint(1, 3)]
    return draw_entry_request(rng)


def send_to_both(reference, client, operation):
    method, url, body = operation
    actual = client.request(method, url, json=body)
    expected = reference.request(method, url, json=body)
    assert (actual.status_code, actual.json()) == (expected.status_code, expected.json()), operation
    assert actual.status_code < 500, actual.json()


def assert_state_equals_feed_replay(client):
    entries = {"slice": {}, "flow": {}}
    marked = {"failed": set(), "drained": set()}
    link_ids = {link.id for link in MESH.links}
    lightpath_ids = set()
    after = 0
    while (page := client.get("/v1/changes", params={"after": after, "limit": 1000}).json())["items"]:
        after = page["next"]
        for change in page["items"]:
            kind, id, action, detail = (change[key] for key in ("kind", "id", "action", "detail"))
            lightpath_ids -= {lightpath["id"] for lightpath in detail.get("tear_down", ())}
            lightpath_ids |= {lightpath["id"] for lightpath in detail.get("set_up", ())}
            if action == "released":
                del entries[kind][id]
            elif kind in entries:
                entries[kind][id] = detail
            elif kind == "network":
                link_ids |= {link["id"] for link in detail.get("links", ())}
            elif action in marked:
                marked[action].add((kind, id))
            if action in ("restored", "removed"):
                marked["failed"].discard((kind, id))
            if action in ("undrained", "removed"):
                marked["drained"].discard((kind, id))
            if (kind, action) == ("link", "removed"):
                link_ids.remove(id)
    load, slices, flows, lightpaths = take_snapshot(client)
    assert [{item["id"]: item for item in items} for items in (slices, flows)] == list(entries.values())
    assert {lightpath["id"] for lightpath in lightpaths} == lightpath_ids
    assert {link["id"] for link in client.get("/v1/network").json()["links"]} == link_ids
    for key, elements in marked.items():
        assert {(kind, id) for kind in ("node", "link") for id in load[key][f"{kind}s"]} == elements


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_dry_runs_failed_writes_and_restarts_change_no_decision(tmp_path, transport):
    rng = random.Random(transport)
    options = {"transport": transport, "periods": 2, "max_moves": 1, "max_flow_moves": 2}
    with open_client(tmp_path / "reference.db", MESH, **options) as reference:
        for _ in range(ROUND_COUNT):
            with open_client(tmp_path / "interrupted.db", MESH, **options) as client:
                database = client.controller.store._database
                for _ in range(40):
                    method, url, body = draw_operation(rng)
                    if rng.random() < 0.5:
                        url += "&dry_run=true" if "?" in url else "?dry_run=true"
                    database.execute("PRAGMA query_only = ON")
                    assert client.request(method, url, json=body).status_code not in (201, 500)
                    client.get("/v1/failures")  # waits for the rollback
                    database.execute("PRAGMA query_only = OFF")
                    send_to_both(reference, client, draw_operation(rng))
                assert take_snapshot(client) == take_snapshot(reference)
                assert_state_equals_feed_replay(client)


def assert_recovered(reference, client, unanswered):
    """Compare a restarted controller with `reference`. The operation `unanswered` may have taken effect."""
    if client.get("/v1/changes").json()["seq"] > reference.get("/v1/changes").json()["seq"]:
        method, url, body = unanswered
        reference.request(method, url, json=body)
    assert take_snapshot(client) == take_snapshot(reference)
    assert_state_equals_feed_replay(client)


def test_sigkill_loses_nothing_that_was_acknowledged(tmp_path):
    rng = random.Random(1)
    sw.write_topology(MESH, tmp_path / "mesh.json")
    arguments = (tmp_path / "mesh.json", "--state", tmp_path / "killed.db", "--periods", 2)
    unanswered = None
    with open_client(
        tmp_path / "reference.db", tmp_path / "mesh.json", transport=None, periods=2
    ) as reference:
        for _ in range(ROUND_COUNT - 1):
            with Server(*arguments) as server, create_client(server) as client:
                assert_recovered(reference, client, unanswered)
                for _ in range(rng.randint(40, 80)):
                    send_to_both(reference, client, draw_operation(rng))
                threading.Timer(rng.uniform(0, 0.05), server.process.kill).start()
                with suppress(httpx.TransportError):
                    while True:
                        unanswered = draw_operation(rng)
                        send_to_both(reference, client, unanswered)
        with open_client(tmp_path / "killed.db", tmp_path / "mesh.json", transport=None) as client:
            assert_recovered(reference, client, unanswered)
            assert fetch_all(client, "/v1/flows") != []
