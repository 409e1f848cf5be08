"""Defragmenting a plan: the fewest retunes, their work order, and the saved result."""

import csv
import json
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import slicewave as sw
from slicewave.formats.results.plan import write_grooming
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.cli.commands import run_command
from tests.grooming.factories import (
    draw_rule_names,
    make_flows,
    make_lightpath,
    make_network,
    make_rich_problem,
    update_nodes,
)

MODES = [{"name": f"w{width}", "gbps": 100, "cost": 1, "slots": width} for width in (1, 2, 3)]


def make_result(topology, rows, **rules):
    """Return a result with a lightpath and one flow for each row of a path, a first slot and a width."""
    one_way = rules.get("one_way", False)
    lightpaths = tuple(
        make_lightpath(topology, path, slot)._replace(mode=f"w{width}").canonicalise(one_way)
        for path, slot, width in rows
    )
    flows = make_flows(*[(path[0] + path[-1], 60) for path, _, _ in rows])
    modes = [mode | {"reach_km": rules.get("reach_km", 1_000)} for mode in MODES]
    problem = Problem(topology, flows, Rules(modes=modes, **rules))
    plan = Plan(lightpaths, {str(index): (index,) for index in range(len(rows))})
    measures = verify_plan_validity(problem, plan)
    return sw.Grooming(
        problem, plan, measures, "test", "offline", {}, 0, 0.0, problem.rules.default_objective
    )


def list_actions(result):
    return [(step.action, step.flow or step.lightpath) for step in result.work_order.steps]


def test_one_retune_joins_two_gaps():
    earlier = make_result(make_network("ab", wavelengths=5), [("ab", 1, 1), ("ab", 3, 2)])
    result = sw.defragment(earlier, 2, between=("a", "b"))
    assert result.freed_spectrum == FreedSpectrum(0, 2, ("a", "b"), ("0",))
    assert [lightpath.wavelength for lightpath in result.lightpaths] == [2, 3]
    assert (result.retuned, result.retune_bound, result.cost) == ([0], 1, 0)
    assert list_actions(result) == [("retune", 0), ("restore", "0")]
    assert result.work_order.interrupted_flows == ("0",)


def test_free_slots_need_no_retune():
    earlier = make_result(make_network("ab bc ac", wavelengths=3), [("ac", 1, 1)])
    result = sw.defragment(earlier, 2, between=("a", "c"))
    assert result.freed_spectrum.path == ("a", "b", "c")
    assert result.work_order.steps == ()
    assert sw.defragment(earlier, 2, path="a > c").retuned == [0]


def test_mode_excludes_paths_beyond_its_reach():
    earlier = make_result(make_network("ab bc ac", wavelengths=3), [("ac", 1, 1)], reach_km=30)
    assert sw.defragment(earlier, for_mode="w2", between=("a", "c")).freed_spectrum.path == ("a", "c")
    with pytest.raises(sw.InputError, match='--path: mode "w2" is not feasible on this path'):
        sw.defragment(earlier, for_mode="w2", path="a > b > c")


def test_lightpath_is_retuned_after_the_one_whose_slots_it_takes():
    topology = make_network("ab bc", wavelengths=3)

    earlier = make_result(topology, [("abc", 1, 1), ("bc", 0, 1), ("bc", 2, 1)])
    with pytest.raises(sw.InputError, match="no retunes can free 2 slots there"):  # only a swap would
        sw.defragment(earlier, 2, path="a > b")

    links = (topology.links[0], topology.links[1]._replace(wavelengths=4))
    earlier = make_result(replace(topology, links=links), [("abc", 1, 1), ("bc", 0, 1), ("bc", 2, 1)])
    result = sw.defragment(earlier, 2, path="a > b")
    assert list_actions(result) == [("retune", 2), ("restore", "2"), ("retune", 0), ("restore", "0")]


