"""A running network on a changed topology: everything is added to a new state exactly where it was."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from slicewave.core.errors import InputError, VerificationError
from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.model.network import has_delays
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Rules
from slicewave.grooming.state.lightpath_table import LightpathTable
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.network.events import Event, Record
from slicewave.network.failures import Element
from slicewave.network.topology import Link, Node, Topology
from slicewave.placement.verification.decision_checker import DecisionChecker
from slicewave.state.lightpath_checker import LightpathChecker
from slicewave.state.lightpath_placement import LightpathPlacementState
from slicewave.state.network_state import NetworkState

# No running slice or flow depends on these fields.
_NON_CONSTRAINING_FIELDS = frozenset(["position", "price", "active_cost"])
_HOST_FIELDS = frozenset(["resources", "attributes"])  # only the functions on a node depend on them
_CAPACITY_FIELDS = frozenset(["bandwidth", "transceivers", "add_drop_banks", "wavelengths"])


class NetworkChangeError(InputError):
    """A changed topology cannot carry everything that is running.

    Attributes:
        slices: By id, why each slice would break. Where capacity is short, these have the lowest priority.
        flows: The same for flows.
        drain_first: The changed or removed nodes and links that they use.
    """

    def __init__(
        self,
        slices: dict[str, str],
        flows: dict[str, str],
        drain_first: list[Element],
        drains: Collection[Element] = (),
    ) -> None:
        self.slices = slices
        self.flows = flows
        self.drain_first = drain_first
        broken = " and ".join(
            f"{format_count(len(reasons), noun)} ({format_names(reasons)})"
            for noun, reasons in (("slice", slices), ("flow", flows))
            if reasons
        )
        remedy = "release them first"
        if undrained := [element for element in drain_first if element not in drains]:
            names = format_names([f"{kind} {element_id}" for kind, element_id in undrained])
            remedy = f"first drain {names}, and release what remains there"
        elif drain_first:
            remedy = "they remain after the drain, so release them first"
        super().__init__(f"the change would break {broken}; {remedy}")


class RebuiltState(NamedTuple):
    """The result of `rebuild_state`."""

    state: NetworkState
    decisions: list[Record]  # of the slices whose latencies or shared SRLGs have changed
    flow_ids: list[str]  # of the flows whose latency or shared risks have changed
    torn_down: list[Lightpath]  # the idle lightpaths of the existing plan that do not fit any more


def rebuild_state(state: NetworkState, topology: Topology, rules: Rules | None = None) -> RebuiltState:
    """Return a new state on `topology` with the slices, flows, failures, drains and lightpath ids of `state`.

    Nothing moves, and `state` is left unchanged. The failures and drains of removed elements end.

    Args:
        state: The running network.
        topology: Its changed topology, such as a result of `change_topology`.
        rules: The rules of the optical layer, if they change too.

    Raises:
        NetworkChangeError: A slice or a flow would be invalid where it is.
        InputError: `topology` lacks a capacity that a layer of `state` needs.
    """
    problem = None
    torn_down: list[Lightpath] = []
    if state.optical_problem is not None:
        problem, torn_down = _rebuild_problem(state, topology, rules or state.optical_problem.rules)
    flow_solver = None
    if state.has_compute and isinstance(state.compute, LightpathPlacementState):
        flow_solver = state.compute.flow_solver
    rebuilt = NetworkState(topology, state.has_compute, problem, state.transport, flow_solver)
    _copy_failures(state, rebuilt)

    transfer = _Transfer(state, rebuilt)
    transfer.add_contents()
    if transfer.broken_slices or transfer.broken_flows:
        raise NetworkChangeError(
            transfer.broken_slices, transfer.broken_flows, transfer.list_causes(), state.drains
        )
    rebuilt.load_drains(element for element in state.drains if _has_element(topology, element))
    if state.has_optical:
        active = rebuilt.optical.flows_by_lightpath
        rebuilt.restore_lightpath_ids((lightpath, state.get_lightpath_id(lightpath)) for lightpath in active)
    return RebuiltState(rebuilt, transfer.changed_decisions, transfer.changed_flow_ids, torn_down)


def _rebuild_problem(
    state: NetworkState, topology: Topology, rules: Rules
) -> tuple[Problem, list[Lightpath]]:
    """Return the optical problem on `topology`, and the existing lightpaths that it lacks as they do not fit.

    Lightpaths that carry traffic take precedence over the idle ones of the existing plan.
    """
    previous = state.optical_problem
    assert previous is not None
    problem = Problem.without_flows(topology, previous.periods, rules)
    existing = state.optical.lightpath_table.existing
    if not existing:
        return problem, []
    table = LightpathTable(problem, problem.network)
    users = state.optical.flows_by_lightpath
    for lightpath in sorted(state.optical.lightpaths, key=lambda lightpath: not users[lightpath]):
        with suppress(VerificationError):
            table.set_up(lightpath)
    retained = {
        index: lightpath for index, lightpath in enumerate(existing) if lightpath in table.by_lightpath
    }
    plan = Plan(
        lightpaths=tuple(previous.existing.lightpaths[index] for index in retained),
        lightpath_ids=previous.existing.get_ids(retained),
        next_id=max(previous.existing.next_id, previous.existing.lightpath_ids[-1] + 1),
    )
    spares = {key: count for key, count in previous.spares.items() if key[0] in topology.node_index}
    torn_down = [lightpath for lightpath in existing if lightpath not in table.by_lightpath]
    return replace(problem, existing=plan, spares=spares), torn_down


def _has_element(topology: Topology, element: Element) -> bool:
    kind, element_id = element
    return element_id in (topology.node_index if kind == "node" else topology.link_index)


def _copy_failures(state: NetworkState, rebuilt: NetworkState) -> None:
    failed_elements = [("node", id) for id in state.failures.nodes] + [
        ("link", id) for id in state.failures.links
    ]
    rebuilt.load_failures(
        Event(0, "fail", **{kind: element_id})
        for kind, element_id in failed_elements
        if _has_element(rebuilt.topology, (kind, element_id))
    )


class _Transfer:
    """Adds the slices and flows of the state `old` to the empty state `new`, and records those that break."""

    def __init__(self, old: NetworkState, new: NetworkState) -> None:
        self.broken_slices: dict[str, str] = {}
        self.broken_flows: dict[str, str] = {}
        self.changed_decisions: list[Record] = []
        self.changed_flow_ids: list[str] = []
        self._old = old
        self._new = new
        self._affected_slice_ids = self._find_affected_slice_ids()
        self._checker = DecisionChecker(new.topology)
        if new.transport == "lightpaths":
            self._checker = LightpathChecker(new.topology, TopologyIndex(new.topology, new.optical.rules))

    def add_contents(self) -> None:
        """Add everything in descending order of priority, so that any shortage breaks the lowest."""
        old = self._old
        self._record_users_of_removed_elements()
        slice_ids = (
            old.compute.list_slices_using(range(len(old.topology.nodes)), ()) if old.has_compute else []
        )
        steps: list[tuple[int, str, Callable[[str], None], dict[str, str]]] = []
        for slice_id in slice_ids:
            if slice_id not in self.broken_slices:
                priority = old.compute.slices[slice_id].request.priority
                steps.append((priority, slice_id, self._add_slice, self.broken_slices))
        for flow_id in old.list_flow_ids():
            if flow_id not in self.broken_flows:
                priority = old.optical.flows[flow_id].flow.priority
                steps.append((priority, flow_id, self._add_flow, self.broken_flows))
        for _, user_id, add_user, reasons in sorted(steps, key=lambda step: -step[0]):
            old.check_interrupt()
            try:
                add_user(user_id)
            except (VerificationError, InputError) as error:
                reasons[user_id] = str(error)
        if old.has_compute:
            self._new.compute.set_restoration_order(slice_ids)

    def list_causes(self) -> list[Element]:
        """Return the elements that were removed or may have become worse, and that something broken uses."""
        old = self._old
        causes = []
        for element, field_names in self._iter_adverse_changes():
            slice_ids, flow_ids = old.list_users(*element)
            if field_names and field_names <= _HOST_FIELDS:
                node = old.topology.node_index[element[1]]
                slice_ids = old.compute.list_slices_using([node], ()) if old.has_compute else []
                flow_ids = []
            if self.broken_slices.keys() & slice_ids or self.broken_flows.keys() & flow_ids:
                causes.append(element)
        return causes

    def _find_affected_slice_ids(self) -> Collection[str]:
        """Return the slices whose placements have to be translated to the new indices, and checked again."""
        old = self._old
        if not old.has_compute:
            return ()
        topology = self._new.topology
        # `hosts` may name any node by its label, and latencies are stated only if every link has one.
        keeps_nodes = all(
            _list_adverse_fields(old_node, node) <= {"resources"}
            for old_node, node in zip(old.topology.nodes, topology.nodes, strict=False)
        )
        keeps_links = list(old.topology.link_index) == list(topology.link_index)[: len(old.topology.links)]
        keeps_rules = not old.has_optical or old.optical.rules == self._new.optical.rules
        keeps_delays = has_delays(old.topology) == has_delays(topology)
        is_subgraph = keeps_nodes and keeps_links and len(old.topology.nodes) <= len(topology.nodes)
        if not (is_subgraph and keeps_rules and keeps_delays):
            return old.compute.slices
        return {id for element, _ in self._iter_adverse_changes() for id in old.list_users(*element).slices}

    def _iter_adverse_changes(self) -> Iterator[tuple[Element, set[str] | None]]:
        """Yield each changed element with the fields that may break its users, or with None if it is removed.

        The links of a removed node are left out, since draining the node covers them.
        """
        topology = self._new.topology
        nodes = {node.id: node for node in topology.nodes}
        links = {link.id: link for link in topology.links}
        for node in self._old.topology.nodes:
            if node.id not in nodes:
                yield ("node", node.id), None
            elif field_names := _list_adverse_fields(node, nodes[node.id]):
                yield ("node", node.id), field_names
        for link in self._old.topology.links:
            if link.id not in links:
                if link.source in nodes and link.target in nodes:
                    yield ("link", link.id), None
            elif field_names := _list_adverse_fields(link, links[link.id]):
                yield ("link", link.id), field_names

    def _record_users_of_removed_elements(self) -> None:
        for element, field_names in self._iter_adverse_changes():
            if field_names is None:
                name = self._old.topology.get_element_name(*element)
                reason = f"it uses {element[0]} {name}, which is removed"
                slice_ids, flow_ids = self._old.list_users(*element)
                self.broken_slices |= dict.fromkeys(slice_ids, reason)
                self.broken_flows |= dict.fromkeys(flow_ids, reason)

    def _add_slice(self, slice_id: str) -> None:
        request, _, placement = self._old.compute.slices[slice_id]
        compute = self._new.compute
        if slice_id not in self._affected_slice_ids:
            with suppress(VerificationError):  # a shortage of capacity is explained below
                self._new.add_slice(request, placement)
                return
        old_decision = self._old.compute.build_decision(request, placement)
        self._require_same_links(old_decision)
        new_placement = compute.parse_placement(request, old_decision)
        decision = compute.build_decision(request, new_placement)
        _require_no_new_shared_srlg(old_decision, decision)
        usage = self._checker.check_placement(request, decision, require_backups=False)
        try:
            self._new.add_slice(request, new_placement)
        except VerificationError as error:
            raise VerificationError(self._describe_shortage(usage) or str(error)) from None
        if decision != old_decision:
            self.changed_decisions.append(decision)

    def _require_same_links(self, decision: Record) -> None:
        """Raise VerificationError if a link that `decision` uses joins other nodes, or has been removed."""
        neighbours = self._checker.neighbours
        for path in decision["paths"]:
            for nodes, links in (
                (path["path"], path["links"]),
                (path.get("backup"), path.get("backup_links")),
            ):
                for index, link_id in enumerate(links or ()):
                    if neighbours.get(nodes[index], {}).get(link_id) != nodes[index + 1]:
                        raise VerificationError(f'it uses link "{link_id}", which would join other nodes')

    def _describe_shortage(self, usage: dict[Any, int]) -> str | None:
        """Return the node resource, or on links the link, whose residual is less than its `usage`."""
        compute = self._new.compute
        topology = compute.topology
        for resource, amount in usage.items():
            if isinstance(resource, tuple):
                node_id, name = resource
                residuals = compute.substrate.node_free[topology.node_index[node_id]]
                if residuals[compute.resources.index(name)] < amount:
                    return f"the {name} of node {topology.get_node_name(node_id)} would be over capacity"
            elif (
                compute.transport == "links"
                and compute.substrate.link_free[topology.link_index[resource]] < amount
            ):
                return f"link {topology.get_link_name(resource)} would be over capacity"
        return None

    def _add_flow(self, flow_id: str) -> None:
        old_carried = self._old.optical.flows[flow_id]
        protection = self._old.get_protection(flow_id)
        self._new.add_stored_flow(old_carried.flow, old_carried.route, protection)
        carried = self._new.optical.flows[flow_id]
        if old_carried.shared_risks and not carried.shared_risks:
            self._new.seek_backup(flow_id)  # keeps the backup, and records that it is fully disjoint
        if carried != old_carried:
            self.changed_flow_ids.append(flow_id)


def _require_no_new_shared_srlg(old_decision: Record, decision: Record) -> None:
    """Raise VerificationError if a path shares an SRLG with its backup in `decision`, and did not before."""
    for old_path, path in zip(old_decision["paths"], decision["paths"], strict=True):
        if added_srlgs := set(path.get("shared_srlgs", ())).difference(old_path.get("shared_srlgs", ())):
            raise VerificationError(
                f"the path and the backup of {path['source']} - {path['target']} would share the SRLG "
                f"{format_names(sorted(added_srlgs))}"
            )


def _list_adverse_fields(old: Node | Link, new: Node | Link) -> set[str]:
    """Return the fields that differ, except for harmless ones and capacities that have only grown."""
    names = set()
    for name in old._fields:
        old_value = getattr(old, name)
        value = getattr(new, name)
        if name == "resources":
            is_adverse = any(value.get(resource, -1) < amount for resource, amount in old_value.items())
        elif name in _CAPACITY_FIELDS and None not in (old_value, value):
            is_adverse = value < old_value
        else:
            is_adverse = value != old_value and name not in _NON_CONSTRAINING_FIELDS
        if is_adverse:
            names.add(name)
    return names
