"""`slicewave report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    directory: Annotated[Path, Argument(metavar="DIR", help="The --out directory of a run, plan or study.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Write here, not beside the result.")] = None,
) -> None:
    """Draw a saved run, plan or study as report.html, with its figures as SVG and PDF."""
    from slicewave.cli import terminal
    from slicewave.studies import reports

    with terminal.show_progress("Drawing"):
        page = reports.write_report(directory, out)
    print(terminal.sanitise_text(page))
