"""The audit of slices on lightpaths measures valid decisions, and detects each kind of invalid one."""

from dataclasses import replace
from itertools import pairwise

import pytest

import slicewave as sw
from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Rules
from slicewave.simulation.lightpath_verifier import LightpathVerifier
from slicewave.simulation.slice_audit import PlacementAudit

# A ring with the chord a - c. Each link is 100 km, which takes 0.5 ms.
NETWORK = sw.Topology(
    tuple(sw.Node(id, {"cpu": 10}, transceivers=3) for id in "abcd"),
    tuple(
        sw.Link(id, id[0], id[1], length_km=100, srlg=("duct",) if id in ("ab", "ac") else ())
        for id in ("ab", "bc", "cd", "ad", "ac")
    ),
    wavelengths=4,
    wavelength_gbps=100,
)


def make_problem(periods=1, topology=NETWORK, **rules):
    return Problem.without_flows(topology, periods, Rules(**rules))


def make_slice(id, bandwidth=60, cpu=1, link_fields=None, **fields):
    functions = [sw.Function("f", {"cpu": cpu}, processing_ms=0.1), sw.Function("g", {"cpu": cpu})]
    return sw.Request(id, functions, [sw.VirtualLink("f", "g", bandwidth, **link_fields or {})], **fields)


def describe_route(text, mode=None):
    """Return the lightpaths, nodes and links of a route such as "ab0 bcd1": nodes, then the wavelength."""
    lightpaths = []
    for word in text.split():
        links = ["".join(sorted(hop)) for hop in pairwise(word[:-1])]
        lightpaths.append(
            {"path": list(word[:-1]), "links": links, "wavelength": int(word[-1]), "mode": mode}
        )
    nodes = [text[0], *(node for lightpath in lightpaths for node in lightpath["path"][1:])]
    return lightpaths, nodes, [link for lightpath in lightpaths for link in lightpath["links"]]


def make_decision(id, route, backup="", mode=None, **path_fields):
    """Return the decision for `make_slice`. A `backup` of None is one that a failure has removed."""
    lightpaths, nodes, links = describe_route(route, mode)
    path = {"source": "f", "target": "g", "path": nodes, "links": links, "lightpaths": lightpaths}
    path["latency_ms"] = 0.5 * len(links) + 0.05 * (len(lightpaths) - 1)
    if backup != "":
        values = describe_route(backup, mode) if backup else (None, None, None)
        path |= zip(("backup_lightpaths", "backup", "backup_links"), values, strict=True)
    return {
        "id": id,
        "accepted": True,
        "hosts": {"f": nodes[0], "g": nodes[-1]},
        "paths": [path | path_fields],
    }


def make_event(moved=(), dropped=(), **fields):
    return {"time": 5, "action": "fail", "moved": list(moved), "dropped": list(dropped)} | fields


def run_audit(problem, *steps, max_moves=0, warmup=0):
    """Return the results of `steps`, each of which is an event or a request with its decision."""
    audit = PlacementAudit(
        problem.topology, warmup, max_moves, keep_decisions=False, keep_table=True, optical_problem=problem
    )
    for step in steps:
        if isinstance(step, dict):
            audit.add_event(step)
        else:
            audit.add_decision(*step)
    return audit.compute_results()


PROTECTED = {"protected": True}
FIRST = make_slice(1), make_decision(1, "abc0")
CHAIN = [sw.Chain(("g", "f"), 1.149999)]


