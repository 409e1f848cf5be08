"""Pairing flows with their reverse flows, so that the planner routes each pair as one demand."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np

from slicewave.grooming.model.demands import Demands, select_demands
from slicewave.grooming.model.network import NONE
from slicewave.grooming.problem import Problem
from slicewave.jit import BoolArray, IntArray

# Fewer flows are searched individually, which can find the rare best plan that routes a pair differently.
_MIN_FLOWS_TO_PAIR = 40

# Directions in which to read a chain, as the step of a slice.
_FORWARD = 1
_REVERSE = -1


class FlowPairs(NamedTuple):
    """For each of the planner's flows, the one or two flows of the problem that it represents."""

    leader: IntArray
    partner: IntArray  # the flow in the opposite direction, or NONE

    @property
    def partner_or_leader(self) -> IntArray:
        """`partner`, or `leader` where there is no partner."""
        return np.where(self.partner == NONE, self.leader, self.partner)

    def merge_flags(self, flags: BoolArray) -> BoolArray:
        """Return whether `flags`, which is indexed by the problem's flows, is set for either member."""
        return flags[self.leader] | flags[self.partner_or_leader]

    def merge_demands(self, demands: Demands) -> Demands:
        """Return one demand for each pair of `demands`, with the higher rate and the stricter limits."""
        forward = select_demands(demands, self.leader)
        backward = select_demands(demands, self.partner_or_leader)
        return forward._replace(
            units=np.maximum(forward.units, backward.units),
            peak=np.maximum(forward.peak, backward.peak),
            max_delay=np.minimum(forward.max_delay, backward.max_delay),
            is_one_plus_one=forward.is_one_plus_one | backward.is_one_plus_one,
            avoided_links=forward.avoided_links | backward.avoided_links,
            flow_count=np.where(self.partner == NONE, 1, 2),
        )

    def list_members(self, is_selected: BoolArray) -> IntArray:
        """Return the leaders and partners of the selected pairs. A missing partner appears as NONE."""
        return np.concatenate([self.leader[is_selected], self.partner[is_selected]])


def pair_flows(
    problem: Problem, flows: IntArray, is_limited: BoolArray, excluded_flows: Collection[int] = ()
) -> FlowPairs:
    """Pair flows in opposite directions, so that they use the same duplex lightpaths.

    On shared lightpaths only flows with equal requirements are paired, which halves the search. On dedicated
    ones a pair is a bidirectional circuit, whose two directions may differ.

    Args:
        problem: The problem that `flows` belong to.
        flows: Flow indices: those in service first, and then by descending size.
        is_limited: For each flow of `problem`, whether a change of its route counts towards a limit.
        excluded_flows: The indices of flows that must remain unpaired.
    """
    rules = problem.rules
    candidates = flows[~np.isin(flows, list(excluded_flows))]
    is_dedicated = problem.demands.is_dedicated[candidates] | rules.dedicated
    matcher = _FlowMatcher(problem, is_limited)
    if not rules.one_way:
        matcher.set_candidates(candidates[is_dedicated])
        # In order of preference: circuits in service, the idle directions of flows in service, flows with
        # equal requirements, and any remaining flows that have no usable chain.
        matcher.match_flows(lambda flow, direction: matcher.get_feasible_chain(flow, direction) or None)
        matcher.match_new_flows()
        matcher.match_flows(matcher.get_requirements)
        matcher.match_flows(matcher.get_feasible_chain)
    if not rules.one_way and len(flows) >= _MIN_FLOWS_TO_PAIR:
        matcher.set_candidates(candidates[~is_dedicated])
        matcher.match_flows(matcher.get_requirements)
    leaders = flows[~np.isin(flows, matcher.partners)]
    if rules.dedicated:  # among new flows, circuits go first: they carry two flows on the lightpaths of one
        is_new_and_unpaired = ~problem.in_service[leaders] & (matcher.partners[leaders] == NONE)
        leaders = leaders[np.argsort(is_new_and_unpaired, kind="stable")]
    return FlowPairs(leaders, matcher.partners[leaders])


