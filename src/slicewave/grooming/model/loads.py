"""The load of each lightpath by direction and period, including the spare capacity for shared backups.

When a risk fails, the flows that it interrupts move from their working routes to their backups. A lightpath's
load is its maximum traffic under any single failure, so backups share capacity if no failure activates both.
A 1+1 flow loads both of its routes at all times, so no failure moves its traffic.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath, is_reverse_arc
from slicewave.jit import IntArray, WordArray, inline, inner, view
from slicewave.jit.references import passed_by_reference


@passed_by_reference
class RiskSet(NamedTuple):
    """The risks whose failure interrupts one working route. `collect_route_risks` fills it."""

    mask: WordArray  # the risks as a bitset
    indices: IntArray  # the same as a list; it has length 0 unless flows are protected
    size: IntArray  # one entry: the number of valid `indices`


class LoadIncrement(NamedTuple):
    """The effect that a demand would have on one lightpath."""

    peak: int  # the resulting maximum load in the demand's directions
    added: int  # the increase in load, summed over those directions and all periods
    excess: int  # the part of `added` that exceeds the capacity


def create_risk_set(network: OpticalNetwork) -> RiskSet:
    """Return an empty set for the risks of `network`."""
    return RiskSet(
        mask=np.zeros(network.risk_mask.shape[1], np.uint64),
        indices=np.zeros(network.risk_count, np.int64),
        size=np.zeros(1, np.int64),
    )


@inline
def collect_route_risks(spectrum: Spectrum, arcs: IntArray, risk_set: RiskSet) -> None:
    """Set `risk_set` to the risks of the working route over `arcs`."""
    if len(risk_set.indices):
        bitset.set_all(risk_set.mask, False)
        for arc in arcs:
            bitset.union_update(risk_set.mask, spectrum.risk_mask[get_arc_lightpath(arc)])
        risk_set.size[0] = bitset.list_members(risk_set.mask, risk_set.indices)


@inline
def collect_covered_risks(
    network: OpticalNetwork, spectrum: Spectrum, demand: Demand, arcs: IntArray, risk_set: RiskSet
) -> None:
    """Set `risk_set` to those risks of the working route over `arcs` that the backup of `demand` covers."""
    collect_route_risks(spectrum, arcs, risk_set)
    if network.has_node_risks and len(risk_set.indices):
        keep_covered_risks(network, demand, risk_set.mask)
        risk_set.size[0] = bitset.list_members(risk_set.mask, risk_set.indices)


@inner
def keep_covered_risks(network: OpticalNetwork, demand: Demand, risks: WordArray) -> None:
    """Remove from the bitset `risks` the nodes whose failure the backup of `demand` does not have to cover.

    It covers an endpoint only if it ends elsewhere, and any other node only if `network.protects_nodes`.
    """
    first_risk = network.first_node_risk
    if network.risk_count <= first_risk:
        return
    source_risk = first_risk + demand.source
    target_risk = first_risk + demand.target
    keeps_source = demand.backup_source != NONE and bitset.has_bit(risks, source_risk)
    keeps_target = demand.backup_target != NONE and bitset.has_bit(risks, target_risk)
    if not network.protects_nodes:
        bitset.set_run(risks, first_risk, network.risk_count - first_risk, False)
    bitset.set_run(risks, source_risk, 1, keeps_source)
    bitset.set_run(risks, target_risk, 1, keeps_target)


@inline
def exclude_risks(risk_set: RiskSet, risks: WordArray) -> None:
    """Remove `risks` from `risk_set`: a backup that shares them carries no traffic when they fail."""
    if bitset.has_overlap(risk_set.mask, risks):
        bitset.difference_update(risk_set.mask, risks)
        risk_set.size[0] = bitset.list_members(risk_set.mask, risk_set.indices)


@inline
def exclude_backup_risks(spectrum: Spectrum, backup: IntArray, risk_set: RiskSet) -> None:
    """Reduce a working route's `risk_set` to the risks that the arcs of its `backup` survive."""
    for arc in backup:
        exclude_risks(risk_set, spectrum.risk_mask[get_arc_lightpath(arc)])


@inline
def _get_load_directions(spectrum: Spectrum, arc: int, demand: Demand) -> range:
    """Return the direction indices of `spectrum.load` that `demand` uses on `arc`."""
    direction_count = spectrum.load.shape[1]
    if direction_count == 1 or demand.flow_count == 2:
        return range(direction_count)
    direction = 1 if is_reverse_arc(arc) else 0
    return range(direction, direction + 1)


@view
def get_direction_units(spectrum: Spectrum, arc: int, demand: Demand, direction: int) -> IntArray:
    """Return the traffic by period of `demand` on `arc`, in one of the directions that it uses."""
    period_count = spectrum.load.shape[2]
    is_reverse_flow = is_reverse_arc(arc) != (direction == 1)
    start = len(demand.units) - period_count if is_reverse_flow else 0
    return demand.units[start : start + period_count]


@inline
def compute_working_increment(spectrum: Spectrum, arc: int, demand: Demand) -> LoadIncrement:
    """Return the effect of a working route for `demand` on `arc`.

    It is conservative: it counts all spare capacity, even that for failures that would interrupt this route.
    """
    lightpath = get_arc_lightpath(arc)
    capacity = spectrum.lightpaths[lightpath].capacity
    peak = 0
    added = 0
    excess = 0
    for direction in _get_load_directions(spectrum, arc, demand):
        load = spectrum.load[lightpath, direction]
        units = get_direction_units(spectrum, arc, demand, direction)
        for period in range(len(load)):
            new_load = load[period] + units[period]
            peak = max(peak, new_load)
            added += units[period]
            excess += min(max(new_load - capacity, 0), units[period])
    return LoadIncrement(peak, added, excess)


