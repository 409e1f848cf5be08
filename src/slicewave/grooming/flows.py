"""The traffic to groom: directed flows, each with a demand for every period."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slicewave.core import input_limits
from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.priorities import validate_priority
from slicewave.grooming.flow_ids import MIRROR_SUFFIX
from slicewave.grooming.service_rules import NO_SERVICE_RULES, ProtectionKind, ServiceRules
from slicewave.quantities import MAX_QUANTITY, validate_quantity


class _FlowFields(NamedTuple):
    id: str
    source: str
    target: str
    gbps: Sequence[float]
    max_latency_us: float | None
    protected: bool
    service_rules: ServiceRules
    reverse_gbps: Sequence[float] | None


class Flow(_FlowFields):
    """A directed demand between two nodes, as a named tuple. Every argument is also an attribute.

    Args:
        id: Its unique id.
        source: The id or unique label of the node at which it starts.
        target: The id or unique label of the node at which it ends.
        gbps: Its demand in each period.
        max_latency_us: The bound on its latency, or None for no bound.
        protected: Whether it needs a backup route. `protection` and the backup's endpoints imply it.
        service_rules: The keyword-only arguments as one value; `NO_SERVICE_RULES` itself if there are none.
        reverse_gbps: Its demand in each period from target to source, on the same lightpaths. None for a
            one-way flow. Only the links of slices have it.
        protection: "shared", or "1+1" for backup capacity that is shared with nothing.
        dedicated: Whether it has lightpaths of its own, which only its reverse flow may share.
        disjoint_group: The working routes of different services in one group share no link or SRLG.
        avoid: The nodes, links, SRLGs and node tags that neither of its routes may cross.
        backup_source: The node at which its backup starts, if not `source`.
        backup_target: The node at which its backup ends, if not `target`.
        part_of: The id of the service that it is a part or a direction of.
        priority: In a running network, a flow with a higher one is restored first.
        preempt: Whether it may displace running flows and slices of lower `priority`, if it does not fit.

    Raises:
        InputError: `protection` is neither "shared" nor "1+1", `priority` is no integer, or `preempt` is no
            bool.
    """

    __slots__ = ()

    def __new__(
        cls,
        id: str,
        source: str,
        target: str,
        gbps: Sequence[float],
        max_latency_us: float | None = None,
        protected: bool = False,
        service_rules: ServiceRules = NO_SERVICE_RULES,
        reverse_gbps: Sequence[float] | None = None,
        *,
        protection: ProtectionKind | None = None,
        dedicated: bool = False,
        disjoint_group: str | None = None,
        avoid: Iterable[str] = (),
        backup_source: str | None = None,
        backup_target: str | None = None,
        part_of: str | None = None,
        priority: int = 0,
        preempt: bool = False,
    ) -> Self:
        if protection not in (None, "shared", "1+1"):
            raise InputError(f'flow "{id}": protection is {protection!r:.60}; give "shared" or "1+1"')
        validate_priority(priority, preempt)
        avoided_names = (avoid,) if isinstance(avoid, str) else tuple(avoid)
        is_one_plus_one = protection == "1+1"
        values = (
            is_one_plus_one,
            dedicated,
            disjoint_group,
            avoided_names,
            backup_source,
            backup_target,
            part_of,
            priority,
            preempt,
        )
        if values != NO_SERVICE_RULES:
            given = zip(values, service_rules, strict=True)
            service_rules = ServiceRules._make(value or default for value, default in given)
        if service_rules == NO_SERVICE_RULES:
            service_rules = NO_SERVICE_RULES
        elif service_rules.implies_protection:
            protected = True
        protected = protected or protection is not None
        fields = (id, source, target, gbps, max_latency_us, protected, service_rules, reverse_gbps)
        return tuple.__new__(cls, fields)

    @property
    def protection(self) -> ProtectionKind | None:
        """The kind of its backup, or None if it is not protected."""
        if not self.protected:
            return None
        return "1+1" if self.service_rules.one_plus_one else "shared"

    @property
    def dedicated(self) -> bool:
        """Whether it has lightpaths of its own."""
        return self.service_rules.dedicated

    @property
    def disjoint_group(self) -> str | None:
        """The group of services whose working routes are disjoint, if it is in one."""
        return self.service_rules.disjoint_group

    @property
    def avoid(self) -> tuple[str, ...]:
        """The names of what neither of its routes may cross."""
        return self.service_rules.avoid

    @property
    def backup_source(self) -> str | None:
        """The node at which its backup starts, or None if that is `source`."""
        return self.service_rules.backup_source

    @property
    def backup_target(self) -> str | None:
        """The node at which its backup ends, or None if that is `target`."""
        return self.service_rules.backup_target

    @property
    def part_of(self) -> str | None:
        """The id of the service that it is a part or a direction of, if that is stated."""
        return self.service_rules.part_of

    @property
    def priority(self) -> int:
        """Its rank in restoration and pre-emption, in which higher comes first."""
        return self.service_rules.priority

    @property
    def preempt(self) -> bool:
        """Whether it may displace running flows and slices of lower `priority`."""
        return self.service_rules.preempt

    @property
    def service_id(self) -> str:
        """The id that it shares with the other parts of its service, and with its reverse flow "ID/back"."""
        return self.service_rules.part_of or self.id.removesuffix(MIRROR_SUFFIX)


@dataclass(frozen=True, eq=False)
class Flows:
    """A table with one row per flow. Iterating over it yields each row as a `Flow`.

    Attributes:
        ids: The unique id of each flow.
        sources: The id or unique label of each flow's source node.
        targets: The id or unique label of each flow's target node.
        gbps: The demands, indexed by flow and period.
        periods: The names of the periods; empty if they have none.
        max_latency_us: Each flow's latency bound, infinite where it has none; or None if no flow has one.
        origin: The file that the flows were read from, for error messages.
        rows: Each flow's row number in that file.
        notes: What the reader dropped or assumed, including the unit.
        protected: Whether each flow needs a backup route; or None if no flow does.
        service_rules: Each flow's other rules; or None if the table states none. Rules that imply protection
            set `protected`.
        unstated_rules: The fields of `service_rules` for which the file has no column. They are inherited
            from an existing plan.

    Raises:
        InputError: The columns differ in length, an id is repeated, a demand is negative or too large, or
            the table exceeds the input limits.
    """

    ids: tuple[str, ...]
    sources: tuple[str, ...]
    targets: tuple[str, ...]
    gbps: NDArray[np.float64]
    periods: tuple[str, ...] = ()
    max_latency_us: NDArray[np.float64] | None = None
    origin: str = ""
    rows: tuple[int, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    protected: NDArray[np.bool_] | None = None
    service_rules: tuple[ServiceRules, ...] | None = field(default=None, repr=False)
    unstated_rules: frozenset[str] = field(default=frozenset(), repr=False)

    def __post_init__(self) -> None:
        with prefix_errors(self.origin):
            self._check_shapes()
            check_traffic_size(*self.gbps.shape)
        self._check_unique_ids()
        self._check_demands()
        if self.service_rules is not None:
            self._normalise_service_rules(self.service_rules)

    @classmethod
    def from_flows(cls, flows: Iterable[Flow], periods: Sequence[str] = ()) -> Self:
        """Build a table from its rows.

        Args:
            flows: At least one flow. All have the same number of periods.
            periods: The names of the periods.

        Raises:
            InputError: There is no flow, the numbers of periods differ, or the table is invalid.
        """
        rows = list(flows)
        if len({len(flow.gbps) for flow in rows}) != 1:
            raise InputError("give at least one flow, and the same number of demands in each flow's gbps")
        ids, sources, targets, gbps, latency_bounds, protected, service_rules, _ = zip(*rows, strict=True)
        if any(flow.reverse_gbps is not None for flow in rows):
            raise InputError("a table has no column for reverse_gbps; give each direction as a flow")
        bounds_us = np.array([np.inf if bound is None else bound for bound in latency_bounds], np.float64)
        return cls(
            ids,
            sources,
            targets,
            np.array(gbps, np.float64),
            tuple(periods),
            max_latency_us=None if np.isposinf(bounds_us).all() else bounds_us,
            protected=np.array(protected, np.bool_) if any(protected) else None,
            service_rules=service_rules if set(service_rules) != {NO_SERVICE_RULES} else None,
        )

    def _normalise_service_rules(self, service_rules: Iterable[ServiceRules]) -> None:
        """Make empty rules identical to `NO_SERVICE_RULES`, and protect the flows whose rules imply it."""
        normalised = tuple(
            NO_SERVICE_RULES if rules == NO_SERVICE_RULES else rules for rules in service_rules
        )
        object.__setattr__(self, "service_rules", normalised)
        is_implied = np.array([rules.implies_protection for rules in normalised], np.bool_)
        if is_implied.any():
            protected = is_implied if self.protected is None else is_implied | self.protected
            object.__setattr__(self, "protected", protected)

    def _check_shapes(self) -> None:
        if self.gbps.ndim != 2 or not self.gbps.shape[1]:
            raise InputError(
                f"gbps has shape {self.gbps.shape}; demands need a row for each flow and a column for each "
                "period"
            )
        if not len(self.ids) == len(self.sources) == len(self.targets) == len(self.gbps):
            raise InputError(
                f"ids, sources, targets and gbps have lengths {len(self.ids)}, {len(self.sources)}, "
                f"{len(self.targets)} and {len(self.gbps)}; each flow needs an id, a source, a target and a "
                "row of demands"
            )
        for name in ("max_latency_us", "protected", "service_rules"):
            values = getattr(self, name)
            if values is not None and len(values) != len(self):
                raise InputError(f"{name} has {len(values)} values; give one for each flow")

    def _check_unique_ids(self) -> None:
        if len(set(self.ids)) == len(self):
            return
        repeated_id = Counter(self.ids).most_common(1)[0][0]
        first_index = self.ids.index(repeated_id)
        second_index = self.ids.index(repeated_id, first_index + 1)
        location = self.get_location(second_index)
        raise InputError(f'{location}: the id "{repeated_id}" is used twice; give each flow a unique id')

    def _check_demands(self) -> None:
        is_valid = (self.gbps >= 0) & (self.gbps <= MAX_QUANTITY)
        if is_valid.all():
            return
        flow, period = np.argwhere(~is_valid)[0]
        with prefix_errors(self.get_location(flow)):
            validate_quantity(self.gbps[flow, period], f"the demand in period {period + 1}")

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Flow]:
        latency_bounds: Iterable[float | None] = repeat(None)
        if self.max_latency_us is not None:
            latency_bounds = [None if bound == np.inf else bound for bound in self.max_latency_us.tolist()]
        protected = repeat(False) if self.protected is None else self.protected.tolist()
        demands = map(np.ndarray.tolist, self.gbps)
        service_rules = self.service_rules or repeat(NO_SERVICE_RULES)
        rows = zip(
            self.ids,
            self.sources,
            self.targets,
            demands,
            latency_bounds,
            protected,
            service_rules,
            repeat(None),
            strict=False,
        )
        return map(partial(tuple.__new__, Flow), rows)  # avoids a Python-level call to Flow for each row

    @property
    def period_names(self) -> tuple[str, ...]:
        """`periods`, or "p0", "p1" and so on if the periods have no names."""
        return self.periods or tuple(f"p{period}" for period in range(self.gbps.shape[1]))

    def copy_rows(self, indices: list[int], ids: Sequence[str], is_reversed: Sequence[bool] = ()) -> Self:
        """Return a table of copies of the selected flows.

        Args:
            indices: The row to copy for each new flow. A row may be selected more than once.
            ids: The id of each new flow.
            is_reversed: Whether each new flow has its source and target exchanged. By default none has.
        """
        selection = list(zip(indices, is_reversed or [False] * len(ids), strict=True))
        sources = [self.targets[index] if reverse else self.sources[index] for index, reverse in selection]
        targets = [self.sources[index] if reverse else self.targets[index] for index, reverse in selection]
        service_rules = None
        if self.service_rules is not None:
            service_rules = tuple(
                self.service_rules[index].reverse_direction() if reverse else self.service_rules[index]
                for index, reverse in selection
            )
        return replace(
            self,
            service_rules=service_rules,
            ids=tuple(ids),
            sources=tuple(sources),
            targets=tuple(targets),
            gbps=self.gbps[indices],
            max_latency_us=None if self.max_latency_us is None else self.max_latency_us[indices],
            protected=None if self.protected is None else self.protected[indices],
            rows=tuple(self.rows[index] for index in indices) if self.rows else (),
        )

    def remove_protection(self) -> Self:
        """Return a copy in which no flow is protected. The rules for working routes remain."""
        service_rules = self.service_rules and tuple(
            rules.remove_protection() for rules in self.service_rules
        )
        return replace(self, protected=None, service_rules=service_rules)

    def is_protected(self, flow: int) -> bool:
        """Return whether the flow at index `flow` needs a backup route."""
        return self.protected is not None and bool(self.protected[flow])

    def get_service_rules(self, flow: int) -> ServiceRules:
        """Return the rules of the flow at index `flow`."""
        return NO_SERVICE_RULES if self.service_rules is None else self.service_rules[flow]

    def get_service_id(self, flow: int) -> str:
        """Return `Flow.service_id` of the flow at index `flow`."""
        return self.get_service_rules(flow).part_of or self.ids[flow].removesuffix(MIRROR_SUFFIX)

    def get_location(self, flow: int) -> str:
        """Return the file and row, or else the id, of the flow at index `flow`, for an error message."""
        location = f"row {self.rows[flow]}" if self.rows else f'flow "{self.ids[flow]}"'
        return f"{self.origin}, {location}" if self.origin else location


def check_traffic_size(flow_count: int, period_count: int) -> None:
    """Check the size of a traffic table. Readers call this before they allocate the table.

    Args:
        flow_count: The number of flows.
        period_count: The number of periods.

    Raises:
        InputError: Either count, or their product, exceeds its input limit.
    """
    input_limits.require_within_limit(flow_count, input_limits.MAX_FLOWS, "flows")
    input_limits.require_within_limit(period_count, input_limits.MAX_PERIODS, "periods")
    input_limits.require_within_limit(
        flow_count * period_count, input_limits.MAX_FLOW_PERIODS, "demands (flows × periods)"
    )
