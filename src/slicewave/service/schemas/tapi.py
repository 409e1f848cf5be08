"""The schema of T-API connectivity services. T-API 2.6's YANG models define the members in full."""

from typing import Any, Literal

from pydantic import Field

from slicewave.service.schemas.common import StrictModel


class ConnectivityService(StrictModel):
    uuid: str
    """`lightpath-` and the id of the lightpath."""
    direction: Literal["UNIDIRECTIONAL"] | None = None
    end_points: list[dict[str, Any]] = Field(alias="end-point", min_length=2, max_length=2)
    """The service interface points. The first has the spectrum."""
    topology_constraints: list[dict[str, Any]] = Field(alias="topology-constraint")
    """The route."""


class ConnectivityContext(StrictModel):
    services: list[ConnectivityService] = Field([], alias="connectivity-service")


class ServiceContext(StrictModel):
    connectivity: ConnectivityContext = Field(alias="tapi-connectivity:connectivity-context")


class TapiServices(StrictModel):
    context: ServiceContext = Field(alias="tapi-common:context")
