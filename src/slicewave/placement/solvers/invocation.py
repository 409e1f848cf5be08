"""Calling a solver for one request, with checks of its input and result, and `together` groups merged."""

from collections import Counter
from dataclasses import replace

from slicewave.core.errors import InputError, VerificationError, prefix_errors
from slicewave.network.topology import Topology
from slicewave.placement.constraints import join_with_and, merge_groups
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Function, Request
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.substrate_state import Outcome, PlacementSolver, PlacementState
from slicewave.quantities import UNIT, units_up


def invoke_solver(state: PlacementState, solver: PlacementSolver, request: Request) -> Outcome:
    """Ask a solver to place a request, without committing the result.

    Args:
        state: The compute layer.
        solver: The solver. It receives each `together` group as one function.
        request: The request.

    Returns:
        The placement of `request`, or a rejection.

    Raises:
        InputError: `request` is invalid on this topology, or has a feature that `solver` does not support.
        VerificationError: `solver` returned neither a placement nor a rejection.
    """
    state.get_demand(request)  # reports invalid input, whatever the solver would do with it
    if features := list_unsupported_features(solver, request):
        raise InputError(
            f'{request.location}: the request has "{features[0]}", which is not in this solver\'s `honours`; '
            "use search or exact"
        )
    state.refresh()
    if not request.together:
        return _complete_outcome(state, request, solver.place(state, request))
    with prefix_errors(request.location):
        merged = MergedRequest(request, state.topology)
    outcome = _complete_outcome(state, merged.request, solver.place(state, merged.request))
    return merged.expand_placement(state, outcome) if isinstance(outcome, Placement) else outcome


def merge_together(request: Request, topology: Topology) -> Request:
    """Return `request` as a solver receives it, with each `together` group as one function."""
    if not request.together:
        return request
    with prefix_errors(request.location):
        return MergedRequest(request, topology).request


def list_unsupported_features(solver: PlacementSolver, request: Request) -> list[str]:
    """Return the features of `request` that are not in the `honours` of `solver`."""
    return [feature for feature in request.list_features() if feature not in getattr(solver, "honours", ())]


def _complete_outcome(state: PlacementState, request: Request, outcome: object) -> Outcome:
    if isinstance(outcome, Placement):
        return state.complete_placement(request, outcome)
    if not isinstance(outcome, Rejection):
        raise VerificationError(
            f"`place` returned {outcome!r:.60}, not the result of state.route or state.reject"
        )
    return outcome


class MergedRequest:
    """Implements `together` for every solver: in `request`, each group is one function, such as "upf+app"."""

    def __init__(self, original: Request, topology: Topology) -> None:
        self._original = original
        groups = merge_groups([function.id for function in original.functions], original.together)
        merged_ids = {function_id: "+".join(group) for function_id, group in groups.items()}
        group_count = len(set(map(tuple, groups.values())))
        if len(set(merged_ids.values())) < group_count:
            raise InputError('a function is named like a group of "together"; remove the "+" from its id')
        members: dict[str, list[Function]] = {}
        for function in original.functions:
            members.setdefault(merged_ids[function.id], []).append(function)
        merged_index = {merged_id: index for index, merged_id in enumerate(members)}
        self.function_indices = [merged_index[merged_ids[function.id]] for function in original.functions]

        # A link inside a group needs no path, and is left out.
        self._external_links = []
        links = []
        for index, link in enumerate(original.links):
            source = merged_ids[link.source]
            target = merged_ids[link.target]
            if source != target:
                self._external_links.append(index)
                links.append(link._replace(source=source, target=target))
        self.request = replace(
            original,
            functions=[_merge_functions(id, functions, topology) for id, functions in members.items()],
            links=links,
            apart=[
                rule._replace(functions=[merged_ids[id] for id in rule.functions]) for rule in original.apart
            ],
            chains=(),
            together=(),
            replaces=None,  # set after validation, since it may equal the id, as in the controller
        )
        link_index = {old_index: new_index for new_index, old_index in enumerate(self._external_links)}
        self.request.budgets = [
            budget._replace(
                first_function=merged_ids[budget.first_function],
                links=[link_index[index] for index in budget.links if index in link_index],
            )
            for budget in original.budgets
        ]
        self.request.replaces = original.replaces
        self.request.previous_hosts = [(merged_ids[id], node) for id, node in original.previous_hosts]

    def expand_placement(self, state: PlacementState, placement: Placement) -> Placement:
        """Convert a `placement` of the merged request to one of the original request."""
        merged_hosts = placement.hosts.tolist()
        hosts = [merged_hosts[index] for index in self.function_indices]
        return state.expand_placement(self._original, placement, hosts, self._external_links)


def _merge_functions(merged_id: str, functions: list[Function], topology: Topology) -> Function:
    """Return one function with the summed resources and the common allowed hosts of `functions`."""
    if len(functions) == 1:
        return functions[0]
    total_units = Counter[str]()
    for function in functions:
        total_units.update({name: units_up(amount) for name, amount in function.resources.items()})
    resources = {name: amount / UNIT for name, amount in total_units.items()}
    restricted = [function for function in functions if function.hosts]
    if not restricted:
        return Function(merged_id, resources)
    allowed_nodes = [
        {node for name in function.hosts or () for node in topology.find_nodes(name)}
        for function in restricted
    ]
    common_nodes = sorted(set.intersection(*allowed_nodes))
    if not common_nodes:
        raise InputError(
            f'"together" puts {join_with_and([function.id for function in restricted])} on one node, but '
            'their "hosts" have none in common; change one of the two constraints'
        )
    return Function(merged_id, resources, tuple(topology.nodes[node].id for node in common_nodes))
