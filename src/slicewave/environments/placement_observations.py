"""The observations of the placement environment: one vector, or the substrate and the request as graphs."""

import math
from itertools import accumulate
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from slicewave.core.errors import InputError
from slicewave.environments.base import require_one_of
from slicewave.environments.placement_features import (
    CAPACITY,
    LATENCY,
    LINK_FEATURE_COUNT,
    VALUE_FEATURE_COUNT,
    ObservationArrays,
)
from slicewave.jit import Float32Array
from slicewave.placement.state.features import FEATURE_COUNT, FeatureScales
from slicewave.placement.state.latency_slack import SLACK_FEATURE_COUNT, SlackWorkspace
from slicewave.placement.state.substrate_state import PlacementState

OBSERVATIONS = ("flat", "graph", "flat-extended", "graph-extended")

_ALIGNMENT_BYTES = 64


class PlacementObserver:
    """Owns the arrays that `observe_request` writes, and assembles observations from them.

    Args:
        state: A state of the network. Only what never changes is read.
        kind: One of OBSERVATIONS.
        max_functions: The size of the largest request. Shapes are fixed, for batching.
        may_reject: Whether the mask allows a rejection while a node is feasible.
        env_count: The number of environments.

    Raises:
        InputError: `kind` is unknown.
    """

    def __init__(
        self, state: PlacementState, kind: str, max_functions: int, may_reject: bool, env_count: int = 1
    ) -> None:
        require_one_of("observation", kind, *OBSERVATIONS)
        self.kind = kind
        self.max_functions = max_functions
        self._node_ids = list(state.topology.node_index)
        self.arrays = _allocate_arrays(state, kind, max_functions, may_reject, env_count)
        link_ends = state.link_ends.astype(np.int64)
        self._link_ends = np.broadcast_to(link_ends, (env_count, *link_ends.shape))

    def create_for_state(self, state: PlacementState, env_count: int = 1) -> Self:
        """Return an observer of the same kind for `env_count` environments on the substrate of `state`.

        Raises:
            InputError: A policy for these observations does not apply to that substrate.
        """
        if not self.arrays.is_graph and list(state.topology.node_index) != self._node_ids:
            graph_kind = self.kind.replace("flat", "graph")
            raise InputError(
                f"the policy's environment has {len(self._node_ids)} nodes, and this network's nodes differ "
                f'in their ids or order; train on this network, or with observation="{graph_kind}", which '
                "suits any"
            )
        return type(self)(state, self.kind, self.max_functions, self.arrays.may_reject, env_count)

    def build_space(self) -> spaces.Space[Any]:
        """Return the observation space of one environment."""
        observation = self.build_observations(0)
        if not self.arrays.is_graph:
            return spaces.Box(0, 1, observation.shape)
        boxes: dict[str, Any] = {key: spaces.Box(0, 1, values.shape) for key, values in observation.items()}
        boxes["link_ends"] = spaces.Box(0, len(self._node_ids) - 1, observation["link_ends"].shape, np.int64)
        return spaces.Dict(**boxes)

    def build_observations(self, index: int | slice) -> Any:
        """Return the latest observation of the environment `index`, or those of a slice, in new arrays."""
        arrays = self.arrays
        if not arrays.is_graph:
            if arrays.is_extended:
                return np.concatenate((arrays.flat[index], arrays.extension[index]), axis=-1)
            return arrays.flat[index].copy()
        views: dict[str, NDArray[Any]] = {
            "nodes": arrays.nodes[index],
            "links": arrays.links[index],
            "link_ends": self._link_ends[index],
            "functions": arrays.functions[index],
            "function_links": arrays.function_links[index],
            "hosts": arrays.hosts[index],
        }
        if arrays.is_extended:
            extension = arrays.extension[index]
            slack = extension[..., : SLACK_FEATURE_COUNT * len(self._node_ids)]
            views["node_latency"] = slack.reshape(*slack.shape[:-1], -1, SLACK_FEATURE_COUNT)
            views["function_latency"] = arrays.function_latency[index]
            views["value"] = extension[..., -VALUE_FEATURE_COUNT:]
        if isinstance(index, slice):
            return _copy_to_one_buffer(views)
        return {key: view.copy() for key, view in views.items()}


def _copy_to_one_buffer(arrays: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return contiguous copies of `arrays` that share one allocation.

    glibc returns free memory to the system once it exceeds twice the largest allocation so far. Separate
    copies would exceed that in every step, and the page faults would take longer than the rest of the step.
    """
    sizes = [math.ceil(array.nbytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES for array in arrays.values()]
    buffer = np.empty(sum(sizes), np.uint8)
    copies = {}
    for (key, array), offset in zip(arrays.items(), accumulate(sizes, initial=0), strict=False):
        copies[key] = np.ndarray(array.shape, array.dtype, buffer, offset)
        copies[key][:] = array
    return copies


def _allocate_arrays(
    state: PlacementState, kind: str, max_functions: int, may_reject: bool, env_count: int
) -> ObservationArrays:
    """Return the arrays for observations of `kind`, with the constant features of the links filled in."""
    is_graph = kind.startswith("graph")
    is_extended = kind.endswith("extended")
    node_count = len(state.topology.nodes)
    latency = state.substrate.latency
    scales = FeatureScales.from_state(state)

    def allocate_features(is_needed: bool, row_count: int, *row_shape: int) -> Float32Array:
        return np.zeros((env_count, row_count if is_needed else 0, *row_shape), np.float32)

    extension_size = SLACK_FEATURE_COUNT * node_count + max_functions + VALUE_FEATURE_COUNT
    arrays = ObservationArrays(
        may_reject=bool(may_reject),
        is_graph=is_graph,
        is_extended=is_extended,
        scales=scales,
        latency_scale=float(latency.max(initial=1)),
        function_indices=np.arange(max_functions),
        link_indices=np.arange(len(latency)),
        slack_workspace=SlackWorkspace.allocate(node_count, len(latency)),
        masks=np.ones((env_count, node_count + 1), np.bool_),
        flat=allocate_features(True, (FEATURE_COUNT + 1) * node_count + FEATURE_COUNT * max_functions),
        extension=allocate_features(is_extended, extension_size),
        nodes=allocate_features(is_graph, node_count, FEATURE_COUNT + 1),
        links=allocate_features(is_graph, len(latency), LINK_FEATURE_COUNT),
        functions=allocate_features(is_graph, max_functions, FEATURE_COUNT + 1),
        function_links=allocate_features(is_graph, max_functions, max_functions),
        function_latency=allocate_features(is_graph and is_extended, max_functions, max_functions),
        hosts=allocate_features(is_graph, max_functions, node_count),
    )
    if is_graph:
        arrays.links[..., CAPACITY] = state.link_capacity / scales.link_bandwidth
        arrays.links[..., LATENCY] = latency / arrays.latency_scale
    return arrays
