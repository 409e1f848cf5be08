"""The settings of a grooming problem: constraints, transceiver modes, preprocessing and the objective."""

from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_serializer, model_validator

from slicewave.core import input_limits
from slicewave.core.errors import InputError, format_suggestion
from slicewave.core.settings import Settings
from slicewave.core.text_format import format_names
from slicewave.grooming.grid import Grid
from slicewave.network.topology import FIBRE_US_PER_KM

OBJECTIVES = ("cost", "wavelength-links", "lightpaths", "latency")

DEFAULT_STRETCH = 1.5  # the soft limit on a route's length, as a multiple of the shortest path's
# A route may exceed the stretch limit by this much, so that nearby nodes are not restricted to one path.
ALLOWANCE_KM = 200
ALLOWANCE_HOPS = 2  # applies if the links have no lengths
# The limit on a backup's length, as a multiple of the shortest disjoint path's. At 1.5, protected plans cost
# about 3% more.
BACKUP_STRETCH = 2

# The model of the ADMIRE+ paper.
PAPER_MODEL: Mapping[str, Any] = {
    "one_way": True,
    "max_stretch": "none",
    "modes": (),
    "dedicated": False,
    "grid": None,
}


class Mode(Settings):
    """An operating mode of a transceiver: its line rate, reach, spectral width and cost."""

    name: str = Field(min_length=1)
    """Its name, unique in the catalogue."""
    gbps: float = Field(gt=0, le=input_limits.MAX_LIGHTPATH_GBPS)
    """Its line rate."""
    reach_km: float | None = Field(None, gt=0, le=10**9)
    """The maximum length of a lightpath in this mode; by default unlimited."""
    slots: int = Field(1, ge=1, le=input_limits.MAX_WAVELENGTHS)
    """The number of adjacent slots that it occupies."""
    width_ghz: float | None = Field(None, gt=0, le=10**5, exclude_if=lambda width: width is None)
    """The spectrum that it occupies. The grid converts it to `slots`, rounding up."""
    cost: float | None = Field(None, ge=0, le=10**7)
    """The cost of one transceiver with its router port, in any unit. Only the cost objective needs it."""
    gnpy_type: str | None = Field(None, min_length=1, exclude_if=lambda name: name is None)
    """The `type_variety` of its transceiver in the GNPy equipment library."""
    gnpy_mode: str | None = Field(None, min_length=1, exclude_if=lambda name: name is None)
    """The `format` of its mode in that transceiver."""
    part: str | None = Field(None, min_length=1, exclude_if=lambda name: name is None)
    """The hardware that runs it. An installed transceiver can change to another mode of its part."""
    orderable: bool = Field(True, exclude_if=lambda is_orderable: is_orderable)
    """Whether its transceivers can be bought. If not, only installed ones can run it."""

    @property
    def part_name(self) -> str:
        """`part`, or else `name`: a mode that states no part is a part of its own."""
        return self.part or self.name

    def convert_width(self, grid: Grid) -> Self:
        """Return this mode with the number of slots that its `width_ghz`, if any, occupies on `grid`.

        Raises:
            InputError: The width does not fit a fixed grid, or contradicts an explicit `slots`.
        """
        if self.width_ghz is None:
            return self
        slots = grid.count_slots(self.width_ghz, f'mode "{self.name}"')
        if "slots" in self.model_fields_set and slots != self.slots:
            raise InputError(
                f'mode "{self.name}" has slots={self.slots}, but width_ghz={self.width_ghz:g} needs {slots} '
                f"on the grid {grid}; correct one of them"
            )
        return self.model_copy(update={"slots": slots})

    def require_explicit_width(self, grid: Grid | None) -> None:
        """Check that the default of one slot neither ignores `width_ghz` nor assumes a width on `grid`.

        Raises:
            InputError: `slots` is not set, and either `width_ghz` is set or `grid` is flexible.
        """
        if "slots" in self.model_fields_set:
            return
        if self.width_ghz is not None:
            raise InputError(
                f'mode "{self.name}" has width_ghz={self.width_ghz:g}, but no grid states the width of a '
                'slot; give --grid flex:12.5:191.325 or another grid, or add a "slots" column to the modes'
            )
        if grid and grid.kind == "flex":
            raise InputError(
                f'mode "{self.name}" states no width, which the flexible grid {grid} needs; add a '
                '"width_ghz" or a "slots" column to the modes'
            )


