"""The `serve` command, in a subprocess."""

import json
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import httpx
import pytest

import slicewave as sw
from benchmarks.service import TOKEN, Server
from slicewave.cli.main import main
from slicewave.service.bearer_token import load_token
from slicewave.service.server import _open_listener
from tests.service.factories import fetch_all, make_flow, make_slice, make_topology, open_client

EXAMPLE = Path(__file__).parents[2] / "examples" / "replay_client.py"


def create_client(server):
    headers = {"authorization": f"Bearer {TOKEN}"}
    return httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)


@pytest.fixture
def topology_path(tmp_path):
    sw.write_topology(make_topology(), tmp_path / "ring.json")
    return tmp_path / "ring.json"


def test_replayed_trace_gets_same_decisions_as_place(state_path):
    workload = sw.Workload.parse({"mean_gap": 0.1, "lifetime": [2.0, 6.0], "count": 200})
    run = sw.place("bteurope", workload, seed=3)
    trace = state_path.with_name("trace.jsonl")
    sw.write_requests(workload.generate(run.topology, 3), trace)
    with Server("bteurope", "--state", state_path, "--seed", 3, token=None) as server:
        assert server.url.startswith("http://127.0.0.1:")
        token = Path(f"{state_path}.token")
        assert token.read_text().strip() not in server.startup_log
        assert {path.stat().st_mode & 0o777 for path in (token, state_path, Path(f"{state_path}-wal"))} == {
            0o600
        }
        command = [sys.executable, EXAMPLE, trace, "--url", server.url, "--token-file", token]
        lines = subprocess.check_output(command, text=True).splitlines()
    assert list(map(json.loads, lines)) == list(run.decisions)
    assert 0.3 < run.acceptance < 0.9


class Orchestrator:
    """Requests and releases unique ids until the server dies, and records what was acknowledged."""

    def __init__(self, number):
        self.rng = random.Random(number)
        self.ids = (f"{number}-{index}" for index in count())
        self.decisions_by_url = {}
        self.pending_url = None  # of the latest request, whose response may not have arrived
        self.acknowledged_count = 0

    def run(self, client):
        try:
            while True:
                if self.decisions_by_url and self.rng.random() < 0.4:
                    self.pending_url = self.rng.choice(list(self.decisions_by_url))
                    assert client.delete(self.pending_url).status_code == 200
                    del self.decisions_by_url[self.pending_url]
                else:
                    kind, body = self.rng.choice(
                        [("slices", make_slice(2, 3)), ("flows", make_flow("ac", 4))]
                    )
                    self.pending_url = f"/v1/{kind}/{next(self.ids)}"
                    response = client.put(self.pending_url, json=body)
                    assert response.status_code in (201, 409)
                    if response.status_code == 201:
                        self.decisions_by_url[self.pending_url] = response.json()
                self.acknowledged_count += 1
        except httpx.TransportError:
            pass

    def resolve_pending_request(self, stored):
        """Accept either outcome of the request that got no response."""
        self.decisions_by_url.pop(self.pending_url, None)
        if self.pending_url in stored:
            self.decisions_by_url[self.pending_url] = stored[self.pending_url]


def assert_within_capacity(decisions):
    used = Counter()
    for decision in decisions:
        used.update(dict.fromkeys(decision.get("hosts", {}).values(), 2))
        used.update({link: 3 for path in decision.get("paths", ()) for link in path["links"]})
        for lightpath in decision.get("lightpaths", ()):
            used.update(
                {
                    (*hop, lightpath["wavelength"]): 4
                    for hop in zip(lightpath["path"], lightpath["links"], strict=False)
                }
            )
    assert max(used.values(), default=0) <= 10


def assert_acknowledged_entries_stored(client, orchestrators):
    stored = {
        f"/v1/{kind}/{decision['id']}": decision
        for kind in ("slices", "flows")
        for decision in fetch_all(client, f"/v1/{kind}")
    }
    assert_within_capacity(stored.values())
    for orchestrator in orchestrators:
        orchestrator.resolve_pending_request(stored)
    assert stored == {
        url: decision
        for orchestrator in orchestrators
        for url, decision in orchestrator.decisions_by_url.items()
    }


