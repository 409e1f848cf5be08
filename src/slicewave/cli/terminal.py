"""Terminal output: results on standard output, progress and notes on standard error."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from slicewave.core.output_directory import REPORT_FILE, to_json
from slicewave.core.signals import call_on_interrupt
from slicewave.jit.cpu_timer import notify_on_first_compile

_COMPILING_NOTE = "Compiling for this machine, which later runs can skip."
_PIPE_WIDTH = 120  # columns of a table that is not printed to a terminal
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def sanitise_text(text: object) -> str:
    """Return `text` without control characters, so that a name from a file cannot inject escape codes."""
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def print_notes(*lines: str) -> None:
    for line in lines:
        print(sanitise_text(line), file=sys.stderr)


def print_result(
    title: str, result: Any, as_json: bool, output_directory: Path | None = None, has_report: bool = False
) -> None:
    """Print the `rows` of `result`, or its `summary` as JSON, and then where it and its report are saved."""
    if as_json:
        print_json(result.summary())
    else:
        print_table(title, result.rows())
    if output_directory:
        print_notes(f"Saved in {output_directory}")
        if has_report:
            print_notes(f"The report is {output_directory / REPORT_FILE}")


def print_json(document: Any) -> None:
    sys.stdout.write(to_json(document).decode())


def print_table(title: str, rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD if header else None, show_header=bool(header), show_edge=False)
    for column in table.columns:
        column.overflow = "fold"  # an ellipsis would make long names indistinguishable
    for row in rows:
        table.add_row(*(Text(sanitise_text(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    console.print(Text(sanitise_text(title), style="bold"))
    console.print(table)


@contextmanager
def show_progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and a note if Numba compiles. Yield a function that sets the completed count."""
    bar = Progress(
        TextColumn(label, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task(label, total=total)
    with bar, call_on_interrupt(bar.stop), notify_on_first_compile(lambda: print_notes(_COMPILING_NOTE)):
        yield lambda completed: bar.update(task, completed=completed)
