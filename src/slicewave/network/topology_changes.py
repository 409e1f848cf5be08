"""Nodes and links that are added to a topology, updated in it, or removed from it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.network.risk_groups import normalize_srlg_name
from slicewave.network.topology import Link, Node, Topology
from slicewave.quantities import MAX_QUANTITY

_MAX_COUNT = 10**9

Element = TypeVar("Element", Node, Link)
_Name = Annotated[
    str, BeforeValidator(lambda value: str(value) if type(value) is int else value), Field(min_length=1)
]
_Names = Annotated[list[_Name], BeforeValidator(lambda value: [value] if type(value) is str else value)]
_Quantity = Annotated[float, Field(ge=0, le=MAX_QUANTITY)]
_Price = Annotated[float, Field(ge=0, le=input_limits.MAX_PRICE)]
_Count = Annotated[int, Field(ge=0, le=_MAX_COUNT)]
_Slot = Annotated[int, Field(ge=0, lt=input_limits.MAX_WAVELENGTHS)]


class _Change(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class _NodeChange(_Change):
    """The fields of `Node`. Any other key must name a resource."""

    model_config = ConfigDict(extra="allow")

    id: _Name
    resources: dict[_Name, _Quantity | None] | None = None
    label: _Name | None = None
    tags: _Names | None = None
    position: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    transceivers: _Count | None = None
    attributes: dict[_Name, Any] | None = None
    price: _Price | None = None
    active_cost: _Quantity | None = None
    router: bool | None = None
    roadm: bool | None = None
    add_drop_banks: _Count | None = None


class _LinkChange(_Change):
    """The fields of `Link`."""

    id: _Name
    source: _Name | None = None
    target: _Name | None = None
    bandwidth: _Quantity | None = None
    length_km: _Quantity | None = None
    latency_ms: _Quantity | None = None
    wavelengths: Annotated[int, Field(ge=0, le=input_limits.MAX_WAVELENGTHS)] | None = None
    reserved: list[_Slot] | None = None
    srlg: _Names | None = None
    price: _Price | None = None
    loss_db: _Quantity | None = None
    loss_db_per_km: _Quantity | None = None
    fibre_type: _Name | None = None


class _TopologyChange(_Change):
    nodes: list[_NodeChange] = []
    links: list[_LinkChange] = []
    remove_nodes: list[_Name] = []
    remove_links: list[_Name] = []


def change_topology(topology: Topology, change: Mapping[str, Any]) -> Topology:
    """Return `topology` with nodes and links added, updated and removed. New ones come last.

    Args:
        topology: The network.
        change: A JSON object. Each entry of "nodes" and "links" has an "id" and the fields of a `Node` or a
            `Link` to set, where null clears one. "resources" and "attributes" are updated key by key, and a
            resource that the topology has may also be a key of its own, as "cpu" is. "remove_nodes" and
            "remove_links" list ids. Removing a node removes its links.

    Raises:
        InputError: `change` is malformed or contradictory. The message starts with the field, such as
            `links[0].length_km`.
    """
    parsed = _parse_change(change)
    _validate_ids("nodes", parsed.nodes, parsed.remove_nodes, topology.node_index)
    _validate_ids("links", parsed.links, parsed.remove_links, topology.link_index)
    nodes = {node.id: node for node in topology.nodes if node.id not in parsed.remove_nodes}
    for index, node_change in enumerate(parsed.nodes):
        nodes[node_change.id] = _change_node(topology, node_change, f"nodes[{index}]")
    if not nodes:
        raise InputError("remove_nodes: no node would be left; keep at least one")
    with_nodes = Topology(tuple(nodes.values()), ())

    links = {link.id: link for link in topology.links if link.id not in parsed.remove_links}
    srlg_names = {normalize_srlg_name(name): name for link in topology.links for name in link.srlg}
    for index, link_change in enumerate(parsed.links):
        link = _change_link(links.get(link_change.id), link_change, with_nodes, f"links[{index}]")
        _require_common_fields(topology, link, f"links[{index}]")
        groups = (srlg_names.setdefault(normalize_srlg_name(name), name) for name in link.srlg)
        links[link.id] = link._replace(srlg=tuple(dict.fromkeys(groups)))
    links = {id: link for id, link in links.items() if link.source in nodes and link.target in nodes}

    measured_ids = {link.id for link in parsed.links if "length_km" in link.model_fields_set}
    return replace(
        topology,
        nodes=with_nodes.nodes,
        links=tuple(links.values()),
        numbered_link_ids=topology.numbered_link_ids.intersection(links),
        derived_lengths_km={
            id: length_km
            for id, length_km in topology.derived_lengths_km.items()
            if id in links and id not in measured_ids
        },
    )


def _parse_change(change: Mapping[str, Any]) -> _TopologyChange:
    try:
        return _TopologyChange.model_validate(change)
    except ValidationError as error:
        details = error.errors()[0]
    keys = details["loc"]
    location = "".join(f"[{key}]" if type(key) is int else f".{key:.60}" for key in keys).removeprefix(".")
    if details["type"] == "extra_forbidden":
        known_keys = (_LinkChange if len(keys) > 1 else _TopologyChange).model_fields
        hint = format_suggestion(str(keys[-1]), known_keys, f"the keys are {', '.join(known_keys)}")
        raise InputError(f"{location}: the key is unknown{hint}")
    if details["type"] == "missing":
        raise InputError(f"{location}: the key is missing; add it")
    message = "input should be an object" if details["type"] == "model_type" else details["msg"].lower()
    raise InputError(f"{location or 'the change'}: {message}, got {details['input']!r:.60}")


def _validate_ids(
    key: str, changes: Sequence[_NodeChange | _LinkChange], removed_ids: list[str], known_ids: Collection[str]
) -> None:
    """Check that each id in `key` or in its removals occurs once, and that each removed one exists."""
    for index, element_id in enumerate(removed_ids):
        if element_id not in known_ids:
            hint = format_suggestion(element_id, known_ids, "give an id")
            raise InputError(f'remove_{key}[{index}]: "{element_id:.60}" is not in the topology{hint}')
    listed_ids = set()
    for index, change in enumerate(changes):
        if change.id in listed_ids or change.id in removed_ids:
            other_key = key if change.id in listed_ids else f"remove_{key}"
            raise InputError(f'{key}[{index}].id: "{change.id:.60}" is also in {other_key}; list it once')
        listed_ids.add(change.id)


def _change_node(topology: Topology, change: _NodeChange, location: str) -> Node:
    if change.id in topology.node_index:
        node = topology.nodes[topology.node_index[change.id]]
    else:
        node = Node(change.id)
        for other in topology.nodes:
            if other.label == change.id:
                raise InputError(
                    f'{location}.id: "{change.id:.60}" is the label of node "{other.id}"; give that id to '
                    "update it, or another id to add a node"
                )
    fields = _collect_fields(change, Node)
    resource_changes = fields.get("resources", {}) | _parse_inline_resources(topology, change, location)
    for name, changes in (("resources", resource_changes), ("attributes", fields.get("attributes", {}))):
        is_cleared = name in fields and getattr(change, name) is None
        merged = {**({} if is_cleared else getattr(node, name)), **changes}
        fields[name] = {key: value for key, value in merged.items() if value is not None}
    for name, value in (change.attributes or {}).items():
        if value is not None and type(value) not in (str, int, float):
            raise InputError(f"{location}.attributes.{name:.60}: give text or a number, got {value!r:.60}")
    if "cpu" not in fields["resources"] and all("cpu" in other.resources for other in topology.nodes):
        raise InputError(f"{location}.cpu: every other node has it; give it, or 0 for a node without compute")
    return node._replace(**fields)


def _parse_inline_resources(topology: Topology, change: _NodeChange, location: str) -> dict[str, Any]:
    """Return the resources that `change` has as keys of their own. A new name there is most likely a typo."""
    resources = change.model_extra or {}
    known_names = {"cpu", *(name for node in topology.nodes for name in node.resources)}
    for name, amount in resources.items():
        if name not in known_names:
            remedy = 'give a new resource under "resources", and any other value under "attributes"'
            hint = format_suggestion(name, [*_NodeChange.model_fields, *sorted(known_names)], remedy)
            raise InputError(f"{location}.{name:.60}: the key is unknown{hint}")
        if amount is not None and (type(amount) not in (int, float) or not 0 <= amount <= MAX_QUANTITY):
            raise InputError(
                f"{location}.{name}: give a number from 0 to {MAX_QUANTITY:g}, got {amount!r:.60}"
            )
    return resources


def _change_link(link: Link | None, change: _LinkChange, with_nodes: Topology, location: str) -> Link:
    """Return `link`, or a new one if it is None, with `change`. It may join the nodes of `with_nodes`."""
    fields = _collect_fields(change, Link)
    for key in ("source", "target"):
        name = fields.get(key, link and getattr(link, key))
        if name is None:
            raise InputError(
                f'{location}.{key}: link "{change.id:.60}" needs it; give a node, or correct the id'
            )
        try:
            fields[key] = with_nodes.nodes[with_nodes.find_node(name)].id
        except InputError as error:
            raise InputError(f"{location}.{key}: {error}") from None
    if fields["source"] == fields["target"]:
        raise InputError(
            f'{location}.target: the link would join "{fields["source"]}" to itself; give another node'
        )
    return link._replace(**fields) if link else Link(**fields)


def _require_common_fields(topology: Topology, link: Link, location: str) -> None:
    """Check that `link` has each value that all links of `topology` have, and that jobs then rely on."""
    names = ["bandwidth", "length_km"]
    if link.length_km is None:
        names.append("latency_ms")
    if topology.wavelengths is None:
        names.append("wavelengths")
    for name in names if topology.links else ():
        if getattr(link, name) is None and all(getattr(other, name) is not None for other in topology.links):
            raise InputError(f"{location}.{name}: every other link has it; give it for this one too")


def _collect_fields(change: _NodeChange | _LinkChange, element_class: type[Element]) -> dict[str, Any]:
    """Return the fields of `element_class` that `change` states. Null stands for a field's default."""
    fields = {}
    for name in change.model_fields_set.intersection(element_class._fields):
        value = getattr(change, name)
        if value is None:
            value = element_class._field_defaults.get(name)
        fields[name] = tuple(value) if isinstance(value, list) else value
    return fields
