"""Hides the residual capacities of drained nodes and links, which solvers must treat as failed."""

import numpy as np

from slicewave.jit import BoolArray
from slicewave.placement.model.arrays import FAILED, Substrate


class DrainMask:
    """Marks elements of a substrate as FAILED, and keeps their residuals. A `with` block reveals those.

    Args:
        substrate: The substrate, which is changed.
        node_is_drained: By node index, whether to hide the node.
        link_is_drained: By link index, whether to hide the link.
    """

    def __init__(self, substrate: Substrate, node_is_drained: BoolArray, link_is_drained: BoolArray) -> None:
        self._substrate = substrate
        self._nodes = np.flatnonzero(node_is_drained)
        self._links = np.flatnonzero(link_is_drained)
        self._hide_residuals()

    def __enter__(self) -> None:
        self.reveal_residuals()

    def __exit__(self, *exception: object) -> None:
        self._hide_residuals()

    def reveal_residuals(self) -> None:
        """Write the true residuals back to the substrate."""
        self._substrate.node_free[self._nodes] = self._node_residuals
        self._substrate.link_free[self._links] = self._link_residuals

    def _hide_residuals(self) -> None:
        self._node_residuals = self._substrate.node_free[self._nodes]
        self._link_residuals = self._substrate.link_free[self._links]
        self._substrate.node_free[self._nodes] = FAILED
        self._substrate.link_free[self._links] = FAILED
