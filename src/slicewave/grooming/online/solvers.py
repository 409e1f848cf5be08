"""Online solvers that route every flow with one fixed set of auxiliary-graph weights."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar

import numpy as np
from pydantic import Field

from slicewave.grooming.flows import Flow
from slicewave.grooming.model.cost_coefficients import ZERO_COEFFICIENTS
from slicewave.grooming.model.network import NONE
from slicewave.grooming.online.batches import groom_flows
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.search.weights import Weight, Weights
from slicewave.grooming.state import GroomingState
from slicewave.jit import FloatArray

_BATCH_SIZE = 1_024  # flows per call of the kernel, which bounds the memory for their routes


def _create_weights_class(**defaults: float) -> type[Weights]:
    """Return a subclass of `Weights` with other `defaults` and the same field descriptions."""
    fields = {
        name: Field(value, description=Weights.model_fields[name].description)
        for name, value in defaults.items()
    }
    namespace = {"__annotations__": dict.fromkeys(defaults, Weight), "__module__": __name__, **fields}
    return type("Weights", (Weights,), namespace)


class MinWl:
    """Online: minimise the new wavelength-links for each flow (minWL).

    Args:
        settings: The edge weights. The default is this solver's `Settings()`.
        seed: Unused, because the solver is deterministic.
    """

    Settings: ClassVar[type[Weights]] = Weights

    def __init__(self, settings: Weights | None = None, seed: int = 0) -> None:
        self.settings = settings or self.Settings()
        self._weights = self.settings.array()

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        """Find the shortest path for one flow in the auxiliary graph.

        Args:
            state: The current state, which is not changed.
            flow: The flow to route.

        Returns:
            The route, or None if the flow is blocked.

        Raises:
            InputError: If the flow's end nodes, rates or latency bound are invalid in `state`.
        """
        return state.cheapest_route(flow, self._weights)

    def route_all(self, problem: Problem) -> list[Route | None]:
        """Route all flows in order, without backups. This is faster than calling `route` for each.

        Args:
            problem: The network and the flows.

        Returns:
            Each flow's route, or None if it is blocked.
        """
        return route_in_order(problem, self._weights)


class MinLp(MinWl):
    """Online: minimise the new lightpaths for each flow (minLP)."""

    Settings = _create_weights_class(wavelength_link=10, grooming=20, transmitter=200, receiver=200)


class MinTh(MinWl):
    """Online: minimise the lightpaths that each flow traverses (minTH)."""

    Settings = _create_weights_class(wavelength_link=10, grooming=1000)


class ShortHops(MinWl):
    """Online: short routes over single-fibre lightpaths; fewer wavelength-links, but more transceivers."""

    Settings = _create_weights_class(
        wavelength_link=100, transmitter=0, receiver=0, lightpath=70, bypass=1000
    )


def route_in_order(
    problem: Problem, weights: FloatArray | Callable[[GroomingState, int], FloatArray]
) -> list[Route | None]:
    """Route the flows of `problem` in a compiled loop, as if they were added one by one without backups.

    Args:
        problem: The network and the flows.
        weights: The result of `Weights.array`, or a function that returns one from the state and the index of
            the next flow. Only the state's arrays are up to date then; its `flows` mapping stays empty.

    Returns:
        Each flow's route, or None if it is blocked.
    """
    state = GroomingState.from_problem(problem)
    flow_count = len(problem)
    batch_size = 1 if callable(weights) else _BATCH_SIZE
    get_lightpath = cache(state.lightpath_table.get_lightpath)
    arcs = np.empty(min(batch_size, flow_count) * len(problem.topology.nodes), np.int64)
    routes: list[Route | None] = []
    for start in range(0, flow_count, batch_size):
        flow_range = (start, min(start + batch_size, flow_count))
        batch_weights = weights(state, start) if callable(weights) else weights
        totals = groom_flows(
            state.network,
            state.spectrum,
            state.search,
            problem.demands,
            flow_range,
            batch_weights,
            ZERO_COEFFICIENTS,
            arcs,
        )
        route: list[Lightpath] = []
        for arc in arcs[: totals.arc_count].tolist():
            if arc == NONE:
                routes.append(tuple(route) or None)
                route = []
            else:
                route.append(get_lightpath(arc))
    return routes
