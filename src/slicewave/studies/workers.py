"""Executing tasks on this machine's cores, or on a Dask cluster.

Either way a task runs in a single-threaded child process, which receives it through a pipe. So results do not
depend on the machine, CPU times are the task's own, and a solver that crashes fails only its own task.
The processes are not `multiprocessing`'s, which would run the caller's script again. Nor are they loky's,
which a Dask worker may not start, which outlive a killed parent, and which all fail when one crashes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import orjson

from slicewave.core.disk_space import explain_full_temporary_disk
from slicewave.core.errors import InputError
from slicewave.core.output_directory import atomic_file
from slicewave.core.processors import count_usable_cores
from slicewave.studies import worker_main
from slicewave.studies.tasks import Files, TaskOutcome, compute_digest

# Takes a task's message and files, and returns a future of its TaskOutcome.
Submit: TypeAlias = Callable[[bytes, Files], Any]

_WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
    "NPROC": "1",  # XLA sizes its thread pools by this
    "PYTHONHASHSEED": "0",  # a user's solver may iterate over a set of strings
}
_DISCONNECT_EVENT = "remove-client"
_CONNECTION_EVENTS = ("add-client", _DISCONNECT_EVENT)  # in the scheduler's log; a client can reconnect
_CONNECT_TIMEOUT_SECONDS = 10
_CLIENT_POLL_SECONDS = 2  # trades requests to the scheduler against how long a killed study's runs continue


class _WorkerProcess:
    """A child process that runs `worker_main`, with a temporary directory for its tasks' files."""

    def __init__(self, import_path: Sequence[str]) -> None:
        with explain_full_temporary_disk():
            self._directory = Path(tempfile.mkdtemp(prefix="slicewave-"))
        python_path = os.pathsep.join(filter(None, import_path))
        self.process = subprocess.Popen(
            [sys.executable, "-BP", "-m", worker_main.__name__, self._directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _WORKER_ENVIRONMENT | {"PYTHONPATH": python_path},
        )

    def execute_task(self, message: bytes, files: Files) -> TaskOutcome:
        assert self.process.stdin
        assert self.process.stdout
        output_directory = self._directory / worker_main.OUTPUT_DIRECTORY
        shutil.rmtree(output_directory, ignore_errors=True)
        with explain_full_temporary_disk():
            output_directory.mkdir()
            self._write_inputs(files)
        with suppress(BrokenPipeError):
            self.process.stdin.write(message + b"\n")
            self.process.stdin.flush()
        response = self.process.stdout.readline()
        if not response:
            status = self.process.wait()
            return TaskOutcome(
                {}, f"its process ended with status {status}, by a crash or for lack of memory"
            )
        error = orjson.loads(response)
        if error:
            return TaskOutcome({}, error)
        return TaskOutcome({path.name: path.read_bytes() for path in output_directory.iterdir()})

    def _write_inputs(self, files: Files) -> None:
        for name, content in files.items():
            path = self._directory / name
            if not path.exists():  # within a study, a name always has the same content
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_file(path) as staged_path:  # a later task must not find a truncated input
                    staged_path.write_bytes(content)

    def close(self) -> None:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        shutil.rmtree(self._directory, ignore_errors=True)


class _WorkerPool:
    """The worker processes of one study on one machine: one for each concurrent call of `execute_task`."""

    def __init__(self, import_path: Sequence[str] = sys.path) -> None:
        self._import_path = import_path
        self._lock = threading.Lock()
        self._idle_workers: list[_WorkerProcess] = []
        self._busy_workers: set[_WorkerProcess] = set()
        self.closed = threading.Event()

    def execute_task(self, message: bytes, files: Files) -> TaskOutcome:
        with self._lock:
            if self.closed.is_set():
                return TaskOutcome({}, "the study was stopped")
            worker = self._idle_workers.pop() if self._idle_workers else _WorkerProcess(self._import_path)
            self._busy_workers.add(worker)
        try:
            return worker.execute_task(message, files)
        finally:
            with self._lock:
                self._busy_workers.remove(worker)
                if self.closed.is_set() or worker.process.poll() is not None:
                    worker.close()
                else:
                    self._idle_workers.append(worker)

    def close(self) -> None:
        with self._lock:
            self.closed.set()
            for worker in self._busy_workers:
                worker.process.kill()
            while self._idle_workers:
                self._idle_workers.pop().close()


@contextmanager
def start_local_workers(worker_count: int | None, import_path: Sequence[str] = sys.path) -> Iterator[Submit]:
    """Yield a function that submits a task to `worker_count` local processes, by default one per core."""
    pool = _WorkerPool(import_path)
    threads = ThreadPoolExecutor(worker_count or count_usable_cores())
    try:
        yield lambda message, files: threads.submit(pool.execute_task, message, files)
    finally:
        pool.close()
        threads.shutdown(cancel_futures=True)


@contextmanager
def connect_cluster_workers(address: str, print_note: Callable[[str], None]) -> Iterator[Submit]:
    """Yield a function that submits a task to the Dask scheduler at `address`."""
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise InputError('a scheduler needs Dask; install it with pip install "slicewave[cluster]"') from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: {error}; give the address that `dask scheduler` printed") from None
    file_futures: dict[str, Any] = {}

    def submit_task(message: bytes, files: Files) -> Any:
        for name in files.keys() - file_futures.keys():
            # A task, unlike scattered data, is recomputed if the worker that has its result is lost.
            file_futures[name] = client.submit(bytes, files[name], key=f"input-{compute_digest(files[name])}")
        task_files = {name: file_futures[name] for name in files}
        key = f"run-{compute_digest(message + client.id.encode())}"
        return client.submit(_execute_on_cluster, client.id, message, task_files, key=key)

    with client:
        if not client.nthreads():
            print_note(f"No worker has joined {address} yet. The study waits for one.")
        try:
            yield submit_task
        finally:
            with suppress(Exception):  # the scheduler may have stopped
                client.run(_close_client_pool, client.id, on_error="ignore")


_pools_by_client: dict[str, _WorkerPool] = {}  # in a Dask worker, by the id of the study's client


def _execute_on_cluster(client_id: str, message: bytes, files: Files) -> TaskOutcome:
    from distributed import get_client

    new_pool = _WorkerPool()
    pool = _pools_by_client.setdefault(client_id, new_pool)
    if pool is new_pool:
        arguments = (pool, client_id, get_client())
        threading.Thread(target=_close_on_disconnect, args=arguments, daemon=True).start()
    return pool.execute_task(message, files)


def _close_on_disconnect(pool: _WorkerPool, client_id: str, worker_client: Any) -> None:
    """Close `pool` when the scheduler logs that the client `client_id` has disconnected.

    A killed study cannot call `_close_client_pool`, and Dask does not interrupt a task that has started.
    """
    while not pool.closed.wait(_CLIENT_POLL_SECONDS):
        try:
            events = worker_client.get_events(client_id)
        except OSError:
            continue  # a Dask worker that has lost its scheduler exits, and so do its child processes
        actions = [event["action"] for _, event in events if event["action"] in _CONNECTION_EVENTS]
        if actions and actions[-1] == _DISCONNECT_EVENT:
            pool.close()


def _close_client_pool(client_id: str) -> None:
    """Close the pool of `client_id`. It stays registered, so that a task that arrives late is refused."""
    _pools_by_client.setdefault(client_id, _WorkerPool()).close()
