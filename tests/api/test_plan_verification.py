"""The bound, the failure analysis and the protection of a saved plan, in `verify` and the report."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.cli.main import main
from tests.grooming.factories import make_flows, make_network

TRIANGLE = make_network("ab bc ac", wavelengths=8, gbps=100, km=100)
MODES = [{"name": "100G", "gbps": 100, "cost": 5}]
RELEASED = Path(__file__).parents[1] / "released"


def edit_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | values))


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def save_suboptimal_plan(directory):
    """Save a plan of 8 wavelength-links. Two lightpaths of one link each would do, which is 4."""
    line = make_network("ab bc", wavelengths=4)
    result = sw.groom(line, make_flows(("ac", 1), ("ab", 1), ("bc", 1)), "min-th", max_chain=2, out=directory)
    assert result.value > result.bound == 4
    return result


def test_false_quick_bound_is_rejected(tmp_path):
    result = save_suboptimal_plan(tmp_path)
    edit_json(tmp_path / "summary.json", bound=result.value, gap=0.0)
    with pytest.raises(sw.VerificationError, match=r'key "bound".* recomputed value is 4'):
        sw.verify(tmp_path)


@pytest.mark.parametrize("origin", [{"bound_method": "tight"}, {"settings": {"time_limit": 60}}])
def test_unreproducible_bound_is_not_called_optimal(tmp_path, origin):
    result = save_suboptimal_plan(tmp_path)
    edit_json(tmp_path / "summary.json", bound=result.value, gap=0.0, **origin)
    verdict = sw.verify(tmp_path)
    summary = verdict.summary()
    assert (summary["bound"], summary["saved_bound"]) == (4, result.value)
    assert summary["gap"] == pytest.approx(1 - 4 / result.value)
    assert "saved_bound" in summary["unverified"]
    text = str(verdict.rows())
    assert f"the saved bound of {result.value:g} is not verified" in text
    assert "optimal" not in text


@pytest.mark.parametrize(
    ("traffic", "options"),
    [
        ([], {"cuts": True}),
        ([], {"sites": True}),
        ([], {"routing": "ecmp"}),
        ([make_flows(("ac", 1))], {}),
    ],
)
def test_analysis_lists_the_bound_as_unverified(tmp_path, traffic, options):
    result = save_suboptimal_plan(tmp_path)
    edit_json(tmp_path / "summary.json", bound=result.value, gap=0.0)
    verdict = sw.verify(tmp_path, *traffic, **options)
    summary = verdict.summary()
    assert (summary["bound"], summary["gap"]) == (result.value, 0)
    assert {"bound", "gap"} <= set(summary["unverified"])
    assert dict(verdict.result.rows())["lower bound"].endswith("gap 0.0% (not verified)")


def test_report_marks_a_saved_bound_as_unverified(tmp_path):
    result = save_suboptimal_plan(tmp_path)
    edit_json(tmp_path / "summary.json", bound=result.value, gap=0.0)
    page = sw.write_report(tmp_path).read_text(encoding="utf-8")
    assert "gap 0.0% (not verified)" in page
    assert "Optimality gap (not verified)" in page
    assert "optimal" not in page


@pytest.mark.parametrize(
    ("options", "flows", "exclusions"),
    [
        ({}, make_flows(("ab", 1)), []),
        ({"split": False}, make_flows(("ab", 1), ("ab", 99)), ["blocked"]),
        ({"protect": True}, make_flows(("ab", 1)), ["unprotected"]),
    ],
)
def test_plan_is_optimal_only_if_it_serves_every_flow(tmp_path, options, flows, exclusions):
    result = sw.groom(make_network("ab", wavelengths=2), flows, out=tmp_path, **options)
    assert (result.gap, result.summary()["bound_exclusions"]) == (0, exclusions)
    for rows in result.rows(), sw.verify(tmp_path).rows():
        assert ("optimal" in str(rows)) == (not exclusions)


def test_cuts_analyse_the_replayed_traffic(tmp_path, capsys):
    plan = tmp_path / "plan"
    tuesday = tmp_path / "tuesday.csv"
    monday = make_flows(("ab", 40), ("ac", 40))
    tuesday.write_text("id,source,target,load\n0,a,b,90\n1,a,c,90\n")
    sw.groom(TRIANGLE, monday, protect=True, out=plan)
    assert sw.verify(plan, cuts=True).holds
    saved_cuts = (plan / "cuts.csv").read_bytes()

    with pytest.raises(SystemExit) as exit_info:
        main(["verify", str(plan), str(tuesday), "--column", "load=gbps", "--cuts", "--json"])
    summary = json.loads(capsys.readouterr().out)
    cut = next(cut for cut in summary["cuts"] if cut["name"] == "link a - b")
    assert (exit_info.value.code, summary["holds"], summary["replay"]["overloads"]) == (1, False, [])
    assert (cut["hit_gbps"], cut["fullest_gbps"], cut["fullest_utilisation"]) == (90, 180, 1.8)
    assert (cut["overload_gbps"], cut["lost_gbps"]) == (80, 80)
    assert (plan / "cuts.csv").read_bytes() == saved_cuts

    heavier = make_flows(("ab", 90), ("ac", 90))
    assert "add --cuts" in dict(sw.verify(plan, heavier).rows())["backups"]
    sw.groom(TRIANGLE, [monday, heavier], protect=True, out=plan, force=True)
    assert sw.verify(plan, heavier, cuts=True).holds


def test_cuts_count_an_overload_of_working_routes(tmp_path):
    sw.groom(make_network("ab bc", gbps=100), make_flows(("ab", 10, 10), ("bc", 10, 10)), out=tmp_path)
    verdict = sw.verify(tmp_path, make_flows(("ab", 130, 0), ("bc", 20, 40)), cuts=True)
    losses = {cut.name: (cut.lost_gbps, cut.overload_gbps) for cut in verdict.cuts}
    assert losses == {"link a - b": (130, 0), "link b - c": (50, 30)}


def test_site_failure_reports_the_traffic_that_ends_there(tmp_path):
    flows = make_flows(("ab", 30, 10), ("ca", 5, 40), ("bc", 7, 7))
    sw.groom(TRIANGLE, flows, protect=True, out=tmp_path)
    verdict = sw.verify(tmp_path, sites=True)
    terminating = {row["name"]: float(row["terminating_gbps"]) for row in read_table(tmp_path / "cuts.csv")}
    assert {name: gbps for name, gbps in terminating.items() if gbps} == {
        "site a": 50,
        "site b": 37,
        "site c": 47,
    }
    assert "site a loses the most, 50 Gbps" in str(verdict.rows())


def test_edited_cuts_table_is_repaired_by_the_named_remedy(tmp_path):
    sw.groom(TRIANGLE, make_flows(("ab", 1)), out=tmp_path)
    sw.verify(tmp_path, cuts=True)
    (tmp_path / "cuts.csv").write_text("")
    with pytest.raises(sw.VerificationError, match=r"is empty.*`verify` with --cuts"):
        sw.verify(tmp_path)
    sw.verify(tmp_path, cuts=True)
    assert sw.verify(tmp_path).holds


def test_grown_plan_attributes_only_backup_capacity_to_protection(tmp_path):
    options = {"modes": MODES, "protect": True}
    earlier = sw.groom(TRIANGLE, make_flows(("ab", 100)), **options)
    grown = sw.groom(
        TRIANGLE, make_flows(("ab", 100), ("ab", 100)), existing=earlier, out=tmp_path, **options
    )
    # The new flow needs one working and one backup lightpath, each of two transceivers at 5.
    assert (grown.cost, grown.protection_cost, grown.unprotected_cost) == (20, 10, None)
    assert read_table(tmp_path / "bill-totals.csv")[-1]["cost"] == "10.0"
    assert "protection_cost" not in sw.verify(tmp_path).summary()["unverified"]


def test_edited_split_weight_is_rejected(tmp_path):
    result = sw.groom(TRIANGLE, make_flows(("ab", 150)), out=tmp_path)
    edit_json(tmp_path / "plan.json", splits={"0": dict.fromkeys(result.splits["0"], 1) | {"0#1": 9}})
    with pytest.raises(sw.VerificationError, match=r'key "splits\.0"'):
        sw.verify(tmp_path)


def test_partial_backup_is_saved_and_loses_traffic_only_to_its_shared_risk(tmp_path):
    square = make_network("ab bd ac cd", wavelengths=4, gbps=100)
    links = tuple(link._replace(srlg=("entry",) if link.source == "a" else ()) for link in square.links)
    result = sw.groom(replace(square, links=links), make_flows(("ad", 60)), protect=True, out=tmp_path)
    (flow,) = json.loads((tmp_path / "plan.json").read_bytes())["flows"]
    assert ("backup" in flow, flow["shared_risks"]) == (False, [{"kind": "group", "name": "entry"}])
    (route,) = read_table(tmp_path / "routes.csv")
    assert (route["backup"], route["shared_risks"]) == ("", 'risk group "entry"')
    assert {route["path"], route["partial_backup_path"]} == {"a > b > d", "a > c > d"}

    verdict = sw.verify(tmp_path, cuts=True)
    assert verdict.result.plan == result.plan
    assert {cut.cut: cut.lost_gbps for cut in verdict.cuts if cut.lost_gbps} == {"entry": 60}
    summary = verdict.summary()
    assert (summary["protected"], summary["unprotected"], summary["partial_backups"]) == (0, 1, 1)
    assert summary["worst_cut"] == {"name": "risk group entry", "hit_gbps": 60, "lost_gbps": 60}
    page = sw.write_report(tmp_path).read_text(encoding="utf-8")
    assert "Flows with a partial backup" in page
    assert not any(claim in page for claim in ("no cut loses any", "optimal", "Flows without a backup"))


def test_srlg_saved_under_two_spellings_is_not_claimed_safe(tmp_path):
    names = ["North duct", "east", "South duct"]
    links = tuple(link._replace(srlg=(name,)) for link, name in zip(TRIANGLE.links, names, strict=True))
    sw.groom(replace(TRIANGLE, links=links), make_flows(("ab", 1)), protect=True, out=tmp_path)
    assert "no cut loses any" in dict(sw.verify(tmp_path).rows())["worst cut"]
    topology_path = tmp_path / "topology.json"
    topology_path.write_text(topology_path.read_text().replace("South duct", "north duct"))
    assert dict(sw.verify(tmp_path).rows())["worst cut"].startswith('unknown: the SRLGs "North duct"')


@pytest.mark.parametrize("name", ["saved-0.1/plan", "saved-0.2/plan-grown"])
def test_edited_table_of_format_1_is_rejected(tmp_path, name):
    directory = shutil.copytree(RELEASED / name, tmp_path / "plan")
    assert sw.verify(directory).holds
    for path in set(directory.glob("*.csv")) - {directory / "flows.csv"}:
        original = path.read_bytes()
        path.write_bytes(original.rstrip() + b"1\r\n")
        with pytest.raises(sw.VerificationError, match=rf"{path.name}, row \d+, column"):
            sw.verify(directory)
        path.write_bytes(original)
