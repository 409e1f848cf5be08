"""Which fields of a topology each job uses, and the notes that report the fields that it does not.

A field that is added to `Node` or `Link` is reported as unused until a job lists it here.
"""

from dataclasses import replace
from typing import NamedTuple

from slicewave.core.text_format import format_names
from slicewave.network.topology import Link, Node, Topology

# These identify or draw an element, and are not constraints.
DESCRIPTIVE_FIELDS = frozenset({"id", "label", "position", "source", "target"})

_NOTE_MARKER = " that this job "


class FieldUsage(NamedTuple):
    """The fields that constrain a job."""

    node_fields: frozenset[str] = frozenset()
    link_fields: frozenset[str] = frozenset()  # with `wavelengths` and `wavelength_gbps` of the topology

    def union(self, other: "FieldUsage") -> "FieldUsage":
        """Return the usage of a job that does the work of both."""
        return FieldUsage(self.node_fields | other.node_fields, self.link_fields | other.link_fields)


PLACEMENT_FIELDS = FieldUsage(
    node_fields=frozenset({"resources", "tags", "attributes", "price", "active_cost"}),
    link_fields=frozenset({"bandwidth", "length_km", "latency_ms", "srlg", "price"}),
)
ROUTING_FIELDS = FieldUsage(
    node_fields=frozenset({"transceivers", "router", "roadm", "add_drop_banks"}),
    link_fields=frozenset({"length_km", "latency_ms", "wavelengths", "wavelength_gbps", "reserved"}),
)
GROOMING_FIELDS = ROUTING_FIELDS.union(FieldUsage(link_fields=frozenset({"srlg"})))
# Slices on lightpaths, whose capacity is the spectrum. In two stages, the first uses `bandwidth` too.
TWO_STAGE_FIELDS = GROOMING_FIELDS.union(PLACEMENT_FIELDS)
MULTILAYER_FIELDS = TWO_STAGE_FIELDS._replace(link_fields=TWO_STAGE_FIELDS.link_fields - {"bandwidth"})
AVOID_FIELDS = FieldUsage(frozenset({"tags", "attributes"}), frozenset({"srlg"}))  # if a flow has `avoid`


def report_unused_fields(topology: Topology, usage: FieldUsage, has_modes: bool = False) -> Topology:
    """Return `topology` with notes that name the fields that it has and that `usage` does not list.

    Args:
        topology: Notes of this kind from an earlier job are replaced.
        usage: The fields that the job uses.
        has_modes: Whether the job has transceiver modes, whose rates replace `wavelength_gbps`.
    """
    attributes = _list_attributes(topology)
    node_fields = _list_node_fields(topology, usage)
    conditional_fields = attributes if "attributes" in usage.node_fields else []
    if not conditional_fields:
        node_fields += attributes
    used_link_fields = usage.link_fields - {"wavelength_gbps"} if has_modes else usage.link_fields
    link_fields = [name for name in _list_link_fields(topology) if name not in used_link_fields]
    notes = [note for note in topology.notes if _NOTE_MARKER not in note]
    for subject, predicate, names in (
        ("node fields", "does not use", node_fields),
        ("node attributes", "uses only where a request names them", conditional_fields),
        ("link fields", "does not use", link_fields),
    ):
        if names:
            notes.append(f"{subject}{_NOTE_MARKER}{predicate}: {format_names(names, len(names))}")
    return topology if tuple(notes) == topology.notes else replace(topology, notes=tuple(notes))


def _list_node_fields(topology: Topology, usage: FieldUsage) -> list[str]:
    """Return the node fields that are set but not in `usage`, except attributes, with resources by name."""
    names: dict[str, None] = {}
    for field in Node._fields:
        if field in DESCRIPTIVE_FIELDS or field in usage.node_fields or field == "attributes":
            continue
        for node in topology.nodes:
            if field == "resources":
                names.update(dict.fromkeys(node.resources))
            elif field in ("router", "roadm"):
                if not getattr(node, field):
                    names[field] = None
            elif _is_set(_list_explicit_tags(node) if field == "tags" else getattr(node, field)):
                names[field] = None
    return list(names)


def _list_explicit_tags(node: Node) -> tuple[str, ...]:
    """Return the tags that do not repeat the text of an attribute, which is reported under its own name."""
    return tuple(tag for tag in node.tags if tag not in node.attributes.values())


def _list_attributes(topology: Topology) -> list[str]:
    """Return the names of the node attributes, without those that identify GNPy's and T-API's elements."""
    names = (name for node in topology.nodes for name, value in node.attributes.items() if value != "ROADM")
    return [
        name for name in dict.fromkeys(names) if name not in ("gnpy_roadm", "gnpy_transceiver", "tapi_uuid")
    ]


def _list_link_fields(topology: Topology) -> list[str]:
    names = [
        field
        for field in Link._fields
        if field not in DESCRIPTIVE_FIELDS and any(_is_set(getattr(link, field)) for link in topology.links)
    ]
    names += [field for field in ("wavelengths", "wavelength_gbps") if getattr(topology, field) is not None]
    return list(dict.fromkeys(names))


def _is_set(value: object) -> bool:
    return value is not None and value != ()
