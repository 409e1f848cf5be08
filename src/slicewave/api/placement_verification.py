"""Reading a saved placement run by replaying it, and comparing its files with the recomputed results."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from slicewave.core.errors import VerificationError
from slicewave.core.output_directory import SUMMARY_FILE, read_summary
from slicewave.formats.dispatch import read_topology
from slicewave.formats.migrations import placement_runs as migrations
from slicewave.formats.migrations.summaries import list_result_files
from slicewave.formats.requests import read_requests
from slicewave.formats.results.comparison import SavedTable, compare_document
from slicewave.formats.results.offline_run import build_saved_run
from slicewave.formats.results.placement_run import (
    CUTS_FILE,
    OUTCOMES_FILE,
    REQUESTS_FILE,
    SIGNOFF_FILE,
    SUBSTRATE_FILE,
    read_optical_problem,
    write_slice_cuts,
)
from slicewave.formats.results.runs import DECISIONS_FILE, EVENTS_FILE, read_records
from slicewave.placement.verification.rejection_checker import RejectionChecker
from slicewave.simulation.placement_result import PlacementMetrics, PlacementRun
from slicewave.simulation.placement_verdict import ConfirmedRejections, PlacementVerdict
from slicewave.simulation.result import read_run_metadata
from slicewave.simulation.signoff_table import SIGNOFF_COLUMNS
from slicewave.simulation.slice_audit import protects_sites
from slicewave.simulation.slice_cuts import CUT_COLUMNS, CutAnalysis

# The keys of a summary that do not describe the run.
_FILE_KEYS = ("job", "format_version", "version", "files", "subresults")
_BOUND_NOTE = "the revenue is within the saved bound; the bound itself is not recomputed"
_OFFLINE_NOTE = "the revenue is within the saved bound; the bound itself and the upgrades are not recomputed"


def verify_run(directory: Path, cuts: bool = False, sites: bool = False) -> PlacementVerdict:
    """Replay a saved run, and check its summary and its tables against the replay.

    Args:
        directory: The output directory of `place`.
        cuts: Whether to list the slices that the failure of each link and SRLG would lose, and to save them
            as cuts.csv. Sites are included if the run protects against nodes.
        sites: The same as `cuts`, with the failure of each site too.

    Raises:
        VerificationError: A decision is invalid, or a saved value differs from the recomputed one.
    """
    summary = read_summary(directory)
    writes_cuts = cuts or sites
    saved_cuts = None
    if not writes_cuts and CUTS_FILE in (list_result_files(summary) or ()):
        saved_cuts = SavedTable(directory / CUTS_FILE)
        sites = "site" in saved_cuts.iterate_column("kind")

    replay = _Replay(directory, summary, keep_decisions=False)
    analysis = replay.add_cut_analysis(sites) if writes_cuts or saved_cuts else None
    confirmed_rejections = replay.add_rejection_check()
    run = replay.run()

    outcomes = migrations.convert_outcomes(summary, run.table)
    if outcomes is not None:  # the first release saved no outcomes.csv
        SavedTable(directory / OUTCOMES_FILE).compare(*outcomes)
    if migrations.has_signoff_table(summary):
        SavedTable(directory / SIGNOFF_FILE).compare(SIGNOFF_COLUMNS, (row.values() for row in run.signoff))
    if analysis and saved_cuts:
        saved_cuts.compare(CUT_COLUMNS, analysis.iterate_rows())
    elif analysis:
        write_slice_cuts(analysis, directory)
    notes = run.notes
    if run.bound is not None:
        notes += (_OFFLINE_NOTE if summary.get("offline") else _BOUND_NOTE,)
    return PlacementVerdict(
        **vars(PlacementMetrics.from_run(run)),
        notes=notes,
        verified_rejections=confirmed_rejections.count_by_label(run),
        cuts=analysis.list_cuts() if analysis and writes_cuts else None,
    )


def read_run(directory: Path) -> PlacementRun:
    """Replay the run in `directory`, and check its summary. Its tables are not read."""
    return _Replay(directory, read_summary(directory), keep_decisions=True).run()


class _Replay:
    """Passes the saved decisions and events of a run to a new audit."""

    def __init__(self, directory: Path, summary: dict[str, Any], keep_decisions: bool) -> None:
        self._directory = directory
        self._summary = summary
        self._topology = migrations.migrate_topology(read_topology(directory / SUBSTRATE_FILE), summary)
        self._optical_problem = read_optical_problem(directory, summary, self._topology)
        self._confirmed_rejections: ConfirmedRejections | None = None
        self._audit = migrations.select_audit_class(summary)(
            self._topology,
            warmup=_get_count(directory, summary, "warmup"),
            max_moves=_get_count(directory, summary, "max_moves"),
            keep_decisions=keep_decisions,
            keep_table=True,
            optical_problem=self._optical_problem,
        )

    def add_cut_analysis(self, sites: bool) -> CutAnalysis:
        """Return an analysis that `run` fills in. `sites` adds the failure of each site."""
        is_site_protected = protects_sites(self._optical_problem)
        has_dedicated_backups = self._optical_problem is None
        analysis = CutAnalysis(
            self._topology,
            has_sites=sites or is_site_protected,
            backups_cover_sites=is_site_protected or has_dedicated_backups,
        )
        self._audit.timeline.consumers.append(analysis.add_intervals)
        return analysis

    def add_rejection_check(self) -> ConfirmedRejections:
        """Return a record of confirmed rejections that `run` fills in."""
        has_link_bandwidth = self._optical_problem is None
        checker = RejectionChecker(self._topology, self._audit.verifier, has_link_bandwidth)
        self._confirmed_rejections = ConfirmedRejections(checker)
        return self._confirmed_rejections

    def run(self) -> PlacementRun:
        """Verify every decision and event, and compare the saved summary with the result."""
        summary = self._summary
        self._replay_decisions()
        metadata = read_run_metadata(summary)
        if self._optical_problem is not None:
            metadata["flow_solver"] = summary.get("flow_solver")
        run = build_saved_run(self._directory, summary, self._audit.compute_results() | metadata)
        recomputed = run.summary()
        saved = migrations.migrate_summary(summary, recomputed)
        compare_document(self._directory / SUMMARY_FILE, saved, recomputed, [*_FILE_KEYS, *metadata])
        return run

    def _replay_decisions(self) -> None:
        directory = self._directory
        audit = self._audit
        has_events = self._summary.get("events") or EVENTS_FILE in (list_result_files(self._summary) or ())
        events = list(read_records(directory / EVENTS_FILE)) if has_events else []
        events.reverse()  # the next event is last, for `pop`
        lines = zip_longest(
            read_requests(directory / REQUESTS_FILE), read_records(directory / DECISIONS_FILE)
        )
        for number, (request, decision) in enumerate(lines):
            if request is None or decision is None:
                raise VerificationError(f"{DECISIONS_FILE} does not have one line for each request")
            while events and audit.is_due(events[-1], request):
                audit.add_event(events.pop())
            audit.add_decision(request, decision)
            if self._confirmed_rejections and not decision["accepted"]:
                self._confirmed_rejections.check_rejection(number, request, decision)
        for event in reversed(events):
            audit.add_event(event)


def _get_count(directory: Path, summary: Mapping[str, Any], key: str) -> int:
    """Return a setting that the replay needs. If it is missing, the comparison of the summary reports it."""
    count = summary.get(key, 0)
    if type(count) is not int or count < 0:
        raise VerificationError(
            f'{directory / SUMMARY_FILE}, key "{key}": expected an integer of at least 0, got {count!r:.60}; '
            "restore the file, or repeat the run"
        )
    return count
