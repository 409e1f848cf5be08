import os
import shutil
import signal
from pathlib import Path

import pytest

import slicewave
from slicewave.core.garbage_collection import tune_garbage_collection

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # blocks all hosts but loopback
    "--window-size=1400,900",
]


_INITIAL_CACHE_FILES = pytest.StashKey[set]()


def pytest_addoption(parser):
    parser.addoption(
        "--precompiled", action="store_true", help="fail if `slicewave compile` has left a kernel to compile"
    )


def pytest_configure():
    tune_garbage_collection()


def _list_cache_files():
    """Return the files of machine code beside the package. There is one for each signature of a kernel."""
    return set(Path(slicewave.__file__).parent.rglob("*.nbc"))


def pytest_sessionstart(session):
    session.stash[_INITIAL_CACHE_FILES] = _list_cache_files()


def pytest_sessionfinish(session):
    """With --precompiled, fail if any test, or any process that it started, has compiled a kernel."""
    if session.config.getoption("precompiled") and not hasattr(session.config, "workerinput"):
        new_files = _list_cache_files() - session.stash[_INITIAL_CACHE_FILES]
        for path in sorted(new_files):
            print(f"\nA test compiled {path.name}; call that kernel in api/warmup_jobs.py.")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _isolate_cache(tmp_path_factory):
    """Keep the signal quality figures of the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SLICEWAVE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def in_process_studies():
    """Run a module's studies without worker processes. They must use only built-in solvers."""
    from tests.studies.in_process import start_worker_thread

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("slicewave.studies.runner.start_local_workers", start_worker_thread)
        yield


@pytest.fixture
def ctrl_c():
    """Make SIGINT raise KeyboardInterrupt here and in child processes, even in a background job."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """Yield a Selenium driver for headless Chromium. `browser.get_log("browser")` returns the console log."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    chromedriver = shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("this test needs a browser: put chromium and chromedriver on PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in [*_CHROMIUM_FLAGS, f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium refuses to start as root without it
    # Given the driver's path, Selenium does not try to download one.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver
