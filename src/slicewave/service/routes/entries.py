"""/v1/slices and /v1/flows: admission, release, lookup and batches of both, and resizing of slices."""

from functools import partial
from typing import Annotated, Any, NamedTuple

import orjson
from fastapi import FastAPI, Path, Query, Request, Response
from pydantic import BaseModel

from slicewave.service.batches import describe_batch, parse_batch, run_in_transaction
from slicewave.service.http_responses import build_http_response, build_json_response
from slicewave.service.openapi import describe_endpoint
from slicewave.service.queries import BatchQuery, DryRunQuery, EntryListQuery
from slicewave.service.resource_manager import validate_body
from slicewave.service.responses import Kind, OperationResult, build_not_found_error, encode_json
from slicewave.service.routes.context import EndpointContext, NoParameters, explain_json_errors
from slicewave.service.schemas import common, flows, slices

EntryId = Annotated[str, Path(min_length=1, max_length=common.MAX_ID_LENGTH)]
DryRunParameters = Annotated[DryRunQuery, Query()]


class _EntryModels(NamedTuple):
    """The schemas of one kind of entry."""

    request: type[BaseModel]
    batch: type[BaseModel]
    decision: Any
    release: type[BaseModel]
    page: type[BaseModel]


_MODELS_BY_KIND: dict[Kind, _EntryModels] = {
    "slice": _EntryModels(
        request=slices.SliceRequest,
        batch=slices.SliceBatch,
        decision=slices.SliceDecision,
        release=slices.SliceReleaseResponse,
        page=slices.SlicePage,
    ),
    "flow": _EntryModels(
        request=flows.FlowRequest,
        batch=flows.FlowBatch,
        decision=flows.FlowDecision,
        release=flows.FlowReleaseResponse,
        page=flows.FlowPage,
    ),
}


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoints of slices and flows."""
    for kind, models in _MODELS_BY_KIND.items():
        _add_item_endpoints(app, context, kind, models)
        _add_collection_endpoints(app, context, kind, models)

    @app.patch(
        "/v1/slices/{id:path}",
        **describe_endpoint(
            "Resize a slice", "patch_slice", slices.SliceDecision, [201, 409, 413], slices.SlicePatch
        ),
    )
    async def patch_slice(id: EntryId, query: DryRunParameters, request: Request) -> Response:
        with explain_json_errors():
            patch = validate_body(orjson.loads(await request.body()), id)
        return await context.run_operation(partial(context.controller.resize_slice, id, patch, query.dry_run))


def _add_item_endpoints(app: FastAPI, context: EndpointContext, kind: Kind, models: _EntryModels) -> None:
    controller = context.controller
    path = f"/v1/{kind}s/{{id:path}}"

    @app.put(
        path,
        **describe_endpoint(
            f"Request a {kind}", f"put_{kind}", models.decision, [201, 409, 413], models.request
        ),
    )
    async def put_entry(id: EntryId, query: DryRunParameters, request: Request) -> Response:
        manager = controller.get_manager(kind)
        with explain_json_errors():
            document = orjson.loads(await request.body())
            parsed_request = manager.parse_request(id, document)
            body = encode_json(document)
        return await context.run_operation(
            partial(controller.admit, kind, parsed_request, body, query.dry_run)
        )

    @app.delete(path, **describe_endpoint(f"Release a {kind}", f"delete_{kind}", models.release))
    async def delete_entry(id: EntryId, query: DryRunParameters) -> Response:
        return await context.run_operation(partial(controller.release, kind, id, query.dry_run))

    @app.get(
        path,
        **describe_endpoint(f"Get a {kind}'s decision", f"get_{kind}", models.decision | common.LostEntry),
    )
    async def get_entry(id: EntryId, _: NoParameters) -> Response:
        controller.get_manager(kind)  # raises an error if this kind is not served
        decision = context.reader.read_decision(kind, id)
        if decision is None:
            raise build_not_found_error(kind, id)
        return build_http_response(OperationResult(200, decision))


def _add_collection_endpoints(
    app: FastAPI, context: EndpointContext, kind: Kind, models: _EntryModels
) -> None:
    path = f"/v1/{kind}s"

    @app.get(path, **describe_endpoint(f"List {kind}s, in order of id", f"list_{kind}s", models.page))
    async def list_entries(query: Annotated[EntryListQuery, Query()]) -> Response:
        context.controller.get_manager(kind)  # raises an error if this kind is not served
        page = await context.reader.list_entries(kind, context.resolve_filter_ids(query))
        return build_json_response(page)

    @app.post(
        path,
        **describe_endpoint(
            f"Request and release {kind}s in a batch",
            f"post_{kind}s",
            common.BatchResponse,
            [409, 413],
            models.batch,
        ),
    )
    async def post_batch(query: Annotated[BatchQuery, Query()], request: Request) -> Response:
        with explain_json_errors():
            operations = parse_batch(context.controller, kind, orjson.loads(await request.body()))
        if query.atomic or query.dry_run:
            return await (context.run_preview if query.dry_run else context.run_operation)(
                partial(run_in_transaction, context.controller, operations, query.atomic, query.dry_run)
            )
        results = await context.executor.run_batch(operations)
        for result in results:
            context.metrics.record_changes(result)
        return build_http_response(describe_batch(results))
