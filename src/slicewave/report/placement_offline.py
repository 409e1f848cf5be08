"""The bounds on revenue in the report on a run, and the advice on capacity of an offline run."""

from slicewave.report.tables import Table, truncate_table
from slicewave.simulation.offline_result import OfflineRun
from slicewave.simulation.placement_result import PlacementRun


def list_bound_facts(run: PlacementRun) -> list[tuple[str, str]]:
    """Return the revenue with its bounds, and offline what the upgrades achieve; nothing without a bound."""
    if run.bound is None:
        return []
    if isinstance(run, OfflineRun):
        facts = [("offline", f"revenue {run.revenue:,.2f}"), *run.list_bound_rows(), *run.describe_advice()]
    else:
        scope = "the bounds hold for any solver, even one that knows the future and migrates slices"
        facts = [("revenue", f"{run.revenue:,.2f}; {scope}"), *run.list_bound_rows()]
    return [(label.capitalize().replace("_", " "), text) for label, text in facts]


def build_upgrade_tables(run: OfflineRun) -> list[Table]:
    """Return the table of the capacities that bind, if there are any."""
    if not run.upgrades:
        return []
    rows = [
        (
            f"{upgrade.element.capitalize()} {run.topology.get_element_name(upgrade.element, upgrade.id)}",
            upgrade.resource,
            *(f"{amount:,.12g}" for amount in (upgrade.capacity, upgrade.increase, upgrade.required)),
        )
        for upgrade in run.upgrades
    ]
    header = ("Node or link", "Resource", "Capacity", "Increase", "Required")
    note = "These upgrades are meant to be made together. Smaller ones may suffice."
    table = Table("Capacity for the rejected slices", header, rows, note, text_columns=2, folded_after=10)
    return [truncate_table(table, "upgrades.csv has them all.")]
