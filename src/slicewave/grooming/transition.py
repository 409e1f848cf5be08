"""The step from an existing plan to the next: the equipment that it retires, and its limit on reroutes."""

from typing import Any, Self

from pydantic import Field, field_validator

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.settings import Settings
from slicewave.grooming.rules import Rules
from slicewave.network.element_names import find_link_id
from slicewave.network.topology import Topology


class Transition(Settings, coerce_numbers_to_str=True):
    """What one step from an existing plan removes, and how many flows it may move."""

    retire_link: tuple[str, ...] = ()
    """The links to remove, with the lightpaths on them, each by its id or its end nodes."""
    retire_mode: tuple[str, ...] = ()
    """The modes to remove, with the lightpaths that cannot change to another mode of the same part."""
    max_reroutes: int | None = Field(None, ge=0, le=10**9)
    """The maximum number of flows in service that change route by choice; by default unlimited."""

    @field_validator("retire_link", "retire_mode", mode="before")
    @classmethod
    def _accept_single_name(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @property
    def retires_equipment(self) -> bool:
        """Whether any link or mode is retired."""
        return bool(self.retire_link or self.retire_mode)

    def resolve_names(self, topology: Topology, rules: Rules) -> Self:
        """Return a copy that names each link by its id, and each link and mode once.

        Args:
            topology: The network, including the links to retire.
            rules: The rules, whose modes include those to retire.

        Raises:
            InputError: A link or a mode is unknown, or every link or every mode would be retired.
        """
        with prefix_errors("--retire-link"):
            link_ids = [
                name if name in topology.link_index else find_link_id(topology, name)
                for name in self.retire_link
            ]
        if link_ids and set(link_ids) == topology.link_index.keys():
            raise InputError("--retire-link: every link is retired; add the replacement to the topology")
        mode_names = [mode.name for mode in rules.modes]
        for name in self.retire_mode:
            if name not in mode_names:
                hint = format_suggestion(name, mode_names, "name a row of --modes")
                raise InputError(f'--retire-mode: there is no mode "{name}"{hint}')
        if mode_names and set(mode_names) <= set(self.retire_mode):
            raise InputError("--retire-mode: every mode is retired; add the replacement to --modes")
        unique_names = {
            "retire_link": tuple(dict.fromkeys(link_ids)),
            "retire_mode": tuple(dict.fromkeys(self.retire_mode)),
        }
        return self.model_copy(update=unique_names)
