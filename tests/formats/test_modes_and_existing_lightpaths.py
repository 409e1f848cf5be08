"""Reading of mode catalogues and of tables of existing lightpaths."""

from itertools import pairwise

import pytest

import slicewave as sw
from slicewave.formats.existing_lightpaths import read_lightpaths
from tests.grooming.factories import MODES, make_flows, make_network


def read_catalogue(tmp_path, text):
    (tmp_path / "modes.csv").write_text(text + "\n", encoding="utf-8")
    return sw.read_modes(tmp_path / "modes.csv")


def read_existing(tmp_path, text, **options):
    (tmp_path / "existing.csv").write_text(text + "\n", encoding="utf-8")
    options = {"modes": MODES, "grid": "flex:50:193.1", "existing": tmp_path / "existing.csv", **options}
    return sw.grooming_problem(make_network("ab bc", 8), make_flows(("ab", 1)), **options).existing.lightpaths


def test_catalogue_accepts_remarks_totals_and_unlimited_reach(tmp_path):
    text = "Mode,Line rate,Max reach (km),Vendor,Cost,Remarks\nx,100G,Unlimited,Acme,1,old\ny,400,80,,2,\n"
    assert read_catalogue(tmp_path, text + "Total,500,80,,3,") == (
        sw.Mode(name="x", gbps=100, cost=1),
        sw.Mode(name="y", gbps=400, reach_km=80, cost=2),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,gbps,reach,cost\nx,100,900,1\ny,400,,1", 'row 3: .* reach_km .* or write "unlimited"'),
        ("name,gbps,slots,cost\nx,100,4,1\ny,400,,1", "row 3: the cell for its slots is empty"),
        ("name,gbps,slots (GHz),cost\nx,100,75,1", "has a unit"),
        ("name,gbps,distance,cost\nx,100,75,1", '"distance" is not a known column'),
        ("name,gbps,cost", "lists no modes"),
    ],
)
def test_ambiguous_catalogue_is_rejected(tmp_path, text, message):
    with pytest.raises(sw.InputError, match=message):
        read_catalogue(tmp_path, text)


@pytest.mark.parametrize("path", ["a>b>c", "a -> b -> c", "c → b → a", "a <-> b <-> c"])
def test_path_accepts_common_arrows(tmp_path, path):
    text = f"Circuit ID,Route,Slot,Mode,Rate (Mbps),Notes\nX1,{path},3,large,16000,leased\nAll,Total,,,16000,"
    assert read_existing(tmp_path, text) == (sw.Lightpath(3, ("a", "b", "c"), ("0", "1"), "large"),)


def test_saved_table_reads_back_with_arrows_in_names(tmp_path):
    ids = ["a", "a>b", "b", "x -> y", "z>"]
    links = [sw.Link(f"{a}->{b}", a, b, length_km=5) for a, b in pairwise(ids)]
    topology = sw.Topology(tuple(map(sw.Node, ids)), tuple(links), wavelengths=4)
    flows = sw.Flows(("f",), ("a",), ("z>",), make_flows(("az", 1)).gbps)
    options = {"modes": MODES, "grid": "flex:12.5:191.325"}
    result = sw.groom(topology, flows, "min-lp", out=tmp_path, **options)
    assert [lightpath.path for lightpath in result.lightpaths] == [tuple(ids)]
    problem = sw.grooming_problem(topology, flows, existing=tmp_path / "lightpaths.csv", **options)
    assert problem.existing.lightpaths == result.lightpaths


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "path,slot,mode,status\na > b,0,small,removed",
            '"status" is not a known column of a table of light',
        ),
        ("path,slot,mode,used_gbps\na > b,0,small,5", '"used_gbps" is not a known column'),
        ("path,slot,mode,slots\na > b,0,small,4", 'row 2: it has slots 4, but mode "small" has 1'),
        ("path,slot,mode,gbps\na > b,0,small,100", 'row 2: it has gbps 100, but mode "small" has 6'),
        ("path,slot,mode,centre_thz\na > b,1,small,193.125", "flex:50:193.1 has 193.175"),
        ("path,slot,mode,to\na > b,0,small,c", 'its target is "c", but its path has "b"'),
        ("path;slot;mode\na > b;1.000;small", "could be 1000 or 1.000"),
        ("path,slot\na > b,0", "row 2: it has no mode"),
        ("path,slot,mode\na,0,small", "list its nodes"),
    ],
)
def test_ambiguous_lightpath_row_is_rejected(tmp_path, text, message):
    with pytest.raises(sw.InputError, match=message):
        read_existing(tmp_path, text)


def read_table(write_file, header, cells):
    """Return a table of lightpaths from "a" to "b" that has `cells` in a further column."""
    rows = [f"a > b,{slot},{cell}\n" for slot, cell in enumerate(cells)]
    path = write_file("existing.csv", f"path,slot,{header}\n" + "".join(rows))
    return read_lightpaths(path, make_network("ab", 8), sw.Rules())


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("lightpath", [7, 2, 4], (7, 2, 4)),
        ("lightpath", ["", 5, "LP-7", 2], (6, 5, 7, 2)),
        ("lightpath", ["LP-7", "LP-8"], (0, 1)),
        ("circuit", [7, 2], (0, 1)),
    ],
)
def test_integer_lightpath_cells_are_ids(write_file, header, cells, expected):
    assert read_table(write_file, header, cells).ids == expected


def test_duplicate_lightpath_id_is_rejected(write_file):
    with pytest.raises(sw.InputError, match="row 4: the lightpath id 3 is used twice"):
        read_table(write_file, "lightpath", [3, 1, 3])


@pytest.mark.parametrize(
    ("header", "cell", "is_reported"),
    [
        ("customer", "Acme", True),
        ("Remarks", "leased", True),
        ("lightpath", "LP-7", True),
        ("lightpath", 7, False),
        ("customer", "", False),
    ],
)
def test_unused_lightpath_column_is_reported(write_file, header, cell, is_reported):
    expected = (f'columns of existing.csv that are not used: "{header}"',) if is_reported else ()
    assert read_table(write_file, header, [cell]).notes == expected
