"""The ways in which files say yes and no."""

from collections.abc import Iterable

from slicewave.core.errors import InputError
from slicewave.formats.parsing.aliases import NULL_VALUES

TRUE_VALUES = {"yes", "y", "true", "1", "x"}
FALSE_VALUES = {"no", "n", "false", "0", *NULL_VALUES}


def parse_flag(value: object, remedy: str = "write yes or no") -> bool:
    """Return the truth value of a cell or an attribute. An empty one is false.

    Args:
        value: Text in any letter case, a Boolean, 0 or 1.
        remedy: The end of the error message.

    Raises:
        InputError: `value` is none of those.
    """
    text = _normalise_flag(value)
    if text not in TRUE_VALUES and text not in FALSE_VALUES:
        raise InputError(f'"{value!s:.60}" is not a valid flag; {remedy}')
    return text in TRUE_VALUES


def require_explicit_flags(field: str, cells: Iterable[object]) -> None:
    """Check a column whose empty cells mean yes, for rows that are marked as if the empty ones meant no.

    Args:
        field: The column's name.
        cells: Its cells.

    Raises:
        InputError: Some cells say yes, and all the others are empty.
    """
    texts = set(map(_normalise_flag, cells))
    if "" in texts and len(texts) > 1 and texts - {""} <= TRUE_VALUES:
        raise InputError(
            f'the column "{field}" says yes in some rows and is empty in the rest; write yes or no there'
        )


def _normalise_flag(value: object) -> str:
    return str(value).strip().lower().removesuffix(".0")
