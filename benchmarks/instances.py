"""The instances of the placement benchmarks: generators, and readers for published data sets."""

import ast
import json
from random import Random

import networkx as nx

import slicewave as sw
from slicewave.api.placement import placement_problem

# name -> a shipped scenario, and the changes to it
GENERATED_INSTANCES = {
    "bteurope": ("bteurope", {}),
    "wx100": ("wx100", {}),
    "wx100-busy": ("wx100", {"requests.mean_gap": 6.25}),
    "geant": ("wx100", {"requests.mean_gap": 62.5, "topology": {"source": "topozoo/Geant2012"}}),
}


def format_solver_time(runs):
    """Return the solver's mean CPU time per request over `runs`."""
    return f"{1e3 * sum(run.solver_cpu_seconds for run in runs) / sum(run.requests for run in runs):.2f} ms"


def generate_instance(name, seed, count=None, changes=None):
    """Return the topology and the list of requests for a scenario, or a key of GENERATED_INSTANCES."""
    scenario, default_changes = GENERATED_INSTANCES.get(name, (name, {}))
    problem = placement_problem(scenario, seed=seed, changes=default_changes | (changes or {}))
    return problem.topology, list(problem.trace(seed, count))


def read_instances(directory):
    """Yield the name, topology and requests of each instance in or below `directory`."""
    reader_by_file_name = {
        "substrate.json": _read_saved_run,
        "p_net.gml": _read_virne_instance,
        "test_network": _read_elkael_instance,
    }
    for path in sorted(path for file_name in reader_by_file_name for path in directory.rglob(file_name)):
        name = path.parent.relative_to(directory).as_posix().removesuffix("/instance")
        topology, requests = reader_by_file_name[path.name](path.parent)
        yield directory.name if name == "." else name, topology, requests


def _read_saved_run(directory):
    return sw.read_topology(directory / "substrate.json"), list(
        sw.read_requests(directory / "requests.jsonl")
    )


def _read_virne_instance(directory):
    return sw.read_topology(directory), list(sw.read_requests(directory))


def _read_elkael_instance(directory):
    """Read a JSON graph for the network and for each slice, and the arrivals and departures in events.txt."""
    lines = (directory / "events.txt").read_text().splitlines()[1:]
    events = [ast.literal_eval(line) for line in lines if line]
    departure_times = {slice_id: time for time, kind, slice_id in events if kind == "departure"}
    end_time = events[-1][0] + 1
    requests = []
    for time, kind, slice_id in events:
        if kind == "arrival":
            nodes, edges = _read_elkael_graph(directory / f"slice {slice_id}")
            functions = [sw.Function(*node) for node in nodes]
            virtual_links = [sw.VirtualLink(*edge) for edge in edges]
            lifetime = departure_times.get(slice_id, end_time) - time
            requests.append(sw.Request(slice_id, functions, virtual_links, time, lifetime))
    nodes, edges = _read_elkael_graph(directory / "test_network")
    links = tuple(sw.Link(str(index), *edge) for index, edge in enumerate(edges))
    return sw.Topology(tuple(sw.Node(*node) for node in nodes), links), requests


def _read_elkael_graph(path):
    """Return the (id, resources) of each node, and the (source, target, bandwidth) of each edge."""
    data = json.loads(path.read_text())
    nodes = [(node_id, {"cpu": cpu}) for node_id, cpu in data["nodes_cap"].items()]
    edges = [(*map(str, edge["e"]), edge["weight"]) for edge in data["edges"]]
    return nodes, edges


def generate_small_instance(seed, link_count):
    """Return a substrate of 20 nodes and `link_count` links, and one request of 10 to 14 functions."""
    rng = Random(seed)
    substrate_graph = _draw_connected_graph(rng, 20, link_count)
    topology = sw.Topology.from_networkx(substrate_graph).with_capacities(
        cpu=(10, 100), bandwidth=(10, 100), seed=seed
    )
    function_count = rng.randint(10, 14)
    virtual_link_count = round(function_count * rng.uniform(1.1, 1.2 + link_count / 50))
    request_graph = _draw_connected_graph(rng, function_count, virtual_link_count)
    functions = [sw.Function(str(node), {"cpu": rng.randint(1, 30)}) for node in request_graph]
    virtual_links = [
        sw.VirtualLink(str(source), str(target), rng.randint(1, 20)) for source, target in request_graph.edges
    ]
    return topology, [sw.Request(seed, functions, virtual_links)]


def _draw_connected_graph(rng, node_count, edge_count):
    while True:
        graph = nx.gnm_random_graph(node_count, edge_count, rng.getrandbits(32))
        if nx.is_connected(graph):
            return graph
