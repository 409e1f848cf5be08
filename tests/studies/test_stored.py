"""Stored studies keep their metrics, and are not mixed with runs that other code measured."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import slicewave as sw
from slicewave.core.output_directory import FORMAT_VERSION
from slicewave.studies.tasks import list_engine_files

pytestmark = pytest.mark.usefixtures("in_process_studies")

RELEASED = Path(__file__).parents[1] / "released" / "saved-0.1"
LIST_WORKER_MODULES = """
import sys
import slicewave.studies.worker_main, slicewave.studies.task_executor
from slicewave.api.jobs import list_jobs
for job in list_jobs():
    job.create_study_adapter()
for name, module in list(sys.modules.items()):
    if name.partition(".")[0] == "slicewave":
        print(module.__file__)
"""


@pytest.fixture
def stored_directory(tmp_path):
    """A copy of a placement study in format version 1."""
    return shutil.copytree(RELEASED / "study-placers", tmp_path / "study")


def edit_results(directory, edit):
    for path in directory.glob("runs/*/result.json"):
        result = json.loads(path.read_bytes())
        edit(result)
        path.write_text(json.dumps(result))


def test_task_key_covers_every_module_that_worker_imports():
    output = subprocess.check_output([sys.executable, "-c", LIST_WORKER_MODULES], text=True)
    imported = set(map(Path, output.splitlines()))
    assert any(path.match("simulation/placement_result.py") for path in imported)
    assert imported - set(list_engine_files()) == set()


def test_resumed_study_reuses_no_run_of_format_version_1(stored_directory):
    edit_results(stored_directory, lambda result: result["metrics"].update(acceptance=7))
    stored = sw.StudyResult(stored_directory)
    assert stored.values("kite", "grc", "acceptance") == {0: 7, 1: 7}
    notes = []
    resumed = sw.study(
        RELEASED / "inputs/placers.toml", stored_directory, workers=1, report=False, note=notes.append
    )
    assert resumed.computed == len(stored.runs)
    assert all(run.metrics["acceptance"] <= 1 for run in resumed.runs)
    assert any(note.startswith("6 stored runs had other") for note in notes)


def test_version_1_runs_with_resizes_state_their_definition(stored_directory):
    assert sw.StudyResult(stored_directory).notes == []
    edit_results(stored_directory, lambda result: result["metrics"].update(resized=3))
    (note,) = sw.StudyResult(stored_directory).notes
    assert "count each resize as a request" in note


def test_run_of_newer_format_is_refused(stored_directory):
    edit_results(stored_directory, lambda result: result.update(format_version=FORMAT_VERSION + 1))
    with pytest.raises(sw.InputError, match="upgrade Slicewave"):
        sw.StudyResult(stored_directory)
