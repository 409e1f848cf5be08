"""Comparing saved tables and documents with recomputed ones."""

import pytest

from slicewave import VerificationError
from slicewave.formats.results.comparison import SavedTable, compare_document
from slicewave.formats.tables.csv_files import write_csv

HEADER = ("site", "count", "latency_us", "accepted", "note")
ROWS = [("Köln", 2, 500 / 3, True, None), ("=b", 0, 30.0, False, "x, y")]
SAVED = 'site,count,latency_us,accepted,note\nKöln,2,166.66666666666666,True,\n\'=b,0,30.0,False,"x, y"\n'


def test_written_table_matches_its_rows(tmp_path):
    write_csv(tmp_path / "t.csv", HEADER, ROWS)
    table = SavedTable(tmp_path / "t.csv")
    table.compare(HEADER, ROWS)
    assert table.get_column("site") == ["Köln", "=b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_table_saved_by_spreadsheet_matches(tmp_path, encoding):
    lines = [
        "site;count;latency_us;accepted;note;",
        '"Köln";2;166,6666667;TRUE;;',
        "=b;0;30;FALSE;x, y;",
        ";;;",
    ]
    (tmp_path / "t.csv").write_bytes("\r\n".join(lines).encode(encoding))
    SavedTable(tmp_path / "t.csv").compare(HEADER, ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "the file is missing"),
        ("\n", "the file is empty"),
        (SAVED.partition("\n")[0], "row 2: the row is missing"),
        (SAVED + "c,1,1,True,\n", "row 4: unexpected row"),
        (SAVED.replace("166.66666666666666", "166.6667"), 'row 2, column "latency_us"'),
        (SAVED.replace("b,0", "b,"), 'row 3, column "count": the saved value is "", but .* is "0"'),
        (SAVED.replace("30.0", "nan"), 'row 3, column "latency_us"'),
        (SAVED.replace("True,", "True,,1"), "row 2, column 6: unexpected cell"),
        (SAVED.replace("count", "total"), 'column "count" is missing'),
        (SAVED.replace("note", "note,count"), 'unexpected column "count"'),
    ],
)
def test_edited_table_is_rejected_with_location(tmp_path, text, message):
    if text is not None:
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(VerificationError, match=f"t.csv.*{message}"):
        SavedTable(tmp_path / "t.csv").compare(HEADER, ROWS)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"cuts": [{"gbps": 1}]}, 'key "cost": the saved value is absent'),
        ({"cost": 2, "cuts": [{"gbps": True}]}, 'key "cuts.0.gbps": the saved value is true'),
        ({"cost": 2, "cuts": []}, 'key "cuts.0"'),
        ({"cost": 2, "cuts": [{"gbps": 1}], "extra": 0}, 'key "extra".* recomputed value is absent'),
    ],
)
def test_edited_document_is_rejected_with_key(tmp_path, saved, message):
    recomputed = {"cost": 2.0, "cuts": ({"gbps": 1},), "seconds": 1}
    compare_document(tmp_path, {"cost": 2, "cuts": [{"gbps": 1.0}], "seconds": 9}, recomputed, ["seconds"])
    with pytest.raises(VerificationError, match=message):
        compare_document(tmp_path, saved, recomputed, ["seconds"])
