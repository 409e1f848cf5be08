"""Invariants of planning from a saved plan, on random instances."""

from collections import Counter
from random import Random

import pytest

import slicewave as sw
from tests.properties.instances import (
    PLAN_DIRECTORY,
    draw_instance,
    groom_instance,
    scale_flows,
    write_table,
)

SEEDS = range(8)
EFFORT = 0.15  # these properties hold for any effort


def assert_unchanged(existing, result):
    assert result.flows.ids == existing.flows.ids
    assert result.flows.gbps.tolist() == existing.flows.gbps.tolist()
    assert len(result.lightpaths) == len(existing.lightpaths)
    assert result.plan.chains == existing.plan.chains
    assert result.plan.backup_chains == existing.plan.backup_chains
    assert not result.cost


def is_fully_served(result):
    return not (result.blocked or result.plan.unprotected or result.detours)


def count_defects(result):
    """Return the counts that rank before the objective. Blocked traffic is in Gbps, since parts vary."""
    return result.blocked_gbps, len(result.blocked), len(result.plan.unprotected), len(result.detours)


def list_cables(result, lightpaths):
    """Return the attributes of the links of each lightpath, which identify a cable regardless of its id."""
    links = {link.id: link for link in result.topology.links}
    return [[links[link_id][1:] for link_id in lightpath.links] for lightpath in lightpaths]


@pytest.mark.parametrize("seed", SEEDS)
def test_replanning_saved_plan_adds_and_reroutes_nothing(seed, tmp_path):
    instance = draw_instance(seed)
    existing = groom_instance(instance, tmp_path, bound="none", effort=EFFORT)
    saved = tmp_path / PLAN_DIRECTORY

    replay = sw.verify(saved, saved / "flows.csv").replay
    assert replay.holds
    assert replay.flows == len(existing.flows)
    assert replay.lost_gbps == pytest.approx(
        existing.flows.gbps[[flow_id in existing.blocked for flow_id in existing.flows.ids]]
        .sum(axis=0)
        .mean()
    )

    from_saved_files = sw.groom(saved / "topology.json", saved / "flows.csv", existing=saved, effort=EFFORT)
    scale = instance.options.get("scale")
    from_inputs = sw.groom(
        tmp_path / "links.csv", tmp_path / "flows.csv", existing=saved, scale=scale, effort=EFFORT
    )
    for result in from_saved_files, from_inputs:
        if is_fully_served(existing):
            assert_unchanged(existing, result)
        elif count_defects(result) >= count_defects(existing):  # otherwise a second search has served more
            assert len(result.lightpaths) == len(existing.lightpaths)
            assert set(result.changes.values()) <= {"kept"}


@pytest.mark.parametrize("seed", SEEDS)
def test_reordering_rows_or_deleting_an_unused_link_keeps_each_cable(seed, tmp_path):
    instance = draw_instance(seed + 100)
    existing = groom_instance(instance, tmp_path, bound="none", effort=EFFORT)
    saved = tmp_path / PLAN_DIRECTORY
    random = Random(seed)

    used_ids = {link_id for lightpath in existing.lightpaths for link_id in lightpath.links}
    degrees = Counter(row[end] for row in instance.links for end in ("source", "target"))
    links = list(instance.links)
    for index, link in enumerate(existing.topology.links):
        if link.id not in used_ids and min(degrees[link.source], degrees[link.target]) > 1:
            del links[index]
            break
    links_path = write_table(tmp_path / "edited-links.csv", random.sample(links, len(links)))
    flows_path = write_table(
        tmp_path / "edited-flows.csv", random.sample(instance.flows, len(instance.flows))
    )

    expected = list_cables(existing, existing.lightpaths)
    options = instance.options | {"bound": "none"}
    result = sw.groom(links_path, flows_path, existing=saved, effort=EFFORT, **options)
    assert list_cables(result, result.lightpaths[: len(expected)]) == expected
    if is_fully_served(existing):
        assert set(result.changes.values()) == {"kept"}
    if existing.lightpaths:
        options |= {"modes": existing.rules.modes, "protect": False}
        del options["bound"]
        problem = sw.grooming_problem(links_path, flows_path, existing=saved / "lightpaths.csv", **options)
        assert list_cables(problem, problem.existing.lightpaths) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_flow_in_service_retains_protection_when_flows_are_added(seed, tmp_path):
    instance = draw_instance(seed + 200)
    is_protected_by_column = "protected" in instance.flows[0]
    existing = groom_instance(
        instance, tmp_path, bound="none", effort=EFFORT, protect=not is_protected_by_column
    )

    # The later file has no `protected` column, and the later job repeats no option.
    flows = [{key: value for key, value in row.items() if key != "protected"} for row in instance.flows]
    flows += [row | {"id": f"new-{row['id']}"} for row in scale_flows(flows, Random(seed).uniform(0.3, 1.5))]
    result = sw.groom(
        tmp_path / "links.csv",
        write_table(tmp_path / "more-flows.csv", flows),
        existing=tmp_path / PLAN_DIRECTORY,
        scale=instance.options.get("scale"),
        bound="none",
        effort=EFFORT,
    )
    assert result.plan.chains.keys() >= existing.plan.chains.keys()
    assert result.plan.backups.keys() >= existing.plan.backups.keys()
    assert result.plan.backup_chains.keys() >= existing.plan.backup_chains.keys()
