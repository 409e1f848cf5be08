"""Exporting a saved plan to GNPy, which checks each lightpath's quality of transmission."""

import copy
from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from slicewave.api.exported_plan import read_plan_for_export
from slicewave.api.physical import describe_auto_design, design_network, load_workbook_elements
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.output_directory import add_to_result, lock_output_directory, output_scope, to_json
from slicewave.core.text_format import format_count, format_names
from slicewave.grooming.grid import Grid
from slicewave.grooming.result import Grooming
from slicewave.network.physical_layer import Library, LineSystem
from slicewave.physical import bands, path_requests
from slicewave.physical.library import get_sections, is_gnpy_installed, read_library
from slicewave.physical.line_system import complete_line_system
from slicewave.physical.path_requests import TransceiverMap

REQUESTS_FILE = "gnpy-requests.json"
NETWORK_FILE = "gnpy-network.json"
EQUIPMENT_FILE = "gnpy-equipment.json"
ANY_MODE = "any"


class GnpyFiles(NamedTuple):
    """The files that `export_gnpy` wrote, and what it assumed."""

    requests: Path
    network: Path | None  # None if the GNPy file that the topology came from is to be used
    notes: tuple[str, ...]
    equipment: Path | None = None  # None if neither the plan nor the export has an equipment library


@output_scope()
def export_gnpy(
    directory: str | PathLike[str],
    transceiver: str | Mapping[str, str] | None = None,
    modes: str | Mapping[str, str] | None = None,
    grid: Grid | str | None = None,
    equipment: str | PathLike[str] | None = None,
) -> GnpyFiles:
    """Add GNPy path requests for a saved plan's lightpaths to its directory.

    With an equipment library, the library and the network with its designed amplifiers are added too.

    Args:
        directory: The output directory of `groom`.
        transceiver: A `type_variety` in GNPy's equipment library, or one for each of the plan's modes. The
            default is each mode's `gnpy_type`.
        modes: The library's name for every mode, or for those whose names differ. "any" lets GNPy choose. The
            default is each mode's `gnpy_mode`, or else its name.
        grid: The frequency grid, for a plan that was made without one.
        equipment: The equipment library, or "default". The default is the plan's own, if it has one.

    Returns:
        The paths of the files, and notes on what was assumed.

    Raises:
        InputError: The plan has no lightpaths or no grid, a mode is unknown or has no transceiver type, or a
            lightpath lies outside the amplifiers' band.
    """
    directory = Path(directory)
    result = read_plan_for_export(directory, grid, "GNPy")
    lock_output_directory(directory)
    if not result.lightpaths:
        raise InputError(f"{directory}: the plan has no lightpaths, so there is nothing to check")
    transceivers = _map_modes_to_equipment(result, transceiver or {}, modes or {})
    topology = result.topology
    layer = topology.physical_layer
    library = layer.library if layer else None
    if equipment is not None:
        library = read_library(fspath(equipment))

    notes = []
    system: LineSystem | None = None
    bands_by_link = {link_id: link.bands_thz for link_id, link in layer.links.items()} if layer else None
    if library and (equipment is not None or is_gnpy_installed()):
        network = design_network(topology, library)
        transceivers = _find_transceivers(network.equipment, transceivers)
        system = network.export_line_system()
        bands_by_link = {link.id: network.find_bands(link) for link in topology.links}
    elif library or _needs_network_file(result):
        topology = load_workbook_elements(topology)
        system = complete_line_system(topology)
        notes += [f"in {NETWORK_FILE}, {note}" for note in describe_auto_design(topology)]
    notes += _check_bands(result, bands_by_link)

    documents: dict[str, Any] = {}
    if system is None:
        routes = path_requests.list_imported_routes(result)
        notes += _describe_ambiguous_routes(result)
    else:
        documents[NETWORK_FILE], routes, copy_count = path_requests.export_network(result, system)
        if copy_count:
            notes.append(
                f"GNPy confuses parallel links, so {NETWORK_FILE} has a separate copy of "
                f"{format_count(copy_count, 'path')} over them"
            )
    documents[REQUESTS_FILE] = path_requests.build_path_requests(result, transceivers, routes)
    if library:
        documents[EQUIPMENT_FILE] = _replace_margin(library, result.rules.margin_db)
    if result.rules.one_way:
        notes.append(
            "GNPy reserves both fibres for each request, so it chooses a one-way plan's frequencies afresh"
        )
    for name, document in documents.items():
        with add_to_result(directory, name) as path:
            path.write_bytes(to_json(document))
    paths = {name: directory / name for name in documents}
    return GnpyFiles(paths[REQUESTS_FILE], paths.get(NETWORK_FILE), tuple(notes), paths.get(EQUIPMENT_FILE))


def _needs_network_file(result: Grooming) -> bool:
    """Return whether there is no GNPy file that the requests can refer to."""
    topology = result.topology
    if not path_requests.is_from_gnpy(topology):
        return True
    uses_parallel_links = any(
        path_requests.has_parallel_link(topology, lightpath) for lightpath in result.lightpaths
    )
    return uses_parallel_links and topology.line_system is not None


