"""The OpenAPI description of the controller."""

from collections.abc import Collection
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from slicewave.service.middleware import PUBLIC_PATHS
from slicewave.service.schemas.common import ErrorResponse
from slicewave.service.schemas.flows import FlowBatch, FlowRequest
from slicewave.service.schemas.network_changes import NetworkChange
from slicewave.service.schemas.slices import SliceBatch, SlicePatch, SliceRequest
from slicewave.version import __version__

# Every `body_model`. FastAPI does not find them, because the endpoints parse their own bodies.
_BODY_MODELS = (SliceRequest, SliceBatch, SlicePatch, FlowRequest, FlowBatch, NetworkChange)
_SCHEMA_REFERENCE = "#/components/schemas/{model}"
# As a `model`, FastAPI would compile this schema again for each status of each endpoint.
_ERROR_CONTENT = {"application/json": {"schema": {"$ref": _SCHEMA_REFERENCE.format(model="ErrorResponse")}}}
_COMMON_ERROR_STATUSES = (401, 404, 422, 500, 503, 507)
_ERROR_DESCRIPTIONS = {
    401: "The token is missing or wrong.",
    404: "The resource does not exist, or this kind of resource is not served.",
    409: "The capacity is insufficient, or the request conflicts with the state or the served network.",
    410: "The feed does not go back that far, or the state was restored from a backup.",
    413: "The body is too large.",
    422: "The request is malformed.",
    500: "The solver failed, or its result failed verification.",
    503: "The state file could not be accessed, or too many requests are queued.",
    507: "The disk is full.",
}


def describe_endpoint(
    summary: str,
    operation_id: str,
    response_model: Any,
    extra_statuses: Collection[int] = (),
    body_model: type[BaseModel] | None = None,
) -> dict[str, Any]:
    """Return the keyword arguments that document an endpoint, for `app.get`, `app.put` and so on.

    Args:
        summary: One line on what the endpoint does.
        operation_id: Its unique name, from which client generators name a method.
        response_model: The schema of a successful response.
        extra_statuses: Its statuses other than 200 and the errors that every endpoint can return.
        body_model: The schema of its request body, if it has one. It must be in `_BODY_MODELS`.
    """
    responses: dict[int, Any] = {200: {"model": response_model}}
    for status in sorted({*_COMMON_ERROR_STATUSES, *extra_statuses}):
        if status == 201:
            responses[201] = {"model": response_model, "description": "Accepted and committed to disk."}
            responses[200]["description"] = "Resized, already accepted with this body, or a feasible dry run."
        else:
            responses[status] = {"description": _ERROR_DESCRIPTIONS[status], "content": _ERROR_CONTENT}
    arguments: dict[str, Any] = {"summary": summary, "operation_id": operation_id, "responses": responses}
    if body_model:
        schema = {"$ref": _SCHEMA_REFERENCE.format(model=body_model.__name__)}
        request_body = {"required": True, "content": {"application/json": {"schema": schema}}}
        arguments["openapi_extra"] = {"requestBody": request_body}
    return arguments


def build_openapi_document(app: FastAPI) -> dict[str, Any]:
    """Return FastAPI's description of `app`, with the request bodies and the authentication added."""
    document = get_openapi(
        title="Slicewave controller",
        version=__version__,
        summary="Places network slices and grooms flows onto wavelengths. Responses reflect committed state.",
        routes=app.routes,
    )
    _, body_schemas = models_json_schema(
        [(model, "validation") for model in (*_BODY_MODELS, ErrorResponse)], ref_template=_SCHEMA_REFERENCE
    )
    document["components"]["schemas"] |= body_schemas["$defs"]
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in PUBLIC_PATHS else [{"token": []}]
    return document
