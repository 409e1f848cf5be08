"""The controller's manager of flows: an online solver proposes each route, and the verifier checks it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from slicewave.core.errors import InputError, VerificationError
from slicewave.formats.results.plan_tables import NODE_HEADER, build_node_rows
from slicewave.formats.results.protection import parse_protection
from slicewave.grooming.analysis.blocking import explain_blocking
from slicewave.grooming.dynamic.moves.planner import FlowMovePlanner
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.network import NONE, get_slot_counts
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.solver_protocol import OnlineSolver
from slicewave.grooming.state import FlowMove, GroomingState
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.packed_loads import pack_demand
from slicewave.network.events import Event
from slicewave.service.config import ControllerConfig
from slicewave.service.flow_records import describe_flow, parse_flow
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.lightpath_records import (
    describe_lightpath_changes,
    describe_lightpaths,
    parse_lightpath,
)
from slicewave.service.resource_manager import (
    Impact,
    Outcome,
    ResourceManager,
    RestorationSolvers,
    validate_body,
)
from slicewave.service.responses import Document, Entry
from slicewave.state.flow_protection import NO_PROTECTION
from slicewave.state.network_changes import RebuiltState
from slicewave.state.network_state import NetworkState
from slicewave.state.outcomes import Preemption, Restoration


class FlowManager(ResourceManager):
    """Admits, releases and restores flows on the optical layer. The links of slices are not among them."""

    kind = "flow"

    def __init__(
        self, config: ControllerConfig, state: NetworkState, entries: LazyMapping[Entry], verifier: Verifier
    ) -> None:
        super().__init__(config, state, entries)
        self._periods = config.period_count
        self._optical = state.optical
        self._verifier = verifier
        self._verified_ids: set[str] = set()
        self._installed_lightpaths = frozenset(config.network.installed.lightpaths)
        self._routing = _FlowRouting(self._solver)
        self._mover = FlowMovePlanner(self._solver, config.max_flow_moves) if config.max_flow_moves else None

    def count_running(self) -> int:
        return len(self._verified_ids)

    def parse_request(self, id: str, body: Any) -> Flow:
        return parse_flow(self._topology, self._periods, validate_body(body, id))

    def parse_entry(self, id: str) -> tuple[Flow, Document]:
        entry = self.entries[id]
        decision = orjson.loads(entry.decision)
        # The body may name its endpoints by labels that have been changed since.
        body = orjson.loads(entry.body) | _get_endpoints(decision)
        return self.parse_request(id, body), decision

    def decide(self, flow: Flow, solvers: RestorationSolvers) -> tuple[Document, Preemption | None]:
        self._routing = _FlowRouting(self._solver, flow.id)
        route, preemption, moves = self.state.admit_flow(flow, self._routing, solvers.slices, self._mover)
        if not route:
            return {"id": flow.id, "accepted": False, "reason": explain_blocking(self._optical, flow)}, None
        decision = describe_flow(self.state, flow.id, is_new=self._has_first_flow)
        if preemption:
            decision |= describe_lightpath_changes(
                self.state, preemption.flows.set_up, preemption.flows.torn_down
            )
        if moves:
            decision |= self._describe_moves(moves, decision)
        return decision, preemption

    def verify_decision(self, flow: Flow, decision: Document) -> None:
        moved_ids = [moved["id"] for moved in decision.get("moved", ())]
        if len(moved_ids) > self._config.max_flow_moves:
            raise VerificationError(
                f'flow "{flow.id}" moves {len(moved_ids)} flows, exceeding '
                f"max_flow_moves={self._config.max_flow_moves}"
            )
        for id in moved_ids:
            self._verifier.move(id, self._optical.flows[id].route)
        if decision["accepted"]:
            self.add_to_verifier(flow.id)

    def list_migrated_decisions(self, decision: Document) -> list[Document]:
        """The acceptance precedes these in the feed, and lists every teardown."""
        return [moved | {"tear_down": [], "moved_for": decision["id"]} for moved in decision.get("moved", ())]

    def release(self, id: str) -> Document:
        torn_down = self.state.release_flow(id)
        return {"set_up": [], "tear_down": describe_lightpaths(self.state, torn_down)}

    def prepare_restoration(self) -> OnlineSolver:
        self._routing = _FlowRouting(self._solver)
        return self._routing

    def remove_affected_from_verifier(self, outcome: Outcome) -> None:
        for id in (*outcome.flows.changed, *outcome.flows.dropped):
            self.remove_from_verifier(id)

    def verify_outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, Restoration):
            self.set_verifier_failure(outcome.event)
            self._verifier.require_no_failed_elements()
        for id in outcome.flows.changed:
            self.add_to_verifier(id)

    def describe_outcome(self, outcome: Outcome) -> Impact:
        flows = outcome.flows
        moved = [describe_flow(self.state, id, is_new=flows.set_up.__contains__) for id in flows.changed]
        lost = {id: self._explain_drop(id) for id in flows.dropped}
        extra_fields = describe_lightpath_changes(self.state, flows.set_up, flows.torn_down) | {
            "switched": flows.switched,
            "unprotected": sorted(self.state.unprotected_flow_ids),
        }
        return Impact(moved, lost, extra_fields)

    def list_outdated_decisions(self) -> list[Document]:
        return [
            describe_flow(self.state, id, is_new=lambda _: False)
            for id in sorted(self.state.unprotected_flow_ids)
            if self.read_decision(id)["unprotected"] != self.state.get_protection(id).unprotected_reason
        ]

    def list_updated_decisions(self, rebuilt: RebuiltState) -> list[Document]:
        return [describe_flow(self.state, id, is_new=lambda _: False) for id in rebuilt.flow_ids]

    def build_lost_decision(self, id: str, reason: str) -> Document:
        return super().build_lost_decision(id, reason) | _get_endpoints(self.read_decision(id))

    def load_entry(self, id: str) -> None:
        flow, decision = self.parse_entry(id)
        lightpath_ids: list[tuple[Lightpath, str]] = []

        def parse_route(records: list[Document]) -> Route:
            route = tuple(parse_lightpath(record) for record in records)
            lightpath_ids.extend(zip(route, (record["id"] for record in records), strict=True))
            return route

        route = parse_route(decision["lightpaths"])
        protection = parse_protection(decision, parse_route) or NO_PROTECTION
        self.state.add_stored_flow(flow, route, protection, lightpath_ids)
        self.add_to_verifier(id)

    def add_to_verifier(self, id: str) -> None:
        flow, route, _, backup, switched, shared_risks = self._optical.flows[id]
        self._verifier.add(flow, route, backup, switched, pack_demand(tuple(flow.gbps)), shared_risks)
        self._verified_ids.add(id)

    def remove_from_verifier(self, id: str) -> None:
        if id in self._verified_ids:
            self._verified_ids.remove(id)
            self._verifier.release(id)

    def list_verifier_objects(self) -> list[object]:
        return [self._verifier, self._verified_ids]

    def set_verifier_failure(self, event: Event) -> None:
        self._verifier.apply_event(event)

    def warm_up(self) -> None:
        link = self._topology.links[0]
        flow = Flow("warm-up", link.source, link.target, [0] * self._periods)
        self._optical.warm_up(flow)
        if self._mover:
            self._mover.plan_moves(self._optical, flow, ())
        self.decide(flow, RestorationSolvers())
        self.state.release_flow(flow.id)

    def compute_utilisation(self) -> Document:
        link_by_fibre = self._optical.network.link
        slots_by_fibre = np.maximum(get_slot_counts(self._topology), 1)[link_by_fibre]
        fibre_utilisation = (self._optical.spectrum.owner != NONE).sum(axis=1) / slots_by_fibre
        link_utilisation = np.zeros(len(self._topology.links))
        np.maximum.at(link_utilisation, link_by_fibre, fibre_utilisation)
        return {
            "links": link_utilisation.tolist(),
            "lightpaths": len(self._optical.flows_by_lightpath),
            "wavelength_links": self._optical.wavelength_links,
        }

    def build_node_table(self, node_id: str) -> Document:
        """Return the cross-connects of a node: the lightpaths that it adds, drops and passes through."""
        lightpaths = [lightpath for lightpath in self._optical.lightpaths if node_id in lightpath.path]
        items = []
        for row in build_node_rows(self._topology, lightpaths, self._optical.rules.one_way):
            item = {key: None if cell == "" else cell for key, cell in zip(NODE_HEADER, row, strict=True)}
            if item.pop("node") == node_id:
                del item["label"]
                lightpath = lightpaths[row[NODE_HEADER.index("lightpath")]]
                items.append(item | {"lightpath": self.state.get_lightpath_id(lightpath)})
        return {"node": node_id, "items": items}

    def _describe_moves(self, moves: Sequence[FlowMove], decision: Document) -> Document:
        """Return the key `moved` for the acceptance `decision`, and its net `set_up` and `tear_down`."""
        moved = [
            describe_flow(self.state, move.flow_id, is_new=move.set_up.__contains__)
            | {"tear_down": describe_lightpaths(self.state, move.torn_down)}
            for move in moves
        ]
        set_up = set(map(parse_lightpath, decision["set_up"])).union(*(move.set_up for move in moves))
        torn_down = {lightpath for move in moves for lightpath in move.torn_down}
        net_changes = describe_lightpath_changes(self.state, set_up - torn_down, torn_down - set_up)
        return net_changes | {"moved": moved}

    def _explain_drop(self, id: str) -> str:
        return self._routing.refusals.get(id) or explain_blocking(self._optical, self.parse_entry(id)[0])

    def _has_first_flow(self, lightpath: Lightpath) -> bool:
        """Return whether `lightpath` was set up for the flow that has just been added to it."""
        flow_count = len(self._optical.flows_by_lightpath[lightpath])
        return flow_count == 1 and lightpath not in self._installed_lightpaths


class _FlowRouting:
    """Routes a flow on the idle direction of an opposite flow's dedicated lightpaths, or else by `solver`.

    Args:
        solver: The controller's solver.
        requested_id: The flow that is being requested, for which an InputError of `solver` is raised.

    Attributes:
        refusals: By id, the error for each running flow that an earlier solver accepted, and that `solver`
            does not support.
    """

    def __init__(self, solver: OnlineSolver, requested_id: str | None = None) -> None:
        self.refusals: dict[str, str] = {}
        self._solver = solver
        self._requested_id = requested_id

    def route(self, state: GroomingState, flow: Flow) -> Route | None:
        try:
            return state.find_circuit_route(flow) or self._solver.route(state, flow)
        except InputError as error:
            if flow.id == self._requested_id:
                raise
            self.refusals[flow.id] = str(error)
            return None


def _get_endpoints(decision: Document) -> Document:
    """Return the keys `source` and `target` of a flow's decision, if it has them."""
    return {key: decision[key] for key in ("source", "target") if key in decision}
