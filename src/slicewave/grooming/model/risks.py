"""Named risks and their indices in `OpticalNetwork.risk_mask`, and the links that share a risk."""

from collections.abc import Iterable

import numpy as np

from slicewave.graph import bitset
from slicewave.grooming.model.demands import Demand
from slicewave.grooming.model.network import NONE, OpticalNetwork, collect_risk_groups
from slicewave.grooming.model.spectrum import Spectrum, get_arc_lightpath
from slicewave.grooming.plan import Risk, Route
from slicewave.jit import IntArray, WordArray, inner
from slicewave.network.topology import Topology


class RiskIndex:
    """The risks of a topology: its links, its SRLGs, and its nodes if `network.has_node_risks`."""

    def __init__(self, topology: Topology, network: OpticalNetwork) -> None:
        self._topology = topology
        self._protects_nodes = network.protects_nodes
        # risk -> the indices of the links that it cuts, in the order of risk indices
        self.links_by_risk = {Risk("link", link.id): [index] for index, link in enumerate(topology.links)}
        self.links_by_risk |= {
            Risk("group", name): links for name, links in collect_risk_groups(topology).items()
        }
        if network.has_node_risks:
            for index, node in enumerate(topology.nodes):
                links = network.link[network.first_fibre[index] : network.first_fibre[index + 1]]
                self.links_by_risk[Risk("node", node.id)] = links.tolist()
        self.indices = {risk: index for index, risk in enumerate(self.links_by_risk)}
        self.risks_by_link: list[list[Risk]] = [[] for _ in topology.links]
        for risk, link_indices in self.links_by_risk.items():
            for link in link_indices:
                self.risks_by_link[link].append(risk)

    def find_route_risks(self, route: Route) -> set[Risk]:
        """Return the risks that cut any lightpath of `route`."""
        link_index = self._topology.link_index
        return {
            risk
            for lightpath in route
            for link in lightpath.links
            for risk in self.risks_by_link[link_index[link]]
        }

    def find_covered_risks(self, demand: Demand, route: Route) -> set[Risk]:
        """Return the risks of the working `route` of `demand` that its backup has to cover."""
        return {risk for risk in self.find_route_risks(route) if self.is_covered(demand, risk)}

    def find_shared_risks(self, demand: Demand, route: Route, backup: Route) -> tuple[Risk, ...]:
        """Return the risks that `backup` has to cover, but that cut it as well as `route`, sorted."""
        return tuple(sorted(self.find_covered_risks(demand, route) & self.find_route_risks(backup)))

    def is_covered(self, demand: Demand, risk: Risk) -> bool:
        """Return whether the backup of `demand` has to cover `risk`, as `loads.keep_covered_risks` does."""
        if risk.kind != "node":
            return True
        node = self._topology.node_index[risk.name]
        if node == demand.source:
            return demand.backup_source != NONE
        if node == demand.target:
            return demand.backup_target != NONE
        return self._protects_nodes

    def to_bitset(self, risks: Iterable[Risk]) -> WordArray:
        """Return `risks` in the layout of a row of `OpticalNetwork.risk_mask`."""
        flags = np.zeros((1, len(self.indices)), np.bool_)
        flags[0, [self.indices[risk] for risk in risks]] = True
        return bitset.pack_flags(flags)[0]

    def describe_risks(self, risks: Iterable[Risk]) -> str:
        """Return the names of all `risks` for a message, with links named by their end nodes."""
        return " and ".join(map(self._describe_risk, risks))

    def _describe_risk(self, risk: Risk) -> str:
        if risk.kind == "link":
            return f"link {self._topology.get_link_name(risk.name)}"
        if risk.kind == "node":
            return f"site {self._topology.get_node_name(risk.name)}"
        return f"risk group {risk.name}"


def build_link_conflicts(topology: Topology) -> WordArray:
    """Return, for each link, the bitset of that link and of the links that share an SRLG with it."""
    flags = np.eye(len(topology.links), dtype=np.bool_)
    for links in collect_risk_groups(topology).values():
        flags[np.ix_(links, links)] = True
    return bitset.pack_flags(flags)


@inner
def add_route_conflicts(
    network: OpticalNetwork, spectrum: Spectrum, conflicts: WordArray, arcs: IntArray, out: WordArray
) -> None:
    """Add to the bitset `out` the links that a route must avoid to share no link or SRLG with `arcs`.

    `conflicts` is the result of `build_link_conflicts`.
    """
    for arc in arcs:
        row = spectrum.lightpaths[get_arc_lightpath(arc)]
        fibre = row.first_fibre
        while fibre != NONE:
            bitset.union_update(out, conflicts[network.link[fibre]])
            fibre = spectrum.next_fibre[fibre, row.slot]
