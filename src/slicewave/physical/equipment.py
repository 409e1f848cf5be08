"""An equipment library as GNPy loads it, and its transceiver modes as `Mode` values."""

import copy
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import oopt_gnpy_libyang
from gnpy.core.exceptions import ConfigurationError, ServiceError, SpectrumError
from gnpy.tools import json_io
from gnpy.tools.convert_legacy_yang import yang_to_legacy
from gnpy.tools.default_edfa_config import DEFAULT_EXTRA_CONFIG

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.text_format import format_names
from slicewave.grooming.grid import WIDTH_STEP_GHZ, Grid
from slicewave.grooming.rules import Mode, Rules
from slicewave.network.physical_layer import Library

Equipment = dict[str, dict[str, Any]]  # GNPy's objects, by kind and then by type_variety

# If no grid is given, slot 0 starts this far below the transceivers' lowest centre frequency.
_HALF_CHANNEL_GHZ = 25
_MIN_WAVELENGTH_GHZ = 50  # the spacing if no grid is given and every mode is one slot wide


class ResolvedRules(NamedTuple):
    """Rules with a grid and with modes that all name a mode of the library, and what was assumed for them."""

    rules: Rules
    notes: list[str]


@contextmanager
def translate_gnpy_errors(subject: str) -> Iterator[None]:
    """Raise an InputError about `subject` if GNPy rejects it in the block, and silence GNPy's log."""
    logger = logging.getLogger("gnpy")
    previous_level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    except InputError:
        raise
    except oopt_gnpy_libyang.Error as error:
        first = error.args[1][0]  # GNPy attaches the list of libyang's messages
        raise InputError(f"GNPy rejects {subject}: {first.what} {first.where} Correct it") from None
    except KeyError as error:
        raise InputError(f"GNPy rejects {subject}: {error} is missing; add it") from None
    except (ConfigurationError, ServiceError, SpectrumError, OSError, TypeError, ValueError) as error:
        raise InputError(f"GNPy rejects {subject}: {' '.join(str(error).split())}; correct it") from None
    finally:
        logger.setLevel(previous_level)


def load_equipment(library: Library) -> Equipment:
    """Return GNPy's objects for `library`. Raises InputError if GNPy rejects it."""
    with translate_gnpy_errors(f"the equipment library {library.name}"):
        configs = {
            name: yang_to_legacy(copy.deepcopy(config)) for name, config in library.amplifier_configs.items()
        }
        document = yang_to_legacy(copy.deepcopy(library.document))
        # The public loader takes only a path, and a saved library has none.
        return json_io._equipment_from_json(document, configs | DEFAULT_EXTRA_CONFIG)


def resolve_rules(equipment: Equipment, rules: Rules, line_rate_gbps: float | None) -> ResolvedRules:
    """Give `rules` the library's modes if it has none, a grid if it has none, and each mode's GNPy names.

    Args:
        equipment: The result of `load_equipment`.
        rules: The user's rules.
        line_rate_gbps: The rate of every wavelength, which selects among the library's modes.

    Raises:
        InputError: A mode is not in the library or is narrower than its signal, or no mode is usable.
    """
    notes: list[str] = []
    if rules.modes:
        modes = [_resolve_names(equipment, mode) for mode in rules.modes]
    else:
        modes = _list_library_modes(equipment, rules.grid, line_rate_gbps, notes)
    grid = rules.grid
    if grid is None:
        grid = _choose_grid(equipment, modes)
        modes = [mode if mode.width_ghz else mode.model_copy(update={"slots": mode.slots}) for mode in modes]
        notes.append(f"took the grid {grid}, whose slots are {grid.slot_ghz:g} GHz wide; --grid replaces it")
    rules = Rules.parse(rules.get_explicit_fields() | {"modes": modes, "grid": grid})
    for mode in rules.modes:
        mode.require_explicit_width(grid)
        entry = get_mode_entry(equipment, mode)
        width_ghz = mode.slots * grid.slot_ghz
        if width_ghz < _get_spacing_ghz(entry):
            raise InputError(
                f'mode "{mode.name}" is {width_ghz:g} GHz wide on the grid {grid}, but its min_spacing in '
                f"the library is {_get_spacing_ghz(entry):g} GHz; correct its slots or the grid"
            )
        if mode.gbps > entry["bit_rate"] / 1e9:
            notes.append(
                f'mode "{mode.name}" has gbps={mode.gbps:g}, exceeding its bit_rate of '
                f"{entry['bit_rate'] / 1e9:g} Gbps in the library"
            )
    return ResolvedRules(rules, notes)


def get_mode_entry(equipment: Equipment, mode: Mode) -> dict[str, Any]:
    """Return the library's values for `mode`, whose `gnpy_type` and `gnpy_mode` must exist."""
    entries = equipment["Transceiver"][mode.gnpy_type or ""].mode
    return next(entry for entry in entries if entry["format"] == mode.gnpy_mode)


def find_type(equipment: Equipment, kind: str, name: str, subject: str) -> str:
    """Return the library's spelling of the type `name` among the elements of `kind`, such as "Fiber".

    Raises:
        InputError: There is no such type. The message starts with `subject`.
    """
    known_names = list(equipment.get(kind, ()))
    match = _match_name(name, known_names)
    if match is None:
        hint = format_suggestion(name, known_names, f"it has {format_names(known_names) or 'none'}")
        raise InputError(f'{subject} "{name}" is not in the equipment library{hint}')
    return match


def find_mode(equipment: Equipment, gnpy_type: str, name: str, subject: str) -> str:
    """Return the library's spelling of the mode `name` of the transceiver type `gnpy_type`.

    Raises:
        InputError: There is no such mode. The message starts with `subject`.
    """
    known_names = _list_mode_names(equipment, gnpy_type)
    match = _match_name(name, known_names)
    if match is None:
        raise InputError(
            f'{subject} "{gnpy_type}" has no mode "{name}" in the equipment library; use one of '
            f"{format_names(known_names, len(known_names))}"
        )
    return match


