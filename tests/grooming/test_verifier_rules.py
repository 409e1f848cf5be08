"""The verifier accepts a hand-made plan that meets each rule, and rejects one that violates it."""

import math
from dataclasses import replace

import pytest

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow, Flows
from slicewave.grooming.plan import Plan, Risk
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Rules
from slicewave.grooming.transition import Transition
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.verifier import verify_plan_validity
from slicewave.network.physical_layer import LinkFigures, ModeFigures, PhysicalLayer
from tests.grooming.factories import add_risk_groups, make_lightpath, make_network

# The ring a-b-c-d, and the hub h with a link to each. A lightpath carries 10 Gbps.
WHEEL = make_network("ab bc cd da ha hb hc hd", wavelengths=4)
NODES = Rules(protect_against="nodes")
PARTS = (
    Mode(name="slow", gbps=10, cost=5, part="card"),
    Mode(name="fast", gbps=20, cost=5, part="card", slots=2),
    Mode(name="other", gbps=20, cost=7),
)


def make_flow(flow_id, endpoints, gbps=1, **rules):
    return Flow(flow_id, *endpoints, [gbps], **rules)


def parse_route(text, topology=WHEEL):
    """Return the route for text such as "abc cd1", in which a final digit is the wavelength."""
    return tuple(
        make_lightpath(topology, word.rstrip("0123"), int(word[-1]) if word[-1].isdigit() else 0)
        for word in text.split()
    )


def verify_routes(*entries, topology=WHEEL, rules=None, shared_risks=None):
    """Verify entries of a flow, its route and optionally its backup, as one plan and one flow at a time."""
    flows = [entry[0] for entry in entries]
    routes = {entry[0].id: parse_route(entry[1], topology) for entry in entries}
    backups = {entry[0].id: parse_route(entry[2], topology) for entry in entries if len(entry) > 2}
    plan = Plan.from_routes(routes.items(), backups.items(), one_way=False, shared_risks=shared_risks)
    plan = replace(plan, unprotected=dict.fromkeys(shared_risks or (), "no disjoint backup"))
    problem = Problem(topology, Flows.from_flows(flows), rules or Rules())
    verifier = Verifier(problem)

    def add_flows():
        for flow in flows:
            risks = (shared_risks or {}).get(flow.id, ())
            verifier.add(flow, routes[flow.id], backups.get(flow.id, ()), shared_risks=risks)

    try:
        measures = verify_plan_validity(problem, plan)
    except VerificationError:
        with pytest.raises(VerificationError):
            add_flows()
        raise
    for _ in range(2):  # a release must undo everything
        add_flows()
        for flow in flows:
            verifier.release(flow.id)
        assert not verifier.active_lightpaths
    return measures


def set_roles(node_id, **roles):
    nodes = (node._replace(**roles) if node.id == node_id else node for node in WHEEL.nodes)
    return replace(WHEEL, nodes=tuple(nodes))


@pytest.mark.parametrize(
    ("roles", "valid", "invalid", "message"),
    [
        ({"router": False}, "abc", "ab bc", 'ends at "b", which has no router'),
        ({"roadm": False}, "ab bc", "abc", 'bypasses "b", which has no ROADM'),
        ({"add_drop_banks": 1}, "ab bc1", "ab bc", '2 lightpaths end at "b" on slot 0, exceeding'),
    ],
)
def test_site_roles(roles, valid, invalid, message):
    topology = set_roles("b", **roles)
    verify_routes((make_flow("x", "ac"), valid), topology=topology)
    with pytest.raises(VerificationError, match=message):
        verify_routes((make_flow("x", "ac"), invalid), topology=topology)


def test_signal_quality_is_checked_from_the_stored_figures():
    # Each link adds a noise-to-signal ratio of 1%, which gives 20 dB on one link and 16.97 dB on two.
    figures = {
        link.id: LinkFigures(
            source=link.source, target=link.target, length_km=20, noise={"m": math.log(1.01)}
        )
        for link in WHEEL.links
    }
    modes = {"m": ModeFigures(required_osnr_db=16, baud_gbd=12.5)}
    topology = replace(WHEEL, physical_layer=PhysicalLayer(margin_db=2, links=figures, modes=modes))
    rules = Rules(modes=[Mode(name="m", gbps=10)], equipment="library.json")

    def set_up(path, rules):
        verifier = Verifier(Problem.without_flows(topology, 1, rules))
        verifier.set_up_lightpath(make_lightpath(topology, path)._replace(mode="m"))

    set_up("ab", rules)
    set_up("abc", rules.model_copy(update={"margin_db": 0.9}))
    with pytest.raises(VerificationError, match=r'lacks 1\.03 dB of GSNR in mode "m"'):
        set_up("abc", rules)


