"""The active lightpaths of a spectrum, indexed by their `Lightpath` values."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.model.index_map import IndexMap
from slicewave.grooming.model.network import NONE, OpticalNetwork
from slicewave.grooming.model.spectrum import create_spectrum, encode_arc, get_arc_lightpath
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.problem import Problem
from slicewave.grooming.state import commits
from slicewave.jit import BoolArray, IntArray
from slicewave.network.failures import FailureSet

NO_ARCS = np.zeros(0, np.int64)

_MAX_CACHED_PATHS = 100_000


class ActiveLightpath(set[Any]):
    """An active lightpath, as the set of the flows whose working route or backup uses it."""

    __slots__ = ("is_existing", "lightpath", "row")
    lightpath: Lightpath
    row: int  # in `Spectrum.lightpaths`
    is_existing: bool  # part of the existing plan, so it is never torn down


class LightpathTable:
    """Sets up and tears down lightpaths, and translates between `Lightpath` values and the kernels' rows.

    Args:
        problem: Gives the topology and rules, and the existing lightpaths and failures to start with.
        network: The arrays of that topology.
        symmetric: Whether every lightpath will carry the same load in both directions.
    """

    def __init__(self, problem: Problem, network: OpticalNetwork, symmetric: bool = False) -> None:
        self.topology = problem.topology
        self.network = network
        self.spectrum = create_spectrum(network, problem.periods, symmetric)
        self.index_map = IndexMap(problem.topology, problem.rules, network)
        self.by_lightpath: dict[Lightpath, ActiveLightpath] = {}
        self.held: frozenset[Lightpath] = frozenset()  # not torn down for now, even if they are empty
        self._by_row: dict[int, ActiveLightpath] = {}
        # A lightpath without its slot -> its fibre indices and mode index.
        self._resolved_paths: dict[tuple[object, ...], tuple[IntArray, int]] = {}
        self._failed_rows: list[int] = []
        self._valid_slots = range(network.slot_count)
        self._start_slots = np.zeros(network.usable.shape[1], np.uint64)  # workspace for first fit
        self._unorderable_modes = {mode.name for mode in problem.rules.modes if not mode.orderable}
        one_way = problem.rules.one_way
        self.existing = tuple(lightpath.canonicalise(one_way) for lightpath in problem.existing.lightpaths)
        for lightpath in self.existing:
            active = self.set_up(lightpath)
            active.is_existing = True
            row = self.spectrum.lightpaths[active.row]
            row.is_existing = True
            row.cost = 0
        if problem.failed_links or problem.failed_nodes:
            failures = FailureSet(problem.topology, problem.failed_nodes, problem.failed_links)
            self.mark_failed(failures.compute_link_mask()[network.link])

    def set_up(self, lightpath: Lightpath) -> ActiveLightpath:
        """Occupy the slots and transceivers of `lightpath`. Raises VerificationError if it is infeasible."""
        slot = lightpath.wavelength
        path_key = lightpath[1:]
        resolved_path = self._resolved_paths.get(path_key)
        if resolved_path is None or slot not in self._valid_slots:  # resolving reports an invalid slot too
            if len(self._resolved_paths) > _MAX_CACHED_PATHS:
                self._resolved_paths.clear()
            resolved_path = self.index_map.resolve_lightpath(lightpath)
            self._resolved_paths[path_key] = resolved_path
        fibres, mode = resolved_path
        row = commits.try_set_up_lightpath(
            self.network, self.spectrum, self._start_slots, fibres, int(slot), mode
        )
        if row < 0:
            raise VerificationError(f"the lightpath {lightpath} {commits.VIOLATION_MESSAGES[row]}")
        active = ActiveLightpath()
        active.lightpath = lightpath
        active.row = row
        active.is_existing = False
        self.by_lightpath[lightpath] = active
        self._by_row[row] = active
        return active

    def tear_down_empty(self, candidates: Iterable[ActiveLightpath]) -> tuple[Lightpath, ...]:
        """Tear down and return those of `candidates` that carry nothing. Repeated ones count once."""
        torn_down = []
        for active in candidates:
            is_needed = len(active) > 0 or active.is_existing or (self.held and active.lightpath in self.held)
            if not is_needed and self.by_lightpath.pop(active.lightpath, None) is active:
                del self._by_row[active.row]
                commits.remove_lightpath(self.network, self.spectrum, active.row)
                torn_down.append(active.lightpath)
        return tuple(torn_down)

    def mark_failed(self, fibre_is_down: BoolArray) -> list[ActiveLightpath]:
        """Mark exactly these fibres as failed, and return the lightpaths that cross them."""
        spectrum = self.spectrum
        spectrum.down[:] = fibre_is_down
        spectrum.lightpaths["down"][self._failed_rows] = False
        self._failed_rows = sorted(set(spectrum.owner[spectrum.down].ravel().tolist()) - {NONE})
        spectrum.lightpaths["down"][self._failed_rows] = True
        return [self._by_row[row] for row in self._failed_rows]

    def find_route_violation(self, route: Route, source: str, target: str) -> str | None:
        """Return why `route` is not a loop-free sequence of lightpaths from `source` to `target`, if so."""
        routers = [source]
        for _, path, _, _ in route:
            if path and path[0] == routers[-1]:
                routers.append(path[-1])
            elif path and path[-1] == routers[-1] and self.network.directions == 2:
                routers.append(path[0])
            else:
                return f'has a gap at node "{routers[-1]}"'
        if routers[-1] != target:
            return f'does not end at its target "{target}"'
        if len(routers) > 2 and len(set(routers)) < len(routers):
            return "stops at a node twice"
        if len(route) > self.network.max_chain:
            return f"has too many lightpaths: {len(route)}, with max_chain={self.network.max_chain}"
        return None

    def resolve_route(
        self, route: Route, source: str, new_lightpaths: list[ActiveLightpath]
    ) -> tuple[list[ActiveLightpath], IntArray]:
        """Return the active lightpaths of `route`, and its arcs in the direction away from `source`.

        Each lightpath that is not active is set up and appended to `new_lightpaths`, so that the caller can
        tear it down again after an error.
        """
        lightpaths = []
        arcs = []
        node = source
        for lightpath in route:
            active = self.by_lightpath.get(lightpath)
            if active is None:
                if lightpath.mode in self._unorderable_modes:
                    raise VerificationError(
                        f"the lightpath {lightpath} is new, but its mode is not orderable"
                    )
                active = self.set_up(lightpath)
                new_lightpaths.append(active)
            path = lightpath.path
            is_reversed = path[0] != node
            lightpaths.append(active)
            arcs.append(encode_arc(active.row, is_reversed))
            node = path[0] if is_reversed else path[-1]
        return lightpaths, np.array(arcs, np.int64)

    def get_lightpath(self, arc: int) -> Lightpath:
        """Return the lightpath of `arc`, even if a kernel set it up without this table."""
        row = get_arc_lightpath(arc)
        if row in self._by_row:
            return self._by_row[row].lightpath
        rows = self.spectrum.lightpaths
        slot = rows["slot"].item(row)
        fibre = rows["first_fibre"].item(row)
        fibres = []
        while fibre != NONE:
            fibres.append(fibre)
            fibre = self.spectrum.next_fibre.item(fibre, slot)
        return self.index_map.build_lightpath(fibres, slot, rows["mode"].item(row))
