"""Model and checkpoint files: safetensors with JSON metadata in the header, so that one file holds both."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from slicewave.core.errors import InputError
from slicewave.core.output_directory import register_input_file, require_supported_format, to_json
from slicewave.formats.migrations.models import migrate_model_description

MODEL_FILE = "model.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
_HEADER_KEY = "slicewave"


class ModelFile(NamedTuple):
    """The contents of a model or checkpoint file."""

    tensors: Mapping[str, NDArray[Any]]
    description: dict[str, Any]  # the metadata, as JSON values


def write_model_file(path: Path, contents: ModelFile) -> None:
    """Write `contents` to `path`."""
    # safetensors silently writes wrong values for an array that is not contiguous.
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in contents.tensors.items()}
    path.write_bytes(save(tensors, {_HEADER_KEY: to_json(contents.description).decode()}))


def read_model_file(path: Path) -> ModelFile:
    """Return the contents of the model or checkpoint at `path`, migrated to the current format.

    Raises:
        InputError: The file is damaged, is not a safetensors file, or has an unsupported format version.
    """
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            description = dict(orjson.loads(header.get(_HEADER_KEY, "{}")))
            require_supported_format(description, path)
            description = migrate_model_description(description, path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return ModelFile(tensors, description)
    except (SafetensorError, orjson.JSONDecodeError, TypeError):
        raise InputError(
            f"{path}: this is not a model, or it is damaged; give the --out of `slicewave train`"
        ) from None


def read_model(source: str | PathLike[str], *agents: str) -> ModelFile:
    """Read and validate a trained model.

    Args:
        source: The output directory of a training run, or its model file.
        *agents: The agents whose models are accepted.

    Raises:
        InputError: The model is missing or damaged, belongs to another agent, or has non-finite weights.
    """
    path = Path(source, MODEL_FILE) if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise InputError(f"{path}: there is no such model; give the --out of `slicewave train`")
    register_input_file(path)
    model = read_model_file(path)
    if model.description.get("job") != "model":
        raise InputError(f"{path}: this is not a model; give its directory, or the {MODEL_FILE} there")
    agent = model.description.get("agent")
    if agent not in agents:
        raise InputError(f"{source}: this is a model for {agent}; use that solver, or train {agents[0]}")
    if not all(np.isfinite(tensor).all() for tensor in model.tensors.values()):
        raise InputError(f"{source}: its training diverged; train again with a lower learning_rate")
    return model
