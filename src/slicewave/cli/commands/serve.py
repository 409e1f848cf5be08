"""`slicewave serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from slicewave.cli import options
from slicewave.cli.transport_options import FlowModel
from slicewave.core.errors import InputError


@options.add_network_options(**options.SLICE_CAPACITIES, **options.OPTICAL_CAPACITIES, **options.RULES)
def serve(
    network: Annotated[
        str, Argument(metavar="SCENARIO|TOPOLOGY", help="A scenario, a topology file or a network's name.")
    ],
    state: Annotated[Path, Option(metavar="FILE", help="The state database; created if it is missing.")],
    port: Annotated[
        int, Option(min=0, max=65_535, metavar="N", help="The TCP port; 0 picks a free one.")
    ] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    solver: Annotated[
        str | None, Option(metavar="NAME", help="A solver of either job. Defaults: search and lookahead.")
    ] = None,
    settings: options.SolverSettings = None,
    model: options.Model = None,
    flow_solver: Annotated[
        str | None, Option(metavar="NAME", help="The solver of flows, and of slices' links on lightpaths.")
    ] = None,
    flow_set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting of --flow-solver; repeatable.")
    ] = None,
    flow_model: FlowModel = None,
    transport: Annotated[
        Literal["links", "lightpaths"] | None,
        Option(
            metavar="links|lightpaths",
            help="What carries the virtual links; lightpaths in a new state that serves flows too.",
        ),
    ] = None,
    existing: Annotated[
        Path | None,
        Option("--from", metavar="DIR|FILE", help="A saved plan or a table of lightpaths, for a new state."),
    ] = None,
    save_plan: Annotated[
        Path | None, Option(metavar="DIR", help="Save a stopped controller's state as a plan, and exit.")
    ] = None,
    seed: options.Seed = 0,
    max_moves: options.MaxMoves = None,
    max_flow_moves: Annotated[
        int | None, Option(min=0, metavar="N", help="Move up to N running flows to admit one.")
    ] = None,
    periods: Annotated[
        int | None, Option(metavar="N", help="Periods per flow; 24 by default, and fixed for a state file.")
    ] = None,
    grid: options.Grid = None,
    context: Annotated[
        Path | None,
        Option(metavar="FILE", help="The T-API context for /v1/tapi-services; by default, the topology."),
    ] = None,
    max_functions: Annotated[
        int | None, Option(metavar="N", help="The maximum functions per slice; 50 by default.")
    ] = None,
    max_links: Annotated[
        int | None, Option(metavar="N", help="The maximum links per slice; 250 by default.")
    ] = None,
    max_body_bytes: Annotated[
        int | None, Option(metavar="N", help="The maximum size of a request body; 262,144 by default.")
    ] = None,
    keep_changes: Annotated[
        int | None, Option(metavar="N", help="The length of the change feed; 100,000 by default.")
    ] = None,
    **network_options: Any,
) -> None:
    """Run a live controller that decides slices and flows over HTTP, and stores them."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError(
            'the controller needs the `serve` extra; in the source directory, pip install ".[serve]"'
        )
    from slicewave.cli import terminal
    from slicewave.service.controller import Controller
    from slicewave.service.plan_export import save_state_as_plan
    from slicewave.service.server import run_server
    from slicewave.service.setup import configure

    with terminal.show_progress("Starting"):
        setup = configure(
            network,
            state,
            solver=solver,
            settings=options.parse_key_values(settings),
            model=model,
            flow_solver=flow_solver,
            flow_settings=options.parse_key_values(flow_set),
            flow_model=flow_model,
            transport=transport,
            existing=existing,
            seed=seed,
            max_moves=max_moves,
            max_flow_moves=max_flow_moves,
            periods=periods,
            grid=grid,
            context=context,
            max_functions=max_functions,
            max_links=max_links,
            max_body_bytes=max_body_bytes,
            keep_changes=keep_changes,
            **network_options,
        )
        if save_plan is not None:
            save_state_as_plan(setup, state, save_plan)
        else:
            controller = Controller(setup, state)
    if save_plan is not None:
        terminal.print_notes(f"Saved in {save_plan}")
    else:
        run_server(controller, host, port, terminal.print_notes)
