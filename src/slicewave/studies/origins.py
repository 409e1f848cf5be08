"""Mapping the paths in a worker's error message, which name its copies of the inputs, to the user's files."""

import re
from collections.abc import Mapping

from slicewave.api.study_interface import Origin

# The location that a reader appends to a copy's path, and the number of the first record in that format.
_RECORD = r"(?:, (?P<unit>line|row) (?P<number>\d+))?"
_FIRST_RECORD_NUMBER = {"line": 1, "row": 2}  # row 1 of a CSV file is the header


def cite_origins(message: str, origins: Mapping[str, Origin]) -> str:
    """Return `message` with each copy's path and record number replaced by those of its original.

    Args:
        message: A worker's error message, with paths relative to the task's directory.
        origins: The original of each copy, by the copy's path.
    """
    cited_copies = sorted((copy for copy in origins if copy in message), key=len, reverse=True)
    if not cited_copies:
        return message

    def cite_origin(match: re.Match[str]) -> str:
        origin = origins[match["copy"]]
        if match["number"] and origin.locate_record:
            index = int(match["number"]) - _FIRST_RECORD_NUMBER[match["unit"]]
            return origin.locate_record(index) if index >= 0 else origin.path
        return origin.path + match[0].removeprefix(match["copy"])

    copies = "|".join(map(re.escape, cited_copies))
    return re.sub(rf"(?<![\w/])(?P<copy>{copies}){_RECORD}", cite_origin, message)
