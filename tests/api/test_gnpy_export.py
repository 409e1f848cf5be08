"""The export is checked by GNPy itself, with the equipment library that it ships."""

import json
import sys

import pytest

from slicewave import InputError, Lightpath, Mode, Plan, export_gnpy, groom, read_grooming
from slicewave.cli.main import main
from tests.grooming.factories import make_flows, make_network

GRID = "flex:12.5:191.325"
MODES = (Mode(name="100G", gbps=100, slots=4, cost=1), Mode(name="mode 2", gbps=400, slots=6, cost=2))
GNPY_MODE_NAMES = {"100G": "mode 1"}
SPANS_KM = {"ab": [60, 70], "bc": [80], "ac": [90, 90], "cd": [90] * 20}


@pytest.fixture
def run_gnpy(tmp_path):
    """Return a function that runs `gnpy-path-request`, and returns each response by request id."""
    if sys.version_info >= (3, 13):
        pytest.skip("GNPy installs only on Python 3.11 and 3.12")
    from gnpy.tools.cli_examples import path_requests_run

    def run_path_requests(topology, requests):
        path_requests_run([str(topology), str(requests), "--output", str(tmp_path / "answers.json")])
        (document,) = json.loads((tmp_path / "answers.json").read_text(encoding="utf-8")).values()
        return {response["response-id"]: response for response in document["response"]}

    return run_path_requests


def extract_route_and_slot(response, prefix):
    """Return the elements of a route that start with `prefix`, and its N and M."""
    hops = [hop["path-route-object"] for hop in response["path-properties"]["path-route-objects"]]
    names = [hop["num-unnum-hop"]["node-id"] for hop in hops if "num-unnum-hop" in hop]
    (slot,) = next(hop["label-hop"] for hop in hops if "label-hop" in hop)
    return [name for name in names if name.startswith(prefix)], slot["N"], slot["M"]


def write_gnpy_topology(path, spans_km=SPANS_KM):
    elements = []
    lines = []
    for site in sorted(set("".join(spans_km))):
        elements.append({"uid": f"Öst {site}", "type": "Roadm", "metadata": {"location": {"city": site}}})
        elements.append({"uid": f"shelf/{site}", "type": "Transceiver"})
        lines.append([f"shelf/{site}", f"Öst {site}", f"shelf/{site}"])
    for endpoints, spans in spans_km.items():
        for a, b in endpoints, endpoints[::-1]:
            lines.append([f"Öst {a}", *(f"{a}{b}{n}" for n in range(len(spans))), f"Öst {b}"])
            for uid, km in zip(lines[-1][1:], spans, strict=False):
                params = {"length": km, "length_units": "km", "loss_coef": 0.2}
                elements.append({"uid": uid, "type": "Fiber", "type_variety": "SSMF", "params": params})
    connections = [
        {"from_node": line[n - 1], "to_node": line[n]} for line in lines for n in range(1, len(line))
    ]
    path.write_text(json.dumps({"elements": elements, "connections": connections}))
    return path


def save_plan(topology, directory, *lightpaths, **options):
    """Save a plan of just these lightpaths. The first must carry a flow from a to c."""
    options = {"modes": MODES, "grid": GRID, "wavelengths": 40, "max_stretch": "none", **options}
    result = groom(
        topology, make_flows(("ac", 1)), "min-lp", existing=Plan(lightpaths), out=directory, **options
    )
    assert result.lightpaths == lightpaths
    return directory


def test_gnpy_evaluates_planned_routes_and_slots_on_gnpy_topology(run_gnpy, tmp_path):
    topology = write_gnpy_topology(tmp_path / "net.json")
    sites = {site: f"Öst {site}" for site in "abcd"}
    directory = save_plan(
        topology,
        tmp_path / "plan",
        Lightpath(0, (sites["a"], sites["b"], sites["c"]), ("0", "2"), "100G"),  # not the shortest path
        Lightpath(4, (sites["b"], sites["c"]), ("2",), "mode 2"),
        Lightpath(9, (sites["a"], sites["c"], sites["d"]), ("1", "3"), "100G"),
        Lightpath(20, (sites["c"], sites["d"]), ("3",), "mode 2"),  # 400G does not reach 1,800 km
    )
    files = export_gnpy(directory, "Voyager", GNPY_MODE_NAMES)
    assert (files.network, files.notes) == (None, ())
    responses = run_gnpy(topology, files.requests)
    assert [extract_route_and_slot(responses[id], "Öst") for id in "012"] == [
        (["Öst a", "Öst b", "Öst c"], -280, 4),
        (["Öst b", "Öst c"], -270, 6),
        (["Öst a", "Öst c", "Öst d"], -262, 4),
    ]
    assert responses["3"]["no-path"]["no-path"] == "MODE_NOT_FEASIBLE"


