"""The kernels for the observations, masks and rewards of placement, for one environment or for a vector.

A node's "affinity" is the fraction of the next function's bandwidth that goes to functions on that node.
"""

from typing import NamedTuple

from slicewave.jit import BoolArray, Float32Array, IntArray, inline, inner, monomorphic_kernel
from slicewave.jit.references import by_reference, passed_by_reference
from slicewave.placement.model.arrays import (
    RELEASE,
    RESERVE,
    UNBOUNDED,
    Demand,
    Placement,
    Substrate,
    adjust_node_residuals,
    can_host,
    copy_array,
    is_backup,
    sum_incident_demand,
)
from slicewave.placement.model.total_cost import NodePriceArrays, compute_total_cost
from slicewave.placement.state.features import (
    DEMAND_SCALE,
    FEATURE_COUNT,
    FeatureScales,
    observe_functions,
    observe_links,
    observe_node_cpu,
    observe_nodes,
)
from slicewave.placement.state.latency_slack import SLACK_FEATURE_COUNT, SlackWorkspace, observe_latency_slack
from slicewave.quantities import UNIT

# The columns of "links" in a graph observation.
RESIDUAL_BANDWIDTH, CAPACITY, LATENCY, IS_UP, LINK_FEATURE_COUNT = range(5)

VALUE_FEATURE_COUNT = 2


@passed_by_reference
class ObservationArrays(NamedTuple):
    """The latest observations. The first axis of the arrays from `masks` on is the environment.

    An array that the kind of observation does not need is empty.
    """

    may_reject: bool
    is_graph: bool
    is_extended: bool
    scales: FeatureScales
    latency_scale: float  # the highest latency of a link
    function_indices: IntArray  # 0, 1, 2, ...
    link_indices: IntArray
    slack_workspace: SlackWorkspace
    masks: BoolArray
    flat: Float32Array  # the nodes' features, the nodes' affinities, and the unplaced functions' features
    extension: Float32Array  # the nodes' latency slack, each unplaced function's tightest bound, the value
    nodes: Float32Array
    links: Float32Array
    functions: Float32Array
    function_links: Float32Array
    function_latency: Float32Array
    hosts: Float32Array


@monomorphic_kernel
def observe_request(
    arrays: ObservationArrays,
    index: int,
    substrate: Substrate,
    demand: Demand,
    revenue: float,
    hosts: IntArray,
    function: int,
    is_incremental: bool,
) -> None:
    """Write the observation and the mask for placing `function`.

    Args:
        arrays: Receives them.
        index: The environment.
        substrate: Its network, which is left unchanged.
        demand: Its current request.
        revenue: The revenue of that request. This and `demand` have each `together` group as one function.
        hosts: The node of each function before `function`, followed by UNPLACED.
        function: The next function.
        is_incremental: Whether the previous call for `index` was the same, but for the preceding function.
    """
    demand = by_reference(demand)
    node_count = len(substrate.node_free)
    flat = arrays.flat[index]
    affinity = flat[FEATURE_COUNT * node_count : (FEATURE_COUNT + 1) * node_count]
    for placed_function in range(function):
        adjust_node_residuals(substrate, demand, placed_function, hosts[placed_function], RESERVE)
    if is_incremental:
        for node in hosts[:function]:
            observe_node_cpu(substrate, arrays.scales, node, flat)
    else:
        observe_nodes(substrate, arrays.scales, flat)
    _write_mask(substrate, demand, hosts, function, arrays.may_reject, arrays.masks[index])
    for placed_function in range(function):
        adjust_node_residuals(substrate, demand, placed_function, hosts[placed_function], RELEASE)

    _write_affinity(demand, hosts, function, affinity)
    function_features = flat[(FEATURE_COUNT + 1) * node_count :]
    if is_incremental:  # the first row is dropped
        copy_array(function_features[FEATURE_COUNT:], function_features[:-FEATURE_COUNT])
        function_features[-FEATURE_COUNT:] = 0
    else:
        unplaced_functions = arrays.function_indices[function : len(demand.resources)]
        observe_functions(demand, unplaced_functions, arrays.scales, function_features)
    if arrays.is_extended:
        _write_extension(arrays, index, substrate, demand, revenue, hosts, function)
    if arrays.is_graph:
        if not is_incremental:
            _start_graph(arrays, index, substrate)
            _write_request_graph(arrays, index, demand)
        for placed_function in range(function):
            _write_graph_node(arrays, index, hosts[placed_function])  # no other node changes within a request
            arrays.hosts[index, placed_function, hosts[placed_function]] = 1
            arrays.functions[index, placed_function, FEATURE_COUNT] = 0
        arrays.functions[index, function, FEATURE_COUNT] = 1  # the last column marks the next function


@monomorphic_kernel
def observe_episode_end(arrays: ObservationArrays, index: int, substrate: Substrate) -> None:
    """Write the observation that follows the last request. The nodes keep their latest features."""
    arrays.masks[index] = True
    arrays.flat[index, FEATURE_COUNT * len(substrate.node_free) :] = 0
    arrays.extension[index] = 0
    if arrays.is_graph:
        _start_graph(arrays, index, substrate)


@monomorphic_kernel
def compute_reward(
    substrate: Substrate,
    prices: NodePriceArrays,
    function_counts: IntArray,
    demand: Demand,
    placement: Placement,
    revenue: float,
) -> float:
    """Return the R2C that a run reports. The cost depends on which nodes are idle before the commit."""
    cost = compute_total_cost(substrate, prices, function_counts, demand, placement) / UNIT
    return revenue / cost if cost else 1.0


