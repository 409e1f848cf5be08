import json

import pytest

import slicewave as sw
from slicewave.api.placement import placement_problem
from slicewave.learning.model_files import read_model_file
from slicewave.scenarios.placement import PlacementScenario
from tests.cli.commands import run_command

FAILURES = {
    "events": [
        {"time": 145, "action": "fail", "node": "Frankfurt"},
        {"time": 152, "action": "fail", "node": "Amsterdam"},
        {"time": 200, "action": "recover", "node": "Frankfurt"},
    ]
}


def generate_traces():
    problem = placement_problem("bteurope")
    return [list(problem.trace(seed, count)) for seed, count in [(1, 75), (2, 40)]]


@pytest.mark.parametrize(
    ("agent", "network", "options"),
    [
        ("dqmc", "bteurope", {"changes": FAILURES, "settings": {"controller": "pid", "max_rollouts": 9}}),
        ("dqmc", "bteurope", {"inputs": generate_traces(), "settings": {"controller": "threshold"}}),
        ("dqmc-graph", "curriculum", {"settings": {"batch": 32, "updates": 4, "replay": 20_000}}),
    ],
)
def test_resumed_training_equals_uninterrupted_training(agent, network, options, tmp_path):
    uninterrupted = sw.train(agent, network, out=tmp_path / "unbroken", count=300, **options)
    for count in (3, 150, 230, 300):
        resumed = sw.train(agent, network, out=tmp_path / "resumed", count=count, resume=True, **options)
    assert (resumed.curve, resumed.results) == (uninterrupted.curve, uninterrupted.results)
    assert len(resumed.curve) == 3
    actual, expected = (
        read_model_file(run.model / "checkpoint.safetensors") for run in (resumed, uninterrupted)
    )
    assert actual.description["trainer"] == expected.description["trainer"]
    assert actual.tensors.keys() == expected.tensors.keys()
    for name, tensor in actual.tensors.items():
        assert tensor.tobytes() == expected.tensors[name].tobytes()


def test_resuming_on_other_requests_is_refused(tmp_path):
    first, second = generate_traces()
    sw.train("dqn", "bteurope", first, out=tmp_path, count=2)
    with pytest.raises(sw.InputError, match="trained with inputs"):
        sw.train("dqn", "bteurope", second, out=tmp_path, resume=True)


def test_command_trains_a_model_that_place_uses(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    network = "sndlib/abilene --cpu 60 --bandwidth 80"
    line = f"train dqmc {network} --count 5 --out m --set rollouts=3 --json"
    code, stdout, _ = run_command(capsys, *line.split())
    assert (code, json.loads(stdout)["requests"]) == (0, 5)
    line = f"place {network} --count 3 --solver dqmc --model m --set frozen=true --set rollouts=7 --out run"
    assert run_command(capsys, *line.split())[0] == 0
    assert json.loads((tmp_path / "run/decisions.jsonl").read_text().splitlines()[2])["rollouts"] == 7


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dqmx bteurope", 'did you mean "dqmc"'),
        ("dqmc bteurope --objective latency", 'unknown setting "objective"'),
        ("dqmc bteurope --wavelengths 3", "do not apply"),
        ("dqmc curriculum", "tied to one network"),
        ("dqmc-graph bteurope --set frozen=true", "does not learn"),
        ("dqmc sndlib/abilene", "has no cpu"),
        ("dqn bteurope --set rollouts=4", "rollouts"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code, _, error = run_command(capsys, "train", *line.split(), "--out", "m")
    assert code == 2
    assert message in error
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["bteurope-demand", "bteurope-failure"])
def test_disturbance_scenario_differs_from_bteurope_only_in_disturbance(name):
    excluded_fields = {"description": True, "events": True, "requests": {"count", "changes"}}
    scenario, base_scenario = (PlacementScenario.load(source) for source in (name, "bteurope"))
    assert scenario.model_dump(exclude=excluded_fields) == base_scenario.model_dump(exclude=excluded_fields)
    assert [event.time for event in scenario.events] + [
        change.start for change in scenario.requests.changes
    ] == [15_000]
