"""Conversion of request classes to the arrays that `draw_request` reads, and of its draws to requests."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.jit.mersenne_twister import TwisterState, create_twister_state
from slicewave.network.topology import Topology
from slicewave.placement import request_draws
from slicewave.placement.constraints import Apart, Chain
from slicewave.placement.request_classes import (
    DemandChange,
    FunctionTemplate,
    LinkTemplate,
    RequestClass,
    override_fields,
)
from slicewave.placement.request_draws import RequestDraw, WorkloadArrays, draw_request
from slicewave.placement.requests import Function, Rate, Request, VirtualLink
from slicewave.ranges import Range

_SHAPES = {"random": request_draws.RANDOM, "chain": request_draws.CHAIN, "star": request_draws.STAR}
_DISTRIBUTION_TYPE = np.asarray(request_draws.Distribution.create_table(0)).dtype
_UNSET = (request_draws.CONSTANT, math.nan, math.nan)


class FunctionRanges(NamedTuple):
    """The template of a function, with the ranges that it inherits from its class."""

    id: str
    resources: dict[str, Range]
    hosts: tuple[str, ...] | None
    pinned_hosts: list[str]  # the node ids from which its host is drawn; empty unless it is pinned
    processing_ms: Range | None


class RequestVariant:
    """A request class under one demand change, or under none.

    Attributes:
        request_class: The class, with the demands of the change.
        functions: The functions of its largest request.
        links: The links that it lists, or else one template for all links. They have inherited its ranges.
    """

    def __init__(self, request_class: RequestClass, topology: Topology) -> None:
        self.request_class = request_class
        resources = {"cpu": request_class.cpu} | request_class.resources
        templates = request_class.functions or [
            FunctionTemplate(id=str(index)) for index in range(int(request_class.size.high))
        ]
        self.functions = [
            FunctionRanges(
                template.id,
                resources | template.resources,
                None if template.hosts is None else tuple(template.hosts),
                _list_allowed_hosts(template, topology) if template.pinned else [],
                template.processing_ms,
            )
            for template in templates
        ]
        self.links = [
            _inherit_ranges(template, request_class)
            for template in request_class.links or [LinkTemplate(source="", target="")]
        ]

    def build_request(self, id: int, draw: RequestDraw) -> Request:
        """Return `draw`, which is of this variant, as a validated request."""
        request_class = self.request_class
        _, function_count, link_count, arrival, lifetime, value = draw.header.item(0)
        chains = [
            Chain(template.through, _cast_value(bound_ms, template.max_latency_ms))
            for template, bound_ms in zip(request_class.chains, draw.chain_bound_ms, strict=False)
        ]
        return Request(
            id,
            self._build_functions(draw, function_count),
            self._build_links(draw, link_count),
            arrival,
            lifetime if request_class.mean_lifetime else _cast_value(lifetime, request_class.lifetime),
            request_class.share_nodes,
            request_class.name,
            chains=chains,
            apart=[Apart(rule.functions, rule.by) for rule in request_class.apart],
            together=request_class.together,
            value=_cast_value(value, request_class.value) if request_class.value else None,
        )

    def _build_functions(self, draw: RequestDraw, function_count: int) -> list[Function]:
        functions = []
        for index, amounts in enumerate(draw.resources[:function_count].tolist()):
            id, ranges, hosts, pinned_hosts, processing_range = self.functions[index]
            resources = {}
            for column, name in enumerate(ranges):
                resources[name] = _cast_value(amounts[column], ranges[name])
            if pinned_hosts:
                hosts = (pinned_hosts[int(draw.host[index])],)
            processing_ms = (
                _cast_value(draw.processing_ms[index], processing_range) if processing_range else 0
            )
            functions.append(Function(id, resources, hosts, processing_ms))
        return functions

    def _build_links(self, draw: RequestDraw, link_count: int) -> list[VirtualLink]:
        is_listed = bool(self.request_class.links)
        bandwidths = draw.bandwidth[:link_count].tolist()
        links = []
        for index, (source, target) in enumerate(draw.link_ends[:link_count].tolist()):
            template = self.links[index if is_listed else 0]
            max_latency_ms = None
            if template.max_latency_ms:
                max_latency_ms = _cast_value(draw.max_latency_ms[index], template.max_latency_ms)
            reverse_rate = None
            if template.reverse_bandwidth:
                reverse_rate = self._build_rate(draw.reverse_bandwidth[index], template.reverse_bandwidth)
            link = VirtualLink(
                template.source if is_listed else self.functions[source].id,
                template.target if is_listed else self.functions[target].id,
                self._build_rate(bandwidths[index], template.bandwidth or self.request_class.bandwidth),
                max_latency_ms,
                template.protected,
                reverse_rate,
            )
            links.append(link)
        return links

    def _build_rate(self, drawn_bandwidth: float, bandwidth_range: Range) -> Rate:
        bandwidth = _cast_value(drawn_bandwidth, bandwidth_range)
        load_curve = self.request_class.load_curve
        return tuple(round(bandwidth * factor, 6) for factor in load_curve) if load_curve else bandwidth


class RequestSampler:
    """Draws the requests of a workload on one topology.

    Args:
        topology: The network, from which the hosts of pinned functions are drawn.
        classes: The classes, with all that they inherit from the workload.
        changes: The intervals with other demands.
        mean_gap: The mean inter-arrival time.
        is_poisson: Whether inter-arrival times are exponential, and not constant.

    Attributes:
        variants: The classes, followed by their variants under each of `changes`.
        arrays: What `draw_request` reads.
    """

    def __init__(
        self,
        topology: Topology,
        classes: Sequence[RequestClass],
        changes: Sequence[DemandChange] = (),
        mean_gap: float = 1,
        is_poisson: bool = False,
    ) -> None:
        changed_classes = [override_fields(base, change) for change in changes for base in classes]
        all_classes = [*classes, *changed_classes]
        self.variants = [RequestVariant(request_class, topology) for request_class in all_classes]
        intervals = [(change.start, math.inf if change.end is None else change.end) for change in changes]
        self.arrays = WorkloadArrays(
            is_poisson=is_poisson,
            mean_gap=float(mean_gap),
            cumulative_weights=np.fromiter(accumulate(entry.weight for entry in classes), np.float64),
            change_intervals=np.array(intervals, np.float64).reshape(-1, 2),
            **_allocate_variant_arrays(self.variants),
        )
        for index, variant in enumerate(self.variants):
            _write_variant(self.arrays, index, variant)

    def iter_requests(self, seed: int) -> Iterator[Request]:
        """Yield the endless trace of `seed`, with the ids 0, 1, 2, ..."""
        rng_state = create_trace_rng_state(seed)
        clock = np.zeros(1)
        draw = RequestDraw.allocate(self.arrays)
        for id in count():
            if not draw_request(self.arrays, rng_state, clock, id, draw):
                raise self.create_disconnected_error(draw)
            yield self.variants[draw.header.item(0)[0]].build_request(id, draw)

    def create_disconnected_error(self, draw: RequestDraw) -> InputError:
        """Return the error for a `draw` on which `draw_request` has failed."""
        header = draw.header[0]
        return InputError(
            f"none of {request_draws.MAX_GRAPH_DRAWS} random requests of {header.function_count} functions "
            f"was connected at link_probability={self.arrays.link_probability[header.variant]:g}; "
            "raise link_probability"
        )


def create_trace_rng_state(seed: int) -> TwisterState:
    """Return the state of the generator at the start of the trace of `seed`."""
    return create_twister_state(f"trace {seed}")


def _allocate_variant_arrays(variants: Sequence[RequestVariant]) -> dict[str, Any]:
    """Return the fields of `WorkloadArrays` that are indexed by variant, with every distribution 0."""
    by_variant = (len(variants),)
    by_function = (*by_variant, max(len(variant.functions) for variant in variants))
    by_link = (*by_variant, max(len(variant.links) for variant in variants))
    resource_count = max(len(function.resources) for variant in variants for function in variant.functions)
    distribution_shapes = {
        "size": by_variant,
        "host": by_function,
        "resources": (*by_function, resource_count),
        "processing_ms": by_function,
        "bandwidth": by_link,
        "max_latency_ms": by_link,
        "reverse_bandwidth": by_link,
        "lifetime": by_variant,
        "chain_bound_ms": (*by_variant, max(len(variant.request_class.chains) for variant in variants)),
        "value": by_variant,
    }
    return {
        "shape": np.zeros(by_variant, np.int64),
        "link_probability": np.zeros(by_variant),
        "listed_link_count": np.zeros(by_variant, np.int64),
        "listed_link_ends": np.zeros((*by_link, 2), np.int64),
        **{name: np.zeros(shape, _DISTRIBUTION_TYPE) for name, shape in distribution_shapes.items()},
    }


def _write_variant(arrays: WorkloadArrays, index: int, variant: RequestVariant) -> None:
    """Fill the row `index` of `arrays` from `variant`."""
    request_class = variant.request_class
    if request_class.functions:
        arrays.size[index] = (request_draws.CONSTANT, len(variant.functions), 0)
    else:
        arrays.size[index] = (request_draws.UNIFORM_INTEGER, request_class.size.low, request_class.size.high)
    for function, ranges in enumerate(variant.functions):
        arrays.host[index, function] = _UNSET
        if ranges.pinned_hosts:
            arrays.host[index, function] = (request_draws.UNIFORM_INTEGER, 0, len(ranges.pinned_hosts) - 1)
        for resource, demand_range in enumerate(ranges.resources.values()):
            arrays.resources[index, function, resource] = _convert_range(demand_range)
        if ranges.processing_ms:
            arrays.processing_ms[index, function] = _convert_range(ranges.processing_ms)

    arrays.shape[index] = request_draws.LISTED if request_class.links else _SHAPES[request_class.shape]
    arrays.link_probability[index] = request_class.link_probability or 0
    arrays.listed_link_count[index] = len(request_class.links)
    function_indices = {ranges.id: function for function, ranges in enumerate(variant.functions)}
    for link, template in enumerate(variant.links):
        # `Request` reports an unknown function.
        ends = [function_indices.get(id, 0) for id in (template.source, template.target)]
        arrays.listed_link_ends[index, link] = ends
        arrays.bandwidth[index, link] = _convert_range(template.bandwidth)
        arrays.max_latency_ms[index, link] = _convert_range(template.max_latency_ms)
        arrays.reverse_bandwidth[index, link] = _convert_range(template.reverse_bandwidth)

    if request_class.mean_lifetime:
        arrays.lifetime[index] = (request_draws.EXPONENTIAL, request_class.mean_lifetime, 0)
    else:
        arrays.lifetime[index] = _convert_range(request_class.lifetime)
    for chain, chain_template in enumerate(request_class.chains):
        arrays.chain_bound_ms[index, chain] = _convert_range(chain_template.max_latency_ms)
    arrays.value[index] = _convert_range(request_class.value)


def _inherit_ranges(template: LinkTemplate, request_class: RequestClass) -> LinkTemplate:
    """Return `template` with the ranges of `request_class` in place of those that it does not set."""
    names = ("bandwidth", "reverse_bandwidth", "max_latency_ms")
    ranges = {name: getattr(template, name) or getattr(request_class, name) for name in names}
    return template.model_copy(update=ranges)


def _convert_range(value_range: Range | None) -> tuple[int, float, float]:
    """Return the fields of the `Distribution` of `value_range`."""
    if value_range is None:
        return _UNSET
    kind = request_draws.UNIFORM_INTEGER if value_range.integer else request_draws.UNIFORM
    return kind, value_range.low, value_range.high


def _cast_value(value: float, value_range: Range) -> float:
    """Return a `value` that was drawn from `value_range` as the Python type that a trace stores."""
    return int(value) if value_range.integer else float(value)


def _list_allowed_hosts(template: FunctionTemplate, topology: Topology) -> list[str]:
    """Return the ids of the nodes to which a function may be pinned."""
    nodes = {node for name in template.hosts or () for node in topology.find_nodes(name)}
    return sorted(topology.nodes[node].id for node in nodes) or list(topology.node_index)
