"""Creating a control law from its name or from a user's class, and storing its state in a checkpoint."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeGuard, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from slicewave.control.laws import LAWS, Controller
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.user_imports import format_import_path, import_user_attribute

LawLike = str | type[Controller]  # a key of LAWS, "module:Class", or the class

_EXAMPLE_IMPORT_PATH = "my_laws:Aimd"
_BASE_FIELD_NAMES = frozenset(field.name for field in fields(Controller))


def validate_law(law: object) -> LawLike:
    """Return `law`, or its name if it is a built-in class. Nothing is imported.

    Raises:
        ValueError: `law` is not a `LawLike`.
    """
    if isinstance(law, str):
        if law not in LAWS and ":" not in law:
            choices = f"choose from {', '.join(LAWS)}, or give your own as module:Class"
            raise ValueError(f"there is no such control law{format_suggestion(law, LAWS, choices)}")
        return law
    if not _is_law_class(law):
        raise ValueError("give a name, or a subclass of slicewave.control.laws.Controller, not an instance")
    return next((name for name, law_class in LAWS.items() if law_class is law), law)


def get_law_name(law: LawLike) -> str:
    """Return the name under which `law` appears in results."""
    return law if isinstance(law, str) else format_import_path(law)


def create_law(law: LawLike, parameters: Mapping[str, Any], level: float, low: int, high: int) -> Controller:
    """Return an instance of `law`. A user's module is imported.

    Args:
        law: The control law.
        parameters: Values for the fields that its dataclass adds. They are converted to the fields' types.
        level: The initial level.
        low: The minimum level.
        high: The maximum level.

    Raises:
        InputError: `law` cannot be imported or is not a `Controller`, or a parameter is unknown, missing or
            invalid.
    """
    name = get_law_name(law)
    law_class = law
    if isinstance(law, str):
        law_class = LAWS.get(law) or import_user_attribute(law, "controller", _EXAMPLE_IMPORT_PATH)
    if not _is_law_class(law_class):
        raise InputError(f'controller "{name}" must be a subclass of slicewave.control.laws.Controller')
    if law_class.next_level is Controller.next_level and law_class.update is Controller.update:
        raise InputError(f'controller "{name}" needs a method `next_level(self, error)`; add one')
    arguments = _convert_parameters(law_class, name, parameters)
    try:
        return law_class(level=level, low=low, high=high, **arguments)
    except TypeError as error:
        raise InputError(
            f'controller "{name}": {error}; declare its parameters as the fields of a '
            "@dataclass(kw_only=True), and give a default or an entry of controller_settings for each"
        ) from error


def export_law_state(law: Controller) -> dict[str, Any]:
    """Return the attributes of `law`, with which `restore_law_state` continues it exactly.

    Raises:
        InputError: An attribute would not be read back from JSON unchanged.
    """
    state = dict(vars(law))
    for name, value in state.items():
        if not _is_json_value(value):
            raise InputError(
                f'controller "{format_import_path(type(law))}": a checkpoint cannot store its attribute '
                f"{name} = {value!r:.60}; use finite numbers, strings, None, lists and dictionaries"
            )
    return state


def restore_law_state(law: Controller, state: Mapping[str, Any]) -> None:
    """Set the attributes of `law` to the result of `export_law_state`."""
    vars(law).update(state)


def _is_law_class(value: Any) -> TypeGuard[type[Controller]]:
    return isinstance(value, type) and issubclass(value, Controller)


def _convert_parameters(
    law_class: type[Controller], name: str, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `parameters`, each converted to the type of its field in `law_class`."""
    known_names = [
        field.name for field in fields(law_class) if field.init and field.name not in _BASE_FIELD_NAMES
    ]
    arguments = {}
    for key, value in parameters.items():
        if key not in known_names:
            hint = format_suggestion(key, known_names, "remove it, or add that field to its dataclass")
            raise InputError(f'controller "{name}" has no parameter "{key}"{hint}')
        field_type = get_type_hints(law_class)[key]
        try:
            arguments[key] = TypeAdapter(field_type, config=ConfigDict(allow_inf_nan=False)).validate_python(
                value
            )
        except ValidationError as error:
            message = error.errors()[0]["msg"].lower()
            raise InputError(f'controller "{name}": {key} = {value!r:.60}: {message}') from None
    return arguments


def _is_json_value(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_json_value, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_json_value(item) for key, item in value.items())
    return math.isfinite(value) if isinstance(value, float) else value is None or isinstance(value, int | str)
