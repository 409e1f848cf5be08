"""The schemas of failures and their impact."""

from typing import Literal

from pydantic import Field

from slicewave.service.decisions import ChangeLabel
from slicewave.service.responses import Kind
from slicewave.service.schemas.common import LostEntry, StrictModel
from slicewave.service.schemas.flows import FlowDecision
from slicewave.service.schemas.lightpaths import LightpathChanges
from slicewave.service.schemas.slices import SliceDecision


class SliceImpact(StrictModel):
    moved: list[SliceDecision]
    lost: list[LostEntry]


class FlowImpact(LightpathChanges):
    moved: list[FlowDecision]
    """The flows whose working route or backup changed."""
    lost: list[LostEntry]
    switched: list[str] = Field([])
    """The flows that switched to their backups, for which no lightpath had to be set up."""
    unprotected: list[str] = Field([])
    """Every protected flow that lacks a backup after the event."""


class FailureReport(StrictModel):
    node: str | None = None
    link: str | None = None
    failed: bool
    slices: SliceImpact | None = None
    flows: FlowImpact | None = None


class AffectedEntry(StrictModel):
    kind: Kind
    id: str
    reason: str | None = None
    """Why it was lost."""
    change: ChangeLabel | None = None
    """How it was moved."""
    source: str | None = None
    """A flow's source node, with `target`."""
    target: str | None = None
    now: Literal["running", "protected", "unprotected", "lost", "released"]
    """Its current status. A running entry that requested protection is `protected` or `unprotected`."""


class FailureRecord(StrictModel):
    """`time`, `moved` and `lost` are present while the element is failed and the feed retains its failure."""

    node: str | None = None
    link: str | None = None
    failed: bool
    time: float | None = None
    moved: list[AffectedEntry] = Field([])
    lost: list[AffectedEntry] = Field([])


class ElementIds(StrictModel):
    nodes: list[str]
    links: list[str]
