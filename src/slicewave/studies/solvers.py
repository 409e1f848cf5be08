"""Resolving a study's solver into task fields: validated settings, and the user's own code and files."""

import sys
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Any, NamedTuple

from slicewave.api.solver_registry import SolverRegistry, list_nested_solvers
from slicewave.api.study_interface import Origin, StudyAdapter
from slicewave.core.errors import InputError
from slicewave.core.output_directory import register_input_file
from slicewave.core.settings import Settings
from slicewave.learning.model_files import MODEL_FILE
from slicewave.studies.tasks import CODE, INPUTS, Files, compute_digest
from slicewave.studies.user_code import (
    compute_package_digest,
    find_import_roots,
    find_local_modules,
    isolated_imports,
)


class ResolvedSolver(NamedTuple):
    solver_class: Any
    module_digests: dict[str, str]  # of the user's modules that are sent with its tasks, by path


class SolverResolver:
    """Imports a study's solvers, and adds every file that a worker needs for them to `files`.

    Args:
        registry: The solvers of the study's job.
        adapter: The job's adapter, which tells the problem's settings from the solver's.
        directory: The directory to which the study's paths are relative.
        files: The study's files.

    Attributes:
        origins: The original of each copy that it has added to `files`, by the copy's path.
        import_path: The directories in which workers on this machine look for modules.
    """

    def __init__(
        self, registry: SolverRegistry, adapter: StudyAdapter, directory: Path, files: Files
    ) -> None:
        self.origins: dict[str, Origin] = {}
        self.import_path = [entry for entry in sys.path if entry]
        self._registry = registry
        self._adapter = adapter
        self._directory = directory
        self._files = files
        self._resolved: dict[tuple[SolverRegistry, str], ResolvedSolver] = {}
        self._get_digest = cache(lambda name, root: compute_package_digest(name, [*self.import_path, root]))
        invalidate_caches()

    def resolve_solver(self, name: str, registry: SolverRegistry | None = None) -> ResolvedSolver:
        """Return the built-in solver `name`, or the user-defined one if it is "module:attribute".

        It is a solver of the study's job, unless `registry` is that of another.
        """
        registry = registry or self._registry
        if (registry, name) not in self._resolved:
            if ":" in name:
                solver_class, digests = self._import_user_code(name, partial(registry.get_solver_class, name))
                self._resolved[registry, name] = ResolvedSolver(solver_class, digests)
            else:
                self._resolved[registry, name] = ResolvedSolver(registry.get_solver_class(name), {})
        return self._resolved[registry, name]

    def has_setting(self, name: str, setting: str) -> bool:
        return setting in getattr(self.resolve_solver(name).solver_class, "Settings", Settings).model_fields

    def build_task_fields(
        self, name: str, values: Mapping[str, Any], data_files: list[str]
    ) -> dict[str, Any]:
        """Validate the settings `values` of the solver `name`, and return the task fields that build it.

        `data_files` are files that the solver's code reads from beside its module.
        """
        solver_class, digests = self.resolve_solver(name)
        problem_values = self._adapter.select_problem_settings(values)
        for model in self._adapter.problem_settings:
            model.parse({key: value for key, value in problem_values.items() if key in model.model_fields})
        for registry, problem_solver in self._adapter.list_problem_solvers(problem_values):
            digests = digests | self.resolve_solver(problem_solver, registry).module_digests
        solver_values = {key: value for key, value in values.items() if key not in problem_values}
        settings = getattr(solver_class, "Settings", Settings).parse(solver_values)
        for nested_name in list_nested_solvers(solver_class, settings).values():
            digests = digests | self.resolve_solver(nested_name).module_digests
        digests = digests | self._attach_user_imports(solver_class, solver_values)
        for file_name in data_files:
            relative_path = Path(file_name)
            if ".." in relative_path.parts or relative_path.is_absolute():
                raise InputError(
                    f"{file_name}: a solver's files must be in the study's directory; move it there"
                )
            path = self._directory / relative_path
            destination = f"{CODE}/{relative_path.as_posix()}"
            digests = digests | self._attach_files(_read_files(path), destination, path)
        path_settings = [key for key in solver_values if isinstance(getattr(settings, key, None), Path)]
        path_settings += [key for key in self._adapter.problem_paths if key in values]
        fields = self.attach_setting_files(values, path_settings)
        return fields | {"solver": name, "files": digests | fields["files"]}

    def build_training_fields(self, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the task fields that train the built-in agent `name` with the settings `values`."""
        path_settings = [key for key in ("model", *self._adapter.problem_paths) if key in values]
        fields = self.attach_setting_files(values, path_settings)
        digests = self._attach_user_imports(self.resolve_solver(name).solver_class, values)
        return fields | {"files": digests | fields["files"]}

    def attach_setting_files(self, values: Mapping[str, Any], path_settings: list[str]) -> dict[str, Any]:
        """Return task fields in which each of `path_settings` names a copy of its file or directory."""
        settings = dict(values)
        digests: dict[str, str] = {}
        for key in path_settings:
            path = self._directory / values[key]
            if (path / MODEL_FILE).is_file():
                path /= MODEL_FILE  # leaves out the large checkpoint
            contents = _read_files(path)
            listing = sorted((name, compute_digest(content)) for name, content in contents.items())
            settings[key] = f"{INPUTS}/{compute_digest(repr(listing).encode())}/{path.name}"
            digests |= self._attach_files(contents, settings[key], path)
        return {"settings": settings, "paths": sorted(path_settings), "files": digests}

    def are_imports_unchanged(self, imports: Mapping[str, list[str]]) -> bool:
        """Return whether each package that a finished task imported still has its recorded digest."""
        return all(self._get_digest(name, root) == digest for name, (root, digest) in imports.items())

    def _attach_user_imports(self, solver_class: Any, values: Mapping[str, Any]) -> dict[str, str]:
        """Attach the user's modules that the settings `values` name, as for a control law. Return digests."""
        settings_class: Any = getattr(solver_class, "Settings", Settings)
        digests: dict[str, str] = {}
        if hasattr(settings_class, "get_user_imports"):
            settings = settings_class.parse(
                {key: values[key] for key in values.keys() & settings_class.model_fields}
            )
            for import_path, load in settings.get_user_imports().items():
                digests |= self._import_user_code(import_path, load)[1]
        return digests

    def _attach_files(self, contents: Mapping[Path, bytes], destination: str, source: Path) -> dict[str, str]:
        """Add `contents`, read from `source`, to the study's files under `destination`. Return digests."""
        digests = {}
        for relative_path, content in contents.items():
            copy = (destination / relative_path).as_posix()
            self.origins[copy] = Origin(str(source / relative_path))
            self._files[copy] = content
            digests[copy] = compute_digest(content)
        if destination != CODE:
            self.origins[destination] = Origin(str(source))
        return digests

    def _import_user_code(self, name: str, load: Callable[[], Any]) -> tuple[Any, dict[str, str]]:
        """Return the result of `load`, which imports "module:attribute", and the digests of its modules.

        The module `name` is looked for in the study's directory, the working directory and `import_path`.
        """
        module = name.rpartition(":")[0]
        candidates = [self._directory.resolve(), Path.cwd()]
        try:
            containing = (path for path in candidates if module in find_local_modules(path, [module]))
            directory = next(containing, candidates[0])
            local_modules = find_local_modules(directory, [module])
            with isolated_imports(directory, local_modules, self.import_path) as previous_modules:
                loaded = load()
                roots = find_import_roots(previous_modules)
            loaded_modules = [module_name for module_name, root in roots.items() if root == directory]
            source_paths = find_local_modules(directory, [module, *loaded_modules]).values()
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"importing {module} raised {error!r}; correct it") from error
        contents = {path.relative_to(directory): path.read_bytes() for path in source_paths}
        return loaded, self._attach_files(contents, CODE, directory)


def _read_files(path: Path) -> dict[Path, bytes]:
    """Return the content of the file `path`, or of each file under it, by its path relative to `path`."""
    if not path.exists():
        raise InputError(f"{path}: there is no such file; paths are relative to the study file")
    files = [path] if path.is_file() else list(filter(Path.is_file, path.rglob("*")))
    for file in files:
        register_input_file(file)
    return {file.relative_to(path): file.read_bytes() for file in files}
