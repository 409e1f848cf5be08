"""A load in every period, packed into one Python integer so that one addition updates all periods.

Each period is a little-endian field of 64 bits, in millionths of a Gbps. On the few periods of a typical
flow, this is many times faster than a NumPy array.
"""

from functools import lru_cache

import numpy as np

from slicewave.core.input_limits import MAX_LIGHTPATH_GBPS
from slicewave.jit import FloatArray, IntArray
from slicewave.quantities import array_units_up

PackedLoad = int

# Stands for a demand that exceeds every lightpath's capacity. Rejecting those keeps sums within 64 bits.
OVERSIZED_LOAD = -1


def pack_demands(gbps: FloatArray) -> list[PackedLoad]:
    """Pack the demands of many flows at once, for `Verifier.add`.

    Args:
        gbps: The demands, indexed by flow and period.

    Returns:
        Each flow's packed load, or OVERSIZED_LOAD.
    """
    is_within_limit = gbps.max(axis=1) <= MAX_LIGHTPATH_GBPS
    units = np.where(is_within_limit[:, None], array_units_up(gbps), OVERSIZED_LOAD).astype("<i8")
    if units.shape[1] == 1:
        return units[:, 0].tolist()
    return [int.from_bytes(row.tobytes(), "little", signed=True) for row in units]


@lru_cache(256)
def pack_demand(gbps: tuple[float, ...]) -> PackedLoad:
    """Return the result of `pack_demands` for one flow. Flows of a few common rates then skip NumPy."""
    return pack_demands(np.array([gbps], np.float64))[0]


def pack_constant(value: int, periods: int) -> PackedLoad:
    """Return the packed load that has `value`, from 0 to 2**64 - 1, in each of `periods` fields."""
    return int.from_bytes(value.to_bytes(8, "little") * periods, "little")


def unpack_loads(loads: list[PackedLoad], periods: int) -> IntArray:
    """Return the packed `loads` as an array indexed by load and period."""
    data = b"".join([load.to_bytes(8 * periods, "little") for load in loads])
    return np.frombuffer(data, "<i8").reshape(len(loads), periods)
