"""The files that the runs of `place` and `route` share: a topology, decisions.jsonl and events.jsonl."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import orjson

from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.core.output_directory import (
    SUMMARY_FILE,
    build_format_header,
    stage_result,
    to_json,
    to_json_line,
)
from slicewave.formats.networks.node_link import write_topology
from slicewave.formats.parsing.documents import BOM, open_text
from slicewave.formats.parsing.json_records import read_json_records
from slicewave.network.events import Event, EventSpec, Record
from slicewave.network.topology import Topology

DECISIONS_FILE = "decisions.jsonl"
EVENTS_FILE = "events.jsonl"

_BUFFER_BYTES = 2**18  # per output file; trades memory for fewer system calls
_OUTCOME_KEYS = frozenset({"moved", "dropped", "drop_reasons"})  # what a run adds to each event


class RunWriter:
    """Streams a run into an output directory. Each job's subclass adds its trace and its decisions.

    Attributes:
        job: The value of "job" in the summary.
        files: The names of the job's other files. The first one holds the topology.
    """

    job: ClassVar[str]
    files: ClassVar[tuple[str, ...]]

    def __init__(self, staging_directory: Path, exit_stack: ExitStack) -> None:
        self._directory = staging_directory
        self._exit_stack = exit_stack  # closes the files
        self._decision_file = self._open_file(DECISIONS_FILE)

    @classmethod
    @contextmanager
    def open(cls, output_directory: Path, force: bool) -> Iterator[Self]:
        """Yield a writer whose files appear in `output_directory` only if the block succeeds.

        Args:
            output_directory: Where to save the run.
            force: Whether to replace a result that the directory holds.

        Raises:
            InputError: The directory cannot be used; see `reserve_output_directory`.
        """
        file_names = (*cls.files, DECISIONS_FILE, EVENTS_FILE)
        with (
            stage_result(output_directory, file_names, force) as staging_directory,
            ExitStack() as exit_stack,
        ):
            yield cls(staging_directory, exit_stack)

    def finish(self, topology: Topology, events: list[Record], summary: Record) -> None:
        """Write the `topology`, the `events` with their outcomes, if there are any, and the `summary`."""
        write_topology(topology, self._directory / self.files[0])
        if events:
            self._open_file(EVENTS_FILE).writelines(map(to_json_line, events))
        (self._directory / SUMMARY_FILE).write_bytes(to_json(build_format_header(self.job) | summary))

    def _open_file(self, name: str) -> IO[bytes]:
        return self._exit_stack.enter_context((self._directory / name).open("wb", _BUFFER_BYTES))


def read_records(path: Path, parse: Callable[[Any], Any] = dict) -> Iterator[Any]:
    """Yield the parsed lines of a run's decisions.jsonl or events.jsonl.

    Args:
        path: The file.
        parse: Converts the JSON value of a line. It raises KeyError, TypeError or ValueError to reject one.

    Raises:
        InputError: The file cannot be read, or `parse` raised this error.
        VerificationError: A line is not JSON, or `parse` rejected it.
    """
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield parse(orjson.loads(line.removeprefix(BOM)))
            except InputError:
                with prefix_errors(f"{path}, line {line_number}"):
                    raise
            except (KeyError, TypeError, ValueError):
                raise VerificationError(
                    f"{path}, line {line_number}: this is not a record; "
                    "each line must be one complete JSON object"
                ) from None


def read_events(path: Path, topology: Topology) -> list[Event]:
    """Return the failures and recoveries in a file, with their nodes and links resolved to ids.

    Args:
        path: A JSON list or a JSON Lines file, such as the events.jsonl of a run.
        topology: The network in which the events occur.

    Raises:
        InputError: An event is malformed, or its node or link is not in `topology`.
    """
    events = []
    for record, location in read_json_records(path, "event", may_be_empty=True):
        with prefix_errors(location):
            if not isinstance(record, dict):
                raise InputError(
                    'this is not a record; give an object such as {"time": 5, "action": "fail", "node": "A"}'
                )
            events.append(parse_event(record, topology))
    return events


def parse_event(record: Record, topology: Topology) -> Event:
    """Return the event of `record`, resolved against `topology`. Its saved outcome is ignored."""
    event_fields = {key: record[key] for key in record.keys() - _OUTCOME_KEYS}
    return EventSpec.parse(event_fields).to_event().resolve_ids(topology)
