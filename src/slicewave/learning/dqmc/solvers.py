"""The DQMC agents, which differ only in their Q-network.

For each request, an agent runs N rollouts and proposes the best one. After the commit, it stores that
rollout's transitions, and its controller sets the next N from the difference to a reference R2C.
"""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from slicewave.control.law_loading import export_law_state, restore_law_state
from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.jit.rng import create_rng_state, derive_rng_state, derive_seed
from slicewave.learning.dqmc.graph_network import GraphNetwork, GraphScorer
from slicewave.learning.dqmc.paper_network import MAX_NODES, PaperNetwork, PaperScorer, compute_fingerprint
from slicewave.learning.dqmc.rollouts import (
    Rollout,
    RolloutTask,
    Scorer,
    find_best_rollout,
    routes_incrementally,
)
from slicewave.learning.dqmc.settings import AgentSettings, DqmcSettings, DqnSettings, GraphSettings
from slicewave.learning.mlp import assign_weights, get_named_layers, load_layers
from slicewave.learning.model_files import ModelFile, read_model
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement, compute_link_cost, compute_r2c
from slicewave.placement.requests import Request
from slicewave.placement.solvers.invocation import invoke_solver
from slicewave.placement.state.features import FEATURE_COUNT
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState

if TYPE_CHECKING:
    from slicewave.learning.dqn import Learner

SHIPPED_MODEL = Path(__file__).parent / "dqmc-graph.safetensors"

_DEFAULT_ROLLOUTS = 4.0  # N for an agent without a model
_INITIAL_RETRY_COUNT = 8  # in the first batch of retries; it doubles with each batch
_INITIAL_RETRY_NOISE = 0.015  # doubles with each batch; the setting `noise` applies if it is higher
_MEAN_ROLLOUTS_WINDOW = 1000  # the time constant, in requests, of the moving average of N that a model stores


class _Decision(NamedTuple):
    """What `learn` needs from the latest call to `place`."""

    request: Request
    task: RolloutTask | None
    rollout: Rollout | None