def test_sigkill_under_load_loses_no_acknowledged_change(state_path, topology_path):
    orchestrators, rng = [Orchestrator(number) for number in range(8)], random.Random(0)
    arguments = (topology_path, "--state", state_path, "--transport", "links")
    for _ in range(int(os.environ.get("SLICEWAVE_KILLS", 1))):
        with ThreadPoolExecutor(8) as pool, Server(*arguments) as server:
            client = create_client(server)
            assert_acknowledged_entries_stored(client, orchestrators)
            assert client.get("/v1/changes", params={"after": 0}).status_code == 200
            target_count = sum(
                orchestrator.acknowledged_count for orchestrator in orchestrators
            ) + rng.randint(100, 250)
            futures = [pool.submit(orchestrator.run, client) for orchestrator in orchestrators]
            while sum(orchestrator.acknowledged_count for orchestrator in orchestrators) < target_count:
                assert [future.exception() for future in futures if future.done()] == []
                time.sleep(0.01)
        assert [future.result() for future in futures] == [None] * 8
    with open_client(state_path, topology_path) as client:
        assert_acknowledged_entries_stored(client, orchestrators)
        assert client.get("/v1/changes", params={"after": 0}).status_code == 200


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux's prlimit")
def test_file_size_limit_gives_503_until_it_is_raised(state_path, topology_path):
    arguments = (topology_path, "--state", state_path, "--cpu", 10**6, "--bandwidth", 10**6, "--overwrite")
    with Server(*arguments, "--transport", "links") as server, create_client(server) as client:
        original_limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (200_000, original_limits[1]))
        statuses = {
            str(id): client.put(f"/v1/slices/{id}", json=make_slice()).status_code for id in range(40)
        }
        assert set(statuses.values()) == {201, 503}
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, original_limits)
        statuses["later"] = client.put("/v1/slices/later", json=make_slice()).status_code
        server.process.terminate()
        server.process.wait(30)
    assert not Path(f"{state_path}-wal").exists(), "a clean stop leaves the entire state in one file"
    with open_client(state_path, topology_path, cpu=10**6, bandwidth=10**6, overwrite=True) as client:
        stored = {decision["id"] for decision in fetch_all(client, "/v1/slices")}
    assert stored == {id for id, status in statuses.items() if status == 201} >= {"later"}


def test_accepted_connections_have_tcp_nodelay():
    with _open_listener("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_sigterm_without_uvloop_completes_request_in_progress(state_path, topology_path):
    prelude = (
        "import sys, slicewave.core.signals\n"
        "sys.modules['uvloop'] = None\n"
        "slicewave.core.signals.GRACE_SECONDS = 0"
    )
    body = json.dumps(make_slice()).encode()
    with Server(topology_path, "--state", state_path, prelude=prelude) as server:
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        headers = {"authorization": f"Bearer {TOKEN}", "content-length": len(body), "expect": "100-continue"}
        connection.request("PUT", "/v1/slices/1", headers=headers)
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")  # the handler is waiting for the body
        server.process.terminate()
        wait_until_port_is_closed(server.port)
        connection.send(body)
        assert connection.getresponse().status == 201
        assert server.process.wait(60) == 128 + signal.SIGTERM
    assert not Path(f"{state_path}-wal").exists()


def wait_until_port_is_closed(port):
    for _ in range(6000):
        try:
            socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionError:
            return
        time.sleep(0.01)
    pytest.fail(f"port {port} is still open")


def test_generated_token_is_reused_and_must_be_private(state_path, monkeypatch):
    monkeypatch.delenv("SLICEWAVE_TOKEN", raising=False)
    token, path = load_token(state_path)
    assert len(token) > 40
    assert load_token(state_path)[0] == token != load_token(state_path.with_name("other.db"))[0]
    Path(path).chmod(0o644)
    with pytest.raises(sw.InputError, match="other users"):
        load_token(state_path)
    monkeypatch.setenv("SLICEWAVE_TOKEN", " ")
    with pytest.raises(sw.InputError, match="one word"):
        load_token(state_path)


def test_missing_serve_extra_gives_install_instructions(state_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(SystemExit, match="2"):
        main(["serve", "bteurope", "--state", str(state_path)])
    assert '".[serve]"' in capsys.readouterr().err
    assert not state_path.exists()
