"""The main program of a worker process.

It reads one JSON task per line from standard input, and answers each with one JSON line: null, or the reason
why the task failed.
"""

import os
import queue
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import BinaryIO

import orjson

from slicewave.core.garbage_collection import tune_garbage_collection

OUTPUT_DIRECTORY = "out"  # inside the worker's directory

_STDIN = 0
_STDOUT = 1
_STDERR = 2


def serve_tasks(directory: Path) -> None:
    """Execute tasks whose files are in `directory`, until the parent process closes the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt stops
    # The protocol gets private descriptors, so that a solver can neither read from nor print into it.
    requests = os.fdopen(os.dup(_STDIN), "rb")
    responses = os.fdopen(os.dup(_STDOUT), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
    os.dup2(_STDERR, _STDOUT)
    pending_lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_forward_requests, args=(requests, pending_lines, directory), daemon=True).start()
    # These are slow to import, so the signal handler and the reader thread are set up first.
    from slicewave.studies.task_executor import TaskExecutor
    from slicewave.studies.tasks import CODE

    executor = TaskExecutor(directory)
    sys.path.insert(0, str(directory / CODE))
    while line := pending_lines.get():
        failure = executor.try_task(line, directory / OUTPUT_DIRECTORY)
        if failure:
            failure = failure.replace(f"{directory}{os.sep}", "")
        sys.stdout.flush()
        responses.write(orjson.dumps(failure) + b"\n")


def _forward_requests(requests: BinaryIO, pending_lines: queue.SimpleQueue[bytes], directory: Path) -> None:
    """Queue each request, and exit the process as soon as its parent has gone, even during a task."""
    for line in requests:
        pending_lines.put(line)
    shutil.rmtree(directory, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    tune_garbage_collection()
    serve_tasks(Path(sys.argv[1]))
