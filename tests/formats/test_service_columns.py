"""Reading and saving service rules, site roles, link losses and the parts of modes."""

import pytest

import slicewave as sw
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ServiceRules, resolve_service_rules

HEADER = "id,source,target,gbps"
LINKS = "source,target,km,srlg\nA,B,50,north duct\nB,C,50,\nC,D,50,North Duct\nD,A,50,\n"
NODES = "id,label,tags,country\nA,Aa,access,DE\nB,Bad Ems,access,CH\nC,C-West,core,DE\nD,Dd,access,DE\n"


def read_rules(write_file, header, *cells):
    rows = "".join(f"f{index},A,C,10,{cell}\n" for index, cell in enumerate(cells))
    return list(sw.read_flows(write_file("flows.csv", f"{HEADER},{header}\n{rows}")))


@pytest.fixture
def topology(write_file):
    return sw.read_topology(write_file("links.csv", LINKS), nodes=write_file("nodes.csv", NODES))


@pytest.mark.parametrize("header", ["protection", "Protected", "Protection type"])
def test_protection_kinds(write_file, header):
    flows = read_rules(write_file, header, "1+1", "1 + 1", "Shared", "YES", "none", "", "1+0")
    assert [flow.protection for flow in flows] == ["1+1", "1+1", "shared", "shared", None, None, None]


def test_a_flag_and_a_kind_of_protection_combine(write_file):
    flows = read_rules(write_file, "protected,protection", "yes,1+1", "yes,", ",shared", "no,")
    assert [flow.protection for flow in flows] == ["1+1", "shared", "shared", None]


@pytest.mark.parametrize(
    ("header", "cell", "message"),
    [
        ("protection", "gold", 'row 2.*"gold" is not a valid protection'),
        ("protected,protection", "no,1+1", "row 2.*disagree about the flow's protection"),
        ("protection,backup_source", "no,B", "row 2: the flow is not protected, but has a backup_source"),
        ("dedicated", "maybe", 'row 2.*"maybe" is not a valid flag'),
        ("Avoid sites", "B", "--column 'Avoid sites=avoid'"),
    ],
)
def test_invalid_rules_name_the_cell(write_file, header, cell, message):
    with pytest.raises(sw.InputError, match=message):
        read_rules(write_file, header, cell)


def test_cells_as_people_type_them(write_file):
    flows = read_rules(
        write_file,
        "Avoid,Disjoint Group,Backup target,Dedicated",
        "B; D,Ring 1,NA,Y",
        "\"['B', 'D']\",ring1,-,",
        "n/a,none,,no",
    )
    assert [flow.service_rules for flow in flows] == [
        ServiceRules(avoid=("B", "D"), disjoint_group="Ring 1", backup_target="NA", dedicated=True),
        ServiceRules(avoid=("B", "D"), disjoint_group="Ring 1"),
        NO_SERVICE_RULES,
    ]
    assert [flow.protected for flow in flows] == [True, False, False]


def test_saved_rules_are_read_back_unchanged(tmp_path):
    flows = sw.Flows.from_flows(
        [
            sw.Flow("a", "A", "C", [1], protection="1+1", avoid=["x|y", "Washington, DC"], part_of="s"),
            sw.Flow("b", "A", "C", [2], dedicated=True, backup_source="=B", disjoint_group="7", avoid="[1]"),
            sw.Flow("c", "A", "C", [3]),
        ]
    )
    sw.write_flows(flows, tmp_path / "flows.csv")
    assert list(sw.read_flows(tmp_path / "flows.csv")) == list(flows)


def test_rules_survive_mirroring_scaling_splitting_and_joining(write_file, topology):
    monday = write_file("mon.csv", f"{HEADER},backup_source,disjoint_group\nx,A,C,100,D,g\n")
    tuesday = write_file("tue.csv", f"{HEADER},avoid,protection\nx,A,C,50,A - B,1+1\n")
    problem = sw.grooming_problem(
        topology, [monday, tuesday], both_ways=True, scale=2, wavelengths=8, wavelength_gbps=100
    )
    rules = ServiceRules(one_plus_one=True, disjoint_group="g", avoid=("A - B",), part_of="x")
    assert {flow.id: flow.service_rules for flow in problem} == {
        "x#1": rules._replace(backup_source="D"),
        "x#2": rules._replace(backup_source="D"),
        "x/back#1": rules._replace(backup_target="D"),
        "x/back#2": rules._replace(backup_target="D"),
    }


def test_days_that_contradict_each_other_are_rejected(write_file, topology):
    days = [write_file(f"{group}.csv", f"{HEADER},disjoint_group\nx,A,C,1,{group}\n") for group in "gh"]
    with pytest.raises(sw.InputError, match=r'h\.csv, row 2: disjoint_group is "h", but an earlier file'):
        sw.grooming_problem(topology, days, wavelengths=8, wavelength_gbps=100)