class Agent(ABC):
    """The base class of the DQMC solvers. A subclass supplies the Q-network.

    Args:
        settings: The agent's settings.
        seed: Seeds the initial weights, the noise and the sampling of batches.
        reference: The solver that `settings.reference` names, unless that is a constant.

    Raises:
        InputError: `reference` is missing, the model is invalid, or a frozen agent has no model.
    """

    uses = ("reference",)  # the settings that name other solvers, which the registry builds and passes
    has_greedy_rollout: ClassVar[bool] = False  # whether the first of several rollouts has no noise

    def __init__(
        self, settings: AgentSettings, seed: int = 0, reference: PlacementSolver | None = None
    ) -> None:
        if isinstance(settings.reference, str) and reference is None:
            raise InputError(f"the reference is {settings.reference}; pass that solver as `reference`")
        self.settings = settings
        self.details: dict[str, float] = {}  # recorded with the latest decision
        self.r2c = 0.0  # of the latest decision
        self._seed = seed
        self._reference = reference
        self._noise_rng_state = create_rng_state()
        self._weights_rng = np.random.default_rng(derive_seed(seed, "weights"))
        self._scorer: Scorer | None = None
        self._learner: Learner[Any] | None = None
        self._decision: _Decision | None = None
        self._episode_count = 0  # added to the replay buffer
        self._mean_rollouts = _DEFAULT_ROLLOUTS
        if model := self._read_initial_model():
            self._load_model(model)
        elif settings.frozen:
            raise InputError("frozen needs a model; give --model, with the --out of `slicewave train`")
        self.controller = settings.create_controller(self._mean_rollouts)

    def place(self, state: PlacementState, request: Request) -> Outcome:
        """Return the placement of the best rollout, or a rejection if all rollouts fail."""
        if self._scorer is None:
            self._scorer = self._create_scorer(state.topology)
        reference_details = self._evaluate_reference(state, request)
        task = self._scorer.create_task(state, request)
        rollout = None
        rollout_count = 0
        self.r2c = 0.0
        if task:
            rollout, rollout_count = self._run_rollouts(self._scorer, task, request)
            self.r2c = compute_r2c(task.demand, rollout.cost)
        self.details = {"rollouts": rollout_count, **reference_details}
        self._decision = _Decision(request, task, rollout)
        if rollout and rollout.cost < math.inf:
            return rollout.draft.copy_trimmed(state.get_demand(request))
        # With incremental routing, an unplaced function in the draft does not indicate the cause.
        if task and rollout and not routes_incrementally(task):
            return state.reject(request, rollout.draft)
        return state.reject(request)

    def learn(self, state: PlacementState, request: Request, outcome: Outcome) -> None:
        """Update the controller, the replay buffer and periodically the weights, after the commit.

        Raises:
            InputError: The loss is not finite.
        """
        decision = self._decision
        self._decision = None
        settings = self.settings
        if settings.frozen or not (decision and self._scorer and decision.request is request):
            return
        self._mean_rollouts += (self.controller.budget - self._mean_rollouts) / _MEAN_ROLLOUTS_WINDOW
        self.controller.update(self.r2c, self.details["reference_r2c"])
        _, task, rollout = decision
        should_store = isinstance(outcome, Placement) or settings.store_rejected
        if not (should_store and task and rollout and len(rollout.hosts)):
            return
        learner = self._get_learner(self._scorer)
        learner.add_episode(self._scorer.build_episode(task, rollout, self.r2c))
        self._episode_count += 1
        if self._episode_count % settings.update_period == 0:
            learning_rate = settings.learning_rate / (1 + self._episode_count / (settings.anneal or math.inf))
            loss = learner.update(settings.updates, learning_rate)
            if not math.isfinite(loss):
                raise InputError(
                    f"the Q-network has diverged; give a learning_rate below {settings.learning_rate:g}"
                )
            assign_weights(self._scorer.network, learner.weights)

    def export_model(self) -> ModelFile:
        """Return the current weights, with the metadata that is needed to use them."""
        assert self._scorer, "the network is created by the first request"
        description = {"mean_rollouts": self._mean_rollouts, **self._scorer.get_metadata()}
        return ModelFile(get_named_layers(self._scorer.network), description)

    def export_checkpoint(self) -> ModelFile:
        """Return the model, with the state of the learner and of the controller."""
        tensors, description = self.export_model()
        learner_tensors = self._learner.export_tensors() if self._learner else {}
        progress = {"stored": self._episode_count, "controller": export_law_state(self.controller)}
        return ModelFile({**tensors, **learner_tensors}, description | progress)

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        """Restore the result of `export_checkpoint`."""
        scorer = self._load_model(checkpoint)
        restore_law_state(self.controller, checkpoint.description["controller"])
        self._episode_count = checkpoint.description["stored"]
        if self._episode_count:
            self._get_learner(scorer).restore_tensors(checkpoint.tensors)

    @abstractmethod
    def _read_initial_model(self) -> ModelFile | None:
        """Return the model to start from, or None to start from random weights."""

    @abstractmethod
    def _create_scorer(self, topology: Topology) -> Scorer:
        """Return a scorer with random weights for `topology`."""

    @abstractmethod
    def _create_scorer_for_model(self, model: ModelFile) -> Scorer:
        """Return a scorer whose network has the shape of `model`."""

    def _load_model(self, model: ModelFile) -> Scorer:
        try:
            self._scorer = self._create_scorer_for_model(model)
            load_layers(self._scorer.network, model.tensors)
            self._mean_rollouts = float(model.description["mean_rollouts"])
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{self.settings.model}: the model is damaged; train it again") from None
        return self._scorer

    def _get_learner(self, scorer: Scorer) -> "Learner[Any]":
        if self._learner is None:
            from slicewave.learning.dqn import Learner  # importing JAX takes a second

            self._learner = Learner(scorer.network, self.settings, self._seed)
        return self._learner

    def _run_rollouts(self, scorer: Scorer, task: RolloutTask, request: Request) -> tuple[Rollout, int]:
        """Return the best rollout, and the number of rollouts including retries."""
        settings = self.settings
        rng_state = self._noise_rng_state
        rng_state[0] = derive_rng_state(self._seed, f"noise {request.id}")
        rollout_count = self.controller.budget
        noise = np.full(rollout_count, settings.noise)
        if self.has_greedy_rollout and (rollout_count > 1 or settings.frozen):
            noise[0] = 0
        best = find_best_rollout(scorer, task, noise, rng_state)

        max_count = rollout_count + settings.retries
        retry_count = _INITIAL_RETRY_COUNT
        retry_noise = _INITIAL_RETRY_NOISE
        while best.cost == math.inf and rollout_count < max_count:
            noise = np.full(min(retry_count, max_count - rollout_count), max(retry_noise, settings.noise))
            retry = find_best_rollout(scorer, task, noise, rng_state)
            if retry.cost < math.inf:
                best = retry
            rollout_count += len(noise)
            retry_count *= 2
            retry_noise *= 2
        return best, rollout_count

    def _evaluate_reference(self, state: PlacementState, request: Request) -> dict[str, float]:
        """Return the reference's R2C for `request` and, if known, its number of rollouts."""
        if self._reference is None:
            return {"reference_r2c": float(self.settings.reference), "reference_rollouts": 0}
        demand = state.get_demand(request)
        outcome = invoke_solver(state, self._reference, request)
        cost = compute_link_cost(demand, outcome) if isinstance(outcome, Placement) else math.inf
        details = {"reference_r2c": compute_r2c(demand, cost)}
        reference_settings = getattr(self._reference, "settings", None)
        if rollout_count := getattr(reference_settings, "rollouts", None):
            details["reference_rollouts"] = rollout_count
        return details


