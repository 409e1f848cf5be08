"""/v1/failures and /v1/drains: taking nodes and links out of service, and returning them."""

from functools import partial
from typing import Annotated, Literal, NamedTuple

from fastapi import FastAPI, Query, Response
from pydantic import BaseModel

from slicewave.service.http_responses import build_json_response
from slicewave.service.openapi import describe_endpoint
from slicewave.service.queries import NetworkChangeQuery
from slicewave.service.responses import Document, Kind
from slicewave.service.routes.context import ElementName, EndpointContext, NoParameters
from slicewave.service.schemas.drains import DrainRecord, DrainReport
from slicewave.service.schemas.failures import ElementIds, FailureRecord, FailureReport


class _OutageType(NamedTuple):
    """What distinguishes the endpoints of failures from those of drains."""

    noun: str
    status: Literal["failed", "drained"]
    start_verb: str
    end_verb: str
    method_name: str  # of the `Controller`
    report_model: type[BaseModel]  # of a PUT or a DELETE
    record_model: type[BaseModel]  # of a GET


_OUTAGE_TYPES = (
    _OutageType(
        noun="failure",
        status="failed",
        start_verb="fail",
        end_verb="restore",
        method_name="set_failed",
        report_model=FailureReport,
        record_model=FailureRecord,
    ),
    _OutageType(
        noun="drain",
        status="drained",
        start_verb="drain",
        end_verb="undrain",
        method_name="set_drained",
        report_model=DrainReport,
        record_model=DrainRecord,
    ),
)


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoints of failures and of drains."""
    for outage in _OUTAGE_TYPES:
        _add_element_endpoints(app, context, outage, "node")
        _add_element_endpoints(app, context, outage, "link")
        _add_list_endpoint(app, context, outage)


def _add_list_endpoint(app: FastAPI, context: EndpointContext, outage: _OutageType) -> None:
    summary = f"List the {outage.status} nodes and links"

    @app.get(f"/v1/{outage.noun}s", **describe_endpoint(summary, f"list_{outage.noun}s", ElementIds))
    async def list_elements(_: NoParameters) -> Response:
        return await context.read_view(lambda view: view.describe_load({})[outage.status])


def _add_element_endpoints(app: FastAPI, context: EndpointContext, outage: _OutageType, kind: Kind) -> None:
    path = f"/v1/{outage.noun}s/{kind}s/{{id:path}}"

    def describe_change(verb: str) -> Document:
        return describe_endpoint(f"{verb.title()} a {kind}", f"{verb}_{kind}", outage.report_model, [409])

    async def set_status(name: str, query: NetworkChangeQuery, is_out_of_service: bool) -> Response:
        context.require_network(query.network)
        id = context.resolve_element_id(kind, name)
        operation = partial(getattr(context.controller, outage.method_name), kind, id, is_out_of_service)
        return await context.run_network_operation(operation, query)

    @app.put(path, **describe_change(outage.start_verb))
    async def start_outage(id: ElementName, query: Annotated[NetworkChangeQuery, Query()]) -> Response:
        return await set_status(id, query, is_out_of_service=True)

    @app.delete(path, **describe_change(outage.end_verb))
    async def end_outage(id: ElementName, query: Annotated[NetworkChangeQuery, Query()]) -> Response:
        return await set_status(id, query, is_out_of_service=False)

    summary = f"Get the impact of a {kind}'s {outage.noun}"

    @app.get(path, **describe_endpoint(summary, f"get_{kind}_{outage.noun}", outage.record_model))
    async def get_outage(id: ElementName, _: NoParameters) -> Response:
        element_id = context.resolve_element_id(kind, id)
        return build_json_response(await context.reader.read_event(kind, element_id, outage.status))
