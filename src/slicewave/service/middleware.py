"""The middleware that authenticates each request, limits the size of its body, and records its duration."""

import hmac
import re
from time import perf_counter

from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slicewave.service.http_responses import build_error_response
from slicewave.service.metrics import Metrics
from slicewave.service.responses import ApiError
from slicewave.service.static_files import STATIC_FILES_BY_URL_PATH

# These need no token, because they reveal nothing about the network.
PUBLIC_PATHS = frozenset([*STATIC_FILES_BY_URL_PATH, "/health", "/openapi.json"])

# Control characters, and U+FFFD, which replaces bytes that are not valid UTF-8.
UNPRINTABLE_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffd]")


class RequestMiddleware:
    """ASGI middleware for bearer authentication, the body size limit and request metrics."""

    def __init__(self, app: ASGIApp, token: str, max_body_bytes: int, metrics: Metrics) -> None:
        self._app = app
        self._token = token.encode()
        self._max_body_bytes = max_body_bytes
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time = perf_counter()
        received_bytes = 0
        status = 500  # unless a response is started

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > self._max_body_bytes:
                raise ApiError(
                    "too_large",
                    f"the body exceeds the limit of {self._max_body_bytes:,} bytes; "
                    "send less, or serve with a higher --max-body-bytes",
                )
            return message

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            handler = self._check_request(scope) or self._app
            await handler(scope, receive_within_limit, send_and_record_status)
        finally:
            route = getattr(scope.get("route"), "path_format", "other")
            self._metrics.record_request(scope["method"], route, status, perf_counter() - start_time)

    def _check_request(self, scope: Scope) -> Response | None:
        """Return an error response if the request's token or path is invalid, or else None."""
        if scope["path"] in PUBLIC_PATHS:
            return None
        authorization = dict(scope["headers"]).get(b"authorization", b"")
        scheme, _, token = authorization.partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), self._token):
            return build_error_response(
                "unauthorized", 'the token is missing or wrong; send "Authorization: Bearer TOKEN"'
            )
        if UNPRINTABLE_CHARACTER.search(scope["path"]):
            return build_error_response(
                "invalid", "the URL path has a control character, or is not UTF-8; choose another id"
            )
        return None
