"""The lightpaths, transceivers and spectrum that a placement run uses over time."""

from collections import Counter
from typing import Any

from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.quantities import UNIT, units_up

_FIBRES_PER_LINK = 2
_TRANSCEIVERS_PER_LIGHTPATH = 2


class OpticalUsage:
    """Counts the duplex lightpaths that verified routes use, and keeps their peaks and their mean.

    Args:
        problem: The network. Its existing lightpaths always count.
        topology_index: The verifier's view of it, for the width and the cost of each mode.

    Attributes:
        route_counts: The number of routes on each active lightpath, plus 1 for an existing one.
        peak_transceivers: The highest number of lightpaths that ended at each node id.
    """

    def __init__(self, problem: Problem, topology_index: TopologyIndex) -> None:
        self.route_counts: dict[Lightpath, int] = {}
        self.peak_transceivers: Counter[str] = Counter()
        self._modes = topology_index.modes
        self._has_costs = problem.rules.has_costs
        self._transceivers: Counter[str] = Counter()
        self._wavelength_links = 0
        self._cost = 0  # in units
        self._peak_lightpaths = 0
        self._peak_wavelength_links = 0
        self._peak_cost = 0
        self._is_measuring = False
        self._elapsed_time = 0
        self._lightpath_time = 0  # the integral of the number of lightpaths over `_elapsed_time`
        self.add_lightpaths(problem.existing.lightpaths)
        self._cost = 0  # existing lightpaths are paid for

    def advance_to(self, elapsed_time: int) -> None:
        """Set the time since measurement began, in units."""
        self._lightpath_time += len(self.route_counts) * (elapsed_time - self._elapsed_time)
        self._elapsed_time = elapsed_time

    def start_measuring(self) -> None:
        """Discard the peaks of the warm-up. Only the first call has an effect."""
        if self._is_measuring:
            return
        self._is_measuring = True
        self.peak_transceivers = self._transceivers.copy()
        self._peak_lightpaths = len(self.route_counts)
        self._peak_wavelength_links = self._wavelength_links
        self._peak_cost = self._cost

    def add_lightpaths(self, lightpaths: Route) -> None:
        """Count one more route on each of `lightpaths`."""
        for listed_lightpath in lightpaths:
            lightpath = listed_lightpath.canonicalise(one_way=False)
            route_count = self.route_counts.get(lightpath, 0)
            self.route_counts[lightpath] = route_count + 1
            if not route_count:
                self._update_totals(lightpath, 1)
                self._update_peaks(lightpath)

    def remove_lightpaths(self, lightpaths: Route) -> None:
        """Count one route less on each of `lightpaths`."""
        for listed_lightpath in lightpaths:
            lightpath = listed_lightpath.canonicalise(one_way=False)
            self.route_counts[lightpath] -= 1
            if not self.route_counts[lightpath]:
                del self.route_counts[lightpath]
                self._update_totals(lightpath, -1)

    def compute_mean_lightpaths(self) -> float:
        """Return the mean number of lightpaths over time, or the current number if no time has elapsed."""
        if not self._elapsed_time:
            return float(len(self.route_counts))
        return self._lightpath_time / self._elapsed_time

    def get_peaks(self) -> dict[str, Any]:
        """Return the fields of `PlacementMetrics` that are peaks."""
        return {
            "lightpaths": self._peak_lightpaths,
            "transceivers": self.peak_transceivers.total(),
            "transceiver_cost": self._peak_cost / UNIT if self._has_costs else None,
            "wavelength_links": self._peak_wavelength_links,
        }

    def _update_totals(self, lightpath: Lightpath, sign: int) -> None:
        mode = self._modes[lightpath.mode]
        self._wavelength_links += sign * _FIBRES_PER_LINK * len(lightpath.links) * mode.slot_count
        self._cost += sign * _TRANSCEIVERS_PER_LIGHTPATH * units_up(mode.cost)
        self._transceivers[lightpath.path[0]] += sign
        self._transceivers[lightpath.path[-1]] += sign

    def _update_peaks(self, lightpath: Lightpath) -> None:
        self._peak_lightpaths = max(self._peak_lightpaths, len(self.route_counts))
        self._peak_wavelength_links = max(self._peak_wavelength_links, self._wavelength_links)
        self._peak_cost = max(self._peak_cost, self._cost)
        for node in (lightpath.path[0], lightpath.path[-1]):
            self.peak_transceivers[node] = max(self.peak_transceivers[node], self._transceivers[node])
