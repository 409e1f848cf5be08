"""Small topologies and requests, random ones with every mix of constraints, and optima by brute force."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations, pairwise, product
from random import Random

import networkx as nx

import slicewave as sw
from slicewave.placement.solvers.invocation import list_unsupported_features


def make_topology(cpu, links, **fields_by_node):
    """Return a topology from each node id's CPU, and links as (source, target, bandwidth[, latency_ms])."""
    nodes = tuple(sw.Node(id, {"cpu": amount}, **fields_by_node.get(id, {})) for id, amount in cpu.items())
    topology_links = tuple(
        sw.Link(f"l{index}", source, target, bandwidth, None, *latency_ms)
        for index, (source, target, bandwidth, *latency_ms) in enumerate(links)
    )
    return sw.Topology(nodes, topology_links)


def make_request(id, cpu, links=(), hosts=None, **fields):
    """Return a request from the CPU and the allowed `hosts` of each function id, and links as tuples."""
    functions = [sw.Function(name, {"cpu": amount}, (hosts or {}).get(name)) for name, amount in cpu.items()]
    return sw.Request(id, functions, [sw.VirtualLink(*link) for link in links], **fields)


def make_random_topology(random: Random, node_count, link_count):
    """Return a topology that may be disconnected, and may have parallel links."""
    nodes = tuple(
        sw.Node(
            f"n{index}",
            {"cpu": random.randint(2, 12) / 10, "ram": random.randint(0, 8)},
            tags=("edge",) if index % 2 else ("core",),
        )
        for index in range(node_count)
    )
    endpoints = [random.sample(nodes, 2) for _ in range(link_count)]
    links = tuple(
        sw.Link(
            f"l{index}", source.id, target.id, random.randint(0, 12) / 10, latency_ms=random.randint(0, 5)
        )
        for index, (source, target) in enumerate(endpoints)
    )
    return sw.Topology(nodes, links)


def make_random_request(random: Random, topology, id=0, max_functions=3, **fields):
    """Return a request with RAM, allowed hosts, latency bounds and shared nodes, each half of the time."""
    has_ram, has_hosts, has_latency, share_nodes = (random.random() < 0.5 for _ in range(4))
    host_names = ["edge", "core", *topology.node_index]
    functions = []
    for index in range(random.randint(1, max_functions)):
        resources = {"cpu": random.randint(0, 6) / 10}
        if has_ram:
            resources["ram"] = random.randint(0, 4)
        hosts = None
        if has_hosts and random.random() < 0.6:
            hosts = tuple(random.sample(host_names, random.randint(1, 2)))
        functions.append(sw.Function(f"f{index}", resources, hosts))
    links = []
    for source, target in combinations(functions, 2):
        if random.random() < 0.8:
            bandwidth = random.randint(0, 6) / 10
            max_latency_ms = random.randint(0, 9) if has_latency else None
            links.append(sw.VirtualLink(source.id, target.id, bandwidth, max_latency_ms))
    return sw.Request(id, functions, links, share_nodes=share_nodes, **fields)


def make_plain_case(seed):
    """Return a small topology and a request without chains, affinity, protection or prices."""
    random = Random(seed)
    topology = make_random_topology(random, random.randint(3, 5), random.randint(2, 7))
    return topology, make_random_request(random, topology)


def make_constrained_case(seed):
    """Return a small topology and a request that may have chains, affinity, protection, SRLGs and prices."""
    random = Random(seed)
    topology = make_random_topology(random, random.randint(3, 4), random.randint(4, 7))
    prices = [0, 0.5, 1, 3.25] if random.random() < 0.5 else [None]
    active_costs = [0, 0.3, 2] if random.random() < 0.3 else [None]
    nodes = tuple(
        node._replace(
            attributes={"zone": "xyx"[index]} if index < 3 else {},
            price=random.choice(prices),
            active_cost=random.choice(active_costs),
        )
        for index, node in enumerate(topology.nodes)
    )
    links = tuple(
        link._replace(bandwidth=round(link.bandwidth + 0.5, 1), price=random.choice(prices))
        for link in topology.links
    )
    topology = sw.Topology(nodes, links)
    request = make_random_request(random, topology)
    while not request.links:
        request = make_random_request(random, topology)
    request = add_random_constraints(random, request, slack_range_ms=(0, 8))
    if random.random() < 0.5:
        topology = add_random_srlgs(random, topology)
    return topology, request


