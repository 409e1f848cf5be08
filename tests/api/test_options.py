"""The entry points take solvers, settings and options alike."""

from pathlib import Path

import pytest

import slicewave as sw
from slicewave.api.options import NetworkOptions, PlanningOptions, RuleOptions
from slicewave.grooming.rules import Shaping
from slicewave.grooming.transition import Transition

MODELS = Path(__file__).parents[1] / "released/saved-0.1/models"
KITE = MODELS.parent / "inputs/kite.json"
SMALL_PROBLEMS = {
    "place": ("bteurope", {"count": 3}),
    "groom": ("admire9", {"changes": {"traffic.flows": 5}}),
    "route": ("nsfnet", {"count": 20, "warmup": 0}),
}


def run_job(command, *arguments, **options):
    network, size_options = SMALL_PROBLEMS[command]
    return getattr(sw, command)(network, None, *arguments, **size_options, **options)


def test_typed_options_match_settings_models():
    assert RuleOptions.__annotations__.keys() == {"rules", *sw.Rules.model_fields}
    planning_names = PlanningOptions.__annotations__.keys() - RuleOptions.__annotations__.keys()
    expected_names = {*Shaping.model_fields, *Transition.model_fields}
    assert planning_names - NetworkOptions.__annotations__.keys() == expected_names


@pytest.mark.parametrize(
    ("command", "solver", "setting"),
    [("place", "monte-carlo", "rollouts"), ("groom", "ksp-ff", "k"), ("route", "ksp-ff", "k")],
)
def test_setting_is_accepted_in_mapping_and_as_keyword(command, solver, setting):
    assert run_job(command, solver, {setting: 2}).settings[setting] == 2
    assert run_job(command, solver, {setting: 2}, **{setting: 3}).settings[setting] == 3


@pytest.mark.parametrize(
    ("command", "misspelling", "expected"),
    [
        ("groom", "max_chian", "max_chain"),
        ("groom", "efort", "effort"),
        ("route", "erlnag", "erlang"),
        ("route", "bredth", "breadth"),
        ("place", "bandwith", "bandwidth"),
        ("place", "efort", "effort"),
    ],
)
def test_misspelt_keyword_suggests_closest_name(command, misspelling, expected):
    with pytest.raises(sw.InputError, match=f'"{misspelling}"; did you mean "{expected}"'):
        run_job(command, **{misspelling: 1})


def test_misspelt_rule_is_suggested_by_loaders_and_train(tmp_path):
    for function in (sw.grooming_problem, sw.routing_problem):
        with pytest.raises(sw.InputError, match='did you mean "max_chain"'):
            function("admire9", max_chian=1)
    with pytest.raises(sw.InputError, match='did you mean "max_chain"'):
        sw.train("tuned-weights", "admire9", out=tmp_path, max_chian=1)


def test_nodes_in_settings_belongs_to_exact_solver():
    assert run_job("place", "exact", {"nodes": 0}).settings["nodes"] == 0


def test_train_takes_rules_as_keywords(tmp_path):
    options = {"changes": {"traffic.flows": 5}, "settings": {"days": 1}}
    sw.train("tuned-weights", "admire9", out=tmp_path, max_chain=1, **options)
    with pytest.raises(sw.InputError, match="max_chain"):
        sw.train("tuned-weights", "admire9", out=tmp_path, resume=True, max_chain=2, **options)


def test_place_takes_model_as_keyword():
    run = sw.place(KITE, KITE.with_name("slices.jsonl"), "dqn", model=MODELS / "dqn", frozen=True)
    assert Path(run.settings["model"]) == MODELS / "dqn"


@pytest.mark.parametrize("command", SMALL_PROBLEMS)
def test_report_keyword_writes_report_and_requires_out(command, tmp_path):
    with pytest.raises(sw.InputError, match="add --out"):
        run_job(command, report=True)
    result = run_job(command, out=tmp_path, report=True)
    assert result.solver in (tmp_path / "report.html").read_text(encoding="utf-8")
