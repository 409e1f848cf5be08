"""What a result says about service rules, site failures and signal quality, and how it is saved."""

import csv
import json
from dataclasses import replace

import pytest

import slicewave as sw
from slicewave.formats.results.plan import write_grooming
from slicewave.grooming.plan import Plan, Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.network.physical_layer import SignalQuality
from slicewave.report.plan.page import build_plan_page
from tests.grooming.factories import make_lightpath, make_network, make_rich_problem, update_nodes

# Two rings that meet at c. Each node is labelled with its id in upper case.
BOW_TIE = make_network("ab bc ac cd de ce", wavelengths=4)
BOW_TIE = replace(BOW_TIE, nodes=tuple(node._replace(label=node.id.upper()) for node in BOW_TIE.nodes))


def make_result(flows, routes, backups, rules=None, shared_risks=None, topology=BOW_TIE, **plan_fields):
    """Return the result for routes that are given by flow id, as text such as "ab0 bc1"."""

    def parse_routes(texts):
        for flow_id, text in texts.items():
            yield flow_id, tuple(make_lightpath(topology, word[:-1], int(word[-1])) for word in text.split())

    problem = Problem(topology, sw.Flows.from_flows(flows), rules or sw.Rules())
    plan = Plan.from_routes(parse_routes(routes), parse_routes(backups), (), False, shared_risks)
    plan = replace(plan, **plan_fields)
    measures = verify_plan_validity(problem, plan)
    return sw.Grooming(problem, plan, measures, "given", "offline", {}, 0, 0, Objective(lightpaths=1))


def read_table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def mixed_result():
    flows = [
        sw.Flow("ip", "a", "b", [1]),
        sw.Flow("homed", "a", "d", [2], max_latency_us=900, backup_source="b", dedicated=True),
        sw.Flow("one", "a", "b", [4], protection="1+1", disjoint_group="g", avoid=["e"]),
        sw.Flow("two", "a", "b", [1], disjoint_group="g"),
        sw.Flow("three", "a", "b", [1], disjoint_group="g"),
    ]
    return make_result(
        flows,
        {"ip": "ab0", "homed": "acd1", "one": "ab0", "two": "acb0"},
        {"homed": "bc1 ced1", "one": "acb0"},
        blocked={"three": 'every route meets "one" or "two"'},
    )


def test_each_rule_has_a_row_and_unmet_services_come_first(mixed_result):
    assert [(row.service, *row[3:]) for row in mixed_result.compliance] == [
        ("three", "disjoint_group", "g", "no", 'blocked: every route meets "one" or "two"'),
        ("homed", "protection", "shared, against any one link or SRLG", "yes", "backup B > [C] > E > D"),
        ("homed", "backup_source", "B", "yes", "backup B > [C] > E > D"),
        ("homed", "dedicated", "yes", "yes", "lightpaths 1, 3, 4"),
        ("homed", "max_latency_us", "900", "yes", "200.0 µs, and 350.0 µs on the backup"),
        ("one", "protection", "1+1, against any one link or SRLG", "yes", "backup A > C > B"),
        ("one", "disjoint_group", "g", "yes", 'disjoint from "two"'),
        ("one", "avoid", "e", "yes", "route A > B"),
        ("two", "disjoint_group", "g", "yes", 'disjoint from "one"'),
    ]
    assert dict(mixed_result.rows())["service rules"] == 'met for 3 of 4 services; not for "three"'
    page = build_plan_page(mixed_result)
    [table] = (part for part in page.parts if part.title == "Compliance")
    assert table.rows[0][:5] == ("three", "A to B", "disjoint_group", "g", "no")


def test_saved_routes_name_the_routers_and_cuts_follow_the_rules(mixed_result, tmp_path):
    write_grooming(mixed_result, tmp_path)
    row = read_table(tmp_path / "routes.csv")[1]
    names = [row[column] for column in ("router_hops", "sites", "backup_router_hops", "backup_path")]
    assert names == ["A > D", "A > C > D", "B > C > D", "b > c | c > e > d"]
    cuts = {cut.name: cut for cut in sw.verify(tmp_path, cuts=True).cuts}
    # The dual-homed flow survives the loss of its source. The others start there.
    assert (cuts["site A"].hit_gbps, cuts["site A"].lost_gbps, cuts["site A"].terminating_gbps) == (2, 0, 6)
    # The 1+1 backup loads A - C - B without any failure, beside "two".
    assert (cuts["link D - E"].fullest_gbps, cuts["link A - B"].lost_gbps) == (5, 1)


