"""Generated traffic that rises and falls once a day, as in the ADMIRE+ paper's scenarios."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from slicewave.core import input_limits
from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.grooming.flows import Flows
from slicewave.jit.rng import derive_seed
from slicewave.network.topology import Topology
from slicewave.ranges import Range

# The normal distribution of the hour at which an afternoon pair peaks.
_AFTERNOON_PEAK_HOUR = 15.5
_AFTERNOON_PEAK_STD_HOURS = 1.5
# The ranges of two uniform distributions.
_PROFILE_STD_HOURS = (2.5, 4.5)  # the standard deviation of a pair's Gaussian daily profile
_BASE_LOAD_FRACTION = (0.05, 0.2)  # a pair's minimum demand, as a fraction of its peak


class Tidal(Settings):
    """Pairs of opposite flows between random nodes. Each pair's demand follows a Gaussian daily profile."""

    flows: int = Field(200, ge=1, le=input_limits.MAX_FLOWS)
    """The number of flows, which is twice the number of pairs."""
    periods: int = Field(24, ge=1, le=input_limits.MAX_PERIODS)
    """The number of equal periods in one day."""
    peak_gbps: Range = Range(low=0.6, high=1.2)
    """Each pair's highest demand."""
    afternoon_share: float = Field(0.8, ge=0, le=1)
    """The fraction of pairs that peak in the afternoon; the others peak at a uniformly random hour."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        input_limits.require_within_limit(
            self.flows * self.periods, input_limits.MAX_FLOW_PERIODS, "demands", "reduce flows or periods"
        )
        return self

    def generate(self, topology: Topology, seed: int = 0, day: int = 0) -> Flows:
        """Generate one day of traffic.

        Args:
            topology: The network whose nodes are the endpoints.
            seed: The random seed. All days of one seed have the same flow ids and endpoints.
            day: The number of the day. Each day has independent demands.

        Returns:
            The flows "0", "1" and so on, in which each odd flow is the reverse of the one before.

        Raises:
            InputError: The topology has fewer than two nodes.
        """
        node_count = len(topology.nodes)
        if node_count < 2:
            raise InputError(f"traffic needs at least 2 nodes, but the topology has {node_count}")
        pair_count = (self.flows + 1) // 2
        rng = np.random.default_rng(derive_seed(seed, "tidal pairs"))
        first_nodes = rng.integers(node_count, size=pair_count)
        second_nodes = (first_nodes + rng.integers(1, node_count, size=pair_count)) % node_count
        sources = np.column_stack([first_nodes, second_nodes]).ravel()[: self.flows]
        targets = np.column_stack([second_nodes, first_nodes]).ravel()[: self.flows]

        rng = np.random.default_rng(derive_seed(seed, f"tidal day {day}"))
        profiles = self.generate_daily_profiles(rng, pair_count)
        pair_gbps = profiles * self.peak_gbps.draw_samples(rng, pair_count)[:, None]
        is_hourly = self.periods == 24
        return Flows(
            ids=tuple(map(str, range(self.flows))),
            sources=tuple(topology.nodes[node].id for node in sources.tolist()),
            targets=tuple(topology.nodes[node].id for node in targets.tolist()),
            gbps=pair_gbps.round(6).repeat(2, axis=0)[: self.flows],
            periods=tuple(f"h{period:02}" if is_hourly else f"p{period}" for period in range(self.periods)),
        )

    def generate_daily_profiles(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        """Draw daily profiles of demand.

        Args:
            rng: The random number generator.
            count: The number of profiles.

        Returns:
            The demand as a fraction of its peak, indexed by profile and period.
        """
        peak_hours = np.where(
            rng.random(count) < self.afternoon_share,
            rng.normal(_AFTERNOON_PEAK_HOUR, _AFTERNOON_PEAK_STD_HOURS, count),
            rng.uniform(0, 24, count),
        )
        hours = np.arange(self.periods) * 24 / self.periods
        hours_from_peak = (hours - peak_hours[:, None] + 12) % 24 - 12
        gaussian = np.exp(-0.5 * (hours_from_peak / rng.uniform(*_PROFILE_STD_HOURS, (count, 1))) ** 2)
        base_load = rng.uniform(*_BASE_LOAD_FRACTION, (count, 1))
        profiles = base_load + (1 - base_load) * gaussian
        return profiles / profiles.max(axis=1, keepdims=True)
