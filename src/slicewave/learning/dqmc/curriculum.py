"""The training curriculum of the shipped weights: a stream of varied topologies and loads."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import count

import networkx as nx
import numpy as np

from slicewave.formats.networks.topohub import list_topology_files, read_named_topology
from slicewave.network.topology import Topology
from slicewave.placement.workloads import Workload

REQUESTS_PER_EPISODE = 150

HELD_OUT = ("bteurope", "geant", "brain")  # topologies whose name contains one of these are test data
_COLLECTIONS = ("topozoo/", "sndlib/")
_MIN_NODES = 14
_MAX_NODES = 120
_MAX_MEAN_RUNNING_SLICES = 40  # low enough for the load to reach its steady state early in an episode


def generate_curriculum(seed: int) -> Iterator[tuple[Topology, Workload]]:
    """Yield episodes indefinitely, alternately on random and real topologies, from idle to overloaded."""
    for episode_index in count():
        rng = np.random.default_rng([seed, episode_index])
        network = _draw_real_topology(rng) if episode_index % 2 else _draw_random_topology(rng)
        topology = network.with_capacities(
            cpu=(50, 100), bandwidth=(50, 100), length_km=(50, 500), seed=_draw_seed(rng), overwrite=True
        )
        yield topology, _draw_workload(rng, topology)


@cache
def list_training_topologies() -> list[str]:
    """Return the names of the real topologies that are not held out."""
    names = [name for name in list_topology_files() if name.startswith(_COLLECTIONS)]
    return [name for name in names if not any(held_out in name.casefold() for held_out in HELD_OUT)]


def _draw_real_topology(rng: np.random.Generator) -> Topology:
    while True:
        topology = read_named_topology(str(rng.choice(list_training_topologies())))
        if _MIN_NODES <= len(topology.nodes) <= _MAX_NODES:
            return topology


def _draw_random_topology(rng: np.random.Generator) -> Topology:
    """Return a scale-free graph with or without clustering, a geometric graph, or an Erdős-Rényi graph."""
    node_count = round(_draw_log_uniform(rng, _MIN_NODES, _MAX_NODES))
    seed = _draw_seed(rng)
    degree = _draw_log_uniform(rng, 2.5, min(12, node_count / 3))
    match rng.integers(4):
        case 0:
            graph = nx.powerlaw_cluster_graph(node_count, round(degree / 2), rng.random(), seed=seed)
        case 1:
            graph = nx.dual_barabasi_albert_graph(node_count, 1, 3, rng.uniform(0.4, 1), seed=seed)
        case 2:
            graph = nx.random_geometric_graph(node_count, math.sqrt(degree / (2.4 * node_count)), seed=seed)
        case _:
            graph = nx.gnm_random_graph(node_count, round(node_count * degree / 2), seed=seed)
    return Topology.from_networkx(nx.MultiGraph(sorted(graph.edges)))


def _draw_workload(rng: np.random.Generator, topology: Topology) -> Workload:
    """Return a random workload whose offered load is 0.1 to 1.2 times the estimated capacity."""
    max_size = int(rng.integers(4, 13))
    min_size = int(rng.integers(2, max_size + 1))
    max_cpu = _draw_log_uniform(rng, 6, 30)
    max_bandwidth = _draw_log_uniform(rng, 6, 50)
    min_to_max_ratio = rng.uniform(0, 0.6)
    values = {
        "size": (min_size, max_size),
        "cpu": (round(min_to_max_ratio * max_cpu), round(max_cpu)),
        "bandwidth": (round(min_to_max_ratio * max_bandwidth), round(max_bandwidth)),
        "shape": str(rng.choice(["random", "chain", "star"], p=[0.8, 0.1, 0.1])),
        "share_nodes": rng.random() < 0.06,
        "max_latency_ms": (2, 8) if rng.random() < 0.08 else None,
    }
    mean_size = (min_size + max_size) / 2
    mean_link_count = mean_size
    if values["shape"] == "random":
        link_probability = rng.uniform(0.3, 0.7)
        values["link_probability"] = link_probability
        mean_link_count = max(mean_size - 1, link_probability * mean_size * (mean_size - 1) / 2)
    # The mean capacity is 75, a mean demand is (1 + ratio) / 2 of its maximum, and a path has about 1.5 hops.
    capacity_in_slices = (150 / (1 + min_to_max_ratio)) * min(
        len(topology.nodes) / (mean_size * max_cpu),
        len(topology.links) / (1.5 * mean_link_count * max_bandwidth),
    )
    mean_running_slices = min(_draw_log_uniform(rng, 0.1, 1.2) * capacity_in_slices, _MAX_MEAN_RUNNING_SLICES)
    return Workload.parse(
        values | {"count": REQUESTS_PER_EPISODE, "arrivals": "poisson", "mean_lifetime": mean_running_slices}
    )


def _draw_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
