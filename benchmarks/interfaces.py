"""Time each feature through each interface, on a small and a large network that nothing was tuned on.

python benchmarks/interfaces.py [slices] [flows] [plans] [--only TEXT] [--network NAME]

Python and the command line are measured in CPU time, for an entire verified job from files; the command line
also starts up and saves its result. Gymnasium takes the first allowed action, so it includes no solver time.
HTTP is in wall-clock time, for a durable request and its release: from 8 clients, or in batches from one.
`--only` selects the rows whose name contains TEXT. Run `slicewave compile` first.
"""

import argparse
import contextlib
import csv
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import gymnasium
import orjson
from measurement import measure_cpu_seconds, print_header, print_row
from service import Server, send_requests

import slicewave as sw
import slicewave.environments

NETWORKS = ("topozoo/Renater2010", "gabriel/200/3")
SLICE_COUNT = 2_000
FLOW_COUNT = 20_000
SLOW_FLOW_COUNT = 4_000  # for flows that the compiled loop does not take
ENVIRONMENT_ITEM_COUNT = 1_000
DEFRAGMENTED_SLOT_COUNT = 100
HTTP_REQUEST_COUNT = 1_000
ACTIVE_RESOURCE_COUNT = 50  # over HTTP, each slice or flow is released after this many later ones
HTTP_BATCH_SIZE = 200
VECTOR_SIZE = 32
VECTOR_STEP_COUNT = 200

OPTICS = {"modes": "illustrative", "wavelengths": 384}
DEDICATED = OPTICS | {"dedicated": True, "max_chain": 1}


class Case(NamedTuple):
    """One row of the table."""

    name: str
    options: dict
    fields: tuple = ()  # the optional fields of each slice or flow
    has_environment: bool = True


LINKS = {"cpu": "50:100", "bandwidth": "50:100"}
SLICE_CASES = (
    Case("Slices", LINKS),
    Case("Slices with constraints", LINKS, ("constraints",)),
    Case("Slices with pre-emption", {"cpu": "10:20", "bandwidth": "50:100"}, ("priority",), False),
    Case("Slices on lightpaths", OPTICS | {"cpu": "50:100", "transport": "lightpaths"}),
)
FLOW_CASES = (
    Case("Groomed flows", OPTICS),
    Case("Protected flows", OPTICS, ("protection",), False),
    Case("Flows that avoid a site", OPTICS, ("avoid",), False),
    Case("Flows with signal quality", {"equipment": "default"}),
    Case("Dedicated flows", DEDICATED),
    Case("Dedicated flows with moves", DEDICATED | {"max_moves": 2}, (), False),
)


def format_options(options):
    """Return the command-line form of keyword arguments."""
    arguments = []
    for name, value in options.items():
        arguments += [f"--{name.replace('_', '-')}", *([] if value is True else [value])]
    return arguments


def measure_python(job):
    """Return the CPU seconds of the second call of `job`, when nothing is left to import or compile."""
    return measure_cpu_seconds(job, 2)[-1]


def get_child_cpu_seconds():
    times = os.times()
    return times.children_user + times.children_system


def measure_command(*arguments):
    start = get_child_cpu_seconds()
    subprocess.run([sys.executable, "-m", "slicewave", *map(str, arguments)], check=True, capture_output=True)
    return get_child_cpu_seconds() - start


def measure_environments(name, item_count, **options):
    """Return two table cells: for one environment, and for each of a vector's."""
    environment_id = f"slicewave/{name}-v0"
    env = gymnasium.make(environment_id, count=item_count, **options)
    step_counts = []

    def run_episode():
        env.reset(seed=0)
        step_counts.append(0)
        is_done = False
        while not is_done:
            _, _, terminated, truncated, _ = env.step(env.unwrapped.action_masks().argmax())
            step_counts[-1] += 1
            is_done = terminated or truncated

    episode_seconds = measure_python(run_episode)
    envs = gymnasium.make_vec(environment_id, VECTOR_SIZE, count=item_count, **options)
    masks = envs.reset(seed=0)[1]["action_mask"]

    def step_vector():
        nonlocal masks
        for _ in range(VECTOR_STEP_COUNT):
            masks = envs.step(masks.argmax(axis=1))[-1]["action_mask"]

    step_seconds = measure_python(step_vector) / (VECTOR_SIZE * VECTOR_STEP_COUNT)
    return [
        format_microseconds(seconds, item_count)
        for seconds in (episode_seconds, step_seconds * step_counts[-1])
    ]


