"""The single failures that interrupt the most traffic of a plan."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slicewave.grooming.analysis.single_failures import Failure, FailureSimulator, list_failures
from slicewave.grooming.model.network import NONE
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.jit import FloatArray
from slicewave.quantities import UNIT

WorstFailure = tuple[str, float, float]  # its name, the Gbps that it interrupts, and the Gbps that it loses


def find_worst_cut(problem: Problem, plan: Plan) -> WorstFailure | None:
    """Find the link or SRLG whose cut loses the most traffic. Ties go to the most traffic interrupted.

    A flow is lost if it has no backup, or if the cut interrupts its backup too.

    Args:
        problem: The plan's problem.
        plan: A valid plan.

    Returns:
        The worst cut, or None if the plan routes no flow.
    """
    if not plan.chains:
        return None
    used_link_ids = {link_id for lightpath in plan.lightpaths for link_id in lightpath.links}
    cuts = list(list_failures(problem.topology, link_ids=used_link_ids))
    link_index = problem.topology.link_index
    lightpath_links = _build_incidence_matrix(
        [[link_index[link_id] for link_id in lightpath.links] for lightpath in plan.lightpaths],
        len(link_index),
    )
    cut_links = _build_incidence_matrix(
        [[link_index[link_id] for link_id in cut.links] for cut in cuts], len(link_index)
    )
    lightpath_cuts = lightpath_links @ cut_links.T
    is_hit = _find_hits(problem, plan.chains, lightpath_cuts)
    return _select_worst(problem, plan, cuts, is_hit, lightpath_cuts)


def find_worst_site_failure(problem: Problem, plan: Plan) -> WorstFailure | None:
    """Find the site whose failure loses the most traffic, as `find_worst_cut` does for links.

    Traffic that starts or ends at the site is left out, unless it is dual-homed there. Unless the plan
    protects against site failures, a flow is also lost if its surviving backup lacks the capacity.

    Args:
        problem: The plan's problem.
        plan: A valid plan.

    Returns:
        The worst failure, or None if no site failure interrupts such traffic.
    """
    if not plan.chains:
        return None
    node_index = problem.topology.node_index
    failures = [failure for failure in list_failures(problem.topology, sites=True) if failure.nodes]
    lightpath_sites = _build_incidence_matrix(
        [[node_index[node_id] for node_id in lightpath.path] for lightpath in plan.lightpaths],
        len(node_index),
    )
    demands = problem.demands
    endpoints = np.column_stack([demands.source, demands.target]).tolist()
    backup_endpoints = np.column_stack([demands.backup_source, demands.backup_target]).tolist()
    sole_endpoints = [
        [node for node, backup_node in zip(nodes, backup_nodes, strict=True) if backup_node == NONE]
        for nodes, backup_nodes in zip(endpoints, backup_endpoints, strict=True)
    ]
    is_endpoint = _build_incidence_matrix(sole_endpoints, len(node_index)).T > 0
    is_hit = _find_hits(problem, plan.chains, lightpath_sites) > is_endpoint
    if not is_hit.sum():
        return None
    if problem.rules.protect_against == "nodes" or not plan.backup_chains:
        return _select_worst(problem, plan, failures, is_hit, lightpath_sites)
    hit_gbps = (is_hit @ demands.units.astype(np.float64)).max(axis=1) / UNIT
    return _simulate_worst(FailureSimulator(problem, plan), failures, hit_gbps)


def _simulate_worst(
    simulator: FailureSimulator, failures: Sequence[Failure], hit_gbps: FloatArray
) -> WorstFailure:
    """Simulate `failures` in descending order of `hit_gbps`, until none of the rest can lose more."""
    first, *others = np.argsort(-hit_gbps, kind="stable").tolist()
    worst = simulator.simulate_failure(failures[first], restores=False)
    for index in others:
        if hit_gbps[index] <= worst.lost_gbps:
            break
        cut = simulator.simulate_failure(failures[index], restores=False)
        if cut.lost_gbps > worst.lost_gbps:
            worst = cut
    return worst.name, worst.hit_gbps, worst.lost_gbps


def _find_hits(problem: Problem, chains: Mapping[str, tuple[int, ...]], lightpath_failures: Any) -> Any:
    """Return the sparse matrix of whether each failure (row) interrupts the chain of each flow (column)."""
    flow_chains = [chains.get(flow_id, ()) for flow_id in problem.flows.ids]
    flow_lightpaths = _build_incidence_matrix(flow_chains, lightpath_failures.shape[0])
    return (flow_lightpaths @ lightpath_failures > 0).T


def _select_worst(
    problem: Problem, plan: Plan, failures: Sequence[Failure], is_hit: Any, lightpath_failures: Any
) -> WorstFailure:
    units = problem.demands.units.astype(np.float64)
    lacks_backup = np.array([flow_id not in plan.backup_chains for flow_id in problem.flows.ids])
    lost_units = is_hit @ (units * lacks_backup[:, None])
    lost_units += is_hit.multiply(_find_hits(problem, plan.backup_chains, lightpath_failures)) @ units
    hit_gbps = (is_hit @ units).max(axis=1) / UNIT
    lost_gbps = lost_units.max(axis=1) / UNIT
    worst = int(np.lexsort((-hit_gbps, -lost_gbps))[0])
    return failures[worst].name, float(hit_gbps[worst]), float(lost_gbps[worst])


def _build_incidence_matrix(rows: Sequence[Sequence[int]], column_count: int) -> Any:
    """Return the sparse matrix that has a 1 in each of the columns that `rows` lists for each row."""
    from scipy.sparse import csr_array  # slow to import

    columns = [column for row in rows for column in row]
    row_starts = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns)), columns, row_starts), shape=(len(rows), column_count))
