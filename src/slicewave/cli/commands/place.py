"""`slicewave place`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slicewave.cli import options
from slicewave.cli.transport_options import FlowModel, FlowSolver, Transport


@options.add_network_options(**options.SLICE_CAPACITIES, **options.OPTICAL_CAPACITIES, **options.RULES)
def place(
    substrate: Annotated[
        str, Argument(metavar="SCENARIO|SUBSTRATE", help="A scenario, a topology file or a network's name.")
    ],
    requests: Annotated[Path | None, Argument(help="A trace. Without one, requests are generated.")] = None,
    solver: options.Solver = "search",
    settings: options.SolverSettings = None,
    model: options.Model = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="The time limit of --offline, or of `exact` for each request."),
    ] = None,
    seed: options.Seed = 0,
    count: Annotated[
        int | None, Option("--count", "--requests", min=1, metavar="N", help="Place N requests.")
    ] = None,
    warmup: options.Warmup = None,
    events: options.Events = None,
    max_moves: options.MaxMoves = None,
    offline: Annotated[
        bool | None,
        Option("--offline/--online", help="Place all requests as one set that runs at the same time."),
    ] = None,
    bound: Annotated[
        bool | None,
        Option("--bound/--no-bound", help="Also report an upper bound on the revenue of any solver."),
    ] = None,
    transport: Transport = None,
    flow_solver: FlowSolver = None,
    flow_model: FlowModel = None,
    flow_settings: Annotated[
        list[str] | None,
        Option("--flow-set", metavar="KEY=VALUE", help="A flow solver's setting; repeatable."),
    ] = None,
    periods: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The periods in a list of bandwidths; by default as in the first."),
    ] = None,
    existing: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="DIR|FILE",
            help="A saved plan with its flows, or a table of existing lightpaths.",
        ),
    ] = None,
    grid: options.Grid = None,
    out: options.OutputDirectory = None,
    force: options.Force = False,
    report: options.Report = False,
    as_json: options.Json = False,
    **network_options: Any,
) -> None:
    """Place a stream of slices, or a known set of them, on a network."""
    from slicewave.api import placement
    from slicewave.api.placement_problem import placement_problem
    from slicewave.cli import terminal
    from slicewave.placement.workloads import Workload

    problem = placement_problem(
        substrate,
        requests,
        seed=seed,
        events=events or (),
        max_moves=max_moves,
        offline=offline,
        transport=transport,
        flow_solver=flow_solver,
        flow_model=flow_model,
        flow_settings=options.parse_key_values(flow_settings) or None,
        periods=periods,
        existing=existing,
        grid=grid,
        **network_options,
    )
    terminal.print_notes(*problem.topology.notes)
    request_count = count
    if isinstance(problem.requests, Workload):
        request_count = count or problem.requests.count
        if problem.assumed_workload:
            terminal.print_notes(
                f"No requests were given, so {request_count:,} are generated like those of the bteurope "
                "scenario."
            )
    with terminal.show_progress("Placing", request_count) as progress:
        run = placement.place(
            problem,
            solver=solver,
            settings=options.parse_key_values(settings),
            model=model,
            time_limit=time_limit,
            seed=seed,
            count=count,
            warmup=warmup or 0,
            bound=bound,
            out=out,
            force=force,
            report=report,
            keep_decisions=False,
            progress=progress,
        )
    measured_count = len(run.history["accepted"]) - run.warmup
    terminal.print_notes(*run.notes, *run.list_late_failure_notes(measured_count))
    title = f"{run.solver} on {run.topology.name}, verified"
    terminal.print_result(title, run, as_json, out, report)
