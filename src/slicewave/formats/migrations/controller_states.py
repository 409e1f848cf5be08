"""Controller states of format 1. The setup document is migrated in memory, and is never rewritten."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson

from slicewave.formats.migrations.documents import StoredDocument, complete_rules, is_format_1
from slicewave.network.topology import Link, Topology

_TOPOLOGY_ZOO_TAGS = ("junction", "external")  # release 0.1.0 did not derive these tags
_DEFAULT_SITE_ROLES: dict[str, Any] = {"router": True, "roadm": True, "add_drop_banks": None}


def upgrade_state_setup(stored: dict[str, Any], topology: Topology) -> tuple[StoredDocument, Topology]:
    """Return a state's setup document in the current format, and `topology` as that state's release read it.

    Args:
        stored: The setup document. Each of its nodes is [id, label, tags, transceivers, resources].
        topology: The topology that the controller is started with, with the state's resources.

    Raises:
        InputError: The stored rules are invalid.
    """
    setup = StoredDocument(stored)
    setup.setdefault("transport", "links")
    if "site_roles" not in setup:
        setup["site_roles"] = {}
        topology = _drop_site_roles(topology)
    if not is_format_1(setup):
        return setup, topology
    setup.update(complete_rules(stored))
    setup["nodes"] = [_drop_misread_resources(node, topology) for node in setup["nodes"]]
    setup["links"] = [_add_missing_link_fields(link, topology) for link in setup["links"]]
    return setup, _drop_unread_tags(topology, setup["nodes"])


def get_follower_count(format_version: int, failure: Mapping[str, Any]) -> int | None:
    """Return how many changes in the feed a failure caused, or None if release 0.1.0 stored the failure.

    Args:
        format_version: That of the state's setup document.
        failure: The `detail` of the failure's entry in the change feed.
    """
    if format_version == 1:
        return failure.get("followed_by")
    return StoredDocument(failure)["followed_by"]


def _drop_site_roles(topology: Topology) -> Topology:
    """Return `topology` without its site roles, which the stored lightpaths may violate."""
    if not any(node.get_site_roles() for node in topology.nodes):
        return topology
    note = "the state was created without router, roadm and add_drop_banks; set them with PATCH /v1/network"
    nodes = tuple(node._replace(**_DEFAULT_SITE_ROLES) for node in topology.nodes)
    return replace(topology, nodes=nodes, notes=(*topology.notes, note))


def _drop_misread_resources(stored_node: list[Any], topology: Topology) -> list[Any]:
    """Return `stored_node` without the prices and attributes that release 0.1.0 read as resources."""
    node_id, label, tags, transceivers, resource_items = stored_node
    index = topology.node_index.get(node_id)
    if index is None:
        return stored_node
    node = topology.nodes[index]
    misread_names = {*node.attributes, "price", "active_cost", *_DEFAULT_SITE_ROLES} - node.resources.keys()
    resource_items = [[name, amount] for name, amount in resource_items if name not in misread_names]
    return [node_id, label, tags, transceivers, resource_items]


def _add_missing_link_fields(stored_link: list[Any], topology: Topology) -> list[Any]:
    """Return `stored_link` with the topology's values for the fields that its release did not have."""
    index = topology.link_index.get(stored_link[0])
    if index is None:
        return stored_link
    values = tuple(topology.links[index]._replace(price=None))
    missing_values = values[len(stored_link) : Link._fields.index("price") + 1]  # later fields are not stored
    return [*stored_link, *orjson.loads(orjson.dumps(missing_values))]  # JSON turns tuples into lists


def _drop_unread_tags(topology: Topology, stored_nodes: list[list[Any]]) -> Topology:
    """Return `topology` without those Topology Zoo tags that `stored_nodes` do not have."""
    stored_tags = {node_id: tags for node_id, _, tags, *_ in stored_nodes}
    nodes = []
    for node in topology.nodes:
        unread_tags = set(_TOPOLOGY_ZOO_TAGS).difference(stored_tags.get(node.id, ()))
        nodes.append(node._replace(tags=tuple(tag for tag in node.tags if tag not in unread_tags)))
    return replace(topology, nodes=tuple(nodes))
