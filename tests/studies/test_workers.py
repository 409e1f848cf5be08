"""Studies that lose a process: the one that runs them, or a worker of a real Dask cluster."""

import errno
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import slicewave as sw
from slicewave.core.disk_space import DiskFullError
from slicewave.studies.matrix import Matrix
from slicewave.studies.spec import Study
from slicewave.studies.workers import start_local_workers
from tests.studies.factories import (
    FILES,
    collect_metrics,
    make_placement_study,
    write_study_with_user_solvers,
)

STUDY = """
job = "placement"
seeds = 3
solvers = ["monte-carlo", {{ solver = "own:Waiting", settings.lock_directory = '{lock_directory}' }}]
scenarios = [
    {{ network = "bteurope", count = 50 }},
    {{ network = '{files}/links.csv', nodes = '{files}/nodes.csv', requests = "slices.jsonl" }},
]
"""
BLOCKING_STUDY = """
job = "placement"
seeds = [1]
solvers = [{{ solver = "own:Waiting", settings.lock_directory = '{lock_directory}' }}]
scenarios = [{{ network = "bteurope", sweep.count = [1, 2] }}]
"""
TIMEOUT_SECONDS = 240  # the first run on a machine compiles


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@pytest.fixture(scope="module")
def lock_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("lock_directory")


def write_study_file(directory, lock_directory):
    file = write_study_with_user_solvers(directory, STUDY.format(lock_directory=lock_directory, files=FILES))
    (directory / "slices.jsonl").write_bytes((FILES / "slices.jsonl").read_bytes())
    return file


@pytest.fixture(scope="module")
def expected_metrics(tmp_path_factory, lock_directory):
    file = write_study_file(tmp_path_factory.mktemp("local"), lock_directory)
    result = sw.study(file, file.parent / "out", workers=1, report=False)
    assert (len(result.runs), result.failures) == (12, [])
    return collect_metrics(result)


@pytest.fixture
def wait_for_blocked_run(lock_directory, expected_metrics):
    """Block some runs. Yield a function that waits for one, and returns its parent and its process."""
    for path in lock_directory.iterdir():
        path.unlink()
    (lock_directory / "closed").touch()
    yield lambda: [
        psutil.Process(int(pid))
        for pid in wait_until(lambda: next(lock_directory.glob("*.waits"), None)).stem.split()
    ]
    (lock_directory / "closed").unlink(missing_ok=True)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_module(processes, *arguments, cwd):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], cwd=cwd)
    processes.enter_context(process)
    processes.callback(process.kill)
    return process


def test_killed_study_leaves_no_orphan_process_and_resumes(
    tmp_path, lock_directory, wait_for_blocked_run, expected_metrics
):
    file = write_study_file(tmp_path, lock_directory)
    with ExitStack() as processes:
        study = start_module(
            processes, "slicewave", "study", file, "--out", "out", "--workers", 1, cwd=tmp_path
        )
        _, child = wait_for_blocked_run()
        wait_until(lambda: len(list(tmp_path.glob("out/runs/[!.]*"))) == 4)
        study.kill()
    wait_until(lambda: has_ended(child))
    (lock_directory / "closed").unlink()
    resumed = sw.study(file, tmp_path / "out", workers=1, report=False)
    assert (resumed.computed, collect_metrics(resumed)) == (12 - 4, expected_metrics)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address of a scheduler on loopback, and the processes of its two workers."""
    directory = tmp_path_factory.mktemp("cluster")
    loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler_file = directory / "scheduler.json"
    scheduler = ["distributed.cli.dask_scheduler", "--port", 0, "--scheduler-file", scheduler_file]
    with ExitStack() as processes:
        start_module(processes, *scheduler, *loopback_options, cwd=directory)
        address = json.loads(wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text()))[
            "address"
        ]
        worker = ["distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", 1]
        workers = [
            start_module(processes, *worker, "--local-directory", ".", *loopback_options, cwd=directory)
            for _ in range(2)
        ]
        yield address, workers


def test_killed_study_leaves_no_child_on_dask_workers(
    tmp_path, lock_directory, wait_for_blocked_run, cluster
):
    address, workers = cluster
    parents = [psutil.Process(worker.pid) for worker in workers if worker.poll() is None]
    file = write_study_with_user_solvers(tmp_path, BLOCKING_STUDY.format(lock_directory=lock_directory))
    with ExitStack() as processes:
        arguments = ["study", file, "--out", "out", "--scheduler", address]
        study = start_module(processes, "slicewave", *arguments, cwd=tmp_path)
        _, busy_child = wait_for_blocked_run()
        child_directory = Path(busy_child.cmdline()[-1])
        study.kill()
    wait_until(lambda: not any(parent.children() for parent in parents))
    wait_until(lambda: not child_directory.exists())
    assert not any(map(has_ended, parents))


def test_cluster_results_equal_local_results_after_worker_loss(
    tmp_path, lock_directory, wait_for_blocked_run, expected_metrics, cluster
):
    address, workers = cluster
    file = write_study_file(tmp_path / "client", lock_directory)

    def delete_inputs(completed, total):
        """Delete the inputs once the study has started, so workers have only what it sends them."""
        for name in ("own.py", "sampling.py", "slices.jsonl"):
            (file.parent / name).unlink(missing_ok=True)

    with ThreadPoolExecutor(1) as thread:
        options = {"scheduler": address, "report": False, "progress": delete_inputs}
        future = thread.submit(sw.study, file, tmp_path / "out", **options)
        busy_worker, child = wait_for_blocked_run()
        (lost_worker,) = (worker for worker in workers if worker.pid == busy_worker.pid)
        lost_worker.kill()
        wait_until(lambda: has_ended(child))
        (lock_directory / "closed").unlink()
        result = future.result(TIMEOUT_SECONDS)
    assert collect_metrics(result) == expected_metrics


def test_full_temporary_disk_fails_task_and_leaves_no_truncated_input(tmp_path, monkeypatch):
    matrix = Matrix(Study.parse(make_placement_study(seeds=1)), tmp_path)
    (task,) = matrix.tasks.values()
    write_bytes = Path.write_bytes

    def write_half(path, content):
        write_bytes(path, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with start_local_workers(1) as submit:
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_bytes", write_half)
            with pytest.raises(DiskFullError, match=tempfile.gettempdir()):
                submit(task.message, matrix.files).result()
        assert submit(task.message, matrix.files).result().error is None


def test_worker_rejects_task_with_different_engine_digest(tmp_path):
    matrix = Matrix(Study.parse(make_placement_study(seeds=1)), tmp_path)
    (task,) = matrix.tasks.values()
    with start_local_workers(1) as submit:
        outcome = submit(task.message.replace(task.engine.encode(), b"older"), matrix.files).result()
    assert "other Slicewave code" in outcome.error
