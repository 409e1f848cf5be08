"""Identifying the links of an earlier topology in a later one, whose rows may have been edited or reordered.

A link without an explicit id is numbered by its row, so that number does not identify it. Links are matched
among those with the same endpoints: by explicit id, then by all attributes, then by SRLGs, then by length.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace

from slicewave.core.errors import InputError
from slicewave.network.topology import Link, Topology

LinkKey = Callable[[Link], Hashable]


def get_endpoints(link: Link) -> frozenset[str]:
    """Return the ids of the two nodes of `link`, in no order."""
    return frozenset((link.source, link.target))


def get_attributes(link: Link) -> tuple[Hashable, ...]:
    """Return all that distinguishes `link` from a parallel link, except its id."""
    return tuple(link._replace(id="", source="", target="", srlg=tuple(sorted(link.srlg))))


def group_links(links: Iterable[Link], key: LinkKey) -> defaultdict[Hashable, list[Link]]:
    """Return the `links` for each value of `key`, in their order."""
    groups = defaultdict(list)
    for link in links:
        groups[key(link)].append(link)
    return groups


def are_interchangeable(links: Iterable[Link]) -> bool:
    """Return whether the parallel `links` differ only in their ids."""
    return len(set(map(get_attributes, links))) <= 1


def sort_parallel_links(topology: Topology) -> Topology:
    """Return `topology` with parallel links in an order that does not depend on the order of their rows.

    They exchange positions only with each other, and keep their ids.
    """

    def get_sort_key(link: Link) -> tuple[str, str]:
        return repr(get_attributes(link)), "" if link.id in topology.numbered_link_ids else link.id

    groups = group_links(sorted(topology.links, key=get_sort_key), get_endpoints)
    return replace(topology, links=tuple(groups[get_endpoints(link)].pop(0) for link in topology.links))


def match_links(earlier: Topology, current: Topology, used_ids: Collection[str]) -> dict[str, str]:
    """Return the id in `current` of each link of `earlier` that can be identified.

    Args:
        earlier: The topology on which lightpaths were set up.
        current: The topology to plan on.
        used_ids: The ids in `earlier` of the links that carry lightpaths.

    Raises:
        InputError: A link in `used_ids` has no counterpart, or could be any of several.
    """
    # A saved topology has an id for every link, so one that equals its position may be a row number.
    positional_ids = earlier.numbered_link_ids.union(
        link.id for index, link in enumerate(earlier.links) if link.id == str(index)
    )
    current_groups = group_links(current.links, get_endpoints)
    matches = {}
    for endpoints, earlier_links in group_links(earlier.links, get_endpoints).items():
        earlier_links.sort(key=lambda link: link.id not in used_ids)
        matcher = _ParallelLinkMatcher(earlier_links, current_groups[endpoints])
        matcher.match(positional_ids, current.numbered_link_ids)
        for link in matcher.earlier:
            if link.id in used_ids:
                raise InputError(_explain_mismatch(earlier, link, matcher.current))
        matches.update(matcher.matches)
    return matches


class _ParallelLinkMatcher:
    """Matches the links between one pair of nodes. `earlier` and `current` hold those still unmatched."""

    def __init__(self, earlier: list[Link], current: list[Link]) -> None:
        self.earlier = list(earlier)
        self.current = list(current)
        self.matches: dict[str, str] = {}

    def match(self, positional_ids: Collection[str], numbered_ids: Collection[str]) -> None:
        """Match all that can be. `positional_ids` are the earlier row numbers, `numbered_ids` the current."""
        earlier_ids = {link.id for link in self.earlier}
        explicit_ids = {link.id for link in self.current if link.id not in numbered_ids}
        # A row number is trusted as an id only if the current links have every earlier id explicitly.
        if earlier_ids <= explicit_ids:
            self._match_ids(earlier_ids)
        self._match_ids(explicit_ids.difference(positional_ids))
        self._match_by_key(
            lambda link: (link.id, get_attributes(link)), lambda _, current: current.id in explicit_ids
        )

        def is_compatible(earlier: Link, current: Link) -> bool:
            return earlier.id in positional_ids or current.id not in explicit_ids

        self._match_by_key(get_attributes, is_compatible)
        self._match_ids(explicit_ids)
        self._match_by_key(lambda link: frozenset(link.srlg), is_compatible)
        self._match_by_key(lambda link: link.length_km, is_compatible)
        self._match_by_key(get_endpoints, is_compatible)

    def _match_ids(self, ids: Collection[str]) -> None:
        current_by_id = {link.id: link for link in self.current if link.id in ids}
        for link in [link for link in self.earlier if link.id in current_by_id]:
            self._add_match(link, current_by_id[link.id])

    def _match_by_key(self, key: LinkKey, is_compatible: Callable[[Link, Link], bool]) -> None:
        """Match the links with equal `key`, where the choice among them makes no difference."""
        current_groups = group_links(self.current, key)
        for value, earlier_links in group_links(self.earlier, key).items():
            candidates = current_groups[value]
            if not (are_interchangeable(earlier_links) and are_interchangeable(candidates)):
                continue
            # If one of several identical links was edited, nothing says which one.
            if len(earlier_links) > len(candidates) and len(self.current) > len(candidates):
                continue
            for earlier, current in zip(earlier_links, candidates, strict=False):
                if is_compatible(earlier, current):
                    self._add_match(earlier, current)

    def _add_match(self, earlier: Link, current: Link) -> None:
        self.matches[earlier.id] = current.id
        self.earlier.remove(earlier)
        self.current.remove(current)


def _explain_mismatch(earlier: Topology, link: Link, candidates: list[Link]) -> str:
    name = f"link {earlier.get_node_name(link.source)} - {earlier.get_node_name(link.target)}"
    subject = f"{name} with {_describe_link(link)} carries lightpaths"
    if not candidates:
        return f"{subject}, but is not in the topology; restore it, and give --retire-link to retire it"
    parallel_links = [other for other in earlier.links if get_endpoints(other) == get_endpoints(link)]
    return (
        f"{subject}, but no link of the topology is unambiguously the same; give the links an id column "
        f"in which those between these nodes have their earlier ids: "
        f"{' and '.join(map(_describe_link, parallel_links))}"
    )


def _describe_link(link: Link) -> str:
    details = [] if link.length_km is None else [f"length_km={link.length_km:g}"]
    details += [f"srlg={srlg}" for srlg in link.srlg]
    return f'id "{link.id}"' + (f" ({', '.join(details)})" if details else "")
