"""`slicewave groom`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slicewave.cli import options
from slicewave.core.text_format import format_count

_MAX_LISTED_PERIODS = 4


@options.add_network_options(**options.OPTICAL_CAPACITIES, **options.RULES)
def groom(
    network: Annotated[
        str, Argument(metavar="SCENARIO|TOPOLOGY", help="A scenario such as admire9, or a topology.")
    ],
    flows: Annotated[
        list[Path] | None,
        Argument(metavar="[FLOWS]...", help="Traffic files or directories; the plan carries each of them."),
    ] = None,
    solver: options.Solver = "planner",
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="cost (the default with --modes), wavelength-links (without), lightpaths, latency, or a "
            "mix such as cost=1,latency=0.1.",
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Plan for this much CPU time on each core, not for a fixed effort."),
    ] = None,
    existing: Annotated[
        Path | None,
        Option(
            "--from", metavar="DIR|FILE", help="A saved plan, or a table of existing lightpaths, to build on."
        ),
    ] = None,
    retire_link: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help='Remove a link, named by its id or as "A - B", with its lightpaths. Repeatable.',
        ),
    ] = None,
    retire_mode: Annotated[
        list[str] | None, Option(metavar="NAME", help="Remove a transceiver mode from service. Repeatable.")
    ] = None,
    max_reroutes: Annotated[
        int | None, Option(metavar="N", help="With --from, move at most N flows in service by choice.")
    ] = None,
    compare_reroutes: Annotated[
        bool, Option("--compare-reroutes", help="With --from, also show the cost under other --max-reroutes.")
    ] = False,
    protect: Annotated[
        bool | None,
        Option("--protect/--no-protect", help="Give every flow a backup against any single failure."),
    ] = None,
    scale: Annotated[float | None, Option(metavar="X", help="Multiply every demand.")] = None,
    both_ways: Annotated[
        bool | None, Option("--both-ways/--no-both-ways", help="Add the reverse of each flow.")
    ] = None,
    split: Annotated[
        bool | None, Option("--split/--no-split", help="Split large flows where necessary or cheaper.")
    ] = None,
    grid: options.Grid = None,
    bound: Annotated[
        str, Option(metavar="quick|tight|none", help="The lower bound to prove; tight can take a minute.")
    ] = "quick",
    unit: options.Unit = None,
    settings: options.SolverSettings = None,
    model: options.Model = None,
    seed: options.Seed = 0,
    out: options.OutputDirectory = None,
    force: options.Force = False,
    report: options.Report = False,
    as_json: options.Json = False,
    **network_options: Any,
) -> None:
    """Groom traffic onto wavelengths: choose lightpaths, and a route for each flow."""
    from slicewave.api import grooming
    from slicewave.cli import terminal

    with terminal.show_progress("Grooming", 100) as set_percent:
        result = grooming.groom(
            network,
            flows or None,
            solver,
            options.parse_key_values(settings),
            objective=objective,
            time_limit=time_limit,
            model=model,
            existing=existing,
            retire_link=retire_link or None,
            retire_mode=retire_mode or None,
            max_reroutes=max_reroutes,
            compare_reroutes=compare_reroutes,
            protect=protect,
            scale=scale,
            both_ways=both_ways,
            split=split,
            grid=grid,
            bound=bound,
            unit=unit,
            seed=seed,
            out=out,
            force=force,
            report=report,
            progress=lambda fraction: set_percent(int(100 * fraction)),
            **network_options,
        )
    terminal.print_notes(
        *dict.fromkeys(result.notes), _describe_periods(result.flows.periods, result.flows.gbps.shape[1])
    )
    title = f"{result.solver} ({result.kind}) on {result.topology.name}"
    terminal.print_result(title, result, as_json, out, report)


def _describe_periods(names: tuple[str, ...], period_count: int) -> str:
    description = f"read {format_count(period_count, 'period')} of traffic"
    if not names:
        return description
    quoted_names = [f'"{name}"' for name in names]
    if period_count > _MAX_LISTED_PERIODS:
        return f"{description}: {quoted_names[0]} to {quoted_names[-1]}"
    return f"{description}: {', '.join(quoted_names)}"
