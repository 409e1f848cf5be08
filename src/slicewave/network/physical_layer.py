"""The physical layer of a topology as plain data: what GNPy computed for each link and transceiver mode.

Nothing here needs GNPy, so a saved plan or controller state opens and verifies without it.

Four impairments add along a path: ln(1 + noise-to-signal ratio) in the signal's bandwidth, chromatic
dispersion (CD), and the squares of polarisation mode dispersion (PMD) and polarisation-dependent loss (PDL).
Each figure is that of the worst channel at full load, in the worse direction, so a sum is never optimistic. A
link's figures include half of the ROADM at each end. The remainder is in the mode's `terminal` figures.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pydantic import Field, NonNegativeFloat, PositiveFloat

from slicewave.core.settings import Settings

REFERENCE_BANDWIDTH_GHZ = 12.5  # 0.1 nm, in which GSNR and required OSNR are stated

# A GNPy network element, in the form that GNPy's JSON topology has.
Element: TypeAlias = dict[str, Any]
# Pairs of an impairment and its penalty in dB. Both ascend, and the first impairment is 0. The penalty is
# linear between pairs, and infinite beyond the last. Without pairs there is no penalty.
PenaltyCurve: TypeAlias = tuple[tuple[NonNegativeFloat, float], ...]


class SignalQuality(NamedTuple):
    """The quality of one lightpath, in its worst channel and its worse direction.

    Attributes:
        gsnr_db: The generalised signal-to-noise ratio in 0.1 nm.
        margin_db: The GSNR less the penalties, the system margin and the mode's required OSNR. The lightpath
            is feasible if this is at least 0. It is -inf beyond a limit on CD, PMD or PDL.
    """

    gsnr_db: float
    margin_db: float


class Distortion(Settings):
    """The impairments other than noise, in the forms that add along a path."""

    cd_ps_nm: NonNegativeFloat = 0
    pmd_ps_squared: NonNegativeFloat = 0
    pdl_db_squared: NonNegativeFloat = 0


class Amplifier(Settings):
    """One amplifier of a link, for one direction."""

    site: str
    """The id of the node that houses it, or the name of a line site."""
    part: str
    """Its type in the equipment library."""


class LinkFigures(Settings):
    """What one link adds to a lightpath."""

    source: str
    target: str
    length_km: float | None
    """With `source` and `target`, the link as it was when the figures were computed."""
    noise: dict[str, NonNegativeFloat | None]
    """By mode name: ln(1 + noise-to-signal ratio), or None if the mode cannot use the link."""
    distortion: Distortion = Distortion()
    amplifiers: tuple[Amplifier, ...] = ()
    bands_thz: tuple[tuple[float, float], ...] = ()
    """The lower and upper edge of each band that all of its amplifiers pass. Without amplifiers, none."""


class ModeFigures(Settings):
    """What the receiver of one mode tolerates, and what the two ends of a lightpath add."""

    required_osnr_db: float
    """In 0.1 nm, without the system margin."""
    baud_gbd: PositiveFloat
    terminal_noise: NonNegativeFloat = 0
    """The noise-to-signal ratio in 0.1 nm of the transmitter, the add path and the drop path."""
    terminal_distortion: Distortion = Distortion()
    cd_penalty: PenaltyCurve = ()
    """By CD in ps/nm."""
    pmd_penalty: PenaltyCurve = ()
    """By PMD in ps."""
    pdl_penalty: PenaltyCurve = ()
    """By PDL in dB."""


class Site(Settings):
    """The GNPy elements of one node. It has a ROADM, a transceiver or both."""

    roadm: Element | None = None
    transceiver: Element | None = None
    add_path: tuple[Element, ...] = ()
    """The elements between the transceiver and the ROADM."""
    drop_path: tuple[Element, ...] = ()


class LineSystem(Settings):
    """The elements that a GNPy topology states, before auto-design."""

    sites: dict[str, Site] = Field(default_factory=dict)
    """By node id."""
    sections: dict[str, dict[str, tuple[Element, ...]]] = Field(default_factory=dict)
    """By link id and then by the id of the node that they leave: the elements between two sites."""
    is_yang: bool = False
    """Whether the elements are in GNPy's YANG form, and not in its legacy form."""
    workbook: str | None = None
    """The path of a GNPy workbook that has the elements, which only GNPy converts."""

    def __repr__(self) -> str:
        return f"<LineSystem: {len(self.sites)} sites, {len(self.sections)} links>"


