"""`slicewave estimate-blocking`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slicewave.cli import options


@options.add_network_options(**options.OPTICAL_CAPACITIES, **options.RULES)
def estimate_blocking(
    network: Annotated[
        str, Argument(metavar="SCENARIO|TOPOLOGY", help="A scenario such as nsfnet, or a topology.")
    ],
    flows: Annotated[Path | None, Argument(help="A trace: flows with an arrival and a lifetime.")] = None,
    erlang: Annotated[float | None, Option(metavar="LOAD", help="Generate traffic at this load.")] = None,
    count: Annotated[int | None, Option(min=1, metavar="N", help="Use N flows.")] = None,
    warmup: options.Warmup = None,
    unit: options.Unit = None,
    grid: options.Grid = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    **network_options: Any,
) -> None:
    """Estimate the least blocking probability of dynamic traffic, from the network's cuts."""
    from slicewave.api import blocking_estimate
    from slicewave.cli import terminal

    estimate = blocking_estimate.estimate_blocking(
        network,
        flows,
        seed=seed,
        count=count,
        warmup=warmup,
        erlang=erlang,
        unit=unit,
        grid=grid,
        **network_options,
    )
    terminal.print_notes(*estimate.notes)
    terminal.print_result(f"Cut-set estimate for {estimate.topology.name}", estimate, as_json)
