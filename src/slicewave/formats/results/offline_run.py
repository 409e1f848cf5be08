"""What the output directory of `place --offline` has besides that of any run, and any run's saved bounds."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, StrictInt

from slicewave.core.errors import VerificationError
from slicewave.core.output_directory import SUMMARY_FILE, reserve_subresult
from slicewave.formats.networks.node_link import write_topology
from slicewave.formats.results.placement_run import PlacementWriter
from slicewave.formats.results.plan import RESULT_FILES, write_grooming
from slicewave.formats.results.schema import RESTORE_REMEDY, SavedSchema
from slicewave.formats.tables.csv_files import write_csv
from slicewave.network.events import Record
from slicewave.simulation.offline_result import OfflineRun
from slicewave.simulation.placement_result import PlacementRun
from slicewave.simulation.snapshot_evaluation import evaluate_snapshot
from slicewave.state.offline.capacities import Upgrade
from slicewave.state.revenue_bound import BOUND_TOLERANCE

UPGRADES_FILE = "upgrades.csv"
UPGRADED_SUBSTRATE_FILE = "upgraded-substrate.json"
PLAN_DIRECTORY = "plan"

_UPGRADE_COLUMNS = ("element", "id", "name", "resource", "capacity", "increase", "required")


class OfflineWriter(PlacementWriter):
    """Saves an offline run. Create one with `OfflineWriter.open`."""

    files = (*PlacementWriter.files, UPGRADES_FILE, UPGRADED_SUBSTRATE_FILE)

    def write_run(self, run: PlacementRun) -> None:
        """Write all the other files of `run`, with its upgrades and its optical plan if it has them."""
        if isinstance(run, OfflineRun) and run.upgrades:
            rows = (
                (
                    upgrade.element,
                    upgrade.id,
                    run.topology.get_element_name(upgrade.element, upgrade.id),
                    upgrade.resource,
                    upgrade.capacity,
                    upgrade.increase,
                    upgrade.required,
                )
                for upgrade in run.upgrades
            )
            write_csv(self._directory / UPGRADES_FILE, _UPGRADE_COLUMNS, rows)
            write_topology(run.upgraded_topology, self._directory / UPGRADED_SUBSTRATE_FILE)
        if run.optical_snapshot is not None and run.optical_problem is not None:
            plan = evaluate_snapshot(run, run.optical_snapshot, run.optical_problem)
            write_grooming(replace(plan, kind="offline"), self._directory / PLAN_DIRECTORY)
        super().write_run(run)


def reserve_plan_directory(output_directory: Path) -> None:
    """Raise InputError unless the optical plan of a run in `output_directory` can be saved."""
    reserve_subresult(output_directory / PLAN_DIRECTORY, RESULT_FILES)


class _SavedUpgrade(SavedSchema):
    element: Literal["node", "link"]
    id: str
    resource: str
    capacity: float
    required: float


class _BoundKeys(SavedSchema):
    """The keys of an online run's summary.json that a replay does not recompute."""

    bound: float | None = Field(None, allow_inf_nan=False)
    revenue_share_bound: float | None = Field(None, allow_inf_nan=False)


class _OfflineKeys(SavedSchema):
    """The same for an offline run."""

    bound: float = Field(allow_inf_nan=False)
    upgrades: list[_SavedUpgrade]
    unplaceable: tuple[StrictInt | str, ...]
    upgrades_confirmed: bool


def build_saved_run(directory: Path, summary: Record, fields: dict[str, Any]) -> PlacementRun:
    """Return the run of a replay, which is an `OfflineRun` if `summary` says so.

    Args:
        directory: The output directory of `place`.
        summary: The content of its summary.json.
        fields: The fields of a `PlacementRun`, from the replay.

    Raises:
        VerificationError: A bound or a key of an offline run is malformed, or contradicts the replay.
    """
    summary_path = directory / SUMMARY_FILE
    if not summary.get("offline"):
        bounds = dict(_BoundKeys.parse_document(summary, summary_path, VerificationError))
        online_run = PlacementRun(**fields, **bounds)
        _check_bounds(online_run, summary_path)
        return online_run
    saved = dict(_OfflineKeys.parse_document(summary, summary_path, VerificationError))
    upgrades = tuple(Upgrade(**dict(upgrade)) for upgrade in saved.pop("upgrades"))
    run = OfflineRun(**fields, **saved, upgrades=upgrades)
    _check_bounds(run, summary_path)
    for upgrade in upgrades:
        known_ids = run.topology.node_index if upgrade.element == "node" else run.topology.link_index
        if upgrade.id not in known_ids:
            raise VerificationError(
                f'{summary_path}, key "upgrades": there is no {upgrade.element} "{upgrade.id}"; '
                f"{RESTORE_REMEDY}"
            )
    if late_row := next((row for row in run.table if row["arrival"]), None):
        raise VerificationError(
            f'{directory}: request "{late_row["id"]}" arrives at {late_row["arrival"]}, but every slice of '
            f"an offline run starts at 0; {RESTORE_REMEDY}"
        )
    return run


def _check_bounds(run: PlacementRun, summary_path: Path) -> None:
    for key, metric in (("bound", "revenue"), ("revenue_share_bound", "revenue_share")):
        bound = getattr(run, key)
        value = getattr(run, metric)
        if bound is not None and (value is None or value > bound * (1 + BOUND_TOLERANCE)):
            raise VerificationError(f'{summary_path}, key "{key}": {bound} is below the {metric} of {value}')
