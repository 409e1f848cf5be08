"""The two exceptions of the public API, and functions that add context to their messages."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

# These bound the time of a suggestion, which would otherwise take seconds on a very large network.
_MAX_SUGGESTION_CANDIDATES = 20_000
_MAX_COMPARED_CHARACTERS = 100


class InputError(ValueError):
    """An input or an option is invalid. The message gives the location, the value and a remedy."""


class VerificationError(Exception):
    """A result violates a constraint of the model."""


@contextmanager
def prefix_errors(location: object) -> Iterator[None]:
    """Prefix the message of any InputError that the block raises with `location`.

    Args:
        location: The origin of the input, such as a file and row. An empty value adds no prefix.
    """
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}" if location else str(error)) from None


@contextmanager
def attribute_errors_to_solver(solver_name: str) -> Iterator[None]:
    """Report any VerificationError that the block raises as a bug in the solver `solver_name`."""
    try:
        yield
    except VerificationError as error:
        raise VerificationError(f"{error}; this is a bug in the solver {solver_name}") from None


def format_suggestion(name: str, known_names: Iterable[str], fallback: str = "") -> str:
    """Return the suffix of an error message about an unknown name.

    Args:
        name: The unknown name.
        known_names: The valid names. Letter case is ignored when they are compared with `name`.
        fallback: The remedy to give if no valid name is similar.

    Returns:
        '; did you mean "NAME"?' with the most similar valid name, or else "; FALLBACK", or else "".
    """
    candidates = islice(known_names, _MAX_SUGGESTION_CANDIDATES)
    candidate_by_key = {candidate.casefold(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(name.casefold()[:_MAX_COMPARED_CHARACTERS], candidate_by_key, n=1)
    if matches:
        return f'; did you mean "{candidate_by_key[matches[0]]}"?'
    return f"; {fallback}" if fallback else ""
