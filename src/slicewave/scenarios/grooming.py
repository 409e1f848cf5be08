"""A grooming scenario: a network, generated traffic and the rules."""

from pathlib import Path
from typing import Any

from slicewave.formats.modes import read_modes
from slicewave.grooming.flows import Flows
from slicewave.grooming.rules import Rules, Shaping
from slicewave.grooming.traffic.tidal import Tidal
from slicewave.grooming.transition import Transition
from slicewave.network.topology import Topology
from slicewave.scenarios.loader import Scenario


class OpticalScenario(Scenario):
    """The base class of the scenarios that may have lightpaths."""

    rules: Rules = Rules()
    """Its `modes` may be a file, relative to the scenario's own, or the name of a shipped catalogue. Its
    `equipment` is relative to the scenario's file too."""

    @classmethod
    def resolve_file_references(cls, document: dict[str, Any], directory: Path) -> None:
        if isinstance(document.get("existing"), str):
            document["existing"] = directory / document["existing"]
        rules = document.get("rules")
        if isinstance(rules, dict) and isinstance(rules.get("modes"), str):
            path = directory / rules["modes"]
            rules["modes"] = read_modes(path if path.is_file() else rules["modes"])
        if (
            isinstance(rules, dict)
            and isinstance(rules.get("equipment"), str)
            and rules["equipment"] != "default"
        ):
            rules["equipment"] = directory / rules["equipment"]


class GroomingScenario(OpticalScenario):
    """A scenario of `groom`."""

    traffic: Tidal = Tidal()
    shaping: Shaping = Shaping()
    existing: Path | None = None
    """A saved plan's directory or a table of lightpaths, relative to the scenario's file."""
    transition: Transition = Transition()

    def build_flows(self, topology: Topology, seed: int = 0, day: int = 0) -> Flows:
        """Return one day of traffic. All days of one `seed` have the same flow ids and endpoints."""
        return self.traffic.generate(topology, seed, day)
