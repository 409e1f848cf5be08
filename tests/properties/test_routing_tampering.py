"""`verify` rejects a routing run in which any metric, decision or event outcome was edited."""

import json
import random
from collections import Counter

import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.dynamic.blocking_causes import CAUSES
from tests.grooming.factories import make_network, make_rich_problem
from tests.simulation.test_routing_runs import RWA_RULES, make_trace

FLOW_COUNT = 60
WIDTH_NAMES = ("narrow", "wide", "widest")  # the modes of one, two and three slots
# Inputs and provenance: `verify` takes these as given, and does not repeat them.
STATED_KEYS = {"job", "format_version", "version", "files", "rules", "solver", "settings", "seed"}
TIMING_KEYS = {"cpu_seconds", "solver_cpu_seconds"}


@pytest.fixture(params=range(4))
def saved_run(request, tmp_path):
    """Save a run with random rules, a failure and blocked flows in `tmp_path`."""
    problem = make_rich_problem(request.param, flows=FLOW_COUNT)
    lifetimes = np.random.default_rng(request.param).integers(20, 80, FLOW_COUNT)
    arrivals = sw.Arrivals(problem.flows, range(FLOW_COUNT), lifetimes)
    node = problem.flows.sources[40]
    events = [sw.Event(30, "fail", node=node), sw.Event(45, "recover", node=node)]
    options = {"max_moves": 2} if request.param % 2 else {}
    run = sw.route(
        problem.topology, arrivals, rules=problem.rules, events=events, warmup=5, out=tmp_path, **options
    )
    assert 0 < run.blocked < run.flows
    assert sw.verify(tmp_path).causes == run.causes
    return run


def generate_edits(value):
    """Yield copies of a JSON value, each with one scalar changed, or one key or item removed."""
    if isinstance(value, dict):
        for key, item in value.items():
            if item is not None:  # a missing key reads as null
                yield {other: value[other] for other in value if other != key}
            yield from (value | {key: edit} for edit in generate_edits(item))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield value[:index] + value[index + 1 :]
            yield from ([*value[:index], edit, *value[index + 1 :]] for edit in generate_edits(item))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield value + 1000
    elif isinstance(value, float):
        yield value + 0.001
    else:
        yield f"{value}x"


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def assert_rejected(directory):
    with pytest.raises((sw.VerificationError, sw.InputError)):
        sw.verify(directory)


def test_edited_summary_metric_is_rejected(saved_run, tmp_path):
    path = tmp_path / "summary.json"
    summary = json.loads(path.read_text())
    assert not sw.verify(tmp_path).summary().keys() & (STATED_KEYS | TIMING_KEYS)
    stated = {key: summary.pop(key) for key in STATED_KEYS | TIMING_KEYS | summary.keys() & {"max_moves"}}
    for edit in [*generate_edits(summary), summary | {"throughput": 1}]:
        path.write_text(json.dumps(stated | edit))
        assert_rejected(tmp_path)


@pytest.mark.parametrize("name", ["decisions.jsonl", "events.jsonl"])
def test_edited_record_is_rejected(saved_run, tmp_path, name):
    records = read_lines(tmp_path / name)
    if name == "events.jsonl":  # the failure; the recovery's time is an input that no metric depends on
        edits = [
            [edit | {"time": 30}, records[1]] for edit in generate_edits(records[0]) if edit.get("time") == 30
        ]
    else:
        edits = list(generate_edits(records))
    for edit in [[], records[::-1], *random.Random(0).sample(edits, min(len(edits), 12))]:
        write_lines(tmp_path / name, edit)
        assert_rejected(tmp_path)


def test_consistently_edited_cause_is_rejected_or_marked_unverified(saved_run, tmp_path):
    decisions = read_lines(tmp_path / "decisions.jsonl")
    blocked = [decision for decision in decisions[saved_run.warmup :] if not decision["accepted"]]
    generator = random.Random(saved_run.blocked)
    edited = generator.choice(blocked)
    edited["cause"] = generator.choice([cause for cause in CAUSES if cause != edited["cause"]])
    write_lines(tmp_path / "decisions.jsonl", decisions)
    path = tmp_path / "summary.json"
    summary = json.loads(path.read_text()) | {"causes": Counter(decision["cause"] for decision in blocked)}
    path.write_text(json.dumps(summary))
    with pytest.raises(sw.VerificationError, match=f'flow "{edited["id"]}": the saved cause'):
        sw.verify(tmp_path)

    path.write_text(json.dumps(summary | {"format_version": 1}))
    verdict = sw.verify(tmp_path)
    assert verdict.summary()["unverified"] == ("causes",)
    assert dict(verdict.rows())[f"blocked: {edited['cause']}"].endswith("(not verified)")


def describe_lightpath(wavelength, mode):
    return {"path": ["a", "b"], "wavelength": wavelength, "mode": mode, "links": ["0"]}


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([("3", 6, "narrow"), ("1", 3, "wide")], None),
        ([("1", 3, "wide"), ("3", 6, "narrow")], 'moves "1": .* clashes with'),  # "3" has not left yet
        ([("1", 2, "wide")], 'moves "1": .* clashes with .* on wavelength 1'),  # its own old lightpath
        ([("1", 1, "wide")], "to the route that it already has"),
        ([("1", 6, "narrow")], 'moves "1": .* Gbps'),
        ([("0", 6, "narrow")], 'moves "0", which is not running'),
        ([("4", 6, "narrow")], 'moves "4", which is not running'),
        ([("3", 0, "narrow"), ("3", 6, "narrow"), ("1", 3, "wide")], "3 moves, exceeding max_moves=2"),
    ],
)
def test_moves_are_checked_in_order_and_make_before_break(tmp_path, moves, message):
    """Flow "1" has slots 1 and 2 of seven, and flow "3" has slot 4. Then flow "4" takes slots 0 to 2."""
    modes = [sw.Mode(name=name, gbps=slots, slots=slots) for slots, name in enumerate(WIDTH_NAMES, 1)]
    trace = make_trace(("ab", 0, 4, 1), ("ab", 1, 9, 2), ("ab", 2, 2, 1), ("ab", 3, 9, 1), ("ab", 5, 9, 3))
    sw.route(make_network("ab", 7), trace, "ksp-ff", modes=modes, max_moves=2, out=tmp_path, **RWA_RULES)
    decisions = read_lines(tmp_path / "decisions.jsonl")
    decisions[-1]["lightpaths"] = [describe_lightpath(0, "widest")]
    decisions[-1]["moved"] = [
        {"id": id, "lightpaths": [describe_lightpath(*fields)]} for id, *fields in moves
    ]
    write_lines(tmp_path / "decisions.jsonl", decisions)
    summary_path = tmp_path / "summary.json"
    summary_path.write_text(json.dumps(json.loads(summary_path.read_text()) | {"moved": len(moves)}))
    if message is None:
        assert sw.verify(tmp_path).moved == 2
        return
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(tmp_path)


def test_move_for_a_blocked_flow_is_rejected(tmp_path):
    trace = make_trace(("ab", 0, 9, 1), ("ab", 1, 9, 11))
    sw.route(make_network("ab", 2), trace, "ksp-ff", max_moves=1, out=tmp_path)
    decisions = read_lines(tmp_path / "decisions.jsonl")
    decisions[1]["moved"] = [{"id": "0", "lightpaths": [describe_lightpath(1, None)]}]
    write_lines(tmp_path / "decisions.jsonl", decisions)
    with pytest.raises(sw.VerificationError, match="moves other flows, but is blocked"):
        sw.verify(tmp_path)
