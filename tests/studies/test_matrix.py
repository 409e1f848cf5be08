import re
import shutil
import sys

import pytest

import slicewave as sw
from slicewave.studies.matrix import Matrix
from slicewave.studies.spec import Study
from tests.studies.factories import (
    FILES,
    make_grooming_study,
    make_placement_study,
    write_study_with_user_solvers,
)

METRO = {"network": "links.csv", "nodes": "nodes.csv", "requests": "slices.jsonl"}
OPTICAL = {
    "network": "links.csv",
    "flows": "flows.csv",
    "with": {"capacities": {"wavelengths": 4, "wavelength_gbps": 10}},
}


@pytest.fixture
def directory(tmp_path, monkeypatch):
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)
    write_study_with_user_solvers(tmp_path, "")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def compute_run_keys(document, directory):
    return {cell[:3]: cell.run for cell in Matrix(Study.parse(document), directory).cells}


def list_invalidated_cells(before, after):
    """Return the scenarios and solvers whose runs would be repeated."""
    return {cell[:2] for cell in after if after[cell] not in before.values()}


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_sweeps_expand_to_product_and_solvers_share_instance_per_seed(directory):
    scenario = {"network": "bteurope", "sweep": {"count": [10, 20], "capacities": {"cpu": [60, [70, 80]]}}}
    solvers = ["grc", {"solver": "monte-carlo", "sweep": {"rollouts": [2, 4]}}]
    matrix = Matrix(Study.parse(make_placement_study(scenarios=[scenario], solvers=solvers)), directory)
    assert len(matrix.tasks) == 4 * 3 * 2
    assert matrix.cells[-1][:3] == (
        "bteurope, count=20, capacities.cpu=[70,80]",
        "monte-carlo, rollouts=4",
        1,
    )
    instances = {
        (cell.scenario, cell.seed, matrix.tasks[cell.run].case.model_dump_json()) for cell in matrix.cells
    }
    assert len(instances) == len({case for _, _, case in instances}) == 4 * 2


def test_change_invalidates_only_dependent_runs(directory):
    document = make_placement_study(
        scenarios=[METRO, {"network": "bteurope", "count": 20}], solvers=["search", "own:Random"]
    )
    first = compute_run_keys(document, directory)
    higher_effort = document | {"solvers": [{"solver": "search", "settings": {"effort": 2}}, "own:Random"]}
    assert list_invalidated_cells(first, compute_run_keys(higher_effort, directory)) == {
        ("links", "search"),
        ("bteurope", "search"),
    }
    renamed = document | {"title": "New", "solvers": [{"solver": "own:Random", "name": "mine"}, "search"]}
    replace_in_file(directory / "slices.jsonl", ":", ":  ")
    assert list_invalidated_cells(first, compute_run_keys(renamed, directory)) == set()

    replace_in_file(directory / "sampling.py", "range(nodes)", "range(nodes - 1)")
    second = compute_run_keys(document, directory)
    assert list_invalidated_cells(first, second) == {("links", "own:Random"), ("bteurope", "own:Random")}
    (directory / "slices.jsonl").write_text((directory / "slices.jsonl").read_text().splitlines()[0])
    assert list_invalidated_cells(second, compute_run_keys(document, directory)) == {
        ("links", "search"),
        ("links", "own:Random"),
    }
    assert not {"own", "sampling"} & sys.modules.keys()


def test_task_key_depends_on_content_of_model_and_data_files(directory):
    (directory / "model").mkdir()
    for name in ("model/model.safetensors", "prices.txt"):
        (directory / name).write_text("one")
    solvers = [
        {"solver": "dqmc", "settings": {"model": "model"}},
        {"solver": "own:Random", "files": "prices.txt"},
    ]
    first = compute_run_keys(make_placement_study(solvers=solvers), directory)
    replace_in_file(directory / "model/model.safetensors", "one", "two")
    second = compute_run_keys(make_placement_study(solvers=solvers), directory)
    replace_in_file(directory / "prices.txt", "one", "two")
    assert list_invalidated_cells(first, second) == {("bteurope", "dqmc")}
    assert list_invalidated_cells(
        second, compute_run_keys(make_placement_study(solvers=solvers), directory)
    ) == {("bteurope", "own:Random")}


