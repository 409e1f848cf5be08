"""A placement scenario: a network, a workload, and failures and recoveries."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from slicewave.network.events import Event, EventSpec
from slicewave.placement.state.substrate_state import Transport
from slicewave.placement.workloads import Workload
from slicewave.scenarios.grooming import OpticalScenario


class PlacementScenario(OpticalScenario):
    """A scenario of `place`. Its `rules` and the keys after `transport` apply to lightpaths only."""

    requests: Workload = Workload()
    max_moves: int = Field(0, ge=0)
    """The maximum number of running slices to migrate in order to admit a request."""
    offline: bool = False
    """Whether to place all requests as one set that runs at the same time."""
    bound: bool = False
    """Whether an online run also reports upper bounds on what any solver earns."""
    events: list[EventSpec] = Field(default_factory=list)
    transport: Transport | None = None
    """What carries the virtual links. By default lightpaths, if there are wavelengths and no bandwidths."""
    periods: int | None = Field(None, ge=1)
    """The number of periods in a bandwidth list. By default, that of the existing plan or of the requests."""
    existing: Path | None = None
    """A saved plan's directory or a table of lightpaths, relative to the scenario's file."""
    flow_solver: str | None = None
    """The online solver that routes the virtual links once the hosts are chosen."""
    flow_settings: dict[str, Any] = Field(default_factory=dict)
    """The settings of `flow_solver`."""
    flow_model: Path | None = None
    """The model of a `flow_solver` that is a trained agent, relative to the scenario's file."""

    @classmethod
    def resolve_file_references(cls, document: dict[str, Any], directory: Path) -> None:
        super().resolve_file_references(document, directory)
        if isinstance(document.get("flow_model"), str):
            document["flow_model"] = directory / document["flow_model"]

    def merge_lightpath_options(self, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values for lightpaths that are set, with `overrides`, as options of `place`.

        The settings and the model of the scenario's flow solver do not apply to another one.
        """
        names = ["periods", "existing", "flow_solver"]
        if self.flow_solver in (None, overrides.get("flow_solver", self.flow_solver)):
            names += ["flow_settings", "flow_model"]
        values = {name: getattr(self, name) for name in names if getattr(self, name)}
        return {**self.rules.get_explicit_fields(), **values, **overrides}

    def build_events(self) -> list[Event]:
        return [spec.to_event() for spec in self.events]
