"""A plan's page, in Chromium."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import slicewave as sw
from slicewave.report.page import Page, write_page
from slicewave.report.plan.page import build_plan_page
from slicewave.report.tables import Table
from tests.browser_assertions import emulate_device, open_report

MARKUP = "<b>&$x_{$</svg>"
LONG_NAMES = [f"東京都千代田区大手町第{index}号データセンター本館北棟" for index in (1, 2)] + [
    "مركز بيانات الرياض 3"
]
NAMES = ["Zürich", MARKUP, "Wien", *LONG_NAMES]
MODES = [{"name": "100G", "gbps": 100, "slots": 2, "cost": 3}]


def make_ring():
    nodes = tuple(sw.Node(str(index), label=name) for index, name in enumerate(NAMES))
    links = tuple(sw.Link(f"l{index}", str(index), str((index + 1) % 6), length_km=100) for index in range(6))
    return sw.Topology(nodes, links, MARKUP, wavelengths=16, notes=("lengths were taken as km",))


def make_flows(*rows):
    ids, sources, targets, gbps = zip(*rows, strict=True)
    return sw.Flows(ids, sources, targets, np.array(gbps, float).reshape(len(rows), -1))


@pytest.fixture(scope="module")
def extended_plan(tmp_path_factory):
    """A protected plan that extends an existing one and blocks a flow, and the path of its report."""
    output_directory = tmp_path_factory.mktemp("plans")
    small_flows = [(f"f{index}", "0", "2", (4, 1)) for index in range(12)]
    options = {"solver": "min-lp", "modes": MODES, "protect": True, "split": False}
    sw.groom(make_ring(), make_flows(*small_flows), out=output_directory / "first", **options)
    all_flows = make_flows(*small_flows, ("video", "4", "3", (90, 20)), (MARKUP, "1", "2", (1, 150)))
    plan = sw.groom(
        make_ring(), all_flows, existing=output_directory / "first", out=output_directory / "next", **options
    )
    return plan, sw.write_report(output_directory / "next")


def test_plan_summary_shows_cost_blocking_and_assumptions(browser, extended_plan):
    plan, path = extended_plan
    page = open_report(browser, path)
    summary = page.text[: page.text.index("The IP layer")]
    assert summary.startswith(f"A plan for {MARKUP}")
    for text in (
        f"Cost to add\n{6 * (len(plan.lightpaths) - 2)}",
        "Blocked: 1 of 14 flows, with 150 Gbps",
        "affects 90 Gbps, and no cut loses any",
        "500 km, for a working route of 100",
        "lengths were taken as km",
        "16 slots per fibre; duplex",
    ):
        assert text in summary
    assert "100.0%" not in summary, "a bound of 0 says nothing"
    assert page.tables["Blocked flows"] == [[MARKUP, MARKUP, "Wien", plan.blocked[MARKUP], "150"]]
    assert len(page.tables["Lightpaths to add"]) == len(plan.lightpaths) - 2
    loads = [int(row[-1][:-1]) for row in page.tables["Lightpaths"] if row[-3] == "0"]
    assert min(loads) >= 48, "backups alone need 48 or 90 Gbps"
    purchase_counts = Counter(
        NAMES[int(lightpath.path[end])] for lightpath in plan.lightpaths[2:] for end in (0, -1)
    )
    orders = {row[0]: row[1] for row in page.tables["Equipment by site"] if row[1]}
    assert orders == {site: f"{count}\xa0×\xa0100G" for site, count in purchase_counts.items()}
    used_slots = {
        link.id: 2 * sum(link.id in lightpath.links for lightpath in plan.lightpaths)
        for link in make_ring().links
    }
    assert {row[1]: int(row[4]) for row in page.tables["Fibres"]} == used_slots
    assert f"Zürich - {MARKUP}" in page.figures["The spectrum of each link"]
    for figure in ("The IP layer over the fibres", "Spectrum utilisation"):
        assert all(text in page.figures[figure] for text in (MARKUP, "第1号", "第2号"))


def test_search_finds_flow_and_click_draws_its_backup(browser, extended_plan):
    browser.get(extended_plan[1].as_uri())
    section = browser.find_element("xpath", "//section[h2='Flows']")

    def list_visible_rows():
        return [row for row in section.find_elements("css selector", "tbody tr") if row.is_displayed()]

    assert len(list_visible_rows()) == 10
    search = section.find_element("css selector", "[type=search]")
    link_query = f"link {LONG_NAMES[1]} - {LONG_NAMES[0]}"
    for text, expected_count in ((link_query, 1), ("Zürich - Wien", 0)):  # no link joins Zürich and Wien
        search.send_keys(text)
        assert len(list_visible_rows()) == expected_count
        search.clear()
    search.send_keys("VID")
    (row,) = list_visible_rows()
    assert row.text.startswith(f"video {LONG_NAMES[1]} → {LONG_NAMES[0]} {LONG_NAMES[1]}")
    row.click()
    links = [link.get_attribute("d") for link in browser.find_elements("css selector", "dialog .wide .link")]
    route, backup = (browser.find_element("css selector", f"dialog .{kind}") for kind in ("route", "backup"))
    assert backup.is_displayed()
    assert route.get_attribute("d") == links[3]
    assert [link in backup.get_attribute("d") for link in links] == [True, True, True, False, True, True]


def test_all_flows_are_readable_without_javascript(browser, extended_plan):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        browser.get(extended_plan[1].as_uri())
        section = browser.find_element("xpath", "//section[h2='Flows']")
        assert "video" not in section.text
        assert not section.find_element("css selector", "[type=search]").is_displayed()
        section.find_element("tag name", "label").click()
        assert "video" in section.text
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def test_prints_all_rows_includes_folded_rows(browser, tmp_path):
    rows = [[f"site {number}"] for number in range(30)]
    tables = [Table(title, ["Site"], rows, prints_all_rows=title == "Order") for title in ("Order", "Other")]
    browser.get(write_page(Page("", "", tables), tmp_path).as_uri())
    with emulate_device(browser, "paper"):
        order, other = (section.text for section in browser.find_elements("tag name", "section"))
    assert ("site 29" in order, "site 29" in other, "5 more are not printed" in other) == (True, False, True)


def test_plan_without_carried_flows_makes_no_claims(tmp_path):
    plan = sw.groom(
        replace(make_ring(), wavelength_gbps=10), make_flows(("a", "0", "2", 99)), "min-wl", split=False
    )
    text = sw.write_report(plan, tmp_path).read_text(encoding="utf-8")
    assert "Blocked: 1 of 1 flow," in text
    assert not any(claim in text for claim in ("optimal", "Optimality gap", "Load by period", "darker"))


def test_tables_show_stable_lightpath_ids(browser, tmp_path):
    flow_a = ("a", "0", "1", 50)
    flow_b = ("b", "3", "4", 50)
    plan = sw.groom(make_ring(), make_flows(flow_a, flow_b), "min-lp", modes=MODES)
    renumbered = replace(plan, plan=replace(plan.plan, lightpath_ids=(7, 12)))
    page = open_report(browser, write_page(build_plan_page(renumbered), tmp_path))
    assert [row[0] for row in page.tables["Lightpaths"]] == ["7", "12"]
    assert [row[2] for row in page.tables["Flows"]] == ["7", "12"]
