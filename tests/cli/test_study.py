import json
import tomllib

from tests.cli.commands import run_command

STUDY = """
job = "grooming"
seeds = 2
metrics = ["wavelength_links", "lightpath"]
scenarios = [{ name = "<b>&", network = "admire9", count = 20 }]
solvers = ["min-wl", { solver = "min-lp", name = "_<i>" }, { solver = "dgat", settings.model = "study.toml" }]
"""


def test_study_prints_tables_and_reports_failures(capsys, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(STUDY)
    exit_code, stdout, notes = run_command(
        capsys, "study", file, "--out", tmp_path / "out", "--workers", 1, "--quick", "--json"
    )
    document = json.loads(stdout)
    assert (exit_code, document["runs"], document["failed"]) == (1, 6, 2)
    assert {row["mean"] for row in document["means"] if row["metric"] == "flows"} == {20}
    for expected_note in (
        "dgat failed on <b>&, seed 1",
        "this is not a model",
        'did you mean "lightpaths"',
        "too short",
    ):
        assert expected_note in notes

    assert run_command(capsys, "report", tmp_path / "out", "--out", tmp_path / "copy")[0] == 0
    page = (tmp_path / "copy/report.html").read_text(encoding="utf-8")
    assert page == (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ("<b>" in page, "<i>" in page, ">_&lt;i&gt;</text>" in page) == (False, False, True)


def test_reproduce_show_prints_study_file(capsys):
    exit_code, stdout, _ = run_command(capsys, "reproduce", "admire", "--show")
    assert (exit_code, tomllib.loads(stdout)["job"]) == (0, "grooming")
    exit_code, _, error = run_command(capsys, "reproduce", "dqcm")
    assert (exit_code, 'did you mean "dqmc"?' in error) == (2, True)
