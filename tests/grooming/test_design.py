"""Planning with modes, existing lightpaths and protection."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import slicewave as sw
from slicewave import GroomingState, InputError, Plan, Problem, Rules, VerificationError
from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.verification.verifier import verify_plan_validity
from tests.grooming.brute_force import compute_optimal_cost
from tests.grooming.factories import (
    MODES,
    add_risk_groups,
    make_flows,
    make_lightpath,
    make_network,
    make_rich_problem,
)

COST = sw.Objective(cost=1)


def build_tiny_problem(seed, protected=False):
    """Return three flows, or two protected ones, on four nodes with ample spectrum."""
    rng = np.random.default_rng(seed)
    topology = make_network("ab bc cd da ac", 12, km=rng.integers(15, 70, 5).tolist())
    rows = [
        ("".join(rng.choice(list("abcd"), 2, replace=False)), *rng.integers(1, 7, 2))
        for _ in range(2 if protected else 3)
    ]
    existing = (make_lightpath(topology, "ab", 11)._replace(mode="small"),) if seed % 3 == 0 else ()
    flows = replace(make_flows(*rows), protected=np.full(len(rows), protected))
    if protected and seed % 2:
        topology = add_risk_groups(topology, duct="24")
    return Problem(topology, flows, Rules(modes=MODES, one_way=seed % 4 == 1), Plan(existing))


@pytest.mark.parametrize(("seed", "protected"), [*product(range(12), [False]), *product(range(8), [True])])
def test_planner_cost_and_bounds_agree_with_brute_force(seed, protected):
    problem = build_tiny_problem(seed, protected)
    result = sw.groom(problem, bound="tight")
    assert (result.blocked, result.plan.unprotected, result.detours) == ({}, {}, [])
    assert result.cost <= compute_optimal_cost(problem)  # brute force omits routes that revisit a node
    assert compute_lower_bound(problem, COST) <= compute_lower_bound(problem, COST, tight=True) <= result.cost


def test_cost_bound_counts_regeneration_and_integer_lightpaths():
    line = Problem(make_network("ab bc", 8, km=150), make_flows(("ac", 7), ("ca", 7)), Rules(modes=MODES[:1]))
    halved_flows = make_flows(*[("ac", 3.5), ("ca", 3.5)] * 2)
    assert compute_lower_bound(replace(line, flows=halved_flows), COST, tight=True) > 12
    assert sw.groom(line.topology, line.flows, modes=MODES[:1]).cost == 16


@pytest.mark.parametrize("seed", range(24))
def test_planner_is_no_worse_than_online_solvers_under_full_model(seed):
    problem = make_rich_problem(seed, nodes=7, flows=50, wavelengths=4 + seed % 3 * 4, protected=seed % 3 / 2)
    if seed % 4 == 0:
        half = replace(problem.flows, gbps=problem.flows.gbps / 2)
        problem = replace(problem, existing=sw.groom(replace(problem, flows=half), solver="min-lp").plan)

    def rank_plan(result):
        carried = result.plan.chains.keys()
        lost_backups = (problem.existing.backup_chains.keys() & carried) - result.plan.backup_chains.keys()
        service_losses = len(result.dropped), len(lost_backups)
        unprotected = len(result.plan.unprotected)
        return service_losses, len(result.blocked), unprotected, len(result.detours), result.value

    best_online_rank = min(
        rank_plan(sw.groom(problem, solver=solver, bound="none")) for solver in ("min-wl", "min-lp")
    )
    effort = 0.4 if problem.existing.chains else 0.1  # the existing plan is overloaded, which is harder
    assert rank_plan(sw.groom(problem, effort=effort)) <= best_online_rank


def test_opposite_flows_share_routes_and_cost_less_than_online_plan():
    topology = sw.read_topology("sndlib/polska").with_capacities(wavelengths=96)
    flows = sw.Tidal(flows=60, periods=1, peak_gbps=(20, 90)).generate(topology)
    result = sw.groom(topology, flows, modes="illustrative", effort=0.1)
    chains = result.plan.chains
    assert all(chains[str(index)] == chains[str(index + 1)][::-1] for index in range(0, 60, 2))
    assert result.bound <= result.cost < sw.groom(topology, flows, "min-lp", modes="illustrative").cost


def test_small_growth_retains_lightpaths_and_reroutes_few_flows(tmp_path):
    topology = sw.read_topology("sndlib/polska").with_capacities(wavelengths=96)
    flows = sw.Tidal(flows=80, periods=2, peak_gbps=(20, 90)).generate(topology)
    first = sw.groom(topology, flows, modes="illustrative", effort=0.1, out=tmp_path / "first")
    same = sw.groom(topology, flows, existing=tmp_path / "first", seed=1, effort=0.1)
    assert (same.plan, same.cost, set(same.changes.values())) == (first.plan, 0, {"kept"})
    grown = sw.groom(topology, flows, existing=first, scale=1.05, effort=0.1, out=tmp_path / "grown")
    assert grown.lightpaths[: len(first.lightpaths)] == first.lightpaths
    assert grown.cost < 0.2 * first.cost
    assert list(grown.changes.values()).count("kept") > 40
    assert sw.read_grooming(tmp_path / "grown").changes == grown.changes
    table = sw.groom(
        topology, flows, existing=tmp_path / "first/lightpaths.csv", modes="illustrative", effort=0
    )
    assert table.lightpaths[: len(first.lightpaths)] == first.lightpaths


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a > c;0;near", 'row 3: no links join "a" to "c"'),
        ("a > x;0;near", 'row 3: node "x" is not in the topology'),
        ("b > a;0;small", "row 3 clashes with .* row 2"),
        ("b > c;1;large", "row 3: link .* lacks or reserves a slot"),
        ("b > c;0;huge", 'row 3: the catalogue has no mode "huge"'),
        ("b > c;0;near", "row 3 is 60 km, beyond the reach of 50"),
        ("b > c;first;small", 'row 3: the wavelength is "first"'),
    ],
)
def test_infeasible_existing_lightpath_is_rejected_with_its_row(tmp_path, row, message):
    (tmp_path / "existing.csv").write_text(f"Path;Wavelength;Mode\na > b;0;small\n{row}\n")
    with pytest.raises(InputError, match=message):
        sw.grooming_problem(
            make_network("ab bc", 2, km=60),
            make_flows(("ab", 1)),
            modes=MODES,
            existing=tmp_path / "existing.csv",
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,gbps,cost\nx,100,1\nx,200,2", 'row 3: an earlier mode is called "x"'),
        ("name,gbps,cost\nx,0,1", "row 2: gbps"),
        ("name,gbps,cost\nx,100,\ny,200,1", "row 2: the cell for its cost is empty"),
        ("name,gbps,slots,cost\nx,100,1.5,1", "row 2: slots"),
        ("name,gbps,reach_km,cost\nx,100,far,1", "row 2: reach_km"),
        ("name,gbps,osnr,cost\nx,100,12,1", '"osnr" is no.* column'),
    ],
)
def test_invalid_catalogue_is_rejected_with_its_row(tmp_path, text, message):
    (tmp_path / "modes.csv").write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        sw.read_modes(tmp_path / "modes.csv")


def test_catalogue_saved_by_spreadsheet_is_read(tmp_path):
    (tmp_path / "modes.csv").write_text("Our optics\n\nName;Rate (Tbps);Reach (km);Cost\nlong;0,4;;2,5\n")
    assert sw.read_modes(tmp_path / "modes.csv") == (sw.Mode(name="long", gbps=400, cost=2.5),)


RING = make_network("ab bc cd da", 2)


def build_ring_plan(topology=RING, gbps=10):
    """Return two flows on the links a-b and c-d, each with a backup over the other three links."""
    flows = replace(make_flows(("ab", gbps), ("dc", gbps)), protected=np.ones(2, bool))
    channels = ("ab", 0), ("cd", 0), ("ad", 0), ("bc", 0), ("ab", 1), ("cd", 1)
    lightpaths = tuple(make_lightpath(topology, path, wavelength) for path, wavelength in channels)
    plan = Plan(lightpaths, {"0": (0,), "1": (1,)}, backups={"0": (2, 5, 3), "1": (2, 4, 3)})
    return Problem(topology, flows), plan


def test_verifier_checks_every_cut():
    problem, plan = build_ring_plan()
    assert verify_plan_validity(problem, plan).lightpaths[2].needed_gbps == 10
    with pytest.raises(VerificationError, match='share the risk group "duct"'):
        verify_plan_validity(*build_ring_plan(add_risk_groups(RING, duct="03")))
    with pytest.raises(VerificationError, match='carries 20 Gbps in period 1 when the link "0" is cut'):
        verify_plan_validity(problem, replace(plan, backups=plan.backups | {"0": (2, 1, 3)}))
    with pytest.raises(VerificationError, match="must have a backup or a reason"):
        verify_plan_validity(problem, replace(plan, backups={"0": plan.backups["0"]}))


def test_backups_share_capacity_unless_one_cut_needs_both():
    def count_backup_lightpaths(topology):
        state = GroomingState(topology, 1)
        for flow_id, link_id in (("x", "0"), ("y", "1")):
            state.add(sw.Flow(flow_id, "a", "b", [10]), (sw.Lightpath(0, ("a", "b"), (link_id,)),))
        for flow_id in "xy":
            state.protect(flow_id, (sw.Lightpath(0, ("a", "b"), ("2",)),))
        return len(state.lightpaths) - 2

    assert count_backup_lightpaths(make_network("ab ab ab")) == 1
    with pytest.raises(VerificationError, match="lacks capacity"):
        count_backup_lightpaths(add_risk_groups(make_network("ab ab ab"), duct="01"))


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_trap_route_is_avoided(solver):
    trap = make_network("ab bc cd ae ec bf fd", 2, km=[10, 10, 10, 30, 30, 30, 30])
    result = sw.groom(trap, make_flows(("ad", 1)), solver, protect=True)
    routes = result.plan.route("0"), result.plan.backup("0")
    node_sets = {frozenset(node for segment in route for node in segment.path) for route in routes}
    assert node_sets == {frozenset("aecd"), frozenset("abfd")}


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
def test_unprotectable_flow_is_routed_with_reason(solver):
    topology = add_risk_groups(make_network("ab bc ca cd ae eb", 4), tunnel="45")
    result = sw.groom(topology, make_flows(("ab", 1), ("ad", 1), ("ec", 1)), solver, protect=True)
    assert (result.blocked, list(result.plan.backups)) == ({}, ["0"])
    assert result.plan.unprotected == {
        "1": "every route crosses link c - d",
        "2": "every route crosses risk group tunnel",
    }


@pytest.mark.parametrize("solver", ["planner", "min-wl"])
@pytest.mark.parametrize(
    ("far_km", "reserved", "stretch", "via"),
    [
        (200, (), "default", "x"),
        (201, (), "default", "c"),
        (201, (), "none", "x"),
        (201, (0,), "default", "x"),
    ],
)
def test_backup_sharing_respects_length_limit(solver, far_km, reserved, stretch, via):
    """The disjoint path via c is 100 km, so the limit is 400 km. A lightpath via x already exists."""
    topology = make_network("ab ac cb ax xb", km=[0, 50, 50, far_km, far_km])
    links = tuple(link._replace(reserved=reserved) if link.target == "c" else link for link in topology.links)
    flows = replace(make_flows(("ab", 1)), protected=np.ones(1, bool))
    existing = Plan((make_lightpath(topology, "axb", 0),))
    problem = Problem(replace(topology, links=links), flows, Rules(max_stretch=stretch), existing)
    result = sw.groom(problem, solver=solver)
    lengths = {result.measures.routes["0"].length, result.measures.backups["0"].length}
    assert lengths == {0, 2 * far_km if via == "x" else 100}


@pytest.mark.parametrize("seed", range(3))
def test_final_spectrum_is_compact(seed):
    """No lightpath fits on lower slots, and the highest slot is close to the load of the busiest fibre."""
    options = {"modes": "illustrative", "wavelengths": 384, "scale": 10, "bound": "none"}
    result = sw.groom("sndlib/nobel-germany", effort=0.03, seed=seed, **options)
    channels = [
        (set(planned.links), range(planned.wavelength, planned.wavelength + measures.slots))
        for planned, measures in zip(result.lightpaths, result.measures.lightpaths, strict=True)
    ]
    for links, slots in channels:
        occupied_slots = set()
        for other_links, other_slots in channels:
            if links & other_links and other_slots.start != slots.start:
                occupied_slots.update(other_slots)
        for start in range(slots.start):
            assert occupied_slots.intersection(range(start, start + len(slots)))
    assert max(slots.stop for _, slots in channels) <= 1.2 * max(result.slots_used.values())


@pytest.mark.parametrize("seed", range(12))
def test_replanning_protected_plan_changes_routes_only_to_improve_service(seed):
    problem = make_rich_problem(seed)
    problem = replace(problem, flows=replace(problem.flows, protected=np.ones(len(problem), bool)))
    first = sw.groom(problem, effort=0.05, bound="none")
    replanned = sw.groom(replace(problem, existing=first.plan), effort=0.2, seed=1)

    def count_defects(result):
        unprotected_ids = result.plan.unprotected.keys()
        without_backup_count = len(unprotected_ids - result.plan.partial_backups.keys())
        return len(result.blocked), len(unprotected_ids), without_backup_count, len(result.detours)

    is_unchanged = replanned.plan.chains == first.plan.chains and replanned.plan.backups == first.plan.backups
    assert is_unchanged or count_defects(replanned) < count_defects(first)


def test_replanning_tightly_packed_protected_plan_changes_nothing():
    options = {"modes": "illustrative", "wavelengths": 384, "scale": 0.5, "both_ways": True, "protect": True}
    first = sw.groom("sndlib/polska", effort=0.05, bound="none", **options)
    replanned = sw.groom("sndlib/polska", existing=first, scale=0.5, effort=0.05)
    assert (replanned.cost, replanned.bound, set(replanned.changes.values())) == (0, 0, {"kept"})


def test_scarce_fibre_is_not_bypassed():
    """Each fibre has one wavelength, so the lightpath on b-c must bypass neither b nor c."""
    flows = make_flows(("ad", 3), ("eb", 3), ("ec", 1), ("bd", 1))
    assert not sw.groom(make_network("ab bc cd be"), flows, effort=0).blocked


def test_unprotected_reason_names_latency_bound():
    result = sw.groom(make_network("ab bc ca", 4), make_flows(("ab", 1), bounds=[150]), protect=True)
    assert "latency bound of 150 µs" in result.plan.unprotected["0"]


def test_unprotected_reason_reports_that_all_routes_share_srlg():
    topology = add_risk_groups(make_network("ab ab ab"), x="01", y="12", z="02")
    result = sw.groom(topology, make_flows(("ab", 1)), protect=True)
    assert "any two routes share" in result.plan.unprotected["0"]


def test_growth_never_drops_flow_service_losses_for_new_flows():
    first = sw.groom(make_network("ab"), make_flows(("ab", 9)))
    grown = sw.groom(make_network("ab"), make_flows(("ab", 9), ("ab", 2), ("ab", 2)), existing=first)
    assert (sorted(grown.blocked), grown.changes, grown.dropped) == (["1", "2"], {"0": "kept"}, [])


def test_growth_inherits_rules_mirroring_and_protection():
    ring = make_network("ab bc ca", 4)
    flows = make_flows(("ab", 4), ("bc", 4))
    first = sw.groom(ring, replace(flows, protected=np.array([True, False])), both_ways=True, headroom=0.5)
    ring_without_capacities = replace(ring, wavelengths=None, wavelength_gbps=None)
    grown = sw.groom(ring_without_capacities, flows, existing=first, scale=1.5)
    assert (grown.rules.headroom, len(grown.flows)) == (0.5, 8)
    assert set(grown.plan.backups) == {"0#1", "0#2", "0/back#1", "0/back#2"}
    assert grown.changes["1#1"] != grown.changes["1#2"] == "added"
    assert not sw.groom(ring, flows, existing=first, protect=False).plan.backups
    assert set(sw.groom(ring, first.flows, existing=first, protect=False).changes.values()) == {"kept"}
    assert sw.groom(ring, first.flows, existing=first).plan == first.plan
    assert sw.groom(ring, make_flows(("ab", 1)), existing=first, objective="lightpaths").gap == 0


def test_existing_transceivers_retain_line_rate():
    line = make_network("ab", 4)
    flows = make_flows(("ab", 6))
    first = sw.groom(line, flows, wavelength_gbps=6)
    assert sw.groom(line, flows, existing=first, modes=MODES).lightpaths[0].mode == "small"
    with pytest.raises(InputError, match="lightpath 0 is lit at 6 Gbps"):
        sw.groom(line, flows, existing=first, wavelength_gbps=100)
    with pytest.raises(InputError, match="leave out --wavelength-gbps"):
        sw.groom(line, flows, modes=MODES, wavelength_gbps=6)
    with pytest.raises(InputError, match="every mode is wider"):
        sw.groom(line, flows, modes=MODES[2:], wavelengths=1)
