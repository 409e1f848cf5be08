"""Generated traces: random, chain and star requests, with evenly spaced or Poisson arrivals."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, Self

from pydantic import Field, model_validator

from slicewave.network.topology import Topology
from slicewave.placement.request_classes import DemandChange, RequestClass, override_fields
from slicewave.placement.request_sampler import RequestSampler
from slicewave.placement.requests import Request


class Workload(RequestClass):
    """A generator of slice requests.

    It has every field of a request class, such as `size`, `cpu` and `lifetime`. If `classes` is set, those
    fields are the defaults of each class.

    Raises:
        InputError: A field is unknown or out of range, or two alternative fields are both set.
    """

    count: int = Field(1000, ge=1)
    """The number of requests."""
    arrivals: Literal["steps", "poisson"] = "steps"
    """Evenly spaced arrivals, or exponential inter-arrival times."""
    mean_gap: float = Field(1, gt=0)
    """The mean inter-arrival time."""
    classes: list[RequestClass] = Field(default_factory=list)
    """The classes from which each request is drawn, by weight."""
    changes: list[DemandChange] = Field(default_factory=list)
    """Time intervals with other demands. Where they overlap, the last one applies."""

    @model_validator(mode="after")
    def _require_equal_periods(self) -> Self:
        lengths = self._list_curve_lengths()
        if len(lengths) > 1:
            raise ValueError(
                f"one load_curve has {lengths[0]} periods and another {lengths[1]}; give all the same"
            )
        return self

    @property
    def period_count(self) -> int | None:
        """The length of the load curves, or None if no class has one."""
        return max(self._list_curve_lengths(), default=None)

    def _list_curve_lengths(self) -> list[int]:
        curves = [self.load_curve, *(request_class.load_curve for request_class in self.classes)]
        return sorted({len(curve) for curve in curves if curve})

    def generate(self, topology: Topology, seed: int = 0) -> Iterator[Request]:
        """Generate a trace.

        Args:
            topology: The network, from which the hosts of pinned functions are drawn.
            seed: The random seed.

        Returns:
            The first `count` requests of `stream`.

        Raises:
            InputError: While iterating, as in `stream`.
        """
        return islice(self.stream(topology, seed), self.count)

    def stream(self, topology: Topology, seed: int = 0) -> Iterator[Request]:
        """Generate requests indefinitely, ignoring `count`.

        Args:
            topology: The network. The requests depend on it only through the hosts of pinned functions.
            seed: The random seed.

        Yields:
            Requests in order of arrival, with the ids 0, 1, 2, ...

        Raises:
            InputError: A pinned function names an unknown host, a generated request is invalid, or
                `link_probability` is too low to give a connected graph.
        """
        yield from self.create_sampler(topology).iter_requests(seed)

    def create_sampler(self, topology: Topology) -> RequestSampler:
        """Return the sampler behind `stream`.

        Args:
            topology: The network, from which the hosts of pinned functions are drawn.

        Raises:
            InputError: A pinned function names an unknown host.
        """
        classes = [override_fields(self, request_class) for request_class in self.classes] or [self]
        return RequestSampler(topology, classes, self.changes, self.mean_gap, self.arrivals == "poisson")
