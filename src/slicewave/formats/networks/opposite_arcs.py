"""Merging the two directions of a link, in a file that lists them as separate arcs."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.formats.networks.fields import Notes
from slicewave.network.topology import Link

_AMBIGUITY_REMEDY = (
    "give --reverse-links merge if A-B and B-A are the two directions of one link, or "
    "--reverse-links parallel if they are two links"
)


class ListedLink(NamedTuple):
    """A link as the file lists it, which may be one direction of a link of the topology."""

    link: Link  # its id is None if the file gives it none
    record_index: int
    is_in_service: bool
    is_arc: bool  # whether the file declares it to be directed


def are_opposite_arcs(entries: Sequence[ListedLink], is_inventory: bool, notes: Notes) -> bool:
    """Return whether A-B and B-A are the directions of one link, in a file that does not say.

    They are if every link has its reverse.

    Args:
        entries: All links of the file.
        is_inventory: Whether the file is a table or plain JSON, where a person or an inventory chose the
            ids. In graph formats, ids are only edge indices.
        notes: Receives the node pairs that are left with parallel links.

    Raises:
        InputError: Both interpretations are plausible. A cable that is read as two could be its own backup.
    """
    in_service = [entry.link for entry in entries if entry.is_in_service]
    all_links = [entry.link for entry in entries]
    for links in (all_links, in_service):
        arcs = Counter((link.source, link.target) for link in links)
        if not links or any(arcs[target, source] != count for (source, target), count in arcs.items()):
            continue
        if is_inventory and len({link.id for link in links} - {None}) == len(links):
            raise InputError(f"every link has a reverse under another id; {_AMBIGUITY_REMEDY}")
        return True
    # `arcs` holds the links in service.
    two_way_count = sum(source < target and (target, source) in arcs for source, target in arcs)
    one_way_count = len(arcs) - 2 * two_way_count
    if is_inventory and two_way_count > max(one_way_count, 1):
        pair_count = two_way_count + one_way_count
        raise InputError(
            f"{two_way_count:,} of {pair_count:,} node pairs are listed both ways; {_AMBIGUITY_REMEDY}"
        )
    if two_way_count:
        notes.add(
            f"kept A-B and B-A as parallel links for {format_count(two_way_count, 'node pair')}, since other "
            "links are listed in one direction only (--reverse-links merge joins them)"
        )
    return False


def merge_opposite_arcs(entries: Sequence[ListedLink], notes: Notes) -> list[ListedLink]:
    """Return `entries` with each arc A-B merged with an arc B-A. The link is in service if both are."""
    unpaired = {index: entry for index, entry in enumerate(entries) if entry.is_arc}
    pairs = []
    for get_key in _PAIRING_KEYS:
        pairs += _pop_pairs(unpaired, get_key)
    result = dict(enumerate(entries))
    for forward, backward in pairs:
        link = merge_links([entries[forward].link, entries[backward].link])
        is_in_service = entries[forward].is_in_service and entries[backward].is_in_service
        result[forward] = entries[forward]._replace(link=link, is_in_service=is_in_service)
        del result[backward]
    used_pairs = [
        (entries[forward].link, entries[backward].link)
        for forward, backward in sorted(pairs)
        if result[forward].is_in_service
    ]
    _note_merged_links(used_pairs, notes)
    partial_count = sum(
        entries[forward].is_in_service != entries[backward].is_in_service for forward, backward in pairs
    )
    if partial_count:
        notes.add(f"left out {format_count(partial_count, 'link')} with only one direction in service")
    one_way_count = sum(entry.is_in_service for entry in unpaired.values())
    if one_way_count:
        notes.add(f"{format_count(one_way_count, 'link')} listed in one direction only can be used in both")
    return list(result.values())


def _note_merged_links(pairs: Sequence[tuple[Link, Link]], notes: Notes) -> None:
    if pairs:
        notes.add(f"joined the two directions of {format_count(len(pairs), 'link')}")
    unequal = [forward for forward, backward in pairs if _get_values(forward) != _get_values(backward)]
    if unequal:
        notes.add(
            f"the directions of {format_count(len(unequal), 'link')} differ, as on {unequal[0].source} - "
            f"{unequal[0].target}; kept the smaller bandwidth and the larger length and latency"
        )


def _get_values(link: Link) -> tuple[Any, ...]:
    """Return the fields after the id and the ends."""
    return link[3:]


# Among parallel arcs, the two of one cable are recognised by these keys, strongest evidence first.
_PAIRING_KEYS: tuple[Callable[[ListedLink], Hashable], ...] = (
    lambda entry: entry.link.id or (entry.is_in_service, _get_values(entry.link)),
    lambda entry: (entry.is_in_service, _get_values(entry.link)),
    lambda entry: (entry.is_in_service, frozenset(entry.link.srlg)),
    lambda entry: entry.is_in_service,
    lambda entry: None,
)


def _pop_pairs(
    unpaired: dict[int, ListedLink], get_key: Callable[[ListedLink], Hashable]
) -> list[tuple[int, int]]:
    """Remove the opposite arcs with equal keys from `unpaired`, and return their indices."""
    unpaired_indices: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    pairs = []
    for index, entry in list(unpaired.items()):
        link = entry.link
        key = get_key(entry)
        opposite_indices = unpaired_indices.get((link.target, link.source, key))
        if opposite_indices:
            opposite_index = opposite_indices.popleft()
            pairs.append((opposite_index, index))
            del unpaired[opposite_index]
            del unpaired[index]
        else:
            unpaired_indices[link.source, link.target, key].append(index)
    return pairs


def merge_links(links: Sequence[Link]) -> Link:
    """Return the first of `links` with the most conservative value of each field among all of them."""

    def list_values(field: str) -> list[Any]:
        values = (getattr(link, field) for link in links)
        return [value for value in values if value is not None]

    return links[0]._replace(
        bandwidth=min(list_values("bandwidth"), default=None),
        length_km=max(list_values("length_km"), default=None),
        latency_ms=max(list_values("latency_ms"), default=None),
        price=max(list_values("price"), default=None),
        loss_db=max(list_values("loss_db"), default=None),
        loss_db_per_km=max(list_values("loss_db_per_km"), default=None),
        # No library has a type of this name, so mixed fibre is an error where signal quality is checked.
        fibre_type=" + ".join(dict.fromkeys(list_values("fibre_type"))) or None,
        wavelengths=min(list_values("wavelengths"), default=None),
        reserved=tuple(sorted({slot for link in links for slot in link.reserved})),
        srlg=tuple(dict.fromkeys(srlg for link in links for srlg in link.srlg)),
    )
