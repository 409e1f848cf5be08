"""Writing the report of a run, a plan or a study.

This is here, and not in `api`, because a study is the one result that no `Job` describes.
"""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from slicewave.api.jobs import find_job, list_jobs
from slicewave.core.errors import InputError
from slicewave.core.output_directory import read_summary
from slicewave.core.result_archive import is_archive, open_result

if TYPE_CHECKING:
    from slicewave.grooming.result import Grooming
    from slicewave.simulation.placement_result import PlacementRun
    from slicewave.simulation.routing_result import RoutingRun


def write_report(
    result: "str | PathLike[str] | PlacementRun | RoutingRun | Grooming",
    out: str | PathLike[str] | None = None,
) -> Path:
    """Write report.html, and its figures as SVG and PDF in figures/.

    Args:
        result: The directory of a saved run, plan or study, or what `place`, `route` or `groom` returned.
            A saved run or plan is verified again first.
        out: The directory to write in. The default is that of the saved result, or for a ZIP file of one, its
            path without the suffix.

    Returns:
        The path of report.html.

    Raises:
        InputError: `result` is not a run, plan or study, or it is not saved and `out` is missing.
        VerificationError: The saved result is invalid.
    """
    if isinstance(result, str | PathLike):
        default_directory = Path(result).with_suffix("") if is_archive(result) else result
        with open_result(result) as directory:
            return _write_saved_report(directory, Path(out or default_directory))
    job = next((job for job in list_jobs() if isinstance(result, job.result_class)), None)
    if job is None:
        raise InputError(
            f"a {type(result).__name__} has no report; give a run, a plan, or a result's directory"
        )
    if out is None:
        raise InputError("this result is not saved; give `out`, a directory for the report")
    return job.write_report(result, Path(out))


def _write_saved_report(directory: Path, output_directory: Path) -> Path:
    document_type = read_summary(directory).get("job")
    job = find_job(document_type)
    if job:
        return job.write_report(job.read(directory), output_directory)
    if document_type != "study":
        remedy = "give the --out of `place`, `route`, `groom` or `study`"
        raise InputError(f"{directory}: it holds no run, plan or study; {remedy}")
    # These load SciPy, which the report of a single result does not need.
    from slicewave.studies.output import write_study_report
    from slicewave.studies.result import StudyResult

    return write_study_report(StudyResult(directory), output_directory)
