"""The schemas of the change feed and the rejections."""

from typing import Any

from slicewave.service.responses import Action, Kind
from slicewave.service.schemas.common import StrictModel


class Change(StrictModel):
    seq: int
    time: float
    """Seconds since the Unix epoch."""
    kind: Kind
    id: str
    action: Action
    detail: dict[str, Any]
    """The new decision, the response to a DELETE, or an event with the lightpaths that it changed."""


class ChangePage(StrictModel):
    items: list[Change]
    next: int
    """The `after` of the next request."""
    seq: int
    """The `seq` of the latest change."""


class Rejection(StrictModel):
    time: float
    kind: Kind
    id: str
    reason: str


class RejectionList(StrictModel):
    items: list[Rejection]
