"""The result of `place --offline`: a placement run with a bound on its revenue, and advice on capacity."""

from collections import defaultdict
from dataclasses import dataclass, field

from slicewave.core.text_format import format_count, format_names
from slicewave.network.events import Record
from slicewave.network.topology import Topology
from slicewave.simulation.placement_result import PlacementRun
from slicewave.state.offline.capacities import Upgrade, apply_upgrades

_MAX_UPGRADE_ROWS = 5  # for each resource
_MAX_IDS_IN_ROW = 5


@dataclass(frozen=True, kw_only=True)
class OfflineRun(PlacementRun):
    """The result of `place` with `offline=True`. It has the attributes of any run too.

    Attributes:
        bound: An upper bound on the revenue of any subset of the slices that fits at the same time.
        upgrades: The capacities that bind, with values that admit the rejected slices too.
        unplaceable: The ids of the rejected slices that found no placement with any capacity.
        upgrades_confirmed: Whether a run on `upgraded_topology` with the same seed is known to accept every
            slice that is not `unplaceable`.
    """

    bound: float
    upgrades: tuple[Upgrade, ...] = field(repr=False)
    unplaceable: tuple[str | int, ...] = field(repr=False)
    upgrades_confirmed: bool = field(repr=False)

    @property
    def upgraded_topology(self) -> Topology:
        """The network with `upgrades`."""
        return apply_upgrades(self.topology, self.upgrades)

    def describe_advice(self) -> list[tuple[str, str]]:
        """Return rows that say which of the rejected slices `upgrades` admit."""
        rows = []
        admitted_count = self.requests - self.accepted - len(self.unplaceable)
        if admitted_count:
            slices = format_count(admitted_count, "rejected slice")
            if self.upgrades_confirmed:
                rows.append(("upgrades", f"these admit {slices}, as a trial run confirmed"))
            else:
                rows.append(("upgrades", f"none were found that admit all {slices}; these admit some"))
        if self.unplaceable:
            ids = format_names([str(slice_id) for slice_id in self.unplaceable], _MAX_IDS_IN_ROW)
            rows.insert(0, ("not placed with any capacity", ids))
        return rows

    def rows(self) -> list[tuple[str, str]]:
        """Return the metrics as rows, with the bound and the largest upgrades."""
        rows = [*super().rows(), *self.describe_advice()]
        upgrades_by_resource = defaultdict(list)
        for upgrade in self.upgrades:
            upgrades_by_resource[upgrade.element, upgrade.resource].append(upgrade)
        for (element, resource), upgrades in upgrades_by_resource.items():
            for upgrade in upgrades[:_MAX_UPGRADE_ROWS]:
                name = self.topology.get_element_name(element, upgrade.id)
                change = f"from {upgrade.capacity:,.12g} to {upgrade.required:,.12g}"
                rows.append((f"  {element} {name}", f"+{upgrade.increase:,.12g} {resource}, {change}"))
            if others := upgrades[_MAX_UPGRADE_ROWS:]:
                total = sum(upgrade.increase for upgrade in others)
                rows.append(
                    (f"  {format_count(len(others), f'more {element}')}", f"+{total:,.12g} {resource}")
                )
        return rows

    def summary(self) -> Record:
        """Return the metrics, the configuration, the bound and the advice, as in summary.json."""
        return super().summary() | {
            "offline": True,
            "upgrades": [upgrade._asdict() | {"increase": upgrade.increase} for upgrade in self.upgrades],
            "unplaceable": list(self.unplaceable),
            "upgrades_confirmed": self.upgrades_confirmed,
        }
