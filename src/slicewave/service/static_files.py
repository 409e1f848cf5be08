"""Serving the files of the live page, from `static/`."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}

STATIC_FILES_BY_URL_PATH = {
    f"/{path.name}".removesuffix("index.html"): path
    for path in _STATIC_DIRECTORY.iterdir()
    if path.suffix in _MEDIA_TYPES
}


async def serve_static_file(request: Request) -> Response:
    """Return the file for the request's path, which must be in `STATIC_FILES_BY_URL_PATH`."""
    path = STATIC_FILES_BY_URL_PATH[request.scope["path"]]
    return Response(path.read_bytes(), 200, _HEADERS, _MEDIA_TYPES[path.suffix])
