"""Reading and writing of flow tables, traffic matrices and SNDlib demands."""

import csv
import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slicewave import Flows, InputError, read_flows
from slicewave.formats.traffic.writer import write_flows
from tests.formats import samples

HEADER = "id,source,target,h00,h01,h02"
FIRST_ROW = "0,Zürich,Bern,0.5,1.125,1200"
SECOND_ROW = "1,Bern,Basel,2,0,0.25"
FLOWS_CSV = f"{HEADER}\n{FIRST_ROW}\n{SECOND_ROW}\n"
EXPECTED = [("0", "Zürich", "Bern", [0.5, 1.125, 1200]), ("1", "Bern", "Basel", [2, 0, 0.25])]


def list_flows(flows):
    return list(zip(flows.ids, flows.sources, flows.targets, flows.gbps.tolist(), strict=True))


def add_column(header, first, second):
    return f"{HEADER},{header}\n{FIRST_ROW},{first}\n{SECOND_ROW},{second}\n"


DECIMAL_COMMA_CSV = FLOWS_CSV.replace(",", ";").replace(".", ",")
MBPS_ROWS = "0,Zürich,Bern,500,1125,1200000\n1,Bern,Basel,2000,0,250\n"
VARIANTS = {
    "clean": FLOWS_CSV,
    "semicolons": FLOWS_CSV.replace(",", ";"),
    "tabs": FLOWS_CSV.replace(",", "\t"),
    "decimal commas": DECIMAL_COMMA_CSV,
    "decimal commas with tabs": DECIMAL_COMMA_CSV.replace(";", "\t"),
    "decimal commas in quotes": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in DECIMAL_COMMA_CSV.split()
    ),
    "thousands points": DECIMAL_COMMA_CSV.replace("1200", "1.200"),
    "thousands spaces": DECIMAL_COMMA_CSV.replace("1200", "1\u00a0200,0"),
    "thousands commas": FLOWS_CSV.replace("1200", '"1,200"'),
    "separator line": "sep=;\n" + DECIMAL_COMMA_CSV,
    "byte-order mark": "\ufeff" + FLOWS_CSV,
    "CRLF": FLOWS_CSV.replace("\n", "\r\n"),
    "CR": FLOWS_CSV.replace("\n", "\r"),
    "no last line end": FLOWS_CSV.strip(),
    "letter case": FLOWS_CSV.replace(HEADER, HEADER.upper()),
    "stray spaces": FLOWS_CSV.replace(",", " , "),
    "column order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in FLOWS_CSV.split()),
    "title": "Monday's traffic; source: the NOC, 100 Gbps core\n\n" + FLOWS_CSV,
    "empty rows": "\n" + FLOWS_CSV.replace("\n", "\n\n,,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in FLOWS_CSV.split()),
    "index beside ids": f",{HEADER}\n7,{FIRST_ROW}\n8,{SECOND_ROW}\n",
    "index for ids": FLOWS_CSV.replace("id,source,target", ",src,dst"),
    "index saved twice": FLOWS_CSV.replace("id,", "Unnamed: 0,"),
    "ids as floats": FLOWS_CSV.replace("\n0,", "\n0.0,").replace("\n1,", "\n1.0,"),
    "notes": add_column("Notes", '"moved, twice"', ""),
    "numbers as notes": add_column("Comment 2", 4, 5),
    "text under any name": add_column("Bemerkung", 2026, "neu"),
    "total": add_column("24h Total", 1201.6, 2.3),
    "peak": add_column("Peak (Gbps)", 1200, 2),
    "percentile": add_column("p95", 1080, 1.8),
    "weekday": add_column("Day", "Monday", "Monday"),
    "priority": add_column("priority", 1, 2),
    "row of totals": FLOWS_CSV + "Total,,,2.5,1.125,1200.25\n",
    "comments": f"# exported\n{HEADER}\n{FIRST_ROW}\n# a remark\n{SECOND_ROW}\n\nChecked in May\n",
    "repeated header": f"{HEADER}\n{FIRST_ROW}\n{HEADER}\n{SECOND_ROW}\n",
    "unit in headers": "id,source,target,h00 (Mbps),h01 [Mbit/s],h02_mbps\n" + MBPS_ROWS,
    "unit in the title": f"Traffic in Mbps\n{HEADER}\n{MBPS_ROWS}",
    "row of units": f"{HEADER}\n,,,Mbps,Mbps,Mbps\n{MBPS_ROWS}",
    "unit in a cell": FLOWS_CSV.replace("0.25", "250 Mbps"),
    "column of units": add_column("Unit", "Gbps", "Mb/s").replace("2,0,0.25", "2000,0,250"),
    "long format": (
        "Hour,ID,From,To,Gbps\n10,0,Zürich,Bern,1200\n2,0,Zürich,Bern,1.125\n1,1,Bern,Basel,2\n"
        "1,0,Zürich,Bern,0.5\n10,1,Bern,Basel,0.25\nTotal,1,Bern,Basel,2.25\n"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_the_same_flows(write_file, variant):
    assert list_flows(read_flows(write_file("flows.csv", VARIANTS[variant]))) == EXPECTED


def test_workbook_gives_the_same_flows(tmp_path):
    header = ["id", "source", "target", *(datetime.time(hour) for hour in range(3)), "Sum"]
    rows = [[int(flow_id), *endpoints, *gbps, "=SUM(D3:F3)"] for flow_id, *endpoints, gbps in EXPECTED]
    flows = read_flows(samples.save_workbook(tmp_path / "f.xlsx", Monday=[["Monday"], header, *rows]))
    assert list_flows(flows) == EXPECTED
    assert (flows.periods, flows.rows) == (("00:00", "01:00", "02:00"), (3, 4))


def test_uncalculated_formula_is_rejected(tmp_path):
    path = samples.save_workbook(tmp_path / "f.xlsx", S=[["source", "target", "gbps"], ["a", "b", "=1+1"]])
    with pytest.raises(InputError, match=r"row 2.*the formula has no saved value"):
        read_flows(path)


def test_row_numbers_count_title_and_empty_rows(write_file):
    assert read_flows(write_file("f.csv", "Title\n\n" + FLOWS_CSV)).rows == (4, 5)
    assert read_flows(write_file("f.csv", VARIANTS["empty rows"])).rows == (5, 8)


def test_fast_and_general_csv_parsers_agree(write_file):
    gbps = np.random.default_rng(0).random((9000, 2))
    text = "id,source,target,h0,h1\n" + "".join(f"{n},a,b,{x},{y}\n" for n, (x, y) in enumerate(gbps))
    for variant in (text, text.replace(",a,", ',"a",')):
        assert np.array_equal(read_flows(write_file("f.csv", variant)).gbps, gbps)


@pytest.mark.parametrize(
    ("headers", "values", "period_count"),
    [
        ("morning,noon,rush", "1,2,3.5", 3),
        ("peak,off-peak", "5,2", 2),
        ("Mon,Tue,Wed,Peak,Average", "1,2,3,3,2", 3),
        ("germany50", "1", 1),
        ("weekday,weekend", "1,2", 2),
        ("day,night", "1,2", 2),
        ("11am,noon,1pm", "1,2,3", 3),
        ("band0,band1,availability", "1,2,99.9", 2),
        ("h0,h1,p50,p95", "1,2,1,2", 2),
        ("peak", "5", 1),
        ("peak_2026,peak_2027", "1,2", 2),
        ("h0,h1,h2", "1,1,2", 3),
        ("period: Montag,period: Dienstag", "1,2", 2),
    ],
)
def test_period_headers_are_recognised(write_file, headers, values, period_count):
    flows = read_flows(write_file("f.csv", f"source,target,{headers}\na,b,{values}\n"))
    assert flows.periods == tuple(headers.split(",")[:period_count])


def test_unit_comes_from_file_or_option_and_is_reported(write_file):
    without_unit = write_file("a.csv", "source,target,h0\na,b,33.3\n")
    with_unit = write_file("b.csv", "source,target,Mbps\na,b,33.3\n")
    for flows, gbps, note in [
        (read_flows(without_unit), 33.3, "in Gbps, since the file states no unit"),
        (read_flows(without_unit, unit="mbit/s"), 0.0333, "in Mbps, as asked"),
        (read_flows(with_unit), 0.0333, "in Mbps, as the file states"),
    ]:
        assert flows.gbps.tolist() == [[gbps]]
        assert note in flows.notes[0]
    with pytest.raises(InputError, match="the file is in Mbps, but the unit was given as Gbps"):
        read_flows(with_unit, unit="Gbps")
    with pytest.raises(InputError, match='the unit "erlang" is not known'):
        read_flows(without_unit, unit="erlang")


def test_day_and_hour_columns_form_one_period(write_file):
    flows = read_flows(
        write_file("f.csv", "day,hour,from,to,gbps\nSat,23,a,b,1\nSun,0,a,b,2\nSun,23,a,b,3\n")
    )
    assert (flows.periods, flows.gbps.tolist()) == (("Sat 23", "Sun 0", "Sun 23"), [[1, 2, 3]])


def test_latency_bound_is_not_a_period(write_file):
    for header, cell in (("max_latency_us", "1500"), ("Max latency (ms)", "1.5")):
        flows = read_flows(write_file("f.csv", add_column(header, cell, "")))
        assert list_flows(flows) == EXPECTED
        assert flows.max_latency_us.tolist() == [1500, np.inf]


def test_flows_without_ids_are_named_by_endpoints(write_file):
    assert read_flows(write_file("f.csv", "source,target,gbps\na,b,1\nb,a,1\na,b,2\n")).ids == (
        "a->b",
        "b->a",
        "a->b#2",
    )


MATRIX = ",a,b,c\na,0,1.5,2\nb,0,0,3\nc,4,0,0\n"


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        "Matrix\n\n" + MATRIX.replace(",", ";").replace(".", ","),
        "from/to,C,A,B\na,2,,1.5\nb,3,0,-\nc,9,4,0\n",
        ",a,b,c,Total\na,0,1.5,2,3.5\nb,0,0,3,3\nc,4,0,0,4\nTotal,4,1.5,5,10.5\n",
        ",source,a,b,c\n0,a,0,1.5,2\n1,b,0,0,3\n2,c,4,0,0\n",
        "Mbps,a,b,c\na,0,1500,2000\nb,0,0,3000\nc,4000,0,0\n",
    ],
)
def test_matrix_gives_a_flow_per_positive_cell(write_file, text):
    expected = [("a", "b", [1.5]), ("a", "c", [2]), ("b", "c", [3]), ("c", "a", [4])]
    assert [row[1:] for row in list_flows(read_flows(write_file("m.csv", text)))] == expected


