"""Factories for the small networks, traffic and problems of the grooming tests."""

from dataclasses import replace
from itertools import pairwise, product

import networkx as nx
import numpy as np

from slicewave.grooming.flows import Flows
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.problem import Problem
from slicewave.grooming.rules import Mode, Rules
from slicewave.grooming.service_rules import ServiceRules
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.network.topology import Link, Node, Topology

PAPER = {"one_way": True, "max_stretch": "none", "split": False}  # `groom` options for the papers' model
MODES = (
    Mode(name="small", gbps=6, reach_km=200, slots=1, cost=2),
    Mode(name="near", gbps=12, reach_km=50, slots=1, cost=3),
    Mode(name="large", gbps=16, reach_km=110, slots=2, cost=4.5),
)

# The rules that `add_random_rules` can draw.
RULE_NAMES = (
    "signal quality",
    "router",
    "roadm",
    "add_drop_banks",
    "orderable",
    "nodes",
    "1+1",
    "dedicated",
    "disjoint_group",
    "avoid",
    "dual homing",
)


def make_paper_rules(**rules):
    """Return the rules of the papers' model, together with `rules`."""
    return Rules(one_way=True, max_stretch="none", **rules)


def make_network(links, wavelengths=1, gbps=10, km=20, transceivers=None):
    """Return a topology from links written as "ab bc". `km` is one length for all links, or a list."""
    pairs = links.split()
    lengths_km = km if isinstance(km, list) else [km] * len(pairs)
    node_ids = sorted(set("".join(pairs)))
    return Topology(
        tuple(Node(node_id, transceivers=(transceivers or {}).get(node_id)) for node_id in node_ids),
        tuple(Link(str(index), *pair, length_km=lengths_km[index]) for index, pair in enumerate(pairs)),
        wavelengths=wavelengths,
        wavelength_gbps=gbps,
    )


def add_risk_groups(topology, **groups):
    """Return `topology` with an SRLG for each keyword, whose value is a string of one-character link ids."""
    links = (
        link._replace(srlg=tuple(name for name, link_ids in groups.items() if link.id in link_ids))
        for link in topology.links
    )
    return replace(topology, links=tuple(links))


def update_nodes(topology, **fields_by_id):
    """Return `topology` with changed nodes. Each keyword is a node id, and its value a dict of fields."""
    nodes = (node._replace(**fields_by_id.get(node.id, {})) for node in topology.nodes)
    return replace(topology, nodes=tuple(nodes))


def add_physical_layer(topology, noise, required_osnr_db, pdl_db_squared=0):
    """Return `topology` with signal quality figures, for rules whose `equipment` is any name.

    `noise` has each link's noise-to-signal ratio in 0.1 nm, and `required_osnr_db` a value by mode name. Each
    link adds `pdl_db_squared`, and PDL costs half its value as a penalty.
    """
    links = {
        link.id: {
            "source": link.source,
            "target": link.target,
            "length_km": link.length_km,
            "noise": dict.fromkeys(required_osnr_db, float(np.log1p(link_noise))),
            "distortion": {"pdl_db_squared": pdl_db_squared},
        }
        for link, link_noise in zip(topology.links, noise, strict=True)
    }
    modes = {
        name: {"required_osnr_db": osnr_db, "baud_gbd": 12.5, "pdl_penalty": [(0, 0), (8, 4)]}
        for name, osnr_db in required_osnr_db.items()
    }
    return replace(topology, physical_layer=PhysicalLayer(margin_db=0, links=links, modes=modes))


def make_flows(*rows, bounds=None):
    """Return the flows "0", "1", ... from rows such as ("ac", 4, 6): endpoints, then a demand per period."""
    return Flows(
        ids=tuple(map(str, range(len(rows)))),
        sources=tuple(row[0][0] for row in rows),
        targets=tuple(row[0][1] for row in rows),
        gbps=np.array([row[1:] for row in rows], float),
        max_latency_us=None if bounds is None else np.array(bounds, float),
    )


def make_lightpath(topology, path, wavelength=0):
    """Return the lightpath through the nodes in the string `path`."""
    link_ids = {frozenset((link.source, link.target)): link.id for link in topology.links}
    return Lightpath(wavelength, tuple(path), tuple(link_ids[frozenset(hop)] for hop in pairwise(path)))


