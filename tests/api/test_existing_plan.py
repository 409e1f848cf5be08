import re
import shutil

import pytest

import slicewave as sw
from tests.grooming.factories import make_flows

MODES = (sw.Mode(name="short", gbps=100, reach_km=120, cost=1),)
FLOWS = make_flows(("ab", 100))
RING = ["a,b,100,", "a,c,50,", "c,b,60,"]


@pytest.fixture
def write_links(tmp_path):
    def write_link_table(rows, name="links.csv"):
        header = "source,target,length_km,srlg" + ",id" * (rows[0].count(",") == 4)
        (tmp_path / name).write_text("\n".join([header, *rows]) + "\n")
        return tmp_path / name

    return write_link_table


@pytest.fixture
def save_plan(tmp_path, write_links):
    """Return a function that saves a plan with one lightpath on the first of the links in `rows`."""

    def save_one_lightpath(rows):
        topology = sw.read_topology(write_links(rows, "earlier.csv"))
        lightpath = sw.Lightpath(0, ("a", "b"), (topology.links[0].id,), "short")
        existing = sw.Plan((lightpath,), {"0": (0,)})
        sw.groom(topology, FLOWS, existing=existing, modes=MODES, wavelengths=4, out=tmp_path / "plan")
        return tmp_path / "plan"

    return save_one_lightpath


def find_lightpath_link_index(links_path, existing):
    problem = sw.grooming_problem(links_path, FLOWS, existing=existing, modes=MODES, wavelengths=4)
    return problem.topology.link_index[problem.existing.lightpaths[0].links[0]]


@pytest.mark.parametrize("name", ["", "lightpaths.csv"])
@pytest.mark.parametrize(
    ("earlier_rows", "rows", "expected_row"),
    [
        (["a,b,100,north", "a,b,100,south"], ["a,b,100,south", "a,b,100,north"], 1),
        (["a,b,100,north", "a,b,100,south"], ["a,b,101,south", "a,b,99,north"], 1),
        (["a,b,100,", "a,b,110,"], ["a,b,110,south", "a,b,100,north"], 1),
        (["a,b,100,", "a,b,110,"], ["a,b,110,", "a,b,99,"], 1),
        (["a,b,100,", "a,b,100,"], ["a,b,100,"], 0),
        (["a,b,100,north"], ["a,b,100,south", "a,b,99,north"], 1),
        (["a,b,100,", "b,c,100,"], ["b,c,100,", "b,a,90,duct"], 1),
        (["a,b,100,north,x", "a,b,100,south,y"], ["a,b,100,north,y", "a,b,100,south,x"], 1),
        (["a,b,100,north", "a,b,100,south"], ["a,b,100,south,1", "a,b,100,north,2"], 1),
    ],
)
def test_existing_lightpath_keeps_its_link_after_reordering(
    save_plan, write_links, name, earlier_rows, rows, expected_row
):
    assert find_lightpath_link_index(write_links(rows), save_plan(earlier_rows) / name) == expected_row


@pytest.mark.parametrize(
    ("earlier_rows", "rows"),
    [
        (["a,b,100,", "a,b,100,"], ["a,b,100,south", "a,b,100,north"]),
        (["a,b,100,", "a,b,100,"], ["a,b,100,", "a,b,99,"]),
        (["a,b,100,", "a,b,104,"], ["a,b,101,", "a,b,103,"]),
    ],
)
def test_ambiguous_link_is_rejected_unless_ids_are_explicit(save_plan, write_links, earlier_rows, rows):
    plan_directory = save_plan(earlier_rows)
    with pytest.raises(sw.InputError, match=r'give the links an id column .* id "0" .* and id "1"'):
        find_lightpath_link_index(write_links(rows), plan_directory)
    assert find_lightpath_link_index(write_links([f"{rows[0]},1", f"{rows[1]},0"]), plan_directory) == 1


@pytest.mark.parametrize(
    ("earlier_rows", "rows"),
    [
        (["a,b,100,north", "a,b,100,south"], ["a,b,100,south"]),
        (["a,b,100,,x", "a,b,100,,y"], ["a,b,100,,y"]),
    ],
)
def test_lightpath_of_deleted_link_is_not_moved_to_parallel_link(save_plan, write_links, earlier_rows, rows):
    with pytest.raises(sw.InputError, match=r"link a - b with id .* is not in the topology; restore it"):
        find_lightpath_link_index(write_links(rows), save_plan(earlier_rows))


def test_copied_table_needs_its_topology_to_identify_parallel_links(save_plan, write_links, tmp_path):
    plan_directory = save_plan(["a,b,100,north", "a,b,100,south"])
    links_path = write_links(["a,b,100,south", "a,b,100,north"])
    table_path = shutil.copy(plan_directory / "lightpaths.csv", tmp_path)
    with pytest.raises(sw.InputError, match=r"put the topology\.json of the same plan beside this table"):
        find_lightpath_link_index(links_path, table_path)
    shutil.copy(plan_directory / "topology.json", tmp_path)
    assert find_lightpath_link_index(links_path, table_path) == 1


