"""Preparing a trace or a workload for the compiled step of the placement vector environment."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.environments.placement import validate_request
from slicewave.environments.placement_demands import DemandTable, DrawIndices
from slicewave.network.topology import Topology
from slicewave.placement.constraints import merge_groups
from slicewave.placement.model.arrays import NONE, Demand
from slicewave.placement.request_classes import RequestClass
from slicewave.placement.request_sampler import RequestSampler, RequestVariant
from slicewave.placement.requests import Request, compute_revenue
from slicewave.placement.solvers.invocation import MergedRequest, merge_together
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.placement.workloads import Workload
from slicewave.quantities import EXACT_PRODUCT_LIMIT
from slicewave.ranges import Range
from slicewave.simulation.event_queue import EventQueue


class CompiledTraces(NamedTuple):
    """The requests of all episodes.

    Attributes:
        request_count: The number of requests in an episode.
        table: For a fixed trace, a row for each request. For a workload, a row for each environment and
            variant, into which requests are drawn.
        request_ids: The ids of a fixed trace, or None for a workload.
        sampler: The workload. For a fixed trace it is a placeholder, so that the kernel has one signature.
        draw_indices: Maps its draws to `table`.
    """

    request_count: int
    table: DemandTable
    request_ids: list[str | int] | None
    sampler: RequestSampler
    draw_indices: DrawIndices


def compile_trace(state: PlacementState, requests: Sequence[Request], max_functions: int) -> CompiledTraces:
    """Return the fixed trace `requests`. Its times are the indices of the requests.

    Raises:
        InputError: The single environment would raise it during an episode.
    """
    if not requests:
        raise InputError("there are no requests; give at least one")
    departed_ids: list[str] = []
    end_indices: dict[str, int] = {}
    queue = EventQueue(state.topology, (), departed_ids.append, lambda event: None)
    merged_requests = [merge_together(request, state.topology) for request in requests]
    for index, request in enumerate(merged_requests):
        validate_request(request, max_functions)
        queue.advance_to(request)
        queue.schedule_departure(request)
        end_indices |= dict.fromkeys(departed_ids, index)
        departed_ids.clear()
    table = DemandTable.from_demands([state.get_demand(request) for request in merged_requests])
    table.headers["revenue"] = [compute_revenue(request) for request in requests]
    table.headers["observed_revenue"] = [compute_revenue(request) for request in merged_requests]
    table.headers["arrival_time"] = np.arange(len(requests))
    table.headers["end_time"] = [end_indices.get(str(request.id), math.inf) for request in requests]
    no_indices = np.zeros((0, 0, 0), np.int64)
    return CompiledTraces(
        len(requests),
        table,
        [request.id for request in requests],
        RequestSampler(state.topology, [RequestClass()]),
        DrawIndices(np.zeros((0, 0), np.int64), no_indices, no_indices, no_indices),
    )


def compile_workload(
    state: PlacementState, workload: Workload, request_count: int, max_functions: int, env_count: int
) -> CompiledTraces | None:
    """Return the traces of `workload`, or None if each of its requests must be validated in Python."""
    sampler = workload.create_sampler(state.topology)
    if _exceeds_exact_range(sampler, request_count) or any(map(_has_random_validity, sampler.variants)):
        return None
    largest_requests = []
    demands = []
    try:
        for variant in sampler.variants:
            _build_extreme_request(variant, state.topology, min)
            largest_request = _build_extreme_request(variant, state.topology, max)
            merged_request = merge_together(largest_request, state.topology)
            validate_request(merged_request, max_functions)
            largest_requests.append(largest_request)
            demands.append(state.get_demand(merged_request))
    except InputError:
        return None  # the single environment raises it, if and when it draws such a request
    table = DemandTable.from_demands(demands * env_count)
    draw_indices = _build_draw_indices(state, sampler, largest_requests, demands)
    return CompiledTraces(request_count, table, None, sampler, draw_indices)


def _exceeds_exact_range(sampler: RequestSampler, request_count: int) -> bool:
    """Return whether a time or a demand is too large to convert to units in floating point."""
    arrays = sampler.arrays
    quantities = (arrays.resources, arrays.bandwidth, arrays.max_latency_ms, arrays.chain_bound_ms)
    has_large_demand = any((values["high"] >= EXACT_PRODUCT_LIMIT).any() for values in quantities)
    return has_large_demand or request_count * arrays.mean_gap > EXACT_PRODUCT_LIMIT


def _has_random_validity(variant: RequestVariant) -> bool:
    """Return whether the drawn links or hosts decide if a request of `variant` is valid."""
    request_class = variant.request_class
    if request_class.chains and not request_class.links and request_class.shape == "random":
        return True
    functions = {function.id: function for function in variant.functions}
    if not all(id in functions for group in request_class.together for id in group):
        return True  # the single environment reports it
    restricted_members = {
        id: [
            functions[member] for member in group if functions[member].hosts or functions[member].pinned_hosts
        ]
        for id, group in merge_groups(list(functions), request_class.together).items()
    }

    def has_drawn_host(id: str) -> bool:
        return any(len(member.pinned_hosts) > 1 for member in restricted_members[id])

    if any(has_drawn_host(id) and len(restricted_members[id]) > 1 for id in functions):
        return True
    for rule in request_class.apart:
        ids = functions.keys() & rule.functions
        if all(restricted_members[id] for id in ids) and any(map(has_drawn_host, ids)):
            return True
    return False


def _build_extreme_request(
    variant: RequestVariant, topology: Topology, select_size: Callable[[float, float], float]
) -> Request:
    """Return a request of `variant` with all possible links and hosts, and the tightest chain budgets.

    Args:
        variant: Its distribution.
        topology: The network.
        select_size: `min` or `max`, which selects its number of functions.

    Raises:
        InputError: That request is invalid.
    """
    request_class = variant.request_class
    functions = []
    for template, ranges in zip(request_class.functions, variant.functions, strict=False):
        updates: dict[str, Any] = {"pinned": False, "hosts": ranges.pinned_hosts or template.hosts}
        if template.processing_ms:
            updates["processing_ms"] = _create_constant(template.processing_ms.high)
        functions.append(template.model_copy(update=updates))
    chains = [
        template.model_copy(update={"max_latency_ms": _create_constant(template.max_latency_ms.low)})
        for template in request_class.chains
    ]
    size = _create_constant(select_size(request_class.size.low, request_class.size.high))
    extremes = {"size": size, "link_probability": 1, "functions": functions, "chains": chains}
    return next(RequestSampler(topology, [request_class.model_copy(update=extremes)]).iter_requests(0))


def _create_constant(value: float) -> Range:
    return Range(low=value, high=value)


def _build_draw_indices(
    state: PlacementState, sampler: RequestSampler, requests: list[Request], demands: list[Demand]
) -> DrawIndices:
    """Return the indices for `sampler`, given each variant's largest request and its merged `Demand`."""
    variant_count, function_count = sampler.arrays.host.shape
    indices = DrawIndices(
        merged_function=np.zeros((variant_count, function_count), np.int64),
        chain_visits=np.zeros((*sampler.arrays.chain_bound_ms.shape, function_count), np.int64),
        resource_column=np.full(sampler.arrays.resources.shape, NONE),
        pinned_node=np.full((variant_count, function_count, len(state.topology.nodes)), NONE),
    )
    for index, (variant, request, demand) in enumerate(zip(sampler.variants, requests, demands, strict=True)):
        merged_functions = MergedRequest(request, state.topology).function_indices
        for function, (ranges, merged) in enumerate(zip(variant.functions, merged_functions, strict=True)):
            indices.merged_function[index, function] = merged
            for chain, template in enumerate(variant.request_class.chains):
                indices.chain_visits[index, chain, function] = template.through.count(ranges.id)
            for resource, name in enumerate(ranges.resources):
                indices.resource_column[index, function, resource] = state.resources.index(name)
            for choice, node_id in enumerate(ranges.pinned_hosts):
                node = state.topology.node_index[node_id]
                indices.pinned_node[index, function, choice] = node if demand.allowed[merged, node] else NONE
    return indices
