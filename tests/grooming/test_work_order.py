"""Work orders: their order of steps, and their replay by the verifier."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.scheduling.builder import build_work_order
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.grooming.verification.work_order_replay import replay_work_order
from tests.grooming.factories import make_flows, make_lightpath, make_network, make_rich_problem

MODES = [{"name": "100G", "gbps": 100, "cost": 5}]
TRIANGLE = make_network("ab bc ac", wavelengths=4, gbps=100, km=50)


def plan_work_order(problem, plan):
    """Return the work order to `plan`, after the verifier has replayed it."""
    measures = verify_plan_validity(problem, plan)
    work_order = build_work_order(problem, plan, measures)
    replay_work_order(problem, plan, measures, work_order)
    return work_order


def make_swap(lightpath_count, gbps):
    """Return a problem with parallel lightpaths of 100 Gbps, and a plan in which two flows change places."""
    topology = make_network("ab", wavelengths=lightpath_count, gbps=100)
    lightpaths = tuple(make_lightpath(topology, "ab", wavelength) for wavelength in range(lightpath_count))
    existing = Plan(lightpaths, {"0": (0,), "1": (1,)})
    problem = Problem(topology, make_flows(("ab", gbps[0]), ("ab", gbps[1])), existing=existing)
    return problem, Plan(lightpaths, {"0": (1,), "1": (0,)})


def list_moves(work_order):
    return [(step.action, step.flow, step.route, step.interrupts) for step in work_order.steps]


def test_flows_that_fit_together_move_directly():
    work_order = plan_work_order(*make_swap(2, (40, 60)))
    assert list_moves(work_order) == [("reroute", "0", (1,), ()), ("reroute", "1", (0,), ())]


def test_deadlock_is_resolved_by_a_temporary_route():
    work_order = plan_work_order(*make_swap(3, (60, 60)))
    assert list_moves(work_order) == [
        ("reroute", "1", (2,), ()),
        ("reroute", "0", (1,), ()),
        ("reroute", "1", (0,), ()),
    ]


def test_deadlock_without_spare_capacity_interrupts_one_flow():
    work_order = plan_work_order(*make_swap(2, (60, 60)))
    assert list_moves(work_order) == [("reroute", "0", (1,), ("1",)), ("restore", "1", (0,), ())]


def test_growth_applies_only_after_the_steps():
    problem, plan = make_swap(2, (60, 60))
    previous = replace(problem, flows=make_flows(("ab", 50), ("ab", 50)), existing=Plan())
    assert not plan_work_order(replace(problem, previous=previous), plan).interrupted_flows


def read_rows(directory):
    with (directory / "work-order.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def retirement(tmp_path):
    """The directory of a plan that retires the link under the only lightpath."""
    flows = make_flows(("ab", 80))
    first = sw.groom(TRIANGLE, flows, modes=MODES)
    sw.groom(TRIANGLE, flows, existing=first, retire_link="0", bound="none", out=tmp_path / "plan")
    return tmp_path / "plan"


def test_reuse_of_the_only_transceivers_is_a_marked_interruption(retirement):
    rows = [
        (row["action"], row["path"], row["interrupts"], row["restored_by_step"])
        for row in read_rows(retirement)
    ]
    assert rows == [
        ("tear down", "a > b", "0", "3"),
        ("set up", "a > c > b", "", ""),
        ("restore", "a > b", "", ""),
    ]
    assert sw.verify(retirement).summary()["work_order"]["interrupted_flows"] == 1


def test_retirement_is_hitless_where_other_lightpaths_have_room():
    flows = make_flows(("ab", 50), ("ac", 50), ("cb", 50))
    first = sw.groom(TRIANGLE, flows, "min-th", modes=MODES, max_chain=1)
    second = sw.groom(TRIANGLE, flows, existing=first, retire_link="0", max_chain=2)
    assert "tear down" in [step.action for step in second.work_order.steps]
    assert not second.work_order.interrupted_flows


def test_removed_flow_is_disconnected_and_new_flow_is_connected_last():
    first = sw.groom(TRIANGLE, make_flows(("ab", 80)), modes=MODES)
    second = sw.groom(TRIANGLE, sw.Flows.from_flows([sw.Flow("new", "b", "c", [70])]), existing=first)
    steps = [(step.action, step.node or step.flow) for step in second.work_order.steps]
    assert steps == [
        ("install", "b"),
        ("install", "c"),
        ("disconnect", "0"),
        ("set up", None),
        ("connect", "new"),
    ]


def test_plan_without_an_existing_one_has_no_work_order(tmp_path):
    assert sw.groom(TRIANGLE, make_flows(("ab", 80)), "min-wl", out=tmp_path).work_order is None
    assert not (tmp_path / "work-order.csv").exists()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda steps: steps[0].pop("interrupts"), r"step 1 \(tear down\)"),
        (lambda steps: steps.insert(0, steps.pop(1)), r'step 1 \(set up\).*no idle transceiver at "a"'),
        (lambda steps: steps.insert(1, steps.pop(2)), r"step 2 \(restore\).*is not set up"),
        (lambda steps: steps.pop(), 'after its last step: flow "0" is not on the routes'),
        (lambda steps: steps.insert(0, {"action": "install", "node": "a", "quantity": 1}), "not those"),
    ],
)
def test_verify_rejects_an_edited_work_order(retirement, edit, message):
    document = json.loads((retirement / "plan.json").read_bytes())
    edit(document["work_order"]["steps"])
    (retirement / "plan.json").write_text(json.dumps(document))
    with pytest.raises(sw.VerificationError, match=message):
        sw.verify(retirement)


def test_verify_rejects_an_edited_table(retirement):
    path = retirement / "work-order.csv"
    path.write_text(path.read_text().replace("tear down", "retune"))
    with pytest.raises(sw.VerificationError, match=r'work-order\.csv, row 2, column "action"'):
        sw.verify(retirement)


def test_replay_rejects_an_overloaded_intermediate_state():
    problem, plan = make_swap(2, (60, 60))
    direct_steps = plan_work_order(*make_swap(2, (40, 60))).steps
    work_order = replace(plan_work_order(problem, plan), steps=direct_steps)
    with pytest.raises(sw.VerificationError, match=r"step 1 \(reroute\).*carries 120 Gbps"):
        replay_work_order(problem, plan, verify_plan_validity(problem, plan), work_order)


@pytest.mark.parametrize("seed", range(20))
def test_any_repacking_of_the_same_lightpaths_has_a_valid_work_order(seed):
    """The flows are routed again in a random order, so that they need each other's capacity."""
    problem = make_rich_problem(seed, protected=seed % 3 / 2)
    first = sw.groom(problem, solver="min-wl", bound="none")
    order = np.random.default_rng(seed).permutation(len(problem)).tolist()
    flows = problem.flows.copy_rows(order, [problem.flows.ids[row] for row in order])
    repacked = replace(problem, flows=flows, existing=Plan(first.lightpaths))
    plan = sw.groom(repacked, solver="min-wl", bound="none").plan
    work_order = plan_work_order(replace(repacked, existing=first.plan, previous=problem), plan)
    moved_ids = {flow_id for flow_id, chain in first.plan.chains.items() if plan.chains.get(flow_id) != chain}
    assert moved_ids <= {step.flow for step in work_order.steps}
    assert set(first.plan.chains).intersection(plan.blocked) <= set(work_order.interrupted_flows)


