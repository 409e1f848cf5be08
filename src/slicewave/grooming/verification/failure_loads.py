"""Which failures a backup covers, and the load on each lightpath under every single failure.

A failure removes each flow that it hits from the whole of its working route, and loads the flow's shared
backup if that covers the failure. A 1+1 flow loads both of its routes at all times, whatever has failed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Risk
from slicewave.grooming.verification.lightpath_ledger import ActiveLightpath, Arc, FlowAllocation
from slicewave.grooming.verification.packed_loads import PackedLoad, unpack_loads
from slicewave.grooming.verification.topology_index import TopologyIndex
from slicewave.quantities import format_units


class FailureLoads:
    """How the load of each arc changes under each single failure.

    No failure can raise a load until some flow has a backup, so the changes are tracked only from then on.
    Likewise, site failures are tracked only once some backup covers one.

    Attributes:
        deltas: By arc and then by risk, the load that the risk's failure adds, which may be negative.
        is_tracking: Whether `deltas` is maintained.
    """

    def __init__(self, topology_index: TopologyIndex, periods: int) -> None:
        self.deltas: dict[Arc, dict[Risk, PackedLoad]] = defaultdict(dict)
        self.is_tracking = False
        self._periods = periods
        self._protects_sites = topology_index.rules.protect_against == "nodes"
        self._tracks_sites = self._protects_sites

    def check_shared_risks(self, allocation: FlowAllocation, declared_risks: Sequence[Risk]) -> None:
        """Check that a flow's routes share exactly `declared_risks`, and that its backup covers some risk."""
        flow, _, (working_arcs, _, _), (backup_arcs, _, _) = allocation
        risks = self._collect_risks_to_cover(working_arcs, backup_arcs)
        shared_risks = risks & self._collect_risks(backup_arcs, includes_sites=True)
        if undeclared_risks := shared_risks.difference(declared_risks):
            raise VerificationError(
                f'flow "{flow.id}": its route and its backup share the {min(undeclared_risks)}'
            )
        if surplus_risks := Counter(declared_risks) - Counter(shared_risks):
            raise VerificationError(
                f'flow "{flow.id}": shared_risks lists the {min(surplus_risks)}, '
                "which is repeated, or which its route and its backup do not share"
            )
        if shared_risks == risks:
            raise VerificationError(f'flow "{flow.id}": its partial backup shares every risk of its route')

    def start_tracking(self, allocations: Iterable[FlowAllocation], needs_sites: bool) -> None:
        """Compute `deltas` for the recorded `allocations`, unless it has all the failures that are needed."""
        if self.is_tracking and (self._tracks_sites or not needs_sites):
            return
        self.is_tracking = True
        self._tracks_sites |= needs_sites
        self.deltas.clear()
        for allocation in allocations:
            self.update_deltas(allocation, 1)

    def update_deltas(self, allocation: FlowAllocation, sign: int) -> None:
        """Add (`sign` = 1) or remove (`sign` = -1) one flow's contribution to `deltas`."""
        flow, load, (working_arcs, _, _), (backup_arcs, _, _) = allocation
        if flow.service_rules.one_plus_one:
            return
        self._add_deltas(working_arcs, self._collect_risks(working_arcs, self._tracks_sites), -sign * load)
        if backup_arcs:
            covered_risks = self._collect_risks_to_cover(working_arcs, backup_arcs)
            covered_risks -= self._collect_risks(backup_arcs, self._tracks_sites)
            self._add_deltas(backup_arcs, covered_risks, sign * load)

    def remove_lightpath(self, active: ActiveLightpath) -> None:
        """Delete the entries of a lightpath that has been torn down."""
        self.deltas.pop((active, False), None)
        self.deltas.pop((active, True), None)

    def check_capacity(self, arc: Arc) -> int:
        """Check the load of `arc` in every period, under each failure or none, and return its peak."""
        active, is_reversed = arc
        working_load = active.loads[is_reversed]
        risks: list[Risk | None] = [None]  # None is the case without a failure
        packed_loads = [working_load]
        for risk, delta in self.deltas.get(arc, {}).items():
            if delta:
                risks.append(risk)
                packed_loads.append(working_load + delta)

        loads = unpack_loads(packed_loads, self._periods)
        worst_case, period = divmod(int(loads.argmax()), self._periods)
        peak_load = int(loads[worst_case, period])
        capacity = active.path_info.capacity
        if peak_load > capacity:
            worst_risk = risks[worst_case]
            condition = ""
            if worst_risk:
                condition = f" when the {worst_risk} {'fails' if worst_risk.kind == 'node' else 'is cut'}"
            raise VerificationError(
                f"{active} carries {format_units(peak_load)} Gbps in period {period + 1}{condition}, "
                f"but may carry {format_units(capacity)} Gbps"
            )
        return peak_load

    def _add_deltas(self, arcs: Sequence[Arc], risks: set[Risk], change: PackedLoad) -> None:
        for arc in arcs:
            deltas = self.deltas[arc]
            for risk in risks:
                deltas[risk] = deltas.get(risk, 0) + change

    def _collect_risks(self, arcs: Sequence[Arc], includes_sites: bool) -> set[Risk]:
        """Return the links and SRLGs, and optionally the sites, whose failure interrupts the route `arcs`."""
        risks: set[Risk] = set()
        for active, _ in arcs:
            risks.update(active.path_info.link_risks)
            if includes_sites:
                risks.update(active.path_info.site_risks)
        return risks

    def _collect_risks_to_cover(self, working_arcs: Sequence[Arc], backup_arcs: Sequence[Arc]) -> set[Risk]:
        """Return the risks of a working route that its backup should not share.

        An endpoint is among them only if the backup has another one, as a dual-homed flow's does.
        """
        risks = self._collect_risks(working_arcs, self._protects_sites)
        if backup_arcs:
            for endpoint, backup_endpoint in zip(
                *map(_get_endpoints, (working_arcs, backup_arcs)), strict=True
            ):
                if endpoint != backup_endpoint:
                    risks.add(Risk("node", endpoint))
                elif self._protects_sites:
                    risks.remove(Risk("node", endpoint))
        return risks


def _get_endpoints(arcs: Sequence[Arc]) -> tuple[str, str]:
    """Return the ids of the nodes at which the route `arcs` starts and ends."""
    first, is_first_reversed = arcs[0]
    last, is_last_reversed = arcs[-1]
    return first.lightpath.path[-1 if is_first_reversed else 0], last.lightpath.path[
        0 if is_last_reversed else -1
    ]
