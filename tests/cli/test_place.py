import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.commands import run_command

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_line(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command line in an empty working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda line: run_command(capsys, *line.split())


def test_saved_run_verifies_and_repeats_from_saved_inputs(run_line):
    failure = 'events=[{"time":20,"action":"fail","node":"17"}]'
    exit_code, stdout, _ = run_line(f"place bteurope --count 40 --warmup 5 --with {failure} --out a --json")
    summary = json.loads(Path("a/summary.json").read_text())
    assert (exit_code, summary["requests"], summary["settings"]) == (0, 35, {"effort": 1, "guard": 1})
    assert json.loads(stdout).items() <= summary.items()
    assert json.loads(Path("a/events.jsonl").read_text())["moved"]
    verdict = json.loads(run_line("verify a --json")[1])
    assert [verdict.pop(key) for key in ("unverified", "notes", "verified_rejections")] == [[], [], {}]
    assert verdict.items() <= summary.items()
    assert run_line("place a/substrate.json a/requests.jsonl --events a/events.jsonl --out b")[0] == 0
    assert Path("a/decisions.jsonl").read_text() == Path("b/decisions.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "tamper"),
    [
        ("decisions.jsonl", lambda text: text.partition("\n")[2]),
        ("decisions.jsonl", lambda text: text[:-20]),
        ("decisions.jsonl", lambda text: text.replace('"path":["', '"path":["x', 1)),
        ("requests.jsonl", lambda text: text.replace('"cpu":', '"cpu":100', 1)),
        ("summary.json", lambda text: text.replace('"r2c": 0.', '"r2c": 0.1')),
    ],
)
def test_verify_of_tampered_run_exits_1(run_line, name, tamper):
    run_line("place bteurope --count 9 --out a")
    Path("a", name).write_text(tamper(Path("a", name).read_text()))
    exit_code, _, message = run_line("verify a")
    assert (exit_code, message.startswith("verification failed")) == (1, True)


def test_force_replaces_result_but_never_other_files(run_line):
    run_line("place bteurope --count 3 --out a")
    Path("a/notes.txt").write_text("mine")
    before = Path("a/decisions.jsonl").read_text()
    assert run_line("place bteurope --count 4 --out a")[0] == 2
    assert Path("a/decisions.jsonl").read_text() == before
    assert run_line("place bteurope --count 2 --out a --force")[0] == 0
    assert (Path("a/decisions.jsonl").read_text().count("\n"), Path("a/notes.txt").read_text()) == (2, "mine")

    Path("requests.jsonl").write_text("mine")
    assert run_line("place bteurope --count 3 --out . --force")[0] == 2
    assert Path("requests.jsonl").read_text() == "mine"


def test_failed_run_writes_nothing_and_keeps_previous_result(run_line):
    run_line("place bteurope --count 40 --out a")
    Path("cut.jsonl").write_text(Path("a/requests.jsonl").read_text()[:-30])
    exit_code, _, message = run_line("place a/substrate.json cut.jsonl --out b")
    assert (exit_code, "cut.jsonl, line 40" in message, Path("b").exists()) == (2, True, False)
    assert run_line("place a/substrate.json cut.jsonl --out a --force")[0] == 2
    assert run_line("verify a")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("place bteurope --solver serch", 'did you mean "search"'),
        ("place bteurope --set efort=2", 'did you mean "effort"'),
        ("place bteurope --set effort=-1", "greater than 0"),
        ("place bteurope --set effort", "KEY=VALUE"),
        ("place bteurope --time-limit 3", 'unknown setting "time_limit"'),
        ("place bteurope --solver nowhere:Thing", "No module named"),
        ("place bteurope missing.jsonl", "missing.jsonl"),
        ("place bteurope --resource seed=3", "not a node resource"),
        ("place bteurpe", 'did you mean "bteurope"'),
        ("place admire9", "slicewave groom"),
        ("place sndlib/polska", "--cpu"),
        ("place sndlib/polska --cpu 9:x", "cpu"),
        ("verify .", "no summary.json"),
    ],
)
def test_invalid_input_exits_2_with_remedy(run_line, line, message):
    exit_code, stdout, stderr = run_line(line)
    assert (exit_code, stdout) == (2, "")
    assert message.casefold() in stderr.casefold()


def test_user_solver_is_imported_from_working_directory(run_line, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    summary = json.loads(run_line("place 5g --count 20 --solver own_solver:Roomiest --json")[1])
    assert summary["solver"] == "own_solver:Roomiest"
    assert 0 < summary["acceptance"] < 1


def test_solvers_lists_every_setting_with_its_default_and_help(run_line):
    solvers = {solver["name"]: solver for solver in json.loads(run_line("solvers --json")[1])}
    assert solvers["monte-carlo"]["settings"]["rollouts"]["default"] == 8
    assert {"search", "planner", "dqmc", "admire-plus"} <= set(solvers)
    assert all(setting["help"] for solver in solvers.values() for setting in solver["settings"].values())
    assert "effort = 1" in run_line("solvers search")[1]


@pytest.mark.parametrize(
    ("arguments", "unexpected_modules"),
    [
        (["--help"], {"numba", "numpy", "pydantic"}),
        (["place", "bteurope", "--count", "1"], {"jax", "matplotlib", "highspy", "networkx"}),
    ],
)
def test_command_imports_only_required_libraries(arguments, unexpected_modules):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    script += "import slicewave.cli.main as cli; cli.main()"
    loaded = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
    assert "slicewave.cli.main" in loaded
    assert not unexpected_modules.intersection(loaded)


def test_scenario_without_requests_notes_default_workload(run_line):
    Path("own.toml").write_text(
        'topology.source = "sndlib/polska"\ncapacities = { cpu = 50, bandwidth = 50 }'
    )
    assert "No requests were given, so 5 are generated" in run_line("place own.toml --count 5")[2]
    assert "No requests" not in run_line("place own.toml --with requests.count=5")[2]
