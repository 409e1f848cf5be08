"""No command overwrites or deletes a user's file, whatever its --out is and however it terminates."""

import errno
import json
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.cli.main import main
from slicewave.core.output_directory import (
    build_format_header,
    output_scope,
    read_summary,
    register_input_file,
    reserve_output_directory,
    stage_result,
    to_json,
)

INPUTS = Path(__file__).parent / "released/saved-0.1/inputs"
PLACE = "place kite.json slices.jsonl --solver grc"
GROOM = "groom kite.json flows.csv --solver min-wl --bound none"
TRAIN = "train priced-search busy.toml --count 20 --set pairs=1"


@pytest.fixture(autouse=True)
def _work_in_copy_of_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(INPUTS, tmp_path / "inputs"))


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command line, and returns its exit code and standard error."""

    def run(command):
        with pytest.raises(SystemExit) as raised:
            main(command.split())
        return raised.value.code, capsys.readouterr().err

    return run


def read_tree(directory="."):
    return {str(path): path.is_file() and path.read_bytes() for path in Path(directory).rglob("*")}


def save_result(directory, force=False, **files):
    """Save a result in which each keyword is a file name, and its value is the content."""
    with stage_result(Path(directory), files, force) as staging_directory:
        (staging_directory / "summary.json").write_bytes(to_json(build_format_header("test")))
        for name, text in files.items():
            (staging_directory / name).write_text(text)


@pytest.mark.parametrize(
    ("first_command", "second_command", "message"),
    [
        (f"{PLACE} --out .", f"{GROOM} --out .", "flows.csv: this is an input"),
        (f"{PLACE} --out .", "groom kite.json day.csv --out .", "flows.csv exists and is not part"),
        (f"{PLACE} --out a", "place kite.json a/requests.jsonl --count 5 --out a", "is an input"),
        (f"{PLACE} --out a", "place kite.json link.jsonl --count 5 --out b/../a", "is an input"),
        (f"{PLACE} --out a", "groom a/substrate.json day.csv --out a", "is an input"),
        (f"{PLACE} --out a", "place via.toml --out a", "is an input"),
        (f"{GROOM} --out a", "train tuned-weights kite.json a/flows.csv --out a", "is an input"),
        (f"{TRAIN} --out a", "place kite.json --solver priced-search --model a --out a", "is an input"),
    ],
)
def test_force_never_replaces_inputs_or_unlisted_files(run_cli, first_command, second_command, message):
    Path("b").mkdir()
    Path("link.jsonl").symlink_to("a/requests.jsonl")
    Path("via.toml").write_text('[topology]\nsource = "a/substrate.json"\n[requests]\ncount = 3\n')
    assert run_cli(first_command)[0] == 0
    before = read_tree()
    exit_code, error = run_cli(f"{second_command} --force")
    assert (exit_code, message in error) == (2, True), error
    assert read_tree() == before


def test_input_is_protected_only_during_the_job_that_reads_it():
    sw.place("kite.json", "slices.jsonl", solver="grc", out="a")
    with pytest.raises(sw.InputError, match="is an input"):
        sw.place("kite.json", sw.read_requests("a/requests.jsonl"), count=2, out="a", force=True)
    assert sw.verify("a").requests == 8
    sw.place("kite.json", "slices.jsonl", solver="grc", count=2, out="a", force=True)
    assert sw.verify("a").requests == 2


def test_force_replaces_exactly_the_listed_files():
    save_result("a", one="1", two="2")
    Path("a/user-file").write_text("user-file")
    summary = read_summary(Path("a"))
    assert summary["files"] == ["one", "two"]
    Path("a/summary.json").write_text(json.dumps(summary | {"files": ["one", "two", "../day.csv"]}))
    with pytest.raises(sw.InputError, match="replace it with --force"):
        save_result("a", three="3")
    save_result("a", force=True, two="II", three="3")
    assert read_tree("a").keys() == {"a/user-file", "a/two", "a/three", "a/summary.json"}
    assert (Path("a/two").read_text(), Path("day.csv").exists()) == ("II", True)


def test_file_created_during_run_is_not_replaced():
    def run():
        with stage_result(Path("a"), ["one"], force=True) as staging_directory:
            (staging_directory / "summary.json").write_bytes(to_json(build_format_header("test")))
            (staging_directory / "one").write_text("result")
            Path("a/one").write_text("user-file")

    with pytest.raises(sw.InputError, match="not part of a result"):
        run()
    assert read_tree("a") == {"a/one": b"user-file"}


@pytest.mark.parametrize("command", [f"{PLACE} --force", f"{GROOM} --force", TRAIN, "study placers.toml"])
def test_concurrent_run_in_same_directory_is_rejected(run_cli, command):
    with output_scope(), ThreadPoolExecutor(1) as executor:
        reserve_output_directory(Path("a/b"), (), force=False)
        exit_code, error = executor.submit(run_cli, f"{command} --out a/b").result()
    assert (exit_code, "another run is saving here" in error) == (2, True)
    assert not Path("a").exists()


def crash_after_renames(monkeypatch, successful_rename_count):
    original_replace = Path.replace
    renamed_paths = []

    def replace_until_crash(path, target):
        if len(renamed_paths) == successful_rename_count:
            raise RuntimeError("simulated crash")
        renamed_paths.append(path)
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_until_crash)


@pytest.mark.parametrize("successful_rename_count", range(1, 4))
def test_interrupted_save_is_unreadable_and_replaceable(monkeypatch, successful_rename_count):
    save_result("a", one="1", two="2")
    with monkeypatch.context() as patch:
        crash_after_renames(patch, successful_rename_count)
        with pytest.raises(RuntimeError, match="simulated crash"):
            save_result("a", force=True, two="II", three="3")
    with pytest.raises(sw.InputError, match="killed while saving"):
        sw.verify("a")
    save_result("a", force=True, four="4")
    assert read_tree("a").keys() == {"a/four", "a/summary.json"}


@pytest.mark.parametrize("successful_rename_count", range(1, 6))
def test_interrupted_save_with_subresult_is_replaceable(monkeypatch, successful_rename_count):
    def save_with_subresult(**files):
        with stage_result(Path("a"), (), force=True) as staging_directory:
            summary = to_json(build_format_header("test"))
            (staging_directory / "summary.json").write_bytes(summary)
            (staging_directory / "part").mkdir()
            part_summary = build_format_header("test") | {"files": list(files), "content": files}
            (staging_directory / "part/summary.json").write_bytes(to_json(part_summary))
            for name, text in files.items():
                (staging_directory / "part" / name).write_text(text)

    save_with_subresult(one="1")
    with monkeypatch.context() as patch:
        crash_after_renames(patch, successful_rename_count)
        with pytest.raises(RuntimeError, match="simulated crash"):
            save_with_subresult(one="I", two="2", three="3")
    save_result("a", force=True, four="4")
    assert {path for path, content in read_tree("a").items() if content} == {"a/four", "a/summary.json"}


@pytest.mark.usefixtures("ctrl_c")
def test_sigint_is_deferred_until_save_completes(monkeypatch):
    original_replace = Path.replace
    signals = [signal.SIGINT]

    def replace_after_sigint(*paths):
        while signals:
            signal.raise_signal(signals.pop())
        original_replace(*paths)

    monkeypatch.setattr(Path, "replace", replace_after_sigint)
    with pytest.raises(KeyboardInterrupt):
        save_result("a", one="1", two="2")
    assert read_tree("a").keys() == {"a/one", "a/two", "a/summary.json"}


def test_directory_is_reusable_after_report_is_deleted(run_cli):
    assert run_cli(f"{PLACE} --out a --report")[0] == 0
    shutil.copy("a/figures/network.svg", "a/figures/for-the-paper.svg")
    for command in ("report a", f"{PLACE} --count 2 --out a --force --report"):
        Path("a/report.html").unlink()
        assert run_cli(command)[0] == 0
    names = {path.stem for path in Path("a/figures").iterdir()}
    assert names == {"network", "history", "for-the-paper"}  # the first two requests are not rejected


@contextmanager
def limit_file_size(byte_count):
    """Make longer writes fail as on a full disk, with an OSError that has no filename."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("first_command", "second_command"),
    [
        (f"{PLACE} --out a", f"{PLACE} --out a --force"),
        (f"{GROOM} --out a", f"{GROOM} --out a --force"),
        (f"{GROOM} --out a", "verify a --cuts"),
        (f"{PLACE} --out a --report", "report a"),
        (f"{TRAIN} --out a", f"{TRAIN} --out a --force"),
    ],
)
def test_full_disk_names_output_directory_and_keeps_old_result(run_cli, first_command, second_command):
    assert run_cli(first_command)[0] == 0
    expected = read_tree()
    with limit_file_size(100):
        exit_code, message = run_cli(second_command)
    assert exit_code == 2
    assert "error: a: File too large; raise the file size limit" in message
    assert read_tree() == expected
    assert run_cli(second_command)[0] == 0


