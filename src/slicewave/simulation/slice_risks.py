"""The single failures that interrupt the paths of a verified decision."""

from collections.abc import Sequence

from slicewave.network.events import Record
from slicewave.network.topology import Topology

# The kind of a failure ("link", "group" or "site"), and its link id, SRLG name or node id.
RiskKey = tuple[str, str]


class RiskFinder:
    """Finds the links, SRLGs and sites on which a virtual link depends, on either transport.

    Args:
        topology: The network.
        has_sites: Whether the failure of a site is a risk. A lightpath also depends on the sites it bypasses.
    """

    def __init__(self, topology: Topology, has_sites: bool) -> None:
        self._topology = topology
        self._has_sites = has_sites
        self._srlgs = {link.id: link.srlg for link in topology.links if link.srlg}

    def collect_working_risks(self, paths: Sequence[Record]) -> set[RiskKey]:
        """Return the risks that interrupt the working path of any of these entries of "paths"."""
        return self._collect_risks(paths, "links", "path")

    def collect_shared_risks(self, paths: Sequence[Record]) -> set[RiskKey]:
        """Return the risks that interrupt the working path of an entry, and also its backup if it has one."""
        unprotected_paths = [path for path in paths if path.get("backup_links") is None]
        risks = self.collect_working_risks(unprotected_paths)
        if len(unprotected_paths) < len(paths):
            for path in paths:
                if path.get("backup_links") is not None:
                    backup_risks = self._collect_risks([path], "backup_links", "backup")
                    risks |= self.collect_working_risks([path]) & backup_risks
        return risks

    def get_name(self, risk: RiskKey) -> str:
        """Return the display name of `risk`, as in the analysis of a plan's cuts."""
        kind, id = risk
        if kind == "link":
            return f"link {self._topology.get_link_name(id)}"
        return f"risk group {id}" if kind == "group" else f"site {self._topology.get_node_name(id)}"

    def _collect_risks(self, paths: Sequence[Record], links_key: str, nodes_key: str) -> set[RiskKey]:
        risks = {("link", link_id) for path in paths for link_id in path[links_key]}
        if self._srlgs:
            risks |= {("group", name) for _, link_id in risks for name in self._srlgs.get(link_id, ())}
        if self._has_sites:
            risks |= {("site", node_id) for path in paths for node_id in path[nodes_key]}
        return risks
