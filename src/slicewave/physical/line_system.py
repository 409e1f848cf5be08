"""The GNPy network of a topology: the elements that its file states, and generated ones for the rest."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from slicewave.core.errors import InputError
from slicewave.formats.networks.gnpy import sum_fibre_lengths
from slicewave.network.physical_layer import Element, LineSystem, Site
from slicewave.network.topology import Link, Node, Topology

DEFAULT_FIBRE_TYPE = "SSMF"  # standard single-mode fibre, under its name in GNPy's libraries
DEFAULT_LOSS_DB_PER_KM = 0.2

_MIN_FIBRE_KM = 0.001  # for two nodes at one position
_MIN_LOSS_DB_PER_KM = 0.05  # below that of the best hollow-core fibre


def complete_line_system(topology: Topology) -> LineSystem:
    """Return the elements of every node and link of `topology`.

    A link without stated elements gets a booster and one fibre in each direction. GNPy's auto-design splits a
    long fibre, adds the other amplifiers and selects their types.

    Raises:
        InputError: A link without stated elements has no length.
    """
    stated = topology.line_system or LineSystem()
    sites = {node.id: _complete_site(node, stated.sites.get(node.id)) for node in topology.nodes}
    sections = {}
    for link in topology.links:
        ends = (link.source, link.target)
        if has_stated_elements(topology, link):
            by_tail = stated.sections[link.id]
            first = next(iter(by_tail.values()))
            mirrored = tuple(element | {"uid": f"{element['uid']} (reverse)"} for element in first)
            sections[link.id] = {tail: by_tail.get(tail, mirrored) for tail in ends}
        else:
            sections[link.id] = {
                tail: _generate_section(topology, link, tail, stated.is_yang) for tail in ends
            }
    return LineSystem(sites=sites, sections=sections, is_yang=stated.is_yang)


def has_stated_elements(topology: Topology, link: Link) -> bool:
    """Return whether `topology` has GNPy elements for `link` that still agree with its ends and length."""
    by_tail = topology.line_system.sections.get(link.id) if topology.line_system else None
    if not by_tail or not by_tail.keys() <= {link.source, link.target}:
        return False
    lengths_km = [length for length in map(sum_fibre_lengths, by_tail.values()) if length is not None]
    return not lengths_km or math.isclose(max(lengths_km), link.length_km or 0, abs_tol=1e-6)


def build_network_document(topology: Topology, system: LineSystem) -> dict[str, Any]:
    """Return the elements and connections of the complete line system `system`, as GNPy's JSON has them."""
    elements = {}
    connections = []
    for chain in _list_chains(topology, system):
        elements.update({element["uid"]: element for element in chain})
        connections += [{"from_node": tail["uid"], "to_node": head["uid"]} for tail, head in pairwise(chain)]
    return {"elements": list(elements.values()), "connections": connections}


def get_line_terminal(site: Site) -> Element:
    """Return the element of `site` at which its links end."""
    terminal = site.roadm or site.transceiver
    assert terminal is not None
    return terminal


def _list_chains(topology: Topology, system: LineSystem) -> Iterator[Sequence[Element]]:
    """Yield the series of connected elements: each site's add and drop paths, and each link's directions."""
    for site in system.sites.values():
        if site.roadm and site.transceiver:
            yield [site.transceiver, *site.add_path, site.roadm, *site.drop_path, site.transceiver]
    for link in topology.links:
        for tail, head in ((link.source, link.target), (link.target, link.source)):
            section = system.sections[link.id][tail]
            yield [get_line_terminal(system.sites[tail]), *section, get_line_terminal(system.sites[head])]


def _complete_site(node: Node, site: Site | None) -> Site:
    if site is None:
        site = Site(roadm={"uid": node.attributes.get("gnpy_roadm", f"roadm {node.id}"), "type": "Roadm"})
    uid = node.attributes.get("gnpy_transceiver", f"trx {node.id}")
    return site.model_copy(update={"transceiver": site.transceiver or {"uid": uid, "type": "Transceiver"}})


def _generate_section(topology: Topology, link: Link, tail: str, is_yang: bool) -> tuple[Element, ...]:
    if link.length_km is None:
        link_name = topology.get_link_name(link.id)
        raise InputError(
            f"link {link_name} has no length, which GNPy needs; add length_km, or give --length-km"
        )
    length_km = max(link.length_km, _MIN_FIBRE_KM)
    if link.loss_db and link.loss_db < _MIN_LOSS_DB_PER_KM * length_km:
        raise InputError(
            f"link {topology.get_link_name(link.id)} has loss_db={link.loss_db:g} over {length_km:g} km, "
            "which no fibre achieves; give the loss of the whole link, or name the column loss_db_per_km"
        )
    quantities = {"length": length_km, "loss_coef": link.loss_db_per_km or DEFAULT_LOSS_DB_PER_KM}
    if link.loss_db:  # a measured loss includes the connectors
        quantities |= {"loss_coef": link.loss_db / length_km, "con_in": 0, "con_out": 0}
    # YANG's JSON encoding has decimal numbers as strings.
    params: dict[str, Any] = {
        name: f"{value:f}".rstrip("0").rstrip(".") if is_yang else round(value, 6)
        for name, value in quantities.items()
    }
    booster = {"uid": f"booster {link.id} from {tail}", "type": "Edfa"}
    fibre = {
        "uid": f"fiber {link.id} from {tail}",
        "type": "Fiber",
        "type_variety": link.fibre_type or DEFAULT_FIBRE_TYPE,
        "params": params | {"length_units": "km"},
    }
    return booster, fibre
