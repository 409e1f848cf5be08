import pytest

from tests.service.browser_harness import BrowserHarness
from tests.service.factories import make_topology, open_client


@pytest.fixture
def state_path(tmp_path):
    return tmp_path / "state.db"


@pytest.fixture
def client(state_path):
    with open_client(state_path, periods=2) as client:
        yield client


@pytest.fixture
def harness(request, browser, state_path):
    """Yield the browser with a running controller. An indirect parameter gives its options."""
    harness = BrowserHarness(browser)
    harness.start(state_path=state_path, **{"topology": make_topology()} | getattr(request, "param", {}))
    yield harness
    browser.get("about:blank")
    harness.stop()
    browser.get_log("browser")


@pytest.fixture(autouse=True)
def disable_entry_cache(monkeypatch):
    """Make the controller read committed entries from disk, as it does when it has many."""
    monkeypatch.setattr("slicewave.service.controller._MAX_CACHED_ENTRIES", 0)
    monkeypatch.setattr("slicewave.service.slices._MAX_CACHED_SLICES", 0)
