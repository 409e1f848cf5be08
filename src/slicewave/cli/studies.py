"""What `study` and `reproduce` share: their options, their progress and what they print."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from slicewave.core.signals import call_on_interrupt

if TYPE_CHECKING:
    from slicewave.studies.result import StudyResult

Workers = Annotated[int | None, Option(min=1, metavar="N", help="Use N cores, not all.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Quick = Annotated[bool, Option("--quick", help="A smoke test: draws every figure, but tests no claim.")]
Force = Annotated[bool, Option("--force", help="Take over a directory that contains another study.")]
OUT_HELP = "The study's directory. Runs that are stored in it are not repeated."

_EXIT_FAILED_RUNS = 1


def run_and_print_study(
    run_study: Callable[..., "StudyResult"], output_directory: Path, as_json: bool, only_claims: bool = False
) -> None:
    """Call `run_study` with a progress bar, and print its tables. Exit with status 1 if any run failed."""
    from slicewave.cli import terminal
    from slicewave.core.output_directory import REPORT_FILE
    from slicewave.core.text_format import format_count
    from slicewave.studies import output, tables

    def print_resume_hint() -> None:
        terminal.print_notes("Interrupted. The finished runs are kept: repeat the command to continue.")

    with (
        call_on_interrupt(print_resume_hint),
        terminal.show_progress("Running, in percent", 100) as set_percent,
    ):
        result = run_study(
            progress=lambda completed, total: set_percent(100 * completed // total), note=terminal.print_notes
        )
    if as_json:
        terminal.print_json(build_result_document(result))
    else:
        printed_tables = (
            [tables.build_claim_table(result)] if only_claims else output.list_printed_tables(result)
        )
        for table in printed_tables:
            terminal.print_table(table.title, table.rows, table.header)
            if result.failures:  # the note says which seeds the table leaves out
                print(terminal.sanitise_text(table.note))
            print()
    if result.is_quick:
        terminal.print_notes(tables.QUICK_WARNING)
    duration = output.format_duration(result.cpu_seconds)
    summary = f"{format_count(len(result.runs), 'run')} in {duration} of CPU time"
    if not result.computed:
        summary += ", all kept from before"
    terminal.print_notes(f"{summary}. The report is {output_directory / REPORT_FILE}")
    if result.failures:
        failed_runs = format_count(len(result.failures), "run")
        terminal.print_notes(f"{failed_runs} failed. Repeating the command tries them again.")
        raise Exit(_EXIT_FAILED_RUNS)


def build_result_document(result: "StudyResult") -> dict[str, object]:
    """Return what `--json` prints: the means, and the finding on each claim in each column."""
    from slicewave.studies.tables import build_mean_rows

    columns = result.study.columns
    claims = []
    for findings in zip(*map(result.evaluate_claims, columns), strict=True):
        claim, _, verdict = findings[0]
        estimates = [finding.ours._asdict() if finding.ours else None for finding in findings]
        other_names = [column.name for column in columns[1:]]
        claims.append(
            {
                "claim": claim.claim,
                "paper": claim.paper,
                "ours": estimates[0],
                "holds": verdict,
                "failed": result.count_claim_failures(claim, columns[0]),
                "beside": dict(zip(other_names, estimates[1:], strict=True)),
            }
        )
    header, rows = build_mean_rows(result)
    return {
        "quick": result.is_quick,
        "runs": len(result.runs),
        "failed": len(result.failures),
        "cpu_seconds": result.cpu_seconds,
        "means": [dict(zip(header, row, strict=True)) for row in rows],
        "claims": claims,
    }
