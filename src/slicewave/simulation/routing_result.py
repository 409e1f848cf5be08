"""The result of a dynamic routing run."""

from dataclasses import dataclass, field

from slicewave.core.text_format import format_count
from slicewave.grooming.rules import Rules
from slicewave.jit import FloatArray
from slicewave.network.events import Record
from slicewave.simulation.blocking_history import format_ratio_with_interval
from slicewave.simulation.pair_blocking import NodePair, PairBlocking
from slicewave.simulation.result import Run, RunMetrics


@dataclass(frozen=True)
class RoutingMetrics(RunMetrics):
    """The metrics of a verified routing run, over the flows after the warm-up.

    Attributes:
        flows: The number of flows.
        blocked: The number of those that were blocked.
        blocking: The blocking probability.
        blocking_interval: Its 95% confidence interval.
        bandwidth_blocking: The blocking probability with each flow weighted by its peak demand.
        bandwidth_blocking_interval: Its 95% confidence interval.
        offered_erlang: The measured offered load: the sum of the lifetimes, divided by the time from the
            first arrival to the last. None if a flow never departs.
        causes: The number of blocked flows by cause.
        dropped: The number of flows that were admitted, and then lost to a failure.
        detours: The number of flows that were admitted on a route beyond the default detour limit.
        unprotected: The number of protected flows that were admitted without a fully disjoint backup.
        switched: How often a failure switched a flow to its backup.
        mean_chain: The mean number of lightpaths per admitted flow.
        utilisation: The fraction of all slots that are occupied, as a mean over `duration`.
        fragmentation: The external fragmentation of a fibre, 1 - (its largest free block) / (its free slots),
            as a mean over the fibres and over `duration`.
        max_pair_blocking: The highest blocking probability of the flows from one node to another.
        duration: The time from the first arrival to the last.
        moved: How often a running flow was moved to admit another. None if `max_moves` is 0.
        unverified: The metrics of a saved run that a replay could not recompute.
    """

    flows: int
    blocked: int
    blocking: float
    blocking_interval: tuple[float, float]
    bandwidth_blocking: float
    bandwidth_blocking_interval: tuple[float, float]
    offered_erlang: float | None
    causes: dict[str, int]
    dropped: int
    detours: int
    unprotected: int
    switched: int
    mean_chain: float | None
    utilisation: float
    fragmentation: float
    max_pair_blocking: float
    duration: float
    moved: int | None = field(default=None, kw_only=True)
    unverified: tuple[str, ...] = field(default=(), kw_only=True)

    def summary(self) -> Record:
        summary = super().summary()
        if self.moved is None:
            del summary["moved"]
        if not self.unverified:
            del summary["unverified"]
        return summary

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics as rows of a label and a formatted value."""
        rows = [("flows", f"{self.flows:,}"), ("blocked", f"{self.blocked:,}")]
        if self.offered_erlang is not None:
            rows.insert(1, ("offered load", f"{self.offered_erlang:,.1f} Erlang, as measured"))
        for name in ("blocking", "bandwidth_blocking"):
            text = format_ratio_with_interval(getattr(self, name), getattr(self, f"{name}_interval"))
            rows.append((name.replace("_", " "), text))
        if self.blocked:
            rows.append(("worst node pair", self._describe_worst_pair()))
        suffix = " (not verified)" if "causes" in self.unverified else ""
        rows += [(f"blocked: {cause}", f"{count:,}{suffix}") for cause, count in self.causes.items()]
        optional_counts = {
            "admitted unprotected": self.unprotected,
            "switched to a backup": self.switched,
            "dropped by failures": self.dropped,
            "on a detour": self.detours,
        }
        rows += [(name, f"{count:,}") for name, count in optional_counts.items() if count]
        if self.moved is not None:
            moves_per_100 = 100 * self.moved / self.flows
            rows.append(("moved to admit others", f"{self.moved:,}, or {moves_per_100:.2f} per 100 flows"))
        rows += self.list_preemption_rows()
        if self.mean_chain is not None:
            rows.append(("lightpaths per flow", f"{self.mean_chain:.2f}"))
        rows.append(("spectrum utilisation", f"{self.utilisation:.1%}"))
        rows.append(("spectrum fragmentation", f"{self.fragmentation:.1%}"))
        if self.unverified:
            rows.append(("not verified", ", ".join(self.unverified)))
        return rows

    def _describe_worst_pair(self) -> str:
        return f"{self.max_pair_blocking:.1%} blocked"


@dataclass(frozen=True)
class RoutingRun(Run, RoutingMetrics):
    """The result of `route`.

    The `link_load` of a link is the utilisation of its busier fibre.

    Attributes:
        rules: The constraints that the run obeyed.
        history: For consecutive windows of arrivals, the sums "flows", "blocked", "gbps" and "blocked_gbps",
            and the mean "time" of arrival.
        blocked_pairs: The number of blocked flows by source and target, in descending order.
        pair_blocking: The flows and their blocking by source and target, the highest probability first.
        rerouted_counts: For each event, the number of flows that were rerouted or switched to a backup.
        notes: What the readers skipped or assumed.
        max_moves: How many running flows could be moved to admit one.
    """

    rules: Rules = field(repr=False)
    history: dict[str, FloatArray] = field(repr=False)
    blocked_pairs: dict[tuple[str, str], int] = field(repr=False)
    pair_blocking: dict[NodePair, PairBlocking] = field(repr=False)
    rerouted_counts: list[int] = field(repr=False)
    notes: tuple[str, ...] = field(default=(), repr=False)
    max_moves: int = 0

    def rows(self) -> list[tuple[str, str]]:
        """Return the warm-up and the metrics as rows of a label and a formatted value."""
        rows = super().rows()
        if self.warmup:
            rows.insert(0, ("warm-up", f"{format_count(self.warmup, 'flow')}, not counted"))
        return rows

    def _describe_worst_pair(self) -> str:
        node_ids, pair = next(iter(self.pair_blocking.items()))
        source, target = map(self.topology.get_node_name, node_ids)
        counts = f"{pair.blocked:,} of {format_count(pair.flows, 'flow')}"
        return f"{source} to {target}, {super()._describe_worst_pair()} ({counts})"

    def summary(self) -> Record:
        """Return the metrics and the configuration, as in summary.json."""
        summary = RoutingMetrics.from_run(self).summary() | self.describe_configuration()
        if self.max_moves:
            summary["max_moves"] = self.max_moves
        return summary | {"rules": self.rules.to_stored()}
