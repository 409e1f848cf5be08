"""The result of `verify` on a saved plan: its validity, and its behaviour under other traffic or failures."""

from dataclasses import dataclass
from typing import Any

from slicewave.core.text_format import format_count
from slicewave.grooming.analysis.ecmp import EcmpAnalysis
from slicewave.grooming.analysis.ecmp_summary import list_ecmp_rows, summarise_ecmp
from slicewave.grooming.analysis.replay import Replay
from slicewave.grooming.analysis.single_failures import Cut
from slicewave.grooming.result import Grooming
from slicewave.grooming.summary_rows import format_latency

_MAX_ITEMS_SHOWN = 5  # overloads and failures, from the worst
# The keys of the summary that record how the solver was run, which a verifier cannot recompute.
_RUN_RECORD_KEYS = ("solver", "kind", "settings", "shaping", "seed", "cpu_seconds", "notes", "bound_method")


@dataclass(frozen=True)
class PlanCheck:
    """A saved plan that passed the verifier, with any analysis that was requested.

    Attributes:
        result: The plan and its metrics.
        replay: The outcome of replaying other traffic, if any was given.
        cuts: The effect of each failure, from the worst, on the replayed traffic if there is any.
        ecmp: The loads under shortest-path routing, of the replayed traffic if there is any.
        unverified_files: The files of the result that were not recomputed.
    """

    result: Grooming
    replay: Replay | None = None
    cuts: list[Cut] | None = None
    ecmp: EcmpAnalysis | None = None
    unverified_files: tuple[str, ...] = ()

    @property
    def overloading_cuts(self) -> list[Cut]:
        """The failures under which the replayed traffic overloads a lightpath, the highest overload first."""
        cuts = [cut for cut in self.cuts or () if cut.overload_gbps]
        return sorted(cuts, key=lambda cut: -cut.fullest_utilisation)

    @property
    def holds(self) -> bool:
        """Whether the replayed traffic fits the plan, including under each failure that was analysed."""
        return (self.replay is None or self.replay.holds) and not self.overloading_cuts

    def summary(self) -> dict[str, Any]:
        """Return the plan's summary with the verdict. Its key "unverified" lists what was not recomputed."""
        result = self.result
        summary = result.summary() | {"valid": True, "holds": self.holds}
        unverified_keys = list(_RUN_RECORD_KEYS)
        if result.unprotected_cost is not None:
            unverified_keys += ["unprotected_cost", "protection_cost"]
        if summary.get("reroute_costs"):
            unverified_keys.append("reroute_costs")
        if result.proven_bound is None and result.bound is not None:
            unverified_keys += ["bound", "gap"]
        elif result.proven_bound != result.bound:
            summary["bound"] = result.proven_bound
            summary["gap"] = result.compute_gap(result.proven_bound)
            summary["saved_bound"] = result.bound
            unverified_keys.append("saved_bound")
        summary["unverified"] = unverified_keys
        summary["unverified_files"] = list(self.unverified_files)
        if self.replay is not None:
            summary["replay"] = vars(self.replay) | {
                "unplanned": list(self.replay.unplanned),
                "blocked": list(self.replay.blocked),
                "late": list(self.replay.late),
                "overloaded_lightpaths": len(self.replay.overloads),
                "overloads": [overload._asdict() for overload in self.replay.overloads],
            }
        if self.cuts is not None:
            summary["cuts"] = [cut._asdict() for cut in self.cuts]
        if self.ecmp is not None:
            summary["ecmp"] = summarise_ecmp(self.ecmp)
        return summary

    def rows(self) -> list[tuple[str, str]]:
        """Return the verdict as rows of a label and a text, for display."""
        ecmp_rows = list_ecmp_rows(self.ecmp) if self.ecmp else []
        if self.replay is None:
            unverified_text = "; ".join([*list_unverified_values(self.result), *self.unverified_files])
            return [
                ("plan", "valid"),
                *self.result.rows(),
                *self._list_cut_rows(),
                *ecmp_rows,
                ("not verified", unverified_text),
            ]
        rows = self._list_replay_rows(self.replay)
        if self.cuts is not None:
            rows += self._list_cut_rows()
            rows.append(("cuts.csv", "not written for replayed traffic; --json lists every failure"))
        elif self.result.plan.backup_chains:
            rows.append(("backups", "not checked on this traffic; add --cuts"))
        return rows + ecmp_rows

    def _list_replay_rows(self, replay: Replay) -> list[tuple[str, str]]:
        if self.holds:
            verdict = "and holds"
        elif replay.holds:
            verdict = "but a failure overloads it"
        else:
            verdict = "but does not hold"
        lost_fraction = replay.lost_gbps / replay.offered_gbps if replay.offered_gbps else 0
        rows = [
            ("plan", f"valid, {verdict} on this traffic"),
            ("replayed", f"{format_count(replay.flows, 'flow')}, {format_count(replay.periods, 'period')}"),
            ("overloaded lightpaths", f"{len(replay.overloads):,} of {len(self.result.lightpaths):,}"),
            ("highest utilisation", f"{replay.peak_utilisation:.1%}"),
            ("lost traffic", f"{replay.lost_gbps:,.4g} Gbps on average ({lost_fraction:.2%})"),
            ("mean latency", format_latency(replay.mean_latency_us)),
        ]
        if replay.into_headroom:
            rows.append(("using their headroom", f"{replay.into_headroom:,} lightpaths"))
        for label, flow_ids in (
            ("flows not in the plan", replay.unplanned),
            ("flows that the plan blocked", replay.blocked),
            ("flows over their latency bound", replay.late),
        ):
            if flow_ids:
                rows.append((label, f'{len(flow_ids):,}, such as "{flow_ids[0]}"'))
        plan = self.result.plan
        for overload in replay.overloads[:_MAX_ITEMS_SHOWN]:
            lightpath = plan.lightpaths[plan.index_by_id[overload.lightpath]]
            period_text = f" at {overload.period}" if replay.periods > 1 else ""
            site_names = tuple(map(self.result.topology.get_node_name, lightpath.path))
            text = f"{overload.peak_gbps:,.5g} Gbps{period_text}: {lightpath._replace(path=site_names)}"
            rows.append((f"lightpath {overload.lightpath}", text))
        return rows

    def _list_cut_rows(self) -> list[tuple[str, str]]:
        cuts = self.cuts
        if not cuts:
            return []
        site_failures = [cut for cut in cuts if cut.terminating_gbps]
        scope = ", not counting traffic that starts or ends at a failed site" if site_failures else ""
        rows = [
            ("failures simulated", f"{len(cuts):,}"),
            ("with traffic loss", f"{sum(cut.lost_gbps > 0 for cut in cuts):,}{scope}"),
            ("with loss after restoration", f"{sum(cut.stranded_gbps > 0 for cut in cuts):,}"),
            ("with disconnected flows", f"{sum(cut.disconnected_gbps > 0 for cut in cuts):,}"),
        ]
        if site_failures:
            worst = max(site_failures, key=lambda cut: cut.terminating_gbps)
            worst_text = f"{worst.name} loses the most, {worst.terminating_gbps:,.6g} Gbps"
            rows.append(("with loss at the failed site", f"{len(site_failures):,}; {worst_text}"))
        if overloading_cuts := self.overloading_cuts:
            worst = overloading_cuts[0]
            worst_text = f"{worst.name} {self._describe_overload(worst)}"
            rows.append(("with an overload", f"{len(overloading_cuts):,}; {worst_text}"))
        return rows + [(cut.name, self._describe_cut(cut)) for cut in cuts[:_MAX_ITEMS_SHOWN]]

    def _describe_cut(self, cut: Cut) -> str:
        if cut.overload_gbps:
            detail = self._describe_overload(cut)
        elif cut.terminating_gbps:
            detail = f"also loses the {cut.terminating_gbps:,.6g} that starts or ends there"
        else:
            detail = f"the highest lightpath utilisation is {cut.fullest_utilisation:.0%}"
        return (
            f"affects {cut.hit_gbps:,.6g} Gbps; loses {cut.lost_gbps:,.6g} after protection switching and "
            f"{cut.stranded_gbps:,.6g} after restoration; {detail}"
        )

    def _describe_overload(self, cut: Cut) -> str:
        assert cut.fullest_lightpath is not None  # an overloaded lightpath is not empty
        index = self.result.plan.index_by_id[cut.fullest_lightpath]
        rate_gbps = self.result.measures.lightpaths[index].gbps
        return f"puts {cut.fullest_gbps:,.6g} Gbps on lightpath {cut.fullest_lightpath} ({rate_gbps:g} Gbps)"


def list_unverified_values(result: Grooming) -> list[str]:
    """Return a description of each value that the loaded plan `result` states but that was not recomputed."""
    descriptions = ["the solver's settings and CPU time"]
    if result.proven_bound is None and result.bound is not None:
        descriptions.append("the lower bound, which `verify` checks when it runs no analysis")
    elif result.proven_bound != result.bound:
        descriptions.append("the saved bound")
    if result.unprotected_cost is not None:
        descriptions.append("the cost without protection")
    if result.rules.equipment:
        descriptions.append("GSNR above the lower bound from the links' figures")
    if result.blocked or result.plan.unprotected:
        descriptions.append("the reasons for blocked or unprotected flows")
    return descriptions
