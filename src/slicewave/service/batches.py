"""Batches: many admissions and releases in one HTTP request, which amortises the cost of HTTP."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from http import HTTPStatus
from typing import Any

import orjson

from slicewave.core.errors import InputError, prefix_errors
from slicewave.service.controller import Controller
from slicewave.service.middleware import UNPRINTABLE_CHARACTER
from slicewave.service.responses import ApiError, Document, Kind, OperationResult, encode_json
from slicewave.service.schemas.common import MAX_BATCH_ITEMS, MAX_ID_LENGTH
from slicewave.service.write_queue import Operation, run_refusable


def parse_batch(controller: Controller, kind: Kind, items: Any) -> list[Operation]:
    """Return, for each of `items`, the operation that a PUT or DELETE of that item alone would run.

    Raises:
        InputError: `items` is not a list, is too long, or has a malformed item. No item is then run.
    """
    manager = controller.get_manager(kind)
    if type(items) is not list or len(items) > MAX_BATCH_ITEMS:
        raise InputError(f"the body must be a JSON list of up to {MAX_BATCH_ITEMS:,} items, in brackets")
    operations: list[Operation] = []
    for number, item in enumerate(items, 1):
        with prefix_errors(f"item {number}"):
            if type(item) is dict and item.keys() == {"release"}:
                operations.append(partial(controller.release, kind, _parse_id(item["release"])))
            elif type(item) is dict and "id" in item:
                request = manager.parse_request(_parse_id(item["id"]), item)
                operations.append(partial(controller.admit, kind, request, encode_json(item)))
            else:
                raise InputError('give a request with its "id", or {"release": ID}')
    return operations


def run_in_transaction(
    controller: Controller, operations: Sequence[Operation], is_atomic: bool, dry_run: bool
) -> OperationResult:
    """Run the operations of a batch as one.

    Args:
        controller: The controller that the operations act on.
        operations: The result of `parse_batch`.
        is_atomic: Whether the first item that fails rolls back the others.
        dry_run: Whether to roll back all items in any case.
    """
    results: list[OperationResult] = []
    backups: Document = {}
    try:
        with controller.transaction(dry_run):
            with controller.defer_backups() if is_atomic else nullcontext():
                for number, operation in enumerate(operations, 1):
                    controller.state.check_interrupt()
                    results.append(run_refusable(operation))
                    if is_atomic and results[-1].status >= HTTPStatus.BAD_REQUEST:
                        raise _build_batch_error(number, results[-1])
            backup_changes = controller.seek_freed_backups(backups)
    except ApiError as error:
        return error.result._replace(changes=() if dry_run else results[-1].changes)  # a rejection is stored
    if dry_run:
        results = [result._replace(status=200) if result.status == 201 else result for result in results]
        return describe_batch(results, **backups)
    changes = [change for result in results for change in result.changes]
    return describe_batch(results, **backups)._replace(changes=changes + backup_changes)


def describe_batch(results: Sequence[OperationResult], **fields: Any) -> OperationResult:
    """Return the response, with any further `fields`, to a batch whose items had these `results`."""
    items = [{"status": result.status, "reply": orjson.Fragment(result.body)} for result in results]
    return OperationResult(200, encode_json({"items": items, **fields}))


def _build_batch_error(number: int, result: OperationResult) -> ApiError:
    """Return the error of an atomic batch whose item `number`, counted from 1, failed with `result`."""
    reply = orjson.loads(result.body)
    code = "conflict" if reply["code"] == "not_found" else reply["code"]
    return ApiError(code, f"item {number}: {reply['reason']}; no item took effect", item=number, reply=reply)


def _parse_id(value: Any) -> str:
    id = str(value)
    if type(value) not in (str, int) or not 0 < len(id) <= MAX_ID_LENGTH or UNPRINTABLE_CHARACTER.search(id):
        raise InputError(f"id must be 1 to {MAX_ID_LENGTH} printable characters, got {value!r:.60}")
    return id
