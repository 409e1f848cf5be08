"""/v1/network, /v1/load, /v1/fullest and /v1/usage: the topology and its utilisation."""

import asyncio
from typing import Annotated

import orjson
from fastapi import FastAPI, Query, Request, Response

from slicewave.service.http_responses import build_http_response, build_json_response
from slicewave.service.network_updates import build_changed_topology
from slicewave.service.openapi import describe_endpoint
from slicewave.service.queries import NetworkChangeQuery, UtilisationQuery
from slicewave.service.responses import Kind, OperationResult
from slicewave.service.routes.context import ElementName, EndpointContext, NoParameters, explain_json_errors
from slicewave.service.schemas.network import ElementUsage, Load, Network, UtilisationRanking
from slicewave.service.schemas.network_changes import NetworkChange, NetworkChangeReport


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoints of the topology and its utilisation."""
    _add_usage_endpoint(app, context, "node")
    _add_usage_endpoint(app, context, "link")

    @app.get("/v1/load", **describe_endpoint("Get the utilisation of each node and link", "get_load", Load))
    async def get_load(_: NoParameters) -> Response:
        unprotected_counts = await context.reader.count_unprotected()
        return await context.read_view(lambda view: view.describe_load(unprotected_counts))

    @app.get(
        "/v1/fullest",
        **describe_endpoint("Rank the nodes and links by utilisation", "list_fullest", UtilisationRanking),
    )
    async def rank_by_utilisation(query: Annotated[UtilisationQuery, Query()]) -> Response:
        return await context.read_view(lambda view: view.rank_by_utilisation(query.resource, query.limit))

    # It is not async, so FastAPI runs it in a thread, and computing the layout blocks no other request.
    @app.get("/v1/network", **describe_endpoint("Get the topology and its layout", "get_network", Network))
    def get_network(_: NoParameters) -> Response:
        return build_http_response(OperationResult(200, context.overview.network_json))

    @app.patch(
        "/v1/network",
        **describe_endpoint(
            "Add, update and remove nodes and links",
            "patch_network",
            NetworkChangeReport,
            [409, 413],
            NetworkChange,
        ),
    )
    async def patch_network(query: Annotated[NetworkChangeQuery, Query()], request: Request) -> Response:
        context.require_network(query.network)
        controller = context.controller
        config = controller.setup
        with explain_json_errors():
            change = orjson.loads(await request.body())
            topology = await asyncio.to_thread(build_changed_topology, config, change)

        def change_network(dry_run: bool) -> OperationResult:
            return controller.change_network(
                change, dry_run, topology if controller.setup is config else None
            )

        return await context.run_network_operation(change_network, query)


def _add_usage_endpoint(app: FastAPI, context: EndpointContext, kind: Kind) -> None:
    summary = f"Count what uses a {kind} for working routes and for backups"

    @app.get(
        f"/v1/usage/{kind}s/{{id:path}}", **describe_endpoint(summary, f"get_{kind}_usage", ElementUsage)
    )
    async def get_usage(id: ElementName, _: NoParameters) -> Response:
        element_id = context.resolve_element_id(kind, id)
        return build_json_response(await context.reader.count_usage(kind, element_id))