def test_replayed_traffic_loads_a_one_plus_one_backup(mixed_result, tmp_path):
    write_grooming(mixed_result, tmp_path)
    traffic = sw.Flows.from_flows([sw.Flow("one", "a", "b", [7]), sw.Flow("two", "a", "b", [4])])
    [overload] = sw.verify(tmp_path, traffic).replay.overloads
    assert overload.peak_gbps == 11


def test_the_summary_shows_what_a_site_failure_takes_down():
    flows = [sw.Flow("x", "a", "d", [3], protected=True), sw.Flow("y", "c", "d", [5], protected=True)]
    arguments = flows, {"x": "acd0", "y": "cd1"}, {"x": "abced0", "y": "ced1"}
    result = make_result(*arguments)
    assert result.summary()["worst_site_failure"] == {"name": "site C", "hit_gbps": 3, "lost_gbps": 3}
    assert dict(result.rows())["worst site failure"].startswith("site C interrupts 3 Gbps in transit")
    assert result.noncompliant_services == []

    rules = sw.Rules(protect_against="nodes")
    result = make_result(*arguments, rules, {"x": (Risk("node", "c"),)}, unprotected={"x": "no other path"})
    assert [(row.met, row.detail) for row in result.compliance[:1]] == [("no", "both routes cross site C")]


def test_a_site_failure_loses_the_flows_whose_backups_share_too_little_capacity():
    # No cut hits both working routes, so the backups share the lightpath A - B. The failure of C hits both.
    topology = make_network("ab ac bc cd ce ad be", wavelengths=2)
    flows = [sw.Flow("x", "a", "b", [6], protected=True), sw.Flow("y", "d", "e", [7], protected=True)]
    result = make_result(
        flows, {"x": "acb0", "y": "dce0"}, {"x": "ab0", "y": "da0 ab0 be0"}, topology=topology
    )
    assert (result.worst_cut[2], result.worst_site_failure) == (0, ("site c", 13, 6))


@pytest.mark.parametrize(("column", "expected"), [("", [True, True]), ("yes,no", [True, False])])
def test_site_protection_protects_every_flow_unless_a_column_says_which(tmp_path, column, expected):
    cells = column.split(",") if column else ["", ""]
    header = "protected" if column else "note"
    (tmp_path / "f.csv").write_text(f"source,target,gbps,{header}\na,b,1,{cells[0]}\na,c,1,{cells[1]}\n")
    problem = sw.grooming_problem(BOW_TIE, tmp_path / "f.csv", protect_against="nodes")
    assert [flow.protected for flow in problem] == expected


def test_rules_are_inherited_unless_the_next_file_has_their_column(mixed_result, tmp_path):
    (tmp_path / "f.csv").write_text("id,source,target,gbps,avoid\none,a,b,5,\nhomed,a,d,3,e\nnew,a,b,1,\n")
    one_plus_one, homed, new = sw.grooming_problem(BOW_TIE, tmp_path / "f.csv", existing=mixed_result)
    assert (one_plus_one.protection, one_plus_one.disjoint_group, one_plus_one.avoid) == ("1+1", "g", ())
    assert (homed.backup_source, homed.dedicated, homed.avoid) == ("b", True, ("e",))
    assert new == sw.Flow("new", "a", "b", [1])
    one_plus_one, homed, _ = sw.grooming_problem(
        BOW_TIE, tmp_path / "f.csv", existing=mixed_result, protect=False
    )
    assert (one_plus_one.protection, one_plus_one.disjoint_group, homed.backup_source) == (None, "g", None)


