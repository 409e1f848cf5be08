"""The controller's live page, in Chromium."""

import time
from dataclasses import replace

import pytest
from selenium.webdriver import ActionChains

from tests.browser_assertions import WIDTH_BY_DEVICE, emulate_device, find_layout_defects
from tests.service.factories import make_flow, make_protected_slice, make_slice, make_topology

MARKUP = "<img src=x onerror=alert(1)>"
# Draws a second map with 80 nodes, and returns the labels that are nearer to another node than to their own.
FIND_AMBIGUOUS_LABELS_SCRIPT = """
import("./map.js").then(({ NetworkMap }) => {
  const svg = document.body.appendChild(map.cloneNode());
  const createNode = (_, id) => ({
    id, short_name: `Site ${id}`, drawn_at: [id * 0.618 % 1, id * id * 0.414 % 1],
  });
  const denseMap = new NetworkMap(svg, { nodes: Array.from({ length: 80 }, createNode), links: [] });
  denseMap.frame = { width: 600, height: 400 };
  denseMap.layOut();
  const labelled = denseMap.nodes.filter(({ labelElement }) => labelElement.textContent);
  const ambiguous = labelled.filter((node) => {
    const { x, y, width, height } = node.labelElement.getBBox();
    const axisGap = (value, start, size) => Math.max(start - value, 0, value - start - size);
    const gap = (point) => Math.hypot(axisGap(point.x, x, width), axisGap(point.y, y, height));
    return denseMap.nodes.some((other) => gap(other) < gap(node));
  });
  svg.remove();
  arguments[0](labelled.length > 30 ? ambiguous.map((node) => node.short_name) : "too few are labelled");
});
"""


def make_topology_with_shared_label():
    ring = make_topology()
    nodes = tuple(node._replace(label="London") if node.id in "ab" else node for node in ring.nodes)
    return replace(ring, nodes=nodes)


def double_click(harness, button):
    """Click twice, 0.25 s apart, so that the page has changed before the second click."""
    ActionChains(harness.browser, duration=0).click(button).pause(0.25).click().perform()


def test_search_and_selection_show_entries_and_their_resources(harness):
    harness.api.put(f"/v1/slices/z{MARKUP}", json=make_slice(cpu=5, bandwidth=8, hosts="ab"))
    harness.api.put("/v1/flows/home", json=make_flow("dc"))
    harness.sign_in("wrong")
    harness.wait_for_text("#status", "token is wrong")
    harness.browser.get_log("browser")
    harness.sign_in()
    harness.wait_for_text("#items button", MARKUP).click()
    for number in range(51):  # these push it off its page of the list
        harness.api.put(f"/v1/slices/{number}", json=make_slice(0, 0, hosts="cd"))
    harness.api.put("/v1/slices/huge", json=make_slice(cpu=99))
    harness.wait_for_text("#totals dd", "52")
    assert MARKUP not in harness.find_all("#items")[0].text
    assert harness.get_link_ids("highlighted") == {"ab"}
    assert harness.find_all("#detail-lines")[0].text.split("\n") == [
        "x 5 cpu on Site a",
        "y 5 cpu on Site b",
        "x to y 8 bandwidth on Site a → Site b",
    ]

    harness.find_all("#search")[0].send_keys("IMG")
    harness.wait_for_text("#items li:only-child", MARKUP)
    harness.find_all("#search")[0].send_keys("\b\b\b5")
    harness.wait_for_text("#items li:nth-child(2)", "15")
    assert harness.find_all("#items b")[0].text == "5"
    harness.find_all("#tab-fullest")[0].click()  # this hides the search, which must not filter what follows
    harness.wait_for_text("#items li:first-child button", "Site a - Site b 8 of 10 bandwidth (80%)").click()
    harness.wait_for_text("#items li:only-child", MARKUP)
    harness.wait_for_text("#report", "8 of 10 bandwidth (80%)")
    harness.find_all("#search")[0].send_keys("5")
    harness.wait_until(lambda: not harness.find_all("#items li"))
    harness.find_all("#search")[0].send_keys("\b")
    harness.wait_for_text("#items li:only-child", MARKUP)
    assert harness.get_text("#list-filter") == "Only on link Site a - Site b ✕"
    harness.find_all("#tab-rejections")[0].click()
    assert time.strftime("%Y") in harness.wait_for_text("#items li", "no node has 99 cpu free").text

    harness.find_all("#tab-flows")[0].click()
    harness.find_all("#tab-fullest")[0].click()
    harness.wait_for_text("#items li:only-child", "Site c - Site d 1 of 2 wavelengths (50%)")
    harness.find_all("#tab-flows")[0].click()
    harness.find_all('[data-node="c"] .node')[0].click()
    harness.wait_for_text("#list-filter", "node Site c")
    harness.wait_for_text("#items button", "Site d → Site c, 1 Gbps").click()
    harness.wait_for_text("#detail li", "Demand 1 Gbps")
    harness.wait_for_text("#detail button", "Site d → Site c").click()
    harness.wait_for_text("#detail li", "Peak load 1 Gbps")
    assert harness.get_link_ids("highlighted") == {"cd"}
    harness.api.delete("/v1/flows/home")
    harness.wait_for_text("#detail li", "torn down")

    harness.api.put("/v1/failures/links/cd")
    harness.select_element("Site c - Site d")
    harness.wait_for_text("#report button", "0 slices lost, 51 rerouted").click()
    harness.wait_for_text("#items li:nth-child(50)", "8 Rerouted")
    harness.wait_for_enabled("#next").click()
    harness.wait_for_text("#items li:only-child", "9 Rerouted")
    harness.find_all("#search")[0].send_keys("50")
    harness.wait_for_text("#items li:only-child", "50 Rerouted")
    assert not harness.find_all("img")
    assert harness.browser.get_log("browser") == []
    loaded_urls = harness.browser.execute_script(
        "return performance.getEntriesByType('resource').map((entry) => entry.name)"
    )
    assert {url[: len(harness.url)] for url in loaded_urls} == {harness.url}