@inline
def _write_mask(
    substrate: Substrate, demand: Demand, hosts: IntArray, function: int, may_reject: bool, mask: BoolArray
) -> None:
    """Set each node's entry of `mask` to `can_host`, and the last entry to whether rejection is allowed."""
    node_count = len(substrate.node_free)
    if len(demand.constraints.apart_members):
        for node in range(node_count):
            mask[node] = can_host(substrate, demand, hosts, function, node)
    else:
        # Only the hosts of placed functions need the full test, which takes several times as long.
        mask[:] = True
        if len(demand.allowed):
            copy_array(demand.allowed[function], mask[:node_count])
        node_free = substrate.node_free
        for resource, amount in enumerate(demand.resources[function]):
            for node in range(node_count):
                mask[node] &= node_free[node, resource] >= amount
        for node in hosts[:function]:
            mask[node] = can_host(substrate, demand, hosts, function, node)
    mask[-1] = may_reject or not mask[:node_count].any()


@inline
def _write_affinity(demand: Demand, hosts: IntArray, function: int, affinity: Float32Array) -> None:
    affinity[:] = 0
    total_bandwidth = sum_incident_demand(demand, function)
    if total_bandwidth:
        for virtual_link in range(len(demand.bandwidth)):
            source = demand.source[virtual_link]
            target = demand.target[virtual_link]
            if max(source, target) == function:  # so the other end is placed
                node = hosts[min(source, target)]
                affinity[node] = min(affinity[node] + demand.bandwidth[virtual_link] / total_bandwidth, 1)


@inner
def _write_extension(
    arrays: ObservationArrays,
    index: int,
    substrate: Substrate,
    demand: Demand,
    revenue: float,
    hosts: IntArray,
    function: int,
) -> None:
    """Write the features that show latency bounds and value."""
    extension = arrays.extension[index]
    slack_size = SLACK_FEATURE_COUNT * len(substrate.node_free)
    observe_latency_slack(substrate, demand, hosts, function, arrays.slack_workspace, extension[:slack_size])

    tightest_bounds = extension[slack_size:-VALUE_FEATURE_COUNT]
    tightest_bounds[:] = 0
    total_demand = 0.0
    for virtual_link in range(len(demand.bandwidth)):
        if not is_backup(demand, virtual_link):
            total_demand += demand.bandwidth[virtual_link]
        tightness = _compute_tightness(arrays, demand, virtual_link)
        for end in (demand.source[virtual_link], demand.target[virtual_link]):
            if end >= function:
                tightest_bounds[end - function] = max(tightest_bounds[end - function], tightness)
    for amount in demand.resources.flat:
        total_demand += amount

    revenue_units = revenue * UNIT
    extension[-2] = revenue_units / (revenue_units + total_demand) if revenue else 0.0
    extension[-1] = revenue_units / (revenue_units + arrays.scales.cpu)


@inline
def _compute_tightness(arrays: ObservationArrays, demand: Demand, virtual_link: int) -> float:
    """Map the latency bound of `virtual_link` to the range from 0, for no bound, to 1, for a bound of 0."""
    bound = demand.max_latency[virtual_link]
    return 0.0 if bound == UNBOUNDED else arrays.latency_scale / (arrays.latency_scale + bound)


@inner
def _start_graph(arrays: ObservationArrays, index: int, substrate: Substrate) -> None:
    """Write the state of the nodes and links, and clear the arrays that describe a request."""
    for node in range(len(substrate.node_free)):
        _write_graph_node(arrays, index, node)
    links = arrays.links[index]
    observe_links(substrate, arrays.link_indices, arrays.scales, links[:, RESIDUAL_BANDWIDTH])
    for link in range(len(links)):
        links[link, IS_UP] = substrate.link_free[link] >= 0
    _clear_array(arrays.functions[index])
    _clear_array(arrays.function_links[index])
    _clear_array(arrays.function_latency[index])
    _clear_array(arrays.hosts[index])


@inline
def _clear_array(matrix: Float32Array) -> None:
    entries = matrix.reshape(matrix.size)
    for index in range(len(entries)):
        entries[index] = 0


@inner
def _write_request_graph(arrays: ObservationArrays, index: int, demand: Demand) -> None:
    for function in range(len(demand.resources)):
        row = arrays.functions[index, function, :FEATURE_COUNT]
        observe_functions(demand, arrays.function_indices[function : function + 1], arrays.scales, row)
    function_links = arrays.function_links[index]
    function_latency = arrays.function_latency[index]
    for virtual_link in range(len(demand.bandwidth)):
        source = demand.source[virtual_link]
        target = demand.target[virtual_link]
        bandwidth = DEMAND_SCALE * demand.bandwidth[virtual_link] / arrays.scales.link_bandwidth
        function_links[source, target] = min(function_links[source, target] + bandwidth, 1)
        function_links[target, source] = function_links[source, target]
        if arrays.is_extended:
            tightness = _compute_tightness(arrays, demand, virtual_link)
            function_latency[source, target] = max(function_latency[source, target], tightness)
            function_latency[target, source] = function_latency[source, target]


@inline
def _write_graph_node(arrays: ObservationArrays, index: int, node: int) -> None:
    """Copy the features and the affinity of `node` from the flat observation."""
    node_count = arrays.nodes.shape[1]
    for feature in range(FEATURE_COUNT):
        arrays.nodes[index, node, feature] = arrays.flat[index, FEATURE_COUNT * node + feature]
    arrays.nodes[index, node, FEATURE_COUNT] = arrays.flat[index, FEATURE_COUNT * node_count + node]
