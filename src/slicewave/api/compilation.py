"""Filling the cache of compiled kernels in advance.

A kernel's signature depends on the types of nested arrays, which only a call reveals. So each of
`WARMUP_JOBS` runs a tiny job in a process of its own. Threads would not do, because Numba compiles under a
global lock.
"""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed

from slicewave.api import warmup_jobs
from slicewave.core.errors import InputError
from slicewave.core.processors import count_usable_cores


def compile_kernels(workers: int | None = None, *, progress: Callable[[int], None] | None = None) -> None:
    """Compile every kernel that the cache lacks, and save it there.

    Args:
        workers: The number of processes. The default is the number of usable cores.
        progress: Called with the number of warm-up jobs that have finished.

    Raises:
        InputError: `workers` is less than 1, or the cache cannot be written.
    """
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, got {workers}")
    executor = ThreadPoolExecutor(workers or count_usable_cores())
    try:
        futures = [executor.submit(_run_job, name) for name in warmup_jobs.WARMUP_JOBS]
        for finished_count, future in enumerate(as_completed(futures), 1):
            future.result()
            if progress:
                progress(finished_count)
    finally:
        executor.shutdown(cancel_futures=True)


def _run_job(name: str) -> None:
    command = [sys.executable, "-P", "-m", warmup_jobs.__name__, name]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if process.returncode == warmup_jobs.EXIT_CACHE_UNWRITABLE:
        raise InputError("the compiled code cannot be saved; set NUMBA_CACHE_DIR to a writable directory")
    if process.returncode:
        raise RuntimeError(f'the warm-up job "{name}" exited with {process.returncode}:\n{process.stderr}')
