"""The reason for a rejection: a proof of infeasibility if there is a fast one, or the binding constraint.

The binding constraint is found by relaxing one kind of constraint, or releasing one resource, at a time.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from slicewave.core.text_format import format_names
from slicewave.placement.constraints import ChainBudget, join_with_and
from slicewave.placement.model.arrays import FAILED, UNPLACED, UNROUTED, Placement, Substrate
from slicewave.placement.model.risks import find_shared_srlgs
from slicewave.placement.requests import Function, Request, VirtualLink
from slicewave.placement.state.candidates import Infeasibility
from slicewave.placement.state.partitions import find_components, find_disconnected_functions
from slicewave.placement.state.relaxations import RejectionContext, RelaxedSubstrates, find_shortage
from slicewave.placement.state.srlg_conflicts import HostPair, ProtectedLink, remove_srlgs

Probe = Callable[[Substrate, Request], Placement | None]  # a fast search for any placement

_MAX_NAMES_IN_REASON = 3  # constraints of one kind, functions, hosts or SRLGs


class Rejection(NamedTuple):
    """The outcome of a request that is not placed.

    Attributes:
        reason: A sentence that names the binding constraint.
        cause: The key under which it is counted: a node resource's name, "bandwidth", "latency", "hosts",
            "apart", "protection" or "disconnected"; on lightpaths also an optical cause, such as
            "transceivers" or "spectrum"; or "refused" if the solver declined by choice.
        proven: Whether no placement exists in the current state. Otherwise the solver only found none.
        impossible: Whether it is proven that no placement exists even on the empty network without failures.
    """

    reason: str
    cause: str = "refused"
    proven: bool = False
    impossible: bool = False


class _RelaxedRequest(NamedTuple):
    """A request with all of its constraints of one kind removed."""

    cause: str
    description: str  # of the removed constraints
    request: Request


def explain_rejection(
    context: RejectionContext,
    empty_network: RelaxedSubstrates,
    attempt: Placement | None,
    probe: Probe | None,
) -> Rejection:
    """Return a proof that the request is infeasible if there is a fast one, or else what stopped the solver.

    Args:
        context: The request on the current state.
        empty_network: The substrates of the same network without slices and failures.
        attempt: A draft that the solver could not complete.
        probe: A search to run on relaxed requests, to find the binding constraint.
    """
    rejection = _check_feasibility(context)
    if rejection is None:
        if probe is not None:
            rejection = _find_binding_constraint(context, probe)
        if rejection is None:
            rejection = _explain_attempt(context, attempt) or _explain_failed_search(context.request, attempt)
        return _append_pinned_hosts(rejection, context.request)
    if rejection.proven:
        permanent = _check_feasibility(context._replace(substrates=empty_network))
        if permanent and permanent.proven:
            return permanent._replace(impossible=True)
    return rejection


def explain_unrouted_link(link: VirtualLink) -> Rejection:
    """Return the unproven rejection for a virtual `link` for which the solver found no path."""
    paths = "two paths that share no link" if link.protected else "path"
    reason = (
        f"found no {paths} from {link.source} to {link.target} with {_format_number(link.mean_bandwidth)} "
        "bandwidth free"
    )
    cause = "bandwidth"
    if link.max_latency_ms is not None:
        reason += f" within {_format_number(link.max_latency_ms)} ms"
        cause = "latency"
    return Rejection(reason, "protection" if link.protected else cause)


# Rejections that follow from the request and the state alone.


def _check_feasibility(context: RejectionContext) -> Rejection | None:
    """Return the rejection that holds for any solver, or None if the fast checks find none."""
    request = context.request
    if rejection := _check_connectivity(context):
        return rejection
    infeasibility, index = context.find_infeasibility(context.substrates.current)
    match infeasibility:
        case Infeasibility.NONE:
            return _check_srlgs(context) if context.is_subject_to_srlgs() else None
        case Infeasibility.REACH:
            return _explain_unreachable_link(context, index)
        case Infeasibility.CHAIN:
            return _explain_infeasible_chain(context, request.budgets[index])
        case Infeasibility.APART:
            rule = request.apart[index]
            return _explain_infeasible_constraint(context, rule.functions, str(rule), "apart")
        case Infeasibility.RESOURCES:
            rejection = _explain_insufficient_resources(context, index)
        case Infeasibility.TOO_FEW_HOSTS:
            rejection = _attribute_to_shortage(context, _explain_too_few_hosts(context, index))
        case _:
            rejection = _attribute_to_shortage(context, _explain_incident_bandwidth(request, index))
    return _append_pinned_hosts(rejection, request, [request.functions[index].id])


def _check_connectivity(context: RejectionContext) -> Rejection | None:
    components = find_components(context.substrates.current, context.path_search)
    if components is None:
        return None
    node_capacity = context.substrates.empty.node_free
    ids = find_disconnected_functions(context.request, context.demand, node_capacity, components)
    if not ids:
        return None
    reason = (
        f"the possible hosts of {_format_list(ids)} are disconnected: no path of working links joins them"
    )
    return _append_pinned_hosts(Rejection(reason, "disconnected", proven=True), context.request, ids)


def _check_srlgs(context: RejectionContext) -> Rejection | None:
    """Check each protected link, on the hosts that `filter_candidates` left in `context.candidates`."""
    for virtual_link, link in enumerate(context.request.links):
        if link.protected and (rejection := _check_backup(context, virtual_link)):
            return _append_pinned_hosts(rejection, context.request, (link.source, link.target))
    return None


def _check_backup(
    context: RejectionContext, virtual_link: int, hosts: HostPair | None = None
) -> Rejection | None:
    """Return the rejection if SRLGs deny `virtual_link` a backup on `hosts`, or on its candidate hosts."""
    current = context.substrates.current
    link = ProtectedLink(
        context.substrates.topology,
        context.demand,
        virtual_link,
        context.candidates.hosts,
        context.path_search,
    )
    host_pairs = [hosts] if hosts else link.sample_host_pairs()
    srlgs = link.find_blocking_srlgs(current, host_pairs)
    if not srlgs:
        return None
    unavoidable = [srlg for srlg in srlgs if link.is_unavoidable(current, srlg)]
    shortage = find_shortage(context, lambda substrate: link.can_route(substrate, host_pairs))
    return _explain_shared_srlgs(
        context.request.links[virtual_link], unavoidable or srlgs, shortage, proven=bool(unavoidable)
    )


def _explain_shared_srlgs(
    link: VirtualLink, srlgs: list[str], shortage: str | None, proven: bool
) -> Rejection:
    """Return the rejection for `link`. `shortage` names resources whose release would give it a backup."""
    backup = f"SRLG-disjoint backup for {link.source} - {link.target}"
    names = format_names(srlgs, _MAX_NAMES_IN_REASON)
    if proven:
        reason = f"there is no {backup}: every feasible path is in SRLG {names}"
    else:
        reason = f"found no {backup}: the link-disjoint paths share SRLG {names}"
    if shortage:
        return Rejection(f"{reason}, and other paths have too little {shortage} free", shortage, proven)
    return Rejection(reason, "protection", proven)


def _explain_unreachable_link(context: RejectionContext, virtual_link: int) -> Rejection:
    """Attribute `Infeasibility.REACH` to bandwidth, to a chain's budget, or to the link's latency bound."""
    request = context.request
    links_with_backups = [*request.links, *(link for link in request.links if link.protected)]
    infeasibility, blocked_link = context.find_infeasibility(context.substrates.zero_latency)
    if infeasibility == Infeasibility.REACH:
        link = links_with_backups[blocked_link]
        reason = (
            f"no path between hosts of {link.source} and {link.target} has "
            f"{_format_number(link.mean_bandwidth)} bandwidth free"
        )
        rejection = _attribute_to_shortage(context, Rejection(reason, "bandwidth", proven=True))
        return _append_pinned_hosts(rejection, request, (link.source, link.target))
    link = links_with_backups[virtual_link]
    for budget in request.budgets:
        is_in_chain = request.links.index(link) in budget.links
        if is_in_chain and budget.latency == context.demand.max_latency[virtual_link]:
            return _explain_infeasible_chain(context, budget)
    reason = (
        f"no allowed host of {link.target} is within {_format_number(link.max_latency_ms or 0)} ms "
        f"of {link.source} over links with {_format_number(link.mean_bandwidth)} bandwidth free"
    )
    endpoints = (link.source, link.target)
    return _explain_infeasible_constraint(context, endpoints, _format_link_bound(link), "latency", reason)


def _explain_infeasible_chain(context: RejectionContext, budget: ChainBudget) -> Rejection:
    return _explain_infeasible_constraint(
        context, budget.chain.through, _format_chain_bound(budget), "latency"
    )


def _explain_infeasible_constraint(
    context: RejectionContext, function_ids: Collection[str], constraint: str, cause: str, reason: str = ""
) -> Rejection:
    """Return the proven rejection for `constraint`. A resource shortage overrides `cause` and `reason`."""
    if shortage := find_shortage(context, context.may_be_feasible):
        reason = f"too little {shortage} is free to keep {constraint}"
        cause = shortage
    elif not reason:
        reason = f"no hosts with enough free resources can keep {constraint}"
    return _append_pinned_hosts(Rejection(reason, cause, proven=True), context.request, function_ids)


def _explain_insufficient_resources(context: RejectionContext, function_index: int) -> Rejection:
    function = context.request.functions[function_index]
    amounts = context.demand.resources[function_index]
    allowed = context.demand.allowed[function_index] if len(context.demand.allowed) else slice(None)
    residual = context.substrates.current.node_free[allowed]
    if not len(residual):
        reason = f'no allowed host of {function.id} has the attribute that "apart" uses'
        return Rejection(reason, "apart", proven=True)
    host_noun = _get_host_noun(function)
    max_residuals = residual.max(axis=0).tolist()
    if max_residuals[0] == FAILED:
        return Rejection(f"no {host_noun} is left for {function.id}", "hosts", proven=True)
    has_failed = residual[:, 0] == FAILED
    if has_failed.any():
        is_large_enough = (context.substrates.empty.node_free[allowed] >= amounts).all(axis=1)
        if has_failed[is_large_enough].all():
            reason = f"every {host_noun} that is large enough for {function.id} has failed"
            return Rejection(reason, "hosts", proven=True)
    # Name the first resource that no node has enough of, or else all: only their combination is missing.
    scarce_names = list(function.resources)
    resource_names = context.substrates.resources
    for name, amount, max_residual in zip(resource_names, amounts.tolist(), max_residuals, strict=True):
        if amount > max_residual:
            scarce_names = [name]
            break
    demands = " and ".join(f"{_format_number(function.resources[name])} {name}" for name in scarce_names)
    return Rejection(
        f"no {host_noun} has {demands} free for {function.id}", "+".join(scarce_names), proven=True
    )


def _explain_too_few_hosts(context: RejectionContext, function_index: int) -> Rejection:
    function_id = context.request.functions[function_index].id
    host_count = int(np.count_nonzero(context.candidates.hosts[function_index]))
    reason = (
        f"{function_id} and other functions each need a node of their own, "
        f"but only {host_count} can host them"
    )
    return Rejection(reason, "hosts", proven=True)


def _explain_incident_bandwidth(request: Request, function_index: int) -> Rejection:
    function = request.functions[function_index]
    links = [link for link in request.links if function.id in (link.source, link.target)]
    total_bandwidth = sum(link.mean_bandwidth * (2 if link.protected else 1) for link in links)
    reason = (
        f"no {_get_host_noun(function)} with enough free resources for {function.id} can carry its "
        f"{_format_number(total_bandwidth)} bandwidth"
    )
    if any(link.protected for link in links):
        reason += ", backups of protected links included"
    return Rejection(reason, "bandwidth", proven=True)


def _attribute_to_shortage(context: RejectionContext, rejection: Rejection) -> Rejection:
    """Correct the cause of a proven rejection if it arises only because the suitable hosts are full."""
    if rejection.cause == "bandwidth" and context.may_be_feasible(context.substrates.empty_links):
        return rejection
    if shortage := find_shortage(context, context.may_be_feasible):
        reason = f"too little {shortage} is free, so {rejection.reason}"
        return rejection._replace(reason=reason, cause=shortage)
    return rejection


# Rejections that describe where a solver's search failed.


def _find_binding_constraint(context: RejectionContext, probe: Probe) -> Rejection | None:
    """Return the rejection for the first kind of constraint without which `probe` finds a placement."""
    request = context.request
    current = context.substrates.current

    def fits(substrate: Substrate) -> bool:
        return probe(substrate, request) is not None

    if context.is_subject_to_srlgs() and (placement := probe(remove_srlgs(current), request)):
        paths = placement.list_paths()
        for virtual_link, link in enumerate(request.links):
            if not link.protected:
                continue
            backup_path = paths[context.demand.constraints.partner[virtual_link]]
            if srlgs := find_shared_srlgs(context.substrates.topology, paths[virtual_link], backup_path):
                return _explain_shared_srlgs(link, srlgs, find_shortage(context, fits), proven=False)
    for relaxed in _iter_relaxed_requests(request):
        if probe(current, relaxed.request):
            if shortage := find_shortage(context, fits):
                return Rejection(f"found too little {shortage} free to keep {relaxed.description}", shortage)
            return Rejection(f"found no placement that keeps {relaxed.description}", relaxed.cause)
    return None


def _explain_attempt(context: RejectionContext, attempt: Placement | None) -> Rejection | None:
    """Return the rejection if the hosts that the solver chose are disconnected, or limited by SRLGs."""
    if attempt is None:
        return None
    request = context.request
    hosts = attempt.hosts[: len(request.functions)].tolist()
    if UNPLACED in hosts:
        return None
    components = find_components(context.substrates.current, context.path_search)
    if components is None and not context.is_subject_to_srlgs():
        return None
    for virtual_link, link in enumerate(request.links):
        source = hosts[context.demand.source[virtual_link]]
        target = hosts[context.demand.target[virtual_link]]
        if components is not None and components[source] != components[target]:
            names = join_with_and([context.substrates.topology.node_names[node] for node in (source, target)])
            reason = f"found no path from {link.source} to {link.target}: hosts {names} are disconnected"
            return Rejection(reason, "disconnected")
        may_conflict = link.protected and context.is_subject_to_srlgs()
        if may_conflict and (rejection := _check_backup(context, virtual_link, (source, target))):
            return rejection
    return None


def _explain_failed_search(request: Request, attempt: Placement | None) -> Rejection:
    """Return the fallback rejection: where `attempt` stopped, or else the constraints that `request` has."""
    if attempt is not None:
        hosts = attempt.hosts[: len(request.functions)].tolist()
        hops = attempt.hops[: len(request.links)].tolist()
        if UNPLACED in hosts:
            return Rejection(f"found no host for {request.functions[hosts.index(UNPLACED)].id}", "hosts")
        if UNROUTED in hops and not request.budgets:
            return explain_unrouted_link(request.links[hops.index(UNROUTED)])
    relaxations = list(_iter_relaxed_requests(request))
    if request.budgets or any(relaxed.cause != "latency" for relaxed in relaxations):
        constraints = join_with_and([relaxed.description for relaxed in relaxations])
        return Rejection(f"found no placement that keeps {constraints}", relaxations[0].cause)
    if not request.links:
        return Rejection("found no way to fit all the functions at once", "hosts")
    reason = "found no hosts whose links all have their bandwidth"
    if relaxations:
        return Rejection(f"{reason} within their latency", "latency")
    return Rejection(reason, "bandwidth")


def _iter_relaxed_requests(request: Request) -> Iterator[_RelaxedRequest]:
    """Yield `request` without each kind of constraint that it has."""

    def relax(cause: str, descriptions: list[str], field: str, value: Sequence[Any]) -> _RelaxedRequest:
        relaxed = copy(request)
        setattr(relaxed, field, value)
        return _RelaxedRequest(cause, _format_list(descriptions), relaxed)

    links = request.links
    backups = [f"a backup for {link.source} - {link.target}" for link in links if link.protected]
    if backups:
        yield relax("protection", backups, "links", [link._replace(protected=False) for link in links])
    if request.apart:
        yield relax("apart", [str(rule) for rule in request.apart], "apart", ())
    if request.budgets:
        yield relax("latency", [_format_chain_bound(budget) for budget in request.budgets], "budgets", ())
    bounds = [_format_link_bound(link) for link in links if link.max_latency_ms is not None]
    if bounds:
        yield relax("latency", bounds, "links", [link._replace(max_latency_ms=None) for link in links])


# Formatting.


def _append_pinned_hosts(rejection: Rejection, request: Request, ids: Collection[str] = ()) -> Rejection:
    """Add to the reason the allowed hosts of the functions `ids`, or of all functions if `ids` is empty."""
    reason = rejection.reason
    pinned = [
        function for function in request.functions if function.hosts and (not ids or function.id in ids)
    ]
    for function in pinned[:_MAX_NAMES_IN_REASON]:
        reason += f"; {function.id} is pinned to {format_names(function.hosts or (), _MAX_NAMES_IN_REASON)}"
    return rejection._replace(reason=reason)


def _format_list(names: list[str]) -> str:
    """Return `names` as "a, b, c and 2 more"."""
    shown = names[:_MAX_NAMES_IN_REASON]
    if len(names) > _MAX_NAMES_IN_REASON:
        shown.append(f"{len(names) - _MAX_NAMES_IN_REASON} more")
    return join_with_and(shown)


def _format_link_bound(link: VirtualLink) -> str:
    return f"{link.target} within {_format_number(link.max_latency_ms or 0)} ms of {link.source}"


def _format_chain_bound(budget: ChainBudget) -> str:
    return f"{budget.chain} within {_format_number(budget.chain.max_latency_ms)} ms"


def _format_number(value: float) -> str:
    return f"{value:.13g}"


def _get_host_noun(function: Function) -> str:
    return "node" if function.hosts is None else "allowed host"
