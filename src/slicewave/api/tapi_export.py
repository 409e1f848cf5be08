"""Exporting a saved plan as T-API connectivity services, which an SDN controller sets up."""

from os import PathLike
from pathlib import Path

from slicewave.api.exported_plan import read_plan_for_export
from slicewave.core.errors import InputError
from slicewave.core.output_directory import add_to_result, lock_output_directory, output_scope, to_json
from slicewave.formats.dispatch import read_tapi_context
from slicewave.formats.results.tapi_services import build_tapi_services
from slicewave.grooming.grid import Grid

SERVICES_FILE = "tapi-services.json"


@output_scope()
def export_tapi(
    directory: str | PathLike[str], context: str | PathLike[str], grid: Grid | str | None = None
) -> Path:
    """Add a T-API 2.6 connectivity service for each lightpath of a saved plan to its directory.

    Args:
        directory: The output directory of `groom`.
        context: The T-API context of the controller that is to set up the services. They refer to its UUIDs.
        grid: The frequency grid, for a plan that was made without one.

    Returns:
        The path of `tapi-services.json`.

    Raises:
        InputError: The plan has no lightpaths or no grid, `context` is not a T-API context, or it cannot
            express a lightpath.
    """
    directory = Path(directory)
    result = read_plan_for_export(directory, grid, "T-API")
    lock_output_directory(directory)
    if not result.lightpaths:
        raise InputError(f"{directory}: the plan has no lightpaths, so there is nothing to set up")
    lightpaths = dict(zip(map(str, result.plan.lightpath_ids), result.lightpaths, strict=True))
    document = build_tapi_services(read_tapi_context(context), result.topology, result.rules, lightpaths)
    with add_to_result(directory, SERVICES_FILE) as path:
        path.write_bytes(to_json(document))
    return directory / SERVICES_FILE
