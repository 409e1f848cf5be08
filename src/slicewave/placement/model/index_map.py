"""Conversion between a `Placement`, which uses indices, and a line of decisions.jsonl, which uses ids."""

from collections.abc import Mapping
from typing import Any

from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Placement
from slicewave.placement.model.risks import find_shared_srlgs
from slicewave.placement.requests import Request


class IndexMap:
    """Maps the node and link indices of one topology to ids, and back."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._node_ids = list(topology.node_index)
        self._links = [(link.id, link.source, link.target) for link in topology.links]

    def build_decision(self, request: Request, placement: Placement) -> dict[str, Any]:
        """Return the decision that accepts `request` with `placement`.

        A backup that was lost in a failure and not replaced is None. A backup that shares SRLGs with its
        working path, as a stored one may, lists them in `shared_srlgs`.
        """
        node_ids = self._node_ids
        assignments = zip(request.functions, placement.hosts.tolist(), strict=True)
        hosts = {function.id: node_ids[node] for function, node in assignments}
        paths = placement.list_paths()
        backup_paths = iter(paths[len(request.links) :])
        records = []
        for (source, target, _, _, protected, _), working_path in zip(request.links, paths, strict=False):
            nodes, links = self._trace_path(hosts[source], working_path)
            record: dict[str, Any] = {"source": source, "target": target, "path": nodes, "links": links}
            if protected:
                backup_path = next(backup_paths)
                nodes, links = self._trace_path(hosts[source], backup_path)
                has_backup = nodes[-1] == hosts[target]
                record["backup"] = nodes if has_backup else None
                record["backup_links"] = links if has_backup else None
                if shared_srlgs := find_shared_srlgs(self._topology, working_path, backup_path):
                    record["shared_srlgs"] = shared_srlgs
            records.append(record)
        return {"id": request.id, "accepted": True, "hosts": hosts, "paths": records}

    def parse_placement(self, request: Request, decision: Mapping[str, Any]) -> Placement:
        """Return the placement of an accepted `decision`. This is the inverse of `build_decision`."""
        node_index = self._topology.node_index
        link_index = self._topology.link_index
        paths = [record["links"] for record in decision["paths"]]
        paths += [record["backup_links"] or () for record in decision["paths"] if "backup" in record]
        return Placement.of(
            [node_index[decision["hosts"][function.id]] for function in request.functions],
            [[link_index[id] for id in path] for path in paths],
        )

    def _trace_path(self, start_id: str, links: list[int]) -> tuple[list[str], list[str]]:
        """Return the node ids and the link ids of the path from node `start_id` over link indices `links`."""
        node_id = start_id
        node_ids = [node_id]
        link_ids = []
        for link in links:
            link_id, source, target = self._links[link]
            node_id = target if source == node_id else source
            node_ids.append(node_id)
            link_ids.append(link_id)
        return node_ids, link_ids
