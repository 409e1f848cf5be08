"""The drained nodes and links of a network, which both layers hide from their searches."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from slicewave.core.errors import VerificationError
from slicewave.core.text_format import format_names
from slicewave.core.undo_log import UndoLog
from slicewave.grooming.state import GroomingState
from slicewave.network.failures import Element, FailureSet
from slicewave.placement.model.arrays import Placement
from slicewave.placement.requests import Request
from slicewave.placement.state.rejections import Rejection
from slicewave.placement.state.substrate_state import PlacementState
from slicewave.state.outcomes import Users
from slicewave.state.slice_routes import LINK_FLOW_PREFIX

DrainsById = dict[str, set[Element]]  # the id of a slice or a flow -> the drained elements that it uses


class DrainSet:
    """Keeps both layers in agreement with `failures.drains`.

    Args:
        failures: The failure set that the layers share.
        compute: The compute layer, if there is one.
        optical: The optical layer, if there is one.
        undo_log: The log of the transactions of both layers.

    Attributes:
        node_indices: The drained nodes.
        link_indices: The drained links, and the links of the drained nodes.
    """

    def __init__(
        self,
        failures: FailureSet,
        compute: PlacementState | None,
        optical: GroomingState | None,
        undo_log: UndoLog,
    ) -> None:
        self.node_indices: frozenset[int] = frozenset()
        self.link_indices: frozenset[int] = frozenset()
        self._failures = failures
        self._compute = compute
        self._optical = optical
        self._undo_log = undo_log

    def set_elements(self, elements: Iterable[Element]) -> None:
        """Make exactly `elements` drained, and migrate nothing."""
        previous_elements = self._failures.drains
        self._failures.drains = frozenset(elements)
        if self._failures.drains == previous_elements:
            return
        self._undo_log.record(self.set_elements, previous_elements)
        node_is_drained, link_is_drained = self._failures.compute_drain_masks()
        self.node_indices = frozenset(np.flatnonzero(node_is_drained).tolist())
        self.link_indices = frozenset(np.flatnonzero(link_is_drained).tolist())
        if self._optical is not None:
            self._optical.apply_drains(link_is_drained)
        if self._compute is not None:
            self._compute.apply_drains(node_is_drained, link_is_drained)

    @contextmanager
    def suspend(self, elements: Collection[Element]) -> Iterator[None]:
        """Let searches use the drained `elements` during a `with` block."""
        previous_elements = self._failures.drains
        self.set_elements(previous_elements.difference(elements))
        try:
            yield
        finally:
            self.set_elements(previous_elements)

    @contextmanager
    def roll_back_without_drains(self) -> Iterator[None]:
        """Make any rollback of a `with` block run with the drains suspended.

        That is faster, since it need not reveal them for each route that it puts back on one.
        """
        self._undo_log.record(self.set_elements, self._failures.drains)
        yield
        self._undo_log.record(self.set_elements, ())

    def require_unused(self, request: Request, placement: Placement) -> None:
        """Raise VerificationError if `placement` has a host, a path or a backup on a drained element."""
        avoids_nodes = self.node_indices.isdisjoint(np.asarray(placement.hosts).tolist())
        if not (avoids_nodes and all(map(self.link_indices.isdisjoint, placement.list_paths()))):
            raise VerificationError(f"request {request.id}: the placement uses a drained link or node")

    def describe_rejection(self, rejection: Rejection) -> Rejection:
        """Return `rejection` with a reason that names the drains, which its solver took for failures."""
        if not self._failures.drains or rejection.impossible or "drained" in rejection.reason:
            return rejection
        assert self._compute is not None
        reason = rejection.reason.replace("has failed", "has failed or is drained")
        names = [
            f"{kind} {self._compute.topology.get_element_name(kind, element_id)}"
            for kind, element_id in sorted(self._failures.drains)
        ]
        return rejection._replace(reason=f"{reason} (drained: {format_names(names)})")

    def list_users(self, element: Element) -> Users:
        """Return the slices and flows whose hosts, routes or backups use `element`, drained or not."""
        kind, element_id = element
        users = Users([], [])
        if self._compute is not None:
            topology = self._compute.topology
            if kind == "node":
                nodes = [topology.node_index[element_id]]
                links = np.flatnonzero((self._compute.link_ends == nodes[0]).any(axis=1)).tolist()
            else:
                nodes = []
                links = [topology.link_index[element_id]]
            users.slices.extend(self._compute.list_slices_using(nodes, links))
        if self._optical is not None:
            flow_ids: set[str] = set()
            for lightpath, member_ids in self._optical.flows_by_lightpath.items():
                if element_id in (lightpath.path if kind == "node" else lightpath.links):
                    flow_ids.update(member_ids)
            if self._compute is not None and self._compute.transport == "lightpaths":
                flow_ids = {flow_id for flow_id in flow_ids if not flow_id.startswith(LINK_FLOW_PREFIX)}
            users.flows.extend(sorted(flow_ids))
        return users

    def index_users(self, elements: Iterable[Element]) -> tuple[DrainsById, DrainsById]:
        """Return which of `elements` each slice uses, and which each flow does. Others have no entry."""
        by_slice: DrainsById = {}
        by_flow: DrainsById = {}
        for element in elements:
            for user_ids, index in zip(self.list_users(element), (by_slice, by_flow), strict=True):
                for user_id in user_ids:
                    index.setdefault(user_id, set()).add(element)
        return by_slice, by_flow
