"""Constraints on several functions of a request: service chains, affinity and anti-affinity."""

from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.quantities import format_units, units_down, units_up, validate_quantity

FunctionGroups = Sequence[Sequence[str]]  # each group is a list of function ids


class Chain(NamedTuple):
    """A service chain with an end-to-end latency bound.

    Attributes:
        through: The function ids, in order. Consecutive functions must be linked, in either direction.
        max_latency_ms: The bound on the latency of those links plus the `processing_ms` of each function.
            A protected link counts its slower path.
    """

    through: Sequence[str]
    max_latency_ms: float

    def __str__(self) -> str:
        return "the chain " + " > ".join(self.through)


class Apart(NamedTuple):
    """An anti-affinity rule.

    Attributes:
        functions: The ids of the functions that must be on different nodes.
        by: A node attribute, such as "zone". If it is set, their hosts must have different values of it.
    """

    functions: Sequence[str]
    by: str | None = None

    def __str__(self) -> str:
        return f"{join_with_and(self.functions)} apart" + (f" by {self.by}" if self.by else "")


class ChainBudget(NamedTuple):
    """The latency that a chain allows its virtual links, after the processing time of its functions."""

    chain: Chain
    first_function: str  # its id
    links: list[int]  # indices into the request's links, in order from `first_function`
    latency: int  # in millionths of a ms


def join_with_and(names: Sequence[str]) -> str:
    """Return `names` as "a, b and c"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def validate_groups(
    function_ids: list[str], chains: Sequence[Chain], apart: Sequence[Apart], together: FunctionGroups
) -> None:
    """Raise InputError for an invalid list of functions, or if `apart` contradicts `together`."""
    groups_by_key = {
        "chains": [chain.through for chain in chains],
        "apart": [rule.functions for rule in apart],
        "together": together,
    }
    for key, groups in groups_by_key.items():
        input_limits.require_within_limit(
            len(groups), input_limits.MAX_FUNCTIONS, f'entries of "{key}"', "split the slice"
        )
        for group in groups:
            _validate_group(key, group, function_ids)
    colocated = merge_groups(function_ids, together)
    for rule in apart:
        for first, second in combinations(rule.functions, 2):
            if colocated[first] is colocated[second]:
                raise InputError(
                    f'"apart" separates {first} and {second}, but "together" puts '
                    f"{join_with_and(colocated[first])} on one node; remove one of the two constraints"
                )


def _validate_group(key: str, group: Sequence[str], function_ids: list[str]) -> None:
    if isinstance(group, str) or len(group) < 2:
        raise InputError(f'an entry of "{key}" must list two or more functions, got {group!r:.60}')
    input_limits.require_within_limit(
        len(group), input_limits.MAX_FUNCTIONS, f'functions in "{key}"', "split it"
    )
    for id in group:
        if id not in function_ids:
            hint = format_suggestion(str(id), map(str, function_ids), 'add it under "nodes"')
            raise InputError(f'"{key}" names "{id}", but there is no such function{hint}')
        if key != "chains" and group.count(id) > 1:
            raise InputError(f'an entry of "{key}" names "{id}" twice; remove one')


def merge_groups(function_ids: list[str], groups: FunctionGroups) -> dict[str, list[str]]:
    """Merge overlapping `groups`, and return the merged group of each function id.

    The members of a group share one list object. A function that is in no group has a list of its own.
    """
    merged = {id: [id] for id in function_ids}
    for first, *others in groups:
        for other in others:
            if merged[other] is not merged[first]:
                merged[first] += merged[other]
                merged |= dict.fromkeys(merged[first], merged[first])
    return merged


def build_chain_budget(
    chain: Chain, link_endpoints: list[tuple[str, str]], processing_ms: Mapping[str, float]
) -> ChainBudget:
    """Resolve the virtual links of `chain`, and subtract its processing time from its bound.

    Each step uses the link from a function to the next, or else the link in the opposite direction.

    Args:
        chain: The service chain.
        link_endpoints: The source and target of each virtual link of the request.
        processing_ms: The processing time of each function, by id.

    Raises:
        InputError: A step has no link or several, or the processing time alone exceeds the bound.
    """
    links = []
    for tail, head in pairwise(chain.through):
        endpoints = (tail, head) if (tail, head) in link_endpoints else (head, tail)
        link_count = link_endpoints.count(endpoints)
        if link_count == 0:
            raise InputError(f"{chain}: {tail} and {head} are not linked; add a link, or correct the chain")
        if link_count > 1:
            raise InputError(f"{chain}: several links join {tail} and {head}; merge them into one")
        links.append(link_endpoints.index(endpoints))
    processing_time = sum(units_up(processing_ms[id]) for id in chain.through)
    max_latency = units_down(validate_quantity(chain.max_latency_ms, f"max_latency_ms of {chain}"))
    if processing_time > max_latency:
        raise InputError(
            f"{chain} allows {format_units(max_latency)} ms, but the processing_ms of its functions add "
            f"up to {format_units(processing_time)}; increase its max_latency_ms"
        )
    return ChainBudget(chain, chain.through[0], links, max_latency - processing_time)
