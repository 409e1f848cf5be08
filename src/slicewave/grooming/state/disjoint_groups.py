"""The working routes of the carried flows in each disjoint group, and the links that they rule out."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.risks import build_link_conflicts
from slicewave.grooming.plan import Route
from slicewave.jit import WordArray
from slicewave.network.topology import Topology


class GroupMember(NamedTuple):
    """A carried flow in a disjoint group."""

    flow: Flow
    links: list[int]  # the link indices of its working route
    conflicts: WordArray  # those links, and the links that share an SRLG with one of them
    switched: bool  # a failure has moved it to its backup, so that it may overlap the other members


class DisjointGroups:
    """The members of each group. The flows of one service, such as its two directions, may overlap."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._members_by_group: dict[str | None, dict[str, GroupMember]] = {}

    @cached_property
    def _link_conflicts(self) -> WordArray:
        return build_link_conflicts(self._topology)

    def add_member(self, flow: Flow, route: Route, switched: bool) -> None:
        """Record the working `route` of `flow`, which is in a group."""
        links = self._list_links(route)
        conflicts = np.bitwise_or.reduce(self._link_conflicts[links])
        members = self._members_by_group.setdefault(flow.disjoint_group, {})
        members[flow.id] = GroupMember(flow, links, conflicts, switched)

    def remove_member(self, flow: Flow) -> None:
        """Undo `add_member`."""
        members = self._members_by_group[flow.disjoint_group]
        del members[flow.id]
        if not members:
            del self._members_by_group[flow.disjoint_group]

    def iter_other_members(self, flow: Flow) -> Iterator[GroupMember]:
        """Yield the members of the group of `flow` that belong to other services, in order of id."""
        members = self._members_by_group.get(flow.disjoint_group, {})
        for flow_id in sorted(members):
            if members[flow_id].flow.service_id != flow.service_id:
                yield members[flow_id]

    def find_violation(self, flow: Flow, route: Route) -> str | None:
        """Return what the working `route` of `flow` shares with a member that has not switched, if any."""
        links = self._list_links(route)
        for member in self.iter_other_members(flow):
            shared_links = [link for link in links if bitset.has_bit(member.conflicts, link)]
            if shared_links and not member.switched:
                return self.describe_conflict(member, shared_links[0])
        return None

    def describe_conflict(self, member: GroupMember, link: int) -> str:
        """Return what a route over `link` shares with `member`, whose `conflicts` include that link."""
        links = self._topology.links
        element = f"link {self._topology.get_link_name(links[link].id)}"
        if link not in member.links:
            member_groups = {group for member_link in member.links for group in links[member_link].srlg}
            element = f"risk group {min(member_groups.intersection(links[link].srlg))}"
        return f'{element} with "{member.flow.service_id}" in disjoint_group "{member.flow.disjoint_group}"'

    def _list_links(self, route: Route) -> list[int]:
        return [self._topology.link_index[link_id] for lightpath in route for link_id in lightpath.links]
