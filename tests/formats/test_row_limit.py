"""A table that exceeds a row limit is rejected before all its cells are loaded."""

import pytest

import slicewave as sw
from slicewave.core import input_limits
from slicewave.formats import table_classification
from slicewave.formats.tables import chunks, workbooks
from tests.formats.samples import save_workbook


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_CHARACTERS", 50)
    for name in ("MAX_LINKS", "MAX_FLOWS"):
        monkeypatch.setattr(input_limits, name, 20)


def format_rows(row_count, template):
    return "".join(template.format(index) + "\n" for index in range(row_count))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,km\n" + format_rows(21, "hub,n{},5"), "21 links"),
        ("source,target,gbps\n" + format_rows(21, "hub,n{},5"), "21 flows"),
        ("source,target,h00,h01\n" + format_rows(11, "hub,n{0},5,5\nn{0},hub,5,5"), "22 flows"),
    ],
)
def test_oversized_csv_is_never_loaded(write_file, monkeypatch, text, message):
    monkeypatch.delattr(table_classification, "find_tables")
    with pytest.raises(sw.InputError, match=f"t.csv: {message} are more than the limit of 20"):
        sw.inspect(write_file("t.csv", text))


def test_oversized_sheet_is_never_loaded(tmp_path, monkeypatch):
    rows = [["Fibre spans"], ["source", "target", "km"], *(["hub", f"n{index}", 5] for index in range(21))]
    assert len(sw.read_topology(save_workbook(tmp_path / "l.xlsx", links=rows[:-1])).links) == 20
    monkeypatch.delattr(table_classification, "find_tables")
    monkeypatch.setattr(workbooks, "_BLOCK_BYTES", 7)
    with pytest.raises(sw.InputError, match='sheet "links": 21 links are more than the limit of 20'):
        sw.inspect(save_workbook(tmp_path / "l.xlsx", links=rows))


def test_only_rows_of_links_or_flows_are_counted(write_file):
    with_title = "Fibre spans\n\nsource,target,km\n" + format_rows(20, "hub,n{},5\n")
    assert len(sw.read_topology(write_file("l.csv", with_title)).links) == 20
    by_period = "source,target,period,gbps\n" + format_rows(30, "A,B,h{},5")
    assert sw.read_flows(write_file("f.csv", by_period)).gbps.shape == (1, 30)


def test_oversized_node_table_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(input_limits, "MAX_NODES", 5)
    with pytest.raises(sw.InputError, match=r"n\.csv: 12 nodes are more than the limit of 5"):
        sw.read_topology(
            write_file("l.csv", "source,target\nn0,n1\n"),
            write_file("n.csv", "id\n" + format_rows(12, "n{}")),
        )
