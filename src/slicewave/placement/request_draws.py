"""The compiled part of a workload: it draws the numbers of one request at a time.

`RequestSampler` turns a draw into a `Request`, and the vector environment turns it into a `Demand`. The order
of the draws determines the trace of a seed, so it must never change.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slicewave.jit import BoolArray, FloatArray, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.mersenne_twister import TwisterState, draw_twister_uniform
from slicewave.jit.records import Record, Table
from slicewave.jit.references import passed_by_reference
from slicewave.quantities import UNIT

MAX_GRAPH_DRAWS = 10_000  # disconnected random graphs in a row, before link_probability counts as too low

# The kinds of `Distribution`. Only CONSTANT consumes no random number.
CONSTANT, UNIFORM, UNIFORM_INTEGER, EXPONENTIAL = range(4)

# The shapes of a request's graph. LISTED means that its class lists the links.
LISTED, RANDOM, CHAIN, STAR = range(4)

_MAX_EXACT_INTEGER = 2.0**53
_SPLIT_FACTOR = 2.0**27 + 1  # splits a float into two halves of 26 bits (Veltkamp)

Distributions = NDArray[Any]  # of `Distribution` records, in several dimensions


class Distribution(Record):
    """A random number. An optional field that is not set is the constant NaN."""

    kind: int
    low: float  # also the value of CONSTANT, and the mean of EXPONENTIAL
    high: float


@passed_by_reference
class WorkloadArrays(NamedTuple):
    """A workload as arrays.

    A "variant" is a request class under one demand change, or under none. The variants without a change come
    first, and then those of each change in turn.
    """

    is_poisson: bool
    mean_gap: float
    cumulative_weights: FloatArray  # class -> the total weight of the classes up to it
    change_intervals: FloatArray  # change -> its start and its end
    size: Distributions  # variant
    shape: IntArray  # variant
    link_probability: FloatArray  # variant -> the p of a RANDOM shape, or 0 for the default
    listed_link_count: IntArray  # variant
    listed_link_ends: IntArray  # variant, listed link -> its two functions
    host: Distributions  # variant, function -> the index of a pinned function's host among its choices
    resources: Distributions  # variant, function, index in the function's resources
    processing_ms: Distributions  # variant, function
    bandwidth: Distributions  # variant, listed link; the links of any other shape use the first entry
    max_latency_ms: Distributions  # as `bandwidth`
    reverse_bandwidth: Distributions  # as `bandwidth`
    lifetime: Distributions  # variant
    chain_bound_ms: Distributions  # variant, chain
    value: Distributions  # variant


class DrawHeader(Record):
    """The scalar fields of a drawn request."""

    variant: int
    function_count: int
    link_count: int
    arrival: float
    lifetime: float
    value: float


@passed_by_reference
class RequestDraw(NamedTuple):
    """A drawn request. Each array is indexed as in `WorkloadArrays`, without the variant."""

    header: Table[DrawHeader]  # one row
    host: FloatArray
    resources: FloatArray
    processing_ms: FloatArray
    link_ends: IntArray
    bandwidth: FloatArray
    max_latency_ms: FloatArray
    reverse_bandwidth: FloatArray
    chain_bound_ms: FloatArray
    is_reached: BoolArray  # function; a work array

    @staticmethod
    def allocate(workload: WorkloadArrays) -> "RequestDraw":
        """Return arrays for the largest request of `workload`."""
        function_count = workload.host.shape[1]
        link_count = max(math.comb(function_count, 2), workload.bandwidth.shape[1])
        return RequestDraw(
            header=DrawHeader.create_table(1),
            host=np.zeros(function_count),
            resources=np.zeros(workload.resources.shape[1:]),
            processing_ms=np.zeros(function_count),
            link_ends=np.zeros((link_count, 2), np.int64),
            bandwidth=np.zeros(link_count),
            max_latency_ms=np.zeros(link_count),
            reverse_bandwidth=np.zeros(link_count),
            chain_bound_ms=np.zeros(workload.chain_bound_ms.shape[1]),
            is_reached=np.zeros(function_count, np.bool_),
        )


@monomorphic_kernel
def draw_request(
    workload: WorkloadArrays, rng_state: TwisterState, clock: FloatArray, index: int, draw: RequestDraw
) -> bool:
    """Draw the next request of a trace.

    Args:
        workload: The distributions.
        rng_state: The generator of the trace.
        clock: One entry: the unrounded arrival time of the previous request, or 0. It is advanced.
        index: The number of earlier requests in the trace.
        draw: Receives the request.

    Returns:
        False if none of MAX_GRAPH_DRAWS random graphs was connected.
    """
    if workload.is_poisson:
        clock[0] += _draw_exponential(workload.mean_gap, rng_state)
    else:
        clock[0] = index * workload.mean_gap
    header = draw.header[0]
    header.arrival = round_to_units(clock[0])
    variant = _draw_variant(workload, rng_state, header.arrival)
    header.variant = variant

    header.function_count = int(_draw_value(workload.size[variant], rng_state))
    for function in range(header.function_count):
        draw.host[function] = _draw_value(workload.host[variant, function], rng_state)
        for resource in range(draw.resources.shape[1]):
            distribution = workload.resources[variant, function, resource]
            draw.resources[function, resource] = _draw_value(distribution, rng_state)
        draw.processing_ms[function] = _draw_value(workload.processing_ms[variant, function], rng_state)

    if not _draw_graph(workload, rng_state, draw):
        return False
    for link in range(header.link_count):
        template = link if workload.shape[variant] == LISTED else 0
        draw.bandwidth[link] = _draw_value(workload.bandwidth[variant, template], rng_state)
        draw.max_latency_ms[link] = _draw_value(workload.max_latency_ms[variant, template], rng_state)
        draw.reverse_bandwidth[link] = _draw_value(workload.reverse_bandwidth[variant, template], rng_state)

    header.lifetime = _draw_value(workload.lifetime[variant], rng_state)
    for chain in range(len(draw.chain_bound_ms)):
        draw.chain_bound_ms[chain] = _draw_value(workload.chain_bound_ms[variant, chain], rng_state)
    header.value = _draw_value(workload.value[variant], rng_state)
    return True


@inline
def round_to_units(value: float) -> float:
    """Return Python's `round(value, 6)`, which rounds the exact value and not its product with a million."""
    scaled = value * UNIT
    if scaled >= _MAX_EXACT_INTEGER:
        return value
    nearest = np.rint(scaled)
    if abs(scaled - nearest) == 0.5:
        # The product may be a tie only through its rounding error, which Dekker's method gives exactly.
        high_half = _SPLIT_FACTOR * value - (_SPLIT_FACTOR * value - value)
        error = (high_half * UNIT - scaled) + (value - high_half) * UNIT
        if error:
            nearest = scaled + math.copysign(0.5, error)
    return nearest / UNIT


