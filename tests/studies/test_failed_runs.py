"""Studies in which some runs fail: how solvers are compared, and which file an error cites."""

import json
import re
from statistics import fmean

import pytest

import slicewave as sw
from slicewave.api.jobs import get_job
from slicewave.cli.main import main
from slicewave.studies.figures import _build_panel, list_figure_entries
from slicewave.studies.instances import InstanceBuilder
from slicewave.studies.origins import cite_origins
from slicewave.studies.ranking import build_ranking_table
from slicewave.studies.spec_entries import ScenarioEntry
from slicewave.studies.tables import build_claim_table, build_scenario_tables
from tests.browser_assertions import open_report
from tests.studies.factories import make_grooming_study, make_placement_study, write_stored_study

# "fragile" is worse on seeds 0 to 3, and fails on seeds 4 to 7, whose problems are the hardest.
STEADY = [10, 12, 11, 13, 50, 52, 51, 53]
FRAGILE = [12, 15, 13, 16, None, None, None, None]
CLAIM = {"claim": "c", "scenario": "admire9", "solver": "fragile", "metric": "wavelength_links"}


def write_study(directory, values_by_solver, **changes):
    """Save a grooming study with these wavelength-links for each seed. None is a failed run."""
    metrics = {
        solver: [value and {"blocked": 0, "wavelength_links": value} for value in values]
        for solver, values in values_by_solver.items()
    }
    return write_stored_study(directory, metrics, **changes)


def get_verdict(result):
    table = build_ranking_table(result)
    return dict(zip(table.header, table.rows[0], strict=True))


def test_solvers_are_ranked_on_shared_seeds(tmp_path):
    result = write_study(tmp_path, {"fragile": FRAGILE, "steady": STEADY})
    # The differences are 2, 3, 2 and 3: their standard deviation is 0.577, and t(3) is 3.182.
    assert get_verdict(result) == {
        "Metric": "Wavelength-links",
        "Best": "steady",
        "Runner-up": "fragile (4 failed)",
        "Significant": "yes",
        "Best mean": "11.5 ± 2.1",
        "Lead": "2.50 ± 0.92",
        "Seeds": "4",
    }


def test_means_and_figure_use_shared_seeds(tmp_path):
    result = write_study(tmp_path, {"fragile": FRAGILE, "steady": STEADY, "broken": [None] * 8})
    means, differences = build_scenario_tables(result)
    assert [row[:2] for row in means.rows] == [
        ["fragile (4 failed)", "14.0 ± 2.9"],
        ["steady", "11.5 ± 2.1"],
        ["broken (8 failed)", "–"],
    ]
    assert differences.title == "admire9, minus fragile (4 failed)"
    (figure,) = list_figure_entries(result)
    panel = _build_panel(result, figure, result.scenarios, ["fragile", "steady"], "wavelength_links")
    assert {solver: point.mean for solver, (point,) in panel.points.items()} == {
        "fragile": 14,
        "steady": 11.5,
    }
    assert result.mean("admire9", "steady", "wavelength_links").mean == fmean(STEADY)


def test_failures_of_third_solver_are_reported_with_ranking(tmp_path):
    values = {"a": [1, 1, 1, 9], "b": [2, 3, 2, 2], "c": [7, 7, 7, None]}
    result = write_study(tmp_path, values)
    verdict = get_verdict(result)
    assert (verdict["Best"], verdict["Runner-up"], verdict["Seeds"]) == ("a", "b", "3")
    assert "Failed runs: 1 of c." in build_ranking_table(result).note


def test_solvers_without_shared_seed_are_not_ranked(tmp_path):
    result = write_study(tmp_path, {"a": [1, 2, None, None], "b": [None, None, 3, 4]})
    verdict = get_verdict(result)
    assert (verdict["Best"], verdict["Significant"], verdict["Seeds"]) == ("–", "no shared seed", "0")
    (means,) = build_scenario_tables(result)
    assert [row[0] for row in means.rows] == ["a (2 failed)", "b (2 failed)"]


def test_blocking_is_compared_on_shared_seeds(tmp_path):
    steady = [{"blocked": blocked, "wavelength_links": 10} for blocked in (0, 0, 5)]
    fragile = [{"blocked": 0, "wavelength_links": 20}] * 2 + [None]
    result = write_stored_study(tmp_path, {"fragile": fragile, "steady": steady})
    assert get_verdict(result)["Best"] == "steady"


def test_claims_mark_failed_runs(tmp_path):
    claims = [CLAIM | {"against": "steady", "above": 0}, CLAIM | {"solver": "steady", "above": 0}]
    result = write_study(tmp_path, {"fragile": FRAGILE, "steady": STEADY}, claims=claims)
    paired, unpaired = build_claim_table(result).rows
    assert paired[2:4] == ["+2.50 ± 0.92", "4 (4 failed)"]
    assert unpaired[3] == "8"