def test_full_disk_names_single_file_and_keeps_old_content():
    topology = sw.read_topology("kite.json")
    expected = read_tree()
    with limit_file_size(100), pytest.raises(OSError, match="save to another disk") as raised:
        sw.write_topology(topology, "kite.json")
    assert raised.value.filename == "kite.json"
    assert read_tree() == expected


@pytest.mark.parametrize("successful_write_count", range(3))
def test_full_disk_at_any_summary_write_keeps_old_result(monkeypatch, successful_write_count):
    save_result("a", one="old")
    expected = read_tree()
    write_bytes = Path.write_bytes
    written_paths = []

    def write_until_full(path, data):
        if len(written_paths) == successful_write_count:
            raise OSError(errno.ENOSPC, "No space left on device")
        written_paths.append(path)
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(OSError, match=r"free space on that disk.*'a'"):
        save_result("a", force=True, two="new")
    assert read_tree() == expected


def test_new_result_can_be_read_for_its_report_after_it_replaces_another(tmp_path):
    for content in ("old", "new"):
        with output_scope():
            reserve_output_directory(tmp_path, ["data.csv"], force=True)
            with stage_result(tmp_path, ["data.csv"], force=True) as staging_directory:
                (staging_directory / "summary.json").write_bytes(to_json(build_format_header("groom")))
                (staging_directory / "data.csv").write_text(content)
            register_input_file(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "new"
