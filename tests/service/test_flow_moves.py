"""Moves of running flows in the controller."""

import pytest

from slicewave import InputError
from slicewave.service.setup import configure
from tests.service.factories import make_flow, make_slice, make_topology, open_client, take_snapshot

TRIANGLE = make_topology("ab bc ca", wavelengths=1)
DIRECT_FLOW = make_flow("ab", gbps=10) | {"max_latency_us": 150}  # only the link from a to b is short enough


def list_paths(lightpaths):
    return sorted("".join(lightpath["path"]) for lightpath in lightpaths)


def test_move_is_previewed_reported_and_stored(tmp_path):
    options = {"max_flow_moves": 1, "max_chain": 1}
    with open_client(tmp_path / "state.db", TRIANGLE, **options) as client:
        old_lightpaths = client.put("/v1/flows/old", json=make_flow("ab", gbps=10)).json()["lightpaths"]
        before = take_snapshot(client)
        preview = client.put("/v1/flows/new?dry_run=true", json=DIRECT_FLOW).json()
        assert take_snapshot(client) == before
        decision = client.put("/v1/flows/new", json=DIRECT_FLOW).json()
        assert decision == preview

        (move,) = decision["moved"]
        assert (move["id"], list_paths(move["lightpaths"]), move["latency_us"] > 150) == (
            "old",
            ["acb"],
            True,
        )
        assert (move["set_up"], move["tear_down"]) == (move["lightpaths"], old_lightpaths)
        # The new flow takes over a lightpath that equals the old one, so the net change has no teardown.
        assert (list_paths(decision["set_up"]), decision["tear_down"]) == (["acb"], [])
        *_, accepted, moved = client.get("/v1/changes?after=0").json()["items"]
        assert (accepted["id"], moved["id"], moved["action"]) == ("new", "old", "moved")
        assert (moved["detail"]["change"], moved["detail"]["moved_for"]) == ("rerouted", "new")
        after = take_snapshot(client)
    with open_client(tmp_path / "state.db", TRIANGLE) as client:
        assert take_snapshot(client) == after
        assert client.get("/v1/flows/old").json()["lightpaths"] == move["lightpaths"]


def test_failed_atomic_batch_undoes_its_moves(tmp_path):
    with open_client(tmp_path / "state.db", TRIANGLE, max_flow_moves=1) as client:
        client.put("/v1/flows/old", json=make_flow("ab", gbps=10))
        before = take_snapshot(client)
        batch = [DIRECT_FLOW | {"id": "first"}, DIRECT_FLOW | {"id": "second"}]
        assert client.post("/v1/flows?atomic=true", json=batch).status_code == 409
        assert take_snapshot(client) == before
        assert len(client.put("/v1/flows/first", json=DIRECT_FLOW).json()["moved"]) == 1


def test_flow_moves_neither_by_default_nor_onto_a_drained_link(tmp_path):
    with open_client(tmp_path / "state.db", TRIANGLE, max_moves=2) as client:
        client.put("/v1/flows/old", json=make_flow("ab", gbps=10))
        assert client.put("/v1/flows/new", json=DIRECT_FLOW).status_code == 409
    with open_client(tmp_path / "state.db", TRIANGLE, max_flow_moves=2) as client:
        client.put("/v1/drains/links/bc")
        assert client.put("/v1/flows/new", json=DIRECT_FLOW).status_code == 409
        client.delete("/v1/drains/links/bc")
        assert client.put("/v1/flows/new", json=DIRECT_FLOW).status_code == 201


def test_link_of_a_slice_does_not_move(tmp_path):
    with open_client(tmp_path / "state.db", TRIANGLE, transport="lightpaths", max_flow_moves=2) as client:
        assert client.put("/v1/slices/old", json=make_slice(bandwidth=10, hosts="ab")).status_code == 201
        assert client.put("/v1/flows/new", json=DIRECT_FLOW).status_code == 409


def test_routing_scenario_sets_the_limit_for_flows():
    config = configure("nsfnet", changes={"max_moves": 2})
    assert (config.max_flow_moves, config.max_moves) == (2, 0)


def test_limit_is_rejected_where_flows_are_not_served():
    with pytest.raises(InputError, match="max_flow_moves is for flows"):
        configure(make_topology(wavelengths=None), max_flow_moves=1)
