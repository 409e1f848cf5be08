"""Failure and recovery events of nodes and links."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from slicewave.core.errors import InputError
from slicewave.core.settings import Settings
from slicewave.network.element_names import find_link_id
from slicewave.network.topology import Topology
from slicewave.quantities import validate_quantity

MAX_TIME = 1e18  # admits Unix timestamps in fine units, such as microseconds

Record = dict[str, Any]  # a JSON object


class Event(NamedTuple):
    """The failure or recovery of one node or one link.

    Attributes:
        time: When it occurs, in the unit of the arrival times.
        action: "fail" or "recover".
        node: The id, unique label or display name of the node, or None for a link event.
        link: The id or end nodes of the link, as in "A - B", or None for a node event.
    """

    time: float
    action: Literal["fail", "recover"]
    node: str | None = None
    link: str | None = None

    def resolve_ids(self, topology: Topology) -> "Event":
        """Validate the event, and return a copy that refers to its node or link by id.

        Args:
            topology: The network in which the event occurs.

        Raises:
            InputError: The time or the action is invalid, or the element is not in `topology`.
        """
        validate_quantity(self.time, "the time of an event", MAX_TIME)
        has_single_element = (self.node is None) != (self.link is None)
        if self.action not in ("fail", "recover") or not has_single_element:
            raise InputError(
                'an event needs the action "fail" or "recover", and either a node or a link; '
                f"got action={self.action!r:.60}, node={self.node!r:.60}, link={self.link!r:.60}"
            )
        if self.node is not None:
            node_index = topology.find_node(str(self.node))
            return self._replace(node=topology.nodes[node_index].id)
        link_id = str(self.link)
        if link_id not in topology.link_index:
            link_id = find_link_id(topology, link_id)
        return self._replace(link=link_id)

    def invert_action(self) -> "Event":
        """Return the recovery that undoes this failure, or the failure that undoes this recovery."""
        return self._replace(action="recover" if self.action == "fail" else "fail")


class EventSpec(Settings, coerce_numbers_to_str=True):
    """The schema of an event in a scenario or an event file."""

    time: float = Field(ge=0)
    action: Literal["fail", "recover"]
    node: str | None = None
    link: str | None = None

    def to_event(self) -> Event:
        """Return the `Event`, whose node or link is not yet resolved against a topology."""
        return Event(**dict(self))
