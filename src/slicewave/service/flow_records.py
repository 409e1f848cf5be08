"""The JSON of flows: request bodies and decisions."""

from collections.abc import Callable
from functools import partial
from typing import Any

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.formats.results.protection import describe_protection
from slicewave.grooming.flows import Flow
from slicewave.grooming.model.demands import build_demand
from slicewave.grooming.plan import Lightpath
from slicewave.network.topology import Topology
from slicewave.service.lightpath_records import describe_lightpaths
from slicewave.service.responses import Document
from slicewave.state.network_state import NetworkState

_BASIC_KEYS = ("id", "source", "target", "gbps", "max_latency_us", "protected")
# Each is a keyword and an attribute of `Flow`.
_RULE_KEYS = (
    "protection",
    "dedicated",
    "disjoint_group",
    "avoid",
    "backup_source",
    "backup_target",
    "part_of",
    "priority",
    "preempt",
)
_FLOW_KEYS = (*_BASIC_KEYS, *_RULE_KEYS)


def parse_flow(topology: Topology, periods: int, body: Document) -> Flow:
    """Return the flow that a request body describes. Its source and target are node ids.

    Args:
        topology: The network.
        periods: The number of demand values that each flow has.
        body: The request body, with the flow's `id`.

    Raises:
        InputError: A key is unknown or missing, or a value is invalid.
    """
    _require_flow_keys(body)
    gbps = body["gbps"] if type(body["gbps"]) is list else [body["gbps"]] * periods
    source = _parse_node_id(topology, "source", body["source"])
    target = _parse_node_id(topology, "target", body["target"])
    protected = _parse_flag("protected", body.get("protected", False))
    rules = {key: _parse_rule(key, body[key]) for key in _RULE_KEYS if body.get(key) is not None}
    flow = Flow(body["id"], source, target, gbps, body.get("max_latency_us"), protected, **rules)
    if flow.protected and body.get("protected") is False:
        key = next(key for key in ("protection", "backup_source", "backup_target") if key in rules)
        raise InputError(f"protected is false, but {key} asks for a backup; leave out one of them")
    build_demand(topology, flow, periods)  # validates the remaining fields
    return flow


def describe_flow_request(flow: Flow) -> Document:
    """Return a request body that `parse_flow` reads as `flow`, without the id and the default values."""
    body: Document = {"source": flow.source, "target": flow.target, "gbps": flow.gbps}
    if flow.max_latency_us is not None:
        body["max_latency_us"] = flow.max_latency_us
    return body | {key: value for key in ("protected", *_RULE_KEYS) if (value := getattr(flow, key))}


def describe_flow(state: NetworkState, id: str, is_new: Callable[[Lightpath], bool]) -> Document:
    """Return the decision of the carried flow `id`. `is_new` selects the lightpaths under `set_up`."""
    carried = state.optical.flows[id]
    decision = {
        "id": id,
        "accepted": True,
        "source": carried.flow.source,
        "target": carried.flow.target,
        "lightpaths": describe_lightpaths(state, carried.route),
    }
    if carried.flow.protected:
        decision |= describe_protection(state.get_protection(id), partial(describe_lightpaths, state))
    distinct_lightpaths = dict.fromkeys(carried.route + carried.backup)
    set_up = describe_lightpaths(state, filter(is_new, distinct_lightpaths))
    return decision | {"latency_us": carried.latency_us, "set_up": set_up, "tear_down": []}


def _require_flow_keys(body: Document) -> None:
    """Raise an InputError if `body` has an unknown key, or lacks a required one."""
    for key in body:
        if key not in _FLOW_KEYS:
            hint = format_suggestion(key, _FLOW_KEYS, f"the keys are {', '.join(_FLOW_KEYS[1:])}")
            raise InputError(f'a flow has the unknown key "{key}"{hint}')
    for key in ("source", "target", "gbps"):
        if key not in body:
            raise InputError(f'the key "{key}" is missing; add it')


def _parse_rule(key: str, value: Any) -> Any:
    """Return the value of one of `_RULE_KEYS`. `Flow` and `build_demand` check what it means."""
    if key == "priority":
        return value
    if key in ("dedicated", "preempt"):
        return _parse_flag(key, value)
    if key == "avoid":
        return [_parse_name(key, item) for item in (value if type(value) in (list, tuple) else [value])]
    return _parse_name(key, value)


def _parse_flag(key: str, value: Any) -> bool:
    if type(value) is not bool:
        raise InputError(f"{key} must be true or false, got {value!r:.60}")
    return value


def _parse_name(key: str, value: Any) -> str:
    if type(value) not in (str, int) or value == "":
        raise InputError(f"{key} must be a name, got {value!r:.60}")
    return str(value)


def _parse_node_id(topology: Topology, key: str, name: Any) -> str:
    """Return the id of the node that `name`, the value of `key`, refers to by id or label."""
    if type(name) not in (str, int):
        raise InputError(f"{key} must be a node's id or label, got {name!r:.60}")
    index = topology.node_index.get(str(name))
    if index is None:
        with prefix_errors(key):
            index = topology.find_node(str(name))
    return topology.nodes[index].id
