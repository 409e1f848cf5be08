"""Tracking the code of a user-defined solver, so that an edit invalidates its stored results.

Modules in the solver's directory are sent with a task, and are part of its key. Every other package that the
worker imported is listed in the result, with a digest that must still match when the study is resumed.
"""

import ast
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from slicewave.studies.tasks import compute_digest


def find_local_modules(directory: Path, module_names: Iterable[str]) -> dict[str, Path]:
    """Return the files in `directory` of `module_names`, and of the modules that they import, recursively."""
    files: dict[str, Path] = {}
    pending_names = list(module_names)
    while pending_names:
        name = pending_names.pop()
        parent_name = name.rpartition(".")[0]
        if parent_name:
            pending_names.append(parent_name)
        base_path = directory.joinpath(*name.split("."))
        file = next(filter(Path.is_file, (base_path / "__init__.py", Path(f"{base_path}.py"))), None)
        if file and name not in files and get_top_package(name) != "slicewave":
            files[name] = file
            package = name if file.parent == base_path else parent_name
            for imported_name in _list_imports(file, package):
                if get_top_package(imported_name) not in sys.stdlib_module_names:
                    pending_names.append(imported_name)
    return files


def get_top_package(module_name: str) -> str:
    return module_name.partition(".")[0]


def find_import_roots(excluded_modules: Collection[str]) -> dict[str, Path]:
    """Return the directory that contains the top package of each loaded module, but `excluded_modules`."""
    roots = {}
    for name in sys.modules.keys() - excluded_modules:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec and spec.has_location and spec.name == name:
            is_package = spec.submodule_search_locations is not None
            depth = name.count(".") + int(is_package)
            with suppress(IndexError):
                roots[name] = Path(spec.origin).absolute().parents[depth]
    return roots


def compute_package_digest(name: str, import_path: list[str], imported_after: float | None = None) -> str:
    """Return a digest of the source of the module or package `name`, as found on `import_path`.

    It is empty, and so matches nothing, if a file was modified since the timestamp `imported_after`.
    """
    spec = PathFinder.find_spec(name, import_path)
    files = [Path(spec.origin)] if spec and spec.origin else []
    for directory in (spec and spec.submodule_search_locations) or ():
        files += filter(Path.is_file, sorted(Path(directory).rglob("*.py")))
    if imported_after and any(imported_after < file.stat().st_mtime <= time.time() for file in files):
        return ""
    return compute_digest("".join(compute_digest(file.read_bytes()) for file in files).encode())


@contextmanager
def isolated_imports(
    directory: Path, module_names: Iterable[str], import_path: list[str]
) -> Iterator[set[str]]:
    """Import the user's modules from their current source, and restore the import state afterwards.

    Args:
        directory: Searched first.
        module_names: The user's modules, whose cached versions are hidden.
        import_path: Searched next. It gains `directory`, and any directories that the imports add.

    Yields:
        The names of the modules that were already loaded.
    """
    user_packages = {get_top_package(name) for name in module_names}
    hidden_modules = {
        name: sys.modules.pop(name) for name in list(sys.modules) if get_top_package(name) in user_packages
    }
    previous_modules = set(sys.modules)
    previous_path = sys.path[:]
    previous_bytecode_flag = sys.dont_write_bytecode
    sys.path[:] = [str(directory), *import_path]
    sys.dont_write_bytecode = True  # Python would trust stale bytecode after an edit in the same second
    invalidate_caches()
    try:
        yield previous_modules
    finally:
        with suppress(ValueError):
            sys.path.remove(str(directory))
        import_path[:] = dict.fromkeys(str(Path(entry).absolute()) for entry in [*sys.path, str(directory)])
        sys.path[:] = previous_path
        sys.dont_write_bytecode = previous_bytecode_flag
        added_directories = set(map(Path, set(import_path) - set(previous_path)))
        for name, root in find_import_roots(previous_modules).items():
            if root in added_directories:
                user_packages.add(get_top_package(name))
        for name in sys.modules.keys() - previous_modules:
            if get_top_package(name) in user_packages:
                del sys.modules[name]
        sys.modules.update(hidden_modules)


def _list_imports(file: Path, package: str) -> Iterator[str]:
    """Yield the absolute name of everything that the import statements of `file` name."""
    for node in ast.walk(ast.parse(file.read_bytes(), file.name)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
