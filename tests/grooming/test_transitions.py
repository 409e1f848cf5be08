"""Changes to a live network: retirements, spare transceivers, mode changes and the limit on reroutes."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave import Flow, Flows, InputError, Mode, Plan
from slicewave.grooming.transition import Transition
from tests.grooming.factories import (
    draw_rule_names,
    make_flows,
    make_lightpath,
    make_network,
    make_rich_problem,
    update_nodes,
)

RING = make_network("ab bc cd da", 16, km=100)
SHORT = Mode(name="short", gbps=10, reach_km=200, cost=2)
LONG = Mode(name="long", gbps=10, reach_km=400, cost=3)
SLOW = Mode(name="slow", gbps=10, cost=5, part="tunable")
FAST = Mode(name="fast", gbps=40, slots=2, cost=5, part="tunable")
SOLVERS = ("planner", "min-lp")


def list_paths(result):
    return sorted("".join(lightpath.path) for lightpath in result.lightpaths)


@pytest.mark.parametrize("solver", SOLVERS)
def test_retired_link_frees_transceivers_for_the_other_way_round(solver, tmp_path):
    flows = make_flows(("ab", 8))
    first = sw.groom(RING, flows, modes=[LONG])
    result = sw.groom(RING, flows, solver, existing=first, retire_link="a - b", out=tmp_path / "second")
    assert (list_paths(result), result.plan.lightpath_ids, result.cost) == (["adcb"], (1,), 0)
    assert result.detours == []  # the limit follows the shortest path that remains
    loaded = sw.verify(tmp_path / "second").result
    assert loaded.problem.restore_retired().existing == first.plan
    assert (loaded.summary()["forced_reroutes"], loaded.summary()["reused_transceivers"]) == (1, 2)


def test_spares_are_preferred_to_a_cheaper_part():
    """New transceivers would cost 4 for `short`, and the spares of `long` that are left are free."""
    triangle = make_network("ab bc ca", 4, km=100)
    existing = Plan((make_lightpath(triangle, "ab")._replace(mode="long"),))
    result = sw.groom(
        triangle, make_flows(("ab", 8)), modes=[SHORT, LONG], existing=existing, retire_link="0"
    )
    assert (result.cost, result.lightpaths[0].mode) == (0, "long")


def test_only_the_regenerator_is_bought_when_the_new_path_exceeds_the_reach():
    flows = make_flows(("ab", 8))
    result = sw.groom(RING, flows, existing=sw.groom(RING, flows, modes=[SHORT]), retire_link="0")
    assert (len(result.lightpaths), result.cost) == (2, 2 * SHORT.cost)
    assert result.bound <= result.cost


def test_part_that_is_not_orderable_is_reused_but_never_bought():
    flows = make_flows(("ab", 8))
    first = sw.groom(RING, flows, modes=[LONG])
    modes = [LONG.model_copy(update={"orderable": False}), LONG.model_copy(update={"name": "new", "cost": 7})]
    result = sw.groom(RING, make_flows(("ab", 8), ("ab", 8)), existing=first, modes=modes, retire_link="0")
    assert (sorted(lightpath.mode for lightpath in result.lightpaths), result.cost) == (["long", "new"], 14)


def test_retirement_and_idle_spares_carry_over_to_the_next_plan(tmp_path):
    first = sw.groom(RING, make_flows(("ab", 8)), modes=[LONG])
    other_flow = Flow("other", "c", "d", [8])
    sw.groom(RING, Flows.from_flows([other_flow]), existing=first, retire_link="0", out=tmp_path / "second")
    flows = Flows.from_flows([other_flow, Flow("again", "a", "b", [8])])
    third = sw.groom(RING, flows, existing=tmp_path / "second", out=tmp_path / "third")
    assert (list_paths(third), third.cost) == (["adcb", "cd"], 0)
    assert sw.verify(tmp_path / "third").result.cost == 0
    assert any("stay retired" in note for note in third.notes)
    assert list_paths(sw.groom(RING, flows, existing=tmp_path / "second", retire_link="none")) == ["ab", "cd"]


def test_new_lightpath_avoids_the_slots_of_a_retired_one():
    """Both lightpaths cross the link from c to d, so different slots let both be up at once."""
    topology = make_network("ab bc ac cd", 4, km=[50, 50, 50, 50])
    flows = make_flows(("ad", 8))
    first = sw.groom(topology, flows, objective="latency")
    result = sw.groom(topology, flows, existing=first, retire_link="a - c", objective="latency")
    assert (first.lightpaths[0].wavelength, result.lightpaths[0].wavelength) == (0, 1)


def test_retired_mode_is_replaced_even_if_the_new_catalogue_omits_it():
    flows = make_flows(("ab", 8))
    first = sw.groom(RING, flows, modes=[SHORT])
    result = sw.groom(RING, flows, existing=first, modes=[LONG], retire_mode="short")
    assert ([lightpath.mode for lightpath in result.lightpaths], result.cost) == (["long"], 6)


def test_lightpath_in_a_retired_mode_changes_to_another_mode_of_its_part():
    flows = make_flows(("ab", 8))
    first = sw.groom(RING, flows, modes=[FAST])
    result = sw.groom(RING, flows, existing=first, modes=[SLOW, FAST], retire_mode="fast")
    assert (result.plan.lightpath_ids, result.lightpaths[0].mode, result.rerouted) == ((0,), "slow", [])


def test_avoiding_a_retired_link_is_no_error():
    flows = Flows.from_flows([Flow("x", "a", "c", [8], avoid="a - b")])
    assert not sw.groom(RING, flows, existing=sw.groom(RING, flows), retire_link="0").blocked


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retire_link": "a - c"}, "--retire-link: the topology has no link"),
        ({"retire_mode": "lnog"}, '--retire-mode: there is no mode "lnog"'),
        ({"retire_mode": "long"}, "--retire-mode: every mode is retired"),
        ({"max_reroutes": 0}, "--max-reroutes .* give --from"),
        ({"compare_reroutes": True}, "--compare-reroutes .* give --from"),
    ],
)
def test_invalid_transition_names_the_option(options, message):
    with pytest.raises(InputError, match=message):
        sw.groom(RING, make_flows(("ab", 8)), modes=[LONG], **options)


def test_installed_transceivers_change_mode_at_no_cost(tmp_path):
    """Only the first lightpath needs more capacity, and the second leaves it no room to widen in place."""
    topology = make_network("ab bc", 8)
    lightpaths = (make_lightpath(topology, "ab", 0), make_lightpath(topology, "abc", 1))
    existing = Plan(
        tuple(lightpath._replace(mode="slow") for lightpath in lightpaths), {"0": (0,), "1": (1,)}
    )
    flows = make_flows(("ab", 30), ("ac", 8))
    result = sw.groom(topology, flows, modes=[SLOW, FAST], existing=existing, out=tmp_path / "plan")
    assert [(lightpath.mode, lightpath.wavelength) for lightpath in result.lightpaths] == [
        ("fast", 2),
        ("slow", 1),
    ]
    assert (result.cost, result.bound) == (0, 0)
    assert sw.verify(tmp_path / "plan").result.problem.existing == existing


@pytest.mark.parametrize(
    ("parts", "slot_count", "objective", "expected_mode"),
    [
        ((None, None), 8, "cost", "fast"),
        ((None, None), 3, "cost", "slow"),  # more than half of the fibre would be occupied
        ((None, None), 8, "cost=1,wavelength-links=1", "slow"),
        (("tunable", "tunable"), 8, "cost", "slow"),  # it can change later
    ],
)
def test_wider_mode_of_equal_cost_is_bought_if_it_cannot_be_chosen_later(
    parts, slot_count, objective, expected_mode
):
    modes = [mode.model_copy(update={"part": part}) for mode, part in zip((SLOW, FAST), parts, strict=True)]
    result = sw.groom(make_network("ab", slot_count), make_flows(("ab", 8)), modes=modes, objective=objective)
    assert [lightpath.mode for lightpath in result.lightpaths] == [expected_mode]


@pytest.mark.parametrize("solver", SOLVERS)
def test_growth_is_split_off_so_that_no_flow_moves(solver):
    """The flow that did not grow stays whole, and the other keeps at least its earlier 6 Gbps in place."""
    line = make_network("ab", 4)
    first = sw.groom(line, make_flows(("ab", 4), ("ab", 6)))
    grown_flows = make_flows(("ab", 4), ("ab", 9))
    result = sw.groom(line, grown_flows, solver, existing=first, max_reroutes=0)
    assert dict(zip(result.flows.ids, result.flows.gbps[:, 0], strict=True)) == {"0": 4, "1#1": 6, "1#2": 3}
    assert result.changes == {"0": "kept", "1#1": "kept", "1#2": "added"}
    for options in ({"max_reroutes": 2}, {"max_reroutes": 0, "split": False}):
        result = sw.groom(line, grown_flows, solver, existing=first, **options)
        assert (result.flows.ids, len(result.rerouted)) == (("0", "1"), 1)


def test_comparison_shows_what_each_reroute_saves(tmp_path):
    """Each of two links has two half-empty lightpaths. One reroute on it makes room for its new flow."""
    topology = make_network("ab cd", 4)
    lightpaths = tuple(make_lightpath(topology, path, slot) for path in ("ab", "cd") for slot in (0, 1))
    existing = Plan(lightpaths, {str(index): (index,) for index in range(4)})
    flows = make_flows(("ab", 5), ("ab", 5), ("cd", 5), ("cd", 5), ("ab", 9), ("cd", 9))
    options = {"existing": existing, "objective": "lightpaths", "compare_reroutes": True}
    result = sw.groom(topology, flows, max_reroutes=1, out=tmp_path / "plan", **options)
    outcomes = [(outcome.max_reroutes, outcome.rerouted, outcome.value) for outcome in result.reroute_costs]
    assert outcomes == [(0, 0, 6), (1, 1, 5), (None, 2, 4)]
    assert dict(result.rows())["no limit"] == "lightpaths 4, 2 rerouted; each further reroute saves 1"
    assert sw.read_grooming(tmp_path / "plan").reroute_costs == result.reroute_costs


@pytest.mark.parametrize("seed", range(10))
def test_random_transition_respects_its_limit_and_beats_an_online_solver(seed):
    """The verifier checks the limit, the spares and the mode changes of both plans."""
    rng = np.random.default_rng(seed)
    problem = make_rich_problem(seed, wavelengths=8, protected=0.2, rule_names=draw_rule_names(seed, 0.2))
    earlier_flows = replace(problem.flows, gbps=problem.flows.gbps * 0.7)
    existing = sw.groom(replace(problem, flows=earlier_flows), solver="min-lp", bound="none").plan
    transition = Transition(retire_link=str(rng.integers(8)), max_reroutes=int(rng.integers(4)))
    shaping = problem.shaping.model_copy(update={"split": False})
    problem = replace(problem, existing=existing, transition=transition, shaping=shaping)
    planned = sw.groom(problem, effort=0.05)
    online = sw.groom(problem, solver="min-lp", bound="none")
    if not problem.rules.dedicated:  # the planner pairs only opposite flows with the same backup endpoints
        assert len(planned.dropped) <= len(online.dropped)
    assert len(planned.rerouted) - planned.summary()["forced_reroutes"] <= transition.max_reroutes


def test_growth_that_does_not_fit_is_blocked_instead_of_a_flow_in_service(tmp_path):
    """The only wavelength has 10 Gbps, and two flows grow from 4 to 6 Gbps."""
    line = make_network("ab")
    first = sw.groom(line, make_flows(("ab", 4), ("ab", 4)))
    second = sw.groom(line, make_flows(("ab", 6), ("ab", 6)), existing=first, out=tmp_path)
    assert (second.dropped, second.blocked_gbps, second.work_order.interrupted_flows) == ([], 2, ())
    assert sw.verify(tmp_path).result.problem.transition.max_reroutes is None


def test_site_roles_that_a_later_plan_lacks_are_noted():
    flows = make_flows(("ac", 5))
    before = sw.groom(update_nodes(RING, b={"roadm": False}), flows, solver="min-lp")
    after = sw.groom(RING, flows, solver="min-lp", existing=before)
    assert any('in the earlier plan, and have none: "b"' in note for note in after.topology.notes)


def test_parts_that_become_dedicated_separate_under_a_reroute_limit():
    lightpath = make_lightpath(RING, "ab", 0)
    existing = Plan((lightpath,), {"x#1": (0,), "x#2": (0,)})
    parts = [Flow(part_id, "a", "b", [4], dedicated=True, part_of="x") for part_id in existing.chains]
    result = sw.groom(RING, Flows.from_flows(parts), existing=existing, max_reroutes=0, solver="min-lp")
    assert result.changes == {"x#1": "kept", "x#2": "rerouted"}


@pytest.mark.parametrize("grown_gbps", [11, 25])
def test_undone_mode_change_keeps_the_existing_lightpath(grown_gbps):
    pairs = ["ab", "bc", "cd", "da", "ac", "bd"]
    before = sw.groom(RING, make_flows(*((pair, 8) for pair in pairs)), modes=[SLOW], solver="min-lp")
    flows = make_flows(*zip(pairs, [8, grown_gbps] * 3, strict=True))
    after = sw.groom(RING, flows, modes=[SLOW, FAST], existing=before, bound="none")
    assert (after.cost, list_paths(after)) == (0, list_paths(before))