def test_flow_is_restored_between_the_retunes_of_its_lightpaths():
    earlier = make_result(make_network("ab bc", wavelengths=3), [("ab", 1, 1), ("bc", 1, 1)])
    problem = replace(earlier.problem, flows=make_flows(("ac", 60), ("bc", 10)))
    plan = replace(earlier.plan, chains={"0": (0, 1), "1": (1,)})
    earlier = replace(earlier, problem=problem, plan=plan, measures=verify_plan_validity(problem, plan))
    first_steps = list_actions(sw.defragment(earlier, 2))[:3]
    assert first_steps == [("retune", 0), ("restore", "0"), ("retune", 1)]


def count_min_retunes(rows, slot_count, target_path, width, one_way, banks):
    """Return the length of the shortest sequence of single retunes, by breadth-first search; or None."""

    def is_valid(placed_rows):
        channels = []
        add_drops = []
        for path, first_slot, row_width in placed_rows:
            slots = range(first_slot, first_slot + row_width)
            hops = [hop if one_way else frozenset(hop) for hop in pairwise(path)]
            channels += [(hop, slot) for hop in hops for slot in slots]
            add_drops += [(node, slot) for node in (path[0], path[-1]) if node in banks for slot in slots]
        has_banks = all(add_drops.count(item) <= banks[item[0]] for item in add_drops)
        return has_banks and len(channels) == len(set(channels))

    states = {tuple(rows)}
    for retune_count in range(len(rows) + 1):
        windows = [(target_path, slot, width) for slot in range(slot_count - width + 1)]
        if any(is_valid((*state, window)) for state in states for window in windows):
            return retune_count
        successors = {
            (*state[:index], (path, slot, row_width), *state[index + 1 :])
            for state in states
            for index, (path, first_slot, row_width) in enumerate(rows)
            if state[index][1] == first_slot
            for slot in range(slot_count - row_width + 1)
            if slot != first_slot
        }
        states = set(filter(is_valid, successors))
    return None


def draw_layout(seed):
    """Return a result on a line of four sites, with its rows and the banks of its sites."""
    rng = np.random.default_rng(seed)
    banks = {"b": int(rng.integers(1, 3))} if seed % 3 == 0 else {}
    fields = {node: {"add_drop_banks": count} for node, count in banks.items()}
    topology = update_nodes(make_network("ab bc cd", wavelengths=7), **fields)
    rows = []
    for _ in range(40):
        first, last = sorted(rng.choice(4, 2, replace=False))
        path = "abcd"[first : last + 1][:: rng.choice([1, 1, -1])]
        row = (path, int(rng.integers(6)), int(rng.choice([1, 1, 2])))
        if len(rows) < 5:
            try:
                result = make_result(topology, [*rows, row], one_way=seed % 4 == 1)
            except sw.VerificationError:
                continue
            rows.append(row)
    return result, rows, banks


@pytest.mark.parametrize("seed", range(60))
def test_retune_count_equals_brute_force(seed):
    earlier, rows, banks = draw_layout(seed)
    path = ("ab", "bc", "abc", "bcd", "abcd")[seed % 5]
    for width in (3, 4):
        expected = count_min_retunes(rows, 7, path, width, earlier.rules.one_way, banks)
        if expected is None:
            with pytest.raises(sw.InputError, match="no retunes can free"):
                sw.defragment(earlier, width, path=list(path))
        else:
            result = sw.defragment(earlier, width, path=list(path))
            assert (len(result.retuned), result.retune_bound) == (expected, expected)
            assert {step.action for step in result.work_order.steps} <= {"retune", "restore", "reroute"}


def free_widest_range(earlier, path):
    """Return the defragmentation for the most slots that can be freed on `path`, or None."""
    for width in range(16, 0, -1):
        with suppress(sw.InputError):
            return sw.defragment(earlier, width, path=path, effort=0.002)
    return None


def test_plans_with_any_rules_keep_their_routes_and_verify(tmp_path):
    checked_count = 0
    for seed in range(10):
        rule_names = draw_rule_names(seed)
        problem = make_rich_problem(seed, flows=8, wavelengths=16, protected=0.3, rule_names=rule_names)
        earlier = sw.groom(problem, solver="min-wl", bound="none")
        results = (free_widest_range(earlier, lightpath.path) for lightpath in earlier.lightpaths)
        if result := next((result for result in results if result and result.retuned), None):
            assert (result.plan.chains, result.plan.backups) == (earlier.plan.chains, earlier.plan.backups)
            write_grooming(result, tmp_path / str(seed))
            assert sw.verify(tmp_path / str(seed)).holds
            checked_count += 1
    assert checked_count >= 4


