"""`slicewave compile`."""

from typing import Annotated

from typer import Option


def compile(
    workers: Annotated[
        int | None, Option(metavar="N", help="The number of processes; by default one for each core.")
    ] = None,
) -> None:
    """Compile every kernel in advance, so that no later command has to."""
    from slicewave.api.compilation import compile_kernels
    from slicewave.api.warmup_jobs import WARMUP_JOBS
    from slicewave.cli import terminal

    with terminal.show_progress("Compiling", len(WARMUP_JOBS)) as set_completed:
        compile_kernels(workers, progress=set_completed)
    terminal.print_notes("Every kernel is compiled.")
