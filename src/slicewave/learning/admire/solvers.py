"""The trained grooming agents as online solvers. A decision depends only on the state and the flow."""

from typing import ClassVar

import numpy as np

from slicewave.core.errors import InputError, prefix_errors
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand, get_demand
from slicewave.grooming.online.actions import allocate_action_routes, find_distinct_routes
from slicewave.grooming.online.solvers import route_in_order
from slicewave.grooming.plan import Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Objective, Rules
from slicewave.grooming.state import GroomingState
from slicewave.jit import FloatArray
from slicewave.learning.admire.features import ModelLayout, observe_state
from slicewave.learning.admire.settings import TrainedSettings
from slicewave.learning.model_files import read_model


class _TrainedSolver:
    """A solver that takes its actions, its objective and its default rules from a model.

    Raises:
        InputError: The model is missing or invalid, or was trained for another objective.
    """

    Settings = TrainedSettings
    name: ClassVar[str]

    def __init__(self, settings: TrainedSettings, seed: int = 0) -> None:
        if settings.model is None:
            raise InputError(f"it needs a model; give --model the --out of `slicewave train {self.name}`")
        self._model = read_model(settings.model, self.name)
        self._actions: FloatArray = self._model.tensors["actions"]
        objective = Objective.model_validate(self._model.description["objective"])
        if settings.objective not in (None, objective):
            raise InputError(
                f"{settings.model}: it was trained for {objective}, not {settings.objective}; omit the "
                "objective, or train a model for it"
            )
        self.settings = settings.model_copy(update={"objective": objective})
        self.default_rules = Rules.from_stored(
            self._model.description["recipe"]["settings"]
        ).get_model_rules()


class TunedWeights(_TrainedSolver):
    """Online: the single set of edge weights that performed best on the training traffic."""

    name = "tuned-weights"

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        return state.cheapest_route(flow, self._actions[0])

    def route_all(self, problem: Problem) -> list[Route | None]:
        return route_in_order(problem, self._actions[0])


class _QNetworkSolver(_TrainedSolver):
    """The greedy policy of a Q-network, which is compiled when the solver is constructed."""

    def __init__(self, settings: TrainedSettings, seed: int = 0) -> None:
        super().__init__(settings, seed)
        from slicewave.learning.admire.networks import compile_q_function  # imports JAX

        self._layout = ModelLayout.from_model(self._model)
        self._routes = allocate_action_routes(len(self._actions))
        self._compute_q_values = compile_q_function(self.name, self._layout, self._model.tensors)
        # Unless every flow was a step, training only used the first of the actions that give the same route.
        self._masks_duplicates = self._model.description["steps"] != "flows"
        self._network: object = None  # the one that `_node_rows` was computed for

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        return state.cheapest_route(flow, self._choose_weights(state, state.get_demand(flow)))

    def route_all(self, problem: Problem) -> list[Route | None]:
        demands = problem.demands
        return route_in_order(
            problem, lambda state, flow_index: self._choose_weights(state, get_demand(demands, flow_index))
        )

    def _choose_weights(self, state: GroomingState, demand: Demand) -> FloatArray:
        """Return the greedy action's edge weights. The Q-network is skipped if all actions give one route."""
        if state.network is not self._network:
            with prefix_errors(self.settings.model):
                self._node_rows = self._layout.map_node_rows(state.topology, state.periods)
            self._network = state.network
        route_count, _ = find_distinct_routes(
            state.network, state.spectrum, state.search, demand, self._actions, self._routes
        )
        if route_count == 1:
            return self._actions[0]
        observation = self._layout.allocate_observation()
        observe_state(state.network, state.spectrum, demand, self._node_rows, observation)
        q_values = np.asarray(self._compute_q_values(observation))
        if self._masks_duplicates:
            q_values = np.where(self._routes.is_distinct, q_values, -np.inf)
        return self._actions[q_values.argmax()]


class Admire(_QNetworkSolver):
    """Online: a trained DQN with a convolutional encoder picks each flow's edge weights (ADMIRE)."""

    name = "admire"


class Dgat(_QNetworkSolver):
    """Online: a trained DQN with graph attention picks each flow's edge weights (DGAT-DRL)."""

    name = "dgat"


class AdmirePlus(_QNetworkSolver):
    """Online: a curiosity-driven DQN with graph attention picks each flow's edge weights (ADMIRE+)."""

    name = "admire-plus"
