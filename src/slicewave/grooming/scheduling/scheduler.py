"""The order of a work order's steps, make-before-break wherever capacity allows.

Every step that is feasible is taken at once. That ends in a deadlock if, for example, two flows need each
other's capacity, or a new lightpath needs the transceivers of one that still carries traffic. A deadlock is
resolved by a goal, which is to empty one obsolete lightpath or to give one flow its final routes. The flows
in its way move to temporary routes. Only if no goal can be reached like that do they lose their backups, and
after that their traffic. Each goal completes one change that is never undone, so the schedule ends.

The method is greedy. An interruption means that it found no way around, and not that none exists.
"""

from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from functools import partial

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Lightpath, Route
from slicewave.grooming.scheduling.transition_state import Routing, TransitionState


class _Impact(IntEnum):
    """The most that a goal may do to the flows in its way."""

    TEMPORARY_ROUTE = 0
    LOSS_OF_BACKUP = 1
    INTERRUPTION = 2
    INTERRUPTION_ONLY = 3  # no temporary route is tried, because one can violate a rule of the goal's flow


_Goal = Callable[[_Impact], bool]  # returns whether it was reached; otherwise it changes nothing


def schedule_steps(state: TransitionState) -> None:
    """Take the steps that bring every lightpath, and every flow in service, to its final state."""
    _Scheduler(state).run()


