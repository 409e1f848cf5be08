import random
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.service.factories import (
    draw_request,
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)


def test_slice_is_accepted_repeated_fetched_and_released(client):
    first = client.put("/v1/slices/video", json=make_slice(hosts="ab"))
    path = {"source": "x", "target": "y", "path": ["a", "b"], "links": ["ab"]}
    decision = {"id": "video", "accepted": True, "hosts": {"x": "a", "y": "b"}, "paths": [path]}
    assert (first.status_code, first.json()) == (201, decision)
    equivalent_body = dict(reversed(make_slice(cpu=1.0, hosts="ab").items())) | {
        "id": "video",
        "share_nodes": False,
    }
    for response in (client.put("/v1/slices/video", json=equivalent_body), client.get("/v1/slices/video")):
        assert (response.status_code, response.json()) == (200, decision)
    assert client.get("/v1/load").json()["slices"]["nodes"] == {"cpu": [0.1, 0.1, 0, 0]}
    assert client.delete("/v1/slices/video").json() == {"id": "video", "released": True}
    assert client.get("/v1/slices/video").status_code == client.delete("/v1/slices/video").status_code == 404


@pytest.mark.parametrize(
    ("kind", "body", "other_body"),
    [("slices", make_slice(), make_slice(2)), ("flows", make_flow(), make_flow("ba"))],
)
def test_different_body_for_existing_id_is_a_conflict(client, kind, body, other_body):
    decision = client.put(f"/v1/{kind}/1", json=body).json()
    response = client.put(f"/v1/{kind}/1", json=other_body)
    assert (response.status_code, response.json()["code"]) == (409, "conflict")
    assert client.get(f"/v1/{kind}/1").json() == decision


def test_rejected_request_has_reason_and_can_be_retried(client):
    client.put("/v1/slices/first", json=make_slice(6, hosts="ab"))
    response = client.put("/v1/slices/second", json=make_slice(6, hosts="ac"))
    reason = 'no allowed host has 6 cpu free for x; x is pinned to "a"'
    assert (response.status_code, response.json()["code"], response.json()["reason"]) == (
        409,
        "no_room",
        reason,
    )
    assert [
        (rejection["id"], rejection["reason"]) for rejection in client.get("/v1/rejections").json()["items"]
    ] == [("second", reason)]
    client.delete("/v1/slices/first")
    assert client.put("/v1/slices/second", json=make_slice(6, hosts="ac")).status_code == 201


def test_flows_share_lightpath_by_period_and_last_release_tears_it_down(client):
    day = client.put("/v1/flows/day", json=make_flow("ab", [9, 1])).json()
    night = client.put("/v1/flows/night", json={**make_flow("ab", [1, 9]), "source": "Site a"}).json()
    (lightpath,) = day["lightpaths"]
    assert (lightpath["path"], day["latency_us"]) == (["a", "b"], 100)
    assert (day["set_up"], night["set_up"], night["lightpaths"]) == ([lightpath], [], [lightpath])
    assert fetch_all(client, "/v1/lightpaths") == [
        lightpath | {"flows": 2, "slices": 0, "use": "working", "peak_gbps": 10}
    ]
    assert client.delete("/v1/flows/day").json()["tear_down"] == []
    assert client.delete("/v1/flows/night").json()["tear_down"] == [lightpath]


def test_node_tables_list_add_drop_and_bypass(state_path):
    with open_client(state_path, make_topology("ab bc"), solver="min-lp", rules={"one_way": True}) as client:
        (lightpath,) = client.put("/v1/flows/1", json=make_flow("ac")).json()["lightpaths"]
        rows = [row for node in "abc" for row in client.get(f"/v1/nodes/{node}/table").json()["items"]]
    assert {(row.pop("lightpath"), row.pop("wavelength")) for row in rows} == {(lightpath["id"], 0)}
    assert rows == [
        {"action": "add", "from": None, "in_link": None, "to": "b", "out_link": "ab"},
        {"action": "bypass", "from": "a", "in_link": "ab", "to": "c", "out_link": "bc"},
        {"action": "drop", "from": "b", "in_link": "bc", "to": None, "out_link": None},
    ]


