"""Conversion of the named SRLGs of a topology to the `Risks` arrays."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, chain

import numpy as np

from slicewave.jit import IntArray
from slicewave.network.topology import Topology
from slicewave.placement.model.arrays import Risks


def group_links_by_srlg(topology: Topology) -> dict[str, list[int]]:
    """Return the link indices of each SRLG of `topology` that has more than one link."""
    links_by_srlg: defaultdict[str, list[int]] = defaultdict(list)
    for index, link in enumerate(topology.links):
        for name in dict.fromkeys(link.srlg):
            links_by_srlg[name].append(index)
    return {name: links for name, links in links_by_srlg.items() if len(links) > 1}


def find_shared_srlgs(topology: Topology, first: Iterable[int], second: Iterable[int]) -> list[str]:
    """Return the sorted names of the SRLGs that contain a link index of `first` and one of `second`."""
    first_srlgs = {name for link in first for name in topology.links[link].srlg}
    return sorted(first_srlgs.intersection(name for link in second for name in topology.links[link].srlg))


def build_risks(srlgs: Collection[list[int]], link_count: int) -> Risks:
    """Return the risks of a substrate with `link_count` links. `srlgs` has the link indices of each SRLG."""
    if not srlgs:
        return Risks(*np.zeros((4, 0), np.int64))
    grouped_links = set(chain.from_iterable(srlgs))
    links_by_risk = [*srlgs, *([link] for link in range(link_count) if link not in grouped_links)]
    risks_by_link: list[list[int]] = [[] for _ in range(link_count)]
    for risk, links in enumerate(links_by_risk):
        for link in links:
            risks_by_link[link].append(risk)
    return Risks(*_flatten_rows(risks_by_link), *_flatten_rows(links_by_risk))


def _flatten_rows(rows: Sequence[list[int]]) -> tuple[IntArray, IntArray]:
    """Return `rows` in compressed sparse row form: the offset of each row, and all entries."""
    offsets = np.fromiter(accumulate(map(len, rows), initial=0), np.int64)
    return offsets, np.fromiter(chain.from_iterable(rows), np.int64)
