"""Base classes, and the schemas that slices and flows share."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from slicewave.quantities import MAX_QUANTITY
from slicewave.service.decisions import ChangeLabel
from slicewave.service.responses import STATUS_BY_ERROR_CODE

MAX_ID_LENGTH = 200
MAX_BATCH_ITEMS = 1_000

Quantity = Annotated[float, Field(ge=0, le=MAX_QUANTITY)]
Name = str | int


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ExtensibleModel(StrictModel, extra="allow"):
    pass


class ErrorResponse(ExtensibleModel):
    """The request changed nothing. With the code `no_room`, this is also the rejected decision.

    For an atomic batch, `item` is the number of the item that failed, from 1, and `reply` is its response.
    For a change of the network, `affected` lists the slices and flows that it would break, and `drain_first`
    the nodes and links to drain.
    """

    code: str = Field(json_schema_extra={"enum": list(STATUS_BY_ERROR_CODE)})
    reason: str


class BaseEntry(StrictModel):
    id: str
    request: dict[str, Any] | None = None
    """The request body. It is present only in a list with `requests=true`."""


class EntryReason(StrictModel):
    """A slice or flow that stands in the way of a drain or of a change of the network."""

    kind: Literal["slice", "flow"]
    id: str
    reason: str


class PreemptedEntry(StrictModel):
    kind: Literal["slice", "flow"]
    id: str
    lost: bool
    """False if it was placed again."""


class BaseRequest(StrictModel):
    id: Name = ""
    """If present, it must equal the id in the URL."""
    priority: int = 0
    """After a failure, slices and flows of higher priority are restored first."""
    preempt: bool = False
    """If it does not fit, displace slices or flows of lower priority."""


class Reprotection(StrictModel):
    reprotected: list[str] = Field([])
    """The flows that got a backup in the capacity that this request freed."""


class BaseDecision(Reprotection, BaseEntry):
    accepted: Literal[True]
    change: ChangeLabel | None = None
    """How this decision differs from the previous one, if the controller changed it."""
    preempted: list[PreemptedEntry] = Field([])
    """The slices and flows that were displaced to admit this one."""


class LostEntry(BaseEntry):
    """A slice or flow that could not be restored after a failure."""

    accepted: Literal[False]
    lost: Literal[True]
    reason: str
    source: str | None = None
    """A flow's source node, with `target`."""
    target: str | None = None


class BasePage(StrictModel):
    next: str | None
    """The `after` of the next page, or null on the last page."""
    seq: int
    """A position in the change feed. Every change that this page may lack comes after it."""


class ReleaseResponse(Reprotection):
    id: str
    released: Literal[True]


class BatchRelease(StrictModel):
    release: Name


class BatchItemResponse(StrictModel):
    """The response that a PUT or DELETE of this item alone would have got."""

    status: int
    reply: dict[str, Any]


class BatchResponse(Reprotection, extra="allow"):
    """After an atomic batch, `set_up` and `tear_down` list the lightpaths that changed for `reprotected`."""

    items: list[BatchItemResponse]
