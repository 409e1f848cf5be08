"""The schema of the health check."""

from typing import Literal

from slicewave.service.schemas.common import StrictModel


class Health(StrictModel):
    status: Literal["ok", "degraded"]
    version: str
    reason: str | None
    """Why the latest commit failed."""
