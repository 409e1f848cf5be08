"""The objective of a scenario leads its verdicts, its tables and its figure."""

import re

import pytest

import slicewave as sw
from slicewave.studies.ranking import build_ranking_table
from slicewave.studies.tables import build_scenario_tables
from tests.studies.factories import make_grooming_study, write_stored_study

pytestmark = pytest.mark.usefixtures("in_process_studies")

MODES = [{"name": "100G", "gbps": 100, "cost": 3}]
LOW_LATENCY = {"blocked": 0, "cost": 10, "wavelength_links": 8, "lightpaths": 5, "mean_latency_us": 100}
LOW_COST = {"blocked": 0, "cost": 6, "wavelength_links": 9, "lightpaths": 3, "mean_latency_us": 300}


def test_cost_leads_verdicts_tables_and_figure(tmp_path):
    changes = {"traffic.flows": 20, "rules.modes": MODES}
    scenario = {"network": "admire9", "objective": "cost", "with": changes}
    solvers = ["min-wl", {"solver": "planner", "settings": {"effort": 0.05}}]
    result = sw.study(
        make_grooming_study(seeds=1, scenarios=[scenario], solvers=solvers), tmp_path, workers=1
    )
    plan = sw.groom("admire9", changes=changes, objective="cost", effort=0.05)
    metric, best, *_, best_mean, _ = build_ranking_table(result).rows[0]
    assert (metric, float(best_mean)) == ("Cost", plan.cost)
    assert "planner" in best
    assert build_scenario_tables(result)[0].header[1] == "Cost"
    svg = (tmp_path / "figures/1-admire9.svg").read_text(encoding="utf-8")
    texts = re.findall(r">([^<]+)</text>", svg)
    assert texts.index("Cost") < texts.index("Wavelength-links")
    assert "lower bound" in texts


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        ("latency", ["Mean latency (µs)", "fast", "100"]),
        ("lightpaths", ["Lightpaths", "cheap", "3"]),
        ("cost=2", ["Objective", "cheap", "12"]),
        ("cost=1,latency=0.01", ["Objective", "cheap", "9"]),
        ("cost=1,latency=0.1", ["Objective", "fast", "20"]),
    ],
)
def test_scenario_objective_ranks_solvers_with_other_objectives(tmp_path, objective, expected):
    scenarios = [{"network": "admire9", "objective": objective}]
    metrics = {"fast": [LOW_LATENCY | {"value": 8}], "cheap": [LOW_COST | {"value": 9}]}
    result = write_stored_study(tmp_path, metrics, scenarios=scenarios, metrics=["blocked"])
    metric, best, *_, best_mean, _ = build_ranking_table(result).rows[0]
    assert [metric, best, best_mean] == expected


def test_default_objective_leads_verdicts(tmp_path):
    metrics = {"fast": [LOW_LATENCY], "cheap": [LOW_COST]}
    result = write_stored_study(tmp_path, metrics, objectives=dict.fromkeys(metrics, "cost"))
    assert build_ranking_table(result).rows[0][:2] == ["Cost", "cheap"]


def test_values_of_different_objectives_are_not_ranked(tmp_path):
    metrics = {"fast": [LOW_LATENCY | {"value": 100}], "cheap": [LOW_COST | {"value": 6}]}
    objectives = {"fast": "latency", "cheap": "cost"}
    result = write_stored_study(tmp_path, metrics, objectives, metrics=["value", "cost"])
    assert [row[0] for row in build_ranking_table(result).rows] == ["Cost"]


def test_leaving_flows_unprotected_does_not_win_on_cost(tmp_path):
    metrics = {"cheap": [LOW_COST | {"unprotected": 2}], "fast": [LOW_LATENCY | {"unprotected": 0}]}
    result = write_stored_study(tmp_path, metrics, objectives=dict.fromkeys(metrics, "cost"))
    assert build_ranking_table(result).rows[0][:4] == ["Cost", "fast", "cheap", "the others protect less"]
