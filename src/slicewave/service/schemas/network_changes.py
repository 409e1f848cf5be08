"""The schemas of changes of the network."""

from typing import Any, Literal

from pydantic import Field

from slicewave.service.schemas.common import ExtensibleModel, Name, Quantity, StrictModel
from slicewave.service.schemas.failures import FlowImpact, SliceImpact


class NodeChange(ExtensibleModel):
    """A node to add or update. An omitted key keeps its value, and null clears it.

    Any additional key is a node resource, such as `ram`.
    """

    __pydantic_extra__: dict[str, Quantity | None]
    id: Name
    cpu: Quantity | None = None
    resources: dict[str, Quantity | None] | None = None
    label: Name | None = None
    tags: list[Name] | Name | None = None
    position: list[float] | None = Field(None, min_length=2, max_length=2)
    transceivers: int | None = Field(None, ge=0)
    attributes: dict[str, Any] | None = None
    price: Quantity | None = None
    active_cost: Quantity | None = None
    router: bool | None = None
    roadm: bool | None = None
    add_drop_banks: int | None = Field(None, ge=0)


class LinkChange(StrictModel):
    """A link to add or update. An omitted key keeps its value, and null clears it."""

    id: Name
    source: Name = ""
    """A new link needs it, and `target`."""
    target: Name = ""
    bandwidth: Quantity | None = None
    length_km: Quantity | None = None
    latency_ms: Quantity | None = None
    wavelengths: int | None = Field(None, ge=0)
    reserved: list[int] | None = None
    srlg: list[Name] | Name | None = None
    price: Quantity | None = None
    loss_db: Quantity | None = None
    loss_db_per_km: Quantity | None = None
    fibre_type: Name | None = None


class NetworkChange(StrictModel):
    nodes: list[NodeChange] = Field([], examples=[[{"id": "0", "cpu": 200}]])
    links: list[LinkChange] = Field([], examples=[[]])
    remove_nodes: list[Name] = Field([], examples=[[]])
    """Their links are removed with them."""
    remove_links: list[Name] = Field([], examples=[[]])


class UpdatedEntry(StrictModel):
    kind: Literal["slice", "flow"]
    id: str


class NetworkChangeReport(StrictModel):
    """`moved` lists the slices and flows that gained a backup."""

    slices: SliceImpact | None = None
    flows: FlowImpact | None = None
    updated: list[UpdatedEntry]
    """Those that keep their routes, and have another latency or other shared risks."""
    notes: list[str]
    """What the change assumed, and its fields that this controller does not use."""
