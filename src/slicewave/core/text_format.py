"""Formatting of counts and names for error messages, terminal output and reports."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import dropwhile

_CONTEXT_CHARACTERS = 2  # of the common prefix, shown before the first character in which names differ


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural "s" unless the count is 1: "1 flow", "1,200 flows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Collection[str], max_count: int = 8) -> str:
    """Return the first `max_count` of `names` in quotes, and the number omitted: '"a", "b" and 3 more'."""
    text = ", ".join(f'"{name:.60}"' for name in list(names)[:max_count])
    if len(names) <= max_count:
        return text
    return f"{text} and {len(names) - max_count:,} more"


def truncate_names(names: Iterable[str], max_width: int) -> list[str]:
    """Shorten names for display, so that distinct names stay distinct.

    The middle of a long name becomes an ellipsis. Names that then collide keep the part in which they
    differ instead, and those that still collide are numbered.

    Args:
        names: The names to shorten.
        max_width: The display width of a result. A numbered one is wider by its number.

    Returns:
        The label of each name, in order.
    """
    names = list(names)
    label_by_name = {name: _truncate_middle(name, max_width) for name in names}
    for group in _find_collisions(label_by_name):
        label_by_name.update(zip(group, _truncate_common_prefix(group, max_width), strict=True))
    for group in _find_collisions(label_by_name):
        for number, name in enumerate(group, 1):
            label_by_name[name] += f" #{number}"
    return [label_by_name[name] for name in names]


def get_display_width(text: str) -> int:
    """Return the width of `text` in columns: 2 per East Asian wide character, and 0 per combining mark."""
    width = 0
    for character in text:
        if not unicodedata.category(character).startswith("M"):
            width += 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
    return width


def _find_collisions(label_by_name: dict[str, str]) -> list[list[str]]:
    """Return each group of two or more names that have the same label."""
    names_by_label = defaultdict(list)
    for name, label in label_by_name.items():
        names_by_label[label].append(name)
    return [group for group in names_by_label.values() if len(group) > 1]


def _truncate_common_prefix(names: list[str], max_width: int) -> list[str]:
    """Shorten `names` by omitting the end of their common prefix."""
    common_prefix = os.path.commonprefix(names)  # noqa: RUF071
    split_index = max(len(common_prefix) - _CONTEXT_CHARACTERS, 0)
    head_width = max_width // 3
    head = _truncate_end(common_prefix[:split_index], head_width)
    return [f"{head}…{_truncate_middle(name[split_index:], max_width - head_width - 1)}" for name in names]


def _truncate_middle(name: str, max_width: int) -> str:
    """Return `name`, with an ellipsis in place of its middle if it is wider than `max_width`."""
    if _truncate_end(name, max_width) == name:
        return name
    tail_width = max_width // 3
    head = _truncate_end(name, max_width - tail_width - 1)
    tail = _truncate_end(name[::-1], tail_width)[::-1]
    # A leading combining mark has lost its base character.
    tail = "".join(dropwhile(lambda character: get_display_width(character) == 0, tail))
    return f"{head}…{tail}"


def _truncate_end(name: str, max_width: int) -> str:
    """Return the longest prefix of `name` whose display width is at most `max_width`."""
    width = 0
    for index, character in enumerate(name):
        width += get_display_width(character)
        if width > max_width:
            return name[:index]
    return name
