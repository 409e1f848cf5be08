"""Backup selection for a carried flow, independent of the solver that chose its working route."""

from contextlib import suppress

from slicewave.core.errors import VerificationError
from slicewave.core.text_format import format_names
from slicewave.grooming.model.demands import get_backup_demand
from slicewave.grooming.model.network import UNLIMITED
from slicewave.grooming.plan import Risk
from slicewave.grooming.search.disjoint import Diversity
from slicewave.grooming.search.weights import Weights
from slicewave.grooming.state import GroomingState
from slicewave.quantities import format_units


def protect_flow(state: GroomingState, flow_id: str, may_move: bool = False) -> str | None:
    """Reserve a fully disjoint backup, or else one that shares only the risks that cannot be avoided.

    Args:
        state: The state that carries the flow.
        flow_id: A flow with no backup, or with a partial one, which is replaced only by a more disjoint one.
        may_move: Whether a working route that leaves no such backup may be replaced by one that does.

    Returns:
        None if the flow has a fully disjoint backup, and otherwise the reason why it has none.
    """
    previous = state.flows[flow_id]
    if not previous.backup and _reserve_backup(state, flow_id, ()):
        return None
    demand = state.get_carried_demand(flow_id)
    disjoint_paths = state.get_disjoint_paths()
    backup_demand = get_backup_demand(demand)
    for node in (backup_demand.source, backup_demand.target):
        if not state.topology.nodes[node].router:
            return f'its second home "{state.topology.node_names[node]}" has no router (router=no)'
    if not previous.backup and not disjoint_paths.is_connected(backup_demand):
        return _explain_disconnected_backup(state, flow_id)
    may_move = may_move and not previous.switched
    working_demand = state.get_demand(previous.flow) if may_move else None
    diversity = disjoint_paths.find_diversity(demand, previous.route, working_demand)
    obstacle = None
    if not previous.backup:
        obstacle = _try_best_backup(state, flow_id, diversity, may_move)
        if obstacle:
            _reserve_backup_through_sites(state, flow_id, diversity.shared_risks)
    elif len(diversity.shared_risks) < len(previous.shared_risks):
        state.release_backup(flow_id)
        obstacle = _try_best_backup(state, flow_id, diversity, may_move=False)
        if obstacle:
            state.protect(flow_id, previous.backup, previous.shared_risks)
    return _explain_protection(state, flow_id, obstacle)


def _explain_disconnected_backup(state: GroomingState, flow_id: str) -> str:
    """Return the reason for a dual-homed flow that has no path between the endpoints of its backup."""
    topology = state.topology
    demand = get_backup_demand(state.get_carried_demand(flow_id))
    for node in (demand.source, demand.target):
        if topology.nodes[node].id in state.failed_nodes:
            return f'site "{topology.node_names[node]}" has failed'
        if ("node", topology.nodes[node].id) in state.failures.drains:
            return f'site "{topology.node_names[node]}" is drained'
    endpoints = f'from "{topology.node_names[demand.source]}" to "{topology.node_names[demand.target]}"'
    return f"no route{_describe_avoid_rule(state, flow_id)} leads {endpoints}"


def _describe_avoid_rule(state: GroomingState, flow_id: str) -> str:
    """Return a clause that restricts "route" to the flow's `avoid`, or nothing if that is empty."""
    names = state.flows[flow_id].flow.avoid
    return f" that avoids {format_names(names)}" if names else ""


def _explain_protection(state: GroomingState, flow_id: str, obstacle: str | None) -> str | None:
    """Return the reason for the flow's present protection. `obstacle` is what prevented a better one."""
    carried = state.flows[flow_id]
    if carried.backup and not carried.shared_risks:
        return None
    unavoidable = state.get_disjoint_paths().find_unavoidable_risks(
        state.get_carried_demand(flow_id), carried.route
    )
    avoid_rule = _describe_avoid_rule(state, flow_id)
    describe_risks = state.risk_index.describe_risks
    clauses = []
    if unavoidable:
        reported_risks = unavoidable if carried.backup else unavoidable[-1:]
        clauses.append(f"every route{avoid_rule} crosses {describe_risks(reported_risks)}")
    avoidable = [risk for risk in carried.shared_risks if risk not in unavoidable]
    if avoidable:
        cause = "" if obstacle else "any two routes share a risk, and "
        clauses.append(f"{cause}its partial backup shares {describe_risks(avoidable)}")
    if obstacle:
        clauses.append(f"for the other cuts, {obstacle}" if unavoidable and not carried.backup else obstacle)
    return "; ".join(clauses)


