"""The reader of a table of existing lightpaths, such as the lightpaths.csv of a saved plan."""

import re
from collections.abc import Iterable, Mapping
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from slicewave.core.errors import InputError, format_suggestion, prefix_errors
from slicewave.core.text_format import format_names
from slicewave.formats.dispatch import read_topology
from slicewave.formats.fields.alias_tables import LIGHTPATH_ALIASES
from slicewave.formats.parsing.documents import Columns, Document, Names, ReadOptions
from slicewave.formats.parsing.units import is_number
from slicewave.formats.results.plan import TOPOLOGY_FILE
from slicewave.formats.tables.strict_rows import read_rows
from slicewave.grooming.plan import Lightpath
from slicewave.grooming.rules import Rules
from slicewave.network.link_matching import are_interchangeable, get_endpoints, group_links, match_links
from slicewave.network.topology import Topology

_ARROW = re.compile(r"(<?-{0,2}>|→)")  # separates the nodes or links of a path
_LIGHTPATH_ID = re.compile("[0-9]{1,9}")  # any other `lightpath` cell, such as "LP-7", is a name
_REQUIRED_FIELDS = ("path", "wavelength")
_NUMERIC_FIELDS = ("wavelength", "slots", "gbps", "centre_thz")


class ExistingLightpaths(NamedTuple):
    """The contents of a table of existing lightpaths."""

    lightpaths: dict[str, Lightpath]  # by the location of the row
    ids: tuple[int, ...]  # the stable id of each lightpath, in the same order
    has_backups: bool  # whether any of them carried a backup in the plan that saved the table
    notes: tuple[str, ...]


def read_lightpaths(
    path: Path,
    topology: Topology,
    rules: Rules,
    encoding: str | None = None,
    ignore: Names = (),
    columns: Columns = None,
) -> ExistingLightpaths:
    """Read a table of existing lightpaths. A row's path, wavelength, mode and links define its lightpath.

    Args:
        path: The table. If a plan saved it, its link ids refer to the topology.json in the same directory.
        topology: The network to plan on.
        rules: The modes and the grid, against which the rows are checked.
        encoding: The encoding of a text file.
        ignore: The columns to skip.
        columns: The field that each header stands for.

    Returns:
        The lightpaths, with the node and link ids of `topology`.

    Raises:
        InputError: If the table is invalid, or if a row is inconsistent with `topology` or `rules`.
    """
    document = Document.read(path, ReadOptions(encoding=encoding, ignore=ignore, columns=columns))
    rows, unused_headers = read_rows(
        document, ["lightpaths"], LIGHTPATH_ALIASES, _REQUIRED_FIELDS, _NUMERIC_FIELDS
    )
    is_from_plan = any("peak_period" in row for row in rows.values())
    parser = _RowParser(topology, rules, is_from_plan)
    saved_topology_path = path.with_name(TOPOLOGY_FILE)
    if is_from_plan and saved_topology_path.is_file():
        with prefix_errors(path):
            parser.match_saved_links(read_topology(saved_topology_path), rows.values())
    lightpaths = {}
    for location, row in rows.items():
        with prefix_errors(location):
            lightpaths[location] = parser.parse_lightpath(row)
            parser.check_derived_fields(lightpaths[location], row)
    lightpath_cells = filter(None, (row.get("lightpath") for row in rows.values()))
    if not all(map(_LIGHTPATH_ID.fullmatch, lightpath_cells)):
        unused_headers.append("lightpath")
    notes = []
    if is_from_plan:
        notes.append(
            f"{path.name} gives only the lightpaths, so every flow is routed again; give --from the plan's "
            "directory to keep its routes, backups and rules too"
        )
    elif unused_headers:
        names = format_names(unused_headers, len(unused_headers))
        notes.append(f"columns of {path.name} that are not used: {names}")
    if parser.uses_row_numbers:
        notes.append(
            f"{path.name} identifies parallel links by their row numbers, from 0; give the links an id "
            "column with those numbers before reordering or deleting rows"
        )
    has_backups = any(row.get("backups", "") not in ("", "0") for row in rows.values())
    return ExistingLightpaths(lightpaths, _assign_ids(rows), has_backups, tuple(notes))


