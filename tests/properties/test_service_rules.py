"""Random combinations of service rules, site roles and changes give valid plans that keep their rules."""

import csv
from dataclasses import replace
from random import Random

import pytest

import slicewave as sw
from tests.properties.instances import (
    PLAN_DIRECTORY,
    add_service_rules,
    draw_instance,
    draw_transition,
    groom_instance,
)

SEEDS = range(12)
SOLVER_OPTIONS = (*[{"effort": 0.02}] * 3, {"solver": "min-lp"})
RULE_COLUMNS = ("protection", "dedicated", "disjoint_group", "avoid", "backup_source", "backup_target")


def draw_service_instance(seed):
    return add_service_rules(draw_instance(seed + 400, max_flow_count=5), seed)


def get_service_id(flow_id):
    return flow_id.partition("#")[0].removesuffix("/back")


def read_table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_compliance_matches_routes(instance, directory):
    """Derive the compliance table's rules and verdicts from the input rows and from routes.csv."""
    routes = read_table(directory / "routes.csv")
    blocked_ids = {get_service_id(row["flow"]) for row in routes if row["blocked"]}
    unprotected_ids = {get_service_id(row["flow"]) for row in routes if row["unprotected"]}
    verdicts = {(row["service"], row["rule"]): row["met"] for row in read_table(directory / "compliance.csv")}
    for flow in instance.flows:
        for rule in filter(flow.get, RULE_COLUMNS):
            if flow["id"] in blocked_ids or (rule == "protection" and flow["id"] in unprotected_ids):
                assert verdicts[flow["id"], rule] == "no"
            elif not (rule.startswith("backup") and flow["id"] in unprotected_ids):
                assert verdicts[flow["id"], rule] == "yes"


def assert_backups_survive_each_failure(result, cuts):
    """The simulated failures overload nothing, and the worst of them are those of the summary."""
    assert not any(cut.overload_gbps for cut in cuts)
    link_losses = [cut.lost_gbps for cut in cuts if cut.kind != "site"]
    assert max(link_losses) == pytest.approx(result.worst_cut[2] if result.worst_cut else 0)
    expected_gbps = result.worst_site_failure[2] if result.worst_site_failure else 0
    assert max(cut.lost_gbps for cut in cuts if cut.kind == "site") == pytest.approx(expected_gbps)


@pytest.mark.parametrize("seed", SEEDS)
def test_rules_hold_in_a_plan_and_in_the_next_one(seed, tmp_path):
    instance = draw_service_instance(seed)
    solver_options = SOLVER_OPTIONS[seed % len(SOLVER_OPTIONS)]
    first = groom_instance(instance, tmp_path / "first", **solver_options)
    first_directory = tmp_path / "first" / PLAN_DIRECTORY
    check = sw.verify(first_directory, sites=True)
    assert list(check.result.flows) == list(first.flows)
    assert_compliance_matches_routes(instance, first_directory)
    assert_backups_survive_each_failure(first, check.cuts)

    # The next file has no column for any rule, and the next job repeats no option.
    plain_flows = [{key: row[key] for key in row if key not in RULE_COLUMNS} for row in instance.flows]
    options = draw_transition(Random(seed), instance) | solver_options | {"existing": first_directory}
    second = groom_instance(
        replace(instance, flows=plain_flows, modes=[], options=options), tmp_path / "second"
    )
    second_directory = tmp_path / "second" / PLAN_DIRECTORY
    assert second.rules.protect_against == first.rules.protect_against
    assert_backups_survive_each_failure(second, sw.verify(second_directory, sites=True).cuts)
    if "retire_link" in options:  # a flow stops avoiding a link that is gone
        instance = replace(instance, flows=[row | {"avoid": ""} for row in instance.flows])
    assert_compliance_matches_routes(instance, second_directory)