@pytest.mark.parametrize("working", ["ab bc", "abc"])
def test_site_protection_rejects_a_shared_site(working):
    flow = make_flow("x", "ac", protected=True)
    topology = make_network("ab bc ad db be ec", wavelengths=2)
    entry = (flow, working, "adbec")
    verify_routes(entry, topology=topology)
    with pytest.raises(VerificationError, match='its route and its backup share the site "b"'):
        verify_routes(entry, topology=topology, rules=NODES)
    verify_routes(entry, topology=topology, rules=NODES, shared_risks={"x": (Risk("node", "b"),)})
    risks = (Risk("node", "a"), Risk("node", "b"))
    with pytest.raises(VerificationError, match='shared_risks lists the site "a"'):
        verify_routes(entry, topology=topology, rules=NODES, shared_risks={"x": risks})


def test_backups_cannot_share_capacity_if_one_site_failure_needs_both():
    entries = [
        (make_flow("x", "ac", 6, protected=True), "ahc", "ab bc"),
        (make_flow("y", "bd", 6, protected=True), "bhd", "bc cd"),
    ]
    verify_routes(*entries)
    with pytest.raises(VerificationError, match='carries 12 Gbps in period 1 when the site "h" fails'):
        verify_routes(*entries, rules=NODES)


def test_a_failure_releases_the_capacity_of_the_flows_that_it_interrupts():
    protected = (make_flow("x", "ac", 6, protected=True), "ahc", "ab bc")
    verify_routes(protected, (make_flow("y", "cb", 6), "cha1 ab"), rules=NODES)
    with pytest.raises(VerificationError, match='when the link "6" is cut'):
        verify_routes(protected, (make_flow("y", "hb", 6), "ha1 ab"), rules=NODES)


