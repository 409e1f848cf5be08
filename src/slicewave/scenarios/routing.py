"""A routing scenario: a network, Poisson traffic, the rules, and failures and recoveries."""

from pydantic import Field

from slicewave.grooming.dynamic.trace import Poisson
from slicewave.network.events import EventSpec
from slicewave.scenarios.grooming import OpticalScenario


class RoutingScenario(OpticalScenario):
    """A scenario of `route`."""

    arrivals: Poisson | None = None
    events: list[EventSpec] = Field(default_factory=list)
    max_moves: int = Field(0, ge=0)
    """The maximum number of running flows to move in order to admit one."""
