"""The option `equipment`: giving a topology its signal quality figures, and GNPy's final check of a plan."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from slicewave.core.errors import VerificationError, prefix_errors
from slicewave.core.text_format import format_count
from slicewave.grooming.model.network import get_slot_counts
from slicewave.grooming.rules import Rules
from slicewave.grooming.signal_quality import get_physical_layer
from slicewave.network.physical_layer import Library, PhysicalLayer, SignalQuality
from slicewave.network.topology import Topology
from slicewave.physical import bands
from slicewave.physical import cache as layer_cache
from slicewave.physical.library import get_gnpy_version, is_gnpy_installed, read_library
from slicewave.physical.line_system import (
    DEFAULT_FIBRE_TYPE,
    DEFAULT_LOSS_DB_PER_KM,
    complete_line_system,
    has_stated_elements,
)

if TYPE_CHECKING:
    from slicewave.grooming.result import Grooming
    from slicewave.physical.designed_network import DesignedNetwork


def apply_equipment(
    topology: Topology, rules: Rules, earlier: Topology | None = None
) -> tuple[Topology, Rules]:
    """Return the topology with the figures for `rules.equipment`, and the rules with modes and a grid.

    GNPy is needed unless `topology` or `earlier` already has the figures for the same inputs.

    Args:
        topology: The network, with its final lengths. Without `wavelengths`, it gets as many as fit the band.
        rules: The job's rules. Without modes, they get the library's.
        earlier: The topology of an existing plan or a stored state, whose figures and library may be reused.

    Raises:
        InputError: GNPy is missing; a transceiver, mode, fibre or amplifier type is not in the library; or
            the grid lies outside the amplifiers' band.
    """
    if rules.equipment is None:
        return (replace(topology, physical_layer=None) if topology.physical_layer else topology), rules
    known = topology.physical_layer or (earlier.physical_layer if earlier else None)
    library = read_library(rules.equipment, known.library if known else None)
    topology = load_workbook_elements(topology)
    notes = describe_auto_design(topology)
    if known is None or known.digest != _compute_digest(topology, rules, library):
        get_gnpy_version()
        from slicewave.physical import equipment

        rules, rule_notes = equipment.resolve_rules(
            equipment.load_equipment(library), rules, topology.wavelength_gbps
        )
        notes += rule_notes
        known = _load_figures(topology, rules, library)
    layer = known.model_copy(update={"library": library})
    topology = _forbid_bypass_without_roadm(replace(topology, physical_layer=layer))

    assert rules.grid is not None
    if topology.wavelengths is None and any(link.wavelengths is None for link in topology.links):
        slot_count = bands.count_fitting_slots(rules.grid, layer)
        topology = replace(topology, wavelengths=slot_count)
        notes.append(
            f"took the {slot_count} slots that fit the amplifiers' band; --wavelengths replaces them"
        )
    with prefix_errors(topology.origin):
        bands.check_slots(topology, rules.grid, layer, get_slot_counts(topology))
    return replace(topology, notes=tuple(dict.fromkeys([*topology.notes, *notes]))), rules


def design_network(topology: Topology, library: Library) -> "DesignedNetwork":
    """Return GNPy's auto-design of `topology` with `library`. Raises InputError if GNPy is missing."""
    get_gnpy_version()
    from slicewave.physical.designed_network import DesignedNetwork
    from slicewave.physical.equipment import load_equipment

    return DesignedNetwork(load_workbook_elements(topology), load_equipment(library))


