"""Validation of the structure of a saved JSON document."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from slicewave.core.errors import InputError

RESTORE_REMEDY = "restore the file, or repeat the run"  # ends each message about a damaged result


class SavedSchema(BaseModel):
    """The base class of the schemas. Keys that a schema does not declare are ignored."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def parse_document(cls, document: Any, path: Path, error_type: type[Exception] = InputError) -> Self:
        """Validate `document`, the content of `path`, or raise `error_type` with the first invalid key."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(map(str, first_error["loc"]))
            raise error_type(f'{path}, key "{key}": {first_error["msg"]}; {RESTORE_REMEDY}') from None


class SavedRisk(SavedSchema):
    """A link, an SRLG or a site whose failure cuts both routes of a flow."""

    kind: Literal["link", "group", "node"]
    name: str
