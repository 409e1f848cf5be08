"""Routes and risks in the names that users know their sites and links by."""

from slicewave.grooming.model.network import NONE
from slicewave.grooming.plan import Risk, Route, list_directions
from slicewave.grooming.problem import Problem
from slicewave.network.topology import Topology


def get_route_source(problem: Problem, flow: int, is_backup: bool = False) -> str:
    """Return the id of the node at which a route starts.

    Args:
        problem: The problem.
        flow: The index of a flow.
        is_backup: Whether the route is its backup, which starts elsewhere if its source is dual-homed.
    """
    demands = problem.demands
    has_own_source = is_backup and demands.backup_source[flow] != NONE
    return problem.topology.nodes[(demands.backup_source if has_own_source else demands.source)[flow]].id


def list_oriented_paths(route: Route, source: str) -> list[tuple[str, ...]]:
    """Return the node ids of each lightpath of `route`, in the direction away from the node `source`."""
    return [
        lightpath.path[::-1] if is_reversed else lightpath.path
        for lightpath, is_reversed in zip(route, list_directions(route, source), strict=True)
    ]


def list_router_names(topology: Topology, route: Route, source: str) -> list[str]:
    """Return the names of the nodes at which `route` starts, changes lightpath and ends, from `source` on."""
    far_ends = [path[-1] for path in list_oriented_paths(route, source)]
    return [topology.get_node_name(node_id) for node_id in (source, *far_ends)] if route else []


def list_site_names(topology: Topology, route: Route, source: str) -> list[str]:
    """Return the names of all nodes of `route` from `source` on, in brackets where it changes lightpath."""
    names: list[str] = []
    for path in list_oriented_paths(route, source):
        first_name, *other_names = map(topology.get_node_name, path)
        names[-1:] = [f"[{first_name}]" if names else first_name, *other_names]
    return names


def describe_risk(topology: Topology, risk: Risk) -> str:
    """Return the name of `risk`, a link, SRLG or site of `topology`, as the failure analysis shows it."""
    if risk.kind == "link":
        return f"link {topology.get_link_name(risk.name)}"
    if risk.kind == "node":
        return f"site {topology.get_node_name(risk.name)}"
    return f"risk group {risk.name}"
