"""The number of cores that this process may use."""

import os


def count_usable_cores() -> int:
    """Return the number of cores in the CPU affinity of this process, or in the machine if it has none."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