def check_part_costs(modes: Iterable[Mode]) -> None:
    """Check that all `modes` of one part have one cost, since a transceiver changes among them for free.

    Raises:
        InputError: Two modes of one part differ in cost.
    """
    first_modes: dict[str, Mode] = {}
    for mode in modes:
        first_mode = first_modes.setdefault(mode.part_name, mode)
        if first_mode.cost != mode.cost:
            raise InputError(
                f'the modes "{first_mode.name}" and "{mode.name}" are the same part "{mode.part_name}", but '
                "differ in cost; give them one cost, or different parts"
            )


class Rules(Settings):
    """The constraints that every solver enforces, and the latency model."""

    max_chain: int | None = Field(None, ge=1, le=10**6)
    """The maximum number of lightpaths in a route; 1 is classic routing and wavelength assignment."""
    reach_km: float | None = Field(None, gt=0, le=10**9)
    """The maximum length of a lightpath, in any mode."""
    headroom: float = Field(0, ge=0, lt=1)
    """The fraction of each lightpath to keep free."""
    fibre_us_per_km: float = Field(FIBRE_US_PER_KM, ge=0, le=1_000)
    """The latency per kilometre, on links without an explicit latency."""
    change_us: float = Field(50, ge=0, le=10**9)
    """The latency of each router hop from one lightpath to the next."""
    one_way: bool = False
    """Lightpaths are directed, as in the papers, and occupy one fibre of each link."""
    max_stretch: Annotated[float, Field(ge=1, le=100)] | Literal["default", "none"] = "default"
    """The detour limit, as route length over shortest. A number is hard; the default 1.5 blocks no flow."""
    modes: tuple[Mode, ...] = Field((), max_length=input_limits.MAX_MODES)
    """The catalogue of transceivers. Without one, every lightpath is one slot of `wavelength_gbps`."""
    dedicated: bool = False
    """No two flows share a lightpath."""
    grid: Grid | None = None
    """The frequencies of the slots, as in "flex:12.5:191.325". Every mode must be a channel of it."""
    protect_against: Literal["links", "nodes"] = Field("links", exclude_if=lambda kind: kind == "links")
    """The failures that a backup covers: of one link or SRLG ("links"), or also of one site ("nodes")."""
    equipment: str | None = Field(None, min_length=1, exclude_if=lambda name: name is None)
    """A GNPy equipment library, or "default" for GNPy's example. Every lightpath must then pass GNPy."""
    margin_db: float | None = Field(None, ge=0, le=100, exclude_if=lambda margin: margin is None)
    """The GSNR that a lightpath needs above its mode's threshold; by default, the library's margin."""

    @field_validator("equipment", mode="before")
    @classmethod
    def _convert_path(cls, value: Any) -> Any:
        return fspath(value) if isinstance(value, PathLike) else value

    @field_validator("max_stretch", mode="wrap")
    @classmethod
    def _parse_stretch(cls, value: Any, parse: Any) -> Any:
        if value is None:
            value = "none"
        elif isinstance(value, str):
            value = value.lower()
        try:
            return parse(value)
        except ValueError:
            raise ValueError('give a number from 1 to 100, or "none"') from None

    @field_validator("modes")
    @classmethod
    def _check_catalogue(cls, modes: tuple[Mode, ...]) -> tuple[Mode, ...]:
        for name, count in Counter(mode.name for mode in modes).items():
            if count > 1:
                raise ValueError(f'{count} modes are called "{name}"; give each a unique name')
        if len({mode.cost is None for mode in modes}) > 1:
            raise ValueError("only some modes have a cost; give one for every mode, or for none")
        check_part_costs(modes)
        return modes

    @model_validator(mode="after")
    def _convert_widths(self) -> Self:
        if self.grid is not None:
            object.__setattr__(self, "modes", tuple(mode.convert_width(self.grid) for mode in self.modes))
        return self

    @property
    def has_costs(self) -> bool:
        """Whether there is a catalogue of modes with costs."""
        return any(mode.cost is not None for mode in self.modes)

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Read the rules of a stored run, model or controller state.

        Args:
            values: The stored values. Keys that are not rules are skipped. A rule that is stored only if it
                differs from its default may be absent.

        Raises:
            InputError: A rule is missing or has an invalid value.
        """
        missing_names = [
            name for name, field in cls.model_fields.items() if name not in values and not field.exclude_if
        ]
        if missing_names:
            raise InputError(f"the stored rules lack {format_names(missing_names)}; restore the file")
        return cls.parse({name: values[name] for name in cls.model_fields if name in values})

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON values that `from_stored` reads. Equal rules give equal values."""
        return self.model_dump(mode="json")

    def get_explicit_fields(self) -> dict[str, Any]:
        """Return the rules that were set explicitly, by name."""
        return {name: getattr(self, name) for name in self.model_fields_set}

    def get_model_rules(self) -> dict[str, Any]:
        """Return the rules that a trained agent or a controller retains unless they are overridden."""
        names = [*PAPER_MODEL]
        if self.protect_against != "links":
            names.append("protect_against")
        if self.equipment is not None:
            names += ["equipment", "margin_db"]
        return {name: getattr(self, name) for name in names}

    @property
    def stretch(self) -> float | None:
        """The factor of the detour limit, or None if there is no limit."""
        if isinstance(self.max_stretch, str):
            return DEFAULT_STRETCH if self.max_stretch == "default" else None
        return self.max_stretch

    @property
    def stretch_is_hard(self) -> bool:
        """Whether a flow is blocked, rather than routed beyond the detour limit."""
        return not isinstance(self.max_stretch, str)

    @property
    def slot_noun(self) -> str:
        """The term that messages and pages use for one unit of a fibre's spectrum."""
        return "slot" if self.modes else "wavelength"

    @property
    def default_objective(self) -> "Objective":
        """Cost if there is a catalogue of modes, and wavelength-links otherwise."""
        return Objective(cost=1) if self.modes else Objective(wavelength_links=1)


