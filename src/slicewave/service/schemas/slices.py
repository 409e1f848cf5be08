"""The schemas of slice requests and decisions."""

from typing import Annotated

from pydantic import Field, RootModel

from slicewave.service.schemas.common import (
    BaseDecision,
    BasePage,
    BaseRequest,
    BatchRelease,
    ExtensibleModel,
    LostEntry,
    Name,
    Quantity,
    ReleaseResponse,
    StrictModel,
)
from slicewave.service.schemas.lightpaths import Lightpath

FunctionIds = Annotated[list[Name], Field(min_length=2)]


class Function(ExtensibleModel):
    """A virtual network function. Any additional key is a node resource, such as `ram`."""

    __pydantic_extra__: dict[str, Quantity]
    id: Name
    cpu: Quantity = 0
    hosts: Annotated[list[Name], Field(min_length=1)] | Name | None = None
    """The ids, labels or tags of the nodes that may host it."""
    processing_ms: Quantity = 0


class VirtualLink(StrictModel):
    source: Name
    target: Name
    bandwidth: Quantity | list[Quantity]
    """On lightpaths it is in Gbps in each direction, and may be a list with a value for each period."""
    reverse_bandwidth: Quantity | list[Quantity] | None = None
    """On lightpaths, the bandwidth from `target` to `source`, if it differs."""
    max_latency_ms: Quantity | None = None
    protected: bool = False


class ServiceChain(StrictModel):
    through: FunctionIds
    max_latency_ms: Quantity


class AntiAffinityGroup(StrictModel):
    functions: FunctionIds
    by: Name | None = None


class SliceRequest(BaseRequest):
    nodes: list[Function] = Field(min_length=1, examples=[[{"id": "upf", "cpu": 8}, {"id": "smf", "cpu": 4}]])
    links: list[VirtualLink] = Field([], examples=[[{"source": "upf", "target": "smf", "bandwidth": 10}]])
    share_nodes: bool = False
    service_class: Name | None = Field(None, alias="class")
    chains: list[ServiceChain] = Field([], examples=[[]])
    apart: list[AntiAffinityGroup | FunctionIds] = Field([], examples=[[]])
    together: list[FunctionIds] = Field([], examples=[[]])
    value: Quantity | None = None


class SlicePatch(ExtensibleModel):
    """Any keys of a SliceRequest. Each replaces the slice's entire value for that key; null removes it."""


class SliceBatch(RootModel[list[SliceRequest | BatchRelease]]):
    """Each request needs its `id`."""


class PathLightpath(StrictModel):
    """A lightpath of a virtual link, written in the direction from its source to its target."""

    path: list[str]
    links: list[str]
    wavelength: int
    mode: str | None


class SlicePath(StrictModel):
    source: str
    target: str
    path: list[str]
    links: list[str]
    backup: list[str] | None = None
    """The backup path of a protected link. It is null if a failure has left the link without one."""
    backup_links: list[str] | None = None
    shared_srlgs: list[str] = Field([])
    """The SRLGs that both paths traverse, against which the backup does not protect. Only from format 1."""
    switched: bool = False
    """Whether a failure switched the link to this path, which was its backup."""
    lightpaths: list[PathLightpath] = Field([])
    """The working route. It is present only on lightpaths, like the keys below."""
    backup_lightpaths: list[PathLightpath] | None = None
    latency_ms: float | None = None


class SliceDecision(BaseDecision, extra="allow"):
    hosts: dict[str, str]
    paths: list[SlicePath]
    moved: list["SliceDecision"] = Field([])
    """The slices that were migrated to admit this one."""
    moved_functions: list[str] = Field([])
    """The functions that changed host when the slice was resized."""
    lightpaths: list[Lightpath] = Field([])
    """Each lightpath that the slice uses, with its id. Only on lightpaths, like the next two keys."""
    set_up: list[Lightpath] = Field([])
    tear_down: list[Lightpath] = Field([])


class SliceReleaseResponse(ReleaseResponse):
    set_up: list[Lightpath] = Field([])
    tear_down: list[Lightpath] = Field([])


class SlicePage(BasePage):
    items: list[SliceDecision | LostEntry]
