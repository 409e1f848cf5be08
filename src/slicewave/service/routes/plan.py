"""/v1/plan: the live lightpaths and flows as a saved plan."""

import asyncio

from fastapi import FastAPI, Response

from slicewave.service.http_responses import build_http_response
from slicewave.service.openapi import describe_endpoint
from slicewave.service.plan_export import OpticalSnapshot
from slicewave.service.responses import OperationResult
from slicewave.service.routes.context import EndpointContext, NoParameters

_MEDIA_TYPE = "application/zip"


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoint of the plan."""
    description = describe_endpoint("Download the lightpaths and flows as a plan", "get_plan", None)
    description["responses"][200] = {
        "description": "A ZIP file of a directory such as `groom --out` writes.",
        "content": {_MEDIA_TYPE: {}},
    }

    @app.get("/v1/plan", **description)
    async def get_plan(_: NoParameters) -> Response:
        snapshots = []

        def take_snapshot() -> OperationResult:
            snapshots.append(OpticalSnapshot.from_controller(context.controller))
            return OperationResult(200, b"")

        result = await context.executor.submit(take_snapshot)
        if result.status != 200:
            return build_http_response(result)
        archive = await asyncio.to_thread(snapshots[0].build_archive)
        headers = {"content-disposition": 'attachment; filename="plan.zip"'}
        return Response(archive, headers=headers, media_type=_MEDIA_TYPE)
