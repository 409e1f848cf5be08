"""The observations of the grooming environment. Rates are fractions of the largest mode's capacity."""

from typing import Any

import numpy as np
from gymnasium import spaces

from slicewave.environments.grooming_features import (
    FIBRE_FEATURE_COUNT,
    write_compact_features,
    write_flow_features,
    write_spare_capacity,
)
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.problem import Problem
from slicewave.jit import FloatArray

NO_DEMAND = Demand(NONE, NONE, np.zeros(1, np.int64), 0, 0, 1)  # stands for the flow after a day's last


class FullObserver:
    """Builds the ADMIRE+ paper's state: residual capacity by fibre, wavelength and period, and the flow."""

    def __init__(self, network: OpticalNetwork, periods: int) -> None:
        self._node_count = len(network.transceivers)
        self._periods = periods
        self._capacity = max(network.mode_table.max_capacity, 1)
        self._shape = (len(network.head), network.slot_count, periods)

    def build_space(self, days: list[Problem]) -> spaces.Space[Any]:
        """Return the observation space, whose bound on "demand" covers the largest flow in `days`."""
        max_units = max(self._capacity, *(int(day.demands.peak.max()) for day in days))
        return spaces.Dict(
            spare=spaces.Box(0, 1, self._shape),
            source=spaces.Box(0, 1, (self._node_count,)),
            target=spaces.Box(0, 1, (self._node_count,)),
            demand=spaces.Box(0, np.float32(max_units / self._capacity), (self._periods,)),
        )

    def build_observation(self, network: OpticalNetwork, spectrum: Spectrum, demand: Demand | None) -> Any:
        """Return the observation. Without a `demand`, the entries that describe the flow are 0."""
        source = np.zeros(self._node_count, np.float32)
        target = np.zeros(self._node_count, np.float32)
        demand_by_period = np.zeros(self._periods, np.float32)
        if demand is not None:
            write_flow_features(network, demand, source, target, demand_by_period)
        residual = np.empty(self._shape, np.float32)
        write_spare_capacity(network, spectrum, residual)
        return {"spare": residual, "source": source, "target": target, "demand": demand_by_period}


class CompactObserver:
    """Builds one vector, whose length depends on neither the wavelengths nor the periods.

    It has the features of each fibre, the one-hot source and target, and the flow's peak and mean rate.
    """

    def __init__(self, network: OpticalNetwork, periods: int) -> None:
        self._usable_fraction = compute_usable_fraction(network)
        self._size = FIBRE_FEATURE_COUNT * len(network.head) + 2 * len(network.transceivers) + 2

    def build_space(self, days: list[Problem]) -> spaces.Space[Any]:
        """Return the observation space."""
        return spaces.Box(0, 1, (self._size,))

    def build_observation(self, network: OpticalNetwork, spectrum: Spectrum, demand: Demand | None) -> Any:
        """Return the observation. Without a `demand`, the entries that describe the flow are 0."""
        features = np.zeros(self._size, np.float32)
        write_compact_features(network, spectrum, demand or NO_DEMAND, self._usable_fraction, features)
        return features


def compute_usable_fraction(network: OpticalNetwork) -> FloatArray:
    """Return, for each fibre of `network`, the fraction of the slots that it has and does not reserve."""
    return np.bitwise_count(network.usable).sum(axis=1) / network.slot_count


OBSERVERS: dict[str, type[FullObserver | CompactObserver]] = {
    "full": FullObserver,
    "compact": CompactObserver,
}
