"""`verify` detects a change to any cell of a placement run's tables, and any metric in its summary."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

import slicewave as sw
from slicewave.api.placement import SOLVERS
from tests.placement.factories import make_eventful_case

FORMAT_1_RUN = Path(__file__).parents[1] / "released/saved-0.2/run-moves"
# These keys record how the run was made. `verify` does not recompute or report them.
STATED_KEYS = {"solver", "settings", "seed", "cpu_seconds", "solver_cpu_seconds", "max_moves"}
FILE_KEYS = {"job", "format_version", "version", "files", "transport"}


@pytest.fixture(params=[0, 1, 2, "format 1"])
def run_directory(request, tmp_path):
    if request.param == "format 1":
        return shutil.copytree(FORMAT_1_RUN, tmp_path / "run")
    random = Random(request.param)
    topology, trace, events = make_eventful_case(
        request.param, SOLVERS.build_solver("search"), request_count=20
    )
    trace = [replace(arrival, service_class=random.choice([None, "x", "=y"])) for arrival in trace]
    options = {"warmup": random.randint(0, 3), "max_moves": random.randint(0, 2)}
    sw.place(topology, trace, events=events, out=tmp_path, **options)
    return tmp_path


def list_leaves(document, keys=()):
    """Yield the sequence of keys that leads to each value of `document` that is not an object."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from list_leaves(value, (*keys, key))
        else:
            yield (*keys, key)


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def test_changed_table_fails(run_directory):
    paths = sorted(run_directory.glob("*.csv"))
    assert paths
    for path in paths:
        assert_changed_table_fails(run_directory, path)


def assert_changed_table_fails(run_directory, path):
    random = Random(0)
    rows = list(csv.reader(path.read_text(encoding="utf-8").splitlines()))
    write_rows(path, rows)
    assert sw.verify(run_directory).holds
    tables = [[], rows[:1], rows[:-1], [*rows, rows[-1]], [rows[0], *rows[:0:-1]], [row[1:] for row in rows]]
    for column in range(len(rows[0])):
        tables.append([row.copy() for row in rows])
        row = random.choice(tables[-1][1:])
        row[column] = random.choice([f"1{row[column]}", "" if row[column] else "0"])
    for table in tables:
        write_rows(path, table)
        with pytest.raises(sw.VerificationError, match=path.name):
            sw.verify(run_directory)
    path.unlink()
    with pytest.raises(sw.VerificationError, match="missing"):
        sw.verify(run_directory)
    write_rows(path, rows)


def test_changed_summary_fails(run_directory):
    random = Random(0)
    path = run_directory / "summary.json"
    text = path.read_text(encoding="utf-8")
    leaves = [keys for keys in list_leaves(json.loads(text)) if keys[0] not in STATED_KEYS | FILE_KEYS]
    nested = [keys for keys in leaves if len(keys) > 1]
    top_level = [keys for keys in leaves if len(keys) == 1]
    for *parents, key in [*top_level, *random.sample(nested, 8), ("bound",)]:
        summary = parent = json.loads(text)
        for name in parents:
            parent = parent[name]
        value = parent.pop(key, None)
        if value is None or random.random() < 0.8:
            parent[key] = (value or 0) + 1
        path.write_text(json.dumps(summary))
        with pytest.raises(sw.VerificationError, match=r"summary\.json"):
            sw.verify(run_directory)


def test_stated_values_are_not_repeated_as_verified(run_directory):
    verdict = sw.verify(run_directory)
    assert STATED_KEYS.isdisjoint(verdict.summary())
    verified_counts = verdict.summary()["verified_rejections"]
    statuses = dict(verdict.rows())
    for label, count in verdict.rejections.items():
        assert statuses[f"rejected: {label}"].endswith("(verified)") == (verified_counts[label] == count)
        if "not found" in label:
            assert statuses[f"rejected: {label}"].endswith("(not verified)")
            assert verdict.summary()["unverified"] == ["rejections"]