def _assign_ids(row_by_location: Mapping[str, Mapping[str, Any]]) -> tuple[int, ...]:
    """Return each row's id: the integer in its `lightpath` cell, or else the next one above all of those."""
    id_by_location = {}
    used_ids = set()
    for location, row in row_by_location.items():
        if _LIGHTPATH_ID.fullmatch(row.get("lightpath", "")):
            lightpath_id = int(row["lightpath"])
            if lightpath_id in used_ids:
                raise InputError(
                    f"{location}: the lightpath id {lightpath_id} is used twice; give each row its own id"
                )
            used_ids.add(lightpath_id)
            id_by_location[location] = lightpath_id
    new_ids = count(max(used_ids, default=-1) + 1)
    return tuple(
        id_by_location[location] if location in id_by_location else next(new_ids)
        for location in row_by_location
    )


class _PathSplitter:
    """Splits a path such as "A > B > C" at its arrows, except those that are part of one of `names`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names_with_arrows = {name for name in names if _ARROW.search(name)}
        self._max_token_count = max((len(_ARROW.split(name)) for name in self._names_with_arrows), default=1)

    def split_path(self, cell: str) -> tuple[str, ...]:
        """Return the names in `cell`, taking the longest known name at each position."""
        tokens = _ARROW.split(cell) if cell else []  # text and arrows alternate
        names = []
        start = 0
        while start < len(tokens):
            end = self._find_name_end(tokens, start)
            names.append("".join(tokens[start:end]).strip())
            start = end + 1
        return tuple(names)

    def _find_name_end(self, tokens: list[str], start: int) -> int:
        for end in range(min(start + self._max_token_count, len(tokens)), start + 1, -2):
            if "".join(tokens[start:end]).strip() in self._names_with_arrows:
                return end
        return start + 1


class _RowParser:
    """Converts rows to lightpaths on one topology.

    Attributes:
        uses_row_numbers: Whether a row has selected among unequal parallel links by their row numbers.
    """

    def __init__(self, topology: Topology, rules: Rules, is_from_plan: bool) -> None:
        self.uses_row_numbers = False
        self._topology = topology
        self._grid = rules.grid
        self._is_from_plan = is_from_plan
        self._mode_by_name = {mode.name: mode for mode in rules.modes}
        self._link_id_by_saved_id: dict[str, str] = {}
        self._links_by_endpoints = group_links(topology.links, get_endpoints)
        node_names = (name for node in topology.nodes for name in (node.id, node.label or ""))
        self._node_splitter = _PathSplitter([*node_names, *topology.node_names])
        self._link_splitter = _PathSplitter(topology.link_index)

    def match_saved_links(self, saved_topology: Topology, rows: Iterable[Mapping[str, Any]]) -> None:
        """Interpret the link ids in `rows` as ids of `saved_topology`."""
        self._link_splitter = _PathSplitter(saved_topology.link_index)
        used_ids = {
            link_id for row in rows for link_id in self._link_splitter.split_path(row.get("links", ""))
        }
        self._link_id_by_saved_id = match_links(saved_topology, self._topology, used_ids)

    def parse_lightpath(self, row: Mapping[str, Any]) -> Lightpath:
        """Return the lightpath that the path, wavelength, mode and links of `row` define."""
        node_names = self._node_splitter.split_path(row["path"])
        if len(node_names) < 2:
            raise InputError(f'the path is "{row["path"]:.60}"; list its nodes, as in "A > B > C"')
        first_slot = row["wavelength"]
        if not (is_number(first_slot) and first_slot == int(first_slot)):
            raise InputError(f'the wavelength is "{first_slot!s:.60}"; give its lowest slot, counting from 0')
        nodes = tuple(map(self._resolve_node, node_names))
        links = self._link_splitter.split_path(row.get("links", ""))
        if not links:
            links = tuple(self._find_unique_link(source, target) for source, target in pairwise(nodes))
        elif len(links) == len(nodes) - 1:  # the verifier reports any other count
            links = tuple(map(self._resolve_link, links, nodes, nodes[1:]))
        return Lightpath(int(first_slot), nodes, links, self._resolve_mode(row.get("mode", "")))

    def check_derived_fields(self, lightpath: Lightpath, row: Mapping[str, Any]) -> None:
        """Check that the endpoints, width, rate and frequency in `row`, if any, are those of `lightpath`."""
        for field, endpoint in (("source", lightpath.path[0]), ("target", lightpath.path[-1])):
            if row.get(field) and self._resolve_node(row[field]) != endpoint:
                raise InputError(f'its {field} is "{row[field]}", but its path has "{endpoint}"; correct one')
        mode = self._mode_by_name.get(lightpath.mode or "")
        slots = mode.slots if mode else 1
        gbps = mode.gbps if mode else self._topology.wavelength_gbps
        centre_thz = self._grid.get_channel(lightpath.wavelength, slots).centre_thz if self._grid else None
        mode_name = f'mode "{mode.name}"' if mode else "a wavelength without --modes"
        for field, expected, reference in (
            ("slots", slots, mode_name),
            ("gbps", gbps, mode_name),
            ("centre_thz", centre_thz, f"its channel on the grid {self._grid}"),
        ):
            if expected and row.get(field, "") not in ("", expected):
                raise InputError(
                    f"it has {field} {row[field]}, but {reference} has {expected:.10g}; correct one"
                )

    def _resolve_node(self, name: str) -> str:
        """Return the id of the node whose id or label is `name`."""
        return self._topology.nodes[self._topology.find_node(name)].id

    def _resolve_mode(self, name: str) -> str | None:
        """Return `name` if it is a known mode, or None if it is empty and there are no modes."""
        if name in self._mode_by_name:
            return name
        if not self._mode_by_name:
            if not name:
                return None
            raise InputError(f'its mode is "{name:.60}", but there is no catalogue; give --modes')
        choices = format_names(self._mode_by_name)
        if not name:
            raise InputError(f"it has no mode; give one of {choices} in a mode column")
        hint = format_suggestion(name, self._mode_by_name, f"choose from {choices}")
        raise InputError(f'the catalogue has no mode "{name:.60}"{hint}')

    def _resolve_link(self, link_id: str, source: str, target: str) -> str:
        """Return the topology's id for the link from `source` to `target` that the table calls `link_id`."""
        if link_id in self._link_id_by_saved_id:
            return self._link_id_by_saved_id[link_id]
        links = self._links_by_endpoints[frozenset((source, target))]
        numbered_ids = [link.id for link in links if link.id in self._topology.numbered_link_ids]
        if not (link_id.isdecimal() and numbered_ids):
            return link_id
        if len(links) == 1:
            return links[0].id
        if self._is_from_plan and not (link_id in numbered_ids and are_interchangeable(links)):
            raise InputError(
                f'{len(links)} links without ids join "{source}" to "{target}", and their rows may have '
                f'moved since link "{link_id}" was numbered; put the {TOPOLOGY_FILE} of the same plan beside '
                "this table"
            )
        if link_id in numbered_ids and not are_interchangeable(links):
            self.uses_row_numbers = True
        return link_id

    def _find_unique_link(self, source: str, target: str) -> str:
        """Return the id of the only link between two nodes, or raise InputError."""
        links = self._links_by_endpoints[frozenset((source, target))]
        if not links:
            raise InputError(f'no links join "{source}" to "{target}"; correct the path')
        if len(links) > 1:
            raise InputError(f'{len(links)} links join "{source}" to "{target}"; say which in a links column')
        return links[0].id
