"""The aliases of modes, existing lightpaths and requests, and which inputs accept a `--column` field.

The other inputs define their aliases beside their readers: links and nodes in `networks.attribute_aliases`,
flows in `traffic.flow_table`, and the times of a trace in `tables.timestamps`. Every field must either
constrain a job or be reported as unused, which tests/formats/test_field_effects.py checks.
"""

from slicewave.formats.networks.attribute_aliases import (
    BANDWIDTH_ALIASES,
    LINK_ALIASES,
    NODE_ALIASES,
    RESOURCE_ALIASES,
    is_capacity_name,
)
from slicewave.formats.parsing.aliases import SOURCE_ALIASES, TARGET_ALIASES, AliasTable
from slicewave.formats.tables.timestamps import TIME_ALIASES, bracket_time_unit
from slicewave.formats.traffic.flow_table import FLOW_ALIASES

MODE_ALIASES = AliasTable(
    name="name mode mode_name id",
    gbps="gbps rate line_rate bit_rate capacity",
    reach_km="reach_km reach max_reach",
    slots="slots",
    width_ghz="width_ghz width",
    cost="cost price unit_cost",
    gnpy_type="gnpy_type trx_type",
    gnpy_mode="gnpy_mode trx_mode",
    part="part",
    orderable="orderable",
    unread="vendor part_number sku modulation",
)
LIGHTPATH_ALIASES = AliasTable(
    lightpath="lightpath",  # the stable id, if it is an integer
    path="path route",
    wavelength="wavelength slot first_slot",
    mode="mode",
    links="links",
    source="source from",  # this and the next four are only checked for consistency
    target="target to",
    slots="slots",
    gbps="gbps rate",
    centre_thz="centre_thz center_thz",
    peak_period="peak_period",  # this and the next occur in a table that a plan saved
    backups="backups",
    unread="circuit customer owner length length_km flows peak_gbps utilisation "
    "change peak_gbps_under_a_cut width_ghz itu_n itu_m sites gsnr_db margin_db",
)
IGP_METRIC_ALIASES = AliasTable(
    router=f"router {SOURCE_ALIASES}",
    neighbour=f"neighbour neighbor {TARGET_ALIASES}",
    metric="metric igp_metric isis_metric ospf_cost igp_cost cost weight",
    # The other columns of router-adjacencies.csv.
    unread="router_label neighbour_label lightpaths added lightpath_ids gbps peak_gbps "
    "utilisation longest_km",
)
_DESCRIPTIVE_KEYS = "label description note notes comment"
REQUEST_ALIASES = AliasTable(
    id="id request_id slice_id v_net_id",
    name="name",
    arrival="arrival arrival_time",
    lifetime="lifetime duration holding_time",
    nodes="nodes functions vnfs",
    links="links edges",
    share_nodes="share_nodes",
    **{name: name for name in ("chains", "apart", "together", "value", "replaces", "priority", "preempt")},
    graph="graph",
    unread=f"{_DESCRIPTIVE_KEYS} directed multigraph",
    **{"class": "class service_class"},
)
FUNCTION_ALIASES = AliasTable(
    id="id",
    name="name",
    hosts="hosts host allowed_hosts",
    processing_ms="processing processing_delay processing_time",
    unread=f"{_DESCRIPTIVE_KEYS} type pos",
    **RESOURCE_ALIASES,
)
VIRTUAL_LINK_ALIASES = AliasTable(
    source=SOURCE_ALIASES,
    target=TARGET_ALIASES,
    bandwidth=BANDWIDTH_ALIASES,
    reverse_bandwidth="reverse_bandwidth reverse_bw",
    max_latency_ms="max_latency max_delay latency delay",
    protected="protected",
    unread=f"{_DESCRIPTIVE_KEYS} id key name",
)

TRAFFIC_ALIASES = AliasTable(  # all columns of flow tables and traces
    **{
        field: " ".join(names)
        for field, names in (FLOW_ALIASES.aliases_by_field | TIME_ALIASES.aliases_by_field).items()
    },
    demand="demand traffic bandwidth bps kbps mbps gbps tbps",
)
_OTHER_ALIAS_TABLES = (
    MODE_ALIASES,
    LIGHTPATH_ALIASES,
    IGP_METRIC_ALIASES,
    REQUEST_ALIASES,
    FUNCTION_ALIASES,
    VIRTUAL_LINK_ALIASES,
)


def is_topology_field(field: str) -> bool:
    """Return whether a link or a node has `field`."""
    return LINK_ALIASES.has_field(field) or NODE_ALIASES.has_field(field) or is_capacity_name(field)


def is_traffic_field(field: str) -> bool:
    """Return whether a table of flows or a trace has `field`."""
    return field.lower().startswith("period:") or TRAFFIC_ALIASES.has_field(bracket_time_unit(field))


def is_function_field(field: str) -> bool:
    """Return whether a function of a request has `field`."""
    return FUNCTION_ALIASES.has_field(field) or is_capacity_name(field)


def is_request_field(field: str) -> bool:
    """Return whether a request, or one of its functions or links, has `field`."""
    return (
        REQUEST_ALIASES.has_field(field) or VIRTUAL_LINK_ALIASES.has_field(field) or is_function_field(field)
    )


def is_known_field(field: str) -> bool:
    """Return whether any input has `field`."""
    if is_topology_field(field) or is_traffic_field(field):
        return True
    return any(aliases.has_field(field) for aliases in _OTHER_ALIAS_TABLES)


def list_field_names() -> list[str]:
    """Return the canonical name of every field."""
    alias_tables = (LINK_ALIASES, NODE_ALIASES, TRAFFIC_ALIASES, *_OTHER_ALIAS_TABLES)
    return [field for aliases in alias_tables for field in aliases.aliases_by_field if is_known_field(field)]
