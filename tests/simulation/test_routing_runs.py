"""Dynamic routing runs: their metrics, causes of blocking, failures and verification."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import slicewave as sw
from slicewave.cli.main import main
from slicewave.grooming.dynamic.solvers import FfKsp, KspFf, Lookahead
from tests.grooming.factories import make_network, make_rich_problem

RWA_RULES = {"dedicated": True, "max_chain": 1}


def make_trace(*rows):
    """Each row has two one-letter nodes, an arrival, a lifetime and a demand."""
    ends, arrival, lifetime, gbps = zip(*rows, strict=True)
    ids = tuple(map(str, range(len(rows))))
    return sw.Arrivals(
        sw.Flows(ids, *zip(*ends, strict=True), np.array(gbps, float)[:, None]), arrival, lifetime
    )


def read_decisions(directory):
    return [json.loads(line) for line in (directory / "decisions.jsonl").read_text().splitlines()]


class PerFlowSolver:
    """Wraps a solver so that the simulator calls it for each flow, and not in the compiled loop."""

    def __init__(self, solver):
        self.route = solver.route


def test_single_link_blocking_matches_erlang_b():
    expected = (7**10 / math.factorial(10)) / sum(7**n / math.factorial(n) for n in range(11))
    traffic = sw.Poisson(erlang=7, gbps=1, count=60_000, warmup=100)
    run = sw.route(make_network("ab", 10), traffic, "ksp-ff", **RWA_RULES)
    low, high = run.blocking_interval
    assert low < expected < high < low + 0.012
    assert run.causes == {"full links": run.blocked}
    assert run.offered_erlang == pytest.approx(7, rel=0.02)
    assert run.utilisation == pytest.approx(0.7 * (1 - expected), abs=0.01)


@pytest.mark.parametrize("solver", ["ksp-ff", "min-wl"])
def test_utilisation_is_time_averaged(solver):
    leases = make_trace(*(("ab", 24 * day, 23, 10) for day in range(4)))
    assert sw.route(make_network("ab", 1), leases, solver).utilisation == pytest.approx(23 / 24)
    assert sw.route(make_network("ab", 2), make_trace(("ab", 0, 1, 1)), solver).utilisation == 0.5
    # From 2 to 12, two flows share a lightpath until 6. Another is active from 4 until its link fails at 5.
    flows = make_trace(("ab", 0, 3, 1), ("ab", 2, 4, 1), ("bc", 4, 99, 1), ("ab", 12, 1, 1))
    run = sw.route(make_network("ab bc", 1), flows, solver, warmup=1, events=[sw.Event(5, "fail", link="1")])
    assert (run.duration, *run.link_load, run.utilisation) == pytest.approx((10, 0.4, 0.1, 0.25))


def test_summary_states_every_rule_and_format_1_summary_verifies(tmp_path):
    sw.route(
        make_network("ab", 1), make_trace(("ab", 0, 1, 1)), one_way=True, max_stretch="none", out=tmp_path
    )
    path = tmp_path / "summary.json"
    summary = json.loads(path.read_text())
    assert (summary["rules"]["one_way"], summary["rules"]["max_stretch"]) == (True, "none")
    path.write_text(json.dumps(summary | {"utilisation": 0}))
    with pytest.raises(sw.VerificationError, match="utilisation"):
        sw.verify(tmp_path)
    del summary["duration"]
    path.write_text(json.dumps(summary))
    with pytest.raises(sw.VerificationError, match="duration"):
        sw.verify(tmp_path)
    del summary["rules"]["one_way"], summary["rules"]["max_stretch"]  # format 1 omits these two values
    path.write_text(json.dumps(summary | {"utilisation": 0, "format_version": 1}))
    assert sw.verify(tmp_path).utilisation == 0.5


def test_run_reports_warmup_late_failure_and_solver_rules():
    solver = PerFlowSolver(KspFf())
    solver.default_rules = {"one_way": True, "max_stretch": "none", "dedicated": False}
    flows = make_trace(("ab", 0, 9, 1), ("ab", 1, 9, 1))
    events = [sw.Event(2, "fail", link="0")]
    run = sw.route(make_network("ab", 1), flows, solver, warmup=1, events=events, max_stretch=2)
    assert run.rows()[0] == ("warm-up", "1 flow, not counted")
    assert run.notes == (
        "rules that were not given are as in the solver's training: one_way = True",
        "nothing arrives after the failure at 2, so it turns nothing away",
    )


def test_grooming_scenario_supplies_network_and_rules():
    run = sw.route("admire9", make_trace(("08", 0, 1, 1)))
    assert (run.blocked, run.rules.one_way, len(run.topology.nodes)) == (0, True, 9)


def test_generated_flows_can_be_sized_on_a_bare_topology():
    run = sw.route(make_network("ab", 9), erlang=1, count=20, changes={"arrivals.gbps": "2"})
    assert run.history["gbps"].tolist() == [2] * 15


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("nsfnet", {"wavelength_gbps": 10}, "leave out --wavelength-gbps"),
        ("nsfnet", {"flows": "orders.csv", "changes": {"arrivals.erlang": 30}}, "is for generated traffic"),
        ("nsfnet", {"count": 9}, "warm-up of 3,000; .* --warmup"),
        ("admire9", {"erlang": 1}, "up to 100 Gbps, but no lightpath carries over 10; .*arrivals.gbps"),
        ("admire9", {"erlang": 1, "changes": {"shaping.scale": 2}}, '"shaping.scale" is for `groom`'),
    ],
)
def test_option_without_effect_is_rejected(network, options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.route(network, **options)


@pytest.mark.parametrize("one_way", [True, False])
@pytest.mark.parametrize(
    "route", [sw.Lightpath(0, ("a", "b"), ("0",)), [sw.Lightpath(0, ["a", "b"], ["0"])], ["a", "b"], True]
)
def test_malformed_route_error_describes_expected_type(route, one_way):
    solver = SimpleNamespace(route=lambda state, flow: route)
    with pytest.raises(sw.VerificationError, match="a route is a tuple of Lightpaths"):
        sw.route(make_network("ab", 1), make_trace(("ab", 0, 1, 1)), solver, one_way=one_way)


def test_default_warmup_removes_initial_transient():
    expected = 1.0
    for slots in range(1, 1_001):
        expected = 1_500 * expected / (slots + 1_500 * expected)  # Erlang B, by its recurrence
    run = sw.route(
        make_network("ab", 1_000), sw.Poisson(erlang=1_500, gbps=1), "ksp-ff", count=16_000, **RWA_RULES
    )
    assert (run.warmup, run.flows) == (7_500, 8_500)
    assert run.blocking == pytest.approx(expected, abs=0.02)  # 0.036 less without a warm-up


@pytest.mark.parametrize(
    ("fields", "arguments", "expected"),
    [
        ({}, {}, (100_000, 50)),
        ({}, {"count": 60}, (60, 30)),
        ({"warmup": 0}, {}, (100_000, 0)),
        ({"count": 900, "warmup": 20}, {"warmup": 0}, (900, 0)),
        ({"erlang": 30_000}, {}, (300_000, 150_000)),
    ],
)
def test_poisson_count_and_warmup_defaults(fields, arguments, expected):
    assert sw.Poisson(**{"erlang": 10} | fields).resolve_count_and_warmup(**arguments) == expected


def test_scenario_needs_no_arrivals_if_flows_are_given(tmp_path):
    (path := tmp_path / "scenario.toml").write_text(
        'topology.source = "sndlib/polska"\ncapacities = { wavelengths = 2, wavelength_gbps = 100 }'
    )
    assert sw.route(path, erlang=4, count=100).flows == 80
    with pytest.raises(sw.InputError, match="no flows to route"):
        sw.route(path)


def test_confidence_interval_has_nominal_coverage():
    expected = (2**3 / 6) / (1 + 2 + 2 + 2**3 / 6)
    traffic = sw.Poisson(erlang=2, gbps=1, count=1_000)
    runs = [sw.route(make_network("ab", 3), traffic, "ksp-ff", seed=seed, **RWA_RULES) for seed in range(100)]
    assert sum(run.blocking_interval[0] < expected < run.blocking_interval[1] for run in runs) >= 88
    assert np.mean([np.diff(run.blocking_interval) for run in runs]) < 5 * np.std(
        [run.blocking for run in runs]
    )


@pytest.mark.parametrize("solver", ["ksp-ff", "short-hops"])
def test_departure_precedes_simultaneous_arrival(solver, tmp_path):
    flows = make_trace(
        ("ab", 0.1, 0.2, 8), ("ab", 0.29, 1, 4), ("ab", 0.3, 0, 8), ("ab", 0.3, math.inf, 6), ("ab", 9, 1, 6)
    )
    run = sw.route(make_network("ab", 1), flows, solver, out=tmp_path)
    assert [decision["accepted"] for decision in read_decisions(tmp_path)] == [True, False, True, True, False]
    assert (run.blocking, run.bandwidth_blocking) == (0.4, 10 / 32)
    assert sw.route(make_network("ab", 1), flows, solver, warmup=2).blocking == 1 / 3


@pytest.mark.parametrize("seed", range(24))
def test_compiled_loop_matches_per_flow_decisions(seed, tmp_path):
    """Every run is verified too, under a random choice of rules."""
    problem = make_rich_problem(seed, flows=120)
    rng = np.random.default_rng(seed)
    arrivals = sw.Arrivals(problem.flows, rng.integers(3, size=120).cumsum(), rng.integers(60, size=120))
    batches = [arrivals.get_slice(start, start + 25) for start in range(0, 120, 25)]
    solver = [Lookahead, Lookahead, KspFf, FfKsp][seed % 4]
    rules = problem.rules.model_copy(update=RWA_RULES if seed % 5 == 0 else {})
    run = sw.route(sw.RoutingProblem(problem.topology, rules, batches), solver=solver, out=tmp_path / "loop")
    unbatched = sw.RoutingProblem(problem.topology, rules, [arrivals])
    sw.route(unbatched, solver=PerFlowSolver(solver()), out=tmp_path / "python")
    assert read_decisions(tmp_path / "loop") == read_decisions(tmp_path / "python")
    assert sw.verify(tmp_path / "loop").blocked == run.blocked


@pytest.mark.parametrize("seed", range(12))
def test_cause_is_no_fit_whenever_feasible_route_exists(seed, tmp_path):
    problem = make_rich_problem(seed, flows=60)
    has_route = []

    class AlternatelyRejecting:
        def route(self, state, flow):
            route = state.cheapest_route(flow, np.ones(8))
            has_route.append(route is not None)
            return route if len(has_route) % 2 else None

    sw.route(
        problem.topology,
        sw.Arrivals(problem.flows, range(60), [40] * 60),
        AlternatelyRejecting,
        rules=problem.rules,
        out=tmp_path,
    )
    assert {
        decision["cause"]
        for decision, fits in zip(read_decisions(tmp_path)[1::2], has_route[1::2], strict=True)
        if fits
    } <= {"no fit"}


def test_each_cause_is_named():
    line = make_network("ab bc de", 1, km=100, transceivers={"a": 1})
    bounded = make_trace(("ac", 0, 1, 1))
    bounded = replace(bounded, flows=replace(bounded.flows, max_latency_us=np.array([999.0])))
    for cause, flows, rules in [
        ("too large", make_trace(("ab", 0, 1, 11)), {}),
        ("cut off", make_trace(("ad", 0, 1, 1)), {}),
        ("latency", bounded, {}),
        ("reach", make_trace(("ac", 0, 1, 1)), {"reach_km": 150, "max_chain": 1}),
        ("transceivers", make_trace(("ab", 0, 9, 9), ("ac", 1, 9, 9)), {}),
        ("full links", make_trace(("bc", 0, 9, 9), ("ac", 1, 9, 9)), {}),
    ]:
        assert sw.route(line, flows, **rules).causes == {cause: 1}


def build_topology(lengths_km, **options):
    """Return a network with one wavelength. The keys of `lengths_km` are pairs of one-letter nodes."""
    topology = make_network(" ".join(lengths_km), 1, **options)
    links = zip(topology.links, lengths_km.values(), strict=True)
    return replace(topology, links=tuple(link._replace(length_km=length) for link, length in links))


SHORT_AND_LONG_MODES = [
    {"name": "short", "gbps": 10, "reach_km": 100, "cost": 1},
    {"name": "long", "gbps": 1, "reach_km": 1000, "cost": 1},
]
FIRST_LINK_FAILS = [sw.Event(0, "fail", link="0")]


@pytest.mark.parametrize("solver", ["lookahead", "min-wl"])
@pytest.mark.parametrize(
    ("topology", "options"),
    [
        (build_topology({"ab": 50, "bc": 101}), {"reach_km": 100}),
        (build_topology({"ab": 10, "bc": 101}), {"reach_km": 100, "max_chain": 2}),
        (build_topology({"ab": 60, "bd": 60, "dc": 60}), {"reach_km": 100, "max_chain": 2}),
        (build_topology({"ab": 60, "bc": 60}, transceivers={"b": 0}), {"reach_km": 100}),
        (build_topology({"ab": 50, "bc": 101}), {"modes": SHORT_AND_LONG_MODES}),
        (build_topology({"ac": 50, "ab": 50, "bc": 101}), {"reach_km": 100, "events": FIRST_LINK_FAILS}),
        (build_topology({"ac": 901, "ab": 900, "bc": 900}), {"reach_km": 900, "max_stretch": 1.1}),
    ],
    ids=["long_link", "long_link_in_chain", "chain", "no_regenerator", "mode_rate", "failure", "stretch"],
)
def test_flow_beyond_reach_has_cause_reach(topology, options, solver):
    assert sw.route(topology, make_trace(("ac", 1, 1, 5)), solver, **options).causes == {"reach": 1}


def test_free_link_beyond_reach_does_not_hide_full_links():
    topology = build_topology({"ab": 100, "bc": 100, "ac": 150})
    run = sw.route(topology, make_trace(("ac", 0, 9, 9), ("ac", 1, 9, 9)), reach_km=100)
    assert run.causes == {"full links": 1}


@pytest.mark.parametrize("options", [{"reach_km": 100}, {"events": FIRST_LINK_FAILS}])
def test_forced_detour_over_latency_bound_has_cause_latency(options):
    arrivals = make_trace(("ac", 1, 1, 1))
    arrivals = replace(arrivals, flows=replace(arrivals.flows, max_latency_us=np.array([900.0])))
    topology = build_topology({"ac": 150, "ab": 100, "bc": 100})  # 750 µs direct, and 1,000 µs via b
    assert sw.route(topology, arrivals, **options).causes == {"latency": 1}


@pytest.mark.parametrize("solver", ["lookahead", "ksp-ff", "min-wl"])
def test_failure_reroutes_or_drops_interrupted_flows(solver, tmp_path):
    flows = make_trace(
        ("ab", 0, 9, 10), ("ab", 0, 9, 10), ("ac", 0, 9, 10), ("ab", 2, 9, 10), ("ab", 4, 9, 10)
    )
    events = [sw.Event(1, "fail", link="0"), sw.Event(3, "recover", link="0")]
    ring = make_network("ab bc ca", 2)
    run = sw.route(ring, flows, solver, {"k": 1} if solver == "ksp-ff" else {}, events=events, out=tmp_path)
    assert [decision["accepted"] for decision in read_decisions(tmp_path)] == [True, True, True, False, True]
    assert (run.dropped, run.event_positions) == (1, [3, 4])
    assert sw.read_routing(tmp_path).events == run.events


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("decisions.jsonl", '"wavelength":1', '"wavelength":0', "carries 18 Gbps"),
        ("decisions.jsonl", '"wavelength":1', '"wavelength":[1]', "not a record"),
        ("decisions.jsonl", '"id":"1"', '"id":"7"', "in place of"),
        ("flows.csv", "0.0,5.0,9.0", "0.0,5.0,11.0", "may carry 10"),
        ("flows.csv", "0.0,5.0,9.0", "0.0,7.0,9.0", "but may carry"),
        ("summary.json", '"blocked": 1', '"blocked": 0', '"blocked": the saved value is 0'),
        ("events.jsonl", '"dropped":["1","3"]', '"dropped":["1"]', "just the flows that it hits"),
    ],
)
def test_verify_rejects_edited_run(file, old, new, message, tmp_path):
    flows = make_trace(("ab", 0, 5, 9), ("ab", 1, 9, 9), ("ab", 2, 1, 9), ("ab", 6, 9, 9))
    sw.route(make_network("ab", 2), flows, "ksp-ff", events=[sw.Event(8, "fail", node="a")], out=tmp_path)
    text = (tmp_path / file).read_text()
    assert old in text
    (tmp_path / file).write_text(text.replace(old, new))
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(tmp_path)


def test_scenario_and_its_saved_trace_give_same_blocking(tmp_path, capsys):
    def run_json_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "--json"])
        assert stop.value.code == 0
        return json.loads(capsys.readouterr().out)

    first = run_json_command("route", "nsfnet", "--solver", "ksp-ff", "--count", 12_000, "--out", tmp_path)
    again = run_json_command(
        "route", "nsfnet", tmp_path / "flows.csv", "--solver", "ksp-ff", "--warmup", 3_000
    )
    assert first["flows"] == 9_000
    assert (
        0.015
        < first["blocking"]
        == again["blocking"]
        == run_json_command("verify", tmp_path)["blocking"]
        < 0.035
    )


@pytest.mark.parametrize("command", ["route --erlang 9 --count 99", "serve --state state.db"])
def test_mode_width_needs_grid_option(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "slicewave.service.server.run_server", lambda controller, *_: controller.store.close()
    )
    (tmp_path / "modes.csv").write_text("name,gbps,width_ghz,cost\nwide,100,50,1\n")
    arguments = [*command.split(), "sndlib/polska", "--modes", "modes.csv", "--wavelengths", "8"]
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "give --grid flex:12.5:191.325" in capsys.readouterr().err
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--grid", "flex:12.5:191.325"])


def test_offline_solver_and_missing_traffic_are_rejected():
    with pytest.raises(sw.InputError, match="choose an online one"):
        sw.route("nsfnet", solver="planner")
    with pytest.raises(sw.InputError, match="or --erlang"):
        sw.route(make_network("ab", 1))
    with pytest.raises(sw.InputError, match="slicewave route"):
        sw.groom("nsfnet")