def make_srlg_case(seed):
    """Return a topology with many SRLGs, and a request with one protected link between two given nodes."""
    random = Random(seed)
    topology = make_random_topology(random, random.randint(4, 6), random.randint(9, 11))
    prices = random.choice([[None], [0, 1, 2.5]])
    links = tuple(link._replace(bandwidth=1, price=random.choice(prices)) for link in topology.links)
    topology = add_random_srlgs(random, replace(topology, links=links), random.randint(2, 6))
    link = ("f", "g", 1, random.choice([None, None, 8]), True)
    return topology, make_request(0, {"f": 0, "g": 0}, [link], {"f": ("n0",), "g": ("n1",)})


def make_eventful_case(seed, solver, request_count=50):
    """Return a topology, a trace and failures, with as many constraints and resizes as `solver` honours."""
    random = Random(seed)
    topology = make_random_topology(random, 8, 17)
    nodes = tuple(
        node._replace(attributes={"zone": index % 3}, active_cost=index % 2)
        for index, node in enumerate(topology.nodes)
    )
    topology = replace(topology, nodes=nodes)
    trace = []
    for id in range(request_count):
        request = make_random_request(
            random, topology, id, arrival=id / 10, lifetime=random.randint(0, 40) / 10
        )
        constrained = add_random_constraints(random, request, slack_range_ms=(2, 12))
        if not list_unsupported_features(solver, constrained):
            request = constrained
        if id and "replaces" in solver.honours and random.random() < 0.3:
            request = replace(request, replaces=random.randrange(max(id - 5, 0), id))
        trace.append(request)
    events = []
    for element in [{"node": "n1"}, *({"link": f"l{index}"} for index in range(12))]:
        start = random.randint(0, request_count) / 10
        events += [sw.Event(start, "fail", **element), sw.Event(start + 0.7, "recover", **element)]
    if seed % 2:
        topology = add_random_srlgs(random, topology, 6)
    return topology, trace, events


def add_random_srlgs(random, topology, srlg_count=2):
    """Return `topology` with `srlg_count` SRLGs of two or three links each, which may overlap."""
    members = [random.sample(topology.links, random.randint(2, 3)) for _ in range(srlg_count)]
    links = tuple(
        link._replace(srlg=tuple(f"duct{index}" for index, srlg in enumerate(members) if link in srlg))
        for link in topology.links
    )
    return replace(topology, links=links)


def add_random_constraints(random, request, slack_range_ms):
    """Return `request`, perhaps with protected links, a chain, an `apart` rule and a `together` group.

    The bound of the chain exceeds its processing time by an integer from `slack_range_ms`.
    """
    if not request.links:
        return request
    graph = nx.Graph((link.source, link.target) for link in request.links)
    functions = [function._replace(processing_ms=random.choice([0, 0.5])) for function in request.functions]
    walk = [random.choice(sorted(graph))]
    for _ in range(random.randint(1, 3)):
        walk.append(random.choice(sorted(graph[walk[-1]])))
    processing_ms = sum(function.processing_ms * walk.count(function.id) for function in functions)
    ids = [function.id for function in functions]
    apart_ids = random.sample(ids, 2)
    together_ids = random.sample(ids, 2)
    are_unpinned = all(
        function.hosts is None for function in functions if function.id in apart_ids + together_ids
    )
    links = [link._replace(protected=random.random() < 0.25) for link in request.links]
    chain = sw.Chain(walk, processing_ms + random.randint(*slack_range_ms))
    has_chain = random.random() < 0.6
    rule = sw.Apart(apart_ids, random.choice([None, "zone"]))
    has_rule = are_unpinned and random.random() < 0.6
    has_group = are_unpinned and set(together_ids) != set(apart_ids) and random.random() < 0.5
    return replace(
        request,
        functions=functions,
        links=links,
        chains=[chain] if has_chain else [],
        apart=[rule] if has_rule else [],
        together=[together_ids] if has_group else [],
    )


def place_one_request(topology, request, solver="search", settings=None):
    """Return the decision on the empty network, and its cost or None."""
    run = sw.place(topology, [request], solver=solver, settings=settings)
    return run.decisions[0], run.cost if run.accepted else None


