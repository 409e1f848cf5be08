"""Reducing the work of the cyclic garbage collector."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 100_000  # Python's default is 700; cyclic garbage stays a little longer


def tune_garbage_collection() -> None:
    """Collect less often, and not at exit. It affects the whole process, so only an entry point calls it.

    Imports allocate about a million long-lived objects, and scanning those is a third of a short command.
    """
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable garbage collection while a `with` block allocates many long-lived objects.

    The collector would rescan them repeatedly, which makes the running time superlinear in their number.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
