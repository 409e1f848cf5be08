"""`slicewave export-tapi`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options


def export_tapi(
    directory: Annotated[Path, Argument(metavar="DIR", help="The --out directory of `groom`.")],
    context: Annotated[
        Path, Option(metavar="FILE", help="The T-API context of the controller that sets up the services.")
    ],
    grid: options.Grid = None,
) -> None:
    """Save a plan's lightpaths as T-API connectivity services, for an SDN controller."""
    from slicewave.api import tapi_export
    from slicewave.cli import terminal

    path = tapi_export.export_tapi(directory, context, grid)
    terminal.print_notes(f"Saved in {path}.")
