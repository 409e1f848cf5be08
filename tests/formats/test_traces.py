"""Reading and writing of flow traces, in chunks of a few rows."""

import datetime
import math
from dataclasses import replace

import openpyxl
import pytest

import slicewave as sw
from slicewave.formats import traces
from slicewave.formats.tables import chunks
from tests.grooming.factories import make_flows, make_network

TRACE_CSV = "id,source,target,arrival,lifetime,gbps\n" + "".join(
    f"{n},a,b,{n}.5,2.25,{n % 9}\n" for n in range(60)
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_CHARACTERS", 200)


def read_trace_rows(path, text, **options):
    path.write_bytes(text.encode(options.get("encoding", "utf-8")))
    return [
        row
        for arrivals in sw.read_trace(path, **options)
        for row in zip(
            arrivals.flows.ids, arrivals.arrival, arrivals.lifetime, arrivals.flows.gbps[:, 0], strict=True
        )
    ]


@pytest.mark.parametrize(
    "text",
    [
        TRACE_CSV,
        "\ufeffA day of orders\n\n" + TRACE_CSV.replace("\n", "\r\n\r\n"),
        TRACE_CSV.replace(",", ";").replace(".", ","),
        TRACE_CSV.replace("arrival,lifetime,gbps", "Arrival time (s),Holding time (s),Demand (Gbps)"),
        "".join(line.partition(",")[2] for line in TRACE_CSV.splitlines(keepends=True)),
        TRACE_CSV.replace("\n", ',"two\nlines"\n').replace('"two\nlines"', "note", 1),
        TRACE_CSV.replace("arrival,lifetime", '"Arrival\n(h)",lifetime (hours)'),
        TRACE_CSV.replace("arrival,lifetime", "time,holding_time_min"),
        TRACE_CSV.replace("gbps\n", "demand\n,,,h,h,Gbps\n"),
    ],
)
def test_each_variant_gives_the_same_trace(text, tmp_path):
    assert read_trace_rows(tmp_path / "flows.csv", text) == [
        (str(n), n + 0.5, 2.25, n % 9) for n in range(60)
    ]


@pytest.mark.parametrize("periods", [(), ("h00", "h01"), ("lifetime", "total (Mbps)")])
def test_written_trace_reads_back_with_any_period_names(periods, tmp_path):
    flows = replace(make_flows(("ab", 1, 2), ("ba", 3, 4)), periods=periods)
    traces.TraceWriter(tmp_path / "flows.csv").write_arrivals(sw.Arrivals(flows, [0, 1], [math.inf, 5]))
    [loaded] = sw.read_trace(tmp_path / "flows.csv")
    assert (loaded.flows.gbps.tolist(), loaded.lifetime.tolist()) == ([[1, 2], [3, 4]], [math.inf, 5])


def test_written_trace_has_unmarked_headers(tmp_path):
    traces.TraceWriter(tmp_path / "flows.csv").write_arrivals(sw.Arrivals(make_flows(("ab", 1)), [0], [5]))
    assert (tmp_path / "flows.csv").read_text().splitlines()[0] == "id,source,target,arrival,lifetime,gbps"


def format_thousands_trace(delimiter, decimal_comma_row):
    lines = [f"a b {n} 1 {'622,08' if n == decimal_comma_row else '2.500'}\n" for n in range(60)]
    return "".join(["source target arrival lifetime mbps\n", *lines]).replace(" ", delimiter)


@pytest.mark.parametrize("delimiter", "\t;")
def test_decimal_mark_applies_across_chunks(delimiter, tmp_path):
    assert [
        row[3] for row in read_trace_rows(tmp_path / "flows.csv", format_thousands_trace(delimiter, 0))[1:]
    ] == [2.5] * 59
    with pytest.raises(sw.InputError, match=r'row 2, column "mbps": .*"2.500" could be 2500 or 2.500'):
        read_trace_rows(tmp_path / "flows.csv", format_thousands_trace(delimiter, 55))


def test_incomplete_unit_column_is_rejected_at_any_chunk_boundary(tmp_path):
    for filled_row_count in range(1, 30):
        lines = [f"a,b,{n},1,5,{'Mbps' if n < filled_row_count else ''}\n" for n in range(60)]
        with pytest.raises(sw.InputError, match="fill it in"):
            read_trace_rows(
                tmp_path / "flows.csv", "".join(["source,target,arrival,lifetime,demand,\n", *lines])
            )


def test_row_numbers_count_records_not_lines(tmp_path):
    text = TRACE_CSV.replace("\n", ',"two\nlines"\n').replace('"two\nlines"', "note", 1)
    (tmp_path / "flows.csv").write_text(f"Orders\n\n{text}Total,,,,,234,\n")
    notes = [note for arrivals in sw.read_trace(tmp_path / "flows.csv") for note in arrivals.flows.notes]
    assert [note for note in notes if "total" in note] == ["skipped as a comment or a total: row 64"]


def read_times(tmp_path, header, *times):
    text = f"source,target,gbps,{header}\n" + "".join(f"a,b,1,{pair}\n" for pair in times)
    return [row[1:3] for row in read_trace_rows(tmp_path / "flows.csv", text)]


@pytest.mark.parametrize(
    ("header", "first", "second", "expected"),
    [
        ("arrival,departure", "0.1,0.4", "2,", [(0.1, 0.3), (2, math.inf)]),
        ("start_time,end_time,duration", "0,5,5", "2,3,1", [(0, 5), (2, 1)]),
        ("arrival_h,lifetime_min", "1,30", "2,", [(1, 0.5), (2, math.inf)]),
        ("arrival (month),lifetime (months)", "1,3", "2,4", [(1, 3), (2, 4)]),
        ("start,end", "2026-03-01 23:00,2026-03-02", "2026-03-02T01:00:00,", [(0, 3600), (7200, math.inf)]),
        ("start,duration (h)", "2026-03-01T08:00Z,1", "2026-03-01T10:00+01:00,2", [(0, 3600), (3600, 7200)]),
        ("start,duration", "8:00,01:30:00", "09:00:30,", [(28800, 5400), (32430, math.inf)]),
    ],
)
def test_time_formats_are_converted(header, first, second, expected, tmp_path):
    assert read_times(tmp_path, header, first, second) == expected


def test_workbook_date_cells_are_read(tmp_path):
    workbook = openpyxl.Workbook()
    start = datetime.datetime(2026, 3, 1, 8)
    workbook.active.append(["source", "target", "gbps", "start", "duration"])
    workbook.active.append(["a", "b", 1, start, datetime.time(1, 30)])
    workbook.active.append(["a", "b", 1, start.replace(day=2), datetime.timedelta(hours=25)])
    workbook.save(tmp_path / "flows.xlsx")
    [arrivals] = sw.read_trace(tmp_path / "flows.xlsx")
    assert (arrivals.arrival.tolist(), arrivals.lifetime.tolist()) == ([0, 86_400], [5_400, 90_000])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2026/03/12 08:00", "2026/03/13 13:30"),
        ("2026/3/12 8:00", "2026/3/13 13:30:00"),
        ("2026.03.12 08:00", "2026.03.13 13:30"),
        ("12 Mar 2026 08:00", "13-March-2026 13:30"),
        ("Mar 12 2026 8:00 AM", "March 13 2026 1:30 pm"),
        ("12/03/2026 08:00", "13/03/2026 13:30"),
        ("03/12/2026 08:00", "03/13/2026 13:30"),
        ("2026/03/12 08:00Z", "2026/03/13 14:30 +01:00"),
    ],
)
def test_unambiguous_dates_are_read(first, second, tmp_path):
    text = f"source,target,gbps,arrival,lifetime (s)\na,b,1,{first},5\na,b,1,{second},5\n"
    assert [row[1] for row in read_trace_rows(tmp_path / "flows.csv", text)] == [0, 29.5 * 3_600]