class _FlowMatcher:
    """A greedy matching of opposite flows, built up in several passes."""

    def __init__(self, problem: Problem, is_limited: BoolArray) -> None:
        network = problem.network
        self._problem = problem
        self._is_limited = is_limited
        self._unpaired_flows: dict[int, None] = {}  # an ordered set
        self.partners = np.full(len(problem), NONE)  # by leader
        self._link_delays = dict(zip(network.link.tolist(), network.delay.tolist(), strict=True))
        self._capacity_by_mode = problem.capacity_by_mode

    def set_candidates(self, flows: IntArray) -> None:
        """Let the following passes match `flows` with each other."""
        self._unpaired_flows = dict.fromkeys(flows.tolist())

    def get_existing_chain(self, flow: int, direction: int) -> tuple[int, ...]:
        """Return the flow's chain in the existing plan, read in `direction`; empty if it has none."""
        return self._problem.existing.chains.get(self._problem.flows.ids[flow], ())[::direction]

    def get_feasible_chain(self, flow: int, direction: int) -> tuple[int, ...]:
        """Return `get_existing_chain`, or an empty chain if the flow does not fit it."""
        chain = self.get_existing_chain(flow, direction)
        return chain if chain and self._is_within_limits(flow, chain) else ()

    def get_requirements(self, flow: int, direction: int) -> Hashable:
        """Return the flow's rates, limits and existing chains, with the chains read in `direction`."""
        problem = self._problem
        return (
            problem.demands.units[flow].tobytes(),
            problem.demands.max_delay[flow],
            problem.flows.is_protected(flow),
            problem.demands.is_one_plus_one[flow],
            problem.demands.avoided_links[flow].tobytes(),
            self.get_existing_chain(flow, direction),
            problem.existing.backup_chains.get(problem.flows.ids[flow], ())[::direction],
        )

    def match_flows(self, get_key: Callable[[int, int], Hashable]) -> None:
        """Pair opposite flows, in order, where one's forward key equals the other's reverse key.

        `get_key` takes a flow and a direction. A flow whose key is None is skipped.
        """
        waiting_flows: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for flow in list(self._unpaired_flows):
            if get_key(flow, _FORWARD) is None:
                continue
            forward_key, reverse_key = (
                (self._get_terms(flow, direction), self._is_limited[flow], get_key(flow, direction))
                for direction in (_FORWARD, _REVERSE)
            )
            if leaders := waiting_flows[reverse_key]:
                self._join_flows(leaders.popleft(), flow)
            else:
                waiting_flows[forward_key].append(flow)

    def match_new_flows(self) -> None:
        """Pair each new flow with the flow in service whose idle direction it fits most tightly."""
        # terms and avoided links -> each unpaired flow in service -> its chain
        chains_in_service: defaultdict[Hashable, dict[int, tuple[int, ...]]] = defaultdict(dict)
        for flow in list(self._unpaired_flows):
            avoided_links = self._problem.demands.avoided_links[flow].tobytes()
            if chain := self.get_feasible_chain(flow, _FORWARD):
                chains_in_service[self._get_terms(flow, _FORWARD), avoided_links][flow] = chain
                continue
            opposite_chains = chains_in_service[self._get_terms(flow, _REVERSE), avoided_links]
            candidates = [
                (self._get_capacity(chain), leader)
                for leader, chain in opposite_chains.items()
                if self._is_within_limits(flow, chain)
            ]
            if candidates:
                _, leader = min(candidates)
                del opposite_chains[leader]
                self._join_flows(leader, flow)

    def _is_within_limits(self, flow: int, chain: tuple[int, ...]) -> bool:
        """Return whether the existing lightpaths in `chain` can carry the flow within its latency bound."""
        problem = self._problem
        link_ids = [link_id for index in chain for link_id in problem.existing.lightpaths[index].links]
        delay = sum(self._link_delays[problem.topology.link_index[link_id]] for link_id in link_ids)
        delay += problem.network.router_delay * (len(chain) - 1)
        has_capacity = problem.demands.peak[flow] <= self._get_capacity(chain)
        return has_capacity and delay <= problem.demands.max_delay[flow]

    def _get_capacity(self, chain: tuple[int, ...]) -> int:
        lightpaths = self._problem.existing.lightpaths
        return min(self._capacity_by_mode[lightpaths[index].mode] for index in chain)

    def _get_terms(self, flow: int, direction: int) -> Hashable:
        """Return what the two flows of any pair have in common, with the endpoints read in `direction`."""
        flows = self._problem.flows
        demands = self._problem.demands
        group = flows.get_service_rules(flow).disjoint_group
        return (
            (demands.source[flow], demands.target[flow])[::direction],
            (demands.backup_source[flow], demands.backup_target[flow])[::direction],
            None if group is None else (group, flows.get_service_id(flow)),
        )

    def _join_flows(self, leader: int, partner: int) -> None:
        self.partners[leader] = partner
        del self._unpaired_flows[leader]
        del self._unpaired_flows[partner]
