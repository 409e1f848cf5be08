"""The result of grooming: a verified plan with its metrics and its summaries."""

from dataclasses import dataclass
from typing import Any

from slicewave.core.output_directory import build_format_header
from slicewave.grooming.evaluated_plan import BOUND_TOLERANCE, EvaluatedPlan
from slicewave.grooming.summary_rows import list_leading_rows, list_plan_rows
from slicewave.grooming.transition_summary import summarise_transition

__all__ = ["BOUND_TOLERANCE", "Grooming"]

_ROWS_IN_REPR = 4


@dataclass(frozen=True, eq=False, repr=False)
class Grooming(EvaluatedPlan):
    """The result of `groom`: the attributes and metrics of `EvaluatedPlan`, with two summaries of them."""

    def __repr__(self) -> str:
        metrics = ", ".join(f"{name} {text}" for name, text in list_leading_rows(self)[:_ROWS_IN_REPR])
        return f"<Grooming by {self.solver}: {metrics}>"

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        cut_name, hit_gbps, lost_gbps = self.worst_cut or (None, 0.0, 0.0)
        site_name, site_hit_gbps, site_lost_gbps = self.worst_site_failure or (None, 0.0, 0.0)
        max_stretch = max((route.stretch for route in self.measures.routes.values()), default=None)
        used_slots: set[int] = set()
        for lightpath, measures in zip(self.lightpaths, self.measures.lightpaths, strict=True):
            used_slots.update(range(lightpath.wavelength, lightpath.wavelength + measures.slots))
        return build_format_header("grooming") | {
            "topology": self.topology.name,
            "solver": self.solver,
            "kind": self.kind,
            "settings": dict(self.settings),
            "rules": self.problem.restore_retired().rules.model_dump(mode="json"),
            "shaping": self.problem.shaping.model_dump(mode="json"),
            "seed": self.seed,
            "flows": len(self.flows),
            "periods": self.flows.gbps.shape[1],
            "blocked": len(self.blocked),
            "blocked_gbps": self.blocked_gbps,
            "cost": self.cost,
            "transceivers": 2 * len(self.lightpaths),
            "new_transceivers": self.new_transceivers,
            "lightpaths": len(self.lightpaths),
            "wavelength_links": self.wavelength_links,
            "mean_latency_us": self.mean_latency_us,
            "longest_chain": max(map(len, self.plan.chains.values()), default=0),
            "wavelengths_used": len(used_slots),
            "worst_stretch": None if max_stretch is None else round(max_stretch, 6),
            "detours": len(self.detours),
            "rerouted": len(self.rerouted),
            "dropped": len(self.dropped),
            "protected": len(self.plan.backups),
            "unprotected": len(self.plan.unprotected),
            "partial_backups": len(self.plan.partial_backups),
            "shared_risks": [risk._asdict() | {"flows": count} for risk, count in self.shared_risks.items()],
            "unprotected_cost": self.unprotected_cost,
            "protection_cost": self.protection_cost,
            "worst_cut": {"name": cut_name, "hit_gbps": hit_gbps, "lost_gbps": lost_gbps},
            "worst_site_failure": {"name": site_name, "hit_gbps": site_hit_gbps, "lost_gbps": site_lost_gbps},
            "routing": "explicit",
            **self._summarise_optional_rules(),
            "objective": str(self.objective),
            "value": self.value,
            "bound": self.bound,
            "bound_method": self.bound_method,
            "bound_exclusions": self.bound_exclusions,
            "gap": self.gap,
            "cpu_seconds": self.cpu_seconds,
            "notes": list(dict.fromkeys(self.notes)),
            **summarise_transition(self),
        }

    def _summarise_optional_rules(self) -> dict[str, Any]:
        """Return the keys that a summary has only with service rules, or with `equipment`."""
        summary: dict[str, Any] = {}
        if self.has_service_rules:
            summary["services"] = len({row.service for row in self.compliance})
            summary["noncompliant_services"] = len(self.noncompliant_services)
        if self.rules.equipment is not None:
            summary["min_margin_db"] = min(
                (quality.margin_db for quality in self.signal_quality), default=None
            )
        return summary

    def rows(self) -> list[tuple[str, str]]:
        """Return the main metrics as rows of a label and a text, for display."""
        return list_plan_rows(self)
