"""The loads under shortest-path routing, as JSON and as rows for display."""

from typing import Any

from slicewave.grooming.analysis.ecmp import EcmpAnalysis

_MAX_ITEMS_SHOWN = 3  # adjacencies and failures, from the worst


def summarise_ecmp(analysis: EcmpAnalysis) -> dict[str, Any]:
    """Return the key "ecmp" of the JSON output of `verify`."""
    cuts = [cut._asdict() | {"fullest": cut.fullest and cut.fullest._asdict()} for cut in analysis.cuts]
    return {
        "metric": analysis.metric,
        "max_utilisation": analysis.max_utilisation,
        "overloaded_adjacencies": analysis.overloaded_adjacencies,
        "adjacencies": [load._asdict() for load in analysis.adjacencies],
        "cuts": cuts,
    }


def list_ecmp_rows(analysis: EcmpAnalysis) -> list[tuple[str, str]]:
    """Return the main loads as rows of a label and a text."""
    overloading_count = sum(cut.overloaded_adjacencies > 0 for cut in analysis.cuts)
    disconnecting_count = sum(cut.disconnected_gbps > 0 for cut in analysis.cuts)
    verdict = "overloads the plan" if analysis.overloaded_adjacencies else "fits the plan"
    rows = [
        ("ECMP", f"shortest-path routing by {analysis.metric} {verdict} when nothing has failed"),
        (
            "ECMP, overloaded adjacencies",
            f"{analysis.overloaded_adjacencies:,} of {len(analysis.adjacencies):,}",
        ),
    ]
    for load in analysis.adjacencies[:_MAX_ITEMS_SHOWN]:
        rows.append(("ECMP, no failure", f"{load.utilisation:.1%}: {load}"))
    failure_text = f"{overloading_count:,} cause an overload, and {disconnecting_count:,} disconnect traffic"
    rows.append(("ECMP, failures", f"of {len(analysis.cuts):,}, {failure_text}"))
    for cut in analysis.cuts[:_MAX_ITEMS_SHOWN]:
        if cut.fullest is not None:
            rows.append((f"ECMP, {cut.name}", f"{cut.max_utilisation:.1%}: {cut.fullest}"))
    return rows
