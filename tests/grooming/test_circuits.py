"""Bidirectional circuits on dedicated duplex lightpaths."""

from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave import GroomingState, Plan, Problem, Rules, VerificationError
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.factories import MODES, make_flows, make_lightpath, make_network

SOLVERS = ["planner", "min-wl"]
LINE = make_network("ab bc", 4)
TRIANGLE = make_network("ab bc ca", 4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("rows", "options", "lightpath_count"),
    [
        ([("ab", 4)], {"both_ways": True}, 1),
        ([("ab", 4), ("ba", 1)], {}, 1),
        ([("ab", 1), ("ab", 1), ("ba", 1)], {}, 2),
        ([("ab", 1), ("ca", 1)], {}, 2),
        ([("ab", 4), ("ba", 4)], {"one_way": True}, 2),
        ([("ab", 4), ("ba", 1)], {"protect": True}, 2),
    ],
)
def test_only_a_flow_and_its_reverse_share_a_lightpath(solver, rows, options, lightpath_count):
    result = sw.groom(TRIANGLE, make_flows(*rows), solver, dedicated=True, **options)
    assert not result.blocked
    assert not result.plan.unprotected
    assert len(result.lightpaths) == lightpath_count


def test_planner_pairs_opposite_flows_by_size():
    """Pairing 12 with 11 and 5 with 4 takes one `near` and one `small` lightpath."""
    flows = make_flows(("ab", 5), ("ba", 11), ("ab", 12), ("ba", 4))
    assert sw.groom(LINE, flows, modes=MODES, dedicated=True).cost == 2 * (3 + 2)


def test_uncarriable_direction_does_not_block_its_reverse():
    result = sw.groom(LINE, make_flows(("ab", 4), ("ba", 4), bounds=[1, 500]), dedicated=True)
    assert list(result.blocked) == ["0"]


def test_only_the_protected_direction_gets_a_backup():
    flows = replace(make_flows(("ab", 4), ("ba", 2)), protected=np.array([False, True]))
    result = sw.groom(TRIANGLE, flows, dedicated=True)
    assert list(result.plan.backups) == ["1"]
    assert len(result.lightpaths) == 2


@pytest.mark.parametrize("solver", SOLVERS)
def test_new_reverse_flow_uses_the_existing_lightpath(solver):
    first = sw.groom(LINE, make_flows(("ac", 4)), dedicated=True)
    grown = sw.groom(LINE, make_flows(("ac", 4), ("ca", 9)), solver, existing=first)
    assert grown.lightpaths == first.lightpaths
    assert grown.changes == {"0": "kept", "1": "added"}


def test_existing_circuit_on_two_lightpaths_stays_there():
    existing = Plan((make_lightpath(LINE, "ab", 0), make_lightpath(LINE, "ab", 1)), {"0": (0,), "1": (1,)})
    problem = Problem(LINE, make_flows(("ab", 4), ("ba", 4)), Rules(dedicated=True), existing)
    assert sw.groom(problem).plan == existing


@pytest.mark.parametrize(("ends", "chain"), [("ac", (0, 1)), ("ba", (0,)), ("cb", (1,))])
def test_state_and_verifier_reject_a_flow_that_is_not_the_reverse(ends, chain):
    plan = Plan((make_lightpath(LINE, "ab"), make_lightpath(LINE, "bc")), {"0": (0, 1), "1": chain})
    problem = Problem(LINE, make_flows(("ac", 1), (ends, 1)), Rules(dedicated=True))
    with pytest.raises(VerificationError, match="lightpaths are dedicated"):
        verify_plan_validity(problem, plan)
    state = GroomingState.from_problem(problem)
    state.add(problem[0], plan.route("0"))
    with pytest.raises(VerificationError, match="dedicated to another flow"):
        state.add(problem[1], plan.route("1"))


def test_direction_that_outgrows_its_lightpath_does_not_drop_its_reverse():
    """The only wavelength is in use in the `small` mode, whose capacity is 6 Gbps."""
    link = make_network("ab")
    first = sw.groom(link, make_flows(("ab", 4), ("ba", 4)), modes=MODES[:2], dedicated=True)
    assert sw.groom(link, make_flows(("ab", 4), ("ba", 9)), existing=first, split=False).dropped == ["1"]
