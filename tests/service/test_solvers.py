"""Choosing solvers, and what happens when one misbehaves."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from slicewave import Event, InputError, Placement, Request, place
from slicewave.core.settings import Settings
from slicewave.service.setup import configure
from tests.service.factories import make_flow, make_slice, make_topology, open_client, take_snapshot


class FaultySolver:
    """Places correctly, except for the request ids that trigger a fault."""

    entered = threading.Event()
    resume = threading.Event()

    def place(self, state, request):
        if request.id == "crash":
            state.substrate.link_free[0] -= 1_000_000
            raise ZeroDivisionError("oops")
        if request.id == "slow":
            self.entered.set()
            self.resume.wait(30)
        return Placement.of([0, 2], [[0]]) if request.id == "gap" else state.route(request, [0, 1])


class LearningSolver:
    class Settings(Settings):
        frozen: bool = False

    def __init__(self, settings, seed):
        self.settings = settings

    def route(self, state, make_flow):
        return None


class OfflineSolver:
    offline = True

    def route(self, problem):
        return []


@pytest.mark.parametrize(("id", "expected_text"), [("crash", "oops"), ("gap", "does not join")])
def test_solver_fault_gives_500_and_changes_nothing(state_path, id, expected_text):
    with open_client(state_path, solver=FaultySolver) as client:
        client.put("/v1/slices/valid", json=make_slice())
        before = take_snapshot(client)
        response = client.put(f"/v1/slices/{id}", json=make_slice())
        assert (response.status_code, response.json()["code"]) == (500, "internal_error")
        assert expected_text in response.json()["reason"]
        assert take_snapshot(client) == before


def test_slow_decision_blocks_no_read_and_queue_is_bounded(state_path):
    with (
        open_client(state_path, solver=FaultySolver, limits={"max_waiting": 1}) as client,
        ThreadPoolExecutor(2) as pool,
    ):
        client.put("/v1/slices/early", json=make_slice())
        futures = [pool.submit(client.put, "/v1/slices/slow", json=make_slice())]
        assert FaultySolver.entered.wait(30)
        futures.append(pool.submit(client.put, "/v1/slices/queued", json=make_slice()))
        while "slicewave_waiting 1.0" not in client.get("/metrics").text:
            time.sleep(0.005)
        assert client.get("/v1/slices/early").is_success
        assert client.put("/v1/slices/surplus", json=make_slice()).json()["code"] == "busy"
        FaultySolver.resume.set()
        assert [future.result().status_code for future in futures] == [201, 201]


class OrderDependentSolver:
    """Its decisions depend on every running slice, and on their order."""

    def place(self, state, request):
        weights = [
            len(entry.request.links) + int(entry.placement.hosts[0]) for entry in state.slices.values()
        ]
        order = state.hosts_for(request, 0)
        random.Random(str(weights)).shuffle(order)
        return state.route(request, order[:2]) if order else state.reject(request)


def test_solver_sees_same_slices_as_in_simulation(state_path):
    topology = make_topology(cpu=100, bandwidth=100)
    requests = [Request.from_dict(make_slice() | {"id": str(id), "arrival": id}) for id in range(24)]
    run = place(topology, requests, solver=OrderDependentSolver, events=[Event(11.5, "fail", node="b")])
    with open_client(state_path, topology, solver=OrderDependentSolver) as client:
        responses = [client.put(f"/v1/slices/{id}", json=make_slice()).json() for id in range(12)]
    with open_client(state_path, topology, solver=OrderDependentSolver) as client:
        report = client.put("/v1/failures/nodes/b").json()["slices"]
        responses += [client.put(f"/v1/slices/{id}", json=make_slice()).json() for id in range(12, 24)]
    assert [response.get("hosts") for response in responses] == [
        decision.get("hosts") for decision in run.decisions
    ]
    for decision in report["moved"]:
        del decision["change"]
    assert report["moved"] == run.events[0]["moved"] != []
    assert [entry["id"] for entry in report["lost"]] == run.events[0]["dropped"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["search", "lookahead"]),
        ({"solver": "grc"}, ["grc", "lookahead"]),
        ({"solver": "min-lp"}, ["search", "min-lp"]),
        ({"solver": "slicewave.grooming.online:MinTh"}, ["search", "min-th"]),
        ({"solver": "grc", "flow_solver": "min-wl"}, ["grc", "min-wl"]),
    ],
)
def test_solver_is_assigned_to_its_resource_kind(options, names):
    config = configure(make_topology(), **options)
    assert [config.get_solver_name(kind) for kind in ("slice", "flow")] == names


def test_exact_solver_has_bounded_work_by_default():
    solvers = [
        configure(make_topology(), solver="exact", settings=settings).solvers
        for settings in ({}, {"nodes": 9})
    ]
    assert [solvers_by_kind["slice"].settings.nodes for solvers_by_kind in solvers] == [0, 9]


def test_agent_is_frozen():
    assert configure(make_topology(), solver=LearningSolver).solvers["flow"].settings.frozen


@pytest.mark.parametrize(
    ("topology", "options", "expected_text"),
    [
        (make_topology(), {"solver": LearningSolver, "settings": {"frozen": False}}, "has frozen=false"),
        (make_topology(), {"solver": LearningSolver(LearningSolver.Settings(), 0)}, "has frozen=false"),
        (make_topology(), {"solver": OfflineSolver}, "needs all flows at once"),
        (make_topology(), {"solver": "serch"}, 'did you mean "search"'),
        (make_topology(), {"solver": "min-wl", "flow_solver": "min-lp"}, "twice"),
        (make_topology(cpu=None), {"solver": "grc"}, 'node "a" has no cpu'),
        (make_topology(wavelengths=None), {"periods": 4}, "periods is for flows"),
        (make_topology(), {"max_chian": 1}, 'did you mean "max_chain"'),
        (make_topology(wavelengths=None), {"max_chain": 1}, "max_chain is for flows"),
        (make_topology(), {"periods": 0}, "periods must be from 1"),
        (make_topology(cpu=None, wavelengths=None), {}, "--cpu.*--wavelengths"),
    ],
)
def test_invalid_configuration_is_rejected(topology, options, expected_text):
    with pytest.raises(InputError, match=expected_text):
        configure(topology, **options)


def test_verifier_catches_route_that_corrupt_state_accepts(state_path):
    with open_client(state_path, flow_solver="min-lp") as client:  # it reuses an active lightpath if it can
        client.put("/v1/flows/1", json=make_flow(gbps=6))
        spectrum = client.controller.state.optical.spectrum
        spectrum.load[:] = spectrum.lightpaths["peak"] = 0
        assert "carries 12 Gbps" in client.put("/v1/flows/2", json=make_flow(gbps=6)).json()["reason"]
        assert client.get("/v1/load").json()["flows"]["running"] == 1


def test_routing_scenario_supplies_network_rules_and_periods():
    config = configure("nsfnet")
    assert (len(config.topology.nodes), config.rules.dedicated, config.default_periods) == (14, True, 1)


def test_rules_and_limits_are_keywords_that_override_their_mappings():
    config = configure(
        make_topology(),
        rules={"max_chain": 3, "headroom": 0.1},
        max_chain=2,
        limits={"max_links": 9, "max_waiting": 5},
        max_links=7,
        keep_changes=None,
    )
    assert (config.rules.max_chain, config.rules.headroom) == (2, 0.1)
    assert (config.limits.max_links, config.limits.max_waiting) == (7, 5)
    assert config.limits.keep_changes == 100_000


def test_model_keywords_become_solver_settings(tmp_path):
    class ModelSolver(LearningSolver):
        class Settings(Settings):
            model: str

    for options in (
        {"solver": ModelSolver, "model": tmp_path},
        {"flow_solver": ModelSolver, "flow_model": tmp_path},
    ):
        assert configure(make_topology(), **options).solvers["flow"].settings.model == str(tmp_path)
