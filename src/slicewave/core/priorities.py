"""The fields `priority` and `preempt`, which slices and flows share."""

from slicewave.core.errors import InputError

MAX_PRIORITY = 2**31 - 1


def validate_priority(priority: object, preempt: object = False) -> None:
    """Raise InputError unless `priority` is an integer within ±MAX_PRIORITY, and `preempt` is a bool."""
    if type(priority) is not int or abs(priority) > MAX_PRIORITY:
        raise InputError(
            f"priority must be an integer from -{MAX_PRIORITY} to {MAX_PRIORITY}, got {priority!r:.60}"
        )
    if type(preempt) is not bool:
        raise InputError(f"preempt must be true or false, got {preempt!r:.60}")
