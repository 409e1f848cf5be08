"""`place --offline` and `--max-moves` on lightpaths."""

import shutil
from dataclasses import replace
from random import Random

import pytest

import slicewave as sw
from tests.placement.factories import make_request


def make_line(wavelengths=1, transceivers=None, cpu=10):
    """Return the line A - B - C, with lightpaths of 100 Gbps."""
    nodes = tuple(sw.Node(id, {"cpu": cpu}, transceivers=transceivers) for id in "ABC")
    links = (sw.Link("ab", "A", "B", length_km=10), sw.Link("bc", "B", "C", length_km=10))
    return sw.Topology(nodes, links, wavelengths=wavelengths, wavelength_gbps=100)


def make_link_request(id, source_hosts, target_hosts, gbps, cpu=1):
    hosts = {"a": tuple(source_hosts), "b": tuple(target_hosts)}
    return make_request(id, {"a": cpu, "b": cpu}, [("a", "b", gbps)], hosts)


@pytest.mark.parametrize(
    ("topology", "expected_upgrades"),
    [
        (make_line(wavelengths=1), {("link", "ab", "wavelengths", 1, 2)}),
        (make_line(4, transceivers=1), {("node", id, "transceivers", 1, 2) for id in "AB"}),
        (make_line(4, cpu=2), {("node", id, "cpu", 2, 3) for id in "AB"}),
    ],
)
def test_advice_names_the_short_capacity_and_works(topology, expected_upgrades, tmp_path):
    requests = [make_link_request(id, "A", "B", gbps) for id, gbps in enumerate([30, 60, 40])]
    run = sw.place(topology, requests, offline=True, out=tmp_path)
    assert (run.revenue, run.bound) == (104, 104)
    assert set(run.upgrades) == expected_upgrades
    rerun = sw.place(tmp_path / "upgraded-substrate.json", tmp_path / "requests.jsonl", offline=True)
    assert rerun.accepted == 3


def test_saved_plan_is_verified_and_extended(tmp_path):
    topology = make_line(wavelengths=2)
    requests = [make_link_request(0, "A", "C", 60), make_link_request(1, "A", "C", 30)]
    sw.place(topology, requests, offline=True, out=tmp_path)
    plan = sw.read_grooming(tmp_path / "plan")
    assert [lightpath.path for lightpath in plan.plan.lightpaths] == [("A", "B", "C")]
    assert sw.verify(tmp_path / "plan").holds
    assert (tmp_path / "plan" / "bill-of-materials.csv").is_file()
    assert sw.groom(topology, plan.flows, existing=tmp_path / "plan").plan.lightpaths == plan.plan.lightpaths

    more_requests = [make_link_request(id, "A", "C", 70) for id in range(2)]
    second = sw.place(topology, more_requests, offline=True, existing=tmp_path / "plan")
    assert second.accepted == 1
    assert {upgrade[1:] for upgrade in second.upgrades} == {(id, "wavelengths", 2, 3) for id in ("ab", "bc")}


def save_offline_run(directory, gbps=60, **options):
    requests = [make_link_request(0, "A", "C", gbps)]
    return sw.place(make_line(), requests, offline=True, out=directory, **options)


def save_online_run(directory, **options):
    return sw.place(make_line(), [make_link_request(0, "A", "B", 10)], out=directory, force=True, **options)


def save_grooming(directory):
    flows = sw.Flows.from_flows([sw.Flow("own", "A", "B", [5])])
    return sw.groom(make_line(), flows, "min-lp", bound="none", out=directory, force=True)


@pytest.mark.parametrize("save_other_result", [save_online_run, save_grooming])
@pytest.mark.parametrize("user_file_names", [[], ["notes.txt"]])
def test_force_deletes_the_plan_and_keeps_user_files(save_other_result, user_file_names, tmp_path):
    save_offline_run(tmp_path)
    shutil.copytree(tmp_path / "plan", tmp_path / "copy")
    for name in user_file_names:
        (tmp_path / "plan" / name).write_text("user file")
    save_other_result(tmp_path)
    assert (tmp_path / "plan").exists() == bool(user_file_names)
    assert [path.name for path in tmp_path.glob("plan/*")] == user_file_names
    assert sw.verify(tmp_path).holds
    assert sw.verify(tmp_path / "copy").holds


def test_force_replaces_the_plan_with_the_next_one(tmp_path):
    save_offline_run(tmp_path)
    sw.verify(tmp_path, cuts=True)
    sw.verify(tmp_path / "plan", cuts=True)
    save_offline_run(tmp_path, gbps=25, force=True)
    assert sw.verify(tmp_path).holds
    assert {flow.gbps[0] for flow in sw.verify(tmp_path / "plan").result.flows} == {25}


def test_force_keeps_another_result_in_the_plan_directory(tmp_path):
    save_offline_run(tmp_path)
    save_grooming(tmp_path / "plan")
    with pytest.raises(sw.InputError, match="holds the result of another run"):
        save_offline_run(tmp_path, force=True)
    save_online_run(tmp_path)
    assert list(sw.verify(tmp_path / "plan").result.flows.ids) == ["own"]


def test_force_keeps_a_plan_that_is_an_input(tmp_path):
    save_offline_run(tmp_path)
    with pytest.raises(sw.InputError, match="is an input"):
        save_online_run(tmp_path, existing=tmp_path / "plan")
    assert sw.verify(tmp_path / "plan").holds


@pytest.mark.parametrize("seed", range(3))
def test_bound_holds_with_backups_periods_and_asymmetric_rates(seed):
    random = Random(seed)
    nodes = tuple(sw.Node(id, {"cpu": 9}, transceivers=2) for id in "ABCD")
    links = tuple(sw.Link(ends, *ends, length_km=10) for ends in ("AB", "BC", "CD", "DA"))
    topology = sw.Topology(nodes, links, wavelengths=2, wavelength_gbps=100)
    requests = []
    for id in range(7):
        rates = [(random.randint(0, 70), random.randint(0, 70)) for _ in range(2)]
        link = ("a", "b", rates[0], None, random.random() < 0.4, rates[1])
        requests.append(make_request(id, {"a": 2, "b": 1}, [link], {"a": (random.choice("ABCD"),)}))
    run = sw.place(topology, requests, offline=True, effort=0.1)
    assert sw.place(topology, requests).revenue <= run.revenue <= run.bound
    assert sw.place(run.upgraded_topology, requests, offline=True, effort=0.01).accepted == len(requests)


@pytest.mark.parametrize(
    ("topology", "flow_solver"),
    [(make_line(), None), (make_line(), "min-lp"), (make_line(4, transceivers=1), None)],
)
def test_migration_frees_spectrum_and_transceivers(topology, flow_solver):
    # The price keeps the first slice off C, so it takes the only lightpath that the second one can use.
    first, middle, last = topology.nodes
    topology = replace(topology, nodes=(first, middle._replace(transceivers=None), last._replace(price=50)))
    requests = [make_link_request("flexible", "B", "AC", 60), make_link_request("pinned", "A", "B", 60)]
    assert sw.place(topology, requests, flow_solver=flow_solver).accepted == 1
    run = sw.place(topology, requests, flow_solver=flow_solver, max_moves=1)
    assert run.accepted == 2
    assert run.decisions[1]["moved"][0]["hosts"] == {"a": "B", "b": "C"}
