"""From a plan and the spectrum to free, to the plan with its retuned lightpaths."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_, itemgetter, or_
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.grooming.evaluated_plan import EvaluatedPlan
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.model.index_map import IndexMap
from slicewave.grooming.model.network import UNLIMITED
from slicewave.grooming.plan import Plan
from slicewave.grooming.retuning.candidate_paths import FibrePath
from slicewave.grooming.retuning.layout import Layout, Occupant
from slicewave.grooming.retuning.search import minimise_retunes

_WORK_PER_EFFORT = 4_000_000  # lightpaths examined; a few seconds


class RetunedPlan(NamedTuple):
    """The outcome of `retune_plan`."""

    plan: Plan
    freed_spectrum: FreedSpectrum
    retune_bound: int  # no solution has fewer retunes


def retune_plan(
    result: EvaluatedPlan, paths: Sequence[FibrePath] | None, width: int, effort: float
) -> RetunedPlan:
    """Free adjacent slots by moving the fewest lightpaths to other slots of their own paths.

    Args:
        result: The plan in service.
        paths: The paths on one of which the slots are to be free, in order of preference. With None, they
            are to be free on every link.
        width: The number of slots.
        effort: Scales the search's budget.

    Raises:
        InputError: No retunes can free the slots, or the search found none within its budget.
    """
    builder = _LayoutBuilder(result)
    lightpaths = builder.build_lightpaths()
    if paths is None:
        all_fibres = tuple(range(len(result.problem.network.head)))
        targets = [builder.build_occupant(all_fibres, width, has_ends=False)]
    else:
        targets = [builder.build_occupant(path, width) for path in paths]
    layout = Layout([*lightpaths, *targets], builder.bank_counts)

    bottlenecks = [builder.find_bottleneck(layout, target) for target in targets]
    target_indices = [
        index for index, (spare_count, _) in enumerate(bottlenecks, len(lightpaths)) if spare_count >= width
    ]
    if not target_indices:
        spare_count, resource_name = max(bottlenecks)
        shortage = "no unused slot; add capacity there, or free a path that does not need it"
        if spare_count:
            shortage = (
                f"only {format_count(spare_count, 'unused slot')}; ask for fewer slots, or add capacity"
            )
        raise InputError(
            f"no retunes can free {format_count(width, 'slot')}, because {resource_name} has {shortage}"
        )

    window, first_slots, lower_bound = minimise_retunes(layout, target_indices, effort * _WORK_PER_EFFORT)
    if window is None:
        if lower_bound == math.inf:
            raise InputError(
                f"no retunes can free {format_count(width, 'slot')} there, with each lightpath on its path "
                "and retuned once; ask for fewer slots"
            )
        raise InputError(
            f"the search found no retunes that free {format_count(width, 'slot')} within its budget, "
            "although some may exist; raise --effort, or ask for fewer slots"
        )

    retuned_lightpaths = tuple(
        lightpath._replace(wavelength=first_slots.get(index, lightpath.wavelength))
        for index, lightpath in enumerate(result.lightpaths)
    )
    freed_spectrum = FreedSpectrum(window.first_slot, width)
    if paths is not None:
        path = builder.index_map.build_lightpath(paths[window.target - len(lightpaths)], 0, 0)
        freed_spectrum = freed_spectrum._replace(path=path.path, links=path.links)
    return RetunedPlan(replace(result.plan, lightpaths=retuned_lightpaths), freed_spectrum, int(lower_bound))


class _LayoutBuilder:
    def __init__(self, result: EvaluatedPlan) -> None:
        network = result.problem.network
        self._result = result
        self._network = network
        self._usable_masks = [int.from_bytes(words.tobytes(), "little") for words in network.usable]
        self.index_map = IndexMap(result.topology, result.rules, network)
        limited_nodes = np.flatnonzero(network.add_drop_banks < UNLIMITED).tolist()
        self.bank_counts = {node: int(network.add_drop_banks[node]) for node in limited_nodes}

    def build_lightpaths(self) -> list[Occupant]:
        result = self._result
        occupants = []
        for lightpath, measures in zip(result.lightpaths, result.measures.lightpaths, strict=True):
            fibres, _ = self.index_map.resolve_lightpath(lightpath)
            occupant = self.build_occupant(tuple(fibres.tolist()), measures.slots)
            initial_mask = occupant.get_mask(lightpath.wavelength)
            occupants.append(occupant._replace(initial_mask=initial_mask, gbps=measures.needed_gbps))
        return occupants

    def build_occupant(self, fibres: FibrePath, width: int, has_ends: bool = True) -> Occupant:
        network = self._network
        ends = (int(network.tail[fibres[0]]), int(network.head[fibres[-1]])) if has_ends else ()
        if not self._result.rules.one_way:
            fibres = tuple({*fibres, *network.opposite[list(fibres)].tolist()})
        usable_mask = reduce(and_, (self._usable_masks[fibre] for fibre in fibres))
        return Occupant(fibres, tuple(node for node in ends if node in self.bank_counts), width, usable_mask)

    def find_bottleneck(self, layout: Layout, target: Occupant) -> tuple[int, str]:
        """Return the number of unused slots of the fullest link or add/drop of `target`, and its name."""
        spare_count, fibre = min(
            ((self._usable_masks[fibre] & ~layout.masks_by_fibre[fibre]).bit_count(), fibre)
            for fibre in target.fibres
        )
        topology = self._result.topology
        link_name = topology.get_link_name(topology.links[self._network.link[fibre]].id)
        bottlenecks = [(spare_count, f"link {link_name}")]
        for node in target.limited_ends:
            fibres = np.flatnonzero((self._network.tail == node) | (self._network.head == node))
            slot_count = reduce(or_, (self._usable_masks[fibre] for fibre in fibres)).bit_count()
            occupants = (layout.occupants[index] for index in layout.occupants_by_end[node])
            used_count = sum(occupant.initial_mask.bit_count() for occupant in occupants)
            spare_count = self.bank_counts[node] * slot_count - used_count
            bottlenecks.append((spare_count, f"the add/drop of site {topology.node_names[node]}"))
        return min(bottlenecks, key=itemgetter(0))
