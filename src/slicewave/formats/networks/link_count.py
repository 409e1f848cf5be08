"""Counting the links in a file's bytes, so that a file above the limit is rejected before it is parsed.

Parsing takes about a kilobyte of memory for each link. The parsed links are counted again, which covers the
syntax variants that this count misses.
"""

import re

from slicewave.core import input_limits
from slicewave.core.errors import prefix_errors
from slicewave.formats.parsing.documents import Document

_MIN_LINK_BYTES = 10  # no supported format writes a link in fewer
_LINK_PATTERNS = {
    "gml": rb"edge\s*\[",
    "xml": rb"<(?:edge|link)\s",  # GraphML and SNDlib
}
_JSON_END_KEYS = ((b'"source"', b'"target"'), (b'"src"', b'"dst"'), (b'"from"', b'"to"'))
_SNDLIB_LINK_SECTION = re.compile(rb"LINKS\s*\(")
_SNDLIB_SECTION_END = re.compile(rb"\n[ \t]*\)")
_SNDLIB_ENTRY = rb"\n[ \t]*[^\s#]"


def require_link_count(document: Document) -> None:
    """Raise an InputError if `document` lists more than `limits.LINKS` links."""
    if len(document.data) > _MIN_LINK_BYTES * input_limits.MAX_LINKS:
        with prefix_errors(document.path):
            input_limits.require_within_limit(
                _count_links(document.data, document.syntax), input_limits.MAX_LINKS, "links"
            )


def _count_links(data: bytes, syntax: str) -> int:
    if syntax == "json":
        return max(min(data.count(source), data.count(target)) for source, target in _JSON_END_KEYS)
    if syntax == "sndlib":
        start = _SNDLIB_LINK_SECTION.search(data)
        if start is None:
            return 0
        end = _SNDLIB_SECTION_END.search(data, start.end())
        return _count_matches(_SNDLIB_ENTRY, data[start.end() : end.start() if end else None])
    return _count_matches(_LINK_PATTERNS[syntax], data) if syntax in _LINK_PATTERNS else 0


def _count_matches(pattern: bytes, data: bytes) -> int:
    return sum(1 for _ in re.finditer(pattern, data))
