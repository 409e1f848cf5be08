"""The controller's lightpaths as T-API connectivity services."""

import pytest

from slicewave import InputError
from slicewave.service.schemas.tapi import TapiServices
from tests.formats.sdn_samples import list_services, make_line_context, summarise_service
from tests.service.factories import make_flow, make_topology, open_client

URL = "/v1/tapi-services"


def test_services_follow_the_flows_on_a_served_context(state_path, tmp_path):
    builder = make_line_context()
    builder.set_spectrum("bc@c", occupied=[(191_325, 191_375)])
    context_path = builder.write(tmp_path)
    with open_client(state_path, context_path, wavelength_gbps=10, periods=2) as client:
        decision = client.put("/v1/flows/1", json=make_flow(["roadm b", "roadm c"])).json()
        document = client.get(URL).json()
    TapiServices.model_validate(document)
    (service,) = list_services(document)
    assert service["uuid"] == f"lightpath-{decision['lightpaths'][0]['id']}"
    assert summarise_service(service) == (
        ["sip-trx-b", "sip-trx-c"],
        ["uuid-b", "uuid-c"],
        (191_375, 191_425),
    )

    with open_client(state_path, context_path, wavelength_gbps=10) as client:
        assert client.get(URL).json() == document
        client.delete("/v1/flows/1")
        assert TapiServices.model_validate(client.get(URL).json()).context.connectivity.services == []


def test_lightpath_outside_the_context_is_a_conflict(state_path, tmp_path):
    options = {"context": make_line_context().write(tmp_path), "periods": 2}
    with pytest.raises(InputError, match="--grid"), open_client(state_path, **options):
        pass
    with open_client(state_path, make_topology(), grid="fixed:50:191.35", **options) as client:
        client.put("/v1/flows/1", json=make_flow("ab"))
        assert len(list_services(client.get(URL).json())) == 1
        decision = client.put("/v1/flows/2", json=make_flow("cd")).json()
        response = client.get(URL)
    assert response.status_code == 409
    assert f"lightpath {decision['lightpaths'][0]['id']} (Site c - Site d)" in response.json()["reason"]


def test_controller_without_a_context_names_the_option(client):
    response = client.get(URL)
    assert response.status_code == 404
    assert "--context" in response.json()["reason"]
