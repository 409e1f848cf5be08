"""A replacement for a study's worker processes, which take over a second to start."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from slicewave.studies.task_executor import TaskExecutor
from slicewave.studies.tasks import TaskOutcome


@contextmanager
def start_worker_thread(worker_count, import_path):
    """Yield what `start_local_workers` does, but execute each task in one thread of this process."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(1) as thread:
        directory = Path(name)
        yield partial(thread.submit, _execute_task, TaskExecutor(directory), directory)


def _execute_task(executor, directory, message, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    output_directory = Path(tempfile.mkdtemp(dir=directory))
    if error := executor.try_task(message, output_directory):
        return TaskOutcome({}, error)
    return TaskOutcome({path.name: path.read_bytes() for path in output_directory.iterdir()})
