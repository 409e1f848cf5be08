"""The report on a plan: its summary, and the order of its charts and tables."""

from slicewave.core.text_format import format_count
from slicewave.grooming.plan_check import list_unverified_values
from slicewave.grooming.result import Grooming
from slicewave.grooming.rules import ALLOWANCE_HOPS, ALLOWANCE_KM, BACKUP_STRETCH
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.grooming.summary_rows import format_gap
from slicewave.grooming.transition_summary import list_transition_rows
from slicewave.network.risk_groups import find_srlg_variants
from slicewave.report.chart import Chart
from slicewave.report.network import NetworkMap
from slicewave.report.page import Page
from slicewave.report.plan.charts import build_layer_chart, build_period_chart, build_spectrum_charts
from slicewave.report.plan.line_equipment import build_line_tables
from slicewave.report.plan.service_tables import build_compliance_table, build_signal_quality_table
from slicewave.report.plan.tables import PlanTables
from slicewave.report.plan.work_order import build_work_order_tables
from slicewave.report.tables import Table

# The rows of the terminal summary that the page repeats, because its headline and tables lack them.
_FACT_ROWS = (
    "lower bound",
    "worst cut",
    "worst site failure",
    "service rules",
    "lowest margin",
    "protection",
    "shared risks",
    "lightpaths",
    "routes",
    "fullest fibre",
    "worst detour",
    "worst backup",
    "longest lightpath",
    "mean latency",
)


def build_plan_page(result: Grooming) -> Page:
    """Return the contents of the report on `result`."""
    network_map = NetworkMap(result.topology)
    rules = {name: value for name, value in result.rules if name not in ("modes", "grid")}
    return Page(
        title=f"A plan for {result.topology.name or 'the network'}",
        subtitle=_describe_problem(result),
        parts=_build_parts(result, network_map),
        headline=_build_headline(result),
        warnings=_list_warnings(result),
        facts=_list_facts(result),
        map=network_map,
        settings={
            "solver": result.solver,
            **result.settings,
            **rules,
            "seed": result.seed,
            "CPU time": f"{result.cpu_seconds:.3g} s",
        },
    )


def _build_parts(result: Grooming, network_map: NetworkMap) -> list[Table | Chart]:
    plan = result.plan
    tables = PlanTables(result)
    parts: list[Table | Chart] = []
    if plan.lightpaths:
        parts.append(build_layer_chart(result, network_map))
    if result.has_service_rules:
        parts.append(build_compliance_table(result))
    if plan.blocked:
        parts.append(tables.build_reason_table("Blocked flows", plan.blocked))
    without_backup = {id: reason for id, reason in plan.unprotected.items() if id not in plan.partial_backups}
    if without_backup:
        parts.append(tables.build_reason_table("Flows without a backup", without_backup))
    if plan.partial_backups:
        parts.append(tables.build_partial_backup_table())
    if plan.lightpaths:
        if result.rules.modes:
            parts.append(tables.build_transceiver_table())
        parts.append(tables.build_site_equipment_table())
        parts += build_line_tables(result)
    label = "Utilisation of the busier fibre" if result.rules.one_way else "Spectrum utilisation"
    parts.append(
        network_map.build_utilisation_chart("network", "Spectrum utilisation", label, tables.link_utilisation)
    )
    if not plan.lightpaths:
        return parts
    parts.append(tables.build_fibre_table())
    if result.signal_quality:
        parts.append(build_signal_quality_table(result))
    if (result.problem.before_retirement or result.problem).existing.lightpaths:
        change_tables = (tables.build_lightpath_table(only_new=True), tables.build_rerouted_flow_table())
        parts += [table for table in change_tables if table.rows]
    parts += build_work_order_tables(result)
    parts.append(tables.build_flow_table())
    if result.compliance and not result.has_service_rules:
        parts.append(build_compliance_table(result))
    parts.append(tables.build_lightpath_table())
    parts += build_spectrum_charts(result, tables.link_utilisation)
    if result.flows.gbps.shape[1] > 1:
        parts.append(build_period_chart(result))
    return parts


def _describe_problem(result: Grooming) -> str:
    topology = result.topology
    flow_count, period_count = result.flows.gbps.shape
    peak_gbps = result.flows.gbps.sum(axis=0).max()
    text = f"{format_count(flow_count, 'flow')} with {peak_gbps:,.6g} Gbps"
    if period_count > 1:
        text += f" in the busiest of {period_count:,} periods"
    text += f", on {format_count(len(topology.nodes), 'site')}"
    text += f" and {format_count(len(topology.links), 'link')}"
    if existing_count := len(result.problem.existing.lightpaths):
        text += f", with {format_count(existing_count, 'existing lightpath')}"
    return f"{text}. Made by {result.solver} ({result.kind}) and verified."


