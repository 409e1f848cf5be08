"""Signal quality as a rule: which physical layer applies, and how messages describe a shortfall."""

import math
from collections.abc import Sequence

from slicewave.core.errors import InputError
from slicewave.grooming.rules import Rules
from slicewave.network.physical_layer import PhysicalLayer
from slicewave.network.topology import Topology

_REMEDY = "load the network with the option equipment, as in slicewave.grooming_problem(..., equipment=FILE)"


def get_physical_layer(topology: Topology, rules: Rules) -> PhysicalLayer | None:
    """Return the figures that decide which lightpaths are feasible, or None without `rules.equipment`.

    Args:
        topology: The network, with the figures that were computed for it.
        rules: The modes, and the margin that replaces the library's.

    Raises:
        InputError: `topology` lacks the figures of a link or a mode, or a link has changed since.
    """
    if rules.equipment is None:
        return None
    layer = topology.physical_layer
    if layer is None or not rules.modes:
        raise InputError(f'the topology has no signal quality figures for "{rules.equipment}"; {_REMEDY}')
    for mode in rules.modes:
        if mode.name not in layer.modes:
            raise InputError(f'the topology has no signal quality figures for mode "{mode.name}"; {_REMEDY}')
    for link in topology.links:
        figures = layer.links.get(link.id)
        is_current = (
            figures is not None
            and {figures.source, figures.target} == {link.source, link.target}
            and figures.length_km == link.length_km
            and figures.noise.keys() >= layer.modes.keys()
        )
        if not is_current:
            link_name = topology.get_link_name(link.id)
            raise InputError(f"the topology has no signal quality figures for link {link_name}; {_REMEDY}")
    if rules.margin_db is None:
        return layer
    return layer.model_copy(update={"margin_db": rules.margin_db})


def describe_shortfall(
    topology: Topology, layer: PhysicalLayer, link_ids: Sequence[str], mode_names: Sequence[str]
) -> str:
    """Return why a lightpath is infeasible in the mode that comes closest, with its noisiest link.

    Args:
        topology: The network, for the names of links.
        layer: The result of `get_physical_layer`.
        link_ids: The links of the lightpath.
        mode_names: The modes to consider, none of which is feasible on `link_ids`.

    Returns:
        A clause such as 'link A - B lacks 1.32 dB of GSNR in mode "100G"'.
    """
    margins_db = {name: layer.estimate_quality(link_ids, name).margin_db for name in layer.modes}
    mode_name = max(mode_names, key=margins_db.__getitem__)
    noise_by_link = {link_id: layer.links[link_id].noise[mode_name] for link_id in link_ids}
    for link_id, noise in noise_by_link.items():
        if noise is None:
            link_name = topology.get_link_name(link_id)
            return f'link {link_name} delivers a power outside the receiver\'s range in mode "{mode_name}"'
    noisiest_link = max(link_ids, key=lambda link_id: noise_by_link[link_id] or 0)
    subject = f"link {topology.get_link_name(noisiest_link)}"
    if len(link_ids) > 1:
        subject = f"a lightpath over {len(link_ids)} links, of which {subject} is the noisiest,"
    penalties = layer.compute_penalties(
        [layer.links[link_id] for link_id in link_ids], layer.modes[mode_name]
    )
    for impairment, penalty_db in penalties.items():
        if penalty_db == math.inf:
            return f'{subject} exceeds the {impairment} limit of mode "{mode_name}"'
    shortfall = f'{subject} lacks {_format_deficit(margins_db[mode_name])} of GSNR in mode "{mode_name}"'
    best_name = max(margins_db, key=margins_db.__getitem__)
    if margins_db[mode_name] < margins_db[best_name] < 0:  # so splitting the flow would not help either
        shortfall += f', and {_format_deficit(margins_db[best_name])} even in mode "{best_name}"'
    return shortfall


def _format_deficit(margin_db: float) -> str:
    return f"{max(-margin_db, 0.01):.2f} dB"
