"""What a failure, a drain or a pre-emption did to the slices and flows of a `NetworkState`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.state import FlowMove
from slicewave.network.events import Event, Record
from slicewave.placement.state.rejections import Rejection


class SliceRestoration(NamedTuple):
    """What an operation did to the running slices."""

    decisions: list[Record]  # of the slices that have new hosts, paths or backups, in the order of commits
    dropped: dict[str | int, Rejection]  # by request id, why a slice could not be restored


class FlowRestoration(NamedTuple):
    """What an operation did to the carried flows. The lists hold ids, and omit the links of slices."""

    switched: list[str]  # these now use what was their backup
    backup_changed: list[str]  # these keep their working route, and have lost or gained a backup
    rerouted: list[str]  # the solver found these a new route
    dropped: list[str]  # for these it found none
    set_up: set[Lightpath]  # a lightpath that was torn down and set up again is in neither set
    torn_down: set[Lightpath]

    @classmethod
    def create_empty(cls) -> Self:
        """Return the result of an operation that has not changed any flow yet."""
        return cls([], [], [], [], set(), set())

    @property
    def changed(self) -> list[str]:
        """The flows that are still carried, and whose working route or backup has changed."""
        return [*self.switched, *self.backup_changed, *self.rerouted]


class Restoration(NamedTuple):
    """What a failure or a recovery did to each layer. The lists are empty for a layer that is absent."""

    event: Event
    slices: SliceRestoration
    flows: FlowRestoration


class Users(NamedTuple):
    """The ids of the slices, oldest first, and of the flows, sorted, that use a node or a link."""

    slices: list[str]
    flows: list[str]  # without the links of slices


class Remaining(NamedTuple):
    """By id, why each slice and each flow that is still on a drained element could not leave it."""

    slices: dict[str, str]
    flows: dict[str, str]


class MigrationRound(NamedTuple):
    """One make-before-break step of a drain. Its fields are in the order in which to carry them out."""

    set_up: set[Lightpath]
    moves: list[tuple[Literal["slice", "flow"], str]]  # each may need the capacity that an earlier one freed
    torn_down: set[Lightpath]


class Drain(NamedTuple):
    """What the start or the end of a drain did. Nothing is dropped."""

    slices: SliceRestoration
    flows: FlowRestoration
    remaining: Remaining
    rounds: Sequence[MigrationRound] = ()  # of the start of a drain


class Preemption(NamedTuple):
    """The slices and flows that a request displaced. Each was either placed again or dropped."""

    slices: SliceRestoration
    flows: FlowRestoration  # its lightpaths include those of the request

    @property
    def slice_ids(self) -> list[str]:
        """The ids of all displaced slices."""
        restored_ids = [decision["id"] for decision in self.slices.decisions]
        return [str(slice_id) for slice_id in (*restored_ids, *self.slices.dropped)]

    @property
    def flow_ids(self) -> list[str]:
        """The ids of all displaced flows."""
        return [*self.flows.rerouted, *self.flows.dropped]


class FlowAdmission(NamedTuple):
    """The outcome of a flow's request."""

    route: Route | None  # its working route, or None if it is blocked
    preemption: Preemption | None = None  # None if it displaced nothing
    moves: tuple[FlowMove, ...] = ()  # the running flows that made room for it, in order