def test_failure_restores_entries_and_lost_entries_stay_listed(client):
    client.put("/v1/slices/s", json=make_slice(hosts="ab"))
    old_lightpaths = client.put("/v1/flows/f", json=make_flow("ab")).json()["lightpaths"]
    report = client.put("/v1/failures/links/ab").json()
    assert report["slices"]["moved"][0]["paths"][0]["path"] == ["a", "d", "c", "b"]
    (moved,) = report["flows"]["moved"]
    assert [link for lightpath in moved["lightpaths"] for link in lightpath["links"]] == ["da", "cd", "bc"]
    assert (report["flows"]["tear_down"], len(report["flows"]["set_up"])) == (
        old_lightpaths,
        len(moved["lightpaths"]),
    )
    assert client.get("/v1/flows/f").json() == moved

    report = client.put("/v1/failures/nodes/Site d").json()
    assert client.get("/v1/failures").json() == {"nodes": ["d"], "links": ["ab"]}
    client.delete("/v1/failures/links/ab")
    for kind, id, body, cause in (
        ("slices", "s", make_slice(hosts="ab"), "the possible hosts of x and y are disconnected"),
        ("flows", "f", make_flow("ab"), "no path of working links"),
    ):
        (lost,) = report[kind]["lost"]
        assert (lost["id"], lost["accepted"], lost["lost"]) == (id, False, True)
        assert lost["reason"].startswith(f"without node Site d, {cause}")
        assert fetch_all(client, f"/v1/{kind}", status="lost") == [lost]
        assert fetch_all(client, f"/v1/{kind}", status="running") == []
        assert client.put(f"/v1/{kind}/{id}", json=body).status_code == 201


def test_dry_run_predicts_each_response_and_changes_nothing(client):
    rng = random.Random(0)
    for _ in range(40):
        method, url, body = draw_request(rng, make_topology())
        before = (
            take_snapshot(client),
            client.get("/v1/changes").json()["seq"],
            client.get("/v1/rejections").json(),
        )
        dry_response = client.request(method, url, json=body, params={"dry_run": True})
        after = (
            take_snapshot(client),
            client.get("/v1/changes").json()["seq"],
            client.get("/v1/rejections").json(),
        )
        real_response = client.request(method, url, json=body)
        assert before == after
        assert (dry_response.status_code, dry_response.json()) == (
            200 if real_response.is_success else real_response.status_code,
            real_response.json(),
        )


def test_replaying_feed_rebuilds_state(client):
    rng = random.Random(1)
    for _ in range(150):
        method, url, body = draw_request(rng, make_topology())
        client.request(method, url, json=body)
    entries_by_kind = {"slice": {}, "flow": {}}
    active_ids = set()
    actions = set()
    after = 0
    while (page := client.get("/v1/changes", params={"after": after, "limit": 7}).json())["items"]:
        assert [change["seq"] for change in page["items"]] == list(range(after + 1, page["next"] + 1))
        for change in page["items"]:
            actions.add(change["action"])
            active_ids -= {lightpath["id"] for lightpath in change["detail"].get("tear_down", ())}
            active_ids |= {lightpath["id"] for lightpath in change["detail"].get("set_up", ())}
            if change["action"] == "released":
                del entries_by_kind[change["kind"]][change["id"]]
            elif change["kind"] in entries_by_kind:
                entries_by_kind[change["kind"]][change["id"]] = change["detail"]
        after = page["next"]
    assert actions == {"accepted", "released", "moved", "lost", "failed", "restored"}
    assert active_ids == {lightpath["id"] for lightpath in fetch_all(client, "/v1/lightpaths")}
    for kind, decisions in entries_by_kind.items():
        assert [decisions[id] for id in sorted(decisions)] == fetch_all(client, f"/v1/{kind}s", limit=2)


def test_position_outside_retained_feed_gives_410(state_path):
    with open_client(state_path, limits={"keep_changes": 3}) as client:
        for id in range(5):
            client.put(f"/v1/slices/{id}", json=make_slice())
        statuses = [client.get("/v1/changes", params={"after": after}).status_code for after in range(7)]
        assert statuses == [410, 410, 200, 200, 200, 200, 410]
        assert client.get("/v1/slices").json()["seq"] == 5


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    """One controller for all the requests that must change nothing."""
    with open_client(tmp_path_factory.mktemp("errors") / "state.db", periods=2) as client:
        yield client


