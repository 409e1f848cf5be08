"""The cut-set estimate of the least blocking probability of a trace, and its proven lower bound."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.dynamic.cuts.capacities import CutModel, CutTraffic
from slicewave.grooming.dynamic.cuts.loss_system import Departures, bound_blocked_flows, simulate_cuts
from slicewave.grooming.dynamic.cuts.selection import find_congested_cuts
from slicewave.grooming.dynamic.trace import Arrivals
from slicewave.grooming.model.demands import build_demands
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.problem import Problem
from slicewave.jit import BoolArray, FloatArray, IntArray
from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.simulation.blocking_history import BlockingHistory, format_ratio_with_interval
from slicewave.simulation.event_queue import compute_departure_indices
from slicewave.simulation.result import require_arrivals

_MAX_BOUNDING_CUTS = 8  # the proof tries this many of the cuts that block the most
_MAX_PRINTED_CUTS = 3


class Bottleneck(NamedTuple):
    """A cut that blocks flows.

    Attributes:
        nodes: The ids of the nodes on its smaller side.
        links: The ids of its links. There are none if the transceivers of its one node are the limit.
        blocked: The number of flows that it blocked, and that no cut before it in the simulation did.
    """

    nodes: tuple[str, ...]
    links: tuple[str, ...]
    blocked: int


@dataclass(frozen=True)
class BlockingEstimate:
    """The result of `estimate_blocking`, over the flows after the warm-up.

    Attributes:
        flows: The number of flows.
        blocked: The number of those that did not fit on some cut when they arrived, or are unroutable.
        blocking: `blocked` / `flows`. It estimates the least blocking probability of a solver that admits
            every flow that it can. It is no proof: a solver that blocks a large flow may admit several more.
        blocking_interval: Its 95% confidence interval.
        bandwidth_blocking: The same estimate with each flow weighted by its peak demand.
        bandwidth_blocking_interval: Its 95% confidence interval.
        blocking_bound: A proven lower bound on the blocking probability of these flows, for any solver, even
            one that knows the whole trace and moves flows freely.
        unroutable: The number of flows that no mode can carry between their endpoints.
        bottlenecks: The cuts that blocked flows, in descending order of their number.
        warmup: The number of initial flows that the metrics leave out.
        topology: The network.
        notes: What the readers skipped or assumed, and what the estimate relaxes in this trace.
    """

    flows: int
    blocked: int
    blocking: float
    blocking_interval: tuple[float, float]
    bandwidth_blocking: float
    bandwidth_blocking_interval: tuple[float, float]
    blocking_bound: float
    unroutable: int
    bottlenecks: list[Bottleneck] = field(repr=False)
    warmup: int
    topology: Topology = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)

    def summary(self) -> Record:
        """Return the metrics and the bottlenecks as a JSON document."""
        metrics = {name: value for name, value in vars(self).items() if name not in ("topology", "notes")}
        return metrics | {"bottlenecks": [bottleneck._asdict() for bottleneck in self.bottlenecks]}

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics and the main bottlenecks as rows of a label and a formatted value."""
        rows = [("warm-up", f"{format_count(self.warmup, 'flow')}, not counted")] if self.warmup else []
        rows += [
            ("flows", f"{self.flows:,}"),
            ("blocking, estimated", format_ratio_with_interval(self.blocking, self.blocking_interval)),
            (
                "bandwidth blocking, estimated",
                format_ratio_with_interval(self.bandwidth_blocking, self.bandwidth_blocking_interval),
            ),
            ("blocking, proven", f"at least {self.blocking_bound:.3%}"),
        ]
        if self.unroutable:
            rows.append(("unroutable", f"{self.unroutable:,}"))
        for nodes, links, blocked_count in self.bottlenecks[:_MAX_PRINTED_CUTS]:
            names = format_names(list(map(self.topology.get_node_name, nodes)))
            limit = f"{format_count(len(links), 'link')} around" if links else "the transceivers of"
            rows.append(("bottleneck", f"{blocked_count:,} blocked by {limit} {names}"))
        return rows


class _Trace(NamedTuple):
    """A whole trace as arrays."""

    traffic: CutTraffic
    arrival_ticks: IntArray
    end_ticks: IntArray
    peak_gbps: FloatArray
    notes: tuple[str, ...]