def test_matrix_accepts_numbered_nodes(write_file):
    assert list_flows(read_flows(write_file("m.csv", ",0,1,2\n0,0,1,0\n1,2,0,0\n2,0,0,0\n"))) == [
        ("0->1", "0", "1", [1]),
        ("1->0", "1", "0", [2]),
    ]


@pytest.mark.parametrize(("name", "text"), [("t.xml", samples.SNDLIB_XML), ("t.txt", samples.SNDLIB_NATIVE)])
def test_sndlib_demands_are_converted_to_gbps(write_file, name, text):
    assert list_flows(read_flows(write_file(name, text))) == [
        ("a_c", "a", "c", [0.0333]),
        ("c_b", "c", "b", [1.2]),
    ]


def test_matrix_directory_gives_periods_in_chronological_order(write_file):
    empty = samples.SNDLIB_XML.partition("<demands>")[0] + "<demands/></network>"
    write_file("day/a.xml", empty.replace("-0000", "-0200"))
    write_file(
        "day/b.txt", samples.SNDLIB_NATIVE.replace("-0000", "-0100").replace("c_b ( c b )", "b_a ( b a )")
    )
    write_file("day/README.txt", "Measured in January")
    flows = read_flows(write_file("day/c.xml", samples.SNDLIB_XML).parent)
    assert flows.periods == ("20260105-0000", "20260105-0100", "20260105-0200")
    assert dict(zip(flows.ids, flows.gbps.tolist(), strict=True)) == {
        "a_c": [0.0333, 0.0333, 0],
        "c_b": [1.2, 0, 0],
        "b_a": [0, 1.2, 0],
    }
    assert read_flows(write_file("empty.xml", empty)).gbps.shape == (0, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FLOWS_CSV.replace("0.25", "-0.25"), 'row 3, column "h02": the value is negative'),
        (FLOWS_CSV.replace("0.25", ""), 'row 3, column "h02": the value is missing'),
        (FLOWS_CSV.replace("0.25", "NaN"), "row 3.*give a number"),
        (FLOWS_CSV.replace("0.25", "inf"), "row 3.*give a number"),
        (FLOWS_CSV.replace("0.25", "1_0"), "row 3.*give a number"),
        (FLOWS_CSV.replace("0.25", "1e999"), "row 3.*give a finite number"),
        (FLOWS_CSV.replace("0.25", "1e15"), "row 3.*above the limit"),
        (FLOWS_CSV.replace("1,Bern", "0,Bern"), 'row 3: the id "0" is used twice'),
        (FLOWS_CSV.replace("Basel", ""), 'row 3, column "target": the cell is empty'),
        (FLOWS_CSV[:-8], "row 3: the file ends after 4 of 6 cells"),
        (add_column("notes", '"open', "x"), "row 2 is not valid CSV"),
        (add_column("notes", '"open', '"again'), "row 2 is not valid CSV"),
        (add_column("growth", 7, 9), '"growth" holds numbers, but the demands are in "h00"'),
        (add_column("", 7, 9), 'the column after "h02" holds numbers but has no header'),
        (add_column("max_latency", 7, 9), "states no unit"),
        (FLOWS_CSV.replace("h01", "h01 (GB)"), "counts bytes"),
        (FLOWS_CSV.encode("utf-16"), "not UTF-8"),
        ("source;target;gbps\na;b;1.250\n", r'row 2.*"1.250" could be 1250 or 1.250'),
        ("source\ttarget\tgbps\na\tb\t1,250\n", r'"1,250" could be 1250 or 1.250'),
        ("source,target,total,notes\na,b,1,x\n", "no column holds demands"),
        (
            "source,target,hour,gbps\na,b,0,1\na,b,0,2\n",
            'row 3: the flow has a demand for period "0" already',
        ),
        ("id,source,target,hour,gbps\nx,a,b,0,1\nx,a,c,1,2\n", "row 3: the flow has different endpoints"),
        ("id,source,target,hour,gbps\n1,a,b,0,1\n2,a,b,1,2\n", "each row has an id of its own"),
        (MATRIX.removesuffix("c,4,0,0\n"), 'not square, as "c" lacks a row'),
        (MATRIX.replace("1.5", ""), 'row 2, column "b": the value is missing'),
        ("0,5,3\n5,0,2\n3,2,0\n", "name the nodes along both sides"),
        (samples.SNDLIB_XML.replace("1200", "-1"), 'demand "c_b": the demand is negative'),
        (samples.SNDLIB_NATIVE.replace("c_b", "a_c"), 'line 19: the id "a_c" is used for two demands'),
        (samples.SNDLIB_NATIVE.partition("DEMANDS")[0], "the network has no demands"),
        (samples.GML, "holds no flows"),
        ('{"id": 1}\n{"id": 2}', "holds no flows"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_invalid_file_error_has_path_and_location(write_file, text, message):
    path = write_file("flows.txt", text)
    with pytest.raises(InputError, match=message) as error:
        read_flows(path)
    assert str(error.value).startswith(str(path))


SPECIAL_NAMES = [
    "=1+1",
    "'=x",
    "'s",
    "@a",
    "-1",
    " a",
    "\t=b",
    "Total",
    "# a",
    "5.0",
    "e\u0301",
    'a"\n;',
    "source",
    "km",
]
PERIOD_NAMES = [
    "h1",
    "h2",
    "h10",
    "total",
    "peak",
    "notes",
    "h1 (Mbps)",
    "Mbps",
    "hour",
    "max_latency_us",
    "#",
    "id",
]
NAMES = st.text(min_size=1, max_size=4) | st.sampled_from(SPECIAL_NAMES)


@st.composite
def draw_flows(draw):
    ids = tuple(draw(st.lists(NAMES, max_size=3, unique=True)))
    periods = tuple(draw(st.lists(NAMES | st.sampled_from(PERIOD_NAMES), min_size=1, max_size=4)))
    quantities = st.floats(0, 1e12) | st.sampled_from([1.0, 2.0, 1.125])
    gbps = np.array([[draw(quantities) for _ in periods] for _ in ids]).reshape(len(ids), len(periods))
    bounds = np.array([draw(quantities | st.just(np.inf)) for _ in ids]) if draw(st.booleans()) else None
    return Flows(ids, tuple(draw(NAMES) for _ in ids), tuple(draw(NAMES) for _ in ids), gbps, periods, bounds)


@given(draw_flows())
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
def test_written_flows_read_back_without_formulas(tmp_path_factory, flows):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_flows(flows, path)
    loaded = read_flows(path)
    assert (list_flows(loaded), loaded.periods) == (list_flows(flows), flows.periods)
    assert np.array_equal(loaded.max_latency_us, flows.max_latency_us)
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


def test_ordinary_flows_are_written_without_text_markers(write_file, tmp_path):
    write_flows(read_flows(write_file("f.csv", DECIMAL_COMMA_CSV)), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").split()[:2] == [HEADER, FIRST_ROW + ".0"]
