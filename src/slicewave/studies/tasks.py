"""A task: one run, training or bound, described completely enough for any machine to execute it.

A task names its inputs by their content. Its key therefore changes whenever its result could, except for
the imports that user_code.py tracks.
"""

import hashlib
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import Field

from slicewave.api.jobs import JobName
from slicewave.api.study_interface import Instance
from slicewave.core.settings import Settings

RESULT = "result.json"
INPUTS = "inputs"  # the directory of a task's input files
CODE = "code"  # the directory of the user's modules and their data

_DIGEST_LENGTH = 20  # hexadecimal digits
_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# A change in these packages cannot change the result of a task, except in the modules that a worker imports.
_PRESENTATION_PACKAGES = ("cli", "service", "report", "studies")
_WORKER_MODULES = (
    "report/__init__.py",
    "report/series.py",
    "studies/__init__.py",
    "studies/task_executor.py",
    "studies/tasks.py",
    "studies/user_code.py",
    "studies/worker_main.py",
)

Files = dict[str, bytes]  # content by relative path


class Task(Settings):
    """One run, one training, or the bounds of one instance. The field names are keys of result.json."""

    job: JobName
    case: Instance
    solver: str
    """It is empty for a task that computes bounds."""
    settings: dict[str, Any]
    paths: list[str] = Field(default_factory=list)
    """The settings whose values are paths among the task's files."""
    files: dict[str, str] = Field(default_factory=dict)
    """The digest of each file other than those of `case`, by its path."""
    seed: int
    training: Literal["seen", "unseen"] | None = None
    """For a training, whether it uses the workload that the agent is evaluated on."""
    length: int | None = None
    """The length of the training, in requests or episodes."""
    model_from: str | None = None
    """The key of the task whose model this one starts with."""
    matches: dict[str, str] = Field(default_factory=dict)
    """For a setting, the key of the run whose mean of the same name becomes its value."""
    engine: str
    """The digest of Slicewave's code."""

    @cached_property
    def message(self) -> bytes:
        """The task as one line of JSON."""
        return orjson.dumps(self.model_dump(mode="json"), option=orjson.OPT_SORT_KEYS)

    @cached_property
    def key(self) -> str:
        return compute_digest(self.message)

    @property
    def prerequisite_key(self) -> str | None:
        """The key of the task that must finish first, if there is one."""
        return self.model_from or next(iter(self.matches.values()), None)

    @property
    def may_run_user_code(self) -> bool:
        """Whether its solver, or one that a setting names, has the form "module:name"."""
        return any(isinstance(name, str) and ":" in name for name in (self.solver, *self.settings.values()))

    @property
    def file_names(self) -> list[str]:
        return [self.case.topology, *self.case.inputs, *self.files]


class TaskOutcome(NamedTuple):
    """The files that a task produced, or the reason why it failed."""

    files: Files
    error: str | None = None


def get_model_path(key: str) -> str:
    """Return the path at which a task finds the model of the task `key`."""
    return f"{INPUTS}/{key}.safetensors"


def get_result_path(key: str) -> str:
    """Return the path at which a task finds the result of the task `key`."""
    return f"{INPUTS}/{key}.json"


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]


def add_input_file(files: Files, content: bytes, extension: str) -> str:
    """Add `content` to `files` under a name derived from its digest, and return that path."""
    path = f"{INPUTS}/{compute_digest(content)}{extension}"
    files.setdefault(path, content)
    return path


def list_engine_files() -> list[Path]:
    """Return the files of the package on which the result of a task can depend."""
    engine_files = []
    for path in [*_PACKAGE_DIRECTORY.rglob("*.py"), *_PACKAGE_DIRECTORY.rglob("*.safetensors")]:
        relative_path = path.relative_to(_PACKAGE_DIRECTORY)
        if (
            relative_path.parts[0] not in _PRESENTATION_PACKAGES
            or relative_path.as_posix() in _WORKER_MODULES
        ):
            engine_files.append(path)
    return sorted(engine_files, key=Path.as_posix)


@cache
def compute_engine_digest() -> str:
    """Return a digest of `list_engine_files`, which detects changes that the version number does not."""
    digest = hashlib.sha256()
    for path in list_engine_files():
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:_DIGEST_LENGTH]
