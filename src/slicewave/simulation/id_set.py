"""A compact set of the ids in a trace."""

_MAX_INTEGER_DIGITS = 19


class IdSet:
    """A set of ids that takes constant memory while they are consecutive integers, as in most traces."""

    def __init__(self) -> None:
        self._consecutive_ids = range(0)
        self._other_ids: set[str | int] = set()

    def __contains__(self, id: str | int) -> bool:
        return self._contains_normalised(_normalise_id(id))

    def add(self, id: str | int) -> bool:
        """Add `id`, and return whether it is new."""
        id = _normalise_id(id)
        if self._contains_normalised(id):
            return False
        consecutive = self._consecutive_ids
        if isinstance(id, int) and (not consecutive or id == consecutive.stop):
            self._consecutive_ids = range(consecutive.start if consecutive else id, id + 1)
        else:
            self._other_ids.add(id)
        return True

    def _contains_normalised(self, id: str | int) -> bool:
        return id in self._other_ids or (isinstance(id, int) and id in self._consecutive_ids)


def _normalise_id(id: str | int) -> str | int:
    """Return the canonical text of an integer as that integer, so that 7 and "7" are one id."""
    is_digits = isinstance(id, str) and len(id) <= _MAX_INTEGER_DIGITS and id.removeprefix("-").isdecimal()
    return int(id) if is_digits and str(int(id)) == id else id
