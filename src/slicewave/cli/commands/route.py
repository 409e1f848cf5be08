"""`slicewave route`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slicewave.cli import options


@options.add_network_options(**options.OPTICAL_CAPACITIES, **options.RULES)
def route(
    network: Annotated[
        str, Argument(metavar="SCENARIO|TOPOLOGY", help="A scenario such as nsfnet, or a topology.")
    ],
    flows: Annotated[Path | None, Argument(help="A trace: flows with an arrival and a lifetime.")] = None,
    solver: options.Solver = "lookahead",
    erlang: Annotated[float | None, Option(metavar="LOAD", help="Generate traffic at this load.")] = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Route N flows.")] = None,
    warmup: options.Warmup = None,
    events: options.Events = None,
    max_moves: Annotated[
        int | None, Option(min=0, metavar="N", help="Move up to N running flows to admit one.")
    ] = None,
    unit: options.Unit = None,
    grid: options.Grid = None,
    settings: options.SolverSettings = None,
    model: options.Model = None,
    seed: options.Seed = 0,
    out: options.OutputDirectory = None,
    force: options.Force = False,
    report: options.Report = False,
    as_json: options.Json = False,
    **network_options: Any,
) -> None:
    """Route dynamic traffic, and measure its blocking probability."""
    from slicewave.api import routing
    from slicewave.cli import terminal

    with terminal.show_progress("Routing", count) as progress:
        run = routing.route(
            network,
            flows,
            solver,
            options.parse_key_values(settings),
            model=model,
            seed=seed,
            count=count,
            warmup=warmup,
            out=out,
            force=force,
            report=report,
            progress=progress,
            erlang=erlang,
            events=events,
            max_moves=max_moves,
            unit=unit,
            grid=grid,
            **network_options,
        )
    terminal.print_notes(*run.notes)
    title = f"{run.solver} on {run.topology.name}, verified"
    terminal.print_result(title, run, as_json, out, report)