def measure_server(requests, client_count, server_arguments):
    """Return the wall-clock seconds in which `client_count` clients send `requests` to a new server."""
    shared_requests = iter(requests)
    with (
        tempfile.TemporaryDirectory(dir=".") as directory,
        Server(*server_arguments, "--state", f"{directory}/state.db") as server,
    ):
        return send_requests(server, lambda client: shared_requests if client < client_count else ()).seconds


def measure_http(collection, bodies, *server_arguments):
    """Return two table cells: with one HTTP request per creation or release, and with batches."""
    single_requests = []
    batch_items = []
    for index, body in enumerate(bodies[:HTTP_REQUEST_COUNT]):
        released_id = index - ACTIVE_RESOURCE_COUNT
        single_requests.append(("PUT", f"/v1/{collection}/{index}", orjson.dumps(body)))
        single_requests.append(("DELETE", f"/v1/{collection}/{released_id}", b""))
        batch_items += [body | {"id": index}, {"release": released_id}]
    batch_requests = [
        ("POST", f"/v1/{collection}", orjson.dumps(batch_items[start : start + HTTP_BATCH_SIZE]))
        for start in range(0, len(batch_items), HTTP_BATCH_SIZE)
    ]
    return [
        format_microseconds(measure_server(requests, client_count, server_arguments), HTTP_REQUEST_COUNT)
        for requests, client_count in ((single_requests, 8), (batch_requests, 1))
    ]


def format_microseconds(seconds, item_count):
    return f"{seconds / item_count * 1e6:,.0f}"


def generate_slice(rng, fields):
    """Return a chain of five functions, optionally with a latency bound, anti-affinity and protection."""
    nodes = [{"id": function_id, "cpu": rng.randint(1, 10)} for function_id in "abcde"]
    links = [
        {"source": source, "target": target, "bandwidth": rng.randint(1, 10)}
        for source, target in ("ab", "bc", "cd", "de")
    ]
    body = {"nodes": nodes, "links": links}
    if "priority" in fields:
        body |= {"priority": rng.randrange(3), "preempt": True}
    if "constraints" in fields:
        links[0]["protected"] = True
        body["chains"] = [{"through": list("abc"), "max_latency_ms": 5}]
        body["apart"] = [{"functions": list("de")}]
    return body


def benchmark_slices(topology, is_selected):
    for case in filter(lambda case: is_selected(case.name), SLICE_CASES):
        rng = Random(0)
        bodies = [generate_slice(rng, case.fields) for _ in range(SLICE_COUNT)]
        trace = [body | {"id": index, "arrival": index, "lifetime": 30} for index, body in enumerate(bodies)]
        Path("slices.jsonl").write_bytes(b"\n".join(map(orjson.dumps, trace)))
        files = ("network.json", "slices.jsonl")
        arguments = format_options(case.options)
        timings = (
            measure_python(partial(sw.place, *files, **case.options)),
            measure_command("place", *files, *arguments, "--out", "out", "--force"),
        )
        environment_cells = ["", ""]
        if case.has_environment:
            environment_cells = measure_environments(
                "Placement", ENVIRONMENT_ITEM_COUNT, scenario=files[0], requests=files[1], **case.options
            )
        print_row(
            case.name,
            len(topology.nodes),
            *(format_microseconds(seconds, SLICE_COUNT) for seconds in timings),
            *environment_cells,
            *measure_http("slices", bodies, files[0], *arguments),
        )


def generate_flow(rng, node_ids, fields):
    source, target, avoided = rng.sample(node_ids, 3)
    body = {"source": source, "target": target, "gbps": rng.randint(10, 100)}
    optional_values = {"protection": "shared", "avoid": f"node:{avoided}"}
    return body | {name: optional_values[name] for name in fields}


