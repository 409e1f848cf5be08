"""Numba's disk cache, keyed on every source file that a kernel's machine code depends on."""

import hashlib
import io
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import config, event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile, InTreeCacheLocator
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_IMPORT_PATTERN = re.compile(r"^from (slicewave[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SOURCE_ROOT = Path(__file__).parents[2]
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LOCK_TIMEOUT_SECONDS = 180  # exceeds any kernel's compile time, and bounds the wait for a suspended process


class _ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    """Locates a read-only cache, such as one that was filled when a container image was built."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImplementation(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class _ChecksummedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """A kernel's index and data files. A truncated or corrupt file is a cache miss, and is overwritten.

    Each file ends with a checksum, which pickle ignores. Catching exceptions would not do: corrupt machine
    code can unpickle without an error, and then crash the process.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        # A rebuilt index reuses file names, so a data file may hold the code for another signature.
        saved_key, data = super().load(key) or (None, None)
        return data if saved_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _has_valid_checksum(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _has_valid_checksum(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        buffer = io.BytesIO()
        yield buffer
        content = buffer.getvalue()
        with super()._open_for_write(filepath) as file:
            file.write(content + hashlib.sha256(content).digest())


def _has_valid_checksum(path: str) -> bool:
    """Return whether the file at `path` is readable and ends with the SHA-256 digest of its other bytes."""
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]


class SourceKeyedCache(FunctionCache):  # type: ignore[misc]
    """A cache keyed on the modules that a kernel imports, transitively, NUMBA_BOUNDSCHECK and NUMBA_OPT.

    Numba checks only the kernel's own file, so it would use stale machine code after a change to a NamedTuple
    or a function that is defined elsewhere.

    A miss locks the kernel until its `lock_scope` exits. Of several processes that need a kernel, one
    therefore compiles it, and the others wait and load it.
    """

    _impl_class = _CacheImplementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        checks_suffix = "-checked" if config.BOUNDSCHECK else ""
        key = f"{_compute_source_digest(function.__module__)}-O{int(config.OPT)}{checks_suffix}"
        self._held_locks = ExitStack()
        self._cache_file = _ChecksummedCacheFile(
            cache_path=self._cache_path,
            filename_base=f"{self._impl.filename_base}.{key}",
            source_stamp=self._impl.locator.get_source_stamp(),
        )

    @contextmanager
    def lock_scope(self) -> Iterator[None]:
        """Run a block, or as a decorator a function, that loads a signature or else compiles and saves it."""
        with global_compiler_lock, self._held_locks:  # the first keeps other threads out of the second
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a cached signature without importing Numba's compiler, which takes half a second."""
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context) or self._lock_and_load(signature, context)

    def _lock_and_load(self, signature: Any, context: Any) -> Any:
        """Acquire the kernel's file lock, and load `signature` if the previous holder has saved it.

        Raises:
            OSError: The cache is not writable, or the lock timed out.
        """
        from filelock import FileLock  # slow to import, and only a miss needs it

        with event.trigger_event("numba:compile"):  # so that the wait is announced as compilation
            lock = FileLock(f"{self._cache_file._index_path}.lock")
            self._held_locks.enter_context(lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS))
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._save_overload(signature, compiled)
        except OSError:
            _warn_cache_unwritable()


@cache
def _warn_cache_unwritable() -> None:
    logging.getLogger("slicewave").warning(
        "The compiled code cannot be saved, so each run compiles it again. To keep it, set NUMBA_CACHE_DIR "
        "to a writable directory."
    )


@cache
def _compute_source_digest(module: str) -> str:
    """Return a hash of `module` and of every Slicewave module that it imports, transitively."""
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imported = _read_source_and_imports(name)
            pending += imported
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def _read_source_and_imports(module: str) -> tuple[str, list[str]]:
    """Return the source of `module`, or "" if it is no module, and the dotted names that it imports."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    package = path / "__init__.py"
    path = package if package.is_file() else path.with_suffix(".py")
    source = path.read_text(encoding="utf-8") if path.is_file() else ""
    imported = []
    for parent, names in _IMPORT_PATTERN.findall(source):
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return source, imported
