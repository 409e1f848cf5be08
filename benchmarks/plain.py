"""A plain NetworkX placement solver, whose CPU time is the unit of the placement benchmarks.

It deliberately duplicates the logic of the package.
"""

import heapq
import math
import time
from itertools import pairwise

import networkx as nx
import numpy as np

DAMPING = 0.85
ITERATION_COUNT = 30


def rank_nodes(graph):
    """Return the nodes in descending order of global resource capacity (GRC)."""
    cpu = np.array([amount for _, amount in graph.nodes(data="cpu")], float) + 1e-9
    cpu = cpu / cpu.sum()
    transition = nx.to_numpy_array(graph, weight="bandwidth") + 1e-12
    transition /= transition.sum(axis=0)
    rank = cpu
    for _ in range(ITERATION_COUNT):
        rank = (1 - DAMPING) * cpu + DAMPING * transition @ rank
    nodes = list(graph)
    return [nodes[index] for index in np.argsort(-rank)]


def embed_request(network, request, reservations):
    """Match functions to nodes by rank, and route the links on shortest feasible paths.

    Append each reserved resource to `reservations`, and return whether the entire request was embedded.
    """

    def reserve_resource(attributes, resource, amount):
        attributes[resource] -= amount
        reservations.append((attributes, resource, amount))

    request_graph = nx.node_link_graph(request, multigraph=False, edges="links")
    ranked_nodes = rank_nodes(network)
    hosts = {}
    for function in rank_nodes(request_graph):
        cpu = request_graph.nodes[function]["cpu"]
        candidates = (
            node for node in ranked_nodes if node not in hosts.values() and network.nodes[node]["cpu"] >= cpu
        )
        host = next(candidates, None)
        if host is None:
            return False
        hosts[function] = host
        reserve_resource(network.nodes[host], "cpu", cpu)
    for source, target, bandwidth in request_graph.edges(data="bandwidth"):
        feasible_network = nx.subgraph_view(
            network, filter_edge=lambda u, v, bandwidth=bandwidth: network[u][v]["bandwidth"] >= bandwidth
        )
        try:
            path = nx.shortest_path(feasible_network, hosts[source], hosts[target])
        except nx.NetworkXNoPath:
            return False
        for u, v in pairwise(path):
            reserve_resource(network[u][v], "bandwidth", bandwidth)
    return True


def release_resources(reservations):
    for attributes, resource, amount in reservations:
        attributes[resource] += amount


def measure_seconds_per_request(topology, requests):
    """Return the CPU seconds per request, for a Topology without parallel links and a list of Requests."""
    network = topology.to_networkx()
    trace = [request.to_dict() for request in requests]
    departures = []  # a heap of (time, request index, reservations)
    start_seconds = time.process_time()
    for index, request in enumerate(trace):
        while departures and departures[0][0] <= request["arrival"]:
            release_resources(heapq.heappop(departures)[2])
        reservations = []
        if embed_request(network, request, reservations):
            lifetime = math.inf if request["lifetime"] is None else request["lifetime"]
            heapq.heappush(departures, (request["arrival"] + lifetime, index, reservations))
        else:
            release_resources(reservations)
    return (time.process_time() - start_seconds) / len(trace)
