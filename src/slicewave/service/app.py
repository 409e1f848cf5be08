"""The web application: it assembles the middleware, the endpoints, the live page and the error handlers."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from slicewave.core.disk_space import DiskFullError
from slicewave.core.errors import InputError
from slicewave.service.controller import Controller
from slicewave.service.http_responses import build_error_response, build_http_response
from slicewave.service.metrics import Metrics
from slicewave.service.middleware import RequestMiddleware
from slicewave.service.openapi import build_openapi_document
from slicewave.service.responses import ApiError
from slicewave.service.routes import add_endpoints
from slicewave.service.routes.context import EndpointContext
from slicewave.service.static_files import STATIC_FILES_BY_URL_PATH, serve_static_file
from slicewave.service.store import build_storage_error
from slicewave.service.write_queue import GroupCommitExecutor

_HANDLED_EXCEPTIONS = (
    ApiError,
    InputError,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    sqlite3.Error,
    DiskFullError,
)


def create_app(controller: Controller, token: str) -> FastAPI:
    """Return the ASGI application of a controller. It must run in a single process.

    Args:
        controller: The controller to serve. The application closes its state file on shutdown.
        token: The bearer token that clients must send.

    Raises:
        InputError: `token` is empty.
    """
    if not token.strip():
        raise InputError("the token is empty; give a secret string")
    executor = GroupCommitExecutor(controller)
    metrics = Metrics(controller, executor)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(controller.store):
            executor.start()
            yield
            executor.stop()

    # FastAPI's documentation pages are disabled, because they load scripts from other hosts.
    app = FastAPI(lifespan=lifespan, docs_url=None, redoc_url=None, redirect_slashes=False)
    add_endpoints(app, EndpointContext(controller, executor, metrics))
    for url_path in STATIC_FILES_BY_URL_PATH:
        app.add_route(url_path, serve_static_file, include_in_schema=False)
    for exception_class in _HANDLED_EXCEPTIONS:
        app.add_exception_handler(exception_class, _handle_exception)
    app.add_middleware(RequestMiddleware, token, controller.setup.limits.max_body_bytes, metrics)
    app.openapi = cache(lambda: build_openapi_document(app))  # type: ignore[method-assign]
    return app


async def _handle_exception(request: Request, error: Exception) -> Response:
    """Convert `error` to an error response. All of them have the keys `code` and `reason`."""
    match error:
        case ApiError():
            return build_http_response(error.result)
        case sqlite3.Error() | DiskFullError():
            return build_http_response(build_storage_error(error).result)
        case RequestValidationError():
            return build_error_response("invalid", _describe_invalid_parameter(error))
        case HTTPException(status_code=405):
            return _build_method_not_allowed_response(request)
        case HTTPException():
            return build_error_response("not_found", "there is no such endpoint; /openapi.json lists them")
    return build_error_response("invalid", str(error))


def _describe_invalid_parameter(error: RequestValidationError) -> str:
    first_error = error.errors()[0]
    name = first_error["loc"][-1]
    if first_error["type"] == "extra_forbidden":
        return f'the parameter "{name}" is unknown; /openapi.json lists those of each endpoint'
    return f'the parameter "{name}" is invalid: {first_error["msg"]}'


def _build_method_not_allowed_response(request: Request) -> Response:
    routes = [route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE]
    allowed_methods = ", ".join(sorted({method for route in routes for method in route.methods}))
    response = build_error_response("method_not_allowed", f"this path accepts only {allowed_methods}")
    response.headers["allow"] = allowed_methods
    return response
