"""The output directory of `route`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from itertools import islice, pairwise
from pathlib import Path

from pydantic import TypeAdapter

from slicewave.core.errors import VerificationError, prefix_errors
from slicewave.core.output_directory import SUMMARY_FILE, to_json_line
from slicewave.formats.migrations.routing_runs import migrate_rules
from slicewave.formats.results.protection import describe_protection, parse_protection
from slicewave.formats.results.runs import DECISIONS_FILE, EVENTS_FILE, RunWriter, parse_event, read_records
from slicewave.formats.results.schema import RESTORE_REMEDY
from slicewave.formats.tables.csv_files import write_csv
from slicewave.formats.traces import TraceWriter
from slicewave.grooming.dynamic.blocking_causes import CAUSES
from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.plan import Route
from slicewave.grooming.rules import Rules
from slicewave.grooming.state import FlowMove
from slicewave.network.events import Record
from slicewave.network.topology import Topology, drop_empty_fields
from slicewave.simulation.flow_decisions import EventOutcome, FlowDecisions, PreemptionOutcome
from slicewave.simulation.pair_blocking import NodePair, PairBlocking
from slicewave.state.flow_protection import Protection

TOPOLOGY_FILE = "topology.json"
FLOWS_FILE = "flows.csv"
PAIRS_FILE = "pairs.csv"
PAIR_COLUMNS = ("source", "target", *PairBlocking._fields)


class RoutingWriter(RunWriter):
    """Saves a dynamic routing run. Create one with `RoutingWriter.open`."""

    job = "routing"
    files = (TOPOLOGY_FILE, FLOWS_FILE, PAIRS_FILE)

    def __init__(self, staging_directory: Path, exit_stack: ExitStack) -> None:
        super().__init__(staging_directory, exit_stack)
        self._trace_writer = TraceWriter(staging_directory / FLOWS_FILE)

    def write_decisions(self, decisions: FlowDecisions) -> None:
        """Append a batch of flows to flows.csv, and their decisions to decisions.jsonl."""
        self._trace_writer.write_arrivals(decisions.arrivals)
        flow_ids = decisions.arrivals.flows.ids
        records: list[Record] = []
        for index, (flow_id, route) in enumerate(zip(flow_ids, decisions.routes, strict=True)):
            if route:
                records.append({"id": flow_id, "accepted": True, "lightpaths": _describe_route(route)})
            else:
                records.append({"id": flow_id, "accepted": False, "cause": decisions.causes[index]})
        for index, protection in decisions.protection.items():
            records[index] |= describe_protection(protection, _describe_route)
        for index, outcome in decisions.preemptions.items():
            records[index]["preempted"] = [*outcome.routes, *outcome.dropped]
            records[index]["restored"] = _describe_new_routes(outcome)
        for index, moves in decisions.moves.items():
            records[index]["moved"] = [
                {"id": move.flow_id, "lightpaths": _describe_route(move.route)} for move in moves
            ]
        self._decision_file.writelines(map(to_json_line, records))

    def write_pairs(self, pair_blocking: Mapping[NodePair, PairBlocking]) -> None:
        """Write pairs.csv."""
        write_csv(self._directory / PAIRS_FILE, PAIR_COLUMNS, list_pair_rows(pair_blocking))


def list_pair_rows(pair_blocking: Mapping[NodePair, PairBlocking]) -> list[list[object]]:
    """Return the rows of pairs.csv, which has the `PAIR_COLUMNS`."""
    return [[*pair, *blocking] for pair, blocking in pair_blocking.items()]


def build_event_record(outcome: EventOutcome) -> Record:
    """Return the line of events.jsonl for an event and its `outcome`."""
    moved_flows = _describe_new_routes(outcome)
    return drop_empty_fields(**outcome.event._asdict()) | {"moved": moved_flows, "dropped": outcome.dropped}


def _describe_new_routes(outcome: EventOutcome | PreemptionOutcome) -> list[Record]:
    records = []
    for flow_id, route in outcome.routes.items():
        record: Record = {"id": flow_id, "lightpaths": _describe_route(route)}
        if flow_id in outcome.protection:
            record |= describe_protection(outcome.protection[flow_id], _describe_route)
        records.append(record)
    return records


def parse_run_inputs(directory: Path, summary: Record) -> tuple[Rules, int, int]:
    """Return the rules, the number of warm-up flows and `max_moves` in the `summary` of a saved run.

    Raises:
        VerificationError: A key is missing or has the wrong type.
        InputError: A rule is missing or invalid.
    """
    summary_path = directory / SUMMARY_FILE
    warmup = summary.get("warmup")
    if not isinstance(summary.get("rules"), dict) or type(warmup) is not int or warmup < 0:
        raise VerificationError(
            f'{summary_path}: "rules" must be an object and "warmup" an integer >= 0; {RESTORE_REMEDY}'
        )
    max_moves = summary.get("max_moves", 0)
    if type(max_moves) is not int or max_moves < 0:
        raise VerificationError(f'{summary_path}: "max_moves" must be an integer >= 0; {RESTORE_REMEDY}')
    with prefix_errors(summary_path):
        return Rules.from_stored(migrate_rules(summary)), warmup, max_moves


def read_event_outcomes(directory: Path, topology: Topology) -> list[EventOutcome]:
    """Return the events of the run in `directory`, on `topology`, with their outcomes.

    A run without events has no events.jsonl.

    Raises:
        VerificationError: A line is malformed, or the events are not sorted by time.
    """
    path = directory / EVENTS_FILE
    if not path.exists():
        return []
    outcomes = list(read_records(path, lambda record: _parse_event_outcome(record, topology)))
    if any(first.event.time > second.event.time for first, second in pairwise(outcomes)):
        raise VerificationError(f"{path}: the events are not in order of time; {RESTORE_REMEDY}")
    return outcomes


def read_flow_decisions(directory: Path, trace: Iterable[Arrivals]) -> Iterator[FlowDecisions]:
    """Yield the saved decisions for each batch of the saved `trace` of the run in `directory`.

    The batches contain no events.

    Raises:
        VerificationError: A line is malformed, or the lines do not match the flows one to one.
    """
    decisions = read_records(directory / DECISIONS_FILE, _parse_decision)
    for arrivals in trace:
        batch_decisions = list(islice(decisions, len(arrivals)))
        if len(batch_decisions) < len(arrivals):
            raise VerificationError(f"{DECISIONS_FILE} has fewer lines than there are flows")
        routes = [route for _, route, *_ in batch_decisions]
        batch = FlowDecisions(arrivals, routes, {}, {}, [], {}, {})
        for index, (flow_id, route, cause, protection, preemption, moves) in enumerate(batch_decisions):
            expected_id = arrivals.flows.ids[index]
            if flow_id != expected_id:
                raise VerificationError(f'{DECISIONS_FILE} has flow "{flow_id}" in place of "{expected_id}"')
            if not route:
                batch.causes[index] = cause
            elif protection:
                batch.protection[index] = protection
            if preemption:
                batch.preemptions[index] = preemption
            if moves:
                batch.moves[index] = moves
        yield batch
    if next(decisions, None):
        raise VerificationError(f"{DECISIONS_FILE} has more lines than there are flows")


def _parse_event_outcome(record: Record, topology: Topology) -> EventOutcome:
    event = parse_event(record, topology)
    return EventOutcome(event, *_parse_new_routes(record["moved"]), list(map(str, record["dropped"])))


def _parse_new_routes(records: list[Record]) -> tuple[dict[str, Route], dict[str, Protection]]:
    """Return the routes and the protection, by flow id, that `_describe_new_routes` gave as `records`."""
    parse_route = _get_route_adapter().validate_python
    routes = {}
    protections = {}
    for record in records:
        routes[record["id"]] = parse_route(record["lightpaths"])
        if protection := parse_protection(record, parse_route):
            protections[record["id"]] = protection
    return routes, protections


def _parse_preemption(record: Record) -> PreemptionOutcome:
    routes, protections = _parse_new_routes(record["restored"])
    preempted_ids = list(map(str, record["preempted"]))
    dropped_ids = [flow_id for flow_id in preempted_ids if flow_id not in routes]
    if len(record["restored"]) + len(dropped_ids) != len(preempted_ids):
        raise ValueError('each flow in "restored" must be listed once in "preempted"')
    return PreemptionOutcome(routes, protections, dropped_ids)


def _parse_decision(
    record: Record,
) -> tuple[str, Route, str, Protection | None, PreemptionOutcome | None, list[FlowMove]]:
    """Return a flow's id, its route, its blocking cause, its protection, and what it pre-empted and moved."""
    parse_route = _get_route_adapter().validate_python
    flow_id = record["id"]
    route = parse_route(record.get("lightpaths", ()))
    cause = record.get("cause")
    valid_causes = (None,) if route else CAUSES
    if record["accepted"] is not bool(route) or cause not in valid_causes:
        raise ValueError("an accepted flow must have lightpaths, and a blocked flow a known cause")
    preemption = _parse_preemption(record) if "preempted" in record else None
    moves = [FlowMove(str(move["id"]), parse_route(move["lightpaths"])) for move in record.get("moved", ())]
    return flow_id, route, cause or "", parse_protection(record, parse_route), preemption, moves


def _describe_route(route: Route) -> list[Record]:
    return [
        {"path": path, "wavelength": wavelength, "mode": mode, "links": links}
        for wavelength, path, links, mode in route
    ]


@cache
def _get_route_adapter() -> TypeAdapter[Route]:
    """Return the validator of a route in JSON. It is built on first use, because that is slow."""
    return TypeAdapter(Route)
