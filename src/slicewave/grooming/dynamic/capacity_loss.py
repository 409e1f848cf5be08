"""The capacity that remains for future flows, and how much of it a new lightpath would remove.

The best few paths of each node pair are monitored. A path's *start count* is the number of slots from which
a typical flow could be set up on it. A pair's start count is the sum over its paths, and the lower it is, the
more it costs to reduce it. On a fixed grid this is close to the relative capacity loss of Zhang and Qiao
(1998).

The counts are a cache: `refresh_start_counts` derives them from the spectrum alone.
"""

from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.dynamic.path_table import PathTable
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.jit import BoolArray, IntArray, WordArray, inline, inner, to_uint64
from slicewave.jit.popcount import count_ones
from slicewave.jit.records import Record, Table

MAX_MONITORED_PAIRS = 1_500  # a larger network monitors a sample of its pairs, to bound the time per flow
_MAX_SEARCH_SIZE = 3_000_000  # pairs × fibres, which bounds the time to find their paths
WINDOW_MARGIN = 24  # a window is the 64 slots that start this far below a lightpath's lowest slot
_MAX_WIDTH = 20  # wider lightpaths count as this wide, so that they fit in a window with both margins
# A path is not monitored if it takes more than this multiple of the spectrum of its pair's best path.
# Monitoring longer paths takes time and does not reduce blocking.
_MAX_SPECTRUM_RATIO = 2.1
COST_SCALE = 2.0**24  # costs are fixed-point integers with this denominator
_BLOCK_HOPS = 4  # a path's fibres are intersected in blocks of this size, so that most paths need no loop
_CARRY_MASK = np.uint64(2 ** (_MAX_WIDTH - 1) - 1)  # the slots that a start in the word below can cover


class CapacityLossParameters(NamedTuple):
    """A pair with a start count of R costs `weight` × (R + `floor`) ^ -`power`, up to a constant."""

    weight: float
    floor: float
    power: float
    curvature: float  # multiplies the second-order term of a loss
    size: float  # a path's typical flow is this fraction of the capacity of its largest feasible mode


class _MonitoredPath(Record):
    first: int  # its columns of `fibre_starts` are `fibre_columns[first:last]`, padded by repetition
    last: int
    width: int  # of its typical flow
    pair: int
    start_count: int
    visit: int  # the latest visit number, which marks it without a pass to clear the marks


class _SelectedPath(NamedTuple):
    fibres: IntArray
    width: int
    pair: int


class CapacityLossCache(NamedTuple):
    """The monitored paths and their start counts."""

    paths: Table[_MonitoredPath]  # one more record holds the visit counter
    fibre_columns: IntArray
    widths: IntArray  # the distinct widths of the monitored paths, in ascending order
    first_path_by_fibre: IntArray  # fibre -> its first entry in `paths_by_fibre`
    paths_by_fibre: IntArray  # the monitored paths over each fibre
    is_mirrored: BoolArray  # fibre -> whether an earlier fibre always has the same free slots and paths
    cached_free: WordArray  # fibre -> its free slots at the last refresh
    fibre_starts: WordArray  # word, fibre × width count + width index -> the slots where it can start
    path_starts: WordArray  # word, monitored path -> the slots from which its width is free on its fibres
    pair_start_counts: IntArray
    coefficients: IntArray  # a pair's start count -> the linear and the quadratic cost of lost starts
    changed_words: IntArray  # scratch space for pairs of a fibre and a word
    path_list: IntArray  # scratch space for indices of monitored paths
    # `collect_overlapping_paths` fills these two, with a column for each path that shares a fibre with the
    # new lightpath.
    overlap_starts: WordArray  # word, column -> `path_starts`, padded with an empty word at each end
    overlap_terms: IntArray  # three rows: the window's mask of conflicting starts, and the two coefficients


