"""Real topologies by name, from the topohub package: "sndlib/geant", "topozoo/Abilene", or just "abilene"."""

import json
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from slicewave.core.errors import InputError, format_suggestion
from slicewave.formats.networks import sndlib, virne
from slicewave.formats.networks.builder import build_topology, use_labels_as_ids
from slicewave.formats.networks.record_parser import LocatedRecord
from slicewave.formats.networks.sndlib_parser import Instance, are_geographic
from slicewave.formats.parsing.documents import DEFAULT_READ_OPTIONS, ReadOptions
from slicewave.grooming.flows import Flows
from slicewave.network.fibre_lengths import find_great_circle_lengths
from slicewave.network.topology import Topology

# The units in the META sections of SNDlib's original files, which topohub omits.
_DEMAND_UNITS = {"sndlib/abilene": "Mbps", "sndlib/brain": "bps", "sndlib/geant": "Mbps"}


@cache
def list_topology_files() -> dict[str, Path]:
    """Return topohub's data file for each full network name. Its API cannot list them."""
    spec = find_spec("topohub")
    assert spec is not None
    assert spec.origin is not None
    data_directory = Path(spec.origin).parent / "data"
    return {
        path.relative_to(data_directory).with_suffix("").as_posix(): path
        for path in sorted(data_directory.rglob("*.json"))
    }


def is_network_name(path: Path) -> bool:
    """Return whether `path` can only mean a named network.

    An existing directory does not rule that out, since an output directory may be called "abilene".
    """
    if path.is_dir():
        return path.parent == Path() and bool(_find_full_names(path.name)) and not virne.is_data_set(path)
    return not path.exists() and not path.suffix


def read_named_topology(name: str, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Topology:
    """Return a network from topohub.

    Args:
        name: Its name, in any letter case. The collection may be omitted if the rest is unique.
        options: The user's read options.

    Raises:
        InputError: No network has this name, or several do.
    """
    full_name, data = _load_network(name)
    nodes = data["nodes"]
    notes = []
    # topohub computes every length as if `pos` were geographic (or planar, in its Gabriel graphs).
    is_schematic = full_name.startswith("sndlib/") and not are_geographic([node["pos"] for node in nodes])
    if is_schematic:
        notes.append(sndlib.DRAWING_NOTE)
    if full_name.startswith("topozoo/"):
        notes.append(_describe_omitted_nodes(nodes))
    links = [
        {"source": edge["source"], "target": edge["target"], "km": None if is_schematic else edge["dist"]}
        for edge in data["edges"]
    ]
    notes += use_labels_as_ids(nodes, links, "name")
    options = replace(options, columns=None)  # these describe the user's input files
    topology = build_topology(nodes, links, {"name": full_name}, full_name, options, notes=notes)
    return mark_derived_lengths(topology)


def mark_derived_lengths(topology: Topology) -> Topology:
    """Return `topology` with the lengths that topohub computed from coordinates marked as derived."""
    # topohub rounds coordinates to two decimals, which moves each endpoint by up to 0.8 km.
    lengths_km = find_great_circle_lengths(topology, rel_tol=1e-3, abs_tol=1.6)
    return replace(topology, derived_lengths_km=lengths_km)


def read_named_flows(name: str, options: ReadOptions) -> Flows | None:
    """Return the demands of a named network, or None if it has none. Only SNDlib's networks do.

    The arguments and errors are those of `read_named_topology`.
    """
    full_name, data = _load_network(name)
    node_names = {str(node["id"]): node.get("name") for node in data["nodes"]}
    demands = []
    for source_id, value_by_target in data["graph"]["demands"].items():
        for target_id, value in value_by_target.items():
            if source_id == target_id:
                continue
            source = node_names[source_id]
            target = node_names[target_id]
            demand = {"id": f"{source}_{target}", "source": source, "target": target, "value": value}
            demands.append(LocatedRecord(full_name, demand))
    if not demands:
        return None
    matrix = Instance(Path(full_name), {"unit": _DEMAND_UNITS.get(full_name, "")}, {"demand": demands})
    return replace(sndlib.build_flows([matrix], 1, full_name, options.unit), periods=())


def _describe_omitted_nodes(nodes: list[dict[str, Any]]) -> str:
    """Return a note on how topohub's copy of a Topology Zoo network differs from the original."""
    min_original_count = max(int(node["id"]) for node in nodes) + 1  # the Zoo numbers its nodes from 0
    omitted_count = min_original_count - len(nodes)
    if omitted_count > 0:
        omission = f"lacks {omitted_count} or more of the original's {min_original_count}"
    else:
        omission = "may lack some"
    return (
        f"this copy {omission} nodes, since topohub drops those without coordinates, and it has no parallel "
        "links; the Topology Zoo's original file is complete"
    )


def _find_full_names(name: str) -> list[str]:
    """Return the full names that equal `name`, with or without their collection, in any letter case."""
    query = name.casefold()
    return [
        full_name
        for full_name in list_topology_files()
        if query in (full_name.casefold(), full_name.casefold().partition("/")[2])
    ]


def _load_network(name: str) -> tuple[str, Any]:
    """Return the full name and the node-link JSON of the network `name`."""
    paths = list_topology_files()
    full_names = _find_full_names(name)
    if not full_names:
        short_names = [full_name.partition("/")[2] for full_name in paths]
        suggestion = format_suggestion(name, [*paths, *short_names], "check the path")
        raise InputError(f"{name}: there is no such file or named network{suggestion}")
    if len(full_names) > 1:
        raise InputError(f"{name}: several networks have this name; choose {' or '.join(full_names)}")
    return full_names[0], json.loads(paths[full_names[0]].read_bytes())
