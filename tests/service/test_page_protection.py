"""Backups, and slices on lightpaths, on the controller's live page in Chromium."""

import pytest

from tests.service.factories import make_flow, make_protected_slice, make_slice, make_topology

# Three disjoint paths lead from a to b, with one, two and three links.
THETA = make_topology("ab ac cb ad de eb")


@pytest.mark.parametrize("harness", [{"topology": THETA}], indirect=True)
def test_page_tells_working_from_backup_use_and_labels_each_change(harness):
    api = harness.api
    api.put("/v1/slices/cam", json=make_protected_slice("ab", bandwidth=3))
    api.put("/v1/slices/local", json=make_slice(bandwidth=2, hosts="ac"))
    api.put("/v1/flows/bulk", json=make_flow("ab"))
    api.put("/v1/flows/call", json=make_flow("ab") | {"protected": True})
    harness.sign_in()
    harness.select_element("Site a - Site c")
    harness.wait_for_text("#report li", "Working 1 slice, 2 bandwidth")
    harness.wait_for_text("#items li", "local on Site a, Site c working")
    harness.click("#report button", "Backup 1 slice and 1 flow, 3 bandwidth, 1 backup-only lightpath")
    harness.wait_for_text("#items li:only-child", "cam on Site a, Site b backup")
    harness.click("#tab-lightpaths")
    harness.wait_for_text("#items li:only-child", "1 flow backup only")

    harness.select_element("Site a - Site b")
    harness.click("#fail")
    summary = harness.wait_for_text("#preview b", "would").text
    assert summary.split("\n") == [
        "Nothing would be lost.",
        "1 flow would be rerouted.",
        "1 slice and 1 flow would switch to a backup.",
    ]
    harness.click("#cancel")
    api.put("/v1/failures/links/ab")
    harness.click("#report button", "0 flows lost, 1 rerouted, 1 switched to a backup")
    harness.wait_for_text("#items li", "bulk Site a → Site b, rerouted")
    harness.click("#items button", "call Site a → Site b, switched to a backup")
    harness.wait_for_text("#detail li", "Working route Site a → Site c → Site b switched to backup")

    api.put("/v1/failures/links/de")
    harness.wait_for_text("#totals .unprotected", "2")
    harness.wait_for_text("#detail li", "Latest change lost a backup")
    harness.click("#totals .unprotected button")
    harness.wait_for_text("#items li:only-child", "call Site a → Site b, 1 Gbps switched to backup no backup")
    harness.click("#tab-slices")
    harness.click("#items li:only-child button", "cam on Site a, Site b switched to backup no backup")

    api.delete("/v1/failures/links/de")
    harness.wait_for_text("#detail li", "Latest change given a new backup")
    harness.wait_for_text("#detail li", "backup Site a → Site d → Site e → Site b switched to backup")
    harness.wait_until(lambda: not harness.find_all("#items li, #totals .unprotected"))


@pytest.mark.parametrize("harness", [{"topology": make_topology(wavelengths=1)}], indirect=True)
def test_reason_for_missing_backup_follows_repair(harness):
    api = harness.api
    api.put("/v1/flows/full", json=make_flow("dc", gbps=10))  # takes the only wavelength of the other path
    api.put("/v1/failures/links/bc")
    api.put("/v1/flows/call", json=make_flow("ab") | {"protected": True})
    harness.sign_in()
    harness.click("#tab-flows")
    harness.click("#items button", "call")
    harness.wait_for_text("#detail li", "every route crosses")
    api.delete("/v1/failures/links/bc")
    harness.wait_for_text("#detail li", "no disjoint route has enough capacity")
    assert api.get("/v1/flows/call").json()["unprotected"].startswith("no disjoint route has enough capacity")


def test_dual_homed_flow_is_shown_from_the_source_in_use(harness):
    harness.api.put("/v1/flows/home", json=make_flow("ab") | {"backup_source": "Site c"})
    harness.sign_in()
    harness.click("#tab-flows")
    harness.click("#items button", "home")
    harness.wait_for_text("#detail li", "Backup Site c → Site b")
    harness.api.put("/v1/failures/nodes/a")
    harness.wait_for_text("#detail li", "Working route Site c → Site b switched to backup")


@pytest.mark.parametrize("harness", [{"transport": "lightpaths"}], indirect=True)
def test_slice_is_drawn_with_its_lightpaths(harness):
    harness.api.put("/v1/flows/full", json=make_flow("ab", gbps=10))  # fills wavelength 0 of link ab
    harness.api.put("/v1/slices/cam", json=make_protected_slice("ba", bandwidth=4))
    harness.sign_in()
    harness.click("#items button", "cam")
    harness.wait_for_text("#detail li", "x to y 4 Gbps on Site b → Site a")
    harness.wait_for_text("#detail li", "Backup on λ0 Site b → Site c → Site d → Site a")
    labels = {label.get_attribute("data-on-link"): label.text for label in harness.find_all(".wavelengths")}
    assert labels == {"ab": "λ1", "bc": "(λ0)", "cd": "(λ0)", "da": "(λ0)"}

    harness.click("#detail button", "On λ1 Site b → Site a")
    harness.click("#detail button", "1 slice List them")
    harness.wait_for_text("#list-filter", "Only on lightpath")
    harness.wait_for_text("#items li:only-child", "cam")
    harness.click("#tab-fullest")
    harness.click("#items li:first-child button", "Site a - Site b 2 of 2 wavelengths (100%)")
    harness.wait_for_text("#items li:nth-child(2)", "Site a - Site b")
    assert harness.get_text("#report").split("\n") == [
        "Utilisation 2 of 2 wavelengths (100%)",
        "Working 1 slice and 1 flow, 2 lightpaths",
    ]
    assert harness.browser.get_log("browser") == []
