"""Importing a user's own class, such as a solver or a control law, that is named as "module:attribute"."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError, format_suggestion


def import_user_attribute(import_path: str, kind: str, example: str) -> Any:
    """Import "module:attribute" from the installed packages or the working directory.

    This runs the module's code, so `import_path` must come from the user and never from a stored result.

    Args:
        import_path: The module and its attribute.
        kind: What the attribute is, for error messages, such as "solver".
        example: A valid `import_path` of that kind, for error messages.

    Raises:
        InputError: `import_path` is malformed, or there is no such module or attribute.
    """
    subject = f'{kind} "{import_path}"'
    module_name, _, attribute = import_path.rpartition(":")
    is_file_name = module_name.endswith(".py") and Path(module_name).is_file()
    if is_file_name or not all(part.isidentifier() for part in module_name.split(".")):
        raise InputError(f"{subject}: write it as module:name, such as {example}")
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{subject}: {error}; install it, or run from the directory that contains it"
        ) from None
    if not hasattr(module, attribute):
        hint = format_suggestion(attribute, dir(module))
        raise InputError(f'{subject}: {module_name} has no "{attribute}"{hint}')
    return getattr(module, attribute)


def format_import_path(user_class: type) -> str:
    """Return "module:attribute" for `user_class`."""
    return f"{user_class.__module__}:{user_class.__qualname__}"
