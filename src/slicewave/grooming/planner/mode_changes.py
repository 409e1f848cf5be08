"""The choice of another mode for a lightpath whose load changes."""

from slicewave.graph import bitset
from slicewave.grooming.model.cost_coefficients import compute_lightpath_cost, select_cheapest_mode
from slicewave.grooming.model.feasibility import find_first_fit, is_mode_feasible
from slicewave.grooming.model.network import NONE, UNLIMITED
from slicewave.grooming.model.spectrum import LightpathRow, get_lightpath_fibres, set_path_slots_free
from slicewave.grooming.planner.incremental_updates import add_lightpath, change_mode, remove_lightpath
from slicewave.grooming.planner.solution import Solution, add_work_units
from slicewave.grooming.search.expand_existing import select_upgrade
from slicewave.jit import inline, inner


@inline
def downsize_lightpath(solution: Solution, lightpath: int) -> None:
    """Tear down a new lightpath if it is empty, or change it to a cheaper mode if one can carry its load.

    An existing lightpath returns to its installed mode instead.
    """
    network = solution.network
    row = solution.spectrum.lightpaths[lightpath]
    if row.is_existing:
        if row.mode != solution.existing_lightpaths[lightpath].mode:
            _restore_installed_mode(solution, lightpath)
    elif not row.route_count:
        remove_lightpath(solution, lightpath)
    elif len(solution.search.spare_counts):
        _change_to_cheapest_part(solution, lightpath)
    elif row.peak <= solution.usage[lightpath].downgrade_capacity and len(network.mode_table.modes) > 1:
        _change_to_cheapest_mode(solution, lightpath)


@inner
def _change_to_cheapest_mode(solution: Solution, lightpath: int) -> None:
    network = solution.network
    row = solution.spectrum.lightpaths[lightpath]
    if row.peak <= compute_downgrade_capacity(solution, lightpath) and row.peak <= row.capacity:
        add_work_units(solution, 2 * len(network.mode_table.modes))
        impairments = solution.spectrum.impairments[lightpath]
        mode = select_cheapest_mode(network, solution.search_coefficients, row.hops, impairments, row.peak)
        change_mode(solution, lightpath, mode)


@inline
def compute_downgrade_capacity(solution: Solution, lightpath: int) -> int:
    """Return the highest capacity among the cheaper modes that the new `lightpath` could have, or NONE."""
    usage = solution.usage[lightpath]
    if usage.downgrade_capacity == UNLIMITED:
        network = solution.network
        modes = network.mode_table.modes
        coefficients = solution.search_coefficients
        row = solution.spectrum.lightpaths[lightpath]
        current_cost = compute_lightpath_cost(network, coefficients, row.mode, row.hops)
        usage.downgrade_capacity = NONE
        for mode in range(len(modes)):
            if (
                modes[mode].is_orderable
                and compute_lightpath_cost(network, coefficients, mode, row.hops) < current_cost
                and is_mode_feasible(network, mode, solution.spectrum.impairments[lightpath])
            ):
                usage.downgrade_capacity = max(usage.downgrade_capacity, modes[mode].capacity)
        add_work_units(solution, 2 * len(modes))
    return usage.downgrade_capacity


@inline
def select_cached_upgrade(solution: Solution, lightpath: int, load: int) -> tuple[float, int]:
    """Return the result of `select_upgrade` for a `load` above the capacity of `lightpath`."""
    usage = solution.usage[lightpath]
    if not usage.upgrade_capacity:
        next_capacity = solution.spectrum.lightpaths[lightpath].capacity + 1
        cost, mode = _select_upgrade(solution, lightpath, next_capacity)
        usage.upgrade_cost = cost
        usage.upgrade_mode = mode
        usage.upgrade_capacity = (
            UNLIMITED if mode == NONE else solution.network.mode_table.modes[mode].capacity
        )
    if load <= usage.upgrade_capacity:
        return usage.upgrade_cost, usage.upgrade_mode
    return _select_upgrade(solution, lightpath, load)


@inner
def _select_upgrade(solution: Solution, lightpath: int, load: int) -> tuple[float, int]:
    return select_upgrade(
        solution.network, solution.spectrum, solution.search, solution.search_coefficients, lightpath, load
    )


@inner
def _restore_installed_mode(solution: Solution, lightpath: int) -> None:
    """Return an existing lightpath to its mode and slots in the existing plan, if its load and they allow."""
    network = solution.network
    spectrum = solution.spectrum
    row = spectrum.lightpaths[lightpath]
    installed = solution.existing_lightpaths[lightpath]
    installed_mode = network.mode_table.modes[installed.mode]
    if row.peak > installed_mode.capacity:
        return
    path = get_lightpath_fibres(spectrum, lightpath, solution.search.path)
    set_path_slots_free(network, spectrum, path, row.slot, row.width, True)
    find_first_fit(network, spectrum, path, installed_mode.width, solution.search.starts)
    set_path_slots_free(network, spectrum, path, row.slot, row.width, False)
    add_work_units(solution, 30 + 20 * len(path))
    if bitset.has_bit(solution.search.starts, installed.slot):
        remove_lightpath(solution, lightpath)
        add_lightpath(solution, lightpath, path, installed.slot, installed.mode)


@inner
def _change_to_cheapest_part(solution: Solution, lightpath: int) -> None:
    """Change a new lightpath to the mode that carries its load at the lowest cost, given the spares."""
    network = solution.network
    modes = network.mode_table.modes
    row = solution.spectrum.lightpaths[lightpath]
    best_mode = NONE
    best_key = (_compute_net_cost(solution, row, row.mode), -row.capacity)
    for mode in range(len(modes)):
        key = (_compute_net_cost(solution, row, mode), -modes[mode].capacity)
        if (
            key < best_key
            and modes[mode].capacity >= row.peak
            and (modes[mode].is_orderable or _count_available_spares(solution, row, mode) == 2)
            and is_mode_feasible(network, mode, solution.spectrum.impairments[lightpath])
        ):
            best_mode = mode
            best_key = key
    add_work_units(solution, 6 * len(modes))
    if best_mode != NONE:
        change_mode(solution, lightpath, best_mode)


@inline
def _compute_net_cost(solution: Solution, row: LightpathRow, mode: int) -> float:
    """Return the weighted cost of the new lightpath `row` in `mode`, less that of the spares that it uses."""
    coefficients = solution.search_coefficients
    transceiver_cost = coefficients.cost * solution.network.mode_table.modes[mode].cost / 2
    cost = compute_lightpath_cost(solution.network, coefficients, mode, row.hops)
    return cost - transceiver_cost * _count_available_spares(solution, row, mode)


@inline
def _count_available_spares(solution: Solution, row: LightpathRow, mode: int) -> int:
    """Return at how many of its two ends the new lightpath `row` would have a spare for `mode`."""
    modes = solution.network.mode_table.modes
    part = modes[mode].part
    own_count = 1 if part == modes[row.mode].part else 0
    count = 0
    for node in (row.source, row.end):
        count += solution.search.spare_counts[node, part] + own_count > 0
    return count