def _try_best_backup(state: GroomingState, flow_id: str, diversity: Diversity, may_move: bool) -> str | None:
    """Reserve a backup within `diversity.shared_risks` if it would cover a cut, or return the obstacle."""
    carried = state.flows[flow_id]
    shared_risks = diversity.shared_risks
    demand = state.get_carried_demand(flow_id)
    if state.risk_index.find_covered_risks(demand, carried.route).issubset(shared_risks):
        return None
    if diversity.timed_out:
        return "the search for two disjoint routes timed out"
    if _reserve_backup(state, flow_id, shared_risks):
        return None
    max_delay = demand.max_delay
    if diversity.backup_fibres is None:
        if state.search.status[0].is_incomplete:
            return "the search for a backup was incomplete"
        if max_delay != UNLIMITED and state.cheapest_backup(flow_id, False, shared_risks):
            bound = f"its latency bound of {format_units(max_delay)} µs"
            return f"no disjoint route with enough capacity is within {bound}"
        return "no disjoint route has enough capacity within the flow's limits"
    if not may_move:
        caveat = "" if max_delay == UNLIMITED else ", ignoring latency"
        return f"its route leaves no disjoint path, though another route would{caveat}"
    state.release(flow_id)
    backup_links = [state.topology.links[link].id for link in state.network.link[diversity.backup_fibres]]
    route = state.cheapest_route(carried.flow, Weights().array(), backup_links, shared_risks)
    if route:
        state.add(carried.flow, route)
        if _reserve_backup(state, flow_id, shared_risks):
            return None
        state.release(flow_id)
    state.add(carried.flow, carried.route)
    return "no two disjoint routes were found that have enough capacity within the flow's limits"


def _reserve_backup_through_sites(state: GroomingState, flow_id: str, shared_risks: tuple[Risk, ...]) -> None:
    """Reserve a backup that also shares a minimal set of sites, if one exists, rather than none at all."""
    route_risks = state.risk_index.find_covered_risks(
        state.get_carried_demand(flow_id), state.flows[flow_id].route
    )
    sites = sorted(risk for risk in route_risks if risk.kind == "node" and risk not in shared_risks)
    allowed_risks = (*shared_risks, *sites)

    def has_backup(risks: tuple[Risk, ...]) -> bool:
        is_reserved = _reserve_backup(state, flow_id, risks)
        if is_reserved:
            state.release_backup(flow_id)
        return is_reserved

    if not sites or not has_backup(allowed_risks):
        return
    for site in sites:
        other_risks = tuple(risk for risk in allowed_risks if risk != site)
        if has_backup(other_risks):
            allowed_risks = other_risks
    _reserve_backup(state, flow_id, allowed_risks)


def _reserve_backup(state: GroomingState, flow_id: str, shared_risks: tuple[Risk, ...]) -> bool:
    """Reserve a backup that shares at most `shared_risks`, and return whether one was found.

    The two directions of a dedicated circuit use the same backup lightpaths if they can.
    """
    reverse = state.get_reverse_flow(flow_id)
    if reverse and reverse.backup and not state.crosses_drain(reverse.backup):
        with suppress(VerificationError):
            state.protect(flow_id, reverse.backup[::-1], shared_risks)
            return True
    backup = state.cheapest_backup(flow_id, shared_risks=shared_risks)
    if backup is None:
        return False
    try:
        state.protect(flow_id, backup, shared_risks)
    except VerificationError:
        if not shared_risks:
            raise
        # The backup avoids one of `shared_risks` after all, and lacks the capacity to cover it.
        return False
    return True
