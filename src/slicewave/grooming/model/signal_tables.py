"""A physical layer as integer impairment columns and lookup tables, for the feasibility check.

The columns are those of CD, PMD² and PDL² that some mode penalises, and then one of noise for each distinct
signal. A mode is feasible if every column is within its limit, and if its noise is within what its penalties
leave:

    penalty = sum(penalties[mode, k, min(values[k] >> BIN_SHIFT, LAST_BIN)] for k in range(penalty_count))
    values[noise_column[mode]] <= noise_limits[mode, penalty]

The test is monotone in every column, so lower bounds and dominance hold column by column. All rounding is
towards rejection, by about 0.005 dB in total.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.network.physical_layer import REFERENCE_BANDWIDTH_GHZ, ModeFigures, PhysicalLayer

BIN_SHIFT = 20
LAST_BIN = 4_095

_PENALTY_STEP_DB = 0.001
_MAX_PENALTY_STEPS = 30_000  # a penalty of 30 dB or more counts as infinite
_GUARD_DB = 0.001  # covers the error of adding link figures, which is about 0.0001 dB
_NOISE_SCALE = 10**12
_MAX_COLUMN_VALUE = 2**46  # exceeds every limit, and sums of it do not overflow
# Each field of `Distortion`, the field of `ModeFigures` with its penalty, and the power in which it adds.
_DISTORTIONS = (
    ("cd_ps_nm", "cd_penalty", 1),
    ("pmd_ps_squared", "pmd_penalty", 2),
    ("pdl_db_squared", "pdl_penalty", 2),
)


class SignalTables(NamedTuple):
    """The arrays of the test in the module's docstring. Column indices do not count the length."""

    link_values: IntArray  # link, column
    limits: IntArray  # mode, column -> the maximum, which is necessary but not sufficient; or `unlimited`
    noise_column: IntArray  # mode -> its column of noise
    penalties: IntArray  # mode, penalised column, bin -> the penalty in steps; those columns are first
    noise_limits: IntArray  # mode, total penalty in steps -> the maximum noise, or -1; never increases
    is_as_tolerant: BoolArray  # mode, other mode -> true only if it is feasible wherever the other is


def build_signal_tables(
    layer: PhysicalLayer, link_ids: Sequence[str], mode_names: Sequence[str], unlimited: int
) -> SignalTables:
    """Convert a physical layer to arrays.

    Args:
        layer: The figures.
        link_ids: The links, in the order of the rows of `link_values`.
        mode_names: The modes, in the order of their indices.
        unlimited: The limit that stands for no limit.
    """
    links = [layer.links[link_id] for link_id in link_ids]
    modes = [layer.modes[name] for name in mode_names]
    columns: list[IntArray] = []
    limit_columns = []
    penalty_tables = []
    for field, curve_field, exponent in _DISTORTIONS:
        values = np.array([getattr(link.distortion, field) for link in links], float)
        curves = [np.array(getattr(mode, curve_field)).reshape(-1, 2) for mode in modes]
        if not any(len(curve) for curve in curves):
            continue
        largest_limit = max(curve[-1, 0] ** exponent for curve in curves if len(curve))
        scale = (LAST_BIN << BIN_SHIFT) / max(largest_limit, 1)
        offsets = [getattr(mode.terminal_distortion, field) for mode in modes]
        bin_ends = ((np.arange(LAST_BIN + 1) + 1) << BIN_SHIFT) / scale
        limits = np.full(len(modes), unlimited, np.int64)
        table = np.zeros((len(modes), LAST_BIN + 1), np.int64)
        for index, (curve, offset) in enumerate(zip(curves, offsets, strict=True)):
            if len(curve):
                limits[index] = max(np.floor((curve[-1, 0] ** exponent - offset) * scale), -1)
                penalties_db = np.interp((bin_ends + offset) ** (1 / exponent), *curve.T)
                table[index] = np.clip(np.ceil(penalties_db / _PENALTY_STEP_DB), 0, _MAX_PENALTY_STEPS)
        columns.append(_round_up(values * scale))
        limit_columns.append(limits)
        penalty_tables.append(table)
    penalties = np.array(penalty_tables, np.int64).reshape(-1, len(modes), LAST_BIN + 1).swapaxes(0, 1)

    step_count = int(penalties[:, :, -1].sum(axis=1).max()) + 1
    noise_limits = np.array([_compute_noise_limits(mode, layer.margin_db, step_count) for mode in modes])
    column_by_noise: dict[tuple[float | None, ...], int] = {}
    noise_column = np.zeros(len(modes), np.int64)
    for index, name in enumerate(mode_names):
        noise = tuple(link.noise[name] for link in links)
        if noise not in column_by_noise:
            column_by_noise[noise] = len(columns)
            columns.append(_round_up(np.array(noise, float) * _NOISE_SCALE))
            limit_columns.append(np.full(len(modes), unlimited, np.int64))
        noise_column[index] = column_by_noise[noise]
        limit_columns[noise_column[index]][index] = noise_limits[index, penalties[index, :, 0].sum()]

    tables = SignalTables(
        link_values=np.column_stack(columns),
        limits=np.column_stack(limit_columns),
        noise_column=noise_column,
        penalties=np.ascontiguousarray(penalties),
        noise_limits=noise_limits,
        is_as_tolerant=np.eye(len(modes), dtype=np.bool_),
    )
    for mode, other_mode in np.argwhere(~tables.is_as_tolerant):
        tables.is_as_tolerant[mode, other_mode] = _is_as_tolerant(tables, mode, other_mode)
    return tables


