"""Factories of small studies, and user-defined solvers for them."""

from pathlib import Path

import slicewave as sw
from slicewave.core.output_directory import build_format_header, to_json

FILES = Path(__file__).parents[2] / "examples" / "files"

USER_SOLVERS_SOURCE = """
import os, random, time
from pathlib import Path

import slicewave as sw
from sampling import sample_hosts


class Random:
    def place(self, state, request):
        print("a solver may print")
        self.details = {"draw": random.random()}
        return state.route(request, sample_hosts(len(state.topology.nodes), len(request.functions)))


class Faulty:
    def place(self, state, request):
        return 1 / 0


class Crashing:
    def place(self, state, request):
        os._exit(9)


class Waiting(Random):
    '''Records its process id in `lock_directory`, and blocks while a file named "closed" exists there.'''

    class Settings(sw.Settings):
        lock_directory: str

    def __init__(self, settings, seed):
        lock_directory = Path(settings.lock_directory)
        if seed == 1:
            (lock_directory / f"{os.getppid()} {os.getpid()}.waits").touch()
            while (lock_directory / "closed").exists():
                time.sleep(0.02)
"""
HELPER_MODULE_SOURCE = (
    "import random\n\ndef sample_hosts(nodes, count):\n    return random.sample(range(nodes), count)\n"
)


def write_study_with_user_solvers(directory, text):
    """Write a study file, own.py and a module that own.py imports. Return the study file's path."""
    directory.mkdir(exist_ok=True)
    (directory / "own.py").write_text(USER_SOLVERS_SOURCE)
    (directory / "sampling.py").write_text(HELPER_MODULE_SOURCE)
    (directory / "study.toml").write_text(text)
    return directory / "study.toml"


def make_placement_study(**changes):
    scenarios = [{"network": "bteurope", "count": 20}]
    return {"job": "placement", "seeds": 2, "scenarios": scenarios, "solvers": ["grc"]} | changes


def make_grooming_study(**changes):
    return {"job": "grooming", "seeds": 2, "scenarios": ["admire9"], "solvers": ["min-wl"]} | changes


def collect_metrics(result):
    """Return the metrics of each run, except CPU times."""
    return {
        (run.scenario, run.solver, run.seed): {
            name: value for name, value in run.metrics.items() if "cpu" not in name
        }
        for run in result.runs
    }


def write_stored_study(directory, metrics_by_solver, objectives=None, **changes):
    """Save a grooming study of one scenario without running it, and return its `StudyResult`.

    Args:
        directory: The study's output directory.
        metrics_by_solver: For each solver, the metrics of each seed. None is a failed run.
        objectives: The objective that each solver reports, if that is not wavelength-links.
        changes: Keys of the study file.
    """
    solvers = [{"solver": "min-wl", "name": name} for name in metrics_by_solver]
    cells = []
    for solver, metrics_by_seed in metrics_by_solver.items():
        for seed, metrics in enumerate(metrics_by_seed):
            key = f"{solver}-{seed}"
            error = None if metrics else "RuntimeError: too hard"
            cells.append(
                {
                    "scenario": "admire9",
                    "solver": solver,
                    "seed": seed,
                    "run": key,
                    "model": None,
                    "error": error,
                }
            )
            if metrics:
                objective = (objectives or {}).get(solver, "wavelength-links")
                result = {
                    "kind": "online",
                    "objective": objective,
                    "settings": {},
                    "metrics": metrics,
                    "imports": {},
                    "notes": [],
                }
                (directory / "runs" / key).mkdir(parents=True)
                (directory / "runs" / key / "result.json").write_bytes(
                    to_json(build_format_header("task") | result)
                )
    document = make_grooming_study(seeds=len(cells) // len(solvers), solvers=solvers, **changes)
    summary = {
        "name": "stored",
        "quick": False,
        "computed": 0,
        "cpu_seconds": 0,
        "study": document,
        "notes": [],
        "marks": {"admire9": []},
        "cells": cells,
    }
    (directory / "summary.json").write_bytes(to_json(build_format_header("study") | summary))
    return sw.StudyResult(directory)
