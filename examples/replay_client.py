"""Replay a trace of slice requests against a running controller, as an orchestrator would.

slicewave serve bteurope --state demo.db
python examples/replay_client.py bteurope --token-file demo.db.token > decisions.jsonl

Each arrival is a PUT and each departure a DELETE. On a new state, the decisions are those of `slicewave
place`. The token may also be in SLICEWAVE_TOKEN.
"""

import argparse
import heapq
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from http.client import HTTPConnection, HTTPSConnection
from itertools import islice
from pathlib import Path
from urllib.parse import quote, urlsplit

import slicewave as sw
from slicewave.api.placement import placement_problem
from slicewave.quantities import units_down, units_up
from slicewave.scenarios.loader import scenario_path

MAX_ATTEMPTS = 5


class ControllerClient:
    """A client of the controller's slice endpoints, on one persistent connection."""

    def __init__(self, url: str, token: str) -> None:
        self._url = urlsplit(url)
        self._headers = {"Authorization": f"Bearer {token}"}
        connection_class = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        self._connection = connection_class(self._url.netloc)

    def send_request(self, method: str, slice_id: str | int, body: dict | None = None) -> dict:
        """Return the response body. PUT and DELETE are idempotent, so an unanswered request is retried."""
        path = f"{self._url.path.rstrip('/')}/v1/slices/{quote(str(slice_id), safe='')}"
        payload = None if body is None else json.dumps(body).encode()
        for attempt in range(MAX_ATTEMPTS):
            time.sleep(attempt)
            try:
                self._connection.request(method, path, payload, self._headers)
                response = self._connection.getresponse()
                result = json.load(response)
            except OSError as error:
                self._connection.close()
                result = {"reason": f"no response from {self._url.geturl()} ({error})"}
                continue
            is_already_deleted = method == "DELETE" and result.get("code") == "not_found"
            if response.status < 300 or result["code"] == "no_room" or is_already_deleted:
                return result
            if response.status != 503:
                break
        sys.exit(f"{method} of slice {slice_id}: {result['reason']}")


def replay_requests(
    client: ControllerClient, requests: Iterable[sw.Request], pause_seconds: float = 0
) -> Iterator[dict]:
    """Yield the decision for each request. Slices that outlive the last arrival are not released."""
    departures: list[tuple[int, str]] = []  # a heap; times are integer units, so that 0.1 + 0.2 equals 0.3
    for request in requests:
        while departures and departures[0][0] <= units_down(request.arrival):
            _, slice_id = heapq.heappop(departures)
            client.send_request("DELETE", slice_id)
        body = request.to_dict()
        del body["arrival"], body["lifetime"]
        if "replaces" in body:
            sys.exit(f"slice {request.id} resizes another slice; send its body as a PATCH of that slice")
        decision = client.send_request("PUT", request.id, body)
        if decision["accepted"] and request.lifetime is not None:
            departure_time = units_up(request.arrival) + units_up(request.lifetime)
            heapq.heappush(departures, (departure_time, str(request.id)))
        decision.pop("code", None)
        yield decision | {"id": request.id}  # the controller's ids are strings; a trace's may be integers
        time.sleep(pause_seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trace", help="a file of requests, or a scenario that generates them")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--token-file", type=Path)
    parser.add_argument("--count", type=int, help="stop after this many requests")
    parser.add_argument("--seed", type=int, default=0, help="the seed of a scenario's requests")
    parser.add_argument("--pause", type=float, default=0, help="seconds between requests, to watch the page")
    args = parser.parse_args()
    token = args.token_file.read_text().strip() if args.token_file else os.environ.get("SLICEWAVE_TOKEN")
    if not token:
        parser.error("give --token-file, or set SLICEWAVE_TOKEN")
    if scenario_path(args.trace):
        requests = placement_problem(args.trace, seed=args.seed).trace(args.seed, args.count)
    else:
        requests = islice(sw.read_requests(args.trace), args.count)
    for decision in replay_requests(ControllerClient(args.url, token), requests, args.pause):
        print(json.dumps(decision))


if __name__ == "__main__":
    try:
        main()
    except (sw.InputError, OSError) as error:
        sys.exit(f"error: {error}")