def _round_up(values: FloatArray) -> IntArray:
    """Return `values` as integers. NaN, which stands for an unusable link, exceeds every limit."""
    return np.ceil(np.fmin(values, _MAX_COLUMN_VALUE)).astype(np.int64)


def _compute_noise_limits(mode: ModeFigures, margin_db: float, step_count: int) -> IntArray:
    """Return the maximum value of the noise column of `mode` for each total penalty, or -1."""
    steps = np.arange(step_count)
    required_db = mode.required_osnr_db + margin_db + _GUARD_DB + steps * _PENALTY_STEP_DB
    line_noise = (10 ** (-required_db / 10) - mode.terminal_noise) * mode.baud_gbd / REFERENCE_BANDWIDTH_GHZ
    limits = np.floor(np.log1p(np.maximum(line_noise, 0)) * _NOISE_SCALE).astype(np.int64)
    return np.where((line_noise < 0) | (steps >= _MAX_PENALTY_STEPS), -1, limits)


def _is_as_tolerant(tables: SignalTables, mode: int, other_mode: int) -> bool:
    """Return whether the worst ratio of noises and the worst difference of penalties still favour `mode`."""
    penalty_count = tables.penalties.shape[1]
    other_limits = tables.limits[other_mode, :penalty_count]
    if (tables.limits[mode, :penalty_count] < other_limits).any():
        return False
    differences = tables.penalties[mode] - tables.penalties[other_mode]
    is_within_limit = (np.arange(LAST_BIN + 1) << BIN_SHIFT) <= other_limits[:, None]
    extra_steps = np.where(is_within_limit, differences, 0).max(axis=1, initial=0).sum()
    noise = tables.link_values[:, tables.noise_column[mode]]
    other_noise = tables.link_values[:, tables.noise_column[other_mode]]
    noise_ratio = (noise / np.maximum(other_noise, 1)).max(initial=0)
    other_noise_limits = tables.noise_limits[other_mode]
    steps = np.flatnonzero(other_noise_limits >= 0)
    noise_limits = tables.noise_limits[mode, np.minimum(steps + extra_steps, len(other_noise_limits) - 1)]
    return bool((noise_limits >= noise_ratio * other_noise_limits[steps]).all())
