"""A plan's main metrics as rows of a label and a text, for the terminal and the report.

Each `_describe_*` function returns the text of one row, or None to omit the row.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.evaluated_plan import EvaluatedPlan
from slicewave.grooming.model.network import UNLIMITED, get_slot_counts
from slicewave.grooming.route_names import describe_risk
from slicewave.grooming.transition_summary import list_transition_rows
from slicewave.network.risk_groups import find_srlg_variants

_MAX_REASONS_SHOWN = 6
_MAX_RISKS_SHOWN = 3


def list_leading_rows(result: EvaluatedPlan) -> list[tuple[str, str]]:
    """Return the first rows of `list_plan_rows`, which need no further analysis of `result`."""
    lightpath_count = len(result.lightpaths)
    lightpaths_text = f"{lightpath_count:,}"
    transceivers_text = f"{2 * lightpath_count:,}"
    if result.problem.existing.lightpaths:
        new_count = sum(measures.is_new for measures in result.measures.lightpaths)
        lightpaths_text += f" ({lightpath_count - new_count:,} kept, {new_count:,} added)"
        transceivers_text += f" ({result.new_transceivers:,} to buy)"
    blocked_text = f"{len(result.blocked):,} ({result.blocked_gbps:,.6g} Gbps)" if result.blocked else "0"
    rows = [
        ("flows", f"{len(result.flows):,}"),
        ("blocked", blocked_text),
        ("cost", None if result.cost is None else f"{result.cost:,.10g}"),
        ("lightpaths", lightpaths_text),
        ("wavelength-links", f"{result.wavelength_links:,}"),
        ("mean latency", format_latency(result.mean_latency_us)),
        ("transceivers", transceivers_text),
    ]
    return _drop_empty_rows(rows)


def list_plan_rows(result: EvaluatedPlan) -> list[tuple[str, str]]:
    """Return the main metrics of `result`. For a loaded plan, those that were not recomputed are marked."""
    reason_rows = [
        *_list_reason_rows(result.blocked, "blocked"),
        *_list_reason_rows(result.plan.unprotected, "unprotected"),
    ]
    is_weighted_objective = "=" in str(result.objective)
    rows = [
        *list_leading_rows(result),
        ("routes", _describe_route_changes(result)),
        *list_transition_rows(result),
        ("worst detour", _describe_worst_detour(result)),
        ("longest lightpath", _describe_unchecked_reach(result)),
        ("lowest margin", _describe_lowest_margin(result)),
        ("fullest fibre", _describe_busiest_fibre(result)),
        ("protection", _describe_protection(result)),
        ("shared risks", _describe_shared_risks(result)),
        ("worst backup", _describe_worst_backup(result)),
        ("worst cut", _describe_worst_cut(result)),
        ("worst site failure", _describe_worst_site_failure(result)),
        ("service rules", _describe_compliance(result)),
        ("IP routing", _describe_ip_routing(result)),
        ("objective", f"{result.value:,.6g}" if is_weighted_objective else None),
        ("lower bound", _describe_bound(result)),
        ("CPU time", None if result.is_loaded else f"{result.cpu_seconds:.3g} s"),
        *((label, _mark_if_loaded(result, reason)) for label, reason in reason_rows),
    ]
    return _drop_empty_rows(rows)


def format_gap(gap: float) -> str:
    """Return the fraction `gap` as a percentage that reads as zero only if it is zero."""
    return "under 0.1%" if 0 < gap < 0.001 else f"{gap:.1%}"


def format_latency(latency_us: float | None) -> str:
    """Return `latency_us` with its unit, or "unknown" for None."""
    return "unknown" if latency_us is None else f"{latency_us:,.1f} µs"


def _drop_empty_rows(rows: Iterable[tuple[str, str | None]]) -> list[tuple[str, str]]:
    return [(label, text) for label, text in rows if text]


def _mark_if_loaded(result: EvaluatedPlan, text: str) -> str:
    """Return `text`, which the solver reported, with a warning if `result` was read from files."""
    return f"{text} (not verified)" if result.is_loaded else text


def _describe_route_changes(result: EvaluatedPlan) -> str | None:
    existing_chains = result.problem.existing.chains
    if not existing_chains:
        return None
    counts = Counter(result.changes.values())
    parts = [f"{counts[change]:,} {change}" for change in ("kept", "rerouted", "added")]
    optional_counts = {
        "with a new backup": counts["new backup"],
        "with a lost backup": counts["lost backup"],
        "dropped": len(result.dropped),
        "removed from the traffic": len(existing_chains.keys() - result.flows.ids),
    }
    parts += [f"{count:,} {change}" for change, count in optional_counts.items() if count]
    return ", ".join(parts)


def _describe_worst_detour(result: EvaluatedPlan) -> str | None:
    routes = result.measures.routes
    if not routes:
        return None
    flow_id, route = max(routes.items(), key=lambda item: (item[1].is_detour, item[1].stretch))
    if route.stretch == 1:
        return "none"
    route_text = _format_route(result, flow_id, route.length)
    text = f"{route_text}, {route.stretch:.2f}× the shortest path of {route.shortest:,.0f}"
    if result.detours:
        return f"{text}; {format_count(len(result.detours), 'flow')} fit only beyond the limit"
    return text if result.rules.stretch is None else f"{text}, within the limit"


def _describe_worst_backup(result: EvaluatedPlan) -> str | None:
    """Describe the backup that exceeds the length of its working route by the largest amount."""
    routes = result.measures.routes
    backups = result.measures.backups
    if not backups:
        return None
    flow_id = max(backups, key=lambda flow_id: backups[flow_id].length - routes[flow_id].length)
    backup_text = _format_route(result, flow_id, backups[flow_id].length)
    return f"{backup_text}, for a working route of {routes[flow_id].length:,.0f}"


def _format_route(result: EvaluatedPlan, flow_id: str, length: float) -> str:
    """Return a flow's endpoints and the `length` of one of its routes, with the unit."""
    topology = result.topology
    demands = result.problem.demands
    flow = result.flows.ids.index(flow_id)
    source = topology.node_names[demands.source[flow]]
    target = topology.node_names[demands.target[flow]]
    unit = "km" if topology.has_lengths else "hops"
    return f"{source} to {target}, {length:,.0f} {unit}"