class Shaping(Settings):
    """The preprocessing that is applied to the traffic before it is groomed."""

    scale: float = Field(1, gt=0, le=10**9)
    """Multiplies every demand."""
    both_ways: bool = False
    """Adds a flow in the reverse direction for each flow."""
    protect: bool = False
    """Protects every flow."""
    split: bool = True
    """Splits a flow above the rate of its cheapest mode per Gbps, where that is necessary or cheaper."""


class Objective(Settings):
    """A weighted sum to minimise. Also written as a name, or as "wavelength-links=1,latency=0.1"."""

    cost: float = Field(0, ge=0, le=10**9)
    """The weight of the cost of the new transceivers."""
    wavelength_links: float = Field(0, ge=0, le=10**9)
    """The weight of one occupied slot on one link."""
    lightpaths: float = Field(0, ge=0, le=10**9)
    """The weight of one lightpath."""
    latency: float = Field(0, ge=0, le=10**9)
    """The weight of one microsecond of mean latency."""

    @model_validator(mode="before")
    @classmethod
    def _parse_short_form(cls, value: Any) -> Any:
        if isinstance(value, str):
            terms = [term.partition("=") for term in value.split(",")]
            value = {name.strip(): weight.strip() if equals else 1 for name, equals, weight in terms}
        if not isinstance(value, dict):
            return value
        for name in map(str, value):
            if name.replace("_", "-") not in OBJECTIVES:
                hint = format_suggestion(name, OBJECTIVES, f"choose from {', '.join(OBJECTIVES)}")
                raise ValueError(f'there is no objective "{name}"{hint}')
        return {name.replace("-", "_"): weight for name, weight in value.items()}

    @model_validator(mode="after")
    def _require_positive_weight(self) -> Self:
        if not any(weight for _, weight in self):
            raise ValueError("every weight is 0; give at least one positive weight")
        return self

    @model_serializer
    def _serialise_weights(self) -> dict[str, float]:
        """Return the stored form, which omits a cost weight of 0. Summaries and checkpoints compare it."""
        return {name: weight for name, weight in self if weight or name != "cost"}

    def __str__(self) -> str:
        terms = {name.replace("_", "-"): weight for name, weight in self if weight}
        if list(terms.values()) == [1]:
            return next(iter(terms))
        return ",".join(f"{name}={weight:.12g}" for name, weight in terms.items())

    def value(
        self,
        wavelength_links: float,
        lightpaths: float,
        mean_latency_us: float | None,
        cost: float | None = 0,
    ) -> float:
        """Return the weighted sum of a plan's metrics.

        Args:
            wavelength_links: The number of occupied slots, summed over links.
            lightpaths: The number of lightpaths.
            mean_latency_us: The mean latency of the routed flows. None counts as 0.
            cost: The cost of the new transceivers. None counts as 0.
        """
        return (
            self.wavelength_links * wavelength_links
            + self.lightpaths * lightpaths
            + self.latency * (mean_latency_us or 0)
            + self.cost * (cost or 0)
        )
