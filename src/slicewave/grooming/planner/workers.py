"""The workers of the search, which anneal in parallel and periodically adopt the best one's solution.

This is a population with selection, as in "go with the winners" (Aldous and Vazirani, 1994). Workers interact
only between rounds, and a round is a fixed amount of counted work, so threads change only the time taken.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

from slicewave.graph.sparse_set import add_member, has_member
from slicewave.grooming.model.spectrum import get_arc_lightpath
from slicewave.grooming.planner.kernel_dispatch import RESTORE_BEST, RESTORE_COPY, run_task
from slicewave.grooming.planner.solution import Snapshot, Solution
from slicewave.grooming.planner.stages import Stage
from slicewave.grooming.planner.workspace import Workspace
from slicewave.jit import inline, kernel


class Worker(NamedTuple):
    """One solution, and the memory to search from it."""

    solution: Solution
    workspace: Workspace

    def run_task(self, task: int, stage: Stage, work_units: int = 0) -> bool:
        """Run `task` for about `work_units`, and return whether it has more work to do."""
        return run_task(task, self.solution, self.workspace, stage, work_units)

    def get_best_rank(self) -> tuple[float, ...]:
        """Return the `SolutionRank` of its best solution."""
        return self.solution.best_rank.item(0)

    def copy_restrictions_from(self, other: "Worker") -> None:
        """Adopt the risks, links and limits that `other` has derived for each flow."""
        for field in ("is_trapped", "max_backup_distance"):
            self.solution.flows[field] = other.solution.flows[field]
        self.solution.shared_risks[:] = other.solution.shared_risks
        self.solution.reserved_risks[:] = other.solution.reserved_risks
        self.solution.groups.reserved_links[:] = other.solution.groups.reserved_links

    def copy_best_from(self, other: "Worker") -> None:
        """Replace its best solution with that of `other`, if that ranks lower."""
        if other.get_best_rank() < self.get_best_rank():
            _copy_snapshot(other.solution.best, self.solution.best, len(self.solution.flows))
            self.solution.best_rank[:] = other.solution.best_rank

    def copy_current_from(self, other: "Worker", stage: Stage) -> None:
        """Continue from the accepted solution of `other`."""
        _copy_snapshot(other.solution.accepted, self.solution.accepted, len(self.solution.flows))
        self.workspace.control[:] = other.workspace.control
        self.run_task(RESTORE_COPY, stage)


class Population:
    """Runs `workers` on the calling thread and on `thread_count` - 1 threads of `executor`."""

    def __init__(self, workers: Sequence[Worker], executor: Executor, thread_count: int) -> None:
        self._workers = workers
        self._executor = executor
        self._thread_count = min(thread_count, len(workers))

    def run_round(self, task: int, stage: Stage, work_units: int) -> bool:
        """Run `task` for about `work_units` in every worker, and return whether all have more work to do."""

        def run_workers(thread: int) -> bool:
            workers = self._workers[thread :: self._thread_count]
            unfinished_count = sum(worker.run_task(task, stage, work_units) for worker in workers)
            return unfinished_count == len(workers)

        futures = [self._executor.submit(run_workers, thread) for thread in range(1, self._thread_count)]
        outcomes = [run_workers(0), *(future.result() for future in futures)]
        return all(outcomes)

    def get_best_worker(self) -> Worker:
        """Return the first of the workers whose best solution ranks lowest."""
        return min(self._workers, key=Worker.get_best_rank)

    def select_solutions(self, stage: Stage) -> None:
        """Replace the solutions of the half of the workers with the higher energy by those of the others."""
        self._share_best()
        controls = [worker.workspace.control[0] for worker in self._workers]
        penalty = min(control.overload_penalty for control in controls)
        energies = [control.energy + penalty * control.overload for control in controls]
        order = sorted(range(len(energies)), key=energies.__getitem__)
        for rank in range(len(order) // 2):
            self._workers[order[-1 - rank]].copy_current_from(self._workers[order[rank]], stage)

    def restore_best(self, stage: Stage) -> None:
        """Return every worker to the best solution of any, with the restrictions of the first worker."""
        self._share_best()
        for worker in self._workers:
            worker.copy_restrictions_from(self._workers[0])
            worker.run_task(RESTORE_BEST, stage)

    def _share_best(self) -> None:
        best_worker = self.get_best_worker()
        for worker in self._workers:
            worker.copy_best_from(best_worker)


@kernel
def _copy_snapshot(source: Snapshot, target: Snapshot, flow_count: int) -> None:
    """Overwrite `target` with `source`, and mark the lightpaths and routes that this affects as stale."""
    for lightpath in range(len(source.lightpaths)):
        if not _is_same_lightpath(source, target, lightpath):
            target.lightpaths[lightpath] = source.lightpaths[lightpath]
            for hop in range(source.lightpaths[lightpath].hops):
                target.paths[lightpath, hop] = source.paths[lightpath, hop]
            add_member(target.stale_lightpaths, lightpath)
    for route in range(len(source.arc_counts)):
        is_stale = target.arc_counts[route] != source.arc_counts[route]
        if route >= flow_count:  # the load of a backup depends on its working route
            is_stale |= has_member(target.stale_routes, route - flow_count)
        target.arc_counts[route] = source.arc_counts[route]
        for position in range(source.arc_counts[route]):
            arc = source.chains[route, position]
            is_stale |= arc != target.chains[route, position]
            is_stale |= has_member(target.stale_lightpaths, get_arc_lightpath(arc))
            target.chains[route, position] = arc
        if is_stale:
            add_member(target.stale_routes, route)


@inline
def _is_same_lightpath(first: Snapshot, second: Snapshot, lightpath: int) -> bool:
    """Return whether the row `lightpath` is unused in both snapshots, or has the same path, slot and mode."""
    row = first.lightpaths[lightpath]
    other_row = second.lightpaths[lightpath]
    if row.hops != other_row.hops:
        return False
    for hop in range(row.hops):
        if first.paths[lightpath, hop] != second.paths[lightpath, hop]:
            return False
    return not row.hops or (row.slot == other_row.slot and row.mode == other_row.mode)
