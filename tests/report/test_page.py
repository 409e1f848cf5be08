"""What all reports share, in Chromium: wide tables, searching and printing."""

import base64
import re
import zlib

import pytest
from selenium.webdriver import Keys

import slicewave as sw
from slicewave.report.network import NetworkMap
from slicewave.report.page import Page, write_page
from slicewave.report.tables import Table
from tests.browser_assertions import open_report

COUNT_VISIBLE_ROWS = (
    "return [...document.querySelectorAll('tbody tr')].filter((row) => row.checkVisibility()).length"
)
ROUTE_COLOUR = re.compile(rb"0 \.447\d* \.698\d* RG")  # #0072b2 as a stroke colour in PDF


@pytest.mark.parametrize(
    "row",
    [
        [
            "polska_backbone_2027",
            "Wavelength-links",
            *["monte-carlo, rollouts=64 (4 failed)"] * 2,
            "yes",
            "12,937 ± 1,881",
            "0.00018 ± 0.00005",
            "30",
        ],
        ["W" * 20] * 5 + ["12.5% fewer wavelength-links at 200 flows (Fig. 7)"] * 3,
    ],
)
def test_last_column_of_wide_table_is_visible(browser, tmp_path, row):
    header = ["Scenario", "Metric", "Best", "Runner-up", "Significant", "Best mean", "Lead", "Seeds"]
    table = Table("Verdicts", header, [row], text_columns=5)
    report = open_report(browser, write_page(Page("", "", [table]), tmp_path))
    assert report.tables["Verdicts"] == [row]


def test_search_can_show_every_matching_row(browser, tmp_path):
    rows = [[f"f{index}", "y" if index % 5 else "z"] for index in range(2_600)]
    browser.get(write_page(Page("", "", [Table("Flows", ["Flow", "Kind"], rows)]), tmp_path).as_uri())
    search = browser.find_element("css selector", "[type=search]")
    search.send_keys("z")
    assert browser.execute_script(COUNT_VISIBLE_ROWS) == 520
    assert browser.find_element("tag name", "output").text == "520 found"
    search.send_keys(Keys.BACKSPACE, "y")
    assert browser.execute_script(COUNT_VISIBLE_ROWS) == 2_000
    show_all = browser.find_element("css selector", ".unfold")
    assert show_all.text == "Show all 2,080"
    show_all.click()
    assert browser.execute_script(COUNT_VISIBLE_ROWS) == 2_080


def count_printed_sheets(browser):
    """Return the number of sheets, and the number of sheets with the colour of a drawn route."""
    pdf = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", {})["data"])
    streams = re.findall(rb"/FlateDecode\s*/Length \d+>> stream\n(.*?)\nendstream", pdf, re.DOTALL)
    contents = [zlib.decompress(stream) for stream in streams]
    sheet_count = len(re.findall(rb"/Type /Page\b", pdf))
    route_count = sum(bool(ROUTE_COLOUR.search(content)) for content in contents)
    return sheet_count, route_count


def test_open_route_is_printed_once(browser, tmp_path):
    topology = sw.Topology((sw.Node("a"), sw.Node("b")), (sw.Link("ab", "a", "b"),))
    rows = [[f"flow {index}"] for index in range(150)]
    table = Table("Flows", ["Flow"], rows, routes=[([0], ())] * len(rows), prints_all_rows=True)
    browser.get(write_page(Page("", "", [table], map=NetworkMap(topology)), tmp_path).as_uri())
    browser.find_element("css selector", "tr[data-route]").click()
    sheet_count, route_count = count_printed_sheets(browser)
    assert sheet_count >= 3
    assert route_count == 1
    assert browser.execute_script("return document.querySelector('dialog').matches(':modal')")
