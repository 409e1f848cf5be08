"""Parsing of dates: ISO 8601, year first, with a month name, or with day and month in an inferred order."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Literal

from slicewave.core.errors import InputError

DateOrder = Literal["day first", "month first"]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_BY_NAME = {
    alias: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for alias in (name, name[:3], name[:4])
}
_TIME_PATTERN = (
    r"(?:(?:,? +|T)(?P<hour>\d{1,2})(?P<minutes_and_seconds>:\d\d(?::\d\d(?:\.\d+)?)?) ?(?P<meridiem>[ap]m)?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d:?\d\d)?)?"
)
_YEAR_LAST_FORMAT = re.compile(
    r"(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<year>\d{4})" + _TIME_PATTERN, re.IGNORECASE
)
_UNAMBIGUOUS_FORMATS = [
    re.compile(date_pattern + _TIME_PATTERN, re.IGNORECASE)
    for date_pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})",
        r"(?P<day>\d{1,2})\.?[-/ ](?P<month>[a-z]{3,9})\.?[-/ ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d{1,2}),? (?P<year>\d{4})",
    )
]


def find_date_order(cells: Iterable[str]) -> DateOrder | None:
    """Return the order that the first conclusive date, such as 13/01/2026 or 01/13/2026, shows, or None."""
    for cell in cells:
        if match := _YEAR_LAST_FORMAT.fullmatch(cell.strip()):
            if int(match["first"]) > 12:
                return "day first"
            if int(match["second"]) > 12:
                return "month first"
    return None


def parse_datetime(text: str, order: DateOrder | None) -> datetime:
    """Parse a date with an optional time.

    Args:
        text: The date.
        order: The order of day and month in a numeric date that ends with the year.

    Raises:
        InputError: If `text` needs `order`, and that is None.
        ValueError: If `text` is not a date.
    """
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if match := _YEAR_LAST_FORMAT.fullmatch(text):
        first = int(match["first"])
        second = int(match["second"])
        if order is None:
            year = match["year"]
            raise InputError(
                f'"{text}" is ambiguous, since no date shows whether the day or the month comes first; write '
                f"the year first, as in {year}-{second:02}-{first:02} or {year}-{first:02}-{second:02}"
            )
        if order == "day first":
            return _build_datetime(match, month=second, day=first)
        return _build_datetime(match, month=first, day=second)
    for date_format in _UNAMBIGUOUS_FORMATS:
        if match := date_format.fullmatch(text):
            month = _MONTH_BY_NAME.get(match["month"].lower()) or int(match["month"])
            return _build_datetime(match, month, int(match["day"]))
    raise ValueError(f"not a date: {text}")


def _build_datetime(match: re.Match[str], month: int, day: int) -> datetime:
    """Return the datetime with the given month and day, and the year and time of `match`."""
    hour = int(match["hour"] or 0)
    if match["meridiem"]:
        if not 1 <= hour <= 12:
            raise ValueError(f"the hour of a 12-hour clock must be from 1 to 12, got {hour}")
        hour = hour % 12 + (12 if match["meridiem"].lower() == "pm" else 0)
    minutes_and_seconds = match["minutes_and_seconds"] or ":00"
    zone = (match["zone"] or "").upper().replace("UTC", "Z")
    return datetime.fromisoformat(f"{match['year']}-{month:02}-{day:02}T{hour:02}{minutes_and_seconds}{zone}")
