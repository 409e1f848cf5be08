"""Finding GNPy, and reading the files of an equipment library."""

import sys
from importlib import metadata, util
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError
from slicewave.formats.parsing.documents import Document
from slicewave.network.physical_layer import Library

DEFAULT_LIBRARY = "default"

_YANG_WRAPPER = "gnpy-eqpt-config:equipment"
_CONFIG_KEYS = ("advanced_config_from_json", "default_config_from_json")
_FIRST_UNSUPPORTED_PYTHON = (3, 13)


def is_gnpy_installed() -> bool:
    """Return whether GNPy can be imported."""
    return util.find_spec("gnpy") is not None


def get_gnpy_version() -> str:
    """Return the version of GNPy.

    Raises:
        InputError: GNPy is not installed. The message says how to install it.
    """
    if is_gnpy_installed():
        return metadata.version("gnpy")
    remedy = 'install it with pip install "slicewave[gnpy]"'
    if sys.version_info >= _FIRST_UNSUPPORTED_PYTHON:
        raise InputError(
            "--equipment needs GNPy, which does not install on Python 3.13; use Python 3.11 or 3.12, and "
            + remedy
        )
    raise InputError(f"--equipment needs GNPy; {remedy}")


def read_library(name: str, saved: Library | None = None) -> Library:
    """Read an equipment library, with the amplifier configurations that it names.

    Args:
        name: The path of a JSON file, or "default" for GNPy's example library.
        saved: The library of an earlier result. It is used if it has this name and the file is gone.

    Raises:
        InputError: The file is unreadable or is not an equipment library.
    """
    is_default = name == DEFAULT_LIBRARY
    is_available = is_gnpy_installed() if is_default else Path(name).is_file()
    if saved is not None and saved.name == name and not is_available:
        return saved
    path = Path(name)
    if is_default:
        get_gnpy_version()
        path = Path(str(metadata.distribution("gnpy").locate_file("gnpy/example-data/eqpt_config.json")))
    document = Document.read(path).json
    sections = get_sections(document) if isinstance(document, dict) else None
    for section in ("Edfa", "Fiber", "Span", "Roadm", "SI", "Transceiver"):
        entries = sections.get(section) if isinstance(sections, dict) else None
        if not (isinstance(entries, list) and entries and all(isinstance(entry, dict) for entry in entries)):
            raise InputError(
                f'{path}: a GNPy equipment library needs a list of "{section}"; give a complete library, or '
                f"--equipment {DEFAULT_LIBRARY}"
            )
    config_names = [
        str(amplifier[key])
        for amplifier in get_sections(document)["Edfa"]
        for key in _CONFIG_KEYS
        if key in amplifier
    ]
    configs = {
        config_name: Document.read(path.parent / config_name).json
        for config_name in config_names
        if (path.parent / config_name).is_file()
    }
    return Library(name=name, document=document, amplifier_configs=configs)


def get_sections(document: dict[str, Any]) -> dict[str, Any]:
    """Return the lists of a library's `document` by kind, such as "Edfa", in its legacy or its YANG form."""
    return document.get(_YANG_WRAPPER, document)