def test_double_clicks_and_dropped_responses_leave_page_consistent(harness):
    harness.api.put("/v1/flows/call", json=make_flow("bd"))
    harness.api.put("/v1/failures/links/cd")
    harness.sign_in()
    harness.select_element("Site a")
    # With a stopped clock, every preview is fast enough to be repeated automatically.
    harness.browser.execute_script("const now = Date.now(); Date.now = () => now")
    double_click(harness, harness.wait_for_enabled("#fail"))
    harness.wait_for_text("#preview b", "1 flow would be lost")
    harness.api.put("/v1/slices/cam", json=make_slice(hosts="ab"))
    preview = harness.wait_for_text("#preview", "1 slice and 1 flow would be lost").text
    assert "flow call would be lost: without node Site a, no path of working links" in preview
    assert 'leads from "Site b" to "Site d"' in preview
    assert harness.api.get("/v1/failures").json()["nodes"] == []

    harness.drops_responses = True
    double_click(harness, harness.wait_for_enabled("#confirm"))
    harness.wait_for_text("main:not([inert]) #report", "1 slice lost")
    harness.wait_until(lambda: harness.find_all("#notice")[0].text == "")
    assert not harness.find_all("#fail")[0].is_enabled()
    harness.select_option("#status-filter", "Lost")
    harness.select_element("Site c")
    assert harness.find_all("#status-filter")[0].get_attribute("value") == ""
    harness.click("#tab-flows")
    harness.click("#totals .lost button")
    harness.click("#items button", "call Site b → Site d, 1 Gbps, lost: without node Site a")
    harness.wait_for_text("#detail li", "Demand 1 Gbps, Site b → Site d")
    harness.select_element("Site a - Site b")
    harness.wait_for_text(
        "#report li:only-child", "Link Site a - Site b is down, because node Site a is down."
    )
    harness.select_element("Site a")
    harness.wait_for_text("#list-filter", "Affected by the failure of node Site a")
    harness.wait_for_text("#items li:only-child", "call Site b → Site d, lost: without node Site a")
    harness.click("#tab-slices")
    harness.select_option("#status-filter", "Lost")
    harness.wait_for_text(
        "#items li:only-child", "cam Lost: without node Site a, no allowed host is left for x"
    )

    harness.drops_responses = False
    harness.api.put("/v1/failures/nodes/b")
    harness.wait_for_text("#outages", "Site b")
    double_click(harness, harness.wait_for_enabled("main:not([inert]) .restore"))
    harness.wait_for_enabled("#fail")
    assert harness.api.get("/v1/failures").json() == {"nodes": ["b"], "links": ["cd"]}
    assert harness.find_all("#report")[0].text == "Utilisation 0 of 10 cpu (0%)"

    harness.browser.execute_script(
        "const get = fetch;fetch = (url, init) => init.method === 'GET' ? get(url, init) : Promise.reject({})"
    )
    harness.wait_for_enabled(".restore").click()
    harness.wait_for_text("#notice", "No response to the request to restore node Site b")
    harness.api.delete("/v1/failures/nodes/b")
    harness.wait_until(lambda: harness.find_all("#notice")[0].text == "")


