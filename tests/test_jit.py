"""One test per use of Numba's internals, so that after an upgrade the failing test shows what changed."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numba
import numpy as np
import pytest
from filelock import FileLock

from slicewave import jit
from slicewave.jit import cache, inline, kernel, monomorphic_kernel, trailing_zeros
from slicewave.jit.cpu_timer import cpu_timer, notify_on_first_compile
from slicewave.jit.prefetch import prefetch
from slicewave.jit.references import passed_by_reference

TESTED_NUMBA_VERSION = "0.68"

PAIR_MODULE = "from typing import NamedTuple\nclass Pair(NamedTuple):\n    {}: int\n    {}: int\n"
KERNEL_MODULE = """
import numpy as np
from slicewave.jit import kernel
from slicewave.pair import Pair

@kernel
def get_value(values, pair):
    return values[pair.first]

print(get_value(np.arange(5)[:2], Pair(first=3, second=4)), sum(get_value.stats.cache_hits.values()))
"""


def test_numba_version_is_the_tested_one():
    assert numba.__version__.startswith(f"{TESTED_NUMBA_VERSION}."), (
        f"slicewave.jit depends on internals of Numba {TESTED_NUMBA_VERSION}. Make the other tests in this "
        f"file pass with {numba.__version__}, then update TESTED_NUMBA_VERSION and the pin in pyproject.toml"
    )


@pytest.fixture
def run_kernel_process(tmp_path):
    """Return a function that runs a kernel in a new process, which prints its result and its cache hits."""
    package = tmp_path / "slicewave"
    shutil.copytree(Path(jit.__file__).parent, package / "jit")
    (package / "__init__.py").touch()
    (package / "user.py").write_text(KERNEL_MODULE)
    (package / "pair.py").write_text(PAIR_MODULE.format("first", "second"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}

    def run_process(**variables):
        command = [sys.executable, "-B", "-c", "import slicewave.user"]
        return subprocess.run(
            command, cwd=tmp_path, env=environment | variables, capture_output=True, text=True
        )

    return run_process


def test_cache_is_invalidated_by_imported_module_and_numba_options(run_kernel_process, tmp_path):
    assert run_kernel_process().stdout == "3 0\n"
    assert run_kernel_process().stdout == "3 1\n"
    assert "IndexError" in run_kernel_process(NUMBA_BOUNDSCHECK="1").stderr
    assert run_kernel_process(NUMBA_OPT="1").stdout == "3 0\n"
    (tmp_path / "slicewave/pair.py").write_text(PAIR_MODULE.format("second", "first"))
    assert run_kernel_process().stdout == "3 0\n"


def test_concurrent_processes_compile_a_kernel_once(run_kernel_process):
    with ThreadPoolExecutor(2) as executor:
        processes = [executor.submit(run_kernel_process) for _ in range(2)]
    assert sorted(process.result().stdout for process in processes) == ["3 0\n", "3 1\n"]


def test_unwritable_cache_gives_one_warning(run_kernel_process, tmp_path):
    blocking_file = tmp_path / "slicewave/__pycache__"
    blocking_file.touch()  # unlike a read-only directory, a file also stops root
    process = run_kernel_process(HOME=str(blocking_file), XDG_CACHE_HOME=str(blocking_file))
    assert process.stdout == "3 0\n"
    assert process.stderr.count("set NUMBA_CACHE_DIR") == 1


def add_one(value):
    return value + 1


def call_new_kernel(argument):
    """Return the result of a new dispatcher for `add_one`, and its number of disk cache hits."""
    dispatcher = kernel(add_one)
    return dispatcher(argument), sum(dispatcher.stats.cache_hits.values())


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zero_filled": lambda content: bytes(len(content)),
    "bytes_replaced": lambda content: content.replace(b"_one", b"_two").replace(b".nbc", b".nbx"),
}


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_cache_file_is_recompiled_and_overwritten(cache_directory, suffix, corruption):
    assert call_new_kernel(1) == (2, 0)
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert call_new_kernel(1) == (2, 0)
    assert call_new_kernel(1) == (2, 1)


def test_data_file_of_another_signature_is_a_cache_miss(cache_directory):
    call_new_kernel(1)
    call_new_kernel(0.5)
    integer_path, float_path = sorted(cache_directory.rglob("*.nbc"))
    shutil.copy(integer_path, float_path)
    assert call_new_kernel(0.5) == (1.5, 0)


def test_kernel_compiles_after_its_lock_times_out(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "_LOCK_TIMEOUT_SECONDS", 0)
    call_new_kernel(1)
    (index_path,) = cache_directory.rglob("*.nbi")
    with FileLock(f"{index_path}.lock", blocking=False):
        assert call_new_kernel(0.5) == (1.5, 0)


def test_failed_compilation_releases_the_lock(cache_directory):
    call_new_kernel(1)
    (index_path,) = cache_directory.rglob("*.nbi")
    dispatcher = kernel(add_one)
    with pytest.raises(numba.TypingError):
        dispatcher(None)
    with FileLock(f"{index_path}.lock", blocking=False) as lock:
        assert lock.is_locked


def test_kernel_cannot_allocate():
    with pytest.raises(numba.NumbaError, match="NRT"):
        kernel(lambda count: np.zeros(count).sum())(3)


def test_monomorphic_kernel_calls_inlined_function_and_intrinsic():
    find_lowest_bit = inline(lambda word: trailing_zeros(word))
    compiled = monomorphic_kernel(lambda words, index: find_lowest_bit(words[index]))
    words = np.array([1, 40, 2**63], np.uint64)
    assert [compiled(words, index) for index in range(3)] == [0, 3, 63]


def test_prefetch_accepts_any_index():
    @kernel
    def read_first(values, index):
        prefetch(values, index)
        return values[0]

    assert [read_first(np.array([7]), index) for index in (0, -5, 10**12)] == [7, 7, 7]


class NestedTuple(NamedTuple):
    flag: bool
    table: np.ndarray
    other_flag: bool


@passed_by_reference
class OuterTuple(NamedTuple):
    flag: bool
    nested: NestedTuple
    pair: tuple[int, float]
    out: np.ndarray


@monomorphic_kernel
def read_last_row(nested, column):
    return nested.table[-1, column]


@monomorphic_kernel
def write_fields(outer):
    outer.out[0] = outer.flag
    outer.out[1] = outer.nested.flag
    outer.out[2] = outer.nested.other_flag
    outer.out[3] = outer.pair[0]
    outer.out[4] = outer.pair[1]
    outer.out[5] = read_last_row(outer.nested, 1)


def test_reference_exposes_every_field_type_and_copies_use_their_own_arrays():
    strided_table = np.arange(12).reshape(3, 4)[:, ::2]
    original = OuterTuple(True, NestedTuple(False, strided_table, True), (7, 2.5), np.zeros(6))
    write_fields(original)
    assert original.out.tolist() == [1, 0, 1, 7, 2.5, 10]
    for duplicate in (copy.deepcopy(original), pickle.loads(pickle.dumps(original))):
        original.out[:] = 0
        duplicate.out[:] = 0
        write_fields(duplicate)
        assert not original.out.any()
        assert duplicate.out[3] == 7
    write_fields(original._replace(pair=(8, 0.0)))
    assert original.out[3] == 8


def test_compilation_is_announced_once_and_excluded_from_cpu_time():
    announcements = []
    with cpu_timer() as get_cpu_seconds, notify_on_first_compile(lambda: announcements.append(True)):
        start_seconds = get_cpu_seconds()
        assert numba.njit(lambda x: x + 1)(1) + numba.njit(lambda x: x + 2)(1) == 5
        total_seconds = process_time() - start_seconds
        measured_seconds = get_cpu_seconds() - start_seconds
    assert announcements == [True]
    assert measured_seconds < total_seconds / 2
