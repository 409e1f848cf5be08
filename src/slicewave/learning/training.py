"""The training loop of all agents: progress, the learning curve, checkpoints, interrupts and resumption."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import orjson

from slicewave.core import signals
from slicewave.core.errors import InputError
from slicewave.core.output_directory import (
    SUMMARY_FILE,
    build_format_header,
    lock_output_directory,
    reserve_output_directory,
    stage_result,
    to_json,
)
from slicewave.formats.tables.csv_files import write_csv
from slicewave.learning.model_files import (
    CHECKPOINT_FILE,
    MODEL_FILE,
    ModelFile,
    read_model_file,
    write_model_file,
)

CURVE_FILE = "curve.csv"
TRAINING_FILES = (MODEL_FILE, CHECKPOINT_FILE, CURVE_FILE)

_CHECKPOINT_INTERVAL_SECONDS = 30  # bounds the work that a crash, or Ctrl-C in a long round, loses

Row = dict[str, Any]  # JSON values by name


class Trainer(Protocol):
    """An agent with its training data. It trains in rounds, and can be checkpointed between any two.

    Attributes:
        total: The length of the training, in the trainer's own unit, such as requests or episodes.
        done: The progress so far, in the same unit.
    """

    total: int
    done: int

    def train_round(self) -> Row | None:
        """Train for at most a few seconds, and return a row of the learning curve if one is due."""

    def export_model(self) -> ModelFile:
        """Return what a solver needs, such as the best weights so far."""

    def export_checkpoint(self) -> ModelFile:
        """Return all the state that is needed to continue exactly as an uninterrupted run would."""

    def restore_checkpoint(self, checkpoint: ModelFile) -> None:
        """Restore the result of `export_checkpoint`."""

    def get_metrics(self) -> Row:
        """Return the model's metrics for the summary."""


@dataclass(frozen=True)
class Training:
    """The result of `train`.

    Attributes:
        agent: The name of the agent.
        model: The output directory. Pass it as the solver's setting `model`.
        recipe: The seed, the settings and a digest of the inputs.
        done: The completed length of the training, in requests, episodes or weight sets.
        total: The requested length, in the same unit.
        cpu_seconds: The CPU time, including compilation and the earlier parts of a resumed run.
        results: The model's metrics.
        curve: The rows of the learning curve.
        notes: What was dropped or assumed in reading the inputs.
    """

    agent: str
    model: Path
    recipe: Row
    done: int
    total: int
    cpu_seconds: float
    results: Row
    curve: list[Row] = field(repr=False)
    notes: tuple[str, ...] = ()

    def summary(self) -> Row:
        """Return the contents of summary.json, without the format header."""
        progress = {"done": self.done, "total": self.total, "cpu_seconds": self.cpu_seconds}
        return {"agent": self.agent} | self.results | progress | self.recipe

    def rows(self) -> list[tuple[str, str]]:
        """Return the name and the formatted value of each metric, for printing."""
        metrics = self.results | {"cpu_seconds": round(self.cpu_seconds)}
        return [
            (name, f"{value:.4f}" if isinstance(value, float) else str(value))
            for name, value in metrics.items()
        ]


def reserve_training_directory(directory: Path, resume: bool, force: bool) -> None:
    """Lock and reserve `directory` for a training run.

    Args:
        directory: The output directory.
        resume: Whether to continue from a checkpoint in `directory`, if it has one.
        force: Whether an existing result may be replaced.

    Raises:
        InputError: Both flags are set, or training would overwrite a result without `force`.
    """
    if resume and force:
        raise InputError("--resume continues a run and --force restarts it; give one of them")
    lock_output_directory(directory)
    has_checkpoint = (directory / CHECKPOINT_FILE).is_file()
    if has_checkpoint and not (resume or force):
        raise InputError(
            f"{directory}: it holds a model; choose another directory, continue training it with --resume, "
            "or replace it with --force"
        )
    if resume and not has_checkpoint and (directory / MODEL_FILE).exists():
        raise InputError(
            f"{directory}: its {CHECKPOINT_FILE} is missing, so it cannot resume; restore that file"
        )
    reserve_output_directory(directory, TRAINING_FILES, force or has_checkpoint)


