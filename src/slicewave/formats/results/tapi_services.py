"""Lightpaths as T-API 2.6 connectivity services, which refer to the objects of a given context."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, NamedTuple

from slicewave.core.errors import InputError, prefix_errors
from slicewave.formats.networks.sdn.network import Fibre
from slicewave.formats.networks.sdn.spectrum import Spectrum
from slicewave.formats.networks.sdn.tapi import ServicePoint, TapiContext
from slicewave.formats.results.tapi_matching import ContextMatcher
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.reported_slots import get_channel_band
from slicewave.grooming.rules import Mode, Rules
from slicewave.network.frequency_bands import Band, contains_band, format_band
from slicewave.network.topology import Topology

_HZ_PER_MHZ = 1_000_000
_LOCAL_ID = "1"  # of the only entry in a list
_MODULATION = re.compile(r"(?i)(?<![a-z])(?:DP|PM)[-_ ]?(?:(QPSK)|(8|16|32|64)-?QAM|QAM-?(8|16|32|64))(?!\d)")


class _Service(NamedTuple):
    """A lightpath in the terms of the context."""

    lightpath_id: str
    lightpath: Lightpath
    band_mhz: Band
    site_ids: list[str]
    is_provisioned: bool  # whether the context has it already, so that it occupies its own spectrum


class _End(NamedTuple):
    """One end of a lightpath."""

    lightpath_id: str
    path_index: int  # 0 or -1


def build_tapi_services(
    context: TapiContext, topology: Topology, rules: Rules, lightpaths: Mapping[str, Lightpath]
) -> dict[str, Any]:
    """Return a T-API context that holds one connectivity service for each lightpath.

    Args:
        context: The context of the controller that is to set up the services.
        topology: The network that the lightpaths are on.
        rules: Their rules, which must have a grid.
        lightpaths: The lightpaths, by id.

    Raises:
        InputError: The context cannot express a lightpath. The message names it.
    """
    return _ServiceBuilder(context, topology, rules).build_document(lightpaths)


class _ServiceBuilder:
    def __init__(self, context: TapiContext, topology: Topology, rules: Rules) -> None:
        self._context = context
        self._topology = topology
        self._rules = rules
        self._modes = {mode.name: mode for mode in rules.modes}
        self._matcher = ContextMatcher(context, topology)

    def build_document(self, lightpaths: Mapping[str, Lightpath]) -> dict[str, Any]:
        services = []
        routes = []
        allocator = _PointAllocator(self._rules.one_way)
        for lightpath_id, lightpath in lightpaths.items():
            with self._prefix_lightpath(lightpath_id, lightpath):
                service = self._match_service(lightpath_id, lightpath)
                routes.append(self._build_route(service))
                for index in (0, -1):
                    self._allocate_point(allocator, service, index)
            services.append(service)
        # A later lightpath can move an earlier one to another SIP, so the entries are built last.
        entries = [
            self._build_entry(service, route, allocator.uuid_by_end)
            for service, route in zip(services, routes, strict=True)
        ]
        connectivity = {"connectivity-service": entries} if entries else {}
        return {"tapi-common:context": {"tapi-connectivity:connectivity-context": connectivity}}

    def _prefix_lightpath(self, lightpath_id: str, lightpath: Lightpath) -> AbstractContextManager[Any]:
        path = " - ".join(map(self._topology.get_node_name, lightpath.path))
        return prefix_errors(f"{self._context.origin} cannot express lightpath {lightpath_id} ({path})")

    def _match_service(self, lightpath_id: str, lightpath: Lightpath) -> _Service:
        assert self._rules.grid is not None
        slots = self._modes[lightpath.mode].slots if lightpath.mode in self._modes else 1
        band_mhz = get_channel_band(self._rules.grid.get_channel(lightpath.wavelength, slots))
        site_ids = list(map(self._matcher.find_site, lightpath.path))
        existing_band = self._context.service_bands.get(_get_service_uuid(lightpath_id))
        if existing_band not in (None, band_mhz):
            raise InputError(
                f'the context already has a service "{_get_service_uuid(lightpath_id)}" at '
                f"{format_band(existing_band)}; delete that service, or plan --from the plan that has it"
            )
        return _Service(lightpath_id, lightpath, band_mhz, site_ids, existing_band is not None)

    def _build_route(self, service: _Service) -> dict[str, Any]:
        """Return the topology constraint: the nodes in order, or the links if the nodes are ambiguous."""
        context = self._context
        hops = list(pairwise(service.site_ids))
        fibres = [
            self._select_fibre(service, link_id, source)
            for link_id, (source, _) in zip(service.lightpath.links, hops, strict=True)
        ]
        for site_id, adjacent_fibres in zip(service.site_ids[1:-1], pairwise(fibres), strict=True):
            ports: list[Any] = [fibre.ports[fibre.source != site_id] for fibre in adjacent_fibres]
            if not context.graph.can_forward(*ports):
                raise InputError(f'a rule of node "{site_id}" forbids this bypass; plan on the context')
        if any(self._matcher.count_links(*hop) > 1 for hop in hops):
            links = [
                {"topology-uuid": context.link_topology_uuids[fibre.id], "link-uuid": fibre.id}
                for fibre in fibres
            ]
            return {"local-id": _LOCAL_ID, "include-link": links}
        node_uuids = (context.node_uuids[site_id] for site_id in service.site_ids)
        nodes = [
            {"topology-uuid": context.graph.topology_uuids[uuid], "node-uuid": uuid} for uuid in node_uuids
        ]
        return {"local-id": _LOCAL_ID, "include-node": nodes}

    def _select_fibre(self, service: _Service, link_id: str, source: str) -> Fibre:
        """Return the link's fibre that leaves the site `source`, after checking all that `service` needs."""
        fibres = self._matcher.find_fibres(link_id)
        link_name = f"link {self._topology.get_link_name(link_id)}"
        forward = [fibre for fibre in fibres if fibre.source == source or not fibre.is_directed]
        backward = [fibre for fibre in fibres if fibre.source != source or not fibre.is_directed]
        if not forward or not (backward or self._rules.one_way):
            raise InputError(f"{link_name} has only one direction in the context; plan without it")
        for fibre in forward if self._rules.one_way else fibres:
            if fibre.status:
                raise InputError(f"{link_name} is {fibre.status}; plan on the context, which leaves it out")
            if problem := _explain_unusable_spectrum(fibre.spectrum, service):
                raise InputError(f"{problem} on {link_name}; plan on the context, which avoids it")
        return forward[0]

    def _allocate_point(self, allocator: "_PointAllocator", service: _Service, index: int) -> None:
        site_id = service.site_ids[index]
        points = self._context.service_points[site_id]
        if not points:
            raise InputError(
                f'node "{site_id}" has no photonic service interface point in service; give the context one, '
                "or plan with router=no there"
            )
        problems = [_explain_unusable_spectrum(point.spectrum, service) for point in points]
        usable_points = [point for point, problem in zip(points, problems, strict=True) if not problem]
        if not usable_points:
            raise InputError(
                f'{problems[0]} at the service interface points of "{site_id}"; plan on the context'
            )
        if not allocator.allocate_point(
            _End(service.lightpath_id, index), usable_points, service.is_provisioned
        ):
            raise InputError(
                f'every service interface point of "{site_id}" that it can use is taken; add a transponder '
                "there, or plan on the context, which limits the transceivers"
            )

    def _build_entry(
        self, service: _Service, route: dict[str, Any], uuid_by_end: Mapping[_End, str]
    ) -> dict[str, Any]:
        source, target = (
            {
                "local-id": local_id,
                "service-interface-point": {
                    "service-interface-point-uuid": uuid_by_end[_End(service.lightpath_id, index)]
                },
            }
            for local_id, index in (("a", 0), ("z", -1))
        )
        constraint = _build_layer_constraint(service.band_mhz, self._modes.get(service.lightpath.mode or ""))
        return {
            "uuid": _get_service_uuid(service.lightpath_id),
            **({"direction": "UNIDIRECTIONAL"} if self._rules.one_way else {}),
            "end-point": [{**source, "layer-protocol-constraint": [constraint]}, target],
            "topology-constraint": [route],
        }