@pytest.mark.parametrize(
    ("name", "nodes", "links"),
    [
        ("B", {1}, set()),
        ("bad ems", {1}, set()),
        ("B, Dd", {1, 3}, set()),
        ("B D", {1, 3}, set()),
        ("access", {1, 3}, set()),  # the source has the tag too, and is exempt
        ("country=CH", {1}, set()),
        ("NORTH DUCT", set(), {0, 2}),
        ("3", set(), {3}),
        ("link:3", set(), {3}),
        ("C-West-Bad Ems", set(), {1}),
    ],
)
def test_names_in_avoid(topology, name, nodes, links):
    assert resolve_service_rules(topology, ServiceRules(avoid=(name,)), 0, 2) == (nodes, links, 0, 2)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (ServiceRules(avoid=("Bad Emz",)), 'avoid: .* "Bad Emz"; did you mean "Bad Ems"'),
        (ServiceRules(avoid=("Aa",)), 'avoid names "Aa", which is the flow\'s source'),
        (ServiceRules(avoid=("B",), backup_target="B"), "which is the flow's backup_target"),
        (ServiceRules(backup_source="C"), 'backup_source is "C", which is also the flow\'s target'),
        (ServiceRules(backup_source="B", backup_target="B"), "also the flow's backup_source"),
        (ServiceRules(backup_source="Q"), 'backup_source: node "Q" is not in the topology'),
    ],
)
def test_unknown_names_and_contradictions(topology, rules, message):
    with pytest.raises(sw.InputError, match=message):
        resolve_service_rules(topology, rules, 0, 2)


def test_a_name_of_two_kinds_needs_a_prefix(write_file):
    topology = sw.read_topology(write_file("links.csv", "source,target\n0,1\n1,2\n2,0\n"))
    with pytest.raises(sw.InputError, match='write "node:1" or "link:1"'):
        resolve_service_rules(topology, ServiceRules(avoid=("1",)), 0, 2)
    assert resolve_service_rules(topology, ServiceRules(avoid=("node:1",)), 0, 2).avoided_nodes == {1}


def test_site_roles_and_losses_are_read_and_saved(write_file, tmp_path):
    links = "source;target;km;Loss (dB);Attenuation (dB/km);Fiber type\nA;B;80;17,5;;SSMF\nB;C;60;;0,22;-\n"
    nodes = "id,Router,ROADM,Add/drop banks\nA,yes,,2\nB,No,TRUE,\nC,,0,-\n"
    topology = sw.read_topology(write_file("links.csv", links), nodes=write_file("nodes.csv", nodes))
    roles = [node.get_site_roles() for node in topology.nodes]
    assert roles == [{"add_drop_banks": 2}, {"router": False}, {"roadm": False}]
    losses = [(link.loss_db, link.loss_db_per_km, link.fibre_type) for link in topology.links]
    assert losses == [(17.5, None, "SSMF"), (None, 0.22, None)]
    sw.write_topology(topology, tmp_path / "saved.json")
    assert sw.read_topology(tmp_path / "saved.json") == topology
    assert sw.read_topology(topology.to_networkx()).nodes == topology.nodes


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [("loss_db_km", "0.2", (None, 0.2)), ("loss", "0.2 dB/km", (None, 0.2)), ("loss", "1%", (None, None))],
)
def test_the_unit_decides_which_loss_a_column_gives(write_file, header, cell, expected):
    [link] = sw.read_topology(write_file("links.csv", f"source,target,{header}\nA,B,{cell}\n")).links
    assert (link.loss_db, link.loss_db_per_km) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("x", ""), "says yes in some rows and is empty in the rest"),
        (("mx480", "no"), "--ignore-column router"),
    ],
)
def test_an_unclear_role_is_rejected(write_file, cells, message):
    nodes = write_file("nodes.csv", "id,router\nA,{}\nB,{}\n".format(*cells))
    with pytest.raises(sw.InputError, match=message):
        sw.read_topology(write_file("links.csv", "source,target\nA,B\n"), nodes=nodes)


def test_parts_and_orderable_modes(write_file):
    table = "name,gbps,cost,Part,Orderable\nold,100,5,,No\nslow,100,9,ZR+,\nfast,400,{},ZR+,yes\n"
    modes = sw.read_modes(write_file("modes.csv", table.format(9)))
    assert [(mode.part_name, mode.orderable) for mode in modes] == [("old", False), *[("ZR+", True)] * 2]
    with pytest.raises(
        sw.InputError, match='"slow" and "fast" are the same part "ZR\\+", but differ in cost'
    ):
        sw.read_modes(write_file("modes.csv", table.format(12)))
