"""Reading files of failure and recovery events."""

import json

import pytest

import slicewave as sw
from slicewave.formats.results.runs import read_events
from tests.grooming.factories import make_network

RECORDS = [{"time": 5, "action": "fail", "node": "a"}, {"time": 9, "action": "recover", "node": "a"}]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"events": RECORDS}),
    ],
)
def test_events_may_be_lines_or_a_list(write_file, text):
    events = read_events(write_file("events.json", text), make_network("ab"))
    assert events == [sw.Event(5, "fail", node="a"), sw.Event(9, "recover", node="a")]


def test_error_in_a_list_names_the_event(write_file):
    text = json.dumps([RECORDS[0], RECORDS[1] | {"node": "z"}])
    with pytest.raises(sw.InputError, match=r'events\.json, event number 2: node "z"'):
        read_events(write_file("events.json", text), make_network("ab"))
