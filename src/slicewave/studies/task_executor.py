"""Executing one task, inside a worker process."""

import sys
import tempfile
import time
import traceback
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

import orjson

from slicewave.api.jobs import JobName, get_job
from slicewave.api.study_interface import StudyAdapter, TaskContext
from slicewave.api.training import train
from slicewave.core.disk_space import DiskFullError, explain_full_temporary_disk
from slicewave.core.errors import InputError, VerificationError
from slicewave.core.output_directory import build_format_header, to_json
from slicewave.learning.model_files import MODEL_FILE
from slicewave.learning.training import CURVE_FILE
from slicewave.report.series import get_metric_name
from slicewave.studies.tasks import CODE, RESULT, Task, compute_engine_digest, get_model_path, get_result_path
from slicewave.studies.user_code import compute_package_digest, find_import_roots, get_top_package


class TaskExecutor:
    """Executes tasks whose input files are in `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._start_time = time.time()
        self._adapters: dict[JobName, StudyAdapter] = {}
        self._engine_packages = _list_loaded_packages() | sys.stdlib_module_names
        self._user_imports: dict[str, list[str]] = {}  # [root directory, digest] by package name

    def try_task(self, message: bytes, output_directory: Path) -> str | None:
        """Execute the task in `message`. Return the reason why it failed, or None if it succeeded."""
        try:
            document = orjson.loads(message)
            if document["engine"] != compute_engine_digest():
                raise InputError(
                    "the worker has other Slicewave code than the study; install the same on both"
                )
            invalidate_caches()  # the task may have brought new modules
            with explain_full_temporary_disk():
                self._execute_task(Task.parse(document), output_directory)
        except (InputError, VerificationError) as error:
            return str(error)
        except DiskFullError as error:
            return f"{error.filename}: {error.strerror}"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
        return None

    def _execute_task(self, task: Task, output_directory: Path) -> None:
        """Write the result of `task`, and any model that it produces, into `output_directory`."""
        adapter = self._get_adapter(task.job)
        context = TaskContext(
            instance=task.case,
            solver=task.solver,
            settings=self._resolve_settings(task),
            stated_settings=task.settings,
            seed=task.seed,
            input_directory=self._directory,
            output_directory=output_directory,
        )
        start_cpu_seconds = time.process_time()
        if task.training:
            result = self._train_agent(task, adapter, context)
        elif not task.solver:
            result = _compute_bounds(adapter, context)
        else:
            result = adapter.run_solver(context)
            result["settings"] = {**result["settings"], **_get_portable_paths(task)}
        result["cpu_seconds"] = time.process_time() - start_cpu_seconds
        result["imports"] = self._record_user_imports() if task.may_run_user_code else {}
        result.setdefault("notes", [])
        result["task"] = task.model_dump(mode="json")
        (output_directory / RESULT).write_bytes(to_json(build_format_header("task") | result))

    def _get_adapter(self, job_name: JobName) -> StudyAdapter:
        if job_name not in self._adapters:
            previous_packages = _list_loaded_packages()
            self._adapters[job_name] = get_job(job_name).create_study_adapter()
            self._engine_packages |= _list_loaded_packages() - previous_packages
        return self._adapters[job_name]

    def _resolve_settings(self, task: Task) -> dict[str, Any]:
        """Return the settings of `task` with absolute paths, its inherited model and its matched values."""
        settings = task.settings | {name: str(self._directory / task.settings[name]) for name in task.paths}
        if task.model_from:
            settings["model"] = str(self._directory / get_model_path(task.model_from))
        for name, task_key in task.matches.items():
            settings[name] = self._read_matched_mean(task_key, name)
        return settings

    def _read_matched_mean(self, task_key: str, setting_name: str) -> float:
        """Return the mean of `setting_name` in the result of the task `task_key`."""
        metrics = orjson.loads((self._directory / get_result_path(task_key)).read_bytes())["metrics"]
        metric = get_metric_name(setting_name)
        if metric not in metrics:
            raise InputError(f'the solver that it matches has no metric "{metric}"; match another')
        return metrics[metric]

    def _record_user_imports(self) -> dict[str, list[str]]:
        """Return the root and digest of each package that tasks imported, except those sent with them."""
        for module_name, root in find_import_roots(self._engine_packages).items():
            package = get_top_package(module_name)
            is_known = package in self._engine_packages or package in self._user_imports
            if not is_known and root != self._directory / CODE:
                digest = compute_package_digest(package, [str(root)], self._start_time)
                self._user_imports[package] = [str(root), digest]
        return self._user_imports

    def _train_agent(self, task: Task, adapter: StudyAdapter, context: TaskContext) -> dict[str, Any]:
        network, inputs, settings = adapter.load_training_inputs(context, is_seen=task.training == "seen")
        with tempfile.TemporaryDirectory(dir=self._directory) as model_directory:
            training = train(
                task.solver,
                network,
                inputs,
                out=model_directory,
                settings=settings,
                seed=task.seed,
                count=task.length,
            )
            for name in (MODEL_FILE, CURVE_FILE):
                Path(model_directory, name).replace(context.output_directory / name)
        return {"results": training.results, "metrics": {"training_cpu_seconds": training.cpu_seconds}}


def _compute_bounds(adapter: StudyAdapter, context: TaskContext) -> dict[str, Any]:
    try:
        return {"bounds": adapter.compute_bounds(context)}
    except InputError as error:
        return {"bounds": {}, "notes": [f"there is no {adapter.bound_kind.label}: {error}"]}


def _list_loaded_packages() -> set[str]:
    return {get_top_package(name) for name in sys.modules}


def _get_portable_paths(task: Task) -> dict[str, str]:
    """Return the settings of `task` that name files, in a form that is the same on every machine."""
    paths = {name: task.settings[name] for name in task.paths}
    if task.model_from:
        paths["model"] = f"runs/{task.model_from}"
    return paths
