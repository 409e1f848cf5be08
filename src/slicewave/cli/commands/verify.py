"""`slicewave verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options
from slicewave.core.errors import VerificationError


def verify(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="The --out directory of `place`, `groom` or `route`.")
    ],
    flows: Annotated[list[Path] | None, Argument(help="Other traffic to replay on a grooming plan.")] = None,
    unit: options.Unit = None,
    encoding: options.Encoding = None,
    ignore: options.IgnoreColumn = None,
    columns: options.Column = None,
    cuts: Annotated[
        bool,
        Option(
            "--cuts",
            help="Fail each link and SRLG under a plan or placed slices. Without FLOWS, saves cuts.csv.",
        ),
    ] = False,
    sites: Annotated[bool, Option("--sites", help="The same, and fail each site too.")] = False,
    routing: Annotated[
        str,
        Option(
            metavar="explicit|ecmp",
            help="With ecmp, also load a plan by shortest paths, without a failure and under each cut.",
        ),
    ] = "explicit",
    metric: Annotated[
        str | None,
        Option(metavar="hops|km|FILE", help="The link metric for --routing ecmp. The default is hops."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Check a saved run or plan, replay other traffic on a plan, or analyse single failures."""
    from slicewave.api import verification
    from slicewave.cli import terminal

    verdict = verification.verify(
        directory,
        *flows or (),
        unit=unit,
        encoding=encoding,
        ignore=ignore or (),
        columns=options.parse_columns(columns),
        cuts=cuts,
        sites=sites,
        routing=routing,
        metric=metric,
    )
    terminal.print_result(f"{directory}, replayed" if flows else f"{directory}, verified", verdict, as_json)
    if not verdict.holds:
        raise VerificationError(
            f"the plan does not carry this traffic{' under every failure' if cuts or sites else ''}; "
            "give these files to `groom` as well"
        )
