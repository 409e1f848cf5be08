"""The verifier's check that a defragmented plan leaves the stated slots free."""

from collections import Counter
from itertools import pairwise

from slicewave.core.errors import VerificationError
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.metrics import Measures


def check_freed_spectrum(problem: Problem, plan: Plan, measures: Measures, freed: FreedSpectrum) -> None:
    """Check that the slots of `freed` exist, and that a valid plan does not use them.

    Args:
        problem: The network and the rules.
        plan: The plan.
        measures: Its metrics.
        freed: The slots, and the path on which they are to be free.

    Raises:
        VerificationError: A slot is missing, reserved or in use, or an end has no add/drop bank for it.
    """
    freed_slots = range(freed.first_slot, freed.first_slot + freed.slots)
    tail_by_link = _check_path(problem, freed)
    for link in problem.topology.links:
        if link.id in tail_by_link:
            slot_count = problem.topology.wavelengths if link.wavelengths is None else link.wavelengths
            is_in_range = 0 <= freed_slots.start < freed_slots.stop <= (slot_count or 0)
            if not is_in_range or any(slot in freed_slots for slot in link.reserved):
                raise VerificationError(f'link "{link.id}" lacks or reserves a slot of the freed spectrum')

    freed_ends = (freed.path[0], freed.path[-1]) if freed.path else ()
    add_drop_counts: Counter[tuple[str, int]] = Counter()  # by node id and slot
    for lightpath_id, lightpath, metrics in zip(
        plan.lightpath_ids, plan.lightpaths, measures.lightpaths, strict=True
    ):
        slots = range(lightpath.wavelength, lightpath.wavelength + metrics.slots)
        for slot in filter(freed_slots.__contains__, slots):
            for link_id, tail_id in zip(lightpath.links, lightpath.path, strict=False):
                if link_id in tail_by_link and tail_by_link[link_id] in (None, tail_id):
                    raise VerificationError(
                        f'lightpath {lightpath_id} uses slot {slot} on link "{link_id}", which is to be free'
                    )
            ends = (lightpath.path[0], lightpath.path[-1])
            add_drop_counts.update((node_id, slot) for node_id in ends if node_id in freed_ends)

    for (node_id, slot), count in add_drop_counts.items():
        if count == problem.topology.nodes[problem.topology.node_index[node_id]].add_drop_banks:
            raise VerificationError(f'"{node_id}" has no add/drop bank left for the freed slot {slot}')


def _check_path(problem: Problem, freed: FreedSpectrum) -> dict[str, str | None]:
    """Return, by link id, the node that the freed fibre leaves, or None if both fibres are to be free."""
    topology = problem.topology
    if not (freed.path or freed.links):
        return dict.fromkeys(topology.link_index)
    ends_by_link = {link.id: {link.source, link.target} for link in topology.links}
    hops = [set(hop) for hop in pairwise(freed.path)]
    if not hops or hops != [ends_by_link.get(link_id) for link_id in freed.links]:
        raise VerificationError("the links of the freed spectrum do not join the nodes of its path")
    if not problem.rules.one_way:
        return dict.fromkeys(freed.links)
    return dict(zip(freed.links, freed.path, strict=False))
