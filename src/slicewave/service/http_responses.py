"""Conversion of operation results and documents to Starlette responses."""

from starlette.responses import Response

from slicewave.service.responses import Document, OperationResult, build_error_result, encode_json

_HEADERS_BY_STATUS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def build_http_response(result: OperationResult) -> Response:
    """Return the JSON response for `result`, with the headers that its status requires."""
    return Response(result.body, result.status, _HEADERS_BY_STATUS.get(result.status), "application/json")


def build_json_response(document: Document) -> Response:
    """Return `document` as a response with status 200."""
    return build_http_response(OperationResult(200, encode_json(document)))


def build_error_response(code: str, reason: str) -> Response:
    """Return the error response for `code`, a key of `STATUS_BY_ERROR_CODE`."""
    return build_http_response(build_error_result(code, reason))
