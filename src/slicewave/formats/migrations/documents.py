"""What the migrations of all documents share: the version test, the grooming rules and required keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from slicewave.core.errors import InputError, prefix_errors
from slicewave.grooming.rules import Rules

# A document of format 1 omits these rules if they have these values, the only ones that 0.1.0 supports.
_IMPLICIT_RULES: Mapping[str, Any] = {
    "one_way": True,
    "max_stretch": "none",
    "modes": (),
    "dedicated": False,
    "grid": None,
}


class StoredDocument(dict[str, Any]):
    """A document in the current format. Indexing it with a missing key raises an InputError.

    Args:
        values: The content.
        path: The file to name in the error, unless the caller adds it.
    """

    def __init__(self, values: Mapping[str, Any], path: Path | str = "") -> None:
        super().__init__(values)
        self._path = path

    def __missing__(self, key: str) -> NoReturn:
        with prefix_errors(self._path):
            raise InputError(f'the key "{key}" is missing; restore the file')


def is_format_1(document: Mapping[str, Any]) -> bool:
    """Return whether `document`, which has a supported `format_version`, must be migrated."""
    return bool(document["format_version"] <= 1)


def complete_rules(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON value of every grooming rule, given the `values` of a format-1 document.

    Raises:
        InputError: A rule among `values` is invalid. Keys that are not rules are ignored.
    """
    explicit_rules = {name: value for name, value in values.items() if name in Rules.model_fields}
    return Rules.parse({**_IMPLICIT_RULES, **explicit_rules}).model_dump(mode="json")
