"""Random networks for drains, pre-emption and network changes, and independent checks of a whole state."""

from dataclasses import replace
from random import Random

import slicewave as sw
from slicewave.api.placement import SOLVERS
from slicewave.grooming.online import MinWl
from slicewave.grooming.verification.flow_verifier import Verifier as FlowVerifier
from slicewave.placement.verification.verifier import Verifier as SliceVerifier
from slicewave.simulation.lightpath_verifier import LightpathVerifier, RoutedFlow
from slicewave.state.network_state import NetworkState
from tests.grooming.factories import draw_rule_names, make_rich_problem
from tests.placement.factories import make_eventful_case
from tests.state.lightpath_factories import make_multilayer_case

CASE_KINDS = ("links", "lightpaths", "flows")


def build_solvers():
    """Return a slice solver and a flow solver."""
    return SOLVERS.build_solver("search"), MinWl()


def create_optical_state(topology, transport="lightpaths", **rules):
    """Return a state with both layers and one period."""
    problem = sw.Problem.without_flows(topology, 1, sw.Rules(**rules))
    return NetworkState(topology, optical_problem=problem, transport=transport)


def make_operation_case(kind, seed):
    """Return an empty state of one of `CASE_KINDS`, and slices or flows with random constraints for it."""
    random = Random(seed)
    if kind == "flows":
        problem = make_rich_problem(seed, flows=40, protected=0.4, rule_names=draw_rule_names(seed))
        empty_problem = sw.Problem.without_flows(problem.topology, problem.periods, problem.rules)
        return NetworkState.from_optical_problem(empty_problem), list(problem)
    if kind == "links":
        topology, trace, _ = make_eventful_case(seed, SOLVERS.build_solver("search"), request_count=40)
        return NetworkState(topology), [replace(request, replaces=None) for request in trace]
    topology, trace, _, options = make_multilayer_case(seed, request_count=24)
    requests = [replace(request, replaces=None) for request in trace]
    state = sw.placement_problem(topology, requests, **options).create_state()
    for index in range(16):
        endpoints = random.sample(list(topology.node_index), 2)
        gbps = [random.randint(5, 60)] * options["periods"]
        requests.append(sw.Flow(f"flow {index}", *endpoints, gbps, protected=random.random() < 0.4))
    random.shuffle(requests)
    return state, requests


def set_priority(request, priority, preempt=False):
    """Return a slice's request or a flow with these two fields."""
    if isinstance(request, sw.Request):
        return replace(request, priority=priority, preempt=preempt)
    return sw.Flow(*request, priority=priority, preempt=preempt)


def admit_request(state, request):
    """Offer a slice or a flow to `state`. Return whether it was accepted, and what it pre-empted."""
    slice_solver, flow_solver = build_solvers()
    if isinstance(request, sw.Request):
        admission = state.admit_slice(request, slice_solver, flow_solver=flow_solver)
        return str(request.id) in state.compute.slices, admission.preemption
    route, preemption, _ = state.admit_flow(request, flow_solver, slice_solver)
    return route is not None, preemption


def list_elements(topology):
    """Return the kind and the id of each node and link."""
    return [("node", node.id) for node in topology.nodes] + [("link", link.id) for link in topology.links]


def describe_contents(state):
    """Return the decision of each slice, oldest first, and each plain flow with its protection."""
    decisions = {}
    flows = {}
    if state.has_compute:
        compute = state.compute
        for slice_id in compute.list_slices_using(range(len(state.topology.nodes)), []):
            request, _, placement = compute.slices[slice_id]
            decisions[slice_id] = compute.build_decision(request, placement)
    if state.has_optical:
        for flow_id, carried in state.optical.flows.items():
            if not flow_id.startswith("slice:"):
                flows[flow_id] = carried, state.get_protection(flow_id)
    return decisions, flows


def take_state_snapshot(state):
    """Return the contents of `state`, and all that its solvers can observe."""
    decisions, flows = describe_contents(state)
    snapshot = [list(decisions.items()), flows, state.failures.nodes, state.failures.links, state.drains]
    if state.has_compute:
        snapshot += [residuals.tolist() for residuals in state.compute.compute_residuals()]
        snapshot += [state.compute.substrate.node_free.tolist(), state.compute.substrate.link_free.tolist()]
    if state.has_optical:
        snapshot += [state.optical.lightpaths, state.optical.spare_gbps().tolist()]
    return snapshot


def list_failure_events(state):
    """Return the events that reproduce the failures of `state`."""
    failures = state.failures
    return [
        *(sw.Event(0, "fail", node=node_id) for node_id in failures.nodes),
        *(sw.Event(0, "fail", link=link_id) for link_id in failures.links),
    ]


def verify_state(state):
    """Add everything in `state` to new independent verifiers, which raise an error for any violation."""
    decisions, flows = describe_contents(state)
    on_lightpaths = state.transport == "lightpaths"
    slice_verifier = (
        LightpathVerifier(state.optical_problem) if on_lightpaths else SliceVerifier(state.topology)
    )
    flow_verifier = FlowVerifier(state.optical_problem) if state.has_optical else None
    for event in list_failure_events(state):
        element = {"link": event.link} if event.node is None else {"node": event.node}
        slice_verifier.check_event({"time": 0, "action": "fail", "moved": [], "dropped": [], **element})
        if flow_verifier:
            flow_verifier.apply_event(event)
    for slice_id, decision in decisions.items():
        slice_verifier.add_running_slice(state.compute.slices[slice_id].request, decision)
    for (flow, route, _, backup, switched, shared_risks), protection in flows.values():
        assert not flow.protected or bool(backup and not shared_risks) != bool(protection.unprotected_reason)
        if on_lightpaths:
            slice_verifier.add_flow(RoutedFlow(flow, route, backup, switched, shared_risks))
        else:
            flow_verifier.add(flow, route, backup, switched, shared_risks=shared_risks)
    if state.has_optical:
        idle_lightpaths = {
            lightpath for lightpath, ids in state.optical.flows_by_lightpath.items() if not ids
        }
        assert idle_lightpaths.issubset(state.optical.lightpath_table.existing)


def reload_state(state):
    """Return a new state with the stored form of everything in `state`, as after a restart."""
    flow_solver = getattr(state.compute, "flow_solver", None) if state.has_compute else None
    copy = NetworkState(
        state.topology, state.has_compute, state.optical_problem, state.transport, flow_solver
    )
    copy.load_failures(list_failure_events(state))
    copy.load_drains(state.drains)
    decisions, flows = describe_contents(state)
    for carried, protection in reversed(flows.values()):
        copy.add_stored_flow(carried.flow, carried.route, protection)
    for slice_id, decision in decisions.items():
        request = state.compute.slices[slice_id].request
        copy.add_slice(request, copy.compute.parse_placement(request, decision))
    return copy


def find_users(state, element):
    """Return the ids of the slices and of the flows on `element`, from their decisions alone."""
    kind, element_id = element
    decisions, flows = describe_contents(state)
    keys = ("path", "backup") if kind == "node" else ("links", "backup_links")
    slice_ids = {
        slice_id
        for slice_id, decision in decisions.items()
        if (kind == "node" and element_id in decision["hosts"].values())
        or any(element_id in (path.get(key) or ()) for path in decision["paths"] for key in keys)
    }
    flow_ids = {
        flow_id
        for flow_id, (carried, _) in flows.items()
        for lightpath in carried.route + carried.backup
        if element_id in (lightpath.path if kind == "node" else lightpath.links)
    }
    return slice_ids, flow_ids
