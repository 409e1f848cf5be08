"""Flows with arrival times and lifetimes, and Poisson traffic. A trace is any iterable of `Arrivals`."""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.seeds import FIRST_TRAINING_SEED
from slicewave.core.settings import Settings
from slicewave.grooming.flows import Flows
from slicewave.grooming.traffic.tidal import Tidal
from slicewave.jit import FloatArray, IntArray
from slicewave.jit.rng import derive_seed
from slicewave.network.topology import Topology
from slicewave.quantities import MAX_QUANTITY, UNIT, array_units_up, units_down, validate_quantity
from slicewave.ranges import Range

NEVER = 2**62  # the departure time of a flow with an infinite lifetime
MAX_TIME = 2 * MAX_QUANTITY  # large enough for milliseconds since 1970

_WARMUP_LIFETIMES = 5  # after this many mean lifetimes, an empty network is within 1% of its steady load
_DEFAULT_FLOW_COUNT = 100_000
_MIN_MEAN_GAP_TICKS = 100  # with shorter inter-arrival times, rounding would distort their distribution
_MAX_EXACT_TICKS = 10**14  # up to here, floating-point division tells whether a time was rounded up
# Batches within these limits stay in the processor's cache.
_MAX_BATCH_DEMANDS = 2**18
_MAX_BATCH_FLOWS = 2**13


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Dynamic traffic: flows with arrival times and lifetimes, in order of arrival.

    Attributes:
        flows: The flows.
        arrival: Each flow's arrival time, in any unit.
        lifetime: Each flow's holding time in the same unit; infinite if it never departs.

    Raises:
        InputError: If a time is missing, negative or too large, or the arrivals are not sorted.
    """

    flows: Flows
    arrival: FloatArray
    lifetime: FloatArray

    def __post_init__(self) -> None:
        for name in ("arrival", "lifetime"):
            times = np.asarray(getattr(self, name), np.float64)
            object.__setattr__(self, name, times)
            if times.shape != (len(self),):
                raise InputError(f"{name} has {times.size} values; give one for each flow")
            is_valid = (times >= 0) & (times <= MAX_TIME)
            if name == "lifetime":
                is_valid |= times == np.inf
            if not is_valid.all():
                flow = int(is_valid.argmin())
                with prefix_errors(self.flows.get_location(flow)):
                    validate_quantity(times[flow], f"the {name}", MAX_TIME)
        self.validate_order(0.0)

    def __len__(self) -> int:
        return len(self.flows)

    def validate_order(self, last_arrival: float) -> None:
        """Check that the arrivals are sorted, and that none precedes the time `last_arrival`.

        Raises:
            InputError: Naming the first flow that arrives earlier than its predecessor.
        """
        previous_arrivals = np.append(last_arrival, self.arrival[:-1])[: len(self)]
        is_early = self.arrival < previous_arrivals
        if is_early.any():
            flow = int(is_early.argmax())
            raise InputError(
                f"{self.flows.get_location(flow)}: it arrives at {self.arrival[flow]}, earlier than the flow "
                f"before it, at {previous_arrivals[flow]}; sort the flows by arrival"
            )

    def compute_ticks(self) -> tuple[IntArray, IntArray]:
        """Return the result of `convert_to_ticks` for these flows."""
        return convert_to_ticks(self.arrival, self.lifetime)

    def get_slice(self, start: int, stop: int) -> "Arrivals":
        """Return the flows from the index `start` up to, but excluding, `stop`."""
        if start == 0 and stop >= len(self):
            return self
        columns = {}
        for name in (
            "ids",
            "sources",
            "targets",
            "gbps",
            "max_latency_us",
            "rows",
            "protected",
            "service_rules",
        ):
            column = getattr(self.flows, name)
            if column is not None:
                columns[name] = column[start:stop]
        return Arrivals(replace(self.flows, **columns), self.arrival[start:stop], self.lifetime[start:stop])

    def iter_batches(self) -> Iterator["Arrivals"]:
        """Yield the flows in batches that are small enough to stay in the processor's cache."""
        batch_size = _compute_batch_size(self.flows.gbps.shape[1])
        for start in range(0, len(self), batch_size):
            yield self.get_slice(start, start + batch_size)


class PoissonBatch(NamedTuple):
    """Consecutive generated flows as arrays, with nodes as indices."""

    arrival: FloatArray
    lifetime: FloatArray
    sources: IntArray
    targets: IntArray
    gbps: FloatArray  # flow, period


