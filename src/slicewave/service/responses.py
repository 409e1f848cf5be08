"""The result of an operation: the response for the client, and the changes to commit before it is sent."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import orjson

Document = dict[str, Any]  # a JSON object
Kind = Literal["slice", "flow", "node", "link", "network"]
Action = Literal[
    "accepted",
    "rejected",
    "released",
    "resized",
    "moved",
    "lost",
    "failed",
    "restored",
    "drained",
    "undrained",
    "imported",
    "changed",
    "removed",
    "updated",
]

STATUS_BY_ERROR_CODE = {
    "unauthorized": 401,
    "not_found": 404,
    "not_served": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "no_room": 409,
    "gone": 410,
    "too_large": 413,
    "invalid": 422,
    "internal_error": 500,
    "busy": 503,
    "storage_failed": 503,
    "storage_full": 507,
}


class Entry(NamedTuple):
    """A stored slice or flow, which is either running or was lost in a failure."""

    body: bytes  # the request body, as JSON
    decision: bytes  # JSON
    lost: bool


class Change(NamedTuple):
    """One item of the change feed, with the data that the state file needs to apply it."""

    kind: Kind
    id: str
    action: Action
    detail: bytes  # JSON; the decision, if the change leaves an `Entry`
    body: bytes | None = None  # JSON; the request body of that `Entry`, or the new network document


class OperationResult(NamedTuple):
    """An HTTP status and JSON body, and the changes that must be committed before they are sent."""

    status: int
    body: bytes
    changes: Sequence[Change] = ()


class ApiError(Exception):
    """A request that failed without changing anything. `result` is its error response.

    Args:
        code: A key of `STATUS_BY_ERROR_CODE`.
        reason: The message for the client.
        **details: Further keys of the response.
    """

    def __init__(self, code: str, reason: str, **details: Any) -> None:
        super().__init__(reason)
        self.result = build_error_result(code, reason, **details)


class InterruptedPreviewError(Exception):
    """A dry run was rolled back before its end, to let other operations go first."""


def build_error_result(code: str, reason: str, **details: Any) -> OperationResult:
    """Return the error response for `code`, a key of `STATUS_BY_ERROR_CODE`, with further keys `details`."""
    body = encode_json({"code": code, "reason": reason, **details})
    return OperationResult(STATUS_BY_ERROR_CODE[code], body)


def build_not_found_error(kind: str, id: str) -> ApiError:
    """Return the error for a slice or flow `id` that is not stored."""
    return ApiError("not_found", f'there is no {kind} "{id}"')


def describe_reasons(slices: Mapping[str, str], flows: Mapping[str, str]) -> list[Document]:
    """Return one item for each of the slices and flows, which are given as a reason by id."""
    return [
        {"kind": kind, "id": id, "reason": reason}
        for kind, reasons in (("slice", slices), ("flow", flows))
        for id, reason in reasons.items()
    ]


def encode_json(document: Any) -> bytes:
    """Return `document`, which may contain NumPy values, as JSON."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
