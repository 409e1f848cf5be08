"""Dry runs of failures and drains: their verification, and the requests that arrive during one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from slicewave.grooming.online import MinWl
from tests.service.factories import make_flow, make_slice, open_client, take_snapshot


class HookedSolver(MinWl):
    """Calls `on_route` with the id of each flow, before it routes the flow."""

    def on_route(self, flow_id):
        pass

    def route(self, state, flow):
        self.on_route(flow.id)
        return super().route(state, flow)


@pytest.mark.parametrize("operation", ["failures", "drains"])
def test_preview_is_verified(state_path, monkeypatch, operation):
    with open_client(state_path, transport="lightpaths", periods=1) as client:
        client.put("/v1/slices/s", json=make_slice(hosts="ab"))
        before = take_snapshot(client)
        monkeypatch.setattr("slicewave.state.slice_routing.SliceRouter.compute_delay", lambda *_: 0)
        response = client.put(f"/v1/{operation}/links/ab?dry_run=true")
        assert (response.status_code, "latency_ms" in response.json()["reason"]) == (500, True)
        monkeypatch.undo()
        assert take_snapshot(client) == before


@pytest.mark.parametrize("operation", ["failures", "drains"])
def test_preview_gives_way_to_a_request_and_starts_again(state_path, operation):
    solver = HookedSolver()
    routed_ids = []
    has_started = threading.Event()
    with open_client(state_path, solver=solver, periods=1) as client, ThreadPoolExecutor() as pool:
        for id in "abc":
            client.put(f"/v1/flows/{id}", json=make_flow("ab"))

        def wait_for_request(flow_id):
            routed_ids.append(flow_id)
            if not has_started.is_set():
                has_started.set()
                while b"slicewave_waiting 1.0" not in client.get("/metrics").content:
                    time.sleep(0.01)

        solver.on_route = wait_for_request
        preview = pool.submit(client.put, f"/v1/{operation}/links/ab?dry_run=true")
        assert has_started.wait(60)
        assert client.put("/v1/flows/urgent", json=make_flow("ab")).status_code == 201
        report = preview.result().json()
        assert routed_ids == ["a", "urgent", "a", "b", "c", "urgent"]
        assert client.put(f"/v1/{operation}/links/ab").json() == report