def test_cells_that_differ_only_in_count_share_a_training(directory):
    scenario = {"network": "admire9", "sweep": {"count": [50, 100], "objective": ["latency", "lightpaths"]}}
    study = Study.parse(
        make_grooming_study(scenarios=[scenario], solvers=[{"solver": "dgat", "train": True}])
    )
    trainings = [task for task in Matrix(study, directory).tasks.values() if task.training]
    assert sorted((task.settings["objective"], task.seed) for task in trainings) == [
        (objective, seed) for objective in ("latency", "lightpaths") for seed in (0, 1)
    ]


def test_quick_study_scales_disturbance_times(directory):
    document = make_placement_study(
        scenarios=["bteurope-demand", "bteurope-failure"], quick={"share": 0.01, "seeds": 1}
    )
    demand, failure = (
        task.case for task in Matrix(Study.parse(document), directory, quick=True).tasks.values()
    )
    assert [demand.generator["changes"][0][key] for key in ("start", "end")] == [150, 250]
    assert (failure.count, failure.events[0]["time"]) == (250, 150)


@pytest.mark.parametrize(("count", "is_noted"), [(300, True), (20_000, False)])
def test_study_notes_events_after_last_arrival(directory, count, is_noted):
    document = make_placement_study(scenarios=[{"network": "bteurope-failure", "count": count}])
    (builder,) = Matrix(Study.parse(document), directory).builders.values()
    assert any("end at about time 300, before 1 of 1 event" in note for note in builder.notes) == is_noted


def test_scenario_takes_encoding_and_ignored_columns(directory):
    expected_keys = compute_run_keys(make_grooming_study(scenarios=[OPTICAL]), directory)
    for name in ("links.csv", "flows.csv"):
        header, *rows = (directory / name).read_text(encoding="utf-8").splitlines()
        text = "\n".join([f"{header},rtt_ms", *(f"{row},3" for row in rows)])
        (directory / name).write_text(text, encoding="cp1252")
    with_read_options = OPTICAL | {"encoding": "cp1252", "ignore": "rtt_ms"}
    assert compute_run_keys(make_grooming_study(scenarios=[with_read_options]), directory) == expected_keys


def read_instance_files(scenario, directory, **changes):
    """Return the topology and the flows that the workers of a grooming study get for `scenario`."""
    matrix = Matrix(Study.parse(make_grooming_study(seeds=1, scenarios=[scenario], **changes)), directory)
    case = next(iter(matrix.tasks.values())).case
    (directory / "copy.json").write_bytes(matrix.files[case.topology])
    (directory / "copy.csv").write_bytes(matrix.files[case.inputs[0]])
    return sw.read_topology(directory / "copy.json"), sw.read_flows(directory / "copy.csv")


@pytest.mark.parametrize(("reverse_links", "link_count"), [("merge", 1), ("parallel", 2)])
def test_scenario_takes_columns_reverse_links_and_link_status(directory, reverse_links, link_count):
    (directory / "links.csv").write_text(
        "id,source,target,w,status\n1,A,B,70,lit\n2,B,A,70,lit\n3,B,C,9,sold\n4,C,B,9,sold\n"
    )
    (directory / "flows.csv").write_text("source,target,gbps,n\nA,B,1,3\n")
    options = {
        "columns": {"w": "length_km", "n": "count"},
        "reverse_links": reverse_links,
        "link_status": "lit",
    }
    topology, flows = read_instance_files(OPTICAL | options, directory)
    assert [link.length_km for link in topology.links] == [70] * link_count
    assert len(flows) == 3


