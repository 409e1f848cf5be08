import json
from pathlib import Path

from tests.cli.commands import run_command

EXAMPLES = Path(__file__).parents[2] / "examples" / "grooming"
METRO = EXAMPLES / "metro.json"
MONDAY = EXAMPLES / "monday.csv"
TUESDAY = EXAMPLES / "tuesday.csv"


def test_groom_prints_table_with_lower_bound(capsys):
    exit_code, stdout, _ = run_command(capsys, "groom", "admire9", "--with", "traffic.flows=20")
    assert exit_code == 0
    assert stdout.startswith("planner (offline) on admire9")
    assert "lower bound" in stdout


def test_options_are_saved_in_summary_and_plan_verifies(capsys, tmp_path):
    options = ["--objective", "latency", "--max-chain", 2, "--headroom", 0.1, "--set", "change_us=10"]
    exit_code, stdout, _ = run_command(
        capsys, "groom", METRO, MONDAY, TUESDAY, *options, "--out", tmp_path, "--json"
    )
    summary = json.loads(stdout)
    assert exit_code == 0
    assert summary.items() <= json.loads((tmp_path / "summary.json").read_text()).items()
    assert (summary["objective"], summary["periods"], summary["blocked"]) == ("latency", 12, 0)
    assert [summary["rules"][name] for name in ("max_chain", "headroom", "change_us")] == [2, 0.1, 10]
    assert run_command(capsys, "verify", tmp_path, TUESDAY)[0] == 0


def test_overloading_replay_exits_1_and_lists_lightpaths(capsys, tmp_path):
    run_command(capsys, "groom", METRO, MONDAY, "--out", tmp_path)
    exit_code, stdout, _ = run_command(capsys, "verify", tmp_path, TUESDAY, "--json")
    assert exit_code == 1
    assert json.loads(stdout)["replay"]["overloads"][0]["peak_gbps"] > 100
    assert "does not hold" in run_command(capsys, "verify", tmp_path, TUESDAY)[1]


def test_link_table_takes_capacities_and_unit_from_options(capsys, tmp_path):
    (tmp_path / "links.csv").write_text("source,target\na,b\n")
    (tmp_path / "day.csv").write_text("id,source,target,noon\nx,a,b,15000\n")
    files = tmp_path / "links.csv", tmp_path / "day.csv"
    exit_code, _, stderr = run_command(capsys, "groom", *files)
    assert (exit_code, "give --wavelengths and --wavelength-gbps" in stderr) == (2, True)
    options = ["--wavelengths", 4, "--wavelength-gbps", 10, "--length-km", 3, "--unit", "Mbps"]
    _, stdout, stderr = run_command(capsys, "groom", *files, *options, "--json")
    assert [json.loads(stdout)[name] for name in ("flows", "lightpaths", "mean_latency_us")] == [2, 2, 15]
    assert "split 1 flow that no one lightpath could carry into 2 parts" in stderr
    assert 'read 1 period of traffic: "noon"' in stderr
