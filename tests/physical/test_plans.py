"""Plans and runs with `equipment`, checked by GNPy's own propagation of the input files."""

import csv
import json
from dataclasses import replace
from itertools import combinations

import pytest

import slicewave as sw
from slicewave.api import physical
from slicewave.physical import library as library_module
from tests.grooming.factories import make_flows
from tests.physical.networks import GRID, MODES, GnpyOracle, make_fibre, write_library, write_network

# 400G crosses a - b or b - c, but not both. No mode crosses d - e, whose one span has a loss of 45 dB.
SECTIONS = {"ab": [80] * 5, "bc": [80] * 5, "cd": [60], "ad": [1_500], "de": [make_fibre(100, 0.45)]}
OPTIONS = {"modes": MODES, "grid": GRID, "wavelengths": 60, "max_stretch": "none"}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    return write_network(directory / "net.json", SECTIONS), write_library(directory, span={"EOL": 0.5})


@pytest.fixture(scope="module")
def oracle(inputs):
    return GnpyOracle(*inputs)


@pytest.fixture(scope="module")
def plan_directory(inputs, tmp_path_factory):
    network, library = inputs
    directory = tmp_path_factory.mktemp("plan")
    flows = make_flows(("ac", 400), ("bd", 90), ("ae", 350))
    sw.groom(network, flows, equipment=library, out=directory, effort=0.1, **OPTIONS)
    return directory


def get_mode(name):
    return next(mode for mode in MODES if mode.name == name)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_saved_quality_is_that_of_gnpy(plan_directory, oracle):
    lightpaths = json.loads((plan_directory / "plan.json").read_text())["lightpaths"]
    assert lightpaths
    for lightpath in lightpaths:
        gsnr_db, margin_db = oracle.measure(lightpath["path"], get_mode(lightpath["mode"]))
        assert margin_db >= 0
        assert (lightpath["gsnr_db"], lightpath["margin_db"]) == pytest.approx(
            (gsnr_db, margin_db), abs=0.006
        )


def test_noise_forces_a_regenerator(plan_directory, oracle):
    assert oracle.measure("abc", MODES[1])[1] < 0
    (regenerator,) = read_rows(plan_directory / "regenerators.csv")
    assert (regenerator["site"], regenerator["part"], regenerator["flows"]) == ("b", "400G", "1")


def test_blocked_flow_names_the_link_and_the_missing_decibels(plan_directory, oracle):
    slow_db, fast_db = (-oracle.measure("de", mode)[1] for mode in MODES)
    (reason,) = sw.read_grooming(plan_directory).plan.blocked.values()
    assert f'link d - e lacks {fast_db:.2f} dB of GSNR in mode "400G", and {slow_db:.2f} dB even' in reason


def test_bill_lists_the_amplifiers_and_roadm_degrees_of_the_design(plan_directory, oracle):
    from gnpy.core.elements import Edfa

    rows = read_rows(plan_directory / "line-equipment.csv")
    parts = [row["part"] for row in rows if row["item"] == "amplifier" for _ in range(int(row["designed"]))]
    assert sorted(parts) == sorted(
        element.params.type_variety for element in oracle.graph if isinstance(element, Edfa)
    )
    degrees = {row["site"]: (row["designed"], row["in_use"]) for row in rows if row["item"] == "ROADM degree"}
    assert degrees == {"a": ("2", "1"), "b": ("2", "2"), "c": ("2", "2"), "d": ("3", "1"), "e": ("1", "0")}
    assert sum(int(row["designed"]) for row in rows if row["site"] == "a - b, km 160") == 2


def test_exported_design_gives_the_same_quality(plan_directory, oracle):
    files = sw.export_gnpy(plan_directory)
    elements = json.loads(files.network.read_text())["elements"]
    amplifiers = [element for element in elements if element["type"] == "Edfa"]
    assert all(element["type_variety"] and element["operational"]["gain_target"] for element in amplifiers)
    exported = GnpyOracle(files.network, files.equipment)
    assert len(exported.graph) == len(elements) == len(oracle.graph)
    for path in ("abc", "ad"):
        assert exported.measure(path, MODES[0]) == pytest.approx(oracle.measure(path, MODES[0]), abs=0.001)


