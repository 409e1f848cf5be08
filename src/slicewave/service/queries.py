"""The query parameters of the endpoints. An item must match all the filters that a request gives."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

_DEFAULT_PAGE_SIZE = 100
_MAX_PAGE_SIZE = 1_000


class StrictQuery(BaseModel):
    """No parameters. It is the base of all queries, so an unknown parameter is an error everywhere."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class DryRunQuery(StrictQuery):
    dry_run: bool = False
    """Return the response that the request would get, and change nothing."""


class BatchQuery(DryRunQuery):
    atomic: bool = False
    """Let all items take effect, or none. If one is rejected, the response has status 409."""


class NetworkChangeQuery(DryRunQuery):
    network: str | None = None
    """The `id` of /v1/network. The request fails with status 409 if another network is being served."""


class PageQuery(StrictQuery):
    after: str = ""
    """The `next` of the previous page."""
    limit: int = Field(_DEFAULT_PAGE_SIZE, ge=1, le=_MAX_PAGE_SIZE)


class SearchQuery(StrictQuery):
    search: str | None = None
    """Only items whose id contains this text, ignoring case."""

    def matches_id(self, id: str) -> bool:
        return (self.search or "").casefold() in id.casefold()


class ResourceFilter(PageQuery, SearchQuery):
    id: str | None = None
    """Only the item with this id."""
    node: str | None = None
    """Only items that run on or pass through this node, backups included. An id or a label."""
    link: str | None = None
    """Only items that traverse the link with this id, backups included."""
    use: Literal["working", "backup"] | None = None
    """Restricts those filters to hosts and working routes, or to backups. A lightpath counts as `backup`
    if it carries only backups."""

    def matches_id(self, id: str) -> bool:
        return self.id in (None, id) and super().matches_id(id)

    def get_required_elements(self) -> set[tuple[str, str]]:
        """Return the (kind, id) of each node, link and lightpath that a matching decision must use."""
        return {(kind, id) for kind, id in self if kind in ("node", "link", "lightpath") and id is not None}


class EntryListQuery(ResourceFilter):
    status: Literal["all", "running", "lost", "unprotected"] = "all"
    """`unprotected` selects the running items that ask for protection, and have no fully disjoint backup."""
    lightpath: str | None = None
    """Only items that traverse the lightpath with this id, backups included."""
    requests: bool = False
    """Add `request` to each item: the body that it was decided for."""


class UtilisationQuery(StrictQuery):
    resource: str | None = None
    """A node resource, `bandwidth` or `wavelengths`. By default, all of them."""
    limit: int = Field(20, ge=1, le=_MAX_PAGE_SIZE)


class ChangeFeedQuery(StrictQuery):
    after: int = Field(0, ge=0, le=2**53)
    """The `seq` of the last change that the client has."""
    limit: int = Field(_DEFAULT_PAGE_SIZE, ge=1, le=_MAX_PAGE_SIZE)
