"""Access to YANG-modelled data in its JSON (RFC 7951) or XML encoding, with a location for each error."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self
from xml.etree.ElementTree import Element

from slicewave.core.errors import InputError
from slicewave.formats.parsing.documents import Document

_ENVELOPES = ("rpc-reply", "data", "config", "output")  # what NETCONF and RESTCONF put around the data
_LIST_KEYS = ("uuid", "link-id", "node-id", "network-id", "tp-id")


class YangData:
    """A container or a list entry. Members are named without their module, since servers differ in that.

    Args:
        members: The parsed JSON object.
        location: The file and the path to this object, for error messages.
    """

    def __init__(self, members: Mapping[str, Any], location: str) -> None:
        self.location = location
        self._members = {_strip_module(name): value for name, value in members.items() if value is not None}

    @classmethod
    def from_document(cls, document: Document) -> Self:
        """Return the top-level data of a JSON or XML `document`. Any other document gives no members."""
        members: Any = {}
        if document.syntax == "json":
            members = document.json
        elif document.syntax == "xml":
            members = {document.xml.tag: _convert_element(document.xml)}
        data = cls(members if isinstance(members, dict) else {}, str(document.path))
        for name in _ENVELOPES:
            if isinstance(data._members.get(name), dict):
                data = cls(data._members[name], data.location)
        return data

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def has_entry(self, name: str, *member_names: str) -> bool:
        """Return whether `name` is an object, or a list with an object, that has one of `member_names`."""
        entries = (value for value in self._get_values(name) if isinstance(value, dict))
        return any(_strip_module(member) in member_names for entry in entries for member in entry)

    def list_nonempty_names(self) -> list[str]:
        """Return the names of the members that have a value."""
        return [name for name, value in self._members.items() if value not in ("", [], {})]

    def get_container(self, *path: str) -> "YangData":
        """Return the container at `path`, which is empty if it is absent."""
        data: YangData = self
        for name in path:
            entries = data.get_list(name)
            if len(entries) > 1:
                data.raise_error(f'"{name}" has {len(entries)} entries; give one object')
            data = entries[0] if entries else YangData({}, data.location)
        return data

    def get_list(self, *path: str) -> list["YangData"]:
        """Return the entries of the list at `path`, gathered over all entries of the lists above it."""
        entries: list[YangData] = [self]
        for name in path:
            entries = [child for entry in entries for child in entry._iter_entries(name)]
        return entries

    def get_texts(self, name: str) -> list[str]:
        """Return the values of the leaf or leaf-list `name` as text."""
        values = self._get_values(name)
        for value in values:
            if isinstance(value, dict | list):
                self.raise_error(f'"{name}" is {value!r:.60}; give text or a number')
        return [str(value).strip() for value in values]

    def get_text(self, name: str) -> str:
        """Return the leaf `name` as text, or "" if it is absent."""
        return next(iter(self.get_texts(name)), "")

    def get_required_text(self, name: str) -> str:
        """Return the leaf `name` as text, or raise an InputError if it is absent."""
        return self.get_text(name) or self.raise_error(f'"{name}" is missing; add it')

    def get_identities(self, name: str) -> list[str]:
        """Return the identities or enumeration values in `name`, in upper case and without their module."""
        return [_strip_module(text).upper() for text in self.get_texts(name)]

    def get_identity(self, name: str) -> str:
        """Return the first of `get_identities`, or "" if there is none."""
        return next(iter(self.get_identities(name)), "")

    def get_number(self, name: str) -> float | None:
        """Return the non-negative number `name`, or None if it is absent. 64-bit numbers are JSON strings."""
        text = self.get_text(name)
        if not text:
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            self.raise_error(f'"{name}" is "{text:.60}"; give a number that is at least 0')
        return number

    def raise_error(self, message: str) -> NoReturn:
        """Raise an InputError with `message`, at the location of this object."""
        raise InputError(f"{self.location}: {message}")

    def _get_values(self, name: str) -> list[Any]:
        value = self._members.get(name, [])
        values = value if isinstance(value, list) else [value]  # XML does not show that one entry is a list
        return [value for value in values if value not in ("", None)]

    def _iter_entries(self, name: str) -> Iterator["YangData"]:
        for value in self._get_values(name):
            if not isinstance(value, dict):
                self.raise_error(f'"{name}" has the value {value!r:.60}; give an object')
            key = next((value[key] for key in _LIST_KEYS if key in value), None)
            yield YangData(value, self.location if key is None else f'{self.location}, {name} "{key!s:.100}"')


def _strip_module(name: str) -> str:
    return name.rpartition(":")[2]


def _convert_element(element: Element) -> Any:
    """Return an XML element as JSON would have it, except that a list with one entry is that entry."""
    if len(element) == 0:
        return (element.text or "").strip()
    members: dict[str, list[Any]] = {}
    for child in element:
        members.setdefault(child.tag, []).append(_convert_element(child))
    return {name: values[0] if len(values) == 1 else values for name, values in members.items()}