@inline
def compute_backup_increment(
    spectrum: Spectrum, arc: int, demand: Demand, risk_set: RiskSet
) -> LoadIncrement:
    """Return the effect on `arc` of a backup for `demand` against the non-empty `risk_set`."""
    if demand.is_one_plus_one:
        return compute_working_increment(spectrum, arc, demand)
    lightpath = get_arc_lightpath(arc)
    capacity = spectrum.lightpaths[lightpath].capacity
    peak = 0
    added = 0
    excess = 0
    for direction in _get_load_directions(spectrum, arc, demand):
        load_delta = spectrum.load_delta_by_risk[lightpath, direction]
        units = get_direction_units(spectrum, arc, demand, direction)
        for period in range(len(units)):
            max_delta = load_delta[risk_set.indices[0], period]
            for index in range(1, risk_set.size[0]):
                max_delta = max(max_delta, load_delta[risk_set.indices[index], period])
            spare_capacity = spectrum.spare_capacity[lightpath, direction, period]
            increase = max(max_delta + units[period] - spare_capacity, 0)
            new_load = spectrum.load[lightpath, direction, period] + increase
            peak = max(peak, new_load)
            added += increase
            excess += min(max(new_load - capacity, 0), increase)
    return LoadIncrement(peak, added, excess)


@inline
def compute_excess_load(spectrum: Spectrum, lightpath: int) -> int:
    """Return the load of `lightpath` above its capacity, summed over the directions and periods."""
    row = spectrum.lightpaths[lightpath]
    excess = 0
    if row.peak > row.capacity:
        for direction in range(spectrum.load.shape[1]):
            load = spectrum.load[lightpath, direction]
            for period in range(len(load)):
                excess += max(load[period] - row.capacity, 0)
    return excess


@inline
def add_load(
    spectrum: Spectrum, arc: int, demand: Demand, sign: int, risk_set: RiskSet, is_backup: bool
) -> int:
    """Add the load of a working route or a backup to `arc`, or remove it. Capacity is not checked.

    Args:
        spectrum: The state to change.
        arc: The lightpath and direction.
        demand: The flow.
        sign: 1 to add the load, or -1 to remove it.
        risk_set: The risks of the flow's working route; for a backup, only those that it protects against.
        is_backup: Whether `arc` is on the flow's backup.

    Returns:
        The change in the capacity that the lightpath reserves for backups, summed over the directions and
        periods.
    """
    lightpath = get_arc_lightpath(arc)
    used_directions = _get_load_directions(spectrum, arc, demand)
    delta_sign = sign if is_backup else -sign  # a failure moves traffic off the working route
    spare_change = 0
    peak = 0
    for direction in range(spectrum.load.shape[1]):
        load = spectrum.load[lightpath, direction]
        units = get_direction_units(spectrum, arc, demand, direction)
        is_used = used_directions.start <= direction < used_directions.stop
        if is_used and demand.is_one_plus_one:
            for period in range(len(units) if is_backup else 0):
                spare_change += sign * units[period]
        elif is_used and len(risk_set.indices):
            spare_change += _update_load_deltas(spectrum, lightpath, direction, units, delta_sign, risk_set)
        load_sign = sign if is_used and (demand.is_one_plus_one or not is_backup) else 0
        for period in range(len(load)):
            amount = units[period]
            # Selecting instead of multiplying keeps this loop vectorised.
            load[period] += amount if load_sign > 0 else -amount if load_sign < 0 else 0
            peak = max(peak, load[period])
    spectrum.lightpaths[lightpath].peak = peak
    spectrum.lightpaths[lightpath].route_count += sign
    if demand.is_dedicated:
        spectrum.lightpaths[lightpath].dedicated_count += sign
    return spare_change


@inner
def _update_load_deltas(
    spectrum: Spectrum, lightpath: int, direction: int, units: IntArray, sign: int, risk_set: RiskSet
) -> int:
    """Add `sign` × `units` to the load delta of each risk in `risk_set`, and update the spare capacity.

    Returns the change in spare capacity, summed over the periods. The load changes by the same amount.
    """
    load_delta = spectrum.load_delta_by_risk[lightpath, direction]
    spare_capacity = spectrum.spare_capacity[lightpath, direction]
    total_change = 0
    for period in range(len(spare_capacity)):
        max_delta = spare_capacity[period]
        was_maximum = False
        for index in range(risk_set.size[0]):
            risk = risk_set.indices[index]
            was_maximum |= load_delta[risk, period] == spare_capacity[period]
            load_delta[risk, period] += sign * units[period]
            max_delta = max(max_delta, load_delta[risk, period])
        if sign < 0 and was_maximum and max_delta:  # only then can the maximum have fallen
            max_delta = 0
            for risk in range(len(load_delta)):
                max_delta = max(max_delta, load_delta[risk, period])
        change = max_delta - spare_capacity[period]
        spectrum.load[lightpath, direction, period] += change
        total_change += change
        spare_capacity[period] = max_delta
    return total_change
