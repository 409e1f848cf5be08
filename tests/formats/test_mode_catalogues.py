"""The width of a mode on a grid, catalogues without costs, and the notes on unused mode fields."""

import pytest

import slicewave as sw
from tests.grooming.factories import make_flows, make_network

FLEX = "flex:12.5:191.325"


def load_slots(write_file, header, width, grid):
    modes = write_file("modes.csv", f"name,gbps,cost,{header}\nx,400,1,{width}\n")
    problem = sw.grooming_problem(make_network("ab", 24), make_flows(("ab", 1)), modes=modes, grid=grid)
    assert sw.Rules.from_stored(problem.rules.to_stored()) == problem.rules
    return problem.rules.modes[0].slots


@pytest.mark.parametrize(
    ("header", "width", "grid", "slots"),
    [
        ("width_ghz", 75, FLEX, 6),
        ("Width (GHz)", 76, FLEX, 7),
        ("Width (THz)", 0.15, FLEX, 12),
        ("width_ghz", 43, "flex:6.25:191.325", 8),
        ("width_ghz", 37.5, "fixed:50:191.35", 1),
        ("slots,width_ghz", "6,75", FLEX, 6),
        ("slots,width_ghz", "6,75", None, 6),
        ("slots", 1, FLEX, 1),
        ("note", "", "fixed:50:191.35", 1),
    ],
)
def test_grid_converts_a_width_to_slots(write_file, header, width, grid, slots):
    assert load_slots(write_file, header, width, grid) == slots


@pytest.mark.parametrize(
    ("header", "width", "grid", "message"),
    [
        ("note", "", FLEX, 'mode "x" states no width'),
        ("width_ghz", 75, None, f"no grid .* --grid {FLEX}"),
        ("width_ghz", 75, "fixed:50:191.35", f"exceeding the 50 GHz channels .* --grid {FLEX}"),
        ("slots,width_ghz", "4,75", FLEX, "has slots=4, but width_ghz=75 needs 6"),
        ("width", 75, FLEX, "--column width=width_ghz or --column width=slots"),
        ("price", 2, None, 'the columns "cost", "price" all give the cost'),
    ],
)
def test_unusable_width_or_cost_is_rejected(write_file, header, width, grid, message):
    with pytest.raises(sw.InputError, match=message):
        load_slots(write_file, header, width, grid)


def test_only_the_missing_column_is_named(write_file):
    with pytest.raises(sw.InputError, match='no header names a "gbps" column;'):
        sw.read_modes(write_file("modes.csv", "name,maximum_length,spectral_efficiency\nlong,4000,1\n"))


def test_only_the_cost_objective_needs_costs(write_file, tmp_path):
    modes = write_file("modes.csv", "name,gbps,slots\nfar,100,2\n")
    topology = make_network("ab", 8)
    flows = make_flows(("ab", 60))
    assert sw.route(topology, modes=modes, erlang=1, count=20, warmup=0).flows == 20
    with pytest.raises(sw.InputError, match=r"cost of each mode; .* --objective lightpaths"):
        sw.groom(topology, flows, modes=modes)
    sw.groom(topology, flows, modes=modes, objective="lightpaths", out=tmp_path / "plan")
    result = sw.read_grooming(tmp_path / "plan")
    assert (len(result.lightpaths), result.cost) == (1, None)


def test_guessed_column_is_suggested_as_a_condition(write_file):
    with pytest.raises(
        sw.InputError, match=r'if "efficiency" holds the gbps, give --column efficiency=gbps$'
    ):
        sw.read_modes(write_file("modes.csv", "name,efficiency\nlong,1\n"))


@pytest.mark.parametrize("load_problem", [sw.grooming_problem, sw.routing_problem])
@pytest.mark.parametrize(
    ("headers", "cells", "grid", "expected"),
    [
        ("Vendor,modulation,remarks", "Acme,16QAM,old", FLEX, ['"Vendor", "modulation", "remarks"']),
        ("width_ghz", "75", None, ['"width_ghz"']),
        ("width_ghz,vendor", "75,", FLEX, []),
    ],
)
def test_unused_mode_fields_are_reported(write_file, load_problem, headers, cells, grid, expected):
    modes = write_file("modes.csv", f"name,gbps,slots,cost,{headers}\nx,400,6,1,{cells}\n")
    flows = write_file("flows.csv", "source,target,gbps,arrival,lifetime\na,b,1,0,1\n")
    notes = load_problem(make_network("ab", 24), flows, modes=modes, grid=grid).topology.notes
    prefix = "mode fields that this job does not use: "
    assert [note.removeprefix(prefix) for note in notes if note.startswith(prefix)] == expected
