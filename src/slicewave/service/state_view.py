"""Views of the in-memory state for operators: the load, the highest utilisation, and the lightpaths."""

import heapq
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

from slicewave.core.errors import InputError, format_suggestion
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.network.topology import drop_empty_fields
from slicewave.service.controller import Controller
from slicewave.service.queries import ResourceFilter
from slicewave.service.responses import Document
from slicewave.state.slice_routes import parse_link_flow_id


class _Utilisation(NamedTuple):
    """The fraction of one resource of one node or link that is in use."""

    fraction: float
    kind: str
    element_index: int
    resource: str


class StateView:
    """Builds the documents of /v1/load, /v1/fullest and /v1/lightpaths for one moment.

    It reads the state on demand, so only the operation that created it may use it, unless it is frozen.

    Args:
        controller: The controller, between two operations.
        network_id: The `id` of /v1/network.
    """

    def __init__(self, controller: Controller, network_id: str) -> None:
        self._controller = controller
        self._topology = controller.setup.topology
        self._network_id = network_id
        self._items_by_lightpath_id: dict[str, Document] = {}

    def freeze(self) -> Self:
        """Read all of the state that the view may need, so that any thread may use it later."""
        self.describe_load({})
        for lightpath_id in self._lightpaths_by_id:
            self._get_lightpath_item(lightpath_id)
        return self

    def describe_load(self, unprotected_counts: Mapping[str, int]) -> Document:
        """Return the body of /v1/load. `unprotected_counts` is by kind, "slice" or "flow"."""
        load = {"network": self._network_id, **self._load}
        for kind in ("slice", "flow"):
            if f"{kind}s" in load:
                load[f"{kind}s"] = self._load[f"{kind}s"] | {"unprotected": unprotected_counts.get(kind, 0)}
        return load

    def rank_by_utilisation(self, resource: str | None, limit: int) -> Document:
        """Return the `limit` highest non-zero utilisations of `resource`, or of any resource if it is None.

        Raises:
            InputError: No node or link has `resource`.
        """
        columns = self._list_utilisation_columns()
        resource_names = [name for _, name, _ in columns]
        if resource is not None and resource not in resource_names:
            hint = format_suggestion(resource, resource_names, f"choose from {', '.join(resource_names)}")
            raise InputError(f'there is no resource "{resource}"{hint}')
        candidates = (
            _Utilisation(fraction, kind, index, name)
            for kind, name, fractions in columns
            if resource in (None, name)
            for index, fraction in enumerate(fractions)
            if fraction
        )
        highest = heapq.nlargest(limit, candidates, key=attrgetter("fraction"))
        return {"items": [self._describe_utilisation(utilisation) for utilisation in highest]}

    def list_lightpaths(self, query: ResourceFilter) -> Document:
        """Return one page of the active lightpaths that match `query`, in order of id."""
        matching_ids = sorted(
            id
            for id, lightpath in self._lightpaths_by_id.items()
            if id > query.after
            and query.matches_id(id)
            and query.node in (None, *lightpath.path)
            and query.link in (None, *lightpath.links)
            and (query.use is None or query.use == self._get_lightpath_item(id)["use"])
        )
        items = [self._get_lightpath_item(id) for id in matching_ids[: query.limit]]
        return {"items": items, "next": items[-1]["id"] if len(matching_ids) > query.limit else None}

    @cached_property
    def _load(self) -> Document:
        return self._controller.compute_load()

    @cached_property
    def _lightpaths_by_id(self) -> dict[str, Lightpath]:
        if "flow" not in self._controller.managers:
            return {}
        state = self._controller.state
        return {
            state.get_lightpath_id(lightpath): lightpath for lightpath in state.optical.flows_by_lightpath
        }

    def _get_lightpath_item(self, id: str) -> Document:
        if id not in self._items_by_lightpath_id:
            self._items_by_lightpath_id[id] = {
                "id": id,
                **self._describe_lightpath(self._lightpaths_by_id[id]),
            }
        return self._items_by_lightpath_id[id]

    def _describe_lightpath(self, lightpath: Lightpath) -> Document:
        state = self._controller.state
        optical = state.optical
        flow_ids = optical.flows_by_lightpath[lightpath]
        virtual_links = (
            [*filter(None, map(parse_link_flow_id, flow_ids))] if state.transport != "links" else []
        )
        use = "backup" if flow_ids else "idle"
        if any(lightpath in optical.flows[id].route for id in flow_ids):
            use = "working"
        item = drop_empty_fields(**lightpath._asdict()) | {
            "flows": len(flow_ids) - len(virtual_links),
            "slices": len({slice_id for slice_id, _ in virtual_links}),
            "use": use,
            "peak_gbps": optical.load_gbps(lightpath).max(),
        }
        physical_layer = get_physical_layer(self._topology, optical.rules)
        if physical_layer and lightpath.mode:
            quality = physical_layer.estimate_quality(lightpath.links, lightpath.mode)
            item |= {"gsnr_db": quality.gsnr_db, "margin_db": quality.margin_db}
        return item

    def _list_utilisation_columns(self) -> list[tuple[str, str, list[float]]]:
        """Return (element kind, resource name, utilisation by element index) for each resource."""
        slices = self._load.get("slices", {})
        columns = [("node", name, fractions) for name, fractions in slices.get("nodes", {}).items()]
        if "links" in slices:  # slices on lightpaths use spectrum instead
            columns.append(("link", "bandwidth", slices["links"]))
        if "flows" in self._load:
            columns.append(("link", "wavelengths", self._load["flows"]["links"]))
        return columns

    def _describe_utilisation(self, utilisation: _Utilisation) -> Document:
        elements = self._topology.nodes if utilisation.kind == "node" else self._topology.links
        id = elements[utilisation.element_index].id
        return {
            "kind": utilisation.kind,
            "id": id,
            "name": self._topology.get_element_name(utilisation.kind, id),
            "resource": utilisation.resource,
            "share": utilisation.fraction,
        }