def run_training(
    agent: str,
    trainer: Trainer,
    recipe: Mapping[str, Any],
    directory: Path,
    resume: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Training:
    """Train to completion, saving periodically. On Ctrl-C, the current round is finished and saved first.

    Args:
        agent: The name of the agent.
        trainer: Runs the rounds.
        recipe: JSON values for everything that determines the result, except the length of the training.
        directory: The output directory, for which `reserve_training_directory` has been called.
        resume: Whether to continue from the checkpoint in `directory`, if there is one.
        progress: Called after each round with `trainer.done` and `trainer.total`.

    Returns:
        The result, which has been saved.

    Raises:
        InputError: The checkpoint is invalid, has another `recipe`, or is beyond `trainer.total`.
    """
    recipe = orjson.loads(to_json(recipe))  # the form in which a checkpoint stores it
    curve: list[Row] = []
    start_cpu_seconds = time.process_time()
    if resume and (directory / CHECKPOINT_FILE).is_file():
        curve, previous_cpu_seconds = _restore_trainer(directory, agent, trainer, recipe)
        start_cpu_seconds -= previous_cpu_seconds

    def save_training() -> Training:
        cpu_seconds = time.process_time() - start_cpu_seconds
        training = Training(
            agent,
            directory,
            dict(recipe),
            trainer.done,
            trainer.total,
            cpu_seconds,
            trainer.get_metrics(),
            curve,
        )
        _write_training_files(training, trainer)
        return training

    # The first checkpoint is due at once, so that an unwritable directory is reported early.
    next_checkpoint_time = time.monotonic()
    with signals.defer_interrupt() as interrupted:
        while trainer.done < trainer.total and not interrupted.is_set():
            if row := trainer.train_round():
                curve.append(row)
            if progress:
                progress(trainer.done, trainer.total)
            if time.monotonic() >= next_checkpoint_time and trainer.done < trainer.total:
                save_training()
                next_checkpoint_time = time.monotonic() + _CHECKPOINT_INTERVAL_SECONDS
        return save_training()


def _restore_trainer(
    directory: Path, agent: str, trainer: Trainer, recipe: Mapping[str, Any]
) -> tuple[list[Row], float]:
    """Restore `trainer` from the checkpoint in `directory`. Return its learning curve and CPU seconds."""
    path = directory / CHECKPOINT_FILE
    tensors, description = read_model_file(path)
    if description.get("job") != "checkpoint":
        raise InputError(f"{path}: this is not a checkpoint; restore the file")
    saved_recipe = {"agent": description["agent"], **description["recipe"]}
    _require_same_recipe(directory, saved_recipe, {"agent": agent, **recipe})
    trainer.restore_checkpoint(ModelFile(tensors, description["trainer"]))
    if trainer.done > trainer.total:
        raise InputError(f"{directory}: it has trained for {trainer.done:,} already; ask for more than that")
    return description["curve"], description["cpu_seconds"]


def _write_training_files(training: Training, trainer: Trainer) -> None:
    """Atomically replace the checkpoint, the model, the learning curve and the summary."""
    provenance = {"agent": training.agent, "recipe": training.recipe}
    with stage_result(training.model, TRAINING_FILES, force=True) as staging_directory:
        tensors, trainer_state = trainer.export_checkpoint()
        progress = {"trainer": trainer_state, "curve": training.curve, "cpu_seconds": training.cpu_seconds}
        checkpoint = ModelFile(tensors, build_format_header("checkpoint") | provenance | progress)
        write_model_file(staging_directory / CHECKPOINT_FILE, checkpoint)

        tensors, description = trainer.export_model()
        model = ModelFile(tensors, build_format_header("model") | provenance | description)
        write_model_file(staging_directory / MODEL_FILE, model)

        columns = list(dict.fromkeys(name for row in training.curve for name in row))
        rows = ([row.get(name) for name in columns] for row in training.curve)
        write_csv(staging_directory / CURVE_FILE, columns, rows)

        summary = build_format_header("training") | training.summary()
        (staging_directory / SUMMARY_FILE).write_bytes(to_json(summary))


def _require_same_recipe(directory: Path, saved_recipe: Row, recipe: Row) -> None:
    values = _flatten_recipe(recipe)
    saved_values = _flatten_recipe(saved_recipe)
    for name in saved_values | values:
        saved_value = saved_values.get(name)
        value = values.get(name)
        if saved_value != value:
            raise InputError(
                f"{directory}: it was trained with {name} = {saved_value!s:.60}, not {value!s:.60}; "
                "repeat the first command to resume, or choose another directory"
            )


def _flatten_recipe(recipe: Row) -> Row:
    """Return `recipe` with the entries of its "settings" at the top level."""
    return {name: value for name, value in recipe.items() if name != "settings"} | recipe.get("settings", {})
