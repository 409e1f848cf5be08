"""Spare transceivers in the route search. A spare makes one end of a new lightpath free at its node.

While a part has a spare anywhere, the setup cost of its modes excludes their transceivers, and each end of a
new lightpath pays for its own. No step of the search then has a negative cost.
"""

import math

from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.search.labels import RECEIVE, TRANSMIT, Label, SearchWorkspace
from slicewave.grooming.search.query import EdgeCosts
from slicewave.jit import inline, inner


@inline
def has_spare_anywhere(network: OpticalNetwork, search: SearchWorkspace, mode: int) -> bool:
    """Return whether some node has a spare transceiver that can run `mode`."""
    return (
        search.status[0].spare_count > 0 and search.spare_counts[-1, network.mode_table.modes[mode].part] > 0
    )


@inner
def compute_end_cost(
    network: OpticalNetwork, search: SearchWorkspace, costs: EdgeCosts, label: Label
) -> float:
    """Return what a transceiver at the node of the optical `label` adds to the setup cost of its mode."""
    if not has_spare_anywhere(network, search, label.mode):
        return 0.0
    modes = network.mode_table.modes
    mode_row = modes[label.mode]
    spare_count = search.spare_counts[label.node, mode_row.part]
    if label.kind == TRANSMIT:
        router_label = search.labels[search.labels[label.parent].parent]
        if router_label.kind == RECEIVE and modes[router_label.mode].part == mode_row.part:
            spare_count -= 1  # the new lightpath that ends at this node has taken one
    if spare_count > 0:
        return 0.0
    if not mode_row.is_orderable:
        return math.inf
    return costs.setup_factor * costs.coefficients.cost * mode_row.cost / 2
