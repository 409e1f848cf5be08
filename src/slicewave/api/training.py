"""Training a placement or grooming agent.

An agent's `TrainingSpec` names a function that takes a `TrainingRequest`. That function loads the inputs,
builds a `learning.training.Trainer`, and returns `request.run_trainer(trainer, settings, inputs)`, which
handles progress, the learning curve, checkpoints, resuming and the output files.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Unpack

from slicewave.api.options import NetworkOptions, PlanningOptions, merge_options, require_known_options
from slicewave.api.placement_problem import PlacementOptions
from slicewave.api.solvers import REGISTRIES
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.output_directory import output_scope, to_json
from slicewave.formats.networks.node_link import to_node_link
from slicewave.learning.training import Trainer, Training, reserve_training_directory, run_training
from slicewave.network.topology import Topology

TRAINERS = {
    name: spec.training for registry in REGISTRIES for name, spec in registry.entries.items() if spec.training
}

_INPUT_DIGEST_LENGTH = 16  # hexadecimal digits, as stored in checkpoints


class TrainOptions(PlanningOptions, PlacementOptions, total=False):
    """The keywords of `train`."""


@dataclass(frozen=True)
class TrainingRequest:
    """The arguments of `train`. A training function rejects those that do not apply to its agent."""

    agent: str
    network: Any
    inputs: tuple[Any, ...]  # traces or days of traffic, as files or objects; empty if none was given
    settings: Mapping[str, Any]  # including `objective`, `model` and any rules that were given as keywords
    seed: int
    count: int | None
    unit: str | None
    network_options: Mapping[str, Any]
    output_directory: Path
    resume: bool
    progress: Callable[[int, int], None] | None

    def run_trainer(self, trainer: Trainer, settings: Mapping[str, Any], inputs: Iterable[Any]) -> Training:
        """Train and save the agent. A checkpoint resumes only with the same seed, `settings` and `inputs`.

        Args:
            trainer: The agent's trainer.
            settings: JSON values. They exclude the length of the training, which may grow on resuming.
            inputs: Topologies, contiguous arrays and JSON values that identify the training data. Their
                digest is stored.
        """
        digest = hashlib.sha256()
        notes: list[str] = []
        for item in inputs:
            if isinstance(item, Topology):
                notes += item.notes
                # Node attributes are not part of the digest.
                nodes = tuple(node._replace(attributes={}) for node in item.nodes)
                item = to_node_link(replace(item, nodes=nodes))
            digest.update(to_json(item))
        input_digest = digest.hexdigest()[:_INPUT_DIGEST_LENGTH]
        recipe = {"seed": self.seed, "settings": dict(settings), "inputs": input_digest}
        training = run_training(
            self.agent, trainer, recipe, self.output_directory, self.resume, self.progress
        )
        return replace(training, notes=tuple(notes))


@output_scope()
def train(
    agent: str,
    network: Any,
    inputs: Any = None,
    *,
    out: str | PathLike[str],
    settings: Mapping[str, Any] | None = None,
    objective: str | None = None,
    model: str | PathLike[str] | None = None,
    seed: int = 0,
    count: int | None = None,
    unit: str | None = None,
    resume: bool = False,
    force: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **options: Unpack[TrainOptions],
) -> Training:
    """Train an agent, and save its model.

    Args:
        agent: The name of a trainable solver.
        network: A scenario or a topology, as for `place` and `groom`.
        inputs: A trace or a day of traffic, or a list of them with one for each episode. By default they
            are generated.
        out: The directory for the model, its checkpoint, its learning curve and a summary.
        settings: The agent's settings.
        objective: What a grooming agent minimises.
        model: A saved model whose weights the training starts from.
        seed: Seeds the agent and all generated inputs.
        count: The length of the training: requests for a placement agent, episodes for a grooming agent.
        unit: The unit of demands in flow files that do not state one.
        resume: Whether to continue from the checkpoint in `out`, if there is one.
        force: Whether to replace a model that is already in `out`.
        progress: Called with the completed count and the total count.
        **options: The `NetworkOptions`, such as `cpu=(50, 100)`. For a grooming agent, also the other options
            of `grooming_problem`, such as `max_chain=1`. For a placement agent, also those of
            `placement_problem`, such as `transport="lightpaths"`.

    Returns:
        The model's directory and the results of the training.

    Raises:
        InputError: The agent is unknown, an input cannot be read, or an option does not apply to the agent.
    """
    if agent not in TRAINERS:
        hint = format_suggestion(agent, TRAINERS, f"choose from {', '.join(TRAINERS)}")
        raise InputError(f'there is no agent "{agent}" to train{hint}')
    if seed < 0:
        raise InputError(f"seed must be at least 0, got {seed}")
    if count is not None and count < 1:
        raise InputError(f"count must be at least 1, got {count}")
    require_known_options(options, TrainOptions.__annotations__)
    reserve_training_directory(Path(out), resume, force)
    network_options = {}
    agent_settings = dict(settings or {})
    keywords = {**options, "objective": objective, "model": None if model is None else fspath(model)}
    for name, value in merge_options(keywords).items():
        if name in NetworkOptions.__annotations__:
            network_options[name] = value
        else:
            agent_settings[name] = value
    if inputs is None:
        inputs = ()
    request = TrainingRequest(
        agent=agent,
        network=network,
        inputs=tuple(inputs) if isinstance(inputs, list | tuple) else (inputs,),
        settings=agent_settings,
        seed=seed,
        count=count,
        unit=unit,
        network_options=network_options,
        output_directory=Path(out),
        resume=resume,
        progress=progress,
    )
    train_agent = resolve_name(TRAINERS[agent].import_path)
    return train_agent(request)
