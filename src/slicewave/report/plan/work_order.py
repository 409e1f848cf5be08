"""The tables of a plan's work order."""

from slicewave.formats.results.work_order import WORK_ORDER_FILE, WorkOrderRow, build_work_order_rows
from slicewave.grooming.result import Grooming
from slicewave.report.tables import Table, truncate_table

_VISIBLE_ROWS = 10
_HEADER = ("Step", "Action", "Subject", "Path", "Effect on traffic")


def build_work_order_tables(result: Grooming) -> list[Table]:
    """Return the steps that interrupt traffic, if any do, and then all steps in order."""
    steps = build_work_order_rows(result)
    tables = []
    for title, selected_steps in (
        ("Steps that interrupt traffic", [step for step in steps if step.interrupts]),
        ("Work order", steps),
    ):
        if selected_steps:
            rows = list(map(_format_step, selected_steps))
            table = Table(
                title,
                _HEADER,
                rows,
                text_columns=len(_HEADER),
                folded_after=_VISIBLE_ROWS,
                prints_all_rows=True,
            )
            tables.append(truncate_table(table.drop_empty_columns(), f"{WORK_ORDER_FILE} has them all."))
    return tables


def _format_step(step: WorkOrderRow) -> tuple[str, ...]:
    if step.site is not None:
        subject = f"{step.quantity:,}\xa0×\xa0{step.part} at {step.site}"
    elif step.lightpath is not None:
        mode_text = f" in {step.mode}" if step.mode else ""
        subject = f"lightpath {step.lightpath}{mode_text} on wavelength {step.wavelength}"
    else:
        subject = f"flow {step.flow}"
    if step.note:
        subject += f" ({step.note})"
    paths = [step.path, step.backup_path and f"backup {step.backup_path}"]
    effects = []
    if step.interrupts:
        until_text = f" until step {step.restored_by_step}" if step.restored_by_step else ""
        effects.append(f"interrupts {step.interrupts}{until_text}")
    if step.unprotects:
        effects.append(f"removes the backup of {step.unprotects}")
    path_text = "; ".join(filter(None, paths)).replace(" > ", " → ")
    return str(step.step), step.action, subject, path_text, "; ".join(effects).replace(" | ", ", ")
