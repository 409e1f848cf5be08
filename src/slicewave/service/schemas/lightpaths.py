"""The schemas of lightpaths and cross-connects."""

from typing import Literal

from pydantic import Field

from slicewave.service.schemas.common import StrictModel


class Lightpath(StrictModel):
    id: str
    wavelength: int
    path: list[str]
    links: list[str]
    mode: str | None = None


class LightpathChanges(StrictModel):
    """Apply `tear_down` first, because a new lightpath may reuse the wavelength of an old one."""

    set_up: list[Lightpath]
    tear_down: list[Lightpath]


class ActiveLightpath(Lightpath):
    flows: int
    slices: int
    use: Literal["working", "backup", "idle"]
    """`backup` if it carries only backups, and `idle` if it carries nothing."""
    peak_gbps: float
    """The highest load of any period and direction, backups included."""
    gsnr_db: float | None = None
    """The signal quality, which is present with an equipment library, like `margin_db`."""
    margin_db: float | None = None


class LightpathPage(StrictModel):
    items: list[ActiveLightpath]
    next: str | None


class CrossConnect(StrictModel):
    action: Literal["add", "drop", "bypass"]
    wavelength: int
    lightpath: str
    previous: str | None = Field(alias="from")
    in_link: str | None
    to: str | None
    out_link: str | None


class NodeTable(StrictModel):
    node: str
    items: list[CrossConnect]
