"""Slices and flows that share the capacity of lightpaths."""

import random
from dataclasses import replace

import pytest

import slicewave as sw
from tests.service.factories import (
    fetch_all,
    make_flow,
    make_slice,
    make_topology,
    open_client,
    take_snapshot,
)
from tests.service.test_store import execute_sql

LINE = replace(make_topology("ab", wavelengths=1), wavelength_gbps=100)


def open_on_lightpaths(state_path, topology=LINE, **options):
    return open_client(state_path, topology, **{"transport": None, "periods": 2} | options)


def test_slice_blocks_flow_until_it_is_released(state_path):
    with open_on_lightpaths(state_path) as client:
        decision = client.put("/v1/slices/s", json=make_slice(bandwidth=60, hosts="ba")).json()
        (lightpath,) = decision["set_up"]
        assert decision["paths"][0]["lightpaths"][0]["path"] == ["b", "a"]
        assert client.put("/v1/flows/f", json=make_flow(gbps=50)).status_code == 409
        sharing = client.put("/v1/flows/small", json=make_flow(gbps=40)).json()
        assert (sharing["lightpaths"], sharing["set_up"]) == ([lightpath], [])
        load = client.get("/v1/load").json()
        assert (load["slices"]["running"], load["flows"]["running"]) == (1, 1)
        assert client.delete("/v1/flows/slice:s:0").status_code == 404
        assert client.put("/v1/flows/slice:t:0", json=make_flow(gbps=0)).status_code == 422
    with open_on_lightpaths(state_path) as client:
        assert client.delete("/v1/flows/small").json()["tear_down"] == []
        assert client.put("/v1/flows/f", json=make_flow(gbps=50)).status_code == 409
        assert client.delete("/v1/slices/s").json()["tear_down"] == [lightpath]
        assert client.put("/v1/flows/f", json=make_flow(gbps=50)).status_code == 201


def test_cut_reports_lost_slice_once_and_frees_its_cpu(state_path):
    with open_on_lightpaths(state_path) as client:
        (lightpath,) = client.put("/v1/slices/s", json=make_slice(cpu=4, hosts="ab")).json()["lightpaths"]
        report = client.put("/v1/failures/links/ab").json()
        assert [entry["id"] for entry in report["slices"]["lost"]] == ["s"]
        assert (report["flows"]["lost"], report["flows"]["tear_down"]) == ([], [lightpath])
        assert client.get("/v1/load").json()["slices"]["nodes"] == {"cpu": [0, 0]}


def test_each_direction_and_period_has_its_own_capacity(state_path):
    body = make_slice(bandwidth=[90, 10], hosts="ab")
    body["links"][0]["reverse_bandwidth"] = 20
    with open_on_lightpaths(state_path) as client:
        assert client.put("/v1/slices/s", json=body).status_code == 201
        flows = [("ab", [10, 90]), ("ab", [11, 0]), ("ba", 80), ("ba", [0, 81])]
        responses = [client.put("/v1/flows/f?dry_run=true", json=make_flow(*flow)) for flow in flows]
        assert [response.status_code for response in responses] == [200, 409, 200, 409]
        response = client.put("/v1/slices/t", json=make_slice(bandwidth=[1, 2, 3]))
        assert response.status_code == 422
        assert "has 3 periods, but the network has 2" in response.json()["reason"]


@pytest.mark.parametrize("options", [{}, {"flow_solver": "min-lp", "max_moves": 1}])
def test_simulator_and_restarted_controller_make_identical_decisions(state_path, options):
    topology = make_topology("ab bc cd de ea ac bd", bandwidth=None)
    rng = random.Random(1)
    bodies = [make_slice(rng.randint(1, 2), rng.randint(2, 9), rng.sample("abcde", 1)) for _ in range(24)]
    for body in bodies[::4]:
        body["links"][0]["protected"] = True
    lifetime = 12
    requests = [
        sw.Request.from_dict(body | {"id": str(index), "arrival": index, "lifetime": lifetime})
        for index, body in enumerate(bodies)
    ]
    expected = sw.place(topology, requests, **options).decisions
    assert {decision["accepted"] for decision in expected} == {True, False}
    for start in (0, 8, 16):
        with open_on_lightpaths(state_path, topology, periods=1, **options) as client:
            for index in range(start, start + 8):
                client.delete(f"/v1/slices/{index - lifetime}")
                actual = client.put(f"/v1/slices/{index}", json=bodies[index]).json()
                assert {key: actual[key] for key in expected[index]} == expected[index]


def test_stored_state_keeps_its_transport(state_path):
    with open_client(state_path, LINE, transport="links") as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ab"))
        before = take_snapshot(client)
    execute_sql(state_path, "UPDATE setup SET document = json_remove(CAST(document AS TEXT), '$.transport')")
    with open_client(state_path, LINE, transport=None) as client:
        assert take_snapshot(client) == before
        assert fetch_all(client, "/v1/lightpaths") == []
    with (
        pytest.raises(sw.InputError, match="transport = links, not lightpaths"),
        open_client(state_path, LINE, transport="lightpaths"),
    ):
        pass


def test_one_way_lightpaths_leave_slices_on_links(state_path):
    with open_on_lightpaths(state_path, one_way=True) as client:
        assert client.get("/v1/network").json()["transport"] == "links"
