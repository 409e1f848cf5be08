"""Applying the remedy in a reader's error message fixes the error and loses no data.

Each case is a random table, saved once with standard headers and once with unknown ones. A simulated user
who knows the columns applies the suggested options, and must obtain the result of the standard file.
"""

import csv
import json
import random
import re
import shlex
from typing import NamedTuple

import pytest

import slicewave as sw
from slicewave.formats.parsing.aliases import fold_name
from tests.formats.samples import save_workbook

UNKNOWN_HEADERS = ["Größe", "origem", "l'autre", "$wert", "champ spécial", "xq", 'the "other"', "k=v", "数量"]
NODES = ["Alder", "Birch", "Cedar", "Dogwood", "Elm"]
COLUMN_OPTION = re.compile(r"""--column ((?:'[^']*'|"'"|[^\s'",;])+)""")


class Column(NamedTuple):
    field: str
    cells: list
    standard_header: str


def draw_endpoints(rng, row_count):
    pairs = rng.sample([(a, b) for a in NODES for b in NODES if a < b], row_count)
    sources, targets = map(list, zip(*pairs, strict=True))
    return [Column("source", sources, "source"), Column("target", targets, "target")]


def draw_numbers(rng, field, row_count, standard_header=None):
    return Column(field, rng.choices(range(2, 9), k=row_count), standard_header or field)


def draw_flows(rng, row_count):
    optional = [
        draw_numbers(rng, "count", row_count),
        Column("protected", rng.choices(["yes", "no"], k=row_count), "protected"),
        Column("both_ways", rng.choices(["yes", "no"], k=row_count), "both_ways"),
    ]
    demand = draw_numbers(rng, "demand", row_count)
    return [
        *draw_endpoints(rng, row_count),
        demand,
        *rng.sample(optional, rng.randrange(4)),
    ]


def draw_trace(rng, row_count):
    arrival = Column("arrival", [index + 0.5 for index in range(row_count)], "arrival")
    numbers = [draw_numbers(rng, field, row_count) for field in ("lifetime", "demand")]
    return [*draw_endpoints(rng, row_count), arrival, *numbers]


def draw_modes(rng, row_count):
    names = Column("name", [f"mode {letter}" for letter in "abcdefg"[:row_count]], "name")
    optional = rng.sample(["reach_km", "slots", "cost", "width_ghz"], rng.randrange(5))
    return [names, *(draw_numbers(rng, field, row_count) for field in ("gbps", *optional))]


def draw_links(rng, row_count):
    return [*draw_endpoints(rng, row_count), draw_numbers(rng, "length_km", row_count)]


def read_flows(path, columns):
    return [flow[1:] for flow in sw.read_flows(path, columns=columns)]


def read_trace(path, columns):
    [arrivals] = sw.read_trace(path, columns=columns)
    return list(arrivals.flows), arrivals.arrival.tolist(), arrivals.lifetime.tolist()


DRAW_AND_READ_BY_KIND = {
    "flows": (draw_flows, read_flows),
    "trace": (draw_trace, read_trace),
    "modes": (draw_modes, lambda path, columns: sw.read_modes(path, columns=columns)),
    "links": (draw_links, lambda path, columns: sw.read_topology(path, columns=columns).links),
}


