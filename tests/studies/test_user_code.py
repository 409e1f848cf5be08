"""A resumed study repeats the runs of a solver whose code has changed, wherever that code is."""

import sys
import tomllib
from pathlib import Path

import slicewave as sw
from slicewave.studies.matrix import Matrix
from slicewave.studies.scheduler import TaskScheduler
from slicewave.studies.spec import Study
from slicewave.studies.store import TaskStore
from tests.studies.factories import make_placement_study

SOLVER_SOURCE = """
import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "beside"))
import added
import on_path
import working
from helpers.policy import N as in_namespace

by_name = import_module("plugins.one")


class Mine:
    def place(self, state, request):
        sys.path.append({late!r})
        import late

        self.details = {{"namespace": in_namespace, "by_name": by_name.N}}
        self.details |= {{module.__name__: module.N for module in (added, on_path, working, late)}}
        return state.reject(request)
"""
FILES = {
    "namespace": "study/helpers/policy.py",
    "by_name": "study/plugins/one.py",
    "added": "beside/added.py",
    "on_path": "site/on_path/__init__.py",
    "working": "working.py",
    "late": "later/late.py",
}
STUDY = """
job = "placement"
seeds = 1
scenarios = [{ network = "bteurope", count = 2 }]
solvers = ["mine:Mine", "grc"]
"""


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_editing_any_imported_module_invalidates_runs(tmp_path, monkeypatch):
    write_files(
        tmp_path, dict.fromkeys([*FILES.values(), "study/plugins/__init__.py", "study/unused.py"], "N = 1")
    )
    write_files(
        tmp_path, {"study/mine.py": SOLVER_SOURCE.format(late=str(tmp_path / "later")), "study/s.toml": STUDY}
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site")
    path = sys.path[:]

    def run_study():
        result = sw.study("study/s.toml", "out", workers=1, report=False)
        assert result.failures == []
        return result.computed, {name for name in FILES if result.runs[0].metrics[f"mean_{name}"] == 2}

    def count_pending_tasks():
        matrix = Matrix(Study.parse(tomllib.loads(STUDY)), Path("study"))
        return len(TaskScheduler(matrix, TaskStore(Path("out")), print, print).pending_tasks)

    assert run_study() == (2, set())
    write_files(tmp_path, {"study/unused.py": "N = 2"})
    assert run_study() == (0, set())
    for file in FILES.values():
        write_files(tmp_path, {file: "N = 2"})
        assert count_pending_tasks() == 1, file
        write_files(tmp_path, {file: "N = 1"})
        assert count_pending_tasks() == 0, file
    write_files(tmp_path, dict.fromkeys(FILES.values(), "N = 2"))
    assert run_study() == (1, set(FILES))
    assert sys.path == path
    assert not {"mine", "added", "working", "helpers", "plugins"} & sys.modules.keys()


def test_editing_module_during_run_invalidates_result(tmp_path, monkeypatch):
    solver_source = (
        "import pathlib, time, outside\n"
        "class Mine:\n"
        "    def place(self, state, request):\n"
        "        self.details = {'n': outside.N}\n"
        "        if outside.N == 1:\n"
        "            time.sleep(0.05)\n"
        "            pathlib.Path(outside.__file__).write_text('N = 2')\n"
        "        return state.reject(request)\n"
    )
    write_files(tmp_path, {"study/editing.py": solver_source, "site/outside.py": "N = 1"})
    monkeypatch.chdir(tmp_path / "study")
    monkeypatch.syspath_prepend(tmp_path / "site")
    document = make_placement_study(seeds=1, solvers=["editing:Mine"])
    observed_values = [
        sw.study(document, "out", workers=1, report=False).runs[0].metrics["mean_n"] for _ in range(2)
    ]
    assert observed_values == [1, 2]


LAW_SOURCE = """
from dataclasses import dataclass

from slicewave.control.laws import Controller


@dataclass(kw_only=True)
class Constant(Controller):
    factor: int = 1

    def next_level(self, error):
        return {level} * self.factor
"""
LAW_STUDY = """
job = "placement"
seeds = 1
scenarios = [{ network = "bteurope", count = 2 }]

[[solvers]]
solver = "dqmc"
settings = { controller = "laws:Constant", rollouts = 4, update_period = 1000 }  # no update, so no JAX
sweep = { "controller_settings.factor" = [1, 3] }
train = { count = 2, settings = { controller = "training_laws:Constant" } }
"""


def test_control_law_reaches_worker_and_its_edit_invalidates_runs(tmp_path):
    write_files(tmp_path, {"training_laws.py": LAW_SOURCE.format(level=1), "s.toml": LAW_STUDY})
    for level in (2, 10):
        write_files(tmp_path, {"laws.py": LAW_SOURCE.format(level=level)})
        result = sw.study(tmp_path / "s.toml", tmp_path / "out", workers=1, report=False)
        assert result.failures == []
        assert [run.metrics["mean_rollouts"] for run in result.runs] == [(4 + level) / 2, (4 + 3 * level) / 2]
