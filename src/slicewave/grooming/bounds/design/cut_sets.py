"""Cut-set inequalities: the lightpaths that leave a set of nodes must carry the traffic that leaves it.

Let n[j] be the number of new lightpaths of capacity a[j] that leave the set, and φ a function of `rounding`.

**Without a failure,** Σ a[j] n[j] >= b, where b is the leaving traffic of the cut's own busiest period, less
the existing capacity. Therefore Σ φ(a[j]) n[j] >= φ(b).

**After risk i fails,** each flow whose backup protects against it still has a route. So the numbers n_i of
surviving lightpaths satisfy Σ φ(a[j]) n_i[j] >= φ(b_i). Here b_i is the leaving traffic of those flows, less
the surviving existing capacity.

**For a cover,** take q risks that together cut all fibres that leave the set. Each leaving lightpath uses
one of them, so it survives at most q - 1 of the failures. The sum of their inequalities therefore gives
(q - 1) Σ φ(a[j]) n[j] >= Σ φ(b_i). For example, a node with two fibres needs twice its traffic.

Each result is again an inequality over integers, and is rounded a second time. All arithmetic is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.bounds.design.fibre_paths import flag_fibre_risks
from slicewave.grooming.bounds.design.model import group_rows, select_periods
from slicewave.grooming.bounds.design.rounding import apply_mir, compute_remainder
from slicewave.grooming.bounds.design.sparse import SparseRows
from slicewave.grooming.bounds.installed import ExistingLightpaths
from slicewave.grooming.bounds.routes import RequiredRoutes
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray, inline, inner, kernel
from slicewave.jit.references import passed_by_reference

INEQUALITIES_PER_SET = 3


@passed_by_reference
class CutModel(NamedTuple):
    """What determines the inequalities of a set. A group is the routes with equal endpoints and backups."""

    capacities: IntArray  # the distinct positive capacities of new lightpaths, in ascending order
    endpoints: IntArray  # group -> source, target, and the source and target of its backup
    units: IntArray  # group, period
    has_backup: BoolArray  # by group
    uncovered_risks: IntArray  # group -> the risks that its backup need not survive, padded with NONE
    existing: ExistingLightpaths  # a duplex one is listed in both directions
    fibre_tail: IntArray
    fibre_head: IntArray
    fibre_risks: IntArray  # fibre -> the risks that cut it, padded with NONE; no columns without backups
    risk_mask: WordArray  # the same as bitsets
    first_node_risk: int
    is_duplex: bool
    is_symmetric: bool  # whether each set has the same traffic as its complement, on the same lightpaths


class FractionalLightpaths(NamedTuple):
    """The new lightpaths of a fractional solution. Each field has a row for each bundle or fibre path."""

    tail: IntArray
    head: IntArray
    level: IntArray  # its index in `CutModel.capacities`
    number: FloatArray
    risks: SparseRows  # the fraction of it that each risk cuts


class CutInequalities(NamedTuple):
    """Inequalities on the numbers of leaving lightpaths. Each field has a row for each inequality."""

    coefficients: IntArray  # by index in `CutModel.capacities`
    rhs: IntArray
    risk: IntArray  # only the lightpaths that survive it count; NONE if all do
    violation: FloatArray  # as a multiple of the largest coefficient; 0 for an unused row


@passed_by_reference
class _Workspace(NamedTuple):
    traffic: IntArray  # by period
    protected_traffic: IntArray  # by period
    uncovered_traffic: IntArray  # risk, period -> the part of `protected_traffic` that the risk may interrupt
    counts: FloatArray  # capacity -> the number of leaving lightpaths
    failed_counts: FloatArray  # risk, capacity -> those of them that the risk cuts
    surviving_counts: FloatArray
    fibres: IntArray
    requirements: IntArray  # failure -> b_i
    first_coefficients: IntArray  # after the first rounding
    second_coefficients: IntArray


def build_cut_model(
    network: OpticalNetwork, routes: RequiredRoutes, existing: ExistingLightpaths, capacities: IntArray
) -> CutModel:
    """Return the cut model for `routes`, given the `existing` lightpaths and the `capacities` of new ones."""
    endpoints = np.column_stack([routes.source, routes.target, routes.backup_source, routes.backup_target])
    max_shared_count = max(map(len, routes.shared_risks.values()), default=0)
    uncovered_risks = np.full((len(endpoints), max_shared_count), NONE)
    for route, risks in routes.shared_risks.items():
        uncovered_risks[route, : len(risks)] = risks
    if network.protects_nodes:  # conservatively, this includes both homes of a dual-homed flow
        uncovered_risks = np.sort(np.hstack([uncovered_risks, network.first_node_risk + endpoints]))
        uncovered_risks[:, 1:][uncovered_risks[:, 1:] == uncovered_risks[:, :-1]] = NONE
    first_routes, groups = group_rows(np.column_stack([endpoints, routes.has_backup, uncovered_risks]))
    periods = select_periods(routes)
    units = np.zeros((len(first_routes), len(periods)), np.int64)
    np.add.at(units, groups, routes.units[:, periods])

    is_cut = flag_fibre_risks(network, routes)
    fibre_risks = np.argsort(~is_cut, kind="stable")[:, : is_cut.sum(axis=1).max(initial=0)]
    fibre_risks = np.where(np.take_along_axis(is_cut, fibre_risks, axis=1), fibre_risks, NONE)
    if network.directions == 2:
        reverse = existing._replace(tail=existing.head, head=existing.tail)
        existing = ExistingLightpaths._make(map(np.concatenate, zip(existing, reverse, strict=True)))
    return CutModel(
        capacities=capacities,
        endpoints=endpoints[first_routes],
        units=units,
        has_backup=routes.has_backup[first_routes],
        uncovered_risks=uncovered_risks[first_routes],
        existing=existing,
        fibre_tail=network.tail,
        fibre_head=network.head,
        fibre_risks=np.ascontiguousarray(fibre_risks),
        risk_mask=network.risk_mask,
        first_node_risk=network.first_node_risk,
        is_duplex=network.directions == 2,
        is_symmetric=network.directions == 2 and _is_traffic_symmetric(routes, periods),
    )


def _is_traffic_symmetric(routes: RequiredRoutes, periods: IntArray) -> bool:
    """Return whether each pair has equal traffic in both directions, both with backups and without."""
    _, groups = group_rows(
        np.column_stack([np.sort([routes.source, routes.target], axis=0).T, routes.has_backup])
    )
    balances = np.zeros((len(groups), len(periods)), np.int64)
    np.add.at(balances, groups, routes.units[:, periods] * np.sign(routes.source - routes.target)[:, None])
    return not balances.any()


def find_violated_inequalities(
    model: CutModel, sets: BoolArray, lightpaths: FractionalLightpaths
) -> CutInequalities:
    """Return INEQUALITIES_PER_SET rows for each set, with its most violated inequalities.

    Args:
        model: The traffic and the fibres.
        sets: By set and node, whether the node is in the set.
        lightpaths: The solution to test.
    """
    capacity_count = len(model.capacities)
    period_count = model.units.shape[1]
    risk_count = model.fibre_risks.max(initial=NONE) + 1
    uncovered_risk_count = max(risk_count, model.uncovered_risks.max(initial=NONE) + 1)
    workspace = _Workspace(
        traffic=np.zeros(period_count, np.int64),
        protected_traffic=np.zeros(period_count, np.int64),
        uncovered_traffic=np.zeros((uncovered_risk_count, period_count), np.int64),
        counts=np.zeros(capacity_count),
        failed_counts=np.zeros((risk_count, capacity_count)),
        surviving_counts=np.zeros(capacity_count),
        fibres=np.zeros(len(model.fibre_tail), np.int64),
        requirements=np.zeros(len(model.fibre_tail) + 1, np.int64),
        first_coefficients=np.zeros(capacity_count, np.int64),
        second_coefficients=np.zeros(capacity_count, np.int64),
    )
    row_count = len(sets) * INEQUALITIES_PER_SET
    result = CutInequalities(
        coefficients=np.zeros((row_count, capacity_count), np.int64),
        rhs=np.zeros(row_count, np.int64),
        risk=np.full(row_count, NONE),
        violation=np.zeros(row_count),
    )
    _write_inequalities(model, np.ascontiguousarray(sets), lightpaths, workspace, result)
    return result


@kernel
def _write_inequalities(
    model: CutModel,
    sets: BoolArray,
    lightpaths: FractionalLightpaths,
    workspace: _Workspace,
    result: CutInequalities,
) -> None:
    counts = workspace.counts
    risk_count = len(workspace.failed_counts)
    for index in range(len(sets)):
        is_inside = sets[index]
        rows = slice(index * INEQUALITIES_PER_SET, (index + 1) * INEQUALITIES_PER_SET)
        set_result = CutInequalities(
            result.coefficients[rows], result.rhs[rows], result.risk[rows], result.violation[rows]
        )
        _sum_leaving_traffic(model, is_inside, workspace)
        _count_leaving_lightpaths(model, is_inside, lightpaths, workspace)
        requirement = _find_max(workspace.traffic) - _sum_existing_capacity(model, is_inside, NONE)
        workspace.requirements[0] = max(requirement, 0)
        _round_requirements(model, 1, 1, counts, workspace, set_result, NONE)
        if not _find_max(workspace.protected_traffic):
            continue

        for cover in range(2 if risk_count > model.first_node_risk else 1):
            end_risk = risk_count if cover else model.first_node_risk
            failure_count = _cover_leaving_fibres(model, is_inside, end_risk, workspace)
            if failure_count > 1:
                _round_requirements(
                    model, failure_count, failure_count - 1, counts, workspace, set_result, NONE
                )

        for risk in range(risk_count):
            failed_count = 0.0
            capacity = 0.0
            for level in range(len(counts)):
                failed_count += workspace.failed_counts[risk, level]
                workspace.surviving_counts[level] = counts[level] - workspace.failed_counts[risk, level]
                capacity += workspace.surviving_counts[level] * model.capacities[level]
            if failed_count:
                workspace.requirements[0] = _compute_requirement(model, is_inside, risk, workspace)
                if capacity < workspace.requirements[0] + model.capacities[-1]:  # else none is violated
                    _round_requirements(model, 1, 1, workspace.surviving_counts, workspace, set_result, risk)


@inline
def _count_leaving_lightpaths(
    model: CutModel, is_inside: BoolArray, lightpaths: FractionalLightpaths, workspace: _Workspace
) -> None:
    """Fill `workspace.counts` and `workspace.failed_counts`."""
    counts = workspace.counts
    failed_counts = workspace.failed_counts
    counts[:] = 0.0
    failed_counts[:] = 0.0
    risks = lightpaths.risks
    is_duplex = model.is_duplex
    for row in range(len(lightpaths.tail)):
        has_tail = is_inside[lightpaths.tail[row]]
        if has_tail != is_inside[lightpaths.head[row]] and (has_tail or is_duplex):
            level = lightpaths.level[row]
            counts[level] += lightpaths.number[row]
            for entry in range(risks.first_entry[row], risks.first_entry[row + 1]):
                failed_counts[risks.column[entry], level] += lightpaths.number[row] * risks.value[entry]


@inline
def _compute_requirement(model: CutModel, is_inside: BoolArray, risk: int, workspace: _Workspace) -> int:
    """Return b_i, the capacity of the new lightpaths that must leave the set and survive `risk`."""
    traffic = 0
    for period in range(len(workspace.traffic)):
        traffic = max(
            traffic, workspace.protected_traffic[period] - workspace.uncovered_traffic[risk, period]
        )
    return max(traffic - _sum_existing_capacity(model, is_inside, risk), 0)


@inline
def _sum_leaving_traffic(model: CutModel, is_inside: BoolArray, workspace: _Workspace) -> None:
    """Fill the three kinds of traffic in `workspace`."""
    traffic = workspace.traffic
    protected_traffic = workspace.protected_traffic
    uncovered_traffic = workspace.uncovered_traffic
    traffic[:] = 0
    protected_traffic[:] = 0
    uncovered_traffic[:] = 0
    endpoints = model.endpoints
    units = model.units
    for group in range(len(endpoints)):
        if is_inside[endpoints[group, 0]] <= is_inside[endpoints[group, 1]]:
            continue
        for period in range(len(traffic)):
            traffic[period] += units[group, period]
        if model.has_backup[group] and is_inside[endpoints[group, 2]] > is_inside[endpoints[group, 3]]:
            for period in range(len(traffic)):
                protected_traffic[period] += units[group, period]
            for risk in model.uncovered_risks[group]:
                for period in range(0 if risk == NONE else len(traffic)):
                    uncovered_traffic[risk, period] += units[group, period]


@inline
def _sum_existing_capacity(model: CutModel, is_inside: BoolArray, risk: int) -> int:
    """Return the capacity of the existing lightpaths that leave the set and survive `risk`, if any."""
    existing = model.existing
    capacity = 0
    for lightpath in range(len(existing.tail)):
        is_leaving = is_inside[existing.tail[lightpath]] > is_inside[existing.head[lightpath]]
        if is_leaving and (risk == NONE or not bitset.has_bit(existing.risk_mask[lightpath], risk)):
            capacity += existing.capacity[lightpath]
    return capacity


@inline
def _cover_leaving_fibres(model: CutModel, is_inside: BoolArray, end_risk: int, workspace: _Workspace) -> int:
    """Cover the leaving fibres greedily by risks below `end_risk`, and return the number of those.

    `workspace.requirements` receives the b_i of each. A risk that cuts all fibres proves nothing, so it is
    taken only for a single fibre.
    """
    fibres = workspace.fibres
    leaving_count = 0
    for fibre in range(len(fibres)):
        if is_inside[model.fibre_tail[fibre]] > is_inside[model.fibre_head[fibre]]:
            fibres[leaving_count] = fibre
            leaving_count += 1

    failure_count = 0
    remaining_count = leaving_count
    while remaining_count:
        best_risk = model.fibre_risks[fibres[0], 0]  # its link
        best_count = 1
        for risk in model.fibre_risks[fibres[0]]:
            if risk != NONE and risk < end_risk:
                cut_count = 0
                for fibre in fibres[:remaining_count]:
                    cut_count += bitset.has_bit(model.risk_mask[fibre], risk)
                if best_count < cut_count < leaving_count:
                    best_risk = risk
                    best_count = cut_count
        surviving_count = 0
        for fibre in fibres[:remaining_count]:
            if not bitset.has_bit(model.risk_mask[fibre], best_risk):
                fibres[surviving_count] = fibre
                surviving_count += 1
        remaining_count = surviving_count
        workspace.requirements[failure_count] = _compute_requirement(model, is_inside, best_risk, workspace)
        failure_count += 1
    return failure_count


@inner
def _round_requirements(
    model: CutModel,
    failure_count: int,
    max_survived: int,
    counts: FloatArray,
    workspace: _Workspace,
    result: CutInequalities,
    risk: int,
) -> None:
    """Try each capacity in use as the divisor of each rounding, and keep the most violated inequality.

    Args:
        model: Gives the capacities.
        failure_count: The number of valid entries in `workspace.requirements`.
        max_survived: The most of those failures that one lightpath can survive.
        counts: The fractional number of leaving lightpaths, by capacity.
        workspace: Has the requirements.
        result: The inequalities of the set. The least violated is replaced by one that is violated more.
        risk: The failure that the lightpaths of `counts` survive, or NONE.
    """
    requirements = workspace.requirements[:failure_count]
    first = workspace.first_coefficients
    second = workspace.second_coefficients
    capacity_step = _compute_gcd(model.capacities)
    max_requirement = _round_up(_find_max(requirements), capacity_step)
    if not max_requirement:
        return
    index = 0
    for other_index in range(len(result.rhs)):
        if result.violation[other_index] < result.violation[index]:
            index = other_index
    for first_choice in range(-1, len(counts)):
        if first_choice >= 0 and counts[first_choice] <= 0:
            continue
        divisor = capacity_step if first_choice < 0 else model.capacities[first_choice]
        remainder = compute_remainder(max_requirement, divisor)
        rounded_sum = 0
        for requirement in requirements:
            rounded_sum += apply_mir(_round_up(requirement, capacity_step), divisor, remainder)
        max_coefficient = apply_mir(max_requirement, divisor, remainder)  # one such lightpath meets any b_i
        for level in range(len(counts)):
            first[level] = min(apply_mir(model.capacities[level], divisor, remainder), max_coefficient)
        first_step = _compute_gcd(first)
        first_rhs = _round_up(rounded_sum, first_step * max_survived) // max_survived

        for second_choice in range(-1, len(counts)):
            if second_choice >= 0 and counts[second_choice] <= 0:
                continue
            divisor = first_step if second_choice < 0 else first[second_choice]
            remainder = compute_remainder(first_rhs, divisor)
            rhs = apply_mir(first_rhs, divisor, remainder)
            activity = 0.0
            for level in range(len(counts)):
                second[level] = min(apply_mir(first[level], divisor, remainder), rhs)
                activity += second[level] * counts[level]
            violation = (rhs - activity) / second[-1]
            if violation > result.violation[index]:
                result.violation[index] = violation
                result.rhs[index] = rhs
                result.risk[index] = risk
                for level in range(len(counts)):
                    result.coefficients[index, level] = second[level]


@inline
def _find_max(values: IntArray) -> int:
    maximum = 0
    for value in values:
        maximum = max(maximum, value)
    return maximum


@inline
def _compute_gcd(values: IntArray) -> int:
    divisor = 0
    for value in values:
        divisor = math.gcd(divisor, value)
    return divisor


@inline
def _round_up(value: int, step: int) -> int:
    """Return the lowest multiple of `step` that is at least `value`."""
    return value + (-value) % step
