"""Which of a blocked flow's service rules are in its way: an entry of `avoid`, or another service."""

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.analysis.route_probes import ProbeRoute, probe_route
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import Demand, is_link_avoided, replace_avoided_links
from slicewave.grooming.model.network import NONE
from slicewave.grooming.model.spectrum import Spectrum
from slicewave.grooming.state import GroomingState


def describe_rule_violations(state: GroomingState, spectrum: Spectrum, flow: Flow) -> str | None:
    """Return what a route for `flow` on `spectrum` would have to do against its rules.

    Returns None if `flow` has no route even without `avoid` and its disjoint group. Otherwise the violations
    are minimal, and concern only the group if that is enough.
    """
    demand = state.get_demand(flow)
    if not len(demand.avoided_links):
        return None
    stated_links = state.get_stated_demand(flow).avoided_links
    for avoided_links in (stated_links, stated_links[:0]):
        route = probe_route(state, state.network, spectrum, replace_avoided_links(demand, avoided_links))
        if route:
            links = _find_needed_links(state, spectrum, demand, route)
            return (
                " and ".join(dict.fromkeys(_describe_violation(state, flow, link) for link in links)) or None
            )
    return None


def _find_needed_links(
    state: GroomingState, spectrum: Spectrum, demand: Demand, route: ProbeRoute
) -> list[int]:
    """Return a minimal subset of the avoided links on `route` with which `demand` would have a route."""
    needed_links = [link for link in _list_links(state, route) if is_link_avoided(demand, link)]
    for link in tuple(needed_links):
        other_links = [other for other in needed_links if other != link]
        avoided_links = np.copy(demand.avoided_links)
        for other in other_links:
            bitset.set_run(avoided_links, other, 1, False)
        if probe_route(state, state.network, spectrum, replace_avoided_links(demand, avoided_links)):
            needed_links = other_links
    return needed_links


def _list_links(state: GroomingState, route: ProbeRoute) -> list[int]:
    """Return the indices of the distinct links of `route`, in order."""
    links = []
    for segment in route:
        if segment.arc == NONE:
            links += state.network.link[segment.fibres].tolist()
        else:
            link_ids = state.lightpath_table.get_lightpath(segment.arc).links
            links += [state.topology.link_index[link_id] for link_id in link_ids]
    return list(dict.fromkeys(links))


def _describe_violation(state: GroomingState, flow: Flow, link: int) -> str:
    """Return the rule of `flow` that excludes `link`, as a clause that can follow "would"."""
    for name in flow.avoid:
        single_rule_flow = flow._replace(service_rules=flow.service_rules._replace(avoid=(name,)))
        if is_link_avoided(state.get_stated_demand(single_rule_flow), link):
            return f'cross "{name}", which it must avoid'
    groups = state.disjoint_groups
    member = next(
        member for member in groups.iter_other_members(flow) if bitset.has_bit(member.conflicts, link)
    )
    return f"share {groups.describe_conflict(member, link)}"
