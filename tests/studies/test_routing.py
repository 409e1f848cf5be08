import csv

import pytest

import slicewave as sw
from slicewave.grooming.online import ShortHops
from slicewave.grooming.rules import PAPER_MODEL
from slicewave.studies.matrix import Matrix
from slicewave.studies.spec import Study
from slicewave.studies.tables import build_scenario_tables

pytestmark = pytest.mark.usefixtures("in_process_studies")


def test_routing_study_sweeps_load_and_matches_direct_runs(tmp_path):
    direct_run = sw.route("nsfnet", solver="ksp-ff", erlang=300, count=4_000, out=tmp_path / "run")
    scenarios = [
        {"network": "nsfnet", "count": 4_000, "sweep": {"erlang": [200, 300]}},
        {"name": "saved", "network": "nsfnet", "flows": tmp_path / "run/flows.csv", "warmup": 3_000},
    ]
    document = {"job": "routing", "seeds": 1, "scenarios": scenarios, "solvers": ["ksp-ff"]}
    result = sw.study(document, tmp_path / "study", workers=1)
    blocking = {run.scenario: run.metrics["blocking"] for run in result.runs}
    assert (
        blocking["nsfnet, erlang=200"]
        < blocking["nsfnet, erlang=300"]
        == blocking["saved"]
        == direct_run.blocking
    )
    assert "Load (Erlang)" in (tmp_path / "study/figures/1-nsfnet.svg").read_text()
    with (tmp_path / "run/flows.csv").open(encoding="utf-8-sig") as file:
        flows = list(csv.DictReader(file))[3_000:]
    span = float(flows[-1]["arrival"]) - float(flows[0]["arrival"])
    offered_erlang = sum(float(flow["lifetime"]) for flow in flows) / span
    (means,) = (table for table in build_scenario_tables(result) if table.title == "saved")
    cell_text = means.rows[0][means.header.index("Offered load (Erlang)")]
    assert float(cell_text) == pytest.approx(offered_erlang, abs=1)

    estimate = sw.estimate_blocking("nsfnet", erlang=300, count=4_000)
    for scenario in ("nsfnet, erlang=300", "saved"):
        assert result.estimate_bound(scenario, "blocking").mean == estimate.blocking
    assert means.rows[-1][0] == "cut-set estimate"
    assert "cut-set estimate" in (tmp_path / "study/figures/1-nsfnet.svg").read_text()
    assert result.runs[-1].metrics["fragmentation"] == direct_run.fragmentation
    pairs_path = tmp_path / "study/runs" / result.runs[-1].key / "pairs.csv"
    assert pairs_path.read_bytes() == (tmp_path / "run/pairs.csv").read_bytes()


def test_bound_is_the_weakest_over_rules_and_a_refusal_is_a_note(tmp_path):
    """One wavelength carries one of four simultaneous flows if it is dedicated, and two if it is shared."""
    (tmp_path / "links.csv").write_text("source,target,length_km\na,b,10\n")
    (tmp_path / "flows.csv").write_text("source,target,gbps,arrival,lifetime\n" + "a,b,5,0,1\n" * 4)
    changes = {"capacities": {"wavelengths": 1, "wavelength_gbps": 10}}
    scenario = {"network": tmp_path / "links.csv", "flows": tmp_path / "flows.csv", "with": changes}
    failure = {"events": [{"time": 9, "action": "fail", "node": "a"}]}
    document = {
        "job": "routing",
        "seeds": 2,
        "scenarios": [scenario, scenario | {"name": "failure", "with": changes | failure}],
        "solvers": ["ksp-ff", {"name": "dedicated", "solver": "ksp-ff", "settings": {"dedicated": True}}],
    }
    result = sw.study(document, tmp_path / "study", workers=1, report=False)
    assert result.estimate_bound("links", "blocking").mean == 0.5
    assert result.estimate_bound("links", "blocking", ["dedicated"]).mean == 0.75
    assert result.estimate_bound("failure", "blocking") is None
    assert not result.failures
    assert any("failure: there is no cut-set estimate" in note for note in result.notes)
    for changed_keys in (
        {"bounds": False},
        {"metrics": ["dropped"], "figures": [{"name": "f", "metrics": "dropped"}]},
    ):
        assert not any(cell.bound for cell in Matrix(Study.parse(document | changed_keys), tmp_path).cells)


@pytest.mark.parametrize(("column", "cell", "is_noted"), [("", "", True), (",protected", ",yes", False)])
def test_srlgs_are_noted_as_unused_only_without_protected_flows(tmp_path, column, cell, is_noted):
    links = tmp_path / "links.csv"
    flows = tmp_path / "flows.csv"
    links.write_text("source,target,length_km,srlg\na,b,10,north\na,c,10,south\nc,b,10,south\n")
    flows.write_text(f"source,target,gbps,arrival,lifetime{column}\na,b,1,0,1{cell}\n")
    capacities = {"wavelengths": 4, "wavelength_gbps": 10}
    run = sw.route(links, flows, "ksp-ff", **capacities)
    scenario = {"network": links, "flows": flows, "with": {"capacities": capacities}}
    document = {"job": "routing", "seeds": 1, "scenarios": [scenario], "solvers": ["ksp-ff"]}
    (builder,) = Matrix(Study.parse(document), tmp_path).builders.values()
    for notes in (run.notes, builder.notes):
        assert any('does not use: "srlg"' in note for note in notes) == is_noted


class PaperRulesSolver(ShortHops):
    """Behaves as an agent that was trained on one-way lightpaths."""

    default_rules = PAPER_MODEL


@pytest.mark.parametrize(
    ("job", "workload", "metric"),
    [
        ("routing", {"arrivals.erlang": 200}, "blocking"),
        ("grooming", {"traffic.flows": 40}, "wavelength_links"),
    ],
)
def test_agent_uses_scenario_rules_instead_of_training_rules(job, workload, metric, tmp_path):
    changes = workload | {"capacities": {"wavelengths": 4, "wavelength_gbps": 100}}
    scenario = {"network": "sndlib/polska", "count": 400 if job == "routing" else 40, "with": changes}
    solvers = ["short-hops", f"{__name__}:PaperRulesSolver"]
    result = sw.study(
        {"job": job, "seeds": 1, "scenarios": [scenario], "solvers": solvers},
        tmp_path,
        workers=1,
        report=False,
    )
    expected, actual = (run.metrics[metric] for run in result.runs)
    assert expected == actual > 0
