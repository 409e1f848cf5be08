"""The options that choose how the virtual links of slices are carried."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

Transport = Annotated[
    Literal["links", "lightpaths"] | None,
    Option(
        metavar="links|lightpaths",
        help="What carries the virtual links; lightpaths if there are wavelengths and no link bandwidth.",
    ),
]
FlowSolver = Annotated[
    str | None,
    Option(metavar="NAME", help="An online solver that routes on lightpaths once the hosts are chosen."),
]
FlowModel = Annotated[Path | None, Option(metavar="PATH", help="The flow solver's model, from `train`.")]