def test_a_plan_that_was_saved_without_the_newer_keys_and_tables_verifies(tmp_path):
    write_grooming(make_result([sw.Flow("x", "a", "b", [1])], {"x": "ab0"}, {}), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    del summary["routing"]
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(sw.VerificationError, match='key "routing"'):
        sw.verify(tmp_path)

    del summary["worst_site_failure"]
    summary["files"].remove("compliance.csv")
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "compliance.csv").unlink()
    last_columns = {
        "routes.csv": "backup_latency_us",
        "nodes.csv": "out_link",
        "bill-of-materials.csv": "only_backups",
    }
    for name, last_column in last_columns.items():
        rows = [line.split(",") for line in (tmp_path / name).read_text().splitlines()]
        column_count = rows[0].index(last_column) + 1
        (tmp_path / name).write_text("".join(",".join(row[:column_count]) + "\n" for row in rows))
    assert sw.verify(tmp_path).holds


def test_measured_signal_quality_is_saved_and_checked_against_the_link_figures(tmp_path):
    problem = make_rich_problem(2, rule_names=["signal quality"])
    result = sw.groom(problem, solver="min-lp", bound="none")
    measured = tuple(
        SignalQuality(gsnr_db + 0.02, margin_db + 0.02) for gsnr_db, margin_db in result.signal_quality
    )
    write_grooming(replace(result, measured_quality=measured), tmp_path)
    restored = sw.verify(tmp_path).result
    margins_db = [float(row["margin_db"]) for row in read_table(tmp_path / "lightpaths.csv")]
    assert margins_db == pytest.approx([quality.margin_db for quality in measured])
    assert restored.summary()["min_margin_db"] == min(margins_db)
    [table] = (part for part in build_plan_page(restored).parts if part.title == "Signal quality")
    assert [row[-1] for row in table.rows] == [f"{margin_db:.2f}" for margin_db in sorted(margins_db)]

    document = json.loads((tmp_path / "plan.json").read_text())
    document["lightpaths"][0]["gsnr_db"] -= 1
    (tmp_path / "plan.json").write_text(json.dumps(document))
    with pytest.raises(
        sw.VerificationError, match=r"lightpath 0: gsnr_db is .*, but the figures of its links"
    ):
        sw.read_grooming(tmp_path)


def test_one_plus_one_circuits_on_a_ring_reserve_all_their_traffic_on_every_link(tmp_path):
    rows = "".join(f"{pair[0]},{pair[1]},5,1+1,yes\n" for pair in ("ab", "bc", "cd", "da"))
    (tmp_path / "f.csv").write_text("source,target,gbps,protection,bidirectional\n" + rows)
    result = sw.groom(make_network("ab bc cd da", wavelengths=8), tmp_path / "f.csv", "min-lp", bound="none")
    for link in result.topology.links:
        loads = zip(result.lightpaths, result.load_gbps[:, 0], strict=True)
        assert sum(gbps for lightpath, gbps in loads if link.id in lightpath.links) == 4 * 5


@pytest.mark.parametrize(
    ("directions", "expected_services"),
    [
        ("ab ba ab ba", ["0", "0", "2", "2"]),
        ("ab ab ba ba", ["0", "1", "0", "1"]),
        ("ab ba", ["0", "1"]),  # as one circuit, the group would have no effect
        ("ab ba de", ["0", "1", "2"]),
    ],
)
def test_opposite_rows_of_a_group_of_circuits_are_one_service(directions, expected_services):
    flows = [sw.Flow(str(row), *ends, [1], disjoint_group="g") for row, ends in enumerate(directions.split())]
    result = sw.groom(BOW_TIE, sw.Flows.from_flows(flows), solver="min-lp", bound="none")
    assert [flow.service_id for flow in result.flows] == expected_services
    assert not result.blocked


def test_second_home_without_a_router_is_named():
    flows = sw.Flows.from_flows([sw.Flow("x", "a", "c", [1], backup_target="b")])
    result = sw.groom(update_nodes(BOW_TIE, b={"router": False}), flows, solver="min-lp")
    assert result.compliance[0].detail == 'no backup: its second home "B" has no router (router=no)'
