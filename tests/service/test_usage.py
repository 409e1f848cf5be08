"""The counts and filters for missing backups, and the labels of changes."""

import random

import pytest

from slicewave.service.decisions import label_change, lacks_backup
from tests.service.factories import draw_request, fetch_all, make_protected_slice, make_topology, open_client


def make_decision(links, backup_links, host="a"):
    return {"hosts": {"x": host}, "paths": [{"links": links, "backup_links": backup_links}]}


@pytest.mark.parametrize(
    ("decision", "expected_change"),
    [
        (make_decision(["2"], None), "switched"),
        (make_decision(["2"], ["3"]), "switched"),
        (make_decision(["3"], ["2"]), "rerouted"),
        (make_decision(["1"], ["3"]), "new_backup"),
        (make_decision(["1"], None), "lost_backup"),
        (make_decision(["3"], None, host="b"), "migrated"),
    ],
)
def test_change_is_labelled_by_comparison_with_previous_decision(decision, expected_change):
    label_change(make_decision(["1"], ["2"]), decision)
    assert decision["change"] == expected_change
    assert decision["paths"][0].get("switched", False) == (expected_change == "switched")


def test_function_name_or_migrated_slice_does_not_count_as_missing_backup():
    migrated = {"paths": [{"backup": None}]}
    assert lacks_backup(migrated)
    assert not lacks_backup({"hosts": {"unprotected": "a"}, "paths": [{"backup": []}], "moved": [migrated]})


@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_counts_and_filters_agree_with_the_state(state_path, transport):
    rng = random.Random(5)
    topology = make_topology("ab bc cd de ea ac", wavelengths=4)
    seen_kinds = set()
    with open_client(state_path, topology, transport=transport) as client:
        client.put("/v1/slices/cam", json=make_protected_slice("de"))  # its backup crosses node a and link cd
        for _ in range(50):
            method, url, body = draw_request(rng, topology)
            client.request(method, url, json=body)
            state = client.controller.state
            load = client.get("/v1/load").json()
            expected_ids = {
                "slices": state.compute.unprotected_slice_ids,
                "flows": state.unprotected_flow_ids,
            }
            for kind, ids in expected_ids.items():
                assert load[kind]["unprotected"] == len(ids)
                if ids:
                    seen_kinds.add(kind)
                    items = fetch_all(client, f"/v1/{kind}", status="unprotected")
                    assert [item["id"] for item in items] == sorted(ids)
        for link in topology.links:
            usage = client.get(f"/v1/usage/links/{link.id}").json()
            for use in ("working", "backup"):  # the lightpaths are listed from memory, and counted on disk
                assert usage["lightpaths"][use] == len(
                    fetch_all(client, "/v1/lightpaths", link=link.id, use=use)
                )
    assert seen_kinds == {"slices", "flows"}
