"""Fuzz tests: reading a corrupt file gives either a result or an InputError that names the file."""

import io
import random
import re
import zipfile
from pathlib import Path

import pytest

from slicewave import InputError, read_flows, read_requests, read_topology
from slicewave.api.inspection import inspect
from slicewave.core import input_limits
from tests.formats import samples

EXAMPLES = Path(__file__).parents[2] / "examples" / "files"
TRIAL_COUNT = 150

FILES = {
    "t.gml": samples.GML.encode(),
    "t.graphml": samples.GRAPHML.encode(),
    "sndlib.xml": samples.SNDLIB_XML.encode(),
    "sndlib.txt": samples.SNDLIB_NATIVE.encode(),
    "gnpy.json": samples.GNPY.encode(),
    "t.json": samples.NODE_LINK.encode(),
    **{path.name: path.read_bytes() for path in sorted(EXAMPLES.iterdir())},
}
INJECTED_TOKENS = [
    *b"""-1 1e999 nan null true [] {} [[1]] "x" "" " ' , ; ( ) < # 1,234 id Total""".split(),
    *(b"source", b"Mbps", b"&#xD800;", b"", b"9" * 5000, b"[ ]", b"\n", b"\r", b"\0", b"\xff", "²".encode()),
]


def mutate_bytes(data, rng):
    """Apply up to three random truncations, token replacements, line deletions or line duplications."""
    for _ in range(rng.randint(1, 3)):
        tokens = list(re.finditer(rb'"[^"\n]*"|[\w.]+|\W', data))
        if not tokens:
            break
        start, end = rng.choice(tokens).span()
        lines = data.splitlines(keepends=True)
        line_index = rng.randrange(len(lines))
        data = rng.choices(
            [
                data[:start],
                data[:start] + rng.choice(INJECTED_TOKENS) + data[end:],
                data[:start] + rng.choice(tokens)[0] + data[end:],
                b"".join(lines[:line_index] + lines[line_index + 1 :]),
                b"".join(lines[: line_index + 1] + lines[line_index:]),
            ],
            weights=[1, 5, 3, 1, 1],
        )[0]
    return data


def count_rejections(path):
    """Return how many of the applicable readers raise InputError. Any other exception fails the test."""
    readers = [lambda: inspect(path).to_dict()]
    if path.name == "nodes.csv":
        readers = [lambda: read_topology(EXAMPLES / "links.csv", path)]
    elif path.suffix == ".csv":
        readers += [lambda: read_topology(path), lambda: read_flows(path)]
    messages = []
    for read in readers:
        try:
            read()
        except InputError as error:
            messages.append(str(error))
    assert [message for message in messages if not message.startswith((str(path), str(EXAMPLES)))] == []
    return len(messages)


@pytest.mark.parametrize("name", FILES)
def test_mutated_file_gives_result_or_input_error(write_file, name):
    rng = random.Random(name)
    rejection_counts = {
        count_rejections(write_file(name, mutate_bytes(FILES[name], rng))) for _ in range(TRIAL_COUNT)
    }
    assert len(rejection_counts) > 1  # a mutation is neither always harmless nor always fatal


def repack_workbook(path, transform_sheet):
    """Return the bytes of a workbook with `transform_sheet` applied to the XML of its first sheet."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as target:
        for member in source.namelist():
            target.writestr(
                member, transform_sheet(source.read(member)) if "sheet1" in member else source.read(member)
            )
    return buffer.getvalue()


@pytest.fixture
def workbook(tmp_path):
    return samples.save_workbook(tmp_path / "original.xlsx", S=[["source", "target", "h0"], ["a", "b", 1.5]])


def test_corrupt_workbook_gives_result_or_input_error(write_file, workbook):
    rng = random.Random(0)
    original = workbook.read_bytes()
    assert all(
        count_rejections(write_file("t.xlsx", original[:length])) for length in range(0, len(original), 499)
    )
    assert {
        count_rejections(write_file("t.xlsx", repack_workbook(workbook, lambda xml: mutate_bytes(xml, rng))))
        for _ in range(60)
    } == {0, 1}


def test_workbook_entities_are_not_expanded(write_file, workbook):
    with_entity = repack_workbook(
        workbook, lambda xml: b'<!DOCTYPE w [<!ENTITY e "9">]>' + xml.replace(b"1.5", b"&e;")
    )
    with pytest.raises(InputError, match="not a readable workbook"):
        read_flows(write_file("t.xlsx", with_entity))


def test_workbook_over_unpacked_size_limit_is_rejected(write_file, workbook, monkeypatch):
    monkeypatch.setattr(input_limits, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacked bytes are more than the limit"):
        read_flows(write_file("t.xlsx", repack_workbook(workbook, lambda xml: xml + b" " * 100_000)))


@pytest.mark.parametrize("name", ["t.gml", "t.graphml", "sndlib.xml", "gnpy.json", "t.json"])
def test_truncated_graph_file_is_never_accepted(write_file, name):
    data = FILES[name].rstrip()
    for length in range(1, len(data), 7):
        with pytest.raises(InputError):
            read_topology(write_file(name, data[:length]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.json", '{"nodes": ' + "[" * 70 + "]" * 70 + "}"),
        ("t.jsonl", '{"id": ' + "[" * 70 + "]" * 70 + "}"),
        ("t.gml", "graph [" + " a [" * 100_000),
        ("t.graphml", "<a>" * 100_000),
    ],
    ids=lambda value: value[:9],
)
def test_deep_nesting_is_rejected(write_file, name, text):
    with pytest.raises(InputError, match="levels of nesting are more than the limit of 64"):
        inspect(write_file(name, text))


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_FILE_BYTES", "t.gml"),
        ("MAX_NODES", "t.gml"),
        ("MAX_NODES", "t.graphml"),
        ("MAX_NODES", "links.csv"),
        ("MAX_LINKS", "links.csv"),
        ("MAX_NODE_RESOURCES", "t.json"),
        ("MAX_TABLE_ROWS", "flows.csv"),
        ("MAX_TABLE_COLUMNS", "flows.csv"),
        ("MAX_TABLE_CELLS", "flows.csv"),
        ("MAX_FLOWS", "flows.csv"),
        ("MAX_FLOWS", "flows-by-hour.csv"),
        ("MAX_FLOWS", "matrix.csv"),
        ("MAX_FLOWS", "sndlib.xml"),
        ("MAX_PERIODS", "flows.csv"),
        ("MAX_PERIODS", "flows-by-hour.csv"),
        ("MAX_FLOW_PERIODS", "flows-by-hour.csv"),
        ("MAX_FUNCTIONS", "slices.jsonl"),
    ],
)
def test_each_limit_is_enforced(write_file, monkeypatch, limit, name):
    monkeypatch.setattr(input_limits, limit, 1)
    with pytest.raises(InputError, match="more than the limit of"):
        inspect(write_file(name, FILES[name]))


def test_overlong_line_is_rejected(write_file):
    with pytest.raises(InputError, match="line 1: the line is longer than the limit"):
        list(read_requests(write_file("t.jsonl", '{"id": "' + "x" * input_limits.MAX_LINE_BYTES)))