class Poisson(Settings):
    """Poisson traffic between uniformly random node pairs, with exponential lifetimes."""

    erlang: float = Field(gt=0, le=10**9)
    """The offered load: the arrival rate times `mean_lifetime`."""
    mean_lifetime: float = Field(25, ge=0.001, le=10**9)
    """The mean holding time of a flow."""
    max_lifetime: float | None = Field(None, gt=0)
    """Truncates the lifetime distribution, as DeepRMSA does. This lowers the actual load."""
    gbps: Range = Range(low=25, high=100, integer=True)
    """The range of each flow's peak rate."""
    periods: int = Field(1, ge=1, le=input_limits.MAX_PERIODS)
    """The number of periods. With more than one, each flow has a tidal daily profile."""
    count: int | None = Field(None, ge=1)
    """The number of arrivals, including the warm-up. By default 100,000, or ten times `erlang` if more."""
    warmup: int | None = Field(None, ge=0)
    """The number of arrivals that the metrics exclude. By default five times `erlang`, or half if fewer."""

    @model_validator(mode="after")
    def _validate_time_resolution(self) -> Self:
        if self.mean_lifetime / self.erlang < _MIN_MEAN_GAP_TICKS / UNIT:
            raise ValueError("times are exact to a millionth, so the gaps are too short; raise mean_lifetime")
        return self

    def resolve_count_and_warmup(
        self, count: int | None = None, warmup: int | None = None
    ) -> tuple[int, int]:
        """Return the number of arrivals and the number of warm-up arrivals.

        Each is the argument if it is given, or else the field of the same name, or else the default.
        """
        steady_state_warmup = math.ceil(_WARMUP_LIFETIMES * self.erlang)
        count = count or self.count
        if warmup is None:
            warmup = self.warmup
        if not count:
            count = max(_DEFAULT_FLOW_COUNT, 2 * (steady_state_warmup if warmup is None else warmup))
        if warmup is None:
            warmup = min(steady_state_warmup, count // 2)
        return count, warmup

    def generate_trace(
        self, topology: Topology, seed: int = 0, count: int = sys.maxsize
    ) -> Iterator[Arrivals]:
        """Yield a trace in batches.

        Args:
            topology: The network whose nodes are the flows' endpoints.
            seed: The same seed gives the same flows and lifetimes at any `erlang`; only arrival times scale.
            count: The number of flows after which to stop. It does not change those flows.

        Raises:
            InputError: If `topology` has fewer than two nodes.
        """
        node_ids = np.array([node.id for node in topology.nodes], object)
        first_id = 0
        for batch in self.draw_batches(len(node_ids), seed, count):
            flows = Flows(
                ids=tuple(map(str, range(first_id, first_id + len(batch.arrival)))),
                sources=tuple(node_ids[batch.sources].tolist()),
                targets=tuple(node_ids[batch.targets].tolist()),
                gbps=batch.gbps,
            )
            first_id += len(flows)
            yield Arrivals(flows, batch.arrival, batch.lifetime)

    def draw_batches(self, node_count: int, seed: int, count: int) -> Iterator[PoissonBatch]:
        """Yield the flows of `generate_trace` as arrays, which is many times faster.

        Args:
            node_count: The number of nodes of the topology.
            seed: As for `generate_trace`.
            count: As for `generate_trace`.

        Raises:
            InputError: If `node_count` is less than 2.
        """
        if node_count < 2:
            raise InputError("traffic needs two nodes; add one")
        training_offset = FIRST_TRAINING_SEED if seed >= FIRST_TRAINING_SEED else 0
        rng = np.random.default_rng(derive_seed(seed, "poisson") + training_offset)
        batch_size = _compute_batch_size(self.periods)
        max_quantile = 1.0  # of the exponential distribution, at which lifetimes are truncated
        if self.max_lifetime is not None:
            max_quantile = -np.expm1(-self.max_lifetime / self.mean_lifetime)
        max_gbps = self.gbps.high + 1 if self.gbps.integer else self.gbps.high
        last_arrival = 0.0
        for remaining_count in range(count, 0, -batch_size):
            # Every draw has the full size, so that the random stream does not depend on `count`.
            gaps = rng.exponential(self.mean_lifetime / self.erlang, batch_size)[:remaining_count]
            quantiles = rng.random(batch_size)[:remaining_count]
            sources = rng.integers(node_count, size=batch_size)[:remaining_count]
            target_offsets = rng.integers(1, node_count, size=batch_size)[:remaining_count]
            gbps = rng.uniform(self.gbps.low, max_gbps, (batch_size, 1))[:remaining_count]
            if self.gbps.integer:
                gbps = np.floor(gbps)
            if self.periods > 1:
                profiles = Tidal(flows=1, periods=self.periods).generate_daily_profiles(rng, batch_size)
                gbps = gbps * profiles[:remaining_count]
            arrivals = last_arrival + gaps.cumsum()
            last_arrival = arrivals[-1]
            lifetimes = -self.mean_lifetime * np.log1p(-max_quantile * quantiles)
            targets = (sources + target_offsets) % node_count
            yield PoissonBatch(arrivals.round(6), lifetimes.round(6), sources, targets, gbps.round(6))


def convert_to_ticks(arrival: FloatArray, lifetime: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the arrival and departure times in integer millionths, rounded as `EventQueue` does.

    Args:
        arrival: The sorted arrival times. They are rounded down, and departures are rounded up.
        lifetime: The holding times. A flow with an infinite one departs at NEVER.
    """
    is_permanent = lifetime == np.inf
    arrival_ceiling = array_units_up(arrival)
    lifetime_ticks = array_units_up(np.where(is_permanent, 0, lifetime))
    if len(arrival) and arrival[-1] * UNIT > _MAX_EXACT_TICKS:
        arrival_floor = np.array([units_down(time) for time in arrival.tolist()])
    else:
        arrival_floor = arrival_ceiling - (arrival_ceiling / UNIT > arrival)
    return arrival_floor, np.where(is_permanent, NEVER, arrival_ceiling + lifetime_ticks)


def _compute_batch_size(periods: int) -> int:
    return min(_MAX_BATCH_FLOWS, _MAX_BATCH_DEMANDS // periods)
