"""What a plan retires, retunes and reroutes, as keys of summary.json and as rows for display."""

from collections.abc import Iterator
from typing import Any

from slicewave.core.text_format import format_count
from slicewave.grooming.evaluated_plan import EvaluatedPlan
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.reroutes import INSUFFICIENT_CAPACITY, find_forced_reroutes

_MAX_SPARES_SHOWN = 4


def summarise_transition(result: EvaluatedPlan) -> dict[str, Any]:
    """Return the keys of summary.json that only some plans have, because they describe a change."""
    transition = result.problem.transition
    summary: dict[str, Any] = {}
    if transition.retires_equipment or transition.max_reroutes is not None:
        summary["transition"] = transition.model_dump(mode="json")
        summary["retired_lightpaths"] = _count_retired_lightpaths(result)
        summary["forced_reroutes"] = _count_forced_reroutes(result)
    if result.retuned or result.freed_spectrum:
        summary["retuned_lightpaths"] = len(result.retuned)
    if result.freed_spectrum:
        summary["freed_spectrum"] = result.freed_spectrum._asdict()
        summary["retune_bound"] = result.retune_bound
    if result.problem.spares:
        summary["reused_transceivers"] = _count_reused_transceivers(result)
        summary["idle_transceivers"] = [
            {"node": node_id, "part": part_name, "count": count}
            for (node_id, part_name), count in sorted(result.idle_spares.items())
        ]
    if result.reroute_costs:
        summary["reroute_costs"] = [outcome._asdict() for outcome in result.reroute_costs]
    if result.work_order is not None:
        summary["work_order"] = {
            "steps": len(result.work_order.steps),
            "interrupted_flows": len(result.work_order.interrupted_flows),
            "unprotected_flows": len(result.work_order.unprotected_flows),
        }
    return summary


def list_transition_rows(result: EvaluatedPlan) -> Iterator[tuple[str, str]]:
    """Yield the rows of a label and a text that describe the change from the existing plan."""
    problem = result.problem
    if problem.before_retirement is not None:
        topology = problem.before_retirement.topology
        names = [f"link {topology.get_link_name(link_id)}" for link_id in problem.transition.retire_link]
        names += [f"mode {name}" for name in problem.transition.retire_mode]
        yield (
            "retired",
            f"{', '.join(names)}, with {format_count(_count_retired_lightpaths(result), 'lightpath')}",
        )
    if result.freed_spectrum:
        yield "freed spectrum", _describe_freed_spectrum(result, result.freed_spectrum)
        yield "retunes", _describe_retunes(result)
    elif result.retuned:
        yield (
            "mode changes",
            f"{format_count(len(result.retuned), 'lightpath')}, on the installed transceivers",
        )
    if problem.spares:
        yield "freed transceivers", _describe_spares(result)
    if reroutes_text := _describe_reroutes(result):
        yield "reroutes", reroutes_text
    yield from _list_comparison_rows(result)
    if result.work_order is not None:
        yield "work order", result.work_order.describe_impact()


def _count_retired_lightpaths(result: EvaluatedPlan) -> int:
    problem = result.problem
    return len((problem.before_retirement or problem).existing.lightpaths) - len(problem.existing.lightpaths)


def _describe_freed_spectrum(result: EvaluatedPlan, freed_spectrum: FreedSpectrum) -> str:
    first_slot, slot_count, path, _ = freed_spectrum
    text = f"slot {first_slot}" if slot_count == 1 else f"slots {first_slot} to {first_slot + slot_count - 1}"
    if result.rules.grid is not None:
        channel = result.rules.grid.get_channel(first_slot, slot_count)
        text += f" ({channel.width_ghz:,g} GHz around {channel.centre_thz:.9g} THz)"
    return f"{text} on {' > '.join(map(result.topology.get_node_name, path)) or 'every link'}"


def _describe_retunes(result: EvaluatedPlan) -> str:
    if not result.retuned:
        return "none, because the slots were already free"
    if result.retune_bound == len(result.retuned):
        bound_text = "which is the minimum"
    else:
        bound_text = f"and at least {result.retune_bound} are necessary"
    text = f"{format_count(len(result.retuned), 'lightpath')}, {bound_text}"
    return f"{text} (not verified)" if result.is_loaded else text


def _count_reused_transceivers(result: EvaluatedPlan) -> int:
    return sum(result.problem.spares.values()) - sum(result.idle_spares.values())


def _count_forced_reroutes(result: EvaluatedPlan) -> int:
    """Count the rerouted flows that no plan can leave on their routes, even with their growth split off."""
    reasons = find_forced_reroutes(result.problem)
    avoidable_reason = INSUFFICIENT_CAPACITY if result.problem.shaping.split else None
    return sum(flow_id in reasons and reasons[flow_id] != avoidable_reason for flow_id in result.rerouted)


def _describe_spares(result: EvaluatedPlan) -> str:
    text = f"{_count_reused_transceivers(result):,} of {sum(result.problem.spares.values()):,} reused"
    idle_names = [
        f"{count:,} {part_name} at {result.topology.get_node_name(node_id)}"
        for (node_id, part_name), count in sorted(result.idle_spares.items())
    ]
    if len(idle_names) > _MAX_SPARES_SHOWN:
        idle_names[_MAX_SPARES_SHOWN:] = [f"and {len(idle_names) - _MAX_SPARES_SHOWN:,} more in summary.json"]
    return f"{text}; idle: {', '.join(idle_names)}" if idle_names else text


def _describe_reroutes(result: EvaluatedPlan) -> str | None:
    transition = result.problem.transition
    is_limited = transition.max_reroutes is not None
    if not (result.rerouted or is_limited):
        return None
    forced_count = _count_forced_reroutes(result) if is_limited or transition.retires_equipment else 0
    chosen_count = len(result.rerouted) - forced_count
    parts = []
    if is_limited or forced_count:
        limit_text = f" (limit {transition.max_reroutes:,})" if is_limited else ""
        parts.append(f"{forced_count:,} forced, {chosen_count:,} by choice{limit_text}")
    else:
        parts.append(f"{chosen_count:,}")
    if (chosen_count or is_limited) and not result.reroute_costs:
        parts.append("--compare-reroutes shows what they save")
    return "; ".join(parts)


def _list_comparison_rows(result: EvaluatedPlan) -> Iterator[tuple[str, str]]:
    """Yield a row for each limit, with the saving of each further reroute over the best lower limit."""
    name = "objective" if "=" in str(result.objective) else str(result.objective)
    min_flow_count = min((outcome.flows for outcome in result.reroute_costs), default=0)
    best = None
    for outcome in result.reroute_costs:
        parts = [f"{name} {outcome.value:,.6g}", f"{outcome.rerouted:,} rerouted"]
        if outcome.flows > min_flow_count:
            parts.append(format_count(outcome.flows - min_flow_count, "further part"))
        if outcome.blocked_gbps:
            parts.append(f"{outcome.blocked_gbps:,.6g} Gbps blocked")
        text = ", ".join(parts)
        if best is None or (outcome.blocked_gbps, outcome.value) < (best.blocked_gbps, best.value):
            if (
                best is not None
                and outcome.blocked_gbps == best.blocked_gbps
                and outcome.rerouted > best.rerouted
            ):
                saving = (best.value - outcome.value) / (outcome.rerouted - best.rerouted)
                text += f"; each further reroute saves {saving:,.3g}"
            best = outcome
        label = "no limit" if outcome.max_reroutes is None else f"--max-reroutes {outcome.max_reroutes}"
        yield label, f"{text} (not verified)" if result.is_loaded else text