class _Scheduler:
    def __init__(self, state: TransitionState) -> None:
        self._state = state

    def run(self) -> None:
        # A pass over all goals is expensive, so none follows the first pass that reaches no goal.
        are_passes_useful = True
        while True:
            self._take_feasible_steps()
            goals = list(self._iter_goals())
            if not goals:
                return
            if are_passes_useful:
                are_passes_useful = self._run_pass(goals)
            elif not any(goals[0](impact) for impact in _Impact):
                raise VerificationError("no order of steps leads to the plan. This is a bug")

    def _run_pass(self, goals: list[_Goal]) -> bool:
        """Reach every goal that needs only temporary routes, or else one that interrupts no traffic."""
        reached_count = sum(goal(_Impact.TEMPORARY_ROUTE) for goal in goals)
        return reached_count > 0 or any(goal(_Impact.LOSS_OF_BACKUP) for goal in goals)

    def _take_feasible_steps(self) -> None:
        state = self._state
        previous_step_count = -1
        while len(state.steps) > previous_step_count:
            previous_step_count = len(state.steps)
            for lightpath in list(state.obsolete_lightpaths):
                if not state.list_flows_on([lightpath]):
                    state.retire_lightpath(lightpath)
            for lightpath in list(state.pending_lightpaths):
                state.try_set_up(lightpath)
            for flow_id in state.list_pending_flows():
                final = state.final_routings[flow_id]
                is_moved = state.try_assign(flow_id, final)
                if not is_moved and not state.get_routing(flow_id).backup:  # it has no backup to lose
                    state.try_assign(flow_id, Routing(final.route))
                if not state.get_routing(flow_id).route:  # it need not stay down until a later retune
                    state.try_assign(flow_id, Routing(state.get_route_before_retunes(final.route)))

    def _iter_goals(self) -> Iterator[_Goal]:
        """Yield the goals in the order in which they may interrupt traffic. The first one is reachable."""
        state = self._state
        pending_ids = state.list_pending_flows()
        movable_ids = [
            flow_id
            for flow_id in pending_ids
            if not state.has_final_route(flow_id) and state.is_active(state.final_routings[flow_id].route)
        ]
        for flow_id in movable_ids:
            if not state.get_routing(flow_id).route:
                yield partial(self._move_flow, flow_id)
        lightpaths = sorted(state.obsolete_lightpaths, key=state.get_working_gbps)
        # A lightpath that had to wait for its new slots would be down meanwhile.
        lightpaths = [other for other in lightpaths if not state.waits_for_retune(other)] or lightpaths
        blocking_lightpaths = [lightpath for lightpath in lightpaths if state.may_block_set_up(lightpath)]
        for lightpath in blocking_lightpaths:
            yield partial(self._retire_lightpath, lightpath)
        for flow_id in movable_ids:
            if state.get_routing(flow_id).route:
                yield partial(self._move_flow, flow_id)
        for lightpath in lightpaths:
            if lightpath not in blocking_lightpaths:
                yield partial(self._retire_lightpath, lightpath)
        if not (lightpaths or movable_ids):
            for flow_id in pending_ids:
                yield partial(self._move_backup, flow_id)

    def _retire_lightpath(self, lightpath: Lightpath, impact: _Impact) -> bool:
        """Empty an obsolete lightpath, and tear it down or retune it."""
        state = self._state
        if not state.try_atomically(
            partial(self._evict, state.list_flows_on([lightpath]), [lightpath], impact)
        ):
            return False
        state.retire_lightpath(lightpath)
        for pending_lightpath in list(state.pending_lightpaths):
            state.try_set_up(pending_lightpath)
        return True

    def _move_flow(self, flow_id: str, impact: _Impact) -> bool:
        """Give a flow its final working route."""
        state = self._state
        route = state.final_routings[flow_id].route

        def move() -> bool:
            return self._resolve_conflicts(flow_id, Routing(route), impact) and self._assign_route(
                flow_id, route, (), impact
            )

        return not state.has_final_route(flow_id) and state.try_atomically(move)

    def _move_backup(self, flow_id: str, impact: _Impact) -> bool:
        """Give its final backup to a flow that has its final working route."""
        state = self._state
        final = state.final_routings[flow_id]
        return state.try_atomically(
            lambda: self._resolve_conflicts(flow_id, final, impact) and state.try_assign(flow_id, final)
        )

    def _resolve_conflicts(self, flow_id: str, routing: Routing, impact: _Impact) -> bool:
        """Move the working routes and backups that keep a flow from taking `routing`."""
        conflicts = self._state.find_conflicts(flow_id, routing)
        if conflicts is None:
            return False
        lightpaths = (*routing.route, *routing.backup)
        return all(
            self._evict_backup(other_id, lightpaths, impact) for other_id in conflicts.backups
        ) and self._evict(conflicts.routes, lightpaths, impact, moves_all_routes=True)

    def _evict(
        self,
        flow_ids: list[str],
        lightpaths: Collection[Lightpath],
        impact: _Impact,
        moves_all_routes: bool = False,
    ) -> bool:
        """Move the routes and backups of `flow_ids` off `lightpaths`, and return whether all have left."""
        state = self._state
        unmoved_ids = []
        for flow_id in flow_ids:
            routing = state.get_routing(flow_id)
            if moves_all_routes or not set(routing.route).isdisjoint(lightpaths):
                has_left = self._evict_route(flow_id, lightpaths, impact)
            else:
                has_left = not routing.backup or self._evict_backup(flow_id, lightpaths, impact)
            if not has_left:
                if impact < _Impact.INTERRUPTION:
                    return False
                unmoved_ids.append(flow_id)
        for flow_id in unmoved_ids:  # last, so that the interruption belongs to the goal's own step
            state.interrupt(flow_id)
        return True

    def _evict_route(self, flow_id: str, lightpaths: Collection[Lightpath], impact: _Impact) -> bool:
        """Move a flow to a working route that avoids `lightpaths`."""
        state = self._state
        if impact == _Impact.INTERRUPTION_ONLY:
            return False
        final_route = state.final_routings[flow_id].route
        is_final_route_clear = set(final_route).isdisjoint(lightpaths)
        if is_final_route_clear and self._assign_route(flow_id, final_route, lightpaths, impact):
            return True
        route = state.find_temporary_route(flow_id, lightpaths)
        if route and self._assign_route(flow_id, route, lightpaths, impact):
            return True
        backup = state.get_routing(flow_id).backup
        if not backup or not set(backup).isdisjoint(lightpaths) or impact < _Impact.LOSS_OF_BACKUP:
            return False

        def switch_to_backup() -> bool:
            """Take the reserved capacity from the other backups that share it."""
            conflicts = state.find_conflicts(flow_id, Routing(backup))
            if conflicts is None or conflicts.routes:
                return False
            for other_id in conflicts.backups:
                self._evict_backup(other_id, (*lightpaths, *backup), impact)
            return self._assign_route(flow_id, backup, lightpaths, impact)

        return state.try_atomically(switch_to_backup)

    def _evict_backup(self, flow_id: str, lightpaths: Collection[Lightpath], impact: _Impact) -> bool:
        """Give a flow a backup that avoids `lightpaths`, or none if `impact` allows that."""
        route = self._state.get_routing(flow_id).route
        if self._assign_protected_route(flow_id, route, lightpaths):
            return True
        if impact < _Impact.LOSS_OF_BACKUP:
            return False
        self._state.release_backup(flow_id)
        return True

    def _assign_route(
        self, flow_id: str, route: Route, excluded: Collection[Lightpath], impact: _Impact
    ) -> bool:
        """Move a flow to `route`. If it has a backup, it gets one that avoids `excluded`, where possible."""
        state = self._state
        if state.get_routing(flow_id).backup and state.final_routings[flow_id].backup:
            if self._assign_protected_route(flow_id, route, excluded):
                return True
            if impact < _Impact.LOSS_OF_BACKUP:
                return False
        return state.try_assign(flow_id, Routing(route))

    def _assign_protected_route(self, flow_id: str, route: Route, excluded: Collection[Lightpath]) -> bool:
        """Move a flow to `route` with its final backup, its current one, or else a temporary one."""
        state = self._state
        final = state.final_routings[flow_id]
        candidates = [state.get_routing(flow_id)._replace(route=route)]
        if route == final.route and final.backup:
            candidates.insert(0, final)
        for routing in candidates:
            if set(routing.backup).isdisjoint(excluded) and state.try_assign(flow_id, routing):
                return True
        backup = state.find_temporary_backup(flow_id, route, excluded)
        return bool(backup) and state.try_assign(flow_id, Routing(route, backup))