class Dqmc(Agent):
    """The best of N rollouts of a Q-network that learns online, with N set by a feedback law."""

    Settings: ClassVar[type[DqmcSettings]] = DqmcSettings
    settings: DqmcSettings

    def _read_initial_model(self) -> ModelFile | None:
        return read_model(self.settings.model, "dqmc", "dqn") if self.settings.model else None

    def _create_scorer(self, topology: Topology) -> Scorer:
        settings = self.settings
        node_count = len(topology.nodes)
        input_limits.require_within_limit(
            node_count, MAX_NODES, "nodes", "use dqmc-graph, whose size is constant"
        )
        link_count = len(topology.links) if settings.bandwidth_of == "links" else 0
        network = PaperNetwork.create_random(
            self._weights_rng,
            node_count,
            settings.max_functions,
            settings.width,
            settings.initial_q,
            link_count,
        )
        return PaperScorer(network, compute_fingerprint(topology), settings, reads_links=link_count > 0)

    def _create_scorer_for_model(self, model: ModelFile) -> Scorer:
        fingerprint = model.description["substrate"]
        row_count, width = model.tensors["request.0"].shape
        max_functions = row_count // FEATURE_COUNT  # the division discards the bias row
        link_count = fingerprint["links"] if model.description["reads_links"] else 0
        network = PaperNetwork.create_random(
            self._weights_rng, fingerprint["nodes"], max_functions, width, 0, link_count
        )
        return PaperScorer(network, fingerprint, self.settings, reads_links=link_count > 0)


class Dqn(Dqmc):
    """Plain deep Q-learning: `dqmc` with a single rollout."""

    Settings = DqnSettings


class DqmcGraph(Agent):
    """DQMC with a Q-network that scores hosts from local features, and so runs on any network."""

    Settings = GraphSettings
    settings: GraphSettings
    has_greedy_rollout = True

    def _read_initial_model(self) -> ModelFile | None:
        path = self.settings.model or (SHIPPED_MODEL if self.settings.pretrained else None)
        return read_model(path, "dqmc-graph") if path else None

    def _create_scorer(self, topology: Topology) -> Scorer:
        return GraphScorer(GraphNetwork.create_random(self._weights_rng, self.settings.width))

    def _create_scorer_for_model(self, model: ModelFile) -> Scorer:
        width = model.tensors["hosts.0"].shape[1]
        return GraphScorer(GraphNetwork.create_random(self._weights_rng, width))
