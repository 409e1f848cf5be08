"""The layout of the routing environments' observations and action masks, which `observe_flow` fills."""

from typing import Any

import numpy as np
from gymnasium import spaces

from slicewave.environments.routing_decisions import PATH_FEATURE_COUNT
from slicewave.grooming.problem import Problem
from slicewave.jit import Float32Array


class ObservationLayout:
    """The shapes of an observation and of a mask. Its methods take arrays with or without a batch axis.

    Args:
        problem: The network and its number of periods.
        path_count: The number of candidate paths per flow.
        is_compact: Whether the observation is one vector, with each fibre's fraction of free slots.

    Attributes:
        action_count: The number of actions, including the one that blocks the flow.
        mask_word_count: The length of the bitset of the allowed actions.
        fibre_feature_count: The number of fibres if the observation is compact, or else 0.
    """

    def __init__(self, problem: Problem, path_count: int, is_compact: bool) -> None:
        fibre_count = len(problem.network.head)
        slot_count = problem.network.slot_count
        self.action_count = path_count * slot_count + 1
        self.mask_word_count = self.action_count // 64 + 2  # a path's last word may overlap a spare one
        self.fibre_feature_count = fibre_count if is_compact else 0
        self._is_compact = is_compact
        self._flow_size = 2 * len(problem.topology.nodes) + problem.periods
        self._paths_shape = (path_count, PATH_FEATURE_COUNT)
        self._spectrum_shape = (0 if is_compact else fibre_count, slot_count)
        self._feature_count = self._flow_size + path_count * PATH_FEATURE_COUNT + self.fibre_feature_count

    def build_space(self) -> spaces.Space[Any]:
        """Return the observation space of one environment."""
        if self._is_compact:
            return spaces.Box(0, 1, (self._feature_count,))
        shapes = {"flow": (self._flow_size,), "paths": self._paths_shape, "spectrum": self._spectrum_shape}
        return spaces.Dict({name: spaces.Box(0, 1, shape) for name, shape in shapes.items()})

    def allocate_arrays(self, *batch_shape: int) -> tuple[Float32Array, Float32Array]:
        """Return new `features` and `free_slots` for `observe_flow`, with the leading axes `batch_shape`."""
        features = np.zeros((*batch_shape, self._feature_count), np.float32)
        return features, np.empty(batch_shape + self._spectrum_shape, np.float32)

    def build_observation(self, features: Float32Array, free_slots: Float32Array) -> Any:
        """Return the observation that consists of `features` and `free_slots`."""
        if self._is_compact:
            return features
        path_features = np.ascontiguousarray(features[..., self._flow_size :])
        return {
            "flow": np.ascontiguousarray(features[..., : self._flow_size]),
            "paths": path_features.reshape(features.shape[:-1] + self._paths_shape),
            "spectrum": free_slots,
        }
