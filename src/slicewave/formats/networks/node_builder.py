"""Building the nodes of a topology from their records, and resolving the names that links use for them."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.formats.networks.attribute_aliases import (
    NODE_ALIASES,
    RESOURCE_ALIASES,
    SITE_FLAGS,
    is_capacity_name,
    is_inline_resource_name,
)
from slicewave.formats.networks.fields import Record, is_true, parse_name, parse_names, parse_quantity
from slicewave.formats.networks.record_parser import RecordParser
from slicewave.formats.parsing.aliases import get_unit_column_subject
from slicewave.formats.parsing.documents import explain_ambiguous_column
from slicewave.formats.parsing.flags import parse_flag
from slicewave.formats.parsing.units import is_number, parse_number
from slicewave.network.topology import Node

# Each entry is a tag, a flag of the Topology Zoo, and the value of that flag which gives the tag.
_TOPOLOGY_ZOO_TAGS = (("junction", "hyperedge", True), ("external", "internal", False))
_MAX_COORDINATE = 1e18  # larger values could overflow in the layout


class NodeBuilder:
    """Builds the nodes of one topology.

    Args:
        parser: The state that all records of the topology share.

    Attributes:
        geographic_positions: By node id, the longitude and latitude of each node that has both.
    """

    def __init__(self, parser: RecordParser) -> None:
        self.geographic_positions: dict[str, tuple[float, float]] = {}
        self._parser = parser
        self._node_ids: dict[str, str] = {}  # an id in the file -> the id of its node
        self._file_ids_by_label: defaultdict[str, list[str]] = defaultdict(list)
        self._label_key = "label"  # the name of the label attribute in the file
        self._resource_units: dict[str, str] = {}  # an attribute such as "ram_unit" -> its first value

    def build_nodes(self, records: Sequence[Record]) -> list[Node]:
        """Return a node for each of `records`. Raises InputError if one is invalid."""
        nodes = self._disambiguate_names(self._parser.map_records(records, "node", self._parse_node))
        resource_names = {name for node in nodes for name in node.resources}
        with prefix_errors(self._parser.origin):
            input_limits.require_within_limit(
                len(resource_names), input_limits.MAX_NODE_RESOURCES, "node resources", "remove some"
            )
        return nodes

    def resolve_endpoint(self, name: str, may_be_label: bool) -> str:
        """Return the id of the node that a link refers to.

        Args:
            name: An id in the file, or else a unique label.
            may_be_label: Whether the file's author may have meant a label even if `name` is also an id.

        Raises:
            InputError: `name` matches no node, or is ambiguous.
        """
        node_id = self._node_ids.get(name)
        if node_id is not None:
            if node_id != name and may_be_label:
                raise InputError(
                    f"\"{name}\" is one node's id and another's label; leave out the nodes' labels with "
                    f"--ignore-column {shlex.quote(self._label_key)}, or change one of the two"
                )
            return node_id
        file_ids = self._file_ids_by_label.get(name, [])
        if len(file_ids) == 1:
            return self._node_ids[file_ids[0]]
        if file_ids:
            raise InputError(f'several nodes are labelled "{name}"; use the id of one')
        known_names = [*self._node_ids, *self._file_ids_by_label]
        suggestion = format_suggestion(name, known_names, "add it to the nodes or remove the link")
        raise InputError(f'node "{name}" is not among the nodes{suggestion}')

    def _parse_node(self, record: Record) -> Node:
        normalise_name = self._parser.normalise_name
        fields, other_attributes, keys, _ = self._parser.parse_fields(record, NODE_ALIASES)

        node_id = normalise_name(parse_name(fields.get("id", fields.get("label")), "id"))
        if node_id in self._node_ids:
            raise InputError(f'the id "{node_id}" is used twice; give each node a unique id')
        self._node_ids[node_id] = node_id
        label = None
        if "label" in fields and "id" in fields:
            label = normalise_name(str(fields["label"]))
            self._file_ids_by_label[label].append(node_id)
            self._label_key = keys["label"]

        nested_resources = fields.get("resources", {})
        nested_attributes = fields.get("attributes", {})
        if not (isinstance(nested_resources, Mapping) and isinstance(nested_attributes, Mapping)):
            raise InputError('"resources" and "attributes" must name each value, as in {"cpu": 4}')
        resources = {name: fields[name] for name in fields if name in RESOURCE_ALIASES}
        resources.update(nested_resources)
        roles = {}
        for name in SITE_FLAGS:
            if self._parser.is_saved and is_number(fields.get(name)):  # a resource of that name
                resources[name] = fields[name]
            elif fields.get(name, "") != "":
                remedy = f"write yes or no, or give --ignore-column {shlex.quote(keys[name])}"
                with prefix_errors(keys[name]):
                    roles[name] = parse_flag(fields[name], remedy)
        attributes = dict(nested_attributes)
        derived_tags = self._classify_attributes(other_attributes, resources, attributes)

        tags = parse_names(fields.get("tags", ()))
        explicit_tags = set(tags)
        tags += [tag for tag in derived_tags if tag not in explicit_tags]
        for tag, flag, tagged_value in _TOPOLOGY_ZOO_TAGS:
            if flag in fields and is_true(fields[flag]) == tagged_value:
                tags.append(tag)
                self._parser.notes.add(f'nodes tagged "{tag}", which are not sites of the network', node_id)

        return Node(
            id=node_id,
            resources={str(name): parse_quantity(value, str(name)) for name, value in resources.items()},
            label=label,
            tags=tuple(map(normalise_name, tags)),
            position=self._parse_position(fields, node_id),
            transceivers=fields.get("transceivers"),
            attributes=attributes,
            price=fields.get("price"),
            active_cost=fields.get("active_cost"),
            add_drop_banks=fields.get("add_drop_banks"),
            **roles,
        )

    def _classify_attributes(
        self, other_attributes: Record, resources: dict[str, Any], attributes: dict[str, Any]
    ) -> list[str]:
        """Add each of `other_attributes` to `resources` or `attributes`, and return the tags that they give.

        Text is an attribute and a tag. A number is a resource if its name says so, and else an attribute.
        """
        notes = self._parser.notes
        tags = []
        for key, raw_value in other_attributes.items():
            name = key.strip()
            value = parse_number(raw_value)
            if str(raw_value) in ("", "nan", "NaN") or name in resources:
                continue
            is_resource_unit = get_unit_column_subject(name) in resources
            if is_resource_unit and self._resource_units.setdefault(name, raw_value) != raw_value:
                remedy = "give all their amounts in one unit"
                raise explain_ambiguous_column(key, "differs between nodes", remedy)
            if isinstance(value, str) and not key.startswith("_"):
                tags.append(value.strip())
                attributes[name] = self._parser.normalise_name(value.strip())
            elif is_number(value) and NODE_ALIASES.match_header(key).field == "group":
                group = raw_value if isinstance(raw_value, str) else value  # text keeps its leading zeros
                tags.append(f"{name.lower()}={group}")
            elif not (is_number(value) and is_inline_resource_name(name)):
                if name.lower().removeprefix("max_") not in resources:  # Virne repeats "cpu" as "max_cpu"
                    notes.add("node attributes that are not used", key)
            elif self._parser.is_saved or is_capacity_name(name):
                resources[name] = value
            else:
                attributes[name] = value
                notes.add("numeric node attributes that are resources only if a request demands them", key)
        return [tag for tag in dict.fromkeys(tags) if tag]

    def _parse_position(self, fields: dict[str, Any], node_id: str) -> tuple[float, float] | None:
        """Return the position. Only a longitude and a latitude are geographic; `pos`, x and y are not."""
        if fields.get("longitude") is not None and fields.get("latitude") is not None:
            self.geographic_positions[node_id] = (fields["longitude"], fields["latitude"])
            return self.geographic_positions[node_id]
        point = fields.get("pos", (fields.get("x"), fields.get("y")))
        if isinstance(point, str):
            point = point.strip("()[]! ").split(",")
        values = [parse_number(value) for value in point] if isinstance(point, Iterable) else []
        if len(values) >= 2 and all(is_number(value) and abs(value) < _MAX_COORDINATE for value in values):
            return values[0], values[1]
        return None

    def _disambiguate_names(self, nodes: list[Node]) -> list[Node]:
        """Prefix each name that is one node's id and another's label, so that it must be qualified."""
        ambiguous_names = {
            name
            for name in self._node_ids
            if name in self._file_ids_by_label and name not in self._file_ids_by_label[name]
        }
        if self._parser.is_saved or not ambiguous_names:
            return nodes
        self._node_ids |= {name: f"id:{name}" for name in ambiguous_names}
        self.geographic_positions = {
            self._node_ids[file_id]: position for file_id, position in self.geographic_positions.items()
        }
        self._parser.notes.add(
            "names that are one node's id and another's label, and so are written "
            '"id:NAME" or "label:NAME"',
            *(node.id for node in nodes if node.id in ambiguous_names),
        )
        renamed_nodes = []
        for node in nodes:
            label = f"label:{node.label}" if node.label in ambiguous_names else node.label
            renamed_nodes.append(node._replace(id=self._node_ids[node.id], label=label))
        return renamed_nodes
