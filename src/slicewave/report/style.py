"""The style of charts. Nothing is encoded by colour alone, for greyscale print and colour-blind readers."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, StrMethodFormatter

from slicewave.core.text_format import get_display_width, truncate_names
from slicewave.report.tables import format_single_line

POINTS_PER_INCH = 72
FULL_WIDTH_INCHES = 7.2  # both columns of a two-column paper
NARROW_WIDTH_INCHES = 3.7  # scaled to a phone's width, this gives the smallest text a size of 9 pixels
TEXT_COLOUR = "#1f2933"
INACTIVE_COLOUR = "#c9ced4"
# Okabe and Ito's palette, without the yellow that is illegible on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
# Higher utilisation is darker, also in greyscale.
UTILISATION_COLOURMAP = ListedColormap(colormaps["viridis"](np.linspace(0.9, 0.1, 64)))
_DASH_PATTERNS = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)), (0, (2.5, 2.5)), (0, (9, 2)))
_MARKERS = "os^Dv"
_CHARACTERS_PER_INCH = 13.5  # at the default font size
_FALLBACK_GLYPH_WIDTH_EM = 0.6  # per display column, for a character that DejaVu lacks
_MAX_LEGEND_LABEL_LENGTH = 60
_LEGEND_HANDLE_CHARACTERS = 9  # the width of a legend entry's line sample and padding

MATPLOTLIB_SETTINGS: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # equally wide, so the fallback fits too
    "font.size": 8.5,
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,  # a name with two dollar signs is not a formula
    "axes.edgecolor": "#7b8794",
    "axes.labelcolor": TEXT_COLOUR,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e8ebee",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "legend.frameon": False,
    "legend.handlelength": 3,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "path.simplify_threshold": 0.4,
    "svg.fonttype": "none",  # text stays text, which can be searched and edited
    "pdf.fonttype": 42,  # publishers reject the default Type 3 fonts
    "savefig.dpi": 200,
}


@contextmanager
def suppress_glyph_warnings() -> Iterator[None]:
    """Suppress the warning about characters that DejaVu lacks, which a browser takes from another font."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def shorten_labels(names: Sequence[str], max_length: int) -> list[str]:
    """Return `names` as single lines of about `max_length` characters or fewer, which remain distinct."""
    return truncate_names(map(format_single_line, names), max_length)


def count_fitting_characters(figure: Figure, width_fraction: float) -> int:
    """Return the number of characters that fit in `width_fraction` of the figure's width."""
    return round(_CHARACTERS_PER_INCH * width_fraction * figure.get_figwidth())


def measure_width_points(text: str, font_size: float) -> float:
    """Return the width of `text`. That of characters which DejaVu lacks is estimated."""
    properties = FontProperties(family="DejaVu Sans", size=font_size)
    font = get_font(findfont(properties))
    supported_text = "".join(character for character in text if font.get_char_index(ord(character)))
    fallback_columns = get_display_width(text) - get_display_width(supported_text)
    width, _, _ = text_to_path.get_text_width_height_descent(supported_text, properties, ismath=False)
    return width + _FALLBACK_GLYPH_WIDTH_EM * font_size * fallback_columns


def get_line_style(index: int, has_markers: bool = False) -> dict[str, Any]:
    """Return the colour, dash pattern and marker of a chart's line `index`. The first 42 all differ."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASH_PATTERNS[index % len(_DASH_PATTERNS)],
        "marker": _MARKERS[index % len(_MARKERS)] if has_markers else "",
    }


def create_percent_formatter() -> FuncFormatter:
    """Return a tick formatter that shows fractions as percentages."""
    return FuncFormatter(lambda fraction, _: f"{100 * fraction:.6g}%")


def set_log_ticks(axis: Axis, max_ticks: int = 9) -> None:
    """Label a logarithmic `axis`, whose limits must be set, with plain numbers.

    Matplotlib's own labels are formulas, which need `text.parse_math`.
    """
    low, high = axis.get_view_interval()
    if high < 10 * low:
        multiples = [1, 2, 3, 5, 7]
    elif high < 100 * low:
        multiples = [1, 3]
    else:
        multiples = [1]
    axis.set_major_locator(LogLocator(subs=multiples, numticks=max_ticks))
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def add_legend(figure: Figure, artists_by_label: dict[str, Artist]) -> None:
    """Add a legend above all panels, in as many columns as fit."""
    max_length = min(count_fitting_characters(figure, 0.7), _MAX_LEGEND_LABEL_LENGTH)
    labels = shorten_labels(list(artists_by_label), max_length)
    column_width = max(map(get_display_width, labels), default=0) + _LEGEND_HANDLE_CHARACTERS
    column_count = max(1, count_fitting_characters(figure, 1.15) // column_width)
    figure.legend(list(artists_by_label.values()), labels, loc="outside upper center", ncols=column_count)