def _describe_unchecked_reach(result: EvaluatedPlan) -> str | None:
    """Give the length of the longest lightpath if some lightpath's mode has no impairment limit."""
    mode_names: list[str | None] = [mode.name for mode in result.rules.modes] or [None]
    mode_limits = result.problem.network.mode_table.impairment_limits.tolist()
    limited_modes = {
        name for name, limits in zip(mode_names, mode_limits, strict=True) if min(limits) < UNLIMITED
    }
    if all(lightpath.mode in limited_modes for lightpath in result.lightpaths):
        return None
    max_length_km = max(measures.length_km or 0 for measures in result.measures.lightpaths)
    length_text = f"{max_length_km:,.0f} km" if max_length_km else "unknown"
    return f"{length_text}; reach was not checked"


def _describe_lowest_margin(result: EvaluatedPlan) -> str | None:
    if not result.signal_quality:
        return None
    pairs = zip(result.signal_quality, result.lightpaths, strict=True)
    quality, lightpath = min(pairs, key=lambda pair: pair[0].margin_db)
    source, target = (result.topology.get_node_name(lightpath.path[end]) for end in (0, -1))
    lightpath_text = f"{source} to {target} in {lightpath.mode}"
    return f"{quality.margin_db:.2f} dB, at a GSNR of {quality.gsnr_db:.2f} dB: {lightpath_text}"


def _describe_busiest_fibre(result: EvaluatedPlan) -> str | None:
    topology = result.topology
    used_counts = result.slots_used
    usable_counts = {
        link.id: len(set(range(slot_count)) - set(link.reserved))
        for link, slot_count in zip(topology.links, get_slot_counts(topology), strict=True)
        if link.id in used_counts
    }
    if not usable_counts:
        return None
    link_id = max(usable_counts, key=lambda link_id: used_counts[link_id] / usable_counts[link_id])
    usable_text = format_count(usable_counts[link_id], result.rules.slot_noun)
    return f"{topology.get_link_name(link_id)}, {used_counts[link_id]:,} of {usable_text}"


def _describe_protection(result: EvaluatedPlan) -> str | None:
    plan = result.plan
    requested_count = len(plan.backups) + len(plan.unprotected)
    if not requested_count:
        return None
    text = f"{len(plan.backups):,} of {format_count(requested_count, 'protected flow')} with backups"
    if plan.partial_backups:
        text += f" and {len(plan.partial_backups):,} with partial backups"
    if result.protection_cost is None:
        return text
    if result.problem.existing.backup_chains:
        if not result.cost:
            return text
        return f"{text}; their capacity accounts for {result.backup_capacity_cost:,.10g} of the cost"
    return _mark_if_loaded(result, f"{text}, which add {result.protection_cost:,.10g} to the cost")


