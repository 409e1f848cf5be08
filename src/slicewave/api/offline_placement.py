"""`place --offline`: its options, its simulator and its result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slicewave.api.placement_problem import PlacementProblem
from slicewave.core.errors import InputError, prefix_errors
from slicewave.network.topology import Topology
from slicewave.placement.solvers.search.solver import Search
from slicewave.simulation.offline_result import OfflineRun
from slicewave.simulation.offline_simulator import OfflineSimulator
from slicewave.state.network_state import NetworkState
from slicewave.state.offline.set_search import OfflineSettings
from slicewave.state.revenue_bound import reconcile_bound


def build_offline_simulator(
    problem: PlacementProblem, solver: object, settings: Mapping[str, Any], seed: int, warmup: int
) -> OfflineSimulator:
    """Return the simulator of an offline run.

    Args:
        problem: The problem.
        solver: The `solver` argument of `place`.
        settings: The values of the `OfflineSettings`, which may be given as text.
        seed: Seeds the search.
        warmup: The `warmup` argument of `place`.

    Raises:
        InputError: An option means nothing offline, or a setting is invalid.
    """
    if solver not in ("search", Search):
        raise InputError(
            "--offline builds on the solver search, and cannot use another; leave out --solver, or --offline"
        )
    if problem.max_moves:
        raise InputError(
            f"max_moves is {problem.max_moves}, but --offline already moves any slice to admit another; give "
            "--max-moves 0"
        )
    if warmup:
        raise InputError(
            f"warmup is {warmup}, but --offline places all slices at once, so none come first; leave out "
            "--warmup"
        )
    if seed < 0:
        raise InputError(f"seed must be at least 0, got {seed}")
    with prefix_errors("--offline"):
        offline_settings = OfflineSettings.parse(settings)

    def create_state(topology: Topology) -> NetworkState:
        optical = problem.optical
        if optical is not None and topology is not problem.topology:
            optical = replace(optical, topology=topology)
        return replace(problem, topology=topology, optical=optical).create_state(seed)

    return OfflineSimulator(problem.topology, create_state, offline_settings, seed, problem.events)


def build_offline_run(simulator: OfflineSimulator, fields: dict[str, Any]) -> OfflineRun:
    """Return the result of a finished `simulator`, given the `fields` of a `PlacementRun`."""
    _, bound, advice = simulator.solution
    fields = fields | {"notes": (*fields["notes"], *simulator.notes)}
    return OfflineRun(
        **fields,
        bound=reconcile_bound(bound, fields["revenue"]),
        upgrades=advice.upgrades,
        unplaceable=advice.unplaceable_ids,
        upgrades_confirmed=advice.is_confirmed,
    )
