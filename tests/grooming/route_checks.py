"""Helpers that evaluate routes independently of the searches."""

import math

from slicewave.core.errors import VerificationError


def is_rejected(check, *arguments):
    """Return whether `check(*arguments)` raises VerificationError."""
    try:
        check(*arguments)
    except VerificationError:
        return True
    return False


def compute_route_cost(state, route, weights):
    """Return the cost of `route` in the auxiliary graph of `state`, or infinity if it is None."""
    if route is None:
        return math.inf
    active_lightpaths = state.lightpaths
    cost = weights.grooming * (len(route) - 1)
    for lightpath in route:
        if lightpath in active_lightpaths:
            cost += weights.mux + weights.lightpath + weights.demux
        else:
            hops = len(lightpath.links)
            cost += weights.transmitter + weights.receiver
            cost += hops * weights.wavelength_link + (hops - 1) * weights.bypass
    return cost