@inline
def _draw_variant(workload: WorkloadArrays, rng_state: TwisterState, arrival: float) -> int:
    """Draw a class by weight, and return its variant under the last change that applies at `arrival`."""
    weights = workload.cumulative_weights
    first_variant = 0
    for change in range(len(workload.change_intervals)):
        if workload.change_intervals[change, 0] <= arrival < workload.change_intervals[change, 1]:
            first_variant = (change + 1) * len(weights)
    threshold = draw_twister_uniform(rng_state) * weights[-1]
    class_index = 0
    while class_index < len(weights) - 1 and weights[class_index] <= threshold:
        class_index += 1
    return first_variant + class_index


@inner
def _draw_value(distribution: Distribution, rng_state: TwisterState) -> float:
    """Draw from `distribution`. A uniform value is that of `Range.get_quantile`."""
    low = distribution.low
    high = distribution.high
    if distribution.kind == CONSTANT:
        return low
    if distribution.kind == EXPONENTIAL:
        return round_to_units(_draw_exponential(low, rng_state))
    fraction = draw_twister_uniform(rng_state)
    if distribution.kind == UNIFORM_INTEGER:
        return np.floor(low + fraction * (high + 1 - low))
    return low if low == high else np.rint((low + fraction * (high - low)) * UNIT) / UNIT


@inline
def _draw_exponential(mean: float, rng_state: TwisterState) -> float:
    return -mean * math.log(1 - draw_twister_uniform(rng_state))


@inner
def _draw_graph(workload: WorkloadArrays, rng_state: TwisterState, draw: RequestDraw) -> bool:
    """Set the links of `draw`, whose variant and size are drawn. Return False if it stays disconnected."""
    header = draw.header[0]
    variant = header.variant
    size = header.function_count
    shape = workload.shape[variant]
    header.link_count = 0
    if shape == LISTED:
        for link in range(workload.listed_link_count[variant]):
            ends = workload.listed_link_ends[variant, link]
            _add_link(draw, ends[0], ends[1])
        return True
    if shape != RANDOM:
        for target in range(1, size):
            _add_link(draw, target - 1 if shape == CHAIN else 0, target)
        return True
    probability = workload.link_probability[variant] or 2 * math.log(size) / size
    for _ in range(MAX_GRAPH_DRAWS):
        header.link_count = 0
        for source in range(size):
            for target in range(source + 1, size):
                if draw_twister_uniform(rng_state) < probability:
                    _add_link(draw, source, target)
        if _is_connected(draw):
            return True
    return False


@inline
def _add_link(draw: RequestDraw, source: int, target: int) -> None:
    header = draw.header[0]
    draw.link_ends[header.link_count, 0] = source
    draw.link_ends[header.link_count, 1] = target
    header.link_count += 1


@inline
def _is_connected(draw: RequestDraw) -> bool:
    header = draw.header[0]
    is_reached = draw.is_reached
    is_reached[: header.function_count] = False
    is_reached[0] = True
    reached_count = 1
    previous_count = 0
    while previous_count < reached_count < header.function_count:
        previous_count = reached_count
        for link in range(header.link_count):
            source = draw.link_ends[link, 0]
            target = draw.link_ends[link, 1]
            if is_reached[source] != is_reached[target]:
                is_reached[source] = True
                is_reached[target] = True
                reached_count += 1
    return reached_count == header.function_count
