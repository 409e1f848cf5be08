"""Timing, memory and Markdown output for all benchmarks."""

import resource
import time


def measure_cpu_seconds(function, repeat_count=1):
    """Call `function` `repeat_count` times, and return the CPU seconds of each call."""
    durations = []
    for _ in range(repeat_count):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return durations


def get_peak_megabytes():
    """Return the peak resident memory of this process, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    """Print the header of a Markdown table."""
    print_row(*titles)
    print("|" + "---|" * len(titles))
