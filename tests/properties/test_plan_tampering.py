"""`verify` rejects any edit of a derived value of a saved plan, or lists the value as unverified."""

import csv
import json
import re
from contextlib import contextmanager
from random import Random

import pytest

import slicewave as sw
from tests.properties.instances import PLAN_DIRECTORY, draw_instance, groom_instance

TABLES = (
    "lightpaths.csv",
    "routes.csv",
    "nodes.csv",
    "bill-of-materials.csv",
    "bill-totals.csv",
    "link-spectrum.csv",
    "router-adjacencies.csv",
    "compliance.csv",
    "cuts.csv",
)
# The keys of summary.json that are inputs or describe the files, and so are not derived from the plan.
INPUT_KEYS = ("job", "format_version", "version", "files", "rules", "objective", "unprotected_cost")
SUMMARY_EDIT_COUNT = 8


@pytest.fixture(scope="module", params=range(10))
def saved_plan(request, tmp_path_factory):
    """The directory of a random plan with its cuts.csv, and the plan's seed."""
    seed = request.param
    directory = tmp_path_factory.mktemp("instance")
    groom_instance(draw_instance(seed), directory, effort=0.02)
    assert sw.verify(directory / PLAN_DIRECTORY, cuts=True, sites=seed % 2 == 0).holds
    return directory / PLAN_DIRECTORY, seed


@contextmanager
def restore_afterwards(path):
    original = path.read_bytes()
    try:
        yield
    finally:
        path.write_bytes(original)


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)


def edit_cell(cell):
    try:
        return str(float(cell) + 0.001)
    except ValueError:
        return cell + "x"


def edit_json_value(random, container, key):
    """Change one scalar at or below `container[key]`."""
    value = container[key]
    if isinstance(value, dict) and value:
        edit_json_value(random, value, random.choice(list(value)))
    elif isinstance(value, list) and value:
        edit_json_value(random, value, random.randrange(len(value)))
    elif isinstance(value, bool):
        container[key] = not value
    elif isinstance(value, int | float):
        container[key] = value + 1
    else:
        container[key] = f"{value}x" if isinstance(value, str) else 1


def test_edited_cell_is_rejected_with_its_location(saved_plan):
    directory, seed = saved_plan
    random = Random(seed)
    for name in TABLES:
        rows = read_rows(directory / name)
        row_index = random.randrange(len(rows))
        column_index = random.randrange(len(rows[0]))
        location = f'column "{rows[0][column_index]}"'
        if row_index:
            location = f"row {row_index + 1}, {location}"
        rows[row_index][column_index] = edit_cell(rows[row_index][column_index])
        with restore_afterwards(directory / name):
            write_rows(directory / name, rows)
            with pytest.raises(sw.VerificationError, match=f"{name}.*{re.escape(location)}"):
                sw.verify(directory)


def test_missing_or_surplus_content_is_rejected(saved_plan):
    directory, seed = saved_plan
    random = Random(seed)
    for name in TABLES:
        rows = read_rows(directory / name)
        damaged_rows = random.choice([None, [], rows[:-1], [*rows, rows[-1]], [row[:-1] for row in rows]])
        with restore_afterwards(directory / name):
            if damaged_rows is None:
                (directory / name).unlink()
            else:
                write_rows(directory / name, damaged_rows)
            with pytest.raises(sw.VerificationError, match=name):
                sw.verify(directory)


def test_edited_summary_key_is_rejected_or_listed_as_unverified(saved_plan):
    directory, seed = saved_plan
    random = Random(seed)
    path = directory / "summary.json"
    unverified_keys = sw.verify(directory).summary()["unverified"]
    assert {"cost", "bound", "gap", "worst_cut", "blocked"}.isdisjoint(unverified_keys)
    keys = [key for key in json.loads(path.read_bytes()) if key not in (*INPUT_KEYS, *unverified_keys)]
    for key in random.sample(keys, SUMMARY_EDIT_COUNT):
        summary = json.loads(path.read_bytes())
        if random.random() < 0.25:
            del summary[key]
        else:
            edit_json_value(random, summary, key)
        with restore_afterwards(path):
            path.write_text(json.dumps(summary))
            # A bound is read and not derived, so its edit shows first in the gap.
            named_key = "(bound|gap)" if key == "bound" else key
            with pytest.raises(sw.VerificationError, match=f'summary.json, key "{named_key}'):
                sw.verify(directory)


def test_edited_plan_document_is_rejected(saved_plan):
    directory, seed = saved_plan
    random = Random(seed)
    path = directory / "plan.json"
    for key in ("lightpaths", "lightpaths", "flows", "blocked", "unprotected"):
        document = json.loads(path.read_bytes())
        if document[key]:
            edit_json_value(random, document, key)
            with restore_afterwards(path):
                path.write_text(json.dumps(document))
                with pytest.raises((sw.VerificationError, sw.InputError)):
                    sw.verify(directory)


def test_tables_saved_by_a_spreadsheet_verify(saved_plan):
    def format_cell(cell):
        return f"{float(cell):.10g}".replace(".", ",") if re.fullmatch(r"\d+\.\d+", cell) else cell

    directory, _ = saved_plan
    originals = {name: (directory / name).read_bytes() for name in TABLES}
    for name in TABLES:
        rows = [list(map(format_cell, row)) for row in read_rows(directory / name)]
        write_rows(directory / name, rows, "utf-8-sig", delimiter=";", quoting=csv.QUOTE_ALL)
    assert sw.verify(directory).holds
    for name, content in originals.items():
        (directory / name).write_bytes(content)
