"""Every field that the request reader accepts constrains placement, or is reported as unused."""

import json
from copy import deepcopy

import pytest

import slicewave as sw
from tests.placement.factories import make_topology

PAIR = make_topology({"a": 4, "b": 4}, [("a", "b", 4, 1)])
BASE = {
    "id": "s",
    "nodes": [{"id": "f", "cpu": 1, "hosts": ["a"]}, {"id": "g", "cpu": 1}],
    "links": [{"source": "f", "target": "g", "bandwidth": 1}],
}
SOLVERS = [
    *((name, {}) for name in ("search", "exact", "grc", "monte-carlo", "mcts", "nrpa", "priced-search")),
    ("grc", {"k_paths": 2}),
]
# The level of the request that each change applies to, and the change. Each must show in the results.
CHANGES = [
    ("request", {"id": "other"}),
    ("request", {"arrival": 3}),
    ("request", {"lifetime": 3}),
    ("request", {"class": "video"}),
    ("request", {"value": 99}),
    ("request", {"together": [["f", "g"]]}),
    ("request", {"chains": [{"through": ["f", "g"], "max_latency_ms": 0.5}]}),
    ("nodes", {"cpu": 5}),
    ("nodes", {"hosts": ["a"]}),
    ("links", {"bandwidth": 5}),
    ("links", {"max_latency_ms": 0.5}),
    ("links", {"protected": True}),
]


def place_modified_request(directory, level, change, base=BASE, **options):
    record = deepcopy(base)
    (record if level == "request" else record[level][-1]).update(change)
    path = directory / "requests.jsonl"
    path.write_text(json.dumps(record))
    return sw.place(PAIR, path, **options)


@pytest.mark.parametrize(("solver", "settings"), SOLVERS, ids=str)
def test_field_changes_outcome_or_raises_error(solver, settings, tmp_path):
    options = {"solver": solver, "settings": settings}
    colocated = BASE | {"nodes": [{"id": id, "cpu": 1, "hosts": ["a"]} for id in "fg"]}
    cases = [(BASE, *change) for change in CHANGES]
    cases.append((colocated, "request", {"share_nodes": True}))
    cases.append((colocated | {"share_nodes": True}, "request", {"apart": [["f", "g"]]}))
    cases.append((BASE, "request", {"replaces": "unknown"}))
    for base, level, change in cases:
        unchanged = place_modified_request(tmp_path, level, {}, base, **options)
        try:
            changed = place_modified_request(tmp_path, level, change, base, **options)
        except sw.InputError as error:
            assert any(key in str(error) for key in change)  # noqa: PT017
        else:
            assert (changed.table != unchanged.table, changed.notes) == (True, ()), change


@pytest.mark.parametrize(
    ("level", "change"),
    [
        ("request", {"description": "text"}),
        ("request", {"name": "text"}),
        ("request", {"directed": True}),
        ("nodes", {"type": "upf"}),
        ("nodes", {"processing_ms": 2}),
        ("links", {"label": "n3"}),
    ],
    ids=str,
)
def test_unused_field_is_reported(level, change, tmp_path):
    (note,) = place_modified_request(tmp_path, level, change).notes
    assert all(key in note for key in change)


def test_processing_time_in_a_chain_is_used(tmp_path):
    chained = BASE | {"chains": [{"through": ["f", "g"], "max_latency_ms": 2}]}
    runs = [
        place_modified_request(tmp_path, "nodes", {"processing_ms": processing_ms}, chained)
        for processing_ms in (1, 1.5)
    ]
    assert [(run.accepted, run.notes) for run in runs] == [(1, ()), (0, ())]