def _build_headline(result: Grooming) -> list[tuple[str, str]]:
    headline = []
    if result.cost is not None:
        label = "Cost to add" if result.problem.existing.lightpaths else "Cost"
        headline.append((label, f"{result.cost:,.10g}"))
    headline.append(("Transceivers to buy", f"{result.new_transceivers:,}"))
    if result.cost is None:
        headline.append(("Wavelength-links", f"{result.wavelength_links:,}"))
    # The bound excludes blocked flows and missing backups, so with either an unexplained gap would mislead.
    if result.bound and result.gap is not None and not result.bound_exclusions:
        label = "Optimality gap" if result.proven_bound == result.bound else "Optimality gap (not verified)"
        headline.append((label, format_gap(result.gap)))
    headline.append(("Blocked flows", f"{len(result.blocked):,}"))
    if not find_srlg_variants(result.topology.links) and result.worst_cut:
        lost_gbps = result.worst_cut[2]
        headline.append(("Lost in the worst cut", f"{lost_gbps:,.6g} Gbps"))
    return headline


def _list_warnings(result: Grooming) -> list[str]:
    warnings = []
    if result.blocked:
        flows = f"{len(result.blocked):,} of {format_count(len(result.flows), 'flow')}"
        dropped = f" The existing plan carried {len(result.dropped):,} of them." if result.dropped else ""
        warnings.append(f"Blocked: {flows}, with {result.blocked_gbps:,.6g} Gbps.{dropped}")
    partial_count = len(result.plan.partial_backups)
    if without_backup_count := len(result.plan.unprotected) - partial_count:
        warnings.append(f"Without a backup: {format_count(without_backup_count, 'protected flow')}.")
    if partial_count:
        flows = format_count(partial_count, "protected flow")
        warnings.append(f"With only a partial backup, which shares a risk with the working route: {flows}.")
    if result.has_service_rules and (unmet_ids := result.noncompliant_services):
        warnings.append(f"With a rule that is not met: {format_count(len(unmet_ids), 'service')}.")
    return warnings


def _list_facts(result: Grooming) -> list[tuple[str, str]]:
    rows = dict(result.rows())
    facts = [(name.capitalize(), rows[name]) for name in _FACT_ROWS if name in rows]
    facts += [(name.capitalize(), text) for name, text in list_transition_rows(result)]
    if result.is_loaded:
        facts.append(("Not verified", "; ".join(list_unverified_values(result))))
    facts.append(("Assumptions", "; ".join(_list_assumptions(result))))
    facts += [("Input notes" if index == 0 else "", note) for index, note in enumerate(result.notes)]
    return facts


def _list_assumptions(result: Grooming) -> list[str]:
    """Return a phrase for the spectrum, the lightpaths, and each rule and preprocessing step in effect."""
    rules = result.rules
    topology = result.topology
    shaping = result.problem.shaping
    direction = "one-way" if rules.one_way else "duplex"
    if rules.modes:
        line_rates = f"in {format_count(len(rules.modes), 'mode')}"
    else:
        line_rates = f"of {topology.wavelength_gbps:g} Gbps"
    phrases = [_describe_spectrum(result), f"{direction} lightpaths {line_rates}"]
    if rules.stretch:
        allowance = f"{ALLOWANCE_KM} km" if topology.has_lengths else f"{ALLOWANCE_HOPS} hops"
        phrases.append(f"routes within {rules.stretch:g} times the shortest path plus {allowance}")
        if result.plan.backup_chains:
            phrases.append(
                f"backups within {BACKUP_STRETCH} times the shortest disjoint path plus {allowance}, "
                "where capacity allows"
            )
    else:
        phrases.append("no detour limit")
    if rules.reach_km:
        phrases.append(f"an optical reach of {rules.reach_km:,.10g} km")
    if layer := get_physical_layer(topology, rules):
        phrases.append(f"signal quality by GNPy at full load, with a system margin of {layer.margin_db:g} dB")
    if rules.max_chain:
        phrases.append(f"at most {format_count(rules.max_chain, 'lightpath')} per flow")
    if rules.dedicated:
        phrases.append("dedicated lightpaths")
    if rules.headroom:
        phrases.append(f"{100 * rules.headroom:g}% headroom on each lightpath")
    if shaping.scale != 1:
        phrases.append(f"demands scaled by {shaping.scale:g}")
    if shaping.both_ways:
        phrases.append("each flow mirrored")
    phrases.append("explicit IP paths, as with segment routing or RSVP-TE")
    return phrases


def _describe_spectrum(result: Grooming) -> str:
    topology = result.topology
    slot_counts = {link.wavelengths or topology.wavelengths or 0 for link in topology.links}
    text = f"{format_count(max(slot_counts), result.rules.slot_noun)} per fibre"
    if len(slot_counts) > 1:
        text = f"{min(slot_counts):,} to {text}"
    if result.rules.grid:
        text += f" on the grid {result.rules.grid}"
    return text