FRAGILE_SOLVER = """
from slicewave.grooming.online import ShortHops

class Fragile(ShortHops):
    def __init__(self, settings, seed):
        if seed == 2:
            raise RuntimeError("too hard")
        super().__init__(settings, seed)
"""
STUDY = """
job = "grooming"
seeds = 3
scenarios = [{ network = "admire9", count = 20 }]
solvers = [{ solver = "fragile_solver:Fragile", name = "fragile" }, "min-wl"]
"""


def test_every_output_has_verdicts_and_marks_failed_runs(browser, capsys, tmp_path):
    (tmp_path / "fragile_solver.py").write_text(FRAGILE_SOLVER)
    (tmp_path / "study.toml").write_text(STUDY)
    output_directory = tmp_path / "out"
    with pytest.raises(SystemExit):
        main(["study", str(tmp_path / "study.toml"), "--out", str(output_directory), "--workers", "1"])
    outputs = [capsys.readouterr().out, open_report(browser, output_directory / "report.html").text]
    outputs += [(output_directory / name).read_text(encoding="utf-8") for name in ("tables.md", "tables.tex")]
    for text in outputs:
        verdicts = text.partition("Which solver is best")[2].partition("admire9")[0]
        assert "fragile (1 failed)" in verdicts
        assert "Failed runs: 1 of fragile." in verdicts


LINKS = "source,target,bandwidth,length_km\nA,B,100,10\nB,C,100,10\n"
NODES = "id,cpu\nA,10\nB,10\nC,10\n"


def test_error_cites_line_of_users_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "links.csv").write_text(LINKS)
    (tmp_path / "nodes.csv").write_text(NODES)
    valid = {"id": "a", "arrival": 0, "lifetime": 1, "nodes": [{"id": "f", "cpu": 1}]}
    invalid = valid | {"id": "b", "nodes": [{"id": "f", "cpu": 1, "hosts": ["Nowhere"]}]}
    # Both traces have the same requests, so they share one copy and one task.
    (tmp_path / "first.jsonl").write_text(f"\n{json.dumps(valid)}\n\n\n{json.dumps(invalid)}\n")
    (tmp_path / "second.json").write_text(json.dumps([valid, invalid]))
    scenarios = [
        {"name": name, "network": "links.csv", "nodes": "nodes.csv", "requests": name}
        for name in ("first.jsonl", "second.json")
    ]
    notes = []
    result = sw.study(
        make_placement_study(seeds=1, scenarios=scenarios), "out", workers=1, report=False, note=notes.append
    )
    for run in result.runs:
        with pytest.raises(sw.InputError) as direct:
            sw.place("links.csv", run.scenario, nodes="nodes.csv", solver="grc")
        assert run.error == str(direct.value)
    assert result.runs[0].error.startswith("first.jsonl, line 5")
    assert not any("inputs/" in note for note in notes)


def test_error_cites_users_model_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.safetensors").write_text("no model")
    solvers = [{"solver": "tuned-weights", "settings": {"model": "weights.safetensors"}}]
    (run,) = sw.study(make_grooming_study(seeds=1, solvers=solvers), "out", workers=1, report=False).runs
    assert re.search(r"(?<!/)weights\.safetensors: ", run.error)


@pytest.mark.parametrize(
    ("job", "time_cells"), [("grooming", ("", "")), ("routing", (",arrival,lifetime", ",1,1"))]
)
def test_rows_of_flow_copy_map_to_rows_of_users_file(tmp_path, job, time_cells):
    header, times = time_cells
    (tmp_path / "links.csv").write_text(LINKS)
    (tmp_path / "flows.csv").write_text(
        f"source,target,gbps,count{header}\nA,B,1,3{times}\n\nB,C,2,1{times}\n"
    )
    capacities = {"capacities": {"wavelengths": 4, "wavelength_gbps": 10}}
    entry = ScenarioEntry.parse({"network": "links.csv", "flows": "flows.csv", "with": capacities})
    files = {}
    builder = InstanceBuilder(get_job(job), entry, tmp_path, files)
    instance = builder.build_instance(0)
    (copy,) = instance.inputs
    copy_rows = files[copy].splitlines()
    assert [b",B,C," in row for row in copy_rows] == [False, False, False, False, True]
    message = f"{copy}, row 5: repeats {copy}, row 4; see {instance.topology}"
    flows = tmp_path / "flows.csv"
    assert (
        cite_origins(message, builder.origins)
        == f"{flows}, row 4: repeats {flows}, row 2; see {tmp_path / 'links.csv'}"
    )
