"""Reading and writing of slice requests."""

import json
import tracemalloc

import networkx as nx
import pytest

from slicewave import Function, InputError, Request, VirtualLink, read_requests, write_requests
from tests.formats import samples

REQUEST = Request(
    7,
    [Function("a", {"cpu": 2.5}, ("edge",)), Function("b", {"cpu": 1})],
    [VirtualLink("a", "b", 4, 1.5)],
    3,
    10,
)
RECORD = REQUEST.to_dict()
LINE = json.dumps(RECORD)


def format_networkx_request():
    graph = nx.Graph(id=7, arrival_time=3, lifetime=10)
    graph.add_nodes_from([("a", {"cpu": 2.5, "hosts": ["edge"], "label": "cache"}), ("b", {"cpu": 1})])
    graph.add_edge("a", "b", bw=4, max_latency_ms=1.5)
    return json.dumps(nx.node_link_data(graph, edges="edges"))


VARIANTS = {
    "lines": f"{LINE}\n{LINE}",
    "Windows": f"\ufeff{LINE}\r\n\r\n  \r\n{LINE}\r\n",
    "list": json.dumps([RECORD] * 2),
    "indented list": "\ufeff\n" + json.dumps([RECORD] * 2, indent=2),
    "wrapped list": json.dumps({"requests": [RECORD] * 2}, indent=2),
    "aliases": (
        LINE.replace("links", "edges").replace("bandwidth", "bw").replace("arrival", "arrival_time") + "\n"
    )
    * 2,
    "letter case": f"{LINE}\n{LINE.replace('cpu', 'CPU')}",
    "quoted numbers": LINE.replace("2.5", '"2.5"') + "\n" + LINE,
    "units": LINE + "\n" + LINE.replace('"bandwidth": 4', '"bw_mbps": 4000').replace('ms": 1.5', 'us": 1500'),
    "NetworkX": f"{format_networkx_request()}\n" * 2,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_the_same_requests(write_file, variant):
    assert list(read_requests(write_file("r.json", VARIANTS[variant]))) == [REQUEST, REQUEST]


def test_minimal_request_gets_default_id_arrival_and_lifetime(write_file):
    path = write_file("r.json", json.dumps({"nodes": [{"name": "f", "FPGA": 1, "Slots": 2}]}, indent=1))
    assert list(read_requests(path)) == [Request(0, [Function("f", {"fpga": 1, "Slots": 2})], [], 0, None)]


def test_file_can_be_iterated_again_with_line_numbers(write_file):
    path = write_file("r.jsonl", VARIANTS["Windows"])
    requests = read_requests(path)
    for _ in range(2):
        assert [request.origin for request in requests] == [f"{path}, line 1", f"{path}, line 4"]


def test_missing_file_fails_before_iteration(tmp_path):
    with pytest.raises(InputError, match=r"none\.jsonl: No such file"):
        read_requests(tmp_path / "none.jsonl")
    with pytest.raises(InputError, match="no v_nets"):
        read_requests(tmp_path)


def test_memory_does_not_grow_with_the_trace(write_file):
    path = write_file("r.jsonl", f"{LINE}\n" * 3000)
    tracemalloc.start()
    count = sum(1 for _ in read_requests(path))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3000
    assert peak_bytes < path.stat().st_size / 2


def test_written_requests_read_back(tmp_path):
    requests = [REQUEST, Request("é\n", [Function("f", {"custom": 0.1})], [], 4.5, None, True, "gold")]
    write_requests(requests, tmp_path / "r.jsonl")
    assert list(read_requests(tmp_path / "r.jsonl")) == requests


def test_virne_directory_is_read_in_order(tmp_path):
    requests = list(read_requests(samples.save_virne(tmp_path, requests=11)))
    functions = [Function("0", {"cpu": 2}), Function("1", {"cpu": 0})]
    assert requests == [Request(n, functions, [VirtualLink("0", "1", 7)], n, 9.5) for n in range(11)]


def test_virne_directory_with_missing_request_is_rejected(tmp_path):
    (samples.save_virne(tmp_path) / "v_nets" / "v_net-1.gml").unlink()
    with pytest.raises(InputError, match="3 arrivals, but there are 2 requests"):
        read_requests(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{LINE}\n{LINE[:-20]}", r"line 2, column \d+: not valid JSON"),
        (f"{LINE}\n{LINE.replace('2.5', '-1')}", 'line 2: cpu of function "a" is negative'),
        (f"[{LINE}, 5]", "request number 2: a request must be an object"),
        (f"[{LINE}, {LINE[:30]}", "line 1, column .*not valid JSON"),
        (LINE.replace("lifetime", "lifetme"), 'did you mean "lifetime"'),
        (LINE.replace('"bandwidth"', '"bw": 1, "bandwidth"'), "gives the bandwidth a second time"),
        (LINE.replace("max_latency_ms", "max_latency"), "states no unit"),
        (LINE.replace("lifetime", "lifetime_ms"), "has a unit"),
        (LINE.replace('"target": "b"', '"target": "c"'), 'there is no function "c"'),
        (LINE.encode("utf-16"), "save the file as UTF-8"),
        ("\n", "the file is empty"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_invalid_request_error_has_path_and_location(write_file, text, message):
    path = write_file("r.jsonl", text)
    with pytest.raises(InputError, match=message) as error:
        list(read_requests(path))
    assert str(error.value).startswith(str(path))
