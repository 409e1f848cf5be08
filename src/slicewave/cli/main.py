"""The entry point: it registers the commands, and converts errors to messages and exit codes."""

import io
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from slicewave.cli import commands
from slicewave.core.errors import InputError, VerificationError
from slicewave.core.garbage_collection import tune_garbage_collection
from slicewave.core.output_directory import output_scope
from slicewave.core.signals import install_signal_handlers
from slicewave.version import __version__

EXIT_VERIFICATION_FAILED = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130
_INTERRUPT_WAIT_SECONDS = 0.1  # for the signal to be recorded, after an unexpected error

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(import_module(f"{commands.__name__}.{_module.name}"), _module.name))


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Place network slices and groom IP traffic onto wavelengths, with verified results."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command in `arguments`.

    If `arguments` is None, they come from `sys.argv`, and signal handlers are installed so that Ctrl-C exits
    the process promptly.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # names may be in any script, whatever the locale
    interrupted = None
    if arguments is None:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the matrices are too small for more threads
        tune_garbage_collection()
        interrupted = install_signal_handlers()
    try:
        with output_scope():
            app(arguments, prog_name="slicewave")
    except InputError as error:
        _exit_with_error(f"error: {error}", EXIT_INVALID_INPUT)
    except OSError as error:
        _exit_with_error(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}",
            EXIT_INVALID_INPUT,
        )
    except VerificationError as error:
        _exit_with_error(f"verification failed: {error}", EXIT_VERIFICATION_FAILED)
    except Exception:
        # Some libraries, such as Numba, convert an interrupt into an error of their own.
        if interrupted and interrupted.wait(_INTERRUPT_WAIT_SECONDS):
            sys.exit(EXIT_INTERRUPTED)
        raise


def _exit_with_error(message: str, exit_code: int) -> None:
    from slicewave.cli.terminal import sanitise_text

    print(sanitise_text(message), file=sys.stderr)
    sys.exit(exit_code)
