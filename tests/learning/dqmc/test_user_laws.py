"""A user's control law, given as `controller=module:Class`."""

import sys
from dataclasses import dataclass, field
from importlib import invalidate_caches

import pytest

import slicewave as sw
from slicewave.control.laws import PI, Controller

NO_UPDATES = {"update_period": 10**6}
LAW_SOURCE = """
from collections import deque
from dataclasses import dataclass

from slicewave.control.laws import Controller


@dataclass(kw_only=True)
class Ramp(Controller):
    step: int = 1

    def next_level(self, error):
        return self.level + self.step


class Cycle(Controller):
    def __post_init__(self):
        self.errors = []  # not a field of the dataclass

    def next_level(self, error):
        self.errors.append(error)
        return 1 + len(self.errors) % 7


class Windowed(Cycle):
    def __post_init__(self):
        self.errors = deque(maxlen=3)


@dataclass(kw_only=True)
class Required(Ramp):
    target: float


class Silent(Controller):
    def next_level(self, error):
        self.level += 1


class Misnamed(Controller):
    def get_next_level(self, error):
        return 1


class Unrelated:
    pass
"""


@pytest.fixture(autouse=True)
def law_file(tmp_path, monkeypatch):
    path = tmp_path / "user_laws.py"
    path.write_text(LAW_SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    invalidate_caches()
    yield path
    sys.modules.pop("user_laws", None)


def run_dqmc(**settings):
    return sw.place("bteurope", solver="dqmc", settings=NO_UPDATES | settings, count=5)


def train_dqmc(controller, out, count, **options):
    settings = NO_UPDATES | {"controller": controller}
    return sw.train("dqmc", "bteurope", out=out, count=count, settings=settings, **options)


def list_rollouts(run):
    return [decision["rollouts"] for decision in run.decisions]


@pytest.mark.parametrize("step", [{"controller_settings": {"step": "3"}}, {"controller_settings.step": "3"}])
def test_law_sets_rollouts_within_limits(step):
    run = run_dqmc(controller="user_laws:Ramp", max_rollouts=12, **step)
    assert list_rollouts(run) == [4, 7, 10, 12, 12]
    assert run.settings["controller"] == "user_laws:Ramp"


@dataclass(kw_only=True)
class RecordingPI(PI):
    errors: list[float] = field(default_factory=list)

    def next_level(self, error):
        self.errors.append(error)
        return super().next_level(error)


def test_subclass_of_built_in_law_takes_its_gains():
    run = run_dqmc(controller=RecordingPI, gain_p=50)
    assert list_rollouts(run) == list_rollouts(run_dqmc(controller="pi", gain_p=50))
    assert list_rollouts(run) != list_rollouts(run_dqmc(controller=RecordingPI))
    assert run.settings["controller"] == f"{__name__}:RecordingPI"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"controller": "treshold"}, 'did you mean "threshold"'),
        ({"controller": "Ramp"}, "your own as module:Class"),
        ({"controller": Controller()}, "not an instance"),
        ({"controller": "user_laws.py:Ramp"}, "write it as module:name"),
        ({"controller": "absent_laws:Ramp"}, 'controller "absent_laws:Ramp": No module named'),
        ({"controller": "user_laws:Rampp"}, 'did you mean "Ramp"'),
        ({"controller": "user_laws:Unrelated"}, "must be a subclass of"),
        ({"controller": "user_laws:Misnamed"}, "needs a method `next_level"),
        ({"controller": "user_laws:Silent"}, "Silent.next_level must return a number, got None"),
        ({"controller": "user_laws:Required"}, "'target'.*controller_settings"),
        ({"controller": "user_laws:Ramp", "gain_i": 1}, 'has no parameter "gain_i"'),
        ({"controller": "user_laws:Ramp", "controller_settings": {"stepp": 1}}, 'did you mean "step"'),
        ({"controller": "user_laws:Ramp", "controller_settings": {"step": 0.5}}, "step = 0.5: .*integer"),
        ({"controller": RecordingPI, "gain_p": 1, "controller_settings": {"gain_p": 2}}, "remove one"),
        ({"controller_settings": {"step": 1}}, "is for your own law"),
    ],
)
def test_invalid_law_is_reported(settings, message):
    with pytest.raises(sw.InputError, match=message):
        run_dqmc(**settings)


def test_resumed_training_continues_law_and_stored_files_import_nothing(law_file):
    uninterrupted = train_dqmc("user_laws:Cycle", "whole", 10)
    train_dqmc("user_laws:Cycle", "parts", 4)
    resumed = train_dqmc("user_laws:Cycle", "parts", 10, resume=True)
    assert resumed.results == uninterrupted.results
    assert resumed.results["mean_rollouts"] == (4 + 2 + 3 + 4 + 5 + 6 + 7 + 1 + 2 + 3) / 10

    del sys.modules["user_laws"]
    law_file.write_text("raise AssertionError('a stored file imported this module')")
    assert run_dqmc(model="parts", frozen=True).settings["controller"] == "i"
    with pytest.raises(sw.InputError, match="trained with controller = user_laws:Cycle"):
        train_dqmc("i", "parts", 20, resume=True)


def test_state_that_checkpoint_cannot_store_is_reported():
    with pytest.raises(sw.InputError, match="cannot store its attribute errors = deque"):
        train_dqmc("user_laws:Windowed", "model", 2)
