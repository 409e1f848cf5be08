"""Functions that a lower layer calls and a higher layer implements (dependency inversion).

The package root, `slicewave/__init__.py`, binds each name to an import path. The implementation is imported
on first use, so the caller neither imports it nor knows its module.
"""

from collections.abc import Callable
from typing import Any, Literal

ProviderName = Literal[
    "read_graph",  # a NetworkX graph -> its Topology
    "list_result_files",  # a saved summary of any format version -> the names of its files, or None
]

_import_paths: dict[ProviderName, str] = {}


def bind_provider(name: ProviderName, import_path: str) -> None:
    """Make the function at `import_path`, written as "module:function", the implementation of `name`."""
    _import_paths[name] = import_path


def load_provider(name: ProviderName) -> Callable[..., Any]:
    """Import and return the function that is bound to `name`."""
    from pkgutil import resolve_name  # slow to import, and `import slicewave` must stay fast

    return resolve_name(_import_paths[name])
