"""`slicewave solvers`."""

from typing import Annotated

from typer import Argument

from slicewave.cli import options
from slicewave.core.errors import InputError, format_suggestion


def solvers(
    name: Annotated[str | None, Argument(help="Show only this solver.")] = None, as_json: options.Json = False
) -> None:
    """List the solvers, with their settings."""
    from slicewave.api.solvers import REGISTRIES
    from slicewave.cli import terminal

    registry_by_solver = {solver: registry for registry in REGISTRIES for solver in registry.entries}
    if name is not None and name not in registry_by_solver:
        hint = format_suggestion(name, registry_by_solver, "list them all")
        raise InputError(f'there is no solver "{name}"{hint}')
    names = list(registry_by_solver) if name is None else [name]
    descriptions = [registry_by_solver[solver].describe_solver(solver) for solver in names]
    if as_json:
        terminal.print_json(descriptions)
        return
    for description in descriptions:
        title = f"{description['name']} ({description['job']}): {description['summary']}"
        settings = description["settings"].items()
        rows = [(f"{key} = {setting['default']}", setting["help"]) for key, setting in settings]
        terminal.print_table(title, [*rows, ()])  # the empty row separates the solvers