def test_choice_of_parallel_link_is_independent_of_row_order(write_links):
    rows = ["a,b,100,north", "a,b,100,south"]
    chosen_srlgs = []
    for ordered_rows in rows, rows[::-1]:
        result = sw.groom(write_links(ordered_rows), FLOWS, modes=MODES, wavelengths=4)
        chosen_srlgs.append(result.topology.links[int(result.lightpaths[0].links[0])].srlg)
    assert chosen_srlgs[0] == chosen_srlgs[1]


@pytest.fixture
def protected_plan(tmp_path, write_links):
    options = {"modes": MODES, "wavelengths": 4, "protect": True, "both_ways": True}
    sw.groom(write_links(RING, "earlier.csv"), FLOWS, out=tmp_path / "plan", **options)
    return tmp_path / "plan"


@pytest.mark.parametrize("length_km", [99, 101])
def test_corrected_length_keeps_routes_and_backups(protected_plan, write_links, length_km):
    result = sw.groom(write_links([f"a,b,{length_km},", *RING[1:]]), FLOWS, existing=protected_plan)
    assert result.changes == {"0": "kept", "0/back": "kept"}
    assert set(result.plan.backups) == {"0", "0/back"}
    assert any(f"a - b: 100 to {length_km} km" in note for note in result.notes)


def test_length_beyond_reach_of_existing_lightpath_is_rejected(protected_plan, write_links):
    with pytest.raises(sw.InputError, match="is 121 km, beyond the reach of 120 km"):
        sw.groom(write_links(["a,b,121,", *RING[1:]]), FLOWS, existing=protected_plan)


def test_link_without_length_inherits_length_from_existing_plan(tmp_path):
    (tmp_path / "links.csv").write_text("source,target\na,b\n")
    earlier = sw.groom(tmp_path / "links.csv", FLOWS, modes=MODES, wavelengths=4, length_km=80)
    assert sw.groom(tmp_path / "links.csv", FLOWS, existing=earlier).topology.links[0].length_km == 80


def test_table_of_a_protected_plan_does_not_drop_protection_silently(protected_plan, write_links):
    options = {"existing": protected_plan / "lightpaths.csv", "modes": MODES, "wavelengths": 4}
    with pytest.raises(sw.InputError, match=r"give --from the plan's directory, .* or else --protect"):
        sw.groom(write_links(RING), FLOWS, **options)
    result = sw.groom(write_links(RING), FLOWS, protect=True, **options)
    assert (set(result.plan.backups), result.cost) == ({"0"}, 0)
    assert any("gives only the lightpaths" in note for note in result.notes)


def test_protected_flow_without_backup_remains_protected(write_links, tmp_path):
    (tmp_path / "flows.csv").write_text("id,source,target,gbps,protected\n0,a,b,100,yes\n")
    earlier = sw.groom(write_links(RING[:1]), tmp_path / "flows.csv", modes=MODES, wavelengths=4)
    assert set(sw.groom(write_links(RING), FLOWS, existing=earlier).plan.backups) == {"0"}


@pytest.mark.parametrize(
    ("change", "remedy", "correction"),
    [
        ({"one_way": True}, "give --duplex", {"one_way": False}),
        ({"grid": "fixed:100:193.1"}, "give --grid fixed:50:193.1", {"grid": "fixed:50:193.1"}),
        ({"wavelength_gbps": 400}, "give --wavelength-gbps 100", {"wavelength_gbps": 100}),
    ],
)
def test_following_a_remedy_keeps_routes_and_backups(write_links, change, remedy, correction):
    links_path = write_links(RING)
    earlier = sw.groom(
        links_path, FLOWS, wavelengths=4, wavelength_gbps=100, grid="fixed:50:193.1", protect=True
    )
    with pytest.raises(sw.InputError, match=re.escape(remedy)):
        sw.groom(links_path, FLOWS, existing=earlier, **change)
    assert sw.groom(links_path, FLOWS, existing=earlier, **correction).plan == earlier.plan


def test_lightpath_table_keeps_its_ids(write_links, tmp_path):
    table_path = tmp_path / "lit.csv"
    table_path.write_text("lightpath,path,wavelength,mode\n9,a > b,0,short\n4,a > c,1,short\n")
    plan = sw.groom(write_links(RING), FLOWS, existing=table_path, modes=MODES, wavelengths=4).plan
    paths = [lightpath.path for lightpath in plan.lightpaths]
    assert dict(zip(plan.lightpath_ids, paths, strict=True)) == {4: ("a", "c"), 9: ("a", "b")}