def save_table(path, headers, table, delimiter):
    rows = [headers, *zip(*(column.cells for column in table), strict=True)]
    if delimiter is None:
        return save_workbook(path.with_suffix(".xlsx"), Sheet=rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def find_options(message):
    """Return the header and field of each `--column` in `message`, as a shell would pass them."""
    return [tuple(shlex.split(text)[0].rsplit("=", 1)) for text in COLUMN_OPTION.findall(message)]


def find_error(read, columns):
    """Return the message with which `read` rejects its file under `columns`, or None."""
    try:
        read(columns)
    except sw.InputError as error:
        return str(error)
    return None


def follow_errors(read, true_fields):
    """Return what `read` gives once each error has been answered with `--column`, as it suggests."""
    columns = {}
    true_fields = {fold_name(header): field for header, field in true_fields.items()}
    for _ in range(len(true_fields) + 1):
        message = find_error(read, columns)
        if message is None:
            return read(columns)
        examples = [option for option in find_options(message) if option != ("HEADER", "period:NAME")]
        assert examples, message
        for header, field in examples:
            assert fold_name(header) in true_fields, message
            assert find_error(read, columns | {header: field}) != message
        columns |= {header: true_fields[fold_name(header)] for header, _ in examples}
    raise AssertionError(f"the remedies do not converge: {message}")


@pytest.mark.parametrize("kind", DRAW_AND_READ_BY_KIND)
def test_following_header_errors_recovers_the_table(tmp_path, kind):
    draw, read = DRAW_AND_READ_BY_KIND[kind]
    for seed in range(20):
        rng = random.Random(seed)
        table = draw(rng, rng.randint(3, 6))
        rng.shuffle(table)
        delimiter = rng.choice([",", ";", "\t", None])
        standard_headers = [column.standard_header for column in table]
        expected = read(save_table(tmp_path / "standard.csv", standard_headers, table, delimiter), {})
        unknown_headers = rng.sample(UNKNOWN_HEADERS, len(table))
        if kind == "links":  # an unknown attribute of a link is a note, unless it resembles a field
            unknown_headers = [
                f"{word} (km)" if "km" in name else word
                for word, name in zip(unknown_headers, standard_headers, strict=True)
            ]
        headers = [rng.choice(pair) for pair in zip(unknown_headers, standard_headers, strict=True)]
        path = save_table(tmp_path / "unknown.csv", headers, table, delimiter)
        true_fields = {header: column.field for header, column in zip(headers, table, strict=True)}
        result = follow_errors(lambda columns, path=path: read(path, columns), true_fields)
        assert result == expected, (seed, headers)


def test_following_key_errors_recovers_the_requests(write_file):
    for seed in range(20):
        rng = random.Random(seed)
        fields = ["arrival", "lifetime", "value", "source", "bandwidth", "max_latency_ms"]
        unknown_headers = rng.sample(UNKNOWN_HEADERS, len(fields))
        keys = [rng.choice(pair) for pair in zip(unknown_headers, fields, strict=True)]
        values = [1, rng.randint(2, 9), rng.randint(2, 9), "a", rng.randint(2, 9), 7]
        items = list(zip(keys, values, strict=True))
        record = dict(items[:3], id="s", nodes=[{"id": name, "cpu": 1} for name in "ab"])
        path = write_file("r.jsonl", json.dumps(record | {"links": [dict(items[3:], target="b")]}))
        [request] = follow_errors(
            lambda columns, path=path: list(sw.read_requests(path, columns=columns)),
            dict(zip(keys, fields, strict=True)),
        )
        assert [request.arrival, request.lifetime, request.value] == values[:3]
        assert request.links == [sw.VirtualLink("a", "b", values[4], 7)]


@pytest.mark.parametrize("header", ["mtu", "$mtu", 'the "mtu"', "mtu" + "x" * 70])
def test_ignore_option_is_quoted_for_the_shell(tmp_path, header):
    table = [*draw_endpoints(random.Random(0), 1), Column("", [10], ""), Column("", [9000], "")]
    path = save_table(tmp_path / "f.csv", ["source", "target", "gbps", header], table, ",")
    with pytest.raises(sw.InputError) as error:
        sw.read_flows(path)
    argument = str(error.value).partition("--ignore-column ")[2]
    assert "$" not in header or argument.startswith("'")
    assert sw.read_flows(path, ignore=shlex.split(argument)).gbps.tolist() == [[10]]


def test_unit_remedy_for_flow_bound_does_not_affect_link_latency(write_file):
    links = write_file("l.csv", "source,target,latency\nA,B,3\n")
    flows = write_file("f.csv", "source,target,gbps,latency\nA,B,10,5\n")
    with pytest.raises(sw.InputError) as error:
        sw.read_flows(flows)
    columns = dict(find_options(str(error.value))[:1])
    problem = sw.grooming_problem(links, flows, columns=columns, wavelengths=2, wavelength_gbps=100)
    assert (problem.topology.links[0].latency_ms, problem[0].max_latency_us) == (3, 5000)


def test_unit_remedies_for_a_lifetime_beside_dates(write_file):
    path = write_file("t.csv", "source,target,gbps,start,duration\nA,B,1,2026-03-01 08:00,2\n")
    with pytest.raises(sw.InputError) as error:
        list(sw.read_trace(path))
    lifetimes = [read_trace(path, dict([option]))[2] for option in find_options(str(error.value))]
    assert lifetimes == [[2], [120], [7200]]


def test_duplicate_constraint_columns_are_rejected_with_a_remedy(write_file):
    path = write_file("f.csv", "source,target,gbps,max_latency_us,max_latency_ms\nA,B,1,500,2\n")
    with pytest.raises(sw.InputError, match=r"all give the .* --ignore-column max_latency_ms$"):
        sw.read_flows(path)
    assert sw.read_flows(path, ignore="max_latency_ms").max_latency_us.tolist() == [500]


def test_contradictory_protection_columns_are_rejected_with_a_remedy(write_file):
    path = write_file("f.csv", "source,target,gbps,protected,protection\nA,B,1,no,1+1\n")
    with pytest.raises(sw.InputError, match=r'row 2: the columns "protected" and "protection" disagree'):
        sw.read_flows(path)
    assert sw.read_flows(path, ignore="protection").protected.tolist() == [False]
