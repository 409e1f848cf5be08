"""Finding nodes, links, SRLGs and tagged nodes by the names that users write for them.

A link is named by its id or by its end nodes, as in "Berlin - Leipzig". A prefix such as "link:3" says which
kind of element a name means.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from slicewave.core.errors import InputError, format_suggestion
from slicewave.network.risk_groups import normalize_srlg_name
from slicewave.network.topology import Topology

ElementKind = Literal["node", "link", "srlg", "tag"]

_ALL_KINDS: tuple[ElementKind, ...] = ("node", "link", "srlg", "tag")
_NOUNS = {"node": "node", "link": "link", "srlg": "SRLG", "tag": "node tag"}
_ENDPOINT_SEPARATOR = re.compile(r"<?-+>?|[–—↔→>/]")


class Elements(NamedTuple):
    """What one name refers to.

    Attributes:
        kind: The kind of the name.
        indices: Indices of nodes for a node or a tag, and of links for a link or an SRLG. A pair of end
            nodes refers to all the parallel links between them.
    """

    kind: ElementKind
    indices: tuple[int, ...]


def find_elements(topology: Topology, name: str, kinds: Sequence[ElementKind] = _ALL_KINDS) -> Elements:
    """Return the elements that `name` refers to. Letter case matters only if it tells two names apart.

    Args:
        topology: The network.
        name: The id or label of a node, the id or end nodes of a link, an SRLG or a node tag.
        kinds: The kinds that the name may have.

    Raises:
        InputError: Nothing matches, or elements of several kinds do.
    """
    text = unicodedata.normalize("NFC", name).strip()
    matches = _match_name(topology, text, kinds)
    prefix, _, unprefixed_text = text.partition(":")
    stated_kinds = [kind for kind in kinds if kind == prefix.strip().lower()]
    if not matches and stated_kinds:
        kinds = stated_kinds
        text = unprefixed_text.strip()
        matches = _match_name(topology, text, kinds)
    if not matches:
        raise _explain_unknown_name(topology, text, kinds)
    first, *others = matches
    # A node's city is often its tag too, and the name then means the node.
    others = [other for other in others if (first.kind, other.kind) != ("node", "tag")]
    if others:
        second = others[0]
        raise InputError(
            f'"{text}" matches both the {_NOUNS[first.kind]} and the {_NOUNS[second.kind]} of that name; '
            f'write "{first.kind}:{text}" or "{second.kind}:{text}"'
        )
    if first.kind == "node" and len(first.indices) > 1:
        ids = ", ".join(topology.nodes[index].id for index in first.indices)
        raise InputError(f'{len(first.indices)} nodes are labelled "{text}"; use their ids: {ids:.200}')
    return first


def find_listed_elements(topology: Topology, text: str) -> dict[str, Elements]:
    """Return the elements that `text` names, by name. It is one name, or else a list of them.

    Args:
        topology: The network.
        text: A name as for `find_elements`, or several that are separated by commas or else by spaces.

    Raises:
        InputError: A name is unknown or ambiguous.
    """
    try:
        return {text: find_elements(topology, text)}
    except InputError:
        names = [name.strip() for name in text.split("," if "," in text else None) if name.strip()]
        is_list = "," in text or all(_match_name(topology, name, _ALL_KINDS) for name in names)
        if not is_list:
            raise
    return {name: find_elements(topology, name) for name in names}


def find_link_id(topology: Topology, name: str) -> str:
    """Return the id of the single link that `name` refers to.

    Args:
        topology: The network.
        name: The link's id, or its end nodes.

    Raises:
        InputError: No link matches, or several parallel links do.
    """
    ids = [topology.links[index].id for index in find_elements(topology, name, ["link"]).indices]
    if len(ids) > 1:
        raise InputError(f'"{name}" names {len(ids)} parallel links; use their ids: {", ".join(ids):.200}')
    return ids[0]


def _match_name(topology: Topology, text: str, kinds: Sequence[ElementKind]) -> list[Elements]:
    """Return the exact matches of each kind, or if there are none, the matches in any case and spacing."""
    normalisers: tuple[Callable[[str], str], ...] = (str, normalize_srlg_name)
    for normalise in normalisers:
        candidates = [Elements(kind, _match_kind(topology, kind, text, normalise)) for kind in kinds]
        if matches := [candidate for candidate in candidates if candidate.indices]:
            return matches
    return []


def _match_kind(
    topology: Topology, kind: ElementKind, text: str, normalise: Callable[[str], str]
) -> tuple[int, ...]:
    """Return the indices of the elements that `text` names as a `kind`."""
    indices = _get_name_index(topology, kind, normalise).get(normalise(text), ())
    if indices or kind != "link":
        return indices
    pairs = set()
    for separator in _ENDPOINT_SEPARATOR.finditer(text):  # a node's name may contain a separator too
        for first in _match_kind(topology, "node", text[: separator.start()].strip(), normalise):
            for second in _match_kind(topology, "node", text[separator.end() :].strip(), normalise):
                pairs.add(frozenset((topology.nodes[first].id, topology.nodes[second].id)))
    if not pairs:
        return ()
    links = topology.links
    return tuple(index for index, link in enumerate(links) if frozenset((link.source, link.target)) in pairs)


def _get_name_index(
    topology: Topology, kind: ElementKind, normalise: Callable[[str], str]
) -> dict[str, tuple[int, ...]]:
    """Return the indices of the elements by each normalised name of `kind`. It is built on first use."""
    cache = topology.name_index_cache
    if (kind, normalise) not in cache:
        name_index: dict[str, tuple[int, ...]] = {}
        for names_by_element in _iter_name_lists(topology, kind):
            indices_by_name: dict[str, list[int]] = {}
            for index, names in enumerate(names_by_element):
                for name in {normalise(name) for name in names if name}:
                    indices_by_name.setdefault(name, []).append(index)
            for name, indices in indices_by_name.items():
                name_index.setdefault(name, tuple(indices))
        cache[kind, normalise] = name_index
    return cache[kind, normalise]


def _iter_name_lists(topology: Topology, kind: ElementKind) -> Iterator[Sequence[Sequence[str | None]]]:
    """Yield the names of each node or link, once for each sort of name, in order of precedence."""
    nodes = topology.nodes
    links = topology.links
    if kind == "node":
        yield [[node.id] for node in nodes]
        yield [[node.label] for node in nodes]
        yield [[name] for name in topology.node_names]
    elif kind == "link":
        yield [[link.id] for link in links]
        yield [[topology.get_link_name(link.id)] for link in links]
    elif kind == "srlg":
        yield [link.srlg for link in links]
    else:  # a tag, or an attribute with its value, as in "country=CH"
        yield [
            [*node.tags, *(f"{name}={node.get_attribute(name)}" for name in node.attributes)]
            for node in nodes
        ]


def _explain_unknown_name(topology: Topology, text: str, kinds: Sequence[ElementKind]) -> InputError:
    names_by_kind = {
        "node": [*topology.node_index, *topology.node_names],
        "link": [*topology.link_index, *map(topology.get_link_name, topology.link_index)],
        "srlg": [name for link in topology.links for name in link.srlg],
        "tag": [tag for node in topology.nodes for tag in node.tags],
    }
    *other_nouns, last_noun = (_NOUNS[kind] for kind in kinds)
    nouns = f"{', '.join(other_nouns)} or {last_noun}" if other_nouns else last_noun
    remedy = 'name a link by its id or as "A - B"' if list(kinds) == ["link"] else "check its spelling"
    suggestion = format_suggestion(text, [name for kind in kinds for name in names_by_kind[kind]], remedy)
    return InputError(f'the topology has no {nouns} "{text}"{suggestion}')
