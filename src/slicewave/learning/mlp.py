"""Multilayer perceptrons, with a compiled forward pass for inference and a JAX one for training.

Calling JAX costs more than a forward pass through networks this small, and a frozen agent need not import it.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from slicewave.jit import Float32Array, inline, inner

Layers = tuple[Float32Array, ...]  # each has the shape (inputs + 1, outputs); its last row is the bias


def create_random_layers(rng: np.random.Generator, widths: Sequence[int], output_gain: float = 1) -> Layers:
    """Return layers with He initialisation and zero biases.

    Args:
        rng: Draws the weights.
        widths: The input size, followed by the width of each layer.
        output_gain: Multiplies the weights of the last layer.
    """
    layers = []
    for input_count, output_count in pairwise(widths):
        weights = rng.normal(0, (2 / input_count) ** 0.5, (input_count, output_count))
        layers.append(np.vstack([weights, np.zeros(output_count)]).astype(np.float32))
    layers[-1] *= np.float32(output_gain)
    return tuple(layers)


def get_named_layers(network: Any) -> dict[str, Float32Array]:
    """Return the layers of `network`, a NamedTuple of `Layers`, by their tensor names: FIELD.DEPTH."""
    return {
        f"{field}.{depth}": layer
        for field, layers in network._asdict().items()
        for depth, layer in enumerate(layers)
    }


def load_layers(network: Any, tensors: Mapping[str, Any]) -> None:
    """Overwrite the layers of `network` with saved `tensors`.

    Raises:
        KeyError: A tensor is missing.
        ValueError: A tensor has the wrong shape. Kernels do not check bounds, so it is checked here.
    """
    for name, layer in get_named_layers(network).items():
        if tensors[name].shape != layer.shape:
            raise ValueError(f"tensor {name} has shape {tensors[name].shape}, expected {layer.shape}")
        layer[:] = tensors[name]


def assign_weights(network: Any, weights: Float32Array) -> None:
    """Overwrite the layers of `network` with the learner's flat vector of `weights`."""
    start = 0
    for layer in chain(*network):
        layer[:] = weights[start : start + layer.size].reshape(layer.shape)
        start += layer.size


def forward_jax(layers: Layers, inputs: Any, linear_output: bool = False) -> Any:
    """Return the forward pass, in operations that JAX can trace.

    Each layer has a ReLU activation, except for the last one if `linear_output` is set.
    """
    activations = inputs
    for depth, layer in enumerate(layers, 1):
        activations = activations @ layer[:-1] + layer[-1]
        if not (linear_output and depth == len(layers)):
            activations *= activations > 0
    return activations


@inner
def forward_compiled(
    layers: Layers, inputs: Float32Array, linear_output: bool, hidden: Float32Array, outputs: Float32Array
) -> None:
    """Compute `forward_jax` in a kernel, and write each row's result to the start of its row in `outputs`.

    `hidden` is a work array with two rows, each as long as the widest layer.
    """
    for row in range(len(inputs)):
        source = inputs[row]
        for depth in range(len(layers)):
            layer = layers[depth]
            is_last = depth == len(layers) - 1
            target = outputs[row] if is_last else hidden[depth % 2]
            _apply_affine(layer, source, target)
            if not (is_last and linear_output):
                for unit in range(layer.shape[1]):
                    target[unit] = max(target[unit], np.float32(0))
            source = target


@inline
def _apply_affine(layer: Float32Array, source: Float32Array, target: Float32Array) -> None:
    """Set `target` to `source` @ weights + bias.

    The loop over the inputs is unrolled by four, so that `target` is read and written a quarter as often.
    """
    input_count = layer.shape[0] - 1
    unit_count = layer.shape[1]
    for unit in range(unit_count):
        target[unit] = layer[input_count, unit]
    for block in range(input_count // 4):
        row = 4 * block
        x0 = source[row]
        x1 = source[row + 1]
        x2 = source[row + 2]
        x3 = source[row + 3]
        for unit in range(unit_count):
            first_pair = x0 * layer[row, unit] + x1 * layer[row + 1, unit]
            second_pair = x2 * layer[row + 2, unit] + x3 * layer[row + 3, unit]
            target[unit] += first_pair + second_pair
    for row in range(input_count - input_count % 4, input_count):
        for unit in range(unit_count):
            target[unit] += source[row] * layer[row, unit]