def _match_name(name: str, known_names: list[str]) -> str | None:
    """Return `name` if it is known, or else a known name that differs only in letter case, or else None."""
    if name in known_names:
        return name
    return next((known for known in known_names if known.casefold() == name.casefold()), None)


def _list_mode_names(equipment: Equipment, gnpy_type: str) -> list[str]:
    return [entry["format"] for entry in equipment["Transceiver"][gnpy_type].mode]


def _resolve_names(equipment: Equipment, mode: Mode) -> Mode:
    """Return `mode` with its GNPy names. They default to its own name, and the only type that has it."""
    gnpy_mode = mode.gnpy_mode or mode.name
    subject = f'mode "{mode.name}": the transceiver'
    candidates = [
        name for name in equipment["Transceiver"] if _match_name(gnpy_mode, _list_mode_names(equipment, name))
    ]
    if mode.gnpy_type:
        candidates = [find_type(equipment, "Transceiver", mode.gnpy_type, subject)]
    elif not candidates:
        raise InputError(
            f'mode "{mode.name}": no transceiver in the equipment library has a mode "{gnpy_mode}"; give the '
            "modes the columns gnpy_type and gnpy_mode, or leave out --modes to use the library's"
        )
    elif len(candidates) > 1:
        raise InputError(
            f'mode "{mode.name}": several transceivers have a mode "{gnpy_mode}"; add the column gnpy_type, '
            f"with one of {format_names(candidates)}"
        )
    gnpy_mode = find_mode(equipment, candidates[0], gnpy_mode, subject)
    mode = mode.model_copy(update={"gnpy_type": candidates[0], "gnpy_mode": gnpy_mode})
    if not _has_required_osnr(get_mode_entry(equipment, mode)):
        raise InputError(
            f'mode "{mode.name}": the library judges "{gnpy_mode}" by a detailed receiver model, which the '
            "search cannot enforce; give it an OSNR in place of detailed_rx, or leave it out"
        )
    return mode


def _list_library_modes(
    equipment: Equipment, grid: Grid | None, line_rate_gbps: float | None, notes: list[str]
) -> list[Mode]:
    """Return the library's modes that fit `grid` and have `line_rate_gbps`, where those are given."""
    transceivers = equipment["Transceiver"]
    modes = []
    skipped_names = []
    for gnpy_type, transceiver in transceivers.items():
        has_one_cost = len({entry.get("cost") for entry in transceiver.mode}) == 1
        for entry in transceiver.mode:
            name = entry["format"] if len(transceivers) == 1 else f"{gnpy_type} {entry['format']}"
            if line_rate_gbps not in (None, entry["bit_rate"] / 1e9):
                continue
            is_too_wide = grid and grid.kind == "fixed" and _get_spacing_ghz(entry) > grid.slot_ghz
            if is_too_wide or not _has_required_osnr(entry):
                skipped_names.append(name)
                continue
            # With a line rate, each lightpath is one wavelength.
            width = {"width_ghz": _get_spacing_ghz(entry)} if line_rate_gbps is None else {"slots": 1}
            values = {"name": name, "gbps": entry["bit_rate"] / 1e9, "cost": entry.get("cost", 1), **width}
            names = {"gnpy_type": gnpy_type, "gnpy_mode": entry["format"]}
            modes.append(Mode.parse(values | names | {"part": gnpy_type if has_one_cost else None}))
    if not modes:
        condition = f"has wavelength_gbps={line_rate_gbps:g}" if line_rate_gbps else f"fits the grid {grid}"
        raise InputError(
            f"the equipment library has no mode with an OSNR that {condition}; give --modes, or another "
            f"{'--wavelength-gbps' if line_rate_gbps else '--grid'}"
        )
    input_limits.require_within_limit(len(modes), input_limits.MAX_MODES, "modes", "select some with --modes")
    notes.append(f"took the modes from the equipment library: {format_names([mode.name for mode in modes])}")
    if skipped_names:
        notes.append(
            f"left out modes that exceed the grid's spacing or have no OSNR: {format_names(skipped_names)}"
        )
    return modes


def _choose_grid(equipment: Equipment, modes: list[Mode]) -> Grid:
    """Return the flexible grid with the narrowest slots in which `modes` fit with their numbers of slots."""
    slot_ghz = WIDTH_STEP_GHZ
    for mode in modes:
        if mode.width_ghz is None or "slots" in mode.model_fields_set:
            spacing_ghz = _get_spacing_ghz(get_mode_entry(equipment, mode))
            slot_ghz = max(slot_ghz, math.ceil(spacing_ghz / mode.slots / WIDTH_STEP_GHZ) * WIDTH_STEP_GHZ)
    if all(mode.slots == 1 and mode.width_ghz is None for mode in modes):
        slot_ghz = max(slot_ghz, _MIN_WAVELENGTH_GHZ)
    lowest_ghz = max(equipment["Transceiver"][mode.gnpy_type or ""].frequency["min"] for mode in modes) / 1e9
    edge_ghz = math.ceil((lowest_ghz - _HALF_CHANNEL_GHZ) / WIDTH_STEP_GHZ) * WIDTH_STEP_GHZ
    return Grid(kind="flex", slot_ghz=slot_ghz, first_thz=edge_ghz / 1_000)


def _get_spacing_ghz(entry: dict[str, Any]) -> float:
    return entry["min_spacing"] / 1e9


def _has_required_osnr(entry: dict[str, Any]) -> bool:
    return entry.get("OSNR") is not None and not entry["detailed_rx"]
