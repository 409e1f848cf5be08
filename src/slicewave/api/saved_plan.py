"""The value of the option `existing`, which may be the path of a saved plan."""

from typing import Any

from slicewave.core.result_archive import is_saved_result, open_result
from slicewave.formats.results.plan import read_grooming


def read_if_saved_plan(source: Any) -> Any:
    """Return the result in the directory or ZIP file `source`, or else `source` itself."""
    if not is_saved_result(source):
        return source
    with open_result(source) as directory:
        return read_grooming(directory)