class Library(Settings):
    """A GNPy equipment library, as its files have it."""

    name: str
    """The value of the option `equipment`."""
    document: dict[str, Any]
    amplifier_configs: dict[str, Any] = Field(default_factory=dict)
    """The files that `document` names and that lie next to it, by name."""


class PhysicalLayer(Settings):
    """The figures of all links and modes, with the library from which GNPy can compute them again."""

    margin_db: float
    """The system margin. `Rules.margin_db` replaces it."""
    links: dict[str, LinkFigures]
    """By link id."""
    modes: dict[str, ModeFigures]
    """By mode name."""
    library: Library | None = None
    digest: str = ""
    """A hash of everything on which the figures depend."""

    def __hash__(self) -> int:
        return hash((self.digest, self.margin_db))

    def __repr__(self) -> str:
        return f"<PhysicalLayer: {len(self.links)} links, {len(self.modes)} modes>"

    def estimate_quality(self, link_ids: Iterable[str], mode_name: str) -> SignalQuality:
        """Return a lower bound on the quality of a lightpath. It is usually within 0.01 dB of GNPy's.

        Args:
            link_ids: The links that the lightpath crosses.
            mode_name: The name of its mode.
        """
        mode = self.modes[mode_name]
        links = [self.links[link_id] for link_id in link_ids]
        link_noises = [link.noise[mode_name] for link in links]
        line_noise = math.expm1(sum(math.inf if noise is None else noise for noise in link_noises))
        total_noise = line_noise * REFERENCE_BANDWIDTH_GHZ / mode.baud_gbd + mode.terminal_noise
        gsnr_db = -10 * math.log10(total_noise) if total_noise else math.inf
        penalty_db = sum(self.compute_penalties(links, mode).values())
        return SignalQuality(gsnr_db, gsnr_db - penalty_db - self.margin_db - mode.required_osnr_db)

    @staticmethod
    def compute_penalties(links: Sequence[LinkFigures], mode: ModeFigures) -> dict[str, float]:
        """Return the penalties in dB of a lightpath over `links` in `mode`, by "CD", "PMD" and "PDL"."""
        distortions = [mode.terminal_distortion, *(link.distortion for link in links)]
        cd_ps_nm = sum(distortion.cd_ps_nm for distortion in distortions)
        pmd_ps = math.sqrt(sum(distortion.pmd_ps_squared for distortion in distortions))
        pdl_db = math.sqrt(sum(distortion.pdl_db_squared for distortion in distortions))
        return {
            "CD": _interpolate_penalty(mode.cd_penalty, cd_ps_nm),
            "PMD": _interpolate_penalty(mode.pmd_penalty, pmd_ps),
            "PDL": _interpolate_penalty(mode.pdl_penalty, pdl_db),
        }


def _interpolate_penalty(curve: PenaltyCurve, impairment: float) -> float:
    if not curve:
        return 0
    index = bisect_left(curve, impairment, key=lambda point: point[0])
    if index == len(curve):
        return math.inf
    upper_impairment, upper_penalty = curve[index]
    if index == 0:
        return upper_penalty
    lower_impairment, lower_penalty = curve[index - 1]
    fraction = (impairment - lower_impairment) / (upper_impairment - lower_impairment)
    return lower_penalty + fraction * (upper_penalty - lower_penalty)
