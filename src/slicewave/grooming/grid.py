"""The frequencies of the numbered slots: the fixed and flexible DWDM grids of ITU-T G.694.1."""

import math
import re
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_serializer, model_validator

from slicewave.core.errors import InputError
from slicewave.core.settings import Settings

ANCHOR_GHZ = 193_100  # every grid of G.694.1 passes through 193.1 THz
CENTRE_STEP_GHZ = 6.25  # the granularity of centre frequencies on the flexible grid
WIDTH_STEP_GHZ = 12.5  # the granularity of channel widths on the flexible grid

_MIN_FREQUENCY_THZ = 179  # 1,675 nm, the end of the U band
_MAX_FREQUENCY_THZ = 238  # 1,260 nm, the start of the O band
_SHORT_FORM = re.compile(r"(?i)\s*(fixed|flex)\w*\s*:\s*([\d.]+)\s*(?:GHz)?\s*:\s*([\d.]+)\s*(?:THz)?\s*")
_SHORT_FORM_HELP = (
    "write fixed:SPACING_GHZ:CENTRE_THZ, as in fixed:50:191.35, with the centre of channel 0; or "
    "flex:SLOT_GHZ:EDGE_THZ, as in flex:12.5:191.325, with the lower edge of slot 0"
)


class Channel(NamedTuple):
    """The spectrum that one lightpath occupies. Channels of a fixed grid have flexible-grid numbers too.

    Attributes:
        centre_thz: The centre frequency.
        width_ghz: The width.
        itu_n: The number n for which the centre is 193.1 THz + n × 6.25 GHz.
        itu_m: The number m for which the width is m × 12.5 GHz.
    """

    centre_thz: float
    width_ghz: float
    itu_n: int
    itu_m: int


class Grid(Settings):
    """The frequencies of the slots, from 0 up. Also written as "fixed:50:191.35" or "flex:12.5:191.325"."""

    kind: Literal["fixed", "flex"]
    """Whether every channel is one slot wide (fixed), or may span adjacent slots (flex)."""
    slot_ghz: float = Field(gt=0, le=1_000)
    """A fixed grid's spacing, or the width of one slot of a flexible grid."""
    first_thz: float = Field(ge=_MIN_FREQUENCY_THZ, le=_MAX_FREQUENCY_THZ)
    """The centre of a fixed grid's channel 0, or the lower edge of a flexible grid's slot 0."""

    @model_validator(mode="before")
    @classmethod
    def _parse_short_form(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        match = _SHORT_FORM.fullmatch(value)
        if not match:
            raise ValueError(_SHORT_FORM_HELP)
        return {"kind": match[1].lower(), "slot_ghz": match[2], "first_thz": match[3]}

    @model_validator(mode="after")
    def _check_itu_conformance(self) -> Self:
        is_fixed = self.kind == "fixed"
        if is_fixed and self.slot_ghz not in (12.5, 25, 50) and self.slot_ghz % 100:
            raise ValueError("a fixed grid's spacing is 12.5, 25, 50 or a multiple of 100 GHz; or use flex")
        if self.slot_ghz % CENTRE_STEP_GHZ:
            raise ValueError(f"a flexible grid's slot is a multiple of {CENTRE_STEP_GHZ} GHz, such as 12.5")
        step_ghz = min(self.slot_ghz, 100) if is_fixed else CENTRE_STEP_GHZ
        misalignment_ghz = self._first_offset_ghz % step_ghz
        if misalignment_ghz:
            below_ghz = ANCHOR_GHZ + self._first_offset_ghz - misalignment_ghz
            above_ghz = below_ghz + step_ghz
            subject = "the centre of channel 0" if is_fixed else "the lower edge of slot 0"
            raise ValueError(
                f"{subject} is not on the ITU grid; the nearest are {below_ghz / 1_000:.8g} and "
                f"{above_ghz / 1_000:.8g} THz"
            )
        return self

    @model_serializer
    def __str__(self) -> str:
        return f"{self.kind}:{self.slot_ghz:g}:{self.first_thz:.8g}"

    @property
    def _first_offset_ghz(self) -> float:
        """`first_thz` relative to the anchor. Multiples of 6.25 are exact in binary, so sums do not round."""
        return round(self.first_thz * 1_000 - ANCHOR_GHZ, 6)

    def get_channel(self, wavelength: int, slots: int = 1) -> Channel:
        """Return the channel that a range of adjacent slots forms.

        Args:
            wavelength: The index of the lowest slot.
            slots: The number of slots.
        """
        lower_edge_offset_ghz = self._first_offset_ghz
        if self.kind == "fixed":
            lower_edge_offset_ghz -= self.slot_ghz / 2
        centre_offset_ghz = lower_edge_offset_ghz + (wavelength + slots / 2) * self.slot_ghz
        width_ghz = slots * self.slot_ghz
        return Channel(
            centre_thz=round((ANCHOR_GHZ + centre_offset_ghz) / 1_000, 6),
            width_ghz=width_ghz,
            itu_n=round(centre_offset_ghz / CENTRE_STEP_GHZ),
            itu_m=round(width_ghz / WIDTH_STEP_GHZ),
        )

    def count_slots(self, width_ghz: float, name: str) -> int:
        """Return the number of slots in the narrowest channel that is at least `width_ghz` wide.

        Args:
            width_ghz: The width of a signal.
            name: What the error message calls the signal.

        Raises:
            InputError: The grid is fixed, and its channels are narrower than `width_ghz`.
        """
        slots = math.ceil(width_ghz / self.slot_ghz)
        if self.kind == "fixed" and slots > 1:
            raise InputError(
                f"{name} has width_ghz={width_ghz:g}, exceeding the {self.slot_ghz:g} GHz channels of the "
                f"grid {self}; give a flexible grid, as in --grid flex:12.5:191.325"
            )
        if slots * self.slot_ghz % WIDTH_STEP_GHZ:  # an odd number of slots of 6.25 GHz
            slots += 1
        return slots

    def check_width(self, slots: int, name: str) -> None:
        """Check that a number of adjacent slots forms a valid channel of this grid.

        Args:
            slots: The width of a mode, in slots.
            name: What the error message calls the mode.

        Raises:
            InputError: The grid is fixed and `slots` is not 1, or the width is not a multiple of 12.5 GHz.
        """
        if self.kind == "fixed" and slots != 1:
            raise InputError(
                f"{name} is {slots} slots wide, but a fixed grid's channels are 1 slot wide; give a grid "
                "such as flex:12.5:191.325"
            )
        if slots * self.slot_ghz % WIDTH_STEP_GHZ:
            raise InputError(
                f"{name} is {slots * self.slot_ghz:g} GHz wide on the grid {self}, which is not a multiple "
                f"of {WIDTH_STEP_GHZ} GHz; correct its slots or the grid"
            )

    def check_slot_count(self, slots: int) -> None:
        """Check that all slots of a fibre lie within the transmission bands.

        Args:
            slots: The number of slots on the fibre.

        Raises:
            InputError: The centre of the highest slot is above the O band.
        """
        highest_thz = self.get_channel(slots - 1).centre_thz
        if highest_thz > _MAX_FREQUENCY_THZ:
            raise InputError(
                f"on the grid {self}, slot {slots - 1} is at {highest_thz:g} THz, above the "
                f"{_MAX_FREQUENCY_THZ} THz limit of the transmission bands; use narrower or fewer slots"
            )
