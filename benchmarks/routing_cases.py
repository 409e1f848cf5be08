"""The networks and traffic on which `lookahead` is trained and measured, and a fast unverified run."""

import math
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

import slicewave as sw
from slicewave.grooming.dynamic.solvers import KspFf
from slicewave.grooming.dynamic.trace import Poisson
from slicewave.grooming.model.demands import build_demands
from slicewave.simulation.compiled_flow_loop import CompiledFlowLoop

# Four modulation formats, with 12.5 Gbps per slot and per bit of a symbol. Each mode has one guard slot.
FLEXIBLE_MODES = tuple(
    sw.Mode(name=f"{bits}x{slots}", gbps=12.5 * bits * slots, reach_km=reach_km, slots=slots + 1, cost=1)
    for bits, reach_km in ((4, 625), (3, 1250), (2, 2500), (1, 100_000))
    for slots in range(1, math.ceil(8 / bits) + 1)
)
DEDICATED_RULES = {"dedicated": True, "max_chain": 1, "max_stretch": "none"}


class RoutingCase(NamedTuple):
    topology: sw.Topology
    rules: sw.Rules
    traffic: Poisson

    def with_erlang(self, erlang):
        """Return the case with another offered load."""
        return self._replace(traffic=self.traffic.model_copy(update={"erlang": erlang}))

    def generate_trace(self, seed, batch_count):
        """Return the arguments of `CompiledFlowLoop.simulate_batch` for each batch of a trace."""
        batches = islice(self.traffic.generate_trace(self.topology, seed), batch_count)
        return [(build_demands(self.topology, batch.flows), *batch.compute_ticks()) for batch in batches]

    def measure_blocking(self, solver, trace):
        """Return the blocking probability after a warm-up of three mean holding times."""
        loop = CompiledFlowLoop(sw.GroomingState(self.topology, self.traffic.periods, self.rules), solver)
        causes = np.concatenate([loop.simulate_batch(*batch) for batch in trace])
        warmup = int(3 * self.traffic.erlang)
        return float((causes[warmup:] >= 0).mean())

    def with_target_blocking(self, blocking, solver=None, parts=2, steps=9, max_factor=6):
        """Return the case at the load where `solver`, by default `ksp-ff`, has this blocking probability.

        The load is found by geometric bisection, within `max_factor` of the current load. `steps` is the
        number of iterations, and `parts` is the number of batches in the trace of each.
        """
        solver = solver or KspFf()
        low = self.traffic.erlang / max_factor
        high = self.traffic.erlang * max_factor
        for _ in range(steps):
            middle = math.sqrt(low * high)
            case = self.with_erlang(middle)
            if case.measure_blocking(solver, case.generate_trace(0, parts)) < blocking:
                low = middle
            else:
                high = middle
        return self.with_erlang(round(math.sqrt(low * high)))


def generate_backbone(node_count, mean_degree, seed):
    """Return a ring of random sites, with short chords added until it has `mean_degree`."""
    rng = np.random.default_rng(seed)
    sites = rng.uniform(-1.5, 1.5, node_count) + 1j * rng.uniform(-1, 1, node_count)
    sites = sites[np.argsort(np.angle(sites))]
    ring = {tuple(sorted((node, (node + 1) % node_count))) for node in range(node_count)}
    chords = sorted(
        set(combinations(range(node_count), 2)) - ring,
        key=lambda pair: abs(sites[pair[0]] - sites[pair[1]]) * rng.lognormal(0, 0.6),
    )
    chord_count = round(node_count * (mean_degree / 2 - 1))
    links = tuple(
        sw.Link(f"{source}-{target}", str(source), str(target), length_km=abs(sites[source] - sites[target]))
        for source, target in [*sorted(ring), *chords[:chord_count]]
    )
    return sw.Topology(tuple(sw.Node(str(node)) for node in range(node_count)), links, f"backbone {seed}")


def equip_topology(topology, slots, mean_km=None, transceivers=None):
    """Return `topology` with optical capacities.

    Args:
        topology: The nodes and links, with lengths.
        slots: The number of slots per fibre, each of 100 Gbps.
        mean_km: The mean length to scale the links to.
        transceivers: The number of transceivers at a node for each of its links. By default, it is unlimited.
    """
    scale = mean_km / np.mean([link.length_km for link in topology.links]) if mean_km else 1
    links = tuple(link._replace(length_km=round(link.length_km * scale) + 1) for link in topology.links)
    endpoints = [node_id for link in links for node_id in (link.source, link.target)]
    nodes = tuple(
        node._replace(transceivers=None if transceivers is None else transceivers * endpoints.count(node.id))
        for node in topology.nodes
    )
    return sw.Topology(nodes, links, topology.name, slots, 100)


def build_dedicated_case(topology, one_way=True, modes=FLEXIBLE_MODES):
    """Return a case in which each flow has its own lightpath."""
    rules = sw.Rules(one_way=one_way, modes=modes, **DEDICATED_RULES)
    slot_count = len(topology.links) * topology.wavelengths * (2 if one_way else 1)
    return RoutingCase(topology, rules, Poisson(erlang=slot_count / (15 if modes else 4)))


def build_groomed_case(topology, one_way=False):
    """Return a case with tidal flows of about a tenth of a wavelength, as in the ADMIRE+ paper."""
    traffic = Poisson(erlang=4 * len(topology.links) * topology.wavelengths, gbps=(6, 12), periods=24)
    return RoutingCase(topology, sw.Rules(one_way=one_way), traffic)
