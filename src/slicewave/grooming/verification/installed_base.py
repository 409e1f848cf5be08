"""The verifier's checks of what a plan does with installed equipment: retunes, spares and purchases."""

from collections import Counter
from collections.abc import Sequence

from slicewave.core.errors import VerificationError
from slicewave.grooming.plan import Lightpath, Plan
from slicewave.grooming.problem import Problem


def find_retunes(problem: Problem, plan: Plan) -> dict[int, Lightpath]:
    """Return the existing lightpaths that a plan retunes, by their index in the plan.

    Such a lightpath keeps its id and its path. It may move to other slots if its mode changes, or if the
    problem has spectrum to free.

    Args:
        problem: The problem, with the existing plan.
        plan: The plan to check.

    Raises:
        VerificationError: The new mode belongs to another part.
    """
    one_way = problem.rules.one_way
    part_names: dict[str | None, str] = {mode.name: mode.part_name for mode in problem.rules.modes}
    listed = {lightpath.canonicalise(one_way) for lightpath in plan.lightpaths}
    changes = {}
    for lightpath_id, existing in zip(
        problem.existing.lightpath_ids, problem.existing.lightpaths, strict=True
    ):
        index = plan.index_by_id.get(lightpath_id)
        if index is None:
            continue
        earlier = existing.canonicalise(one_way)
        current = plan.lightpaths[index].canonicalise(one_way)
        if current == earlier or (current.path, current.links) != (earlier.path, earlier.links):
            continue
        if current.mode == earlier.mode and problem.freed_spectrum is None:
            continue
        if part_names.get(current.mode) == part_names.get(earlier.mode):
            changes[index] = earlier
        elif earlier not in listed:
            raise VerificationError(
                f"the existing lightpath {earlier} is not in the plan: it cannot change to mode "
                f'"{current.mode}", which is not a mode of the same part'
            )
    return changes


def list_purchases(problem: Problem, plan: Plan, is_new: Sequence[bool]) -> list[tuple[str, ...]]:
    """Return, for each lightpath of a plan, the ids of the end nodes for which a transceiver is bought.

    Each end of a new lightpath takes a spare of its node and part if one is left. Lightpaths in modes that
    are not orderable choose first.

    Args:
        problem: The problem, with its spare transceivers.
        plan: A plan whose lightpaths have known modes.
        is_new: For each lightpath, whether the plan adds it.

    Raises:
        VerificationError: A transceiver would be bought for a mode that is not orderable.
    """
    modes = {mode.name: mode for mode in problem.rules.modes}
    unorderable_names = {name for name, mode in modes.items() if not mode.orderable}
    spare_counts = Counter(problem.spares)
    purchases: list[tuple[str, ...]] = [()] * len(plan.lightpaths)
    new_indices = [index for index, flag in enumerate(is_new) if flag]
    for index in sorted(new_indices, key=lambda index: plan.lightpaths[index].mode not in unorderable_names):
        _, path, _, mode_name = plan.lightpaths[index]
        part_name = "" if mode_name is None else modes[mode_name].part_name
        for node in (path[0], path[-1]):
            if spare_counts[node, part_name] > 0:
                spare_counts[node, part_name] -= 1
            elif mode_name in unorderable_names:
                raise VerificationError(
                    f'lightpath {plan.lightpath_ids[index]} needs a new transceiver at "{node}", but mode '
                    f'"{mode_name}" is not orderable'
                )
            else:
                purchases[index] += (node,)
    return purchases
