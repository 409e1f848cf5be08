"""The slices that each single failure would lose, at any time during a placement run."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.analysis.single_failures import Failure, list_failures
from slicewave.network.topology import Topology
from slicewave.simulation.slice_risks import RiskFinder, RiskKey
from slicewave.simulation.slice_timeline import PlacementInterval

CUT_COLUMNS = ("cut", "kind", "name", "id", "start", "end", "lost", "effect")
CUT_SCOPE = "every instant of the run, each slice as it is placed at that time; before any restoration"

# What a failure does to a slice. Only with the first does the slice keep running.
_SWITCHES = "switches to backup"
_NO_BACKUP = "no backup survives"
_UNRESERVED_BACKUP = "backup has no capacity reserved for this failure"
_HOST_FAILS = "host fails"


class _Exposure(NamedTuple):
    """The time during which a failure would have one effect on one placement."""

    number: int  # of arrivals before its request
    start: float
    end: float  # infinite if the slice never departs
    id: str | int
    effect: str


class SliceCut(NamedTuple):
    """The effect that one failure would have. Slices are listed by request id, in order of arrival.

    Attributes:
        cut: The link id, SRLG name or node id.
        kind: "link", "group" or "site".
        name: A description for display.
        hit_slices: The slices with a working path or a host that it would interrupt, at some time.
        lost_slices: Those of them that would be down after protection switching.
        worst_time: The first time at which it would lose the most slices at once; None if it loses none.
        lost_at_worst_time: The slices that it would lose at that time.
    """

    cut: str
    kind: str
    name: str
    hit_slices: list[str | int]
    lost_slices: list[str | int]
    worst_time: float | None
    lost_at_worst_time: list[str | int]


class CutAnalysis:
    """Collects, for each link, SRLG and site, the placements that its failure would interrupt.

    Args:
        topology: The network.
        has_sites: Whether to fail each site too.
        backups_cover_sites: Whether a backup that survives a site's failure is certain to have capacity.
    """

    def __init__(self, topology: Topology, has_sites: bool, backups_cover_sites: bool) -> None:
        self._topology = topology
        self._has_sites = has_sites
        self._backups_cover_sites = backups_cover_sites
        self._risk_finder = RiskFinder(topology, has_sites)
        self._exposures: defaultdict[RiskKey, list[_Exposure]] = defaultdict(list)

    def add_intervals(self, intervals: Sequence[PlacementInterval]) -> None:
        """Add the placements of one request. One that ends when it starts carries no traffic."""
        for interval in intervals:
            end = math.inf if interval.end is None else interval.end
            if end <= interval.start:
                continue
            effects = self._find_effects(interval)
            exposures = {
                effect: _Exposure(interval.number, interval.start, end, interval.request.id, effect)
                for effect in set(effects.values())
            }
            for risk, effect in effects.items():
                self._exposures[risk].append(exposures[effect])

    def list_cuts(self) -> list[SliceCut]:
        """Return every failure, in descending order of the slices lost at once, lost in all, and hit."""
        cuts = [_summarise_cut(failure, exposures) for failure, exposures in self._iterate_failures()]
        return sorted(
            cuts, key=lambda cut: (-len(cut.lost_at_worst_time), -len(cut.lost_slices), -len(cut.hit_slices))
        )

    def iterate_rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield the rows of cuts.csv: one for each failure and each placement that it would interrupt."""
        for failure, exposures in self._iterate_failures():
            for _, start, end, id, effect in exposures:
                is_lost = "no" if effect == _SWITCHES else "yes"
                end_cell = end if end < math.inf else None
                yield failure.cut, failure.kind, failure.name, id, start, end_cell, is_lost, effect

    def _iterate_failures(self) -> Iterator[tuple[Failure, list[_Exposure]]]:
        for failure in list_failures(self._topology, self._has_sites):
            exposures = self._exposures.get((failure.kind, failure.cut), [])
            yield failure, sorted(exposures, key=lambda exposure: (exposure.number, exposure.start))

    def _find_effects(self, interval: PlacementInterval) -> dict[RiskKey, str]:
        """Return the worst effect of each failure that interrupts a placement."""
        paths = interval.decision["paths"]
        effects = {}
        for kind, id in self._risk_finder.collect_working_risks(paths):
            is_reserved = kind != "site" or self._backups_cover_sites
            effects[kind, id] = _SWITCHES if is_reserved else _UNRESERVED_BACKUP
        effects |= dict.fromkeys(self._risk_finder.collect_shared_risks(paths), _NO_BACKUP)
        if self._has_sites:
            effects |= {("site", host): _HOST_FAILS for host in interval.decision["hosts"].values()}
        return effects


def list_cut_rows(cuts: Sequence[SliceCut]) -> list[tuple[str, str]]:
    """Return rows of a label and a text: the scope of the analysis, and each of `cuts` that loses a slice."""
    losing_cuts = [cut for cut in cuts if cut.lost_slices]
    rows = [
        ("failures analysed", f"{len(cuts):,}, one at a time, at {CUT_SCOPE}"),
        ("that interrupt a slice", f"{sum(bool(cut.hit_slices) for cut in cuts):,}"),
        ("that lose a slice", f"{len(losing_cuts):,}; cuts.csv and --json list every slice"),
    ]
    for cut in losing_cuts:
        ids = [str(id) for id in cut.lost_slices]
        text = f"loses {format_count(len(ids), 'slice')}"
        if len(cut.lost_at_worst_time) < len(ids):
            text += f" over the run, at most {len(cut.lost_at_worst_time):,} at once"
            text += f" (time {cut.worst_time:,.10g})"
        rows.append((cut.name, f"{text}: {format_names(ids)}"))
    return rows


def _summarise_cut(failure: Failure, exposures: list[_Exposure]) -> SliceCut:
    losses = [exposure for exposure in exposures if exposure.effect != _SWITCHES]
    worst_time = _find_worst_time(losses)
    worst_losses = (
        [] if worst_time is None else [loss for loss in losses if loss.start <= worst_time < loss.end]
    )
    return SliceCut(
        failure.cut,
        failure.kind,
        failure.name,
        hit_slices=list(dict.fromkeys(exposure.id for exposure in exposures)),
        lost_slices=list(dict.fromkeys(loss.id for loss in losses)),
        worst_time=worst_time,
        lost_at_worst_time=[loss.id for loss in worst_losses],
    )


def _find_worst_time(losses: list[_Exposure]) -> float | None:
    """Return the first time at which the most of `losses` overlap, or None if there are none."""
    # At equal times, an end (-1) is sorted before a start.
    changes = sorted([(loss.start, 1) for loss in losses] + [(loss.end, -1) for loss in losses])
    worst_time = None
    max_count = 0
    count = 0
    for time, change in changes:
        count += change
        if count > max_count:
            max_count = count
            worst_time = time
    return worst_time