def estimate_trace_blocking(problem: Problem, batches: Iterable[Arrivals], warmup: int) -> BlockingEstimate:
    """Simulate a trace on the most congested cuts of a network.

    Args:
        problem: The empty network and its rules.
        batches: The trace.
        warmup: The number of initial flows that the metrics leave out.

    Raises:
        InputError: A flow may pre-empt others, or no flow arrives after the warm-up.
    """
    model = CutModel(problem.network)
    traffic, arrival_ticks, end_ticks, peak_gbps, notes = trace = _load_trace(problem, model, batches)
    require_arrivals(len(arrival_ticks), warmup, "flows")
    node_sets = _select_cuts(problem.network, model, trace)
    cuts = model.build_cut_set(node_sets)
    departs_before = compute_departure_indices(arrival_ticks, end_ticks)
    departures = Departures(departs_before, np.argsort(departs_before))
    blocking_cuts = simulate_cuts(cuts, traffic, departures)[warmup:]

    is_unroutable = ~traffic.is_routable[warmup:]
    history = BlockingHistory()
    history.add_flows(
        arrival_ticks[warmup:].astype(np.float64), peak_gbps[warmup:], is_unroutable | (blocking_cuts != NONE)
    )
    blocked_counts = np.bincount(blocking_cuts[blocking_cuts != NONE])
    full_cuts = np.argsort(-blocked_counts, kind="stable")[: np.count_nonzero(blocked_counts)].tolist()
    bounds = [
        bound_blocked_flows(cuts, cut, traffic, departures, warmup) for cut in full_cuts[:_MAX_BOUNDING_CUTS]
    ]
    unroutable_count = int(is_unroutable.sum())
    flow_count, blocked_count = history.get_totals()
    return BlockingEstimate(
        flow_count,
        blocked_count,
        *history.compute_ratio_with_interval("blocked", "flows"),
        *history.compute_ratio_with_interval("blocked_gbps", "gbps"),
        blocking_bound=(unroutable_count + max(bounds, default=0)) / flow_count,
        unroutable=unroutable_count,
        bottlenecks=[
            _describe_cut(problem, cuts.sides[:, cut], cut < len(node_sets), int(blocked_counts[cut]))
            for cut in full_cuts
        ],
        warmup=warmup,
        topology=problem.topology,
        notes=notes,
    )


def _load_trace(problem: Problem, model: CutModel, batches: Iterable[Arrivals]) -> _Trace:
    notes = dict.fromkeys(problem.topology.notes)  # an ordered set
    columns = []
    for batch in batches:
        flows = batch.flows
        for index, rules in enumerate(flows.service_rules or ()):
            if rules.preempt:
                raise InputError(
                    f"{flows.get_location(index)}: the cut-set estimate does not cover pre-emption, since a "
                    'displaced flow does not count as blocked; leave out the column "preempt"'
                )
        notes.update(dict.fromkeys(flows.notes))
        if flows.protected is not None or flows.service_rules is not None:
            notes["the cut-set estimate leaves out backups and service rules, so it is optimistic"] = None
        demands = build_demands(problem.topology, flows)
        traffic = model.classify_flows(demands.source, demands.target, demands.units)
        columns.append((*traffic, *batch.compute_ticks(), flows.gbps.max(axis=1)))
    *traffic_columns, arrival_ticks, end_ticks, peak_gbps = map(np.concatenate, zip(*columns, strict=True))
    return _Trace(CutTraffic(*traffic_columns), arrival_ticks, end_ticks, peak_gbps, tuple(notes))


def _select_cuts(network: OpticalNetwork, model: CutModel, trace: _Trace) -> BoolArray:
    """Return the cuts that are most congested by the mean load of `trace` in its busiest period."""
    traffic = trace.traffic
    end_tick = trace.arrival_ticks[-1] + 1
    active_fractions = (trace.end_ticks.clip(max=end_tick) - trace.arrival_ticks) / (
        end_tick - trace.arrival_ticks[0]
    )
    period = traffic.units.sum(axis=0, dtype=np.float64).argmax()
    sizes = np.where(traffic.is_routable, model.min_sizes[traffic.size_class], 0) * traffic.units[:, period]
    loads, capacities = np.zeros((2, len(network.transceivers), len(network.transceivers)))
    np.add.at(loads, (traffic.source, traffic.target), sizes * active_fractions)
    np.add.at(capacities, (network.tail, network.head), model.fibre_capacities)
    if not model.is_directed:
        loads += loads.T
    # Sums of integers are exact in any order, so the selection does not depend on the BLAS library.
    scale = 2**40 / max(loads.sum(), capacities.sum(), 1)
    return find_congested_cuts(np.ceil(loads * scale), np.ceil(capacities * scale))


def _describe_cut(problem: Problem, side: BoolArray, has_links: bool, blocked_count: int) -> Bottleneck:
    network = problem.network
    topology = problem.topology
    if has_links and 2 * side.sum() > len(side):
        side = ~side
    links = np.sort(network.link[side[network.tail] & ~side[network.head]]) if has_links else ()
    node_ids = tuple(topology.nodes[node].id for node in np.flatnonzero(side))
    return Bottleneck(node_ids, tuple(topology.links[link].id for link in links), blocked_count)
