"""Tiny jobs that together call every kernel. `python -m slicewave.api.warmup_jobs NAME` runs one.

Each job covers kernels that link the same functions, which a process compiles only once. A new kernel needs a
call here, and `make test` fails until it has one.
"""

import logging
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import slicewave as sw
from slicewave.core.garbage_collection import tune_garbage_collection

EXIT_CACHE_UNWRITABLE = 3

_BACKBONE = "sndlib/polska"
_OPTICAL_OPTIONS: dict[str, Any] = {"modes": "illustrative", "wavelengths": 48}


def _run_planner(output_directory: Path) -> None:
    sw.groom(_BACKBONE, effort=0.01, protect=True, out=output_directory, **_OPTICAL_OPTIONS)
    sw.groom("admire9", effort=1)  # a smaller budget would have a single worker
    sw.verify(output_directory, cuts=True)


def _run_online_grooming(output_directory: Path) -> None:
    sw.groom("admire9", solver="min-wl", bound="none")
    sw.GroomingState.from_problem(sw.grooming_problem("admire9")).spare_gbps()
    sw.groom(_BACKBONE, solver="min-lp", bound="none", protect=True, max_stretch=2, **_OPTICAL_OPTIONS)
    # The shortest path from 0 to 3 leaves no disjoint one, although a disjoint pair exists.
    trap = _build_topology([(0, 1), (1, 2), (2, 3), (0, 4), (4, 5), (5, 2), (1, 6), (6, 7), (7, 3)])
    flows = sw.Flows(("flow",), ("0",), ("3",), np.ones((1, 1)))
    sw.groom(trap, flows, "min-wl", bound="none", protect=True, protect_against="nodes", **_OPTICAL_OPTIONS)


def _run_routing(output_directory: Path) -> None:
    sw.route("nsfnet", count=1_000, warmup=0, erlang=2_000, max_moves=1)
    sw.estimate_blocking("nsfnet", count=600, warmup=0, erlang=2_000)
    events = [sw.Event(1, "fail", node="0")]  # with events, Python calls the kernels of each step
    sw.route(_BACKBONE, erlang=500, count=50, events=events, wavelengths=1, wavelength_gbps=100)


def _run_routing_environments(output_directory: Path) -> None:
    from slicewave.api.routing_environment import make_routing_env, make_routing_vector_env

    _run_episode(make_routing_env(count=2))
    make_routing_vector_env(num_envs=1, count=2).reset()


def _run_grooming_agents(output_directory: Path) -> None:
    from slicewave.api.grooming_environment import make_grooming_env, make_grooming_vector_env

    sw.train("admire", "admire9", out=output_directory, count=16, settings={"days": 1})
    sw.groom("admire9", solver="admire", model=output_directory, bound="none")
    for observation in ("full", "compact"):
        _run_episode(make_grooming_env(days=1, observation=observation))
    make_grooming_vector_env(num_envs=1, days=1).reset()


def _run_placement_search(output_directory: Path) -> None:
    from slicewave.placement.solvers.search.regions import REGION_NODE_COUNT

    sw.place("5g", count=50)
    functions = [sw.Function(name, {"cpu": 1}, hosts=(name,)) for name in "01"]
    protected_slice = sw.Request("slice", functions, [sw.VirtualLink("0", "1", 1, protected=True)])
    triangle = _build_topology([(0, 1), (1, 2), (2, 0)])
    sw.place(triangle, [protected_slice], cpu=1, bandwidth=1, events=[sw.Event(1, "fail", link="0-1")])
    large_line = _build_topology(pairwise(range(REGION_NODE_COUNT + 1)))
    sw.place(large_line, sw.Workload(count=1), cpu=100, bandwidth=100)
    sw.place("5g-wdm", count=20)
    priced_line = _build_topology(pairwise(range(10)), price=2)
    sw.place(priced_line, sw.Workload(count=1), cpu=100, bandwidth=100)
    sw.place(_BACKBONE, sw.Workload(count=50), "priced-search", cpu=50, bandwidth=50)


def _run_placement_baselines(output_directory: Path) -> None:
    for solver in ("grc", "monte-carlo", "mcts", "nrpa", "exact"):
        sw.place("bteurope", count=2, solver=solver)


def _run_offline_placement(output_directory: Path) -> None:
    sw.place(_BACKBONE, sw.Workload(count=4), cpu=20, bandwidth=20, offline=True, effort=0.001)
    sw.place(_BACKBONE, sw.Workload(count=100), cpu=20, bandwidth=500, bound=True)


def _run_placement_agents(output_directory: Path) -> None:
    for solver in ("dqmc", "dqmc-graph"):
        sw.place("bteurope", count=40, solver=solver)


def _run_placement_environments(output_directory: Path) -> None:
    from slicewave.api.placement_environment import make_placement_env, make_placement_vector_env

    _run_episode(make_placement_env(count=2))
    make_placement_vector_env(num_envs=1, count=2).reset()


def _build_topology(node_pairs: Iterable[tuple[int, int]], price: float | None = None) -> sw.Topology:
    links = [
        sw.Link(f"{tail}-{head}", str(tail), str(head), length_km=10, price=price)
        for tail, head in node_pairs
    ]
    node_ids = sorted({node_id for link in links for node_id in (link.source, link.target)})
    return sw.Topology(tuple(map(sw.Node, node_ids)), tuple(links))


def _run_episode(environment: Any) -> None:
    environment.reset(seed=0)
    is_over = False
    while not is_over:
        _, _, is_terminated, is_truncated, _ = environment.step(int(environment.action_masks().argmax()))
        is_over = is_terminated or is_truncated


# The slowest to compile come first, so that the processes finish at about the same time.
WARMUP_JOBS: dict[str, Callable[[Path], None]] = {
    "planner": _run_planner,
    "placement search": _run_placement_search,
    "grooming agents": _run_grooming_agents,
    "placement agents": _run_placement_agents,
    "routing": _run_routing,
    "placement environments": _run_placement_environments,
    "routing environments": _run_routing_environments,
    "placement baselines": _run_placement_baselines,
    "online grooming": _run_online_grooming,
    "offline placement": _run_offline_placement,
}


class _ExitOnWarning(logging.Handler):
    """Ends the process at the only warning that a job can log, which is that a kernel cannot be saved."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.exit(EXIT_CACHE_UNWRITABLE)


if __name__ == "__main__":
    tune_garbage_collection()
    logging.getLogger("slicewave").addHandler(_ExitOnWarning(logging.WARNING))
    with TemporaryDirectory(prefix="slicewave-") as directory:
        WARMUP_JOBS[sys.argv[1]](Path(directory))