class _PointAllocator:
    """Assigns the ends of lightpaths to SIPs within their capacities, by augmenting paths.

    Args:
        is_one_way: Whether a SIP has its capacity once for each direction.

    Attributes:
        uuid_by_end: The SIP of each end so far.
    """

    def __init__(self, is_one_way: bool) -> None:
        self.uuid_by_end: dict[_End, str] = {}
        self._is_one_way = is_one_way
        self._candidates: dict[_End, list[ServicePoint]] = {}
        self._ends_by_point: defaultdict[tuple[str, int], list[_End]] = defaultdict(list)

    def allocate_point(self, end: _End, points: list[ServicePoint], is_provisioned: bool) -> bool:
        """Give `end` one of `points`, and return whether that is possible."""
        if is_provisioned:  # the capacities do not include what it has taken
            self.uuid_by_end[end] = min(points, key=lambda point: point.capacity or 0).uuid
            return True
        self._candidates[end] = points
        return self._augment(end, set())

    def _augment(self, end: _End, visited_uuids: set[str]) -> bool:
        direction = end.path_index if self._is_one_way else 0
        points = [point for point in self._candidates[end] if point.uuid not in visited_uuids]
        visited_uuids.update(point.uuid for point in points)
        for point in self._iter_available_points(points, direction, visited_uuids):
            self._ends_by_point[point.uuid, direction].append(end)
            self.uuid_by_end[end] = point.uuid
            return True
        return False

    def _iter_available_points(
        self, points: list[ServicePoint], direction: int, visited_uuids: set[str]
    ) -> Iterator[ServicePoint]:
        """Yield those of `points` that are not full, least loaded first, and then those that can be freed."""
        for point in sorted(points, key=lambda point: len(self._ends_by_point[point.uuid, direction])):
            if point.capacity is None or len(self._ends_by_point[point.uuid, direction]) < point.capacity:
                yield point
        for point in points:
            ends = self._ends_by_point[point.uuid, direction]
            for other_end in list(ends):
                if self._augment(other_end, visited_uuids):
                    ends.remove(other_end)
                    yield point


