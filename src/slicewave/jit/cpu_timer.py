"""Listeners for Numba's compilation events, to announce compilation and to exclude it from CPU times."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from threading import get_ident
from time import process_time, thread_time

from numba.core import event


@contextmanager
def cpu_timer(this_thread: bool = False) -> Iterator[Callable[[], float]]:
    """Yield a function that returns the CPU time in seconds, less that of compiling or loading kernels.

    The time is that of the whole process, or with `this_thread`, that of the calling thread.
    """
    compile_timer = _EventTimer(thread_id=get_ident() if this_thread else None)
    with event.install_listener("numba:compiler_lock", compile_timer):
        yield lambda: compile_timer.read_clock() - compile_timer.seconds


def notify_on_first_compile(announce: Callable[[], None]) -> AbstractContextManager[object]:
    """Return a context manager in which `announce` is called once, when the first compilation starts."""
    return event.install_listener("numba:compile", _EventTimer(cache(announce)))


class _EventTimer(event.Listener):  # type: ignore[misc]
    """Accumulates the CPU time of Numba events, of all threads or in `thread_id`. Nested ones count once."""

    def __init__(
        self, start_callback: Callable[[], None] = lambda: None, thread_id: int | None = None
    ) -> None:
        self.seconds = 0.0
        self.read_clock = process_time if thread_id is None else thread_time
        self._depth = 0
        self._start_callback = start_callback
        self._thread_id = thread_id

    def on_start(self, _: object) -> None:
        if self._thread_id in (None, get_ident()):
            self._start_callback()
            if not self._depth:
                self.seconds -= self.read_clock()
            self._depth += 1

    def on_end(self, _: object) -> None:
        if self._thread_id in (None, get_ident()):
            self._depth -= 1
            if not self._depth:
                self.seconds += self.read_clock()