def brute_force_min_cost(topology, request):
    """Return the minimum cost over all hosts and all loop-free paths on the empty network, or None."""
    graph = nx.MultiGraph()
    graph.add_nodes_from(topology.node_index)
    graph.add_edges_from((link.source, link.target, link) for link in topology.links)
    costs = []
    for nodes in product(topology.nodes, repeat=len(request.functions)):
        if not _are_hosts_feasible(request, nodes):
            continue
        host_ids = {function.id: node.id for function, node in zip(request.functions, nodes, strict=True)}
        host_cost = _compute_host_cost(request, nodes)
        route_choices = [
            _list_routes(graph, host_ids[link.source], host_ids[link.target], link) for link in request.links
        ]
        for routes in product(*route_choices):
            load = {}
            for virtual_link, route in zip(request.links, routes, strict=True):
                for link in (link for path in route for link in path):
                    load[link] = load.get(link, 0) + _to_fraction(virtual_link.bandwidth)
            fits = all(amount <= _to_fraction(link.bandwidth) for link, amount in load.items())
            if fits and _are_chains_feasible(request, routes):
                costs.append(host_cost + sum(amount * _get_price(link) for link, amount in load.items()))
    return float(min(costs)) if costs else None


def _are_hosts_feasible(request, nodes):
    """Return whether the functions of `request` may be placed on `nodes`, in order."""
    assignments = list(zip(request.functions, nodes, strict=True))
    hosts = {function.id: node for function, node in assignments}
    if not request.share_nodes and len({node.id for node in nodes}) != len(nodes) - len(request.together):
        return False
    if any(hosts[first] is not hosts[second] for first, second in request.together):
        return False
    for ids, attribute in request.apart:
        first, second = (hosts[id].attributes.get(attribute) if attribute else hosts[id].id for id in ids)
        if first == second or None in (first, second):
            return False
    if any(
        function.hosts and {node.id, *node.tags}.isdisjoint(function.hosts) for function, node in assignments
    ):
        return False
    return all(
        sum(_to_fraction(function.resources.get(name, 0)) for function, host in assignments if host is node)
        <= _to_fraction(capacity)
        for node in nodes
        for name, capacity in node.resources.items()
    )


def _compute_host_cost(request, nodes):
    resource_cost = sum(
        _to_fraction(amount) * _get_price(node)
        for function, node in zip(request.functions, nodes, strict=True)
        for amount in function.resources.values()
    )
    active_costs = {node.id: _to_fraction(node.active_cost or 0) for node in nodes}
    return resource_cost + sum(active_costs.values())


def _list_routes(graph, start, goal, virtual_link):
    """Return the feasible routes of `virtual_link`: tuples of one path, or of two if it is protected."""
    max_latency_ms = virtual_link.max_latency_ms
    all_paths = ([link for _, _, link in path] for path in nx.all_simple_edge_paths(graph, start, goal))
    paths = [
        path
        for path in all_paths
        if all(link.bandwidth >= virtual_link.bandwidth for link in path)
        and (max_latency_ms is None or _sum_latency_ms(path) <= max_latency_ms)
    ]
    if not virtual_link.protected:
        return [(path,) for path in paths]
    return [
        (first, second)
        for first, second in product(paths, paths)
        if first <= second and _collect_risks(first).isdisjoint(_collect_risks(second))
    ]


def _are_chains_feasible(request, routes):
    latency_ms = {
        frozenset((link.source, link.target)): max(map(_sum_latency_ms, route))
        for link, route in zip(request.links, routes, strict=True)
    }
    processing_ms = {function.id: function.processing_ms for function in request.functions}
    return all(
        sum(latency_ms[frozenset(step)] for step in pairwise(ids)) + sum(map(processing_ms.get, ids))
        <= max_latency_ms
        for ids, max_latency_ms in request.chains
    )


def _sum_latency_ms(path):
    return sum(link.latency_ms for link in path)


def _collect_risks(path):
    return {*path, *(srlg for link in path for srlg in link.srlg)}


def _get_price(element):
    return 1 if element.price is None else _to_fraction(element.price)


def _to_fraction(value):
    return Fraction(str(value))
