"""Pre-emption in `place` and `route`: files, metrics, and what the verifiers refuse."""

import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from tests.grooming.factories import draw_rule_names, make_rich_problem
from tests.placement.factories import make_eventful_case, make_request, make_topology
from tests.state.lightpath_factories import make_chain_slice, make_multilayer_case, make_optical_topology
from tests.state.operation_factories import set_priority

TRACE = """id,source,target,arrival,lifetime,gbps,priority,preempt
low,a,b,0,10,100,,
high,a,b,1,10,100,1,yes
top,a,c,2,10,100,2,yes
"""
TWO_NODES = make_topology({"a": 4, "b": 2}, [("a", "b", 1)])


def read_decisions(directory):
    return [json.loads(line) for line in (directory / "decisions.jsonl").read_text().splitlines()]


def make_slice_trace():
    """Return requests of which the last displaces "small", which fits node b, and "large", which does not."""
    on_node_a = {"f": ("a",)}
    return [
        make_request("filler", {"f": 2}, hosts={"f": ("b",)}, lifetime=1),
        make_request("small", {"f": 1}, lifetime=10),
        make_request("large", {"f": 3}, lifetime=10, service_class="bulk"),
        make_request("high", {"f": 4}, hosts=on_node_a, arrival=5, lifetime=5, priority=1, preempt=True),
    ]


def route_trace(directory, text=TRACE):
    (directory / "trace.csv").write_text(text)
    topology = make_optical_topology("abca")
    return sw.route(topology, directory / "trace.csv", "ksp-ff", out=directory / "run")


def test_place_reports_and_counts_what_it_displaces(tmp_path):
    run = sw.place(TWO_NODES, make_slice_trace(), out=tmp_path)
    decision = read_decisions(tmp_path)[-1]
    assert decision["preempted"] == ["small", "large"]
    assert [(entry["id"], entry["hosts"]) for entry in decision["restored"]] == [("small", {"f": "b"})]
    assert (run.preempted, run.lost_to_preemption, run.dropped) == (2, 1, 0)
    assert run.classes["bulk"]["lost_to_preemption"] == 1
    assert run.revenue_share == pytest.approx((2 + 10 + 15 + 20) / (2 + 10 + 30 + 20))
    assert [(row["outcome"], row["dropped_at"]) for row in run.table][2] == ("preempted", 5)
    assert sw.verify(tmp_path).preempted == 2


def test_summary_omits_preemption_unless_a_request_asks_for_it():
    assert "preempted" not in sw.place(TWO_NODES, make_slice_trace()[:3]).summary()


def test_offline_placement_refuses_preempt():
    with pytest.raises(sw.InputError, match="--ignore-column preempt"):
        sw.place(TWO_NODES, make_slice_trace(), offline=True)


def test_slice_displaces_a_flow_of_the_existing_plan(tmp_path):
    topology = make_optical_topology("ab")
    sw.groom(
        topology, sw.Flows.from_flows([sw.Flow("flow", "a", "b", [60])]), "min-lp", out=tmp_path / "plan"
    )
    request = make_chain_slice("s", "ab", 60, priority=1, preempt=True)
    run = sw.place(topology, [request], existing=tmp_path / "plan", out=tmp_path / "run")
    assert read_decisions(tmp_path / "run")[0]["flows"] == {"preempted": ["flow"], "restored": []}
    assert run.dropped_flows == sw.verify(tmp_path / "run").dropped_flows == 1


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "message"),
    [
        ("requests.jsonl", ',"preempt":true', "", 'only an accepted request with "preempt"'),
        ("requests.jsonl", '"priority":1,', "", "priority 0 is not below 0"),
        ("requests.jsonl", '"cpu":4', '"cpu":3', "small, which still fits"),
        ("decisions.jsonl", '["small","large"]', '["small"]', "over capacity"),
        ("decisions.jsonl", '["small","large"]', '["large"]', "one that it does not pre-empt"),
        (
            "decisions.jsonl",
            '["small","large"]',
            '["small","large","filler"]',
            "filler, which is not running",
        ),
    ],
)
def test_verifier_refuses_an_invalid_preemption_of_slices(tmp_path, file_name, old_text, new_text, message):
    sw.place(TWO_NODES, make_slice_trace(), out=tmp_path)
    path = tmp_path / file_name
    path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(tmp_path)


def test_route_reports_and_counts_what_it_displaces(tmp_path):
    run = route_trace(tmp_path)
    decision = read_decisions(tmp_path / "run")[-1]
    assert (decision["preempted"], decision["restored"]) == (["high"], [])
    assert (run.blocked, run.preempted, run.lost_to_preemption) == (0, 1, 1)
    assert sw.verify(tmp_path / "run").preempted == 1


@pytest.mark.parametrize(
    ("file_name", "old_text", "new_text", "message"),
    [
        ("flows.csv", ",2,yes", ",2,no", 'does not have "preempt"'),
        ("flows.csv", ",2,yes", ",1,yes", "not a carried flow of lower priority"),
        ("decisions.jsonl", '["high"]', '["low"]', "lightpath|capacity"),
    ],
)
def test_verifier_refuses_an_invalid_preemption_of_flows(tmp_path, file_name, old_text, new_text, message):
    route_trace(tmp_path)
    path = tmp_path / "run" / file_name
    path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(tmp_path / "run")


def test_priority_column_is_read_as_people_type_it(tmp_path):
    path = tmp_path / "trace.csv"
    header = "source;target;arrival;lifetime;gbps;Priority;Pre-empt\n"
    path.write_text(header + "a;b;0;1;1;2,0;TRUE\na;b;0;1;1; -1 ;\na;b;0;1;1;;no\n")
    [arrivals] = sw.read_trace(path)
    assert [(flow.priority, flow.preempt) for flow in arrivals.flows] == [(2, True), (-1, False), (0, False)]
    path.write_text(header + "a;b;0;1;1;gold;\n")
    with pytest.raises(sw.InputError, match=r'row 2.*"gold" is not a valid priority'):
        list(sw.read_trace(path))
    assert len(list(sw.read_trace(path, ignore="Priority"))) == 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("transport", ["links", "lightpaths"])
def test_random_placement_runs_verify(tmp_path, transport, seed):
    if transport == "links":
        topology, trace, events = make_eventful_case(seed, SOLVERS.build_solver("search"))
        options = {}
    else:
        topology, trace, events, options = make_multilayer_case(seed)
    random = Random(seed)
    trace = [
        replace(set_priority(request, random.randint(0, 3), random.random() < 0.7), lifetime=4)
        for request in trace
    ]
    run = sw.place(topology, trace, events=events, max_moves=seed % 2, out=tmp_path, **options)
    assert sw.verify(tmp_path).preempted == run.preempted > 0


@pytest.mark.parametrize("seed", range(3))
def test_random_routing_runs_verify(tmp_path, seed):
    random = Random(seed)
    problem = make_rich_problem(seed, flows=80, protected=0.3, rule_names=draw_rule_names(seed))
    flows = sw.Flows.from_flows(
        set_priority(flow, random.randint(0, 3), random.random() < 0.7) for flow in problem
    )
    trace = sw.Arrivals(flows, np.arange(len(flows)), np.full(len(flows), 50))
    link_id = random.choice(problem.topology.links).id
    events = [sw.Event(40, "fail", link=link_id), sw.Event(60, "recover", link=link_id)]
    rules = problem.rules.model_dump(exclude={"equipment"}, exclude_defaults=True)
    run = sw.route(problem.topology, trace, events=events, out=tmp_path, **rules)
    assert sw.verify(tmp_path).preempted == run.preempted > 0
