"""`slicewave export-gnpy`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options
from slicewave.core.errors import InputError
from slicewave.core.text_format import format_names


def export_gnpy(
    directory: Annotated[Path, Argument(metavar="DIR", help="The --out directory of `groom`.")],
    transceiver: Annotated[
        list[str] | None,
        Option(
            metavar="[MODE=]TYPE",
            help="A type in GNPy's equipment library, or one for each mode. The default is its gnpy_type.",
        ),
    ] = None,
    mode: Annotated[
        list[str] | None,
        Option(
            metavar="[MODE=]NAME",
            help="The library's name for a mode, where it differs; `any` lets GNPy choose. Repeatable.",
        ),
    ] = None,
    grid: options.Grid = None,
    equipment: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A GNPy library, or `default`, to design the amplifiers. By default, the plan's.",
        ),
    ] = None,
) -> None:
    """Save a plan's lightpaths as GNPy path requests, to check their signal quality."""
    from slicewave.api import gnpy_export
    from slicewave.cli import terminal

    files = gnpy_export.export_gnpy(
        directory,
        _parse_name_or_mapping(transceiver or []),
        _parse_name_or_mapping(mode or []),
        grid,
        equipment,
    )
    terminal.print_notes(*files.notes, f"Saved in {directory}. To check the plan:")
    arguments = (
        files.network or "TOPOLOGY.json",
        files.requests,
        "--equipment",
        files.equipment or "LIBRARY.json",
    )
    print(terminal.sanitise_text(shlex.join(["gnpy-path-request", *map(str, arguments)])))


def _parse_name_or_mapping(values: list[str]) -> str | dict[str, str]:
    """Return one name for all modes, or a name for each mode if `values` are MODE=NAME pairs."""
    if all("=" in value for value in values):
        return options.parse_key_values(values)
    if len(values) > 1:
        raise InputError(
            f"give one name for all modes, or MODE=NAME for each, and not {format_names(values)}"
        )
    return values[0]