def write_trace(path, bodies, erlang, rng):
    """Save the flows with one arrival per unit of time, so that their mean lifetime is `erlang`."""
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, ["id", "arrival", "lifetime", *bodies[0]])
        writer.writeheader()
        for index, body in enumerate(bodies):
            lifetime = f"{0.001 + rng.expovariate(1 / erlang):.3f}"
            writer.writerow(body | {"id": index, "arrival": index, "lifetime": lifetime})


def benchmark_flows(topology, is_selected):
    node_ids = [node.id for node in topology.nodes]
    files = ("network.json", "trace.csv")
    for case in filter(lambda case: is_selected(case.name), FLOW_CASES):
        rng = Random(0)
        flow_count = SLOW_FLOW_COUNT if case.fields else FLOW_COUNT
        bodies = [generate_flow(rng, node_ids, case.fields) for _ in range(flow_count)]
        write_trace(files[1], bodies, 10 * len(node_ids), rng)
        arguments = format_options(case.options)
        timings = (
            measure_python(partial(sw.route, *files, **case.options)),
            measure_command("route", *files, *arguments, "--out", "out", "--force"),
        )
        environment_cells = ["", ""]
        if case.has_environment:
            environment_cells = measure_environments(
                "Routing", ENVIRONMENT_ITEM_COUNT, scenario=files[0], flows=files[1], **case.options
            )
        arguments = ["--max-flow-moves" if item == "--max-moves" else item for item in arguments]
        print_row(
            case.name,
            len(node_ids),
            *(format_microseconds(seconds, flow_count) for seconds in timings),
            *environment_cells,
            *measure_http("flows", bodies, files[0], "--periods", 1, *arguments),
        )


def benchmark_plans(topology, is_selected):
    """Time each task once. A task may need the directory that an earlier one saved."""
    traffic = sw.Tidal(flows=10 * len(topology.nodes), peak_gbps=(10, 100))
    sw.write_flows(traffic.generate(topology), "flows.csv")
    files = ("network.json", "flows.csv")
    growth = {"existing": "plan", "scale": 1.3, "protect": True}
    for name, command, arguments, options in (
        ("Initial plan", "groom", files, OPTICS | {"out": "plan"}),
        ("Growth, protected", "groom", files, growth | {"out": "grown"}),
        ("Site protection", "groom", files, OPTICS | {"protect": True, "protect_against": "nodes"}),
        ("Signal quality", "groom", files, {"equipment": "default"}),
        ("Retiring a link", "groom", files, {"existing": "plan", "retire_link": topology.links[0].id}),
        ("Defragmentation", "defragment", ["plan"], {"slots": DEFRAGMENTED_SLOT_COUNT}),
        ("Analysis of every cut", "verify", ["grown"], {"cuts": True}),
        ("ECMP under every cut", "verify", ["grown"], {"routing": "ecmp"}),
        ("Report", "report", ["grown"], {}),
    ):
        if not (is_selected(name) or "out" in options):
            continue
        options = options | {"force": True} if "out" in options else options
        flags = ["--from" if item == "--existing" else item for item in format_options(options)]
        command_seconds = measure_command(command, *arguments, *flags)
        function = sw.write_report if command == "report" else getattr(sw, command)
        (python_seconds,) = measure_cpu_seconds(partial(function, *arguments, **options))
        print_row(name, len(topology.nodes), f"{python_seconds:.1f} s", f"{command_seconds:.1f} s")


BENCHMARKS = {"slices": benchmark_slices, "flows": benchmark_flows, "plans": benchmark_plans}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(BENCHMARKS))
    parser.add_argument("--only", default="")
    parser.add_argument("--network", action="append", help="repeatable; by default both of NETWORKS")
    args = parser.parse_args()
    titles = ("Nodes", "Python", "Command line", "Gymnasium", "Vector", "HTTP", "Batches")
    print_header("Job, in µs per slice or flow", *titles)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as directory, contextlib.chdir(directory):
        for part in args.parts:
            for network_name in args.network or NETWORKS:
                topology = sw.read_topology(network_name)
                sw.write_topology(topology, "network.json")
                BENCHMARKS[part](topology, lambda row_name: args.only in row_name)


if __name__ == "__main__":
    main()
