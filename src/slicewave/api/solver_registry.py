"""Looking up solvers by name, and building them from a user's settings.

A solver class with a `Settings` attribute is built as `cls(settings, seed)`, and any other as `cls()`.
If its `uses` attribute lists settings that name other solvers, those are built too and passed by keyword.
Settings that name any other code of the user list it in a method `get_user_imports`, for studies.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from pydantic_core import to_jsonable_python

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.settings import Settings
from slicewave.core.user_imports import format_import_path, import_user_attribute


@dataclass(frozen=True)
class TrainingSpec:
    """How an agent is trained.

    Attributes:
        import_path: The "module:function" that takes a `TrainingRequest` and trains the agent.
        requires_model: The agent cannot run without a trained model.
        supports_curriculum: Its model is independent of the topology, so it can train on the curriculum.
        model_stores_settings: Its model file restores the settings that it was trained with.
    """

    import_path: str
    requires_model: bool = False
    supports_curriculum: bool = False
    model_stores_settings: bool = True


@dataclass(frozen=True)
class SolverSpec:
    """A solver's location and capabilities. A user-defined solver has the defaults.

    Attributes:
        import_path: The solver's class, as "module:attribute".
        training: How it is trained, or None if it cannot be.
        accepts_hints: Its `route` takes the keywords `bound` and `progress`.
        has_work_budget: It has the settings `effort` and `time_limit`, so `groom` can run it again with a
            smaller budget: on other splits of the traffic, and without protection.
        needs_sorted_parallel_links: Its result depends on the order of parallel links, so it is given them
            in a canonical order.
        live_settings: Defaults under which it decides promptly enough for a controller.
    """

    import_path: str
    training: TrainingSpec | None = None
    accepts_hints: bool = False
    has_work_budget: bool = False
    needs_sorted_parallel_links: bool = False
    live_settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SolverRegistry:
    """The solvers of one network layer. A solver's module is imported on first use.

    Attributes:
        job: The job's name in messages and in `slicewave solvers`.
        method: The one method that a solver must have.
        entries: The built-in solvers, by name.
    """

    job: str
    method: str
    entries: Mapping[str, SolverSpec]

    def get_spec(self, name: str) -> SolverSpec:
        """Return the capabilities of the solver `name`, which are the defaults if it is not built in."""
        return self.entries.get(name) or SolverSpec(name)

    def get_solver_class(self, name: str) -> Any:
        """Return the class of a built-in solver, or of a user-defined one named as "module:attribute".

        Raises:
            InputError: There is no such solver, or it lacks the required method.
        """
        if name in self.entries:
            return resolve_name(self.entries[name].import_path)
        if ":" not in name:
            hint = format_suggestion(name, self.entries, f"choose from {', '.join(self.entries)}")
            raise InputError(f'there is no {self.job} solver "{name}"{hint}')
        solver_class = import_user_attribute(name, "solver", "my_solvers:Greedy")
        self._require_solver_method(name, solver_class)
        return solver_class

    def build_solver(self, solver: Any, values: Mapping[str, Any] | None = None, seed: int = 0) -> Any:
        """Return an instance of `solver`.

        Args:
            solver: A name or a class. An instance is returned unchanged.
            values: Its settings, which may be given as text.
            seed: Its random seed.

        Raises:
            InputError: The solver or a setting is unknown, or a value is invalid.
        """
        if seed < 0:
            raise InputError(f"seed must be at least 0, got {seed}")
        name = self.get_solver_name(solver)
        if isinstance(solver, str):
            solver = self.get_solver_class(solver)
        else:
            self._require_solver_method(name, solver)
        is_class = isinstance(solver, type)
        with prefix_errors(f"solver {name}"):
            if not (is_class and hasattr(solver, "Settings")):
                Settings.parse(values or {})  # rejects every setting
                return solver() if is_class else solver
            settings = solver.Settings.parse(values or {})
            nested_solvers = {
                key: self.build_solver(nested_name, seed=seed)
                for key, nested_name in list_nested_solvers(solver, settings).items()
            }
            return solver(settings, seed, **nested_solvers)

    def list_setting_names(self, solver: Any) -> list[str]:
        """Return the settings that `solver`, a name or a class, accepts. An instance accepts none."""
        if isinstance(solver, str):
            solver = self.get_solver_class(solver)
        if not isinstance(solver, type):
            return []
        return list(getattr(solver, "Settings", Settings).model_fields)

    def describe_solver(self, name: str) -> dict[str, Any]:
        """Return the summary of the solver `name`, and each of its settings with its default and help."""
        solver_class = self.get_solver_class(name)
        settings = {}
        for key, setting in getattr(solver_class, "Settings", Settings).model_fields.items():
            default = None if setting.is_required() else setting.get_default(call_default_factory=True)
            settings[key] = {"default": default, "help": " ".join((setting.description or "").split())}
        first_paragraph = (solver_class.__doc__ or "").split("\n\n")[0]
        summary = " ".join(first_paragraph.split())
        return {"name": name, "job": self.job, "summary": summary, "settings": to_jsonable_python(settings)}

    def get_solver_name(self, solver: Any) -> str:
        """Return the name under which `solver`, an instance, a class or a name, appears in results."""
        if isinstance(solver, str):
            return solver
        solver_class = solver if isinstance(solver, type) else type(solver)
        import_path = format_import_path(solver_class)
        for name, spec in self.entries.items():
            if spec.import_path == import_path:
                return name
        return import_path

    def _require_solver_method(self, name: str, solver: Any) -> None:
        if not hasattr(solver, self.method):
            raise InputError(f'solver "{name}" needs a method `{self.method}` for {self.job}; add one')


def list_nested_solvers(solver_class: Any, settings: Settings) -> dict[str, str]:
    """Return the names of the solvers that `solver_class` uses, by the setting that names each."""
    values = {key: getattr(settings, key) for key in getattr(solver_class, "uses", ())}
    return {key: value for key, value in values.items() if isinstance(value, str)}


def get_solver_settings(solver: Any) -> dict[str, Any]:
    """Return all settings of the instance `solver`, defaults included, as JSON values."""
    settings = getattr(solver, "settings", None)
    return settings.model_dump(mode="json") if isinstance(settings, Settings) else {}
