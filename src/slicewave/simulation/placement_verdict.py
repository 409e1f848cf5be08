"""What `verify` returns for a saved placement run."""

from array import array
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from slicewave.network.events import Record
from slicewave.placement.requests import Request
from slicewave.placement.verification.rejection_checker import RejectionChecker
from slicewave.simulation.placement_result import PlacementMetrics, PlacementRun
from slicewave.simulation.slice_cuts import CUT_SCOPE, SliceCut, list_cut_rows
from slicewave.simulation.slice_metrics import label_rejection


class ConfirmedRejections:
    """The rejections whose proofs and causes `checker` has confirmed."""

    def __init__(self, checker: RejectionChecker) -> None:
        self._checker = checker
        self._numbers_by_label: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))

    def check_rejection(self, number: int, request: Request, decision: Record) -> None:
        """Check the verifier's latest `decision`, which rejects the `request` with this arrival `number`."""
        if self._checker.is_confirmed(request, decision):
            self._numbers_by_label[label_rejection(decision)].append(number)

    def count_by_label(self, run: PlacementRun) -> dict[str, int]:
        """Return how many of each entry of `run.rejections` are confirmed."""
        is_counted = run.history["accepted"] == 0
        is_counted[: run.warmup] = False
        return {
            label: int(is_counted[np.array(self._numbers_by_label[label], np.int64)].sum())
            for label in run.rejections
        }


@dataclass(frozen=True)
class PlacementVerdict(PlacementMetrics):
    """The recomputed metrics of a run that passed verification.

    Attributes:
        notes: Remarks on the format in which the run was saved.
        verified_rejections: For each key of `rejections`, how many have a confirmed proof and cause. The
            others are counted as the solver stated them.
        cuts: The effect of each single failure, from the worst, if that analysis was requested.
    """

    notes: tuple[str, ...]
    verified_rejections: dict[str, int]
    cuts: list[SliceCut] | None

    def summary(self) -> Record:
        summary = PlacementMetrics.from_run(self).summary() | {
            "transport": self.transport,
            "notes": list(self.notes),
            "verified_rejections": self.verified_rejections,
            "unverified": [] if self.verified_rejections == self.rejections else ["rejections"],
        }
        if self.cuts is not None:
            summary["cuts_scope"] = CUT_SCOPE
            summary["cuts"] = [cut._asdict() for cut in self.cuts]
        return summary

    def rows(self) -> list[tuple[str, str]]:
        rows = super().rows()
        if self.cuts is not None:
            rows += list_cut_rows(self.cuts)
        rows += [("note", note) for note in self.notes]
        unverified = ["CPU time"]
        if self.verified_rejections != self.rejections:
            unverified.append("the causes of the rejections that are not marked as verified")
        if self.dropped:
            unverified.append("the causes of drops")
        return [*rows, ("not verified", "; ".join(unverified))]

    def _list_rejection_rows(self) -> list[tuple[str, str]]:
        rows = []
        for label, count in self.rejections.items():
            verified_count = self.verified_rejections[label]
            if verified_count == count:
                status = "verified"
            else:
                status = f"{verified_count:,} verified" if verified_count else "not verified"
            rows.append((f"rejected: {label}", f"{count:,} ({status})"))
        return rows
