"""The edge weights of the auxiliary graph, which define the policy of an online solver."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from slicewave.core.settings import Settings
from slicewave.jit import FloatArray, inline

Weight = Annotated[float, Field(ge=0, le=10**12)]


class Weights(Settings):
    """The eight edge weights of the auxiliary graph. The defaults are those of minWL."""

    grooming: Weight = 0
    """The cost of passing through a router from one lightpath to the next."""
    mux: Weight = 0
    """The cost of multiplexing onto an existing lightpath."""
    demux: Weight = 0
    """The cost of demultiplexing from an existing lightpath."""
    transmitter: Weight = 20
    """The cost of starting a new lightpath."""
    receiver: Weight = 20
    """The cost of terminating a new lightpath."""
    bypass: Weight = 0
    """The cost per node that a new lightpath passes through optically."""
    wavelength_link: Weight = 1000
    """The cost per fibre of a new lightpath."""
    lightpath: Weight = 1
    """The cost of traversing an existing lightpath, regardless of its length."""

    def array(self) -> FloatArray:
        """Return the eight weights in the order of their fields, for `GroomingState.cheapest_route`."""
        return np.array([getattr(self, name) for name in Weights.model_fields], np.float64)


class StepCosts(NamedTuple):
    """The costs of the three kinds of step, which are sums of edge weights, and some of their terms."""

    traversal: float  # traversing an active lightpath
    start: float  # starting a new lightpath, including its first link
    extend: float  # extending a new lightpath by one link
    grooming: float  # the term of `traversal` and `start` that does not apply to a route's first lightpath
    transceivers: float  # the term of `start` for the transmitter and the receiver
    link: float  # the term of `start` and `extend` for the link


@inline
def compute_step_costs(weights: FloatArray) -> StepCosts:
    """Return the step costs for the result of `Weights.array`."""
    grooming, mux, demux, transmitter, receiver, bypass, wavelength_link, lightpath = weights
    return StepCosts(
        traversal=grooming + mux + lightpath + demux,
        start=grooming + transmitter + wavelength_link + receiver,
        extend=bypass + wavelength_link,
        grooming=grooming,
        transceivers=transmitter + receiver,
        link=wavelength_link,
    )
