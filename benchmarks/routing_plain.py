"""A plain Python solver for dynamic routing, whose CPU time is the unit of the environments' benchmark.

It is first fit on the k shortest paths, for dedicated one-way lightpaths. It deliberately duplicates the
logic of the package.
"""

import csv
import heapq
import io
import json
import math
import time
from functools import cache
from itertools import islice, pairwise

import networkx as nx

HOP_WEIGHT = 10**6  # in km, so that the length only breaks ties


class PlainFirstFit:
    """Tries the `k` paths with the fewest hops, in the order of the spectrum that they need."""

    def __init__(self, case, k):
        self.graph = nx.Graph()
        for link in case.topology.links:
            self.graph.add_edge(link.source, link.target, km=link.length_km, cost=HOP_WEIGHT + link.length_km)
        self.slot_count = case.topology.wavelengths
        self.modes = case.rules.modes
        self.k = k
        self.select_mode = cache(self.select_mode)
        self.list_paths = cache(self.list_paths)

    def select_mode(self, length_km, gbps):
        feasible_modes = (
            mode for mode in self.modes if (mode.reach_km or math.inf) >= length_km and mode.gbps >= gbps
        )
        return min(feasible_modes, key=lambda mode: mode.slots)

    def list_paths(self, source, target):
        """Return the fibres and the length of each candidate path."""
        paths = [
            (list(pairwise(nodes)), nx.path_weight(self.graph, nodes, "km"))
            for nodes in islice(nx.shortest_simple_paths(self.graph, source, target, "cost"), self.k)
        ]
        return sorted(paths, key=lambda path: len(path[0]) / self.select_mode(path[1], 1).gbps)

    def find_lightpath(self, occupied, source, target, gbps):
        """Return the fibres and the slot mask of the first lightpath that fits, or None."""
        for fibres, length_km in self.list_paths(source, target):
            occupied_slots = 0
            for fibre in fibres:
                occupied_slots |= occupied[fibre]
            width = self.select_mode(length_km, gbps).slots
            mask = (1 << width) - 1
            for slot in range(self.slot_count - width + 1):
                if not occupied_slots >> slot & mask:
                    return fibres, mask << slot
        return None

    def iter_decisions(self, flows):
        """Yield the result of `find_lightpath` for each source, target, rate, arrival time and lifetime."""
        occupied = dict.fromkeys(self.graph.to_directed().edges, 0)
        departures = []
        for source, target, gbps, arrival, lifetime in flows:
            while departures and departures[0][0] <= arrival:
                _, fibres, mask = heapq.heappop(departures)
                for fibre in fibres:
                    occupied[fibre] &= ~mask
            lightpath = self.find_lightpath(occupied, source, target, gbps)
            yield lightpath
            if lightpath is None:
                continue
            fibres, mask = lightpath
            for fibre in fibres:
                occupied[fibre] |= mask
            heapq.heappush(departures, (arrival + lifetime, fibres, mask))

    def write_decisions(self, trace_file, decisions_file):
        """Decide the flows of a CSV file, and write a line of JSON for each."""
        flows = (
            (source, target, *map(float, numbers)) for source, target, *numbers in csv.reader(trace_file)
        )
        for flow_id, lightpath in enumerate(self.iter_decisions(flows)):
            decision = {"id": flow_id, "accepted": lightpath is not None}
            if lightpath:
                fibres, mask = lightpath
                lowest_slot = (mask & -mask).bit_length() - 1
                decision |= {"fibres": fibres, "wavelength": lowest_slot, "slots": mask.bit_count()}
            decisions_file.write(json.dumps(decision) + "\n")


def measure_first_fit(case, k, flow_count):
    """Return the flows per CPU second of a whole run, those of its decisions alone, and its blocking.

    A whole run parses the trace, finds the paths on first use, and formats the decisions.
    """
    flows = []
    for batch in case.traffic.generate_trace(case.topology, 0, flow_count):
        columns = (batch.flows.gbps[:, 0].tolist(), batch.arrival.tolist(), batch.lifetime.tolist())
        flows += zip(batch.flows.sources, batch.flows.targets, *columns, strict=True)
    trace_file = io.StringIO()
    csv.writer(trace_file).writerows(flows)
    trace_file.seek(0)
    solver = PlainFirstFit(case, k)
    start = time.thread_time()
    solver.write_decisions(trace_file, io.StringIO())
    middle = time.thread_time()
    blocked_count = sum(lightpath is None for lightpath in solver.iter_decisions(flows))
    end = time.thread_time()
    return flow_count / (middle - start), flow_count / (end - middle), blocked_count / flow_count
