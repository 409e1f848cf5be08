"""`slicewave study`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options, studies


def study(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The scenarios, solvers and seeds.")],
    out: Annotated[Path, Option(metavar="DIR", help=studies.OUT_HELP)],
    workers: studies.Workers = None,
    scheduler: studies.Scheduler = None,
    quick: studies.Quick = False,
    force: studies.Force = False,
    as_json: options.Json = False,
) -> None:
    """Compare solvers over scenarios and seeds, with intervals, tables and a report."""
    from slicewave.studies import runner

    run_study = partial(
        runner.study, file, out, workers=workers, scheduler=scheduler, quick=quick, force=force
    )
    studies.run_and_print_study(run_study, out, as_json)
