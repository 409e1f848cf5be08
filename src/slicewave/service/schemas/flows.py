"""The schemas of flow requests and decisions."""

from typing import Literal

from pydantic import Field, RootModel

from slicewave.service.schemas.common import (
    BaseDecision,
    BasePage,
    BaseRequest,
    BatchRelease,
    LostEntry,
    Name,
    Quantity,
    ReleaseResponse,
    StrictModel,
)
from slicewave.service.schemas.lightpaths import Lightpath, LightpathChanges


class FlowRequest(BaseRequest):
    source: Name = Field(examples=["0"])
    target: Name = Field(examples=["1"])
    gbps: Quantity | list[Quantity] = Field(examples=[2.5])
    """The demand in each period, or one value for all periods."""
    max_latency_us: Quantity | None = None
    protected: bool = False
    """Reserve a backup route that shares no link or SRLG with the working route."""
    protection: Literal["shared", "1+1"] | None = None
    """The kind of backup. It implies `protected`. The capacity of a 1+1 backup is shared with nothing."""
    dedicated: bool | None = None
    """Give it lightpaths of its own, which only a dedicated flow in the opposite direction may share."""
    disjoint_group: Name | None = None
    """The working routes of different services in one group share no link or SRLG."""
    avoid: list[Name] | Name | None = None
    """The nodes, links, SRLGs and node tags that neither of its routes may cross."""
    backup_source: Name | None = None
    """The node at which its backup starts, if not `source`. It implies `protected`."""
    backup_target: Name | None = None
    """The node at which its backup ends, if not `target`. It implies `protected`."""
    part_of: Name | None = None
    """The service that it is a part or a direction of. By default, its id without the suffix /back."""


class FlowBatch(RootModel[list[FlowRequest | BatchRelease]]):
    """Each request needs its `id`."""


class SharedRisk(StrictModel):
    kind: Literal["link", "group", "node"]
    name: str


class FlowDecision(LightpathChanges, BaseDecision):
    source: str | None = None
    """A node's id, like `target`. Both can be absent from feed items of format version 1."""
    target: str | None = None
    lightpaths: list[Lightpath]
    backup: list[Lightpath] = Field([])
    partial_backup: list[Lightpath] = Field([])
    """A maximally disjoint backup of an `unprotected` flow. It covers every failure except `shared_risks`."""
    shared_risks: list[SharedRisk] = Field([])
    unprotected: str | None = None
    """Why a protected flow has no disjoint backup."""
    switched: bool = False
    """Whether a failure switched the flow to this route, which was its backup."""
    latency_us: float | None
    moved: list["FlowDecision"] = Field([])
    """The flows that were moved to admit this one, in order. Each has its `set_up` before its `tear_down`."""
    moved_for: str | None = None
    """The id of the flow that this one was moved to admit, if that is its latest change."""


class FlowReleaseResponse(ReleaseResponse, LightpathChanges):
    pass


class FlowPage(BasePage):
    items: list[FlowDecision | LostEntry]
