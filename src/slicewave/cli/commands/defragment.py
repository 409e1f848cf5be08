"""`slicewave defragment`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options


def defragment(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The --out directory of `groom`, or a ZIP file of it.")
    ],
    slots: Annotated[int | None, Option(metavar="N", help="The number of adjacent slots to free.")] = None,
    for_mode: Annotated[
        str | None, Option(metavar="NAME", help="Free the slots of this mode, on a path that it can span.")
    ] = None,
    between: Annotated[
        tuple[str, str] | None,
        Option(metavar="SITE SITE", help="Free them on one of the shortest paths, and not on every link."),
    ] = None,
    path: Annotated[str | None, Option(metavar='"A > B > C"', help="Free them on this path.")] = None,
    effort: Annotated[float, Option(metavar="X", help="Multiply the search's budget.")] = 1,
    out: options.OutputDirectory = None,
    force: options.Force = False,
    report: options.Report = False,
    as_json: options.Json = False,
) -> None:
    """Free a range of slots in a saved plan with the fewest retunes, and write their work order."""
    from slicewave.api import defragmentation
    from slicewave.cli import terminal

    with terminal.show_progress("Defragmenting"):
        result = defragmentation.defragment(
            directory,
            slots,
            for_mode=for_mode,
            between=between,
            path=path,
            effort=effort,
            out=out,
            force=force,
            report=report,
        )
    terminal.print_result(f"{directory}, defragmented", result, as_json, out, report)
