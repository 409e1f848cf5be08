"""The distributions of generated requests, as a scenario or a `Workload` states them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from slicewave.core import input_limits
from slicewave.core.settings import Settings
from slicewave.ranges import Range


def _is_unset(value: Any) -> bool:
    """Return whether to omit `value` from the stored form, which checkpoints compare."""
    return not value


class FunctionTemplate(Settings):
    """A named function of a request class."""

    id: str
    resources: dict[str, Range] = Field(default_factory=dict)
    """Demands that replace or add to those of the class."""
    hosts: list[str] | None = None
    """The ids, labels or tags of the allowed hosts."""
    pinned: bool = False
    """Pin the function to one of its hosts, drawn for each request."""
    processing_ms: Range | None = Field(None, exclude_if=_is_unset)


class LinkTemplate(Settings):
    """A virtual link of a request class. An unset range is inherited from the class."""

    source: str
    target: str
    bandwidth: Range | None = None
    reverse_bandwidth: Range | None = Field(None, exclude_if=_is_unset)
    max_latency_ms: Range | None = None
    protected: bool = Field(False, exclude_if=_is_unset)


class ChainTemplate(Settings):
    """A service chain of a request class."""

    through: list[str]
    max_latency_ms: Range


class ApartTemplate(Settings):
    """An anti-affinity rule of a request class."""

    functions: list[str]
    by: str | None = None


class DemandRanges(Settings):
    """The ranges from which demands are drawn. The defaults are those of the DQMC paper."""

    cpu: Range = Range(low=5, high=10)
    """The CPU demand of each function."""
    resources: dict[str, Range] = Field(default_factory=dict)
    """The demands for other node resources, by name."""
    bandwidth: Range = Range(low=5, high=10)
    """The bandwidth of each virtual link."""
    reverse_bandwidth: Range | None = Field(None, exclude_if=_is_unset)
    """On lightpaths, its bandwidth from target to source. By default, both directions have the same."""
    max_latency_ms: Range | None = None
    """The latency bound of each virtual link. By default there is none."""


class RequestClass(DemandRanges):
    """The distribution of one class of requests."""

    name: str | None = None
    """The class under which metrics are reported."""
    weight: float = Field(1, gt=0)
    """Its arrival frequency, relative to the other classes."""
    shape: Literal["random", "chain", "star"] = "random"
    """The graph of the virtual links."""
    size: Range = Range(low=6, high=6)
    """The number of functions."""
    link_probability: float | None = Field(None, gt=0, le=1)
    """For a random shape, the p of G(n, p), which is redrawn until connected. The default is 2 ln n / n."""
    functions: list[FunctionTemplate] = Field(default_factory=list)
    """Named functions, instead of `size`."""
    links: list[LinkTemplate] = Field(default_factory=list)
    """Links between the named functions, instead of `shape`."""
    load_curve: list[Annotated[float, Field(ge=0, le=10**6)]] = Field(
        default_factory=list, exclude_if=_is_unset
    )
    """On lightpaths, the factor on every bandwidth in each period, such as the hours of a day."""
    share_nodes: bool = False
    """Whether several functions of a request may share a node."""
    chains: list[ChainTemplate] = Field(default_factory=list, exclude_if=_is_unset)
    """Service chains through the named functions."""
    apart: list[ApartTemplate] = Field(default_factory=list, exclude_if=_is_unset)
    """Anti-affinity rules on the named functions."""
    together: list[list[str]] = Field(default_factory=list, exclude_if=_is_unset)
    """Groups of named functions that must share a node."""
    value: Range | None = Field(None, exclude_if=_is_unset)
    """The revenue of a request, instead of the sum of its demands."""
    lifetime: Range = Range(low=5, high=10, integer=True)
    """How long a slice runs."""
    mean_lifetime: float | None = Field(None, gt=0)
    """The mean of exponential lifetimes, instead of `lifetime`."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        low = self.size.low
        high = self.size.high
        if not (low.is_integer() and high.is_integer() and 1 <= low <= high <= input_limits.MAX_FUNCTIONS):
            raise ValueError(
                f"size must be integers from 1 to {input_limits.MAX_FUNCTIONS}, got {low:g} to {high:g}"
            )
        for alternatives in (("size", "functions"), ("shape", "links"), ("lifetime", "mean_lifetime")):
            if self.model_fields_set.issuperset(alternatives):
                raise ValueError(f"give {' or '.join(alternatives)}, not both")
        if self.link_probability and (self.shape != "random" or self.links):
            raise ValueError("link_probability applies only to the random shape; remove it")
        return self


class DemandChange(DemandRanges):
    """Demands that replace those of every class, for requests that arrive from `start` until `end`."""

    start: float = Field(ge=0)
    end: float | None = None


def override_fields(base: RequestClass, overrides: DemandRanges) -> RequestClass:
    """Return a copy of `base` with the request class fields that are set explicitly in `overrides`."""
    explicit_keys = overrides.model_fields_set & RequestClass.model_fields.keys()
    updates = {key: getattr(overrides, key) for key in explicit_keys}
    if "lifetime" in updates:
        updates["mean_lifetime"] = None
    updates["resources"] = base.resources | overrides.resources
    return base.model_copy(update=updates)
