"""The optical layer as placement solvers see it: a graph of fibre links, each with a bandwidth and a latency.

The graph is a relaxation. It omits transceivers, reach, spectrum continuity and router hops, so a request
that does not fit it does not fit the lightpaths either.

In two stages, hosts are chosen without any view of the transceivers. Each link then also has a planning
bandwidth, as an operator would give the IP layer, which keeps the first stage from overloading them.
"""

import numpy as np

from slicewave.graph import bitset
from slicewave.graph.dijkstra import (
    NO_TARGET,
    DijkstraWorkspace,
    create_dijkstra_workspace,
    search_from,
)
from slicewave.graph.sparse_set import get_member, get_set_size
from slicewave.grooming.model.network import NONE, UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.jit import IntArray, kernel, monomorphic_kernel
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import FAILED
from slicewave.quantities import units_down

# The share of a link's transceiver capacity that the first of two stages may fill. With more, lightpaths run
# out and routes grow long; with less, capacity stays idle.
_PLANNING_FILL = 0.9


class FibreGraph:
    """Derives the capacities and latencies of the fibre links from an optical network.

    Args:
        network: The static arrays of a network with duplex lightpaths.
        planning_bandwidth: For each link, a further limit on its mean load. By default there is none.

    Attributes:
        capacity: For each link, the bandwidth of its usable slots in the most efficient mode, or its planning
            bandwidth if that is lower.
        is_relaxation: Whether no planning bandwidth is lower.
        delay: For each link, its propagation delay in picoseconds.
    """

    def __init__(self, network: OpticalNetwork, planning_bandwidth: IntArray | None = None) -> None:
        modes = network.mode_table.modes
        self._slot_capacity = int((-(-modes["capacity"] // modes["width"])).max())
        self._first_fibre = np.unique(network.link, return_index=True)[1]  # of each link
        slot_counts = np.bitwise_count(network.usable[self._first_fibre]).sum(axis=1, dtype=np.int64)
        self._spectrum_capacity = slot_counts * self._slot_capacity
        self.capacity: IntArray = self._spectrum_capacity
        if planning_bandwidth is not None:
            self.capacity = np.minimum(self.capacity, planning_bandwidth)
        self.is_relaxation = np.array_equal(self.capacity, self._spectrum_capacity)
        self._loads = np.zeros_like(self.capacity)  # a work array
        self.delay: IntArray = network.delay[self._first_fibre]
        self._fibre_delay = network.delay
        self._dijkstra = create_dijkstra_workspace(network.first_fibre, network.head, int)
        self._min_delays: dict[int, list[int]] = {}  # by source node

    def write_residuals(
        self, network: OpticalNetwork, spectrum: Spectrum, residuals: IntArray, is_planned: bool = True
    ) -> None:
        """Write to `residuals` the mean bandwidth that each link could still carry at most, or FAILED.

        Unless `is_planned`, the planning bandwidths do not apply.
        """
        limits = self.capacity if is_planned else self._spectrum_capacity
        _write_residuals(
            network, spectrum, self._first_fibre, self._slot_capacity, limits, self._loads, residuals
        )

    def get_min_delay(self, source: int, target: int) -> int:
        """Return the least propagation delay between two nodes in picoseconds, ignoring failures."""
        if source not in self._min_delays:
            _find_min_delays(self._dijkstra, self._fibre_delay, source)
            self._min_delays[source] = self._dijkstra.cost.tolist()
        return self._min_delays[source][target]


def compute_planning_bandwidth(topology: Topology, network: OpticalNetwork) -> IntArray:
    """Return each link's stated `bandwidth`, or else most of what the transceivers at its ends can carry.

    A node's transceivers are divided evenly among its links, and the end with more of them counts. No link
    gets less than one lightpath.
    """
    transceivers_per_fibre = network.transceivers / np.diff(network.first_fibre).clip(1)
    lightpath_counts = np.ones(len(topology.links))
    np.maximum.at(lightpath_counts, network.link, _PLANNING_FILL * transceivers_per_fibre[network.tail])
    bandwidth = (
        np.minimum(lightpath_counts * network.mode_table.max_capacity, UNLIMITED).round().astype(np.int64)
    )
    for index, link in enumerate(topology.links):
        if link.bandwidth is not None:
            bandwidth[index] = units_down(link.bandwidth)
    return bandwidth


@monomorphic_kernel
def _write_residuals(
    network: OpticalNetwork,
    spectrum: Spectrum,
    first_fibre: IntArray,
    slot_capacity: int,
    limits: IntArray,
    loads: IntArray,
    residuals: IntArray,
) -> None:
    for link in range(len(residuals)):
        residuals[link] = slot_capacity * bitset.count_members(spectrum.free[first_fibre[link]])
        loads[link] = 0
    _, direction_count, period_count = spectrum.load.shape
    for index in range(get_set_size(spectrum.active)):
        lightpath = get_member(spectrum.active, index)
        working_load = 0
        for direction in range(direction_count):
            for period in range(period_count):
                working_load += spectrum.load[lightpath, direction, period]
                if len(spectrum.spare_capacity):  # further backups may share it
                    working_load -= spectrum.spare_capacity[lightpath, direction, period]
        row = spectrum.lightpaths[lightpath]
        mean_load = working_load // (direction_count * period_count)
        fibre = row.first_fibre
        while fibre != NONE:
            residuals[network.link[fibre]] += row.capacity - mean_load
            loads[network.link[fibre]] += mean_load
            fibre = spectrum.next_fibre[fibre, row.slot]
    for link in range(len(residuals)):
        residuals[link] = max(min(residuals[link], limits[link] - loads[link]), 0)
        if spectrum.down[first_fibre[link]]:
            residuals[link] = FAILED


@kernel
def _find_min_delays(workspace: DijkstraWorkspace, fibre_delay: IntArray, source: int) -> None:
    search_from(workspace, fibre_delay, source, NO_TARGET)
