"""Previews, drains, pre-emption and network changes on the controller's live page, in Chromium."""

import threading

import pytest

from tests.service.factories import make_flow, make_slice, make_topology


def test_long_preview_keeps_page_live_and_long_failure_reads_as_busy(harness, monkeypatch):
    has_started = threading.Event()
    may_finish = threading.Event()
    set_failed = harness.controller.set_failed

    def set_failed_slowly(*arguments, **keywords):
        has_started.set()
        may_finish.wait(timeout=60)
        return set_failed(*arguments, **keywords)

    monkeypatch.setattr(harness.controller, "set_failed", set_failed_slowly)
    harness.api.put("/v1/flows/call", json=make_flow("ab"))
    harness.sign_in()
    harness.click("#tab-lightpaths")
    harness.select_element("Site a")
    harness.click("#fail")
    harness.wait_until(has_started.is_set)
    harness.advance_clock(6000)
    harness.wait_for_text("#status", "Live")
    assert harness.api.get("/v1/load", timeout=30).json()["flows"]["running"] == 1
    assert "preview the failure of node Site a" in harness.get_text("#notice")

    may_finish.set()
    harness.wait_for_text("#preview b", "1 flow would be lost")
    has_started.clear()
    harness.api.put("/v1/flows/other", json=make_flow("ad"))
    harness.advance_clock(60_000)
    harness.wait_for_text("#preview-age", "The network has changed since")
    assert not has_started.is_set()  # a slow dry run is repeated only on request
    harness.click("#update-preview")
    harness.wait_for_text("#preview b", "2 flows would be lost")

    has_started.clear()
    may_finish.clear()
    harness.click("#confirm")
    harness.wait_until(has_started.is_set)
    harness.advance_clock(6000)
    harness.wait_for_text("#status", "The controller is busy")
    may_finish.set()
    harness.wait_for_text("#report", "2 flows lost")


def test_drain_is_previewed_applied_and_ended(harness):
    api = harness.api
    api.put("/v1/slices/pinned", json=make_slice(hosts="ab"))
    movable = make_slice(hosts="ac")
    movable["nodes"][0]["hosts"] = ["a", "d"]
    api.put("/v1/slices/filler", json={"nodes": [{"id": "x", "cpu": 10, "hosts": ["d"]}]})
    assert api.put("/v1/slices/movable", json=movable).json()["hosts"]["x"] == "a"
    api.delete("/v1/slices/filler")
    harness.sign_in()
    harness.select_element("Site a")
    harness.click("#drain")
    assert harness.wait_for_text("#preview b", "would").text.split("\n") == [
        "Nothing would be lost.",
        "1 slice would remain on it.",
        "1 slice would move to other hosts.",
    ]
    assert harness.get_text("#confirm-title") == "Drain node Site a?"
    assert api.get("/v1/drains").json()["nodes"] == []

    harness.click("#confirm")
    harness.wait_for_text("#report li", "It is still in use.")
    harness.wait_for_text("#report li", "Slice pinned was not moved")
    harness.wait_for_text("#items li:only-child", "pinned")
    assert harness.get_link_ids("drained") == {"ab", "da"}
    harness.click("#report button", "0 slices lost, 1 moved to other hosts")
    harness.wait_for_text("#items li:only-child", "movable Moved to other hosts")
    api.delete("/v1/slices/pinned")
    harness.wait_for_text("#report li", "No slice or flow uses it.")
    harness.wait_until(lambda: "pinned" not in harness.get_text("#report"))

    harness.click("#outages .restore", "End drain")
    harness.wait_until(lambda: not harness.find_all("#outages li, #map .drained"))
    assert api.get("/v1/drains").json()["nodes"] == []
    assert harness.browser.get_log("browser") == []


def test_page_follows_network_changes_and_preemption(harness):
    api = harness.api
    api.put("/v1/slices/cam", json=make_slice(cpu=8, bandwidth=5, hosts="ab"))
    harness.sign_in()
    harness.click("#items button", "cam")
    harness.select_element("Site a - Site b")
    harness.wait_for_text("#report", "5 of 10 bandwidth (50%)")
    new_link = {"id": "ac", "source": "a", "target": "c", "bandwidth": 10, "length_km": 20}
    assert api.patch("/v1/network", json={"links": [{"id": "ab", "bandwidth": 50}, new_link]}).is_success
    harness.wait_for_text("#report", "5 of 50 bandwidth (10%)")
    assert harness.get_link_ids("highlighted") == {"ab"}

    harness.select_element("Site a - Site c")
    harness.wait_for_text("#report", "0 of 10 bandwidth")
    assert api.patch("/v1/network", json={"remove_links": ["ac"]}).is_success
    harness.wait_until(lambda: not harness.find_all('[data-link="ac"], #report li'))

    urgent = make_slice(cpu=8, hosts="ab") | {"priority": 1, "preempt": True}
    assert api.put("/v1/slices/urgent", json=urgent).is_success
    harness.wait_for_text("#items li", "cam Lost: it was pre-empted by slice")
    harness.wait_for_text("#detail li", "Lost it was pre-empted by slice")
    assert harness.get_link_ids("highlighted") == set()
    harness.wait_for_text("#status", "Live")


@pytest.mark.parametrize(
    "harness", [{"topology": make_topology("ab bc ca", wavelengths=1), "max_flow_moves": 1}], indirect=True
)
def test_details_link_a_moved_flow_and_the_flow_that_it_admitted(harness):
    harness.api.put("/v1/flows/old", json=make_flow("ab", gbps=10))
    harness.api.put("/v1/flows/new", json=make_flow("ab", gbps=10) | {"max_latency_us": 150})
    harness.sign_in()
    harness.click("#tab-flows")
    harness.click("#items button", "old")
    harness.wait_for_text("#detail li", "Latest change rerouted")
    harness.click("#detail button", "Moved to admit flow new")
    harness.wait_for_text("#detail li", "Admitted by moving flow old")
