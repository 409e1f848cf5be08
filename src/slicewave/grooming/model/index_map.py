"""Conversion between `Lightpath` values, which use ids, and the fibre and mode indices that kernels use."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.model.network import OpticalNetwork
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.rules import Rules
from slicewave.jit import IntArray
from slicewave.network.topology import Topology


class IndexMap:
    """The node ids, link ids and mode names of the fibres and modes of one network."""

    def __init__(self, topology: Topology, rules: Rules, network: OpticalNetwork) -> None:
        self._one_way = rules.one_way
        self._slot_count = network.slot_count
        self._tail_ids = [topology.nodes[node].id for node in network.tail.tolist()]
        self._head_ids = [topology.nodes[node].id for node in network.head.tolist()]
        self._link_ids = [topology.links[link].id for link in network.link.tolist()]
        self._mode_names: Sequence[str | None] = [mode.name for mode in rules.modes] or [None]

    @cached_property
    def _fibre_by_hop(self) -> dict[tuple[str, str, str], int]:
        hops = zip(self._link_ids, self._tail_ids, self._head_ids, strict=True)
        return {hop: fibre for fibre, hop in enumerate(hops)}

    def build_lightpath(self, fibres: Sequence[int], slot: int, mode: int) -> Lightpath:
        """Return the lightpath over `fibres` from `slot` in `mode`, in its canonical direction."""
        path = (self._tail_ids[fibres[0]], *[self._head_ids[fibre] for fibre in fibres])
        links = tuple([self._link_ids[fibre] for fibre in fibres])
        return Lightpath(slot, path, links, self._mode_names[mode]).canonicalise(self._one_way)

    def resolve_lightpath(self, lightpath: Lightpath) -> tuple[IntArray, int]:
        """Return the fibre indices and the mode index of `lightpath`.

        Raises:
            VerificationError: If its path has a loop, or the network lacks its links, wavelength or mode.
        """
        slot, path, links, mode = lightpath
        fibres = [self._fibre_by_hop.get(hop) for hop in zip(links, path, path[1:], strict=False)]
        if not 1 < len(path) == len(set(path)) == len(links) + 1:
            violation = "is not a loop-free path"
        elif None in fibres:
            violation = "follows a link that does not exist"
        elif slot not in range(self._slot_count):
            violation = "is on a wavelength that does not exist"
        elif mode not in self._mode_names:
            violation = "has a mode that is not in the catalogue"
        else:
            return np.array(fibres, np.int64), self._mode_names.index(mode)
        raise VerificationError(f"the lightpath {lightpath} {violation}")