def _describe_shared_risks(result: EvaluatedPlan) -> str | None:
    risks = list(result.shared_risks.items())
    parts = [
        f"{describe_risk(result.topology, risk)} ({format_count(flow_count, 'flow')})"
        for risk, flow_count in risks[:_MAX_RISKS_SHOWN]
    ]
    if len(risks) > _MAX_RISKS_SHOWN:
        parts.append(f"and {len(risks) - _MAX_RISKS_SHOWN:,} more")
    return ", ".join(parts) or None


def _describe_worst_cut(result: EvaluatedPlan) -> str | None:
    if result.worst_cut is None:
        return None
    name, hit_gbps, lost_gbps = result.worst_cut
    if not result.plan.backup_chains:
        return f"{name} interrupts {lost_gbps:,.6g} Gbps"
    if lost_gbps:
        return f"{name} interrupts {lost_gbps:,.6g} Gbps that no backup protects"
    # A saved topology can have SRLG names that differ only in spelling, and keeps them as separate groups.
    if srlg_variants := find_srlg_variants(result.topology.links):
        names = format_names(srlg_variants[0])
        return f"unknown: the SRLGs {names} were planned as separate groups, but may be one"
    scope = " of the carried traffic" if result.blocked else ""
    return f"{name} affects {hit_gbps:,.6g} Gbps, and no cut loses any{scope}"


def _describe_worst_site_failure(result: EvaluatedPlan) -> str | None:
    """Describe it only for a plan with backups, where it says what "protected" leaves out."""
    if not result.plan.backup_chains or result.worst_site_failure is None:
        return None
    name, hit_gbps, lost_gbps = result.worst_site_failure
    if not lost_gbps:
        return f"{name} affects {hit_gbps:,.6g} Gbps in transit, and no site failure loses any"
    remedy = "" if result.rules.protect_against == "nodes" else "; see --protect-against nodes"
    return f"{name} interrupts {lost_gbps:,.6g} Gbps in transit that no backup protects{remedy}"


def _describe_compliance(result: EvaluatedPlan) -> str | None:
    if not result.has_service_rules:
        return None
    service_count = len({row.service for row in result.compliance})
    unmet_ids = result.noncompliant_services
    text = f"met for {service_count - len(unmet_ids):,} of {format_count(service_count, 'service')}"
    return f"{text}; not for {format_names(unmet_ids)}" if unmet_ids else text


def _describe_ip_routing(result: EvaluatedPlan) -> str | None:
    if not result.plan.chains:
        return None
    return "assumes explicit paths; `verify --routing ecmp` tests shortest-path routing"


def _describe_bound(result: EvaluatedPlan) -> str | None:
    if result.bound is None or (result.blocked and not result.plan.chains):
        return None
    bound = result.bound if result.proven_bound is None else result.proven_bound
    text = "none above 0 was found"
    if bound > 0 or result.value == 0:
        text = f"{bound:,.6g} ({result.objective}); {_describe_gap(result, result.compute_gap(bound))}"
    if result.proven_bound is None:
        return _mark_if_loaded(result, text)
    if bound != result.bound:
        return f"{text}; the saved bound of {result.bound:,.6g} is not verified"
    return text


def _describe_gap(result: EvaluatedPlan, gap: float | None) -> str:
    if not gap and not result.bound_exclusions and result.proven_bound is not None:
        has_soft_limit = result.rules.stretch and not result.rules.stretch_is_hard
        if has_soft_limit and result.objective.cost and result.value and not result.detours:
            return "this plan is optimal within the detour limit"
        return "this plan is optimal"
    omissions = []
    if result.blocked:
        omissions.append("the blocked flows")
    if result.plan.unprotected:
        omissions.append("the missing backups")
    caveat = f", but the bound excludes {' and '.join(omissions)}" if omissions else ""
    return f"gap {format_gap(gap or 0)}{caveat}"


def _list_reason_rows(reasons: Mapping[str, str], outcome: str) -> list[tuple[str, str]]:
    """Return a row for each of the most frequent `reasons` for `outcome`, and one row for the rest."""
    reason_counts = Counter(reasons.values()).most_common()
    rows = [(f"{count:,} {outcome}", reason) for reason, count in reason_counts[:_MAX_REASONS_SHOWN]]
    if omitted_counts := reason_counts[_MAX_REASONS_SHOWN:]:
        flow_count = sum(count for _, count in omitted_counts)
        reasons_text = format_count(len(omitted_counts), "other reason")
        rows.append((f"{flow_count:,} more {outcome}", f"for {reasons_text}; --out saves them all"))
    return rows
