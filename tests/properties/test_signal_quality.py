"""With `equipment`, random combinations of options give only lightpaths that meet their mode's OSNR."""

import math
from dataclasses import replace
from random import Random

import pytest

import slicewave as sw
from slicewave.api import physical
from slicewave.network.physical_layer import Library
from tests.grooming.factories import add_physical_layer
from tests.properties.instances import (
    add_service_rules,
    draw_instance,
    draw_modes,
    draw_transition,
    write_table,
)
from tests.state.lightpath_factories import make_multilayer_case

EQUIPMENT_OPTIONS = {"equipment": "synthetic", "grid": "flex:25:191.325"}
MODES = [sw.Mode(name="long", gbps=100, slots=1, cost=1), sw.Mode(name="wide", gbps=250, slots=2, cost=2)]


@pytest.fixture(autouse=True)
def _use_stored_figures(monkeypatch):
    """Run as without GNPy, and accept the synthetic figures as those of the current inputs."""
    monkeypatch.setattr(physical, "is_gnpy_installed", lambda: False)
    monkeypatch.setattr(physical, "_compute_digest", lambda *inputs: "")


def add_random_figures(random, topology, mode_names):
    """Return `topology` with figures under which each mode crosses between one and about five links."""
    noise = [random.uniform(0.002, 0.01) for _ in topology.links]
    required_osnr_db = {name: random.uniform(15, 19) for name in mode_names}
    topology = add_physical_layer(topology, noise, required_osnr_db)
    library = Library(name=EQUIPMENT_OPTIONS["equipment"], document={})
    return replace(topology, physical_layer=topology.physical_layer.model_copy(update={"library": library}))


def assert_osnr_is_met(layer, lightpaths, margin_db):
    assert lightpaths
    for lightpath in lightpaths:
        noise = math.expm1(sum(layer.links[link_id].noise[lightpath.mode] for link_id in lightpath.links))
        assert -10 * math.log10(noise) >= layer.modes[lightpath.mode].required_osnr_db + margin_db


@pytest.mark.parametrize("seed", range(8))
def test_plan_and_the_next_one_meet_the_required_osnr(seed, tmp_path):
    random = Random(seed)
    instance = draw_instance(seed + 700, max_flow_count=5)
    instance = add_service_rules(replace(instance, modes=instance.modes or draw_modes(random)), seed)
    modes = [{key: row[key] for key in row if key != "reach_km"} for row in instance.modes]
    links_path = write_table(tmp_path / "links.csv", instance.links)
    topology = sw.read_topology(links_path, nodes=write_table(tmp_path / "nodes.csv", instance.nodes))
    topology = add_random_figures(random, topology, [row["name"] for row in modes])
    flows_path = write_table(tmp_path / "flows.csv", instance.flows)
    margin_db = random.choice([0, 1])
    solver_options = {"solver": "min-lp"} if seed % 4 == 0 else {"effort": 0.02}
    options = instance.options | EQUIPMENT_OPTIONS | solver_options
    options.pop("wavelength_gbps", None)
    options["modes"] = write_table(tmp_path / "modes.csv", modes)

    first = sw.groom(topology, flows_path, margin_db=margin_db, out=tmp_path / "first", **options)
    assert sw.verify(tmp_path / "first", sites=True).result.plan == first.plan
    assert_osnr_is_met(topology.physical_layer, first.lightpaths, margin_db)

    options = draw_transition(random, instance) | solver_options
    second = sw.groom(topology, flows_path, existing=tmp_path / "first", out=tmp_path / "second", **options)
    assert sw.verify(tmp_path / "second").result.plan == second.plan
    assert_osnr_is_met(topology.physical_layer, second.lightpaths, margin_db)


@pytest.mark.parametrize("seed", range(4))
def test_lightpaths_of_slices_meet_the_required_osnr(seed, tmp_path):
    topology, trace, events, options = make_multilayer_case(seed, request_count=20)
    topology = add_random_figures(Random(seed), topology, [mode.name for mode in MODES])
    options |= EQUIPMENT_OPTIONS | {"modes": MODES}
    run = sw.place(topology, trace, events=events, out=tmp_path, **options)
    assert sw.verify(tmp_path).acceptance == run.acceptance
    assert_osnr_is_met(topology.physical_layer, run.optical_snapshot.lightpaths, 0)
