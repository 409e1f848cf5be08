"""The verifier accepts valid decisions and events, and detects each kind of invalid one."""

import copy

import pytest

import slicewave as sw
from slicewave.placement.verification.verifier import Verifier
from tests.placement.factories import make_request, make_topology

SQUARE = make_topology(
    {"a": 5, "b": 5, "c": 5, "d": 1},
    [("a", "b", 4, 1), ("b", "c", 4, 1), ("c", "d", 4, 5), ("d", "a", 4, 5), ("a", "c", 1, 1)],
)
REQUEST = make_request(7, {"f": 2, "g": 2}, [("f", "g", 3, 4)], {"f": ("a", "d")}, lifetime=10)
VALID_DECISION = {
    "id": 7,
    "accepted": True,
    "hosts": {"f": "a", "g": "c"},
    "paths": [{"source": "f", "target": "g", "path": ["a", "b", "c"], "links": ["l0", "l1"]}],
}


def modify_decision(hosts=None, path=None, links=None, **changes):
    decision = copy.deepcopy(VALID_DECISION) | changes
    if hosts is not None:
        decision["hosts"] = hosts
    if path is not None:
        decision["paths"][0] |= {"path": list(path), "links": links}
    return decision


def test_cost_is_resources_plus_bandwidth_times_hops():
    assert Verifier(SQUARE).check_arrival(REQUEST, VALID_DECISION) == 2 + 2 + 3 * 2


@pytest.mark.parametrize(
    ("decision", "message"),
    [
        (modify_decision(id=8), "for request 8"),
        (modify_decision(accepted=False), "malformed"),
        (modify_decision(accepted="yes", reason="x"), "neither"),
        (modify_decision(hosts={"f": "a"}), "one host for each"),
        (modify_decision(hosts={"f": "a", "x": "c"}), "malformed"),
        (modify_decision(paths=[]), "one path for each"),
        (modify_decision({"f": "a", "g": "a"}, "a", []), "share a node"),
        (modify_decision({"f": "a", "g": "z"}), "not an allowed host"),
        (modify_decision({"f": "b", "g": "c"}, "bc", ["l1"]), "not an allowed host"),
        (modify_decision({"f": "a", "g": "b"}), "does not join"),
        (modify_decision(None, "adc", ["l0", "l1"]), "does not join"),
        (modify_decision(None, "ac", ["l1"]), "gap"),
        (modify_decision(None, "ac", ["l9"]), "gap"),
        (modify_decision(None, "ababc", ["l0", "l0", "l0", "l1"]), "loop"),
        (modify_decision(None, "ac", ["l4"]), "link l4 is over capacity"),
        (modify_decision(None, "adc", ["l3", "l2"]), "exceeds max_latency_ms=4"),
    ],
)
def test_invalid_decision_raises_error_and_changes_nothing(decision, message):
    verifier = Verifier(SQUARE)
    with pytest.raises(sw.VerificationError, match=f"request 7: .*{message}"):
        verifier.check_arrival(REQUEST, decision)
    assert verifier.residual == Verifier(SQUARE).residual


@pytest.mark.parametrize(("resources", "name"), [({"cpu": 5.000001}, "cpu"), ({"cpu": 1, "gpu": 1}, "gpu")])
def test_node_over_capacity_raises_error(resources, name):
    request = sw.Request(0, [sw.Function("f", resources)])
    with pytest.raises(sw.VerificationError, match=f"the {name} of node a is over capacity"):
        Verifier(SQUARE).check_arrival(request, {"id": 0, "accepted": True, "hosts": {"f": "a"}, "paths": []})


def test_resources_are_reserved_until_departure_time():
    def check_second_arrival(time):
        verifier = Verifier(SQUARE)
        verifier.check_arrival(REQUEST, VALID_DECISION)
        return verifier.check_arrival(
            make_request(8, {"f": 2, "g": 2}, [("f", "g", 3)], arrival=time), modify_decision(id=8)
        )

    assert check_second_arrival(10) == 10
    with pytest.raises(sw.VerificationError, match="over capacity"):
        check_second_arrival(9.999999)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"node": "b", "moved": [], "dropped": []}, "exactly the slices"),
        ({"node": "d", "moved": [], "dropped": [7]}, "exactly the slices"),
        ({"link": "l0", "moved": [VALID_DECISION], "dropped": []}, "link l0, which has failed"),
        ({"node": "b", "moved": [VALID_DECISION], "dropped": []}, "which has failed"),
        ({"node": "z", "moved": [], "dropped": []}, "names no node"),
    ],
)
def test_invalid_event_raises_error(event, message):
    verifier = Verifier(SQUARE)
    verifier.check_arrival(REQUEST, VALID_DECISION)
    with pytest.raises(sw.VerificationError, match=message):
        verifier.check_event({"time": 1, "action": "fail"} | event)