def _describe_ambiguous_routes(result: Grooming) -> list[str]:
    lightpath_ids = path_requests.find_ambiguous_lightpaths(result)
    if not lightpath_ids:
        return []
    return [
        f"GNPy may check another route for {format_count(len(lightpath_ids), 'lightpath')}, since there is "
        f"one as short between the same ROADMs: {format_names(list(map(str, lightpath_ids)))}; --equipment "
        "avoids that"
    ]


def _find_transceivers(equipment: dict[str, Any], transceivers: TransceiverMap) -> TransceiverMap:
    """Return `transceivers` in the library's spelling, or raise an InputError that names an unknown one."""
    from slicewave.physical.equipment import find_mode, find_type

    resolved = {}
    for name, (type_name, mode_name) in transceivers.items():
        subject = f'mode "{name}": the transceiver' if name else "the transceiver"
        gnpy_type = find_type(equipment, "Transceiver", type_name, subject)
        resolved[name] = (gnpy_type, mode_name and find_mode(equipment, gnpy_type, mode_name, subject))
    return resolved


def _check_bands(result: Grooming, bands_by_link: Mapping[str, bands.Bands] | None) -> list[str]:
    """Raise an InputError if a lightpath is outside a band, and return a note on those in a guard band.

    Without `bands_by_link`, each link has GNPy's default band.
    """
    guarded_ids = []
    for lightpath_id, lightpath, channel in zip(
        result.plan.lightpath_ids, result.lightpaths, result.channels, strict=True
    ):
        for link_id in lightpath.links:
            bands_thz = bands.DEFAULT_BANDS_THZ if bands_by_link is None else bands_by_link[link_id]
            if bands_thz and not bands.is_within_bands(channel, bands_thz):
                alternative = ", or give --equipment if yours differ" if bands_by_link is None else ""
                raise InputError(
                    f"lightpath {lightpath_id} is {channel.width_ghz:g} GHz wide at "
                    f"{channel.centre_thz:.8g} THz, and does not fit the amplifiers' band of "
                    f"{bands.format_bands(bands_thz)} on link "
                    f"{result.topology.get_link_name(link_id)}; plan on a --grid within it{alternative}"
                )
            if bands_thz and not bands.is_within_bands(channel, bands_thz, bands.GUARD_BAND_GHZ):
                guarded_ids.append(str(lightpath_id))
                break
    if not guarded_ids:
        return []
    return [
        f"GNPy reports NO_SPECTRUM within {bands.GUARD_BAND_GHZ} GHz of the edges of the amplifiers' band, "
        f"where these lightpaths are: {format_names(guarded_ids)}"
    ]


def _replace_margin(library: Library, margin_db: float | None) -> dict[str, Any]:
    """Return the document of `library`, with `margin_db`, if given, as its system margin."""
    document = copy.deepcopy(library.document)
    sections = get_sections(document)
    if margin_db is not None:
        is_yang = sections is not document  # its JSON encoding has decimal numbers as strings
        for entry in sections["SI"]:
            entry["sys_margins"] = f"{margin_db:.2f}" if is_yang else margin_db
    return document


def _map_modes_to_equipment(
    result: Grooming, transceiver: str | Mapping[str, str], modes: str | Mapping[str, str]
) -> TransceiverMap:
    """Return the GNPy transceiver type and mode for each mode that the plan's lightpaths use."""
    plan_modes = [mode.name for mode in result.rules.modes]
    named_modes = [
        name for mapping in (transceiver, modes) if not isinstance(mapping, str) for name in mapping
    ]
    for name in named_modes:
        if name not in plan_modes:
            if plan_modes:
                fallback = f"its modes are {format_names(plan_modes)}"
            else:
                fallback = "it has one rate, so give one name alone"
            raise InputError(f'the plan has no mode "{name}"{format_suggestion(name, plan_modes, fallback)}')
    default_types = {mode.name: mode.gnpy_type for mode in result.rules.modes}
    default_modes = {mode.name: mode.gnpy_mode or mode.name for mode in result.rules.modes}
    equipment = {}
    for mode in dict.fromkeys(lightpath.mode for lightpath in result.lightpaths):
        name = mode or ""
        gnpy_type = (
            transceiver if isinstance(transceiver, str) else transceiver.get(name, default_types.get(name))
        )
        gnpy_mode = modes if isinstance(modes, str) else modes.get(name, default_modes.get(name))
        if not gnpy_type and mode is None:
            raise InputError("the plan names no transceiver type; add --transceiver TYPE")
        if not gnpy_type:
            raise InputError(f'mode "{mode}" has no transceiver type; add --transceiver "{mode}=TYPE"')
        equipment[mode] = (gnpy_type, None if gnpy_mode == ANY_MODE else gnpy_mode)
    return equipment
