"""The current state of the optical layer. Solvers propose routes, and the state checks and commits them."""

from slicewave.grooming.state.optical_layer import CarriedFlow, FlowMove
from slicewave.grooming.state.optical_state import GroomingState
from slicewave.grooming.state.protection_switching import Outage

__all__ = ["CarriedFlow", "FlowMove", "GroomingState", "Outage"]
