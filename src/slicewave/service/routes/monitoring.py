"""/health and /metrics: the status of the process."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from slicewave.service.http_responses import build_json_response
from slicewave.service.routes.context import EndpointContext
from slicewave.service.schemas.monitoring import Health
from slicewave.version import __version__


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the health check and the Prometheus metrics."""

    @app.get("/health", summary="Check the health", operation_id="get_health", response_model=Health)
    async def get_health() -> Response:
        commit_error = context.executor.commit_error
        status = "degraded" if commit_error else "ok"
        return build_json_response({"status": status, "version": __version__, "reason": commit_error})

    @app.get(
        "/metrics",
        summary="Get the Prometheus metrics",
        operation_id="get_metrics",
        response_class=PlainTextResponse,
        responses={
            401: {"description": "The token is missing or wrong.", "content": {"application/json": {}}}
        },
    )
    async def get_metrics() -> Response:
        return Response(context.metrics.render_text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
