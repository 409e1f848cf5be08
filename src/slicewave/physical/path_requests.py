"""A plan as GNPy's input: a network, and a path request for each lightpath."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from slicewave.core.errors import InputError
from slicewave.formats.networks.gnpy import YANG_WRAPPER
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.result import Grooming
from slicewave.network.physical_layer import LineSystem
from slicewave.network.topology import Link, Node, Topology
from slicewave.physical.line_system import build_network_document, get_line_terminal

TransceiverMap = Mapping[str | None, tuple[str, str | None]]  # mode name -> GNPy's transceiver type and mode

_UID_KEYS = frozenset({"uid", "degree_uid", "from_degree", "to_degree"})


class RequestRoute(NamedTuple):
    """The uids by which a path request names its lightpath."""

    source: str
    destination: str
    hops: Sequence[str]


class ExportedNetwork(NamedTuple):
    """A GNPy network, and the route of each lightpath in it."""

    document: dict[str, Any]
    routes: list[RequestRoute]
    copy_count: int  # the number of paths that were copied, because they have a parallel link


def is_from_gnpy(topology: Topology) -> bool:
    """Return whether `topology` was read from a GNPy file, so that its nodes name GNPy's elements."""
    return any(node.attributes.keys() & {"gnpy_roadm", "gnpy_transceiver"} for node in topology.nodes)


def build_path_requests(
    result: Grooming, transceivers: TransceiverMap, routes: Sequence[RequestRoute]
) -> dict[str, Any]:
    """Return GNPy's service document, with one request per lightpath under the lightpath's id.

    Args:
        result: A plan whose rules have a frequency grid.
        transceivers: GNPy's names for each mode that the plan uses.
        routes: The route of each lightpath.
    """
    is_duplex = not result.rules.one_way
    requests = []
    for index, (lightpath, channel, route) in enumerate(
        zip(result.lightpaths, result.channels, routes, strict=True)
    ):
        transceiver_type, transceiver_mode = transceivers[lightpath.mode]
        bandwidth: dict[str, Any] = {
            "technology": "flexi-grid",
            "trx_type": transceiver_type,
            "trx_mode": transceiver_mode,
            "spacing": channel.width_ghz * 1e9,
            "path_bandwidth": float(round(result.measures.lightpaths[index].gbps * 1e9)),
        }
        # GNPy occupies a slot on both fibres even for a one-way request, so opposite ones would collide. With
        # a named mode it takes a width only together with a centre; otherwise the spacing gives the width.
        if is_duplex or transceiver_mode is None:
            bandwidth["effective-freq-slot"] = [
                {"N": channel.itu_n if is_duplex else None, "M": channel.itu_m}
            ]
        requests.append(
            {
                "request-id": str(result.plan.lightpath_ids[index]),
                "source": route.source,
                "destination": route.destination,
                "src-tp-id": route.source,
                "dst-tp-id": route.destination,
                "bidirectional": is_duplex,
                "path-constraints": {"te-bandwidth": bandwidth},
                "explicit-route-objects": _build_strict_route(route.hops),
            }
        )
    return {"path-request": requests}


def export_network(result: Grooming, system: LineSystem) -> ExportedNetwork:
    """Return the network that the complete line system `system` describes, with the routes of `result`.

    GNPy takes the first link between two ROADMs as the return direction of all links between them. So each
    path that has a parallel link is added as a disconnected copy, in which that link is the only one.
    """
    topology = result.topology
    document = build_network_document(topology, system)
    copies: dict[tuple[str, ...], LineSystem] = {}
    routes = []
    for lightpath in result.lightpaths:
        if not has_parallel_link(topology, lightpath):
            routes.append(_get_route(system, lightpath))
            continue
        key = min(lightpath.links, lightpath.links[::-1])
        if key not in copies:
            copies[key] = _copy_path(system, lightpath, f" [path {len(copies) + 1}]")
            links = tuple(link for link in topology.links if link.id in key)
            for name, items in build_network_document(replace(topology, links=links), copies[key]).items():
                document[name] += items
        routes.append(_get_route(copies[key], lightpath))
    return ExportedNetwork({YANG_WRAPPER: document} if system.is_yang else document, routes, len(copies))


def has_parallel_link(topology: Topology, lightpath: Lightpath) -> bool:
    """Return whether another link joins the two ends of some link of `lightpath`."""
    if not topology.has_parallel_links:
        return False
    hops = {frozenset(ends) for ends in zip(lightpath.path, lightpath.path[1:], strict=False)}
    return any(
        frozenset((link.source, link.target)) in hops and link.id not in lightpath.links
        for link in topology.links
    )


