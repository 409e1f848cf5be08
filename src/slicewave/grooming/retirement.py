"""Removing retired links and modes from a network, with their lightpaths, and freeing their transceivers."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.flows import Flows
from slicewave.grooming.model.feasibility import flag_feasible_modes
from slicewave.grooming.model.network import build_optical_network
from slicewave.grooming.plan import Lightpath, PartialBackup, Plan, Risk
from slicewave.grooming.rules import Rules
from slicewave.grooming.transition import Transition
from slicewave.network.element_names import find_listed_elements
from slicewave.network.topology import Topology

Spares = Mapping[tuple[str, str], int]  # (node id, part name) -> the number of idle transceivers there


class Inventory(NamedTuple):
    """The fields of a `Problem` that a retirement changes.

    Attributes:
        topology: The nodes and links.
        rules: The rules, with the catalogue of modes.
        existing: The lightpaths and routes in service.
        spares: The transceivers that no lightpath uses.
    """

    topology: Topology
    rules: Rules
    existing: Plan
    spares: Spares


def retire_equipment(inventory: Inventory, transition: Transition) -> Inventory:
    """Return what remains of `inventory` after the retirements.

    A lightpath in a retired mode changes to the fastest feasible mode of its part that fits its slots. If
    there is none, or if it crosses a retired link, it is removed. Its two transceivers then become spares at
    its end nodes, unless every mode of their part is retired. A route over it becomes the empty chain.

    Args:
        inventory: The network before the retirements.
        transition: The result of `Transition.resolve_names`.
    """
    links = tuple(link for link in inventory.topology.links if link.id not in transition.retire_link)
    modes = tuple(mode for mode in inventory.rules.modes if mode.name not in transition.retire_mode)
    topology = replace(inventory.topology, links=links)
    rules = inventory.rules.model_copy(update={"modes": modes}) if transition.retire_mode else inventory.rules
    network = build_optical_network(topology, rules)
    link_impairments = np.zeros((len(links), network.impairments.shape[1]), np.int64)
    link_impairments[network.link] = network.impairments
    earlier_modes = {mode.name: mode for mode in inventory.rules.modes}

    def find_successor(lightpath: Lightpath) -> Lightpath | None:
        if not topology.link_index.keys() >= set(lightpath.links):
            return None
        if lightpath.mode is None or lightpath.mode not in transition.retire_mode:
            return lightpath
        retired_mode = earlier_modes[lightpath.mode]
        impairments = link_impairments[[topology.link_index[link_id] for link_id in lightpath.links]]
        candidates = [
            mode
            for mode, is_feasible in zip(modes, flag_feasible_modes(network, impairments.sum(0)), strict=True)
            if is_feasible and mode.part_name == retired_mode.part_name and mode.slots <= retired_mode.slots
        ]
        if not candidates:
            return None
        return lightpath._replace(mode=max(candidates, key=lambda mode: mode.gbps).name)

    successors = list(map(find_successor, inventory.existing.lightpaths))
    spares = Counter(inventory.spares)
    for lightpath, successor in zip(inventory.existing.lightpaths, successors, strict=True):
        if successor is None and lightpath.mode is not None:
            part_name = earlier_modes[lightpath.mode].part_name
            spares.update([(lightpath.path[0], part_name), (lightpath.path[-1], part_name)])
    part_names = {mode.part_name for mode in modes}
    usable_spares = {
        (node_id, part): count for (node_id, part), count in spares.items() if part in part_names
    }
    return Inventory(
        topology, rules, _replace_lightpaths(inventory.existing, successors, topology), usable_spares
    )


def update_avoided_names(flows: Flows, earlier: Topology, topology: Topology) -> Flows:
    """Return `flows` with names in `avoid` that exist in `topology`, which is `earlier` less some links."""
    if flows.service_rules is None:
        return flows

    @cache
    def update_name(name: str) -> tuple[str, ...]:
        with suppress(InputError):
            find_listed_elements(topology, name)
            return (name,)
        with suppress(InputError):  # if both topologies lack the name, `build_demands` reports its row
            elements_by_name = find_listed_elements(earlier, name)
            if name not in elements_by_name:
                return tuple(new_name for item in elements_by_name for new_name in update_name(item))
            link_ids = [earlier.links[index].id for index in elements_by_name[name].indices]
            return tuple(f"link:{link_id}" for link_id in link_ids if link_id in topology.link_index)
        return (name,)

    service_rules = tuple(
        rules._replace(avoid=tuple(new_name for name in rules.avoid for new_name in update_name(name)))
        for rules in flows.service_rules
    )
    return replace(flows, service_rules=service_rules)


def _replace_lightpaths(plan: Plan, successors: list[Lightpath | None], topology: Topology) -> Plan:
    """Return `plan` with `successors` as its lightpaths, less those that are None, on `topology`."""
    retained = {index: lightpath for index, lightpath in enumerate(successors) if lightpath is not None}
    new_indices = {index: new_index for new_index, index in enumerate(retained)}
    group_names = {name for link in topology.links for name in link.srlg}

    def convert_chain(chain: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(new_indices[index] for index in chain) if retained.keys() >= set(chain) else ()

    def is_remaining(risk: Risk) -> bool:
        return risk.kind == "node" or risk.name in (
            topology.link_index if risk.kind == "link" else group_names
        )

    return Plan(
        lightpaths=tuple(retained.values()),
        chains={flow_id: convert_chain(chain) for flow_id, chain in plan.chains.items()},
        backups={flow_id: convert_chain(chain) for flow_id, chain in plan.backups.items()},
        partial_backups={
            flow_id: PartialBackup(convert_chain(chain), tuple(filter(is_remaining, shared_risks)))
            for flow_id, (chain, shared_risks) in plan.partial_backups.items()
        },
        lightpath_ids=plan.get_ids(retained),
        next_id=max(plan.next_id, max(plan.lightpath_ids, default=-1) + 1),
    )
