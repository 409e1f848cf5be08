"""The limit of one phase of an offline search: an amount of work, a CPU time, or whichever ends first."""

import math
from collections.abc import Callable


class Budget:
    """Counts the work of one phase, which begins when the budget is created.

    Args:
        max_work: The limit on `work`, in the phase's own unit.
        read_seconds: Returns the CPU time so far.
        end_seconds: The value of `read_seconds` at which the phase ends.

    Attributes:
        work: The work so far, which the phase increases.
    """

    def __init__(
        self, max_work: float, read_seconds: Callable[[], float], end_seconds: float = math.inf
    ) -> None:
        self.work = 0
        self._max_work = max_work
        self._read_seconds = read_seconds
        self._start_seconds = read_seconds()
        self._end_seconds = end_seconds

    def compute_spent_fraction(self) -> float:
        """Return the fraction of the work or of the time that is spent, whichever is larger."""
        seconds = self._read_seconds()
        if seconds >= self._end_seconds or self.work >= self._max_work:
            return 1.0
        time_fraction = (seconds - self._start_seconds) / (self._end_seconds - self._start_seconds)
        return max(self.work / self._max_work, time_fraction)

    def is_spent(self) -> bool:
        """Return whether the phase must end."""
        return self.compute_spent_fraction() >= 1
