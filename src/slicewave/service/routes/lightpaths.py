"""/v1/lightpaths and /v1/nodes/{id}/table: the active lightpaths, and their cross-connects at each node."""

from typing import Annotated

from fastapi import FastAPI, Query, Response

from slicewave.service.openapi import describe_endpoint
from slicewave.service.queries import ResourceFilter
from slicewave.service.routes.context import ElementName, EndpointContext, NoParameters
from slicewave.service.schemas.lightpaths import LightpathPage, NodeTable


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoints of lightpaths."""
    controller = context.controller

    @app.get(
        "/v1/lightpaths", **describe_endpoint("List the active lightpaths", "list_lightpaths", LightpathPage)
    )
    async def list_lightpaths(query: Annotated[ResourceFilter, Query()]) -> Response:
        resolved_query = context.resolve_filter_ids(query)
        controller.get_manager("flow")  # raises an error if there is no optical layer
        return await context.read_view(lambda view: view.list_lightpaths(resolved_query))

    @app.get(
        "/v1/nodes/{id:path}/table",
        **describe_endpoint("Get a node's add, drop and bypass table", "get_node_table", NodeTable),
    )
    async def get_node_table(id: ElementName, _: NoParameters) -> Response:
        node_id = context.resolve_element_id("node", id)
        return await context.read_state(lambda: controller.get_manager("flow").build_node_table(node_id))
