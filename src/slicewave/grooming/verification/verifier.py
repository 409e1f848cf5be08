"""The definition of a valid plan. It deliberately shares no logic with the solvers or the state.

`verify_plan_validity` checks and measures a complete plan. The `Verifier` behind it, in `flow_verifier`, also
checks flows as they arrive and depart.

A plan is valid if all of the following hold. Each rule is followed by the code that enforces it.

1. Each flow is either routed or blocked, and each routed, protected flow has a backup or a reason why not
   (`completeness.check_completeness`).
2. Each lightpath follows a simple path, in a known mode, within reach and with enough signal quality. It ends
   at routers, and bypasses only ROADMs (`TopologyIndex.build_path_info`).
3. Its slots exist on every link and are used by no other lightpath, and no node exceeds its transceivers or
   its add/drop banks (`LightpathLedger.set_up_lightpath`).
4. Every existing lightpath is retained, in a mode of its part, and only orderable modes are bought
   (`installed_base`). Retired links and modes are not in the problem, so no lightpath can use them.
5. No flow or new lightpath crosses a failed node or link (`Verifier._check_not_failed`).
6. Each working and backup route joins its endpoints without visiting a router twice, within `max_chain` and
   the latency bound, and shares no dedicated lightpath (`Verifier._allocate_route`).
7. Each working route is within the detour limit, if that is hard (`Verifier._allocate_flow`).
8. No route crosses what its flow avoids, and the services of a disjoint group are disjoint
   (`ServiceChecker`).
9. A backup shares with its working route exactly the risks that it declares
   (`FailureLoads.check_shared_risks`).
10. No lightpath exceeds its capacity in any direction or period, either without a failure or after any single
    failure has moved the affected flows to their backups (`FailureLoads.check_capacity`).
11. At most `max_reroutes` flows leave a route on which they could stay (`check_reroute_limit`).
12. No lightpath uses the spectrum that is to be freed (`check_freed_spectrum`).
"""

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Plan
from slicewave.grooming.problem import Problem
from slicewave.grooming.verification.completeness import check_completeness
from slicewave.grooming.verification.flow_verifier import Verifier
from slicewave.grooming.verification.freed_slots import check_freed_spectrum
from slicewave.grooming.verification.installed_base import find_retunes, list_purchases
from slicewave.grooming.verification.lightpath_ledger import ActiveLightpath
from slicewave.grooming.verification.metrics import Measures, measure_plan
from slicewave.grooming.verification.packed_loads import pack_demands, unpack_loads
from slicewave.grooming.verification.reroute_limit import check_reroute_limit


def verify_plan_validity(problem: Problem, plan: Plan) -> Measures:
    """Check a plan against its problem, and measure it.

    Args:
        problem: The network, the traffic, the rules and the existing plan.
        plan: The plan to check.

    Returns:
        The plan's metrics.

    Raises:
        VerificationError: The plan is invalid. The message names the lightpath or flow at fault.
    """
    measures = _PlanVerifier(problem).check_plan(problem, plan)
    if problem.transition.max_reroutes is not None:
        check_reroute_limit(problem, plan, problem.transition.max_reroutes, Verifier(problem).try_add)
    if problem.freed_spectrum is not None:
        check_freed_spectrum(problem, plan, measures, problem.freed_spectrum)
    return measures


class _PlanVerifier(Verifier):
    """Checks all the flows of a plan at once, so that the capacity of each lightpath is checked only once."""

    def check_plan(self, problem: Problem, plan: Plan) -> Measures:
        """Check and measure a complete plan, on a verifier without flows. It leaves out the reroute limit."""
        check_completeness(problem.flows, plan)
        lightpaths = self._set_up_plan_lightpaths(problem, plan)
        purchases = list_purchases(problem, plan, [not active.is_existing for active in lightpaths])
        self.require_no_failed_elements()
        for flow, load in zip(problem, pack_demands(problem.flows.gbps), strict=True):
            if flow.id in plan.chains:
                partial_backup = plan.partial_backups.get(flow.id)
                shared_risks = partial_backup.shared_risks if partial_backup else ()
                route = plan.route(flow.id)
                backup = plan.get_backup_route(flow.id)
                self._allocate_flow(flow, load, route, backup, switched=False, shared_risks=shared_risks)

        peak_loads = []
        working_loads = np.zeros((len(lightpaths), self.periods), np.int64)
        for index, active in enumerate(lightpaths):
            forward_peak = self._failure_loads.check_capacity((active, False))
            reverse_peak = self._failure_loads.check_capacity((active, True))
            peak_loads.append(max(forward_peak, reverse_peak))
            working_loads[index] = unpack_loads(active.loads, self.periods).max(axis=0)

        routes = {}
        backups = {}
        for flow_id, (_, _, working_allocation, backup_allocation) in self._allocations.items():
            _, delay, length = working_allocation
            routes[flow_id] = delay, length
            backup_arcs, delay, length = backup_allocation
            if backup_arcs:
                backups[flow_id] = delay, length
        is_new = [not active.is_existing for active in lightpaths]
        return measure_plan(
            self.topology_index, problem, plan, is_new, purchases, working_loads, peak_loads, routes, backups
        )

    def _set_up_plan_lightpaths(self, problem: Problem, plan: Plan) -> list[ActiveLightpath]:
        """Set up the new lightpaths of `plan`, check that it has every existing one, and return them all."""
        retunes = find_retunes(problem, plan)
        for earlier_lightpath in retunes.values():
            self.tear_down_lightpath(earlier_lightpath)
        unlisted_existing = dict(self._active_lightpaths)
        lightpaths = []
        for index, listed_lightpath in enumerate(plan.lightpaths):
            lightpath = listed_lightpath.canonicalise(self._one_way)
            name = f"lightpath {plan.lightpath_ids[index]}"
            if lightpath in unlisted_existing and index not in retunes:
                active = unlisted_existing.pop(lightpath)
                active.name = name
            else:
                active = self._ledger.set_up_lightpath(lightpath, self.elapsed_time, name)
                active.is_existing = index in retunes
            lightpaths.append(active)
        if unlisted_existing:
            missing_lightpath = next(iter(unlisted_existing))
            raise VerificationError(f"the existing lightpath {missing_lightpath} is not in the plan")
        return lightpaths
