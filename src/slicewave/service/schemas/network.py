"""The schemas of the topology and its utilisation."""

from typing import Any

from pydantic import Field

from slicewave.service.responses import Kind
from slicewave.service.schemas.common import StrictModel
from slicewave.service.schemas.failures import ElementIds


class _BaseLoad(StrictModel):
    running: int
    lost: int
    unprotected: int
    """How many of the running ones ask for protection, and have no fully disjoint backup."""


class SliceLoad(_BaseLoad):
    nodes: dict[str, list[float]]
    """For each resource, the utilisation of each node, from 0 to 1."""
    links: list[float] = Field([])
    """The utilisation of each link's bandwidth, from 0 to 1. It is absent if slices are on lightpaths."""


class FlowLoad(_BaseLoad):
    links: list[float]
    """The utilisation of the wavelengths of each link's busier fibre, from 0 to 1."""
    lightpaths: int
    wavelength_links: int


class Load(StrictModel):
    """Nodes and links are in the order of /v1/network."""

    network: str
    """The `id` of /v1/network."""
    failed: ElementIds
    drained: ElementIds
    slices: SliceLoad | None = None
    flows: FlowLoad | None = None


class UseCounts(StrictModel):
    working: int
    backup: int


class BandwidthUse(StrictModel):
    working: float
    backup: float


class ElementUsage(StrictModel):
    """What uses one node or link. A slice or flow that uses it in both ways is counted in both."""

    slices: UseCounts
    flows: UseCounts
    lightpaths: UseCounts
    """Those that carry a working route, and those that carry only backups."""
    bandwidth: BandwidthUse
    """What slices reserve of a link's own bandwidth."""


class Utilisation(StrictModel):
    kind: Kind
    id: str
    name: str
    resource: str
    share: float
    """The fraction of the resource that is in use."""


class UtilisationRanking(StrictModel):
    items: list[Utilisation]


class Network(StrictModel):
    id: str
    """It changes whenever any other key does, whether by a change of the network or at a restart."""
    name: str
    solvers: dict[str, str]
    """The solver of `slices` and of `flows`, for those that are served."""
    transport: str
    """What carries the virtual links of slices: `links` or `lightpaths`."""
    periods: int
    wavelengths: int | None
    wavelength_gbps: float | None
    has_wide_channels: bool
    """Whether a lightpath may occupy several slots, so that `wavelengths` counts slots."""
    nodes: list[dict[str, Any]]
    links: list[dict[str, Any]]