def _get_service_uuid(lightpath_id: str) -> str:
    return f"lightpath-{lightpath_id}"


def _explain_unusable_spectrum(spectrum: Spectrum, service: _Service) -> str:
    """Return why `service` cannot use `spectrum`, or "" if it can."""
    if not spectrum.supports_channel(service.band_mhz):
        return f"its channel of {format_band(service.band_mhz)} is outside the supported band or grid"
    if not (service.is_provisioned or contains_band(spectrum.free, service.band_mhz)):
        return f"its channel of {format_band(service.band_mhz)} is occupied"
    return ""


def _build_layer_constraint(band_mhz: Band, mode: Mode | None) -> dict[str, Any]:
    """Return the spectrum, and the modulation if `mode` names one. RFC 7951 encodes a uint64 as text."""
    constraint: dict[str, Any] = {"local-id": _LOCAL_ID}
    match = _MODULATION.search(f"{mode.gnpy_mode or ''} {mode.name}") if mode else None
    if match:
        technique = "MT_DP-QPSK" if match[1] else f"MT_DP-QAM{match[2] or match[3]}"
        config = {"local-id": _LOCAL_ID, "modulation": {"standard-modulation-technique": technique}}
        constraint["tapi-photonic-media:otsia-connectivity-service-end-point-spec"] = {
            "otsi-config": [config]
        }
    spectrum = {
        "lower-frequency": str(band_mhz[0] * _HZ_PER_MHZ),
        "upper-frequency": str(band_mhz[1] * _HZ_PER_MHZ),
    }
    constraint["tapi-photonic-media:mcg-connectivity-service-end-point-spec"] = {
        "mc-spectrum-config-pac": [{"local-id": _LOCAL_ID, "spectrum": spectrum}]
    }
    return constraint
