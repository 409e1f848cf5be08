"""Online grooming: routing one flow at a time, under the edge weights of the auxiliary graph."""

from slicewave.grooming.online.solvers import MinLp, MinTh, MinWl, ShortHops
from slicewave.grooming.search.weights import Weights

__all__ = ["MinLp", "MinTh", "MinWl", "ShortHops", "Weights"]