def list_imported_routes(result: Grooming) -> list[RequestRoute]:
    """Return each lightpath's route by the ROADMs of the GNPy file that the topology was read from.

    Raises:
        InputError: A node lacks an element that a lightpath needs.
    """
    topology = result.topology
    routes = []
    for lightpath in result.lightpaths:
        nodes = [topology.nodes[topology.node_index[node_id]] for node_id in lightpath.path]
        # An end node may have only a transceiver, but a bypass needs a ROADM.
        hops = [
            _get_imported_uid(node, "roadm")
            for node in nodes
            if "gnpy_roadm" in node.attributes or node in nodes[1:-1]
        ]
        routes.append(
            RequestRoute(
                _get_imported_uid(nodes[0], "transceiver"), _get_imported_uid(nodes[-1], "transceiver"), hops
            )
        )
    return routes


def find_ambiguous_lightpaths(result: Grooming) -> list[int]:
    """Return the ids of the lightpaths that GNPy may route over other fibres, if requests name only ROADMs.

    GNPy takes the shortest path between consecutive ROADMs. A link is therefore ambiguous if another path
    between its ends is no longer.
    """
    import networkx as nx  # slow to import

    links = result.topology.links
    graph: nx.MultiGraph[str] = nx.MultiGraph()
    for link in links:
        graph.add_edge(link.source, link.target, link.id, km=link.length_km or 0)

    def is_ambiguous(link: Link) -> bool:
        other_links = nx.restricted_view(graph, (), [(link.source, link.target, link.id)])
        cutoff_km = link.length_km or 0
        return link.target in nx.single_source_dijkstra_path_length(other_links, link.source, cutoff_km, "km")

    ambiguous_link_ids = {link.id for link in links if is_ambiguous(link)}
    return [
        lightpath_id
        for lightpath_id, lightpath in zip(result.plan.lightpath_ids, result.lightpaths, strict=True)
        if not ambiguous_link_ids.isdisjoint(lightpath.links)
    ]


def _get_route(system: LineSystem, lightpath: Lightpath) -> RequestRoute:
    """Name each link by an element other than a fibre, which GNPy may rename; or else name the sites."""
    sites = [system.sites[node_id] for node_id in lightpath.path]
    sections = [
        system.sections[link_id][tail] for link_id, tail in zip(lightpath.links, lightpath.path, strict=False)
    ]
    stable_uids = [
        [element["uid"] for element in section if not element["type"].endswith("Fiber")]
        for section in sections
    ]
    if all(stable_uids):
        hops = [uids[0] for uids in stable_uids]
    else:
        hops = [get_line_terminal(site)["uid"] for site in sites if site.roadm]
    source, destination = ((site.transceiver or {})["uid"] for site in (sites[0], sites[-1]))
    return RequestRoute(source, destination, hops)


def _copy_path(system: LineSystem, lightpath: Lightpath, suffix: str) -> LineSystem:
    """Return the sites and links of `lightpath`, with `suffix` after each uid and each reference to one."""
    sites = {node_id: system.sites[node_id] for node_id in lightpath.path}
    sections = {link_id: system.sections[link_id] for link_id in lightpath.links}
    chains = [(site.roadm, site.transceiver, *site.add_path, *site.drop_path) for site in sites.values()]
    chains += [section for by_tail in sections.values() for section in by_tail.values()]
    new_uids = {element["uid"]: element["uid"] + suffix for chain in chains for element in chain if element}
    new_sites = {node_id: _rename_uids(site.model_dump(), new_uids) for node_id, site in sites.items()}
    new_sections = {
        link_id: {tail: _rename_uids(section, new_uids) for tail, section in by_tail.items()}
        for link_id, by_tail in sections.items()
    }
    return LineSystem(sites=new_sites, sections=new_sections)


def _rename_uids(value: Any, new_uids: Mapping[str, str], key: str = "") -> Any:
    """Return the JSON `value` of `key` with `new_uids`, and without a ROADM's settings for other degrees."""
    if isinstance(value, dict) and key.startswith("per_degree"):
        return {new_uids[uid]: setting for uid, setting in value.items() if uid in new_uids}
    if isinstance(value, dict):
        return {name: _rename_uids(item, new_uids, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [
            _rename_uids(item, new_uids)
            for item in value
            if not isinstance(item, dict) or all(item[name] in new_uids for name in _UID_KEYS & item.keys())
        ]
    return new_uids[value] if key in _UID_KEYS else value


def _get_imported_uid(node: Node, element_type: str) -> str:
    """Return the uid of the "roadm" or the "transceiver" of a `node` that was read from a GNPy file."""
    uid = node.attributes.get(f"gnpy_{element_type}")
    if uid is None:
        raise InputError(
            f'"{node.id}" has no {element_type} in the GNPy topology; add one there, and groom again'
        )
    return uid


def _build_strict_route(hop_uids: Sequence[str]) -> dict[str, Any]:
    return {
        "route-object-include-exclude": [
            {
                "index": index,
                "explicit-route-usage": "route-include-ero",
                "num-unnum-hop": {"node-id": uid, "link-tp-id": "not used", "hop-type": "STRICT"},
            }
            for index, uid in enumerate(hop_uids)
        ]
    }
