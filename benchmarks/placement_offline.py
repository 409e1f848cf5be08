"""Measure `place --offline` against the online `search`, on sets of slices that all run at the same time.

python benchmarks/placement_offline.py [NAME ...] [--seed N] [--folder DIRECTORY]

A NAME is one of the generated sets below; the default is all of them. With DIRECTORY, the instances in it are
measured instead. The last column is the acceptance of a second run with the advised upgrades.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

import networkx as nx
from instances import generate_instance, read_instances
from measurement import print_header, print_row

import slicewave as sw

NEW_HOST_PROBABILITY = 0.075  # gives about 65 nodes for 100 slices


def generate_tight_set(seed, slice_count):
    """Return a substrate that is the sum of one placement of each slice, so all fit with nothing to spare."""
    random = Random(seed)
    cpu = []
    bandwidth = Counter()
    requests = []
    for slice_id in range(slice_count):
        function_count = random.randint(7, 10)
        graph = nx.empty_graph(2)
        while not nx.is_connected(graph):
            graph = nx.waxman_graph(function_count, 0.5, 0.5, seed=random)
        hosts = []
        functions = []
        for index in graph:
            free_nodes = [node for node in range(len(cpu)) if node not in hosts]
            if not free_nodes or random.random() < NEW_HOST_PROBABILITY:
                free_nodes = [len(cpu)]
                cpu.append(0)
            hosts.append(random.choice(free_nodes))
            functions.append(sw.Function(str(index), {"cpu": random.randint(1, 40)}))
            cpu[hosts[index]] += functions[index].resources["cpu"]
        links = []
        for source, target in graph.edges:
            links.append(sw.VirtualLink(str(source), str(target), random.randint(1, 50)))
            bandwidth[frozenset((str(hosts[source]), str(hosts[target])))] += links[-1].bandwidth
        requests.append(sw.Request(slice_id, functions, links))
    nodes = tuple(sw.Node(str(index), {"cpu": amount}) for index, amount in enumerate(cpu))
    links = tuple(
        sw.Link(str(index), *sorted(ends), amount) for index, (ends, amount) in enumerate(bandwidth.items())
    )
    return sw.Topology(nodes, links), requests


GENERATORS = {
    "tight-5": lambda seed: generate_tight_set(seed, 5),
    "tight-30": lambda seed: generate_tight_set(seed, 30),
    "tight-100": lambda seed: generate_tight_set(seed, 100),
    "5g-chains-300": lambda seed: generate_instance("5g-chains", seed, 300),
    "wx100-5000": lambda seed: generate_instance("wx100", seed, 5000),
}


def print_measurement(name, topology, requests, seed):
    requests = [replace(request, arrival=0, lifetime=None) for request in requests]
    online = sw.place(topology, requests, seed=seed)
    offline = sw.place(topology, requests, seed=seed, offline=True)
    rerun = offline
    if offline.upgrades:
        rerun = sw.place(offline.upgraded_topology, requests, seed=seed, offline=True, effort=0.01)
    print_row(
        name,
        f"{online.accepted:,} ({online.revenue / offline.bound:.3f})",
        f"{offline.accepted:,} ({offline.revenue / offline.bound:.3f})",
        f"{offline.solver_cpu_seconds:.1f} s",
        len(offline.upgrades),
        f"{rerun.accepted:,} of {rerun.requests:,}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(GENERATORS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    instances = ((name, *GENERATORS[name](arguments.seed)) for name in arguments.names or GENERATORS)
    if arguments.folder:
        instances = read_instances(arguments.folder)
    print_header(
        "Set", "Online: accepted (revenue / bound)", "Offline", "CPU time", "Upgrades", "Accepted with them"
    )
    for instance in instances:
        print_measurement(*instance, arguments.seed)


if __name__ == "__main__":
    main()
