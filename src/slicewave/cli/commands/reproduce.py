"""`slicewave reproduce`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slicewave.cli import options, studies
from slicewave.core.errors import InputError


def reproduce(
    paper: Annotated[str, Argument(metavar="dqmc|admire", help="The paper.")],
    out: Annotated[Path | None, Option(metavar="DIR", help=studies.OUT_HELP)] = None,
    quick: studies.Quick = False,
    show: Annotated[bool, Option("--show", help="Print the study file, to copy, and run nothing.")] = False,
    seeds: Annotated[int | None, Option(min=1, metavar="N", help="Run N seeds.")] = None,
    flows: Annotated[Path | None, Option(metavar="FILE", help="Traffic for admire's nine nodes.")] = None,
    geant_flows: Annotated[Path | None, Option(metavar="FILE", help="Traffic for admire's GEANT.")] = None,
    unit: options.Unit = None,
    workers: studies.Workers = None,
    scheduler: studies.Scheduler = None,
    force: studies.Force = False,
    as_json: options.Json = False,
) -> None:
    """Repeat the experiments of the DQMC or the ADMIRE+ paper, and test its claims."""
    from slicewave.studies import reproductions

    source = reproductions.get_study_file(paper)
    if show:
        print(source.read_text(encoding="utf-8"), end="")
        return
    if out is None:
        raise InputError("give --out DIR, a directory for the results")
    run_study = partial(
        reproductions.reproduce,
        paper,
        out,
        flows=flows,
        geant_flows=geant_flows,
        unit=unit,
        seeds=seeds,
        workers=workers,
        scheduler=scheduler,
        quick=quick,
        force=force,
    )
    studies.run_and_print_study(run_study, out, as_json, only_claims=True)
