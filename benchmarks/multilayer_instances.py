"""The instances of the benchmark of slices on lightpaths: a generator, and a reader for a directory."""

from itertools import combinations
from random import Random
from statistics import mean
from typing import NamedTuple

import networkx as nx
import topohub

import slicewave as sw

LINE_RATE_GBPS = 100
ROUTE_FACTOR = 1.3  # the length of a fibre, relative to the great-circle distance
FIBRE_MS_PER_KM = 0.005
HUB_FRACTION = 0.2  # of the nodes; those of the highest degree have HUB_CPU_FACTOR times the CPU
HUB_CPU_FACTOR = 4
MEAN_LIFETIME = 100
FUNCTION_COUNTS = range(3, 7)
CHORD_PROBABILITY = 0.15  # of a link between two functions that are not consecutive
LATENCY_BOUND_PROBABILITY = 0.3  # on the first link
LATENCY_BOUND_RANGE = (2.2, 3.3)  # in mean link latencies
MIN_GBPS = 2


class Mix(NamedTuple):
    """The network, the resources and the load of a generated instance."""

    network: str | int  # a name in TopoHub, or the node count of a random network
    load: float = 0.8  # the offered bandwidth, relative to the capacity if each link took one lightpath
    wavelength_count: int = 16
    transceivers_per_link: int | None = 3  # at each end; None is no limit
    cpu: int = 300
    max_gbps: int = 20
    pin_stride: int = 1  # functions are pinned to every node whose index is a multiple of this


# The default solver's constants were tuned on networks of the first group, and never on those of the second.
MIXES = {
    "nobel-us": Mix("sndlib/nobel-us"),
    "nobel-eu": Mix("sndlib/nobel-eu"),
    "cost266": Mix("sndlib/cost266"),
    "atlanta, little CPU": Mix("sndlib/atlanta", cpu=150),
    "atlanta, 6 wavelengths": Mix("sndlib/atlanta", wavelength_count=6),
    "geant, no transceiver limit": Mix("sndlib/geant", 0.7, wavelength_count=6, transceivers_per_link=None),
    "polska, large links": Mix("sndlib/polska", 0.7, transceivers_per_link=4, max_gbps=45),
    "nobel-eu, pinned to half": Mix("sndlib/nobel-eu", 0.74, pin_stride=2),
} | {
    "france": Mix("sndlib/france"),
    "india35": Mix("sndlib/india35"),
    "zib54": Mix("sndlib/zib54"),
    "ta2": Mix("sndlib/ta2"),
}


def generate_instance(mix, seed, request_count):
    """Return the topology and the list of requests for `mix`."""
    topology = _build_topology(mix, seed)
    rng = Random(seed)
    lightpath_count = len(topology.links) * (mix.transceivers_per_link or mix.wavelength_count)
    mean_link_count = mean(
        count - 1 + CHORD_PROBABILITY * (count - 1) * (count - 2) / 2 for count in FUNCTION_COUNTS
    )
    mean_slice_gbps = mean_link_count * (MIN_GBPS + mix.max_gbps) / 2
    arrival_rate = mix.load * lightpath_count * LINE_RATE_GBPS / mean_slice_gbps / MEAN_LIFETIME
    mean_latency_ms = FIBRE_MS_PER_KM * mean(link.length_km for link in topology.links)
    sites = [node.id for node in topology.nodes[:: mix.pin_stride]]
    requests = []
    arrival = 0.0
    for index in range(request_count):
        arrival += rng.expovariate(arrival_rate)
        functions = _draw_functions(rng, sites)
        links = _draw_links(rng, functions, mix.max_gbps, mean_latency_ms)
        lifetime = 0.0001 + rng.expovariate(1 / MEAN_LIFETIME)
        requests.append(sw.Request(index, functions, links, round(arrival, 4), round(lifetime, 4)))
    return topology, requests


def read_instances(directory):
    """Yield the name, topology and requests of each topology.json and requests.jsonl below `directory`."""
    for path in sorted(directory.rglob("topology.json")):
        yield (
            path.parent.name,
            sw.read_topology(path),
            list(sw.read_requests(path.with_name("requests.jsonl"))),
        )


def _build_topology(mix, seed):
    if isinstance(mix.network, int):
        graph = _draw_backbone(mix.network, seed)
    else:
        # Where TopoHub has no geographic positions, its distances are in the units of a drawing.
        graph = nx.node_link_graph(topohub.get(mix.network), edges="edges")
    hubs = sorted(graph, key=graph.degree, reverse=True)[: int(HUB_FRACTION * len(graph))]
    nodes = tuple(
        sw.Node(
            str(node),
            {"cpu": mix.cpu * (HUB_CPU_FACTOR if node in hubs else 1)},
            transceivers=mix.transceivers_per_link and mix.transceivers_per_link * degree,
        )
        for node, degree in graph.degree
    )
    links = tuple(
        sw.Link(str(index), str(source), str(target), length_km=max(round(ROUTE_FACTOR * length_km), 1))
        for index, (source, target, length_km) in enumerate(graph.edges(data="dist"))
    )
    return sw.Topology(nodes, links, wavelengths=mix.wavelength_count, wavelength_gbps=LINE_RATE_GBPS)


def _draw_backbone(node_count, seed):
    """Return a Gabriel graph, which resembles a fibre network, of sites that are about 100 km apart."""
    rng = Random(seed)
    side_km = 100 * node_count**0.5
    positions = [complex(rng.uniform(0, side_km), rng.uniform(0, side_km)) for _ in range(node_count)]
    graph = nx.empty_graph(node_count)
    for source, target in combinations(graph, 2):
        centre = (positions[source] + positions[target]) / 2
        length_km = abs(positions[source] - positions[target])
        others = (positions[node] for node in graph if node not in (source, target))
        if all(abs(position - centre) > length_km / 2 for position in others):
            graph.add_edge(source, target, dist=length_km)
    return graph


def _draw_functions(rng, sites):
    """Return functions of which the first is pinned to one of `sites`, and in half the cases the last too."""
    functions = [
        sw.Function(f"f{index}", {"cpu": rng.randint(2, 12)}) for index in range(rng.choice(FUNCTION_COUNTS))
    ]
    pinned_indices = (0, -1)[: rng.randint(1, 2)]
    for index, site in zip(pinned_indices, rng.sample(sites, 2), strict=False):
        functions[index] = sw.Function(functions[index].id, {"cpu": 1}, (site,))
    return functions


def _draw_links(rng, functions, max_gbps, mean_latency_ms):
    """Return a path through `functions`, with random chords."""
    links = [
        sw.VirtualLink(functions[source].id, functions[target].id, rng.randint(MIN_GBPS, max_gbps))
        for source, target in combinations(range(len(functions)), 2)
        if target == source + 1 or rng.random() < CHORD_PROBABILITY
    ]
    if rng.random() < LATENCY_BOUND_PROBABILITY:
        links[0] = links[0]._replace(
            max_latency_ms=round(mean_latency_ms * rng.uniform(*LATENCY_BOUND_RANGE), 2)
        )
    return links
