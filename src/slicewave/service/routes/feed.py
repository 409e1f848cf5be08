"""/v1/changes and /v1/rejections: the history of decisions."""

from typing import Annotated

from fastapi import FastAPI, Query, Response

from slicewave.service.http_responses import build_json_response
from slicewave.service.openapi import describe_endpoint
from slicewave.service.queries import ChangeFeedQuery, SearchQuery
from slicewave.service.routes.context import EndpointContext
from slicewave.service.schemas.feed import ChangePage, RejectionList


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoints of the change feed and the rejections."""

    @app.get("/v1/changes", **describe_endpoint("Read the change feed", "list_changes", ChangePage, [410]))
    async def list_changes(query: Annotated[ChangeFeedQuery, Query()]) -> Response:
        return build_json_response(context.reader.list_changes(query.after, query.limit))

    @app.get(
        "/v1/rejections", **describe_endpoint("List the latest rejections", "list_rejections", RejectionList)
    )
    async def list_rejections(query: Annotated[SearchQuery, Query()]) -> Response:
        return build_json_response(context.reader.list_rejections(query))
