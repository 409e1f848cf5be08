"""The observation of the grooming agents: the spectrum aggregated at each node, and the next flow.

The paper's state is the residual capacity of each wavelength on each link, by period; it does not say how
that becomes node features. Here, a node has the residual capacity of its outgoing active channels by period,
and the counts below. Each is a mean over the node's fibres, so no shape depends on the number of wavelengths.
"""

from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.episodes import LaneState
from slicewave.grooming.model.demands import Demand, Demands, get_demand
from slicewave.grooming.model.feasibility import has_residual_capacity
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum, find_channel_arc, get_arc_load, is_channel_free
from slicewave.grooming.spectrum_batch import get_lane_spectrum
from slicewave.jit import Float32Array, IntArray, inline, kernel
from slicewave.learning.model_files import ModelFile
from slicewave.network.topology import Topology

# The columns of a node's features.
SOURCE = 0  # whether it is the flow's source
TARGET = 1
ACTIVE_OUT = 2  # the outgoing channels that belong to a lightpath
ACTIVE_IN = 3
USABLE_OUT = 4  # those of them with enough residual capacity for the flow
USABLE_IN = 5
FREE_OUT = 6  # the fraction of outgoing channels that are free
PEAK_OUT = 7  # the peak load of the outgoing channels
FIRST_PERIOD_FEATURE = 8  # from here on, the outgoing residual capacity in each period

_DEMAND_SCALE = (
    4.0  # a flow is usually a small fraction of a wavelength; this matches it to the other features
)


class Observation(NamedTuple):
    """One observation or, with a leading axis, a batch."""

    nodes: Float32Array  # node, feature
    flow: Float32Array  # the one-hot source, the one-hot target, and the demand by period


class ModelLayout(NamedTuple):
    """What determines the shape of a model. The field names are keys in model files."""

    nodes: tuple[str, ...]  # the node ids, in the order of the observation's rows
    neighbours: tuple[tuple[int, ...], ...]  # node -> its adjacent nodes
    periods: int
    actions: int  # the number of actions

    @classmethod
    def from_topology(cls, topology: Topology, periods: int, action_count: int) -> "ModelLayout":
        """Return the layout of a new model for `topology`."""
        neighbours: list[set[int]] = [set() for _ in topology.nodes]
        for link in topology.links:
            source = topology.node_index[link.source]
            target = topology.node_index[link.target]
            neighbours[source].add(target)
            neighbours[target].add(source)
        node_ids = tuple(node.id for node in topology.nodes)
        return cls(node_ids, tuple(tuple(sorted(nodes)) for nodes in neighbours), periods, action_count)

    @classmethod
    def from_model(cls, model: ModelFile) -> "ModelLayout":
        """Return the layout that is stored in `model`."""
        layout = cls(**model.description["layout"])
        return layout._replace(nodes=tuple(layout.nodes), neighbours=tuple(map(tuple, layout.neighbours)))

    def allocate_observation(self, *batch_shape: int) -> Observation:
        """Return a zeroed observation with the leading axes `batch_shape`."""
        node_count = len(self.nodes)
        return Observation(
            np.zeros((*batch_shape, node_count, FIRST_PERIOD_FEATURE + self.periods), np.float32),
            np.zeros((*batch_shape, 2 * node_count + self.periods), np.float32),
        )

    def map_node_rows(self, topology: Topology, periods: int) -> IntArray:
        """Return the observation row of each node of `topology`, which may list them in another order.

        Raises:
            InputError: `topology` has other nodes or links, or `periods` is not a multiple of the model's.
        """
        actual = ModelLayout.from_topology(topology, periods, self.actions)
        for kind, trained_names, actual_names in (
            ("node", set(self.nodes), set(actual.nodes)),
            ("link", self._get_link_names(), actual._get_link_names()),
        ):
            if trained_names != actual_names:
                name = min(trained_names ^ actual_names)
                preposition = "with" if name in trained_names else "without"
                raise InputError(
                    f'it was trained on a network {preposition} the {kind} "{name}"; '
                    "train a model on this topology"
                )
        if periods % self.periods:
            raise InputError(
                f"it was trained on days of {self.periods} periods, and this traffic has {periods}; "
                f"give a multiple of {self.periods} periods, or train on this traffic"
            )
        row_by_node_id = {node_id: row for row, node_id in enumerate(self.nodes)}
        return np.array([row_by_node_id[node_id] for node_id in actual.nodes])

    def _get_link_names(self) -> set[str]:
        return {
            " - ".join(sorted((self.nodes[node], self.nodes[neighbour])))
            for node, neighbours in enumerate(self.neighbours)
            for neighbour in neighbours
        }