def test_exhausted_budget_is_not_reported_as_infeasible():
    earlier = make_result(make_network("ab", wavelengths=5), [("ab", 1, 1), ("ab", 3, 1)])
    with pytest.raises(sw.InputError, match="although some may exist; raise --effort"):
        sw.defragment(earlier, 3, effort=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either --slots or --for-mode"),
        ({"slots": 0}, "slots = 0"),
        ({"slots": 4}, "link a - b has only 3 unused slots"),
        ({"for_mode": "W2"}, 'no mode "W2"'),
        ({"slots": 2, "path": "a > c"}, 'no link joins "a" and "c"'),
        ({"slots": 2, "between": ("a", "a")}, "--between: give two or more different sites"),
        ({"slots": 2, "between": ("a", "x")}, '--between: .*"x"'),
        ({"slots": 2, "between": ("a", "c")}, "sites without a ROADM"),
        ({"slots": 2, "between": ("a", "b"), "path": "a > b"}, "leave out --between"),
    ],
)
def test_invalid_request_names_the_cause(arguments, message):
    topology = update_nodes(make_network("ab bc", wavelengths=4), b={"roadm": False})
    with pytest.raises(sw.InputError, match=message):
        sw.defragment(make_result(topology, [("ab", 1, 1)]), **arguments)


@pytest.mark.parametrize(("wavelengths", "shortage"), [(4, "no unused slot"), (5, "only 1 unused slot")])
def test_full_add_drop_is_named_without_a_search(wavelengths, shortage):
    topology = update_nodes(make_network("ab bc bd", wavelengths=wavelengths), b={"add_drop_banks": 1})
    earlier = make_result(topology, [("ab", 0, 2), ("bc", 2, 2)])
    with pytest.raises(sw.InputError, match=f"because the add/drop of site b has {shortage}"):
        sw.defragment(earlier, 2, path="b > d", effort=1e-9)


def test_only_a_defragmentation_may_move_existing_lightpaths():
    result = sw.defragment(make_result(make_network("ab", wavelengths=3), [("ab", 1, 1)]), 2)
    with pytest.raises(sw.VerificationError, match="existing lightpath"):
        verify_plan_validity(replace(result.problem, freed_spectrum=None), result.plan)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"slots": 3}, 'lightpath 0 uses slot 2 on link "0"'),
        ({"first_slot": 3}, "lacks or reserves a slot"),
        ({"path": ["a", "c"]}, "do not join the nodes"),
    ],
)
def test_saved_claim_is_verified(change, message, tmp_path):
    earlier = make_result(make_network("ab bc", wavelengths=3), [("ab", 1, 1)])
    sw.defragment(earlier, 2, path="a > b", out=tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    summary["freed_spectrum"] |= change
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(tmp_path)


def test_command_saves_a_plan_that_can_grow(tmp_path, capsys):
    topology = make_network("ab bc ac", wavelengths=3)
    earlier = make_result(topology, [("ab", 1, 1)])
    retired = sw.groom(topology, earlier.flows, existing=earlier, retire_link="2", out=tmp_path / "before")
    assert retired.lightpaths == earlier.lightpaths
    arguments = ("defragment", tmp_path / "before", "--slots", 2, "--out", tmp_path / "after")
    exit_code, output, _ = run_command(capsys, *arguments)
    assert exit_code == 0
    assert "slots 0 to 1 on every link" in output
    with (tmp_path / "after" / "work-order.csv").open(encoding="utf-8-sig") as file:
        retune = next(csv.DictReader(file))
    assert (retune["action"], retune["wavelength"], retune["interrupts"]) == ("retune", "2", "0")

    grown = sw.groom(topology, make_flows(("ab", 60), ("ac", 100)), existing=tmp_path / "after")
    assert grown.lightpaths[0].wavelength == 2
    assert grown.problem.transition.retire_link == ("2",)
    assert grown.freed_spectrum is None
