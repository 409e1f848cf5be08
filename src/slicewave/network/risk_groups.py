"""The names of shared risk link groups (SRLGs).

"North duct" and "north  duct" are one duct. As two groups, they would let a backup share it unnoticed.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from slicewave.core.text_format import format_names
from slicewave.network.topology import Link, Topology

# Spaces between digits separate numbers: "row 1 23" is not "row 12 3".
_INSIGNIFICANT_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def normalize_srlg_name(name: str) -> str:
    """Return the key that all variants of `name` share, whatever their case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", name).casefold()
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return _INSIGNIFICANT_SPACE.sub("", " ".join(visible.split()))


def find_srlg_variants(links: Iterable[Link]) -> list[list[str]]:
    """Return the sorted variants of the name of each SRLG that has more than one."""
    variants: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted({name for link in links for name in link.srlg}):
        variants[normalize_srlg_name(name)].append(name)
    return [names for names in variants.values() if len(names) > 1]


def merge_srlg_variants(links: Sequence[Link]) -> tuple[list[Link], list[str]]:
    """Return `links` with one name for each SRLG, and a note if any had several variants.

    The first variant in sort order is kept, so the result does not depend on the order of the links.
    """
    groups = find_srlg_variants(links)
    if not groups:
        return list(links), []
    canonical_names = {name: names[0] for names in groups for name in names}
    merged = [
        link._replace(srlg=tuple(dict.fromkeys(canonical_names.get(name, name) for name in link.srlg)))
        for link in links
    ]
    return merged, [
        f"SRLG names that differ only in case or spacing are one group: {format_names(canonical_names)}"
    ]


def describe_unmerged_variants(links: Iterable[Link]) -> list[str]:
    """Return a note if saved `links` have several variants of one SRLG name, which stay separate groups."""
    names = [name for names in find_srlg_variants(links) for name in names]
    if not names:
        return []
    return [
        f"the SRLGs {format_names(names)} differ only in case or spacing, and were saved as separate groups; "
        "to protect against them as one, start again from the original file"
    ]


def keep_saved_srlg_names(topology: Topology, saved_links: Sequence[Link]) -> Topology:
    """Return `topology` with the SRLG names of `saved_links`, on which stored backups depend.

    A link whose SRLGs differ from the saved ones in more than case or spacing is unchanged.
    """
    notes = describe_unmerged_variants(saved_links)
    if not notes:
        return topology
    saved_names = {link.id: tuple(link.srlg) for link in saved_links}
    links = []
    for link in topology.links:
        names = saved_names.get(link.id, ())
        is_same = set(map(normalize_srlg_name, names)) == set(map(normalize_srlg_name, link.srlg))
        links.append(link._replace(srlg=names) if is_same else link)
    other_notes = (note for note in topology.notes if not note.startswith("SRLG names"))
    return replace(topology, links=tuple(links), notes=(*other_notes, *notes))
