"""Route searches on variants of a network in which a constraint is relaxed, to find out which one binds."""

from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import UNLIMITED, OpticalNetwork
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.search.auxiliary import find_auxiliary_route
from slicewave.grooming.search.weights import Weights
from slicewave.grooming.state import GroomingState

_SHORT_ROUTE_WEIGHTS = Weights(wavelength_link=100, lightpath=100).array()


class ProbeSegment(NamedTuple):
    """One lightpath of the route that a probe has found."""

    fibres: list[int]  # empty for a lightpath that is already active
    mode: int
    arc: int  # NONE for a new lightpath


ProbeRoute = list[ProbeSegment]


def probe_route(
    state: GroomingState, network: OpticalNetwork, spectrum: Spectrum, demand: Demand
) -> ProbeRoute:
    """Return a short route for `demand` on a variant of the network and spectrum, or [] if there is none."""
    search = state.search
    segment_count = find_auxiliary_route(network, spectrum, search, demand, _SHORT_ROUTE_WEIGHTS, False)
    segments = search.segments[:segment_count][["arc", "mode", "first", "last"]].tolist()
    return [
        ProbeSegment(search.fibres[first:last].tolist(), mode, arc) for arc, mode, first, last in segments
    ]


def list_new_fibres(route: ProbeRoute) -> list[int]:
    """Return the fibres of the new lightpaths of `route`, in order."""
    return [fibre for segment in route for fibre in segment.fibres]


def describe_link(state: GroomingState, fibre: int) -> str:
    """Return "link" and the name of the link of `fibre`."""
    link = state.topology.links[state.network.link[fibre]]
    return f"link {state.topology.get_link_name(link.id)}"


def relax_transceivers(network: OpticalNetwork) -> OpticalNetwork:
    """Return `network` with a router and unlimited transceivers at every node."""
    transceivers = np.full_like(network.transceivers, UNLIMITED)
    return network._replace(transceivers=transceivers, has_transceiver_limits=False)


def relax_bypass(network: OpticalNetwork) -> OpticalNetwork:
    """Return `network` with a ROADM at every node."""
    return network._replace(can_bypass=np.ones_like(network.can_bypass), has_bypass_limits=False)


def relax_orderability(network: OpticalNetwork) -> OpticalNetwork:
    """Return `network` with every mode orderable for the route search."""
    modes = network.mode_table.modes.copy()
    modes["is_orderable"] = True
    return network._replace(mode_table=network.mode_table._replace(modes=modes))


def relax_impairments(network: OpticalNetwork, keeps_reach: bool = False) -> OpticalNetwork:
    """Return `network` without the limits on signal quality and, unless `keeps_reach`, on length."""
    limits = network.mode_table.impairment_limits.copy()
    limits[:, int(keeps_reach) :] = UNLIMITED
    mode_table = network.mode_table._replace(
        impairment_limits=limits,
        penalties=np.zeros((len(limits), 0, 0), np.int64),
        is_as_tolerant=np.zeros((0, 0), np.bool_),
    )
    return network._replace(mode_table=mode_table)
