"""Verification of the derived values in a saved plan's files, by recomputing them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.output_directory import SUMMARY_FILE, read_saved_document, read_summary
from slicewave.formats.migrations import plans as migrations
from slicewave.formats.migrations.summaries import list_result_files
from slicewave.formats.results.comparison import SavedTable, compare_document
from slicewave.formats.results.plan import FLOWS_FILE, HEADER_KEYS, PLAN_FILE, RESULT_FILES
from slicewave.formats.results.plan_document import build_plan_document
from slicewave.formats.results.plan_tables import CUTS_FILE, build_table, list_table_files
from slicewave.grooming.analysis.single_failures import Cut, analyse_cuts
from slicewave.grooming.bounds.lower import compute_lower_bound
from slicewave.grooming.bounds.routes import list_unprotected_flows
from slicewave.grooming.result import Grooming

# The quick bound is iterative, so another CPU's rounding can change it slightly. A saved bound that exceeds
# the recomputed one by less than this fraction is reported as unverified, and by more as wrong.
_QUICK_BOUND_VARIATION = 0.02


def audit_plan(result: Grooming, directory: Path, skip_cuts: bool = False) -> tuple[str, ...]:
    """Compare a plan's tables and the derived fields of plan.json with recomputed values.

    Args:
        result: What `read_grooming` returned for `directory`.
        directory: The output directory of `groom`.
        skip_cuts: Whether to leave out cuts.csv, because the caller is about to replace it.

    Returns:
        The names of the result's other files, which were not compared.

    Raises:
        VerificationError: A value is missing or differs. The message names the file and the location in it.
    """
    summary = read_summary(directory)
    unexpected_keys = summary.keys() - result.summary().keys() - set(HEADER_KEYS)
    if unexpected_keys:
        raise VerificationError(
            f'{directory / SUMMARY_FILE}: unexpected key "{min(unexpected_keys):.60}"; remove it'
        )
    document = migrations.migrate_plan_document(read_saved_document(directory / PLAN_FILE))
    document["lightpaths"].sort(key=itemgetter("id"))  # their order in the file has no meaning
    compare_document(directory / PLAN_FILE, document, build_plan_document(result), HEADER_KEYS)
    _check_splits(result, directory / PLAN_FILE)
    for name in migrations.list_saved_tables(summary, list_table_files(result)):
        table = migrations.convert_table(summary, result, name, build_table(result, name))
        SavedTable(directory / name).compare(*table)

    other_files = set(map(str, list_result_files(summary) or ())) - set(RESULT_FILES)
    if skip_cuts:
        other_files.discard(CUTS_FILE)
    elif CUTS_FILE in other_files:
        _check_cuts(result, directory / CUTS_FILE, summary)
        other_files.remove(CUTS_FILE)
    elif (directory / CUTS_FILE).exists():
        other_files.add(CUTS_FILE)
    return tuple(sorted(other_files))


def audit_bound(result: Grooming, directory: Path) -> Grooming:
    """Return `result` with its `recomputed_bound`, which takes as long as the quick bound did in `groom`.

    Args:
        result: What `read_grooming` returned for `directory`.
        directory: The output directory of `groom`.

    Raises:
        VerificationError: The saved bound is too high, and is reproducible: a quick one without a time limit.
    """
    if result.bound is None:
        return result
    recomputed_bound = compute_lower_bound(
        result.problem,
        result.objective,
        frozenset(result.blocked),
        direct=not result.detours,
        seconds=result.time_limit_seconds or math.inf,
        unprotected=list_unprotected_flows(result.plan),
    )
    is_reproducible = result.bound_method == "quick" and not result.time_limit_seconds
    if is_reproducible and result.bound > (recomputed_bound or 0) * (1 + _QUICK_BOUND_VARIATION):
        compare_document(directory / SUMMARY_FILE, {"bound": result.bound}, {"bound": recomputed_bound})
    return replace(result, recomputed_bound=recomputed_bound)


def _check_splits(result: Grooming, path: Path) -> None:
    """Check that the weights of each split flow are in proportion to the peaks of its parts."""
    flow_indices = {flow_id: index for index, flow_id in enumerate(result.flows.ids)}
    for flow_id, parts in result.splits.items():
        location = f'{path}, key "splits.{flow_id}"'
        unknown_parts = parts.keys() - flow_indices.keys()
        if unknown_parts:
            raise VerificationError(f'{location}: part "{min(unknown_parts)}" is not in {FLOWS_FILE}')
        peaks = result.problem.demands.peak[[flow_indices[part] for part in parts]]
        weights = np.array(list(parts.values()), np.float64)
        rounding_units = len(parts) + 1  # each part's demand is rounded to an integer number of units
        if not np.allclose(peaks, weights / weights.sum() * peaks.sum(), rtol=1e-12, atol=rounding_units):
            raise VerificationError(
                f"{location}: the weights are not in proportion to the parts in {FLOWS_FILE}"
            )


def _check_cuts(result: Grooming, path: Path, summary: Mapping[str, Any]) -> None:
    try:
        saved = SavedTable(path)
        has_site_failures = "site" in saved.get_column("kind")
        cuts = analyse_cuts(result.problem, result.plan, sites=has_site_failures)
        saved.compare(*migrations.convert_cuts(summary, saved.header, (Cut._fields, cuts)))
    except VerificationError as error:
        raise VerificationError(f"{error} of `verify` with --cuts or --sites") from None