def test_non_gnpy_topology_is_exported_with_distinct_parallel_links(run_gnpy, tmp_path, capsys):
    topology = make_network("ab bc bc", km=[400, 50, 70])
    directory = save_plan(topology, tmp_path / "plan", Lightpath(1, ("a", "b", "c"), ("0", "2"), "100G"))
    with pytest.raises(SystemExit, match="0"):
        main(["export-gnpy", str(directory), "--transceiver", "100G=Voyager", "--mode", "any"])
    output = capsys.readouterr()
    assert "assumes SSMF for 3" in output.err
    assert "gnpy-network.json" in output.out
    responses = run_gnpy(directory / "gnpy-network.json", directory / "gnpy-requests.json")
    assert extract_route_and_slot(responses["0"], "booster") == (
        ["booster 0 from a [path 1]", "booster 2 from b [path 1]"],
        -278,
        4,
    )
    assert read_grooming(directory).lightpaths


def get_gsnr(response, key):
    """Return the GSNR in 0.1 nm of the direction `key` of a response."""
    metrics = {
        metric["metric-type"]: metric["accumulative-value"] for metric in response["path-properties"][key]
    }
    return float(metrics["lowest_SNR-0.1nm"])


def test_parallel_links_are_each_checked_in_both_directions(run_gnpy, tmp_path):
    lightpaths = [Lightpath(0, ("a", "c"), (link,), "100G") for link in "01"]
    files = export_gnpy(
        save_plan(make_network("ac ac", km=[60, 140]), tmp_path / "plan", *lightpaths), "Voyager", "mode 1"
    )
    responses = run_gnpy(files.network, files.requests)
    assert [extract_route_and_slot(responses[id], "fiber")[1:] for id in "01"] == [(-280, 4)] * 2
    short_db, long_db = (get_gsnr(responses[id], "path-metric") for id in "01")
    assert short_db > long_db + 1
    assert [get_gsnr(responses[id], "z-a-path-metric") for id in "01"] == [short_db, long_db]


@pytest.mark.parametrize("mode", ["any", "mode 1"])
def test_one_way_lightpaths_on_the_same_slot_both_pass(run_gnpy, tmp_path, mode):
    forward = Lightpath(0, ("a", "c"), ("0",))
    reverse = Lightpath(0, ("c", "a"), ("0",))
    directory = save_plan(
        make_network("ac", gbps=100), tmp_path / "plan", forward, reverse, one_way=True, modes=(), grid=None
    )
    files = export_gnpy(directory, "Voyager", mode, grid="fixed:50:191.35")
    responses = run_gnpy(files.network, files.requests)
    assert [extract_route_and_slot(responses[id], "roadm")[0] for id in "01"] == [
        ["roadm a", "roadm c"],
        ["roadm c", "roadm a"],
    ]


def test_ambiguous_roadm_route_is_noted(tmp_path):
    topology = write_gnpy_topology(tmp_path / "net.json", {"ab": [10], "bc": [10], "ac": [90]})
    directory = save_plan(topology, tmp_path / "plan", Lightpath(0, ("Öst a", "Öst c"), ("1",), "100G"))
    (note,) = export_gnpy(directory, "Voyager").notes
    assert "may check another route for 1 lightpath" in note


@pytest.mark.parametrize(
    ("km", "plan_grid", "options", "message"),
    [
        (20, None, {}, "the plan has no grid"),
        (20, None, {"grid": "fixed:50:191.35"}, 'mode "100G" is 4 slots wide'),
        (20, GRID, {"grid": "flex:12.5:191.3"}, "the plan is on the grid flex:12.5:191.325"),
        (20, GRID, {"modes": {"100": "mode 1"}}, 'no mode "100"; did you mean "100G"'),
        (20, GRID, {"transceiver": {"mode 2": "Voyager"}}, 'mode "100G" has no transceiver type'),
        (
            20,
            "flex:12.5:196.1",
            {},
            "lightpath 0 .* does not fit the amplifiers' band of 191.275 to 196.125 THz",
        ),
        (20, GRID, {"transceiver": None}, 'mode "100G" has no transceiver type'),
        (None, GRID, {}, "link a - c has no length"),
    ],
)
def test_invalid_export_is_rejected_and_writes_nothing(tmp_path, km, plan_grid, options, message):
    save_plan(make_network("ac", km=km), tmp_path, Lightpath(0, ("a", "c"), ("0",), "100G"), grid=plan_grid)
    with pytest.raises(InputError, match=message):
        export_gnpy(tmp_path, **{"transceiver": "Voyager", **options})
    assert not list(tmp_path.glob("gnpy*"))