def check_with_gnpy(result: "Grooming") -> "Grooming":
    """Return `result` with the quality that GNPy finds for each whole lightpath, in both directions.

    Without `equipment`, `result` is unchanged. Without GNPy, it gets a note, and keeps the lower bounds that
    follow from the saved figures.

    Raises:
        VerificationError: GNPy fails a lightpath.
    """
    topology = result.topology
    rules = result.rules
    layer = get_physical_layer(topology, rules)
    if layer is None or layer.library is None or rules.grid is None or not result.lightpaths:
        return result
    if not is_gnpy_installed():
        note = "GNPy is not installed, so GSNR and margins are lower bounds from the saved link figures"
        topology = replace(topology, notes=(*topology.notes, note))
        return replace(result, problem=replace(result.problem, topology=topology))
    from slicewave.physical.designed_network import Arc

    network = design_network(topology, layer.library)
    requests = {mode.name: network.create_request(mode, rules.grid.slot_ghz) for mode in rules.modes}

    @cache
    def measure_quality(arcs: tuple[Arc, ...], mode_name: str) -> SignalQuality:
        return network.measure_quality(arcs, requests[mode_name], layer.margin_db)

    qualities = []
    for lightpath_id, lightpath in zip(result.plan.lightpath_ids, result.lightpaths, strict=True):
        quality = measure_quality(
            tuple(map(Arc, lightpath.links, lightpath.path, lightpath.path[1:])), lightpath.mode
        )
        if quality.margin_db < 0:
            path = " - ".join(map(topology.get_node_name, lightpath.path))
            raise VerificationError(
                f'GNPy fails lightpath {lightpath_id} ({path}) in mode "{lightpath.mode}" by '
                f"{-quality.margin_db:.3f} dB, although the figures of its links add up to a pass. This is a "
                "bug; a higher --margin-db avoids it"
            )
        qualities.append(quality)
    return replace(result, measured_quality=tuple(qualities))


def load_workbook_elements(topology: Topology) -> Topology:
    """Return `topology` with the elements of the GNPy workbook that it was read from, if any."""
    workbook = topology.line_system.workbook if topology.line_system else None
    if workbook is None:
        return topology
    get_gnpy_version()
    from slicewave.physical.designed_network import convert_workbook

    return replace(topology, line_system=convert_workbook(workbook, topology))


def _load_figures(topology: Topology, rules: Rules, library: Library) -> PhysicalLayer:
    """Return the figures from the cache, or else compute and cache them."""
    from slicewave.physical.figures import compute_figures

    assert rules.grid is not None
    digest = _compute_digest(topology, rules, library)
    layer = layer_cache.read_layer(digest)
    if layer is None:
        layer = compute_figures(design_network(topology, library), rules.modes, rules.grid.slot_ghz)
        layer = layer.model_copy(update={"digest": digest})
        layer_cache.write_layer(layer)
    return layer


def _compute_digest(topology: Topology, rules: Rules, library: Library) -> str:
    """Return a hash of every input of the figures. Line sites are named after their link."""
    with prefix_errors(topology.origin):
        line_system = complete_line_system(topology)
    inputs = {
        "library": library.model_dump(exclude={"name"}),
        "line_system": line_system.model_dump(),
        "links": [
            (link.id, link.source, link.target, link.length_km, topology.get_link_name(link.id))
            for link in topology.links
        ],
        "modes": [(mode.name, mode.gnpy_type, mode.gnpy_mode, mode.slots) for mode in rules.modes],
        "slot_ghz": rules.grid.slot_ghz if rules.grid else None,
    }
    return layer_cache.compute_digest(inputs)


def _forbid_bypass_without_roadm(topology: Topology) -> Topology:
    """Return `topology` with `roadm=False` at each node that is only a transceiver in its GNPy file."""
    sites = topology.line_system.sites if topology.line_system else {}
    node_ids = {node_id for node_id, site in sites.items() if site.roadm is None}
    nodes = tuple(node._replace(roadm=False) if node.id in node_ids else node for node in topology.nodes)
    return replace(topology, nodes=nodes)


def describe_auto_design(topology: Topology) -> list[str]:
    """Return a note on the links that GNPy designs from scratch, and on the values that they do not state."""
    links = [link for link in topology.links if not has_stated_elements(topology, link)]
    if not links:
        return []
    note = f"GNPy places the amplifiers of {format_count(len(links), 'link')}"
    lossless_count = sum(not (link.loss_db or link.loss_db_per_km) for link in links)
    if lossless_count:
        note += f"; assumes {DEFAULT_LOSS_DB_PER_KM} dB/km for {lossless_count:,} without loss_db"
    untyped_count = sum(not link.fibre_type for link in links)
    if untyped_count:
        note += f"; assumes {DEFAULT_FIBRE_TYPE} for {untyped_count:,} without fibre_type"
    return [note]
