"""The schemas of drains."""

from typing import Literal

from pydantic import Field

from slicewave.service.schemas.common import EntryReason, StrictModel
from slicewave.service.schemas.failures import AffectedEntry, FlowImpact, SliceImpact


class EntryReference(StrictModel):
    kind: Literal["slice", "flow"]
    id: str


class MigrationRound(StrictModel):
    """One make-before-break step. Carry out its three lists in this order."""

    set_up: list[str]
    """The ids of lightpaths, like `tear_down`."""
    move: list[EntryReference]
    """The slices and flows to give their new routes, one after another."""
    tear_down: list[str]


class DrainReport(StrictModel):
    """A drain loses nothing, so both lists `lost` are empty."""

    node: str | None = None
    link: str | None = None
    drained: bool
    slices: SliceImpact | None = None
    flows: FlowImpact | None = None
    remaining: list[EntryReason]
    """The slices and flows that could not leave the element."""
    rounds: list[MigrationRound]
    """The order of the moves. It is empty at the end of a drain."""


class DrainRecord(StrictModel):
    """The keys after `drained` are present while the element is drained and the feed retains its drain."""

    node: str | None = None
    link: str | None = None
    drained: bool
    time: float | None = None
    moved: list[AffectedEntry] = Field([])
    lost: list[AffectedEntry] = Field([])
    remaining: list[EntryReason] = Field([])
    """Those that could not leave the element, and still use it."""