def make_random_problem(seed, nodes=6, flows=30, wavelengths=2, limits=False, periods=3):
    """Return a ring with chords, which may be parallel links. `limits` adds random constraints."""
    rng = np.random.default_rng(seed)
    node_ids = "abcdefghijkl"[:nodes]

    def draw_pair():
        return "".join(rng.choice(list(node_ids), 2, replace=False))

    def draw_optional(value):
        return value if limits and rng.random() < 0.4 else None

    links = [node_ids[index - 1] + node_ids[index] for index in range(nodes)]
    links += [draw_pair() for _ in range(nodes // 3)]
    transceivers = draw_optional({node_id: int(rng.integers(1, 4)) for node_id in node_ids})
    lengths_km = rng.integers(10, 60, len(links)).tolist()
    topology = make_network(" ".join(links), wavelengths, km=lengths_km, transceivers=transceivers)
    rows = [(draw_pair(), *rng.integers(0, 8, periods)) for _ in range(flows)]
    rules = make_paper_rules(
        max_chain=draw_optional(int(rng.integers(1, 3))),
        reach_km=draw_optional(70),
        headroom=draw_optional(0.2) or 0,
    )
    latency_bounds = draw_optional(rng.integers(300, 800, flows))
    return Problem(topology, make_flows(*rows, bounds=latency_bounds), rules)


def make_rich_problem(seed, nodes=6, flows=30, wavelengths=4, periods=2, protected=0.0, rule_names=()):
    """Return a `random_problem` that also draws every other feature of the model.

    `protected` is the probability that a flow is protected. `rule_names` are for `add_random_rules`.
    """
    base = make_random_problem(seed, nodes, flows, wavelengths, limits=seed % 2, periods=periods)
    rng = np.random.default_rng([seed, 1])
    scale = 4  # of all lengths, so that detours can exceed the fixed allowance

    def randomise_link(link):
        slot_count = int(rng.integers(1, wavelengths + 2)) if rng.random() < 0.2 else None
        reserved_slot = int(rng.integers(wavelengths))
        reserved = (reserved_slot,) if rng.random() < 0.2 else ()
        group = f"duct {rng.integers(2)}"
        srlg = (group,) if rng.random() < 0.3 else ()
        return link._replace(
            wavelengths=slot_count, reserved=reserved, srlg=srlg, length_km=scale * link.length_km
        )

    scaled_modes = [dict(mode) | {"reach_km": scale * mode.reach_km} for mode in MODES]
    rules = dict(base.rules) | {
        "one_way": rng.random() < 0.25,
        "max_stretch": ["default", "none", 1.1][rng.integers(3)],
        "modes": scaled_modes if rng.random() < 0.7 else [],
        "dedicated": rng.random() < 0.1,
        "reach_km": None if base.rules.reach_km is None else scale * base.rules.reach_km,
    }
    topology = replace(base.topology, links=tuple(map(randomise_link, base.topology.links)))
    latency_bounds = None if base.flows.max_latency_us is None else scale * base.flows.max_latency_us
    flow_table = replace(base.flows, max_latency_us=latency_bounds, protected=rng.random(flows) < protected)
    problem = Problem(topology, flow_table, Rules(**rules))
    return add_random_rules(problem, seed, rule_names) if rule_names else problem


def draw_rule_names(seed, probability=0.35):
    """Return a random subset of `RULE_NAMES`."""
    rng = np.random.default_rng([seed, 2])
    return tuple(name for name in RULE_NAMES if rng.random() < probability)


def add_random_rules(problem, seed, rule_names):
    """Return `problem` with each of `rule_names`, a subset of `RULE_NAMES`, on random elements and flows.

    Signal quality and `orderable` need modes, so a problem without any gets `MODES` without their reach.
    """
    rng = np.random.default_rng([seed, 3])
    topology = _add_site_roles(problem.topology, rng, rule_names)
    rules = dict(problem.rules)
    if {"signal quality", "orderable"}.intersection(rule_names) and not rules["modes"]:
        rules["modes"] = [mode.model_copy(update={"reach_km": None}) for mode in MODES]
    if "orderable" in rule_names:
        *other_modes, last_mode = rules["modes"]
        rules["modes"] = [*other_modes, last_mode.model_copy(update={"orderable": False})]
    if "signal quality" in rule_names:
        required_osnr_db = {mode.name: rng.uniform(17, 20) for mode in rules["modes"]}
        noise = rng.uniform(0.002, 0.012, len(topology.links))
        topology = add_physical_layer(topology, noise, required_osnr_db, pdl_db_squared=1)
        rules["equipment"] = "synthetic"
    flows = problem.flows
    if "nodes" in rule_names:
        rules["protect_against"] = "nodes"
        is_protected = rng.random(len(flows)) < 0.6
        flows = replace(
            flows, protected=is_protected | (flows.protected if flows.protected is not None else False)
        )
    service_rules = tuple(_draw_service_rules(topology, flow, rng, rule_names) for flow in flows)
    if set(service_rules) != {ServiceRules()}:
        flows = replace(flows, service_rules=service_rules)
    return replace(problem, topology=topology, flows=flows, rules=Rules(**rules))


def _add_site_roles(topology, rng, rule_names):
    node_ids = [node.id for node in topology.nodes]
    fields_by_id = {node_id: {} for node_id in node_ids}
    for name, value, node_count in (("router", False, 1), ("roadm", False, 2), ("add_drop_banks", 1, 3)):
        if name in rule_names:
            for node_id in rng.choice(node_ids, node_count, replace=False):
                fields_by_id[node_id][name] = value
    return update_nodes(topology, **fields_by_id)


def _draw_service_rules(topology, flow, rng, rule_names):
    def is_drawn(name, probability):
        return name in rule_names and bool(rng.random() < probability)

    fields = {"one_plus_one": is_drawn("1+1", 0.4), "dedicated": is_drawn("dedicated", 0.3)}
    if is_drawn("disjoint_group", 0.5):
        fields["disjoint_group"] = f"group {rng.integers(2)}"
    other_node_ids = [node.id for node in topology.nodes if node.id not in (flow.source, flow.target)]
    rng.shuffle(other_node_ids)
    if is_drawn("dual homing", 0.4):
        fields["backup_source" if rng.random() < 0.5 else "backup_target"] = other_node_ids.pop()
    if is_drawn("avoid", 0.5):
        risk_groups = sorted({group for link in topology.links for group in link.srlg})
        names = [*other_node_ids, *(link.id for link in topology.links), *risk_groups]
        fields["avoid"] = (names[rng.integers(len(names))],)
    return ServiceRules(**fields)


def list_segmentations(hop_count):
    """Return every way to cut a path into lightpaths, each a pair of its first and last node index."""
    segmentations = []
    for is_router in product((False, True), repeat=hop_count - 1):
        router_indices = [index for index, flag in enumerate(is_router, 1) if flag]
        segmentations.append(list(pairwise([0, *router_indices, hop_count])))
    return segmentations


def generate_all_routes(topology, source, target, modes=(None,)):
    """Yield every way to cut a simple path into lightpaths and to give each a wavelength and a mode."""
    slot_count = max(topology.wavelengths, *(link.wavelengths or 0 for link in topology.links))
    graph = nx.MultiGraph([(link.source, link.target, link.id, {}) for link in topology.links])
    for hops in nx.all_simple_edge_paths(graph, source, target):
        nodes = (source, *(head for _, head, _ in hops))
        link_ids = tuple(link_id for _, _, link_id in hops)
        for segments in list_segmentations(len(hops)):
            for channels in product(product(range(slot_count), modes), repeat=len(segments)):
                yield tuple(
                    Lightpath(wavelength, nodes[first : last + 1], link_ids[first:last], mode)
                    for (wavelength, mode), (first, last) in zip(channels, segments, strict=True)
                )


def make_planted_rwa(seed, nodes=30, links=45, wavelengths=10, detours=0.3):
    """Return a topology and full-wavelength flows that are known to fit it.

    Each wavelength in turn is filled with random paths. A path that is longer than the shortest one in the
    empty network is accepted with probability `detours`.
    """
    rng = np.random.default_rng(seed)
    points = rng.random((nodes, 2))
    complete_graph = nx.from_numpy_array(np.linalg.norm(points[:, None] - points, axis=2))
    graph = nx.Graph(nx.minimum_spanning_tree(complete_graph).edges)
    candidates = sorted(complete_graph.edges(data="weight"), key=lambda edge: edge[2] * rng.uniform(1, 3))
    for source, target, _ in candidates:
        if graph.number_of_edges() < links:
            graph.add_edge(source, target)

    min_hops = dict(nx.all_pairs_shortest_path_length(graph))
    endpoints = []
    for _ in range(wavelengths):
        free_fibres = graph.to_directed()
        for _ in range(2 * links):
            source, target = rng.choice(nodes, 2, replace=False).tolist()
            if not nx.has_path(free_fibres, source, target):
                continue
            path = nx.shortest_path(free_fibres, source, target)
            if len(path) - 1 == min_hops[source][target] or rng.random() < detours:
                free_fibres.remove_edges_from(pairwise(path))
                endpoints.append((str(source), str(target)))
    sources, targets = zip(*sorted(endpoints), strict=True)
    topology = Topology.from_networkx(graph).with_capacities(wavelengths=wavelengths, wavelength_gbps=10)
    flow_ids = tuple(map(str, range(len(endpoints))))
    return topology, Flows(flow_ids, sources, targets, np.full((len(endpoints), 1), 10.0))
