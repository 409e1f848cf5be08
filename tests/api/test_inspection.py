import json
from pathlib import Path

import pytest

from slicewave.api.inspection import inspect
from tests.cli.commands import run_command
from tests.formats import samples

EXAMPLES = Path(__file__).parents[2] / "examples" / "files"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ring.gml", {"format": "GML", "nodes": 4, "links": 5, "parallel_links": 1, "components": 1}),
        ("links.csv", {"format": "table of links", "nodes": 5, "links": 7}),
        ("flows.csv", {"format": "table of flows", "flows": 4, "periods": 4, "busiest_period_gbps": 15.875}),
        ("flows-by-hour.csv", {"flows": 2, "periods": 2, "largest_demand_gbps": 9}),
        ("matrix.csv", {"flows": 5, "periods": 1, "endpoints": 3}),
        ("slices.jsonl", {"requests": 2, "last_arrival": 5.5, "requested_resources": ["cpu", "ram"]}),
    ],
)
def test_each_file_type_is_detected_and_counted(capsys, name, expected):
    exit_code, stdout, _ = run_command(capsys, "inspect", EXAMPLES / name, "--json")
    assert exit_code == 0
    assert expected.items() <= json.loads(stdout).items()


def test_inspect_lists_dropped_data_and_missing_inputs(capsys):
    _, stdout, _ = run_command(capsys, "inspect", EXAMPLES / "ring.gml")
    for line in (
        "dropped 1 self-loop",
        "1 node without cpu",
        "1 link without bandwidth",
        "give --wavelengths",
    ):
        assert line in stdout


def test_table_of_nodes_completes_a_substrate():
    assert inspect(EXAMPLES / "links.csv").missing["place"] == ["5 nodes without cpu; give --cpu"]
    assert inspect(EXAMPLES / "links.csv", nodes=EXAMPLES / "nodes.csv").missing["place"] == []


def test_file_may_contain_topology_with_flows_or_requests(tmp_path):
    (tmp_path / "t.txt").write_text(samples.SNDLIB_NATIVE.replace("  bc", "# bc"))
    sndlib_metrics = inspect(tmp_path / "t.txt").compute_metrics()
    assert {"nodes": 3, "components": 2, "flows": 2}.items() <= sndlib_metrics.items()
    virne_metrics = inspect(samples.save_virne(tmp_path / "v")).compute_metrics()
    assert {"links": 1, "requests": 3}.items() <= virne_metrics.items()
    links = [["from", "to", "km"], ["a", "b", 5]]
    flows = [["from", "to", "gbps"], ["a", "b", 1], ["b", "a", 2]]
    workbook = samples.save_workbook(tmp_path / "t.xlsx", One=links, Two=flows)
    assert {"links": 1, "flows": 2}.items() <= inspect(workbook).compute_metrics().items()


def test_invalid_input_exits_2_with_one_line(capsys, tmp_path):
    first, second = (EXAMPLES / "slices.jsonl").read_text().splitlines()
    (tmp_path / "r.json").write_text(f"{second}\n{first}\n")
    for path, message in (
        (tmp_path / "r.json", "line 2: it arrives before"),
        (tmp_path / "no.gml", "No such"),
    ):
        exit_code, stdout, stderr = run_command(capsys, "inspect", path)
        assert (exit_code, stdout, stderr.count("\n")) == (2, "", 1)
        assert message in stderr