def test_exchange_of_disjoint_paths_suspends_the_group_instead_of_traffic():
    direct, detour = (make_lightpath(TRIANGLE, path, 0) for path in ("ab", "acb"))
    flows = sw.Flows.from_flows([sw.Flow(name, "a", "b", [10], disjoint_group="g") for name in "xy"])
    problem = Problem(TRIANGLE, flows, existing=Plan((direct, detour), {"x": (0,), "y": (1,)}))
    work_order = plan_work_order(problem, Plan((direct, detour), {"x": (1,), "y": (0,)}))
    assert list_moves(work_order) == [("reroute", "x", (1,), ()), ("reroute", "y", (0,), ())]
    assert 'disjoint_group "g" suspended' in work_order.describe_impact()


@pytest.mark.parametrize(("earlier", "later"), [("links", "nodes"), ("nodes", "links")])
def test_partial_backups_survive_a_change_of_protect_against(earlier, later, tmp_path):
    # Both routes from d cross the link to c, and with it the site c.
    topology = make_network("ab bc ac cd", wavelengths=8, gbps=100, km=50)
    flows = sw.Flows.from_flows([sw.Flow("x", "d", "a", [10], protected=True)])
    before = sw.groom(topology, flows, solver="min-lp", protect_against=earlier)
    sw.groom(topology, flows, solver="min-lp", protect_against=later, existing=before, out=tmp_path / "after")
    after = sw.read_grooming(tmp_path / "after")
    risk_kinds = {risk.kind for risk in after.plan.partial_backups["x"].shared_risks}
    assert risk_kinds == ({"link", "node"} if later == "nodes" else {"link"})
    assert not after.work_order.interrupted_flows
