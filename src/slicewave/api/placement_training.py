"""Training the DQMC agents and the resource prices of `priced-search`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

from slicewave.api.inputs import get_read_options
from slicewave.api.options import pop_options
from slicewave.api.placement import SOLVERS
from slicewave.api.placement_problem import PlacementProblem, placement_problem
from slicewave.api.placement_transport import LIGHTPATH_OPTIONS
from slicewave.api.solver_registry import get_solver_settings
from slicewave.api.training import TRAINERS, TrainingRequest
from slicewave.core.errors import InputError
from slicewave.jit.rng import derive_seed
from slicewave.learning.dqmc.curriculum import generate_curriculum
from slicewave.learning.dqmc.trainer import PlacementTrainer, TrainingEpisode
from slicewave.learning.priced.evolution import EvolutionSettings, EvolutionTrainer, PlacementEpisode
from slicewave.learning.training import Training
from slicewave.placement.requests import Request
from slicewave.placement.workloads import Workload

CURRICULUM = "curriculum"  # given instead of a scenario: the networks and loads behind the shipped weights
_CURRICULUM_REQUEST_COUNT = 150_000
_CURRICULUM_SETTINGS = {
    "pretrained": False,
    # One rollout and no retries, so that the agent learns from failed placements and not only the best.
    "controller": "fixed",
    "rollouts": 1,
    "retries": 0,
    "reference": 0,
    "noise": 0.004,
    "learning_rate": 0.002,
    "anneal": 8_000,
    "batch": 128,
    "replay": 400_000,
    "update_period": 32,
    "updates": 16,
}
_MIN_GENERATED_REQUEST_COUNT = 20_000  # the default length of a training on a scenario's workload
_GENERATED_NOTE = "No requests were given, so they were generated like those of the bteurope scenario."

_PRICE_REQUEST_COUNT = 2_000_000  # the default length of a training of prices
_PRICE_EPISODE_REQUEST_COUNT = 250  # in each episode of the curriculum
_OVERLOAD_FACTOR = 2.5  # multiplies the curriculum's arrival rates, since prices matter little when idle


class _TrainingData(NamedTuple):
    episodes: Iterable[TrainingEpisode]
    default_request_count: int
    digest_inputs: Iterable[Any]  # identify the data in a checkpoint


def train_placement_agent(request: TrainingRequest) -> Training:
    """Train and save `dqmc`, `dqn` or `dqmc-graph`."""
    request = _extract_transport_options(request)
    if _uses_curriculum(request):
        data = _generate_curriculum_episodes(request)
        settings = {**_CURRICULUM_SETTINGS, **request.settings}
    else:
        data = _load_episodes(request)
        settings = dict(request.settings)
    agent = SOLVERS.build_solver(request.agent, settings, request.seed)
    if agent.settings.frozen:
        raise InputError("a frozen agent does not learn; leave out frozen")
    trainer = PlacementTrainer(agent, data.episodes, request.count or data.default_request_count)
    return request.run_trainer(trainer, get_solver_settings(agent), data.digest_inputs)


def train_prices(request: TrainingRequest) -> Training:
    """Train and save the resource prices of `priced-search`."""
    request = _extract_transport_options(request)
    settings = EvolutionSettings.parse(request.settings)
    problem = None
    digest_inputs: list[Any] = [CURRICULUM]
    if not _uses_curriculum(request):
        problem = _load_problem(request)
        if request.inputs or problem.events or not isinstance(problem.requests, Workload):
            raise InputError("prices need thousands of fresh traces; give a scenario that has no events")
        if problem.optical is not None:
            raise InputError("prices are learned on links; give link bandwidths and --transport links")
        digest_inputs = [problem.topology, problem.requests.model_dump(mode="json")]

    def generate_episode(index: int) -> PlacementEpisode:
        seed = derive_seed(request.seed, index)
        if problem:
            return problem.topology, list(problem.trace(seed))
        # The curriculum alternates between random and real networks.
        topology, workload = next(islice(generate_curriculum(seed), index % 2, None))
        overload = {"mean_gap": 1 / _OVERLOAD_FACTOR, "count": _PRICE_EPISODE_REQUEST_COUNT}
        return topology, list(workload.model_copy(update=overload).generate(topology, seed))

    trainer = EvolutionTrainer(
        settings, generate_episode, request.count or _PRICE_REQUEST_COUNT, request.seed
    )
    return request.run_trainer(trainer, settings.model_dump(mode="json"), digest_inputs)


def _extract_transport_options(request: TrainingRequest) -> TrainingRequest:
    """Return `request` with the options for the transport among its network options, and not its settings."""
    settings = dict(request.settings)
    transport_options = pop_options(settings, ("transport", *LIGHTPATH_OPTIONS))
    return replace(
        request, settings=settings, network_options={**request.network_options, **transport_options}
    )


def _uses_curriculum(request: TrainingRequest) -> bool:
    """Return whether `request` names the curriculum. Raise an InputError for inputs that would be ignored."""
    options = request.network_options
    if request.unit:
        raise InputError(
            f"{request.agent} places slices, so the unit of flow files does not apply; leave it out"
        )
    is_curriculum = isinstance(request.network, str) and request.network == CURRICULUM
    if is_curriculum and (request.inputs or any(options.values())):
        raise InputError("the curriculum has its own requests and capacities; leave yours out")
    return is_curriculum


def _load_problem(request: TrainingRequest) -> PlacementProblem:
    options = request.network_options
    problem = placement_problem(request.network, seed=request.seed, **options)
    if problem.transport == "links" and (options.get("wavelengths") or options.get("wavelength_gbps")):
        raise InputError(
            "the transport is links, so wavelengths do not apply; give --transport lightpaths, or omit them"
        )
    return problem


def _load_episodes(request: TrainingRequest) -> _TrainingData:
    """Return one episode for each given trace, repeated in a cycle, or one endless generated episode."""
    if not request.inputs:
        traces: Iterable[Any] = [None]
    elif isinstance(request.inputs[0], Request):
        traces = [request.inputs]
    else:
        traces = request.inputs
    base = _load_problem(request)
    topology = base.topology
    read_options = get_read_options(request.network_options)
    problems = [placement_problem(base, trace, **read_options) for trace in traces]
    problem_values = [[list(event) for event in base.events], *_describe_optical_layer(base)]
    workload = problems[0].requests
    if len(problems) == 1 and isinstance(workload, Workload):
        # This differs from the trace that `place` generates from the same seed, which can test the model.
        stream = workload.stream(topology, derive_seed(request.seed, "training"))
        episode = TrainingEpisode(topology, stream, base.events, partial(base.create_state, request.seed))
        if problems[0].assumed_workload:
            topology = replace(topology, notes=(*topology.notes, _GENERATED_NOTE))
        request_count = max(workload.count, _MIN_GENERATED_REQUEST_COUNT)
        digest_inputs = [topology, *problem_values, workload.model_dump(mode="json")]
        return _TrainingData([episode], request_count, digest_inputs)
    episodes = [
        TrainingEpisode(
            topology,
            list(problem.trace(request.seed)),
            base.events,
            partial(problem.create_state, request.seed),
        )
        for problem in problems
    ]
    slice_requests = list(chain.from_iterable(episode.requests for episode in episodes))
    if not slice_requests:
        raise InputError("there are no requests; give at least one")
    documents = map(Request.to_dict, slice_requests)
    return _TrainingData(cycle(episodes), len(slice_requests), chain([topology, *problem_values], documents))


def _describe_optical_layer(problem: PlacementProblem) -> list[Any]:
    """Return the JSON values that identify the optical layer of `problem` in a checkpoint; none on links."""
    optical = problem.optical
    if optical is None:
        return []
    flow_settings = {name: str(value) for name, value in problem.flow_settings.items()}
    lightpaths = list(map(str, optical.existing.lightpaths))
    return [optical.rules.to_stored(), optical.periods, lightpaths, problem.flow_solver_name, flow_settings]


def _generate_curriculum_episodes(request: TrainingRequest) -> _TrainingData:
    if not TRAINERS[request.agent].supports_curriculum:
        raise InputError(f"{request.agent} is tied to one network; give it a scenario, or train dqmc-graph")
    episodes = (
        TrainingEpisode(topology, workload.generate(topology, derive_seed(request.seed, index)))
        for index, (topology, workload) in enumerate(generate_curriculum(request.seed))
    )
    return _TrainingData(episodes, _CURRICULUM_REQUEST_COUNT, [CURRICULUM])
