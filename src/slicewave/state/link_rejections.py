"""The rejections of slices whose virtual links cannot be carried on lightpaths."""

from slicewave.grooming.analysis.blocking import diagnose_blocking
from slicewave.grooming.flows import Flow
from slicewave.grooming.state import GroomingState
from slicewave.network.topology import Topology
from slicewave.placement.constraints import ChainBudget
from slicewave.placement.requests import Request
from slicewave.placement.state.rejections import Rejection
from slicewave.quantities import format_units, units_up


def find_oversized_link(optical: GroomingState, request: Request) -> Rejection | None:
    """Return the rejection if a link of `request` exceeds every mode's rate, and must join two nodes."""
    max_capacity = optical.network.mode_table.max_capacity
    for index, link in enumerate(request.links):
        if not request.share_nodes and units_up(link.peak_bandwidth) > max_capacity:
            return _explain_oversized_link(optical, request, index)
    return None


def explain_blocked_link(
    optical: GroomingState, request: Request, index: int, flow: Flow, budget: ChainBudget | None
) -> Rejection:
    """Return the rejection for a virtual link that has no route.

    Args:
        optical: The optical layer, with the links of the slice that were routed before this one.
        request: The slice.
        index: An index into `request.links`.
        flow: The flow of that link.
        budget: The service chain that set the latency bound of `flow`, if one did.
    """
    if optical.get_demand(flow).peak > optical.network.mode_table.max_capacity:
        return _explain_oversized_link(optical, request, index)
    explanation, cause, is_permanent = diagnose_blocking(optical, flow)
    reason = f"found no lightpaths for {_describe_link(optical, request, index, flow)}: {explanation}"
    if budget is not None and cause == "latency":
        reason += f"; that bound is what remains of {_describe_budget(budget)}"
    # Other hosts, a larger share of the budget or an existing lightpath might give it a route.
    is_proven = (
        is_permanent
        and budget is None
        and not optical.lightpath_table.existing
        and _has_fixed_hosts(optical.topology, request, index)
    )
    has_failures = bool(optical.failed_nodes or optical.failed_links or optical.failures.drains)
    return Rejection(reason, cause, is_proven, impossible=is_proven and not has_failures)


def explain_missing_backup(
    optical: GroomingState, request: Request, index: int, flow: Flow, unprotected_reason: str
) -> Rejection:
    """Return the rejection for the protected link `index`, whose `flow` has no fully disjoint backup."""
    link = _describe_link(optical, request, index, flow)
    return Rejection(f"found no disjoint backup for {link}: {unprotected_reason}", "protection")


def explain_exceeded_budget(budget: ChainBudget) -> Rejection:
    """Return the rejection for hosts that are too far apart for a service chain."""
    return Rejection(
        f"found no lightpaths between the chosen hosts that keep {_describe_budget(budget)}", "latency"
    )


def _explain_oversized_link(optical: GroomingState, request: Request, index: int) -> Rejection:
    link = request.links[index]
    carrier = "the largest mode" if optical.rules.modes else "a wavelength"
    capacity = f"{format_units(optical.network.mode_table.max_capacity)} Gbps"
    if optical.rules.headroom:
        capacity += " after headroom"
    reason = (
        f"link {link.source} - {link.target} needs {link.peak_bandwidth:.13g} Gbps, but {carrier} carries "
        f"{capacity}; split it into several links"
    )
    is_proven = not request.share_nodes
    return Rejection(reason, "line rate", proven=is_proven, impossible=is_proven)


def _has_fixed_hosts(topology: Topology, request: Request, index: int) -> bool:
    """Return whether each of the two functions of the link `index` has exactly one allowed host."""
    link = request.links[index]
    return all(
        len({node for name in function.hosts or () for node in topology.find_nodes(name)}) == 1
        for function in request.functions
        if function.id in (link.source, link.target)
    )


def _describe_link(optical: GroomingState, request: Request, index: int, flow: Flow) -> str:
    link = request.links[index]
    get_name = optical.topology.get_node_name
    return f'link {link.source} - {link.target} ("{get_name(flow.source)}" to "{get_name(flow.target)}")'


def _describe_budget(budget: ChainBudget) -> str:
    return f"{budget.chain} within {budget.chain.max_latency_ms:.13g} ms"
