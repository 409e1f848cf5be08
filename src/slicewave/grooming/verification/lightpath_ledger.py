"""The verifier's record of the lightpaths that are set up, and of the slots and equipment that they use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.flows import Flow
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.verification.fragmentation import FragmentationSampler
from slicewave.grooming.verification.packed_loads import PackedLoad
from slicewave.grooming.verification.topology_index import LightpathPathInfo, TopologyIndex
from slicewave.jit import FloatArray


class ActiveLightpath:
    """A lightpath that is set up, with its load. `LightpathLedger` initialises every field."""

    __slots__ = (
        "flow_count",
        "flow_endpoints",
        "is_existing",
        "lightpath",
        "loads",
        "name",
        "path_info",
        "setup_time",
        "slot_mask",
        "users",
    )
    lightpath: Lightpath
    name: str | None  # for error messages; by default they describe its path and wavelength
    path_info: LightpathPathInfo
    slot_mask: int  # the slots that it occupies
    setup_time: int  # the value of `Verifier.elapsed_time` when it was set up
    is_existing: bool  # it stays when it is empty, as those of the existing plan do
    flow_count: int  # the working and backup routes that traverse it
    loads: list[PackedLoad]  # the traffic without a failure, in the forward and the reverse direction
    flow_endpoints: list[tuple[str, str] | None]  # if dedicated: the source and target in each direction
    users: (
        list[tuple[Flow, bool]] | None
    )  # once a dedicated flow uses it: each flow, and whether it is reversed

    @property
    def slots(self) -> range:
        """The indices of the slots that it occupies."""
        return range(self.lightpath.wavelength, self.slot_mask.bit_length())

    def __str__(self) -> str:
        return self.name or f"the lightpath {self.lightpath}"


# These are plain tuples because a simulation creates millions of them.
Arc = tuple[ActiveLightpath, bool]  # one direction of a lightpath: (lightpath, is_reversed)
RouteAllocation = tuple[Sequence[Arc], int, int]  # (arcs, delay, length)
FlowAllocation = tuple[Flow, PackedLoad, RouteAllocation, RouteAllocation]  # the last is the backup


class LightpathLedger:
    """Checks each lightpath that is set up against the network and against the other lightpaths.

    Attributes:
        active: The lightpaths that are set up, by their canonical form.
        fragmentation: The samples of the occupied slots over time.
    """

    def __init__(self, topology_index: TopologyIndex) -> None:
        self.active: dict[Lightpath, ActiveLightpath] = {}
        self._topology_index = topology_index
        fibre_count = 2 * len(topology_index.links)
        self._occupied_slot_masks = [0] * fibre_count
        usable_slot_masks = [
            link.usable_slot_mask for link in topology_index.links.values() for _ in range(2)
        ]
        self.fragmentation = FragmentationSampler(usable_slot_masks, self._occupied_slot_masks)
        self._past_slot_time = [0] * fibre_count  # slots × lifetime, over the lightpaths that were torn down
        self._transceivers_in_use: Counter[tuple[str, str]] = Counter()  # by node and role
        # By the id of each node with `add_drop_banks`, the number of lightpaths that end there on each slot.
        self._add_drop_counts: dict[str, Counter[int]] = defaultdict(Counter)

    def set_up_lightpath(self, lightpath: Lightpath, time: int, name: str | None = None) -> ActiveLightpath:
        """Check a lightpath in canonical form, and allocate its slots and transceivers at `time`."""
        if time > self.fragmentation.next_time:
            self.fragmentation.sample_before(time)
        active = ActiveLightpath()
        active.lightpath = lightpath
        active.name = name
        active.setup_time = time
        active.is_existing = False
        active.flow_count = 0
        active.loads = [0, 0]
        active.flow_endpoints = [None, None]
        active.users = None

        topology_index = self._topology_index
        path_info = topology_index.path_cache.get(lightpath[1:])  # the key omits the wavelength
        if path_info is None:
            path_info = topology_index.build_path_info(lightpath, active)
        active.path_info = path_info

        wavelength = lightpath.wavelength
        if wavelength not in topology_index.wavelengths:
            raise VerificationError(f"{active}: there is no wavelength {wavelength}")
        slot_mask = path_info.width_mask << int(wavelength)
        active.slot_mask = slot_mask
        if slot_mask & path_info.usable_slot_mask != slot_mask:
            raise VerificationError(self._describe_unusable_slot(active))

        occupied_slot_masks = self._occupied_slot_masks
        for fibre in path_info.fibres:
            if occupied_slot_masks[fibre] & slot_mask:
                raise VerificationError(self._describe_slot_conflict(active, fibre))
            occupied_slot_masks[fibre] |= slot_mask

        for node, role, max_count in path_info.transceiver_limits:
            self._transceivers_in_use[node, role] += 1
            count = self._transceivers_in_use[node, role]
            if count > max_count:
                raise VerificationError(
                    f'with {active}, {count} lightpaths {role} at "{node}", which has {max_count} '
                    "transceivers"
                )
        for node, bank_count in path_info.bank_limits:
            self._occupy_add_drop_bank(active, node, bank_count)
        self.active[lightpath] = active
        return active

    def tear_down_lightpath(self, active: ActiveLightpath, time: int) -> None:
        """Release the slots and transceivers of an empty lightpath at `time`."""
        if time > self.fragmentation.next_time:
            self.fragmentation.sample_before(time)
        del self.active[active.lightpath]
        slot_mask = active.slot_mask
        slot_time = (time - active.setup_time) * slot_mask.bit_count()
        occupied_slot_masks = self._occupied_slot_masks
        past_slot_time = self._past_slot_time
        for fibre in active.path_info.fibres:
            occupied_slot_masks[fibre] ^= slot_mask
            past_slot_time[fibre] += slot_time
        for node, role, _ in active.path_info.transceiver_limits:
            self._transceivers_in_use[node, role] -= 1
        for node, _ in active.path_info.bank_limits:
            self._add_drop_counts[node].subtract(active.slots)

    def compute_mean_occupied_slots(self, elapsed_time: int) -> FloatArray:
        """Return the occupied slots by link and direction, averaged over `elapsed_time`.

        If no time has elapsed, return the slots that are currently occupied.
        """
        slot_time = np.array(self._past_slot_time, float)
        elapsed_time = max(elapsed_time, 1)
        for active in self.active.values():
            lifetime = elapsed_time - active.setup_time
            slot_time[active.path_info.fibres] += lifetime * active.slot_mask.bit_count()
        return slot_time.reshape(-1, 2) / elapsed_time

    def _occupy_add_drop_bank(self, active: ActiveLightpath, node: str, bank_count: int) -> None:
        counts = self._add_drop_counts[node]
        for slot in active.slots:
            counts[slot] += 1
            if counts[slot] > bank_count:
                raise VerificationError(
                    f'with {active}, {counts[slot]} lightpaths end at "{node}" on slot {slot}, exceeding '
                    f"add_drop_banks={bank_count}"
                )

    def _describe_unusable_slot(self, active: ActiveLightpath) -> str:
        """Return the error message that names the first link on which a slot of `active` is unusable."""
        links = self._topology_index.links
        hops = zip(active.lightpath.links, pairwise(active.lightpath.path), strict=True)
        tail, head = next(
            endpoints for link_id, endpoints in hops if active.slot_mask & ~links[link_id].usable_slot_mask
        )
        return f'{active}: link "{tail}" - "{head}" lacks or reserves a slot that it needs'

    def _describe_slot_conflict(self, active: ActiveLightpath, fibre: int) -> str:
        """Return the error message that names the lightpath that occupies a slot of `active` on `fibre`."""
        conflicting = next(
            other
            for other in self.active.values()
            if fibre in other.path_info.fibres and other.slot_mask & active.slot_mask
        )
        link_id = self._topology_index.topology.links[fibre // 2].id
        return f'{active} clashes with {conflicting} on link "{link_id}"'
