"""Small optical networks and slices, and random ones with every mix of constraints and optical rules."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import slicewave as sw
from tests.placement.factories import add_random_constraints, add_random_srlgs


def make_optical_topology(*paths, wavelengths=1, length_km=100, cpu=10, **node_fields):
    """Return a network of 100 Gbps wavelengths. A path such as "abc" adds the links "ab" and "bc"."""
    nodes = tuple(sw.Node(id, {"cpu": cpu}, **node_fields) for id in sorted(set("".join(paths))))
    links = tuple(
        sw.Link(source + target, source, target, length_km=length_km)
        for path in paths
        for source, target in pairwise(path)
    )
    return sw.Topology(nodes, links, wavelengths=wavelengths, wavelength_gbps=100)


def make_chain_slice(id, hosts, *bandwidths, link_fields=None, **fields):
    """Return the chain f0 - f1 - ..., with each function pinned to the nodes in its entry of `hosts`."""
    functions = [sw.Function(f"f{index}", {"cpu": 1}, tuple(nodes)) for index, nodes in enumerate(hosts)]
    links = [
        sw.VirtualLink(f"f{index}", f"f{index + 1}", bandwidth, **link_fields or {})
        for index, bandwidth in enumerate(bandwidths)
    ]
    return sw.Request(id, functions, links, **fields)


def make_multilayer_case(seed, request_count=40):
    """Return a topology, a trace with resizes, failures, and random options of `place` on lightpaths."""
    random = Random(seed)
    node_ids = "abcdefg"
    chords = ["".join(random.sample(node_ids, 2)) for _ in range(4)]
    topology = make_optical_topology(
        node_ids + "a", *sorted(set(chords) - set(map("".join, pairwise(node_ids + "a"))))
    )
    nodes = tuple(
        node._replace(
            resources={"cpu": random.randint(8, 30)},
            attributes={"zone": index % 3},
            transceivers=random.choice([None, 3, 6]),
        )
        for index, node in enumerate(topology.nodes)
    )
    links = tuple(link._replace(length_km=random.randint(200, 1500) / 10) for link in topology.links)
    topology = replace(topology, nodes=nodes, links=links, wavelengths=random.randint(3, 8))
    topology = add_random_srlgs(random, topology, random.randint(0, 2))
    periods = random.choice([1, 3])
    trace = [_make_random_slice(random, id, node_ids, periods) for id in range(request_count)]
    events = []
    for element in [
        {"node": random.choice(node_ids)},
        *({"link": link.id} for link in random.sample(links, 6)),
    ]:
        start = random.randint(5, request_count) / 10
        events += [sw.Event(start, "fail", **element), sw.Event(start + 0.6, "recover", **element)]
    modes = [
        sw.Mode(name="long", gbps=100, reach_km=400, cost=1),
        sw.Mode(name="wide", gbps=250, reach_km=120, slots=2, cost=2),
    ]
    choices = {
        "modes": modes,
        "reach_km": 220,
        "max_chain": 2,
        "headroom": 0.1,
        "max_stretch": 1.2,
        "dedicated": True,
        "protect_against": "nodes",
        "change_us": 200,
        "flow_solver": random.choice(["min-lp", "short-hops", "min-th"]),
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.3}
    return topology, trace, events, options | {"periods": periods}


def plan_background_flows(seed, topology, options):
    """Return a plan of a few flows, some of them protected, under the rules in `options`."""
    random = Random(seed)
    flows = [
        sw.Flow(
            f"flow {index}",
            *random.sample(list(topology.node_index), 2),
            [random.randint(5, 40)],
            None,
            index < 2,
        )
        for index in range(5)
    ]
    rules = {name: value for name, value in options.items() if name in sw.Rules.model_fields}
    return sw.groom(topology, sw.Flows.from_flows(flows), "min-lp", bound="none", **rules)


def _make_random_slice(random, id, node_ids, periods):
    def draw_rate():
        rates = [random.randint(0, 60) for _ in range(periods)]
        return rates if random.random() < 0.5 else rates[0]

    functions = [
        sw.Function(f"f{index}", {"cpu": random.randint(0, 3)}) for index in range(random.randint(2, 4))
    ]
    if random.random() < 0.6:
        functions[0] = functions[0]._replace(hosts=tuple(random.sample(node_ids, random.randint(1, 2))))
    links = [
        sw.VirtualLink(
            random.choice(functions[:index]).id,
            function.id,
            draw_rate(),
            max_latency_ms=random.choice([None, None, 1, 1.5]),
            reverse_bandwidth=draw_rate() if random.random() < 0.5 else None,
        )
        for index, function in enumerate(functions[1:], 1)
    ]
    request = sw.Request(
        id,
        functions,
        links,
        arrival=id / 10,
        lifetime=random.randint(1, 30) / 10,
        share_nodes=random.random() < 0.2,
        replaces=random.randrange(max(id - 5, 0), id) if id and random.random() < 0.2 else None,
    )
    return add_random_constraints(random, request, slack_range_ms=(1, 4))
