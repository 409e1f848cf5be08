"""The HTTP endpoints, in one module for each group of resources.

To add an endpoint:

1. Define it in `add_endpoints` of the module for its resource, or of a new module listed below.
2. Put its query parameters in `service/queries.py`, and the schemas of its body and response in
   `service/schemas/`.
3. If it changes the network, make that a method of `Controller`, and run it with `context.run_operation`.
   If it reads the in-memory state, use `context.read_state`. If it reads the state file, add a query to
   `ReadStore`.
"""

from fastapi import FastAPI

from slicewave.service.routes import entries, feed, lightpaths, monitoring, network, outages, plan, tapi
from slicewave.service.routes.context import EndpointContext


def add_endpoints(app: FastAPI, context: EndpointContext) -> None:
    """Register every endpoint on `app`. Paths are matched in this order, so the busiest come first."""
    for module in (entries, outages, lightpaths, feed, network, plan, tapi, monitoring):
        module.add_endpoints(app, context)
