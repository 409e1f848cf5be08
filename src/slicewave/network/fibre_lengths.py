"""Link lengths that are derived from coordinates, and the length factor that turns them into fibre lengths.

No fibre is as short as the great-circle distance between its ends, so a reach that is checked against that
distance passes lightpaths that would fail. `Topology.derived_lengths_km` says which lengths are distances.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import median_low

from slicewave.core.errors import InputError
from slicewave.core.text_format import format_count
from slicewave.network.link_matching import get_endpoints
from slicewave.network.topology import Link, Topology

EARTH_RADIUS_KM = 6371.0088
DEFAULT_LENGTH_FACTOR = 1.3
MAX_LENGTH_FACTOR = 10

_DEFAULT_NOTE = (
    f"by {DEFAULT_LENGTH_FACTOR}, the default where a reach is checked; --length-factor 1 keeps the distances"
)


def compute_great_circle_km(source: tuple[float, float], target: tuple[float, float]) -> float:
    """Return the haversine distance between two (longitude, latitude) points in degrees, to the metre."""
    source_longitude, source_latitude = map(math.radians, source)
    target_longitude, target_latitude = map(math.radians, target)
    latitude_term = math.sin((target_latitude - source_latitude) / 2) ** 2
    longitude_haversine = math.sin((target_longitude - source_longitude) / 2) ** 2
    longitude_term = math.cos(source_latitude) * math.cos(target_latitude) * longitude_haversine
    half_chord = math.sqrt(latitude_term + longitude_term)
    return round(2 * EARTH_RADIUS_KM * math.asin(min(1.0, half_chord)), 3)


def find_great_circle_lengths(
    topology: Topology, rel_tol: float = 1e-9, abs_tol: float = 0
) -> dict[str, float]:
    """Return, by link id, each length that equals the distance between its ends, as `math.isclose` tests."""
    positions = {node.id: node.position for node in topology.nodes}
    lengths_km = {}
    for link in topology.links:
        source = positions[link.source]
        target = positions[link.target]
        if source is None or target is None or link.length_km is None:
            continue
        if math.isclose(
            link.length_km, compute_great_circle_km(source, target), rel_tol=rel_tol, abs_tol=abs_tol
        ):
            lengths_km[link.id] = link.length_km
    return lengths_km


def apply_length_factor(topology: Topology, factor: float) -> Topology:
    """Return `topology` with each length that is a great-circle distance multiplied by `factor`.

    The result's lengths are final: neither the default factor nor a saved plan changes them.

    Raises:
        InputError: `factor` is out of range, or it is above 1 and no length is a distance.
    """
    if not 1 <= factor <= MAX_LENGTH_FACTOR:
        raise InputError(f"length_factor is {factor}; give fibre km for each km of distance, 1 to 10")
    distances_km = find_great_circle_lengths(topology) | _get_distances(topology)
    if not distances_km and factor != 1:
        raise InputError("no link's length comes from coordinates; leave out --length-factor")
    lengths_km = {link_id: _scale_distance(distance, factor) for link_id, distance in distances_km.items()}
    notes = [f"{_describe_scaling(len(lengths_km), topology)} by {factor:g}"] if lengths_km else []
    return replace(_set_lengths(topology, lengths_km, notes), derived_lengths_km={})


def apply_default_length_factor(
    topology: Topology, checks_reach: bool, saved_links: Iterable[Link] = ()
) -> Topology:
    """Return `topology` with the lengths that a job uses if no length factor is given.

    A second call does not scale a length again.

    Args:
        topology: Only its lengths that the reader derived from coordinates change.
        checks_reach: Whether the job checks a reach. If so, the factor is `DEFAULT_LENGTH_FACTOR`.
        saved_links: The links of an earlier plan or a controller state. Links with the same ends keep their
            saved lengths, and new links get at least the factor that those were saved with.
    """
    distances_km = _get_distances(topology)
    if not distances_km:
        return topology
    saved_lengths_km = _match_saved_lengths(topology, distances_km, saved_links)
    saved_factor = _infer_factor(distances_km, saved_lengths_km)
    default_factor = DEFAULT_LENGTH_FACTOR if checks_reach else 1
    factor = max(saved_factor, default_factor)
    if factor == 1 and not saved_lengths_km:
        return topology
    lengths_km = {}
    preserved_ids = set()  # the links whose length comes from `saved_links`, and not from the default factor
    for link_id, distance in distances_km.items():
        saved_km = _select_saved_length(distance, saved_lengths_km.get(link_id, ()), saved_factor)
        lengths_km[link_id] = _scale_distance(distance, factor) if saved_km is None else saved_km
        if lengths_km[link_id] != _scale_distance(distance, default_factor):
            preserved_ids.add(link_id)
    notes = []
    if preserved_ids:
        length_count = format_count(len(preserved_ids), "length")
        notes.append(
            f"{length_count} from coordinates kept the saved length factor of "
            f"{saved_factor:.3g}; --length-factor replaces it"
        )
    if checks_reach and len(preserved_ids) < len(lengths_km):
        scaled_count = len(lengths_km) - len(preserved_ids)
        notes.append(f"{_describe_scaling(scaled_count, topology)} {_DEFAULT_NOTE}")
    derived = {
        link_id: distance for link_id, distance in distances_km.items() if link_id not in preserved_ids
    }
    return replace(_set_lengths(topology, lengths_km, notes), derived_lengths_km=derived)


def _get_distances(topology: Topology) -> dict[str, float]:
    """Return the entries of `derived_lengths_km` whose link has not been given another length since."""
    if not topology.derived_lengths_km:
        return {}
    distances_km = {}
    for link in topology.links:
        distance = topology.derived_lengths_km.get(link.id)
        if distance is not None and link.length_km in (
            distance,
            _scale_distance(distance, DEFAULT_LENGTH_FACTOR),
        ):
            distances_km[link.id] = distance
    return distances_km


def _match_saved_lengths(
    topology: Topology, distances_km: Mapping[str, float], saved_links: Iterable[Link]
) -> dict[str, list[float]]:
    """Return the saved lengths between the ends of each derived link. Ids may change with the row order."""
    lengths_by_endpoints: defaultdict[frozenset[str], list[float]] = defaultdict(list)
    for link in saved_links:
        if link.length_km is not None:
            lengths_by_endpoints[get_endpoints(link)].append(link.length_km)
    saved_lengths_km = {}
    for link in topology.links:
        endpoints = get_endpoints(link)
        if link.id in distances_km and endpoints in lengths_by_endpoints:
            saved_lengths_km[link.id] = lengths_by_endpoints[endpoints]
    return saved_lengths_km


def _infer_factor(distances_km: Mapping[str, float], saved_lengths_km: Mapping[str, list[float]]) -> float:
    """Return the valid length factor with which most of the links were saved, or 1 if there is none."""
    ratios = [
        length / distances_km[link_id]
        for link_id, lengths in saved_lengths_km.items()
        for length in lengths
        if distances_km[link_id] > 0
    ]
    factor = round(median_low(ratios), 3) if ratios else 1
    match_count = sum(
        any(_is_scaled(length, distances_km[link_id], factor) for length in lengths)
        for link_id, lengths in saved_lengths_km.items()
    )
    is_majority = 2 * match_count > len(saved_lengths_km)
    return factor if is_majority and 1 <= factor <= MAX_LENGTH_FACTOR else 1


def _select_saved_length(distance_km: float, saved_km: Iterable[float], saved_factor: float) -> float | None:
    """Return the saved length that `distance_km` was scaled to, or None if the coordinates have changed."""
    for length in saved_km:
        if any(
            _is_scaled(length, distance_km, factor) for factor in (saved_factor, 1, DEFAULT_LENGTH_FACTOR)
        ):
            return length
    return None


def _is_scaled(length_km: float, distance_km: float, factor: float) -> bool:
    """Return whether `length_km` is `distance_km` times `factor`, allowing for rounding to three decimals."""
    return math.isclose(length_km, distance_km * factor, rel_tol=1e-3, abs_tol=2e-3)


def _scale_distance(distance_km: float, factor: float) -> float:
    return distance_km if factor == 1 else round(distance_km * factor, 3)


def _describe_scaling(link_count: int, topology: Topology) -> str:
    return f"multiplied the {link_count:,} of {len(topology.links):,} lengths that come from coordinates"


def _set_lengths(topology: Topology, lengths_km: Mapping[str, float], notes: Iterable[str]) -> Topology:
    """Return `topology` with these lengths, and with `notes` in place of its note on the default factor."""
    links = tuple(link._replace(length_km=lengths_km.get(link.id, link.length_km)) for link in topology.links)
    other_notes = (note for note in topology.notes if not note.endswith(_DEFAULT_NOTE))
    return replace(topology, links=links, notes=(*other_notes, *notes))
