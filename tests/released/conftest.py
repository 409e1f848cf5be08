import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _work_in_copy(request, tmp_path, monkeypatch):
    """Run each test in a copy of the directory that its module names in `SAVED_DIRECTORY`."""
    source = Path(__file__).with_name(request.module.SAVED_DIRECTORY)
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "saved"))
