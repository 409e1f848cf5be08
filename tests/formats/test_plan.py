"""The files of a saved plan."""

import csv
import json
from dataclasses import replace

import pytest

from slicewave import InputError, VerificationError, groom, verify
from slicewave.formats.results.plan import read_grooming
from tests.grooming.factories import PAPER, make_flows, make_network, make_rich_problem

LINE = make_network("ab bc cd", km=[10, 20, 30])


@pytest.fixture
def plan_directory(tmp_path):
    flows = replace(
        make_flows(("ac", 7, 2), ("ad", 1, 7), ("ab", 12, 0)), ids=("x", "=y", "z"), periods=("am", "pm")
    )
    groom(LINE, flows, "min-wl", out=tmp_path, **PAPER)
    return tmp_path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [",".join(row) for row in csv.reader(file)][1:]


def test_tables_list_lightpaths_nodes_and_routes(plan_directory):
    assert read_rows(plan_directory / "lightpaths.csv") == [
        "0,a,c,0,a > b > c,0 > 1,30.0,2,9.0,pm,0.9,,10,1,added,0,9.0,,,,,a > b > c",
        "1,c,d,0,c > d,2,30.0,1,7.0,pm,0.7,,10,1,added,0,7.0,,,,,c > d",
    ]
    assert read_rows(plan_directory / "nodes.csv") == [
        "a,,add,0,0,,,b,0,,b",
        "b,,bypass,0,0,a,0,c,1,a,c",
        "c,,add,0,1,,,d,2,,d",
        "c,,drop,0,0,b,1,,,b,",
        "d,,drop,0,1,c,2,,,c,",
    ]
    routes = read_rows(plan_directory / "routes.csv")
    assert routes[:2] == [
        "x,a,c,7.0,0,a > b > c,150.0,,30.0,1.0,,added,,,,,,a > c,a > b > c,,",
        "'=y,a,d,7.0,0 | 1,a > b > c | c > d,350.0,,60.0,1.0,,added,,,,,,a > c > d,a > b > [c] > d,,",
    ]
    assert routes[2].startswith("z,a,b,12.0,,,,12 Gbps exceeds a wavelength's 10")


@pytest.mark.parametrize("seed", range(6))
def test_saved_plan_round_trips(seed, tmp_path):
    problem = make_rich_problem(seed, protected=0.3)
    objective = "lightpaths,latency=0.01"
    result = groom(problem, out=tmp_path, objective=objective, effort=0.1)
    restored = read_grooming(tmp_path)
    assert (restored.plan, restored.summary()) == (result.plan, result.summary())


@pytest.mark.parametrize(
    ("name", "edit", "error", "message"),
    [
        ("plan.json", lambda plan: plan["flows"][1]["lightpaths"].pop(), VerificationError, 'ends at "c"'),
        (
            "plan.json",
            lambda plan: plan["flows"].append(plan["flows"][0]),
            VerificationError,
            "listed 2 times",
        ),
        (
            "plan.json",
            lambda plan: plan["lightpaths"].pop(0),
            VerificationError,
            "lightpath 0 is not in the plan",
        ),
        (
            "plan.json",
            lambda plan: plan["lightpaths"][0].update(wavelength=1),
            VerificationError,
            "no wavelength",
        ),
        ("plan.json", lambda plan: plan["lightpaths"][1].update(id=0), VerificationError, "0 is used twice"),
        ("plan.json", lambda plan: plan["lightpaths"][1].update(id=-1), VerificationError, "-1 is negative"),
        ("plan.json", lambda plan: plan["lightpaths"][0].pop("path"), InputError, "lightpaths.0.path"),
        ("plan.json", lambda plan: plan.update(format_version=99), InputError, "newer"),
        (
            "summary.json",
            lambda summary: summary.update(wavelength_links=2),
            VerificationError,
            "wavelength_links.*saved value is 2, but the recomputed value is 3",
        ),
        (
            "topology.json",
            lambda topology: topology["graph"].update(wavelength_gbps=8),
            VerificationError,
            "may carry 8",
        ),
    ],
)
def test_edited_file_is_rejected(plan_directory, name, edit, error, message):
    document = json.loads((plan_directory / name).read_text())
    edit(document)
    (plan_directory / name).write_text(json.dumps(document))
    with pytest.raises(error, match=message):
        read_grooming(plan_directory)


def test_order_of_saved_lightpaths_has_no_meaning(plan_directory):
    expected = read_grooming(plan_directory).plan
    document = json.loads((plan_directory / "plan.json").read_text())
    document["lightpaths"].reverse()
    (plan_directory / "plan.json").write_text(json.dumps(document))
    assert read_grooming(plan_directory).plan == expected
    assert verify(plan_directory).holds


def test_saved_plan_is_replaced_only_with_force(plan_directory):
    with pytest.raises(InputError, match="--force"):
        groom(LINE, make_flows(("ab", 1)), "min-wl", out=plan_directory)
    groom(LINE, make_flows(("ab", 1)), "min-wl", out=plan_directory, force=True)
    assert read_grooming(plan_directory).wavelength_links == 2
