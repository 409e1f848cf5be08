"""Verifying a saved result of any job."""

from collections.abc import Iterable, Mapping
from os import PathLike

from slicewave.api.jobs import Verdict, find_job
from slicewave.core.errors import InputError
from slicewave.core.output_directory import read_summary
from slicewave.core.result_archive import open_result

ROUTINGS = ("explicit", "ecmp")


def verify(
    folder: str | PathLike[str],
    *flows: str | PathLike[str],
    unit: str | None = None,
    encoding: str | None = None,
    ignore: Iterable[str] = (),
    columns: Mapping[str, str] | None = None,
    cuts: bool = False,
    sites: bool = False,
    routing: str = "explicit",
    metric: str | PathLike[str] | None = None,
) -> Verdict:
    """Check a saved run or plan, and recompute its saved tables and summary metrics.

    Args:
        folder: The output directory of `place`, `groom` or `route`, or a ZIP file of it, which is only read.
        *flows: Files of other traffic to replay on a plan.
        unit: The unit of the demands in `flows`, where a file states none.
        encoding: The text encoding of `flows`; UTF-8 by default.
        ignore: The names of columns of `flows` to leave unread.
        columns: The field that each named column of `flows` holds, by header.
        cuts: Whether to analyse the failure of each link and SRLG of a plan or a placement run. With
            `flows`, that traffic is analysed. Otherwise the result is saved as cuts.csv in `folder`.
        sites: The same as `cuts`, with the failure of each site too.
        routing: "ecmp" also computes a plan's loads under shortest-path routing with equal-cost multipath,
            without a failure and under each cut. "explicit" assumes only the plan's own paths.
        metric: The link metric for "ecmp": "hops" (the default), "km", or a table of router, neighbour and
            metric.

    Returns:
        The verdict. The key "unverified" of its summary lists the metrics that could not be recomputed.

    Raises:
        InputError: The directory contains no run or plan, or an option does not apply to its job.
        VerificationError: The result is invalid, or a saved table or metric is missing or wrong.
    """
    routing = routing.lower()
    if routing not in ROUTINGS:
        raise InputError(f'there is no routing "{routing}"; choose from {", ".join(ROUTINGS)}')
    if routing == "explicit" and metric is not None:
        raise InputError("--metric applies only to shortest-path routing; add --routing ecmp")
    ecmp_metric = (metric or "hops") if routing == "ecmp" else None
    with open_result(folder) as directory:
        job = find_job(read_summary(directory).get("job"))
        if job is None:
            raise InputError(
                f"{folder}: it holds no run or plan; give the --out directory of `place`, `groom` or `route`"
            )
        if job.supports_replay:
            read_options = {"encoding": encoding, "ignore": ignore, "columns": columns}
            return job.verify(
                directory, flows, unit=unit, cuts=cuts, sites=sites, ecmp_metric=ecmp_metric, **read_options
            )
        if ecmp_metric:
            raise InputError(f"{folder}: only a grooming plan has router adjacencies; leave out --routing")
        if flows or unit:
            raise InputError(f"{folder}: flows can be replayed only on a grooming plan; leave them out")
        if job.supports_cuts:
            return job.verify(directory, cuts=cuts, sites=sites)
        if cuts or sites:
            raise InputError(
                f"{folder}: cuts can be analysed only on a plan or a placement run; leave out --cuts"
            )
        return job.verify(directory)
