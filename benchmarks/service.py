"""Measure the controller over real HTTP: its rate of durable decisions, its restart time, and its memory.

python benchmarks/service.py [rate] [restart] [memory] [--scenario bteurope] [--folder DIR]

`rate` alternates rounds of dry runs and of durable decisions on one server, so that other load on the machine
affects both alike. "Uncongested" raises all capacities, so every request is accepted and written. "Churn"
keeps the scenario's capacities, and each client releases a slice before it requests the next, so half the
requests are DELETEs. Times are wall-clock times. The state is stored in DIR, which should be on a real disk.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from itertools import count, cycle
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import orjson

from slicewave.api.placement import placement_problem

TOKEN = "benchmark"
CLIENT_COUNT = 8
UNCONGESTED_OPTIONS = ["--cpu", "10000000", "--bandwidth", "10000000", "--overwrite"]
SLOW_COMMIT_PRELUDE = """
import time
from slicewave.service.store import Store
write = Store.write
Store.write = lambda *arguments: (write(*arguments), time.sleep(0.002))
"""

HttpRequest = tuple[str, str, bytes]  # the method, the path and the body
RequestSource = Callable[[int], Iterable[HttpRequest]]  # the index of a client -> its requests


class Server:
    """`slicewave serve` in a subprocess, on a free port.

    Args:
        *arguments: The command-line arguments.
        prelude: Python code to run in the subprocess before the command.
        token: The bearer token. With None, the server generates one.
    """

    def __init__(self, *arguments: object, prelude: str = "", token: str | None = TOKEN) -> None:
        code = f"{prelude}\nfrom slicewave.cli.main import main\nmain()"
        environment = {name: value for name, value in os.environ.items() if name != "SLICEWAVE_TOKEN"}
        self.process = subprocess.Popen(
            [sys.executable, "-c", code, "serve", *map(str, arguments), "--port", "0"],
            env=environment | ({"SLICEWAVE_TOKEN": token} if token else {}),
            stderr=subprocess.PIPE,
            text=True,
        )
        self.startup_log = ""
        for line in self.process.stderr:
            self.startup_log += line
            if line.startswith("Serving on "):
                self.url = line.split()[-1]
                self.port = int(self.url.rpartition(":")[2])
                return
        self.kill()
        raise RuntimeError(self.startup_log)

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def get_memory_megabytes(self) -> float:
        """Return the server's resident memory."""
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024

    def get_cpu_seconds(self) -> float:
        """Return the CPU time that the server's /metrics endpoint reports on Linux, or NaN elsewhere."""
        request = urllib.request.Request(f"{self.url}/metrics", headers={"authorization": f"Bearer {TOKEN}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            match = re.search(rb"^process_cpu_seconds_total (.+)", response.read(), re.MULTILINE)
        return float(match[1] if match else "nan")


class LoadResult(NamedTuple):
    seconds: float
    latencies_seconds: list[float]
    statuses: list[int]


def send_requests(server: Server, get_requests: RequestSource) -> LoadResult:
    """Run CLIENT_COUNT concurrent clients, each of which sends its requests in turn on one connection."""
    latencies_seconds = []
    statuses = []

    async def run_client(client_index: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for method, path, body in get_requests(client_index):
            header = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"
            start = time.perf_counter()
            writer.write(f"{header}content-length: {len(body)}\r\n\r\n".encode() + body)
            response_header = await reader.readuntil(b"\r\n\r\n")
            content_length = int(response_header.partition(b"content-length: ")[2].partition(b"\r")[0])
            await reader.readexactly(content_length)
            latencies_seconds.append(time.perf_counter() - start)
            statuses.append(int(response_header[9:12]))  # after "HTTP/1.1 "
        writer.close()

    async def run_clients() -> None:
        await asyncio.gather(*map(run_client, range(CLIENT_COUNT)))

    start = time.perf_counter()
    asyncio.run(run_clients())
    if unexpected_statuses := set(statuses) - {200, 201, 404, 409}:
        raise RuntimeError(f"the server responded with the statuses {unexpected_statuses}")
    return LoadResult(time.perf_counter() - start, latencies_seconds, statuses)


class RequestGenerator:
    """Cycles through the slice requests of a scenario, and gives each a new id."""

    def __init__(self, scenario: str) -> None:
        records = [request.to_dict() for request in placement_problem(scenario).trace(seed=1, count=997)]
        bodies = [orjson.dumps({"nodes": record["nodes"], "links": record["links"]}) for record in records]
        self._bodies = cycle(bodies)
        self._ids = count()
        self._slice_path_by_client: dict[int, str] = {}

    def generate_puts(self, put_count: int, query: str = "") -> RequestSource:
        """Return `put_count` PUT requests, in one queue that all clients share."""
        puts = (("PUT", f"/v1/slices/{next(self._ids)}{query}", next(self._bodies)) for _ in range(put_count))
        return lambda _: puts

    def generate_churn(self, put_count: int) -> RequestSource:
        """Return `put_count` PUT requests, each preceded by a DELETE of its client's previous slice."""
        get_puts = self.generate_puts(put_count)

        def get_requests(client_index: int) -> Iterator[HttpRequest]:
            for method, path, body in get_puts(client_index):
                if client_index in self._slice_path_by_client:
                    yield "DELETE", self._slice_path_by_client[client_index], b""
                self._slice_path_by_client[client_index] = path
                yield method, path, body

        return get_requests


def compute_rates(results: list[LoadResult]) -> np.ndarray:
    """Return the requests per second of each result."""
    return np.array([len(result.statuses) / result.seconds for result in results])


def format_throughput(results: list[LoadResult], width: int) -> str:
    """Return the median rate in `width` columns, and the 50th and 99th percentile latency in ms."""
    latencies_seconds = np.concatenate([result.latencies_seconds for result in results])
    p50, p99 = 1_000 * np.percentile(latencies_seconds, [50, 99])
    return f"{median(compute_rates(results)):{width},.0f}{p50:6.1f}{p99:6.1f}"


def benchmark_rate(scenario: str, directory: Path, round_count: int = 9, round_size: int = 1_000) -> None:
    print(f"{CLIENT_COUNT} clients; median of {round_count} rounds of {round_size:,} requests; latency in ms")
    print(f"{'':30}{'dry/s':>7}{'p50':>6}{'p99':>6}{'durable/s':>11}{'p50':>6}{'p99':>6}{'ratio':>7}  range")
    cases = [
        ("uncongested", False, ""),
        ("uncongested, commits + 2 ms", False, SLOW_COMMIT_PRELUDE),
        ("churn", True, ""),
        ("churn, commits + 2 ms", True, SLOW_COMMIT_PRELUDE),
    ]
    for index, (name, has_churn, prelude) in enumerate(cases):
        generator = RequestGenerator(scenario)
        options = [] if has_churn else UNCONGESTED_OPTIONS
        dry_results = []
        durable_results = []
        with Server(scenario, "--state", directory / f"rate{index}.db", *options, prelude=prelude) as server:
            for _ in range(1 + round_count):
                dry_results.append(
                    send_requests(server, generator.generate_puts(round_size, "?dry_run=true"))
                )
                if has_churn:
                    durable_requests = generator.generate_churn(round_size // 2)
                else:
                    durable_requests = generator.generate_puts(round_size)
                durable_results.append(send_requests(server, durable_requests))
        del dry_results[0], durable_results[0]  # the first round is a warm-up
        ratios = compute_rates(durable_results) / compute_rates(dry_results)
        print(
            f"{name:30}{format_throughput(dry_results, 7)}{format_throughput(durable_results, 11)}"
            f"{median(ratios):7.0%}  {ratios.min():.0%} to {ratios.max():.0%}",
            flush=True,
        )


def benchmark_restart(scenario: str, directory: Path, slice_count: int = 100_000) -> None:
    arguments = (scenario, "--state", directory / "restart.db", *UNCONGESTED_OPTIONS)
    with Server(*arguments, "--solver", "grc") as server:
        result = send_requests(server, RequestGenerator(scenario).generate_puts(slice_count))
    accepted_count = result.statuses.count(201)
    wall_seconds = []
    cpu_seconds = []
    for _ in range(3):
        start = time.perf_counter()
        with Server(*arguments) as server:
            assert (
                send_requests(server, lambda _: [("GET", "/v1/load", b"")]).statuses == [200] * CLIENT_COUNT
            )
            wall_seconds.append(time.perf_counter() - start)
            cpu_seconds.append(server.get_cpu_seconds())
            megabytes = server.get_memory_megabytes()
        assert f"{accepted_count:,} running" in server.startup_log
    times = f"{median(wall_seconds):.1f} s ({median(cpu_seconds):.1f} s of CPU time)"
    print(f"From a start with {accepted_count:,} slices to the first response: {times}, {megabytes:,.0f} MB")


def benchmark_memory(
    scenario: str, directory: Path, step_count: int = 5, slices_per_step: int = 20_000
) -> None:
    generator = RequestGenerator(scenario)
    state_path = directory / "memory.db"
    with Server(scenario, "--state", state_path) as server:
        for step in range(1, step_count + 1):
            send_requests(server, generator.generate_churn(slices_per_step))
            disk_megabytes = state_path.stat().st_size / 2**20
            print(
                f"After {step * slices_per_step:,} slices were created and released: "
                f"{server.get_memory_megabytes():.1f} MB in memory, {disk_megabytes:.0f} MB on disk",
                flush=True,
            )


BENCHMARKS = {"rate": benchmark_rate, "restart": benchmark_restart, "memory": benchmark_memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmarks", nargs="*", choices=[*BENCHMARKS, []], metavar="BENCHMARK")
    parser.add_argument("--scenario", default="bteurope")
    parser.add_argument("--folder", dest="directory", type=Path, default=Path())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=args.directory) as directory:
        for name in args.benchmarks or BENCHMARKS:
            BENCHMARKS[name](args.scenario, Path(directory))


if __name__ == "__main__":
    main()
