"""Measure a study's throughput with one worker and with several.

python benchmarks/studies.py [DIRECTORY] [--workers 2] [--seeds 20] [--repeats 2]

DIRECTORY has a subdirectory per instance, with substrate.json and requests.jsonl. Without it, requests are
generated. Times are wall-clock times of the entire command, including start-up, tables and the report, so the
machine must be otherwise idle.
"""

import argparse
import csv
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measurement import print_header, print_row


def build_study_toml(directory: Path | None, seed_count: int) -> str:
    lines = ['job = "placement"', f"seeds = {seed_count}", 'solvers = ["search", "grc", "monte-carlo"]']
    if directory is None:
        return "\n".join([*lines, 'scenarios = [{ network = "bteurope", count = 4000 }]'])
    for trace in sorted(directory.resolve().glob("*/requests.jsonl")):
        entry = {"name": trace.parent.name, "network": trace.with_name("substrate.json"), "requests": trace}
        lines += ["[[scenarios]]", *(f"{key} = {json.dumps(str(value))}" for key, value in entry.items())]
    return "\n".join(lines)


def run_study(study_path: Path, *options: str) -> tuple[float, list[dict[str, str]]]:
    """Run the study in a new directory. Return its seconds, and its results without the CPU times."""
    with tempfile.TemporaryDirectory() as output_directory:
        start = time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "slicewave",
            "study",
            study_path,
            "--out",
            output_directory,
            *options,
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        with Path(output_directory, "results.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
    return seconds, [{column: value for column, value in row.items() if "cpu" not in column} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    min_seconds_by_workers = {1: math.inf, args.workers: math.inf}
    results = []
    with tempfile.TemporaryDirectory() as work_directory:
        study_path = Path(work_directory, "throughput.toml")
        study_path.write_text(build_study_toml(args.directory, args.seeds), encoding="utf-8")
        run_study(study_path, "--quick")  # compiles the kernels
        for _ in range(args.repeats):
            for worker_count, min_seconds in min_seconds_by_workers.items():
                seconds, rows = run_study(study_path, "--workers", str(worker_count))
                min_seconds_by_workers[worker_count] = min(min_seconds, seconds)
                results.append(rows)
    if any(rows != results[0] for rows in results):
        sys.exit("The results differ between repetitions of the study.")
    print_header("Workers", "Seconds", "Runs per minute", "Speedup")
    for worker_count, seconds in min_seconds_by_workers.items():
        speedup = min_seconds_by_workers[1] / seconds
        print_row(worker_count, f"{seconds:.1f}", f"{60 * len(results[0]) / seconds:.0f}", f"{speedup:.2f}")


if __name__ == "__main__":
    main()
