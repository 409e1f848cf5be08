"""Checking a saved plan, replaying other traffic on it, and analysing failures."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from slicewave.api.grooming_problem import DaysLike, read_days
from slicewave.core.errors import InputError
from slicewave.formats.fields.column_check import check_columns
from slicewave.formats.igp_metrics import read_igp_metrics
from slicewave.formats.parsing.documents import ReadOptions
from slicewave.formats.results.plan import read_grooming
from slicewave.formats.results.plan_audit import audit_bound, audit_plan
from slicewave.formats.results.plan_tables import write_cuts
from slicewave.grooming.analysis.ecmp import BUILT_IN_METRICS, MetricTable, analyse_ecmp
from slicewave.grooming.analysis.replay import replay_traffic
from slicewave.grooming.analysis.single_failures import analyse_cuts
from slicewave.grooming.plan_check import PlanCheck
from slicewave.grooming.traffic.preprocessing import preprocess_replayed_flows
from slicewave.network.topology import Topology


@check_columns()
def verify_plan(
    directory: Path,
    flow_files: DaysLike = None,
    *,
    unit: str | None = None,
    cuts: bool = False,
    sites: bool = False,
    ecmp_metric: str | PathLike[str] | None = None,
    **read_options: Any,
) -> PlanCheck:
    """Check a saved plan and its tables, replay any other traffic on it, and analyse any failures.

    The lower bound is proven again only if no analysis is requested, since that can take seconds. Otherwise
    it is reported as not verified.

    Args:
        directory: The output directory of `groom`.
        flow_files: Other traffic to replay. If it overloads the plan, `holds` is false.
        unit: The unit of its demands, where a file states none.
        cuts: Whether to analyse the failure of each link and SRLG. The analysis is of the replayed traffic if
            there is any. Otherwise it is of the plan's own, and is saved as cuts.csv.
        sites: The same as `cuts`, with the failure of each site too.
        ecmp_metric: If given, the loads under shortest-path routing are computed with this link metric.
        **read_options: Further keywords of `read_flows`.

    Raises:
        VerificationError: The plan is invalid, or a saved table or metric is missing or wrong.
    """
    result = read_grooming(directory)
    days = read_days(flow_files, unit, **read_options)
    writes_cuts = (cuts or sites) and not days
    check = PlanCheck(result, unverified_files=audit_plan(result, directory, skip_cuts=writes_cuts))
    if not (days or cuts or sites) and ecmp_metric is None:
        return replace(check, result=audit_bound(result, directory))
    problem = result.problem
    if days:
        flows = preprocess_replayed_flows(problem, days)
        check = replace(check, replay=replay_traffic(problem, result.plan, result.measures, flows))
        problem = replace(problem, flows=flows)
    if cuts or sites:
        check = replace(check, cuts=analyse_cuts(problem, result.plan, sites))
    if ecmp_metric is not None:
        metric = _resolve_metric(ecmp_metric, problem.topology, ReadOptions(**read_options))
        has_site_failures = sites or problem.rules.protect_against == "nodes"
        ecmp = analyse_ecmp(problem, result.plan, result.measures, metric, has_site_failures)
        check = replace(check, ecmp=ecmp)
    if writes_cuts:
        write_cuts(check.cuts or [], directory)
    return check


def _resolve_metric(
    metric: str | PathLike[str], topology: Topology, options: ReadOptions
) -> str | MetricTable:
    if isinstance(metric, str) and metric.lower() in BUILT_IN_METRICS:
        return metric.lower()
    if not Path(metric).is_file():
        raise InputError(
            f'--metric: there is no file "{metric}"; give {", ".join(BUILT_IN_METRICS)} or a file'
        )
    return read_igp_metrics(Path(metric), topology, options)
