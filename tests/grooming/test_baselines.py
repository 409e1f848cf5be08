"""Last fit, exact fit and MSCL, against plain implementations on sets of slots."""

from itertools import combinations, islice, pairwise, permutations

import networkx as nx
import numpy as np
import pytest

import slicewave as sw
from benchmarks.routing_cases import DEDICATED_RULES, equip_topology, generate_backbone
from slicewave.grooming.dynamic.solvers import KspEf, KspLf, MsclKsp, PathSettings
from tests.grooming.factories import make_lightpath, make_network

PATH_COUNT = 3
MODES = tuple(sw.Mode(name=str(width), gbps=10 * width, slots=width) for width in (1, 2, 3, 9))


class PlainSpectrum:
    """The free slots of each fibre, and the k shortest paths of each pair."""

    def __init__(self, topology, one_way):
        self.graph = nx.Graph(topology.to_networkx())
        self.slot_count = topology.wavelengths
        self.one_way = one_way
        self.free = {
            fibre: set(range(self.slot_count)) - set(link.reserved)
            for link in topology.links
            for fibre in self.list_fibres((link.source, link.target))
            + self.list_fibres((link.target, link.source))
        }
        pairs = (permutations if one_way else combinations)(self.graph, 2)
        self.routes = [self.list_paths(*pair)[0] for pair in pairs]

    def list_fibres(self, path):
        return [hop if self.one_way else frozenset(hop) for hop in pairwise(path)]

    def list_paths(self, source, target):
        return list(islice(nx.shortest_simple_paths(self.graph, source, target, "length_km"), PATH_COUNT))

    def get_free_slots(self, path):
        return set.intersection(*(self.free[fibre] for fibre in self.list_fibres(path)))

    def list_starts(self, path, width):
        free = self.get_free_slots(path)
        return [start for start in sorted(free) if free.issuperset(range(start, start + width))]

    def toggle_slots(self, path, start, width):
        for fibre in self.list_fibres(path):
            self.free[fibre] ^= set(range(start, start + width))


def choose_last_fit(spectrum, paths, width):
    return paths[0], spectrum.list_starts(paths[0], width)[-1]


def choose_exact_fit(spectrum, paths, width):
    starts = spectrum.list_starts(paths[0], width)
    free = spectrum.get_free_slots(paths[0])
    exact_starts = [start for start in starts if start - 1 not in free and start + width not in free]
    return paths[0], (exact_starts or starts)[0]


def choose_min_loss(spectrum, paths, width):
    """List each allocation that a route could take, and count those that the new lightpath overlaps."""
    candidates = []
    for rank, path in enumerate(paths):
        fibres = set(spectrum.list_fibres(path))
        routes = {frozenset(spectrum.list_fibres(route)): route for route in [*spectrum.routes, path]}
        allocations = np.array(
            [
                (start, start + size)
                for route_fibres, route in routes.items()
                if route_fibres & fibres
                for size in range(1, MODES[-1].slots + 1)
                for start in spectrum.list_starts(route, size)
            ]
        )
        for start in spectrum.list_starts(path, width):
            loss = np.sum((allocations[:, 0] < start + width) & (allocations[:, 1] > start))
            candidates.append((loss, rank, start))
    _, rank, start = min(candidates)
    return paths[rank], start


@pytest.mark.parametrize(("one_way", "slot_count"), [(True, 24), (False, 64), (False, 70)])
@pytest.mark.parametrize(
    ("solver_class", "choose_expected"),
    [(KspLf, choose_last_fit), (KspEf, choose_exact_fit), (MsclKsp, choose_min_loss)],
)
def test_baseline_matches_plain_implementation(solver_class, choose_expected, one_way, slot_count):
    topology = equip_topology(generate_backbone(5, 2.8, slot_count), slot_count, 5_000)
    links = (topology.links[0]._replace(reserved=(5, 6)), *topology.links[1:])
    topology = sw.Topology(topology.nodes, links, wavelengths=slot_count)
    state = sw.GroomingState(topology, 1, sw.Rules(one_way=one_way, modes=MODES, **DEDICATED_RULES))
    solver = solver_class(PathSettings(k=PATH_COUNT, order="km"))
    spectrum = PlainSpectrum(topology, one_way)
    rng = np.random.default_rng(0)
    allocations = {}
    blocked_count = 0
    for index in range(140):
        source, target = map(str, rng.choice(5, 2, replace=False))
        width = MODES[rng.integers(len(MODES))].slots
        flow = sw.Flow(str(index), source, target, [10 * width])
        route = solver.route(state, flow)
        paths = [path for path in spectrum.list_paths(source, target) if spectrum.list_starts(path, width)]
        if paths:
            path, start = choose_expected(spectrum, paths, width)
            assert [(list(lightpath.path), lightpath.wavelength) for lightpath in route] in (
                [(path, start)],
                [(path[::-1], start)],
            )
            state.add(flow, route)
            allocations[flow.id] = path, start, width
            spectrum.toggle_slots(path, start, width)
        else:
            assert route is None
            blocked_count += 1
        if rng.random() < 0.4:
            flow_id = rng.choice(sorted(allocations))
            state.release(flow_id)
            spectrum.toggle_slots(*allocations.pop(flow_id))
    assert blocked_count


def test_mscl_prefers_an_active_lightpath_on_a_later_path():
    ring = make_network("ab bc ca", 2)
    state = sw.GroomingState(ring, 1, sw.Rules(max_stretch="none"))
    lightpath = make_lightpath(ring, "acb", 1)
    state.add(sw.Flow("0", "a", "b", [1]), (lightpath,))
    assert MsclKsp().route(state, sw.Flow("1", "a", "b", [1])) == (lightpath,)


def test_mscl_blocks_about_as_much_as_xlron_on_nsfnet():
    """XLRON's `mscl_ksp` blocks 1.26% here, and its first fit on 50 paths 2.2%."""
    assert sw.route("nsfnet", solver="mscl-ksp", count=18_000).blocking == pytest.approx(0.0126, abs=0.004)
