"""The compiled step of the grooming vector environment. `env` is always the index of a sub-environment."""

from typing import NamedTuple

from slicewave.environments.grooming_features import (
    update_spare_capacity,
    write_compact_features,
    write_flow_features,
    write_spare_capacity,
)
from slicewave.graph.sparse_set import get_set_size
from slicewave.grooming.model.cost_coefficients import CostCoefficients
from slicewave.grooming.model.demands import Demands, get_demand
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, clear_spectrum
from slicewave.grooming.search.labels import SearchWorkspace
from slicewave.grooming.spectrum_batch import get_lane_spectrum
from slicewave.grooming.state.commits import route_and_commit
from slicewave.jit import Float32Array, FloatArray, IntArray, inline, monomorphic_kernel
from slicewave.jit.prefetch import prefetch
from slicewave.jit.records import Record, Table
from slicewave.jit.references import by_reference, passed_by_reference

_MAX_PREFETCHED_ROWS = 64  # on a larger network, a search reads too few of the rows to gain from more


class FlowResult(Record):
    """The `CommitResult` of a environment's latest flow."""

    is_blocked: bool
    cost: float
    channels: int
    delay: int


@passed_by_reference
class GroomingBatch(NamedTuple):
    """The inputs that a batch of episodes shares, and then its state, whose first axis is the environment."""

    demands: Demands  # the flows of all days, and then one that has no nodes and no traffic
    weights: FloatArray  # action -> its edge weights
    coefficients: CostCoefficients
    usable_fraction: FloatArray  # by fibre
    spectrum: Spectrum
    first_flow: IntArray  # this and the next two are rows of `demands`
    next_flow: IntArray
    stop_flow: IntArray
    carried_count: IntArray
    results: Table[FlowResult]
    spare: Float32Array  # environment, fibre, slot, period; it has no rows unless observations are full


@monomorphic_kernel
def step_grooming_batch(
    network: OpticalNetwork,
    search: SearchWorkspace,
    batch: GroomingBatch,
    actions: IntArray,
    features: Float32Array,
) -> None:
    """Apply each of `actions` unless it is negative, and write the observations to the zeroed `features`.

    For a full observation, a row of `features` is the one-hot source and target, and the rate by period.
    """
    node_count = len(network.transceivers)
    is_full = len(batch.spare) > 0
    for env in range(len(actions)):
        _prefetch_env(batch, min(env + 1, len(actions) - 1))
        spectrum = by_reference(get_lane_spectrum(batch.spectrum, env))
        if actions[env] >= 0:
            demand = get_demand(batch.demands, batch.next_flow[env])
            weights = batch.weights[actions[env]]
            commit = route_and_commit(network, spectrum, search, demand, weights, batch.coefficients)
            result = batch.results[env]
            result.is_blocked = commit.segment_count == 0
            result.cost = commit.cost
            result.channels = commit.channels
            result.delay = commit.delay
            batch.next_flow[env] += 1
            batch.carried_count[env] += commit.segment_count > 0
            for index in range(commit.segment_count if is_full else 0):
                arc = search.segments[index].arc
                update_spare_capacity(network, spectrum, arc, batch.spare[env])
                # A new duplex lightpath also changes the capacity in the opposite direction.
                if network.directions == 2 and commit.channels:
                    update_spare_capacity(network, spectrum, arc ^ 1, batch.spare[env])
        elif batch.next_flow[env] == batch.first_flow[env]:
            clear_spectrum(network, spectrum)
            batch.carried_count[env] = 0
            if is_full:
                write_spare_capacity(network, spectrum, batch.spare[env])

        has_flow = batch.next_flow[env] < batch.stop_flow[env]
        demand = get_demand(batch.demands, batch.next_flow[env] if has_flow else -1)
        row = features[env]
        if not is_full:
            write_compact_features(network, spectrum, demand, batch.usable_fraction, row)
        elif has_flow:
            write_flow_features(network, demand, row, row[node_count:], row[2 * node_count :])


@inline
def _prefetch_env(batch: GroomingBatch, env: int) -> None:
    """Prefetch what the next search of `env` reads, which the others have evicted from the cache."""
    spectrum = get_lane_spectrum(batch.spectrum, env)
    prefetch(batch.demands.units, batch.next_flow[env])
    for arc_index in range(0, min(len(spectrum.outgoing_arcs), 2 * _MAX_PREFETCHED_ROWS), 2):
        prefetch(spectrum.outgoing_arcs, arc_index)
    # No lightpath is torn down within a day, so the active rows are the first ones.
    for lightpath in range(min(get_set_size(spectrum.active), _MAX_PREFETCHED_ROWS)):
        prefetch(spectrum.lightpaths, lightpath)
        prefetch(spectrum.load, lightpath)
