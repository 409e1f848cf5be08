"""`verify` confirms a proven rejection only if no placement exists, and only under its true cause."""

import pytest

import slicewave as sw
from slicewave.placement.verification.rejection_checker import RejectionChecker
from slicewave.placement.verification.verifier import Verifier
from tests.placement.factories import brute_force_min_cost, make_constrained_case, make_request, make_topology

CAUSES = ("cpu", "ram", "cpu+ram", "hosts", "disconnected", "bandwidth", "latency", "apart", "protection")
LINE = make_topology({"a": 5, "b": 5, "c": 5, "island": 5}, [("a", "b", 4, 1), ("b", "c", 4, 1)])


def list_confirmed_causes(topology, verifier, request, **claims):
    checker = RejectionChecker(topology, verifier, has_link_bandwidth=True)
    decision = {"proven": True} | claims
    return [cause for cause in CAUSES if checker.is_confirmed(request, decision | {"cause": cause})]


def make_pair(hosts, bandwidth=1, max_latency_ms=None, cpu=1, **fields):
    links = [("f", "g", bandwidth, max_latency_ms)]
    return make_request(1, {"f": cpu, "g": 1}, links, {"f": (hosts[0],), "g": (hosts[1],)}, **fields)


@pytest.mark.parametrize(
    ("rejected", "expected_causes", "is_impossible"),
    [
        (make_pair("ac"), [], False),
        (make_pair("ac", cpu=3), ["cpu"], False),
        (make_pair("ac", cpu=6), ["cpu"], True),
        (make_pair("aa"), ["hosts"], True),
        (make_pair(["a", "island"]), ["disconnected"], True),
        (make_pair("ac", bandwidth=2), ["bandwidth"], False),
        (make_pair("ac", max_latency_ms=1.9), ["latency"], True),
        (make_pair("ac", chains=[sw.Chain(("g", "f"), 1.9)]), ["latency"], True),
        (make_pair("ac", cpu=5, bandwidth=4, replaces=0), [], False),
    ],
)
def test_only_the_true_cause_is_confirmed(rejected, expected_causes, is_impossible):
    verifier = Verifier(LINE)
    path = {"source": "f", "target": "g", "path": ["a", "b"], "links": ["l0"]}
    running = make_request(0, {"f": 3, "g": 1}, [("f", "g", 3)])
    verifier.check_arrival(
        running, {"id": 0, "accepted": True, "hosts": {"f": "a", "g": "b"}, "paths": [path]}
    )
    verifier.check_arrival(rejected, {"id": 1, "accepted": False, "reason": "any"})
    assert list_confirmed_causes(LINE, verifier, rejected) == expected_causes
    assert list_confirmed_causes(LINE, verifier, rejected, proven=False) == []
    assert bool(list_confirmed_causes(LINE, verifier, rejected, impossible=True)) == is_impossible


def test_no_rejection_of_a_feasible_request_is_confirmed():
    confirmed_count = 0
    for seed in range(150):
        topology, request = make_constrained_case(seed)
        if list_confirmed_causes(topology, Verifier(topology), request):
            confirmed_count += 1
            assert brute_force_min_cost(topology, request) is None, seed
    assert confirmed_count > 10