def create_capacity_loss_cache(
    network: OpticalNetwork, paths_per_pair: int, parameters: CapacityLossParameters
) -> CapacityLossCache:
    """Return a cache that monitors up to `paths_per_pair` paths of each pair; with 0, it is empty."""
    fibre_count = len(network.head)
    word_count = network.usable.shape[1]
    max_pairs = min(MAX_MONITORED_PAIRS, _MAX_SEARCH_SIZE // max(fibre_count, 1))
    pairs = sample_node_pairs(network, max_pairs) if paths_per_pair else []
    selected = _select_paths(network, pairs, paths_per_pair, parameters.size)
    selected.sort(key=lambda path: len(path.fibres))  # makes the loops over their hops predictable
    path_count = len(selected)

    padded_fibres = [
        np.resize(path.fibres, -len(path.fibres) % _BLOCK_HOPS + len(path.fibres)) for path in selected
    ]
    hops = np.array(list(map(len, padded_fibres)), np.int64)
    paths = _MonitoredPath.create_table(path_count + 1)
    paths["width"][:-1] = [path.width for path in selected]
    paths["pair"][:-1] = [path.pair for path in selected]
    paths["first"][:-1] = hops.cumsum() - hops
    paths["last"][:-1] = hops.cumsum()
    widths, width_indices = np.unique(paths["width"][:-1], return_inverse=True)

    hop_fibres = np.concatenate([np.zeros(0, np.int64), *padded_fibres])
    first_path_by_fibre, paths_by_fibre = index_paths_by_fibre(network, [path.fibres for path in selected])

    fibres_per_pair = fibre_count / network.directions / max(len(pairs), 1)
    max_start_count = paths_per_pair * network.slot_count
    return CapacityLossCache(
        paths=paths,
        fibre_columns=hop_fibres * len(widths) + width_indices.repeat(hops),
        widths=widths,
        first_path_by_fibre=first_path_by_fibre,
        paths_by_fibre=paths_by_fibre,
        is_mirrored=(network.opposite < np.arange(fibre_count)) & (network.directions == 2),
        cached_free=np.zeros_like(network.usable),
        fibre_starts=np.zeros((word_count, fibre_count * len(widths)), np.uint64),
        path_starts=np.zeros((word_count, path_count), np.uint64),
        pair_start_counts=np.zeros(len(pairs), np.int64),
        coefficients=compute_loss_coefficients(parameters, max_start_count, fibres_per_pair),
        changed_words=np.zeros((fibre_count * word_count, 2), np.int64),
        path_list=np.zeros(path_count + 1, np.int64),
        overlap_starts=np.zeros((word_count + 2, path_count + 1), np.uint64),
        overlap_terms=np.zeros((3, path_count + 1), np.int64),
    )


def compute_loss_coefficients(
    parameters: CapacityLossParameters, max_start_count: int, fibres_per_pair: float
) -> IntArray:
    """Return the linear and the quadratic cost of lost starts, for each start count up to the maximum."""
    start_counts = np.arange(max_start_count + 1) + parameters.floor
    relative_counts = start_counts / (parameters.floor + 10)  # `weight` applies at a start count of 10
    linear = COST_SCALE * parameters.weight * fibres_per_pair * relative_counts ** (-1 - parameters.power)
    quadratic = parameters.curvature * linear / start_counts
    return np.stack([linear, quadratic], axis=1).clip(0, 2**40).round().astype(np.int64)


def index_paths_by_fibre(network: OpticalNetwork, paths: list[IntArray]) -> tuple[IntArray, IntArray]:
    """Return the indices of the `paths` that occupy each fibre, in compressed sparse row form.

    The first array has each fibre's first entry in the second. A duplex path occupies both directions.
    """
    hop_fibres = np.concatenate([np.zeros(0, np.int64), *paths])
    hop_paths = np.arange(len(paths)).repeat(np.array([len(path) for path in paths], np.int64))
    if network.directions == 2:
        hop_fibres = np.append(hop_fibres, network.opposite[hop_fibres])
        hop_paths = np.tile(hop_paths, 2)
    order = np.argsort(hop_fibres, kind="stable")
    return np.searchsorted(hop_fibres[order], np.arange(len(network.head) + 1)), hop_paths[order]


def sample_node_pairs(network: OpticalNetwork, max_pairs: int) -> list[tuple[int, int]]:
    """Return all node pairs, or a fixed sample of about `max_pairs`. Duplex pairs are unordered."""
    node_count = len(network.transceivers)
    pair_count = node_count * (node_count - 1)
    sample_size = min(pair_count, max_pairs * network.directions)
    sample = np.random.default_rng(0).choice(pair_count, sample_size, replace=False)
    sources, target_ranks = np.divmod(np.sort(sample), max(node_count - 1, 1))
    targets = target_ranks + (target_ranks >= sources)  # skips the source itself
    pairs = zip(sources.tolist(), targets.tolist(), strict=True)
    return [(source, target) for source, target in pairs if network.directions == 1 or source < target]


def _select_paths(
    network: OpticalNetwork, pairs: list[tuple[int, int]], paths_per_pair: int, flow_size: float
) -> list[_SelectedPath]:
    """Return the paths to monitor, each with the narrowest width that carries its typical flow."""
    if not pairs:
        return []
    modes = network.mode_table.modes
    no_failures = np.zeros(len(network.head), np.bool_)
    table = PathTable(network, no_failures, 3 * paths_per_pair + 1, "spectrum")
    spans = [table.get_span(source, target) for source, target in pairs]
    is_feasible = flag_feasible_modes(network, table.impairments)
    selected = []
    for pair, (first_path, stop_path) in enumerate(spans):
        candidates = table.paths[first_path : min(stop_path, first_path + paths_per_pair)]
        fields = ["first", "last", "impairment_row", "slots_per_unit"]
        for first, last, impairment_row, slots_per_unit in candidates[fields].tolist():
            feasible_modes = modes[is_feasible[impairment_row]]
            max_slots_per_unit = _MAX_SPECTRUM_RATIO * candidates["slots_per_unit"][0]
            if len(feasible_modes) and slots_per_unit <= max_slots_per_unit:
                capacities = feasible_modes["capacity"]
                is_large_enough = capacities >= flow_size * capacities.max()
                width = min(feasible_modes["width"][is_large_enough].min(), _MAX_WIDTH)
                selected.append(_SelectedPath(table.fibres[first:last], width, pair))
    return selected


@inner
def refresh_start_counts(spectrum: Spectrum, cache: CapacityLossCache) -> None:
    """Recompute the start counts of the monitored paths in each word of a fibre that has changed."""
    paths = cache.paths
    fibre_columns = cache.fibre_columns
    paths_by_fibre = cache.paths_by_fibre
    pair_start_counts = cache.pair_start_counts
    for change in range(_refresh_fibre_starts(spectrum, cache)):
        fibre = to_uint64(cache.changed_words[change, 0])
        word = to_uint64(cache.changed_words[change, 1])
        if cache.is_mirrored[fibre]:
            continue
        fibre_starts = cache.fibre_starts[word]
        path_starts = cache.path_starts[word]
        # A path over several changed fibres is computed again, which takes less time than to skip it.
        for index in range(cache.first_path_by_fibre[fibre], cache.first_path_by_fibre[fibre + to_uint64(1)]):
            path_index = to_uint64(paths_by_fibre[to_uint64(index)])
            path = paths[path_index]
            starts = ~np.uint64(0)
            first_hop = path.first
            while True:
                for hop in range(_BLOCK_HOPS):
                    starts &= fibre_starts[to_uint64(fibre_columns[to_uint64(first_hop + hop)])]
                first_hop += _BLOCK_HOPS
                if first_hop == path.last or not starts:
                    break
            count_change = count_ones(starts) - count_ones(path_starts[path_index])
            path_starts[path_index] = starts
            path.start_count += count_change
            pair_start_counts[to_uint64(path.pair)] += count_change


@inline
def _refresh_fibre_starts(spectrum: Spectrum, cache: CapacityLossCache) -> int:
    """Update `cache.fibre_starts`, write what has changed to `cache.changed_words`, and return its length."""
    free = spectrum.free
    down = spectrum.down
    cached_free = cache.cached_free
    change_count = 0
    for fibre in range(len(free) if len(cache.widths) else 0):
        working_mask = np.uint64(0) if down[fibre] else ~np.uint64(0)
        high = np.uint64(0)
        high_changes = np.uint64(0)
        word = free.shape[1]
        while word:
            word -= 1
            low = free[fibre, to_uint64(word)] & working_mask
            changes = low ^ cached_free[fibre, to_uint64(word)]
            if changes | high_changes & _CARRY_MASK:
                cached_free[fibre, word] = low
                _write_fibre_starts(cache, fibre, word, low, high)
                cache.changed_words[change_count, 0] = fibre
                cache.changed_words[change_count, 1] = word
                change_count += 1
            high = low
            high_changes = changes
    return change_count


@inner
def _write_fibre_starts(
    cache: CapacityLossCache, fibre: int, word: int, low: np.uint64, high: np.uint64
) -> None:
    """Write one word of the starts on `fibre`, given its free slots `low` and those of the next word."""
    widths = cache.widths
    fibre_starts = cache.fibre_starts[word]
    starts = low
    covered_width = 1
    for index in range(len(widths)):
        while covered_width < widths[index]:
            starts &= bitset.join_words(low, high, covered_width)
            covered_width += 1
        fibre_starts[to_uint64(fibre * len(widths) + index)] = starts


@inner
def collect_overlapping_paths(cache: CapacityLossCache, fibres: IntArray, width: int) -> int:
    """Prepare `compute_capacity_loss` for a new lightpath of `width` slots over `fibres`.

    Returns the number of monitored paths that share a fibre with it and have a positive start count.
    """
    paths = cache.paths
    paths_by_fibre = cache.paths_by_fibre
    overlapping_paths = cache.path_list
    terms = cache.overlap_terms
    path_starts = cache.path_starts
    overlap_starts = cache.overlap_starts
    coefficients = cache.coefficients
    pair_start_counts = cache.pair_start_counts
    width = min(width, _MAX_WIDTH)
    overlap_count = 0
    visit = _start_visit(cache)
    for fibre in fibres:
        for index in range(cache.first_path_by_fibre[fibre], cache.first_path_by_fibre[fibre + 1]):
            path_index = paths_by_fibre[to_uint64(index)]
            path = paths[to_uint64(path_index)]
            overlapping_paths[to_uint64(overlap_count)] = path_index  # a branch-free append
            overlap_count += (path.visit != visit) & (path.start_count > 0)
            path.visit = visit
    for column in range(overlap_count):
        path = paths[to_uint64(overlapping_paths[column])]
        conflict_count = width + path.width - 1  # the path's starts that would overlap the new lightpath
        terms[0, column] = ((1 << conflict_count) - 1) << (WINDOW_MARGIN - path.width + 1)
        start_count = to_uint64(pair_start_counts[to_uint64(path.pair)])
        terms[1, column] = coefficients[start_count, 0]
        terms[2, column] = coefficients[start_count, 1]
    for word in range(len(path_starts)):
        for column in range(overlap_count):
            overlap_starts[word + 1, column] = path_starts[word, to_uint64(overlapping_paths[column])]
    return overlap_count


@inline
def compute_capacity_loss(cache: CapacityLossCache, overlap_count: int, slot: int) -> float:
    """Return the cost of the starts that the new lightpath would remove if it began at `slot`.

    It follows a call of `collect_overlapping_paths`. The loop is written to be vectorised.
    """
    window_start = slot - WINDOW_MARGIN
    word = bitset.get_word_index(window_start)
    low_words = cache.overlap_starts[word + 1]
    high_words = cache.overlap_starts[word + 2]
    conflict_masks = cache.overlap_terms[0]
    linear = cache.overlap_terms[1]
    quadratic = cache.overlap_terms[2]
    total = 0
    for column in range(overlap_count):
        window = bitset.join_words(low_words[column], high_words[column], window_start)
        lost_count = count_ones(window & np.uint64(conflict_masks[column]))
        total += lost_count * (linear[column] + lost_count * quadratic[column])
    return total / COST_SCALE


@inline
def _start_visit(cache: CapacityLossCache) -> int:
    """Return a visit number that no monitored path has yet."""
    cache.paths[-1].visit += 1
    return cache.paths[-1].visit
