"""Changes of the served network. Each builds a new state, which replaces the old one if it is valid."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

from slicewave.api.physical import apply_equipment
from slicewave.core.errors import InputError, VerificationError
from slicewave.grooming.plan import Plan
from slicewave.network.events import Event
from slicewave.network.failures import Element
from slicewave.network.field_usage import report_unused_fields
from slicewave.network.topology import Topology
from slicewave.network.topology_changes import change_topology
from slicewave.service.config import ControllerConfig, find_unserved_reasons, select_field_usage
from slicewave.service.lazy_mapping import LazyMapping
from slicewave.service.lightpath_records import describe_lightpaths
from slicewave.service.managed_state import ManagedState
from slicewave.service.responses import (
    ApiError,
    Change,
    Document,
    Entry,
    Kind,
    OperationResult,
    describe_reasons,
    encode_json,
)
from slicewave.state.network_changes import NetworkChangeError, RebuiltState, rebuild_state

_MAX_NAMED_FIELDS = 8  # in the reason of a refusal


def build_changed_topology(config: ControllerConfig, change: Document) -> Topology:
    """Return the topology of `config` after `change`, with notes on that change alone.

    It does not read the state, so it may run outside the queue. With an equipment library it takes seconds.

    Args:
        config: The configuration that is being served.
        change: The body of PATCH /v1/network.

    Raises:
        InputError: `change` is malformed, or leaves an element without a value that the controller needs.
    """
    usage = select_field_usage(config.unserved_reasons, config.transport, config.is_two_stage)
    add_field_notes = partial(report_unused_fields, usage=usage, has_modes=bool(config.rules.modes))
    previous = add_field_notes(replace(config.topology, origin="", notes=()))
    topology, _ = apply_equipment(add_field_notes(change_topology(previous, change)), config.rules, previous)
    for kind, reason in find_unserved_reasons(topology, config.rules, config.transport).items():
        if kind in config.solvers:
            raise InputError(f"{kind}s could not be served after the change: {reason}")
    return replace(topology, notes=tuple(note for note in topology.notes if note not in previous.notes))


def change_network(
    managed: ManagedState, change: Document, topology: Topology
) -> tuple[ManagedState, OperationResult]:
    """Return a copy of `managed` on another topology, and the response and changes that describe it.

    Args:
        managed: The current state, which is not changed.
        change: The body of PATCH /v1/network.
        topology: The result of `build_changed_topology`.

    Raises:
        ApiError: A running slice or flow would be invalid on `topology`.
        InputError: A solver cannot work on `topology`.
    """
    try:
        rebuilt = rebuild_state(managed.state, topology)
    except NetworkChangeError as error:
        raise ApiError(
            "conflict",
            f"{', '.join(_list_conflicting_fields(change, error.drain_first))}: {error}",
            drain_first=[{"kind": kind, "id": id} for kind, id in error.drain_first],
            affected=describe_reasons(error.slices, error.flows),
        ) from None
    state = rebuilt.state
    installed = Plan() if state.optical_problem is None else state.optical_problem.existing
    config = replace(managed.config, network=managed.config.network.replace_topology(topology, installed))
    _require_usable_solvers(config)
    changed = ManagedState(
        config, state, {kind: manager.entries.copy() for kind, manager in managed.managers.items()}
    )
    changes = _list_removals(managed.config.topology, topology)
    with changed.transaction():
        changes += _store_updated_decisions(changed, rebuilt)
    _verify_entries(changed, managed.state.check_interrupt)
    with changed.transaction():
        report, detail, backup_changes = changed.record_outcome(
            state.seek_missing_backups(*changed.prepare_solvers())
        )
    if "flows" in report:
        detail["tear_down"] += describe_lightpaths(managed.state, rebuilt.torn_down)
    if topology != managed.config.topology or backup_changes:
        changes += backup_changes
        detail = change | detail | {"followed_by": len(changes)}
        changes.insert(
            0, Change("network", "", "changed", encode_json(detail), encode_json(config.network.to_stored()))
        )
    updated = [{"kind": item.kind, "id": item.id} for item in changes if item.action == "updated"]
    response = {**report, "updated": updated, "notes": topology.notes}
    return changed, OperationResult(200, encode_json(response), changes)


def _list_conflicting_fields(change: Document, elements: Collection[Element]) -> list[str]:
    """Return the fields of `change` that concern `elements`, or else its keys."""
    fields = []
    for key, items in change.items():
        kind = key.removeprefix("remove_").removesuffix("s")
        for index, item in enumerate(items or ()):
            if isinstance(item, dict) and (kind, str(item["id"])) in elements:
                fields += [f"{key}[{index}].{name}" for name in item if name != "id"]
            elif (kind, str(item)) in elements:
                fields.append(f"{key}[{index}]")
    return fields[:_MAX_NAMED_FIELDS] or list(change)


def _require_usable_solvers(config: ControllerConfig) -> None:
    """Raise the InputError of a solver that was trained on another topology."""
    no_entries: dict[str, Entry] = {}
    entries = {kind: LazyMapping(no_entries.__getitem__) for kind in config.solvers}
    for manager in ManagedState(config, config.create_state(), entries).managers.values():
        manager.warm_up()


def _list_removals(previous: Topology, topology: Topology) -> list[Change]:
    """Return a change for each element that `topology` lacks. It ends the element's failure and drain."""
    elements: list[tuple[Kind, str]] = [
        ("link", id) for id in previous.link_index if id not in topology.link_index
    ]
    elements += [("node", id) for id in previous.node_index if id not in topology.node_index]
    return [Change(kind, id, "removed", encode_json({kind: id})) for kind, id in elements]


def _store_updated_decisions(managed: ManagedState, rebuilt: RebuiltState) -> list[Change]:
    """Store the decisions that keep their routes, and have another latency or other shared risks."""
    return [
        manager.store_decision("updated", decision)
        for manager in managed.managers.values()
        for decision in manager.list_updated_decisions(rebuilt)
    ]


def _verify_entries(managed: ManagedState, check_interrupt: Callable[[], None]) -> None:
    """Add the failures and the running entries to the new verifiers, which read them as a restart would."""
    failures = managed.state.failures
    events = [Event(0, "fail", node=id) for id in failures.nodes]
    managed.set_verifier_failures(events + [Event(0, "fail", link=id) for id in failures.links])
    for kind, manager in managed.managers.items():
        for id, entry in manager.entries.items():
            check_interrupt()
            try:
                if not entry.lost:
                    manager.add_to_verifier(id)
            except (InputError, VerificationError) as error:
                raise ApiError(
                    "conflict",
                    f'{kind} "{id}" would be invalid after the change ({error}); release it first',
                    drain_first=[],
                    affected=[{"kind": kind, "id": id, "reason": str(error)}],
                ) from None
