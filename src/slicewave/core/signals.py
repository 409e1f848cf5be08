"""Handling of SIGINT (Ctrl-C) and SIGTERM.

Python runs signal handlers only between bytecode instructions, and therefore never inside a compiled kernel.
A watchdog thread forces the process to exit if the main thread does not stop by itself.
"""

import atexit
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

GRACE_SECONDS = 0.5  # how long a command has to stop by itself before the watchdog exits the process

_SIGNAL_EXIT_BASE = 128  # by shell convention, the exit status after a signal is this plus its number
_SHUTDOWN_SWITCH_INTERVAL_SECONDS = 1e-4  # by default each cleanup step could wait 5 ms for the GIL

_interrupt_callbacks: list[Callable[[], None]] = []
_critical_section_lock = threading.RLock()


def install_signal_handlers() -> threading.Event:
    """Make SIGINT and SIGTERM terminate this process within a second.

    Returns:
        An event that is set when either signal arrives.
    """
    signal_received = threading.Event()
    received_signal_number = 0
    wakeup_reader, wakeup_writer = socket.socketpair()
    wakeup_writer.setblocking(False)
    signal.set_wakeup_fd(wakeup_writer.detach())
    signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(_SIGNAL_EXIT_BASE + signal_number))

    def force_exit() -> None:
        with _critical_section_lock:
            for callback in _interrupt_callbacks[::-1]:
                with suppress(Exception):
                    callback()
            os._exit(_SIGNAL_EXIT_BASE + received_signal_number)

    def run_watchdog() -> None:
        nonlocal received_signal_number
        while received_signal_number not in (signal.SIGINT, signal.SIGTERM):
            received_signal_number = wakeup_reader.recv(1)[0]
        signal_received.set()
        sys.setswitchinterval(_SHUTDOWN_SWITCH_INTERVAL_SECONDS)
        time.sleep(GRACE_SECONDS)
        force_exit()

    def skip_interpreter_shutdown() -> None:
        if signal_received.is_set():  # unloading the libraries is slow
            force_exit()

    threading.Thread(target=run_watchdog, daemon=True).start()
    atexit.register(skip_interpreter_shutdown)
    return signal_received


@contextmanager
def suspend_forced_exit() -> Iterator[None]:
    """Disable the watchdog in a block that handles SIGINT and SIGTERM with its own graceful shutdown."""
    if not _is_main_thread():
        yield
        return
    wakeup_descriptor = signal.set_wakeup_fd(-1)
    try:
        yield
    finally:
        signal.set_wakeup_fd(wakeup_descriptor)


@contextmanager
def call_on_interrupt(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` if the block raises KeyboardInterrupt, or if the watchdog exits the process in it."""
    _interrupt_callbacks.append(callback)
    try:
        yield
    except KeyboardInterrupt:
        callback()
        raise
    finally:
        _interrupt_callbacks.remove(callback)


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Defer the first SIGINT until the block ends. A second one raises KeyboardInterrupt immediately.

    It has no effect outside the main thread, or if a custom SIGINT handler is installed.

    Yields:
        An event that is set when the signal arrives.
    """
    interrupted = threading.Event()
    previous_handler = signal.getsignal(signal.SIGINT)
    if not _is_main_thread() or previous_handler is not signal.default_int_handler:
        yield interrupted
        return

    def record_interrupt(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous_handler)

    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt


@contextmanager
def critical_section() -> Iterator[None]:
    """Protect a short block, such as a series of renames, from the first SIGINT and from the watchdog."""
    with defer_interrupt(), _critical_section_lock:
        yield


def _is_main_thread() -> bool:
    """Return whether this is the main thread, which alone can install and run signal handlers."""
    return threading.current_thread() is threading.main_thread()
