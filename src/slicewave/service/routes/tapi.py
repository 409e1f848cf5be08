"""/v1/tapi-services: the active lightpaths as T-API connectivity services."""

from fastapi import FastAPI, Response

from slicewave.core.errors import InputError
from slicewave.formats.results.tapi_services import build_tapi_services
from slicewave.service.controller import Controller
from slicewave.service.openapi import describe_endpoint
from slicewave.service.responses import ApiError, Document
from slicewave.service.routes.context import EndpointContext, NoParameters
from slicewave.service.schemas.tapi import TapiServices


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register the endpoint of T-API services."""

    @app.get(
        "/v1/tapi-services",
        **describe_endpoint("Get the lightpaths as T-API services", "get_tapi_services", TapiServices, [409]),
    )
    async def get_tapi_services(_: NoParameters) -> Response:
        return await context.read_state(lambda: _build_services(context.controller))


def _build_services(controller: Controller) -> Document:
    """Return the document that `export-tapi` writes, for the lightpaths that carry flows or slices."""
    config = controller.setup
    if "flow" in config.unserved_reasons:
        raise ApiError("not_served", f"there are no lightpaths, since {config.unserved_reasons['flow']}")
    if config.tapi_context is None:
        raise ApiError("not_served", "there is no T-API context; start the controller with --context FILE")
    if config.rules.grid is None:
        raise ApiError("not_served", "T-API needs frequencies, and the state was created without --grid")
    state = controller.state
    lightpaths = {
        state.get_lightpath_id(lightpath): lightpath for lightpath in state.optical.flows_by_lightpath
    }
    ordered_ids = sorted(lightpaths, key=lambda id: (len(id), id))  # numeric ids ascend
    try:
        return build_tapi_services(
            config.tapi_context, config.topology, config.rules, {id: lightpaths[id] for id in ordered_ids}
        )
    except InputError as error:
        raise ApiError("conflict", str(error)) from None