@pytest.mark.parametrize(
    ("url", "body", "expected_text"),
    [
        ("slices/1", b"{", "not valid JSON"),
        ("slices/1", b'{"nodes": [{"id": "x", "cpu": NaN}]}', "not valid JSON"),
        ("slices/1", b'{"nodes": [{"id": ' + b"[" * 1000 + b"]" * 1000 + b"}]}", ""),
        ("slices/1", [], "JSON object"),
        ("slices/1", make_slice(-1), "negative"),
        ("slices/1", make_slice(hosts="az"), 'node "z" is not in the topology'),
        ("slices/1", {"nodes": [{"id": "x", "gpu": 1}]}, "which no node has"),
        ("slices/1", make_slice() | {"lifetime": 5}, "until its DELETE"),
        ("slices/1", make_slice() | {"id": 2}, 'differs from "1" in the URL'),
        ("slices/1", {"nodes": [{"id": id, "cpu": 0} for id in range(51)]}, "--max-functions"),
        ("slices/1", make_slice() | {"links": make_slice()["links"] * 251}, "--max-links"),
        ("slices/1?dryrun=true", make_slice(), '"dryrun" is unknown'),
        ("slices/1%0A", make_slice(), "control character"),
        ("slices/%FF", make_slice(), "not UTF-8"),
        ("slices/", make_slice(), '"id" is invalid'),
        ("flows/1", make_flow(gbps=[1, 2, 3]), "each of the 2 periods"),
        ("flows/1", make_flow(gbps="1"), "give a number"),
        ("flows/1", make_flow("aa"), "starts and ends"),
        ("flows/1", make_flow() | {"taget": "c"}, 'did you mean "target"'),
        ("flows/1", {"source": "a", "gbps": 1}, '"target" is missing'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_malformed_request_gives_422_with_cause(shared_client, url, body, expected_text):
    response = shared_client.put(f"/v1/{url}", **{"content" if isinstance(body, bytes) else "json": body})
    assert (response.status_code, response.json()["code"]) == (422, "invalid")
    assert expected_text in response.json()["reason"]
    assert shared_client.get("/v1/changes").json()["items"] == []


@pytest.mark.parametrize("id", ["ge-0/0/1", "Zürich café", "50%?&#", "'; DROP TABLE entries; --", "007"])
def test_id_may_contain_special_characters(client, id):
    url = f"/v1/slices/{quote(id, safe='')}"
    assert client.put(url, json=make_slice()).json()["id"] == client.get(url).json()["id"] == id
    assert client.delete(url, params={"dry_run": True}).is_success
    assert client.delete(url).is_success


def test_body_over_limit_gives_413_even_if_chunked(client):
    for content in (b" " * 300_000, iter([b" " * 100_000] * 3)):
        assert client.put("/v1/slices/1", content=content).status_code == 413


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer secre", "Bearer secrets", "Basic secret", "secret"])
def test_all_endpoints_except_health_require_token(shared_client, header):
    paths = shared_client.get("/openapi.json").json()["paths"]
    headers = {"authorization": header}
    assert paths.pop("/health")
    assert shared_client.get("/health", headers=headers).json()["status"] == "ok"
    for url, methods in paths.items():
        for method in methods:
            response = shared_client.request(method, url.format(id="a"), json=make_slice(), headers=headers)
            assert response.status_code == 401


def test_unserved_kind_gives_404_with_reason(state_path):
    with open_client(state_path, make_topology(wavelengths=None)) as client:
        response = client.put("/v1/flows/1", json=make_flow())
        assert (response.status_code, response.json()["code"]) == (404, "not_served")
        assert "--wavelengths" in response.json()["reason"]
        assert "flows" not in client.put("/v1/failures/nodes/a").json()


def test_metrics_count_decisions_and_contain_no_ids(client):
    for id, cpu in (("private-1", 1), ("private-2", 1), ("private-3", 99)):
        client.put(f"/v1/slices/{id}", json=make_slice(cpu))
    text = client.get("/metrics").text
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["slicewave_entries", "running", "slice"] == 2
    assert values["slicewave_changes_total", "rejected", "slice"] == 1
    assert values["slicewave_request_seconds_count", "/v1/slices/{id}", "201", "PUT"] == 2
    assert "private" not in text
