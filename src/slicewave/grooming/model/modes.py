"""The catalogue of transceiver modes, as flat arrays. `feasibility` explains impairments."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.signal_tables import SignalTables
from slicewave.grooming.rules import Mode, Rules
from slicewave.jit import BoolArray, IntArray
from slicewave.jit.records import Record, Table
from slicewave.quantities import UNIT, units_down, units_up


class ModeRow(Record):
    capacity: int  # per direction and period, after subtracting the headroom
    width: int  # in slots
    cost: float  # of a lightpath, which has two transceivers
    is_orderable: bool  # whether a new lightpath may have it
    part: int  # equal for the modes of one transceiver
    next_faster: int  # the orderable mode of equal cost and width with the next capacity; itself if none
    noise_column: int  # the impairment that is its noise; 0 without signal quality


class ModeTable(NamedTuple):
    """The transceiver modes, and extremes over all modes, from which searches derive lower bounds."""

    modes: Table[ModeRow]
    impairment_limits: IntArray  # mode, impairment -> the maximum on a lightpath, or UNLIMITED
    # The next three are those of `SignalTables`, and are empty without signal quality.
    penalties: IntArray
    noise_limits: IntArray
    is_as_tolerant: BoolArray  # it includes the reach
    modes_by_width: IntArray  # the orderable modes by width, then by cost, then by descending capacity
    has_shared_parts: bool  # whether any transceiver has several modes
    max_capacity: int
    min_cost: float
    min_width: int
    min_cost_per_unit: float  # per unit of capacity
    min_width_per_unit: float


def build_mode_table(
    modes: tuple[Mode, ...], rules: Rules, reaches: IntArray, signal_tables: SignalTables | None
) -> ModeTable:
    """Convert `modes` to arrays.

    Args:
        modes: The catalogue.
        rules: Gives the headroom and the number of directions.
        reaches: Each mode's limit on the length of a lightpath.
        signal_tables: The further impairments, which follow the length.
    """
    usable_fraction = UNIT - units_up(rules.headroom)
    part_names = [mode.part_name for mode in modes]
    table = ModeRow.create_table(len(modes))
    table["capacity"] = [units_down(mode.gbps) * usable_fraction // UNIT for mode in modes]
    table["width"] = [mode.slots for mode in modes]
    table["cost"] = [2 * (mode.cost or 0) for mode in modes]
    table["is_orderable"] = [mode.orderable for mode in modes]
    table["part"] = [part_names.index(name) for name in part_names]
    capacities = np.maximum(table["capacity"], 1)
    direction_count = 1 if rules.one_way else 2
    width_keys = direction_count * table["width"] + 1e-9 * table["cost"]  # the cost only breaks ties
    modes_by_width = np.lexsort((-table["capacity"], width_keys))
    modes_by_width = modes_by_width[table["is_orderable"][modes_by_width]]
    table["next_faster"] = np.arange(len(modes))
    for faster, slower in pairwise(modes_by_width.tolist()):
        if table[faster].width == table[slower].width and table[faster].cost == table[slower].cost:
            table[slower].next_faster = faster

    impairment_limits = np.column_stack([reaches])
    penalties = np.zeros((len(modes), 0, 0), np.int64)
    noise_limits = np.zeros((0, 0), np.int64)
    is_as_tolerant = np.zeros((0, 0), np.bool_)
    if signal_tables is not None:
        table["noise_column"] = 1 + signal_tables.noise_column
        impairment_limits = np.column_stack([reaches, signal_tables.limits])
        penalties = signal_tables.penalties
        noise_limits = signal_tables.noise_limits
        is_as_tolerant = signal_tables.is_as_tolerant & (reaches[:, None] >= reaches)
    return ModeTable(
        modes=table,
        impairment_limits=impairment_limits,
        penalties=penalties,
        noise_limits=noise_limits,
        is_as_tolerant=is_as_tolerant,
        modes_by_width=modes_by_width,
        has_shared_parts=len(set(part_names)) < len(modes),
        max_capacity=int(table["capacity"].max()),
        min_cost=float(table["cost"].min()),
        min_width=int(table["width"].min()),
        min_cost_per_unit=float((table["cost"] / capacities).min()),
        min_width_per_unit=float((table["width"] / capacities).min()),
    )
