"""Per-service rules, site roles, site protection and signal quality in the controller."""

from dataclasses import replace

import pytest

from slicewave import InputError
from tests.service.factories import make_flow, make_topology, open_client, take_snapshot
from tests.service.test_store import execute_sql

MESH = make_topology("ab bc cd de ea ac bd", wavelengths=4)


def list_used(route, key):
    return {element for lightpath in route for element in lightpath[key]}


def test_rules_are_enforced_and_survive_restart(state_path):
    with open_client(state_path, MESH, periods=1) as client:

        def put_flow(id, endpoints, **rules):
            return client.put(f"/v1/flows/{id}", json=make_flow(endpoints) | rules).json()

        assert list_used(put_flow("avoiding", "ab", avoid=["ab", "Site c"])["lightpaths"], "path") == set(
            "aedb"
        )
        first, second = (
            put_flow(id, "ac", disjoint_group="pair")["lightpaths"] for id in ("first", "second")
        )
        assert list_used(first, "links").isdisjoint(list_used(second, "links"))
        assert put_flow("circuit", "ac", dedicated=True, protection="1+1")["set_up"]
        backup = put_flow("homed", "eb", backup_target="c")["backup"]
        assert "c" in list_used(backup, "path")
        assert "homed" in client.put("/v1/failures/nodes/b").json()["flows"]["switched"]
        before = take_snapshot(client)
    with open_client(state_path, MESH) as client:
        assert take_snapshot(client) == before


@pytest.mark.parametrize(
    "rule",
    [
        {"avoid": ["nowhere"]},
        {"avoid": [None]},
        {"protection": "1:1"},
        {"dedicated": "yes"},
        {"backup_target": "a"},
        {"protection": "1+1", "protected": False},
    ],
)
def test_invalid_rule_is_named(client, rule):
    response = client.put("/v1/flows/f", json=make_flow() | rule)
    assert response.status_code == 422
    assert next(iter(rule)) in response.json()["reason"]


def test_site_protection_is_read_from_state(state_path):
    bow_tie = make_topology("ab ac bc cd ce de")
    with open_client(state_path, bow_tie, protect_against="nodes"):
        pass
    with open_client(state_path, bow_tie) as client:
        decision = client.put("/v1/flows/f", json=make_flow("ad") | {"protected": True}).json()
        assert decision["shared_risks"] == [{"kind": "node", "name": "c"}]


def test_site_roles_are_stored_and_do_not_apply_to_state_without_them(state_path):
    line = make_topology("ab bc")
    with_roles = replace(line, nodes=tuple(node._replace(roadm=False) for node in line.nodes))
    with open_client(state_path, line, solver="min-lp") as client:
        assert len(client.put("/v1/flows/f", json=make_flow("ac")).json()["lightpaths"]) == 1
    with pytest.raises(InputError, match='node "a" differs'), open_client(state_path, with_roles):
        pass
    execute_sql(state_path, "UPDATE setup SET document = json_remove(CAST(document AS TEXT), '$.site_roles')")
    with open_client(state_path, with_roles) as client:
        assert client.get("/v1/load").json()["flows"]["running"] == 1
    with open_client(state_path.with_name("new.db"), with_roles, solver="min-lp") as client:
        assert len(client.put("/v1/flows/f", json=make_flow("ac")).json()["lightpaths"]) == 2
