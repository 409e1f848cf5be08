"""The base class of all settings.

One model defines a setting for Python, `--set`, scenario files and the output of `slicewave solvers`.
"""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from slicewave.core.errors import InputError, format_suggestion


class Settings(BaseModel):
    """An immutable, validated set of named values. A field's docstring is its help text.

    Raises:
        InputError: If a value is unknown, missing or invalid.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,  # so a default of 1 for a float is 1.0, and a kernel compiles once for both
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._format_error(error.errors()[0])) from None

    # Without this flag Pydantic builds nested settings through `__init__`, and their errors lose their path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build settings from a mapping.

        Args:
            values: The value of each setting, by name. Strings are converted to the setting's type.

        Returns:
            The validated settings.

        Raises:
            InputError: If a value is unknown, missing or invalid. The message names the first such setting.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(cls._format_error(error.errors()[0])) from None

    @classmethod
    def _format_error(cls, details: ErrorDetails) -> str:
        """Return the user-facing message for one of Pydantic's validation errors."""
        name = ".".join(map(str, details["loc"]))
        if details["type"] == "extra_forbidden":
            return f'unknown setting "{name}"{cls._suggest_setting(name)}'
        if details["type"] == "missing":
            return f'the setting "{name}" is missing; add it'
        message = details["msg"].removeprefix("Value error, ")
        message = message[0].lower() + message[1:]
        return f"{name} = {details['input']!r:.60}: {message}" if name else message

    @classmethod
    def _suggest_setting(cls, unknown_name: str) -> str:
        """Return the suffix of the message about a setting that does not exist."""
        if "." in unknown_name:  # it belongs to a nested model, whose fields are not those of `cls`
            return "; check its spelling"
        if not cls.model_fields:
            return "; there are no settings"
        fallback = f"the settings are {', '.join(cls.model_fields)}"
        return format_suggestion(unknown_name, cls.model_fields, fallback)
