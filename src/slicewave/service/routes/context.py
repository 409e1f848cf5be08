"""What all endpoints share: access to the controller, and common parameter types."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated, TypeVar

import orjson
from fastapi import Path, Query, Response

from slicewave.core.errors import InputError
from slicewave.network.events import Event
from slicewave.service.controller import Controller
from slicewave.service.http_responses import build_http_response, build_json_response
from slicewave.service.metrics import Metrics
from slicewave.service.overview import Overview
from slicewave.service.queries import NetworkChangeQuery, ResourceFilter, StrictQuery
from slicewave.service.responses import (
    ApiError,
    Document,
    InterruptedPreviewError,
    OperationResult,
    encode_json,
)
from slicewave.service.state_view import StateView
from slicewave.service.write_queue import GroupCommitExecutor, Operation

ElementName = Annotated[str, Path(min_length=1)]  # the id or name of a node or link
NoParameters = Annotated[StrictQuery, Query()]

_Filter = TypeVar("_Filter", bound=ResourceFilter)

_MAX_PREVIEW_INTERRUPTS = 3  # bounds the work that a preview repeats under a steady stream of requests
_INTERRUPTED = OperationResult(503, b"")


class EndpointContext:
    """The objects that endpoints use.

    Attributes:
        controller: Its mutable state may be accessed only through the methods of this class.
        executor: The queue of operations.
        metrics: The Prometheus metrics.
        reader: The queries of the state file, which bypass the queue.
    """

    def __init__(self, controller: Controller, executor: GroupCommitExecutor, metrics: Metrics) -> None:
        self.controller = controller
        self.executor = executor
        self.metrics = metrics
        self.reader = controller.store.reader
        self._overview = Overview(controller)
        self._preview_lock = asyncio.Lock()
        self._preview_count = 0  # of those that hold or await the lock
        # For the preview that is queued or running: the state before it, and when that is committed.
        self._preview_snapshot: tuple[list[StateView], asyncio.Future[OperationResult]] | None = None

    @property
    def overview(self) -> Overview:
        """The description of the network that is being served."""
        if self._overview.config is not self.controller.setup:
            self._overview = Overview(self.controller)
        return self._overview

    async def run_operation(self, operation: Operation) -> Response:
        """Queue `operation`, and return its response once its changes are committed."""
        result = await self.executor.submit(operation)
        self.metrics.record_changes(result)
        return build_http_response(result)

    async def read_state(self, build_document: Callable[[], Document]) -> Response:
        """Return a view of the in-memory state. It is queued like an operation, so it is consistent."""
        return await self.run_operation(lambda: OperationResult(200, encode_json(build_document())))

    async def run_preview(self, operation: Operation) -> Response:
        """Run a dry run that may take long, and delay other requests as little as possible.

        Only one such dry run is in the queue at a time, so other operations overtake the rest. It gives way
        to any that arrives meanwhile, and then starts again. Its last attempt runs to the end.
        """
        if self._preview_count >= self.controller.setup.limits.max_waiting:
            raise ApiError("busy", "too many dry runs are queued; try again shortly")
        self._preview_count += 1
        try:
            async with self._preview_lock:
                for _ in range(_MAX_PREVIEW_INTERRUPTS):
                    result = await self._run_beside_snapshot(partial(self._run_interruptible, operation))
                    if result is not _INTERRUPTED:
                        return build_http_response(result)
                return build_http_response(await self._run_beside_snapshot(operation))
        finally:
            self._preview_count -= 1

    async def run_network_operation(
        self, operation: Callable[[bool], OperationResult], query: NetworkChangeQuery
    ) -> Response:
        """Run `operation(dry_run)`, unless a change that is queued before it replaces `query.network`."""

        def run_if_current() -> OperationResult:
            self.require_network(query.network)
            return operation(query.dry_run)

        return await (self.run_preview if query.dry_run else self.run_operation)(run_if_current)

    def require_network(self, network_id: str | None) -> None:
        """Raise an ApiError if `network_id` is given, and is not the `id` of /v1/network."""
        if network_id is not None and network_id != self.overview.network_id:
            raise ApiError("conflict", "another network is being served; fetch /v1/network again")

    async def read_view(self, build_document: Callable[[StateView], Document]) -> Response:
        """Return a document that is built from a consistent view of the state, without awaiting a preview."""
        if self._preview_snapshot:
            views, is_committed = self._preview_snapshot
            if (await asyncio.shield(is_committed)).status == 200:
                return build_json_response(build_document(views[0]))
        return await self.read_state(lambda: build_document(self._create_view()))

    async def _run_beside_snapshot(self, dry_run: Operation) -> OperationResult:
        """Queue `dry_run`. Until it ends, `read_view` answers from a snapshot of the state before it."""
        views: list[StateView] = []

        def take_snapshot() -> OperationResult:
            views.append(self._create_view().freeze())
            return OperationResult(200, b"")

        self._preview_snapshot = (views, self.executor.submit(take_snapshot))
        try:
            return await self.executor.submit(dry_run)
        finally:
            self._preview_snapshot = None

    def _run_interruptible(self, dry_run: Operation) -> OperationResult:
        try:
            with self.controller.allow_interrupts(lambda: self.executor.queue_length > 0):
                return dry_run()
        except InterruptedPreviewError:
            return _INTERRUPTED

    def _create_view(self) -> StateView:
        return StateView(self.controller, self.overview.network_id)

    def resolve_element_id(self, kind: str, name: str) -> str:
        """Return the id of the node or link `name`. Raise an ApiError if the topology has none."""
        try:
            event = Event(0, "fail", **{kind: name}).resolve_ids(self.controller.setup.topology)
        except InputError as error:
            raise ApiError("not_found", str(error)) from None
        return getattr(event, kind)

    def resolve_filter_ids(self, query: _Filter) -> _Filter:
        """Return a copy of `query` in which `node` and `link` are ids."""
        ids = {
            kind: self.resolve_element_id(kind, name)
            for kind, name in query.get_required_elements()
            if kind != "lightpath"
        }
        return query.model_copy(update=ids)


@contextmanager
def explain_json_errors() -> Iterator[None]:
    """Convert the errors of decoding and traversing a request body to InputError."""
    try:
        yield
    except orjson.JSONDecodeError as error:
        raise InputError(f"the body is not valid JSON: {error}") from None
    except RecursionError:
        raise InputError("the body is nested too deeply; see /openapi.json for its schema") from None
