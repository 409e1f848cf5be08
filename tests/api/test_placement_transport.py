"""The transport of slices, through `place`, scenarios, files, the environment, training and studies."""

import json
import pickle
from dataclasses import replace

import gymnasium
import pytest

import slicewave as sw
import slicewave.environments
from tests.state.lightpath_factories import make_chain_slice, make_optical_topology

pytestmark = pytest.mark.usefixtures("in_process_studies")

LINE = make_optical_topology("abc", wavelengths=4)


def add_bandwidth(topology):
    return topology.with_capacities(bandwidth=100)


@pytest.mark.parametrize(
    ("topology", "options", "expected"),
    [
        (LINE, {}, "lightpaths"),
        (add_bandwidth(LINE), {}, "links"),
        (LINE, {"bandwidth": 100}, "links"),
        (add_bandwidth(LINE), {"transport": "lightpaths"}, "lightpaths"),
        (replace(LINE, wavelengths=None), {"wavelengths": 8}, "lightpaths"),
        (replace(LINE, wavelengths=None), {}, "links"),
    ],
)
def test_default_transport(topology, options, expected):
    assert sw.placement_problem(topology, [], **options).transport == expected


@pytest.mark.parametrize(
    ("link_fields", "options", "message"),
    [
        (
            {"reverse_bandwidth": 5},
            {"bandwidth": 100},
            "request s: link f0 - f1 has a reverse_bandwidth, but",
        ),
        (
            {"reverse_bandwidth": [1, 2]},
            {"periods": 3},
            "request s: reverse_bandwidth of .* 2 periods, .* has 3",
        ),
        ({}, {"bandwidth": 100, "reach_km": 80}, "--reach-km applies to lightpaths"),
        ({}, {"bandwidth": 100, "flow_solver": "min-lp"}, "--flow-solver applies to lightpaths"),
        ({}, {"transport": "lightpath"}, 'did you mean "lightpaths"'),
        ({}, {"one_way": True}, "cannot be one-way"),
        ({}, {"flow_solver": "planner"}, "needs all flows at once"),
        ({}, {"flow_settings": {"k": 3}}, "give --flow-solver"),
    ],
)
def test_input_that_cannot_be_enforced_is_an_error(link_fields, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.place(LINE, [make_chain_slice("s", "ac", 10, link_fields=link_fields)], **options)


def test_request_with_other_periods_than_the_first_is_named():
    trace = [make_chain_slice("first", "ac", [1, 2]), make_chain_slice("second", "ac", [1, 2, 3])]
    with pytest.raises(sw.InputError, match="request second: bandwidth of link f0 - f1 has 3 periods"):
        sw.place(LINE, trace)


def test_latency_counts_the_router_that_regenerates():
    links = (LINE.links[0]._replace(length_km=90), LINE.links[1]._replace(length_km=105))
    topology = replace(LINE, links=links)
    trace = [
        make_chain_slice(bound, "ac", 1, link_fields={"max_latency_ms": float(bound)})
        for bound in ("1", "1.025")
    ]
    assert sw.place(topology, trace).decisions[0]["paths"][0]["latency_ms"] == 0.975
    rejected, accepted = sw.place(topology, trace, reach_km=120).decisions
    assert (rejected["cause"], rejected["impossible"]) == ("latency", True)
    assert "1025" in rejected["reason"]
    assert accepted["paths"][0]["latency_ms"] == 1.025


@pytest.mark.parametrize(("protect_against", "is_accepted"), [("links", True), ("nodes", False)])
def test_backup_avoids_the_sites_of_its_route_if_asked(protect_against, is_accepted):
    bow_tie = make_optical_topology("abca", "cdec", wavelengths=4)  # every route from a to e passes c
    trace = [make_chain_slice("s", "ae", 10, link_fields={"protected": True})]
    assert sw.place(bow_tie, trace, protect_against=protect_against).accepted == is_accepted


def test_protect_against_without_a_protected_link_gets_a_note():
    problem = sw.placement_problem(LINE, [make_chain_slice("s", "ac", 10)], protect_against="nodes")
    assert any('"protected": true' in note for note in problem.topology.notes)


def test_bandwidth_above_every_mode_is_refused_by_name():
    (decision,) = sw.place(LINE, [make_chain_slice("s", "abc", 10, [20, 101])]).decisions
    assert (decision["cause"], decision["impossible"]) == ("line rate", True)
    assert "link f1 - f2 needs 101 Gbps" in decision["reason"]


def test_rates_are_read_with_units_and_saved_unchanged(tmp_path):
    link = {
        "source": "u",
        "target": "v",
        "bandwidth (Mbps)": [500, "1.5 Gbps"],
        "Reverse bandwidth": "45 Gbps",
    }
    record = {"id": 1, "nodes": [{"id": "u", "cpu": 1}, {"id": "v", "cpu": 1}], "links": [link]}
    (tmp_path / "slices.jsonl").write_text(json.dumps(record))
    (request,) = sw.read_requests(tmp_path / "slices.jsonl")
    assert request.links == [sw.VirtualLink("u", "v", (0.5, 1.5), reverse_bandwidth=45)]
    run = sw.place(LINE, tmp_path / "slices.jsonl", out=tmp_path / "run")
    assert run.revenue == 2 + (1 + 45) / 2
    assert list(sw.read_requests(tmp_path / "run" / "requests.jsonl")) == [request]


def test_flows_of_an_existing_plan_keep_their_capacity(tmp_path):
    topology = make_optical_topology("ab")
    sw.groom(
        topology, sw.Flows.from_flows([sw.Flow("slice:0:0", "a", "b", [70])]), "min-lp", out=tmp_path / "plan"
    )
    trace = [
        make_chain_slice(0, "ab", 31),
        make_chain_slice(1, "ab", [30, 5], link_fields={"reverse_bandwidth": 100}),
    ]
    run = sw.place(topology, trace, existing=tmp_path / "plan")
    assert [decision["accepted"] for decision in run.decisions] == [False, True]


class LastNodes:
    """Chooses hosts without knowing about lightpaths."""

    def place(self, state, request):
        return sw.Placement.of([1, 2], [[1]])


class LastWavelength:
    """Sets up one lightpath over the link from b to c."""

    def route(self, state, flow):
        return (sw.Lightpath(3, ("b", "c"), ("bc",)),)


def test_own_placement_solver_works_with_own_flow_solver():
    run = sw.place(LINE, [make_chain_slice("s", ["abc", "abc"], 10)], LastNodes, flow_solver=LastWavelength)
    (lightpath,) = run.decisions[0]["paths"][0]["lightpaths"]
    assert (lightpath["path"], lightpath["wavelength"]) == (["b", "c"], 3)


def test_shipped_scenario_has_asymmetric_daily_rates():
    problem = sw.placement_problem("5g-wdm")
    assert problem.optical.periods == 24
    video = next(request for request in problem.trace(0) if request.service_class == "eMBB").links[0]
    assert video.reverse_bandwidth[20] > video.bandwidth[20]
    assert video.bandwidth[20] == pytest.approx(5 * video.bandwidth[4], abs=1e-5)
    assert sw.place(problem, count=60).acceptance == 1


def test_environment_routes_on_lightpaths():
    trace = [make_chain_slice(id, "ab", 60, arrival=id) for id in range(2)]
    environment = gymnasium.make(
        "slicewave/Placement-v0", scenario=make_optical_topology("ab"), requests=trace
    ).unwrapped
    environment.reset(seed=0)
    environment.step(0)
    _, reward, _, _, info = environment.step(1)
    assert (reward, info["accepted"]) == (1, True)
    for copy in (pickle.loads(pickle.dumps(environment)), environment):
        info = {}
        for action in (0, 1):
            if "accepted" not in info:
                *_, info = copy.step(action)
        assert not info["accepted"]
        assert len(copy.state.optical.lightpaths) == 1


def test_study_pairs_a_placement_solver_with_a_trained_flow_solver(tmp_path):
    changes = {"requests.count": 30}
    sw.train("tuned-weights", "5g-wdm", out=tmp_path / "weights", settings={"days": 1}, changes=changes)
    (tmp_path / "study.toml").write_text(
        """
        job = "placement"
        seeds = 1
        scenarios = [{ network = "5g-wdm", count = 30 }]
        [[solvers]]
        solver = "search"
        settings = { flow_solver = "tuned-weights", flow_model = "weights" }
        """
    )
    sw.study(tmp_path / "study.toml", out=tmp_path / "study", workers=1)
    expected = sw.place("5g-wdm", count=30, flow_solver="tuned-weights", flow_model=tmp_path / "weights")
    (result_path,) = (tmp_path / "study").glob("runs/*/result.json")
    metrics = json.loads(result_path.read_text())["metrics"]
    assert (metrics["cost"], metrics["lightpaths"]) == (expected.cost, expected.lightpaths)