@kernel
def observe_state(
    network: OpticalNetwork, spectrum: Spectrum, demand: Demand, node_rows: IntArray, observation: Observation
) -> None:
    """Fill a zeroed `observation`. Traffic of several days is reduced to its maximum in each period."""
    node_count = len(node_rows)
    periods = observation.nodes.shape[1] - FIRST_PERIOD_FEATURE
    scale = 1 / max(network.mode_table.max_capacity, 1)
    for fibre in range(len(network.head)):
        tail = network.tail[fibre]
        head = network.head[fibre]
        tail_features = observation.nodes[node_rows[tail]]
        head_features = observation.nodes[node_rows[head]]
        tail_weight = 1 / (network.first_fibre[tail + 1] - network.first_fibre[tail])  # 1 / degree
        head_weight = 1 / (network.first_fibre[head + 1] - network.first_fibre[head])
        for wavelength in range(network.slot_count):
            owner = spectrum.owner[fibre, wavelength]
            if owner == NONE:
                if is_channel_free(spectrum, fibre, wavelength):
                    tail_features[FREE_OUT] += tail_weight / network.slot_count
                continue
            lightpath = spectrum.lightpaths[owner]
            arc = find_channel_arc(network, spectrum, fibre, wavelength)
            tail_features[ACTIVE_OUT] += tail_weight
            head_features[ACTIVE_IN] += head_weight
            tail_features[PEAK_OUT] += tail_weight * scale * lightpath.peak
            if has_residual_capacity(spectrum, arc, demand):
                tail_features[USABLE_OUT] += tail_weight
                head_features[USABLE_IN] += head_weight
            for period in range(periods):
                load = _find_max_over_days(get_arc_load(spectrum, arc), period, periods)
                tail_features[FIRST_PERIOD_FEATURE + period] += (
                    tail_weight * scale * (lightpath.capacity - load)
                )
    source = node_rows[demand.source]
    target = node_rows[demand.target]
    observation.nodes[source, SOURCE] = 1
    observation.nodes[target, TARGET] = 1
    observation.flow[source] = 1
    observation.flow[node_count + target] = 1
    for period in range(periods):
        units = _find_max_over_days(demand.units, period, periods)
        observation.flow[2 * node_count + period] = _DEMAND_SCALE * scale * units


@inline
def _find_max_over_days(units: IntArray, period: int, periods_per_day: int) -> int:
    """Return the maximum of `units[period::periods_per_day]`."""
    max_units = units[period]
    index = period + periods_per_day
    while index < len(units):
        max_units = max(max_units, units[index])
        index += periods_per_day
    return max_units


@kernel
def observe_episodes(
    network: OpticalNetwork, demands: Demands, state: LaneState, node_rows: IntArray, batch: Observation
) -> None:
    """Call `observe_state` for each running lane of `state`, with that lane's part of `batch`."""
    for lane in range(len(state.flow)):
        if state.flow[lane] < state.stop[lane]:
            demand = get_demand(demands, state.flow[lane])
            observation = Observation(batch.nodes[lane], batch.flow[lane])
            observe_state(network, get_lane_spectrum(state.spectrum, lane), demand, node_rows, observation)