@pytest.mark.parametrize(
    ("rules", "second_request", "decision", "message"),
    [
        ({}, make_slice(2, cpu=9.5), make_decision(2, "ad0"), "cpu of node a is over capacity"),
        ({}, make_slice(2, 41), make_decision(2, "abc0"), "carries 101 Gbps"),
        ({}, make_slice(2, 41), make_decision(2, "cba0"), "carries 101 Gbps"),
        ({}, make_slice(2, 1, link_fields={"reverse_bandwidth": 41}), make_decision(2, "abc0"), "101 Gbps"),
        ({}, make_slice(2, (40, 41)), make_decision(2, "abc0"), "101 Gbps in period 2"),
        ({}, make_slice(2, (1, 1, 1)), make_decision(2, "abc0"), "period"),
        ({"headroom": 0.1}, make_slice(2, 31), make_decision(2, "abc0"), "may carry 90 Gbps"),
        ({}, make_slice(2), make_decision(2, "ab0"), "clashes"),
        ({}, make_slice(2), make_decision(2, "ab4"), "no wavelength 4"),
        ({}, make_slice(2), make_decision(2, "bd0"), "bd"),
        ({}, make_slice(2), make_decision(2, "ad0", mode="x"), 'no mode "x"'),
        ({}, make_slice(2), make_decision(2, "ad0 cb1"), "no lightpath that starts at d"),
        ({}, make_slice(2, 1), make_decision(2, "ab1 ba2 ad0"), "transceivers|twice"),
        ({}, make_slice(2), make_decision(2, "ad0", lightpaths=[]), "does not join"),
        ({}, make_slice(2), make_decision(2, "ad0", links=["ab"]), "other nodes or links"),
        ({}, make_slice(2), make_decision(2, "ad0", latency_ms=0.4), "its latency_ms is 0.4"),
        ({}, make_slice(2), make_decision(2, "ad0", switched=True), "cannot have switched"),
        ({}, make_slice(2), make_decision(2, "ad0", backup_lightpaths=[]), "but no backup"),
        ({}, make_slice(2), make_decision(2, "ad0", "acd0"), "backup that is not reserved"),
        (
            {},
            make_slice(2, link_fields={"max_latency_ms": 1}),
            make_decision(2, "ad0 dc0"),
            "max_latency_ms=1",
        ),
        ({}, make_slice(2, chains=CHAIN), make_decision(2, "ad0 dc0"), "the chain g > f exceeds"),
        ({}, make_slice(2, link_fields=PROTECTED, chains=CHAIN), make_decision(2, "ad0", "ac0 cd0"), "chain"),
        ({}, make_slice(2, link_fields=PROTECTED), make_decision(2, "ad0", None), "needs a backup"),
        ({}, make_slice(2, link_fields=PROTECTED), make_decision(2, "ad0", "ad1"), "shares no link"),
        ({}, make_slice(2, link_fields=PROTECTED), make_decision(2, "ac0", "abc1"), "duct"),
        ({}, make_slice(2, link_fields=PROTECTED), make_decision(2, "adc0", "abc0"), "120 Gbps .* is cut"),
        ({"reach_km": 200}, make_slice(2), make_decision(2, "abcd1"), "beyond the reach"),
        ({"max_chain": 1}, make_slice(2), make_decision(2, "ad0 dc0"), "max_chain=1"),
        ({"dedicated": True}, make_slice(2, 1), make_decision(2, "abc0"), "dedicated"),
    ],
)
def test_invalid_decision_raises_error(rules, second_request, decision, message):
    problem = make_problem(periods=2, **rules)
    run_audit(problem, FIRST)
    with pytest.raises(sw.VerificationError, match=f"request 2: .*({message})"):
        run_audit(problem, FIRST, (second_request, decision))


def test_transceivers_are_limited():
    steps = [(make_slice(id), make_decision(id, f"ab{id}")) for id in range(4)]
    run_audit(make_problem(), *steps[:3])
    with pytest.raises(sw.VerificationError, match="has 3 transceivers"):
        run_audit(make_problem(), *steps)


def test_each_direction_and_period_has_its_own_capacity():
    uplink = make_slice(1, (90, 10), link_fields={"reverse_bandwidth": (10, 30)})
    downlink = make_slice(2, (90, 70), link_fields={"reverse_bandwidth": (10, 90)})
    steps = (uplink, make_decision(1, "ab0")), (downlink, make_decision(2, "ba0"))
    results = run_audit(make_problem(periods=2), *steps)
    assert (results["lightpaths"], results["cost"]) == (1, 4 + 35 + 65)


def test_backups_share_capacity_only_if_no_cut_hits_both_slices():
    def protect(id, route):
        return make_slice(id, link_fields=PROTECTED), make_decision(id, route, "adc0")

    without_duct = replace(NETWORK, links=tuple(link._replace(srlg=()) for link in NETWORK.links))
    steps = protect(1, "abc0"), protect(2, "ac0")
    assert run_audit(make_problem(topology=without_duct), *steps)["lightpaths"] == 3
    with pytest.raises(sw.VerificationError, match=r'120 Gbps .* "duct"'):
        run_audit(make_problem(), *steps)


def test_resizes_migrations_and_departures_release_lightpaths():
    resize = make_slice(2, 100, replaces=1, lifetime=2), make_decision(2, "abc0")
    migration = make_slice(3, arrival=1), make_decision(3, "ab0") | {"moved": [make_decision(2, "adc0")]}
    successor = make_slice(4, arrival=2), make_decision(4, "ad0")
    assert run_audit(make_problem(), FIRST, resize, migration, successor, max_moves=1)["moved"] == 1
    early_successor = make_slice(4, arrival=1.9), make_decision(4, "ad0")
    with pytest.raises(sw.VerificationError, match=r"request 4: .*clashes"):
        run_audit(make_problem(), FIRST, resize, migration, early_successor, max_moves=1)
    colliding = make_slice(3), make_decision(3, "ad0") | {"moved": [make_decision(1, "adc0")]}
    with pytest.raises(sw.VerificationError, match=r"request 1: .*clashes"):
        run_audit(make_problem(), FIRST, colliding, max_moves=1)


