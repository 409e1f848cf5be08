"""Finding the nodes and links of a topology in a T-API context, which need not be the topology's source."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from slicewave.core.errors import InputError, format_suggestion
from slicewave.formats.networks.sdn.network import Fibre, pair_fibres
from slicewave.formats.networks.sdn.tapi import UUID_ATTRIBUTE, TapiContext
from slicewave.formats.parsing.aliases import fold_name
from slicewave.network.topology import Link, Topology

_ROADM_PREFIX = re.compile(r"(?i)^roadm[\s_-]+")
_LENGTH_TOLERANCE = 0.01  # relative; T-API rounds a length to whole kilometres
_MIN_LENGTH_TOLERANCE_KM = 1


class ContextMatcher:
    """Matches the nodes and links of `topology` to the sites and fibres of `context`, as they are needed."""

    def __init__(self, context: TapiContext, topology: Topology) -> None:
        self._topology = topology
        self._sites_by_name: defaultdict[str, set[str]] = defaultdict(set)
        self._sites_by_folded_name: defaultdict[str, set[str]] = defaultdict(set)
        for site in context.network.sites:
            self._sites_by_name[site.id].add(site.id)
            self._sites_by_name[site.fields[UUID_ATTRIBUTE]].add(site.id)
            for name in filter(None, (site.id, site.fields["label"])):
                self._sites_by_folded_name[_fold_site_name(name)].add(site.id)
        self._links_by_sites: defaultdict[frozenset[str], list[list[Fibre]]] = defaultdict(list)
        for fibres in pair_fibres(context.network.fibres).values():
            self._links_by_sites[frozenset((fibres[0].source, fibres[0].target))].append(fibres)
        self._node_by_site: dict[str, str] = {}
        self._link_counts = Counter(frozenset((link.source, link.target)) for link in topology.links)
        self._link_by_fibre: dict[str, str] = {}

    def find_site(self, node_id: str) -> str:
        """Return the id of the site of the node `node_id`, by UUID, by name, or by name in another spelling.

        Raises:
            InputError: No site matches, several do, or the site is that of another node too.
        """
        node = self._topology.nodes[self._topology.node_index[node_id]]
        candidates = (
            node.attributes.get(UUID_ATTRIBUTE),
            node.id,
            node.attributes.get("gnpy_roadm"),
            node.label,
        )
        names = [str(name) for name in candidates if name]
        matches = [self._sites_by_name.get(name) for name in names]
        matches += [self._sites_by_folded_name.get(_fold_site_name(name)) for name in names]
        site_ids = next(filter(None, matches), set())
        node_name = self._topology.get_node_name(node_id)
        remedy = f'give the node its UUID in a column "{UUID_ATTRIBUTE}"'
        if not site_ids:
            suggestion = format_suggestion(node_name, self._sites_by_name, remedy)
            raise InputError(f'node "{node_name}" is not in the context{suggestion}')
        if len(site_ids) > 1:
            raise InputError(f'node "{node_name}" matches {len(site_ids)} nodes of the context; {remedy}')
        (site_id,) = site_ids
        other_id = self._node_by_site.setdefault(site_id, node_id)
        if other_id != node_id:
            raise InputError(
                f'nodes "{other_id}" and "{node_id}" both match "{site_id}" of the context; {remedy}'
            )
        return site_id

    def count_links(self, first_site: str, second_site: str) -> int:
        """Return the number of links that the context has between two sites."""
        return len(self._links_by_sites[frozenset((first_site, second_site))])

    def find_fibres(self, link_id: str) -> list[Fibre]:
        """Return the one or two fibres of the link `link_id`. Parallel links match by UUID or by length.

        Raises:
            InputError: No link matches, several do, or the match is that of another link too.
        """
        link = self._topology.links[self._topology.link_index[link_id]]
        link_name = self._topology.get_link_name(link_id)
        candidates = self._links_by_sites[frozenset(map(self.find_site, (link.source, link.target)))]
        if not candidates:
            raise InputError(f"link {link_name} is not in the context; plan without it")
        matches = [fibres for fibres in candidates if any(fibre.id == link_id for fibre in fibres)]
        if not matches:
            has_parallel_link = (
                len(candidates) > 1 or self._link_counts[frozenset((link.source, link.target))] > 1
            )
            matches = [fibres for fibres in candidates if not has_parallel_link or _has_length(fibres, link)]
        if len(matches) != 1 or self._link_by_fibre.setdefault(matches[0][0].id, link_id) != link_id:
            raise InputError(
                f"link {link_name} has a parallel link, and neither its id nor its length identifies it "
                "in the context; use the context's link UUIDs as link ids, or plan on the context"
            )
        return matches[0]


def _fold_site_name(name: str) -> str:
    return fold_name(_ROADM_PREFIX.sub("", name)) or name


def _has_length(fibres: Iterable[Fibre], link: Link) -> bool:
    """Return whether one of `fibres` states the length of `link`."""
    lengths_km = filter(None, (fibre.fields["length_km"] for fibre in fibres))
    return link.length_km is not None and any(
        math.isclose(length_km, link.length_km, rel_tol=_LENGTH_TOLERANCE, abs_tol=_MIN_LENGTH_TOLERANCE_KM)
        for length_km in lengths_km
    )