def test_stalled_or_replaced_controller_is_not_shown_as_live(harness, tmp_path):
    harness.sign_in()
    harness.select_element("Site a")
    harness.wait_for_enabled("#fail")
    harness.is_stalled = True
    harness.advance_clock(4900)
    harness.wait_for_text("#status", "The controller does not respond; this view of")
    assert not harness.find_all("#fail")[0].is_enabled()
    harness.is_stalled = False
    harness.wait_for_enabled("#fail").click()
    dialog = harness.wait_for_text("#confirm-dialog", "Fail node Site a?")
    with emulate_device(harness.browser, "paper"):  # a modal dialog would be repeated on every sheet
        assert not dialog.is_displayed()

    harness.stop()
    harness.start(make_topology(wavelengths=40), tmp_path / "wider.db")
    harness.api.put("/v1/flows/call", json=make_flow("ab"))
    harness.wait_for_text("#notice", "The network changed")
    harness.select_element("Site a - Site b")
    harness.wait_for_text("#report", "1 of 40 wavelengths")

    harness.stop()
    ring = make_topology()
    names = [f"東京都千代田区大手町第{number}号データセンター本館北棟" for number in range(4)]
    nodes = tuple(node._replace(label=name) for node, name in zip(ring.nodes, names, strict=True))
    harness.start(replace(ring, nodes=nodes), tmp_path / "other.db")
    harness.wait_for_text("#notice", "another network")
    harness.wait_for_text("#status", "Live")
    assert not harness.find_all("#confirm-dialog")[0].is_displayed()
    assert not harness.find_all("#fail")[0].is_enabled()
    assert len({label.text for label in harness.find_all("#map text") if "東京" in label.text}) == 4
    assert find_layout_defects(harness.browser) == []


@pytest.mark.parametrize("harness", [{"topology": make_topology_with_shared_label()}], indirect=True)
def test_api_accepts_the_names_that_the_page_shows(harness):
    harness.sign_in()
    node_name = harness.wait_for_text("#map text", "London (a)").text
    link_name = harness.find_all("#element optgroup:last-child option")[0].text
    assert harness.api.put("/v1/flows/call", json=make_flow([node_name, "c"])).json()["source"] == "a"
    assert harness.api.put("/v1/slices/cam", json=make_slice(hosts=[node_name])).json()["hosts"]["x"] == "a"
    assert harness.api.put(f"/v1/failures/links/{link_name}").json()["link"] == "ab"
    harness.wait_for_text("#outages", "Link London (a) - London (b)")


def test_map_draws_slice_backup_supports_pinch_zoom_and_fits_paper(harness):
    browser = harness.browser
    harness.api.put("/v1/slices/cam", json=make_protected_slice("ab"))
    harness.sign_in()
    harness.wait_for_text("#items button", "cam").click()
    harness.wait_for_text("#detail li", "backup Site a → Site d → Site c → Site b")
    assert (harness.get_link_ids("highlighted"), harness.get_link_ids("backup")) == (
        {"ab"},
        {"bc", "cd", "da"},
    )

    def get_map_width():
        return browser.execute_script("return document.querySelector('#map > g').getBBox().width")

    browser.execute_script(
        "addEventListener('beforeprint', () => (window.printed = map.firstChild.getBBox()))"
    )
    browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    assert browser.execute_script("return printed.x + printed.width") < WIDTH_BY_DEVICE["paper"]
    with emulate_device(browser, "phone"):
        initial_width = get_map_width()
        for kind, offset in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90), ("touchEnd", 0)):
            touch_points = [{"id": id, "x": 195 + side * offset, "y": 300} for id, side in enumerate((-1, 1))]
            touch = {"type": kind, "touchPoints": [] if kind == "touchEnd" else touch_points}
            browser.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
        harness.wait_until(lambda: get_map_width() == pytest.approx(3 * initial_width, rel=0.1))
        harness.find_all("#zoom-out")[0].click()
        assert get_map_width() < 2.2 * initial_width
    assert browser.execute_async_script(FIND_AMBIGUOUS_LABELS_SCRIPT) == []