def test_dry_run_leaves_both_layers_unchanged():
    verifier = LightpathVerifier(make_problem())
    verifier.check_decision(*FIRST)
    before = dict(verifier.residual), dict(verifier.usage.route_counts)
    verifier.check_decision(make_slice(1, 100), make_decision(1, "ab0"), replaced_id="1", keep=False)
    assert (verifier.residual, verifier.usage.route_counts) == before
    with pytest.raises(sw.VerificationError, match="101 Gbps"):
        verifier.check_decision(make_slice(2, 41), make_decision(2, "abc0"))


SWITCHED = make_decision(2, "cd0", None, switched=True)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (make_event(link="bc"), "exactly the slices"),
        (make_event(node="b"), "exactly the slices"),
        (make_event(link="cd", dropped=[1, 2]), "exactly the slices"),
        (make_event(link="bc", moved=[make_decision(1, "abc1")]), "has failed"),
        (make_event(link="bc", moved=[make_decision(1, "ac0")]), "clashes"),
        (make_event(link="bc", moved=[make_decision(1, "ac1", switched=True)]), "not its backup"),
        (make_event(link="ac", dropped=[2]), "switch to its backups"),
        (make_event(link="ac", moved=[make_decision(2, "cba0 ad1", None)]), "switch to its backups"),
        (make_event(link="bc", dropped=[1], moved=[SWITCHED]), "keep its hosts"),
    ],
)
def test_invalid_event_raises_error(event, message):
    protected = make_slice(2, 10, link_fields=PROTECTED), make_decision(2, "cad0", "cd0")
    results = run_audit(make_problem(), FIRST, protected, make_event(link="ac", moved=[SWITCHED]))
    assert [row["end_reason"] for row in results["signoff"]] == [None, "switched to backup", None]
    with pytest.raises(sw.VerificationError, match=message):
        run_audit(make_problem(), FIRST, protected, event)


def make_problem_with_existing_flow():
    flows = Flows.from_flows([sw.Flow("old", "a", "b", [50])])
    lightpaths = (Lightpath(0, ("a", "b"), ("ab",)), Lightpath(0, ("c", "d"), ("cd",)))
    return Problem(NETWORK, flows, Rules(), Plan(lightpaths, {"old": (0,)}))


def test_existing_lightpaths_and_flows_keep_their_capacity():
    problem = make_problem_with_existing_flow()
    assert run_audit(problem, (make_slice(1, 50), make_decision(1, "ab0")))["lightpaths"] == 2
    for route, message in (("ab0", "110 Gbps"), ("adc0", "clashes")):
        with pytest.raises(sw.VerificationError, match=message):
            run_audit(problem, (make_slice(1), make_decision(1, route)))


def test_event_must_restore_or_drop_exactly_the_flows_that_it_cuts():
    def check_flows(link, changed=(), dropped=()):
        records = [{"id": "old", "lightpaths": describe_route(route)[0]} for route in changed]
        event = make_event(link=link, flows={"changed": records, "dropped": list(dropped)})
        return run_audit(make_problem_with_existing_flow(), event)

    assert check_flows("ab", changed=["acb0"])["dropped_flows"] == 0
    assert check_flows("ab", dropped=["old"])["dropped_flows"] == 1
    for link, changes, message in (
        ("ab", {}, "crosses a failed"),
        ("ab", {"changed": ["ac0"]}, 'not at "b"'),
        ("ab", {"dropped": ["old", "old"]}, "twice"),
        ("cd", {"dropped": ["old"]}, "does not cut"),
        ("cd", {"changed": ["acb0"]}, "does not cut"),
    ):
        with pytest.raises(sw.VerificationError, match=message):
            check_flows(link, **changes)


def test_optical_metrics_match_worked_example():
    """After the warm-up, 1 lightpath is up for 2 time units, 3 are for 1, and 2 are for 1."""
    problem = make_problem(modes=(Mode(name="m", gbps=100, slots=2, cost=5),))
    steps = [
        (make_slice(0, lifetime=1), make_decision(0, "ab0 bc0 cd0", mode="m")),
        (make_slice(1, arrival=1, lifetime=3), make_decision(1, "abc0", mode="m")),
        (make_slice(2, arrival=3), make_decision(2, "ad0 dc0", mode="m")),
        (make_slice(3, 1, arrival=5), make_decision(3, "ad0", mode="m")),
    ]
    results = run_audit(problem, *steps, warmup=1)
    expected = {
        "lightpaths": 3,
        "mean_lightpaths": (2 + 3 + 2) / 4,
        "transceivers": 6,
        "transceiver_cost": 30,
        "wavelength_links": 2 * 2 * 4,
        "spectrum_utilisation": 2 * (2 * 3 + 2 * 2) / 4 / (5 * 4),
        "mean_chain": 4 / 3,
        "cost": 6 + 120 + 120 + 1,
    }
    assert {name: results[name] for name in expected} == pytest.approx(expected)
    assert results["node_transceivers"] == {"a": 2, "c": 2, "d": 2}
    assert results["history"]["lightpaths"].tolist() == [3, 1, 3, 2]
    assert [row["latency_ms"] for row in results["signoff"]] == [1.6, 1, 1.05, 0.5]
