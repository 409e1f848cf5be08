"""Numbers in workbooks: the saved values of formulas, and numbers that are stored as text."""

import zipfile

import pytest

import slicewave as sw
from tests.formats.samples import save_workbook


def save_formula(tmp_path, header, saved_value, recalculates_on_load):
    """Return a workbook whose one formula has `saved_value`."""
    original = save_workbook(
        tmp_path / "original.xlsx", Sheet=[["source", "target", header], ["A", "B", "=5*0"]]
    )
    path = tmp_path / "formula.xlsx"
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            text = source.read(name).decode()
            for empty in ("<v />", "<v/>", "<v></v>"):
                text = text.replace(empty, f"<v>{saved_value}</v>")
            target.writestr(name, text if recalculates_on_load else text.replace('fullCalcOnLoad="1"', ""))
    return path


@pytest.mark.parametrize("header", ["km", "gbps", "srlg"])
def test_placeholder_zero_is_not_a_saved_value(tmp_path, header):
    with pytest.raises(sw.InputError, match=f'row 2, column "{header}": the formula has no saved value'):
        sw.inspect(save_formula(tmp_path, header, 0, recalculates_on_load=True))


@pytest.mark.parametrize(("saved_value", "recalculates_on_load"), [(0, False), (650, True), (650, False)])
def test_calculated_value_is_read(tmp_path, saved_value, recalculates_on_load):
    path = save_formula(tmp_path, "km", saved_value, recalculates_on_load)
    assert sw.read_topology(path).links[0].length_km == saved_value


def save_cells(tmp_path, header, cells):
    rows = [["A", f"B{index}", cell] for index, cell in enumerate(cells)]
    return save_workbook(tmp_path / "cells.xlsx", Sheet=[["source", "target", header], *rows])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.200", "86,5", "1.097,25"], [1200, 86.5, 1097.25]),
        (["1,200", "86.5"], [1200, 86.5]),
        (["1.200", "86.5"], [1.2, 86.5]),
        ([1.234, "1.234", "86,5", 0.5], [1.234, 1234, 86.5, 0.5]),
        ([1.234, 2.5], [1.234, 2.5]),
    ],
)
def test_text_follows_the_decimal_mark_of_other_text(tmp_path, cells, expected):
    links = sw.read_topology(save_cells(tmp_path, "km", cells)).links
    assert [link.length_km for link in links] == expected
    assert sw.read_flows(save_cells(tmp_path, "gbps", cells)).gbps[:, 0].tolist() == expected


@pytest.mark.parametrize("text", ["1.200", "1,200"])
def test_typed_numbers_do_not_disambiguate_text(tmp_path, text):
    with pytest.raises(sw.InputError, match=r"row 3, .* could be 1200 or 1\.200"):
        sw.read_flows(save_cells(tmp_path, "gbps", [86.5, text]))
