"""The tables that an engineer signs: compliance with the service rules, and signal quality."""

from slicewave.grooming.result import Grooming
from slicewave.report.tables import Table, truncate_table

_VISIBLE_ROWS = 10


def build_compliance_table(result: Grooming) -> Table:
    """Return what was ordered for each service and whether it is met, the services with unmet rules first."""
    topology = result.topology
    plan = result.plan
    first_flow_ids: dict[str, str] = {}
    for flow in result.flows:
        first_flow_ids.setdefault(flow.service_id, flow.id)
    rows = []
    routes = []
    for row in result.compliance:
        requested = row.requested.replace(" | ", ", ")
        detail = row.detail.replace(" > ", " → ")
        rows.append((row.service, f"{row.source} to {row.target}", row.rule, requested, row.met, detail))
        flow_id = first_flow_ids.get(row.service) or next(iter(result.splits.get(row.service, ())), "")
        working_links, backup_links = (
            [
                topology.link_index[id]
                for index in chains.get(flow_id, ())
                for id in plan.lightpaths[index].links
            ]
            for chains in (plan.chains, plan.backup_chains)
        )
        routes.append((working_links, backup_links))
    header = ("Service", "Endpoints", "Rule", "Requested", "Met", "Detail")
    table = Table(
        "Compliance", header, rows, text_columns=len(header), folded_after=_VISIBLE_ROWS, routes=routes
    )
    return truncate_table(table, "compliance.csv has them all.")


def build_signal_quality_table(result: Grooming) -> Table:
    """Return the GSNR and the margin of each lightpath, the lowest margin first."""
    topology = result.topology
    qualities = result.signal_quality
    separator = " → " if result.rules.one_way else " - "
    rows = []
    routes = []
    for index in sorted(range(len(qualities)), key=lambda index: qualities[index].margin_db):
        lightpath = result.lightpaths[index]
        rows.append(
            (
                str(result.plan.lightpath_ids[index]),
                separator.join(map(topology.get_node_name, lightpath.path)),
                lightpath.mode or "",
                f"{result.measures.lightpaths[index].length_km or 0:,.0f}",
                f"{qualities[index].gsnr_db:.2f}",
                f"{qualities[index].margin_db:.2f}",
            )
        )
        routes.append(([topology.link_index[link_id] for link_id in lightpath.links], ()))
    table = Table(
        "Signal quality",
        ("Id", "Path", "Mode", "km", "GSNR (dB)", "Margin (dB)"),
        rows,
        note="GSNR is in 0.1 nm, for the worst channel in the worse direction at full load. The margin "
        "is what remains above the mode's threshold, its penalties and the system margin.",
        text_columns=3,
        folded_after=_VISIBLE_ROWS,
        routes=routes,
    )
    return truncate_table(table, "lightpaths.csv has them all.")
