"""The finished tasks of a study: one directory for each, named by its key and created atomically."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from slicewave.core.errors import InputError
from slicewave.core.output_directory import lock_output_directory, require_supported_format
from slicewave.core.signals import critical_section
from slicewave.formats.migrations.studies import upgrade_task_result
from slicewave.learning.model_files import MODEL_FILE
from slicewave.studies.tasks import RESULT, Files

RUNS = "runs"


class TaskStore:
    """Reads and writes the task results under `study_directory`."""

    def __init__(self, study_directory: Path) -> None:
        self._directory = study_directory / RUNS

    def is_up_to_date(
        self, key: str, needs_model: bool, are_imports_unchanged: Callable[[Any], bool]
    ) -> bool:
        """Return whether the task `key` has a readable result whose imported packages are unchanged."""
        try:
            imports = self.read_result(key)["imports"]
        except InputError:
            return False
        if needs_model and not (self._directory / key / MODEL_FILE).is_file():
            return False
        return are_imports_unchanged(imports)

    def read_result(self, key: str) -> dict[str, Any]:
        """Return the result of the task `key` in the current format, or raise an InputError."""
        path = self._directory / key / RESULT
        try:
            result = orjson.loads(path.read_bytes())
        except (OSError, orjson.JSONDecodeError):
            raise InputError(f"{path}: it is missing or damaged; run the study again to restore it") from None
        require_supported_format(result, path)
        return upgrade_task_result(result)

    def read_model(self, key: str) -> bytes:
        return (self._directory / key / MODEL_FILE).read_bytes()

    def save_task(self, key: str, files: Files) -> None:
        """Store `files` as the output of the task `key`, replacing any earlier output."""
        self._directory.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(
            dir=lock_output_directory(self._directory.parent)
        ) as staging_directory:
            task_directory = Path(staging_directory, key)
            task_directory.mkdir()
            for name, content in files.items():
                (task_directory / name).write_bytes(content)
            with critical_section():
                shutil.rmtree(self._directory / key, ignore_errors=True)
                task_directory.replace(self._directory / key)
