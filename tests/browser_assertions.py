"""Assertions on the layout of a page in Chromium, on a desktop, a tablet, a phone and paper."""

# ruff: noqa: E501

from contextlib import contextmanager
from typing import NamedTuple

WIDTH_BY_DEVICE = {
    "desktop": 1280,
    "tablet": 820,
    "phone": 390,
    "paper": 688,  # A4 within margins of 14 mm
}

_FIND_DEFECTS_SCRIPT = """
const page = document.documentElement;
const defects = [];
if (page.scrollWidth > page.clientWidth) defects.push("the page is too wide");
for (const table of document.querySelectorAll("table")) {
  const maxRight = Math.min(page.clientWidth, table.parentElement.getBoundingClientRect().right);
  if (table.getBoundingClientRect().right > maxRight + 1) defects.push(`table overflows: ${table.rows[0].textContent}`);
}
for (const svg of document.querySelectorAll("svg")) {
  const frame = svg.getBoundingClientRect();
  if (frame.right > page.clientWidth + 1) defects.push("a figure overflows");
  const boxes = [];
  for (const text of frame.width ? svg.querySelectorAll("text:not(:empty)") : []) {
    const box = text.getBoundingClientRect();
    const overflow = Math.max(frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
    if (overflow > 1) defects.push(`clipped: ${text.textContent}`);
    const { a, b } = text.getScreenCTM();
    if (parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b) < 9) defects.push(`too small: ${text.textContent}`);
    const computeOverlap = (other) => Math.min(box.right - other.left, other.right - box.left, box.bottom - other.top, other.bottom - box.top);
    if (boxes.some((other) => computeOverlap(other) > 4)) defects.push(`overlapping: ${text.textContent}`);
    boxes.push(box);
  }
}
return defects;
"""
_READ_REPORT_SCRIPT = """
const getTitle = (element) => element.closest("section").firstElementChild.textContent;
const readByTitle = (selector, read) => Object.fromEntries(
  [...document.querySelectorAll(`section ${selector}`)].map((element) => [getTitle(element), read(element)]));
const readCells = (row) => [...row.cells].map((cell) => cell.textContent);
return [
  document.body.innerText,
  readByTitle("table", (table) => [...table.querySelectorAll("tbody tr")].map(readCells)),
  readByTitle(".wide svg", (svg) => svg.textContent),
];
"""


@contextmanager
def emulate_device(browser, device):
    size = {"width": WIDTH_BY_DEVICE[device], "height": 844 if device == "phone" else 900}
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {**size, "deviceScaleFactor": 1, "mobile": False}
    )
    browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print" if device == "paper" else ""})
    try:
        browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def find_layout_defects(browser):
    """Return a message for each item that overflows, overlaps or is too small to read, on any device."""
    defects = []
    for device in WIDTH_BY_DEVICE:
        with emulate_device(browser, device):
            defects += [f"{device}: {defect}" for defect in browser.execute_script(_FIND_DEFECTS_SCRIPT)]
    return defects


class Report(NamedTuple):
    text: str  # the visible text
    tables: dict[str, list[list[str]]]  # the cells by table title, folded rows included
    figures: dict[str, str]  # the text by chart title


def open_report(browser, path):
    """Open a report, assert that it is self-contained and has no layout defects, and return its contents."""
    browser.get_log("browser")  # clears the log
    browser.get(path.as_uri())
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.find_elements("tag name", "b") == []  # the tests' names contain this tag as text
    assert find_layout_defects(browser) == []
    return Report(*browser.execute_script(_READ_REPORT_SCRIPT))
