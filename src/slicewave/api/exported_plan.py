"""Reading a saved plan that is to be exported, with its frequency grid."""

from dataclasses import replace
from pathlib import Path

from slicewave.core.errors import InputError
from slicewave.core.result_archive import is_archive
from slicewave.formats.results.plan import read_grooming
from slicewave.grooming.grid import Grid
from slicewave.grooming.result import Grooming
from slicewave.grooming.rules import Rules


def read_plan_for_export(directory: Path, grid: Grid | str | None, consumer: str) -> Grooming:
    """Return the plan in `directory` with its own grid, or with `grid` if it was made without one.

    Args:
        directory: The output directory of `groom`, to which the export is added.
        grid: The value of `--grid`.
        consumer: What needs the frequencies, for the error message.

    Raises:
        InputError: `directory` is a ZIP file, there is no grid, or `grid` differs from the plan's.
    """
    if is_archive(directory):
        raise InputError(f"{directory}: an export is added to the plan's directory; unzip it first")
    result = read_grooming(directory)
    plan_grid = result.rules.grid
    rules = Rules.parse(dict(result.rules) | {"grid": grid or plan_grid})
    if rules.grid is None:
        raise InputError(
            f"{consumer} needs frequencies, and the plan has no grid; give one, as in --grid fixed:50:191.35"
        )
    if plan_grid not in (None, rules.grid):
        raise InputError(f"the plan is on the grid {plan_grid}; leave out --grid")
    return replace(result, problem=replace(result.problem, rules=rules))
