"""The attribute names that are accepted for each field of a node, a link or a graph.

Each field has its aliases as one string, separated by spaces. The pseudo-field `unread` lists attributes that
are ignored without a note, and `group` lists those that become tags. docs/files.md lists the same names.
"""

import re
from functools import lru_cache

from slicewave.formats.parsing.aliases import (
    SOURCE_ALIASES,
    TARGET_ALIASES,
    AliasTable,
    fold_name,
    split_words,
)

BANDWIDTH_ALIASES = "bandwidth bw capacity cap speed rate link_capacity mbps gbps"

LINK_ALIASES = AliasTable(
    id="id link link_id edge_id",
    source=SOURCE_ALIASES,
    target=TARGET_ALIASES,
    bandwidth=f"{BANDWIDTH_ALIASES} link_bandwidth LinkSpeedRaw LinkFwdCap",
    length_km=(
        "length dist distance len km fibre_length fiber_length link_length cable_length computed_length"
    ),
    latency_ms="latency delay link_latency link_delay propagation_delay prop_delay one_way_delay ltc",
    wavelengths="wavelengths channels slots",
    reserved="reserved reserved_slots reserved_wavelengths reserved_channels",
    srlg="srlg srlgs srlg_id srlg_ids srg risk_group risk_groups shared_risk_group shared_risk_groups",
    wavelength_gbps="wavelength_gbps",
    price="price",
    loss_db="loss_db loss link_loss total_loss span_loss fibre_loss fiber_loss",
    loss_db_per_km="loss_db_per_km loss_per_km loss_coef loss_coefficient attenuation attenuation_db_per_km",
    fibre_type="fibre_type fiber_type",
    status="status link_status",
    unread=(
        "key label name LinkLabel LinkType LinkNote LinkSpeed LinkSpeedUnits max_bw graphics LabelGraphics"
    ),
)
RESOURCE_ALIASES = {
    "cpu": "cpu cpus vcpu vcpus cpu_cores cpu_capacity",
    **{name: name for name in ("gpu", "ram", "memory", "rom", "storage", "disk", "fpga")},
}
NODE_ALIASES = AliasTable(
    id="id node node_id site_id",
    label="label name node_name site_name",
    tags="tags tag labels",
    group="tier role type kind class level layer group zone region domain site city country",
    longitude="longitude lon lng long",
    latitude="latitude lat",
    pos="pos position",
    x="x",
    y="y",
    transceivers="transceivers transponders",
    router="router has_router",
    roadm="roadm has_roadm",
    add_drop_banks="add_drop_banks",
    resources="resources",
    attributes="attributes",
    price="price",
    active_cost="active_cost",
    internal="internal",
    hyperedge="hyperedge",
    unread=(
        "geocode_id geocode_country geocode_append graphics LabelGraphics index key "
        "z altitude elevation size width height color colour shape r g b degree weight value "
        "zip postcode asn year note notes comment comments remark remarks description address url total"
    ),
    **RESOURCE_ALIASES,
)
GRAPH_ALIASES = AliasTable(
    name="name",
    label="label",
    wavelengths="wavelengths",
    wavelength_gbps="wavelength_gbps",
    directed="directed",
    multigraph="multigraph",
)
SITE_FLAGS = ("router", "roadm")  # true unless a node says otherwise
NUMERIC_FIELDS = {"bandwidth", "length_km", "latency_ms", "wavelengths", "wavelength_gbps"}
NUMERIC_FIELDS |= {"longitude", "latitude", "x", "y", "transceivers", *RESOURCE_ALIASES}
NUMERIC_FIELDS |= {"add_drop_banks", "loss_db", "loss_db_per_km"}

_CAPACITY_NAME = re.compile(r"(cores|gpus|mem|memory|ram|vram|storage|disk|ssd|fpgas)([kmgt]i?b)?|.*capacity")
# Words that suggest that an unknown attribute holds a field, unless its name also has an unrelated word.
_FIELD_KEYWORDS = {
    LINK_ALIASES: {
        "latency_ms": "latency delay rtt ping ms us",
        "length_km": "length distance km kilometers kilometres miles",
        "bandwidth": "bandwidth bw capacity cap speed bitrate throughput kbps mbps gbps tbps",
        "wavelengths": "wavelengths channels lambdas slots",
        "fibres": "count quantity qty fibres fibers pairs",
    },
    NODE_ALIASES: {"transceivers": "transceiver transceivers transponder transponders"},
}
_UNRELATED_WORDS = {"per", "cost", "price", "id", "type", "model", "date", "db", "loss"}


def is_capacity_name(key: str) -> bool:
    """Return whether `key`, which is not an alias, names a node resource, as "ssd_gb" does."""
    return bool(_CAPACITY_NAME.fullmatch(fold_name(key)))


@lru_cache(2**15)
def find_similar_field(key: str, aliases: AliasTable) -> str | None:
    """Return the field of `aliases` that the unknown `key` may mean, as "RTT" may the latency, or None."""
    key_words = set(split_words(key))
    if key_words & _UNRELATED_WORDS:
        return None
    for field, keywords in _FIELD_KEYWORDS.get(aliases, {}).items():
        if key_words.intersection(keywords.split()):
            return field
    return None


def is_inline_resource_name(key: str) -> bool:
    """Return whether a saved node has the resource `key` as a top-level key, and not under "resources".

    Saved topologies are read by this rule, so it is part of the file format.
    """
    if key in RESOURCE_ALIASES:
        return True
    is_reserved = NODE_ALIASES.match_header(key).field or key.lower().startswith(("max_", "_"))
    return not is_reserved and key == key.strip()