@pytest.mark.parametrize(
    ("changes", "settings", "factor"),
    [
        ({}, {}, 1),
        ({}, {"reach_km": 900}, 1.3),
        ({"with": OPTICAL["with"] | {"rules": {"reach_km": 900}}}, {}, 1.3),
        ({"length_factor": 1}, {"reach_km": 900}, 1),
        ({"length_factor": 2}, {}, 2),
    ],
)
def test_all_solvers_get_lengths_with_length_factor(directory, changes, settings, factor):
    (directory / "links.csv").write_text("source,target\nA,B\n")
    (directory / "nodes.csv").write_text("id,longitude,latitude\nA,10,0\nB,11,0\n")
    (directory / "flows.csv").write_text("source,target,gbps\nA,B,1\n")
    solvers = ["min-wl", {"solver": "min-lp", "settings": settings}]
    topology, _ = read_instance_files(OPTICAL | {"nodes": "nodes.csv"} | changes, directory, solvers=solvers)
    assert topology.links[0].length_km == pytest.approx(111.195 * factor, abs=0.01)  # a degree of the equator


CLAIM = {"claim": "c", "scenario": "bteurope", "solver": "grc", "metric": "r2c"}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (make_placement_study(sedes=3), 'did you mean "seeds"?'),
        (make_placement_study(seeds=[1, 1]), 'the seed "1" is there 2 times'),
        (make_placement_study(seeds=10**9), "more than the limit"),
        (make_placement_study(solvers=["grc", "grc"]), "give each its own name"),
        (make_placement_study(solvers=["serch"]), 'did you mean "search"?'),
        (make_placement_study(solvers=["own:Fawlty"]), 'did you mean "Faulty"?'),
        (
            make_placement_study(solvers=[{"solver": "search", "sweep": {"efort": [1]}}]),
            'did you mean "effort"?',
        ),
        (
            make_placement_study(solvers=[{"solver": "search", "sweep": {"effort": 1}}]),
            "a list of the values",
        ),
        (make_placement_study(solvers=[{"solver": "search", "setings": {}}]), 'did you mean "settings"?'),
        (make_placement_study(solvers=[{"solver": "grc", "train": True}]), "cannot be trained"),
        (
            make_placement_study(solvers=[{"solver": "dqmc", "settings": {"model": "gone"}}]),
            "gone: there is no such file",
        ),
        (
            make_placement_study(
                scenarios=["bteurope", "5g"], solvers=[{"solver": "priced-search", "start_from": "5g"}]
            ),
            "agents that learn as they place",
        ),
        (make_placement_study(baseline="grcc"), 'did you mean "grc"?'),
        (make_placement_study(scenarios=["germany50"]), "bare topology"),
        (
            make_placement_study(scenarios=[{"network": "germany50", "with": {"requests.count": 5}}]),
            "has no cpu",
        ),
        (
            make_placement_study(scenarios=[{"network": "bteurope", "flows": "flows.csv"}]),
            "is for grooming studies",
        ),
        (
            make_placement_study(scenarios=[{"network": "bteurope", "count": 5, "warmup": 5}]),
            "fall in the warm-up",
        ),
        (make_placement_study(scenarios=[METRO | {"count": 9}]), "has only 2 requests"),
        (make_placement_study(scenarios=[METRO | {"with": {"requests.cpu": 1}}]), "but a file is given"),
        (make_placement_study(claims=[CLAIM | {"against": "exact"}]), 'there is no solver "exact"'),
        (make_placement_study(figures=[{"name": "../a", "scenarios": "bteurope"}]), "should match pattern"),
        (
            make_placement_study(figures=[{"name": "a", "scenarios": "bteurope", "over": "count"}]),
            'does not sweep "count"',
        ),
        (make_grooming_study(solvers=["dgat"]), "it needs a model"),
        (make_grooming_study(scenarios=[OPTICAL | {"count": 99}]), "has only 4 flows"),
        (
            make_grooming_study(scenarios=[OPTICAL], solvers=[{"solver": "dgat", "train": True}]),
            "the file that it is evaluated on",
        ),
    ],
)
def test_invalid_study_is_rejected_before_any_run(directory, document, message):
    with pytest.raises(sw.InputError, match=re.escape(message)):
        sw.study(document, "out")
    assert not (directory / "out").exists()
