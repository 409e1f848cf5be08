"""Arrival rates, utilisation, matched budgets, columns of claims, and the labels of a figure."""

import re

import pytest

import slicewave as sw
from slicewave.studies.spec import Study
from slicewave.studies.tables import build_claim_table
from tests.studies.factories import make_placement_study

pytestmark = pytest.mark.usefixtures("in_process_studies")

NO_UPDATES = {"update_period": 10**6}  # so that no worker loads JAX
CHAINS = {"requests.shape": "chain", "requests.size": 2, "requests.cpu": 2, "requests.lifetime": 8}
NOISES = {"noise": [0.5, 1]}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    rates = {"network": "bteurope", "count": 200, "warmup": 50, "sweep": {"arrival_rate": [0.5, 2]}}
    labels = {"grc": "Ranking", "cpu_utilisation": "Share of CPU", "arrival_rate": "Slices a second"}
    figure = {"name": "load", "scenarios": "rates", "metrics": "cpu_utilisation", "over": "arrival_rate"}
    claim = {"claim": "N", "scenario": "short", "solver": "P", "metric": "mean_rollouts", "against": "twin"}
    document = make_placement_study(
        seeds=3,
        scenarios=[
            rates | {"name": "rates", "with": CHAINS | {"capacities.cpu": 100}, "solvers": "grc", "seeds": 1},
            {"name": "short", "network": "bteurope", "count": 40},
        ],
        solvers=[
            "grc",
            {"name": "P", "solver": "dqmc", "settings": NO_UPDATES | {"controller": "p"}, "sweep": NOISES},
            {
                "name": "twin",
                "solver": "dqmc",
                "settings": NO_UPDATES | {"controller": "fixed"},
                "sweep": NOISES,
            }
            | {"match": {"rollouts": "P"}},
        ],
        columns=[
            {"name": "Calm", "where": {"noise": 0.5}},
            {"name": "Wild", "where": {"noise": 1}, "seeds": 2},
        ],
        claims=[claim | {"at_most": 1}, claim | {"against": None, "above": 0}],
        figures=[figure | {"labels": labels, "width": 3.5}],
    )
    return sw.study(document, tmp_path_factory.mktemp("study"), workers=1)


@pytest.mark.parametrize("rate", [0.5, 2])
def test_utilisation_follows_littles_law(result, rate):
    estimate = result.mean(f"rates, arrival_rate={rate}", "grc", "cpu_utilisation")
    assert (estimate.mean, estimate.seeds) == (pytest.approx(rate * 8 * 4 / 2400), 1)


@pytest.mark.parametrize("noise", NOISES["noise"])
def test_matched_solver_has_same_mean_budget_per_seed(result, noise):
    matched, other = (
        result.values("short", f"{name}, noise={noise}", "mean_rollouts") for name in ("twin", "P")
    )
    assert matched == pytest.approx(other, abs=0.5 / 40 + 1e-6)
    assert len(set(other.values())) == (3 if noise == 0.5 else 2)


def test_each_column_has_its_own_variant_and_the_first_gives_the_verdict(result):
    for column in result.study.columns:
        label = f"P, noise={column.where['noise']}"
        assert list(result.evaluate_claims(column))[1].ours == result.mean("short", label, "mean_rollouts")
    table = build_claim_table(result)
    assert list(table.header) == ["Claim", "Paper", "Calm", "Seeds", "Test", "Holds", "Wild"]
    assert table.rows[0][3:6] == ["3", "≤ 1", "yes"]


def test_figure_takes_its_labels_and_width(result):
    svg = (result.directory / "figures" / "load.svg").read_text(encoding="utf-8")
    assert {"Ranking", "Share of CPU", "Slices a second"} <= set(re.findall(r">([^<]+)</text>", svg))
    assert f'width="{3.5 * 72:g}pt"' in svg


def test_claim_with_each_expands_to_one_claim_per_row():
    rows = {"than a": {"against": "a"}, "than b": {"against": "b", "above": 2}}
    claim = {"claim": "More", "scenario": "s", "solver": "c", "metric": "r2c", "above": 1, "each": rows}
    claims = Study.parse(make_placement_study(claims=[claim])).claims
    assert [(claim.claim, claim.solver, claim.against.solver, claim.above) for claim in claims] == [
        ("More than a", "c", "a", 1),
        ("More than b", "c", "b", 2),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"figures": [{"name": "f", "labels": {"acceptanse": "A"}}]}, 'did you mean "acceptance"'),
        ({"solvers": [{"solver": "grc", "match": {"rollouts": "grc"}}]}, 'cannot match "rollouts"'),
        ({"solvers": [{"solver": "dqmc", "match": {"rollouts": "dqmc"}}]}, "matches none itself"),
        ({"claims": [{"claim": "c", "each": ["grc"]}]}, "write `each` as in"),
        ({"columns": [{"where": {"preset": "paper"}}]}, "no solver sweeps preset over paper"),
        (
            {"scenarios": [{"network": "bteurope", "arrival_rate": 2, "with": {"requests.mean_gap": 1}}]},
            "remove one of them",
        ),
    ],
)
def test_invalid_comparison_is_rejected_before_any_run(changes, message, tmp_path):
    with pytest.raises(sw.InputError, match=message):
        sw.study(make_placement_study(**changes), tmp_path)