@pytest.mark.parametrize(
    ("header", "times", "message"),
    [
        ("arrival,lifetime", ["2026-03-01,3600"], '"lifetime" needs a unit'),
        ("arrival,lifetime (s)", ["01/03/2026,5"], "ambiguous.* 2026-03-01 or 2026-01-03"),
        ("arrival,lifetime (s)", ["01/03/26,5"], "as in 2026-03-01"),
        ("arrival,lifetime (s)", ["13/03/2026,5", "03/14/2026,5"], "row 3.* not a valid time"),
        ("arrival,lifetime (s)", ["2026-03-02,5", "2026-03-01,5"], "row 3.* sort the flows"),
        ("arrival,lifetime", ["08:00,01:30"], "as in 01:30:00"),
        ("start,end", ["23:00,01:00"], "ends before it arrives"),
        ("start,end,duration", ["0,5,4"], '"duration" is not the time from'),
    ],
)
def test_invalid_times_are_rejected(header, times, message, tmp_path):
    with pytest.raises(sw.InputError, match=message):
        read_times(tmp_path, header, *times)


def test_single_letter_node_names_are_not_a_unit_row(tmp_path):
    text = "source,target,arrival,lifetime,gbps\ng,h,,,\na,b,0,1,1\n"
    with pytest.raises(sw.InputError, match="row 2"):
        read_trace_rows(tmp_path / "flows.csv", text)


def test_empty_lifetime_is_infinite_in_utf16_file(tmp_path):
    assert (
        read_trace_rows(tmp_path / "flows.csv", TRACE_CSV.replace("2.25", ""), encoding="utf-16")[-1][2]
        == math.inf
    )


@pytest.mark.parametrize("row", range(30, 42))
def test_out_of_order_arrival_is_located_at_any_chunk_boundary(row, tmp_path):
    (tmp_path / "flows.csv").write_text(TRACE_CSV.replace(f",{row}.5,", ",1.5,"))
    with pytest.raises(sw.InputError, match=rf"flows.csv, row {row + 2}: it arrives at 1.5, earlier than"):
        sw.route(make_network("ab", 9), tmp_path / "flows.csv", "ksp-ff", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("50.5,2.25", "50.5,-2", 'row 52, column "lifetime": .* negative'),
        ("50.5,2.25", ",2", 'row 52, column "arrival"'),
        ("50.5,2.25", "50.5,2 ms", 'row 52, column "lifetime": .* give a number'),
        ("50,a,b", "50,a,c", 'row 52: node "c"'),
        ("50,a,b", "5,a,b", 'row 52: the id "5" is used twice'),
        ("lifetime", "note", 'no "lifetime" column'),
        ("arrival,lifetime", "arrival (months),lifetime (s)", "give all in one unit"),
        ("50.5,2.25", "50.5,2,2", "row 52: it has 7 cells"),
        ("50,a,b", '50,"a,b', "row 52 is not valid CSV"),
    ],
)
def test_invalid_trace_error_has_location(old, new, message, tmp_path):
    (tmp_path / "flows.csv").write_text(TRACE_CSV.replace(old, new))
    with pytest.raises(sw.InputError, match=message):
        sw.route(make_network("ab", 9), tmp_path / "flows.csv", "ksp-ff")
