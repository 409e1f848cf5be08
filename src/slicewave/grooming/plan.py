"""A grooming plan: its lightpaths, each flow's route over them, and the flows that are blocked.

Nodes and links are identified by their ids in the topology. A chain is a route written as indices into
`Plan.lightpaths`. Files and messages identify a lightpath by its stable id, `Plan.lightpath_ids[index]`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple, Self, TypeVar

from slicewave.core.errors import InputError

Value = TypeVar("Value")


class Lightpath(NamedTuple):
    """An optical channel between two transceivers, on the same slots of every link of its path.

    Attributes:
        wavelength: The index of its lowest slot, from 0.
        path: Its node ids. A one-way lightpath runs from the first to the last.
        links: Its link ids, which distinguish parallel links.
        mode: The name of its transceiver mode, or None if there is no catalogue of modes.
    """

    wavelength: int
    path: tuple[str, ...]
    links: tuple[str, ...]
    mode: str | None = None

    def __str__(self) -> str:
        mode_text = f" in mode {self.mode}" if self.mode else ""
        return f"{' > '.join(self.path)} on wavelength {self.wavelength}{mode_text}"

    def reversed(self) -> "Lightpath":
        """Return this lightpath with its nodes and links in the opposite order."""
        return Lightpath(self.wavelength, self.path[::-1], self.links[::-1], self.mode)

    def canonicalise(self, one_way: bool) -> "Lightpath":
        """Return the canonical form, in which a duplex lightpath starts at the end with the lower node id.

        Args:
            one_way: Whether lightpaths are directed. A directed lightpath is returned unchanged.
        """
        if one_way or self.path[:1] <= self.path[-1:]:
            return self
        return self.reversed()


Route = tuple[Lightpath, ...]  # the lightpaths that one flow traverses, from its source to its target


def list_directions(route: Route, source: str) -> list[int]:
    """Return the direction in which a flow traverses each lightpath of its route.

    Args:
        route: The flow's lightpaths, in order.
        source: The id of the node at which the route starts.

    Returns:
        For each lightpath, 0 if the flow follows its `path`, or 1 if it runs in reverse.
    """
    directions = []
    node = source
    for lightpath in route:
        is_reversed = lightpath.path[0] != node
        directions.append(int(is_reversed))
        node = lightpath.path[0] if is_reversed else lightpath.path[-1]
    return directions


class Risk(NamedTuple):
    """A single failure that protection covers: of a link, of a shared-risk link group, or of a site.

    Attributes:
        kind: "link", "group" for a shared-risk link group (SRLG), or "node" for a site.
        name: The link id, the SRLG name or the node id.
    """

    kind: Literal["link", "group", "node"]
    name: str

    def __str__(self) -> str:
        noun = {"group": "risk group", "node": "site"}.get(self.kind, self.kind)
        return f'{noun} "{self.name}"'


class PartialBackup(NamedTuple):
    """A maximally disjoint backup, for a flow that has no fully disjoint one.

    Attributes:
        chain: Indices into `Plan.lightpaths`, from source to target.
        shared_risks: The risks that cut both the working route and `chain`, sorted. The backup protects
            against every other risk of the working route.
    """

    chain: tuple[int, ...]
    shared_risks: tuple[Risk, ...]


@dataclass(frozen=True)
class Plan:
    """A set of lightpaths and, for each flow, its route over them or the reason why it is blocked.

    Attributes:
        lightpaths: The lightpaths, in ascending order of their ids.
        chains: By flow id, the working route as indices into `lightpaths`, from source to target.
        blocked: By flow id, the reason why the flow has no route.
        backups: By flow id, the fully disjoint backup route, in the form of `chains`.
        unprotected: By flow id, the reason why a protected flow has no fully disjoint backup.
        partial_backups: By flow id, the maximally disjoint backups of some of the `unprotected` flows.
        lightpath_ids: The stable id of each lightpath, which files and messages show. Lightpaths past the
            end of the ids that are given are numbered consecutively after the last id, or from 0.
        next_id: The lowest id that a further lightpath may take. It exceeds the ids of retired lightpaths.

    Raises:
        InputError: `lightpath_ids` has a negative id, or is not in strictly ascending order.
    """

    lightpaths: tuple[Lightpath, ...] = ()
    chains: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    blocked: Mapping[str, str] = field(default_factory=dict)
    backups: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    unprotected: Mapping[str, str] = field(default_factory=dict)
    partial_backups: Mapping[str, PartialBackup] = field(default_factory=dict)
    lightpath_ids: tuple[int, ...] = ()
    next_id: int = field(default=0, compare=False, repr=False)

    def __post_init__(self) -> None:
        # `dataclasses.replace(plan, lightpaths=...)` passes the old ids, which can be too few or too many.
        ids = self.lightpath_ids[: len(self.lightpaths)]
        for previous_id, lightpath_id in pairwise((-1, *ids)):
            if lightpath_id <= previous_id:
                raise InputError(
                    f"lightpath_ids has {lightpath_id} where at least {previous_id + 1} is required; "
                    "give distinct, non-negative ids in ascending order"
                )
        first_new_id = max(ids[-1] + 1 if ids else 0, self.next_id)
        new_ids = range(first_new_id, first_new_id + len(self.lightpaths) - len(ids))
        object.__setattr__(self, "lightpath_ids", (*ids, *new_ids))

    @classmethod
    def from_routes(
        cls,
        routes: Iterable[tuple[str, Route]],
        backups: Iterable[tuple[str, Route]] = (),
        existing: Iterable[Lightpath] = (),
        one_way: bool = True,
        shared_risks: Mapping[str, tuple[Risk, ...]] | None = None,
    ) -> Self:
        """Build a plan from routes. It lists the existing lightpaths first, and the rest by first use.

        Args:
            routes: Each flow's id and working route. An empty route is omitted.
            backups: The same for backups, fully disjoint or partial.
            existing: The lightpaths that are already in service.
            one_way: Whether a lightpath differs from its reverse.
            shared_risks: By flow id, the risks that a partial backup shares with the working route.

        Returns:
            The plan, with lightpath ids from 0. `inherit_ids` gives it those of an existing plan.
        """
        indices = {lightpath.canonicalise(one_way): index for index, lightpath in enumerate(existing)}

        def build_chain(route: Route) -> tuple[int, ...]:
            return tuple(
                [indices.setdefault(lightpath.canonicalise(one_way), len(indices)) for lightpath in route]
            )

        chains = {flow_id: build_chain(route) for flow_id, route in routes if route}
        backup_chains = {flow_id: build_chain(route) for flow_id, route in backups if route}
        partial_backups = {}
        for flow_id, risks in (shared_risks or {}).items():
            if risks:
                partial_backups[flow_id] = PartialBackup(backup_chains.pop(flow_id), risks)
        return cls(tuple(indices), chains, backups=backup_chains, partial_backups=partial_backups)

    @classmethod
    def from_lightpaths_by_id(cls, lightpaths: Mapping[int, Lightpath]) -> Self:
        """Build a plan without flows from stored lightpaths.

        Args:
            lightpaths: The lightpaths by their stable ids, in any order.

        Returns:
            The plan, sorted by id. Its `index_by_id` converts stored routes to chains.

        Raises:
            InputError: An id is negative.
        """
        ids = tuple(sorted(lightpaths))
        return cls(tuple(lightpaths[lightpath_id] for lightpath_id in ids), lightpath_ids=ids)

    def inherit_ids(self, existing: "Plan") -> Self:
        """Return this plan with the lightpath ids of `existing`, and higher ids for its new lightpaths.

        Args:
            existing: The plan that this one extends. Its lightpaths must be the first ones of this plan.
        """
        return replace(self, lightpath_ids=existing.lightpath_ids, next_id=existing.next_id)

    def rename_flows(self, new_ids: Mapping[str, str]) -> Self:
        """Return this plan with other flow ids in its routes and backups.

        Args:
            new_ids: The new id of each flow that is renamed, by its current id.
        """

        def rename_keys(by_flow_id: Mapping[str, Value]) -> dict[str, Value]:
            return {new_ids.get(flow_id, flow_id): value for flow_id, value in by_flow_id.items()}

        return replace(
            self,
            chains=rename_keys(self.chains),
            backups=rename_keys(self.backups),
            partial_backups=rename_keys(self.partial_backups),
        )

    @cached_property
    def index_by_id(self) -> Mapping[int, int]:
        """The index into `lightpaths` for each lightpath id."""
        return {lightpath_id: index for index, lightpath_id in enumerate(self.lightpath_ids)}

    @cached_property
    def backup_chains(self) -> Mapping[str, tuple[int, ...]]:
        """The chain of each backup that reserves capacity, fully disjoint or partial, by flow id."""
        partial_chains = {flow_id: backup.chain for flow_id, backup in self.partial_backups.items()}
        return {**self.backups, **partial_chains}

    def get_ids(self, chain: Iterable[int]) -> tuple[int, ...]:
        """Return the stable ids of the lightpaths in `chain`, which holds indices into `lightpaths`."""
        return tuple([self.lightpath_ids[index] for index in chain])

    def route(self, flow: str) -> Route:
        """Return the lightpaths of a flow's working route, from source to target.

        Args:
            flow: The flow's id.

        Raises:
            KeyError: The plan has no route for the flow.
        """
        return tuple(self.lightpaths[index] for index in self.chains[flow])

    def backup(self, flow: str) -> Route:
        """Return the lightpaths of a flow's fully disjoint backup, or an empty tuple if it has none.

        Args:
            flow: The flow's id.
        """
        return tuple(self.lightpaths[index] for index in self.backups.get(flow, ()))

    def get_backup_route(self, flow: str) -> Route:
        """Return a flow's fully disjoint or partial backup, or an empty tuple if it has neither.

        Args:
            flow: The flow's id.
        """
        return tuple(self.lightpaths[index] for index in self.backup_chains.get(flow, ()))
