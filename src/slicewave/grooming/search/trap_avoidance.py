"""A fast heuristic for a working path and a disjoint backup path, which saves most MILPs on large networks.

It routes the working path, and then the backup path at a high cost for each shared risk. If they still share
one, the working path pays more for that risk in the next round.
"""

import math

import numpy as np

from slicewave.graph.dijkstra import DijkstraWorkspace, create_dijkstra_workspace, search_from
from slicewave.grooming.model.demands import Demand, get_backup_demand
from slicewave.grooming.model.loads import keep_covered_risks
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.jit import BoolArray, FloatArray, IntArray, WordArray, monomorphic_kernel

_MAX_ROUNDS = 12  # more seldom find a pair, and delay the exact search


def find_disjoint_backup_path(
    network: OpticalNetwork, demand: Demand, is_usable: BoolArray, shared_risks: WordArray
) -> IntArray | None:
    """Return the fibres of a backup path that leaves a working path, or None if none was found.

    Args:
        network: The static arrays, with risks.
        demand: Gives the endpoints of the two paths, and the risks to cover.
        is_usable: Whether each fibre is usable, in one row for the working path and one for the backup path.
            Each row must join the endpoints of its path.
        shared_risks: The only covered risks that the two paths may share.
    """
    dijkstra = create_dijkstra_workspace(network.first_fibre, network.head, float)
    lengths = network.length + 1.0
    working_weights, backup_weights = np.where(is_usable, lengths, math.inf)

    def find_path(weights: FloatArray, path_demand: Demand) -> IntArray:
        fibres = np.empty(len(network.transceivers), np.int64)
        return fibres[
            : _write_path(network, dijkstra, weights, path_demand.source, path_demand.target, fibres)
        ]

    for _ in range(_MAX_ROUNDS):
        working_path = find_path(working_weights, demand)
        risks = np.bitwise_or.reduce(network.risk_mask[working_path]) & ~shared_risks
        keep_covered_risks(network, demand, risks)
        has_risk = (network.risk_mask & risks).any(axis=1)
        backup_path = find_path(backup_weights + has_risk * lengths.sum(), get_backup_demand(demand))
        risks &= np.bitwise_or.reduce(network.risk_mask[backup_path])
        if not risks.any():
            return backup_path
        working_weights[(network.risk_mask & risks).any(axis=1)] += lengths[working_path].sum() / 4
    return None


@monomorphic_kernel
def _write_path(
    network: OpticalNetwork,
    dijkstra: DijkstraWorkspace,
    weights: FloatArray,
    source: int,
    target: int,
    out: IntArray,
) -> int:
    """Write the fibres of the shortest path to `out`, last first, and return their number."""
    hop_count = 0
    node = target if search_from(dijkstra, weights, source, target) else source
    while node != source:
        out[hop_count] = dijkstra.parent_arc[node]
        node = network.tail[out[hop_count]]
        hop_count += 1
    return hop_count
