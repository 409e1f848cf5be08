"""minWL in plain NetworkX, whose CPU time is the unit of the grooming benchmarks.

It deliberately duplicates the logic of the package.
"""

from itertools import pairwise

import networkx as nx

TRANSCEIVER_WEIGHT = 20
WAVELENGTH_LINK_WEIGHT = 1000
LIGHTPATH_WEIGHT = 1


def build_auxiliary_graph(network, free_channels, lightpaths, demand):
    """Return the graph for one flow. A vertex is a node's access layer, or a (node, wavelength) pair."""
    graph = nx.DiGraph()
    for node in network:
        for wavelength in range(network.graph["wavelengths"]):
            graph.add_edge(node, (node, wavelength), weight=TRANSCEIVER_WEIGHT)
            graph.add_edge((node, wavelength), node, weight=TRANSCEIVER_WEIGHT)
    graph.add_weighted_edges_from(
        ((tail, wavelength), (head, wavelength), WAVELENGTH_LINK_WEIGHT)
        for tail, head, wavelength in sorted(free_channels)
    )
    for source, target, residual_gbps in reversed(lightpaths):
        if (residual_gbps >= demand).all():
            graph.add_edge(source, target, weight=LIGHTPATH_WEIGHT, residual_gbps=residual_gbps)
    return graph


def run_min_wl(network, flows):
    """Route the flows in order, each on a new auxiliary graph, and return the wavelength-links in use."""
    free_channels = {
        (tail, head, wavelength)
        for tail, head in network.to_directed().edges
        for wavelength in range(network.graph["wavelengths"])
    }
    channel_count = len(free_channels)
    lightpaths = []
    for source, target, demand in zip(flows.sources, flows.targets, flows.gbps, strict=True):
        graph = build_auxiliary_graph(network, free_channels, lightpaths, demand)
        try:
            path = nx.dijkstra_path(graph, source, target)
        except nx.NetworkXNoPath:
            continue
        for tail, head in pairwise(path):
            if isinstance(tail, tuple) and isinstance(head, tuple):  # a wavelength-link
                free_channels.remove((tail[0], head[0], tail[1]))
            elif isinstance(head, tuple):  # a transmitter
                lightpath_source = tail
            elif isinstance(tail, tuple):  # a receiver
                lightpaths.append((lightpath_source, head, network.graph["wavelength_gbps"] - demand))
            else:  # an existing lightpath
                graph[tail][head]["residual_gbps"] -= demand
    return channel_count - len(free_channels)