def test_plan_verifies_and_grows_without_gnpy(plan_directory, inputs, monkeypatch):
    for module in (library_module, physical):
        monkeypatch.setattr(module, "is_gnpy_installed", lambda: False)
    sw.verify(plan_directory)
    flows = make_flows(("ac", 400), ("bd", 90), ("cd", 400))
    result = sw.groom(inputs[0], flows, "min-lp", existing=plan_directory)
    assert not result.blocked
    assert any("GNPy is not installed" in note for note in result.notes)
    with pytest.raises(sw.InputError, match="needs GNPy"):
        sw.groom(inputs[0], flows, existing=plan_directory, grid="flex:25:191.325")


def test_margin_decides_at_the_threshold_that_gnpy_finds(inputs, oracle):
    network, library = inputs
    threshold_db = 2 + oracle.measure("ab", MODES[1])[1]
    for margin_db, expected_modes in ((threshold_db - 0.02, {"400G"}), (threshold_db + 0.002, {"100G"})):
        result = sw.groom(
            network, make_flows(("ab", 400)), "min-lp", equipment=library, margin_db=margin_db, **OPTIONS
        )
        assert {lightpath.mode for lightpath in result.lightpaths} == expected_modes
        assert not result.blocked


def test_final_check_rejects_a_lightpath_that_gnpy_fails(inputs):
    problem = sw.grooming_problem(inputs[0], make_flows(("ac", 400)), equipment=inputs[1], **OPTIONS)
    layer = problem.topology.physical_layer
    links = {
        id: link.model_copy(update={"noise": dict.fromkeys(link.noise, 0)})
        for id, link in layer.links.items()
    }
    topology = replace(problem.topology, physical_layer=layer.model_copy(update={"links": links}))
    with pytest.raises(sw.VerificationError, match=r"GNPy fails lightpath 0 \(a - b - c\)"):
        sw.groom(replace(problem, topology=topology), solver="min-lp")


def test_route_sets_up_only_lightpaths_that_gnpy_passes(inputs, oracle, tmp_path):
    network, library = inputs
    trace = tmp_path / "trace.csv"
    rows = [
        f"{source},{target},300,{time},0.5" for time, (source, target) in enumerate(combinations("abcd", 2))
    ]
    trace.write_text("\n".join(["source,target,gbps,arrival,lifetime", *rows]))
    sw.route(network, trace, equipment=library, out=tmp_path / "run", warmup=0, **OPTIONS)
    sw.verify(tmp_path / "run")
    decisions = map(json.loads, (tmp_path / "run" / "decisions.jsonl").read_text().splitlines())
    routes = [decision["lightpaths"] for decision in decisions]
    assert max(map(len, routes)) > 1
    assert all(
        oracle.measure(item["path"], get_mode(item["mode"]))[1] >= 0 for route in routes for item in route
    )


def test_study_keeps_the_spans_of_a_gnpy_network(tmp_path):
    """400G fails on the lossy span, which auto-design of the same length would pass."""
    write_network(tmp_path / "net.json", {"ab": [make_fibre(100, 0.33)]})
    write_library(tmp_path)
    (tmp_path / "flows.csv").write_text("source,target,gbps\na,b,400\n")
    (tmp_path / "scenario.toml").write_text(
        '[topology]\nsource = "net.json"\n[rules]\nequipment = "library.json"\n'
    )
    (tmp_path / "study.toml").write_text(
        'job = "grooming"\nseeds = 1\nsolvers = ["min-lp"]\n'
        '[[scenarios]]\nnetwork = "scenario.toml"\nflows = "flows.csv"\n'
    )
    result = sw.study(tmp_path / "study.toml", tmp_path / "study", report=False, workers=1)
    assert result.mean("scenario", "min-lp", "lightpaths").mean == 4