def test_a_one_plus_one_backup_shares_its_capacity_with_nothing():
    def list_entries(protection):
        return [
            (make_flow("x", "ab", 6, protection=protection), "ab", "ah hb"),
            (make_flow("y", "ad", 6, protection="shared"), "ad", "ah hd"),
        ]

    verify_routes(*list_entries("shared"))
    with pytest.raises(VerificationError, match="carries 12 Gbps"):
        verify_routes(*list_entries("1+1"))
    assert verify_routes(list_entries("1+1")[0]).load_gbps.tolist() == [[6], [6], [6]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_dedicated_flow_shares_only_with_its_reverse(order):
    circuit = (make_flow("x", "ab", dedicated=True), "ab")
    verify_routes(*[circuit, (make_flow("r", "ba", dedicated=True), "ab")][::order])
    verify_routes(*[circuit, (make_flow("x#2", "ab", dedicated=True, part_of="x"), "ab")][::order])
    for other in (
        (make_flow("y", "ab"), "ab"),
        (make_flow("y", "ca"), "cb ba"),
        (make_flow("y", "hb", protected=True), "hb", "ha ab"),
    ):
        with pytest.raises(VerificationError, match=r'flow "y" shares .* with flow "x", which is dedicated'):
            verify_routes(*[circuit, other][::order])


def test_a_disjoint_group_shares_no_link_or_srlg():
    def list_entries(route):
        return [
            (make_flow("x", "ac", disjoint_group="g"), "abc"),
            (make_flow("x/back", "ca", disjoint_group="g"), "abc"),
            (make_flow("z", "ac", disjoint_group="other"), "abc"),
            (make_flow("y", "ac", disjoint_group="g"), route),
        ]

    verify_routes(*list_entries("adc"))
    with pytest.raises(VerificationError, match='"x" and "y" of disjoint_group "g" share the link "1"'):
        verify_routes(*list_entries("ahbc1"))
    with pytest.raises(VerificationError, match='share the risk group "duct"'):
        verify_routes(*list_entries("adc"), topology=add_risk_groups(WHEEL, duct="03"))


@pytest.mark.parametrize(
    ("name", "crossed"), [("b", 'site "b"'), ("b - c", 'link "1"'), ("duct", 'link "0"')]
)
def test_avoid_applies_to_both_routes(name, crossed):
    topology = add_risk_groups(WHEEL, duct="0")
    flow = make_flow("x", "ac", protected=True, avoid=[name])
    verify_routes((flow, "adc", "ahc"), topology=topology)
    with pytest.raises(VerificationError, match=f"its route crosses the {crossed}, which it must avoid"):
        verify_routes((flow, "abc", "ahc"), topology=topology)
    with pytest.raises(VerificationError, match=f"its backup crosses the {crossed}"):
        verify_routes((flow, "ahc", "ab bc"), topology=topology)


def test_a_dual_homed_backup_survives_the_loss_of_the_primary_site():
    flow = make_flow("x", "ab", 6, backup_target="c")
    verify_routes((flow, "ab", "adc"))
    with pytest.raises(VerificationError, match='the backup of flow "x": route ends at "b", not at "c"'):
        verify_routes((flow, "ab", "ahb"))
    with pytest.raises(VerificationError, match='share the site "b"'):
        verify_routes((flow, "ab", "ahbc"))
    other = (make_flow("y", "hb", 6, backup_target="c"), "hb", "hd dc")
    with pytest.raises(VerificationError, match='carries 12 Gbps in period 1 when the site "b" fails'):
        verify_routes((flow, "ab", "ad dc"), other)


def test_a_switched_dual_homed_flow_runs_to_its_backup_site():
    flow = make_flow("x", "ab", backup_target="c")
    verifier = Verifier(Problem.without_flows(WHEEL, 1))
    verifier.add(flow, parse_route("adc"), parse_route("ab"), switched=True)
    verifier.release("x")
    with pytest.raises(VerificationError, match='route ends at "c", not at "b"'):
        verifier.add(flow, parse_route("adc"), parse_route("ab"))


def make_step(existing, lightpaths, chains, flows, modes=PARTS, **problem_fields):
    """Verify the step from the plan `existing` to a plan whose lightpaths are pairs of text and a mode."""
    problem = Problem(WHEEL, Flows.from_flows(flows), Rules(modes=modes), existing, **problem_fields)
    listed = tuple(parse_route(text)[0]._replace(mode=mode) for text, mode in lightpaths)
    return verify_plan_validity(problem, Plan(listed, chains).inherit_ids(problem.existing))


def make_existing(*lightpaths, **chains):
    return Plan(tuple(parse_route(text)[0]._replace(mode=mode) for text, mode in lightpaths), chains)


def test_an_installed_transceiver_changes_mode_only_within_its_part():
    existing = make_existing(("ab", "slow"), x=(0,))
    flows = [make_flow("x", "ab", 15)]
    measures = make_step(existing, [("ab2", "fast")], {"x": (0,)}, flows)
    assert (measures.cost, measures.lightpaths[0].is_new) == (0, False)
    with pytest.raises(VerificationError, match='cannot change to mode "other"'):
        make_step(existing, [("ab", "other")], {"x": (0,)}, flows)
    with pytest.raises(VerificationError, match="is not in the plan"):
        make_step(existing, [("ahb", "fast")], {"x": (0,)}, flows)


def test_a_mode_that_is_not_orderable_may_stay_but_is_not_bought():
    modes = [Mode(name="old", gbps=10, cost=5, orderable=False), PARTS[2]]
    existing = make_existing(("ab", "old"))
    flows = [make_flow("x", "ab")]
    assert make_step(existing, [("ab", "old")], {"x": (0,)}, flows, modes).cost == 0
    with pytest.raises(VerificationError, match='lightpath 1 needs a new transceiver at "a", but mode "old"'):
        make_step(existing, [("ab", "old"), ("ab1", "old")], {"x": (1,)}, flows, modes)
    verifier = Verifier(Problem.without_flows(WHEEL, 1, Rules(modes=modes)))
    with pytest.raises(VerificationError, match='mode "old" is not orderable'):
        verifier.add(flows[0], existing.lightpaths)


def test_retired_equipment_is_gone_and_its_transceivers_are_reused():
    existing = make_existing(("ab", "slow"), x=(0,))
    flows = [make_flow("x", "ab")]
    transition = Transition(retire_link="a - b", max_reroutes=0)
    measures = make_step(
        existing, [("ah", "slow"), ("hb", "other")], {"x": (0, 1)}, flows, transition=transition
    )
    assert [row.bought_at for row in measures.lightpaths] == [("h",), ("h", "b")]
    assert measures.cost == 5 + 2 * 7
    with pytest.raises(VerificationError, match='no link "0" joins'):
        make_step(existing, [("ab", "slow")], {"x": (0,)}, flows, transition=transition)
    existing = make_existing(("ab", "other"), x=(0,))
    with pytest.raises(VerificationError, match='the catalogue has no mode "other"'):
        make_step(existing, [("ab", "other")], {"x": (0,)}, flows, transition=Transition(retire_mode="other"))


def test_the_reroute_limit_counts_only_flows_that_could_stay():
    lightpaths = [("ab", "slow"), ("ahb", "other")]
    existing = make_existing(*lightpaths, x=(0,), y=(0,), z=(0,))
    flows = [make_flow("x", "ab", 3), make_flow("y", "ab", 9), make_flow("z", "ab", 4)]

    def verify_step(max_reroutes, **chains):
        make_step(existing, lightpaths, chains, flows, transition=Transition(max_reroutes=max_reroutes))

    verify_step(0, x=(0,), y=(1,), z=(0,))
    verify_step(1, x=(0,), y=(1,), z=(1,))
    with pytest.raises(
        VerificationError, match='reroutes 2 flows by choice, exceeding max_reroutes=1: "x", "z"'
    ):
        verify_step(1, x=(1,), y=(0,), z=(1,))


def test_only_an_empty_lightpath_can_be_torn_down():
    [lightpath] = parse_route("ab")
    verifier = Verifier(Problem.without_flows(WHEEL, 1))
    verifier.set_up_lightpath(lightpath)
    verifier.add(make_flow("x", "ab"), (lightpath,))
    with pytest.raises(VerificationError, match="still part of 1 route"):
        verifier.tear_down_lightpath(lightpath)
    verifier.release("x")
    verifier.tear_down_lightpath(lightpath)
    with pytest.raises(VerificationError, match="is not set up"):
        verifier.tear_down_lightpath(lightpath)
