"""A lightpath retains its id in saved files, in messages, and when a plan is extended."""

import csv
import json
from dataclasses import replace

import pytest

import slicewave as sw
from slicewave import InputError, Plan, Problem, VerificationError
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import make_flows, make_lightpath, make_network

LINE = make_network("ab bc", wavelengths=4)
AB = make_lightpath(LINE, "ab")
BC = make_lightpath(LINE, "bc")
EXISTING = Plan((AB, BC), {"0": (0,), "1": (1,)}, lightpath_ids=(7, 40))
FLOWS = make_flows(("ab", 9), ("bc", 8), ("ab", 6))  # flow "2" needs a new lightpath


def read_column(path, header):
    with path.open(newline="", encoding="utf-8") as file:
        return [row[header] for row in csv.DictReader(file)]


@pytest.fixture
def saved_plan(tmp_path):
    """The directory of a plan with the lightpath ids 7, 40 and 41."""
    sw.groom(LINE, FLOWS, "min-lp", existing=EXISTING, grid="fixed:50:193.1", out=tmp_path / "plan")
    return tmp_path / "plan"


def test_new_plan_numbers_lightpaths_from_zero():
    assert sw.groom(LINE, FLOWS, "min-lp").plan.lightpath_ids == (0, 1, 2)


@pytest.mark.parametrize("solver", ["planner", "min-lp"])
@pytest.mark.parametrize("protect", [False, True])
def test_existing_lightpaths_retain_ids_and_new_ones_get_higher_ids(solver, protect):
    plan = sw.groom(LINE, FLOWS, solver, existing=EXISTING, protect=protect).plan
    assert plan.lightpath_ids == (7, 40, 41)
    assert plan.get_ids(plan.chains["1"]) == (40,)
    assert plan.route("1") == (plan.lightpaths[plan.chains["1"][0]],) == (BC,)


@pytest.mark.parametrize("ids", [(3, 3), (5, 2), (-1, 0)])
def test_plan_rejects_repeated_unsorted_or_negative_ids(ids):
    with pytest.raises(InputError, match="distinct, non-negative ids in ascending order"):
        Plan((AB, BC), lightpath_ids=ids)


def test_saved_files_show_ids(saved_plan):
    document = json.loads((saved_plan / "plan.json").read_bytes())
    assert [record["id"] for record in document["lightpaths"]] == [7, 40, 41]
    assert [record["lightpaths"] for record in document["flows"]] == [[7], [40], [41]]
    assert read_column(saved_plan / "lightpaths.csv", "lightpath") == ["7", "40", "41"]
    assert read_column(saved_plan / "routes.csv", "lightpaths") == ["7", "40", "41"]
    assert set(read_column(saved_plan / "nodes.csv", "lightpath")) == {"7", "40", "41"}


def test_plan_file_opens_with_lightpaths_in_any_order(saved_plan):
    expected = sw.read_grooming(saved_plan)
    document = json.loads((saved_plan / "plan.json").read_bytes())
    document["lightpaths"].reverse()
    (saved_plan / "plan.json").write_text(json.dumps(document))
    result = sw.verify(saved_plan).result
    assert result.plan == expected.plan
    assert result.plan.lightpath_ids == (7, 40, 41)
    assert result.problem.existing == EXISTING


@pytest.mark.parametrize("name", [".", "lightpaths.csv"])
def test_ids_survive_growth_from_saved_plan_or_its_table(saved_plan, name):
    expected = sw.read_grooming(saved_plan).lightpaths
    more_flows = make_flows(("ab", 9), ("bc", 8), ("ab", 6), ("bc", 6))
    plan = sw.groom(LINE, more_flows, "min-lp", existing=saved_plan / name).plan
    assert plan.lightpath_ids == (7, 40, 41, 42)
    assert plan.lightpaths[:3] == expected


def test_ids_in_table_do_not_depend_on_row_order(tmp_path):
    (tmp_path / "existing.csv").write_text("lightpath,path,wavelength\n40,b > c,0\n7,a > b,0\n")
    plan = sw.groom(LINE, FLOWS, "min-lp", existing=tmp_path / "existing.csv").plan
    assert plan.lightpaths[plan.index_by_id[7]] == AB
    assert plan.lightpaths[plan.index_by_id[40]] == BC


def test_replay_and_failure_analysis_report_ids(saved_plan):
    verdict = sw.verify(saved_plan, make_flows(("ab", 9), ("bc", 12), ("ab", 6)), cuts=True)
    assert [overload.lightpath for overload in verdict.replay.overloads] == [40]
    assert {cut.cut: cut.fullest_lightpath for cut in verdict.cuts} == {"0": 40, "1": 7}
    rows = dict(verdict.rows())
    assert rows["lightpath 40"] == "12 Gbps: b > c on wavelength 0"
    assert "puts 12 Gbps on lightpath 40 (10 Gbps)" in rows["with an overload"]


def test_verifier_names_lightpaths_by_id():
    plan = replace(EXISTING, lightpaths=(AB, BC, AB))
    with pytest.raises(VerificationError, match="lightpath 41 clashes with lightpath 7"):
        verify_plan_validity(Problem(LINE, make_flows(("ab", 9), ("bc", 8))), plan)
