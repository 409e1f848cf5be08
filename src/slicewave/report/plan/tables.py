"""The tables of a plan. They use the same node and link names as its maps."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from slicewave.formats.results.equipment_tables import (
    LinkSpectrumRow,
    build_bill_of_materials,
    build_bill_totals,
    build_link_spectrum,
)
from slicewave.grooming.plan import Plan
from slicewave.grooming.result import Grooming
from slicewave.grooming.route_names import describe_risk, get_route_source, list_site_names
from slicewave.jit import FloatArray
from slicewave.report.plan.charts import compute_peak_utilisation, describe_peak_load
from slicewave.report.tables import MAX_TABLE_ROWS, Table, truncate_table

_VISIBLE_ROWS = 10
_ROUTES_NOTE = "routes.csv has them all."


class PlanTables:
    """Builds the tables of one plan. A chain is a route, as indices into the plan's lightpaths.

    Attributes:
        link_utilisation: The spectrum utilisation of each link's busier fibre.
    """

    def __init__(self, result: Grooming) -> None:
        topology = result.topology
        self._result = result
        self._item_noun = "Part" if any(mode.part for mode in result.rules.modes) else "Mode"
        self._links_by_lightpath = [
            [topology.link_index[id] for id in lightpath.links] for lightpath in result.lightpaths
        ]
        self._site_names_by_lightpath = [
            [topology.get_node_name(id) for id in lightpath.path] for lightpath in result.lightpaths
        ]
        self._fibres = sorted(build_link_spectrum(result), key=_compute_fibre_utilisation, reverse=True)
        self.link_utilisation: FloatArray = np.zeros(len(topology.links))
        for fibre in reversed(self._fibres):  # the busier fibre of each link comes last
            self.link_utilisation[topology.link_index[fibre.link]] = _compute_fibre_utilisation(fibre)

    def build_transceiver_table(self) -> Table:
        """Return the number and cost of the transceivers of each part, with the totals."""
        result = self._result
        modes = sorted(result.rules.modes, key=lambda mode: mode.gbps)  # a part is shown by its fastest mode
        specifications = {mode.part_name: (mode.gbps, mode.reach_km) for mode in modes}
        totals = list(build_bill_totals(result))
        rows = []
        for total in totals:
            gbps, reach_km = specifications.get(total.item, (None, None))
            numbers = (
                gbps,
                reach_km,
                total.kept or None,
                total.to_buy,
                total.cost,
                total.only_backups or None,
            )
            rows.append([total.item, *map(_format_number, numbers)])
        sentences = []
        if any(total.kept and total.only_backups for total in totals):
            sentences.append("“Only for backups” includes existing transceivers.")
        if result.is_loaded and result.unprotected_cost is not None:
            sentences.append(
                "The last two rows come from a second plan that was not saved, and are not verified."
            )
        header = (self._item_noun, "Gbps", "Reach (km)", "Existing", "To buy", "Cost", "Only for backups")
        return Table("Transceivers", header, rows, " ".join(sentences)).drop_empty_columns()

    def build_site_equipment_table(self) -> Table:
        """Return the bill of materials, with one row for each site."""
        rows = []
        for site, group in groupby(build_bill_of_materials(self._result), lambda item: item.site):
            items = list(group)
            order = [f"{item.to_buy:,}\xa0×\xa0{item.part}" for item in items if item.part and item.to_buy]
            existing_count = sum(item.kept for item in items)
            purchase_count = sum(item.to_buy for item in items)
            cost = None if items[0].cost is None else math.fsum(item.cost or 0 for item in items)
            numbers = map(_format_number, (existing_count or None, purchase_count, cost))
            rows.append([self._result.topology.get_node_name(site), ", ".join(order), *numbers])
        header = ("Site", f"{self._item_noun}s to buy", "Existing", "To buy", "Cost")
        table = Table(
            "Equipment by site", header, rows, text_columns=2, folded_after=15, prints_all_rows=True
        )
        return truncate_table(table.drop_empty_columns())

    def build_fibre_table(self) -> Table:
        """Return the spectrum usage of each fibre, in descending order of utilisation."""
        topology = self._result.topology
        rows = []
        for fibre in self._fibres:
            if self._result.rules.one_way:
                name = f"{topology.get_node_name(fibre.source)} → {topology.get_node_name(fibre.target)}"
            else:
                name = topology.get_link_name(fibre.link)
            counts = map(_format_number, (fibre.lightpaths, fibre.used, fibre.free, fibre.widest_free))
            rows.append((name, fibre.link, f"{_compute_fibre_utilisation(fibre):.0%}", *counts))
        used_column = f"{self._result.rules.slot_noun.capitalize()}s used"
        header = ("Link", "Id", "Utilisation", "Lightpaths", used_column, "Free", "Largest free block")
        routes = [([topology.link_index[fibre.link]], ()) for fibre in self._fibres]
        table = Table("Fibres", header, rows, text_columns=2, folded_after=_VISIBLE_ROWS, routes=routes)
        return truncate_table(table)

    def build_reason_table(self, title: str, reasons: Mapping[str, str]) -> Table:
        """Return a table of the flows in `reasons`, which says by id why each is blocked or unprotected."""
        rows = [
            (id, *self._get_endpoint_names(flow_index), reasons[id], self._format_peak_gbps(flow_index))
            for flow_index, id in enumerate(self._result.flows.ids)
            if id in reasons
        ]
        header = ("Flow", "From", "To", "Reason", "Gbps")
        table = Table(title, header, rows, text_columns=4, folded_after=_VISIBLE_ROWS)
        return truncate_table(table, _ROUTES_NOTE)

    def build_partial_backup_table(self) -> Table:
        """Return the table of flows whose backup shares a risk with the working route."""
        result = self._result
        rows = []
        routes = []
        for flow_index, id in enumerate(result.flows.ids):
            if backup := result.plan.partial_backups.get(id):
                risks = ", ".join(describe_risk(result.topology, risk) for risk in backup.shared_risks)
                endpoints = self._get_endpoint_names(flow_index)
                rows.append((id, *endpoints, risks, self._format_peak_gbps(flow_index)))
                routes.append((self._list_links(result.plan.chains[id]), self._list_links(backup.chain)))
        table = Table(
            "Flows with a partial backup",
            ("Flow", "From", "To", "Shared risks", "Gbps"),
            rows,
            note="The failure of a shared risk interrupts both routes. The backup covers all others.",
            text_columns=4,
            folded_after=_VISIBLE_ROWS,
            routes=routes,
        )
        return truncate_table(table, _ROUTES_NOTE)

    def build_lightpath_table(self, only_new: bool = False) -> Table:
        """Return the table of all lightpaths or, with `only_new`, of those that the existing plan lacks."""
        result = self._result
        peak_utilisation = compute_peak_utilisation(result)
        flow_counts = _count_chains_by_lightpath(result.plan.chains)
        backup_counts = _count_chains_by_lightpath(result.plan.backup_chains)
        separator = " → " if result.rules.one_way else " - "
        rows = []
        routes = []
        for index, lightpath in enumerate(result.lightpaths):
            metrics = result.measures.lightpaths[index]
            if only_new and not metrics.is_new:
                continue
            slots = str(lightpath.wavelength)
            if metrics.slots > 1:
                slots += f"–{lightpath.wavelength + metrics.slots - 1}"
            rows.append(
                [
                    str(result.plan.lightpath_ids[index]),
                    separator.join(self._site_names_by_lightpath[index]),
                    lightpath.mode or "",
                    slots,
                    f"{result.channels[index].centre_thz:.9g}" if result.channels else "",
                    _format_rounded(metrics.length_km),
                    f"{flow_counts[index]:,}",
                    f"{backup_counts[index]:,}" if backup_counts else "",
                    f"{peak_utilisation[index]:.0%}",
                ]
            )
            routes.append((self._links_by_lightpath[index], ()))
        slot_column = "Slots" if result.rules.modes else "Wavelength"
        table = Table(
            "Lightpaths to add" if only_new else "Lightpaths",
            ("Id", "Path", "Mode", slot_column, "THz", "km", "Flows", "Backups", "Peak load"),
            rows,
            note=describe_peak_load(result),
            text_columns=3,
            folded_after=_VISIBLE_ROWS,
            routes=routes,
            prints_all_rows=only_new,
        )
        return truncate_table(table.drop_empty_columns(), "lightpaths.csv has them all.")

    def build_rerouted_flow_table(self) -> Table:
        """Return the old and the new route of each flow whose route differs from the existing plan's."""
        result = self._result
        earlier_plan = (result.problem.before_retirement or result.problem).existing
        rows = []
        routes = []
        for flow_index, id in enumerate(result.flows.ids):
            if result.changes.get(id) != "rerouted":
                continue
            new_chain = result.plan.chains[id]
            route_cells = [
                f"{self._format_route(flow_index, plan)} ({_format_lightpath_ids(plan, plan.chains[id])})"
                for plan in (earlier_plan, result.plan)
            ]
            rows.append((id, *route_cells, self._format_peak_gbps(flow_index)))
            routes.append((self._list_links(new_chain), ()))
        table = Table(
            "Rerouted flows",
            ("Flow", "Old route", "New route", "Gbps"),
            rows,
            note="Each route ends with the ids of its lightpaths.",
            text_columns=3,
            folded_after=_VISIBLE_ROWS,
            routes=routes,
        )
        return truncate_table(table, _ROUTES_NOTE)

    def build_flow_table(self) -> Table:
        """Return the working route, backup, demand and latency of each flow."""
        result = self._result
        plan = result.plan
        rows = []
        routes = []
        for flow_index, id in enumerate(result.flows.ids[:MAX_TABLE_ROWS]):
            rows.append(self._build_flow_row(flow_index, id))
            working_links = self._list_links(plan.chains.get(id, ()))
            routes.append((working_links, self._list_links(plan.backup_chains.get(id, ()))))
        sentences = []
        if result.flows.gbps.shape[1] > 1:
            sentences.append("Gbps are in a flow's busiest period.")
        if any(len(chain) > 1 for chain in (*plan.chains.values(), *plan.backup_chains.values())):
            sentences.append("A flow changes lightpath at each site in brackets.")
        table = Table(
            "Flows",
            (
                "Flow",
                "Working route",
                "Backup",
                "Change",
                "Lightpath ids",
                "Gbps",
                "Latency (µs)",
                "On backup",
            ),
            rows,
            note=" ".join(sentences),
            text_columns=5,
            folded_after=_VISIBLE_ROWS,
            routes=routes,
        )
        return truncate_table(table.drop_empty_columns(), _ROUTES_NOTE, total_rows=len(result.flows))

    def _build_flow_row(self, flow_index: int, id: str) -> list[str]:
        result = self._result
        plan = result.plan
        chain = plan.chains.get(id, ())
        source, target = self._get_endpoint_names(flow_index)
        backup_text = self._format_route(flow_index, plan, is_backup=True)
        if id in plan.partial_backups:
            backup_text += " (partial)"
        elif id in plan.unprotected:
            backup_text = "none"
        backup_metrics = result.measures.backups.get(id)
        return [
            id,
            self._format_route(flow_index, plan) or f"{source} to {target}: blocked",
            backup_text,
            result.changes.get(id, "") if result.problem.existing.chains else "",
            _format_lightpath_ids(plan, chain),
            self._format_peak_gbps(flow_index),
            _format_rounded(result.measures.latency_us.get(id)),
            _format_rounded(backup_metrics.latency_us if backup_metrics else None),
        ]

    def _get_endpoint_names(self, flow_index: int) -> tuple[str, str]:
        demands = self._result.problem.demands
        names = self._result.topology.node_names
        return names[demands.source[flow_index]], names[demands.target[flow_index]]

    def _format_peak_gbps(self, flow_index: int) -> str:
        return f"{self._result.flows.gbps[flow_index].max():,.6g}"

    def _list_links(self, chain: Sequence[int]) -> list[int]:
        return [link for index in chain for link in self._links_by_lightpath[index]]

    def _format_route(self, flow_index: int, plan: Plan, is_backup: bool = False) -> str:
        """Return the sites of a flow's route or backup in `plan`, with its router hops in brackets."""
        problem = self._result.problem
        chain = (plan.backup_chains if is_backup else plan.chains).get(problem.flows.ids[flow_index], ())
        route = tuple(plan.lightpaths[index] for index in chain)
        return " → ".join(
            list_site_names(problem.topology, route, get_route_source(problem, flow_index, is_backup))
        )


def _format_lightpath_ids(plan: Plan, chain: Sequence[int]) -> str:
    return ", ".join(map(str, plan.get_ids(chain)))


def _count_chains_by_lightpath(chains: Mapping[str, Sequence[int]]) -> Counter[int]:
    return Counter(index for chain in chains.values() for index in chain)


def _compute_fibre_utilisation(fibre: LinkSpectrumRow) -> float:
    return fibre.used / max(fibre.used + fibre.free, 1)


def _format_number(value: float | None) -> str:
    return "" if value is None else f"{value:,.10g}"


def _format_rounded(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"
