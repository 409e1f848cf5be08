"""`slicewave train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slicewave.cli import options
from slicewave.cli.transport_options import FlowModel, FlowSolver, Transport
from slicewave.core.signals import call_on_interrupt


@options.add_network_options(**options.SLICE_CAPACITIES, **options.OPTICAL_CAPACITIES, **options.RULES)
def train(
    agent: Annotated[
        str,
        Argument(
            metavar="AGENT",
            help="To place: dqmc, dqn, dqmc-graph or priced-search. To groom: admire, dgat, admire-plus or "
            "tuned-weights.",
        ),
    ],
    network: Annotated[
        str,
        Argument(
            metavar="SCENARIO|TOPOLOGY",
            help="A scenario, a topology file or a network's name. Or `curriculum`, as for shipped weights.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="PATH", help="The directory for the model; give it to --model later.")
    ],
    inputs: Annotated[
        list[Path] | None,
        Argument(metavar="[REQUESTS|FLOWS]...", help="Each is an episode. Without any, they are generated."),
    ] = None,
    objective: Annotated[str | None, Option(metavar="NAME", help="What a grooming agent minimises.")] = None,
    count: Annotated[
        int | None,
        Option("--count", "--requests", "--episodes", min=1, metavar="N", help="How long to train."),
    ] = None,
    settings: options.SolverSettings = None,
    model: Annotated[Path | None, Option(metavar="PATH", help="Start from this model's weights.")] = None,
    seed: options.Seed = 0,
    unit: options.Unit = None,
    transport: Transport = None,
    flow_solver: FlowSolver = None,
    flow_model: FlowModel = None,
    resume: Annotated[bool, Option("--resume", help="Continue from the checkpoint in --out.")] = False,
    force: options.Force = False,
    as_json: options.Json = False,
    **network_options: Any,
) -> None:
    """Train a learning agent, and save its model."""
    from slicewave.api import training
    from slicewave.cli import terminal
    from slicewave.learning.model_files import CHECKPOINT_FILE

    def print_resume_hint() -> None:
        if (out / CHECKPOINT_FILE).is_file():
            terminal.print_notes("Interrupted. To continue, repeat the command with --resume.")

    with (
        call_on_interrupt(print_resume_hint),
        terminal.show_progress("Training, in percent", 100) as set_percent,
    ):
        result = training.train(
            agent,
            network,
            inputs,
            out=out,
            settings=options.parse_key_values(settings),
            model=model,
            objective=objective,
            seed=seed,
            count=count,
            unit=unit,
            transport=transport,
            flow_solver=flow_solver,
            flow_model=flow_model,
            **network_options,
            resume=resume,
            force=force,
            progress=lambda completed, total: set_percent(100 * completed // total),
        )
    terminal.print_notes(*result.notes)
    terminal.print_result(f"{agent} trained on {network}", result, as_json)
    arguments = ["--solver", agent, "--model", str(out)]
    if not training.TRAINERS[agent].model_stores_settings:
        for pair in settings or ():
            arguments += ["--set", pair]
    terminal.print_notes(f"Saved in {out}. Use it with {shlex.join(arguments)}")
