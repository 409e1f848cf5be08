"""Building the links of a topology from their records: status, directions, ids and missing lengths."""

from collections import Counter
from collections.abc import Sequence
from itertools import count

from slicewave.core.errors import InputError, prefix_errors
from slicewave.core.text_format import format_count, format_names
from slicewave.formats.networks.attribute_aliases import LINK_ALIASES
from slicewave.formats.networks.fields import ENDPOINT_KEYS, Record, is_zoo_speed, parse_name
from slicewave.formats.networks.link_status import find_links_in_service, find_status_attribute
from slicewave.formats.networks.node_builder import NodeBuilder
from slicewave.formats.networks.opposite_arcs import ListedLink, are_opposite_arcs, merge_opposite_arcs
from slicewave.formats.networks.record_parser import RecordParser
from slicewave.formats.parsing.aliases import NULL_VALUES
from slicewave.formats.parsing.column_options import format_column_option
from slicewave.formats.parsing.documents import explain_ambiguous_column
from slicewave.formats.parsing.units import normalise_rate_unit
from slicewave.network.fibre_lengths import compute_great_circle_km
from slicewave.network.risk_groups import describe_unmerged_variants, merge_srlg_variants
from slicewave.network.topology import Link


class LinkBuilder:
    """Builds the links of one topology. `build_links` sets the attributes.

    Args:
        parser: The state that all records of the topology share.
        node_builder: The builder that has built the nodes.
        is_inventory: See `build_topology`.

    Attributes:
        link_ids: The id of each link, by the index of its first record.
        numbered_link_ids: See `Topology`, as for the next two.
        derived_lengths_km: The lengths that were computed from coordinates, by link id.
        bandwidth_units: The first attribute that uses each bandwidth unit.
    """

    def __init__(self, parser: RecordParser, node_builder: NodeBuilder, is_inventory: bool) -> None:
        self.link_ids: dict[int, str] = {}
        self.numbered_link_ids: frozenset[str] = frozenset()
        self.derived_lengths_km: dict[str, float] = {}
        self.bandwidth_units: dict[str, str] = {}
        self._parser = parser
        self._node_builder = node_builder
        self._is_inventory = is_inventory

    def build_links(
        self, records: Sequence[Record], arc_flags: Sequence[bool], is_multigraph: bool
    ) -> list[Link]:
        """Return the undirected links that are in service.

        Args:
            records: The links as the file lists them.
            arc_flags: For each record, whether the file declares it to be directed.
            is_multigraph: Whether the file declares that it may have parallel links.

        Raises:
            InputError: A record is invalid, or the file is ambiguous about status or directions.
        """
        parser = self._parser
        links_with_status = parser.map_records(records, "link", self._parse_link)
        links = self._unify_srlg_names([link for link, _ in links_with_status])
        statuses = [status for _, status in links_with_status]
        with prefix_errors(parser.origin):
            selected_statuses = tuple(parser.options.link_status or ())
            in_service_flags = find_links_in_service(statuses, selected_statuses, parser.notes)
            entries = list(map(ListedLink, links, count(), in_service_flags, arc_flags))
            entries = self._drop_self_loops(entries)
            entries = self._merge_directions(entries, is_multigraph)

        # Links are numbered before any is filtered out, so that no id depends on --link-status.
        numbered_links = _assign_missing_ids([entry.link for entry in entries])
        selected = [
            (link, entry) for link, entry in zip(numbered_links, entries, strict=True) if entry.is_in_service
        ]
        self.numbered_link_ids = frozenset(link.id for link, entry in selected if entry.link.id is None)
        self.link_ids = {entry.record_index: link.id for link, entry in selected}
        self._require_unique_ids(records)
        return self._derive_missing_lengths([link for link, _ in selected])

    def _parse_link(self, record: Record) -> tuple[Link, str]:
        """Return a link and its status. If the record has no id, the link's is None until all are known."""
        parser = self._parser
        fields, other_attributes, keys, units = parser.parse_fields(record, LINK_ALIASES)
        status_key = None if "status" in fields else find_status_attribute(other_attributes)
        if status_key:
            problem = f'is "{other_attributes[status_key]}", so the link may be out of service'
            remedy = f"if so, give {format_column_option(status_key, 'status')}"
            raise explain_ambiguous_column(status_key, problem, remedy)
        if other_attributes:
            parser.notes.add("link attributes that are not used", *other_attributes)
        if fields.get("bandwidth") and not parser.is_saved:
            self._record_bandwidth_unit(keys["bandwidth"], units["bandwidth"])

        status = str(fields.pop("status", "")).strip()
        fields["id"] = parse_name(fields["id"], "id") if "id" in fields else None
        for key in ENDPOINT_KEYS:
            name = parser.normalise_name(parse_name(fields.get(key), key))
            fields[key] = self._node_builder.resolve_endpoint(name, self._is_inventory)
        if "srlg" in fields:
            fields["srlg"] = tuple(dict.fromkeys(map(parser.normalise_name, fields["srlg"])))
        return Link(**fields), "" if status.lower() in NULL_VALUES else status

    def _record_bandwidth_unit(self, key: str, unit: str) -> None:
        """Reject a mix of bandwidths with and without a unit, since only the former would be converted."""
        if is_zoo_speed(key):
            unit = "Gbps"  # the format implies the unit, so requests are taken to be in Gbps
        elif unit:
            unit = normalise_rate_unit(unit)
        self.bandwidth_units.setdefault(unit, key)
        if "" in self.bandwidth_units and len(self.bandwidth_units) > 1:
            explicit_unit = max(self.bandwidth_units)
            option = format_column_option(self.bandwidth_units[""], f"bandwidth_{explicit_unit.lower()}")
            raise InputError(
                f"some bandwidths are in {explicit_unit} and others state no unit; state a unit on every "
                f"link, or give that of the unitless numbers, as in {option}"
            )

    def _unify_srlg_names(self, links: list[Link]) -> list[Link]:
        """Merge the variants of each SRLG name, except in a saved topology, whose plan depends on them."""
        if self._parser.is_saved:
            notes = describe_unmerged_variants(links)
        else:
            links, notes = merge_srlg_variants(links)
        for note in notes:
            self._parser.notes.add(note)
        return links

    def _drop_self_loops(self, entries: list[ListedLink]) -> list[ListedLink]:
        node_ids = [entry.link.source for entry in entries if entry.link.source == entry.link.target]
        if node_ids:
            loop_count = format_count(len(node_ids), "self-loop")
            self._parser.notes.add(f"dropped {loop_count}, at {format_names(node_ids)}")
        return [entry for entry in entries if entry.link.source != entry.link.target]

    def _merge_directions(self, entries: list[ListedLink], is_multigraph: bool) -> list[ListedLink]:
        """Merge opposite links. `--reverse-links` decides, or else the file, or else a heuristic."""
        notes = self._parser.notes
        reverse_links = self._parser.options.reverse_links
        if reverse_links == "parallel":
            return entries
        is_declared = is_multigraph or any(entry.is_arc for entry in entries)
        if reverse_links == "merge" or (
            not is_declared and are_opposite_arcs(entries, self._is_inventory, notes)
        ):
            entries = [entry._replace(is_arc=True) for entry in entries]
        return merge_opposite_arcs(entries, notes)

    def _require_unique_ids(self, records: Sequence[Record]) -> None:
        id_counts = Counter(self.link_ids.values())
        if len(id_counts) == len(self.link_ids):
            return
        duplicate_id, _ = id_counts.most_common(1)[0]
        last_index = max(index for index, link_id in self.link_ids.items() if link_id == duplicate_id)
        location = self._parser.format_location(records[last_index], "link", last_index)
        raise InputError(f'{location}: the id "{duplicate_id}" is used twice; give each link a unique id')

    def _derive_missing_lengths(self, links: list[Link]) -> list[Link]:
        """Give each link without a length the great-circle distance between its ends, if that is known."""
        positions = self._node_builder.geographic_positions
        for index, link in enumerate(links):
            if link.length_km is None and link.source in positions and link.target in positions:
                length_km = compute_great_circle_km(positions[link.source], positions[link.target])
                links[index] = link._replace(length_km=length_km)
                self.derived_lengths_km[link.id] = length_km
        if self.derived_lengths_km:
            link_count = format_count(len(self.derived_lengths_km), "link")
            self._parser.notes.add(
                f"took the length of {link_count} from coordinates, as the great-circle distance"
            )
        return links


def _assign_missing_ids(links: list[Link]) -> list[Link]:
    """Give each link without an id its index, or a higher number if another link has that id."""
    explicit_ids = {link.id for link in links}
    spare_ids = (link_id for link_id in map(str, count(len(links))) if link_id not in explicit_ids)
    numbered_links = []
    for index, link in enumerate(links):
        if link.id is None:
            link_id = next(spare_ids) if str(index) in explicit_ids else str(index)
            numbered_links.append(Link(link_id, *link[1:]))
        else:
            numbered_links.append(link)
    return numbered_links
