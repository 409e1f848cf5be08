"""A grooming problem: all the inputs that determine whether a plan is valid."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from slicewave.core.errors import InputError
from slicewave.grooming.flows import Flow, Flows
from slicewave.grooming.freed_spectrum import FreedSpectrum
from slicewave.grooming.model.demands import Demands, build_demands
from slicewave.grooming.model.network import OpticalNetwork, build_optical_network, get_slot_counts
from slicewave.grooming.plan import Plan
from slicewave.grooming.retirement import Inventory, Spares, retire_equipment, update_avoided_names
from slicewave.grooming.rules import Rules, Shaping
from slicewave.grooming.transition import Transition
from slicewave.jit import BoolArray
from slicewave.network.topology import Topology

Splits = Mapping[str, Mapping[str, int]]  # flow id -> the id of each part -> its weight in the flow


@dataclass(frozen=True, eq=False)
class Problem:
    """A network with its traffic, rules, existing plan and failures. Iterating over it yields each `Flow`.

    Attributes:
        topology: The nodes and fibre links.
        flows: The traffic to route, after preprocessing.
        rules: The constraints on a plan.
        existing: The plan in service. Its lightpaths must be retained; its routes are retained if possible.
            A route or a backup that a retirement has removed is an empty chain.
        failed_links: The ids of the links that are down.
        failed_nodes: The ids of the nodes that are down.
        shaping: The preprocessing that produced `flows`.
        splits: By the id of each flow that was split, the weight of each of its parts, by part id.
        transition: The retirements and the limit on reroutes. Retired equipment is removed on construction,
            so `topology`, `rules`, `existing` and `spares` describe what remains.
        spares: By node id and part name, the number of idle transceivers. New lightpaths use them first.
        before_retirement: Those four fields as they were given, or None if nothing is retired.
        previous: The problem that `existing` solved, if it is known. A work order starts from its traffic.
        freed_spectrum: Slots that a plan must leave free. With it, existing lightpaths may be retuned.
        network: `topology` and `rules` as arrays, for compiled code.
        demands: `flows` as arrays, for compiled code.

    Raises:
        InputError: A mode does not fit the grid, the topology lacks a value that the rules need, or a flow
            names an unknown node.
    """

    topology: Topology
    flows: Flows
    rules: Rules = field(default_factory=Rules)
    existing: Plan = field(default_factory=Plan)
    failed_links: frozenset[str] = frozenset()
    failed_nodes: frozenset[str] = frozenset()
    shaping: Shaping = field(default_factory=Shaping)
    splits: Splits = field(default_factory=dict)
    transition: Transition = field(default_factory=Transition)
    spares: Spares = field(default_factory=dict)
    before_retirement: Inventory | None = field(default=None, repr=False)
    previous: "Problem | None" = field(default=None, repr=False)
    freed_spectrum: FreedSpectrum | None = None
    network: OpticalNetwork = field(init=False, repr=False)
    demands: Demands = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_channel_widths()
        if self.rules.margin_db is not None and self.rules.equipment is None:
            raise InputError("--margin-db applies to signal quality; give --equipment too, or leave it out")
        if self.transition.retires_equipment and self.before_retirement is None:
            self._apply_retirements()
        has_protected_flows = self.flows.protected is not None and bool(self.flows.protected.any())
        has_dual_homing = any(rules.is_dual_homed for rules in self.flows.service_rules or ())
        network = build_optical_network(self.topology, self.rules, has_protected_flows, has_dual_homing)
        object.__setattr__(self, "network", network)
        object.__setattr__(self, "demands", build_demands(self.topology, self.flows))

    def _apply_retirements(self) -> None:
        inventory = Inventory(self.topology, self.rules, self.existing, self.spares)
        transition = self.transition.resolve_names(self.topology, self.rules)
        remainder = retire_equipment(inventory, transition)
        fields = remainder._asdict() | {
            "flows": update_avoided_names(self.flows, inventory.topology, remainder.topology),
            "transition": transition,
            "before_retirement": inventory,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def _check_channel_widths(self) -> None:
        grid = self.rules.grid
        for mode in self.rules.modes:
            mode.require_explicit_width(grid)
        if grid is None:
            return
        grid.check_slot_count(max(get_slot_counts(self.topology), default=0))
        for mode in self.rules.modes:
            grid.check_width(mode.slots, f'mode "{mode.name}"')
        if not self.rules.modes:
            grid.check_width(1, "a wavelength")

    @classmethod
    def without_flows(cls, topology: Topology, periods: int, rules: Rules | None = None) -> Self:
        """Build a problem with an empty traffic table, for flows that arrive later.

        Args:
            topology: The nodes and fibre links.
            periods: The number of periods in each flow's demand.
            rules: The constraints on a plan; by default, `Rules()`.

        Raises:
            InputError: `periods` is less than 1, or the topology does not fit the rules.
        """
        if periods < 1:
            raise InputError(f"periods must be at least 1, got {periods}")
        return cls(topology, Flows((), (), (), np.zeros((0, periods))), rules or Rules())

    @property
    def periods(self) -> int:
        """The number of periods in each flow's demand."""
        return self.flows.gbps.shape[1]

    @property
    def in_service(self) -> BoolArray:
        """For each flow, whether the existing plan has a route for it."""
        return np.array([flow_id in self.existing.chains for flow_id in self.flows.ids], np.bool_)

    @property
    def capacity_by_mode(self) -> dict[str | None, int]:
        """The usable capacity in millionths of a Gbps, by the `mode` of a lightpath."""
        mode_names: list[str | None] = [mode.name for mode in self.rules.modes] or [None]
        return dict(zip(mode_names, self.network.mode_table.modes["capacity"].tolist(), strict=True))

    def restore_retired(self) -> Self:
        """Return this problem with its retired links, modes, lightpaths and routes, and no transition."""
        if self.before_retirement is None:
            return self
        fields = self.before_retirement._asdict()
        return replace(self, **fields, transition=Transition(), before_retirement=None)

    def rename_existing_flows(self, new_ids: Mapping[str, str]) -> Self:
        """Return this problem with other ids for flows of the existing plan.

        Args:
            new_ids: The new id of each flow that is renamed, by its id in the existing plan.
        """
        inventory = self.before_retirement
        if inventory is not None:
            inventory = inventory._replace(existing=inventory.existing.rename_flows(new_ids))
        return replace(self, existing=self.existing.rename_flows(new_ids), before_retirement=inventory)

    def __len__(self) -> int:
        return len(self.flows)

    def __getitem__(self, index: int) -> Flow:
        flows = self.flows
        max_latency_us = math.inf if flows.max_latency_us is None else float(flows.max_latency_us[index])
        return Flow(
            flows.ids[index],
            flows.sources[index],
            flows.targets[index],
            flows.gbps[index].tolist(),
            None if max_latency_us == math.inf else max_latency_us,
            flows.is_protected(index),
            flows.get_service_rules(index),
        )

    def __iter__(self) -> Iterator[Flow]:
        return iter(self.flows)
